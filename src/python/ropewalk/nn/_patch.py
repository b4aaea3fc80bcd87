"""Gives ropewalk's rotation to one transformers model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn

from .._arguments import wrong_kind
from .._native import Error
from ._layer import Norm, PatchedLayer, Rotation, patched_class
from ._proofs import prove_norm, prove_rotation
from ._source import ROTATION, UnprovenError, rotations_named_in
from ._trial import Trial, run_trials

Model = TypeVar("Model", bound=nn.Module)

_HINT = "patch the language model instead"


def patch(model: Model) -> Model:
    """Makes this model rotate with ropewalk, with its QK-norm fused, and returns it.

    Its weights must be loaded, since it is run once on a few tokens. If ropewalk cannot show that
    it computes what each layer does, it raises Error with the reason and changes nothing.
    With several GPUs, first move the model to its GPU or call torch.cuda.set_device.
    """
    if not isinstance(model, nn.Module) or not hasattr(model, "get_input_embeddings"):
        raise wrong_kind("the model", model, "a transformers model")
    with _refusing(type(model).__name__):
        _require_usable(model)
    trials = _find_layers(model)
    gpus = {parameter.device for parameter in model.parameters() if parameter.is_cuda}
    with torch.random.fork_rng(gpus), torch.no_grad():
        torch.default_generator.manual_seed(0)
        with _refusing(type(model).__name__):
            _try_out(model, list(trials.values()))
        steps = {name: _prove(name, trial) for name, trial in trials.items()}
    if not any(steps.values()) and not any(isinstance(x, PatchedLayer) for x in model.modules()):
        raise Error(f"ropewalk::patch: {type(model).__name__} has no layer that calls {ROTATION}")

    for name, found in steps.items():
        if found is not None:
            layer = trials[name].layer
            layer.__class__ = patched_class(layer)
            layer._ropewalk_rotation, layer._ropewalk_norms = found
    return model


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except UnprovenError as reason:
        raise Error(f"ropewalk::patch: {what} is refused, since {reason}") from reason.__cause__


def _require_usable(model: nn.Module) -> None:
    if any(parameter.is_meta for parameter in model.parameters()):
        raise UnprovenError("some of its weights are not loaded")


def _find_layers(model: nn.Module) -> dict[str, Trial]:
    rotations = {kind: rotations_named_in(kind) for kind in set(map(type, model.modules()))}
    trials = {}
    for name, module in model.named_modules():
        if not rotations[type(module)]:
            continue
        with _refusing(f"{name} ({type(module).__name__})"):
            if others := rotations[type(module)] - {ROTATION}:
                hint = f"; {_HINT}" if "vision" in min(others) else ""
                raise UnprovenError(f"it rotates with {min(others)}, and not {ROTATION}{hint}")
            if "forward" in module.__dict__:
                raise UnprovenError("another library has replaced its forward")
            patched_class(module)
        trials[name] = Trial(module)
    return trials


def _try_out(model: nn.Module, trials: list[Trial]) -> None:
    try:
        if trials:
            run_trials(model, trials)
    except Exception as error:
        raise UnprovenError(f"it did not run on input_ids alone: {error!r}") from error


def _prove(name: str, trial: Trial) -> tuple[Rotation, dict[str | None, Norm]] | None:
    """None for a layer without RoPE, which stays as it is."""
    layer: Any = trial.layer
    with _refusing(f"{name} ({type(layer).__name__})"):
        if not trial.has_run:
            raise UnprovenError(f"text alone does not reach it; {_HINT}")
        if not trial.arguments:
            return None
        rotation = prove_rotation(trial.function, *trial.arguments)

    norms: dict[str | None, Norm] = {}
    names = patched_class(layer)._ropewalk_source.norms
    for norm, heads in zip(names, trial.arguments[:2], strict=True):
        if norm is None or norm not in trial.normalised or names[0] == names[1]:
            continue
        module = getattr(layer, norm)
        try:
            if not isinstance(module, nn.Identity):
                norms[norm] = prove_norm(module, trial.normalised[norm], heads)
        except UnprovenError as reason:
            message = f"ropewalk::patch: a {type(module).__name__} is not fused, since {reason}"
            warnings.warn(message, stacklevel=4)
    return rotation, norms
