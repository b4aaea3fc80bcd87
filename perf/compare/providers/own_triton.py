"""The Triton kernels, in a few block shapes each."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from ..inputs import Inputs, Tokens
from . import Forms, as_it_is, triton_kernels


def _prologue(inputs: Inputs, heads: int, warps: int, t: Tokens) -> Callable[[], object]:
    case, pairs = inputs.case, inputs.case.rotary_dim // 2
    cos, sin = (t.cos, t.sin) if case.decode_length else (inputs.table, inputs.table[:, pairs:])
    return partial(
        triton_kernels.prologue[(case.tokens * (case.q_heads + case.kv_heads) // heads,)],
        t.q,
        t.k,
        t.v,
        cos,
        sin,
        t.positions,
        t.row_offsets,
        inputs.weight,
        inputs.keys,
        inputs.values,
        inputs.scale,
        t.slots,
        t.block_table,
        t.lengths,
        t.q.stride(0),
        t.k.stride(0),
        cos.stride(0),
        case.q_heads,
        case.kv_heads,
        case.head_size,
        pairs,
        case.page_size,
        case.cache or "",
        bool(case.decode_length),
        case.has_adapters,
        case.norm,
        case.fp8,
        heads,
        num_warps=warps,
    )


def _concat(inputs: Inputs, heads: int, warps: int, t: Tokens) -> None:
    case = inputs.case

    def launch(whole: Tensor, nope: Tensor, rope: Tensor, block: int, by_slot: bool) -> None:
        triton_kernels.concat[(case.tokens * nope.shape[1] // block,)](
            whole,
            nope,
            rope,
            inputs.table,
            t.positions,
            t.slots,
            nope.stride(0),
            nope.stride(1),
            rope.stride(0),
            rope.stride(1) if case.rotates else 0,
            nope.shape[1],
            case.head_size,
            case.rotary_dim,
            case.rotates,
            by_slot,
            block,
            num_warps=1 if by_slot else warps,
        )

    launch(t.whole, t.nope, t.q, heads, False)
    if case.job == "mla":
        launch(inputs.entries, t.v, t.k, 1, True)


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if case.job != "gqa":
        shapes = [(16, 4), (16, 8), (8, 2)] if case.job == "concat" else [(4, 4), (8, 4), (16, 8)]
        return {
            f"{h} heads, {w} warps": as_it_is(partial(_concat, inputs, h, w)) for h, w in shapes
        }
    if case.head_size > 1024:
        shapes = [(1, 4), (1, 8), (2, 8)]
    elif case.rotary_dim < 64:
        shapes = [(8, 1), (16, 1), (16, 2)] if case.kv_heads % 16 == 0 else [(8, 1), (8, 2)]
    else:
        shapes = [(4, 1), (8, 1), (8, 2), (8, 4)]
    return {f"{h} heads, {w} warps": partial(_prologue, inputs, h, w) for h, w in shapes}
