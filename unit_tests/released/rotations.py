"""Calls with table or per-token angles. Each returns all that it may have written."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import ropewalk as rw
import torch
from caches import CACHES, Cache
from operands import ELEMENTS, Operands
from torch import Tensor

TOKENS, ROWS = 37, 50
SEQUENCES = [0, 1, 20, TOKENS]

Results = tuple[Tensor, ...]


@dataclass(frozen=True)
class Rotation:
    dtype: torch.dtype
    pairing: Literal["half_split", "interleaved"]
    source: str = "table"
    width: int = 128
    rotary_dim: int = 128
    offset: int = 0
    inverse: bool = False

    def angles(self, operands: Operands) -> rw.Angles:
        """Noise, since the last bit of a true cosine depends on the maths library."""
        pairs = self.rotary_dim // 2
        if self.source == "token":
            cos, sin = (operands.noise(name, self.dtype, TOKENS, pairs) for name in ("cos", "sin"))
            return rw.token_angles(
                cos, sin, pairing=self.pairing, rotary_offset=self.offset, inverse=self.inverse
            )
        dtype = self.dtype if self.source == "own_type_table" else torch.float32
        has_axes, has_offsets = self.source == "axes", self.source == "row_offsets"
        axes = (3,) if has_axes else ()
        ragged = rw.RaggedPositions(operands.exactly(SEQUENCES), operands.exactly([40, 0, 7]))
        return rw.table_angles(
            operands.noise("table", dtype, 2 * ROWS, self.rotary_dim),
            ragged if self.source == "ragged" else operands.below("positions", ROWS, *axes, TOKENS),
            pairing=self.pairing,
            rotary_offset=self.offset,
            inverse=self.inverse,
            row_offsets=ROWS * operands.below("adapters", 2, TOKENS) if has_offsets else None,
            axis_map=[pair % 3 for pair in range(pairs)] if has_axes else None,
        )


def _in_place(rotation: Rotation, operands: Operands) -> Results:
    qkv = operands.noise("qkv", rotation.dtype, TOKENS, 12, rotation.width)
    rw.apply_rope(qkv[:, :8], qkv[:, 8:10], rotation.angles(operands))
    return (qkv,)


def _into_fp8(rotation: Rotation, operands: Operands) -> Results:
    q, k = (operands.noise(name, rotation.dtype, TOKENS, 3, rotation.width) for name in "qk")
    q_out, k_out = operands.blank(torch.float8_e4m3fn, *q.shape), operands.blank(k.dtype, *k.shape)
    scale = operands.exactly([0.003], torch.float32)
    rw.apply_rope(q, k, rotation.angles(operands), q_out=q_out, k_out=k_out, q_scale=scale)
    return q, k, q_out, k_out


def _concats(rotation: Rotation, operands: Operands) -> Results:
    nope = operands.noise("nope", rotation.dtype, TOKENS, 5, 128)
    rope = operands.noise("rope", rotation.dtype, TOKENS, 5, rotation.width)
    q, k = (operands.blank(rotation.dtype, TOKENS, 5, 128 + rotation.width) for _ in range(2))
    rw.concat_mla_q(q, nope, rope, rotation.angles(operands))
    rw.concat_mla_k(k, nope, rope[:, :1], rotation.angles(operands))
    return q, k


def _with_cache(rotation: Rotation, cache: Cache, by_table: bool, operands: Operands) -> Results:
    """The calls through a block table also leave k alone."""
    q = operands.noise("q", rotation.dtype, TOKENS, 6, cache.key_width)
    k, v = cache.k_and_v(operands, TOKENS)
    buffer = cache.blank(operands)
    pages = operands.distinct("pages", cache.pages, cache.pages).view(3, -1)
    table = rw.BlockTable(pages, operands.exactly([18, 19, 30]), operands.exactly(SEQUENCES))
    slots = operands.distinct("slots", cache.pages * cache.page_size, TOKENS)
    slots[3] = -1
    target = rotation.angles(operands), cache.over(buffer, operands), table if by_table else slots
    if cache.layout not in ("mla", "deepseek"):
        rw.rope_and_cache(q, k, v, *target, store_k=not by_table)
        return q, k, v, buffer
    nope = operands.noise("nope", rotation.dtype, TOKENS, 6, cache.value_width)
    whole = operands.blank(rotation.dtype, TOKENS, 6, cache.value_width + cache.key_width)
    rw.rope_and_cache_mla(whole, nope, q, k, v, *target, store_k=not by_table)
    return whole, q, k, v, buffer


Call = Callable[[Operands], Results]


def _without_a_cache(plain: Rotation) -> Iterator[tuple[str, Call]]:
    partial_rotary = replace(plain, rotary_dim=32)
    for source in ("table", "own_type_table", "token", "ragged", "axes", "row_offsets"):
        yield source, partial(_in_place, replace(plain, source=source))
    yield "partial", partial(_in_place, partial_rotary)
    yield "partial_token", partial(_in_place, replace(partial_rotary, source="token"))
    yield "unaligned", partial(_in_place, replace(plain, width=80, rotary_dim=20, offset=3))
    yield "inverse", partial(_in_place, replace(plain, width=192, offset=64, inverse=True))
    yield "into_fp8", partial(_into_fp8, partial_rotary)
    yield "concats", partial(_concats, replace(plain, width=64, rotary_dim=64))


def _with_a_cache(small: Cache) -> Iterator[tuple[str, Call]]:
    keys, values = (64, 512) if small.heads == 1 else (128, 128)
    cache = replace(small, key_width=keys, value_width=values, pages=6, page_size=16)
    whole = Rotation(cache.format.activation, "half_split", rotary_dim=keys)
    half = Rotation(cache.format.activation, "interleaved", "token", rotary_dim=keys // 2)
    yield "slots", partial(_with_cache, whole, cache, False)
    yield "block_table", partial(_with_cache, half, cache, True)


def _all_calls() -> Iterator[tuple[str, Call]]:
    for element, is_interleaved in itertools.product(ELEMENTS, (False, True)):
        plain = Rotation(ELEMENTS[element], "interleaved" if is_interleaved else "half_split")
        for name, call in _without_a_cache(plain):
            yield f"{element}-{plain.pairing}-{name}", call
    for prefix, cache in CACHES.items():
        for name, call in _with_a_cache(cache):
            yield f"{prefix}-{name}", call


ROTATIONS = dict(_all_calls())
