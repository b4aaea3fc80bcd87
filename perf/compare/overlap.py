"""Whether a form's kernels may start before the kernel before them ends. Its name says so."""

from typing import Literal

Overlap = Literal["off", "on", "early_loads"]

SETTINGS: tuple[Overlap, ...] = ("off", "on", "early_loads")
SWITCH: tuple[Overlap, ...] = ("off", "on")  # For a peer that has just these.

_SUFFIXES: dict[Overlap, str] = {"off": "", "on": ", overlapped", "early_loads": ", early loads"}


def named(form: str, overlap: Overlap) -> str:
    """A chain counts as overlapped if any of its kernels is."""
    return form + _SUFFIXES[overlap]


def overlap_of(name: str) -> Overlap:
    return next(setting for setting in reversed(SETTINGS) if name.endswith(_SUFFIXES[setting]))
