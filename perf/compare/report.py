"""The results as Markdown: the table, what is missing from it, and a summary."""

from collections import defaultdict
from statistics import geometric_mean

from .results import Results, Row

LEVEL = 1.02  # Times within this factor count as level.


def as_markdown(results: Results) -> str:
    sections = [
        [f"- {key}: {value}" for key, value in results.context.items()],
        [
            "Median microseconds of each provider's best form.",
            "A * marks inputs of less than four times the cache.",
            "A fused call stores the rotated k unless its name says store_k=False.",
        ],
        _table(results),
        _absences(results),
        [f"- skipped {name}: {reason}" for name, reason in results.skipped.items()],
        [f"- host cost of {name}: {us.median:.1f} us" for name, us in results.host_us.items()],
        _against_peers(results),
        *_against_the_copy(results),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def as_line(row: Row) -> str:
    times = [f"{name} {_cell(row.best(name))}" for name in row.timings]
    failures = [f"{name} FAILED" for name in row.failed]
    return ", ".join([*times, f"plain copy {_cell(row.plain_copy.median)}", *failures])


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 100 else f"{value:.0f}"


def _table(results: Results) -> list[str]:
    providers = results.providers
    leads, copy = ["lead over published", "lead over all"], ["plain copy", "% of plain copy"]
    headings = ["case", "tokens", *providers, *leads, *copy]
    lines = ["| " + " | ".join(headings) + " |", "|---" + "|--:" * (len(headings) - 1) + "|"]
    for row in results.rows:
        values = [
            *map(row.best, providers),
            row.lead(over_own_triton=False),
            row.lead(over_own_triton=True),
            row.plain_copy.median,
        ]
        tokens = f"{row.tokens}{'*' if row.fits_in_cache else ''}"
        percent = f"{share:.0f}" if (share := row.percent_of_copy()) else ""
        lines.append("| " + " | ".join([row.family, tokens, *map(_cell, values), percent]) + " |")
    return lines


def _absences(results: Results) -> list[str]:
    """A failure is listed with its rows' families, and a limit only with their workloads."""
    places: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in results.rows:
        for provider, reason in row.absences.items():
            if provider in row.failed:
                places[f"{provider} FAILED", reason].add(row.family)
            else:
                places[provider, reason].add(row.family.split("/")[0])
    return [
        f"- {provider} ({', '.join(sorted(where))}): {reason}"
        for (provider, reason), where in sorted(places.items())
    ]


def _against_peers(results: Results) -> list[str]:
    lines = []
    for peer in (name for name in results.providers if name != "ropewalk"):
        leads = [
            theirs / ours
            for row in results.rows
            if (theirs := row.best(peer)) and (ours := row.best("ropewalk"))
        ]
        if leads:
            faster, slower = sum(x > LEVEL for x in leads), sum(x < 1 / LEVEL for x in leads)
            lines.append(
                f"- Beside {peer}, ropewalk is over 2% faster in {faster} of {len(leads)} rows,"
                f" and over 2% slower in {slower}."
            )
    return lines


def _against_the_copy(results: Results) -> list[list[str]]:
    groups: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for row in results.rows:
        if row.group and (percent := row.percent_of_copy()) and (us := row.best("ropewalk")):
            groups[row.group].append((percent, us, row.family))
    sections = []
    for group, rows in sorted(groups.items()):
        percents, times, _ = zip(*rows, strict=True)
        heading = (
            f"{group}: the geometric mean of {len(rows)} is {geometric_mean(percents):.0f}% of a"
            f" plain copy, or {_cell(geometric_mean(times))} us. The worst are:"
        )
        worst = [f"- {name}: {share:.0f}%, {_cell(us)} us" for share, us, name in sorted(rows)[:5]]
        sections.append([heading, *worst])
    return sections
