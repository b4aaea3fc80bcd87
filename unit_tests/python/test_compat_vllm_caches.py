import pytest
import ropewalk
import torch
from expected import quantised
from ropewalk.compat import vllm

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
FORMATS = {"fp8": E4M3, "fp8_e4m3": E4M3, "fp8_e5m2": E5M2}
ALL_FP8 = [E4M3, E5M2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
SLOTS = [37, -1, 2, 63, 16]


def randn(*shape, dtype=torch.float16):
    return torch.randn(*shape).to(dtype)


def as_bytes(x):
    return x.contiguous().view(torch.uint8)


def by_slot(rows, slots=SLOTS):
    """The 64 slots of a cache that was all zeros before it got these rows."""
    cache = rows.new_zeros(64, *rows.shape[1:])
    for row, slot in zip(rows, slots, strict=False):
        if slot >= 0:
            cache[slot] = row
    return cache


# Each writer fills 2 pages of 32 slots, and returns its keys and values by slot.


def flash(key, value, dtype, slots, kind, scale):
    caches = [torch.zeros(2, 32, *x.shape[1:], dtype=dtype) for x in (key, value)]
    vllm.reshape_and_cache_flash(key, value, *caches, slots, kind, scale, scale)
    return [cache.flatten(0, 1) for cache in caches]


def paged(key, value, dtype, slots, kind, scale, interleaved_v=False):
    (_, heads, width), x = key.shape, 16 // dtype.itemsize
    keys, values = torch.zeros(2, 2, heads, width, 32, dtype=dtype).unbind(1)
    keys = keys.view(2, heads, width // x, 32, x)
    arguments = key, value, keys, values, slots, kind, scale, scale
    vllm.reshape_and_cache(*arguments, interleaved_v=interleaved_v)
    if interleaved_v:
        values = values.view(2, heads, 32 // x, width, x).permute(0, 2, 4, 1, 3)
    else:
        values = values.movedim(3, 1)
    return [cache.reshape(64, heads, width) for cache in (keys.movedim(3, 1), values)]


def interleaved(*arguments):
    return paged(*arguments, interleaved_v=True)


def mla(key, value, dtype, slots, kind, scale):
    entries = torch.zeros(2, 32, 2 * key[0].numel(), dtype=dtype)
    vllm.concat_and_cache_mla(value.flatten(1), key.flatten(1), entries, slots, kind, scale)
    values, keys = entries.view(64, 2, *key.shape[1:]).unbind(1)
    return keys, values


@pytest.fixture(params=[flash, paged, interleaved, mla])
def write(request, device):
    return request.param


def assert_cached(caches, rows, slots=SLOTS):
    for cache, expected in zip(caches, rows, strict=True):
        assert torch.equal(as_bytes(cache), by_slot(as_bytes(expected), slots))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("auto", torch.float32), ("float16", torch.float16), ("bfloat16", torch.bfloat16)],
)
def test_an_unquantised_cache_ignores_the_scale_and_tokens_beyond_the_slots(write, kind, dtype):
    kv = randn(2, 7, 2, 32, dtype=dtype)
    assert_cached(write(*kv, dtype, torch.tensor(SLOTS), kind, torch.tensor(0.3)), kv)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_float32_is_rounded_into_a_cache_of_16_bits(write, dtype):
    kv = randn(2, 5, 2, 32, dtype=torch.float32)
    assert_cached(write(*kv, dtype, torch.tensor(SLOTS), "auto", torch.tensor(0.3)), kv.to(dtype))


@pytest.mark.parametrize("index_type", [torch.int32, torch.uint32, torch.uint64], ids=str)
def test_slots_have_any_index_type(write, index_type):
    kv, slots = randn(2, 3, 2, 32), [37, 2, 63]
    caches = write(*kv, kv.dtype, torch.tensor(slots).to(index_type), "auto", torch.tensor(1.0))
    assert_cached(caches, kv, slots)


def test_bad_slots_are_refused(write):
    kv, one = randn(2, 1, 2, 32), torch.tensor(1.0)
    with pytest.raises(ropewalk.Error, match="float32"):
        write(*kv, kv.dtype, torch.tensor([3.0]), "auto", one)
    with pytest.raises(IndexError):
        write(*kv, kv.dtype, torch.tensor([64]), "auto", one)
        ropewalk.check()


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, None], ids=str)
def test_an_fp8_cache_is_bytes_or_has_the_named_format(write, kind, dtype):
    kv, fp8, scale = randn(2, 5, 2, 32), FORMATS[kind], torch.tensor(0.3)
    caches = write(*kv, dtype or fp8, torch.tensor(SLOTS), kind, scale)
    assert_cached(caches, quantised(kv, scale, fp8))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (kind, dtype)
        for kind, fp8 in FORMATS.items()
        for dtype in [*ALL_FP8, torch.float16]
        if dtype != fp8
    ],
    ids=str,
)
def test_a_cache_of_another_format_is_refused(write, kind, dtype):
    with pytest.raises(ropewalk.Error, match=f"has the dtype {dtype}, but the call writes"):
        write(*randn(2, 5, 2, 32), dtype, torch.tensor(SLOTS), kind, torch.tensor(1.0))


@pytest.mark.parametrize("kind", ["nvfp4_ds_mla", "fp8_per_token_head", "fp8_inc"])
def test_a_kind_that_ropewalk_lacks_is_refused(write, kind):
    with pytest.raises(ropewalk.Error, match=f"kv_cache_dtype is '{kind}'"):
        write(*randn(2, 5, 2, 32), torch.uint8, torch.tensor(SLOTS), kind, torch.tensor(1.0))


@pytest.mark.parametrize("shape", [None, (1,), (1, 1)], ids=str)
def test_a_scale_is_a_number_or_one_element_of_any_rank(write, shape):
    kv, scale = randn(2, 5, 2, 32), 0.3 if shape is None else torch.full(shape, 0.3)
    caches = write(*kv, torch.uint8, torch.tensor(SLOTS), "fp8", scale)
    assert_cached(caches, quantised(kv, torch.tensor(0.3)))


@pytest.mark.parametrize("shape", [(2,), (2, 1)], ids=str)
def test_the_flash_write_takes_a_scale_for_each_head_and_narrower_values(device, shape):
    kv, scales = (randn(5, 2, 32), randn(5, 2, 16)), torch.tensor([[0.3], [0.002]])
    caches = flash(*kv, torch.uint8, torch.tensor(SLOTS), "fp8", scales.view(shape))
    assert_cached(caches, [quantised(x, scales) for x in kv])


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(lambda: torch.zeros(2, 1, 16, 6), id="x does not divide the page"),
        pytest.param(lambda: torch.zeros(2, 1, 8, 16).mT, id="heads are not contiguous"),
    ],
)
def test_interleaved_values_need_whole_contiguous_runs(device, values):
    x, values, one = torch.ones(1, 1, 16), values(), torch.tensor(1.0)
    keys = torch.zeros(2, 1, 4, values.shape[3], 4)
    with pytest.raises(ropewalk.Error, match="interleaved_v needs"):
        vllm.reshape_and_cache(x, x, keys, values, torch.tensor([0]), "auto", one, one, True)


@pytest.mark.parametrize("rope_width", [8, 0])
@pytest.mark.parametrize("kind", FORMATS)
def test_skip_scale_divides_by_one(device, kind, rope_width):
    rows, entries = randn(5, 16 + rope_width), torch.zeros(2, 32, 16 + rope_width).byte()
    arguments = rows[:, :16], rows[:, 16:], entries, torch.tensor(SLOTS), kind, torch.tensor(4.0)
    vllm.concat_and_cache_mla(*arguments, skip_scale=True)
    assert_cached([entries.flatten(0, 1)], [quantised(rows, 1, FORMATS[kind])])


def deepseek(latent, k_pe, entry_bytes=656, dtype=torch.uint8, slots=SLOTS):
    """The entries by slot. Each byte was 1 before the write."""
    entries = torch.ones(2, 32, entry_bytes, dtype=torch.uint8)
    arguments = entries.view(dtype), torch.tensor(slots), "fp8_ds_mla", torch.tensor(9.0)
    vllm.concat_and_cache_mla(latent, k_pe, *arguments)
    return entries.flatten(0, 1)


@pytest.mark.parametrize(
    ("largest", "exponent"),
    [(0, -13), (0.05, -13), (0.06, -12), (1, -8), (-446, 0), (448, 0), (450, 1), (57344, 7)],
)
def test_a_deepseek_scale_is_the_next_power_of_two(device, largest, exponent):
    latent = torch.full((1, 512), largest, dtype=torch.bfloat16)
    entry = deepseek(latent, latent[:, :64], slots=[0])[0]
    assert entry[512:528].view(torch.float32).tolist() == [2.0**exponent] * 4
    assert torch.equal(entry[:512], quantised(latent[0], 2.0**exponent))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("stored", [torch.uint8, E4M3], ids=str)
@pytest.mark.parametrize(("rope_width", "entry_bytes"), [(64, 656), (0, 656), (0, 528)])
def test_deepseek_entries(device, dtype, stored, rope_width, entry_bytes):
    groups = (torch.randn(7, 4, 128) * 10 ** torch.empty(7, 4, 1).uniform_(-4, 3)).to(dtype)
    k_pe = randn(7, rope_width, dtype=dtype)
    least = (groups.double().abs().amax(2, keepdim=True) / 448).clamp(min=1e-4)
    scales = (2.0 ** least.log2().ceil()).float()
    key = k_pe if rope_width else k_pe.new_zeros(7, 64)
    fields = quantised(groups, scales), scales, key
    expected = torch.cat([as_bytes(field.flatten(1)) for field in fields], dim=1)[:, :entry_bytes]

    entries = deepseek(groups.flatten(1), k_pe, entry_bytes, stored)
    assert torch.equal(entries - 1, by_slot(expected - 1))


@pytest.mark.parametrize("rope_width", [64, 0])
@pytest.mark.parametrize("other", ALL_FP8[1:], ids=str)
def test_deepseek_entries_of_another_format_are_refused(device, other, rope_width):
    with pytest.raises(ropewalk.Error, match="the call writes float8_e4m3fn"):
        deepseek(randn(5, 512), randn(5, rope_width), dtype=other)


def test_a_short_deepseek_entry_has_no_room_for_a_key(device):
    with pytest.raises(ropewalk.Error, match="656"):
        deepseek(randn(5, 512), randn(5, 64), entry_bytes=528)
