"""Stand-ins for tensors whose norm or rotation waits, so that both can run in one kernel.

Any use but the one that was foreseen runs the waiting step as the model would have.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from .._arguments import RmsNorm
from .._native import Error
from ._proof import current_trace


class Deferred:
    def __init__(self, compute: Callable[[], Tensor]) -> None:
        self._compute = compute
        self._result: Tensor | None = None
        self._grad_mode = torch.is_grad_enabled()

    def value(self) -> Tensor:
        if self._result is None:
            # An autograd.Function that was given this object would take it for a constant.
            if self._grad_mode and not torch.is_grad_enabled():
                _refuse("uses its heads without gradients")
            with torch.set_grad_enabled(self._grad_mode):
                self._result = self._compute()
        return self._result

    def is_waiting(self) -> bool:
        """Once it has run, the model may have written to the result."""
        return self._result is None and self._grad_mode == torch.is_grad_enabled()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value(), name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function is torch.cat and arguments and "out" not in keywords:
            axis = arguments[1] if len(arguments) > 1 else keywords.get("dim")
            if axis is not None and all(isinstance(x, Normalised) for x in arguments[0]):
                return Joined(list(arguments[0]), axis)
        return function(*values_of(arguments), **values_of(keywords))


def _refuse(what: str) -> NoReturn:
    raise Error(
        f"ropewalk::patch: between a norm and its rotation, a layer {what}, which it did not do "
        "in its trial; call ropewalk.nn.unpatch on that layer"
    )


def values_of(x: Any) -> Any:
    if isinstance(x, Deferred):
        return x.value()
    if type(x) in (list, tuple):
        return type(x)([values_of(item) for item in x])
    return {key: values_of(item) for key, item in x.items()} if type(x) is dict else x


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.value(), name)(*values_of(others))


_BINARY = ("add", "sub", "mul", "truediv", "matmul", "pow")
_OTHERS = ("neg", "abs", "getitem", "setitem", "len", "iter", "eq", "ne", "lt", "le", "gt", "ge")
for _name in *_OTHERS, *(side + name for name in _BINARY for side in ("", "r", "i")):
    if hasattr(Tensor, f"__{_name}__"):
        setattr(Deferred, f"__{_name}__", _operator(f"__{_name}__"))


class Normalised(Deferred):
    """A norm's result, which may be reshaped and transposed as long as its heads stay whole."""

    def __init__(
        self,
        compute: Callable[[], Tensor],
        origin: "_WaitingNorm",
        x: Tensor,
        norm: RmsNorm,
        head_axis: int | None,
    ) -> None:
        """x is the norm's input, reshaped alike. If head_axis is None, any axis will do."""
        super().__init__(compute)
        self._origin = origin
        self._x, self._norm, self._head_axis = x, norm, head_axis
        self.shape, self.ndim, self.device = x.shape, x.ndim, x.device

    def operands(self, head_axis: int) -> tuple[Tensor, RmsNorm | None]:
        """What a rotation of heads along this axis should be given."""
        if not self._origin.is_waiting() or self._head_axis not in (None, head_axis):
            return self.value(), None
        self._origin.require_unchanged()
        if trace := current_trace():
            trace.fused_norms.append(self._origin.module)
        return self._x, self._norm

    def size(self, *axis: int) -> Any:
        return self._x.size(*axis)

    def view(self, *shape: Any) -> Any:
        return self._reshaped(lambda x: x.view(*shape), self._x.reshape(*shape))

    def reshape(self, *shape: Any) -> Any:
        return self._reshaped(lambda x: x.reshape(*shape), self._x.reshape(*shape))

    def unflatten(self, axis: int, sizes: Sequence[int]) -> Any:
        return self._reshaped(lambda x: x.unflatten(axis, sizes), self._x.unflatten(axis, sizes))

    def unsqueeze(self, axis: int) -> Any:
        return self._reshaped(lambda x: x.unsqueeze(axis), self._x.unsqueeze(axis))

    def to(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and arguments[0] is self._x.dtype and not keywords:
            return self._reshaped(lambda x: x.to(*arguments), self._x)
        return self.value().to(*values_of(arguments), **keywords)

    def transpose(self, first: int, second: int) -> Any:
        a, b = first % self.ndim - self.ndim, second % self.ndim - self.ndim
        if a == -1 or b == -1:
            return self.value().transpose(a, b)
        axis = b if self._head_axis == a else a if self._head_axis == b else self._head_axis
        return self._after(lambda x: x.transpose(a, b), self._x.transpose(a, b), self._norm, axis)

    def _reshaped(self, step: Callable[[Tensor], Tensor], x: Tensor) -> Any:
        if self._head_axis is None and x.shape[-1] == self.shape[-1]:
            return self._after(step, x, self._norm, None)
        if self._head_axis is None and x.ndim > 2 and x.shape[-2] * x.shape[-1] == self.shape[-1]:
            return self._after(step, x, replace(self._norm, across_heads=True), -2)
        return step(self.value())

    def _after(
        self, step: Callable[[Tensor], Tensor], x: Tensor, norm: RmsNorm, head_axis: int | None
    ) -> "Normalised":
        return Normalised(lambda: step(self.value()), self._origin, x, norm, head_axis)


class _WaitingNorm(Deferred):
    def __init__(self, module: nn.Module, x: Tensor) -> None:
        super().__init__(lambda: module(x))
        self.module, self._x, self._version = module, x, _version_of(x)

    def value(self) -> Tensor:
        if self._result is None:
            self.require_unchanged()
            if trace := current_trace():
                trace.unfused_norms.append(self.module)
        return super().value()

    def require_unchanged(self) -> None:
        version = _version_of(self._x)
        if version is not None and self._version not in (None, version):
            _refuse("writes to the norm's input")


def _version_of(x: Tensor) -> int | None:
    return None if torch.compiler.is_compiling() or x.is_inference() else x._version


def defer_norm(module: nn.Module, norm: RmsNorm, x: Tensor) -> Normalised:
    origin = _WaitingNorm(module, x)
    return Normalised(origin.value, origin, x, norm, head_axis_of(norm))


def head_axis_of(norm: RmsNorm) -> int | None:
    """A weight of [heads, head_size] says which axis of the norm's input has the heads."""
    for array in norm.weight, norm.bias:
        if array is not None and len(array.shape) > 1:
            return -2
    return None


class Joined(Deferred):
    """Several streams of tokens, each with its own norm, as in a diffusion model."""

    def __init__(self, parts: list[Normalised], axis: int) -> None:
        super().__init__(lambda: torch.cat(values_of(parts), axis))
        first = parts[0]
        self.parts, self.axis = parts, axis % first.ndim - first.ndim
        shape = list(first.shape)
        shape[axis] = sum([part.shape[axis] for part in parts])
        self.shape, self.ndim, self.device = torch.Size(shape), first.ndim, first.device


class Rotated(Deferred):
    """A rotation's result, which a norm may follow."""

    def __init__(self, rotate: Callable[[RmsNorm | None], Tensor], head_axis: int) -> None:
        super().__init__(lambda: rotate(None))
        self._rotate, self._head_axis = rotate, head_axis

    def normalised(self, module: nn.Module, norm: RmsNorm) -> Any:
        if not self.is_waiting() or head_axis_of(norm) not in (None, self._head_axis):
            return module(self.value())
        if trace := current_trace():
            trace.fused_norms.append(module)
        return self._rotate(replace(norm, after_rotation=True))
