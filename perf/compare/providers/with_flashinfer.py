"""FlashInfer's kernels, chained where it has no fused one."""

from functools import partial

import torch
from flashinfer import concat_ops, norm, page, rope

from ..cache import FP8_SCALE
from ..cases import BASE, EPSILON
from ..formats import whole_records
from ..inputs import Inputs, Tokens
from ..overlap import SWITCH, Overlap, named
from . import (
    SIXTEEN_BITS,
    Call,
    Elsewhere,
    Forms,
    chain,
    require,
    require_store_k,
    require_usual,
)

# The public wrappers call this with contiguous outputs only.
_rope_into = rope._apply_rope_pos_ids_cos_sin_cache


class _PageList:
    """A slot mapping as one long sequence that owns every page."""

    def __init__(self, inputs: Inputs) -> None:
        pages = len(inputs.cache.values.storage)
        integers = partial(torch.tensor, dtype=torch.int32)
        self.indices = torch.arange(pages, dtype=torch.int32)
        self.indptr, self.last_length = integers([0, pages]), integers([inputs.case.page_size])
        self.sequences = torch.zeros(inputs.case.tokens, dtype=torch.int32)


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require_usual(
        case,
        dtype=SIXTEEN_BITS,
        cache=("none", "nhd", "hnd", "mla"),
        head_size=(64, 128, 256, 512),
    )
    require(case, format=("none", "flashinfer_e4m3", "nvfp4"))
    if case.is_mla:
        return _mla_forms(inputs)
    can_overlap = case.norm or case.cache_dtype == "e4m3"
    return {
        named(name, overlap): form
        for overlap in (SWITCH if can_overlap else SWITCH[:1])
        for name, form in _gqa_forms(inputs, overlap).items()
    }


def _gqa_forms(inputs: Inputs, overlap: Overlap) -> Forms:
    case = inputs.case
    if case.cache_dtype == "e4m3":
        # Its one fused kernel. It turns q into fp8 as well, and so writes fewer bytes.
        require(case, operation=("rope_and_cache",), rotary_dim=(case.head_size,))
        require_store_k(case, False)
        ways: Forms = {"fp8 q": partial(_rope_and_write_fp8, inputs, _PageList(inputs), overlap)}
    elif case.only_copies:
        return {"write": partial(_write, inputs, _PageList(inputs))}
    else:
        require_store_k(case, True)
        ways = {"table": partial(_table_rope, inputs)}
        if not case.adapters:
            ways["computed"] = partial(_computed_rope, inputs)
        if case.has_cache:
            write = partial(_write, inputs, _PageList(inputs))
            ways = {name: chain(rotate, write) for name, rotate in ways.items()}
    if case.norm:
        return {name: chain(partial(_norms, inputs, overlap), rest) for name, rest in ways.items()}
    return ways


def _norms(inputs: Inputs, overlap: Overlap, t: Tokens) -> Call:
    normalise = partial(norm.rmsnorm, enable_pdl=overlap == "on")
    return lambda: [normalise(x, inputs.weight, EPSILON, out=x) for x in (t.q, t.k)]


def _table_rope(inputs: Inputs, t: Tokens) -> Call:
    is_interleaved = not inputs.case.is_half_split
    return partial(_rope_into, t.q, t.k, t.q, t.k, inputs.table, t.table_rows.int(), is_interleaved)


def _computed_rope(inputs: Inputs, t: Tokens) -> Call:
    return partial(
        rope.apply_rope_pos_ids_inplace,
        *(t.q, t.k, t.positions.int(), inputs.case.rotary_dim),
        interleave=not inputs.case.is_half_split,
        rope_theta=BASE,
    )


def quantising_write(inputs: Inputs, t: Tokens) -> Call:
    sides = inputs.cache.keys, inputs.cache.values
    scales = tuple(side.group_scales for side in sides if side.group_scales is not None)
    if inputs.case.format == "nvfp4":
        write = page.nvfp4_quantize_append_paged_kv_cache_with_slot_mapping
        one = torch.ones(1, device=t.k.device)
        return partial(write, t.k, t.v, t.slots, tuple(x.storage for x in sides), scales, one, one)
    records = tuple(whole_records(side.storage) for side in sides)
    write = page.fp8_token_head_quantize_append_paged_kv_cache_with_slot_mapping
    return partial(write, t.k, t.v, t.slots, records, tuple(x[..., 0] for x in scales))


def _write(inputs: Inputs, pages: _PageList, t: Tokens) -> Call:
    if inputs.case.format != "none":
        return quantising_write(inputs, t)
    return partial(
        page.append_paged_kv_cache,
        append_key=t.k,
        append_value=t.v,
        batch_indices=pages.sequences,
        positions=t.slots.int(),
        paged_kv_cache=(inputs.cache.keys.storage, inputs.cache.values.storage),
        kv_indices=pages.indices,
        kv_indptr=pages.indptr,
        kv_last_page_len=pages.last_length,
        kv_layout=inputs.case.cache.upper(),
    )


def _rope_and_write_fp8(inputs: Inputs, pages: _PageList, overlap: Overlap, t: Tokens) -> Call:
    call = partial(
        rope.rope_quantize_fp8_append_paged_kv_cache,
        q_rope=t.q,
        k_rope=t.k,
        q_nope=None,
        k_nope=None,
        v=t.v,
        cos_sin_cache=inputs.table,
        pos_ids=t.table_rows.int(),
        paged_kv_cache=(inputs.cache.keys.storage, inputs.cache.values.storage),
        kv_indices=pages.indices,
        kv_indptr=pages.indptr,
        batch_indices=pages.sequences,
        positions=t.slots.int(),
        is_neox=inputs.case.is_half_split,
        quant_scale_q=1 / FP8_SCALE,
        quant_scale_kv=1 / FP8_SCALE,
        page_size=inputs.case.page_size,
        kv_layout=inputs.case.cache.upper(),
        enable_pdl=overlap == "on",
    )
    return lambda: Elsewhere(q=call()[0])


def _mla_forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require(case, rotary_dim=(64,), cache_dtype=("native",))
    if case.operation == "concat_mla_k":
        require(case, q_heads=(128,), head_size=(128,), angles=("none",))
        return {"concat": lambda t: partial(concat_ops.concat_mla_k, t.whole, t.nope, t.k)}
    require(case, operation=("rope_and_cache_mla",), head_size=(512,), pairing=("interleaved",))
    require_store_k(case, True)
    mla = partial(_mla, inputs, _PageList(inputs))
    return {"then cat": partial(mla, True), "into q": partial(mla, False)}


def _mla(inputs: Inputs, pages: _PageList, concatenates: bool, t: Tokens) -> Call:
    positions, slots, size = t.table_rows.int(), t.slots.int(), inputs.case.head_size
    q_out = t.q if concatenates else t.whole[..., size:]

    def call() -> None:
        _rope_into(t.q, t.k, q_out, t.k, inputs.table, positions, True)
        if concatenates:
            torch.cat([t.nope, t.q], dim=2, out=t.whole)
        else:
            t.whole[..., :size] = t.nope
        page.append_paged_mla_kv_cache(
            t.v[:, 0],
            t.k[:, 0],
            pages.sequences,
            slots,
            inputs.cache.values.storage[:, :, 0],
            inputs.cache.keys.storage[:, :, 0],
            pages.indices,
            pages.indptr,
            pages.last_length,
        )

    return call
