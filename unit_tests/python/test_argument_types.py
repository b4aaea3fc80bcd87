"""Arguments of another type than the usual one give the usual one's result."""

import numpy as np
import pytest
import ropewalk as rw
import torch
from calls import CALLS, FP8, ROPE, changed, tensors
from expected import quantised, rotated, table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

INDEXING_CALLS = [call for call in CALLS if str(call) not in ("normalise", "concat_q")]


def fp8(*shape):
    return torch.zeros(shape).to(FP8)


def use_every_scale(x, a, b):
    """The bytes of each place that takes a scale. x is [2, 1, 8]."""
    indices, norm = torch.arange(2, device=x.device), rw.RmsNorm()
    angles, k = ROPE.angles(indices), x.clone()
    rows, wholes = [fp8(2, 1, 8) for _ in range(5)], [fp8(2, 1, 16) for _ in range(3)]
    pages = fp8(1, 2, 1, 8), fp8(1, 1, 2, 8), fp8(1, 1, 2, 2, 4), fp8(1, 1, 8, 2), fp8(1, 2, 16)
    plain = rw.paged_cache(rw.nhd_pages(pages[0], a), rw.hnd_pages(pages[1], b))
    packed = rw.paged_cache(rw.x_packed_pages(pages[2], a), rw.transposed_pages(pages[3], b))
    mla, gathered = rw.mla_cache(pages[4], 8, a), [torch.zeros_like(x) for _ in range(2)]
    rw.apply_rope(x, k, angles, q_out=rows[0], k_out=rows[1], q_scale=a, k_scale=b)
    rw.apply_rms_norm(x, k, norm, norm, q_out=rows[2], k_out=rows[3], q_scale=a, k_scale=b)
    rw.rope_and_cache(x, k, x, angles, plain, indices, q_out=rows[4], q_scale=b)
    rw.write_kv_cache(x, k, packed, indices)
    rw.gather_kv_cache(*gathered, packed, indices)
    rw.concat_mla_k(wholes[0], x, k, k_scale=a)
    rw.concat_mla_q(wholes[1], x, k, q_scale=b)
    rw.rope_and_cache_mla(wholes[2], x, x, k, x, angles, mla, indices, q_scale=b)
    return [result.view(torch.uint8) for result in (*rows, *wholes, *pages, *gathered)]


def require_same_as_tensors(function, x, a, b):
    expected = use_every_scale(x, torch.tensor(float(a)), torch.tensor(float(b)))
    assert_close(function(x, a, b), expected, rtol=0, atol=0)


@pytest.mark.parametrize("number", [0.3, 3, np.float32(0.3), np.float64(0.3), np.int64(3)])
def test_a_scale_may_be_a_number(device, number):
    require_same_as_tensors(use_every_scale, torch.randn(2, 1, 8), number, 0.07)


def test_the_compiler_follows_a_number_that_changes(device):
    torch._dynamo.reset()
    compiled = torch.compile(use_every_scale, backend="aot_eager", fullgraph=True)
    for a, b in [(0.3, 2), (0.7, 3), (0.1, torch.tensor(0.6))]:
        require_same_as_tensors(compiled, torch.randn(2, 1, 8), a, b)


def test_a_tracer_keeps_a_number():
    traced = make_fx(lambda x: use_every_scale(x, 0.3, np.float32(2)))(torch.ones(2, 1, 8))
    require_same_as_tensors(lambda x, *_: traced(x), torch.randn(2, 1, 8), 0.3, 2)


@pytest.mark.parametrize(
    ("scale", "error", "words"),
    [
        *[(x, rw.Error, "finite and not 0") for x in (0, 1e-60, 1e60, float("nan"))],
        (10**400, TypeError, "an array or a number"),
        ("1", TypeError, "the scale is a str"),
    ],
    ids=["0", "tiny", "huge", "nan", "beyond a double", "text"],
)
def test_a_bad_scale_is_refused(scale, error, words):
    with pytest.raises(error, match=words):
        use_every_scale(torch.ones(2, 1, 8), scale, 1.0)


@pytest.mark.parametrize("call", INDEXING_CALLS, ids=str)
@pytest.mark.parametrize("dtype", [torch.uint32, torch.uint64])
def test_indices_may_be_unsigned(device, call, dtype):
    arguments = {
        name: x if x.is_floating_point() else x.to(dtype) for name, x in call.arguments().items()
    }
    call.function(**arguments)
    assert not changed(arguments, call.results())


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_numpy_indices_may_be_unsigned_and_are_never_negative(dtype):
    q, entries = tensors()["q"].numpy(), np.zeros((1, 4, 16), np.float32)
    expected = rotated(torch.from_numpy(q), table(10, 8)[[1, 5, 9]])
    ROPE.apply(np.array([1, 5, 9], dtype), q)
    assert_close(torch.from_numpy(q), expected)
    slots = np.array([0, 1, np.iinfo(dtype).max], dtype)
    with pytest.raises(IndexError, match="token 2"):
        rw.write_kv_cache(q[:, :1], q[:, 1:], rw.mla_cache(entries, 8), slots)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_float32_goes_into_a_16_bit_cache_and_back(device, dtype):
    (k, v), pages = torch.randn(2, 3, 2, 8), torch.zeros(2, 1, 4, 2, 8, dtype=dtype)
    cache, slots = rw.paged_cache(*map(rw.nhd_pages, pages)), torch.tensor([3, 0, 1])
    expected, gathered = torch.stack([k, v]).to(dtype), torch.zeros(2, 3, 2, 8)
    rw.write_kv_cache(k, v, cache, slots)
    rw.gather_kv_cache(*gathered, cache, slots)
    assert torch.equal(pages[:, 0, slots], expected)
    assert torch.equal(gathered, expected.float())


@pytest.mark.parametrize("dtypes", [(torch.half, torch.bfloat16), (torch.bfloat16, torch.half)])
def test_a_table_may_have_the_other_16_bit_type(device, dtypes):
    q, rows = torch.randn(3, 2, 8).to(dtypes[0]), table(10, 8).to(dtypes[1])
    positions = torch.tensor([1, 5, 9])
    expected = rotated(q, rows[positions])
    rw.apply_rope(q, None, rw.table_angles(rows, positions))
    assert_close(q, expected)


@pytest.mark.parametrize("power_of_two", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_deepseeks_entry(device, dtype, power_of_two):
    latent, k_rope = torch.randn(1, 1, 512).to(dtype), torch.randn(1, 1, 64).to(dtype)
    entries = torch.zeros(1, 1, 656, dtype=torch.uint8)
    key_type = torch.bfloat16 if dtype == torch.float32 else dtype
    scales = {} if power_of_two else {"power_of_two_scales": False}
    cache = rw.deepseek_fp8_cache(entries, key_dtype=key_type, **scales)
    rw.write_kv_cache(k_rope, latent, cache, torch.tensor([0]))

    values, scales, key = entries.flatten().split([512, 16, 128])
    groups, scales = latent.view(4, 128), scales.view(torch.float32)
    least = groups.abs().amax(1).float() / 448
    assert_close(scales, least.log2().ceil().exp2() if power_of_two else least)
    assert torch.equal(values, quantised(groups, scales[:, None]).flatten())
    assert torch.equal(key.view(key_type), k_rope.flatten().to(key_type))


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"])
def test_deepseeks_entry_refuses_another_fp8_format(name):
    with pytest.raises(rw.Error, match=f"{name}, but an entry holds e4m3"):
        rw.deepseek_fp8_cache(torch.zeros(1, 1, 656, dtype=getattr(torch, name)))
