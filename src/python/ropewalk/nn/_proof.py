"""What the proofs of a rotation, a norm and a layer have in common."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor, nn

Result = TypeVar("Result")


class UnprovenError(Exception):
    """Its message completes a sentence that ends in "since"."""


@dataclass
class Trace:
    """What a layer did in a trial."""

    fuses: bool = True
    """If not, the model's own function rotates."""
    widths: list[int] = field(default_factory=list)
    """Of the heads that each rotation was given."""
    rotated: list[Tensor] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    fused_norms: list[nn.Module] = field(default_factory=list)
    unfused_norms: list[nn.Module] = field(default_factory=list)


class _ProofState(threading.local):
    trace: Trace | None = None
    generator: torch.Generator | None = None


state = _ProofState()


def current_trace() -> Trace | None:
    return None if torch.compiler.is_dynamo_compiling() else state.trace


def isolated(proof: Callable[[], Result]) -> Result:
    """A new thread has none of the caller's autocast, default device, tracers or other modes."""
    outcome: Future[Result] = Future()

    def run() -> None:
        state.generator = torch.Generator().manual_seed(0)
        try:
            outcome.set_result(proof())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor would refuse the work once the main thread has ended.
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return outcome.result()


def noise(*shape: int) -> Tensor:
    """It leaves the program's random numbers alone."""
    return torch.randn(shape, dtype=torch.float32, generator=state.generator)


def largest(x: Tensor) -> float:
    """Of its finite values."""
    return float(x.detach().nan_to_num(0, 0, 0).abs().max()) if x.numel() else 0


def agree(found: Tensor, expected: Tensor, tolerance: float = 1e-4, floor: float = 0) -> bool:
    """Within a fraction of the largest value, or of `floor` if that is more."""
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    return torch.allclose(found, expected, rtol=0, atol=tolerance * max(largest(expected), floor))


def layers_agree(found: list[Tensor], expected: list[Tensor], are_gradients: bool) -> bool:
    """For what has passed through attention, whose softmax magnifies the rounding of its logits."""
    # A gradient that is zero but for rounding is measured against the others.
    floor = 1e-3 * max(map(largest, expected), default=0) if are_gradients else 0
    pairs = zip(found, expected, strict=False)
    return len(found) == len(expected) and all(agree(*pair, 2e-3, floor) for pair in pairs)
