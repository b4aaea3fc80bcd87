"""The engines' shapes and options as ropewalk's, without a copy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import Pairing
from .._native import Error

if TYPE_CHECKING:
    from torch import Tensor


def as_heads(name: str, x: Tensor, positions: Tensor, head_size: int) -> Tensor:
    """[..., heads * head_size] or [..., heads, head_size], where ... is the shape of positions."""
    shape, tokens = x.shape, positions.shape
    if len(shape) == 3 and len(tokens) == 1 and shape[2] == head_size:
        return x
    rank = len(tokens)
    if rank == 1 and len(shape) == 2:  # The usual shape, without the cost of slicing a torch.Size.
        matches, width = shape[0] == tokens[0], shape[1]
    else:
        matches, width = len(shape) != rank and shape[:rank] == tokens, shape[rank:].numel()
    if not matches or head_size < 1 or width % head_size:
        raise Error(
            f"ropewalk: {name} has the shape {tuple(shape)}; it needs that of positions, "
            f"{tuple(tokens)}, and then heads of {head_size}"
        )
    return x.view(tokens.numel(), width // head_size, head_size)


def as_tokens(indices: Tensor) -> Tensor:
    return indices if indices.dim() == 1 else indices.reshape(-1)


def pairing_of(is_neox: bool) -> Pairing:
    return "half_split" if is_neox else "interleaved"
