"""The caches that release 1.1 added: the group formats, the entries and the fnuz types."""

import math
from dataclasses import dataclass

import ropewalk as rw
import torch
from caches import PAGES, UNWRITTEN, Format, Stored, in_every_layout
from operands import Operands
from ropewalk import formats
from torch import Tensor

PAGE_COUNT, PAGE_SIZE, HEADS, WIDTH = 2, 4, 2, 64

GROUP_FORMATS = {
    name: getattr(formats, name)
    for name in (
        *("vllm_fp8", "vllm_int8", "flashinfer_e4m3", "flashinfer_e5m2"),
        *("nvfp4", "nvfp4_swizzled", "mxfp4", "mxfp8"),
    )
} | {
    "own_fnuz": rw.GroupFormat("e4m3fnuz", 8, "e4m3", 0.01, power_of_two=True),
    "own_ties_away": rw.GroupFormat("e2m1", 32, "float32", by_reciprocal=True, ties_away=True),
}
ENTRY_BYTES = {
    "deepseek_v32_no_rope": 528,
    "deepseek_v4": 584,
    "deepseek_v41_fp8": 528,
    "deepseek_v41_fp4": 288,
    "deepseek_indexer": 132,
    "deepseek_indexer_fp4": 68,
}


def _blank(size: int, operands: Operands) -> Tensor:
    return torch.full((size,), UNWRITTEN, dtype=torch.uint8, device=operands.device)


@dataclass(frozen=True)
class Grouped:
    """The keys' elements and scales, and then those of the values."""

    layout: str
    format: rw.GroupFormat
    dtype: torch.dtype

    def blank(self, operands: Operands) -> Tensor:
        return _blank(2 * sum(map(math.prod, self._shapes())), operands)

    def over(self, buffer: Tensor, operands: Operands) -> rw.PagedCache:
        shapes = self._shapes() * 2
        parts = buffer.split_with_sizes([math.prod(shape) for shape in shapes])
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        scale = 0.003 if self.format.scale == "e4m3" else None
        keys, values = (rw.quantised(views[i], views[i + 1], self.format) for i in (0, 2))
        return rw.paged_cache(PAGES[self.layout](keys, scale), PAGES[self.layout](values, scale))

    def k_and_v(self, operands: Operands, tokens: int) -> tuple[Tensor, Tensor]:
        k, v = (operands.noise(name, self.dtype, tokens, HEADS, WIDTH) for name in "kv")
        v[0, 0] = 0  # Such a group takes the least scale.
        return k, v

    def _shapes(self) -> list[tuple[int, ...]]:
        size = WIDTH // (2 if self.format.element == "e2m1" else 1)
        scales = WIDTH // (self.format.group_width or WIDTH)
        scales *= 4 if self.format.scale == "float32" else 1
        rows = (PAGE_COUNT, *((PAGE_SIZE, HEADS) if self.layout == "nhd" else (HEADS, PAGE_SIZE)))
        elements = {
            "x_packed": (PAGE_COUNT, HEADS, size // 16, PAGE_SIZE, 16),
            "transposed": (PAGE_COUNT, HEADS, size, PAGE_SIZE),
        }
        return [elements.get(self.layout, (*rows, size)), (*rows, scales)]


@dataclass(frozen=True)
class Entries:
    """Without a format, DeepSeek's entry of 656 bytes with scales that are powers of two."""

    format: rw.EntryFormat | None
    size: int

    def blank(self, operands: Operands) -> Tensor:
        return _blank(PAGE_COUNT * PAGE_SIZE * self.size, operands)

    def over(self, buffer: Tensor, operands: Operands) -> rw.PagedCache:
        entries = buffer.view(PAGE_COUNT, PAGE_SIZE, self.size)
        if self.format is None:
            return rw.deepseek_fp8_cache(entries, power_of_two_scales=True)
        return rw.entry_cache(entries, self.format)

    def k_and_v(self, operands: Operands, tokens: int) -> tuple[Tensor, Tensor | None]:
        def noise(name: str, width: int) -> Tensor:
            return operands.noise(name, torch.bfloat16, tokens, 1, width)

        if self.format is None:
            return noise("k", 64), noise("v", 512)
        return noise("k", self.format.width), None


_DTYPES = torch.bfloat16, torch.float16, torch.float32, torch.float64

ADDED_CACHES: dict[str, Stored] = {
    **{
        f"{layout}-{name}": Grouped(layout, format, dtype)
        for layout, dtype in zip(PAGES, _DTYPES, strict=True)
        for name, format in GROUP_FORMATS.items()
        if layout != "nhd" or not format.swizzled
    },
    **{name: Entries(getattr(formats, name), size) for name, size in ENTRY_BYTES.items()},
    "deepseek-power_of_two": Entries(None, 656),
    **in_every_layout(
        {
            "e4m3fnuz": Format(torch.bfloat16, torch.float8_e4m3fnuz, (0.003,)),
            "e5m2fnuz_by_head": Format(torch.float16, torch.float8_e5m2fnuz, (1e-5, 0.3)),
            "float32_in_float16": Format(torch.float32, torch.float16),
            "float32_in_bfloat16": Format(torch.float32, torch.bfloat16),
        }
    ),
}
