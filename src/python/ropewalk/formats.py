"""Quantised caches in which each write chooses its own scales. docs/formats.md has their bytes."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from . import _native
from ._native import Error

ElementFormat = Literal["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "int8", "e2m1"]
ScaleFormat = Literal["float32", "e4m3", "e8m0"]

_MEMBERS = tuple(_native.format_named("vllm_fp8"))
_CODES = {
    "element": {choice.name: choice.value for choice in _native.ElementFormat},
    "scale": {choice.name: choice.value for choice in _native.ScaleFormat},
}


@dataclass(frozen=True)
class GroupFormat:
    """Each group of neighbouring channels has a scale, and a value is its element times that scale.

    A group_width of 0 makes each head one group.
    """

    element: ElementFormat = "e4m3"
    group_width: int = 0
    scale: ScaleFormat = "float32"
    least_scale: float = 0.0
    power_of_two: bool = False
    by_reciprocal: bool = False
    ties_away: bool = False
    swizzled: bool = False
    bfloat16_channels: int = 0
    four_over_six: bool = False

    def __post_init__(self) -> None:
        for name, codes in _CODES.items():
            if (given := getattr(self, name)) not in (choices := tuple(codes)):
                raise Error(f"ropewalk: {name} is {given!r}; it needs to be one of {choices}")
        if not isinstance(self.least_scale, Real):
            raise Error(f"ropewalk: least_scale is {self.least_scale!r}; it needs to be a number")
        for name in ("power_of_two", "by_reciprocal", "ties_away", "swizzled", "four_over_six"):
            _require_flag(name, getattr(self, name))
        _require_count("group_width", self.group_width)
        _require_count("bfloat16_channels", self.bfloat16_channels)


@dataclass(frozen=True)
class EntryFormat:
    """An entry of a cache that has one head of keys and no values: its elements, and its scales.

    With scales_apart, a page has all its entries' elements, and then all their scales.
    """

    groups: GroupFormat
    width: int
    scales_apart: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.groups, GroupFormat):
            raise Error(f"ropewalk: groups is {self.groups!r}; it needs to be a GroupFormat")
        _require_count("width", self.width)
        _require_flag("scales_apart", self.scales_apart)

    def _numbers(self) -> tuple[float, ...]:
        given = {x: getattr(self if hasattr(self, x) else self.groups, x) for x in _MEMBERS}
        given |= {name: codes[given[name]] for name, codes in _CODES.items()}
        return tuple([float(member) for member in given.values()])


def _require_count(name: str, channels: object) -> None:
    if not isinstance(channels, Real) or channels % 1 != 0:
        raise Error(f"ropewalk: {name} is {channels!r}; it needs to be a whole number")


def _require_flag(name: str, flag: object) -> None:
    if flag not in (False, True):
        raise Error(f"ropewalk: {name} is {flag!r}; it needs to be True or False")


def _preset(name: str) -> EntryFormat:
    members = _native.format_named(name)
    members |= {choice: members[choice].name for choice in _CODES}
    width, scales_apart = members.pop("width"), members.pop("scales_apart")
    return EntryFormat(GroupFormat(**members), width, scales_apart)


vllm_fp8 = _preset("vllm_fp8").groups
vllm_int8 = _preset("vllm_int8").groups
flashinfer_e4m3 = _preset("flashinfer_e4m3").groups
flashinfer_e5m2 = _preset("flashinfer_e5m2").groups
nvfp4 = _preset("nvfp4").groups
nvfp4_swizzled = _preset("nvfp4_swizzled").groups
nvfp4_4over6 = _preset("nvfp4_4over6").groups
mxfp4 = _preset("mxfp4").groups
mxfp8 = _preset("mxfp8").groups

deepseek_v32_no_rope = _preset("deepseek_v32_no_rope")
deepseek_v4 = _preset("deepseek_v4")
deepseek_v41_fp8 = _preset("deepseek_v41_fp8")
deepseek_v41_fp4 = _preset("deepseek_v41_fp4")
deepseek_indexer = _preset("deepseek_indexer")
deepseek_indexer_fp4 = _preset("deepseek_indexer_fp4")
