"""python -m perf.compare, from the repository's root."""

import argparse
import re
import sys
from pathlib import Path

import ropewalk
import torch

from . import providers, timing
from .cases import Case, all_cases
from .inputs import Inputs
from .plots import plot
from .reference import Reference
from .results import Results, Row


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m perf.compare", description="Checks and times ropewalk beside its peers."
    )
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument(
        "--filter", default="", help="a regular expression for names such as W5/rope/H32/D128/T64"
    )
    parser.add_argument("--providers", nargs="+", choices=providers.NAMES, default=providers.NAMES)
    parser.add_argument("--samples", type=int, default=9, help="timings behind each figure")
    parser.add_argument(
        "--max-sets", type=int, default=512, help="the most input sets to rotate through"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--save-path", type=Path, default=Path("build-compare"), help="for the table, JSON and plot"
    )
    options = parser.parse_args()
    if options.samples < 1 or options.max_sets < 1:
        parser.error("--samples and --max-sets need to be at least 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device: PyTorch sees no GPU")
    try:
        options.cases = [case for case in all_cases() if re.search(options.filter, case.name)]
        options.save_path.mkdir(parents=True, exist_ok=True)
    except (re.error, OSError) as error:
        parser.error(str(error))
    if not options.cases:
        parser.error("--filter matches no case")
    return options


def describe(device: torch.device) -> tuple[str, int, int]:
    """Its name, its last cache, and the most bytes that a case may touch."""
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return card.name, card.L2_cache_size, card.total_memory // 6
    level3 = Path("/sys/devices/system/cpu/cpu0/cache/index3/size")
    cache = int(level3.read_text().strip("K\n")) << 10 if level3.exists() else 32 << 20
    return (
        f"{torch.get_num_threads()} CPU thread(s), {torch.backends.cpu.get_cpu_capability()}",
        cache,
        1 << 30,
    )


def time_provider(
    provider: str, inputs: Inputs, reference: Reference, row: Row, samples: int
) -> None:
    try:
        forms = providers.forms_of(provider, inputs)
    except (providers.Unsupported, ImportError) as reason:
        row.absences[provider] = str(reason)
        return
    for name, prepare in forms.items():
        try:
            reference.check(prepare(inputs.sets[0]))
            calls = [prepare(tokens) for tokens in inputs.sets]
            measured = timing.measure(calls, inputs.device, inputs.case.bytes_touched, samples)
        except Exception as error:
            if provider == "ropewalk":
                raise
            summary = " ".join(str(error).split())[-160:]
            row.absences[provider] = f"{name}: {type(error).__name__}: {summary}"
        else:
            row.timings.setdefault(provider, {})[name] = measured


def run_case(case: Case, options: argparse.Namespace, cache_bytes: int, results: Results) -> Row:
    sets = min(4 * cache_bytes // case.bytes_touched + 1, options.max_sets)
    torch.manual_seed(options.seed)
    inputs = Inputs(case, sets, torch.device(options.device))
    reference = Reference(inputs)
    row = Row(case.family, case.tokens, sets * case.bytes_touched < 4 * cache_bytes)
    for provider in options.providers:
        time_provider(provider, inputs, reference, row, options.samples)
    if options.device == "cuda" and case.tokens == 1:
        call = providers.forms_of("ropewalk", inputs)["table"](inputs.sets[0])
        results.host_us[case.family] = timing.measure_host(call, options.samples)
    return row


def main() -> None:
    options = parse_options()
    card, cache_bytes, room = describe(torch.device(options.device))
    results = Results(
        {
            "card": card,
            "ropewalk": ropewalk.__version__,
            "kokkos": ropewalk.kokkos_configuration,
            "torch": torch.__version__,
        }
    )
    for number, case in enumerate(options.cases, start=1):
        print(f"[{number}/{len(options.cases)}] {case.name}", file=sys.stderr, flush=True)
        if case.bytes_touched > room:
            print("  skipped: too large for this device", file=sys.stderr)
            continue
        if options.device == "cuda" and not results.rows:
            run_case(case, options, cache_bytes, results)  # A process's first timing runs fast.
        results.rows.append(run_case(case, options, cache_bytes, results))
        results.save(options.save_path)
        torch.cuda.empty_cache()
    print(results.as_markdown())
    if results.rows:
        plot(results, options.save_path / "comparison.png")


if __name__ == "__main__":
    with torch.no_grad():
        main()
