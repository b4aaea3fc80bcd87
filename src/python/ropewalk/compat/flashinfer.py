"""In place of flashinfer.rope."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import by_engines_rules, table_angles
from .._operations import apply_rope
from ._views import as_heads, pairing_of

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["apply_rope_with_cos_sin_cache", "apply_rope_with_cos_sin_cache_inplace"]


def apply_rope_with_cos_sin_cache(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
) -> tuple[Tensor, Tensor]:
    positions = _of_tokens(positions, query.shape[0])
    q, k = (
        as_heads("query", query, positions, head_size),
        as_heads("key", key, positions, head_size),
    )
    q_out, k_out = q.new_empty(q.shape), k.new_empty(k.shape)
    apply_rope(
        q,
        k,
        by_engines_rules(table_angles(cos_sin_cache, positions, pairing=pairing_of(is_neox))),
        q_out=q_out,
        k_out=k_out,
        overlap="off",
    )
    return q_out.view_as(query), k_out.view_as(key)


def apply_rope_with_cos_sin_cache_inplace(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
) -> None:
    positions = _of_tokens(positions, query.shape[0])
    q, k = (
        as_heads("query", query, positions, head_size),
        as_heads("key", key, positions, head_size),
    )
    angles = table_angles(cos_sin_cache, positions, pairing=pairing_of(is_neox))
    apply_rope(q, k, by_engines_rules(angles), overlap="off")


def _of_tokens(positions: Tensor, tokens: int) -> Tensor:
    """FlashInfer counts the tokens of the query, and reads that many positions from flat memory."""
    if positions.dim() == 1:
        return positions[:tokens] if positions.shape[0] > tokens else positions
    return positions.reshape(-1) if positions.numel() == tokens else positions
