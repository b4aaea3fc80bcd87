"""python -m perf.compare, from the repository's root."""

import argparse
import gc
import sys
import time

import ropewalk
import torch

from . import report, traffic
from .machine import Machine, describe
from .options import parse_options
from .plots import plot
from .results import Results, load
from .runner import DeviceLost, Runner, resume_in_a_new_process


def first_results(options: argparse.Namespace, machine: Machine) -> Results:
    context = {
        "card": machine.name,
        "ropewalk": ropewalk.__version__,
        "kokkos": ropewalk.kokkos_configuration,
        "torch": torch.__version__,
    }
    saved = options.save_path / "results.json"
    results = load(saved) if options.resume and saved.exists() else Results(context)
    if results.context != context:
        raise SystemExit(f"--resume: {saved} is from another set-up, {results.context}")
    results.skipped |= options.selection.skipped
    return results


def save(results: Results, options: argparse.Namespace) -> None:
    results.save(options.save_path / "results.json")
    (options.save_path / "results.md").write_text(report.as_markdown(results))


def run_cases(options: argparse.Namespace, machine: Machine, results: Results) -> None:
    runner, done = Runner(options, machine, results), {row.title for row in results.rows}
    cases = [case for case in options.selection.cases if case.title not in done]
    is_warm, start = not machine.is_gpu, time.monotonic()
    for number, case in enumerate(cases, start=1):
        progress = f"[{number}/{len(cases)}, {time.monotonic() - start:.0f} s]"
        print(progress, case.title, end=": ", file=sys.stderr, flush=True)
        if traffic.bytes_in_use(case) > machine.room:
            results.skipped[case.title] = "it is too large for this device"
            print("skipped", file=sys.stderr)
            continue
        if not is_warm:
            runner.run(case)  # A process's first timing runs fast.
            gc.freeze()  # Else each full collection walks all that the providers imported.
            is_warm = True
        results.rows.append(runner.run(case))
        print(report.as_line(results.rows[-1]), file=sys.stderr)
        save(results, options)
        if machine.is_gpu and torch.cuda.memory_reserved() > machine.room:
            torch.cuda.empty_cache()


def main() -> None:
    options = parse_options()
    if options.list:
        print(*(case.title for case in options.selection.cases), sep="\n")
        return
    machine = describe(torch.device(options.device))
    results = first_results(options, machine)
    try:
        run_cases(options, machine, results)
    except DeviceLost as fault:
        print(f"going on without {fault}", file=sys.stderr)
        save(results, options)
        resume_in_a_new_process("perf.compare")
    save(results, options)
    print(report.as_markdown(results), flush=True)
    if results.rows:
        plot(results, options.save_path / "comparison.png")
    if any("ropewalk" in row.failed for row in results.rows):
        raise SystemExit("ropewalk failed in some rows")


if __name__ == "__main__":
    with torch.no_grad():
        main()
