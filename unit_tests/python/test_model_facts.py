"""What a config or a Rope knows reaches the call, and a call that contradicts it is refused."""

import gc

import numpy as np
import pytest
import ropewalk as rw
import torch
from expected import rotated, table
from ropewalk.compat import vllm
from torch.testing import assert_close

COHERE = {"model_type": "cohere", "head_dim": 24, "rope_theta": 1e4}
LONGROPE = {
    "model_type": "phi3",
    "head_dim": 8,
    "max_position_embeddings": 64,
    "original_max_position_embeddings": 16,
    "rope_scaling": {"type": "longrope", "short_factor": [1] * 4, "long_factor": [1, 2, 3, 4]},
}
DYNAMIC = {
    "model_type": "llama",
    "head_dim": 8,
    "max_position_embeddings": 16,
    "rope_scaling": {"rope_type": "dynamic", "factor": 4.0},
}


def turned(angles, width):
    q = torch.arange(2.0 * width).view(1, 2, width)
    rw.apply_rope(q, None, angles)
    rw.check()
    return q


def turned_as_cohere(position):
    return rotated(torch.arange(48.0).view(1, 2, 24), table(7, 24)[[position]], interleaved=True)


def test_a_ropes_own_table_needs_its_pairing():
    made, five = rw.Rope.from_config(COHERE).table(7), torch.tensor([5])
    for own in made, made[:6], torch.from_numpy(made):
        stated = rw.table_angles(own, five, pairing="interleaved")
        assert_close(turned(stated, 24), turned_as_cohere(5))
        with pytest.raises(rw.Error, match="does not know its pairing"):
            turned(rw.table_angles(own, five), 24)
        with pytest.raises(rw.Error, match="model has interleaved"):
            turned(rw.table_angles(own, five, pairing="half_split"), 24)


def test_a_copy_of_a_table_never_turns_the_wrong_way(device):
    rope, five = rw.Rope.from_config(COHERE), torch.tensor([5])
    copy = torch.tensor(rope.table(7))
    assert_close(turned(rope.angles(five, table=copy), 24), turned_as_cohere(5))
    with pytest.raises(rw.Error, match="model has interleaved"):
        turned(rw.table_angles(copy, five, pairing="half_split"), 24)
    del rope
    gc.collect()
    with pytest.raises(rw.Error, match="does not know its pairing"):
        turned(rw.table_angles(copy.half(), five), 24)
    stated = rw.table_angles(copy, five, pairing="interleaved")
    assert_close(turned(stated, 24), turned_as_cohere(5))


def test_the_stated_pairing_picks_among_the_makers_of_a_shape():
    ropes = [rw.Rope.from_config({"model_type": t, "head_dim": 20}) for t in ("cohere", "llama")]
    for rope, copy in [(rope, rope.table(9).copy()) for rope in ropes]:
        with pytest.raises(rw.Error, match="heads of 40"):
            turned(rw.table_angles(copy, torch.tensor([5]), pairing=rope.pairing), 40)


def test_an_engines_function_is_not_held_to_a_rope():
    rope, q = rw.Rope.from_config(COHERE), torch.arange(48.0).view(1, 2, 24)
    expected = rotated(q, table(7, 24)[[5]])
    vllm.rotary_embedding(torch.tensor([5]), q, None, 24, torch.tensor(rope.table(7)), True)
    assert_close(q, expected)


def test_a_rope_that_states_no_pairing_leaves_it_to_the_call():
    made = rw.Rope(rw.make_frequencies(24)).table(7)
    angles = rw.table_angles(made, torch.tensor([5]), pairing="interleaved")
    assert_close(turned(angles, 24), turned_as_cohere(5))


def test_heads_have_the_configs_size_or_end_in_it(device):
    rope, five = rw.Rope.from_config({"model_type": "deepseek_v3"}), torch.tensor([5])
    copy = torch.tensor(rope.table(13))
    for angles in (
        lambda **offset: rope.angles(five, **offset),
        lambda **offset: rope.angles(five, table=copy, **offset),
        lambda **offset: rw.table_angles(copy, five, pairing=rope.pairing, **offset),
    ):
        with pytest.raises(rw.Error, match="heads of 192; this model's have 64"):
            turned(angles(), 192)
        with pytest.raises(rw.Error, match="heads of 192"):
            rw.nn.rotate(torch.ones(1, 2, 192), None, angles())
        q = torch.arange(384.0).view(1, 2, 192)
        expected = rotated(q, table(6, 64)[[5]], interleaved=True, offset=128)
        assert_close(turned(angles(rotary_offset=128), 192), expected, rtol=1e-4, atol=1e-3)


def test_a_position_stays_within_its_adapters_rows(device):
    rope, first = rw.Rope(rw.make_frequencies(10), linear_factors=[1.1, 2]), torch.tensor([0])
    copy = torch.tensor(rope.table(7))
    for angles in (
        lambda position: rw.table_angles(copy, position, row_offsets=first),
        lambda position: rope.angles(position, table=copy, adapters=first),
        lambda position: rw.table_angles(copy, position),
    ):
        last = torch.tensor([7])
        assert_close(turned(angles(last), 10), turned(rope.angles(last, adapters=first), 10))
        with pytest.raises(IndexError, match="has position 8"):
            turned(angles(last + 1), 10)
    with pytest.raises(rw.Error, match="the table has 21 rows, which no table"):
        turned(rope.angles(first, table=copy[:21], adapters=first), 10)
    with torch.device("cpu"), pytest.raises(rw.Error, match="needs to be all of"):
        turned(rw.table_angles(rope.table(7)[:12], first.cpu(), row_offsets=first.cpu()), 10)
    swapped = rw.Rope(rope.frequencies, linear_factors=[2, 1.1])
    swapped.table(7)
    with pytest.raises(rw.Error, match="different adapters made tables of this shape"):
        turned(rw.table_angles(copy, first, row_offsets=first), 10)


@pytest.mark.parametrize("config", [LONGROPE, DYNAMIC], ids=["longrope", "dynamic"])
def test_the_short_regime_ends(device, config):
    short, long = rw.Rope.from_config(config), rw.Rope.from_config(config, seq_len=17)
    last = torch.tensor([15])
    assert not torch.equal(turned(short.angles(last), 8), turned(long.angles(last), 8))
    turned(long.angles(last + 1), 8)
    with pytest.raises(IndexError, match="has position 16"):
        turned(short.angles(last + 1), 8)
    with pytest.raises(rw.Error, match="larger seq_len"):
        short.table(17)
    with torch.device("cpu"), pytest.raises(rw.Error, match="another Rope's"):
        turned(short.angles(last.cpu(), table=long.table(17)), 8)
    with pytest.raises(IndexError, match="has position 16"):
        turned(short.angles(last + 1, table=torch.tensor(long.table(17))), 8)


def test_an_adapters_regime_grows_with_its_factor(device):
    rope = rw.Rope.from_config(DYNAMIC, linear_factors=[1, 2])
    found = turned(rope.angles(torch.tensor([30]), adapters=torch.tensor([1])), 8)
    assert_close(found, turned(rope.angles(torch.tensor([15]), adapters=torch.tensor([0])), 8))
    with pytest.raises(IndexError, match="has position 30"):
        turned(rope.angles(torch.tensor([30]), adapters=torch.tensor([0])), 8)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "smollm3", "num_hidden_layers": 4}, "or pass layer"),
        ({"model_type": "llama", "rope_scaling": {"factor": 4.0}}, "rope_type is missing"),
        (DYNAMIC | {"rope_parameters": {"rope_theta": 5e5}}, "hidden by rope_scaling"),
        ({"model_type": "mixtral_custom"}, "rope_theta is missing"),
        ({"model_type": "llama"} | {f"rope{i}": None for i in range(20000)}, "at most 4096"),
    ],
    ids=["layer", "type", "hidden", "base", "keys"],
)
def test_what_a_config_leaves_open_is_refused(config, words):
    with pytest.raises(rw.Error, match=words):
        rw.Rope.from_config(config | {"head_dim": 64}, pairing="half_split")


def test_a_table_of_another_width_is_refused():
    with pytest.raises(rw.Error, match="the table has 6 columns; this Rope's has 4"):
        turned(rw.Rope([1, 2]).angles(np.arange(1), table=table(2, 6)), 8)
