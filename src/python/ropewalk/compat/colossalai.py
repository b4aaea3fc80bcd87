"""In place of ColossalAI's inference ops. Arithmetic is float32 whatever high_precision says."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import Angles, token_angles
from .._cache import BlockTable, PagedCache, hnd_pages, paged_cache, x_packed_pages
from .._native import Error
from .._operations import apply_rope, rope_and_cache, write_kv_cache
from ._fp8 import as_fp8

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["decode_kv_cache_memcpy", "rotary_embedding", "rotary_embedding_and_cache_copy"]


def rotary_embedding(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, high_precision: bool = False
) -> None:
    apply_rope(query, key, _angles(query, cos, sin), overlap="off")


def decode_kv_cache_memcpy(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    sequence_lengths: Tensor,
    block_tables: Tensor,
) -> None:
    cache, slots = _cache(key_cache, value_cache), _slots(key, block_tables, sequence_lengths)
    write_kv_cache(key, value, cache, slots, overlap="off")


def rotary_embedding_and_cache_copy(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cos: Tensor,
    sin: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    sequence_lengths: Tensor,
    block_tables: Tensor,
    high_precision: bool = False,
) -> None:
    """key stays as it is: its rotation goes to the cache only."""
    cache, slots = _cache(key_cache, value_cache), _slots(key, block_tables, sequence_lengths)
    rope_and_cache(
        query, key, value, _angles(query, cos, sin), cache, slots, store_k=False, overlap="off"
    )


def _angles(query: Tensor, cos: Tensor, sin: Tensor) -> Angles:
    tokens, pairs = query.shape[0], query.shape[-1] // 2
    return token_angles(_corner("cos", cos, tokens, pairs), _corner("sin", sin, tokens, pairs))


def _corner(name: str, x: Tensor, tokens: int, pairs: int) -> Tensor:
    """Row t is token t's, and only its first head_size / 2 columns are read."""
    if x.dim() != 2 or x.shape[1] < pairs:
        raise Error(
            f"ropewalk: {name} has the shape {tuple(x.shape)}; it needs at least {(tokens, pairs)}"
        )
    return x if x.shape == (tokens, pairs) else x[:tokens, :pairs]


def _slots(key: Tensor, block_tables: Tensor, sequence_lengths: Tensor) -> BlockTable:
    """Rows beyond the tokens are not read."""
    tokens = key.shape[0]
    if block_tables.shape[0] == sequence_lengths.shape[0] == tokens:
        return BlockTable(block_tables, sequence_lengths)
    return BlockTable(block_tables[:tokens], sequence_lengths[:tokens])


def _cache(key_cache: Tensor, value_cache: Tensor) -> PagedCache:
    """A cache of bytes is unscaled e5m2."""
    import torch

    if key_cache.dtype == torch.uint8:
        key_cache, value_cache = (as_fp8(part, "float8_e5m2") for part in (key_cache, value_cache))
    keys = x_packed_pages(key_cache) if key_cache.dim() == 5 else hnd_pages(key_cache)
    return paged_cache(keys, hnd_pages(value_cache))
