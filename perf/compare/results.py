"""What was measured, and its table."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .timing import Timing


@dataclass
class Row:
    family: str
    tokens: int
    fits_in_cache: bool
    timings: dict[str, dict[str, Timing]] = field(default_factory=dict)  # By provider and form.
    absences: dict[str, str] = field(default_factory=dict)

    def best(self, provider: str) -> float | None:
        return min(
            (timing.median for timing in self.timings.get(provider, {}).values()), default=None
        )

    def lead(self, *, over_own_triton: bool) -> float | None:
        """The fastest other provider's time over ropewalk's."""
        left_out = ("ropewalk",) if over_own_triton else ("ropewalk", "triton")
        others = [
            time for name in self.timings if name not in left_out and (time := self.best(name))
        ]
        ours = self.best("ropewalk")
        return min(others) / ours if others and ours else None


@dataclass
class Results:
    context: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    host_us: dict[str, Timing] = field(default_factory=dict)

    @property
    def providers(self) -> list[str]:
        from .providers import NAMES

        return [name for name in NAMES if any(row.best(name) for row in self.rows)]

    def save(self, folder: Path) -> None:
        (folder / "results.json").write_text(json.dumps(asdict(self)))
        (folder / "results.md").write_text(self.as_markdown())

    def as_markdown(self) -> str:
        def cell(value: float | None) -> str:
            return "" if value is None else f"{value:.2f}" if value < 100 else f"{value:.0f}"

        lines = [f"- {key}: {value}" for key, value in self.context.items()]
        lines += [
            "",
            "Median microseconds of each provider's best form.",
            "A * marks inputs of less than four times the cache.",
            "",
        ]
        headings = ["case", "tokens", *self.providers, "lead over published", "lead over all"]
        lines += ["| " + " | ".join(headings) + " |", "|---" + "|--:" * (len(headings) - 1) + "|"]
        for row in self.rows:
            values = [
                *map(row.best, self.providers),
                row.lead(over_own_triton=False),
                row.lead(over_own_triton=True),
            ]
            tokens = f"{row.tokens}{'*' if row.fits_in_cache else ''}"
            lines.append("| " + " | ".join([row.family, tokens, *map(cell, values)]) + " |")
        lines += ["", *self._absences()]
        lines += [
            f"- host cost of {name}: {timing.median:.1f} us"
            for name, timing in self.host_us.items()
        ]
        return "\n".join(lines) + "\n"

    def _absences(self) -> list[str]:
        workloads: dict[tuple[str, str], set[str]] = defaultdict(set)
        for row in self.rows:
            for provider, reason in row.absences.items():
                workloads[provider, reason].add(row.family.split("/")[0])
        return [
            f"- {provider} ({', '.join(sorted(where))}): {reason}"
            for (provider, reason), where in sorted(workloads.items())
        ]
