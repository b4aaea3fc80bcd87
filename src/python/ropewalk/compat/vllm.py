"""In place of vllm._custom_ops. As there, the tokens after a slot mapping's last are padding."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._angles import by_engines_rules, table_angles
from .._arguments import RmsNorm, padded
from .._cache import (
    mla_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    x_packed_pages,
)
from .._native import Error
from .._operations import apply_rms_norm, apply_rope, write_kv_cache
from .._operations import concat_mla_q as _concat_mla_q
from ._fp8 import Fp8, as_fp8
from ._views import as_heads, as_tokens, pairing_of
from ._vllm_layouts import (
    NVFP4_KINDS,
    deepseek_cache,
    nvfp4_cache,
    write_deepseek_without_rope,
    write_with_interleaved_values,
)

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "batched_rotary_embedding",
    "concat_and_cache_mla",
    "concat_mla_q",
    "fused_qk_norm_rope",
    "reshape_and_cache",
    "reshape_and_cache_flash",
    "rotary_embedding",
    "rotary_embedding_out",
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


def rotary_embedding_out(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    query_out: Tensor,
    key_out: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
) -> None:
    if (key is None) != (key_out is None):
        raise Error("ropewalk: key and key_out need each other")
    angles = table_angles(cos_sin_cache, as_tokens(positions), pairing=pairing_of(is_neox))
    q, k = _heads(positions, query, key, head_size)
    q_out, k_out = _heads(positions, query_out, key_out, head_size)
    apply_rope(q, k, by_engines_rules(angles), q_out=q_out, k_out=k_out, overlap="off")


def fused_qk_norm_rope(
    qkv: Tensor,
    num_heads_q: int,
    num_heads_k: int,
    num_heads_v: int,
    head_dim: int,
    eps: float,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Tensor | None,
    is_neox: bool,
    position_ids: Tensor | None,
    forced_token_heads_per_warp: int = -1,
) -> None:
    """The last argument tunes vLLM's own kernel, and does nothing here."""
    heads = [num_heads_q, num_heads_k, num_heads_v]
    if qkv.dim() != 2 or min(heads) < 0 or qkv.shape[1] != sum(heads) * head_dim:
        raise Error(
            f"ropewalk: qkv has the shape {tuple(qkv.shape)}; "
            f"it needs [tokens, {sum(heads)} heads * {head_dim}]"
        )
    q, k, _ = qkv.view(qkv.shape[0], sum(heads), head_dim).split_with_sizes(heads, 1)
    q_norm, k_norm = RmsNorm(q_weight, eps), RmsNorm(k_weight, eps)
    if cos_sin_cache is None and position_ids is None:
        apply_rms_norm(q, k, q_norm, k_norm)
    elif cos_sin_cache is None or position_ids is None:
        raise Error("ropewalk: cos_sin_cache and position_ids need each other")
    else:
        angles = table_angles(cos_sin_cache, as_tokens(position_ids), pairing=pairing_of(is_neox))
        apply_rope(q, k, by_engines_rules(angles), q_norm=q_norm, k_norm=k_norm)


def concat_mla_q(ql_nope: Tensor, q_pe: Tensor, q_out: Tensor) -> None:
    _concat_mla_q(q_out, ql_nope, q_pe, overlap="off")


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
    if kv_cache_dtype in NVFP4_KINDS:
        cache = nvfp4_cache(key_cache, value_cache, kv_cache_dtype, _flat(k_scale), _flat(v_scale))
    else:
        keys = nhd_pages(*_stored(key_cache, kv_cache_dtype, k_scale))
        cache = paged_cache(keys, nhd_pages(*_stored(value_cache, kv_cache_dtype, v_scale)))
    write_kv_cache(key, value, cache, padded(slot_mapping), overlap="off")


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
    """vLLM passes scales even where they do not apply."""
    if kv_cache_dtype in _UNQUANTISED:
        return cache, None
    if kv_cache_dtype not in _FP8:
        raise Error(
            f"ropewalk: kv_cache_dtype is {kv_cache_dtype!r}; it needs to be one of "
            f"{(*_UNQUANTISED, *_FP8)}, in reshape_and_cache_flash one of {tuple(NVFP4_KINDS)}, "
            "or in concat_and_cache_mla 'fp8_ds_mla'"
        )
    return as_fp8(cache, _FP8[kv_cache_dtype]), _flat(scale)


def _flat(scale: Tensor) -> Tensor:
    """vLLM reads scales flat, whatever their rank."""
    return scale.flatten() if getattr(scale, "ndim", 0) > 1 else scale
