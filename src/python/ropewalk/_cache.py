"""Cache layouts, and where tokens go in them. An fp8 byte holds saturate(value / scale)."""

from dataclasses import dataclass

from ._arguments import Array, Flat, wrong_kind

_NHD, _HND, _X_PACKED, _TRANSPOSED, _MLA, _DEEPSEEK = range(6)


class Pages:
    """The keys or the values of a cache. Made by nhd_pages and its siblings."""

    __slots__ = ("_flat",)

    def __init__(self, flat: Flat) -> None:
        self._flat = flat


class PagedCache:
    """Made by paged_cache, mla_cache or deepseek_fp8_cache."""

    __slots__ = ("_flat",)

    def __init__(self, flat: Flat) -> None:
        self._flat = flat


@dataclass(frozen=True, eq=False)
class BlockTable:
    """Stands in place of a slot mapping. table is [sequences, pages].

    lengths include the new tokens. Each sequence has one, or with cu_seqlens those from
    cu_seqlens[b] up to cu_seqlens[b + 1].
    """

    table: Array
    lengths: Array
    cu_seqlens: Array | None = None


def nhd_pages(storage: Array, scale: Array | None = None) -> Pages:
    """[pages, page_size, heads, width]"""
    return Pages((storage, scale, _NHD))


def hnd_pages(storage: Array, scale: Array | None = None) -> Pages:
    """[pages, heads, page_size, width]"""
    return Pages((storage, scale, _HND))


def x_packed_pages(storage: Array, scale: Array | None = None) -> Pages:
    """[pages, heads, width / x, page_size, x]"""
    return Pages((storage, scale, _X_PACKED))


def transposed_pages(storage: Array, scale: Array | None = None) -> Pages:
    """[pages, heads, width, page_size]"""
    return Pages((storage, scale, _TRANSPOSED))


def paged_cache(keys: Pages, values: Pages) -> PagedCache:
    if not isinstance(keys, Pages) or not isinstance(values, Pages):
        wrong = values if isinstance(keys, Pages) else keys
        raise wrong_kind("a part of the cache", wrong, "from nhd_pages or its siblings")
    return PagedCache((*keys._flat, *values._flat, 0))


def mla_cache(entries: Array, latent_width: int, scale: Array | None = None) -> PagedCache:
    """[pages, page_size, latent_width + rope]. Its values are the latents, its keys k_rope."""
    return PagedCache((entries, scale, _MLA, None, None, 0, latent_width))


def deepseek_fp8_cache(entries: Array) -> PagedCache:
    """[pages, page_size, 656] bytes: 512 of e4m3, 4 float scales, and 64 keys of 16 bits."""
    return PagedCache((entries, None, _DEEPSEEK, None, None, 0, 0))


def flat_cache(cache: PagedCache) -> Flat:
    if not isinstance(cache, PagedCache):
        raise wrong_kind("cache", cache, "from paged_cache, mla_cache or deepseek_fp8_cache")
    return cache._flat


def flat_slots(slots: Array | BlockTable) -> Flat:
    if isinstance(slots, BlockTable):
        return None, slots.table, slots.lengths, slots.cu_seqlens
    return slots, None, None, None
