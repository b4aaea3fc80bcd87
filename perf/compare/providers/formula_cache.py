"""The plain formula's writes to a cache, and its reads.

A record is written whole, so that torch.compile never changes one buffer through two views.
"""

import itertools

import torch
from torch import Tensor

from ..cache import SLOT_AXIS, Cache, as_bits, layouts_of
from ..cases import Case
from ..formats import E2M1, whole_records

Tensors = dict[str, Tensor]

_E4M3 = torch.float8_e4m3fn


def cache_tensors(case: Case, cache: Cache) -> Tensors:
    tensors = {} if cache.keys.scale is None else {"cache_scale": cache.keys.scale[:, None]}
    if cache.entries is not None:
        return tensors | {"records": as_bits(cache.entries)}
    if case.format.startswith("vllm"):
        return {"records": whole_records(cache.keys.storage)}
    for name, pages in (("keys", cache.keys), ("values", cache.values)):
        if case.format == "flashinfer_e4m3":
            tensors[name] = whole_records(pages.storage)
            continue
        tensors[name] = as_bits(pages.storage)
        if pages.group_scales is not None:
            tensors[f"scales of {name}"] = as_bits(pages.group_scales)
    return tensors


def to_fp8(x: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    largest = torch.finfo(dtype).max
    return (x.float() / scale).clamp(-largest, largest).to(dtype)


def write(case: Case, k: Tensor, v: Tensor, given: Tensors) -> None:
    place = _place(case, "nhd", given)
    if case.cache == "deepseek_fp8":
        parts = [*_in_groups("deepseek", v), k.contiguous().view(torch.uint8)]
        given["records"][place] = torch.cat(parts, dim=2)[:, 0]
    elif case.cache == "mla":
        given["records"][place] = _encoded(case, torch.cat([v, k], dim=2), given)[:, 0]
    elif case.format.startswith("vllm"):
        parts = [*_in_groups(case.format, k), *_in_groups(case.format, v)]
        given["records"][place] = torch.cat(parts, dim=2)
    else:
        for name, x, layout in zip(("keys", "values"), (k, v), layouts_of(case), strict=True):
            _write_one_side(case, name, x, _place(case, layout, given), given)


def gathered(case: Case, given: Tensors) -> Tensors:
    if not case.is_mla:
        sides = zip("kv", ("keys", "values"), layouts_of(case), strict=True)
        return {
            name: _decoded(case, given[side][_place(case, layout, given)].flatten(2), given)
            for name, side, layout in sides
        }
    records = given["records"][_place(case, "nhd", given)][:, None]
    if case.cache == "mla":
        v, k = _decoded(case, records, given).tensor_split([case.head_size], dim=2)
        return {"k": k.contiguous(), "v": v.contiguous()}
    latent, scales, k = (part.contiguous() for part in records.tensor_split([512, 528], dim=2))
    v = latent.view(_E4M3).float() * scales.view(torch.float32).repeat_interleave(128, dim=2)
    return {"k": k.view(case.element), "v": v.to(case.element)}


def _place(case: Case, layout: str, given: Tensors) -> tuple[Tensor | slice, ...]:
    between = [slice(None)] * (SLOT_AXIS[layout] - 1)
    return given["slots"] // case.page_size, *between, given["slots"] % case.page_size


def _write_one_side(
    case: Case, name: str, x: Tensor, place: tuple[Tensor | slice, ...], given: Tensors
) -> None:
    pages = given[name]
    if case.format == "none":
        x = _encoded(case, x, given)
        pages[place] = torch.unflatten(x, 2, (-1, pages.shape[4])) if pages.dim() == 5 else x
    elif case.format == "flashinfer_e4m3":
        pages[place] = torch.nn.functional.pad(torch.cat(_in_groups(case.format, x), 2), (0, 12))
    else:
        pages[place], given[f"scales of {name}"][place] = _in_groups(case.format, x)


def _encoded(case: Case, x: Tensor, given: Tensors) -> Tensor:
    if case.cache_dtype == "native":
        return x
    return to_fp8(x, given["cache_scale"], case.cache_element).view(torch.uint8)


def _decoded(case: Case, x: Tensor, given: Tensors) -> Tensor:
    if case.cache_dtype == "native":
        return x
    return (x.view(case.cache_element).float() * given["cache_scale"]).to(case.element)


def _in_groups(format: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """The bytes of the elements and of the scales, as docs/formats.md defines them."""
    width = {"nvfp4": 16, "mxfp4": 32, "mxfp8": 32, "deepseek": 128}.get(format, x.shape[2])
    largest = {"nvfp4": 6, "mxfp4": 6, "vllm_int8": 127}.get(format, 448)
    groups = torch.unflatten(x.float(), 2, (-1, width))
    scales = (groups.abs().amax(3) / largest).clamp(min=1e-4 if format == "deepseek" else 1e-6)
    stored = scales
    if format == "nvfp4":
        stored = scales.to(_E4M3)
        scales = stored.float()
    elif format in ("mxfp4", "mxfp8", "deepseek"):
        exponents = scales.log2().ceil()
        scales = exponents.exp2()
        stored = scales if format == "deepseek" else (exponents + 127).to(torch.uint8)
    quotients = (groups / scales[..., None]).flatten(2).clamp(-largest, largest)
    if largest == 6:
        elements = _to_e2m1(quotients)
    else:
        elements = quotients.round().to(torch.int8) if largest == 127 else quotients.to(_E4M3)
    return elements.view(torch.uint8), stored.contiguous().view(torch.uint8)


def _to_e2m1(x: Tensor) -> Tensor:
    codes = 8 * (x < 0)
    for below, above in itertools.pairwise(E2M1):
        codes = codes + (x.abs() > (below + above) / 2)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8)
