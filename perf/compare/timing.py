"""Microseconds for one call: on a GPU from CUDA graph replays, on a CPU from the wall clock."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

Call = Callable[[], object]


class Timing(NamedTuple):
    median: float
    p20: float
    p80: float


def measure(
    one_per_set: Sequence[Call], device: torch.device, bytes_in_use: int, samples: int
) -> Timing:
    on_gpu = device.type == "cuda"
    # A sample of about a millisecond hides the cost of starting it.
    guess = 4e-6 + bytes_in_use / (2e12 if on_gpu else 2e10)
    rounds = math.ceil(1e-3 / guess / len(one_per_set))
    if on_gpu:
        seconds = _replay(one_per_set, rounds, samples)
    else:
        seconds = [_clock(list(one_per_set) * rounds) for _ in range(samples + 1)][1:]
    return summary(seconds, rounds * len(one_per_set))


def measure_host(call: Call, samples: int) -> Timing:
    """What the host spends to enqueue a call."""
    seconds = []
    for _ in range(10 * samples):
        torch.cuda.synchronize()
        seconds.append(_clock([call] * 100))
    return summary(seconds, 100)


def run_in_a_graph(call: Call) -> object:
    """Once, behind another kernel, since only there does ropewalk's overlap apply."""
    scratch, results = torch.ones(1, device="cuda"), list[object]()
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream()):
        graph = capture(lambda: results.extend([scratch.neg_(), call()]))
        graph.replay()
        torch.cuda.synchronize()
    return results[-1]


def capture(call: Call) -> torch.cuda.CUDAGraph:
    """On the current stream, and without the slow clean-up that torch.cuda.graph begins with."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        call()
    finally:
        graph.capture_end()
    return graph


def time_replays(graphs: Sequence[torch.cuda.CUDAGraph]) -> list[float]:
    """The seconds of each graph but the first, which keeps the GPU busy while the host leads."""
    events = [torch.cuda.Event(enable_timing=True) for _ in graphs]
    for graph, event in zip(graphs, events, strict=True):
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in itertools.pairwise(events)]


def summary(seconds: list[float], calls: int) -> Timing:
    return Timing(
        *(torch.tensor(seconds) * 1e6 / calls).quantile(torch.tensor([0.5, 0.2, 0.8])).tolist()
    )


def _clock(calls: Sequence[Call]) -> float:
    start = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - start


@functools.cache
def side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _fill_the_cache() -> None:
    """With other data, as a model's earlier kernels do. Else the order of providers would count."""
    size = torch.cuda.get_device_properties(None).L2_cache_size
    torch.ones(4 * size, dtype=torch.uint8, device="cuda")


def _replay(calls: Sequence[Call], rounds: int, samples: int) -> list[float]:
    # Else a call that allocates its result would reuse one buffer, which stays in cache.
    results: list[object] = [None] * len(calls)

    def all_calls() -> None:
        for number, call in list(enumerate(calls)) * rounds:
            results[number] = None
            results[number] = call()

    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream()):
        for call in calls[:2]:  # Whatever compiles for a later set must do so before the capture.
            call()
        graph = capture(all_calls)
        _fill_the_cache()
        graph.replay()
        return time_replays([graph] * (samples + 1))
