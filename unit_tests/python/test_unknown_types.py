"""A config of a type that the table lacks is read only if all that matters is known."""

import pytest
import ropewalk as rw
import transformers

NOVEL = {"model_type": "novel", "head_dim": 16, "rope_theta": 500.0, "num_hidden_layers": 4}
SLIDING, FULL = "sliding_attention", "full_attention"


def test_the_error_advises_like_and_not_a_pairing():
    with pytest.raises(rw.Error, match="pass it as the option like") as refusal:
        rw.Rope.from_config(NOVEL)
    assert "option pairing" not in str(refusal.value)


@pytest.mark.parametrize(
    "keys",
    [
        {"layer_types": [SLIDING, FULL] * 2},
        {"layer_types": [FULL, "mlp"] * 2, "rope_parameters": {FULL: {"rope_theta": 500.0}}},
        {"sliding_window": 128},
        {"sliding_window_pattern": 4},
        {"global_attn_every_n_layers": 4},
        {"attn_layer_indices": [1]},
        {"cross_attention_layers": [1]},
        {"patch_size": 14},
        {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]}},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_pairing_is_not_enough_where_the_code_decides_more(keys):
    with pytest.raises(rw.Error, match=r"it is not known .* the option like"):
        rw.Rope.from_config(NOVEL | keys, layer=1, pairing="half_split")


def test_a_pairing_is_enough_for_layers_that_are_all_alike():
    keys = {"layer_types": [FULL] * 4, "sliding_window": 128, "use_sliding_window": False}
    rope = rw.Rope.from_config(NOVEL | keys | {"moe_layer_interval": 2}, pairing="interleaved")
    assert (rope.pairing, list(rope.frequencies)) == ("interleaved", rw.make_frequencies(16, 500))


@pytest.mark.parametrize("config", [NOVEL, {"model_type": "novel_vl", "text_config": NOVEL}])
@pytest.mark.parametrize("like", ["cohere2", "aya_vision"])
def test_like_gives_a_known_types_pairing_and_layers(config, like):
    ropes = [rw.Rope.from_config(config, layer=layer, like=like) for layer in range(4)]
    assert [rope.rotates for rope in ropes] == [True, True, True, False]
    assert ropes[0].pairing == "interleaved"
    assert list(ropes[0].frequencies) == rw.make_frequencies(16, 500)


@pytest.mark.parametrize(
    ("keys", "like", "words"),
    [
        ({}, "newer", "like is 'newer'; it needs to be a model type whose rotation ropewalk knows"),
        ({}, "dinov3_vit", "like is 'dinov3_vit'"),
        ({"rope_theta": None}, "llama", "rope_theta is missing; add it, since like does not give"),
        ({"no_rope_layers": [1, 0, 1, 0]}, "llama", "no_rope_layers bears on the rotation"),
        ({"kv_channels": 32}, "llama", "kv_channels bears on the rotation"),
    ],
)
def test_like_guesses_no_base_and_overlooks_no_key(keys, like, words):
    with pytest.raises(rw.Error, match=words):
        rw.Rope.from_config(NOVEL | keys, like=like)


def test_like_guesses_no_head_size():
    with pytest.raises(rw.Error, match="head_dim is missing; add it, since like does not give"):
        rw.Rope.from_config({"model_type": "novel", "rope_theta": 500.0}, like="qwen3")


def test_a_partial_llama_needs_a_type_that_reads_its_factor():
    config = NOVEL | {"model_type": "llama", "partial_rotary_factor": 0.5}
    with pytest.raises(rw.Error, match="rotates all 16 channels"):
        rw.Rope.from_config(config)
    assert rw.Rope.from_config(config, like="phi3").rotary_dim == 8


def test_a_config_object_is_read_as_its_dict():
    config = transformers.Qwen3Config(head_dim=32, rope_theta=300.0)
    assert list(rw.Rope.from_config(config).frequencies) == rw.make_frequencies(32, 300)


def test_a_key_that_sets_the_layers_in_its_own_way_is_refused():
    config = {"model_type": "ultrabert", "head_dim": 16, "attention_windows": [0, 128]}
    with pytest.raises(rw.Error, match="attention_windows sets the layers' types"):
        rw.Rope.from_config(config, layer=0)
