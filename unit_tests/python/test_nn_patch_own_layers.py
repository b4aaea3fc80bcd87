"""Layers that do what no model of transformers does, on branches that a trial may not take."""

import copy
import functools

import pytest
import ropewalk as rw
import torch
from patched import attentions, build, expect_same_training, launches, launches_of, twins
from torch import nn
from torch.testing import assert_close
from torch.utils import checkpoint


def apply_rope(x, cos, sin):
    """It tells the order of the axes by their sizes."""
    axis = 2 if x.shape[1] == cos.shape[1] else 1
    a, b = x.chunk(2, -1)
    return x * cos.unsqueeze(axis) + torch.cat([-b, a], -1) * sin.unsqueeze(axis)


def apply_interleaved_rope(x, cos, sin):
    a, b, cos, sin = x[..., ::2], x[..., 1::2], cos[:, :, None, :4], sin[:, :, None, :4]
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2)


class Rounded(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.round())
    backward = staticmethod(lambda context, gradient: gradient)


class Norm(nn.RMSNorm):
    def __init__(self):
        super().__init__(8, 1e-6)
        self.gain, self.dropout = 1.0, 0.0

    def forward(self, x):
        return nn.functional.dropout(self.gain * super().forward(x), self.dropout, self.training)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm, self.layer_idx = nn.Linear(4, 24), Norm(), 1
        self.log = {"calls": []}
        self.rounds_in_training = False

    def forward(self, hidden_states, position_embeddings, branch=None):
        self.log["calls"].append(branch)
        raw = self.project(hidden_states).unflatten(-1, (3, 8))
        q = self.norm(raw)
        if branch == "writes":
            raw += 1
        if branch == "rounds" or (self.rounds_in_training and self.training):
            q = Rounded.apply(q)
        if branch == "asks":
            q = q * self.norm.weight.numel()
        return apply_rope(q, *position_embeddings) if self.layer_idx else q + 0


def run(layer, tokens=5, **keywords):
    torch.manual_seed(0)
    angles = torch.randn(2, 2, tokens, 4).repeat(1, 1, 1, 2).unbind()
    return layer(torch.randn(2, tokens, 4), angles, **keywords)


def patched_twin(layer):
    return rw.nn.patch(copy.deepcopy(layer))


@pytest.mark.parametrize("keywords", [{}, {"tokens": 3}, {"branch": "asks"}])
def test_other_shapes_and_branches(keywords):
    layer = Layer()
    patched = patched_twin(layer)
    assert patched.log == {"calls": []}
    assert rw.nn.describe(patched)[""].fused == ("rotation", "norm")
    assert_close(run(patched, **keywords), run(layer, **keywords))


@pytest.mark.parametrize(("branch", "words"), [("writes", "writes to"), ("rounds", "gradients")])
def test_a_branch_that_a_later_norm_would_change_is_an_error(branch, words):
    with pytest.raises(rw.Error, match=words):
        run(patched_twin(Layer()), branch=branch)


@pytest.mark.parametrize("path", ["rounds_in_training", "norm.dropout"])
def test_what_happens_only_in_training_keeps_the_norm_unfused(path):
    layer = Layer().eval()
    setattr(layer.norm if "." in path else layer, path.split(".")[-1], 0.5)
    state = torch.get_rng_state()
    with pytest.warns(UserWarning, match="not fused: norm"):
        patched = patched_twin(layer)
    assert torch.equal(torch.get_rng_state(), state)
    assert_close(run(patched.train()), run(layer.train()))


def test_a_setting_of_a_norm_that_changes_later():
    layer = Layer()
    patched = patched_twin(layer)
    patched.norm.gain = layer.norm.gain = 2.0
    assert_close(run(patched), run(layer))


def test_a_first_layer_that_has_no_rope_by_its_index():
    layers = nn.ModuleList([Layer(), Layer()])
    layers[0].layer_idx = 0
    report = rw.nn.describe(rw.nn.patch(layers))
    assert [layer.fused for layer in report.values()] == [(), ("rotation", "norm")]


def test_adapters_that_are_compiled_alone_share_no_graph():
    class Halves(nn.Module):
        def forward(self, hidden_states, position_embeddings):
            for _ in range(1):  # With a break in a loop, the compiler skips this frame.
                torch._dynamo.graph_break()
            return apply_rope(
                hidden_states[:, :, None].repeat(1, 1, 2, 8)[..., :8], *position_embeddings
            )

    class Neighbours(nn.Module):
        def forward(self, hidden_states, position_embeddings):
            for _ in range(1):
                torch._dynamo.graph_break()
            x = hidden_states[:, :, None].repeat(1, 1, 2, 8)[..., :8]
            return apply_interleaved_rope(x, *position_embeddings)

    torch.compiler.reset()
    for layer in Halves(), Neighbours():
        assert_close(run(torch.compile(patched_twin(layer), backend="eager")), run(layer))


def test_a_norm_after_the_rotation_that_is_replaced_gets_a_tensor():
    patched, plain = twins("nanochat")
    for attention in attentions(patched) + attentions(plain):
        attention.q_norm.forward = Rounded.apply
    expect_same_training(patched, plain)


def wrap(layer):
    inner = layer.forward
    layer.forward = lambda *arguments, **keywords: inner(*arguments, **keywords)


def test_a_wrapper_that_keeps_the_forward_in_its_closure():
    plain = build("qwen3")
    patched = copy.deepcopy(plain)
    for attention in attentions(patched):
        wrap(attention)
    expect_same_training(rw.nn.patch(patched), plain)
    assert launches_of(patched) == [2, 2]


def test_unpatch_reaches_a_forward_that_another_library_has_kept():
    patched, plain = twins("qwen3")
    for attention in attentions(patched):
        attention.forward = functools.partial(attention.forward)
    with launches() as seen:
        expect_same_training(rw.nn.unpatch(patched), plain, rtol=0, atol=0)
    assert not seen


def test_selective_checkpointing():
    patched, plain = twins("qwen3")
    saved = [torch.ops.aten.mm.default]
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, saved)
    patched.gradient_checkpointing_enable({"use_reentrant": False, "context_fn": contexts})
    expect_same_training(patched, plain)
