import pytest
import ropewalk as rw
import torch
from torch.testing import assert_close

YARN = {
    "model_type": "llama",
    "head_dim": 64,
    "max_position_embeddings": 4096,
    "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024},
}


def test_known_bits(device):
    keys = torch.tensor([0x348A, 0xBBAC], dtype=torch.uint16).view(torch.float16).view(1, 1, 1, 2)
    angles = rw.Rope([1.0]).angles(torch.tensor([-2]))
    rw.shift_keys(angles, rw.paged_cache(rw.nhd_pages(keys)), torch.tensor([0]))
    assert keys.view(torch.uint16).flatten().tolist() == [0xBBEC, 0x3084]


def test_a_shifted_key_is_that_of_its_new_position_even_under_yarn(device):
    rope, slots = rw.Rope.from_config(YARN), torch.tensor([5, 0, 2])
    old, new = torch.tensor([2_000_000, 7, 40]), torch.tensor([3, 900, 40])
    q, k, v = torch.randn(3, 3, 2, 64)
    found, expected = torch.zeros(2, 2, 2, 4, 2, 64)
    for storage, positions in ((expected, new), (found, old)):
        cache = rw.paged_cache(*map(rw.nhd_pages, storage))
        rw.rope_and_cache(q, k, v, rope.angles(positions), cache, slots, store_k=False)
    rw.shift_keys(rope.angles(new - old), cache, slots)
    assert rope.magnitude > 1.1
    assert_close(found, expected, atol=1e-5, rtol=0)


def test_quantised_keys_are_gathered_in_float32_rotated_and_written(device):
    rope, slots = rw.Rope(rw.make_frequencies(64, 1e4)), torch.arange(4)
    found, k = torch.zeros(1, 4, 68, dtype=torch.uint8), torch.randn(4, 1, 128)
    cache = rw.entry_cache(found, rw.formats.deepseek_indexer_fp4)
    rw.write_kv_cache(k, None, cache, slots)
    expected, distances = found.clone(), torch.tensor([1, 30, 500, 7000])
    rw.gather_kv_cache(k, None, cache, slots)
    rope.apply(distances, k)
    rw.write_kv_cache(k, None, rw.entry_cache(expected, rw.formats.deepseek_indexer_fp4), slots)
    rw.shift_keys(rope.angles(distances), cache, slots)
    assert torch.equal(found, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_deepseeks_keys_have_the_type_that_the_cache_names(device, dtype):
    rope, slots = rw.Rope(rw.make_frequencies(64, 1e4)), torch.tensor([0])
    entries, k = torch.zeros(1, 1, 656, dtype=torch.uint8), torch.randn(1, 1, 64, dtype=dtype)
    cache = rw.deepseek_fp8_cache(entries, key_dtype=dtype)
    rw.write_kv_cache(k, torch.randn(1, 1, 512, dtype=dtype), cache, slots)
    rw.shift_keys(rope.angles(slots + 3), cache, slots)
    rope.apply(slots + 3, k)
    assert torch.equal(entries[..., 528:].view(dtype), k)


def test_deepseeks_keys_are_never_taken_for_the_other_type(device):
    entries, slots = torch.zeros(1, 1, 656, dtype=torch.uint8), torch.tensor([0])
    for named, dtype in ({}, torch.float16), ({"key_dtype": "float16"}, torch.bfloat16):
        k, latent = torch.ones(1, 1, 64, dtype=dtype), torch.ones(1, 1, 512, dtype=dtype)
        for call in rw.write_kv_cache, rw.gather_kv_cache:
            with pytest.raises(rw.Error, match=r"deepseek_fp8_cache\(entries, key_dtype="):
                call(k, latent, rw.deepseek_fp8_cache(entries, **named), slots)
    with pytest.raises(rw.Error, match="key_dtype is float32"):
        rw.deepseek_fp8_cache(entries, key_dtype=torch.float32)


def test_float32_keys_in_x_packed_pages_stay_in_their_slots(device):
    keys = torch.arange(128.0).view(1, 1, 16, 2, 4)
    old, zero = keys.clone(), torch.tensor([0])
    angles = rw.Rope(rw.make_frequencies(64)).angles(zero)
    rw.shift_keys(angles, rw.paged_cache(rw.x_packed_pages(keys)), zero)
    assert torch.equal(keys, old)


def test_mistakes_are_refused():
    rope, keys, slots = rw.Rope([1.0]), torch.ones(1, 1, 1, 2), torch.tensor([0])
    cache = rw.paged_cache(rw.nhd_pages(keys))
    with pytest.raises(rw.Error, match="need to be computed"):
        rw.shift_keys(rw.table_angles(rope.table(4), slots), cache, slots)
    with pytest.raises(IndexError, match="2147483648"):
        rw.shift_keys(rope.angles(slots + 2**31), cache, slots)
    assert (keys == 1).all()
