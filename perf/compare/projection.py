"""Times a call straight after the GEMM that makes its q, k and v, and so empties the cache."""

import itertools
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch

from . import timing
from .inputs import Inputs
from .timing import Call, Timing


class Kernel(NamedTuple):
    start: float  # In microseconds.
    end: float
    name: str


class Projection:
    def __init__(self, inputs: Inputs) -> None:
        case, hidden = inputs.case, inputs.case.projection
        states = torch.randn(case.tokens, hidden, dtype=case.element)
        weights = (
            torch.randn(inputs.sets[0].packed.shape[1], hidden, dtype=case.element) / hidden**0.5
        )
        self._products = [partial(torch.mm, states, weights.T, out=t.packed) for t in inputs.sets]
        self._on_gpu = states.is_cuda

    def measure_after(self, one_per_set: Sequence[Call], samples: int) -> Timing:
        """From the end of the projection to the end of the call. The first such step warms up."""
        each_set = itertools.cycle(zip(self._products, one_per_set, strict=True))
        steps = list(itertools.islice(each_set, samples + 1))
        seconds = _on_a_gpu(steps) if self._on_gpu else [_on_a_cpu(*step) for step in steps]
        return timing.summary(seconds[1:], 1)


def seconds_after(projection: set[str], kernels: Sequence[Kernel]) -> list[float]:
    """For each run of the projection's kernels, how much later the kernels that follow it end."""
    runs = itertools.groupby(sorted(kernels), lambda kernel: kernel.name in projection)
    ends = [(is_projection, max(kernel.end for kernel in run)) for is_projection, run in runs]
    pairs = itertools.pairwise(ends)
    return [(end - start) / 1e6 for (is_projection, start), (_, end) in pairs if is_projection]


def _on_a_cpu(project: Call, call: Call) -> float:
    project()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _on_a_gpu(steps: Sequence[tuple[Call, Call]]) -> list[float]:
    """By the profiler's clock. The GEMM's noise would swamp a difference of two totals, and an
    event between the two would keep the call from overlapping."""
    torch.cuda.synchronize()
    with torch.cuda.stream(timing.side_stream()):
        for call in itertools.chain(*steps):  # Whatever compiles must do so before the capture.
            call()
        alone = _kernels_of(timing.capture(lambda: [project() for project, _ in steps]))
        both = _kernels_of(timing.capture(lambda: [call() for call in itertools.chain(*steps)]))
    seconds = seconds_after({kernel.name for kernel in alone}, both)
    if len(seconds) != len(steps):
        raise RuntimeError(
            f"PyTorch's profiler saw {len(seconds)} of {len(steps)} calls; it needs CUPTI"
        )
    return seconds


def _kernels_of(graph: torch.cuda.CUDAGraph) -> list[Kernel]:
    graph.replay()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    return [
        Kernel(event.time_range.start, event.time_range.end, event.name)
        for event in profile.events() or []
        if event.device_type.name == "CUDA"
    ]
