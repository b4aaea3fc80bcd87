"""Configs that are easy to misread, and what a Rope from a config takes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import ropewalk as rw
import torch
from expected import LLAMA, rotated, table
from torch.testing import assert_close

# Each has the model's own `output` for one head, or else words of the `refusal` that it must get.
CASES = json.loads(Path(__file__).with_name("config_cases.json").read_text())
PIXTRAL = {"model_type": "pixtral", "hidden_size": 256, "num_attention_heads": 2}
SMOLLM3 = {"model_type": "smollm3", "head_dim": 32, "no_rope_layers": [1, 0]}


def rotate_case(case):
    rope = rw.Rope.from_config(case["config"], **case["options"])
    positions = torch.tensor(case["positions"])
    q = torch.tensor(case["input"]).repeat(positions.shape[-1], 1, 1)
    rope.apply(positions, q[..., -case["config"].get("qk_rope_head_dim", 0) :])
    return q[:, 0]


@pytest.mark.parametrize("name", CASES)
def test_a_config_is_read_as_its_model_does_or_refused(device, name):
    case = CASES[name]
    if "refusal" in case:
        with pytest.raises(rw.Error, match=case["refusal"]):
            rotate_case(case)
    else:
        assert_close(rotate_case(case), torch.tensor(case["output"]), atol=2e-4, rtol=0)


def any_bits(dtype, *shape):
    """Among them are NaNs of all kinds, infinities and both zeros."""
    x = torch.randint(256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype)
    x[..., :3] = torch.tensor([-0.0, torch.inf, torch.nan], dtype=dtype)
    return x


def assert_same_bits(found, expected):
    assert torch.equal(found.view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("from_table", [False, True])
def test_a_layer_without_rope_keeps_every_bit_in_every_call(device, dtype, from_table):
    rope, positions = rw.Rope.from_config(SMOLLM3, layer=1), torch.tensor([5, 1, 8])
    assert (rope.rotates, rope.rotary_dim, rope.head_size) == (False, 0, 32)
    angles = rope.angles(positions)
    if from_table:
        angles = rw.table_angles(torch.tensor(rope.table(9)), positions)
    qkv, slots = any_bits(dtype, 3, 4, 32), torch.tensor([2, 0, 1])
    before, (q, k, v) = qkv.clone(), qkv.split([2, 1, 1], dim=1)
    nope = any_bits(dtype, 3, 2, 32)

    rope.apply(positions, q, k)
    rw.apply_rope(q, k, angles, q_out=(out := torch.zeros_like(q)))
    assert_same_bits(out, q)
    rw.concat_mla_k(whole := qkv.new_zeros(3, 2, 64), nope, k, angles)
    assert_same_bits(whole, torch.cat([nope, k.expand(3, 2, 32)], dim=2))
    rw.concat_mla_q(whole, nope, q, angles)
    assert_same_bits(whole, torch.cat([nope, q], dim=2))

    keys, values = qkv.new_zeros(2, 1, 3, 1, 32)
    cache = rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values))
    rw.rope_and_cache(q, k, v, angles, cache, slots)
    assert_same_bits(keys[0, slots], k)
    assert_same_bits(values[0, slots], v)

    entries = qkv.new_zeros(1, 3, 64)
    rw.rope_and_cache_mla(whole.zero_(), nope, q, k, v, angles, rw.mla_cache(entries, 32), slots)
    assert_same_bits(whole, torch.cat([nope, q], dim=2))
    assert_same_bits(entries[0, slots], torch.cat([v, k], dim=2)[:, 0])
    assert_same_bits(qkv, before)


def test_a_layer_that_rotates_says_so():
    rope, q = rw.Rope.from_config(SMOLLM3, layer=np.int64(0)), torch.randn(1, 2, 32)
    expected = rotated(q, table(4, 32, base=2e6)[[3]])
    rope.apply(torch.tensor([3]), q)
    assert rope.rotates
    assert_close(q, expected)


@pytest.mark.parametrize(
    ("layer", "error", "words"),
    [
        (2, rw.Error, "layer is 2; it needs to be from 0 to 1"),
        (2**70, rw.Error, "needs to fit in 64 bits"),
        ("full_attention", TypeError, "layer is a str"),
    ],
)
def test_a_bad_layer_is_named(layer, error, words):
    with pytest.raises(error, match=words):
        rw.Rope.from_config(SMOLLM3, layer=layer)


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        ({"model_type": "qwen2_vl", "head_dim": 128}, (4, 5)),
        ({"model_type": "qwen2_vl", "head_dim": 128}, (2, 5)),
        (PIXTRAL, (3, 5)),
        (PIXTRAL, (5,)),
    ],
)
def test_positions_need_a_row_for_each_axis(config, shape):
    with pytest.raises(rw.Error, match=r"positions has \d axes; this model's have"):
        rw.Rope.from_config(config).apply(
            torch.zeros(shape, dtype=torch.long), torch.ones(5, 1, 128)
        )


def test_float32_factors_give_offsets_that_agree_with_the_table():
    rope = rw.Rope([1.0], linear_factors=np.array([1.1, 1], "f4"))
    rows, second = rope.table(1000), rope.row_offsets(1000)[1]
    assert np.array_equal(rows[second:], rw.Rope([1.0]).table(1000))


def test_an_error_may_quote_bytes_that_are_not_text(tmp_path):
    with pytest.raises(rw.Error, match=r"caf\\xe9: cannot read the file"):
        rw.Rope.from_config(tmp_path / os.fsdecode(b"caf\xe9"))
    for padding in ("", "a", "ab"):
        with pytest.raises(rw.Error, match="pairing is not known"):
            rw.Rope.from_config(LLAMA | {"model_type": padding + "\u6a21" * 100})


def test_there_and_back_gains_the_square_of_the_magnitude_as_the_help_says():
    rope, positions = rw.Rope(rw.make_frequencies(8), magnitude=1.25), torch.tensor([1, 40])
    q = torch.randn(2, 3, 8)
    expected = 1.25**2 * q
    rope.apply(positions, q)
    rw.apply_rope(q, None, rope.angles(positions, inverse=True))
    assert_close(q, expected)
    assert "square of the magnitude" in rw.Rope.angles.__doc__
