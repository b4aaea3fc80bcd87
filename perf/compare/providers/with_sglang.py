"""SGLang's JIT kernels, chained where it has no single one, with and without their overlap."""

import functools
import importlib
import importlib.util
from functools import partial
from types import ModuleType
from unittest import mock

from sglang.kernels.ops.attention.concat_mla import concat_mla_k
from sglang.kernels.ops.attention.fused_qknorm_rope import fused_qk_norm_rope
from torch import Tensor

from ..cases import BASE, EPSILON
from ..inputs import Inputs, Tokens
from ..overlap import SWITCH, Overlap, named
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
_NEVER_OVERLAPS = "norm and computed rope"


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require_usual(
        case,
        cache=("none", "nhd", "mla") if case.cache_dtype == "native" else ("nhd", "hnd"),
    )
    require_store_k(case, True)
    if case.operation == "concat_mla_k":
        require(case, dtype=("bf16",), rotary_dim=(64,))
        require(case, q_heads=(128,), head_size=(128,), angles=("none",))
        return {"concat": lambda t: partial(concat_mla_k, t.whole, t.nope, t.k)}
    return {
        name if name == _NEVER_OVERLAPS else named(name, overlap): form
        for overlap in SWITCH
        for name, form in _forms(inputs, overlap).items()
    }


@functools.cache
def _module(name: str, overlap: Overlap) -> ModuleType:
    """A module asks once whether to overlap, so the other answer needs a second copy of it."""
    module = importlib.import_module(f"sglang.kernels.ops.{name}")
    if overlap == "on":
        return module
    spec = module.__spec__
    assert spec is not None and spec.loader is not None
    copy = importlib.util.module_from_spec(spec)
    # As registered operators, the copy's functions would be the first module's.
    with mock.patch("sglang.srt.utils.custom_op.register_custom_op", lambda **_: lambda f: f):
        spec.loader.exec_module(copy)
    vars(copy)["is_arch_support_pdl"] = lambda: False
    return copy


def _forms(inputs: Inputs, overlap: Overlap) -> Forms:
    case, write = inputs.case, partial(_write, inputs, overlap)
    if case.is_mla:
        require(case, dtype=("bf16",), rotary_dim=(64,))
        require(case, operation=("rope_and_cache_mla",), head_size=(512,))
        steps = partial(_rope, inputs, overlap), partial(_write_and_concat, inputs, overlap)
        return {"rope, then write and concat": chain(*steps)}
    if case.only_copies:
        return {"write": write}
    if not case.has_cache:
        return _rotations(inputs, overlap)
    is_whole = case.rotary_dim == case.head_size and case.head_size.bit_count() == 1
    if is_whole and not case.norm and case.cache_dtype == "native":
        return {"rope and write": partial(_rope_and_write, inputs, overlap)}
    return {
        f"{name}, then write": chain(rotate, write)
        for name, rotate in _rotations(inputs, overlap).items()
    }


def _rotations(inputs: Inputs, overlap: Overlap) -> Forms:
    case = inputs.case
    if not case.norm:
        return {"rope": partial(_rope, inputs, overlap)}
    require(case, dtype=SIXTEEN_BITS, head_size=(64, 128, 256))
    ways: Forms = {}
    if case.is_half_split and case.rotary_dim == case.head_size:
        ways["norm and table rope"] = partial(_norm_and_table_rope, inputs, overlap)
    if case.dtype == "bf16" and case.layout == "packed" and not case.adapters:
        ways[_NEVER_OVERLAPS] = partial(_norm_and_computed_rope, inputs)
    if not ways:
        raise Unsupported("its norm takes packed bfloat16, or whole half-split heads")
    return ways


def _pool(pages: Tensor) -> Tensor:
    """NHD pages as SGLang's flat pool, with a row for each slot."""
    return pages.view(pages.shape[0] * pages.shape[1], -1)


def _rope(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    case = inputs.case
    q, k = (x[..., : case.rotary_dim] for x in (t.q, t.k))
    rotate = _module("attention.rope", overlap).apply_rope_inplace
    return partial(rotate, q, k, inputs.table, t.table_rows, is_neox=case.is_half_split)


def _rope_and_write(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    keys, values = _pool(inputs.cache.keys.storage), _pool(inputs.cache.values.storage)
    return partial(
        _module("attention.rope", overlap).apply_rope_inplace_with_kvcache,
        *(t.q, t.k, t.v, keys, values, inputs.table, t.table_rows, t.slots),
        is_neox=inputs.case.is_half_split,
    )


def _norm_and_table_rope(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    q, k, weight, size = t.q.flatten(1), t.k.flatten(1), inputs.weight, inputs.case.head_size
    run = _module("attention.qk_norm_rope", overlap).qk_norm_rope
    return lambda: Elsewhere(q=run(q, k, weight, weight, inputs.table, t.table_rows, size, EPSILON))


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


def _write(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    case, keys, values = inputs.case, inputs.cache.keys.storage, inputs.cache.values.storage
    if case.cache == "nhd":
        keys, values = _pool(keys), _pool(values)
    arguments = t.k.flatten(1), t.v.flatten(1), keys, values, t.slots
    if case.cache_dtype == "native":
        store = _module("kvcache.kvcache", overlap).store_cache
        return partial(store, *arguments, reserved_skip_index=NO_RESERVED_SLOT)
    return partial(
        _module("kvcache.fused_fp8_qkv_kv_cache", overlap).fused_fp8_qkv_kv_cache,
        *(None, *arguments, inputs.scale, inputs.scale),
        reserved_skip_index=NO_RESERVED_SLOT,
    )


def _write_and_concat(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    assert inputs.cache.entries is not None
    arguments = _pool(inputs.cache.entries), t.slots, t.v[:, 0], t.k[:, 0], t.nope, t.q
    run = _module("attention.set_mla_kv_concat_q", overlap).set_mla_kv_concat_q
    return lambda: Elsewhere(q=run(*arguments))
