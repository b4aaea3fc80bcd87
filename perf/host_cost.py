"""python -m perf.host_cost: the host's microseconds to enqueue a call, without a graph.

The cases are those of the C++ suite's `host` workload. On the CPU, a time includes the work.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from ropewalk import _native

from .compare import providers
from .compare.case_files import FILES, read, rows_of
from .compare.inputs import Inputs
from .compare.machine import describe

# The other providers are formulas that take long to compile, or many launches to run.
LIBRARIES = ("ropewalk", "vllm", "sglang", "flashinfer", "colossalai", "liger")
BATCH = 100  # Few enough launches not to fill the GPU's queue.
SAMPLES = 15


def microseconds(batch: Callable[[], object], device: torch.device) -> float:
    """The median for one of the batch's calls."""
    seconds = []
    for _ in range(SAMPLES):
        if device.type == "cuda":
            torch.cuda.synchronize()
        start = time.perf_counter()
        batch()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6 / BATCH


def repeat(call: providers.Call) -> None:
    for _ in range(BATCH):
        call()


def cheapest_form(provider: str, inputs: Inputs, device: torch.device) -> str:
    try:
        with device:
            calls = [form(inputs.sets[0]) for form in providers.forms_of(provider, inputs).values()]
        times = [microseconds(partial(repeat, call), device) for call in calls]
    except providers.Unsupported:
        return "-"
    except Exception as error:
        if provider == "ropewalk":
            raise
        print(f"{provider}, {inputs.case.family}: {error!r}", file=sys.stderr)
        return "failed"
    return f"{min(times):.2f}" if times else "-"


def print_row(*cells: str) -> None:
    print(f"{cells[0]:<42}", *(f"{cell:>10}" for cell in cells[1:]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m perf.host_cost", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--providers", nargs="+", choices=providers.NAMES, default=LIBRARIES)
    options = parser.parse_args()
    device = torch.device(options.device)
    gpu = torch.cuda.current_device() if device.type == "cuda" else -1
    empty_launches = partial(_native.launch_nothing, gpu, BATCH)

    print(f"Microseconds of the host for a call, on {describe(device).name}")
    print_row("", "empty", *options.providers)
    for listed in read(FILES, ["host"]):
        for case in rows_of(listed):
            with device:
                inputs = Inputs(case, sets=1)
                inputs.set_weight(torch.ones_like(inputs.weight))
            empty = microseconds(empty_launches, device)
            times = [cheapest_form(provider, inputs, device) for provider in options.providers]
            print_row(case.family, f"{empty:.2f}", *times)


if __name__ == "__main__":
    with torch.no_grad():
        main()
