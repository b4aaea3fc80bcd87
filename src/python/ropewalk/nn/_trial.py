"""Runs a model on a few tokens, to see what its layers pass to their norms and their rotation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ._layer import patched_class
from ._source import ROTATION


@dataclass
class Trial:
    """One layer's. It does as the unpatched layer does, and keeps what it sees."""

    layer: Any
    has_run: bool = False
    arguments: tuple[Tensor, ...] = ()
    normalised: dict[str, Tensor] = field(default_factory=dict)

    @property
    def function(self) -> Any:
        return type(self.layer).forward.__globals__[ROTATION]

    def forward(self, *arguments: object, **keywords: object) -> Any:
        self.has_run = True
        return patched_class(self.layer).forward(self.layer, *arguments, **keywords)

    def normalise(self, name: str, x: Tensor) -> Tensor:
        result: Tensor = getattr(self.layer, name)(x)
        self.normalised[name] = result.clone()
        return result

    def rotate(self, *arguments: Tensor) -> Any:
        self.arguments = tuple(x.clone() for x in arguments)
        return self.function(*arguments)


def run_trials(model: Any, trials: list[Trial]) -> None:
    embeddings = model.get_input_embeddings().weight
    ids = torch.randint(embeddings.shape[0], (2, 5), device=embeddings.device)
    inputs = {"input_ids": ids}
    if axes := _axes_of(model):
        # Text has one position for all axes, which would hide how they share out the channels.
        inputs["position_ids"] = torch.randint(16, (axes, *ids.shape), device=ids.device)
    with _in_evaluation(model), _watched(trials), torch.compiler.set_stance("force_eager"):
        model(**inputs, use_cache=False)


def _axes_of(model: nn.Module) -> int:
    """Of M-RoPE's positions, or else 0."""
    members = (member for module in model.modules() for member in vars(module).items())
    return max((len(x) for name, x in members if name.endswith("rope_section") and x), default=0)


@contextmanager
def _in_evaluation(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    for module in modes:
        module.training = False
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextmanager
def _watched(trials: list[Trial]) -> Iterator[None]:
    for trial in trials:
        trial.layer.forward = trial.forward
        trial.layer._ropewalk_normalise = trial.normalise
        trial.layer._ropewalk_rotate = trial.rotate
    try:
        yield
    finally:
        for trial in trials:
            del trial.layer.forward, trial.layer._ropewalk_normalise, trial.layer._ropewalk_rotate
