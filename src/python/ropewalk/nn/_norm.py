"""A model's norm as ropewalk's, and the proof that both give the same."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from .._arguments import RmsNorm
from ._deferred import Rotated, defer_norm, values_of
from ._proof import UnprovenError, agree, noise
from ._stand_in import stand_in

ACTIVATION_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_EPSILON_NAMES = ("variance_epsilon", "eps", "epsilon", "norm_eps")


@dataclass(frozen=True)
class Norm:
    """What a norm's module computes. The weights and the epsilon stay the module's."""

    module_class: type
    epsilon_name: str
    unit_offset: bool = False
    subtract_mean: bool = False
    after_rotation: bool = False
    settings: tuple[tuple[str, object], ...] = ()
    """The module's other plain attributes, as they were in the proof."""

    def obstacle(self, module: nn.Module) -> str | None:
        """Why the module has to run itself, as it is now."""
        changed = "it has been replaced or changed"
        if type(module) is not self.module_class:
            return changed
        if _has_hooks(module):
            return "it has hooks, as for offloading or tensor parallelism"
        for name, value in self.settings:
            if getattr(module, name) != value:
                return changed
        return None

    def of(self, module: Any) -> RmsNorm:
        weight, bias = getattr(module, "weight", None), getattr(module, "bias", None)
        epsilon = getattr(module, self.epsilon_name)
        return RmsNorm(weight, epsilon, self.unit_offset, self.subtract_mean, bias)


class FusedNorm:
    """What a patched layer calls in place of a norm's module."""

    def __init__(self, module: nn.Module, norm: Norm) -> None:
        self._module, self._norm = module, norm

    def __call__(self, x: Any, *others: object, **keywords: object) -> Any:
        module = self._module
        if not others and not keywords and self._norm.obstacle(module) is None:
            norm = self._norm.of(module)
            weight, bias = norm.weight, norm.bias
            if (weight is None or is_plain(weight)) and (bias is None or is_plain(bias)):
                if self._norm.after_rotation and isinstance(x, Rotated):
                    return x.normalised(module, norm)
                if not self._norm.after_rotation and is_plain(x):
                    return defer_norm(module, norm, x)
        return module(values_of(x), *values_of(others), **values_of(keywords))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def is_plain(x: object) -> bool:
    """Whether ropewalk takes this tensor, which a distributed or a float64 one is not."""
    if not isinstance(x, Tensor) or hasattr(x, "device_mesh"):
        return False
    return x.dtype in ACTIVATION_TYPES and not x.is_nested


def _has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or "forward" in module.__dict__
    )


@torch.no_grad()
def prove_norm(module: nn.Module, after_rotation: bool) -> Norm:
    """It compares with PyTorch's norms, so that loading a pickle makes no call that picks a GPU."""
    name = next((x for x in _EPSILON_NAMES if isinstance(getattr(module, x, None), float)), None)
    if name is None:
        raise UnprovenError("it does not state its epsilon")
    twin = stand_in(module)
    arrays = dict(itertools.chain(twin.named_parameters(), twin.named_buffers()))
    if not arrays.keys() <= {"weight", "bias"}:
        raise UnprovenError("it has more than a weight and a bias")
    shape = next((x.shape for x in arrays.values()), getattr(twin, "normalized_shape", (8,)))
    # A mean shows a LayerNorm, small values the epsilon, large ones a clamp, training a dropout.
    for array in arrays.values():
        array *= 30
    x = noise(2, 3, 4, *shape)[(0,) * (len(shape) - 1)] + 1
    x[0, 0, 0, 0] = 1e3
    samples = x, x * getattr(module, name) ** 0.5, x
    plain = {k: v for k, v in vars(module).items() if isinstance(v, int | float | str)}
    settings = tuple((k, plain[k]) for k in plain if k not in (name, "training") and k[0] != "_")
    try:
        with torch.random.fork_rng([]):
            expected = [twin.train(i == 2)(x.clone()) for i, x in enumerate(samples)]
        for unit_offset, subtract_mean in itertools.product((False, True), repeat=2):
            norm = Norm(type(module), name, unit_offset, subtract_mean, after_rotation, settings)
            found = [_normalised(x, norm.of(twin)) for x in samples]
            if len(shape) in (1, 2) and all(map(agree, found, expected)):
                return norm
    except Exception as error:
        raise UnprovenError(f"it did not run alone: {error!r}") from error
    raise UnprovenError("it is no RMSNorm or LayerNorm that ropewalk has")


def _normalised(x: Tensor, norm: Any) -> Tensor:
    function = nn.functional.layer_norm if norm.subtract_mean else nn.functional.rms_norm
    x = function(x, x.shape[-1:], eps=norm.epsilon)
    if norm.weight is not None:
        x = x * (norm.weight + norm.unit_offset)
    return x if norm.bias is None else x + norm.bias
