"""Our caches against FlashInfer's and vLLM's own writers, and read by FlashInfer's attention."""

import pytest
import ropewalk as rw
import torch
from ropewalk import formats

PAGES, PAGE_SIZE, HEADS, WIDTH = 64, 16, 4, 128
TOKENS = PAGES * PAGE_SIZE
E4M3 = torch.float8_e4m3fn
GLOBAL_SCALES = 0.5, 0.3


def bytes_of_heads(size):
    return torch.zeros(2, PAGES, PAGE_SIZE, HEADS, size, dtype=torch.uint8)


def write(elements, scales, format, global_scales=(None, None)):
    """Fills every slot. Returns k, v, their slots and the cache."""
    k, v = (torch.randn(2, TOKENS, HEADS, WIDTH) * torch.rand(2, TOKENS, HEADS, 1)).bfloat16()
    sides = zip(elements, scales, global_scales, strict=True)
    cache = rw.paged_cache(*(rw.nhd_pages(rw.quantised(x, s, format), g) for x, s, g in sides))
    slots = torch.randperm(TOKENS)
    rw.write_kv_cache(k, v, cache, slots)
    return k, v, slots, cache


def parts_of(records, element):
    return records[..., :WIDTH].view(element), records[..., WIDTH : WIDTH + 4].view(torch.float32)[
        ..., 0
    ]


def expect_only_ties_to_differ(ours, theirs, quotients):
    """A tie is halfway between the two neighbouring values that the writers chose."""
    differ = ours != theirs
    halfway = (ours[differ] + theirs[differ]) / 2
    torch.testing.assert_close(quotients[differ], halfway, rtol=1e-6, atol=0)


def by_slot(k, v, slots):
    return torch.stack([k, v])[:, slots.argsort()].view(2, PAGES, PAGE_SIZE, HEADS, WIDTH).float()


def e2m1_values(elements):
    codes = torch.stack([elements & 15, elements >> 4], dim=-1).flatten(-2).long()
    return torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * (1 - 2 * (codes >> 3))


@pytest.mark.parametrize(("name", "element"), [("e4m3", E4M3), ("e5m2", torch.float8_e5m2)])
def test_flashinfers_fp8_writer(gpu, name, element):
    page = pytest.importorskip("flashinfer.page")
    ours, theirs = bytes_of_heads(WIDTH + 16), bytes_of_heads(WIDTH + 16)
    k, v, slots, _ = write(*parts_of(ours, element), getattr(formats, f"flashinfer_{name}"))
    page.fp8_token_head_quantize_append_paged_kv_cache_with_slot_mapping(
        k, v, slots, tuple(theirs), tuple(parts_of(theirs, element)[1]), kv_data_type=name
    )
    assert torch.equal(ours, theirs)


def test_flashinfers_nvfp4_writer(gpu):
    page = pytest.importorskip("flashinfer.page")
    ours, theirs = (
        (bytes_of_heads(WIDTH // 2), bytes_of_heads(WIDTH // 16).view(E4M3)) for _ in "ab"
    )
    k, v, slots, _ = write(*ours, formats.nvfp4, GLOBAL_SCALES)
    page.nvfp4_quantize_append_paged_kv_cache_with_slot_mapping(
        k, v, slots, *map(tuple, theirs), *GLOBAL_SCALES
    )
    x = by_slot(k, v, slots) / torch.tensor(GLOBAL_SCALES).view(2, 1, 1, 1, 1)
    our_scales, their_scales = ours[1].float(), theirs[1].float()
    expect_only_ties_to_differ(our_scales, their_scales, x.unflatten(4, (-1, 16)).abs().amax(5) / 6)
    agree = (our_scales == their_scales).repeat_interleave(16, 4)
    quotients = x / our_scales.repeat_interleave(16, 4)
    expect_only_ties_to_differ(
        *(y[agree] for y in (e2m1_values(ours[0]), e2m1_values(theirs[0]), quotients))
    )


@pytest.mark.parametrize(("name", "element"), [("fp8", E4M3), ("int8", torch.int8)])
def test_vllms_writer(gpu, name, element):
    writers = pytest.importorskip("vllm.v1.attention.ops.triton_reshape_and_cache_flash")
    ours, theirs = (
        parts_of(bytes_of_heads(2 * (WIDTH + 4))[0].unflatten(3, (2, -1)).movedim(3, 0), element)
        for _ in "ab"
    )
    k, v, slots, _ = write(*ours, getattr(formats, f"vllm_{name}"))
    mode = writers.KVQuantMode[f"{name.upper()}_PER_TOKEN_HEAD"]
    writers.triton_reshape_and_cache_flash_per_token_head_quant(
        k, v, *theirs[0], *theirs[1], slots, mode
    )
    # Triton divides approximately, which may change a scale's last bit.
    assert (ours[1].view(torch.int32) - theirs[1].view(torch.int32)).abs().max() <= 1
    quotients = by_slot(k, v, slots) / ours[1][..., None]
    expect_only_ties_to_differ(ours[0].float(), theirs[0].float(), quotients)


@pytest.mark.parametrize("name", ["nvfp4", "flashinfer_e4m3"])
def test_flashinfers_attention_reads_our_cache(gpu, name):
    decode = pytest.importorskip("flashinfer.decode")
    if name == "nvfp4":
        elements, scales = bytes_of_heads(WIDTH // 2), bytes_of_heads(WIDTH // 16).view(E4M3)
        k, v, _, cache = write(elements, scales, formats.nvfp4, GLOBAL_SCALES)
        options = dict(zip(("k_scale", "v_scale"), GLOBAL_SCALES, strict=True))
    else:
        elements, scales = parts_of(bytes_of_heads(WIDTH + 16), E4M3)
        k, v, _, cache = write(elements, scales, formats.flashinfer_e4m3)
        options = {}
    k, v = k.float(), v.float()
    rw.gather_kv_cache(k, v, cache, torch.arange(TOKENS))
    q = 4 * torch.randn(1, HEADS, WIDTH, dtype=torch.bfloat16)
    weights = (torch.einsum("hd,thd->ht", q[0].float(), k) * WIDTH**-0.5).softmax(1)
    expected = torch.einsum("ht,thd->hd", weights, v)

    lists = (torch.tensor(x, dtype=torch.int32) for x in ([0, PAGES], range(PAGES), [PAGE_SIZE]))
    indptr, indices, last_page_len = lists
    workspace = torch.zeros(128 << 20, dtype=torch.uint8)
    with torch.device("cpu"):
        attention = decode.BatchDecodeWithPagedKVCacheWrapper(
            workspace, "NHD", use_tensor_cores=True, backend="fa2"
        )
        attention.plan(
            *(indptr, indices, last_page_len, HEADS, HEADS, WIDTH, PAGE_SIZE),
            q_data_type=q.dtype,
            kv_data_type=elements.dtype,
            use_token_head_sf=name != "nvfp4",
        )
        found = attention.run(q, tuple(elements), kv_cache_sf=tuple(scales), **options)
    torch.testing.assert_close(
        found[0].float(), expected, atol=0.02 * float(expected.abs().max()), rtol=0
    )
