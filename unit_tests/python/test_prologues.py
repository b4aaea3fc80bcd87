"""One call gives the q, k and v that a model's own attention is handed."""

import pytest
import ropewalk as rw
import torch
import transformers
from torch.testing import assert_close

TOKENS, HEAD = 24, 32
SMALL = {
    "vocab_size": 99,
    "hidden_size": 128,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": HEAD,
    "pad_token_id": 0,
    "initializer_range": 0.3,
}
MINISTRAL_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 4.0,
    "original_max_position_embeddings": 8,
    "llama_4_scaling_beta": 0.1,
}
CONFIGS = {
    "gemma4_text": {
        "layer_types": ["sliding_attention", "full_attention"],
        "global_head_dim": 2 * HEAD,
        "num_global_key_value_heads": 2,
        "attention_k_eq_v": True,
        "hidden_size_per_layer_input": 0,
    },
    "olmo2": {},
    "llama4_text": {
        "no_rope_layers": [1, 0],
        "floor_scale": 8,
        "intermediate_size_mlp": 32,
        "num_local_experts": 2,
    },
    "cohere": {"use_qk_norm": True},
    "hunyuan_v1_dense": {},
    "ministral3": {"rope_parameters": MINISTRAL_ROPE, "max_position_embeddings": 32},
    "qwen3_5_text": {"layer_types": ["full_attention"] * 2},
}


def steps_of(model_type, config, attention):
    """The options that make a call this layer's prologue."""
    epsilon = getattr(config, "rms_norm_eps", None) or config.layer_norm_eps

    def norms(q="q_norm", k="k_norm", **variant):
        modules = {"q_norm": getattr(attention, q), "k_norm": getattr(attention, k)}
        return {name: rw.RmsNorm(x.weight, epsilon, **variant) for name, x in modules.items()}

    match model_type:
        case "gemma4_text":
            return norms() | {"v_norm": rw.RmsNorm(epsilon=epsilon)}
        case "olmo2":
            return norms(across_heads=True)
        case "llama4_text" if attention.use_rope:
            norm = rw.RmsNorm(epsilon=epsilon, after_rotation=True)
            return {"q_norm": norm, "k_norm": norm}
        case "llama4_text":
            return {"position_scale": rw.PositionScale(config.attn_scale, config.floor_scale, 1)}
        case "cohere":
            return norms(subtract_mean=True)
        case "hunyuan_v1_dense":
            return norms("query_layernorm", "key_layernorm", after_rotation=True)
        case "ministral3":
            return {"position_scale": rw.PositionScale(0.1, 8)}
    return norms(unit_offset=True)


def watch(config):
    """Runs the model. Returns each layer's attention module, its input, and its q, k and v."""
    inputs, seen = {}, []

    def attend(module, q, k, v, *_, **__):
        seen.append((module, inputs[module], *(x[0].transpose(0, 1) for x in (q, k, v))))
        return q.transpose(1, 2), None

    transformers.AttentionInterface.register("watched", attend)
    model = transformers.AutoModel.from_config(config, attn_implementation="watched").eval()
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.uniform_(0.5, 1.5)
    for layer in model.layers:
        layer.self_attn.q_proj.register_forward_pre_hook(
            lambda _, given, module=layer.self_attn: inputs.update({module: given[0][0]})
        )
    model(torch.randint(1, 99, (1, TOKENS)), use_cache=False)
    return seen


@pytest.mark.parametrize("model_type", CONFIGS)
@torch.no_grad()
def test_a_prologue_is_one_call(device, model_type):
    config = transformers.AutoConfig.for_model(model_type, **SMALL, **CONFIGS[model_type])
    layers = watch(config)
    assert len(layers) == 2
    for layer, (attention, x, *expected) in enumerate(layers):
        projections = attention.q_proj, attention.k_proj, attention.v_proj or attention.k_proj
        q, k, v = (p(x).view(*y.shape[:2], -1) for p, y in zip(projections, expected, strict=True))
        # Qwen3.5's q is the first half of each projected head, and its gate is the second.
        q, gate = q.tensor_split([k.shape[2]], dim=2)
        gate_before = gate.clone()
        keys, values = torch.zeros(2, 1, *k.shape)
        positions = torch.arange(TOKENS)
        rw.rope_and_cache(
            *(q, k, k if attention.v_proj is None else v),
            rw.Rope.from_config(config.to_dict(), layer=layer).angles(positions),
            rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values)),
            positions,
            store_k=False,
            **steps_of(model_type, config, attention),
        )
        assert_close([q, keys[0], values[0]], expected, atol=5e-5, rtol=1e-5)
        assert torch.equal(gate, gate_before)
        assert (gate.numel() > 0) == (model_type == "qwen3_5_text")


@pytest.mark.parametrize(
    ("norm", "heads", "bits"),
    [
        (rw.RmsNorm(across_heads=True), 2, [0x3EA7, 0xBF51, 0x3DFA, 0x3FE5]),
        (rw.RmsNorm(subtract_mean=True), 1, [0xBD06, 0xBFA1, 0xBE80, 0x3FC5]),
    ],
)
def test_known_bits(device, norm, heads, bits):
    x = torch.tensor([1, -2.5, 0.375, 5.5], dtype=torch.bfloat16)
    rw.apply_rms_norm(x.view(1, heads, -1), None, norm)
    assert x.view(torch.uint16).tolist() == bits


def test_a_layer_norm_with_a_bias_is_pytorchs(device):
    x, (weight, bias) = torch.randn(5, 3, 128) + 4, torch.randn(2, 128)
    expected = torch.nn.functional.layer_norm(x, [128], weight, bias, 1e-6)
    rw.apply_rms_norm(x, None, rw.RmsNorm(weight, subtract_mean=True, bias=bias))
    assert_close(x, expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"q_norm": rw.RmsNorm(torch.ones(8), across_heads=True)}, "8 weights; it needs 16"),
        ({"q_norm": rw.RmsNorm(torch.ones(3, 8))}, "3 heads; it needs 2"),
        ({"q_norm": rw.RmsNorm(bias=torch.ones(7))}, "7 biases; it needs 8"),
        ({"q_norm": rw.RmsNorm(torch.ones(8), bias=torch.ones(8).half())}, "the bias has type"),
        ({"q_norm": rw.RmsNorm(subtract_mean=True, across_heads=True)}, "not across_heads"),
        ({"position_scale": rw.PositionScale(interval=0)}, "interval 0"),
        ({"position_scale": rw.PositionScale()}, "needs the tokens' positions"),
    ],
)
def test_mistakes_are_refused(options, words):
    angles = rw.token_angles(torch.ones(1, 4), torch.ones(1, 4))
    with pytest.raises(rw.Error, match=words):
        rw.apply_rope(torch.ones(1, 2, 8), None, angles, **options)
