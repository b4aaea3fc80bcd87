"""Where a rotation gets its cosines and sines, and which channels it turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ._arguments import Array, Flat, wrong_kind
from ._native import Error

Pairing = Literal["half_split", "interleaved"]

NO_ANGLES: Flat = (None, None, None, -1, None, None, None, None, False, None, False, 0, False)


class Angles:
    """Made by Rope.angles, table_angles or token_angles."""

    __slots__ = ("_flat",)

    def __init__(self, flat: Flat) -> None:
        self._flat = flat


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


Positions = Array | RaggedPositions | GridPositions


def is_interleaved(pairing: Pairing) -> bool:
    if pairing not in ("half_split", "interleaved"):
        raise Error(
            f"ropewalk: pairing is {pairing!r}; it needs to be 'half_split' or 'interleaved'"
        )
    return pairing == "interleaved"


def flat_positions(positions: Positions, axis_map: Sequence[int] | None) -> Flat:
    if isinstance(positions, RaggedPositions):
        return None, positions.cu_seqlens, positions.starts, None, False
    if isinstance(positions, GridPositions):
        if positions.coordinates is None:
            raise wrong_kind("coordinates", None, "an array")
        return positions.coordinates, None, None, axis_map, True
    if positions is None:
        raise wrong_kind("positions", positions, "an array")
    # Text alone has the same position on every axis.
    has_axes = axis_map is not None and getattr(positions, "ndim", 0) >= 2
    return positions, None, None, axis_map if has_axes else None, False


def flat_angles(angles: Angles) -> Flat:
    if not isinstance(angles, Angles):
        raise wrong_kind("angles", angles, "from Rope.angles, table_angles or token_angles")
    return angles._flat


def table_angles(
    table: Array,
    positions: Array | RaggedPositions,
    *,
    pairing: Pairing = "half_split",
    rotary_offset: int = 0,
    inverse: bool = False,
    row_offsets: Array | None = None,
    axis_map: Sequence[int] | None = None,
) -> Angles:
    """Angles from a table of [rows, rotary_dim], cosines then sines.

    Token t reads row positions[t], plus row_offsets[t] for multi-LoRA. With an axis_map, which
    names an axis for each pair, positions may be [axes, tokens].
    """
    if table is None:
        raise wrong_kind("the table", table, "an array")
    where = flat_positions(positions, axis_map)
    return Angles(
        (
            table,
            None,
            None,
            -1,
            *where,
            row_offsets,
            is_interleaved(pairing),
            rotary_offset,
            inverse,
        )
    )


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
    return Angles(
        (
            None,
            cos,
            sin,
            -1,
            None,
            None,
            None,
            None,
            False,
            None,
            is_interleaved(pairing),
            rotary_offset,
            inverse,
        )
    )
