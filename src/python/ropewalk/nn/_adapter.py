"""Takes the place of a model's function that rotates, with the same arguments and results."""

import inspect
import re
import uuid
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._angles import token_angles
from .._arguments import RmsNorm
from ._deferred import Deferred, Joined, Normalised, Rotated, values_of
from ._form import Form, prove_forms
from ._norm import is_plain
from ._proof import current_trace, isolated
from ._repeats import checked_angles, have_repeats, host_can_read

# An option that counts steps would make each call a new kind.
_MOST_KINDS = 32


class Adapter:
    """Each kind of call is proven when it is first seen. What is unproven goes to the function."""

    def __init__(self, function: Callable[..., Any], waits_for_norm: bool) -> None:
        self._function, self._waits_for_norm = function, waits_for_norm
        self._names = list(inspect.signature(getattr(function, "forward", function)).parameters)
        self._angles = [name for name in self._names if re.search("cos|sin|freq", name)]
        self._heads = self._names[: self._names.index(self._angles[0])] if self._angles else []
        self._angles.sort(key=lambda name: "cos" not in name)
        known: dict[tuple[Any, ...], tuple[Form, ...]] = {}

        @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
        def forms_of(_: str, *kind: Any) -> tuple[Form, ...]:
            if kind not in known and len(known) < _MOST_KINDS:
                known[kind] = isolated(lambda: self._prove(*kind))
            return known.get(kind, ())

        # torch.compile guards an argument, but not which adapter's closure it called.
        self._forms_of, self._identity = forms_of, uuid.uuid4().hex

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(self._names, arguments, strict=False))
        given.update(keywords)
        heads = [given.pop(name, None) for name in self._heads]
        heads = heads[:1] if heads and heads[-1] is None else heads
        angles = [given.pop(name, None) for name in self._angles]
        trace = current_trace()
        if trace:
            trace.widths += [x.shape[-1] for x in heads if x is not None]
        found = self._match(heads, angles, given) if not trace or trace.fuses else "it is a trial"
        if isinstance(found, str):
            results = self._function(*values_of(arguments), **values_of(keywords))
        else:
            rotated = found.of(heads, self._waits_for_norm)
            results = (*rotated, None)[:2] if found.form.returns_pair else rotated[0]
        if trace:
            trace.refusals += [found] if isinstance(found, str) else []
            trace.rotated += [x.clone() for x in _listed(results) if isinstance(x, Tensor)]
        return results

    def _match(
        self, heads: list[Any], angles: list[Any], options: dict[str, Any]
    ) -> "_Rotation | str":
        """The reason, if ropewalk cannot make this call."""
        packing, cos, sin = _unpacked(angles)
        if not packing or len(heads) not in (1, 2):
            return "its rotation does not take one or two tensors with cosines and sines"
        for x in options.values():
            if x is not None and not isinstance(x, (bool, int, float, str)):
                return "its rotation takes further tensors"
        for x in heads:
            if not (isinstance(x, (Normalised, Joined)) or is_plain(x)) or x.ndim != heads[0].ndim:
                return "it does not rotate plain tensors of 16 or 32 bits"
        if torch.is_grad_enabled() and (cos.requires_grad or sin.requires_grad):
            return "its angles are trained"
        shapes, of_angles = [x.shape for x in heads], cos.shape
        widths = tuple([_constant(shape[-1]) for shape in shapes])
        sizes = len(shapes[0]), widths, len(of_angles), _constant(of_angles[-1])
        proven = self._forms_of(self._identity, packing, tuple(options.items()), *sizes)
        forms = [form for form in proven if form.fits(shapes, of_angles)]
        # A function that tells its axes by their sizes may choose either.
        if not forms or forms[0].head_axes != forms[-1].head_axes:
            return "its rotation is not one of half-split or interleaved pairs"
        form = forms[0]
        is_unchecked = form.needs_repeats and not host_can_read(cos)
        is_checked = form.needs_repeats and not is_unchecked
        if is_checked and not have_repeats(form, cos, sin):
            return "the two channels of a pair have different angles"
        return _Rotation(form, form.by_token(cos), form.by_token(sin), is_unchecked)

    def _prove(self, packing: str, options: Any, *sizes: Any) -> tuple[Form, ...]:
        def call(heads: list[Tensor], cos: Tensor, sin: Tensor) -> Any:
            given: dict[str, object] = dict(zip(self._heads, [*heads, None], strict=False))
            angles = {"apart": (cos, sin), "pair": [(cos, sin)], "complex": [cos + 1j * sin]}
            given.update(zip(self._angles, angles[packing], strict=True))
            return self._function(**given, **dict(options))

        return prove_forms(call, *sizes)


def _listed(results: Any) -> Any:
    return results if isinstance(results, tuple | list) else [results]


def _constant(size: int) -> int:
    """A width that torch.compile has made symbolic is fixed again."""
    return range(size).stop


def _unpacked(angles: list[Any]) -> tuple[str, Any, Any]:
    """How the cosines and sines are passed, which is empty if that is not known, and then both."""
    parts: Any = angles
    packing = "apart"
    if len(angles) == 1 and isinstance(angles[0], (tuple, list)):
        packing, parts = "pair", angles[0]
    elif len(angles) == 1 and isinstance(angles[0], Tensor) and angles[0].is_complex():
        packing, parts = "complex", torch.view_as_real(angles[0].resolve_conj()).unbind(-1)
    if len(parts) != 2:
        return "", None, None
    for x in parts:
        if not isinstance(x, Tensor) or hasattr(x, "device_mesh") or not x.is_floating_point():
            return "", None, None
    cos, sin = parts
    return packing if cos.shape == sin.shape and cos.ndim > 1 else "", cos, sin


class _Rotation:
    """One call's angles, in a form that is proven."""

    def __init__(self, form: Form, cos: Tensor, sin: Tensor, is_unchecked: bool) -> None:
        self.form, self._cos, self._sin, self._is_unchecked = form, cos, sin, is_unchecked

    def of(self, heads: list[Any], waits_for_norm: bool) -> list[Any]:
        if isinstance(heads[0], Joined) or isinstance(heads[-1], Joined):
            return [self._of_streams(x) for x in heads]
        operands = [self._operands(x) for x in heads]
        if waits_for_norm and not self.form.deinterleaves:
            return [self._deferred(x, norm) for x, norm in operands]
        (q, q_norm), (k, k_norm) = operands[0], operands[-1]
        if len(heads) == 2 and _can_share_a_launch(q, k, self.form.axis("h")):
            return self._launch([q, k], [q_norm, k_norm])
        return [self._launch([x], [norm])[0] for x, norm in operands]

    def _operands(self, x: Any) -> tuple[Tensor, RmsNorm | None]:
        if isinstance(x, Normalised):
            return x.operands(self.form.axis("h"))
        return values_of(x), None

    def _deferred(self, x: Tensor, norm: RmsNorm | None) -> Tensor | Deferred:
        if norm is not None:
            return self._launch([x], [norm])[0]
        return Rotated(lambda after: self._launch([x], [after])[0], self.form.axis("h"))

    def _of_streams(self, joined: Any) -> Tensor:
        axis = self.form.axis("s")
        is_apart = isinstance(joined, Joined) and joined.is_waiting() and joined.axis == axis
        results, start = [], 0
        for part in joined.parts if is_apart else [joined]:
            x, norm = self._operands(part)
            cos, sin = [a.narrow(-2, start, x.shape[axis]) for a in (self._cos, self._sin)]
            results += _Rotation(self.form, cos, sin, self._is_unchecked)._launch([x], [norm])
            start += x.shape[axis]
        return torch.cat(results, axis) if is_apart else results[0]

    def _launch(self, heads: list[Tensor], norms: list[RmsNorm | None]) -> list[Tensor]:
        form, x = self.form, heads[0]
        cos, sin = self._cos, self._sin
        if (
            cos.device != x.device
            or sin.dtype != cos.dtype
            or cos.dtype not in (x.dtype, torch.float)
        ):
            cos, sin = cos.to(x.device, torch.float), sin.to(x.device, torch.float)
        pairs = cos.shape[-1] // (1 if form.columns == "all" else 2)
        options = form.options(x.shape[-1], pairs)
        if self._is_unchecked:
            return form.rotate(heads, checked_angles(form, cos, sin, options), norms)
        return form.rotate(heads, token_angles(*form.by_pair(cos, sin), **options), norms)


def _can_share_a_launch(q: Tensor, k: Tensor, head_axis: int) -> bool:
    a, b = tuple(q.shape), tuple(k.shape)  # A Size is slow to slice.
    return a[:head_axis] == b[:head_axis] and a[-1] == b[-1] and q.dtype == k.dtype
