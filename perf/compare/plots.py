"""Each provider's time over ropewalk's, against the token count."""

import math
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from .results import Results, Row


def plot(results: Results, path: Path) -> None:
    by_family: dict[str, list[Row]] = defaultdict(list)
    for row in [row for row in results.rows if not row.group] or results.rows:
        by_family[row.family].append(row)
    families = {name: rows for name, rows in by_family.items() if len(rows) > 1} or by_family
    lines = math.ceil(len(families) / 4)
    figure = Figure(figsize=(13, 2.7 * lines + 0.9), layout="constrained")
    handles = {}
    for number, (family, rows) in enumerate(families.items()):
        axes = figure.add_subplot(lines, 4, number + 1, title=family, xscale="log", xlabel="tokens")
        axes.title.set_fontsize(8)
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
        for colour, provider in enumerate(results.providers):
            points = [
                (row.tokens, theirs / ours)
                for row in rows
                if (theirs := row.best(provider)) and (ours := row.best("ropewalk"))
            ]
            if points:
                (handles[provider],) = axes.plot(
                    *zip(*points, strict=True), marker=".", color=f"C{colour}"
                )
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=9)
    figure.suptitle(
        f"Time relative to ropewalk on {results.context['card']}; above 1x, ropewalk is faster"
    )
    figure.savefig(path, dpi=80)
