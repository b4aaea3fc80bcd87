"""vLLM's single-launch kernels, and its shortest chains where it has none.

Its norm with RoPE and its MiniMax and Kimi kernels always overlap on Hopper; the others never do.
"""

from functools import partial

import torch
import vllm._C_stable_libtorch  # noqa: F401  Registers the operators.

from ..cache import Cache, Pages, as_bits
from ..cases import EPSILON, Case
from ..inputs import Inputs, Tokens
from ..overlap import Overlap, named
from . import (
    SIXTEEN_BITS,
    Call,
    Elsewhere,
    Form,
    Forms,
    as_it_is,
    chain,
    require,
    require_store_k,
    require_usual,
)

ops, cache_ops = torch.ops._C, torch.ops._C_cache_ops


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require_usual(
        case,
        cache=("none", "nhd", "hnd", "x_packed_transposed", "mla"),
    )
    require(case, format=("none", "vllm_fp8", "vllm_int8", "flashinfer_e4m3", "nvfp4"))
    if case.is_mla:
        return _mla_forms(inputs)
    write = partial(_write, inputs)
    if case.only_copies:
        return {"write": write}
    require_store_k(case, True)
    if case.norm:
        require(case, dtype=SIXTEEN_BITS, layout=("packed",), head_size=(64, 128, 256))
    name, rotate = ("norm and rope", _norm_and_rope) if case.norm else ("rope", _rope)
    overlap: Overlap = "on" if case.norm else "off"
    ways: Forms = {named(name, overlap): partial(rotate, inputs)}
    if case.has_cache:
        ways = {named(f"{name}, then write", overlap): chain(partial(rotate, inputs), write)}
    if case.norm and case.is_half_split and case.cache != "x_packed_transposed":
        if case.format != "none":
            return ways
        if case.has_cache:
            ways["fused, also copying v"] = partial(_norm_rope_and_write, inputs)
        if case.head_size == 128:
            ways[named("MiniMax", "on")] = _minimax(inputs)
    return ways


def _cache_type(case: Case) -> str:
    return "auto" if case.cache_dtype == "native" else "fp8"


def _rope(inputs: Inputs, t: Tokens) -> Call:
    table, is_neox = inputs.native_table, inputs.case.is_half_split
    return partial(ops.rotary_embedding, t.table_rows, t.q, t.k, t.q.shape[2], table, is_neox)


def _norm_and_rope(inputs: Inputs, t: Tokens) -> Call:
    case = inputs.case
    return partial(
        ops.fused_qk_norm_rope,
        qkv=t.packed,
        num_heads_q=case.q_heads,
        num_heads_k=case.kv_heads,
        num_heads_v=case.kv_heads,
        head_dim=case.head_size,
        eps=EPSILON,
        q_weight=inputs.weight,
        k_weight=inputs.weight,
        cos_sin_cache=inputs.native_table,
        is_neox=case.is_half_split,
        position_ids=t.table_rows,
    )


def _quantising_write(inputs: Inputs, t: Tokens) -> Call:
    """Its Triton writer. For FlashInfer's formats it calls FlashInfer's, as the engine does."""
    if not inputs.case.format.startswith("vllm"):
        from .with_flashinfer import quantising_write

        return quantising_write(inputs, t)
    from vllm.v1.attention.ops import triton_reshape_and_cache_flash as writers
    from vllm.v1.kv_cache_interface import KVQuantMode

    is_fp8 = inputs.case.format == "vllm_fp8"
    sides = inputs.cache.keys, inputs.cache.values
    return partial(
        writers.triton_reshape_and_cache_flash_per_token_head_quant,
        *(t.k, t.v, *(side.storage for side in sides)),
        *(side.group_scales[..., 0] for side in sides if side.group_scales is not None),
        t.slots,
        KVQuantMode.FP8_PER_TOKEN_HEAD if is_fp8 else KVQuantMode.INT8_PER_TOKEN_HEAD,
    )


def _write(inputs: Inputs, t: Tokens) -> Call:
    if inputs.case.format != "none":
        return _quantising_write(inputs, t)
    case, keys, values = inputs.case, inputs.cache.keys, inputs.cache.values
    if case.cache == "x_packed_transposed":
        write, pages = cache_ops.reshape_and_cache, (keys.storage, values.storage)
    else:
        write, pages = cache_ops.reshape_and_cache_flash, (keys.by_slot, values.by_slot)
    scales = inputs.scale, inputs.scale
    return partial(write, t.k, t.v, *map(as_bits, pages), t.slots, _cache_type(case), *scales)


def _norm_rope_and_write(inputs: Inputs, t: Tokens) -> Call:
    case = inputs.case
    q, k, v = (x.new_zeros(case.tokens, x[0].numel()) for x in (t.q, t.k, t.v))
    cos, sin = inputs.native_table.chunk(2, dim=1)
    keys, values = as_bits(inputs.cache.keys.by_slot), as_bits(inputs.cache.values.by_slot)

    def call() -> Elsewhere:
        ops.fused_qknorm_rope_cache(
            q_out=q,
            k_out=k,
            v_out=v,
            qkv=t.packed,
            q_weight=inputs.weight,
            k_weight=inputs.weight,
            cos=cos,
            sin=sin,
            positions=t.table_rows,
            slot_mapping=t.slots,
            k_cache=keys,
            v_cache=values,
            head_dim=case.head_size,
            num_q_heads=case.q_heads,
            num_kv_heads=case.kv_heads,
            rotary_pairs=case.rotary_dim // 2,
            epsilon=EPSILON,
            norm_weight_bias=0.0,
            kv_cache_dtype=_cache_type(case),
            k_scale=inputs.scale,
            v_scale=inputs.scale,
        )
        return Elsewhere(q, k)

    return call


def _minimax(inputs: Inputs) -> Form:
    """It needs a cache of its own: each head's keys beside its values, and in fp8 a scale of 1."""
    case, joined, cache = inputs.case, None, None
    if case.has_cache:
        shape = (len(inputs.cache.keys.storage), case.kv_heads, case.page_size, 2 * case.head_size)
        joined = torch.zeros(shape, dtype=case.cache_element)
        keys, values = joined.chunk(2, dim=3)
        cache = Cache(Pages("hnd", keys), Pages("hnd", values))

    def call(t: Tokens) -> Elsewhere:
        ops.fused_minimax_m3_qknorm_rope_kv_insert(
            qkv=t.packed,
            q_norm_weight=inputs.weight_minus_one,
            k_norm_weight=inputs.weight_minus_one,
            cos_sin_cache=inputs.native_table,
            positions=t.table_rows,
            num_heads=case.q_heads,
            num_kv_heads=case.kv_heads,
            rotary_dim=case.rotary_dim,
            eps=EPSILON,
            index_q_norm_weight=None,
            index_k_norm_weight=None,
            num_index_heads=0,
            slot_mapping=t.slots if case.has_cache else None,
            index_slot_mapping=None,
            kv_cache=None if joined is None else as_bits(joined),
            index_cache=None,
            block_size=case.page_size if case.has_cache else 0,
            q_out=None,
            index_q_out=None,
            kv_cache_dtype=_cache_type(case),
        )
        return Elsewhere(cache=cache)

    return as_it_is(call)


def _mla_forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require(case, dtype=SIXTEEN_BITS, rotary_dim=(64,), cache_dtype=("native",))
    if case.operation == "concat_mla_k":
        require(case, head_size=(128,), angles=("none",))
        concat = ops.fused_kimi_k3_mla_kv_concat
        return {named("concat", "on"): lambda t: partial(concat, t.nope, t.k[:, 0], t.whole)}
    require(case, operation=("rope_and_cache_mla",), head_size=(512,), pairing=("interleaved",))
    if not case.store_k:
        return {named("Kimi", "on"): partial(_kimi, inputs, True)}
    return {
        named("rope, then Kimi", "on"): chain(
            partial(_rope, inputs), partial(_kimi, inputs, False)
        ),
        "rope and write, then concat": chain(
            partial(_rope_and_write_mla, inputs),
            lambda t: partial(cache_ops.concat_mla_q, t.nope, t.q, t.whole),
        ),
    }


def _kimi(inputs: Inputs, rotates: bool, t: Tokens) -> Call:
    return partial(
        ops.fused_kimi_k3_mla_decode_q_concat_kv_cache_insert,
        ql_nope=t.nope,
        q_pe=t.q,
        kv_c_normed=t.v[:, 0].contiguous(),  # As a model's norm leaves it.
        k_pe=t.k[:, 0],
        mqa_q=t.whole,
        k_cache=inputs.cache.entries,
        slot_mapping=t.slots,
        cache_block_size=inputs.case.page_size,
        position_ids=t.table_rows if rotates else None,
        cos_sin_cache=inputs.table if rotates else None,
    )


def _rope_and_write_mla(inputs: Inputs, t: Tokens) -> Call:
    return partial(
        cache_ops.concat_and_cache_mla_rope_fused,
        positions=t.table_rows,
        q_pe=t.q,
        k_pe=t.k[:, 0],
        kv_c=t.v[:, 0],
        cos_sin_cache=inputs.native_table,
        is_neox=False,
        slot_mapping=t.slots,
        kv_cache=inputs.cache.entries,
        kv_cache_dtype="auto",
        kv_cache_scale=inputs.scale,
    )
