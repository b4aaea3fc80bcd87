"""A recorded call is replayed on other tensors."""

import subprocess
import sys

import pytest
import ropewalk as rw
import torch
from calls import CALLS, ROPE, changed
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

every_call = pytest.mark.parametrize("call", CALLS, ids=str)


def export(function, example):
    module = type("Layer", (torch.nn.Module,), {"forward": lambda _, values: function(values)})
    return torch.export.export(module(), (example,)).module()


TRACERS = {
    "jit": lambda function, example: torch.jit.trace(function, (example,)),
    "make_fx": lambda function, example: make_fx(function)(example),
    "pre_dispatch": lambda function, example: make_fx(function, pre_dispatch=True)(example),
    "symbolic": lambda function, example: make_fx(function, tracing_mode="symbolic")(example),
    "export": export,
    "compile": lambda function, _: torch.compile(function, backend="aot_eager", fullgraph=True),
}
HAS_JIT = pytest.mark.skipif(
    not hasattr(torch.jit, "trace"), reason="this PyTorch has no jit.trace"
)
JIT = pytest.param("jit", marks=HAS_JIT)


@every_call
@pytest.mark.parametrize("tracer", [JIT if name == "jit" else name for name in TRACERS])
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* deprecated")
def test_a_tracer_keeps_the_call(call, tracer):
    def function(values):
        call.function(*values)
        return values[0].clone()

    arguments = call.arguments()
    example = tuple(x.clone() for x in arguments.values())
    torch._dynamo.reset()
    first = TRACERS[tracer](function, example)(tuple(arguments.values()))
    results = call.results()
    assert not changed(arguments, results)
    assert torch.equal(first, next(iter(results.values())))
    assert {name for name, x in arguments.items() if x._version} == call.written


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_the_compiler_finds_inputs_that_start_inside_their_storage(backend):
    positions = torch.tensor([1, 5, 9])

    def layer(reshaped, sliced, cloned, still_needed, whole):
        copy, old = cloned.clone(), still_needed.clone()
        ROPE.apply(positions, reshaped.view(3, 3, 16)[:, 1:])
        ROPE.apply(positions, sliced[:, 2:4], sliced[:, 4:5])
        ROPE.apply(positions, copy[:, 1:])
        ROPE.apply(positions, still_needed, whole)
        return copy, old + still_needed

    direct = [torch.randn(4, 3, 6, 8) for _ in range(5)]
    traced = [x.clone() for x in direct]
    torch._dynamo.reset()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    assert_close(compiled(*[x[1] for x in traced]), layer(*[x[1] for x in direct]))
    assert_close(traced, direct)


def test_an_exported_program_can_be_compiled_in_another_process(tmp_path):
    """There Dynamo never sees ropewalk's code."""

    class Layer(torch.nn.Module):
        def forward(self, q, positions):
            old = q + 0
            ROPE.apply(positions, q)
            return old + q

    base, positions = torch.randn(7, 2, 8), torch.arange(5)
    exported = torch.export.export(Layer(), (base.clone()[2:], positions))
    torch.export.save(exported, tmp_path / "layer.pt2")
    torch.save((base, Layer()(base.clone()[2:], positions)), tmp_path / "values.pt")
    program = """
import ropewalk as rw, torch
rope = rw.Rope(rw.make_frequencies(8))
base, expected = torch.load("values.pt")
compiled = torch.compile(torch.export.load("layer.pt2").module(), fullgraph=True)
torch.testing.assert_close(compiled(base[2:], torch.arange(5)), expected)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("tracer", [JIT, "make_fx"])
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* deprecated")
def test_a_tracer_cannot_record_a_numpy_array(tracer):
    def function(q):
        rw.apply_rope(q, None, rw.table_angles(ROPE.table(3), torch.arange(3)))
        return q

    with pytest.raises(rw.Error, match=r"cannot trace this call.*ndarray"):
        TRACERS[tracer](function, torch.ones(3, 2, 8))


@every_call
def test_a_mode_that_only_watches_changes_nothing(call):
    arguments = call.arguments()
    with FlopCounterMode(display=False):
        call.function(**arguments)
    assert not changed(arguments, call.results())


def test_fake_tensors_work_only_among_themselves():
    real = torch.ones(3, 2, 8)
    with FakeTensorMode(allow_non_fake_inputs=True):
        ROPE.apply(torch.arange(3), torch.ones(3, 2, 16)[..., 8:])
        with pytest.raises(TypeError, match="positions is a FakeTensor"):
            ROPE.apply(torch.arange(3), real)
