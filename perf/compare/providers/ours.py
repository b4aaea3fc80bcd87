"""ropewalk in each setting of its overlap, and with computed angles too if the case lists them."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import ropewalk as rw
import torch
from torch import Tensor

from ..angles import axis_map, linear_factors
from ..cases import BASE, EPSILON, SCALE_BETA, SCALE_INTERVAL, SCALE_OFFSET, Case
from ..inputs import Inputs, Tokens
from ..overlap import SETTINGS, Overlap, named
from . import Call, Form, Forms

_PAGES = {
    "nhd": rw.nhd_pages,
    "hnd": rw.hnd_pages,
    "x_packed": rw.x_packed_pages,
    "transposed": rw.transposed_pages,
}


def forms(inputs: Inputs) -> Forms:
    settings = SETTINGS if inputs.table.is_cuda else SETTINGS[:1]
    ways: Forms = {}
    for name, form in _forms(inputs).items():
        once = functools.cache(form)
        ways |= {named(name, overlap): _with_overlap(once, overlap) for overlap in settings}
    return ways


def _with_overlap(form: Callable[[Tokens], Callable[..., object]], overlap: Overlap) -> Form:
    return lambda t: partial(form(t), overlap=overlap)


def _forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if not case.rotates:
        return {"concat" if case.has_concat else "plain": partial(_unrotated, inputs)}
    rope = _rope(case)
    sources = [case.angles, *(["computed"] if "computed" in case.methods else [])]
    return {name.replace("_", " "): partial(_rotating, inputs, rope, name) for name in sources}


def _rope(case: Case) -> rw.Rope:
    if case.has_grid and case.sections:
        widths = [2 * pairs for pairs in case.sections]
        return rw.Rope.for_grid(widths, BASE, pairing=_pairing(case))
    return rw.Rope(
        rw.make_frequencies(case.rotary_dim, BASE),
        pairing=_pairing(case),
        axis_map=axis_map(case),
        linear_factors=linear_factors(case),
    )


def _unrotated(inputs: Inputs, t: Tokens) -> Call:
    case = inputs.case
    if case.has_concat:
        return _concat(inputs, t, None)
    if case.only_copies:
        copy = rw.write_kv_cache if case.operation == "write_kv_cache" else rw.gather_kv_cache
        return partial(copy, t.k, t.v, _cache(inputs), _slots(case, t))
    k = t.k if case.kv_heads else None
    return partial(rw.apply_rms_norm, t.q, k, **_norms(inputs), **_outputs(case, t))


def _rotating(inputs: Inputs, rope: rw.Rope, source: str, t: Tokens) -> Call:
    case, angles = inputs.case, _angles(inputs, rope, source, t)
    if case.operation == "rope_and_cache_mla":
        return partial(
            rw.rope_and_cache_mla,
            *(t.whole, t.nope, t.q, t.k, t.v, angles, _cache(inputs), _slots(case, t)),
            store_k=case.store_k,
            q_scale=inputs.scale if case.fp8_result else None,
        )
    if case.has_concat:
        return _concat(inputs, t, angles)
    if case.has_cache:
        cache, slots = _cache(inputs), _slots(case, t)
        call = partial(rw.rope_and_cache, t.q, t.k, t.v, angles, cache, slots, store_k=case.store_k)
    else:
        call = partial(rw.apply_rope, t.q, t.k if case.kv_heads else None, angles)
    if case.position_scale:
        scale = rw.PositionScale(SCALE_BETA, SCALE_INTERVAL, SCALE_OFFSET)
        call = partial(call, position_scale=scale)
    return partial(call, **_norms(inputs), **_outputs(case, t))


def _concat(inputs: Inputs, t: Tokens, angles: rw.Angles | None) -> Call:
    scale = inputs.scale if inputs.case.fp8_result else None
    if inputs.case.operation == "concat_mla_k":
        return partial(rw.concat_mla_k, t.whole, t.nope, t.k, angles, k_scale=scale)
    return partial(rw.concat_mla_q, t.whole, t.nope, t.q, angles, q_scale=scale)


def _angles(inputs: Inputs, rope: rw.Rope, source: str, t: Tokens) -> rw.Angles:
    case = inputs.case
    offset, inverse = case.rotary_offset, case.inverse
    positions = rw.RaggedPositions(t.bounds, t.pasts) if case.positions == "ragged" else t.positions
    if case.has_grid:
        return rope.angles(rw.GridPositions(t.positions), rotary_offset=offset, inverse=inverse)
    if source == "computed":
        adapters = t.adapters if case.adapters else None
        return rope.angles(positions, adapters=adapters, rotary_offset=offset, inverse=inverse)
    if source == "per_token":
        return rw.token_angles(
            t.cos, t.sin, pairing=rope.pairing, rotary_offset=offset, inverse=inverse
        )
    return rw.table_angles(
        inputs.case_table,
        positions,
        pairing=rope.pairing,
        rotary_offset=offset,
        inverse=inverse,
        row_offsets=t.row_offsets if case.adapters else None,
        axis_map=rope.axis_map,
    )


def _pairing(case: Case) -> Literal["half_split", "interleaved"]:
    return "half_split" if case.is_half_split else "interleaved"


def _norm(inputs: Inputs, heads: int) -> rw.RmsNorm:
    case = inputs.case
    rows = slice(heads if case.norm_weights == "per_head" else None)
    weight = inputs.weight_minus_one if case.unit_offset else inputs.weight
    return rw.RmsNorm(
        None if case.norm_weights == "none" else weight[rows],
        EPSILON,
        case.unit_offset,
        subtract_mean="layer_norm" in case.norm_variant,
        bias=inputs.bias[rows] if case.norm_bias else None,
        across_heads="across_heads" in case.norm_variant,
        after_rotation="after_rotation" in case.norm_variant,
    )


def _norms(inputs: Inputs) -> dict[str, Any]:
    case = inputs.case
    heads = {"q_norm": case.q_heads, "k_norm": case.kv_heads} if case.norm else {}
    norms = {name: _norm(inputs, count) for name, count in heads.items() if count}
    return norms | ({"v_norm": rw.RmsNorm(epsilon=EPSILON)} if case.v_norm else {})


def _outputs(case: Case, t: Tokens) -> dict[str, Any]:
    if case.in_place:
        return {}
    return {"q_out": t.q_out, "k_out": t.k_out if case.kv_heads and case.store_k else None}


def _cache(inputs: Inputs) -> rw.PagedCache:
    cache = inputs.cache
    if inputs.case.format != "none":
        format = getattr(rw.formats, inputs.case.format)
        sides = ((x.storage, x.group_scales) for x in (cache.keys, cache.values))
        return rw.paged_cache(
            *(rw.nhd_pages(rw.quantised(x, s, format)) for x, s in sides if s is not None)
        )
    if cache.entries is None:
        keys, values = (_PAGES[x.layout](x.storage, x.scale) for x in (cache.keys, cache.values))
        return rw.paged_cache(keys, values)
    if inputs.case.cache == "deepseek_fp8":
        return rw.deepseek_fp8_cache(cache.entries, key_dtype=inputs.case.element)
    return rw.mla_cache(cache.entries, inputs.case.head_size, cache.keys.scale)


def _slots(case: Case, t: Tokens) -> Tensor | rw.BlockTable | rw.PageLists:
    if not case.has_block_table:
        return t.slots.to(t.adapters.dtype)
    bounds = t.bounds if case.slots == "prefill" else None
    if not case.page_lists:
        return rw.BlockTable(t.block_table, t.lengths, bounds)
    used = (t.lengths + case.page_size - 1) // case.page_size
    columns = torch.arange(t.block_table.shape[1], device=used.device)
    indptr = torch.nn.functional.pad(used.cumsum(0), (1, 0)).int()
    last_page_len = t.lengths - (used - 1) * case.page_size
    return rw.PageLists(indptr, t.block_table[columns < used[:, None]], last_page_len, bounds)
