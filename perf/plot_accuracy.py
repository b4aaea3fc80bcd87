"""Plots the error of cos and sin against position: python perf/plot_accuracy.py OUTPUT.png"""

import sys

import numpy as np
import ropewalk
from matplotlib.figure import Figure
from numpy.typing import NDArray

ROTARY_DIM = 128
TABLE_ROWS = 2**20


def rotated_unit_vectors(angles: ropewalk.Angles, tokens: int) -> NDArray[np.float32]:
    q = np.zeros((tokens, 1, ROTARY_DIM), dtype=np.float32)
    q[..., : ROTARY_DIM // 2] = 1
    ropewalk.apply_rope(q, None, angles)
    return q[:, 0]


def cos_then_sin(angles: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


def main(output: str) -> None:
    rope = ropewalk.Rope(ropewalk.make_frequencies(ROTARY_DIM))
    table, steps = rope.table(TABLE_ROWS), np.array(rope.frequencies)
    worst: dict[str, list[float]] = {
        "table built in float32": [],
        "computed angles": [],
        "ropewalk's table": [],
    }
    for power in range(1, 32):
        positions = np.random.default_rng(power).integers(2 ** (power - 1), 2**power, 256)
        found = [
            cos_then_sin(np.outer(positions.astype(np.float32), steps.astype(np.float32))),
            rotated_unit_vectors(rope.angles(positions), len(positions)),
        ]
        if 2**power <= TABLE_ROWS:
            found.append(
                rotated_unit_vectors(ropewalk.table_angles(table, positions), len(positions))
            )
        exact = cos_then_sin(np.outer(positions.astype(np.longdouble), steps))
        for errors, values in zip(worst.values(), found, strict=False):
            errors.append(float(np.abs(values - exact).max()))

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="position", ylabel="largest error of cos and sin")
    for label, errors in worst.items():
        axes.loglog(2.0 ** np.arange(1, len(errors) + 1), errors, marker=".", label=label)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
