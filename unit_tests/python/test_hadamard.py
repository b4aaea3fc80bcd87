"""The Hadamard transform, and a q that chooses its scales."""

import pytest
import ropewalk as rw
import torch
from ropewalk import formats
from torch.testing import assert_close

ROPE = rw.Rope(rw.make_frequencies(64))


def sylvester(block):
    matrix = torch.ones(1, 1, dtype=torch.float64)
    while len(matrix) < block:
        matrix = torch.kron(matrix.new_tensor([[1, 1], [1, -1]]), matrix)
    return matrix / block**0.5


def plain_cache(keys, values):
    return rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values))


@pytest.mark.parametrize("block", [2, 32, 512])
def test_it_is_sylvesters_matrix(device, block):
    x = torch.randn(3, 2, 1024, dtype=torch.float64)
    expected = (x.view(-1, block) @ sylvester(block)).view_as(x)
    rw.apply_hadamard(x, block)
    assert_close(x, expected)


def test_a_finite_value_stays_finite_in_float16(device):
    x = torch.full((1, 1, 16), 60000.0).half()
    rw.apply_hadamard(x, 16)
    assert x.flatten().tolist() == [65504] + [0] * 15


def test_attention_and_gathers_do_not_change(device):
    def attention_and_gathered(*blocks):
        (q, k, v), (keys, values) = qkv.clone(), torch.zeros(2, 1, 5, 2, 128)
        cache = rw.with_hadamard(plain_cache(keys, values), *blocks)
        rw.rope_and_cache(q, k, v, ROPE.angles(slots), cache, slots)
        rw.shift_keys(ROPE.angles(-slots // 2), cache, slots)
        out = torch.einsum("ths,shd->thd", torch.einsum("thd,shd->ths", q, keys[0]), values[0])
        if blocks[1]:
            rw.apply_hadamard(out, blocks[1])
        rw.gather_kv_cache(k, v, cache, slots)
        return out, k, v

    qkv, slots = torch.randn(3, 5, 2, 128), torch.arange(5)
    assert_close(attention_and_gathered(128, 32), attention_and_gathered(0, 0), atol=2e-4, rtol=0)


@pytest.mark.parametrize("order", [None, "bhsd"])
def test_the_indexers_q_stores_its_weights_times_its_scales(device, order):
    q, weights = torch.randn(6, 4, 128).bfloat16(), torch.randn(6, 4, 1).bfloat16()
    positions, y = torch.arange(6), q.clone()
    rw.apply_rope(y, None, ROPE.angles(positions), hadamard=128)
    scale = (y.float().abs().amax(2, keepdim=True).clamp(min=1e-4) / 448).log2().ceil().exp2()

    def ordered(x):
        return x.unflatten(0, (2, 3)).transpose(1, 2) if order else x

    elements, stored = torch.empty(6, 4, 128, dtype=torch.float8_e4m3fn), torch.empty(6, 4, 1)
    format, multiplier = formats.deepseek_indexer.groups, 128**-0.5 * 4**-0.5
    out = rw.quantised(ordered(elements), ordered(stored), format, ordered(weights), multiplier)
    angles = ROPE.angles(positions.view(2, 3) if order else positions)
    rw.apply_rope(ordered(q), None, angles, hadamard=128, q_out=out, order=order)
    assert torch.equal(elements.float(), (y / scale).to(elements.dtype).float())
    assert_close(stored, weights * scale * multiplier, atol=0, rtol=3e-7)


X, BYTES, SCALES = torch.ones(2, 3, 64), torch.zeros(2, 3, 64, dtype=torch.uint8), torch.ones(2, 3)
CACHE, SLOTS = plain_cache(*torch.ones(2, 1, 2, 3, 64)), torch.arange(2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rw.apply_hadamard(X, 48), "block is 48; it needs a power of two"),
        (lambda: rw.apply_hadamard(X, 128), "to divide a head's 64"),
        (lambda: rw.write_kv_cache(X, X, rw.with_hadamard(CACHE, 64, 3), SLOTS), "block is 3"),
        (lambda: rw.with_hadamard(rw.with_hadamard(CACHE, 64), 64), "transform already"),
        (
            lambda: rw.nhd_pages(rw.quantised(BYTES, SCALES, formats.vllm_fp8, SCALES)),
            "only an out",
        ),
        (
            lambda: rw.apply_hadamard(X, 2, x_out=rw.quantised(BYTES, SCALES.T, formats.vllm_fp8)),
            "the scales are for 3 tokens",
        ),
        (lambda: rw.sum_squares(X, None, SCALES), "q_sums has rank 2"),
        (lambda: rw.sum_squares(X, X, SCALES[:, 0]), "k and k_sums need each other"),
        (
            lambda: rw.apply_rope(X, None, ROPE.angles(SLOTS), v=BYTES),
            "v and v_out need each other",
        ),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(call, words):
    with pytest.raises(rw.Error, match=words):
        call()
    assert (X == 1).all() and (SCALES == 1).all() and not BYTES.any()
