import importlib

import pytest
import ropewalk as rw
import torch
import transformers
from torch.testing import assert_close

SMALL = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 4.0,
    "original_max_position_embeddings": 8192,
}

# Those whose apply_rotary_pos_emb is the one that their attention uses, with one kind of layer.
MODEL_TYPES = """
afmoe apertus arcee bamba bitnet chameleon cohere cohere2 diffllama dots1 ernie4_5 ernie4_5_moe
exaone4 exaone_moe falcon falcon_h1 flex_olmo gemma gemma2 glm glm4 gpt_neox granite granitemoe
granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe jais2 lfm2 lfm2_moe llama ministral
ministral3 mistral mixtral nemotron olmo olmo2 olmoe persimmon phi phi3 phi4_multimodal qwen2
qwen2_moe qwen3 qwen3_moe qwen3_next recurrent_gemma seed_oss smollm3 solar_open stablelm
starcoder2 vaultgemma
"""


def modeling_module(config):
    return importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))


@pytest.mark.parametrize(("model_type", "scaling"), [("llama", LLAMA3), ("qwen3", YARN)])
@torch.no_grad()
def test_logits_are_the_same_with_our_rotation(device, monkeypatch, model_type, scaling):
    config = transformers.AutoConfig.for_model(model_type, rope_parameters=dict(scaling), **SMALL)
    model, ids = (
        transformers.AutoModelForCausalLM.from_config(config).eval(),
        torch.randint(99, (2, 24)),
    )
    expected, rope = model(ids).logits, rw.Rope.from_config(config.to_dict())

    def logits_with(positions):
        def rotate(q, k, *_):
            for sequence in range(len(q)):
                rope.apply(positions, q[sequence].transpose(0, 1), k[sequence].transpose(0, 1))
            return q, k

        monkeypatch.setattr(modeling_module(config), "apply_rotary_pos_emb", rotate)
        return model(ids).logits

    assert_close(logits_with(torch.arange(24)), expected, atol=2e-4, rtol=0)
    assert (logits_with(torch.arange(24) * 2) - expected).abs().max() > 0.1


@pytest.mark.parametrize("model_type", MODEL_TYPES.split())
def test_a_model_types_defaults_and_pairing(model_type):
    config = transformers.AutoConfig.for_model(model_type)
    stated = {
        key: getattr(config, key) for key in ("model_type", "hidden_size", "num_attention_heads")
    }
    if config.rope_parameters["rope_type"] != "default":
        stated["rope_parameters"] = config.rope_parameters
    if model_type == "bamba":
        stated["attn_layer_indices"] = [0]  # By default it has no attention.
    layers = (rw.Rope.from_config(stated, layer=i) for i in range(config.num_hidden_layers))
    rope, module = next(rope for rope in layers if rope.rotates), modeling_module(config)
    rotary = next(
        value
        for name, value in vars(module).items()
        if name.endswith("RotaryEmbedding") and "Vision" not in name
    )
    q, positions = torch.randn(3, 1, rope.head_size), torch.tensor([0, 5, 70])
    part = q[..., : rope.rotary_dim].transpose(0, 1)[None].clone()
    expected = module.apply_rotary_pos_emb(part, part, *rotary(config)(q, positions[None]))[0]
    rope.apply(positions, q)
    assert_close(q[:, 0, : rope.rotary_dim], expected[0, 0], atol=1e-4, rtol=0)
