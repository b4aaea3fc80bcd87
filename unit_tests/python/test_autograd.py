"""A derivative is right or refused."""

import pytest
import ropewalk as rw
import torch
from calls import CALLS, ROPE, changed, tensors
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

every_call = pytest.mark.parametrize("call", CALLS, ids=str)


def floats_of(call):
    return [name for name, x in call.arguments().items() if x.dtype == torch.float32]


def rotate_a_copy(x):
    y = x.clone()
    ROPE.apply(torch.arange(3), y)
    return y


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, backend="aot_eager")


@every_call
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_written_tensors_and_no_others_get_a_new_version(device, call, mode):
    arguments = call.arguments()
    with mode():
        call.function(**arguments)
    assert changed(arguments, call.arguments()) == call.written
    assert {name for name, x in arguments.items() if x._version} == call.written


def test_a_refused_call_leaves_the_version():
    q = torch.ones(3, 2, 8)
    with pytest.raises(IndexError):
        ROPE.apply(torch.tensor([0, -1, 0]), q)
    assert q._version == 0


@pytest.mark.parametrize(
    "prepare", [lambda function: function, compiled], ids=["eager", "compiled"]
)
def test_backward_notices_a_write(prepare):
    q = torch.ones(3, 2, 16, requires_grad=True).exp()  # exp keeps its result.
    with torch.no_grad():
        prepare(ROPE.apply)(torch.arange(3), q[..., 8:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        q.sum().backward()


@every_call
def test_no_argument_may_require_a_gradient(call):
    for name in floats_of(call):
        arguments = call.arguments()
        arguments[name].requires_grad_()
        with pytest.raises(rw.Error, match="requires a gradient") as raised:
            call.function(**arguments)
        assert "no_grad" not in str(raised.value)


@every_call
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_no_argument_may_have_a_tangent(call, mode):
    arguments = call.arguments()
    with forward_ad.dual_level(), mode():
        for name in floats_of(call):
            dual = forward_ad.make_dual(arguments[name].clone(), arguments[name].clone())
            with pytest.raises(rw.Error, match="has a tangent"):
                call.function(**arguments | {name: dual})
        call.function(**arguments)
    assert not changed(arguments, call.results())


def backward(function, x):
    function(x.requires_grad_()).sum().backward()


def grad(function, x):
    func.grad(lambda x: function(x).sum())(x)


def outer_grad(function, x):
    """The inner gradient does not pass through the function, but the outer one does."""
    grad(lambda x: func.grad(lambda weight: (weight * function(x)).sum())(torch.ones_like(x)), x)


def jvp(function, x):
    func.jvp(function, (x,), (x,))


def vmap(function, x):
    func.vmap(function)(x[None])


@pytest.mark.parametrize("transform", [backward, grad, outer_grad, jvp, vmap])
@pytest.mark.parametrize("how", ["eager", "traced", "compiled"])
def test_a_transform_is_refused(transform, how):
    x, function = tensors()["q"], rotate_a_copy
    if how == "traced":
        function = make_fx(function)(x)
    elif how == "compiled" and transform is backward:
        function = compiled(function)
    elif how == "compiled":
        transform = compiled(transform)
    words = r"ropewalk(::apply_rope)?: .*(a gradient|a tangent|by vmap|by torch\.func)"
    with pytest.raises((rw.Error, TypeError, RuntimeError), match=words):
        transform(function, x)


def test_functionalize_is_refused():
    with pytest.raises(rw.Error, match="q has no memory"):
        func.functionalize(lambda x: ROPE.apply(torch.arange(3), x[..., 8:]))(torch.ones(3, 2, 16))


def test_a_compiled_function_may_differentiate_around_a_call():
    x, weight = tensors()["q"], torch.ones(3, 2, 8, requires_grad=True)
    compiled(lambda x: (weight * rotate_a_copy(x)).sum())(x).backward()
    assert torch.equal(weight.grad, rotate_a_copy(x))
