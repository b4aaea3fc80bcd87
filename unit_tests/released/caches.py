"""Every cache layout in every format, each laid out in one buffer of bytes."""

import math
from dataclasses import dataclass
from typing import Protocol

import ropewalk as rw
import torch
from operands import ELEMENTS, Operands
from torch import Tensor

PAGES = {
    "nhd": rw.nhd_pages,
    "hnd": rw.hnd_pages,
    "x_packed": rw.x_packed_pages,
    "transposed": rw.transposed_pages,
}
UNWRITTEN = 0x11


@dataclass(frozen=True)
class Format:
    activation: torch.dtype
    storage: torch.dtype
    scales: tuple[float, ...] = ()  # None, one for all heads, or one for each.


# The smallest scales saturate the largest values.
FORMATS = {name: Format(dtype, dtype) for name, dtype in ELEMENTS.items()} | {
    "e4m3": Format(torch.float16, torch.float8_e4m3fn),
    "e4m3_scaled": Format(torch.bfloat16, torch.float8_e4m3fn, (0.003,)),
    "e4m3_by_head": Format(torch.float32, torch.float8_e4m3fn, (0.001, 0.3)),
    "e5m2": Format(torch.bfloat16, torch.float8_e5m2),
    "e5m2_scaled": Format(torch.float64, torch.float8_e5m2, (0.07,)),
    "e5m2_by_head": Format(torch.float16, torch.float8_e5m2, (1e-5, 0.3)),
}


@dataclass(frozen=True)
class Cache:
    layout: str
    format: Format
    heads: int = 2
    key_width: int = 16
    value_width: int = 16
    pages: int = 2
    page_size: int = 4

    def blank(self, operands: Operands) -> Tensor:
        row = (self.key_width + self.value_width) * self.heads * self.format.storage.itemsize
        size = self.pages * self.page_size * (656 if self.layout == "deepseek" else row)
        return torch.full((size,), UNWRITTEN, dtype=torch.uint8, device=operands.device)

    def over(self, buffer: Tensor, operands: Operands) -> rw.PagedCache:
        if self.layout == "deepseek":
            return rw.deepseek_fp8_cache(
                buffer.view(self.pages, self.page_size, 656),
                key_dtype=self.format.activation,
                power_of_two_scales=False,
            )
        elements = buffer.view(self.format.storage)
        scale = operands.exactly(self.format.scales, torch.float32) if self.format.scales else None
        if self.layout == "mla":
            entries = elements.view(self.pages, self.page_size, -1)
            return rw.mla_cache(entries, self.value_width, scale)
        shapes = [self._shape(width) for width in (self.key_width, self.value_width)]
        halves = elements.split_with_sizes([math.prod(shape) for shape in shapes])
        keys, values = (half.view(shape) for half, shape in zip(halves, shapes, strict=True))
        return rw.paged_cache(PAGES[self.layout](keys, scale), PAGES[self.layout](values, scale))

    def k_and_v(self, operands: Operands, tokens: int) -> tuple[Tensor, Tensor]:
        dtype = self.format.activation
        k = operands.noise("k", dtype, tokens, self.heads, self.key_width)
        v = operands.noise("v", dtype, tokens, self.heads, self.value_width)
        if self.layout == "deepseek":
            v[0, :, :128] = 0  # Such a group takes the smallest scale.
        return k, v

    def _shape(self, width: int) -> tuple[int, ...]:
        x = 16 // self.format.storage.itemsize
        return {
            "nhd": (self.pages, self.page_size, self.heads, width),
            "hnd": (self.pages, self.heads, self.page_size, width),
            "x_packed": (self.pages, self.heads, width // x, self.page_size, x),
            "transposed": (self.pages, self.heads, width, self.page_size),
        }[self.layout]


def in_every_layout(formats: dict[str, Format]) -> dict[str, Cache]:
    return {
        f"{layout}-{name}": Cache(layout, format)
        for layout in PAGES
        for name, format in formats.items()
    } | {
        f"mla-{name}": Cache("mla", format, heads=1, value_width=32)
        for name, format in formats.items()
        if len(format.scales) < 2
    }


CACHES = in_every_layout(FORMATS) | {
    f"deepseek-{name}": Cache("deepseek", FORMATS[name], 1, key_width=64, value_width=512)
    for name in ("float16", "bfloat16")
}
SLOTS = [6, -1, 1, 4]


class Stored(Protocol):
    def blank(self, operands: Operands) -> Tensor: ...
    def over(self, buffer: Tensor, operands: Operands) -> rw.PagedCache: ...
    def k_and_v(self, operands: Operands, tokens: int) -> tuple[Tensor, Tensor | None]: ...


def written(cache: Stored, operands: Operands) -> Tensor:
    buffer = cache.blank(operands)
    k, v = cache.k_and_v(operands, len(SLOTS))
    rw.write_kv_cache(k, v, cache.over(buffer, operands), operands.exactly(SLOTS))
    return buffer


def gathered(cache: Stored, buffer: Tensor, operands: Operands) -> list[Tensor]:
    k, v = cache.k_and_v(operands, len(SLOTS))
    given = [x.fill_(1) for x in (k, v) if x is not None]
    rw.gather_kv_cache(k, v, cache.over(buffer, operands), operands.exactly(SLOTS))
    return given
