"""A format's storage as its engine lays it out, and how to read it without the library."""

import torch
from torch import Tensor

from .cases import Case

FORMATS = ("vllm_fp8", "vllm_int8", "flashinfer_e4m3", "nvfp4", "mxfp4", "mxfp8")
E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def bytes_of_head(case: Case) -> int:
    width = case.head_size
    in_groups = {
        "nvfp4": width // 2 + width // 16,
        "mxfp4": width // 2 + width // 32,
        "mxfp8": width + width // 32,
    }
    return in_groups.get(case.format, width + 4)


def allocate(case: Case, pages: int) -> list[tuple[Tensor, Tensor]]:
    """The elements and the scales of the keys, and those of the values."""
    width, e4m3 = case.head_size, torch.float8_e4m3fn

    def heads_of(size: int) -> Tensor:
        return torch.zeros(pages, case.page_size, case.kv_heads, size, dtype=torch.uint8)

    if case.format == "nvfp4":
        return [(heads_of(width // 2), heads_of(width // 16).view(e4m3)) for _ in "kv"]
    if case.format == "mxfp4":
        return [(heads_of(width // 2), heads_of(width // 32)) for _ in "kv"]
    if case.format == "mxfp8":
        return [(heads_of(width).view(e4m3), heads_of(width // 32)) for _ in "kv"]
    if case.format == "flashinfer_e4m3":
        records = [heads_of(width + 16) for _ in "kv"]
    else:
        records = list(heads_of(2 * (width + 4)).chunk(2, dim=3))
    element = torch.int8 if case.format == "vllm_int8" else e4m3
    return [
        (x[..., :width].view(element), x[..., width : width + 4].view(torch.float32))
        for x in records
    ]


def whole_records(elements: Tensor) -> Tensor:
    """The bytes of the records that start with these elements."""
    shape = (*elements.shape[:3], elements.stride(2))
    return elements.view(torch.uint8).as_strided(shape, elements.stride())


def decoded(elements: Tensor, scales: Tensor) -> Tensor:
    if elements.dtype == torch.uint8:
        codes = torch.stack([elements & 15, elements >> 4], dim=-1).flatten(-2)
        elements = torch.tensor([*E2M1, *(-x for x in E2M1)], device=codes.device)[codes.long()]
    factors = 2 ** (scales.double() - 127) if scales.dtype == torch.uint8 else scales.double()
    return elements.double() * factors.repeat_interleave(elements.shape[2] // scales.shape[2], 2)
