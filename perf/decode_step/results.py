"""What was measured, and its JSON form."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from ..compare.overlap import SETTINGS, Overlap, overlap_of

CONTROL = "control"  # The step without a prologue, captured a second time.


@dataclass
class Row:
    """Each list has microseconds a layer, once for each capture."""

    model: str
    tokens: int
    attention_overlaps: bool
    without_prologue: list[float] = field(default_factory=list)
    added: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By provider and form.

    def best(self, provider: str, settings: tuple[Overlap, ...] = SETTINGS) -> str | None:
        forms = self.added.get(provider, {})
        names = (name for name in forms if overlap_of(name) in settings)
        return min(names, key=lambda name: median(forms[name]), default=None)


@dataclass
class Results:
    context: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    absences: dict[str, str] = field(default_factory=dict)  # The reason, by provider and model.
    failures: dict[str, str] = field(default_factory=dict)  # The reason, by form and row.
    faults: dict[str, str] = field(default_factory=dict)  # What made CUDA unusable.

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self, default=vars))


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    return replace(Results(**saved), rows=[Row(**row) for row in saved["rows"]])
