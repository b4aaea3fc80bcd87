"""The results as Markdown."""

from statistics import median

from ..compare.overlap import SETTINGS, Overlap
from ..compare.report import table
from .results import CONTROL, Results, Row

RIVALS = ("vllm", "sglang")

_LEGEND = [
    "Microseconds that the prologue adds to each layer, in each provider's best form: the median",
    "over the captures, and half their range. The control has no prologue, so it shows the noise.",
    "The lead is the best rival's time over that of ropewalk's best setting.",
    "In mla-no-k, the rotated k goes to the cache only.",
]


def as_markdown(results: Results) -> str:
    sections = [[f"- {key}: {value}" for key, value in results.context.items()], _LEGEND]
    for overlaps, kind in ((True, "overlaps too"), (False, "does not overlap")):
        rows = [row for row in results.rows if row.attention_overlaps == overlaps]
        sections += [[f"## With attention that {kind}"], _table(rows)]
    failures = results.failures | results.faults
    sections += [
        [f"- {where}: {reason}" for where, reason in results.absences.items()],
        [f"- FAILED {where}: {reason}" for where, reason in failures.items()],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _table(rows: list[Row]) -> list[str]:
    ours = [f"ropewalk, {setting}" for setting in SETTINGS]
    return table(
        ["model", "tokens", "layer without it", CONTROL, *ours, *RIVALS, "lead", "best rival"],
        [
            [
                row.model,
                str(row.tokens),
                f"{median(row.without_prologue):.1f}",
                _cell(row, CONTROL),
                *(_cell(row, "ropewalk", (setting,)) for setting in SETTINGS),
                *(_cell(row, rival) for rival in RIVALS),
                *_lead_cells(row),
            ]
            for row in rows
        ],
    )


def _cell(row: Row, provider: str, settings: tuple[Overlap, ...] = SETTINGS) -> str:
    if (name := row.best(provider, settings)) is None:
        return ""
    times = row.added[provider][name]
    return f"{median(times):.2f} ± {(max(times) - min(times)) / 2:.2f}"


def _lead_cells(row: Row) -> list[str]:
    best = {
        provider: (median(forms[name]), f"{provider}: {name}")
        for provider, forms in row.added.items()
        if (name := row.best(provider))
    }
    rivals = [best[rival] for rival in RIVALS if rival in best]
    if not rivals or "ropewalk" not in best:
        return ["", ""]
    (theirs, form), (ours, _) = min(rivals), best["ropewalk"]
    return [f"{theirs / ours:.2f}" if min(theirs, ours) > 0 else "", form]
