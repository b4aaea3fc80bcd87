import pytest
import ropewalk as rw
import torch
from expected import quantised, rotated, table
from torch.testing import assert_close

FP8 = torch.float8_e4m3fn


def randn(*shape):
    return torch.randn(*shape, dtype=torch.bfloat16)


def test_norm(device):
    q, weight = torch.randn(3, 2, 24), torch.randn(24)
    expected = torch.rms_norm(q, [24], 1 + weight, 0.1)
    rw.apply_rms_norm(q, None, rw.RmsNorm(weight, 0.1, unit_offset=True))
    assert_close(q, expected)


def test_the_fused_prologue_has_the_bits_of_separate_calls(device):
    qkv, norm, scale = randn(3, 8, 32), rw.RmsNorm(randn(32)), torch.tensor([0.1, 0.02])
    angles = rw.Rope(rw.make_frequencies(32)).angles(torch.tensor([7, 100_000, 2]))
    keys, values = torch.zeros(2, 4, 2, 32, dtype=FP8), torch.zeros(2, 2, 4, 32, dtype=FP8)
    cache = rw.paged_cache(rw.nhd_pages(keys, scale), rw.hnd_pages(values, scale))
    slots = rw.BlockTable(torch.tensor([[1, 0]]), torch.tensor([5]), torch.tensor([0, 3]))

    q, k, v = qkv.clone().split([4, 2, 2], dim=1)
    rw.apply_rms_norm(q, k, norm, norm)
    rw.apply_rope(q, k, angles)
    rw.rope_and_cache(*qkv.split([4, 2, 2], dim=1), angles, cache, slots, q_norm=norm, k_norm=norm)
    assert torch.equal(qkv, torch.cat([q, k, v], dim=1))
    assert torch.equal(
        keys.view(torch.uint8).flatten(0, 1)[[6, 7, 0]], quantised(k, scale[:, None])
    )

    k_back, v_back = torch.empty_like(k), torch.empty_like(v)
    rw.gather_kv_cache(k_back, v_back, cache, slots)
    assert_close(v_back, v, rtol=0.07, atol=1e-3)


def test_the_mla_prologue(device):
    nope, q_rope, kv, rows = randn(2, 3, 16), randn(2, 3, 8), randn(2, 1, 24), table(5, 8)
    q, entries, before = randn(2, 3, 24), torch.zeros(1, 4, 24, dtype=torch.bfloat16), kv.clone()
    angles = rw.table_angles(rows, torch.tensor([4, 1]), pairing="interleaved")
    rw.rope_and_cache_mla(
        q,
        nope,
        q_rope,
        kv[..., 16:],
        kv[..., :16],
        angles,
        rw.mla_cache(entries, 16),
        torch.tensor([3, 0]),
    )
    assert_close(q, torch.cat([nope, rotated(q_rope, rows[[4, 1]], True)], dim=2))
    assert_close(kv, rotated(before, rows[[4, 1]], True, offset=16))
    assert torch.equal(entries[0, [3, 0]], kv[:, 0])


def test_a_concat_into_fp8(device):
    nope, rope, k = randn(2, 3, 16), randn(2, 1, 8), torch.empty(2, 3, 24, dtype=torch.float8_e5m2)
    rw.concat_mla_k(k, nope, rope, k_scale=torch.tensor(0.5))
    assert torch.equal(
        k.view(torch.uint8), quantised(torch.cat([nope, rope.expand(2, 3, 8)], 2), 0.5, k.dtype)
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_operation_compiles_as_a_full_graph(device, dynamic):
    rope, rows = rw.Rope(rw.make_frequencies(16), axis_map=[0, 0, 0, 0, 1, 1, 2, 2]), table(9, 16)

    def layer(x, weight, positions, slots, entries):
        q, k, v = (x * 2).split([2, 1, 1], dim=1)
        cache, whole = rw.mla_cache(entries, 16), x.new_empty(x.shape[0], 2, 32)
        norm, angles = (
            rw.RmsNorm(weight),
            rw.table_angles(rows, positions[0], pairing="interleaved"),
        )
        rope.apply(positions, q, k)
        rw.apply_rms_norm(q, k, norm, norm)
        rw.write_kv_cache(k, v, cache, slots)
        rw.rope_and_cache(q, k, v, angles, cache, slots, q_norm=norm)
        rw.concat_mla_k(whole, q, k, angles)
        rw.concat_mla_q(whole, x[:, :2], q + whole[..., 16:])
        rw.rope_and_cache_mla(whole, q, x[:, :2] + whole[..., 16:], k, v, angles, cache, slots)
        rw.gather_kv_cache(k, v, cache, slots.flip(0))
        return whole + 1, k + v

    arguments = (
        torch.randn(3, 4, 16),
        torch.randn(16),
        torch.randint(9, (3, 3)),
        torch.tensor([2, 0, 3]),
    )
    direct, traced = torch.zeros(1, 4, 32), torch.zeros(1, 4, 32)
    torch._dynamo.reset()
    assert_close(
        torch.compile(layer, fullgraph=True, dynamic=dynamic)(*arguments, traced),
        layer(*arguments, direct),
    )
    assert_close(traced, direct)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("fnuz", [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz])
def test_every_16_bit_value_becomes_the_fnuz_of_pytorch(device, dtype, fnuz):
    k = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).view(1, 512, 128)
    keys, values = torch.zeros(2, 1, 1, 512, 128, dtype=fnuz)
    cache = rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values))
    rw.write_kv_cache(k, k, cache, torch.tensor([0]))
    largest = torch.finfo(fnuz).max
    expected = k.float().clamp(-largest, largest).to(fnuz)
    assert torch.equal(keys[0].view(torch.uint8), expected.view(torch.uint8))
