import ctypes
import inspect
import re
from pathlib import Path

import pytest
import ropewalk as rw
import torch
from ropewalk.compat import sglang

OVERLAPS = ["off", "on", "early_loads"]
ROPE = rw.Rope(rw.make_frequencies(16))


def operands():
    torch.manual_seed(0)
    activations = [torch.randn(2, 1, width) for width in (16, 16, 16, 16, 32)]
    return [*activations, torch.zeros(1, 4, 32), torch.tensor([3, 1])]


def every_operation(q, k, v, nope, whole, entries, indices):
    angles, cache = ROPE.angles(indices), rw.mla_cache(entries, 16)
    return [
        (ROPE.apply, (indices, q, k)),
        (rw.apply_rope, (q, k, angles)),
        (rw.apply_rms_norm, (q, None, rw.RmsNorm())),
        (rw.write_kv_cache, (k, v, cache, indices)),
        (rw.gather_kv_cache, (v, k, cache, indices)),
        (rw.rope_and_cache, (q, k, v, angles, cache, indices)),
        (rw.concat_mla_k, (whole, nope, k)),
        (rw.concat_mla_q, (whole, nope, q, angles)),
        (rw.rope_and_cache_mla, (whole, nope, q, k, v, angles, cache, indices)),
    ]


def run_all(tensors, overlap):
    for operation, arguments in every_operation(*tensors):
        operation(*arguments, overlap=overlap)


def overlapped_edges(graph):
    """For each edge of the graph, whether it is a programmatic one."""
    get_edges = ctypes.CDLL("libcuda.so.1").cuGraphGetEdges_v2
    count = ctypes.c_size_t(64)
    sources, targets = (ctypes.c_void_p * 64)(), (ctypes.c_void_p * 64)()
    data = (ctypes.c_uint8 * 8 * 64)()  # Two ports, then the type.
    handle = ctypes.c_void_p(graph.raw_cuda_graph())
    assert get_edges(handle, sources, targets, data, ctypes.byref(count)) == 0
    return [edge[2] == 1 for edge in data[: count.value]]


@pytest.fixture(params=["a new stream", "a used stream"])
def capture(request, gpu):
    """Captures a function, on a stream that has had a call or has not."""
    major, minor = torch.cuda.get_device_capability()
    if major < 9 or not re.search(f"HOPPER|BLACKWELL|sm_{major}{minor}", rw.kokkos_configuration):
        pytest.skip("needs sm_90")
    rw.warm_up()
    is_new = request.param == "a new stream"
    stream = torch.cuda.Stream(priority=-1 if is_new else 0)  # The other tests run calls at 0.
    if not is_new:
        with torch.cuda.stream(stream):
            rw.warm_up()

    def captured(work):
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        with torch.cuda.graph(graph, stream=stream):
            work()
        return graph

    return captured


def test_the_default_is_that_of_cpp():
    header = Path(__file__).parents[2] / "include/ropewalk/overlap.hpp"
    default = re.search(r"kDefaultOverlap = Overlap::(\w+)", header.read_text())[1]
    for operation, _ in every_operation(*operands()):
        parameter = inspect.signature(operation).parameters["overlap"]
        assert (parameter.default, parameter.kind) == (default, parameter.KEYWORD_ONLY)


@pytest.mark.parametrize("wrong", ["early", "ON", "on\0", "", True, 1, None])
def test_another_value_is_refused(device, wrong):
    for operation, arguments in every_operation(*operands()):
        with pytest.raises(rw.Error, match=r"overlap is .*be 'off', 'on' or 'early_loads'"):
            operation(*arguments, overlap=wrong)


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("compiles", [False, True])
def test_the_bits_stay_the_same(device, overlap, compiles):
    expected, tensors = operands(), operands()
    run_all(expected, "off")
    torch._dynamo.reset()
    run = torch.compile(run_all, fullgraph=True, backend="aot_eager") if compiles else run_all
    run(tensors, overlap)
    assert all(map(torch.equal, tensors, expected))


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_each_captured_call_overlaps_as_asked(capture, overlap):
    expected, tensors = operands(), operands()
    run_all(expected, "off")

    def work():
        for operation, arguments in every_operation(*tensors):
            tensors[0].mul_(1)
            operation(*arguments, overlap=overlap)

    graph, calls = capture(work), len(every_operation(*tensors))
    edges = overlapped_edges(graph)
    assert (len(edges), sum(edges)) == (2 * calls - 1, 0 if overlap == "off" else calls)
    graph.replay()
    assert all(map(torch.equal, tensors, expected))


def test_a_compat_function_overlaps_if_its_original_does(capture):
    q, k, _, nope, whole, *_ = operands()

    def edges_of(function, *arguments):
        return overlapped_edges(capture(lambda: (q.mul_(1), function(*arguments))))

    assert edges_of(sglang.concat_mla_absorb_q, nope, q) == [True]
    assert edges_of(sglang.concat_mla_k, whole, nope, k) == [False]
