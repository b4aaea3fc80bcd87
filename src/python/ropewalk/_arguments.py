"""Arguments reach compiled code in groups, each a tuple that call_reader.cpp reads in its order.

Joined into one list, the groups are what a PyTorch custom op takes.
"""

from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

from . import _native


class Array(Protocol):
    """A PyTorch tensor or a NumPy array, with any strides."""

    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...


Scale = Array | float
"""Of fp8: a number, or a float32 array with one element or with one for each head."""

Flat = tuple[object, ...]

Order = Literal["bshd", "bhsd"] | None
"""Of a batch's axes: [batch, seq, heads, width] or [batch, heads, seq, width]."""

Overlap = Literal["off", "on", "early_loads"]
DEFAULT_OVERLAP: Overlap = _native.default_overlap


@dataclass(frozen=True, eq=False)
class RmsNorm:
    """x * weight / sqrt(mean(x^2) + epsilon) + bias over each head; with unit_offset, 1 + weight.

    weight and bias are [head_size] or [heads, head_size]. subtract_mean makes it a LayerNorm.
    across_heads takes one mean over all heads, whose weight may then be [heads * head_size].
    """

    weight: Array | None = None
    epsilon: float = 1e-6
    unit_offset: bool = False
    subtract_mean: bool = False
    bias: Array | None = None
    across_heads: bool = False
    after_rotation: bool = False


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
        return 0, None, 0.0, None
    if not isinstance(norm, RmsNorm):
        raise wrong_kind("a norm", norm, "a ropewalk.RmsNorm")
    # The flags share one integer, since a custom operator takes at most 64 arguments.
    flags = 1 + (2 if norm.unit_offset else 0) + (4 if norm.subtract_mean else 0)
    flags += (8 if norm.across_heads else 0) + (16 if norm.after_rotation else 0)
    return flags, norm.weight, norm.epsilon, norm.bias


def flat_position_scale(scale: PositionScale | None) -> Flat:
    if scale is None:
        return False, 0.0, 0, 0
    if not isinstance(scale, PositionScale):
        raise wrong_kind("position_scale", scale, "a ropewalk.PositionScale")
    return True, scale.beta, scale.interval, scale.offset


def flat_flow(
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
