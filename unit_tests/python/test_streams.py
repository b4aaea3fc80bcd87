import subprocess
import sys

import ropewalk as rw
import torch
from expected import rotated, table
from torch.testing import assert_close


def test_a_call_follows_the_current_stream(gpu):
    rope, q, positions = (
        rw.Rope(rw.make_frequencies(32)),
        torch.zeros(2, 1, 32),
        torch.tensor([1, 2]),
    )
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        rope.apply(positions, q)
        torch.cuda._sleep(100_000_000)
        q.fill_(1)
        rope.apply(positions, q)
    stream.synchronize()
    assert_close(q, rotated(torch.ones_like(q), table(3, 32)[positions]))


def test_a_new_rope_on_a_new_stream_can_be_captured(gpu):
    rw.warm_up()
    x, positions, graph = torch.randn(2, 1, 32), torch.tensor([0, 0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(priority=-1)):
        q = x * 2
        rw.Rope(rw.make_frequencies(32, 777)).apply(positions, q)
        result = q + 1
    for position in (3, 8):
        x.normal_()
        positions.fill_(position)
        graph.replay()
        assert_close(result, rotated(x * 2, table(9, 32, 777)[positions]) + 1)


def test_the_very_first_call_in_a_capture_names_the_remedy(gpu):
    program = """
import torch, ropewalk
q, positions = torch.ones(1, 1, 2).cuda(), torch.ones(1).long().cuda()
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    ropewalk.Rope([1.0]).apply(positions, q + 1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "call ropewalk.warm_up() before the capture" in done.stderr
