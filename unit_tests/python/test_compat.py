"""In place of SGLang, FlashInfer and ColossalAI. vLLM has files of its own."""

import pytest
import ropewalk
import torch
from expected import quantised, rotated, table
from ropewalk.compat import colossalai, flashinfer, sglang
from torch.testing import assert_close


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float16)


def test_sglang_concats(device):
    nope, rope, k = randn(2, 5, 32)[..., :16], randn(2, 5, 24)[..., 16:], randn(2, 5, 24)
    sglang.concat_mla_k(k, nope, rope[:, :1])
    assert torch.equal(k, torch.cat([nope, rope[:, :1].expand_as(rope)], dim=2))
    assert torch.equal(sglang.concat_mla_absorb_q(nope, rope), torch.cat([nope, rope], dim=2))


def test_sglang_fills_and_returns_the_real_heads_of_a_padded_output(device):
    a, b, padded = randn(3, 2, 16), randn(3, 2, 8), randn(3, 4, 24)
    out, padding = padded[:, :2], padded[:, 2:].clone()
    assert sglang.concat_mla_absorb_q(a, b, out=out) is out
    assert torch.equal(padded, torch.cat([torch.cat([a, b], dim=2), padding], dim=1))


@pytest.mark.parametrize("other", [torch.float8_e5m2, torch.float8_e4m3fnuz])
def test_sglang_copies_no_fp8_into_another_format(device, other):
    part, out = randn(3, 1, 8).to(torch.float8_e4m3fn), torch.zeros(3, 1, 16, dtype=other)
    with pytest.raises((ropewalk.Error, TypeError), match="float8_e"):
        sglang.concat_mla_k(out, part, part)
    with pytest.raises((ropewalk.Error, TypeError), match="float8_e"):
        sglang.concat_mla_absorb_q(part, part, out)
    assert not out.view(torch.uint8).any()


def test_flashinfer_in_and_out_of_place(device):
    qk, positions, rows = randn(3, 48), torch.tensor([1, 8, 4], dtype=torch.int32), table(9, 8)
    before, expected = qk.clone(), rotated(qk.view(3, 3, 16), rows[positions]).view_as(qk)
    outputs = flashinfer.apply_rope_with_cos_sin_cache(positions, qk[:, :32], qk[:, 32:], 16, rows)
    assert_close((torch.cat(outputs, dim=1), qk), (expected, before))
    flashinfer.apply_rope_with_cos_sin_cache_inplace(positions, qk[:, :32], qk[:, 32:], 16, rows)
    assert_close(qk, expected)


@pytest.mark.parametrize("shape", [(9,), (2, 3), (6, 1)])
def test_flashinfer_reads_a_position_for_each_token_of_the_query(device, shape):
    query, key, positions, rows = randn(6, 32), randn(6, 16), torch.randint(9, shape), table(9, 16)
    expected = rotated(key[:, None], rows[positions.flatten()[:6]])[:, 0]
    _, key_out = flashinfer.apply_rope_with_cos_sin_cache(positions, query, key, 16, rows)
    flashinfer.apply_rope_with_cos_sin_cache_inplace(positions, query, key, 16, rows)
    assert_close((key_out, key), (expected, expected))


@pytest.mark.parametrize("shape", [(5,), (3, 6)])
def test_flashinfer_refuses_too_few_positions_and_several_axes(device, shape):
    arguments = torch.randint(9, shape), randn(6, 32), randn(6, 16), 16, table(9, 16)
    with pytest.raises(ropewalk.Error, match="positions"):
        flashinfer.apply_rope_with_cos_sin_cache_inplace(*arguments)


def test_colossalai_fused_leaves_key_alone_and_equals_the_pair(device):
    query, key, value, rows = (
        randn(2, 4, 16),
        randn(2, 2, 16),
        randn(2, 2, 16),
        table(9, 16)[[4, 1]].half(),
    )
    cos, sin = (half.repeat(1, 2) for half in rows.chunk(2, dim=1))
    where = (
        torch.tensor([5, 2], dtype=torch.int32),
        torch.tensor([[0, 2], [1, -1]], dtype=torch.int32),
    )
    fused = torch.zeros(3, 2, 2, 4, 8).half(), torch.zeros(3, 2, 4, 16).half()
    paired, q, k = tuple(cache.clone() for cache in fused), query.clone(), key.clone()

    colossalai.rotary_embedding_and_cache_copy(query, key, value, cos, sin, *fused, *where, False)
    assert torch.equal(key, k)
    colossalai.rotary_embedding(q, k, cos, sin, True)
    colossalai.decode_kv_cache_memcpy(k, value, *paired, *where)
    assert_close((query, *fused), (q, *paired), rtol=0, atol=0)
    assert_close(fused[0][[2, 1], :, :, [0, 1]].flatten(2), rotated(key, rows))
    assert torch.equal(fused[1][[2, 1], :, [0, 1]], value)


def test_colossalai_cuts_cos_and_sin_to_size_each_by_itself(device):
    query, key, rows = randn(2, 4, 16), randn(2, 2, 16), table(9, 16)[4:].half()
    expected = rotated(key, rows[:2])
    colossalai.rotary_embedding(query, key, rows[:2, :8], rows[:, 8:].repeat(1, 2))
    assert_close(key, expected)


def colossalai_caches(key_dtype, value_dtype):
    """Two pages of four slots, for one head of 16."""
    return torch.zeros(2, 1, 1, 4, 16, dtype=key_dtype), torch.zeros(2, 1, 4, 16, dtype=value_dtype)


@pytest.mark.parametrize(
    ("dtype", "fp8"),
    [
        (torch.uint8, torch.float8_e5m2),
        (torch.float8_e5m2, torch.float8_e5m2),
        (torch.float8_e4m3fn, torch.float8_e4m3fn),
    ],
)
def test_colossalai_writes_a_cache_in_its_own_fp8_format(device, dtype, fp8):
    key, value, caches = randn(1, 1, 16), randn(1, 1, 16), colossalai_caches(dtype, dtype)
    colossalai.decode_kv_cache_memcpy(key, value, *caches, torch.tensor([3]), torch.tensor([[1]]))
    for cache, source in zip(caches, (key, value), strict=True):
        assert torch.equal(cache.view(torch.uint8).view(8, 16)[6], quantised(source, 1, fp8)[0, 0])


@pytest.mark.parametrize(
    "other", [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
)
def test_colossalai_writes_no_e5m2_into_values_of_another_format(device, other):
    x, (keys, values) = randn(1, 1, 16), colossalai_caches(torch.uint8, other)
    with pytest.raises(ropewalk.Error, match="the call writes float8_e5m2"):
        colossalai.decode_kv_cache_memcpy(
            x, x, keys, values, torch.tensor([3]), torch.tensor([[1]])
        )
    assert not keys.any() and not values.view(torch.uint8).any()


@pytest.mark.parametrize("index_type", [torch.int32, torch.uint32])
def test_colossalai_caches_nothing_of_a_sequence_of_length_zero(device, index_type):
    query, key, value, rows = randn(2, 2, 16), randn(2, 1, 16), randn(2, 1, 16), table(9, 16)[3:5]
    where = torch.tensor([0, 3]).to(index_type), torch.tensor([[0], [1]]).to(index_type)
    expected_query, expected = rotated(query, rows), torch.zeros(2, 8, 16).half()
    expected[:, 6] = torch.cat([rotated(key, rows)[1], value[1]])

    caches = colossalai_caches(torch.float16, torch.float16)
    angles = rows.chunk(2, dim=1)
    colossalai.rotary_embedding_and_cache_copy(query, key, value, *angles, *caches, *where)
    assert_close(query, expected_query)
    assert_close(torch.stack([cache.view(8, 16) for cache in caches]), expected)
