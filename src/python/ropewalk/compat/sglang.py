"""In place of sglang.kernels.ops.attention.concat_mla, or of sgl_kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _operations

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["concat_mla_absorb_q", "concat_mla_k"]


def concat_mla_k(k: Tensor, k_nope: Tensor, k_rope: Tensor) -> None:
    _operations.concat_mla_k(k, k_nope, k_rope, overlap="off")


def concat_mla_absorb_q(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    if out is None:
        out = a.new_empty((*a.shape[:-1], a.shape[-1] + b.shape[-1]))
    _operations.concat_mla_q(out, a, b, overlap="on")
    return out
