import pytest
import ropewalk
import torch
from expected import rotated, table
from ropewalk.compat import vllm
from torch.testing import assert_close

FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float16)


@pytest.mark.parametrize("is_neox", [True, False])
@pytest.mark.parametrize(
    ("tokens", "heads"),
    [((6,), (48,)), ((6,), (3, 16)), ((2, 3), (48,)), ((2, 3), (3, 16)), ((0,), (48,))],
)
def test_rotary_embedding(device, is_neox, tokens, heads):
    query, positions, rows = randn(*tokens, *heads), torch.randint(9, tokens), table(9, 8).half()
    key, count = query.clone(), positions.numel()
    expected = rotated(query.view(count, 3, 16), rows[positions.flatten()], not is_neox).view_as(
        query
    )
    vllm.rotary_embedding(positions, query, key, 16, rows, is_neox)
    assert_close((query, key), (expected, expected))


def test_offset_and_inverse_without_a_key(device):
    query, positions, rows = randn(2, 1, 16), torch.tensor([3, 5]), table(9, 8)
    expected = rotated(query, rows[positions] * torch.tensor([1] * 4 + [-1] * 4), offset=8)
    vllm.rotary_embedding(positions, query, None, 16, rows, True, 8, True)
    assert_close(query, expected)


def test_batched_rotary_embedding(device):
    query, key, rows = randn(1, 2, 16), randn(1, 2, 16), table(9, 16)
    expected = rotated(key.view(2, 1, 16), rows[[1, 7]]).view_as(key)
    vllm.batched_rotary_embedding(
        torch.tensor([[1, 2]]), query, key, 16, rows, True, 16, torch.tensor([0, 5])
    )
    assert_close(key, expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("table_dtype", FLOATS, ids=str)
def test_the_table_has_a_type_of_its_own(device, dtype, table_dtype):
    query, positions = torch.randn(3, 2, 16).to(dtype), torch.tensor([1, 5, 8])
    rows = table(9, 16).to(table_dtype)
    expected = rotated(query, rows[positions])
    vllm.rotary_embedding(positions, query, None, 16, rows, True)
    assert_close(query, expected)


@pytest.mark.parametrize("index_type", [torch.int32, torch.uint32, torch.uint64], ids=str)
def test_positions_and_offsets_have_any_index_type(device, index_type):
    query, rows = randn(2, 1, 16), table(9, 16)
    positions, offsets = torch.tensor([[1, 2], [0, 5]]).to(index_type)
    expected = rotated(query, rows[[1, 7]])
    vllm.batched_rotary_embedding(positions, query, None, 16, rows, True, 16, offsets)
    assert_close(query, expected)


def test_a_batch_may_have_gaps_between_its_tokens_and_its_heads(device):
    query, positions, rows = (
        randn(2, 3, 5, 24)[:, :, :4, 8:],
        torch.randint(9, (2, 3)),
        table(9, 16),
    )
    expected = rotated(query.flatten(0, 1), rows[positions.flatten()]).view(query.shape)
    vllm.rotary_embedding(positions, query, None, 16, rows, True)
    assert_close(query, expected)


@pytest.mark.parametrize("name", ["query", "key"])
@pytest.mark.parametrize(
    "uneven",
    [
        pytest.param(lambda: randn(2, 4, 3, 16).transpose(1, 2), id="heads before tokens"),
        pytest.param(lambda: randn(3, 2, 64).transpose(0, 1), id="tokens before sequences"),
        pytest.param(lambda: randn(2, 5, 64)[:, :3], id="padded sequences"),
        pytest.param(lambda: randn(2, 3, 2, 40)[..., :32], id="padded groups of heads"),
    ],
)
def test_uneven_strides_are_refused_without_advice_to_copy(device, name, uneven):
    tensors = {"query": randn(2, 3, 64), "key": randn(2, 3, 64), name: uneven()}
    before = {which: x.clone() for which, x in tensors.items()}
    with pytest.raises(ropewalk.Error, match=f"^ropewalk: {name} has .* strides") as refusal:
        vllm.rotary_embedding(torch.randint(9, (2, 3)), *tensors.values(), 16, table(9, 16), True)
    assert "reshape" not in str(refusal.value)
    assert_close(tensors, before, rtol=0, atol=0)
