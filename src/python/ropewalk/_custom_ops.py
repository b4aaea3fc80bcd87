"""The operations as PyTorch's custom operators, which its compiler and its tracers record."""

import re
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from . import _native
from . import _torch_private as private
from ._groups import Flat
from ._native import Error

_library = torch.library.Library("ropewalk", "DEF")


class CustomOp:
    """One operation. PyTorch passes its arguments joined into one list.

    A schema has no unions, so a scale that is a number moves to the end of that list. It has at
    most 64 arguments, so the integers and flags follow as one.
    """

    def __init__(self, name: str, parameters: list[tuple[str, str]]) -> None:
        self._name = name
        self._direct = getattr(_native, name)
        self._parameters = parameters
        self._integers = [i for i, (kind, _) in enumerate(parameters) if kind in ("int", "bool")]
        self._others = [i for i in range(len(parameters)) if i not in self._integers]
        self._declared = [parameters[i] for i in self._others]
        self._scales = [i for i, (kind, _) in enumerate(parameters) if kind == "Scale"]
        self._ropes = [i for i, (_, name) in enumerate(self._declared) if name == "the Rope"]
        # Any strides work, and a copy made to change them would cost more than the call.
        _library.define(self._schema(), tags=(torch.Tag.flexible_layout,))
        self._op = getattr(torch.ops.ropewalk, name).default
        _library.impl(name, self._run, "CompositeExplicitAutograd")
        _library.impl(name, self._autograd, "Autograd", with_keyset=True)
        _library.impl(name, self._vmap, "FuncTorchBatched")
        _library.impl(name, self._negative, "Negative")
        torch.library.register_fake(self._op, self._fake, lib=_library)
        if private.are_found(private.functional_mode):
            torch.library.register_torch_dispatch(
                self._op, private.functional_mode, self._functionalise, lib=_library
            )

    def call(self, *groups: Flat) -> None:
        """For torch.compile, which traces this method."""
        flat = _joined(groups)
        if any(isinstance(x, torch.Tensor) and hasattr(x, "device_mesh") for x in flat):
            self._refuse("a tensor is distributed; it needs to be a plain one, as from to_local()")
        self._op(*self._as_declared(flat))

    def call_in_mode(self, *groups: Flat) -> None:
        """For a call under a tracer, a mode of PyTorch's or forward-mode AD."""
        flat = _joined(groups)
        others = tuple([flat[i] for i in self._others])
        tensors = [x for _, x in self._tensors(others)]
        if not tensors:
            self._direct(flat)
        elif private.is_being_traced() or all(private.is_fake(x) for x in tensors):
            self._record(self._as_declared(flat))
        else:
            # A mode, such as torch.device, would be called for each question about a tensor.
            with private.without_function_modes():
                self._require_no_tangent(others)
                self._direct(flat)

    def _record(self, declared: Flat) -> None:
        pin_ropes(declared[i] for i in self._ropes)
        try:
            self._op(*declared)
        except (AssertionError, RuntimeError) as error:
            raise Error(
                f"ropewalk::{self._name}: PyTorch cannot trace this call: {error}"
            ) from error

    def _as_declared(self, flat: Flat) -> Flat:
        values, numbers = list(flat), []
        for index in self._scales:
            scale = flat[index]
            if isinstance(scale, Real):
                values[index] = None
            numbers.append(float(scale) if isinstance(scale, Real) else None)
        integers = [
            (1 if flat[i] else 0) if self._parameters[i][0] == "bool" else flat[i]
            for i in self._integers
        ]
        return *[values[i] for i in self._others], *numbers, integers

    def _run(self, *declared: Any) -> None:
        count = len(self._others)
        values = dict(
            zip(self._others + self._integers, [*declared[:count], *declared[-1]], strict=True)
        )
        for index, number in zip(self._scales, declared[count:-1], strict=True):
            if number is not None:
                values[index] = number
        self._direct(tuple([values[i] for i in range(len(values))]))

    def _autograd(self, keys: Any, *flat: object) -> None:
        """PyTorch's default would run the operator and leave it out of the derivative."""
        for name, tensor in self._tensors(flat):
            if tensor.requires_grad and torch.is_grad_enabled():
                self._refuse(f"{name} requires a gradient, which only ropewalk.nn gives")
        self._require_no_tangent(flat)
        private.require(private.after_autograd)
        with private.below_autograd():
            self._op.redispatch(keys & private.after_autograd, *flat)

    def _vmap(self, *_: object) -> None:
        self._refuse("a tensor is batched by vmap; it needs the batch folded into its tokens")

    def _negative(self, *flat: object) -> None:
        """PyTorch's default would pass a copy, and Inductor's copy loses the sign."""
        name = next(name for name, tensor in self._tensors(flat) if tensor.is_neg())
        self._refuse(f"{name} is lazily negated; it needs to hold its values")

    def _fake(self, *flat: object) -> None:
        """Every compiler comes here, even with a graph that was traced earlier or elsewhere."""
        _prepare_compiler()
        pin_ropes(flat[i] for i in self._ropes)
        # One meta tensor brings a call here too, whose other tensors would then stay unwritten.
        (first_name, first), *others = self._tensors(flat)
        for name, tensor in others:
            if tensor.device != first.device:
                self._refuse(
                    f"{name} is on {tensor.device}; "
                    f"it needs to be on {first.device} like {first_name}"
                )

    def _functionalise(self, mode: Any, op: Any, types: Any, flat: Flat, keywords: Any) -> None:
        """A written view that PyTorch would misplace goes through a copy."""
        views = {
            index: value
            for index, ((kind, _), value) in enumerate(zip(self._declared, flat, strict=False))
            if "!" in kind and isinstance(value, torch.Tensor) and _would_be_misplaced(value)
        }
        with mode:
            copies = {index: view.clone() for index, view in views.items()}
        arguments = tuple(copies.get(index, value) for index, value in enumerate(flat))
        mode.__torch_dispatch__(op, types, arguments, keywords)
        with mode:
            for index, view in views.items():
                view.copy_(copies[index])

    def _require_no_tangent(self, flat: Flat) -> None:
        if not private.may_have_tangents():
            return
        for name, tensor in self._tensors(flat):
            if forward_ad.unpack_dual(tensor).tangent is not None:
                self._refuse(f"{name} has a tangent, but ropewalk has no forward-mode derivative")

    def _tensors(self, flat: Flat) -> Iterator[tuple[str, torch.Tensor]]:
        for (_, name), value in zip(self._declared, flat, strict=False):
            if isinstance(value, torch.Tensor):
                yield name, value

    def _refuse(self, reason: str) -> NoReturn:
        raise Error(f"ropewalk::{self._name}: {reason}")

    def _schema(self) -> str:
        declarations = declarations_of(self._declared)
        declarations += [f"float? number_{index}" for index in self._scales]
        return f"{self._name}({', '.join(declarations)}, int[] integers) -> ()"


def _prepare_compiler() -> None:
    private.require(private.functional_mode, private.get_base)
    try:
        from . import _inductor  # noqa: F401
    except (ImportError, AttributeError, TypeError) as error:
        private.Missing(f"a part of Inductor ({error})", private.COMPILING)()


def pin_ropes(numbers: Iterable[object]) -> None:
    """A graph has only a Rope's number, and may outlive the Rope. A symbolic one is its input."""
    for number in numbers:
        if isinstance(number, int):
            _native.pin_rope(number)


def declarations_of(parameters: list[tuple[str, str]]) -> list[str]:
    declarations = []
    for index, (kind, name) in enumerate(parameters):
        identifier = re.sub(r"\W", "_", f"{'flags' if '|' in name else name}_{index}")
        declared = "Tensor?" if kind == "Scale" else kind.replace("!", f"({identifier}!)")
        declarations.append(f"{declared} {identifier}")
    return declarations


def _joined(groups: tuple[Flat, ...]) -> Flat:
    return tuple([value for group in groups for value in group])


def _would_be_misplaced(view: torch.Tensor) -> bool:
    """The compiler takes a view's offset in its storage for its offset in its base."""
    base = private.get_base(view)
    return base is not None and base.storage_offset() != 0 and _geometry(base) != _geometry(view)


def _geometry(x: torch.Tensor) -> tuple[object, ...]:
    return x.shape, x.stride(), x.storage_offset()
