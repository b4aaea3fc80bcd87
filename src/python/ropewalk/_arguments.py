"""The arguments that several operations share."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar, cast

from . import _native
from ._groups import NO_NORM, NO_POSITION_SCALE, Flat, fields_of_norm, fields_of_position_scale


class Array(Protocol):
    """A PyTorch tensor, a NumPy array or another that speaks DLPack, with any strides."""

    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...


Scale = Array | float
"""Of fp8: a number, or a float32 array with one element or with one for each head."""

Order = Literal["bshd", "bhsd"] | None
"""Of a batch's axes: [batch, seq, heads, width] or [batch, heads, seq, width]."""

Overlap = Literal["off", "on", "early_loads"]
DEFAULT_OVERLAP = cast(Overlap, _native.default_overlap)


@dataclass(frozen=True, eq=False)
class RmsNorm:
    """x * weight / sqrt(mean(x^2) + epsilon) + bias over each head; with unit_offset, 1 + weight.

    weight and bias are [head_size] or [heads, head_size]. subtract_mean makes it a LayerNorm.
    across_heads takes one mean over all heads, whose weight may then be [heads * head_size].
    If those are divided among ranks, sums has the results of sum_squares, added over the ranks,
    and total_width is how many channels of a token all the ranks have together.
    """

    weight: Array | None = None
    epsilon: float = 1e-6
    unit_offset: bool = False
    subtract_mean: bool = False
    bias: Array | None = None
    across_heads: bool = False
    after_rotation: bool = False
    sums: Array | None = None
    total_width: int = 0


@dataclass(frozen=True)
class PositionScale:
    """Multiplies q by 1 + beta * ln(1 + floor((position + offset) / interval)), last of all."""

    beta: float = 0.1
    interval: int = 8192
    offset: int = 0


_Indices_co = TypeVar("_Indices_co", covariant=True)


class Padded(Generic[_Indices_co]):
    """Made by padded."""

    __slots__ = ("indices",)

    def __init__(self, indices: _Indices_co) -> None:
        self.indices = indices


_Indices = TypeVar("_Indices")


def padded(indices: _Indices) -> Padded[_Indices]:
    """Says that the tokens which these slots or RaggedPositions do not reach are padding.

    Such tokens are not cached, and ragged positions give them position 0.
    """
    return Padded(indices)


def flat_norm(norm: RmsNorm | None) -> Flat:
    if norm is None:
        return NO_NORM
    if not isinstance(norm, RmsNorm):
        raise wrong_kind("a norm", norm, "a ropewalk.RmsNorm")
    return fields_of_norm(norm)


def flat_position_scale(scale: PositionScale | None) -> Flat:
    if scale is None:
        return NO_POSITION_SCALE
    if not isinstance(scale, PositionScale):
        raise wrong_kind("position_scale", scale, "a ropewalk.PositionScale")
    return fields_of_position_scale(scale)


def flat_in_out(
    x: Array | None, out: Array | None, scale: Scale | None = None, is_stored: bool = True
) -> Flat:
    """What is only read, what is written, and the scale."""
    if out is None:
        return (None, x, scale) if is_stored else (x, None, scale)
    if x is None:
        raise TypeError("ropewalk: an output is given, but its input is None")
    return x, out, scale


def wrong_kind(name: str, value: object, needed: str) -> TypeError:
    return TypeError(f"ropewalk: {name} is a {type(value).__name__}; it needs to be {needed}")
