"""Padding, bad cu_seqlens, and the mistakes that only check_slots can see."""

import numpy as np
import pytest
import ropewalk as rw
import torch
from calls import ROPE


def empty_cache():
    """4 pages of 4 slots. The tensor is indexed by slot."""
    entries = torch.zeros(4, 4, 16)
    return rw.mla_cache(entries, 8), entries.view(16, 16)


def slots_of(*lists):
    arrays = [torch.tensor(values) for values in lists]
    return arrays[0] if len(arrays) == 1 else rw.BlockTable(*arrays)


def test_a_sequence_of_length_0_is_padding(device):
    (cache, by_slot), k = empty_cache(), torch.randn(3, 1, 8)
    rw.write_kv_cache(k, k, cache, slots_of([[1], [-1], [3]], [3, 0, 1]))
    rw.check()
    expected = torch.zeros(16, 16)
    expected[[6, 12]] = k[[0, 2], 0].repeat(1, 2)
    assert torch.equal(by_slot, expected)


def test_page_lists_into_a_cache_of_keys_alone(device):
    keys, k = torch.zeros(8, 16, 1, 8), torch.randn(3, 1, 8)
    cache = rw.paged_cache(rw.nhd_pages(keys))
    lists = rw.PageLists(*map(torch.tensor, ([0, 2], [7, 3], [4], [0, 3])))
    rw.rope_and_cache(k.clone(), k, None, ROPE.angles(torch.arange(3)), cache, lists)
    found = torch.zeros_like(k)
    rw.gather_kv_cache(found, None, cache, lists)
    rw.check()
    assert torch.equal(keys.view(128, 1, 8)[49:52], k)
    assert torch.equal(found, k)


def test_copy_pages(device):
    entries = torch.randn(4, 4, 16)
    expected, cache = entries[[0, 0, 2, 2]], rw.mla_cache(entries, 8)
    rw.copy_pages(cache, torch.tensor([0, 2]), torch.tensor([1, 3]))
    with pytest.raises(IndexError, match=r"writes page [02]"):
        rw.copy_pages(cache, torch.tensor([0, 2]), torch.tensor([2, 0]))
        rw.check()
    assert torch.equal(entries, expected)


def test_a_cache_has_values_exactly_if_the_call_has_v():
    pages, k, slots = rw.nhd_pages(torch.zeros(1, 4, 1, 8)), torch.ones(1, 1, 8), torch.tensor([0])
    with pytest.raises(rw.Error, match="holds keys alone"):
        rw.write_kv_cache(k, k, rw.paged_cache(pages), slots)
    with pytest.raises(TypeError, match="v is None"):
        rw.write_kv_cache(k, None, empty_cache()[0], slots)


@pytest.mark.parametrize("use", ["positions", "slots"])
def test_falling_cu_seqlens_are_a_bad_index(device, use):
    bounds, k = [0, 3, 5, 2], torch.ones(10, 1, 8)
    with pytest.raises(IndexError, match="cu_seqlens"):
        if use == "positions":
            ROPE.apply(rw.RaggedPositions(torch.tensor(bounds), torch.tensor([0, 0, 0])), k)
        else:
            rw.write_kv_cache(k, k, empty_cache()[0], slots_of([[0], [1], [2]], [4] * 3, bounds))
        rw.check()


@pytest.mark.parametrize("lists", [[[4, 5]], [[[1]], [2], [0, 2]]], ids=["mapping", "table"])
def test_tokens_that_no_slot_covers_need_to_be_called_padding(device, lists):
    (cache, by_slot), k = empty_cache(), torch.randn(4, 1, 8)
    with pytest.raises(rw.Error, match=r"say so with padded\(\)"):
        rw.write_kv_cache(k, k, cache, slots_of(*lists))
        rw.check()
    rw.write_kv_cache(k, k, cache, rw.padded(slots_of(*lists)))
    rw.check_slots(4, cache, rw.padded(slots_of(*lists)))
    assert torch.equal(by_slot[4:6, :8], k[:2, 0])
    assert by_slot.count_nonzero() == 32


def test_a_prefill_needs_its_cu_seqlens(device):
    k = torch.ones(4, 1, 8)
    with pytest.raises(rw.Error, match="a prefill needs cu_seqlens"):
        rw.write_kv_cache(k, k, empty_cache()[0], slots_of([[0]], [4]))


@pytest.mark.parametrize(
    ("shape", "bounds"), [((4,), [0, 4, 8]), ((4,), [2, 4]), ((4,), [0, 3]), ((2, 4), [0, 2, 6])]
)
def test_cu_seqlens_that_do_not_fit_the_tokens_are_a_bad_index(device, shape, bounds):
    k, order = torch.ones(*shape, 1, 8), "bshd" if len(shape) == 2 else None
    bounds = torch.tensor(bounds)
    slots = rw.BlockTable(torch.arange(len(bounds) - 1)[:, None], bounds.diff(), bounds)
    for call in (
        lambda: ROPE.apply(rw.RaggedPositions(bounds, bounds[1:]), k, order=order),
        lambda: rw.write_kv_cache(k, k, empty_cache()[0], slots, order=order),
    ):
        with pytest.raises(IndexError, match="cu_seqlens"):
            call()
            rw.check()


def test_padding_after_ragged_positions_is_at_position_0(device):
    q = torch.ones(3, 1, 8)
    ROPE.apply(rw.padded(rw.RaggedPositions(torch.tensor([0, 1]), torch.tensor([5]))), q)
    rw.check()
    assert (q == 1).all(dim=2).flatten().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ([[6, -1, -1]], [[6, 0, 6]], "tokens 0 and 2 both have slot 6"),
        ([[6, 0, 15]], [[6, 0, 16]], "token 2 has slot 16"),
        ([[6, 0, -1]], [[6, 0]], "nothing covers tokens 2 to 2"),
        ([[[1]], [3], [0, 3]], [[[1]], [3]], "nothing covers tokens 1 to 2"),
        ([[[1], [1], [-1]], [1, 2, 0]], [[[1], [1], [2]], [2, 2, 1]], "both have slot 5"),
    ],
)
def test_check_slots(device, right, wrong, words):
    cache, by_slot = empty_cache()
    rw.check_slots(3, cache, slots_of(*right))
    with pytest.raises(IndexError, match=f"^ropewalk::check_slots: .*{words}") as raised:
        rw.check_slots(3, cache, slots_of(*wrong))
    assert isinstance(raised.value, rw.Error)
    assert by_slot._version == 0


def test_check_slots_takes_numpy_and_deepseeks_cache():
    cache = rw.deepseek_fp8_cache(np.zeros((1, 4, 656), np.uint8))
    with pytest.raises(IndexError, match="both have slot 3"):
        rw.check_slots(2, cache, np.array([3, 3]))


@pytest.mark.parametrize(("tokens", "error"), [(-1, rw.Error), ("3", TypeError), (None, TypeError)])
def test_check_slots_needs_a_count(tokens, error):
    with pytest.raises(error, match="tokens is"):
        rw.check_slots(tokens, empty_cache()[0], torch.arange(3))


def test_check_slots_cannot_be_captured(gpu):
    (cache, by_slot), slots = empty_cache(), torch.arange(3)
    rw.warm_up()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        by_slot.add_(1)  # PyTorch warns of an empty graph.
        with pytest.raises(rw.Error, match="cannot be captured"):
            rw.check_slots(3, cache, slots)
