"""The command line."""

import argparse
import re
from pathlib import Path

import torch

from . import case_files, providers
from .save_path import add_reuse_options, prepare_folder


def parse_options() -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args()
    if options.samples < 1 or options.max_sets < 1:
        parser.error("--samples and --max-sets need to be at least 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device: PyTorch sees no GPU")
    try:
        options.selection = case_files.select(
            options.cases, options.workloads, options.tokens, options.filter
        )
    except (re.error, OSError, ValueError) as error:
        parser.error(str(error))
    if not options.selection.cases and not options.selection.skipped:
        parser.error("--filter, --workloads and --tokens match no case")
    if not options.list:
        prepare_folder(parser, options, "results.json")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m perf.compare", description="Checks and times ropewalk beside its peers."
    )
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--providers", nargs="+", choices=providers.NAMES, default=providers.NAMES)
    add("--workloads", nargs="+", default=[], help="only these, such as gqa_layer or models")
    add("--tokens", nargs="+", type=int, default=[], help="only the rows with these token counts")
    add("--filter", default="", help="a regular expression for names such as mla_layer/H16/D512/T1")
    add("--cases", nargs="+", type=Path, default=case_files.FILES, help="files like perf/cases/'s")
    add("--list", action="store_true", help="print the names of the chosen rows, and stop")
    add("--samples", type=int, default=9, help="timings behind each figure")
    add("--max-sets", type=int, default=512, help="the most input sets to rotate through")
    add("--seed", type=int, default=0)
    add(
        "--save-path", type=Path, default=Path("build-compare"), help="for the table, JSON and plot"
    )
    add_reuse_options(parser)
    return parser
