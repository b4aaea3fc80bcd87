"""What was measured, and its JSON form."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .overlap import SETTINGS, Overlap, overlap_of
from .providers import LAST_RIVAL, NAMES, RIVALS
from .timing import Timing


class Lead(NamedTuple):
    ratio: float  # The fastest rival's time over ropewalk's.
    rival: str


@dataclass
class Row:
    family: str
    tokens: int
    fits_in_cache: bool
    plain_copy: Timing
    group: str = ""  # If set, the rows that it is summarised with, against the plain copy.
    follows_projection: bool = False
    timings: dict[str, dict[str, Timing]] = field(default_factory=dict)  # By provider and form.
    absences: dict[str, str] = field(default_factory=dict)  # By provider; failures are here too.
    failed: list[str] = field(default_factory=list)  # Providers with an error or a wrong result.

    @property
    def title(self) -> str:
        return f"{self.family}/T{self.tokens}"

    def add_failure(self, provider: str, reason: str) -> None:
        if provider in self.failed:
            self.absences[provider] += f"; {reason}"
        else:
            self.failed.append(provider)
            self.absences[provider] = reason

    def best(self, provider: str, settings: tuple[Overlap, ...] = SETTINGS) -> float | None:
        forms = self.timings.get(provider, {})
        times = (timing.median for name, timing in forms.items() if overlap_of(name) in settings)
        return min(times, default=None)

    def percent_of_copy(self) -> float | None:
        ours = self.best("ropewalk")
        return 100 * self.plain_copy.median / ours if ours else None

    def lead(self, settings: tuple[Overlap, ...] = SETTINGS) -> Lead | None:
        """With each side's forms held to these settings."""
        ours = self.best("ropewalk", settings)
        rivals = RIVALS if any(map(self.best, RIVALS)) else (LAST_RIVAL,)
        theirs = {rival: time for rival in rivals if (time := self.best(rival, settings))}
        if not ours or not theirs:
            return None
        return min(Lead(time / ours, rival) for rival, time in theirs.items())


@dataclass
class Results:
    context: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    host_us: dict[str, Timing] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # The reason, by case.
    faults: dict[str, str] = field(default_factory=dict)  # The forms that made CUDA unusable.

    @property
    def providers(self) -> list[str]:
        return [name for name in NAMES if any(row.best(name) for row in self.rows)]

    def save(self, path: Path) -> None:
        """In one step, so that a run that is stopped leaves a whole file."""
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(self, default=vars))
        draft.replace(path)


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    rows = [_row(row) for row in saved["rows"]]
    return replace(Results(**saved), rows=rows, host_us=_timings(saved["host_us"]))


def _row(saved: dict[str, Any]) -> Row:
    timings = {provider: _timings(forms) for provider, forms in saved["timings"].items()}
    return replace(Row(**saved), plain_copy=Timing(*saved["plain_copy"]), timings=timings)


def _timings(saved: dict[str, list[float]]) -> dict[str, Timing]:
    return {name: Timing(*values) for name, values in saved.items()}
