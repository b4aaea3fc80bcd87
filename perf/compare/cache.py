"""A paged cache's tensors, and how to read them without the library."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cases import Case
from .formats import allocate, decoded

FP8_SCALE = 2.0**-5

# The layouts of a cache's keys and of its values.
_LAYOUTS = {"x_packed": ("x_packed", "hnd"), "x_packed_transposed": ("x_packed", "transposed")}
SLOT_AXIS = {"nhd": 1, "hnd": 2, "x_packed": 3, "transposed": 3}


@dataclass
class Pages:
    layout: str
    storage: Tensor
    scale: Tensor | None = None  # One, or one for each head.
    group_scales: Tensor | None = None  # Of a format, which lies in NHD order.

    @property
    def by_slot(self) -> Tensor:
        """[pages, page_size, heads, ...]"""
        return self.storage.movedim(SLOT_AXIS[self.layout], 1)

    def rows(self, slots: Tensor) -> Tensor:
        """[slots, heads, width], dequantised."""
        stored = as_bits(self.by_slot)[self._place(slots)].view(self.storage.dtype)
        if self.group_scales is not None:
            scales = as_bits(self.group_scales)[self._place(slots)]
            return decoded(stored, scales.view(self.group_scales.dtype))
        values = stored.flatten(2).double()
        return values if self.scale is None else values * self.scale[:, None]

    def spoil(self, slots: Tensor) -> None:
        as_bits(self.by_slot)[self._place(slots)] = 0x70

    def _place(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        page_size = self.by_slot.shape[1]
        return slots // page_size, slots % page_size


@dataclass
class Cache:
    keys: Pages
    values: Pages
    entries: Tensor | None = None  # An MLA cache as a whole.
    group_scales: Pages | None = None  # DeepSeek's, one for each 128 channels of the values.

    def value_rows(self, slots: Tensor) -> Tensor:
        values = self.values.rows(slots)
        if self.group_scales is None:
            return values
        return values * self.group_scales.rows(slots).repeat_interleave(128, dim=2)

    def fill_with_noise(self) -> None:
        for pages in filter(None, (self.keys, self.values, self.group_scales)):
            pages.storage.copy_(torch.rand(pages.storage.shape))


def as_bits(x: Tensor) -> Tensor:
    """PyTorch cannot index fp8 on every device."""
    return x.view(torch.uint8) if x.dtype.itemsize == 1 else x


def layouts_of(case: Case) -> tuple[str, str]:
    return _LAYOUTS.get(case.cache, (case.cache, case.cache))


def make_cache(case: Case, pages: int) -> Cache:
    if case.cache == "deepseek_fp8":
        entries = torch.empty(pages, case.page_size, 656, dtype=torch.uint8)
        latent, scales, rope = entries[:, :, None].split_with_sizes([512, 16, 128], dim=3)
        return Cache(
            Pages("nhd", rope.view(case.element)),
            Pages("nhd", latent.view(torch.float8_e4m3fn)),
            entries,
            Pages("nhd", scales.view(torch.float32)),
        )
    if case.format != "none":
        keys, values = (Pages("nhd", x, None, scales) for x, scales in allocate(case, pages))
        return Cache(keys, values)
    count = case.shapes["k"][0] if case.scale_per_head else 1
    scale = None if case.cache_dtype == "native" else FP8_SCALE * (1 + torch.arange(count) / count)
    if case.cache == "mla":
        widths = [case.head_size, case.rotary_dim]
        entries = torch.empty(pages, case.page_size, sum(widths), dtype=case.cache_element)
        latent, rope = entries[:, :, None].split_with_sizes(widths, dim=3)
        return Cache(Pages("nhd", rope, scale), Pages("nhd", latent, scale), entries)
    key_layout, value_layout = layouts_of(case)
    return Cache(
        Pages(key_layout, _storage(case, key_layout, pages, case.head_size), scale),
        Pages(value_layout, _storage(case, value_layout, pages, case.value_size), scale),
    )


def _storage(case: Case, layout: str, pages: int, width: int) -> Tensor:
    heads, slots, x = case.kv_heads, case.page_size, 16 // case.cache_element.itemsize
    shape = {
        "nhd": (slots, heads, width),
        "hnd": (heads, slots, width),
        "x_packed": (heads, width // x, slots, x),
        "transposed": (heads, width, slots),
    }[layout]
    return torch.empty(pages, *shape, dtype=case.cache_element)
