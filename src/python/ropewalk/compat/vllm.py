"""In place of vllm._custom_ops. As there, the tokens after a slot mapping's last are padding."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import by_engines_rules, table_angles
from .._arguments import padded
from .._cache import (
    mla_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    x_packed_pages,
)
from .._native import Error
from .._operations import apply_rope, write_kv_cache
from ._fp8 import Fp8, as_fp8
from ._views import as_heads, as_tokens, pairing_of
from ._vllm_layouts import (
    deepseek_cache,
    write_deepseek_without_rope,
    write_with_interleaved_values,
)

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "batched_rotary_embedding",
    "concat_and_cache_mla",
    "reshape_and_cache",
    "reshape_and_cache_flash",
    "rotary_embedding",
]

_UNQUANTISED = ("auto", "float16", "bfloat16")
_FP8: dict[str, Fp8] = {
    "fp8": "float8_e4m3fn",
    "fp8_e4m3": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
}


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
    apply_rope(*_heads(positions, query, key, head_size), by_engines_rules(angles), overlap="off")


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
    """The multi-LoRA rotation of vLLM's earlier releases."""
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
    apply_rope(*_heads(positions, query, key, head_size), by_engines_rules(angles), overlap="off")


def reshape_and_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    k_scale: Tensor,
    v_scale: Tensor,
    interleaved_v: bool = False,
) -> None:
    keys = _stored(key_cache, kv_cache_dtype, k_scale)
    values = _stored(value_cache, kv_cache_dtype, v_scale)
    if interleaved_v:
        write_with_interleaved_values(key, value, keys, values, slot_mapping)
    else:
        cache = paged_cache(x_packed_pages(*keys), transposed_pages(*values))
        write_kv_cache(key, value, cache, padded(slot_mapping), overlap="off")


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
    write_kv_cache(key, value, paged_cache(keys, values), padded(slot_mapping), overlap="off")


def concat_and_cache_mla(
    kv_c: Tensor,
    k_pe: Tensor,
    kv_cache: Tensor,
    slot_mapping: Tensor,
    kv_cache_dtype: str,
    scale: Tensor,
    skip_scale: bool = False,
) -> None:
    """With skip_scale, an fp8 cache has a scale of 1. "fp8_ds_mla" chooses its own scales."""
    latent, k_rope = kv_c.unsqueeze(1), k_pe if k_pe.dim() == 3 else k_pe.unsqueeze(1)
    if kv_cache_dtype == "fp8_ds_mla":
        entries = as_fp8(kv_cache, "float8_e4m3fn")
        if k_rope.shape[-1] == 0:
            write_deepseek_without_rope(latent, entries, slot_mapping)
            return
        cache = deepseek_cache(entries, latent)
    else:
        entries, used_scale = _stored(kv_cache, kv_cache_dtype, scale)
        cache = mla_cache(entries, kv_c.shape[-1], None if skip_scale else used_scale)
    write_kv_cache(k_rope, latent, cache, padded(slot_mapping), overlap="off")


def _heads(
    positions: Tensor, query: Tensor, key: Tensor | None, head_size: int
) -> tuple[Tensor, Tensor | None]:
    q = as_heads("query", query, positions, head_size)
    return q, None if key is None else as_heads("key", key, positions, head_size)


def _stored(cache: Tensor, kv_cache_dtype: str, scale: Tensor) -> tuple[Tensor, Tensor | None]:
    """vLLM passes scales even where they do not apply, and reads them flat, whatever their rank."""
    if kv_cache_dtype in _UNQUANTISED:
        return cache, None
    if kv_cache_dtype not in _FP8:
        raise Error(
            f"ropewalk: kv_cache_dtype is {kv_cache_dtype!r}; it needs to be one of "
            f"{(*_UNQUANTISED, *_FP8)}, or in concat_and_cache_mla 'fp8_ds_mla'"
        )
    flat_scale = scale.flatten() if getattr(scale, "ndim", 0) > 1 else scale
    return as_fp8(cache, _FP8[kv_cache_dtype]), flat_scale
