"""A patched model does what its unpatched twin does, whatever happens to either."""

import copy
import functools
import inspect
import io
import sys

import pytest
import ropewalk as rw
import torch
import transformers
from patched import (
    BOTH_KINDS,
    attentions,
    build,
    compiled,
    expect_same_training,
    launches_of,
    padded_batch,
    twins,
)
from torch.testing import assert_close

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


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme["rope_type"])
@torch.no_grad()
def test_every_scaling_scheme_within_and_beyond_its_length(scheme):
    patched, plain = twins("llama", rope_parameters=scheme | {"rope_theta": 100.0})
    for length in 6, 40, 6:
        ids = torch.randint(99, (2, length))
        assert_close(patched(ids).logits, plain(ids).logits, rtol=1e-4, atol=1e-4)


def test_the_model_does_not_run_and_nothing_else_changes():
    model, other = build("qwen3"), build("qwen3")
    code = dict(vars(sys.modules[type(model).__module__]))
    model.model.layers[0].eval()
    for module in model.modules():
        module.register_forward_pre_hook(lambda *_: pytest.fail("the model ran"))
    modes, state = [module.training for module in model.modules()], torch.get_rng_state()
    assert rw.nn.patch(rw.nn.patch(model)) is model
    assert torch.equal(torch.get_rng_state(), state)
    assert [module.training for module in model.modules()] == modes
    assert vars(sys.modules[type(model).__module__]) == code
    assert launches_of(other) == launches_of(build("qwen3")) == []


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")]
)
def test_patching_inside_a_mode(mode):
    model = build("qwen3")
    with mode():
        rw.nn.patch(model)
    assert launches_of(model) == [2, 2]


def test_checkpointing_autocast_and_compile(device):
    patched, plain = twins("qwen3")
    with torch.autocast(device, torch.bfloat16):
        expect_same_training(patched, plain, rtol=0.1, atol=0.05)
    expect_same_training(compiled(patched, dynamic=True), plain)
    patched.gradient_checkpointing_enable()
    expect_same_training(patched, plain)


def test_a_graph_break_between_a_norm_and_the_rotation():
    patched, plain = twins("qwen3", num_hidden_layers=1)
    attentions(patched)[0].v_proj.register_forward_hook(lambda *_: torch._dynamo.graph_break())
    expect_same_training(compiled(patched, fullgraph=False), plain)


@torch.no_grad()
def test_export():
    patched, plain = twins("qwen3", use_cache=False, num_hidden_layers=1)
    ids = torch.randint(99, (2, 5))
    program = torch.export.export(patched, (ids,))
    assert "ropewalk.rotate" in str(program.graph)
    assert_close(program.module()(ids).logits, plain(ids).logits, rtol=1e-4, atol=1e-4)


def test_bfloat16_is_no_further_from_float32_than_the_models_own_code(device):
    patched, plain = twins("qwen3")
    ids = torch.randint(99, (4, 16))
    exact = plain(ids).logits
    ours, theirs = ((model.bfloat16()(ids).logits - exact).norm() for model in (patched, plain))
    assert ours < 1.2 * theirs


def test_float64_is_left_to_the_models_own_code():
    patched, plain = (model.double() for model in twins("qwen3"))
    expect_same_training(patched, plain, rtol=0, atol=0)


@pytest.mark.parametrize(("model_type", "norms"), [("qwen3", [2, 2]), ("nanochat", [1] * 4)])
def test_copies_stay_patched_and_a_saved_model_loads_without_ropewalk(tmp_path, model_type, norms):
    patched, plain = twins(model_type)
    file = io.BytesIO()
    torch.save(patched, file)
    file.seek(0)
    for twin in copy.deepcopy(patched), torch.load(file, weights_only=False):
        expect_same_training(twin, plain)
        assert launches_of(twin) == norms
    patched.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    expect_same_training(loaded, plain)
    assert launches_of(loaded) == []


def test_unpatch_restores_every_class():
    patched, plain = twins("qwen3")
    assert rw.nn.unpatch(patched) is patched
    assert list(map(type, patched.modules())) == list(map(type, plain.modules()))
    expect_same_training(patched, plain, rtol=0, atol=0)


def test_describe_says_what_is_fused_and_why_the_rest_is_not():
    model = build("exaone4", **BOTH_KINDS)
    first, second = (f"model.layers.{index}.self_attn" for index in range(2))
    assert rw.nn.describe(model)[first].not_fused == {"rotation": "the layer is not patched"}
    attentions(rw.nn.patch(model))[0].k_norm.register_forward_hook(lambda *_: None)
    report = rw.nn.describe(model)
    assert report[first].fused == ("rotation", "q_norm")
    assert "hooks" in report[first].not_fused["k_norm"]
    assert report[second].not_fused == {"rotation": "this layer has no RoPE"}
    assert "  fused: rotation, q_norm\n  not fused: k_norm, since it has hooks" in str(report)


def test_a_norm_that_is_hooked_or_replaced_later_runs_as_its_module():
    patched, plain = twins("qwen3")
    for first, second in map(attentions, (patched, plain)):
        first.q_norm.register_forward_hook(lambda module, given, result: 2 * result)
        second.q_norm = second.k_norm = torch.nn.Tanh()
    expect_same_training(patched, plain)
    assert launches_of(patched) == [1, 0]


def test_a_new_epsilon_counts_and_a_new_layer_can_be_patched():
    patched, plain = twins("qwen3")
    patched.model.layers[1] = copy.deepcopy(plain.model.layers[1])
    rw.nn.patch(torch.compile(patched, backend="eager"))
    for model in patched, plain:
        attentions(model)[0].q_norm.variance_epsilon = 1.0
    expect_same_training(patched, plain)
    assert launches_of(patched) == [2, 2]


def test_a_norm_that_ropewalk_lacks_is_left_with_a_warning():
    class Clipped(torch.nn.RMSNorm):
        def forward(self, x):
            return super().forward(x).clamp(-3, 3)

    plain = build("qwen3")
    attentions(plain)[0].q_norm = Clipped(16, 1e-6)
    with pytest.warns(UserWarning, match="q_norm, since it is no RMSNorm"):
        patched = rw.nn.patch(copy.deepcopy(plain))
    expect_same_training(patched, plain)
    assert launches_of(patched) == [1, 2]


@pytest.mark.parametrize(
    ("model_type", "settings", "change"),
    [
        ("exaone4", BOTH_KINDS, lambda x: setattr(x, "is_sliding", not x.is_sliding)),
        ("olmoe", {"num_experts": 8}, lambda x: setattr(x.config, "clip_qkv", 0.5)),
        ("llama4_text", {"intermediate_size_mlp": 8}, lambda x: delattr(x, "qk_norm")),
    ],
)
def test_a_layer_that_later_takes_another_branch(model_type, settings, change):
    patched, plain = twins(model_type, **settings)
    for attention in attentions(patched) + attentions(plain):
        change(attention)
    expect_same_training(patched, plain)
    batch = padded_batch()
    assert torch.equal(*(x.generate(**batch, max_new_tokens=2) for x in (patched, plain)))


def halved(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        result = function(*arguments, **keywords)
        return (result[0] / 2, *result[1:]) if isinstance(result, tuple) else result / 2

    return wrapper


def test_decorators_are_kept(monkeypatch):
    plain = build("qwen3")
    kind = type(attentions(plain)[0])
    monkeypatch.setattr(kind, "forward", halved(kind.forward))
    patched = rw.nn.patch(copy.deepcopy(plain))
    expect_same_training(patched, plain)
    assert launches_of(patched) == [2, 2]
    assert inspect.signature(attentions(patched)[0].forward) == inspect.signature(
        attentions(plain)[0].forward
    )


def test_a_subclass_keeps_its_own_forward():
    plain = build("qwen3")

    class Doubled(type(attentions(plain)[0])):
        def forward(self, hidden_states, position_embeddings, **keywords):
            return super().forward(2 * hidden_states, position_embeddings, **keywords)

    attentions(plain)[0].__class__ = Doubled
    patched = rw.nn.patch(copy.deepcopy(plain))
    expect_same_training(patched, plain)
    assert launches_of(patched) == [2, 2]
    assert type(attentions(rw.nn.unpatch(patched))[0]) is Doubled


@pytest.mark.parametrize(
    "path",
    ["Qwen3Attention.forward", "Qwen3RMSNorm.forward", "apply_rotary_pos_emb", "rotate_half"],
)
def test_code_that_another_library_changes_later_is_what_runs(monkeypatch, path):
    patched, plain = twins("qwen3")
    code = sys.modules[type(plain).__module__]
    changed = halved(functools.reduce(getattr, path.split("."), code))
    monkeypatch.setattr(f"{code.__name__}.{path}", changed)
    expect_same_training(patched, plain, rtol=0, atol=0)
    if path == "Qwen3Attention.forward":
        assert "patch the model again" in str(rw.nn.describe(patched))
        expect_same_training(rw.nn.patch(patched), plain)
        assert launches_of(patched) == [2, 2]


def test_its_own_forward_that_a_hook_left_in_the_instance():
    plain = build("llama")
    patched = copy.deepcopy(plain)
    for attention in attentions(patched):
        attention.forward = attention.forward
    expect_same_training(rw.nn.patch(patched), plain)
    assert launches_of(patched) == [0, 0]
    assert launches_of(rw.nn.unpatch(patched)) == []


class TwoHalves(torch.nn.Module):
    """It rewrites one buffer, whose halves then get different angles."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.stretch, self.angles = inner, 1, torch.empty(2, 1, 12, 16).unbind()

    def forward(self, x, position_ids):
        positions = torch.arange(12, device=x.device)[None]
        near, far = self.inner(x, positions), self.inner(x, self.stretch * positions)
        for buffer, first, second in zip(self.angles, near, far, strict=True):
            buffer.data.copy_(torch.cat([first[..., :8], second[..., 8:]], -1))
        return self.angles


def test_halves_of_the_cosines_that_differ_on_a_later_input(device):
    patched, plain = twins("qwen3")
    for model in patched, plain:
        model.model.rotary_emb = TwoHalves(model.model.rotary_emb)
    assert launches_of(patched) == [2, 2]
    for model in patched, plain:
        model.model.rotary_emb.stretch = 3
    expect_same_training(patched, plain)
    # A graph cannot go back to the model's own code.
    with pytest.raises(IndexError), torch.no_grad():
        compiled(patched, fullgraph=False)(**padded_batch())
        rw.check()


def test_angles_that_are_trained_get_their_gradient():
    patched, plain = twins("qwen3")
    for model in patched, plain:
        model.gain = torch.nn.Parameter(torch.tensor(1.0))
        model.model.rotary_emb.register_forward_hook(
            lambda module, given, angles, gain=model.gain: tuple(gain * x for x in angles)
        )
    expect_same_training(patched, plain)
    assert patched.gain.grad != 0


def with_rotation(change):
    def make(monkeypatch):
        model = build("llama")
        code = sys.modules[type(model).__module__]
        own = code.apply_rotary_pos_emb

        def apply_rotary_pos_emb(q, k, cos, sin):
            return tuple(map(change, own(q, k, cos, sin)))

        monkeypatch.setattr(code, "apply_rotary_pos_emb", apply_rotary_pos_emb)
        return model

    return make


def with_a_replaced_forward(_):
    model = build("llama", num_hidden_layers=1)
    attentions(model)[0].forward = functools.partial(attentions(model)[0].forward)
    return model


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: build("gpt2"), "GPT2LMHeadModel has no layer that calls a function for RoPE"),
        (with_rotation(lambda x: x.flip(-1)), "is not one of half-split or interleaved pairs"),
        (with_rotation(lambda x: x.clamp(-100, 100)), "is not one of half-split"),
        (with_rotation(lambda x: x.detach()), "is not one of half-split"),
        (with_a_replaced_forward, r"(?s)layers\.0\.self_attn .* has replaced its forward"),
    ],
)
def test_a_model_that_is_not_proven_is_refused_and_unchanged(monkeypatch, make, words):
    model = make(monkeypatch)
    before = [(type(module), set(vars(module))) for module in model.modules()]
    with pytest.raises(rw.Error, match=words):
        rw.nn.patch(model)
    assert [(type(module), set(vars(module))) for module in model.modules()] == before
