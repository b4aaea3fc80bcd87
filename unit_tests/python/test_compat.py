import pytest
import torch
from expected import quantised, rotated, table
from ropewalk.compat import colossalai, flashinfer, sglang, vllm
from torch.testing import assert_close


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float16)


@pytest.mark.parametrize("is_neox", [True, False])
@pytest.mark.parametrize(
    ("tokens", "heads"),
    [((6,), (48,)), ((6,), (3, 16)), ((2, 3), (48,)), ((2, 3), (3, 16)), ((0,), (48,))],
)
def test_vllm_rotary_embedding(device, is_neox, tokens, heads):
    query, positions, rows = randn(*tokens, *heads), torch.randint(9, tokens), table(9, 8).half()
    key, count = query.clone(), positions.numel()
    expected = rotated(query.view(count, 3, 16), rows[positions.flatten()], not is_neox).view_as(
        query
    )
    vllm.rotary_embedding(positions, query, key, 16, rows, is_neox)
    assert_close((query, key), (expected, expected))


def test_vllm_offset_and_inverse_without_a_key(device):
    query, positions, rows = randn(2, 1, 16), torch.tensor([3, 5]), table(9, 8)
    expected = rotated(query, rows[positions] * torch.tensor([1] * 4 + [-1] * 4), offset=8)
    vllm.rotary_embedding(positions, query, None, 16, rows, True, 8, True)
    assert_close(query, expected)


def test_vllm_batched_rotary_embedding(device):
    query, key, rows = randn(1, 2, 16), randn(1, 2, 16), table(9, 16)
    expected = rotated(key.view(2, 1, 16), rows[[1, 7]]).view_as(key)
    vllm.batched_rotary_embedding(
        torch.tensor([[1, 2]]), query, key, 16, rows, True, 16, torch.tensor([0, 5])
    )
    assert_close(key, expected)


@pytest.mark.parametrize("kind", ["auto", "fp8", "fp8_e5m2"])
def test_vllm_cache_writes(device, kind):
    key, value, slots, scale = (
        randn(3, 2, 32),
        randn(3, 2, 32),
        torch.tensor([5, -1]),
        torch.tensor(0.3),
    )
    dtype, x = (key.dtype, 8) if kind == "auto" else (torch.uint8, 16)
    fp8 = torch.float8_e5m2 if kind == "fp8_e5m2" else torch.float8_e4m3fn
    expected = torch.zeros(2, 2, 4, 2, 32, dtype=dtype)
    expected[:, 1, 1] = torch.stack(
        [y[0] if kind == "auto" else quantised(y[0], scale, fp8) for y in (key, value)]
    )

    flash = torch.zeros_like(expected)
    vllm.reshape_and_cache_flash(key, value, *flash, slots, kind, scale, scale)
    assert torch.equal(flash, expected)

    keys, values = (
        torch.zeros(2, 2, 32 // x, 4, x, dtype=dtype),
        torch.zeros(2, 2, 32, 4, dtype=dtype),
    )
    vllm.reshape_and_cache(key, value, keys, values, slots, kind, scale, scale)
    assert torch.equal(torch.stack([keys.movedim(3, 1).flatten(3), values.movedim(3, 1)]), expected)

    entries = torch.zeros(2, 4, 64, dtype=dtype)
    vllm.concat_and_cache_mla(key[:, 0], value[:, 0], entries, slots, kind, scale)
    assert torch.equal(entries, torch.cat([*expected[:, :, :, 0]], dim=2))


def test_vllm_deepseek_entry(device):
    latent, k_pe, entries = randn(1, 512), randn(1, 64), torch.zeros(1, 2, 656, dtype=torch.uint8)
    vllm.concat_and_cache_mla(
        latent, k_pe, entries, torch.tensor([1]), "fp8_ds_mla", torch.tensor(9.0)
    )
    scales = entries[0, 1, 512:528].view(torch.float32)
    assert_close(scales, latent.view(4, 128).abs().amax(1).float() / 448)
    assert torch.equal(
        entries[0, 1, :512], quantised(latent.view(4, 128), scales[:, None]).flatten()
    )
    assert torch.equal(entries[0, 1, 528:].view(torch.float16), k_pe[0])


def test_sglang_concats(device):
    nope, rope, k = randn(2, 5, 32)[..., :16], randn(2, 5, 24)[..., 16:], randn(2, 5, 24)
    sglang.concat_mla_k(k, nope, rope[:, :1])
    assert torch.equal(k, torch.cat([nope, rope[:, :1].expand_as(rope)], dim=2))
    assert torch.equal(sglang.concat_mla_absorb_q(nope, rope), torch.cat([nope, rope], dim=2))


def test_flashinfer_in_and_out_of_place(device):
    qk, positions, rows = randn(3, 48), torch.tensor([1, 8, 4], dtype=torch.int32), table(9, 8)
    before, expected = qk.clone(), rotated(qk.view(3, 3, 16), rows[positions]).view_as(qk)
    outputs = flashinfer.apply_rope_with_cos_sin_cache(positions, qk[:, :32], qk[:, 32:], 16, rows)
    assert_close((torch.cat(outputs, dim=1), qk), (expected, before))
    flashinfer.apply_rope_with_cos_sin_cache_inplace(positions, qk[:, :32], qk[:, 32:], 16, rows)
    assert_close(qk, expected)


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
