"""python -m perf.decode_step, from the repository's root."""

import argparse
import itertools
import random
import sys
import time
from pathlib import Path

import ropewalk
import torch

from ..compare import timing
from ..compare.machine import Machine, describe
from ..compare.runner import DeviceLost, resume_in_a_new_process
from ..compare.save_path import add_reuse_options, prepare_folder
from . import report
from .model import CASES
from .results import Results, load
from .runner import Runner


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m perf.decode_step", description="Times what the prologue adds to a decode step."
    )
    add, providers = parser.add_argument, ("ropewalk", *report.RIVALS)
    add("--models", nargs="+", choices=CASES, default=list(CASES))
    add("--tokens", nargs="+", type=int, default=[1, 16, 64], help="one from each sequence")
    add("--providers", nargs="+", choices=providers, default=providers)
    add("--layers", type=int, default=32)
    add("--captures", type=int, default=5, help="times that each step is captured anew")
    add("--rounds", type=int, default=9, help="replays of each capture")
    add("--seed", type=int, default=0)
    add("--save-path", type=Path, default=Path("build-decode-step"), help="for the table and JSON")
    add_reuse_options(parser)
    options = parser.parse_args()
    if min(*options.tokens, options.layers, options.captures, options.rounds) < 1:
        parser.error("--tokens, --layers, --captures and --rounds need to be at least 1")
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (9, 0):
        parser.error("it needs a GPU of sm_90 or later")
    prepare_folder(parser, options, "decode_step.json")
    return options


def first_results(options: argparse.Namespace, machine: Machine) -> Results:
    context = {
        "card": machine.name,
        "ropewalk": ropewalk.__version__,
        "torch": torch.__version__,
        "layers": str(options.layers),
    }
    saved = options.save_path / "decode_step.json"
    results = load(saved) if options.resume and saved.exists() else Results(context)
    if results.context != context:
        raise SystemExit(f"--resume: {saved} is from another set-up, {results.context}")
    return results


def save(results: Results, options: argparse.Namespace) -> None:
    results.save(options.save_path / "decode_step.json")
    (options.save_path / "decode_step.md").write_text(report.as_markdown(results))


def run_models(options: argparse.Namespace, machine: Machine, results: Results) -> None:
    runner, start = Runner(options, machine, results), time.monotonic()
    for tokens, model in itertools.product(options.tokens, options.models):
        if any((row.model, row.tokens) == (model, tokens) for row in results.rows):
            continue
        print(f"[{time.monotonic() - start:.0f} s] {model}, {tokens} token(s)", file=sys.stderr)
        runner.run(model, tokens)
        save(results, options)
        torch.cuda.empty_cache()


def main() -> None:
    options = parse_options()
    random.seed(options.seed)
    machine = describe(torch.device("cuda"))
    results = first_results(options, machine)
    torch.cuda.set_stream(timing.side_stream())  # The default stream cannot be captured.
    try:
        run_models(options, machine, results)
    except DeviceLost as fault:
        print(f"going on without {fault}", file=sys.stderr)
        save(results, options)
        resume_in_a_new_process("perf.decode_step")
    print(report.as_markdown(results), flush=True)
    if not all(where.startswith(report.RIVALS) for where in results.failures | results.faults):
        raise SystemExit("ropewalk or the step itself failed in some rows")


if __name__ == "__main__":
    with torch.no_grad():
        main()
