"""The Triton kernels, in a few block shapes each."""

from functools import partial

from torch import Tensor

from ..inputs import Inputs, Tokens
from . import Call, Forms, Unsupported, as_it_is, require, triton_kernels


def _prologue(inputs: Inputs, heads: int, warps: int, t: Tokens) -> Call:
    case, pairs = inputs.case, inputs.case.rotary_dim // 2
    decodes = case.slots == "lockstep_decode"
    cos, sin = (t.cos, t.sin) if decodes else (inputs.table, inputs.table[:, pairs:])
    # Without a cache, the kernel only needs some pointers in its place.
    cache = (
        (inputs.cache.keys.storage, inputs.cache.values.storage) if case.has_cache else (t.k, t.k)
    )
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
        *cache,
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
        case.cache,
        decodes,
        case.adapters > 0,
        case.norm,
        case.cache_dtype == "e4m3",
        case.store_k,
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
            by_slot and case.store_k,
            block,
            num_warps=1 if by_slot else warps,
        )

    launch(t.whole, t.nope, t.q if case.has_cache else t.k, heads, False)
    if case.has_cache:
        assert inputs.cache.entries is not None
        launch(inputs.cache.entries, t.v, t.k, 1, True)


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if case.yardstick == "plain_copy" or case.only_copies:
        raise Unsupported("it was written for the engines' benchmarks of RoPE and the concat")
    if case.rotary_dim < case.head_size and not case.is_mla:
        require(case, norm=(False,), cache=("none",))
    if case.is_mla:
        shapes = [(4, 4), (8, 4), (16, 8)] if case.has_cache else [(16, 4), (16, 8), (8, 2)]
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
