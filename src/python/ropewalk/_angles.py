"""Where a rotation gets its cosines and sines, and which channels it turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._arguments import Array, Padded, wrong_kind
from ._groups import Flat, place_of, position_fields, rotation_fields
from ._native import Error

Pairing = Literal["half_split", "interleaved"]

NO_ANGLES = rotation_fields() + position_fields()
ROPE_NUMBER = place_of("rotation", "rope")
_BY_ENGINES_RULES = place_of("rotation", "by_engines_rules")


class Angles:
    """Made by Rope.angles, table_angles or token_angles."""

    __slots__ = ("_flat", "_rope")

    def __init__(self, flat: Flat, rope: object = None) -> None:
        self._flat = flat
        self._rope = rope  # The fields have only its number.

    def __reduce__(self) -> tuple[object, ...]:
        return _copied_angles, (self._flat,)


def _copied_angles(flat: Flat) -> Angles:
    return Angles(flat, rope_in(flat))


def rope_in(flat: Flat) -> object:
    """What keeps the Rope of these angles alive, if they have one."""
    number = flat[ROPE_NUMBER]
    return _native.find_rope(number) if isinstance(number, int) else None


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


def checked_pairing(pairing: Pairing | None) -> Pairing | None:
    if pairing not in ("half_split", "interleaved", None):
        raise Error(
            f"ropewalk: pairing is {pairing!r}; it needs to be 'half_split' or 'interleaved'"
        )
    return pairing


def flat_positions(positions: Positions, axis_map: Sequence[int] | None) -> Flat:
    if isinstance(positions, RaggedPositions):
        return position_fields(cu_seqlens=positions.cu_seqlens, starts=positions.starts)
    if isinstance(positions, Padded):
        ragged = positions.indices
        if not isinstance(ragged, RaggedPositions):
            raise wrong_kind("what is padded", ragged, "a ropewalk.RaggedPositions")
        return position_fields(cu_seqlens=ragged.cu_seqlens, starts=ragged.starts, is_padded=True)
    if isinstance(positions, GridPositions):
        if positions.coordinates is None:
            raise wrong_kind("coordinates", None, "an array")
        return position_fields(positions=positions.coordinates, axis_map=axis_map, is_grid=True)
    if positions is None:
        raise wrong_kind("positions", positions, "an array")
    # Text alone has the same position on every axis.
    has_axes = axis_map is not None and getattr(positions, "ndim", 0) >= 2
    return position_fields(positions=positions, axis_map=axis_map if has_axes else None)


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
    how = checked_pairing(pairing)
    rotation = rotation_fields(
        table=table, adapters=row_offsets, pairing=how, rotary_offset=rotary_offset, inverse=inverse
    )
    return Angles(rotation + flat_positions(positions, axis_map))


def by_engines_rules(angles: Angles) -> Angles:
    """Table angles that are not held to what any Rope knows."""
    flat = angles._flat
    angles._flat = (*flat[:_BY_ENGINES_RULES], True, *flat[_BY_ENGINES_RULES + 1 :])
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
    rotation = rotation_fields(
        cos=cos,
        sin=sin,
        pairing=checked_pairing(pairing),
        rotary_offset=rotary_offset,
        inverse=inverse,
    )
    return Angles(rotation + position_fields())
