"""Finds the steps that give what a layer's own code gives, on random values in float32."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._angles import Pairing
from ._layer import Norm, Rotation, is_bare
from ._rotate import rotate
from ._source import UnprovenError

_PAIRINGS: tuple[Pairing, ...] = ("half_split", "interleaved")


def prove_rotation(function: Any, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Rotation:
    """The tensors are those that the layer passed to `function` in a trial."""
    if q.ndim != 4 or cos.ndim != 3 or cos.shape[1] != q.shape[2] or cos.is_complex():
        raise UnprovenError("it does not rotate [batch, heads, seq, width] by token angles")
    width = cos.shape[2]
    spreads: list[tuple[tuple[int, int, int], Callable[[Tensor], Tensor]]] = [
        ((0, width // 2, 1), lambda x: x.repeat(1, 1, 2)),
        ((0, width, 2), lambda x: x.repeat_interleave(2, 2)),
        ((0, width, 1), lambda x: x),
    ]
    inputs = _noise(q), _noise(k)
    for (columns, spread), pairing in itertools.product(spreads, _PAIRINGS):
        parts = [x[..., slice(*columns)] for x in (cos, sin)]
        has_its_form = all(map(torch.equal, map(spread, parts), (cos, sin)))
        if not has_its_form or 2 * parts[0].shape[2] > q.shape[3]:
            continue
        rotation = Rotation(pairing, columns)
        angles = [spread(_noise(part)) for part in parts]
        expected = function(*(x.clone() for x in inputs), *angles)
        if all(map(_agree, rotate(*inputs, rotation.angles(*angles), order="bhsd"), expected)):
            return rotation
    raise UnprovenError("its rotation is not one of half-split or interleaved pairs")


def prove_norm(module: Any, result: Tensor, heads: Tensor) -> Norm:
    """In a trial, the module's `result` reached the rotation as `heads`."""
    epsilon_name = "variance_epsilon" if hasattr(module, "variance_epsilon") else "eps"
    epsilon = getattr(module, epsilon_name, None)
    if not isinstance(epsilon, float) or not is_bare(module):
        raise UnprovenError("it has hooks, or does not state its epsilon")
    arrange = _find_arrangement(result, heads)
    twin = copy.deepcopy(module).float()
    if not set(twin.state_dict()) <= {"weight", "bias"}:
        raise UnprovenError("it has more than a weight and a bias")
    for parameter in twin.parameters():
        parameter.copy_(_noise(parameter))

    # The mean tells a LayerNorm, and only small values tell the epsilon.
    inputs = [(_noise(result) + 1) * size for size in (1, epsilon**0.5)]
    expected = [arrange(twin(x.clone())) for x in inputs]
    no_turn = torch.ones(1, heads.shape[2], 1, device=heads.device)
    angles = Rotation("half_split", (0, 1, 1)).angles(no_turn, 0 * no_turn)
    for flags in itertools.product((False, True), repeat=3):
        norm = Norm(type(module), epsilon_name, *flags)
        try:
            found = [
                rotate(arrange(x), None, angles, order="bhsd", q_norm=norm.of(twin))[0]
                for x in inputs
            ]
        except (ValueError, TypeError):  # The weight's shape rules these flags out.
            continue
        if all(map(_agree, found, expected)):
            return norm
    raise UnprovenError("it is no RMSNorm or LayerNorm that ropewalk has")


def _find_arrangement(result: Tensor, heads: Tensor) -> Callable[[Tensor], Tensor]:
    batch, count, seq, width = heads.shape
    arrangements: list[Callable[[Tensor], Tensor]] = [
        lambda x: x.reshape(batch, seq, count, width).transpose(1, 2),
        lambda x: x.reshape(batch, count, seq, width),
    ]
    fitting = [arrange for arrange in arrangements if torch.equal(arrange(result), heads)]
    if len(fitting) != (2 if count == 1 else 1):
        raise UnprovenError("the trial did not show how its result is divided into heads")
    return fitting[0]


def _noise(like: Tensor) -> Tensor:
    return torch.randn(like.shape, dtype=torch.float32, device=like.device)


def _agree(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and torch.allclose(found, expected, 1e-4, 1e-4)
