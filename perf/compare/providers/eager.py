"""PyTorch's own operators, working in place where they can."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..cache import FP8_SCALE, as_bits
from ..cases import EPSILON, Case
from ..inputs import Inputs, Tokens
from . import Call, Form, Forms, require, require_usual


def _rotated(case: Case, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The rotary channels alone."""
    x = x[..., : case.rotary_dim]
    a, b = x.chunk(2, dim=-1) if case.is_half_split else (x[..., 0::2], x[..., 1::2])
    halves = [torch.addcmul(a * cos, b, sin, value=-1), torch.addcmul(b * cos, a, sin)]
    return torch.cat(halves, dim=-1) if case.is_half_split else torch.stack(halves, -1).flatten(-2)


def _store(case: Case, pages: Tensor, slots: Tensor, x: Tensor) -> None:
    if case.cache_dtype == "e4m3":
        x = (x / FP8_SCALE).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    page, offset = slots // case.page_size, slots % case.page_size
    if case.cache in ("nhd", "mla"):
        pages[page, offset] = x
    elif pages.dim() == 4:
        pages[page, :, offset] = x
    else:
        pages[page, :, :, offset] = torch.unflatten(x, 2, (-1, pages.shape[4]))


def _concat(whole: Tensor, nope: Tensor, rope: Tensor) -> None:
    whole[..., : nope.shape[-1]] = nope
    whole[..., nope.shape[-1] :] = rope


def _mla(case: Case, shared: list[Tensor], activations: list[Tensor], where: list[Tensor]) -> None:
    (table, entries), (whole, nope, q, kv), (rows, slots) = shared, activations, where
    cos, sin = table[rows].chunk(2, dim=-1)
    _concat(whole, nope, _rotated(case, q, cos[:, None], sin[:, None]))
    k = _rotated(case, kv[:, case.head_size :], cos, sin)
    if case.store_k:
        kv[:, case.head_size :] = k
    _store(case, entries, slots, kv if case.store_k else torch.cat([kv[:, : case.head_size], k], 1))


def _prepared(case: Case, x: Tensor, weight: Tensor, angles: list[Tensor], stores: bool) -> Tensor:
    """x after its norm and rotation."""
    normalised = torch.rms_norm(x, [case.head_size], weight, EPSILON) if case.norm else x
    result = _rotated(case, normalised, *angles)
    if case.rotary_dim < case.head_size and (case.norm or not stores):
        result = torch.cat([result, normalised[..., case.rotary_dim :]], dim=-1)
    if not stores:
        return result
    x[..., : result.shape[-1]] = result
    return x


def _gqa(
    case: Case, shared: list[Tensor], qkv: list[Tensor], angles: list[Tensor], slots: Tensor
) -> None:
    table, weight, *caches = shared
    if case.layout == "packed":
        heads = torch.unflatten(qkv[0], 1, (-1, case.head_size))
        qkv = list(torch.split(heads, [case.q_heads, case.kv_heads, case.kv_heads], dim=1))
    q, k, v = qkv
    if case.rotates:
        cos_sin = angles if case.angles == "per_token" else table[angles[0]].chunk(2, dim=-1)
        angles = [half[:, None].to(q.dtype) for half in cos_sin]
        _prepared(case, q, weight, angles, True)
        k = _prepared(case, k, weight, angles, case.store_k)
    if case.has_cache:
        _store(case, caches[0], slots, k)
        _store(case, caches[1], slots, v)


def form(inputs: Inputs, bind: Callable[..., Call]) -> Form:
    """bind(function, *arguments) makes the call."""
    case, table = inputs.case, inputs.native_table
    require_usual(case, cache=("none", "nhd", "hnd", "x_packed", "mla"))
    if case.operation == "concat_mla_k":
        require(case, angles=("none",))
        return lambda t: bind(_concat, t.whole, t.nope, t.k)
    if case.is_mla:
        require(case, has_concat=(True,), layout=("packed",), cache_dtype=("native",))
        entries = inputs.cache.entries
        return lambda t: bind(
            _mla, case, [table, entries], [t.whole, t.nope, t.q, t.packed], [t.table_rows, t.slots]
        )
    caches = [inputs.cache.keys, inputs.cache.values] if case.has_cache else []
    shared = [table, inputs.weight, *(as_bits(pages.storage) for pages in caches)]

    def prepare(t: Tokens) -> Call:
        angles = [t.cos, t.sin] if case.angles == "per_token" else [t.table_rows]
        qkv = [t.packed] if case.layout == "packed" else [t.q, t.k, t.v]
        return bind(_gqa, case, shared, qkv, angles, t.slots)

    return prepare


def forms(inputs: Inputs) -> Forms:
    return {"in place": form(inputs, partial)}
