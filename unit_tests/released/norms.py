"""Norms of inputs that every element type holds exactly, so that one record serves them all."""

from dataclasses import dataclass

import ropewalk as rw
import torch
from operands import Operands
from torch import Tensor


@dataclass(frozen=True)
class Norm:
    width: int
    has_weight: bool = True
    unit_offset: bool = False
    epsilon: float = 1e-6


NORMS = {
    "plain": Norm(128),
    "unit_offset": Norm(256, unit_offset=True),
    "no_weight": Norm(72, has_weight=False, epsilon=0.01),
    "unaligned": Norm(21),
}


def normalised(norm: Norm, dtype: torch.dtype, operands: Operands) -> Tensor:
    def sixty_fourths(name: str, *shape: int) -> Tensor:
        return operands.place(((operands.below(name, 255, *shape) - 127) / 64).to(dtype))

    q, weight = sixty_fourths("q", 2, 2, norm.width), sixty_fourths("weight", norm.width)
    rw.apply_rms_norm(
        q, None, rw.RmsNorm(weight if norm.has_weight else None, norm.epsilon, norm.unit_offset)
    )
    return q
