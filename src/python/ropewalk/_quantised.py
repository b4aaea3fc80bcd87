"""Storage that chooses its own scales: for a cache's pages, or for an output."""

from dataclasses import dataclass

from ._arguments import Array, Scale, flat_in_out, wrong_kind
from ._groups import Flat, quantised_fields
from .formats import EntryFormat, GroupFormat

_PLAIN = quantised_fields()


@dataclass(frozen=True, eq=False)
class Quantised:
    """Made by quantised."""

    elements: Array
    scales: Array
    format: tuple[float, ...]
    factors: Array | None
    multiplier: float


def quantised(
    elements: Array,
    scales: Array,
    format: GroupFormat,
    factors: Array | None = None,
    multiplier: float = 1.0,
) -> Quantised:
    """The storage of a GroupFormat. `elements` has bytes where plain storage has channels.

    `scales` is [pages, page_size, heads, groups] in nhd_pages, [pages, heads, page_size, groups]
    in the others, and [tokens, heads, groups] in an output. Their `scale` is then NVFP4's global
    scale. An output's stored scales are multiplied by factors[token, head] * multiplier.
    """
    if not isinstance(format, GroupFormat):
        raise wrong_kind("the format", format, "a ropewalk.GroupFormat")
    if scales is None:
        raise wrong_kind("scales", scales, "an array")
    if elements is None:
        raise wrong_kind("elements", elements, "an array")
    return Quantised(elements, scales, EntryFormat(format, 0)._numbers(), factors, multiplier)


def flat_output(x: Array | None, out: Array | Quantised | None, scale: Scale | None = None) -> Flat:
    """flat_in_out, for an output that may choose its scales."""
    if not isinstance(out, Quantised):
        return flat_in_out(x, out, scale) + _PLAIN
    return flat_in_out(x, out.elements, scale) + quantised_fields(
        scales=out.scales, format=out.format, factors=out.factors, multiplier=out.multiplier
    )
