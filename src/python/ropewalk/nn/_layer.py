"""An attention layer that rotates with ropewalk: a subclass of its own class."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from .._angles import Angles, Pairing, token_angles
from .._arguments import RmsNorm
from ._rotate import rotate
from ._source import Rewritten, rewrite


@dataclass(frozen=True)
class Rotation:
    """How a layer uses the model's own cosines and sines, whatever their scaling scheme."""

    pairing: Pairing
    start_stop_step: tuple[int, int, int]
    """The columns that have one value for each pair."""

    def angles(self, cos: Tensor, sin: Tensor) -> Angles:
        columns = slice(*self.start_stop_step)
        return token_angles(cos[..., columns], sin[..., columns], pairing=self.pairing)


@dataclass(frozen=True)
class Norm:
    """What a norm's module computes. The weights and the epsilon stay the module's."""

    module_class: type
    epsilon_name: str
    unit_offset: bool
    subtract_mean: bool
    across_heads: bool

    def of(self, module: Any) -> RmsNorm:
        weight, bias = getattr(module, "weight", None), getattr(module, "bias", None)
        epsilon = getattr(module, self.epsilon_name)
        return RmsNorm(
            weight, epsilon, self.unit_offset, self.subtract_mean, bias, self.across_heads
        )


class PatchedLayer(nn.Module):
    _ropewalk_source: ClassVar[Rewritten]
    _ropewalk_rotation: Rotation
    _ropewalk_norms: dict[str | None, Norm]

    def _ropewalk_normalise(self, name: str, x: Tensor) -> Any:
        return x if self._ropewalk_fused(name) is not None else getattr(self, name)(x)

    def _ropewalk_rotate(self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        q_name, k_name = self._ropewalk_source.norms
        if q.dtype != k.dtype:  # Under autocast, after a norm that is not fused.
            q, k = q.float(), k.float()
        return rotate(
            q,
            k,
            self._ropewalk_rotation.angles(cos, sin),
            order="bhsd",
            q_norm=self._ropewalk_fused(q_name),
            k_norm=self._ropewalk_fused(k_name),
        )

    def _ropewalk_fused(self, name: str | None) -> RmsNorm | None:
        """A norm that has since been replaced or hooked runs as its own module again."""
        if name is None or name not in self._ropewalk_norms:
            return None
        norm, module = self._ropewalk_norms[name], getattr(self, name)
        return norm.of(module) if is_bare(module) and type(module) is norm.module_class else None

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """The class is made at run time, so pickle cannot find it by its name."""
        state = self.__getstate__()  # type: ignore[no-untyped-call]
        return _new_layer, (type(self).__bases__[-1],), state


def is_bare(module: nn.Module) -> bool:
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
    )


def patched_class(layer: nn.Module) -> type[PatchedLayer]:
    return _subclass_of(type(layer))  # type: ignore[arg-type]


@functools.cache
def _subclass_of(original: Any) -> type[PatchedLayer]:
    """It keeps the name, by which transformers and FSDP find layers."""
    source = rewrite(original.forward)
    members = {"forward": source.forward, "_ropewalk_source": source}
    return type(original.__name__, (PatchedLayer, original), members)


def _new_layer(original: type) -> PatchedLayer:
    return object.__new__(_subclass_of(original))
