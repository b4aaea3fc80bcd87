"""The norms and the rotation as one differentiable function."""

from typing import overload

import torch
from torch import Tensor

from .._angles import Angles, flat_angles
from .._arguments import Order, RmsNorm, flat_norm, wrong_kind
from .._groups import NO_NORM, Flat
from .._native import Error
from ._operator import ARRAYS_OF_ANGLES, BIAS, WEIGHT, call_rotate


@overload
def rotate(
    q: Tensor,
    k: Tensor,
    angles: Angles,
    *,
    order: Order = None,
    q_norm: RmsNorm | None = None,
    k_norm: RmsNorm | None = None,
) -> tuple[Tensor, Tensor]: ...


@overload
def rotate(
    q: Tensor, k: None, angles: Angles, *, order: Order = None, q_norm: RmsNorm | None = None
) -> tuple[Tensor, None]: ...


def rotate(
    q: Tensor,
    k: Tensor | None,
    angles: Angles,
    *,
    order: Order = None,
    q_norm: RmsNorm | None = None,
    k_norm: RmsNorm | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Returns q and k, normalised and rotated, as new tensors with their dtype and layout.

    They are [tokens, heads, head_size], or a batch in the order "bshd" or "bhsd". The results are
    differentiable in q, in k, and in the norms' weights and biases.
    """
    _require_tensor("q", q)
    if k is not None:
        _require_tensor("k", k)
    flat = flat_angles(angles)
    for place in ARRAYS_OF_ANGLES:
        if (array := flat[place]) is not None:
            _require_tensor("an array of the angles", array)
            if array.requires_grad and torch.is_grad_enabled():
                raise Error("ropewalk::rotate: the angles require a gradient, but they get none")
    new_q, new_k = call_rotate(q, k, order, *flat, *_flat_norm(q_norm, q), *_flat_norm(k_norm, q))
    return new_q, None if k is None else new_k


def _require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise wrong_kind(name, value, "a PyTorch tensor")


def _flat_norm(norm: RmsNorm | None, q: Tensor) -> Flat:
    if norm is None:
        return NO_NORM
    flat = list(flat_norm(norm))
    if norm.sums is not None:
        raise Error("ropewalk::rotate: a norm has sums, whose derivative needs the other ranks")
    flat[WEIGHT], flat[BIAS] = _usable(flat[WEIGHT], q), _usable(flat[BIAS], q)
    return tuple(flat)


def _usable(weight: object, q: Tensor) -> Tensor | None:
    """Under autocast, a weight's dtype may be neither float32 nor that of the activations."""
    if weight is None:
        return None
    if not isinstance(weight, Tensor):
        raise wrong_kind("a weight or a bias", weight, "a PyTorch tensor")
    is_other_half = weight.dtype in (torch.float16, torch.bfloat16) and weight.dtype != q.dtype
    return weight.float() if is_other_half else weight
