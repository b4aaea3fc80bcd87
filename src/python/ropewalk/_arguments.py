"""Arguments reach compiled code in groups, each a tuple that call_reader.cpp reads in its order.

Joined into one list, the groups are what a PyTorch custom op takes.
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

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

Overlap = Literal["off", "on", "early_loads"]
DEFAULT_OVERLAP: Overlap = _native.default_overlap


@dataclass(frozen=True, eq=False)
class RmsNorm:
    """x * weight / sqrt(mean(x^2) + epsilon) over each head; with unit_offset, 1 + weight."""

    weight: Array | None = None
    epsilon: float = 1e-6
    unit_offset: bool = False


def flat_norm(norm: RmsNorm | None) -> Flat:
    if norm is None:
        return False, None, 0.0, False
    if not isinstance(norm, RmsNorm):
        raise wrong_kind("a norm", norm, "a ropewalk.RmsNorm")
    return True, norm.weight, norm.epsilon, norm.unit_offset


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
