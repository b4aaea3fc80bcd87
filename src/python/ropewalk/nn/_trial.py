"""Finds what can be fused in a layer, by comparing its stand-in patched and unpatched."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ._deferred import Deferred
from ._inputs import guesses_of_inputs
from ._layer import Code, Norms, patched_class, unpatched_class
from ._norm import Norm, prove_norm
from ._proof import Trace, UnprovenError, layers_agree, state
from ._rebind import names_in
from ._stand_in import stand_in


@dataclass
class Verdict:
    rotates: bool
    norms: dict[str, Norm] = field(default_factory=dict)
    unmatched_norms: dict[str, str] = field(default_factory=dict)
    """Those that are next to the rotation, with the reason."""


def norms_in(layer: nn.Module, code: Code) -> list[str]:
    names = names_in(code.function.__code__)
    return [
        name
        for name, child in layer._modules.items()
        if name in names
        and "norm" in (name + type(child).__name__).lower()
        and not isinstance(child, nn.Identity | None)
    ]


def try_layer(layer: nn.Module, code: Code) -> Verdict:
    """Raises UnprovenError if the layer rotates, but not even its rotation can be fused."""
    trial = _Trial(layer, code)
    if not trial.find_inputs():
        return Verdict(rotates=False)
    trial.require_same({})
    verdict = Verdict(rotates=True)
    for name, after_rotation in trial.norms_next_to_rotation().items():
        try:
            norm = prove_norm(getattr(layer, name), after_rotation)
            trial.require_same(verdict.norms | {name: norm})
            verdict.norms[name] = norm
        except UnprovenError as reason:
            verdict.unmatched_norms[name] = str(reason)
    return verdict


@dataclass
class _Run:
    trace: Trace
    error: Exception | None
    results: list[Any]
    """If the layer needs more than the trial can give it, these are its rotated heads."""
    leaves: list[Tensor]

    @cached_property
    def gradients(self) -> list[Tensor]:
        results = [x for x in self.results if x.requires_grad]
        if not results:
            return []
        seeds = [torch.arange(x.numel(), dtype=x.dtype).sin().view(x.shape) for x in results]
        return list(torch.autograd.grad(results, self.leaves, seeds, materialize_grads=True))


class _AnyNorm(nn.Module):
    """Shows where a norm's input and result go, whatever that norm computes."""

    eps = 1e-6

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.rms_norm(x, x.shape[-1:], eps=self.eps)


class _Trial:
    def __init__(self, layer: nn.Module, code: Code) -> None:
        self._code = code
        self._twin = stand_in(layer)
        for module in self._twin.modules():
            module.__class__ = unpatched_class(type(module))
        self._inputs: dict[str, Any] = {}
        self._expected: dict[bool, _Run] = {}  # In training, and not.

    def find_inputs(self) -> bool:
        """False for a layer without RoPE. The best inputs are those with which most is fused."""
        errors = []
        for inputs in self._guesses(2):
            run = self._run({}, inputs, fuses=False)
            if widths := run.trace.widths:
                break
            if not run.error:
                return False
            errors.append(run.error)
        else:
            raise UnprovenError(f"its stand-in did not run on the usual inputs: {errors[0]!r}")

        best = None
        for inputs in self._guesses(widths[0]):
            run = self._run({}, inputs)
            score = len(run.trace.rotated) > 0, not run.trace.refusals, not run.error
            if best is None or score > best:
                best, self._inputs = score, inputs
            if all(score):
                break
        return True

    def norms_next_to_rotation(self) -> dict[str, bool]:
        """With whether each comes after the rotation."""
        names = norms_in(self._twin, self._code)
        # A stream's norm is fused only along with the other streams', so all are tried at once.
        before = self._fused_among(names, False) if names else []
        return {x: x not in before for x in names if x in before or self._fused_among([x], True)}

    def _fused_among(self, names: list[str], after_rotation: bool) -> list[str]:
        own, probes = dict(self._twin._modules), {name: _AnyNorm() for name in names}
        self._twin._modules.update(probes)
        norm = Norm(_AnyNorm, "eps", after_rotation=after_rotation)
        trace = self._run(dict.fromkeys(names, norm), self._inputs).trace
        self._twin._modules.update(own)
        fused = set(trace.fused_norms) - set(trace.unfused_norms)
        return [name for name in names if probes[name] in fused]

    def require_same(self, norms: Norms) -> None:
        for is_training in True, False:
            for module in self._twin.modules():
                module.training = is_training
            if is_training not in self._expected:
                run = self._run(None, self._inputs)
                unpatched = self._run({}, self._inputs, fuses=False) if run.error else run
                self._expected[is_training] = unpatched
            self._compare(norms, self._expected[is_training])

    def _compare(self, norms: Norms, expected: _Run) -> None:
        if not expected.results:
            raise UnprovenError(f"its stand-in did not run on the usual inputs: {expected.error!r}")
        found = self._run(norms, self._inputs)
        if found.trace.refusals:
            raise UnprovenError(found.trace.refusals[0])
        if repr(found.error) != repr(expected.error):
            raise UnprovenError(f"its patched stand-in did not run: {found.error!r}")
        if any(isinstance(x, Deferred) for x in found.results):
            raise UnprovenError("it returns heads that are not finished")
        if not layers_agree(found.results, expected.results, are_gradients=False):
            raise UnprovenError("its stand-in gives other results when it is patched")
        if not layers_agree(found.gradients, expected.gradients, are_gradients=True):
            raise UnprovenError("its stand-in gives other gradients when it is patched")

    def _guesses(self, width: int) -> list[dict[str, Any]]:
        self._twin.__class__ = self._code.layer_class
        return list(guesses_of_inputs(self._twin, self._code.function, width))

    def _run(self, norms: Norms | None, inputs: dict[str, Any], fuses: bool = True) -> _Run:
        """Unpatched if `norms` is None."""
        code = self._code
        self._twin.__class__ = code.layer_class if norms is None else patched_class(code, norms)
        hidden = {k: x.clone().requires_grad_() for k, x in inputs.items() if "hidden" in k}
        leaves = [*hidden.values(), *(x for x in self._twin.parameters() if x.requires_grad)]
        trace = state.trace = Trace(fuses)
        torch.default_generator.manual_seed(0)  # For dropout.
        try:
            return _Run(trace, None, _tensors_in(self._twin(**inputs | hidden)), leaves)
        except Exception as error:
            return _Run(trace, error.with_traceback(None), trace.rotated, leaves)


def _tensors_in(result: object) -> list[Any]:
    if isinstance(result, tuple | list):
        return [x for item in result for x in _tensors_in(item)]
    return [result] if isinstance(result, Tensor | Deferred) else []
