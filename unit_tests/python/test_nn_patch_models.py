"""Patched models of each family give the results and the gradients of their unpatched twins."""

import copy
import warnings

import diffusers
import pytest
import ropewalk as rw
import torch
import transformers
from diffusers.models.transformers.transformer_flux import FluxAttnProcessor
from patched import (
    BOTH_KINDS,
    SMALL,
    build,
    compiled,
    expect_same_training,
    launches,
    launches_of,
    padded_batch,
    twins,
    with_varied_norms,
)
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error:ropewalk")

EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
LATENT = EXPERTS | {"num_key_value_heads": 4, "q_lora_rank": 16, "kv_lora_rank": 16}
LATENT |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 8, "v_head_dim": 8}
LATENT |= {"n_group": 1, "topk_group": 1}
INDEXER = {"index_n_heads": 2, "index_head_dim": 32}
GEMMA4 = {"global_head_dim": 32, "vocab_size_per_layer_input": 99, "initializer_range": 0.1}
# With the number of norms in each launch.
MODELS = {
    "llama": ({}, [0, 0]),
    "mistral": ({}, [0, 0]),
    "qwen2": ({}, [0, 0]),
    "qwen3": ({}, [2, 2]),
    "gemma3_text": (BOTH_KINDS, [2, 2]),
    "phi3": ({"partial_rotary_factor": 0.5}, [0, 0]),
    "glm4": ({}, [0, 0]),
    "olmo2": ({}, [2, 2]),
    "olmoe": ({"num_experts": 4, "num_experts_per_tok": 2}, [2, 2]),
    "cohere2": (BOTH_KINDS, [0]),
    "smollm3": ({"no_rope_layers": [1, 0]}, [0]),
    "cohere": ({"use_qk_norm": True}, [2, 2]),
    "exaone4": (BOTH_KINDS, [2]),
    "hunyuan_v1_dense": ({}, [1] * 4),
    "nanochat": ({}, [1] * 4),
    "gpt_oss": ({"num_local_experts": 4}, [0, 0]),
    "gptj": ({"rotary_dim": 8}, [0] * 4),
    "llama4_text": ({"no_rope_layers": [1, 0], "intermediate_size_mlp": 8}, [1, 1]),
    "gemma4_text": (BOTH_KINDS | GEMMA4, [1] * 4),
    "deepseek_v2": (LATENT, [0, 0]),
    "deepseek_v3": (LATENT, [0, 0]),
    "deepseek_v32": (LATENT | INDEXER, [0] * 4),
    "glm4_moe_lite": (LATENT, [0, 0]),
    "glm_moe_dsa": (LATENT | INDEXER, [0] * 4),
    "deepseek_v4": (
        EXPERTS
        | INDEXER
        | {"num_key_value_heads": 1, "q_lora_rank": 16, "o_lora_rank": 8, "o_groups": 2}
        | {"partial_rotary_factor": 0.5, "compress_ratios": [0, 4]},
        [1, 1, 0, 1, 1, 0, 0, 0, 0],
    ),
}


@pytest.mark.parametrize("model_type", MODELS)
def test_training_and_generation_are_the_same(device, model_type):
    settings, norms = MODELS[model_type]
    plain = build(model_type, **settings)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        patched = rw.nn.patch(copy.deepcopy(plain))
    assert [str(warning.message) for warning in warned if warning.category is UserWarning] == []
    expect_same_training(patched, plain)
    assert launches_of(patched) == norms
    batch = padded_batch()
    found, expected = (
        model.eval().generate(**batch, max_new_tokens=3, do_sample=False)
        for model in (patched, plain)
    )
    assert torch.equal(found, expected)
    assert_close(patched.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("model_type", ["gemma4_text", "hunyuan_v1_dense", "deepseek_v2", "olmo2"])
def test_each_kind_of_step_compiles_to_one_graph(device, model_type):
    dense = {"first_k_dense_replace": 2} if "deepseek" in model_type else {}
    settings = MODELS[model_type][0] | dense
    # A second layer of the same kind would be traced in the same way.
    layers = len(settings.get("layer_types", [None]))
    patched, plain = twins(model_type, **settings, num_hidden_layers=layers)
    expect_same_training(compiled(patched), plain)


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def expect_same_outputs(model, inputs, norms, compiles=False):
    def outputs_and_gradients(module):
        module.zero_grad()
        output = module(**inputs)[0]
        output.square().mean().backward()
        return [output, *(x.grad for x in module.parameters() if x.grad is not None)]

    patched = rw.nn.patch(copy.deepcopy(with_varied_norms(model).eval()))
    expected = outputs_and_gradients(model)
    assert_close(outputs_and_gradients(patched), expected, rtol=1e-3, atol=1e-4)
    with launches() as seen:
        patched(**inputs)
    assert seen == norms
    if compiles:
        assert_close(outputs_and_gradients(compiled(patched)), expected, rtol=1e-3, atol=1e-4)


def test_modernbert(device):
    model = build("modernbert", transformers.AutoModel, cls_token_id=1, sep_token_id=2)
    expect_same_outputs(model, padded_batch(), [0, 0])


def test_mistral4(device):
    model = build("mistral4", transformers.AutoModel, **LATENT, head_dim=24)
    expect_same_outputs(model, padded_batch(), [0, 0])


def test_gemma4s_layers_that_share_keys_rotate_only_q(device):
    kinds = {"layer_types": BOTH_KINDS["layer_types"] * 2, "num_hidden_layers": 4}
    model = build("gemma4_text", **GEMMA4, **kinds, num_kv_shared_layers=2)
    expect_same_outputs(model, padded_batch(), [1] * 6)


def sections(*pairs):
    return {
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e2, "mrope_section": [*pairs]}
    }


TOWER = {"depth": 2, "hidden_size": 32, "intermediate_size": 8, "num_heads": 2, "patch_size": 2}
TOWER |= {"out_hidden_size": 64, "initializer_range": 0.2}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 64}
HYBRID |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}


@pytest.mark.parametrize(
    ("model_type", "text", "tower", "norms"),
    [
        (
            "qwen2_5_vl",
            sections(2, 3, 3),
            {"window_size": 8, "fullatt_block_indexes": [1]},
            [0] * 4,
        ),
        ("qwen3_vl", sections(4, 2, 2), {"deepstack_visual_indexes": [0]}, [0, 0, 2, 2]),
        ("qwen3_5", sections(4, 2, 2) | HYBRID, {}, [0, 0, 2]),
    ],
)
def test_qwens_vision_language_models_with_their_towers(device, model_type, text, tower, norms):
    config = transformers.AutoConfig.for_model(
        model_type, text_config=SMALL | text, vision_config=TOWER | tower, image_token_id=5
    )
    ids = torch.tensor([[7, 8, *[5] * 6, 9]])
    inputs = {"input_ids": ids, "mm_token_type_ids": (ids == 5).int()}
    inputs |= {"pixel_values": torch.randn(24, 24), "image_grid_thw": torch.tensor([[1, 4, 6]])}
    expect_same_outputs(transformers.AutoModelForImageTextToText.from_config(config), inputs, norms)


def test_mistral3_with_its_tower(device):
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_attention_heads": 2, "head_dim": 16}
    tower = sizes | {"num_hidden_layers": 2, "patch_size": 2, "image_size": 16}
    config = transformers.Mistral3Config(
        text_config=SMALL | {"model_type": "mistral"},
        vision_config=tower | {"model_type": "pixtral", "initializer_range": 0.2},
        image_token_index=5,
    )
    inputs = {"input_ids": torch.tensor([[7, 8, *[5] * 6, 9]])}
    inputs |= {"pixel_values": torch.randn(1, 3, 8, 12), "image_sizes": torch.tensor([[8, 12]])}
    expect_same_outputs(transformers.Mistral3ForConditionalGeneration(config), inputs, [0] * 4)


HEADS = {"num_layers": 1, "attention_head_dim": 16, "num_attention_heads": 2}


def flux():
    widths = {"in_channels": 4, "joint_attention_dim": 8, "pooled_projection_dim": 8}
    model = diffusers.FluxTransformer2DModel(
        **HEADS, **widths, num_single_layers=1, axes_dims_rope=(4, 6, 6)
    )
    inputs = {"hidden_states": torch.randn(2, 6, 4), "encoder_hidden_states": torch.randn(2, 3, 8)}
    inputs |= {"pooled_projections": torch.randn(2, 8), "timestep": torch.rand(2)}
    return model, inputs | {"img_ids": 9 * torch.rand(6, 3), "txt_ids": torch.zeros(3, 3)}


def test_a_processor_that_is_replaced_later_runs_as_it_is():
    class Halving(FluxAttnProcessor):
        def __call__(self, attn, hidden_states, *others, **keywords):
            return super().__call__(attn, hidden_states / 2, *others, **keywords)

    plain, inputs = flux()
    patched = rw.nn.patch(copy.deepcopy(plain))
    for model in patched, plain:
        model.set_attn_processor(Halving())
    assert_close(patched(**inputs), plain(**inputs))


def wan():
    widths = {"in_channels": 4, "out_channels": 4, "text_dim": 8, "freq_dim": 8, "ffn_dim": 8}
    model = diffusers.WanTransformer3DModel(**HEADS, **widths, rope_max_seq_len=8)
    inputs = {"hidden_states": torch.randn(2, 4, 2, 4, 6), "timestep": torch.rand(2)}
    return model, inputs | {"encoder_hidden_states": torch.randn(2, 3, 8)}


def qwen_image():
    widths = {"in_channels": 4, "out_channels": 1, "joint_attention_dim": 8}
    model = diffusers.QwenImageTransformer2DModel(**HEADS, **widths, axes_dims_rope=(4, 6, 6))
    inputs = {"hidden_states": torch.randn(2, 6, 4), "encoder_hidden_states": torch.randn(2, 3, 8)}
    return model, inputs | {"timestep": torch.rand(2), "img_shapes": [(1, 2, 3)] * 2}


@pytest.mark.parametrize(("make", "count"), [(flux, 6), (wan, 2), (qwen_image, 4)])
def test_diffusion_models_fuse_the_norm_of_each_stream(device, make, count):
    expect_same_outputs(*make(), [1] * count)


@pytest.mark.parametrize(("make", "count"), [(flux, 6), (wan, 2)])
def test_diffusion_models_compile_to_one_graph(make, count):
    expect_same_outputs(*make(), [1] * count, compiles=True)
