"""ropewalk, with a table and with computed angles."""

from collections.abc import Callable

import ropewalk as rw

from ..cases import BASE, EPSILON, FACTORS
from ..inputs import Inputs, Tokens
from . import Form, Forms, as_it_is


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if case.job == "concat":
        return {"concat": as_it_is(lambda t: rw.concat_mla_k(t.whole, t.nope, t.q))}
    rope = rw.Rope(
        rw.make_frequencies(case.rotary_dim, BASE),
        pairing="interleaved" if case.job == "mla" else "half_split",
        linear_factors=FACTORS if case.has_adapters else (1,),
    )
    pairing = rope.pairing

    def table(t: Tokens) -> rw.Angles:
        offsets = t.row_offsets if case.has_adapters else None
        return rw.table_angles(inputs.table, t.positions, pairing=pairing, row_offsets=offsets)

    def computed(t: Tokens) -> rw.Angles:
        return rope.angles(t.positions, adapters=t.adapters if case.has_adapters else None)

    if case.decode_length:
        return {"per token": _form(inputs, lambda t: rw.token_angles(t.cos, t.sin))}
    return {"table": _form(inputs, table), "computed": _form(inputs, computed)}


def _form(inputs: Inputs, angles: Callable[[Tokens], rw.Angles]) -> Form:
    case = inputs.case
    if case.job == "mla":
        entries = rw.mla_cache(inputs.entries, case.head_size)
        return as_it_is(
            lambda t: rw.rope_and_cache_mla(
                t.whole, t.nope, t.q, t.k, t.v, angles(t), entries, t.slots
            )
        )
    if case.cache is None:
        return as_it_is(lambda t: rw.apply_rope(t.q, t.k, angles(t)))

    scale = inputs.scale if case.fp8 else None
    pages = rw.nhd_pages if case.cache == "nhd" else rw.hnd_pages
    key_pages = rw.x_packed_pages if case.cache == "x-packed" else pages
    cache = rw.paged_cache(key_pages(inputs.keys, scale), pages(inputs.values, scale))
    norm = rw.RmsNorm(inputs.weight, EPSILON) if case.norm else None

    def fused(t: Tokens) -> None:
        slots = rw.BlockTable(t.block_table, t.lengths) if case.decode_length else t.slots
        # As in the peers' fused kernels, the rotated k goes to the cache only.
        rw.rope_and_cache(
            t.q, t.k, t.v, angles(t), cache, slots, q_norm=norm, k_norm=norm, store_k=False
        )

    return as_it_is(fused)
