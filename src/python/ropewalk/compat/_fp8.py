"""The engines keep fp8 caches as plain bytes, and name the format apart from the tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .._native import Error

if TYPE_CHECKING:
    from torch import Tensor

Fp8 = Literal["float8_e4m3fn", "float8_e5m2"]


def as_fp8(cache: Tensor, fp8: Fp8) -> Tensor:
    """A tensor of another format is refused: its reader would take the bytes for other values."""
    import torch

    dtype = getattr(torch, fp8)
    if cache.dtype == dtype:
        return cache
    if cache.dtype not in (torch.uint8, torch.int8):
        raise Error(
            f"ropewalk: the cache has the dtype {cache.dtype}, but the call writes {fp8}; "
            f"it needs {dtype} or torch.uint8"
        )
    return cache.view(dtype)
