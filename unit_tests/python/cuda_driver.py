"""The little of CUDA's driver that PyTorch does not offer."""

import ctypes
import functools
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import torch

GLOBAL, RELAXED = 0, 2


class ConditionalNode(ctypes.Structure):
    """CUgraphNodeParams, with its conditional member."""

    _fields_ = (
        ("kind", c_int * 4),
        ("handle", c_uint64),
        ("type", c_int),
        ("size", c_uint),
        ("bodies", ctypes.POINTER(c_void_p)),
        ("context", c_void_p),
        ("reserved", c_uint64 * 26),
    )


@functools.cache
def _library():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(_library(), name)(*arguments) == 0, name


def make(name, *arguments):
    call(name, byref(handle := c_void_p()), *arguments)
    return handle


def current_stream():
    return c_void_p(torch.cuda.current_stream().cuda_stream)


def new_stream(priority=0):
    """One that no call has seen, which PyTorch's pool does not promise."""
    return torch.cuda.ExternalStream(make("cuStreamCreateWithPriority", 1, priority).value)


def capture(work, mode=GLOBAL, priority=0):
    with torch.cuda.stream(new_stream(priority)):
        call("cuStreamBeginCapture_v2", current_stream(), mode)
        try:
            work()
        finally:
            call("cuStreamEndCapture", current_stream(), byref(graph := c_void_p()))
    return graph


def replay(graph):
    executable = make("cuGraphInstantiateWithFlags", graph, c_uint64())
    call("cuGraphLaunch", executable, current_stream())
    torch.cuda.synchronize()


def capture_if_true(work):
    """During a capture, adds a conditional node that always runs `work`."""
    graph, nodes, edges, count = c_void_p(), c_void_p(), c_void_p(), c_size_t()
    outputs = map(byref, (graph, nodes, edges, count))
    call("cuStreamGetCaptureInfo_v3", current_stream(), byref(c_int()), None, *outputs)
    context = make("cuCtxGetCurrent")
    handle = make("cuGraphConditionalHandleCreate", graph, context, 1, 1)
    node = ConditionalNode(kind=(13,), handle=handle.value, size=1, context=context)
    added = make("cuGraphAddNode_v2", graph, nodes, edges, count, byref(node))
    call(
        "cuStreamUpdateCaptureDependencies_v2", current_stream(), byref(added), None, c_size_t(1), 1
    )
    with torch.cuda.stream(new_stream()):
        body = c_void_p(node.bodies[0])
        call("cuStreamBeginCaptureToGraph", current_stream(), body, None, None, c_size_t(), GLOBAL)
        work()
        call("cuStreamEndCapture", current_stream(), byref(c_void_p()))


def priorities_in(graph):
    nodes, count = (c_void_p * 8)(), c_size_t(8)
    call("cuGraphGetNodes", graph, nodes, byref(count))
    values = [(c_int * 16)() for _ in range(count.value)]
    for node, value in zip(nodes, values, strict=False):
        call("cuGraphKernelNodeGetAttribute", c_void_p(node), 8, value)
    return [value[0] for value in values]
