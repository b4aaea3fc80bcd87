"""Gives ropewalk's rotation to one model, takes it back, and says what it does."""

import warnings
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import nn

from .. import _native
from .._arguments import wrong_kind
from .._native import Error
from .._operations import warm_up
from ._layer import (
    Code,
    PatchedLayer,
    code_of,
    forwards_kept_by,
    patched_class,
    set_class,
    unpatched_class,
)
from ._proof import UnprovenError, isolated
from ._report import ROTATION, LayerReport, Report
from ._trial import Verdict, norms_in, try_layer

Model = TypeVar("Model", bound=nn.Module)


def patch(model: Model) -> Model:
    """Makes this model rotate with ropewalk, with its QK-norms fused, and returns it.

    Each kind of layer is proven on a small stand-in, so the model does not run and its weights are
    not read. A layer that is not proven stays as it is, with a warning. If none is proven, it
    raises Error with the reason and changes nothing.
    """
    judge = _Judge(model)
    classes, left = {}, Report()
    for name, layer, code in _layers_of(model):
        verdict = judge.verdict(layer, code)
        if isinstance(verdict, str):
            left[name] = LayerReport(type(layer).__name__, (), {ROTATION: verdict})
        elif verdict.rotates:
            classes[layer] = patched_class(code, verdict.norms)
            if verdict.unmatched_norms:
                left[name] = LayerReport(type(layer).__name__, (), verdict.unmatched_norms)
    if not classes:
        why = f"is refused:\n{left}" if left else "has no layer that calls a function for RoPE"
        raise Error(f"ropewalk::patch: {type(model).__name__} {why}")
    # A warning may be an error, which has to leave the model as it was.
    if left:
        warnings.warn(f"ropewalk::patch: these steps stay the model's own:\n{left}", stacklevel=2)
    for layer, kind in classes.items():
        set_class(layer, kind)
    return model


def unpatch(model: Model) -> Model:
    """Gives every layer of this model its own code again, and returns the model."""
    _require_module(model)
    for layer in model.modules():
        if isinstance(layer, PatchedLayer):
            set_class(layer, unpatched_class(type(layer)))
    return model


def describe(model: nn.Module) -> Report:
    """Says for each layer that has a rotation what is fused now, and why the rest is not."""
    judge, report = _Judge(model), Report()
    for name, layer, code in _layers_of(model):
        verdict = judge.verdict(layer, code)
        reasons = dict(_reasons(layer, code, verdict))
        fused = tuple(step for step, why in reasons.items() if why is None)
        not_fused = {step: why for step, why in reasons.items() if why is not None}
        report[name] = LayerReport(type(layer).__name__, fused, not_fused)
    return report


def _reasons(
    layer: nn.Module, code: Code, verdict: Verdict | str
) -> Iterator[tuple[str, str | None]]:
    if isinstance(verdict, str):
        yield ROTATION, verdict
    elif not verdict.rotates:
        yield ROTATION, "this layer has no RoPE"
    elif not isinstance(layer, PatchedLayer):
        yield ROTATION, "the layer is not patched"
    elif not layer._ropewalk_is_current() or layer._ropewalk_code[1:] != code[1:]:
        yield ROTATION, "its code has changed; patch the model again"
    else:
        yield ROTATION, None
        for name in norms_in(layer, code):
            if norm := layer._ropewalk_norms.get(name):
                yield name, norm.obstacle(getattr(layer, name))
            elif name in verdict.norms:
                yield name, "it is new; patch the model again"
            else:
                yield name, verdict.unmatched_norms.get(name, "it is not next to the rotation")


def _require_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise wrong_kind("the model", model, "a torch.nn.Module, such as a pipeline's transformer")


def _layers_of(model: nn.Module) -> Iterator[tuple[str, nn.Module, Code]]:
    for name, module in model.named_modules():
        if code := code_of(module):
            yield name, module, code


class _Judge:
    """Tries each kind of layer once."""

    def __init__(self, model: nn.Module) -> None:
        _require_module(model)
        _start_on_its_gpu(model)
        self._verdicts: dict[object, Verdict | str] = {}

    def verdict(self, layer: nn.Module, code: Code) -> Verdict | str:
        """The reason, if nothing can be fused."""
        is_wrapped = "forward" in vars(layer) and not forwards_kept_by(layer)
        if is_wrapped and not isinstance(layer, PatchedLayer):
            return "another library has replaced its forward"
        kind = code, _structure(layer)
        verdict = self._verdicts.get(kind) or _tried(layer, code)
        # The layer's index, which is no part of its kind, may be why it has no RoPE.
        if isinstance(verdict, str) or verdict.rotates:
            self._verdicts[kind] = verdict
        return verdict


def _tried(layer: nn.Module, code: Code) -> Verdict | str:
    try:
        with torch.random.fork_rng([]):
            return isolated(lambda: try_layer(layer, code))
    except UnprovenError as reason:
        return str(reason)
    except Exception as error:
        return f"its trial failed: {error!r}"


def _structure(layer: nn.Module) -> tuple[object, ...]:
    """All but the weights' values and the layer's index."""
    parts: list[object] = [id(vars(layer).get("config"))]
    for name, module in layer.named_modules():
        parts += name, unpatched_class(type(module))
        for key, value in vars(module).items():
            if isinstance(value, int | float | str | None) and key != "layer_idx":
                parts += key, value
    return *parts, *(x.shape for x in layer.parameters())


def _start_on_its_gpu(model: nn.Module) -> None:
    """A process's first call picks its GPU, and a trial's thread would pick the first."""
    gpus = sorted({x.device.index for x in model.parameters() if x.is_cuda})
    refusal = f"ropewalk::patch: {type(model).__name__} is refused, since it is on"
    if len(gpus) > 1:
        raise Error(f"{refusal} the GPUs {gpus}; a process can use only one")
    if gpus and "CUDA" not in _native.kokkos:
        raise Error(f"{refusal} a GPU; that needs a ropewalk that is built with a CUDA Kokkos")
    if "CUDA" in _native.kokkos and torch.cuda.is_available():
        with torch.cuda.device(gpus[0] if gpus else -1):
            warm_up()
