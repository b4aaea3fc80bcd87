"""The results as Markdown: the tables, what is missing from them, and a summary."""

from collections import defaultdict
from statistics import geometric_mean

from .cases import DECODE_TOKENS
from .overlap import SETTINGS, Overlap
from .providers import LAST_RIVAL, RIVALS
from .results import Lead, Results, Row

LEVEL = 1.02  # Times within this factor count as level.
OFF: tuple[Overlap, ...] = ("off",)


def as_markdown(results: Results) -> str:
    sections = [
        [f"- {key}: {value}" for key, value in results.context.items()],
        [
            "Times are median microseconds. The lead is the fastest rival's time over ropewalk's.",
            f"The rivals are {', '.join(RIVALS)}; in a row that has none of them, {LAST_RIVAL}.",
            "A * marks inputs of less than four times the cache.",
            "A fused call stores the rotated k unless its name says store_k=False.",
        ],
        ["## Each side in its best form"],
        _best_forms(results),
        *_without_overlap(results),
        ["## Notes"],
        _absences(results),
        [f"- skipped {name}: {reason}" for name, reason in results.skipped.items()],
        [f"- host cost of {name}: {us.median:.1f} us" for name, us in results.host_us.items()],
        _against_peers(results),
        *_against_the_copy(results),
        *_summary(results),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def as_line(row: Row) -> str:
    times = [f"{name} {_cell(row.best(name))}" for name in row.timings]
    failures = [f"{name} FAILED" for name in row.failed]
    return ", ".join([*times, f"plain copy {_cell(row.plain_copy.median)}", *failures])


def table(headings: list[str], rows: list[list[str]]) -> list[str]:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [headings, *rows])
    return [head, "|---" + "|--:" * (len(headings) - 1) + "|", *body]


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 100 else f"{value:.0f}"


def _case_cells(row: Row) -> list[str]:
    return [row.family, f"{row.tokens}{'*' if row.fits_in_cache else ''}"]


def _lead_cells(lead: Lead | None) -> list[str]:
    return [lead.rival, _cell(lead.ratio)] if lead else ["", ""]


def _best_forms(results: Results) -> list[str]:
    peers = [name for name in results.providers if name != "ropewalk"]
    ours = [f"ropewalk, {setting}" for setting in SETTINGS]
    return table(
        ["case", "tokens", *ours, *peers, "fastest rival", "lead", "plain copy", "% of plain copy"],
        [
            [
                *_case_cells(row),
                *(_cell(row.best("ropewalk", (setting,))) for setting in SETTINGS),
                *(_cell(row.best(peer)) for peer in peers),
                *_lead_cells(row.lead()),
                _cell(row.plain_copy.median),
                f"{share:.0f}" if (share := row.percent_of_copy()) else "",
            ]
            for row in results.rows
        ],
    )


def _without_overlap(results: Results) -> list[list[str]]:
    names = [name for name in results.providers if name in ("ropewalk", LAST_RIVAL, *RIVALS)]
    rows = [
        [*_case_cells(row), *(_cell(row.best(name, OFF)) for name in names), *_lead_cells(lead)]
        for row in results.rows
        if (lead := row.lead(OFF))
    ]
    sections = [
        ["## Overlap off on both sides"],
        ["A form whose overlap cannot be turned off is left out."],
        table(["case", "tokens", *names, "fastest rival", "lead"], rows),
    ]
    return sections if rows else []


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
    """A short call overlaps its launch, which the copy does not, so it is given in microseconds."""
    groups: dict[tuple[str, bool], list[tuple[float, str]]] = defaultdict(list)
    for row in results.rows:
        is_short = row.tokens <= DECODE_TOKENS
        if row.group and (figure := row.best("ropewalk") if is_short else row.percent_of_copy()):
            groups[row.group, is_short].append((figure, row.family))
    sections = []
    for (group, is_short), rows in sorted(groups.items()):
        shown = "{:.2f} us" if is_short else "{:.0f}% of a plain copy"
        mean = shown.format(geometric_mean(figure for figure, _ in rows))
        worst = [f"- {name}: {shown.format(x)}" for x, name in sorted(rows, reverse=is_short)[:5]]
        sections.append(
            [f"{group}: the geometric mean of {len(rows)} is {mean}. The worst are:", *worst]
        )
    return sections


def _summary(results: Results) -> list[list[str]]:
    leads = {row.title: lead for row in results.rows if (lead := row.lead())}
    if not leads:
        return []
    lost = sorted((lead, title) for title, lead in leads.items() if lead.ratio < 1 / LEVEL)
    lines = [
        f"- Rows lost by over 2%, each side in its best form: {len(lost)} of {len(leads)}",
        *(f"  - {_described(*entry)}" for entry in lost),
    ]
    kinds = {
        "after a projection": [row.title for row in results.rows if row.follows_projection],
        "whose rival is torch.compile": [
            x for x, lead in leads.items() if lead.rival == LAST_RIVAL
        ],
    }
    for kind, titles in kinds.items():
        if ratios := [leads[title].ratio for title in titles if title in leads]:
            count = sum(ratio < 1 / LEVEL for ratio in ratios)
            lines.append(f"- Rows lost of those {kind}: {count} of {len(ratios)}")
    decode = [row for row in results.rows if row.tokens <= DECODE_TOKENS]
    if ratios := [leads[row.title].ratio for row in decode if row.title in leads]:
        lines.append(
            f"- Geometric mean of the lead up to {DECODE_TOKENS} tokens:"
            f" {geometric_mean(ratios):.2f}, over {len(ratios)} rows"
        )
    if off := [(lead, row.title) for row in decode if (lead := row.lead(OFF))]:
        lines.append(
            f"- The worst row up to {DECODE_TOKENS} tokens, with the overlap off on both sides:"
            f" {_described(*min(off))}"
        )
    if broken := sum(
        not {"ropewalk", LAST_RIVAL, *RIVALS}.isdisjoint(row.failed) for row in results.rows
    ):
        lines.insert(0, f"- These figures leave out forms that FAILED, in {broken} row(s)")
    return [["## Against the fastest rival of each row"], lines]


def _described(lead: Lead, title: str) -> str:
    return f"{title}, {lead.ratio:.3f} beside {lead.rival}"
