"""A patched model does what its unpatched twin does."""

import copy
import io
import sys

import pytest
import ropewalk as rw
import torch
import transformers
from torch.testing import assert_close

SMALL = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
}
BOTH_KINDS = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 4}
# With the layers that rotate, and the norms that each fuses.
MODELS = {
    "llama": ({}, 2, 0),
    "mistral": ({}, 2, 0),
    "qwen2": ({}, 2, 0),
    "qwen3": ({}, 2, 2),
    "gemma3_text": (BOTH_KINDS, 2, 2),
    "phi3": ({"partial_rotary_factor": 0.5}, 2, 0),
    "glm4": ({}, 2, 0),
    "olmo2": ({}, 2, 2),
    "cohere2": (BOTH_KINDS, 1, 0),
    "smollm3": ({"no_rope_layers": [1, 0]}, 1, 0),
    "cohere": ({"use_qk_norm": True}, 2, 2),
    "exaone4": (BOTH_KINDS, 1, 2),
    "hunyuan_v1_dense": ({}, 2, 0),
}
ORIGINAL = {"original_max_position_embeddings": 8}
SCHEMES = [
    {"rope_type": "linear", "factor": 2.0},
    {"rope_type": "dynamic", "factor": 2.0},
    {"rope_type": "yarn", "factor": 2.0, **ORIGINAL},
    {
        "rope_type": "llama3",
        "factor": 2.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        **ORIGINAL,
    },
    {
        "rope_type": "longrope",
        "factor": 2.0,
        "short_factor": [1.0] * 8,
        "long_factor": [3.0] * 8,
        **ORIGINAL,
    },
]


def build(model_type, **more):
    settings = SMALL | MODELS.get(model_type, [{}])[0] | more
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
    return model


def twins(model_type, **more):
    model = build(model_type, **more)
    return rw.nn.patch(copy.deepcopy(model)), model


def padded_batch(length=12):
    ids = torch.randint(3, 99, (3, length))
    mask = (torch.arange(length) >= torch.tensor([[0], [3], [7]])).long()
    return {"input_ids": ids * mask, "attention_mask": mask}


def loss_and_gradients(model, batch):
    model.zero_grad()
    positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
    loss = model(**batch, position_ids=positions, labels=batch["input_ids"]).loss
    loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]


def expect_same_training(patched, plain, **tolerance):
    batch = padded_batch()
    found, expected = (loss_and_gradients(model, batch) for model in (patched, plain))
    assert_close(found, expected, **{"rtol": 1e-3, "atol": 2e-5} | tolerance)


@pytest.fixture
def calls(monkeypatch):
    """The number of norms in each call of rotate."""
    seen, layer = [], sys.modules[rw.nn.patch.__module__.replace("_patch", "_layer")]

    def rotate(*arguments, **keywords):
        seen.append(sum(isinstance(value, rw.RmsNorm) for value in keywords.values()))
        return rw.nn.rotate(*arguments, **keywords)

    monkeypatch.setattr(layer, "rotate", rotate)
    return seen


@pytest.mark.parametrize("model_type", MODELS)
@pytest.mark.filterwarnings("error:ropewalk")
def test_training_and_generation_are_the_same(device, calls, model_type):
    patched, plain = twins(model_type)
    expect_same_training(patched, plain)
    _, layers, norms = MODELS[model_type]
    assert calls == [norms] * layers
    batch = padded_batch()
    found, expected = (
        model.eval().generate(**batch, max_new_tokens=4, do_sample=False)
        for model in (patched, plain)
    )
    assert torch.equal(found, expected)
    assert_close(patched.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme["rope_type"])
@torch.no_grad()
def test_every_scaling_scheme_within_and_beyond_its_length(scheme):
    patched, plain = twins("llama", rope_parameters=scheme | {"rope_theta": 100.0})
    for length in 6, 40, 6:
        ids = torch.randint(99, (2, length))
        assert_close(patched(ids).logits, plain(ids).logits, rtol=1e-4, atol=1e-4)


def test_no_other_model_changes_and_nor_do_the_mode_or_the_random_numbers(calls):
    model, other = build("qwen3"), build("qwen3")
    model.model.layers[0].eval()
    modes, state = [module.training for module in model.modules()], torch.get_rng_state()
    assert rw.nn.patch(rw.nn.patch(model)) is model
    assert torch.equal(torch.get_rng_state(), state)
    assert [module.training for module in model.modules()] == modes
    calls.clear()
    for untouched in other, build("qwen3"):
        untouched(**padded_batch())
    assert not calls


def test_checkpointing_autocast_and_compile(device):
    patched, plain = twins("qwen3")
    with torch.autocast(device, torch.bfloat16):
        expect_same_training(patched, plain, rtol=0.1, atol=0.05)
    torch._dynamo.reset()
    expect_same_training(torch.compile(patched, fullgraph=True, backend="aot_eager"), plain)
    patched.gradient_checkpointing_enable()
    expect_same_training(patched, plain)


def test_bfloat16_is_no_further_from_float32_than_the_models_own_code(device):
    patched, plain = twins("qwen3")
    ids = torch.randint(99, (4, 16))
    exact = plain(ids).logits
    ours, theirs = ((model.bfloat16()(ids).logits - exact).norm() for model in (patched, plain))
    assert ours < 1.2 * theirs


def test_copies_stay_patched_and_a_saved_model_loads_without_ropewalk(calls, tmp_path):
    patched, plain = twins("qwen3")
    file = io.BytesIO()
    torch.save(patched, file)
    file.seek(0)
    for twin in copy.deepcopy(patched), torch.load(file, weights_only=False):
        expect_same_training(twin, plain)
    assert calls == [2] * 4
    patched.save_pretrained(tmp_path)
    expect_same_training(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), plain)
    assert len(calls) == 4


def test_a_norm_that_is_hooked_or_replaced_later_runs_as_its_module(calls):
    patched, plain = twins("qwen3")
    for model in patched, plain:
        first, second = (layer.self_attn for layer in model.model.layers)
        first.q_norm.register_forward_hook(lambda module, given, result: 2 * result)
        second.q_norm = second.k_norm = torch.nn.Tanh()
    expect_same_training(patched, plain)
    assert calls == [1, 0]


def test_a_new_epsilon_counts_and_a_new_layer_can_be_patched(calls):
    patched, plain = twins("qwen3")
    patched.model.layers[1] = copy.deepcopy(plain.model.layers[1])
    rw.nn.patch(torch.compile(patched, backend="eager"))
    for model in patched, plain:
        model.model.layers[0].self_attn.q_norm.variance_epsilon = 1.0
    calls.clear()
    expect_same_training(patched, plain)
    assert calls == [2, 2]


def test_a_norm_that_ropewalk_lacks_is_left_with_a_warning(calls):
    class Clipped(torch.nn.RMSNorm):
        def forward(self, x):
            return super().forward(x).clamp(-1, 1)

    plain = build("qwen3")
    plain.model.layers[0].self_attn.q_norm = Clipped(16, 1e-6)
    with pytest.warns(UserWarning, match="a Clipped is not fused, since it is no RMSNorm"):
        patched = rw.nn.patch(copy.deepcopy(plain))
    expect_same_training(patched, plain)
    assert calls == [1, 2]


def with_another_rotation(monkeypatch):
    model = build("llama")
    code = sys.modules[type(model).__module__]
    monkeypatch.setattr(code, "rotate_half", lambda x: x.flip(-1))
    return model


def with_a_replaced_forward(_):
    model = build("llama")
    layer = model.model.layers[1].self_attn
    layer.forward = layer.forward
    return model


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: build("gpt2"), "GPT2LMHeadModel has no layer that calls apply_rotary_pos_emb"),
        (lambda _: build("llama4_text"), r"layers\.0\.self_attn .* rotates with apply_rotary_emb"),
        (lambda _: build("llama").to("meta"), "some of its weights are not loaded"),
        (with_another_rotation, "its rotation is not one of half-split or interleaved pairs"),
        (with_a_replaced_forward, r"layers\.1\.self_attn .* has replaced its forward"),
    ],
)
def test_a_model_that_is_not_proven_is_refused_and_unchanged(monkeypatch, make, words):
    model = make(monkeypatch)
    before = [(type(module), set(vars(module))) for module in model.modules()]
    with pytest.raises(rw.Error, match=words):
        rw.nn.patch(model)
    assert [(type(module), set(vars(module))) for module in model.modules()] == before
