"""FlashInfer's kernels, chained where it has no fused one."""

from collections.abc import Callable
from functools import partial

import flashinfer
import torch
from flashinfer import concat_ops, rope
from torch import Tensor

from ..cases import BASE, EPSILON
from ..inputs import FP8_SCALE, Inputs, Tokens
from . import Forms, Unsupported, as_it_is

# The public wrappers call this with contiguous outputs only.
_rope_into = rope._apply_rope_pos_ids_cos_sin_cache


class _PageList:
    """A slot mapping as one long sequence that owns every page."""

    def __init__(self, inputs: Inputs) -> None:
        pages = len(inputs.values)
        integers = partial(torch.tensor, dtype=torch.int32, device=inputs.device)
        self.indices = torch.arange(pages, dtype=torch.int32, device=inputs.device)
        self.indptr, self.last_length = integers([0, pages]), integers([inputs.case.page_size])
        self.sequences = torch.zeros(inputs.case.tokens, dtype=torch.int32, device=inputs.device)


def _gqa(inputs: Inputs, pages: _PageList, computes: bool, t: Tokens) -> Callable[[], object]:
    case, positions, slots = inputs.case, t.positions.int(), t.slots.int()
    offsets, cache = t.row_offsets.int(), (inputs.keys, inputs.values)

    def call() -> Tensor | None:
        for x in (t.q, t.k) if case.norm else ():
            flashinfer.rmsnorm(x, inputs.weight, EPSILON, out=x)
        if case.fp8:
            # Its one fused kernel, which turns q into fp8 as well.
            q: Tensor = rope.rope_quantize_fp8_append_paged_kv_cache(
                t.q,
                t.k,
                None,
                None,
                t.v,
                inputs.table,
                positions,
                cache,
                pages.indices,
                pages.indptr,
                pages.sequences,
                slots,
                quant_scale_q=1 / FP8_SCALE,
                quant_scale_kv=1 / FP8_SCALE,
                page_size=case.page_size,
            )[0]
            return q
        if computes:
            flashinfer.apply_rope_pos_ids_inplace(
                t.q, t.k, positions, case.rotary_dim, rope_theta=BASE
            )
        else:
            _rope_into(
                t.q,
                t.k,
                t.q,
                t.k,
                inputs.table,
                positions + offsets if case.has_adapters else positions,
                False,
            )
        if case.cache is not None:
            flashinfer.append_paged_kv_cache(
                t.k,
                t.v,
                pages.sequences,
                slots,
                cache,
                pages.indices,
                pages.indptr,
                pages.last_length,
                case.cache.upper(),
            )
        return None

    return call


def _mla(inputs: Inputs, pages: _PageList, concatenates: bool, t: Tokens) -> Callable[[], object]:
    positions, slots, size = t.positions.int(), t.slots.int(), inputs.case.head_size
    q_out = t.q if concatenates else t.whole[..., size:]

    def call() -> None:
        _rope_into(t.q, t.k, q_out, t.k, inputs.table, positions, True)
        if concatenates:
            torch.cat([t.nope, t.q], dim=2, out=t.whole)
        else:
            t.whole[..., :size] = t.nope
        flashinfer.append_paged_mla_kv_cache(
            t.v[:, 0],
            t.k[:, 0],
            pages.sequences,
            slots,
            inputs.values[:, :, 0],
            inputs.keys[:, :, 0],
            pages.indices,
            pages.indptr,
            pages.last_length,
        )

    return call


def forms(inputs: Inputs) -> Forms:
    case, pages = inputs.case, _PageList(inputs)
    if case.dtype == torch.float32:
        raise Unsupported("it has no float32 kernels")
    if case.job == "concat":
        if case.q_heads != 128:
            raise Unsupported("its concat takes 128 heads only")
        return {"concat": as_it_is(lambda t: concat_ops.concat_mla_k(t.whole, t.nope, t.q))}
    if case.job == "mla":
        return {
            "then cat": partial(_mla, inputs, pages, True),
            "into q": partial(_mla, inputs, pages, False),
        }
    if case.cache == "x-packed" or (case.cache and case.head_size > 512):
        raise Unsupported("its caches have no x-packed layout and no head over 512")
    ways: Forms = {"table": partial(_gqa, inputs, pages, False)}
    if not case.has_adapters and not case.fp8:
        ways["computed"] = partial(_gqa, inputs, pages, True)
    return ways
