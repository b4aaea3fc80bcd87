"""Batches in Python. The C++ tests cover their layouts."""

import numpy as np
import pytest
import ropewalk as rw
import torch

ROPE = rw.Rope(rw.make_frequencies(8))
POSITIONS = {"each": (2, 3), "one row": (1, 3), "shared": (3,)}


@pytest.mark.parametrize("shape", POSITIONS.values(), ids=POSITIONS)
@pytest.mark.parametrize("order", ["bshd", "bhsd"])
def test_a_fused_call_on_a_batch_is_that_on_its_tokens(device, order, shape):
    positions, slots = torch.randint(50, shape), torch.randperm(6)
    tokens = torch.randn(3, 6, 3, 8)  # As many heads as tokens in a sequence.
    batch = (
        tokens.view(3, 2, 3, 3, 8)
        .transpose(2, 3 if order == "bhsd" else 2)
        .clone(memory_format=torch.contiguous_format)
    )
    pages = torch.zeros(2, 2, 1, 6, 3, 8)
    first, second = (rw.paged_cache(*map(rw.nhd_pages, both)) for both in pages)
    rw.rope_and_cache(*tokens, ROPE.angles(positions.expand(2, 3).flatten()), first, slots)
    rw.rope_and_cache(*batch, ROPE.angles(positions), second, slots, order=order)
    assert torch.equal(pages[1], pages[0])
    assert torch.equal(batch.transpose(2, 3 if order == "bhsd" else 2).flatten(1, 2), tokens)


def test_numpy_sequences_may_run_backwards():
    x, positions = np.random.default_rng(0).random((2, 2, 3, 8)), np.arange(6).reshape(2, 3)
    y = x.copy()
    ROPE.apply(positions, x, order="bhsd")
    ROPE.apply(positions[::-1, ::-1], y[::-1, :, ::-1], order="bhsd")
    assert np.array_equal(x, y)
    assert not np.array_equal(x, np.random.default_rng(0).random((2, 2, 3, 8)))


def test_a_compiled_call_keeps_the_order():
    x = torch.randn(2, 3, 3, 8)
    y = x.clone()
    ROPE.apply(torch.arange(3), x, order="bhsd")
    torch.compile(ROPE.apply, fullgraph=True, backend="aot_eager")(torch.arange(3), y, order="bhsd")
    assert torch.equal(x, y)


@pytest.mark.parametrize(
    ("shape", "order", "words"),
    [
        ((2, 3, 3, 8), None, "q has rank 4; .* order='bshd' or order='bhsd'"),
        ((3, 3, 8), "bshd", "q has rank 3; with an order it needs rank 4"),
        ((2, 3, 3, 8), "sbhd", "order is 'sbhd'"),
        ((2, 3, 4, 8), "bhsd", "positions has 3 tokens in a sequence; it needs 4"),
    ],
)
def test_an_order_is_never_guessed(shape, order, words):
    with pytest.raises(rw.Error, match=words):
        ROPE.apply(torch.arange(3), torch.ones(shape), order=order)
