"""ropewalk.nn.rotate, against the same formula in PyTorch."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import ropewalk as rw
import torch
from conftest import NEEDS_GPU
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

BATCH, SEQ, HEADS, WIDTH = 2, 5, 3, 16
ROPE = rw.Rope(rw.make_frequencies(WIDTH), magnitude=1.25)
NORMS = {
    "none": lambda new, h, w: None,
    "unweighted": lambda new, h, w: rw.RmsNorm(),
    "plain": lambda new, h, w: rw.RmsNorm(new(w)),
    "unit_offset": lambda new, h, w: rw.RmsNorm(new(w), unit_offset=True),
    "across_heads": lambda new, h, w: rw.RmsNorm(new(h * w), across_heads=True),
    "layer_norm": lambda new, h, w: rw.RmsNorm(new(h, w), subtract_mean=True, bias=new(w)),
    "after_rotation": lambda new, h, w: rw.RmsNorm(new(w), after_rotation=True),
}
every_norm = pytest.mark.parametrize("kind", NORMS)


class Case:
    """q and k are [batch, heads, seq, width], as views of a projection."""

    def __init__(
        self, kind, dtype=torch.float32, weights=None, seq=SEQ, heads=(HEADS, HEADS), width=WIDTH
    ):
        def new(*shape, dtype=weights or dtype):
            self.leaves.append(torch.randn(shape, dtype=dtype, requires_grad=True))
            return self.leaves[-1]

        self.leaves = []
        self.q, self.k = (new(BATCH, seq, h, width, dtype=dtype) for h in heads)
        self.norms = {
            f"{x}_norm": NORMS[kind](new, h, width) for x, h in zip("qk", heads, strict=True)
        }
        self.positions = torch.randint(100, (BATCH, seq))
        self.upstream = [torch.randn(BATCH, h, seq, width).to(dtype) for h in heads]

    def ours(self):
        q, k = self.q.transpose(1, 2), self.k.transpose(1, 2)
        return rw.nn.rotate(q, k, ROPE.angles(self.positions), order="bhsd", **self.norms)

    def formula(self):
        angle = self.positions[..., None, None] * torch.tensor(
            ROPE.frequencies, dtype=torch.float64
        )
        cos, sin = 1.25 * angle.cos(), 1.25 * angle.sin()

        def turned(x):
            a, b = x[..., :WIDTH].chunk(2, -1)
            return torch.cat([a * cos - b * sin, b * cos + a * sin, x[..., WIDTH:]], -1)

        def step(x, norm):
            if norm is None:
                return turned(x)
            x = turned(x) if norm.after_rotation else x
            x = x - x.mean(-1, True) if norm.subtract_mean else x
            axes = (-2, -1) if norm.across_heads else -1
            x = x * (x.square().mean(axes, True) + norm.epsilon).rsqrt()
            if norm.weight is not None:
                x = x * (norm.weight.double().view(-1, x.shape[-1]) + norm.unit_offset)
            x = x if norm.bias is None else x + norm.bias
            return x if norm.after_rotation else turned(x)

        pairs = zip((self.q, self.k), self.norms.values(), strict=True)
        return tuple(step(x.double(), norm).transpose(1, 2).to(x.dtype) for x, norm in pairs)

    def results_and_gradients(self, function):
        results = function()
        return [*results, *torch.autograd.grad(results, self.leaves, self.upstream)]

    def check(self):
        found, expected = map(self.results_and_gradients, (self.ours, self.formula))
        dtype = self.q.dtype
        share = max(2 * torch.finfo(dtype).eps, 1e-12 if dtype == torch.float64 else 4e-6)
        for x, y in zip(found, expected, strict=True):
            assert_close(x, y, rtol=0, atol=share * y.abs().max().item())
        return found


@every_norm
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_results_and_gradients_are_the_formulas(device, kind, dtype):
    case = Case(kind, dtype)
    before = case.q.detach().clone()
    found = case.check()
    assert torch.equal(case.q, before)
    assert found[0].stride() == case.q.transpose(1, 2).stride()


@every_norm
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("heads", "width"), [((40, 8), 128), ((9, 3), 80), ((4, 1), 256)])
def test_more_tokens_than_a_gpu_takes_at_once(gpu, kind, dtype, heads, width):
    Case(kind, dtype, seq=1501, heads=heads, width=width).check()


@every_norm
def test_gradcheck(device, kind):
    case = Case(kind, torch.float64, seq=2)
    assert torch.autograd.gradcheck(lambda *_: case.ours(), case.leaves)


@pytest.mark.parametrize("kind", ["none", "plain", "layer_norm"])
@pytest.mark.parametrize("has_k", [True, False])
def test_opcheck(kind, has_k):
    case = Case(kind)
    flat = [rw._arguments.flat_norm(norm) for norm in (case.norms["q_norm"], None)]
    angles = ROPE.angles(case.positions)._flat
    arguments = case.q, case.k if has_k else None, "bshd", *angles, *flat[0], *flat[1]
    assert rw.nn.rotate
    results = torch.library.opcheck(torch.ops.ropewalk.rotate.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("kind", "dynamic"), [("none", False), ("plain", True), ("layer_norm", False)]
)
def test_compiled_it_has_the_same_bits(device, kind, dynamic):
    torch._dynamo.reset()
    case = Case(kind)
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=dynamic)
    assert_close(*map(case.results_and_gradients, (compiled, case.ours)), rtol=0, atol=0)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(device, use_reentrant):
    case = Case("plain")
    results = checkpoint(lambda *_: case.ours(), case.q, case.k, use_reentrant=use_reentrant)
    torch.autograd.backward(results, case.upstream)
    expected = case.results_and_gradients(case.ours)[2:]
    assert_close([leaf.grad for leaf in case.leaves], expected, rtol=0, atol=0)


@pytest.mark.parametrize("weights", [torch.float32, torch.float16])
def test_autocast_keeps_the_dtypes_of_activations_and_weights(device, weights):
    case = Case("plain", torch.bfloat16, weights)
    with torch.autocast(device, torch.bfloat16):
        found = case.results_and_gradients(case.ours)
    assert [x.dtype for x in found] == [torch.bfloat16] * 4 + [weights] * 2
    assert_close(found, case.results_and_gradients(case.formula), rtol=0.02, atol=0.06)


def test_a_weights_gradient_is_the_same_on_every_run(device):
    case = Case("plain", seq=3000)
    runs = [case.results_and_gradients(case.ours)[4:] for _ in range(3)]
    assert_close(runs[1:], runs[:-1], rtol=0, atol=0)
    assert_close(runs[0], case.results_and_gradients(case.formula)[4:], rtol=1e-5, atol=2e-3)


def test_tokens_without_a_batch_or_k_and_with_frozen_weights():
    q = torch.randn(SEQ, HEADS, WIDTH, dtype=torch.float64, requires_grad=True)
    norm = rw.RmsNorm(torch.randn(WIDTH))
    angles = ROPE.angles(torch.arange(SEQ))
    assert rw.nn.rotate(q, None, angles)[1] is None
    assert torch.autograd.gradcheck(lambda q: rw.nn.rotate(q, None, angles, q_norm=norm)[0], q)


@pytest.mark.parametrize("used", [0, 1])
def test_an_unused_result_gives_no_gradients(used):
    case = Case("layer_norm")
    found, expected = (
        torch.autograd.grad(function()[used], case.leaves, case.upstream[used], allow_unused=True)
        for function in (case.ours, case.formula)
    )
    assert sum(gradient is None for gradient in found) == 3
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_frozen_input_gives_a_frozen_result(is_compiled):
    case = Case("none")
    case.q.requires_grad_(False)
    torch._dynamo.reset()
    q, k = torch.compile(case.ours, backend="aot_eager", disable=not is_compiled)()
    assert not q.requires_grad
    assert_close(
        *(torch.autograd.grad(x, case.k, case.upstream[1]) for x in (k, case.formula()[1]))
    )


@NEEDS_GPU
def test_a_cuda_graph_replays_both_passes():
    # Without a default device, since that takes a call through the dispatcher.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        with torch.device("cuda"):
            case = Case("plain", torch.bfloat16, seq=300)
        case.results_and_gradients(case.ours)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        found = [case.results_and_gradients(case.ours) for _ in range(2)]
    # With new inputs, a kernel that did not wait for the one before it would read old sums.
    with torch.cuda.stream(stream):
        for _ in range(20):
            case.upstream[0].normal_()
            graph.replay()
            assert_close(found, [case.results_and_gradients(case.ours)] * 2, rtol=0, atol=0)


def test_a_layer_without_rope_is_only_normalised():
    config = {"model_type": "smollm3", "hidden_size": 64, "num_attention_heads": 4}
    angles = rw.Rope.from_config(config, layer=3).angles(torch.arange(SEQ))
    q = torch.randn(SEQ, HEADS, WIDTH, dtype=torch.float64, requires_grad=True)
    for norm in None, rw.RmsNorm():
        assert torch.autograd.gradcheck(
            lambda q, n=norm: rw.nn.rotate(q, None, angles, q_norm=n)[0], q
        )
    assert torch.equal(rw.nn.rotate(q, None, angles)[0], q)


def test_no_tokens_give_a_weight_a_gradient_of_zero():
    case = Case("plain", seq=0)
    assert not case.results_and_gradients(case.ours)[4].any()


def test_without_a_norm_it_keeps_no_activations():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.shape), lambda x: x):
        Case("none").ours()
    assert saved == [(BATCH, SEQ)]


def test_positions_that_change_before_the_backward_pass_are_noticed():
    case = Case("none")
    loss = case.ours()[0].sum()
    case.positions += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_derivatives_that_it_lacks_are_refused():
    case = Case("plain")
    with pytest.raises(rw.Error, match="it has no second derivative"):
        torch.autograd.grad(case.ours()[0].sum(), case.q, create_graph=True)
    angles = ROPE.angles(case.positions)
    for transform in torch.func.grad, torch.func.vmap:
        with pytest.raises(rw.Error, match=r"under torch\.func"):
            transform(lambda q: rw.nn.rotate(q, None, angles, order="bshd")[0].sum())(case.q)
    with torch.autograd.forward_ad.dual_level(), torch.no_grad():
        case.q = torch.autograd.forward_ad.make_dual(case.q, case.q.clone())
        with pytest.raises(NotImplementedError, match="jvp"):
            case.ours()
    cos = torch.ones(SEQ, WIDTH // 2, requires_grad=True)
    with pytest.raises(rw.Error, match="the angles require a gradient"):
        rw.nn.rotate(case.k, None, rw.token_angles(cos, cos), order="bshd")


def test_mistakes_are_refused():
    q, angles = torch.ones(BATCH, SEQ, HEADS, WIDTH), ROPE.angles(torch.arange(SEQ))
    with pytest.raises(rw.Error, match="order='bshd' or order='bhsd'"):
        rw.nn.rotate(q, None, angles)
    with pytest.raises(TypeError, match="the angles is a ndarray"):
        rw.nn.rotate(q, None, ROPE.angles(np.arange(SEQ)), order="bshd")
    with pytest.raises(TypeError, match="a bias is a ndarray"):
        norm = replace(rw.RmsNorm(), weight=np.ones(WIDTH, np.float32))
        rw.nn.rotate(q, None, angles, order="bshd", q_norm=norm)
    with pytest.raises(rw.Error, match="they need one device"):
        rw.nn.rotate(q.to("meta"), None, angles, order="bshd")


def test_only_nn_needs_pytorch():
    program = (
        "import sys; sys.modules['torch'] = None; import importlib.util;"
        "importlib.util.find_spec = lambda _: None; import ropewalk; print('imported'); ropewalk.nn"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "ModuleNotFoundError" in result.stderr
