"""Holds every type in the library's table to that model's own rotation in transformers."""

import json

import pytest
import ropewalk as rw
import transformers
from model_types.catalogue import load
from model_types.configs import rotates_as, saved
from model_types.observe import observe
from model_types.rotations import names_of_blocks
from model_types.small_models import TOKENS, sizes
from model_types.table import TABLE, read_table
from model_types.wrappers import load_unchecked, text_model

pytestmark = pytest.mark.skipif(
    f"from transformers {transformers.__version__}." not in TABLE.read_text(),
    reason="the table follows another release of transformers",
)

TYPES = read_table()
FULL, SLIDING = "full_attention", "sliding_attention"
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "factor": 4.0}
LONGROPE = {"type": "longrope", "short_factor": [1.5] * 40, "long_factor": [3.0] * 40}

# Keys that only some types read, each with a value that is not its default.
OWN_KEYS = [
    ("afmoe", {"global_attn_every_n_layers": 2}),
    ("bailing_hybrid", {"layer_group_size": 2}),
    ("bamba", {"attn_layer_indices": None}),
    ("beam", {"rope_parameters": dict.fromkeys((FULL, SLIDING), LINEAR | {"rope_theta": 500.0})}),
    ("codegen", {"rotary_dim": 16}),
    ("cohere2", {"sliding_window_pattern": 3}),
    ("cohere2_moe", {"first_k_dense_replace": 2, "sliding_window_pattern": 3}),
    ("cohere2_moe", {"first_k_dense_replace": 3, "prefix_dense_sliding_window_pattern": 2}),
    (
        "cohere_compass_text",
        {
            "layer_types": [SLIDING, FULL] * 3,
            "rope_parameters": {FULL: None, SLIDING: LINEAR | {"rope_theta": 500.0}},
        },
    ),
    ("deepseek_v3", {"rope_interleave": False, "rope_scaling": YARN | {"mscale_all_dim": 0.7}}),
    (
        "deepseek_v4",
        {"compress_ratios": [0, 4, 128, 4, 0, 0], "qk_rope_head_dim": 32, "rope_scaling": YARN},
    ),
    ("ergo", {"rope_parameters": LINEAR | {"rope_theta": 500.0}}),
    ("ergo", {"global_attention_every_n_layers": 2}),
    ("ernie4_5", {"head_dim": None}),
    ("esm", {"position_embedding_type": "absolute"}),
    ("exaone4", {"sliding_window": None, "layer_types": [FULL] * 6}),
    ("falcon", {"multi_query": True}),
    ("gemma3_text", {"rope_local_base_freq": 300.0, "rope_theta": 7e3, "rope_scaling": LINEAR}),
    ("gemma4_text", {"global_head_dim": 64, "layer_types": [SLIDING, FULL, *[SLIDING] * 4]}),
    ("gpt_neox", {"num_key_value_heads": 1}),
    ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 300, "rope_theta": 50.0}),
    ("gpt_oss", {"rope_theta": 300.0}),
    ("granite_swa", {"layer_rope_theta": [100.0, 0, 300.0, 100.0, 0, 5e3], "rope_scaling": LINEAR}),
    ("granitemoehybrid", {"position_embedding_type": "nope"}),
    ("hunyuan_v1_dense", {"rope_scaling": {"type": "dynamic", "alpha": 50.0, "factor": 1.0}}),
    ("jetmoe", {"kv_channels": 48}),
    ("lfm2", {"full_attn_idxs": [2, 3]}),
    ("llama", {"num_key_value_heads": 1}),
    ("llama", {"num_key_value_heads": None}),
    ("llama4_text", {"no_rope_layers": [0, 1, 1, 0, 1, 0]}),
    ("llama4_text", {"no_rope_layers": [], "no_rope_layer_interval": 2}),
    ("minimax_m2", {"rotary_dim": 64}),
    ("minimax_m2", {"rotary_dim": 64, "partial_rotary_factor": 0.25}),
    ("mistral4", {"qk_rope_head_dim": 16, "qk_nope_head_dim": 48}),
    ("mistral_large4_text", {"no_rope_layer_interval": 2}),
    ("mllama_text_model", {"cross_attention_layers": [1, 2]}),
    ("modernbert", {"global_rope_theta": 7e3, "local_rope_theta": 50.0, "rope_scaling": LINEAR}),
    ("muse_glimmer_text", {"layer_rope_theta": [0, 1e4, 1e4, 0, 0, 1e4]}),
    ("olmo3", {"rope_scaling": YARN}),
    ("olmo_hybrid", {"num_hidden_layers": 2}),
    ("olmo_hybrid", {"rope_parameters": {"rope_theta": None}}),
    ("phi3", {"max_position_embeddings": 16384, "rope_scaling": LONGROPE}),
    (
        "phimoe",
        {
            "rope_scaling": LONGROPE
            | {"original_max_position_embeddings": 512, "short_mscale": 1.1, "long_mscale": 1.3}
        },
    ),
    ("qwen2_vl_text", {"rope_scaling": {"type": "mrope", "mrope_section": [4, 40, 20]}}),
    ("qwen3_next", {"full_attention_interval": 2}),
    ("qwen3_vl_text", {"rope_scaling": YARN | {"mrope_section": [2, 9, 5]}}),
    ("recurrent_gemma", {"block_types": ["attention", "recurrent"]}),
    ("smollm3", {"no_rope_layer_interval": 3}),
    ("zamba2", {"use_mem_rope": False}),
]


def types_with(fact):
    return [name for name, facts in TYPES.items() if fact in facts]


def assert_counts_match(config, seen):
    options = rw._native.ConfigOptions(None, None, None, 0, None)
    read = rw._native.parse_config(json.dumps(config), options)
    # Two types run each of their modules several times.
    assert read.layers in (None, len(seen.layers), seen.config.num_hidden_layers)
    for rotation in filter(None, seen.layers):
        for count, x in ((read.query_heads, rotation.query), (read.kv_heads, rotation.key)):
            assert x is None or count in (None, x[..., 0].numel() // TOKENS)


def assert_every_layer_matches(config):
    """Returns the whole config, which has to match too."""
    seen = observe(config)
    whole = saved(seen.config)
    assert_counts_match(config, seen)
    assert_counts_match(whole, seen)
    for source in (config, whole, seen.config):
        for layer, rotation in enumerate(seen.layers):
            assert rotates_as(rw.Rope.from_config(source, layer=layer), rotation, seen.positions)
        names = (getattr(seen.config, "layer_types", None) or [])[: len(seen.layers)]
        for name in set(names):
            try:
                rope = rw.Rope.from_config(source, name)
            except rw.Error as error:
                assert "those layers rotate differently" in str(error)
                ropes = [
                    rw.Rope.from_config(source, layer=i) for i, n in enumerate(names) if n == name
                ]
                assert len({rope.frequencies for rope in ropes}) > 1
            else:
                for layer in (layer for layer, other in enumerate(names) if other == name):
                    assert rotates_as(rope, seen.layers[layer], seen.positions)
    return whole


@pytest.mark.parametrize("model_type", types_with("pairing"))
def test_a_type_with_its_defaults_and_with_other_values(model_type):
    config = assert_every_layer_matches(sizes(model_type))
    if "rope_parameters" in config:
        parameters = config["rope_parameters"]
        for block in [parameters[name] for name in names_of_blocks(load(config))] or [parameters]:
            block["rope_theta"] /= 7
        config.pop("layer_rope_theta", None)
        config.get("attn_config", {}).update(rope_theta=parameters.get("rope_theta"))
        assert_every_layer_matches(config)


@pytest.mark.parametrize(("model_type", "keys"), OWN_KEYS, ids=[name for name, _ in OWN_KEYS])
def test_a_types_own_keys(model_type, keys):
    assert_every_layer_matches(sizes(model_type) | keys)


@pytest.mark.parametrize("model_type", types_with("text_key"))
def test_a_wrapper_rotates_as_the_text_model_that_transformers_finds_in_it(model_type):
    def wrapped(name, inner):
        facts = TYPES[name]
        return (
            {facts["text_key"]: wrapped(facts["text_type"], inner)}
            if "text_key" in facts
            else inner
        )

    text_type = model_type
    while "text_key" in TYPES[text_type]:
        text_type = TYPES[text_type]["text_type"]
    unnamed = {key: value for key, value in sizes(text_type).items() if key != "model_type"}
    named = [unnamed | {"model_type": old} for old in TYPES[model_type].get("renames", ())]
    for inner in (unnamed, *named):
        config = {"model_type": model_type} | wrapped(model_type, inner)
        # What transformers needs in order to load these.
        if model_type in ("aria", "exaone4_5"):
            config["text_config"] = {"model_type": text_type} | inner
        if model_type == "t5gemma2":
            config["encoder"] = {"text_config": inner}
        loaded = load_unchecked(config)
        for layer in (0, 3, 5):
            expected = rw.Rope.from_config(saved(text_model(loaded)), layer=layer)
            for source in (config, saved(loaded)):
                rope = rw.Rope.from_config(source, layer=layer)
                for fact in ("frequencies", "magnitude", "pairing", "axis_map", "head_size"):
                    assert getattr(rope, fact) == getattr(expected, fact)


def test_unsupported_types_are_refused_even_with_a_pairing():
    for model_type in types_with("unsupported"):
        with pytest.raises(rw.Error, match=f"model_type is '{model_type}', which has no"):
            rw.Rope.from_config({"model_type": model_type, "head_dim": 64}, pairing="half_split")


def test_the_manual_lists_every_type():
    manual = (TABLE.parents[2] / "docs/model-types.md").read_text()
    assert [name for name in TYPES if f"`{name}`" not in manual] == []
