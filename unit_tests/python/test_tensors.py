"""Each argument of each operation, as a tensor or an array of an unusual kind."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import ropewalk as rw
import torch
from calls import CALLS, ROPE, changed, tensors
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

every_call = pytest.mark.parametrize("call", CALLS, ids=str)


@pytest.fixture(scope="module")
def mesh():
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    yield init_device_mesh("cpu", (2,))
    torch.distributed.destroy_process_group()


def with_storage_of(size, x):
    x.untyped_storage().resize_(size)
    return x


def require_each_refused(call, make_unusual, words):
    before = call.arguments()
    for name in before:
        arguments = call.arguments()
        unusual = make_unusual(arguments.pop(name))
        with pytest.raises((rw.Error, TypeError), match=f"^ropewalk: .*{words}"):
            call.function(**arguments, **{name: unusual})
        assert not changed(arguments, before)


@every_call
@pytest.mark.parametrize(
    ("make_unusual", "words"),
    [
        (torch._neg_view, "lazily negated"),
        (lambda x: with_storage_of(0, x), "has no memory"),
        (lambda x: with_storage_of(0, x.clone()), "has no memory"),
        (torch._to_functional_tensor, "has no memory"),
        (lambda x: FakeTensorMode().from_tensor(x), "is a FakeTensor"),
        (lambda x: x.to("meta"), "on meta"),
        (lambda x: x.float().to_sparse(), "sparse_coo"),
    ],
    ids=["negated", "freed slice", "freed", "functional", "fake", "meta", "sparse"],
)
def test_a_tensor_that_is_not_its_memory_is_refused(device, call, make_unusual, words):
    require_each_refused(call, make_unusual, words)


@every_call
def test_a_storage_that_is_one_byte_short_is_refused(call):
    require_each_refused(call, lambda x: with_storage_of(2 * x.nbytes - 1, x), "has a storage of")


@every_call
def test_a_slice_of_a_distributed_tensor_is_refused(mesh, call):
    def distributed(x):
        return DTensor.from_local(torch.stack([x, x]), mesh, [Replicate()])[1]

    require_each_refused(call, distributed, "is a DTensor")


def test_the_compiler_refuses_them_too(mesh):
    q, positions = tensors()["q"], tensors()["positions"]
    for unusual, words in [
        ((positions, torch._neg_view(q)), "q is lazily negated"),
        ((torch._neg_view(positions), q), "positions is lazily negated"),
        ((positions.to("meta"), q), "positions is on meta"),
        ((positions, DTensor.from_local(q, mesh, [Replicate()])), "a tensor is distributed"),
    ]:
        torch._dynamo.reset()
        with pytest.raises((rw.Error, RuntimeError), match=f"ropewalk::apply_rope: {words}"):
            torch.compile(ROPE.apply, backend="aot_eager")(*unusual)


@every_call
@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: torch.nn.Parameter(x, requires_grad=False),
        lambda x: x.as_subclass(type("Tagged", (torch.Tensor,), {})),
        torch._lazy_clone,
    ],
    ids=["parameter", "subclass", "copy on write"],
)
def test_a_tensor_that_is_its_memory_works(device, call, wrap):
    arguments = {name: wrap(x) for name, x in call.arguments().items()}
    call.function(**arguments)
    assert not changed(arguments, call.results())


def test_a_tensor_without_elements_needs_no_memory(device):
    q = with_storage_of(0, torch.ones(4, 2, 8)[4:])
    ROPE.apply(torch.arange(0), q)
    assert q.untyped_storage().nbytes() == 0


def as_numpy(x):
    if x.is_floating_point() and x.dtype != torch.float32:
        return x.float().numpy().astype(getattr(ml_dtypes, str(x.dtype).removeprefix("torch.")))
    return x.numpy().copy()


def as_tensors(arrays):
    return {name: torch.from_numpy(x.astype(np.float64)) for name, x in arrays.items()}


@every_call
def test_only_what_is_written_needs_to_be_writable(call):
    arrays = {name: as_numpy(x) for name, x in call.arguments().items()}
    for name, array in arrays.items():
        array.flags.writeable = name in call.written
    call.function(**arrays)
    assert not changed(as_tensors(arrays), call.results())
    for name in call.written:
        arrays[name].flags.writeable = False
        named = name if name in ("q", "k", "v") or name.endswith("_out") else ""
        with pytest.raises(rw.Error, match=f"{named} is read-only"):
            call.function(**arrays)
        arrays[name].flags.writeable = True


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bfloat16,
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.float8_e4m3fnuz,
        torch.float8_e5m2fnuz,
    ],
)
def test_numpy_has_the_narrow_types_through_ml_dtypes(dtype):
    q, out = tensors()["q"].bfloat16(), torch.zeros(3, 2, 16).to(dtype)
    array = as_numpy(out)
    rw.apply_rope(q, None, ROPE.angles(torch.arange(3)), q_out=out[..., ::2])
    rw.apply_rope(as_numpy(q), None, ROPE.angles(np.arange(3)), q_out=array[..., ::2])
    assert array.tobytes() == as_numpy(out).tobytes()


@pytest.mark.parametrize("dtype", [np.dtype("f4").newbyteorder(), ml_dtypes.float8_e4m3b11fnuz])
def test_another_dtype_is_named(dtype):
    with pytest.raises(TypeError, match=f"q is a .*ndarray of {np.dtype(dtype)} "):
        ROPE.apply(np.arange(3), np.ones((3, 2, 8), dtype))


def test_numpy_works_without_pytorch():
    program = """
import sys
sys.modules["torch"] = None
import numpy, ropewalk
q = numpy.array([[[1.0, 0.0]]])
ropewalk.Rope([1.0]).apply(numpy.array([1]), q)
assert numpy.allclose(q, [numpy.cos(1), numpy.sin(1)])
"""
    subprocess.run([sys.executable, "-c", program], check=True)
