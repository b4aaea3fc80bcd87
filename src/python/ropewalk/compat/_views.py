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
    if len(shape) > 2 and not _has_even_strides(x, head_size, width):
        raise Error(
            f"ropewalk: {name} has the shape {tuple(shape)} and the strides {x.stride()}; "
            "it needs one stride between all its tokens, and one between all its heads"
        )
    return x.view(tokens.numel(), width // head_size, head_size)


def _has_even_strides(x: Tensor, head_size: int, width: int) -> bool:
    """Whether view will work. Its own error advises reshape, which would have us rotate a copy."""
    elements, even_stride = 1, 0
    for extent, stride in zip(x.shape[::-1], x.stride()[::-1], strict=True):
        if extent == 1:
            continue
        if stride != even_stride and elements not in (1, head_size, width):
            return x.numel() == 0
        elements, even_stride = elements * extent, stride * extent
    return True


def as_tokens(indices: Tensor) -> Tensor:
    return indices if indices.dim() == 1 else indices.reshape(-1)


def pairing_of(is_neox: bool) -> Pairing:
    return "half_split" if is_neox else "interleaved"
