"""A small copy of a layer on the CPU, made from its structure alone.

No weight is read, so the layer may be sharded, offloaded, quantised or on the meta device.
"""

import copy
import inspect
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from ._proof import noise, state

# What would take a trial to a GPU's attention kernels, or to other ranks.
_LOCAL_SETTINGS = {
    "_attn_implementation_internal": "eager",
    "_attention_backend": "native",
    "_parallel_config": None,
}
_WRAPPERS = ("forward", "_compiled_call_impl")


class Projection(nn.Module):
    """Has a linear layer's widths without its matrix: each output mixes two inputs."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.weight = noise(self.in_features).expand(self.out_features, -1)
        self.bias = None
        self._mix = noise(2, self.out_features) / 2
        self._sources = torch.randint(1 << 30, self._mix.shape, generator=state.generator)

    def forward(self, x: Tensor) -> Tensor:
        return (x[..., self._sources % x.shape[-1]] * self._mix).sum(-2)


def stand_in(module: nn.Module) -> Any:
    """It has random weights in float32, no hooks, and is in evaluation mode."""
    if all(isinstance(getattr(module, x, None), int) for x in ("in_features", "out_features")):
        return Projection(module)
    twin = object.__new__(type(module))
    nn.Module.__init__(twin)
    for name, value in vars(module).items():
        if name not in vars(twin) and name not in _WRAPPERS:
            is_method = isinstance(value, MethodType) and value.__self__ is module
            vars(twin)[name] = MethodType(value.__func__, twin) if is_method else _like(name, value)
    for name, parameter in module._parameters.items():
        like = _like(name, parameter)
        is_trained = like is not None and like.is_floating_point()
        twin._parameters[name] = None if like is None else nn.Parameter(like, is_trained)
    twin._buffers.update({name: _like(name, x) for name, x in module._buffers.items()})
    for name, child in module._modules.items():
        twin._modules[name] = None if child is None else stand_in(child)
    twin.training = False
    return twin


def _like(name: str, value: Any) -> Any:
    if isinstance(value, Tensor):
        if value.is_complex():
            return torch.view_as_complex(noise(*value.shape, 2))
        if value.is_floating_point():
            return noise(*value.shape) / 4 + (0.5 if name == "weight" else 0)
        return torch.zeros(value.shape, dtype=value.dtype)
    if name in ("config", "processor") and hasattr(value, "__dict__"):
        settings = copy.copy(value)
        vars(settings).update({k: v for k, v in _LOCAL_SETTINGS.items() if hasattr(value, k)})
        return settings
    return value if name.startswith("_") else _own_copy(value, 3)


def _own_copy(value: Any, depth: int) -> Any:
    """The layer may write to a container or a plain object, such as a cache."""
    if isinstance(value, Tensor):
        return _like("", value)
    is_container = isinstance(value, list | dict | set)
    is_plain = not callable(value) and bool(getattr(value, "__dict__", None))
    is_plain = is_plain and not inspect.ismodule(value)
    if depth == 0 or not (is_container or is_plain):
        return value
    twin = copy.copy(value)
    if isinstance(twin, list):
        twin[:] = [_own_copy(x, depth - 1) for x in twin]
    elif not isinstance(twin, set) and twin is not value:
        members = twin if is_container else vars(twin)
        members.update({key: _own_copy(x, depth - 1) for key, x in members.items()})
    return twin
