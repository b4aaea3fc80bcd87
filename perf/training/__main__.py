"""python -m perf.training, from the repository's root."""

import argparse
import importlib.util

import ropewalk
import torch

from ..compare import timing
from ..compare.machine import describe
from . import families, model, rotation

PARTS = {"rotation": rotation.report, "model": model.report, "families": families.report}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m perf.training", description="Times ropewalk.nn, in bfloat16."
    )
    add, parts = parser.add_argument, list(PARTS)
    has_gpu = torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration
    add("--device", choices=("cpu", "cuda"), default="cuda" if has_gpu else "cpu")
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--batch-size", type=int, default=4)
    add("--seq-len", type=int, default=2048)
    add("--heads", nargs="+", type=int, default=[16, 32], help="of q, beside 8 of k")
    add("--layers", type=int, default=28, help="of the model")
    add("--vocab-size", type=int, default=151936, help="of the model")
    add("--samples", type=int, default=15)
    options = parser.parse_args()
    sizes = options.batch_size, options.seq_len, options.layers, options.vocab_size
    if min(*sizes, *options.heads, options.samples) < 1:
        parser.error("every size, and --samples, needs to be at least 1")
    if options.device == "cuda" and not has_gpu:
        parser.error("--device cuda needs a GPU, and a ropewalk that was built with CUDA")
    return options


def main() -> None:
    options = parse_options()
    machine = describe(torch.device(options.device))
    if machine.is_gpu:
        torch.cuda.set_stream(timing.side_stream())  # The default stream cannot be captured.
    has_liger = machine.is_gpu and importlib.util.find_spec("liger_kernel") is not None
    print(f"{machine.name}; ropewalk {ropewalk.__version__}; PyTorch {torch.__version__}")
    print(f"{options.batch_size} sequence(s) of {options.seq_len:,} tokens, in bfloat16")
    if not has_liger:
        print("Liger is SKIPPED: it needs a GPU and the package liger-kernel.")
    for name in options.parts:
        print("", *PARTS[name](options, machine, has_liger), sep="\n", flush=True)


if __name__ == "__main__":
    main()
