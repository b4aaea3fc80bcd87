"""A Rope lives as long as something needs it, and a check takes memory in step with its job."""

import copy
import gc
import subprocess
import sys

import pytest
import ropewalk as rw
import torch
from expected import rotated, table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

GROWTH = """
import sys
sys.modules["torch"] = None
import numpy as np, ropewalk as rw
def peak_mib():
    return next(int(x.split()[1]) for x in open("/proc/self/status") if "VmHWM" in x) / 1024
{set_up}
before = peak_mib()
{work}
print(peak_mib() - before)
"""


def mib_taken_by(work, set_up=""):
    program = GROWTH.format(set_up=set_up, work=work)
    return float(subprocess.check_output([sys.executable, "-c", program]))


def rope_of(base):
    return rw.Rope(rw.make_frequencies(16, base))


def test_dropped_ropes_give_their_memory_back():
    work = "for base in range(2, 20000): rw.Rope(rw.make_frequencies(128, base)).table(1)"
    assert mib_taken_by(work) < 5


def test_check_slots_reads_only_a_columns_own_bytes():
    set_up = """
column = np.zeros((100, 500_000), np.int64)[:, 0]
column[:] = np.arange(100)
cache = rw.paged_cache(rw.nhd_pages(np.zeros((100, 1, 1, 1))))
rw.check_slots(1, cache, column[:1])
"""
    assert mib_taken_by("rw.check_slots(100, cache, column)", set_up) < 50


def test_angles_their_copies_and_a_backward_pass_outlive_their_rope(device):
    positions, x = torch.tensor([3, 8]), torch.randn(2, 1, 16, requires_grad=True)
    angles = copy.deepcopy(rope_of(301).angles(positions))
    y, _ = rw.nn.rotate(x, None, angles)
    del angles
    gc.collect()
    y.backward(y.detach())
    assert_close(y, rotated(x.detach(), table(9, 16, 301)[positions]))
    assert_close(x.grad, x.detach())


def test_a_mode_that_records_nothing_keeps_no_rope():
    rope = rope_of(305)
    number = rope._number
    with FlopCounterMode(display=False):
        rw.nn.rotate(torch.ones(1, 1, 16), None, rope.angles(torch.tensor([3])))
    del rope
    gc.collect()
    assert rw._native.find_rope(number) is None


def test_a_compiled_backward_pass_outlives_each_rope():
    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def rotate(x, angles):
        return rw.nn.rotate(x, None, angles)[0]

    for base in 306, 307, 308:
        x = torch.randn(2, 1, 16, requires_grad=True)
        y = rotate(x, rope_of(base).angles(torch.tensor([3, 8])))
        gc.collect()
        y.backward(y.detach())
        assert_close(x.grad, x.detach())


@pytest.mark.parametrize(("base", "tracer"), [(302, "export"), (303, "make_fx")])
def test_a_traced_graph_outlives_its_rope(base, tracer):
    class Layer(torch.nn.Module):
        def forward(self, q):
            self.rope.apply(torch.tensor([3, 8]), q)
            return q + 0

    layer, q = Layer(), torch.randn(2, 1, 16)
    layer.rope = rope_of(base)
    if tracer == "export":
        traced = torch.export.export(layer, (q.clone(),)).module()
    else:
        traced = make_fx(layer)(q.clone())
    del layer.rope
    gc.collect()
    assert_close(traced(q.clone()), rotated(q, table(9, 16, base)[[3, 8]]))


def test_the_gpu_frees_dropped_ropes_but_not_one_in_a_graph(gpu):
    def use_many(bases):
        for base in bases:
            rw.Rope(rw.make_frequencies(4096, base)).apply(positions, wide)
            rope_of(base).apply(positions, x.clone())

    x, wide, positions = torch.randn(2, 1, 16), torch.ones(2, 1, 4096), torch.tensor([3, 8])
    rw.warm_up()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        q = x.clone()
        rope_of(304).apply(positions, q)
    use_many(range(1000, 1200))
    free = torch.cuda.mem_get_info()[0]
    use_many(range(2000, 3000))
    assert free - torch.cuda.mem_get_info()[0] < 8 << 20
    graph.replay()
    assert_close(q, rotated(x, table(9, 16, 304)[positions]))
