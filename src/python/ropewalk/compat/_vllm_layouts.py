"""Writes to the caches that only vLLM has, made of writes to ropewalk's layouts."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from .._arguments import padded
from .._cache import (
    PagedCache,
    Pages,
    deepseek_fp8_cache,
    entry_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    x_packed_pages,
)
from .._native import Error
from .._operations import write_kv_cache
from .._quantised import quantised
from ..formats import GroupFormat, deepseek_v32_no_rope, nvfp4, nvfp4_4over6, nvfp4_swizzled

if TYPE_CHECKING:
    from torch import Tensor

_ROPE_WIDTH, _SHORT_ENTRY_BYTES = 64, 528

NVFP4_KINDS = {
    "nvfp4": (nvfp4, nvfp4_swizzled),
    "nvfp4_4over6": (nvfp4_4over6, replace(nvfp4_4over6, swizzled=True)),
}
"""The formats of the keys and of the values."""


def nvfp4_cache(
    keys: Tensor, values: Tensor, kind: str, k_scale: Tensor, v_scale: Tensor
) -> PagedCache:
    of_keys, of_values = NVFP4_KINDS[kind]
    return paged_cache(
        _nvfp4_pages(keys, of_keys, k_scale), _nvfp4_pages(values, of_values, v_scale)
    )


def _nvfp4_pages(cache: Tensor, format: GroupFormat, scale: Tensor) -> Pages:
    """Whatever its shape says, a page has all its elements and then all its scales."""
    is_hnd = cache.dim() == 4 and cache.stride(2) > cache.stride(1)
    in_memory = cache.transpose(1, 2) if is_hnd else cache
    if cache.dim() != 4 or cache.shape[3] % 9 or not in_memory[:1].is_contiguous():
        raise Error(
            f"ropewalk: the cache has the shape {tuple(cache.shape)} and the strides "
            f"{cache.stride()}; NVFP4 needs [pages, page_size, heads, 9 * head_size / 16] bytes, "
            "in which each page is contiguous in the order NHD or HND"
        )
    pages, outer, inner, size = in_memory.shape
    rows, groups = outer * inner, size // 9
    parts = in_memory.view(pages, rows * size).split_with_sizes(
        [8 * rows * groups, rows * groups], 1
    )
    elements, scales = (part.unflatten(1, (outer, inner, -1)) for part in parts)
    if is_hnd:
        elements, scales = elements.transpose(1, 2), scales.transpose(1, 2)
    return nhd_pages(quantised(elements, scales, format), scale)


def deepseek_cache(entries: Tensor, latent: Tensor) -> PagedCache:
    """vLLM's keys have the activations' type, if that has 16 bits."""
    key_dtype = latent.dtype if latent.element_size() == 2 else "bfloat16"
    return deepseek_fp8_cache(entries, key_dtype=key_dtype)


def write_deepseek_without_rope(latent: Tensor, entries: Tensor, slots: Tensor) -> None:
    """A whole entry gets a key of zeros. A short one ends where that key would start."""
    if entries.shape[-1:] == (_SHORT_ENTRY_BYTES,):
        cache = entry_cache(entries, deepseek_v32_no_rope)
        write_kv_cache(latent, None, cache, padded(slots), overlap="off")
    else:
        zeros = latent.new_zeros(latent.shape[0], 1, _ROPE_WIDTH)
        write_kv_cache(zeros, latent, deepseek_cache(entries, latent), padded(slots), overlap="off")


def write_with_interleaved_values(
    key: Tensor,
    value: Tensor,
    keys: tuple[Tensor, Tensor | None],
    values: tuple[Tensor, Tensor | None],
    slots: Tensor,
) -> None:
    """The values' memory is [pages, heads, page_size / x, width, x], whatever their shape says.

    So each run of x slots is a transposed page, and one launch writes that run of every page.
    """
    (key_cache, k_scale), (value_cache, v_scale) = keys, values
    _require_runs(key_cache, value_cache)
    (pages, heads, width, page_size), x = value_cache.shape, key_cache.shape[4]
    runs = value_cache.view(pages, heads, page_size // x, width, x)
    if not slots.is_floating_point():  # PyTorch has no arithmetic for unsigned indices.
        slots = slots.long()
    run_of_token, slots_in_run = slots % page_size // x, slots // page_size * x + slots % x
    for run in range(page_size // x):
        cache = paged_cache(
            x_packed_pages(key_cache.narrow(3, run * x, x), k_scale),
            transposed_pages(runs[:, :, run], v_scale),
        )
        own_slots = slots_in_run.where(run_of_token == run, -1)
        write_kv_cache(key, value, cache, padded(own_slots), overlap="off")


def _require_runs(key_cache: Tensor, value_cache: Tensor) -> None:
    if key_cache.dim() == 5 and value_cache.dim() == 4:
        page_size, x = key_cache.shape[3:]
        has_runs = 0 < x <= page_size and page_size % x == 0 and value_cache.shape[3] == page_size
        if has_runs and value_cache[:1, :1].is_contiguous():
            return
    raise Error(
        f"ropewalk: the caches have the shapes {tuple(key_cache.shape)} and "
        f"{tuple(value_cache.shape)}; interleaved_v needs [pages, heads, width / x, page_size, x] "
        "and [pages, heads, width, page_size], where x divides page_size and each head of a page "
        "of values is contiguous"
    )
