"""The bytes of the formats that choose their own scales."""

import dataclasses

import pytest
import ropewalk as rw
import torch
from ropewalk import formats

E4M3 = torch.float8_e4m3fn
EXAMPLE = [1, -2.5, 0.375, 5.5]
TIES_AWAY = rw.GroupFormat("e2m1", 16, "e8m0", least_scale=1e-10, ties_away=True)


def storage_for(format, width, slots=1, heads=1):
    """Bytes of [1, slots, heads, ...]."""
    groups = width // (format.group_width or width)
    sizes = (
        width // (2 if format.element == "e2m1" else 1),
        groups * (4 if format.scale == "float32" else 1),
    )
    return [torch.zeros(1, slots, heads, size, dtype=torch.uint8) for size in sizes]


def written(k, format, global_scale=None):
    """The elements and the scales of each token, and what a gather gives back."""
    elements, scales = storage_for(format, k.shape[2], *k.shape[:2])
    cache = rw.paged_cache(rw.nhd_pages(rw.quantised(elements, scales, format), global_scale))
    back, slots = torch.empty_like(k, dtype=torch.float32), torch.arange(len(k))
    rw.write_kv_cache(k, None, cache, slots)
    rw.gather_kv_cache(back, None, cache, slots)
    return elements[0], scales[0], back


def head_of(values, width=32):
    return torch.tensor([*values, *[0] * (width - len(values))], dtype=torch.bfloat16)[None, None]


def as_hex(x):
    return bytes(x.flatten().tolist()).hex(" ").upper()


@pytest.mark.parametrize(
    ("format", "scale", "elements"),
    [
        (formats.vllm_fp8, "92 24 49 3C", "6A F5 5F 7E"),
        (formats.vllm_int8, "C6 62 31 3D", "17 C6 09 7F"),
        (formats.flashinfer_e4m3, "92 24 49 3C", "6A F5 5F 7E"),
        (formats.nvfp4, "37 00", "D2 71"),
        (formats.mxfp4, "7F", "C2 71"),
        (formats.mxfp8, "79", "68 F2 5C 7B"),
        (TIES_AWAY, "7F 5E", "D2 71"),
    ],
)
def test_known_bytes(device, format, scale, elements):
    found_elements, found_scales, _ = written(head_of(EXAMPLE), format)
    assert as_hex(found_scales) == scale
    assert as_hex(found_elements).replace(" 00", "") == elements


@pytest.mark.parametrize(
    ("format", "size", "elements", "first_scale", "scales"),
    [
        (formats.deepseek_v32_no_rope, 528, "68 F2 5C 7B", 528 + 512, "00 00 80 3C 00 00 00 39"),
        (formats.deepseek_v4, 584, "68 F2 5C 7B", 2 * 576 + 8, "79 69 69 69 69 69 69 00"),
        (formats.deepseek_v41_fp8, 528, "68 F2 5C 7B", 528 + 512, "79 69"),
        (formats.deepseek_v41_fp4, 288, "D2 71 00 00", 288 + 256, "37 01"),
        (formats.deepseek_indexer, 132, "68 F2 5C 7B", 2 * 128 + 4, "00 00 80 3C"),
        (formats.deepseek_indexer_fp4, 68, "C2 71 00 00", 2 * 64 + 4, "7F 01 01 01"),
    ],
)
def test_deepseeks_entries(device, format, size, elements, first_scale, scales):
    """In slot 1 of a page of two."""
    entries, k = torch.full((1, 2, size), 0xEE, dtype=torch.uint8), head_of(EXAMPLE, format.width)
    rw.write_kv_cache(k, None, rw.entry_cache(entries, format), torch.tensor([1]))
    page = entries.flatten()
    first = {584: 576, 132: 128, 68: 64}.get(size, size)
    assert as_hex(page[first - 1 : first + 4]) == "EE " + elements
    assert as_hex(page[first_scale:]).startswith(scales)
    assert int((page != 0xEE).sum()) == size


def test_deepseek_v4_keeps_its_rotated_channels_in_bfloat16(device):
    entries = torch.zeros(1, 1, 584, dtype=torch.uint8)
    q, k = torch.randn(2, 1, 1, 512).bfloat16()
    rope = rw.Rope(rw.make_frequencies(64, 1e4), pairing="interleaved")
    angles, cache = (
        rope.angles(torch.tensor([9]), rotary_offset=448),
        rw.entry_cache(entries, formats.deepseek_v4),
    )
    rw.rope_and_cache(q, k, None, angles, cache, torch.tensor([0]), k_norm=rw.RmsNorm())
    assert torch.equal(entries[0, 0, 448:576].view(torch.bfloat16), k[0, 0, 448:])


def e2m1_bytes(x):
    """By the nearest value, with the even code first so that it wins a tie."""
    codes = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    values = torch.tensor([0, 1, 2, 4, 0.5, 1.5, 3, 6], dtype=torch.float64)
    nearest = codes[(x.double().abs().clamp(max=6)[..., None] - values).abs().argmin(-1)]
    nibbles = (nearest + 8 * x.signbit()).flatten(2)
    return (nibbles[..., 0::2] + 16 * nibbles[..., 1::2]).to(torch.uint8)


def by_the_formula(name, x):
    """x is [tokens, heads, groups, channels] on the CPU. Returns the elements and the scales."""
    most = x.abs().amax(-1, keepdim=True)
    if name == "nvfp4":
        scale = (most / (6 * torch.tensor(0.3))).clamp(max=448).to(E4M3)
        whole = scale.float() * 0.3
        return e2m1_bytes(x * torch.where(whole == 0, 0, 1 / whole)), scale
    if name in ("mxfp4", "mxfp8"):
        exponent = (most / (6 if name == "mxfp4" else 448)).double().log2().ceil()
        x = x / (2**exponent).float()
        return e2m1_bytes(x) if name == "mxfp4" else x.to(E4M3), (exponent + 127).to(torch.uint8)
    if name == "vllm_int8":
        scale = (most / 127).clamp(min=1e-6)
        x = x * (1 / scale)
        return (x + 0.5 * x.sign()).clamp(-128, 127).to(torch.int8), scale
    if name == "vllm_fp8":
        scale = (most / 448).clamp(min=1e-6)
        return (x * (1 / scale)).to(E4M3), scale
    largest, dtype = (448, E4M3) if name == "flashinfer_e4m3" else (57344, torch.float8_e5m2)
    scale = (most / largest).clamp(min=1e-12)
    return (x / scale).to(dtype), scale


NAMES = ["vllm_fp8", "vllm_int8", "flashinfer_e4m3", "flashinfer_e5m2", "nvfp4", "mxfp4", "mxfp8"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", NAMES)
def test_every_byte_follows_the_formula(device, name, dtype):
    format = getattr(formats, name)
    k = (torch.randn(300, 4, 128) * 10 ** torch.empty(300, 4, 1).uniform_(-9, 4)).to(dtype)
    found = written(k, format, 0.3 if name == "nvfp4" else None)
    with torch.device("cpu"):
        expected = by_the_formula(
            name, k.cpu().float().unflatten(2, (-1, format.group_width or 128))
        )
    for ours, wanted in zip(found, expected, strict=False):
        assert torch.equal(ours.cpu().flatten(), wanted.flatten().view(torch.uint8))


@pytest.mark.parametrize("name", NAMES)
def test_zeros_nan_and_infinity(device, name):
    format = getattr(formats, name)
    width = format.group_width or 32
    k = torch.cat([head_of(x, width) for x in ([], [6, torch.nan, 3], [6, -torch.inf, 3])])
    zeros, with_nan, with_infinity = written(k, format)[2][:, 0]
    assert torch.equal(zeros, torch.zeros(width))
    assert with_infinity.isnan().all()
    if format.element in ("int8", "e2m1"):
        assert with_nan.isnan().all()
    else:
        assert with_nan.isnan().nonzero().tolist() == [[1]]
        torch.testing.assert_close(with_nan[[0, 2]], torch.tensor([6.0, 3.0]))


def test_swizzled_scales_and_scales_whose_slots_have_two_axes(device):
    k, slots = torch.randn(8, 1, 128).half(), torch.arange(8)
    linear = written(k, formats.nvfp4)[1]
    elements = torch.zeros(1, 1, 8, 64, dtype=torch.uint8)
    by_flag, by_strides = torch.zeros(2, 1, 1, 8, 8, dtype=torch.uint8)
    for scales, format in (
        (by_flag, formats.nvfp4_swizzled),
        (by_strides.view(1, 1, 2, 8, 4).transpose(3, 4), formats.nvfp4),
    ):
        cache = rw.paged_cache(rw.hnd_pages(rw.quantised(elements, scales, format)))
        rw.write_kv_cache(k, None, cache, slots)
    assert by_flag.flatten()[45] == linear[5, 0, 3]
    assert torch.equal(by_flag.view(2, 8, 4).transpose(1, 2).flatten(), linear.flatten())
    assert torch.equal(by_flag, by_strides)


def test_pytorchs_own_types_serve_as_bytes(device):
    k = torch.randn(2, 1, 64)
    elements, scales = storage_for(formats.mxfp4, 64, 2)
    typed = elements.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)
    cache = rw.paged_cache(rw.nhd_pages(rw.quantised(*typed, formats.mxfp4)))
    rw.write_kv_cache(k, None, cache, torch.arange(2))
    assert all(map(torch.equal, (elements[0], scales[0]), written(k, formats.mxfp4)))


def test_a_page_is_copied_with_its_scales(device):
    entries = torch.randint(256, (3, 4, 584), dtype=torch.uint8)
    expected = entries[[0, 1, 0]]
    rw.copy_pages(
        rw.entry_cache(entries, formats.deepseek_v4), torch.tensor([0]), torch.tensor([2])
    )
    assert torch.equal(entries, expected)


def test_a_compiled_write_has_the_same_bytes(device):
    k = torch.randn(3, 2, 32)
    elements, scales = storage_for(formats.nvfp4, 32, 3, 2)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def write(k, elements, scales, slots):
        cache = rw.paged_cache(rw.nhd_pages(rw.quantised(elements, scales, formats.nvfp4), 0.5))
        rw.write_kv_cache(k, None, cache, slots)

    write(k, elements, scales, torch.arange(3))
    assert all(map(torch.equal, (elements[0], scales[0]), written(k, formats.nvfp4, 0.5)))


def bytes_of(*shape):
    return torch.zeros(*shape, dtype=torch.uint8, device="cpu")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"elements": bytes_of(1, 4, 2, 20)}, "40 channels.*multiples of the group's width, 16"),
        ({"elements": bytes_of(1, 4, 2, 32), "scales": bytes_of(1, 4, 2, 4)}, "2 heads of 64"),
        ({"elements": torch.zeros(1, 4, 2, 16)}, "elements have type float32"),
        ({"scales": bytes_of(1, 2, 4, 2)}, "scales are for 1 pages, 2 slots, 4 heads and 2 groups"),
        ({"scales": bytes_of(4, 2)}, "scales have rank 2"),
        (
            {"scales": torch.zeros(1, 4, 2, 2)},
            "scales have type float32; the format needs float8_e4m3",
        ),
        ({"scales": bytes_of(1, 1, 2, 2).expand(1, 4, 2, 2)}, "two of its elements at one address"),
        ({"format": formats.nvfp4_swizzled}, "swizzled scales need"),
        ({"format": dataclasses.replace(formats.nvfp4, scale="e8m0")}, "a global scale"),
        ({"format": dataclasses.replace(formats.nvfp4, group_width=-16)}, "a count of -16"),
        ({"format": dataclasses.replace(formats.nvfp4, least_scale=-1)}, "least_scale is -1"),
        (
            {"format": dataclasses.replace(formats.nvfp4, bfloat16_channels=16)},
            "no channel to quantise",
        ),
        ({"format": rw.GroupFormat(scale="e4m3", ties_away=True)}, "ties_away"),
    ],
)
def test_a_bad_format_is_refused_before_anything_is_written(change, words):
    given = {
        "elements": bytes_of(1, 4, 2, 16),
        "scales": bytes_of(1, 4, 2, 2),
        "format": formats.nvfp4,
    } | change
    cache = rw.paged_cache(rw.nhd_pages(rw.quantised(**given), 2.0))
    with pytest.raises(rw.Error, match=words):
        rw.write_kv_cache(torch.ones(1, 2, 32), None, cache, torch.tensor([0]))
    assert not given["elements"].any()


def test_other_mistakes_are_named():
    k, slot, records = torch.ones(1, 1, 8), torch.tensor([0]), bytes_of(1, 1, 1, 16)
    for scales, words in ((records[..., 4:8], "overlaps"), (records[..., 9:13], "aligned to 4")):
        cache = rw.paged_cache(
            rw.nhd_pages(rw.quantised(records[..., :8], scales, formats.vllm_fp8))
        )
        with pytest.raises(rw.Error, match=words):
            rw.write_kv_cache(k, None, cache, slot)
    with pytest.raises(rw.Error, match=r"needs \[pages, page_size, 584\]"):
        rw.write_kv_cache(k, None, rw.entry_cache(bytes_of(1, 1, 576), formats.deepseek_v4), slot)
    with pytest.raises(rw.Error, match="at most 4096"):
        written(torch.ones(1, 1, 4128), formats.mxfp8)
    with pytest.raises(rw.Error, match="element is 'fp4'"):
        rw.GroupFormat("fp4")


def test_a_finite_float16_comes_back_finite(device):
    k, slots = torch.full((1, 1, 32), 58000.0, dtype=torch.float16), torch.tensor([0])
    cache = rw.paged_cache(
        rw.nhd_pages(rw.quantised(*storage_for(formats.mxfp4, 32), formats.mxfp4))
    )
    rw.write_kv_cache(k, None, cache, slots)
    rw.gather_kv_cache(k, None, cache, slots)
    assert (k == 65504).all()


@pytest.mark.parametrize("member", [field.name for field in dataclasses.fields(rw.GroupFormat)])
def test_a_member_of_none_is_named(member):
    with pytest.raises(rw.Error, match=f"{member} is None"):
        rw.GroupFormat(**{member: None})


def test_one_group_beside_bfloat16_channels_names_group_width():
    format = rw.EntryFormat(rw.GroupFormat(bfloat16_channels=64), 512)
    cache = rw.entry_cache(torch.zeros(1, 1, 580, dtype=torch.uint8), format)
    with pytest.raises(rw.Error, match="group_width"):
        rw.write_kv_cache(torch.ones(1, 1, 512), None, cache, torch.tensor([0]))
