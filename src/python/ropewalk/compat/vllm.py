"""In place of vllm._custom_ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import table_angles
from .._cache import (
    deepseek_fp8_cache,
    mla_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    x_packed_pages,
)
from .._native import Error
from .._operations import apply_rope, write_kv_cache
from ._views import as_heads, as_tokens, pairing_of

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "batched_rotary_embedding",
    "concat_and_cache_mla",
    "reshape_and_cache",
    "reshape_and_cache_flash",
    "rotary_embedding",
]


def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
    rope_dim_offset: int = 0,
    inverse: bool = False,
) -> None:
    angles = table_angles(
        cos_sin_cache,
        as_tokens(positions),
        pairing=pairing_of(is_neox),
        rotary_offset=rope_dim_offset,
        inverse=inverse,
    )
    apply_rope(*_heads(positions, query, key, head_size), angles, overlap="off")


def batched_rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
    rot_dim: int,
    cos_sin_cache_offsets: Tensor,
) -> None:
    if cos_sin_cache.shape[-1] != rot_dim:
        raise Error(
            f"ropewalk: rot_dim is {rot_dim}; "
            f"it needs to be the table's width, {cos_sin_cache.shape[-1]}"
        )
    angles = table_angles(
        cos_sin_cache,
        as_tokens(positions),
        pairing=pairing_of(is_neox),
        row_offsets=as_tokens(cos_sin_cache_offsets),
    )
    apply_rope(*_heads(positions, query, key, head_size), angles, overlap="off")


def reshape_and_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    k_scale: Tensor,
    v_scale: Tensor,
) -> None:
    keys = x_packed_pages(*_stored(key_cache, kv_cache_dtype, k_scale))
    values = transposed_pages(*_stored(value_cache, kv_cache_dtype, v_scale))
    write_kv_cache(key, value, paged_cache(keys, values), slot_mapping, overlap="off")


def reshape_and_cache_flash(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    k_scale: Tensor,
    v_scale: Tensor,
) -> None:
    # vLLM passes HND caches as permuted NHD views.
    keys = nhd_pages(*_stored(key_cache, kv_cache_dtype, k_scale))
    values = nhd_pages(*_stored(value_cache, kv_cache_dtype, v_scale))
    write_kv_cache(key, value, paged_cache(keys, values), slot_mapping, overlap="off")


def concat_and_cache_mla(
    kv_c: Tensor,
    k_pe: Tensor,
    kv_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    scale: Tensor,
) -> None:
    if kv_cache_dtype == "fp8_ds_mla":
        cache = deepseek_fp8_cache(kv_cache)
    else:
        entries, used_scale = _stored(kv_cache, kv_cache_dtype, scale)
        cache = mla_cache(entries, kv_c.shape[-1], used_scale)
    k_rope = k_pe if k_pe.dim() == 3 else k_pe.unsqueeze(1)
    write_kv_cache(k_rope, kv_c.unsqueeze(1), cache, slot_mapping, overlap="off")


def _heads(
    positions: Tensor, query: Tensor, key: Tensor | None, head_size: int
) -> tuple[Tensor, Tensor | None]:
    q = as_heads("query", query, positions, head_size)
    return q, None if key is None else as_heads("key", key, positions, head_size)


def _stored(cache: Tensor, kv_cache_dtype: str, scale: Tensor) -> tuple[Tensor, Tensor | None]:
    """vLLM keeps fp8 caches as bytes, and passes scales even where they do not apply."""
    import torch

    if kv_cache_dtype in ("auto", "float16", "bfloat16"):
        return cache, None
    if kv_cache_dtype not in ("fp8", "fp8_e4m3", "fp8_e5m2") or cache.element_size() != 1:
        raise Error(
            f"ropewalk: kv_cache_dtype is {kv_cache_dtype!r} for a cache of {cache.dtype}; "
            "it needs 'auto', or for bytes 'fp8', 'fp8_e4m3' or 'fp8_e5m2'"
        )
    return cache.view(
        torch.float8_e5m2 if kv_cache_dtype == "fp8_e5m2" else torch.float8_e4m3fn
    ), scale
