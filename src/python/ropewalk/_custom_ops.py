"""The operations as PyTorch's custom operators, which its compiler and its tracers record."""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from . import _native
from ._arguments import Flat
from ._native import Error

_library: Any = torch.library.Library("ropewalk", "DEF")  # type: ignore[no-untyped-call]


class CustomOp:
    """One operation. PyTorch passes its arguments joined into one list."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._direct = getattr(_native, name)
        self._parameters = _native.parameters[name]
        # Any strides work, and a copy made to change them would cost more than the call.
        _library.define(self._schema(), tags=(torch.Tag.flexible_layout,))
        self._op = getattr(torch.ops.ropewalk, name).default
        _library.impl(name, lambda *flat: self._direct(flat), "CompositeExplicitAutograd")
        _library.impl(name, self._autograd, "Autograd", with_keyset=True)
        _library.impl(name, self._vmap, "FuncTorchBatched")
        torch.library.register_fake(self._op, self._fake, lib=_library)

    def call(self, *groups: Flat) -> None:
        self._op(*_joined(groups))

    def call_in_mode(self, *groups: Flat) -> None:
        """For a call under a tracer, a mode of PyTorch's or forward-mode AD."""
        flat = _joined(groups)
        if self._is_recorded(flat):
            self._record(flat)
            return
        # A mode, such as torch.device, would be called for each question about a tensor.
        with torch._C.DisableTorchFunction():
            self._require_no_tangent(flat)
            self._direct(flat)

    def _is_recorded(self, flat: Flat) -> bool:
        """Whether the call is being traced, or has shapes alone to work on."""
        from torch._subclasses.fake_tensor import is_fake

        tensors = [tensor for _, tensor in self._tensors(flat)]
        return bool(tensors) and (_is_being_traced() or all(map(is_fake, tensors)))

    def _record(self, flat: Flat) -> None:
        try:
            self._op(*flat)
        except (AssertionError, RuntimeError) as error:
            raise Error(f"ropewalk::{self._name}: PyTorch cannot trace this call: {error}") from error

    def _autograd(self, keys: torch._C.DispatchKeySet, *flat: object) -> None:
        """PyTorch's default would run the operator and leave it out of the derivative."""
        for name, tensor in self._tensors(flat):
            if tensor.requires_grad and torch.is_grad_enabled():
                self._refuse(f"{name} requires a gradient, but ropewalk has no backward pass")
        self._require_no_tangent(flat)
        with torch._C._AutoDispatchBelowAutograd():
            self._op.redispatch(keys & torch._C._after_autograd_keyset, *flat)

    def _vmap(self, *_: object) -> None:
        self._refuse("a tensor is batched by vmap; it needs the batch folded into its tokens")

    def _fake(self, *flat: object) -> None:
        """One meta tensor brings a call here, whose other tensors would then stay unwritten."""
        (first_name, first), *others = self._tensors(flat)
        for name, tensor in others:
            if tensor.device != first.device:
                self._refuse(
                    f"{name} is on {tensor.device}; "
                    f"it needs to be on {first.device} like {first_name}"
                )

    def _require_no_tangent(self, flat: Flat) -> None:
        if forward_ad._current_level < 0:
            return
        for name, tensor in self._tensors(flat):
            if forward_ad.unpack_dual(tensor).tangent is not None:
                self._refuse(f"{name} has a tangent, but ropewalk has no forward-mode derivative")

    def _tensors(self, flat: Flat) -> Iterator[tuple[str, torch.Tensor]]:
        for (_, name), value in zip(self._parameters, flat, strict=False):
            if isinstance(value, torch.Tensor):
                yield name, value

    def _refuse(self, reason: str) -> NoReturn:
        raise Error(f"ropewalk::{self._name}: {reason}")

    def _schema(self) -> str:
        declarations = []
        for index, (kind, name) in enumerate(self._parameters):
            identifier = re.sub(r"\W", "_", f"{name}_{index}")
            declarations.append(f"{kind.replace('!', f'({identifier}!)')} {identifier}")
        return f"{self._name}({', '.join(declarations)}) -> ()"


def _joined(groups: tuple[Flat, ...]) -> Flat:
    return tuple([value for group in groups for value in group])


def _is_being_traced() -> bool:
    """By jit.trace, or by make_fx and what is built on it, such as torch.export."""
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return (
        torch._C._is_tracing()
        or torch._C._get_dispatch_mode(proxy) is not None
        or torch._ops._get_dispatch_mode_pre_dispatch(proxy) is not None
    )
