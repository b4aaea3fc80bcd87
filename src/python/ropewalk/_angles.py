"""Where a rotation gets its cosines and sines, and which channels it turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._arguments import Array, Flat, Padded, wrong_kind
from ._native import Error

Pairing = Literal["half_split", "interleaved"]

_NO_ROPE, _ENGINES_TABLE, _NO_PAIRING = -1, -2, -1
_NO_POSITIONS: Flat = (None, None, None, None, False, False)
NO_ANGLES: Flat = (None, None, None, _NO_ROPE, *_NO_POSITIONS, None, _NO_PAIRING, 0, False)
ROPE_NUMBER = 3
"""Its place among the angles' fields."""


class Angles:
    """Made by Rope.angles, table_angles or token_angles."""

    __slots__ = ("_flat", "_rope")

    def __init__(self, flat: Flat, rope: object = None) -> None:
        self._flat = flat
        self._rope = rope  # The fields have only its number.

    def __reduce__(self) -> tuple[object, ...]:
        return _copied_angles, (self._flat,)


def _copied_angles(flat: tuple[Any, ...]) -> Angles:
    return Angles(flat, _native.find_rope(flat[ROPE_NUMBER]))


@dataclass(frozen=True, eq=False)
class RaggedPositions:
    """Token t of sequence b has the position starts[b] + t - cu_seqlens[b]."""

    cu_seqlens: Array
    starts: Array


@dataclass(frozen=True, eq=False)
class GridPositions:
    """Positions that may be signed or fractional, for Rope.angles.

    With an axis map, coordinates is [axes, tokens], or for a batch [axes, batch, seq].
    """

    coordinates: Array


Positions = Array | RaggedPositions | Padded[RaggedPositions] | GridPositions


def is_interleaved(pairing: Pairing) -> bool:
    if pairing not in ("half_split", "interleaved"):
        raise Error(
            f"ropewalk: pairing is {pairing!r}; it needs to be 'half_split' or 'interleaved'"
        )
    return pairing == "interleaved"


def flat_pairing(pairing: Pairing | None) -> int:
    return _NO_PAIRING if pairing is None else int(is_interleaved(pairing))


def flat_positions(positions: Positions, axis_map: Sequence[int] | None) -> Flat:
    if isinstance(positions, RaggedPositions):
        return None, positions.cu_seqlens, positions.starts, None, False, False
    if isinstance(positions, Padded):
        if not isinstance(positions.indices, RaggedPositions):
            raise wrong_kind("what is padded", positions.indices, "a ropewalk.RaggedPositions")
        return *flat_positions(positions.indices, axis_map)[:-1], True
    if isinstance(positions, GridPositions):
        if positions.coordinates is None:
            raise wrong_kind("coordinates", None, "an array")
        return positions.coordinates, None, None, axis_map, True, False
    if positions is None:
        raise wrong_kind("positions", positions, "an array")
    # Text alone has the same position on every axis.
    has_axes = axis_map is not None and getattr(positions, "ndim", 0) >= 2
    return positions, None, None, axis_map if has_axes else None, False, False


def flat_angles(angles: Angles) -> Flat:
    if not isinstance(angles, Angles):
        raise wrong_kind("angles", angles, "from Rope.angles, table_angles or token_angles")
    return angles._flat


def table_angles(
    table: Array,
    positions: Array | RaggedPositions | Padded[RaggedPositions],
    *,
    pairing: Pairing | None = None,
    rotary_offset: int = 0,
    inverse: bool = False,
    row_offsets: Array | None = None,
    axis_map: Sequence[int] | None = None,
) -> Angles:
    """Angles from a table of [rows, rotary_dim], cosines then sines.

    Token t reads row positions[t], plus row_offsets[t] for multi-LoRA. With an axis_map, which
    names an axis for each pair, positions may be [axes, tokens].

    The pairing is half_split by default, and the table of an interleaved Rope needs it stated. For
    any Rope's table, prefer rope.angles(positions, table=table).
    """
    if table is None:
        raise wrong_kind("the table", table, "an array")
    where = flat_positions(positions, axis_map)
    how = flat_pairing(pairing), rotary_offset, inverse
    return Angles((table, None, None, _NO_ROPE, *where, row_offsets, *how))


def by_engines_rules(angles: Angles) -> Angles:
    """Table angles that are not held to what any Rope knows."""
    flat = angles._flat
    angles._flat = (*flat[:ROPE_NUMBER], _ENGINES_TABLE, *flat[ROPE_NUMBER + 1 :])
    return angles


def token_angles(
    cos: Array,
    sin: Array,
    *,
    pairing: Pairing = "half_split",
    rotary_offset: int = 0,
    inverse: bool = False,
) -> Angles:
    """Angles that are looked up already: cos and sin are [tokens, rotary_dim / 2].

    For a batch they are [batch, seq, rotary_dim / 2] or [seq, rotary_dim / 2].
    """
    if cos is None or sin is None:
        raise wrong_kind("cos or sin", None, "an array")
    how = flat_pairing(pairing), rotary_offset, inverse
    return Angles((None, cos, sin, _NO_ROPE, *_NO_POSITIONS, None, *how))
