"""PyTorch's own operators, working in place where they can."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..cases import EPSILON, Case
from ..inputs import FP8_SCALE, Inputs, Tokens
from . import Form, Forms


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """The rotary channels alone."""
    pairs = cos.shape[-1]
    a, b = (
        (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :pairs], x[..., pairs : 2 * pairs])
    )
    halves = [torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(b * cos, a, sin)]
    return torch.stack(halves, dim=-1).flatten(-2) if interleaved else torch.cat(halves, dim=-1)


def _store(case: Case, pages: Tensor, slots: Tensor, x: Tensor) -> None:
    if case.fp8:
        x = (x / FP8_SCALE).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    page, offset = slots // case.page_size, slots % case.page_size
    if case.cache == "nhd":
        pages[page, offset] = x.view(-1, *pages.shape[2:])
    elif pages.dim() == 4:
        pages[page, :, offset] = x
    else:
        pages[page, :, :, offset] = torch.unflatten(x, 2, (-1, pages.shape[4]))


def concat(whole: Tensor, nope: Tensor, rope: Tensor) -> None:
    whole[..., : nope.shape[-1]] = nope
    whole[..., nope.shape[-1] :] = rope


def _mla(
    case: Case,
    table: Tensor,
    entries: Tensor,
    whole: Tensor,
    nope: Tensor,
    q: Tensor,
    kv: Tensor,
    positions: Tensor,
    slots: Tensor,
) -> None:
    cos, sin = table[positions, None].chunk(2, dim=-1)
    concat(whole, nope, _rotated(q, cos, sin, True))
    k = _rotated(kv[..., case.head_size :], cos, sin, True)
    _store(case, entries, slots, torch.cat([kv[..., : case.head_size], k], dim=-1))


def _gqa(
    case: Case, shared: list[Tensor], qkv: list[Tensor], angles: list[Tensor], slots: Tensor
) -> None:
    table, weight, keys, values = shared
    q, k, v = (
        torch.split(qkv[0], [case.q_heads, case.kv_heads, case.kv_heads], dim=1)
        if case.packed_qkv
        else qkv
    )
    if case.decode_length:
        cos, sin = angles[0][:, None], angles[1][:, None]
    else:
        cos, sin = table[angles[0] + angles[1] if case.has_adapters else angles[0], None].chunk(
            2, dim=-1
        )
    x, y = (
        torch.rms_norm(z, [case.head_size], weight, EPSILON) if case.norm else z for z in (q, k)
    )
    q[..., : case.rotary_dim] = _rotated(x, cos, sin, False)
    if case.cache is None:
        k[..., : case.rotary_dim] = _rotated(y, cos, sin, False)
    else:
        _store(case, keys, slots, _rotated(y, cos, sin, False))
        _store(case, values, slots, v)


def form(inputs: Inputs, bind: Callable[..., Callable[[], object]]) -> Form:
    """bind(function, *arguments) makes the call."""
    case, table = inputs.case, inputs.table.to(inputs.case.dtype)

    def prepare(t: Tokens) -> Callable[[], object]:
        if case.job == "concat":
            return bind(concat, t.whole, t.nope, t.q)
        if case.job == "mla":
            return bind(
                _mla, case, table, inputs.entries, t.whole, t.nope, t.q, t.qkv, t.positions, t.slots
            )
        caches = [
            pages.view(torch.uint8) if case.fp8 else pages for pages in (inputs.keys, inputs.values)
        ]
        angles = [t.cos, t.sin] if case.decode_length else [t.positions, t.row_offsets]
        qkv = [t.qkv] if case.packed_qkv else [t.q, t.k, t.v]
        return bind(_gqa, case, [table, inputs.weight, *caches], qkv, angles, t.slots)

    return prepare


def forms(inputs: Inputs) -> Forms:
    return {"in place": form(inputs, partial)}
