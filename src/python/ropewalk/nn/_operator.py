"""torch.ops.ropewalk.rotate, and its derivative.

Its arguments are q, k, the order, and then the angles and both norms as apply_rope takes them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._angles import NO_ANGLES, ROPE_NUMBER, rope_in
from .._arguments import DEFAULT_OVERLAP
from .._custom_ops import declarations_of, pin_ropes
from .._dispatch import kernel
from .._groups import NO_NORM, NO_POSITION_SCALE, norm_gradient_fields, place_of
from .._native import Error
from .._quantised import flat_output
from .._torch_private import (
    below_autograd,
    is_being_traced,
    is_in_a_mode,
    is_transformed,
    may_have_tangents,
)

Results = tuple[Tensor, Tensor]

_ANGLES = slice(3, 3 + len(NO_ANGLES))
_ROPE = _ANGLES.start + ROPE_NUMBER
_NORMS = (_ANGLES.stop, _ANGLES.stop + len(NO_NORM))
_STEPS = [x for name in ("rotation", "positions", "norm", "norm") for x in _native.groups()[name]]
_TENSORS = [0, 1, *(_ANGLES.start + i for i, (kind, _) in enumerate(_STEPS) if "Tensor" in kind)]
ARRAYS_OF_ANGLES = [i - _ANGLES.start for i in _TENSORS if _ANGLES.start <= i < _ANGLES.stop]
_FLAGS, WEIGHT, BIAS = (place_of("norm", name) for name in ("is_given", "weight", "bias"))
_NO_V = (None, None)
_NO_OTHER_STEPS = (*NO_NORM, *NO_POSITION_SCALE, True, 0, DEFAULT_OVERLAP)


def call_rotate(*flat: Any) -> Results:
    """The second result is empty if there is no k."""
    if torch.compiler.is_dynamo_compiling() or is_in_a_mode() or _has_own_dispatch(flat[0]):
        if not torch.compiler.is_dynamo_compiling() and is_being_traced():
            pin_ropes([flat[_ROPE]])
        results: Results = _OPERATOR(*flat)
        return results
    # The dispatcher would take longer than a short call.
    return _with_derivative(_run, flat)


def _has_own_dispatch(q: Tensor) -> bool:
    return q.is_meta or type(q) not in (Tensor, torch.nn.Parameter)


def _with_derivative(run: Callable[..., Results], flat: tuple[Any, ...]) -> Results:
    if is_transformed():
        raise Error("ropewalk::rotate: it does not work under torch.func's transforms")
    if torch.is_grad_enabled() or may_have_tangents():
        results: Results = _Rotate.apply(run, *flat)
        return results
    return run(*flat)


def _allocate(q: Tensor, k: Tensor | None, *_: object) -> Results:
    return torch.empty_like(q), q.new_empty(0) if k is None else torch.empty_like(k)


def _run(q: Tensor, k: Tensor | None, order: str | None, *steps: object) -> Results:
    new_q, new_k = _allocate(q, k)
    in_outs = flat_output(q, new_q) + flat_output(k, None if k is None else new_k)
    _native.apply_rope((order,), in_outs, _NO_V, steps, _NO_OTHER_STEPS)
    return new_q, new_k


def _run_on_shapes(*flat: Any) -> Results:
    """One meta tensor brings a call here, whose results would then hold nothing."""
    devices = {str(value.device) for value in flat if isinstance(value, Tensor)}
    if len(devices) > 1:
        raise Error(f"ropewalk::rotate: tensors are on {sorted(devices)}; they need one device")
    # A compiled backward pass has only the Rope's number, so it cannot stay symbolic.
    if flat[_ROPE] is not None:
        pin_ropes([int(flat[_ROPE])])
    return _allocate(*flat)


def _run_below_autograd(*flat: Any) -> Results:
    with below_autograd():
        results: Results = _OPERATOR(*flat)
    return results


class _Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., Results], *flat: Any) -> Results:
        results = run(*flat)
        # A result that is frozen or unused gives no gradients, rather than zeros.
        ctx.set_materialize_grads(False)
        needs, others, frozen = ctx.needs_input_grad[1:], list(flat), []
        for part, norm in enumerate(_NORMS):
            if not (needs[part] or needs[norm + WEIGHT] or needs[norm + BIAS]):
                frozen.append(results[part])
            if not flat[norm + _FLAGS]:  # Only a norm's derivative needs q or k.
                others[part] = None
        ctx.mark_non_differentiable(*frozen)
        ctx.save_for_backward(*[others[place] for place in _TENSORS])
        for place in _TENSORS:
            others[place] = None
        ctx.others, ctx.rope = others, rope_in(flat[_ANGLES])
        ctx.strides = results[0].stride(), results[1].stride()
        return results

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("ropewalk::rotate: it has no second derivative, so no create_graph=True")
        flat = list(ctx.others)
        for place, tensor in zip(_TENSORS, ctx.saved_tensors, strict=True):
            flat[place] = tensor
        gradients: list[Tensor | None] = [None] * len(flat)
        parts = [(part, x) for part, x in enumerate(given) if x is not None]
        for part, gradient in parts:
            # In the input's layout, which a projection's backward pass takes without a copy.
            gradients[part] = gradient.new_empty_strided(gradient.shape, ctx.strides[part])
            for place in _NORMS[part] + WEIGHT, _NORMS[part] + BIAS:
                if ctx.needs_input_grad[1 + place]:
                    gradients[place] = torch.empty_like(flat[place])
        if parts:
            _run_backward(flat, parts, gradients)
        return None, *gradients


def _run_backward(
    flat: list[Any], parts: list[tuple[int, Tensor]], gradients: list[Tensor | None]
) -> None:
    """`parts` has the gradients of one or both results. A lone one takes q's place in the call."""
    in_outs, norms = [flat_output(None, None)] * 2, [NO_NORM] * 2
    of_norms = [norm_gradient_fields()] * 2
    for i, (part, gradient) in enumerate(parts):
        norm = _NORMS[part]
        in_outs[i] = flat_output(gradient, gradients[part])
        norms[i] = tuple(flat[norm : norm + len(NO_NORM)])
        of_norms[i] = norm_gradient_fields(
            input=flat[part],
            weight_gradient=gradients[norm + WEIGHT],
            bias_gradient=gradients[norm + BIAS],
        )
    workspace = None
    if any(gradient is not None for gradient in gradients[2:]):
        workspace = parts[0][1].new_empty(_native.workspace_doubles, dtype=torch.float64)
    kernel("apply_rope_backward")(
        (flat[2],), *in_outs, tuple(flat[_ANGLES]), *norms, *of_norms, (workspace, DEFAULT_OVERLAP)
    )


def _schema() -> str:
    declarations = ["Tensor q", "Tensor? k", "str? order", *declarations_of(_STEPS)]
    return f"rotate({', '.join(declarations)}) -> (Tensor, Tensor)"


_library = torch.library.Library("ropewalk", "FRAGMENT")
_library.define(_schema(), tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag))
_OPERATOR = torch.ops.ropewalk.rotate.default
_library.impl("rotate", _run, "CompositeExplicitAutograd")
_library.impl("rotate", lambda *flat: _with_derivative(_run_below_autograd, flat), "Autograd")
torch.library.register_fake(_OPERATOR, _run_on_shapes, lib=_library)
