"""Cache layouts, and where tokens go in them. An fp8 byte holds saturate(value / scale)."""

from dataclasses import dataclass

from ._arguments import Array, Padded, Scale, wrong_kind
from ._groups import Flat, block_fields, latent_fields, page_fields, slot_fields
from ._native import Error
from ._quantised import Quantised
from .formats import EntryFormat

_NO_BLOCKS = block_fields()


class Pages:
    """The keys or the values of a cache. Made by nhd_pages and its siblings."""

    __slots__ = ("_flat",)

    def __init__(self, flat: Flat) -> None:
        self._flat = flat


class PagedCache:
    """Made by paged_cache, mla_cache, deepseek_fp8_cache or entry_cache."""

    __slots__ = ("_flat",)

    def __init__(self, storage: Flat, blocks: Flat = _NO_BLOCKS) -> None:
        self._flat = storage + blocks


@dataclass(frozen=True, eq=False)
class BlockTable:
    """Stands in place of a slot mapping. table is [sequences, pages].

    lengths include the new tokens. Each sequence has one, or with cu_seqlens those from
    cu_seqlens[b] up to cu_seqlens[b + 1].
    """

    table: Array
    lengths: Array
    cu_seqlens: Array | None = None


@dataclass(frozen=True, eq=False)
class PageLists:
    """FlashInfer's form of a BlockTable. Sequence b has the pages indices[indptr[b]:indptr[b + 1]].

    last_page_len[b] tokens are in the last of them, the new ones included.
    """

    indptr: Array
    indices: Array
    last_page_len: Array
    cu_seqlens: Array | None = None


Slots = Array | BlockTable | PageLists | Padded[Array | BlockTable | PageLists]


def _pages(storage: Array | Quantised, scale: Scale | None, layout: str) -> Pages:
    if not isinstance(storage, Quantised):
        return Pages(page_fields(storage=storage, scale=scale, layout=layout))
    if storage.factors is not None or storage.multiplier != 1:
        raise Error("ropewalk: pages have factors or a multiplier, which only an output takes")
    elements, scales, format = storage.elements, storage.scales, storage.format
    return Pages(
        page_fields(storage=elements, scale=scale, layout=layout, scales=scales, format=format)
    )


def nhd_pages(storage: Array | Quantised, scale: Scale | None = None) -> Pages:
    """[pages, page_size, heads, width]"""
    return _pages(storage, scale, "nhd")


def hnd_pages(storage: Array | Quantised, scale: Scale | None = None) -> Pages:
    """[pages, heads, page_size, width]"""
    return _pages(storage, scale, "hnd")


def x_packed_pages(storage: Array | Quantised, scale: Scale | None = None) -> Pages:
    """[pages, heads, width / x, page_size, x]"""
    return _pages(storage, scale, "x_packed")


def transposed_pages(storage: Array | Quantised, scale: Scale | None = None) -> Pages:
    """[pages, heads, width, page_size]"""
    return _pages(storage, scale, "transposed")


def paged_cache(keys: Pages, values: Pages | None = None) -> PagedCache:
    """Without values, the cache holds keys alone, and calls on it take None for v."""
    if values is None:
        values = Pages(page_fields())
    if not isinstance(keys, Pages) or not isinstance(values, Pages):
        wrong = values if isinstance(keys, Pages) else keys
        raise wrong_kind("a part of the cache", wrong, "from nhd_pages or its siblings")
    return PagedCache(keys._flat + values._flat + latent_fields())


def mla_cache(entries: Array, latent_width: int, scale: Scale | None = None) -> PagedCache:
    """[pages, page_size, latent_width + rope]. Its values are the latents, its keys k_rope."""
    pages = page_fields(storage=entries, scale=scale, layout="mla")
    return PagedCache(pages + page_fields() + latent_fields(latent_width=latent_width))


def deepseek_fp8_cache(
    entries: Array, *, key_dtype: object = "bfloat16", power_of_two_scales: bool = True
) -> PagedCache:
    """[pages, page_size, 656] bytes: 512 of e4m3, 4 float scales, and 64 keys of 16 bits.

    key_dtype is bfloat16 or float16, as a dtype or a name. Every reader takes scales that are
    powers of two; turn them off only to match SGLang's bytes on a GPU before Blackwell.
    """
    keys = str(getattr(key_dtype, "__name__", key_dtype)).removeprefix("torch.")
    if keys not in ("bfloat16", "float16"):
        raise Error(
            f"ropewalk::deepseek_fp8_cache: key_dtype is {keys}; it needs bfloat16 or float16"
        )
    dtype = str(getattr(entries, "dtype", None))
    if "float" in dtype and not dtype.endswith("float8_e4m3fn"):
        raise Error(
            f"ropewalk::deepseek_fp8_cache: the cache has the dtype {dtype}, but an entry holds "
            "e4m3; it needs uint8 or float8_e4m3fn"
        )
    latents = latent_fields(float16_keys=keys == "float16", power_of_two_scales=power_of_two_scales)
    return PagedCache(page_fields(storage=entries, layout="deepseek") + page_fields() + latents)


def entry_cache(entries: Array, format: EntryFormat) -> PagedCache:
    """[pages, page_size, entry] bytes that hold one head of keys alone, with its scales."""
    if not isinstance(format, EntryFormat):
        raise wrong_kind("the format", format, "a ropewalk.EntryFormat")
    pages = page_fields(storage=entries, layout="entries", format=format._numbers())
    return paged_cache(Pages(pages))


def with_hadamard(cache: PagedCache, key_block: int, value_block: int = 0) -> PagedCache:
    """The same memory, as a cache that holds transformed keys, and values if value_block is not 0.

    Writes make the transform, and gathers and shifts undo it. A fused call gives it to q as well.
    """
    flat = flat_cache(cache)
    storage, blocks = flat[: -len(_NO_BLOCKS)], flat[-len(_NO_BLOCKS) :]
    if blocks != _NO_BLOCKS:
        raise Error("ropewalk::with_hadamard: the cache has a transform already")
    return PagedCache(storage, block_fields(key_block=key_block, value_block=value_block))


def flat_cache(cache: PagedCache) -> Flat:
    if not isinstance(cache, PagedCache):
        raise wrong_kind("cache", cache, "from paged_cache, mla_cache or deepseek_fp8_cache")
    return cache._flat


def flat_slots(slots: Slots, is_padded: bool = False) -> Flat:
    if isinstance(slots, BlockTable):
        indptr, table, lengths = None, slots.table, slots.lengths
    elif isinstance(slots, PageLists):
        indptr, table, lengths = slots.indptr, slots.indices, slots.last_page_len
    elif isinstance(slots, Padded):
        return flat_slots(slots.indices, True)
    else:
        return slot_fields(slots=slots, is_padded=is_padded)
    return slot_fields(
        indptr=indptr,
        block_table=table,
        lengths=lengths,
        cu_seqlens=slots.cu_seqlens,
        is_padded=is_padded,
    )
