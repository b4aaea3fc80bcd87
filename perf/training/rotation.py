"""The forward and backward pass of one layer's rotation, with and without QK-norm."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..compare import timing
from ..compare.machine import Machine
from ..compare.report import table
from . import providers
from .providers import Provider

KEY_HEADS, WIDTH = 8, 128
MOST_SETS = 8


class Inputs(NamedTuple):
    q: Tensor
    k: Tensor
    dq: Tensor
    dk: Tensor
    cos: Tensor
    sin: Tensor
    weights: Tensor  # [2 or 0, WIDTH]

    def copy(self, dtype: torch.dtype = torch.bfloat16) -> "Inputs":
        return Inputs(*(x.to(dtype, copy=True) for x in self))


def make_inputs(batch: int, seq: int, heads: int, has_norm: bool) -> Inputs:
    q, k, dq, dk = (torch.randn(batch, seq, count, WIDTH) for count in (heads, KEY_HEADS) * 2)
    angles = (7 * torch.rand(1, seq, WIDTH // 2)).repeat(1, 1, 2)
    weights = 0.5 + torch.rand(2 * has_norm, WIDTH)
    gradients = dq.transpose(1, 2), dk.transpose(1, 2)  # As attention's backward pass gives them.
    return Inputs(q, k, *gradients, angles.cos(), angles.sin(), weights).copy()


def run(provider: Provider, inputs: Inputs, backward: bool) -> Sequence[Tensor]:
    q, k, *weights = (x.detach().requires_grad_() for x in (inputs.q, inputs.k, *inputs.weights))
    results = provider(q, k, inputs.cos, inputs.sin, weights)
    gradients = (
        torch.autograd.grad(results, [q, k, *weights], [inputs.dq, inputs.dk]) if backward else ()
    )
    return [*(x.detach() for x in results), *gradients]


def check(name: str, provider: Provider, inputs: Inputs) -> None:
    expected = run(providers.eager, inputs.copy(torch.float32), backward=True)
    for found, exact in zip(run(provider, inputs.copy(), backward=True), expected, strict=True):
        if not (found - exact).norm() < 0.02 * exact.norm():
            raise SystemExit(f"{name} gave a wrong result or gradient")


def time_row(
    options: argparse.Namespace, machine: Machine, has_liger: bool, heads: int, has_norm: bool
) -> list[str]:
    with machine.device:
        inputs = make_inputs(options.batch_size, options.seq_len, heads, has_norm)
    size = inputs.q.nbytes + inputs.k.nbytes
    sets = range(min(1 + 2 * machine.cache_bytes // size, MOST_SETS))

    def microseconds(calls: Sequence[timing.Call]) -> float:
        return timing.measure(calls, machine.device, 4 * size, options.samples).median

    def of_passes(provider: Provider, backward: bool) -> float:
        return microseconds([partial(run, provider, inputs.copy(), backward) for _ in sets])

    def of_provider(name: str, provider: Provider) -> float:
        check(name, provider, inputs)
        return of_passes(provider, backward=True)

    buffers = [torch.ones(2, size // 4, device=machine.device) for _ in sets]
    copy = microseconds([partial(torch.neg, source, out=target) for source, target in buffers])
    both = of_provider("ropewalk", providers.ours)
    forward = of_passes(providers.ours, backward=False)
    rivals = [of_provider("torch.compile", providers.compiled())]
    if has_liger:
        forms = providers.liger_forms()[: 2 if has_norm else 1]
        rivals.append(min(of_provider("Liger", form) for form in forms))
    # A norm's backward pass reads its input too.
    backward_copy = copy * (1.5 if has_norm else 1)
    return [
        f"{'QK-norm and RoPE' if has_norm else 'RoPE'}, {heads} + {KEY_HEADS} heads",
        *(f"{time:.1f}" for time in (both, *rivals)),
        f"{min(rivals) / both:.2f}",
        f"{copy / forward:.0%}",
        f"{backward_copy / (both - forward):.0%}",
    ]


def report(options: argparse.Namespace, machine: Machine, has_liger: bool) -> Iterator[str]:
    names = ["ropewalk", "torch.compile", *["Liger"] * has_liger]
    shares = [f"{part}, of a plain copy" for part in ("forward", "backward")]
    cases = itertools.product(options.heads, (False, True))
    rows = [time_row(options, machine, has_liger, *case) for case in cases]
    yield from table(["forward and backward, in µs", *names, "lead", *shares], rows)
