"""SGLang's JIT kernels, chained where it has no single one. They overlap launches by default."""

from functools import partial

from sglang.kernels.ops.attention.concat_mla import concat_mla_k
from sglang.kernels.ops.attention.fused_qknorm_rope import fused_qk_norm_rope
from sglang.kernels.ops.attention.qk_norm_rope import qk_norm_rope
from sglang.kernels.ops.attention.rope import apply_rope_inplace, apply_rope_inplace_with_kvcache
from sglang.kernels.ops.attention.set_mla_kv_concat_q import set_mla_kv_concat_q
from sglang.kernels.ops.kvcache.fused_fp8_qkv_kv_cache import fused_fp8_qkv_kv_cache
from sglang.kernels.ops.kvcache.kvcache import store_cache
from torch import Tensor

from ..cases import BASE, EPSILON
from ..inputs import Inputs, Tokens
from . import (
    SIXTEEN_BITS,
    Call,
    Elsewhere,
    Forms,
    Unsupported,
    chain,
    require,
    require_store_k,
    require_usual,
)

NO_RESERVED_SLOT = -1


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require_usual(
        case,
        cache=("none", "nhd", "mla") if case.cache_dtype == "native" else ("nhd", "hnd"),
    )
    require_store_k(case, True)
    if case.is_mla:
        return _mla_forms(inputs)
    if case.only_copies:
        return {"write": partial(_write, inputs)}
    if not case.has_cache:
        return _rotations(inputs)
    is_whole = case.rotary_dim == case.head_size and case.head_size.bit_count() == 1
    if is_whole and not case.norm and case.cache_dtype == "native":
        return {"rope and write": partial(_rope_and_write, inputs)}
    return {
        f"{name}, then write": chain(rotate, partial(_write, inputs))
        for name, rotate in _rotations(inputs).items()
    }


def _rotations(inputs: Inputs) -> Forms:
    case = inputs.case
    if not case.norm:
        return {"rope": partial(_rope, inputs)}
    require(case, dtype=SIXTEEN_BITS, head_size=(64, 128, 256))
    ways: Forms = {}
    if case.is_half_split and case.rotary_dim == case.head_size:
        ways["norm and table rope"] = partial(_norm_and_table_rope, inputs)
    if case.dtype == "bf16" and case.layout == "packed" and not case.adapters:
        ways["norm and computed rope"] = partial(_norm_and_computed_rope, inputs)
    if not ways:
        raise Unsupported("its norm takes packed bfloat16, or whole half-split heads")
    return ways


def _mla_forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require(case, dtype=("bf16",), rotary_dim=(64,))
    if case.operation == "concat_mla_k":
        require(case, q_heads=(128,), head_size=(128,), angles=("none",))
        return {"concat": lambda t: partial(concat_mla_k, t.whole, t.nope, t.k)}
    require(case, operation=("rope_and_cache_mla",), head_size=(512,))
    return {
        "rope, then write and concat": chain(
            partial(_rope, inputs), partial(_write_and_concat, inputs)
        )
    }


def _pool(pages: Tensor) -> Tensor:
    """NHD pages as SGLang's flat pool, with a row for each slot."""
    return pages.view(pages.shape[0] * pages.shape[1], -1)


def _rope(inputs: Inputs, t: Tokens) -> Call:
    case = inputs.case
    q, k = (x[..., : case.rotary_dim] for x in (t.q, t.k))
    return partial(apply_rope_inplace, q, k, inputs.table, t.table_rows, is_neox=case.is_half_split)


def _rope_and_write(inputs: Inputs, t: Tokens) -> Call:
    keys, values = _pool(inputs.cache.keys.storage), _pool(inputs.cache.values.storage)
    return partial(
        apply_rope_inplace_with_kvcache,
        *(t.q, t.k, t.v, keys, values, inputs.table, t.table_rows, t.slots),
        is_neox=inputs.case.is_half_split,
    )


def _norm_and_table_rope(inputs: Inputs, t: Tokens) -> Call:
    q, k, weight, size = t.q.flatten(1), t.k.flatten(1), inputs.weight, inputs.case.head_size
    return lambda: Elsewhere(
        q=qk_norm_rope(q, k, weight, weight, inputs.table, t.table_rows, size, EPSILON)
    )


def _norm_and_computed_rope(inputs: Inputs, t: Tokens) -> Call:
    case = inputs.case
    return partial(
        fused_qk_norm_rope,
        qkv=t.packed,
        num_heads_q=case.q_heads,
        num_heads_k=case.kv_heads,
        num_heads_v=case.kv_heads,
        head_dim=case.head_size,
        eps=EPSILON,
        q_weight=inputs.weight,
        k_weight=inputs.weight,
        base=BASE,
        is_neox=case.is_half_split,
        position_ids=t.positions.int(),
        factor=1.0,
        low=0.0,
        high=0.0,
        attention_factor=1.0,
        rotary_dim=case.rotary_dim,
    )


def _write(inputs: Inputs, t: Tokens) -> Call:
    case, keys, values = inputs.case, inputs.cache.keys.storage, inputs.cache.values.storage
    if case.cache == "nhd":
        keys, values = _pool(keys), _pool(values)
    arguments = t.k.flatten(1), t.v.flatten(1), keys, values, t.slots
    if case.cache_dtype == "native":
        return partial(store_cache, *arguments, reserved_skip_index=NO_RESERVED_SLOT)
    return partial(
        fused_fp8_qkv_kv_cache,
        *(None, *arguments, inputs.scale, inputs.scale),
        reserved_skip_index=NO_RESERVED_SLOT,
    )


def _write_and_concat(inputs: Inputs, t: Tokens) -> Call:
    assert inputs.cache.entries is not None
    arguments = _pool(inputs.cache.entries), t.slots, t.v[:, 0], t.k[:, 0], t.nope, t.q
    return lambda: Elsewhere(q=set_mla_kv_concat_q(*arguments))
