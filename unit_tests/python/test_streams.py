import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cuda_driver as driver
import pytest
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


class Turner:
    """Each call turns q by one more position."""

    def __init__(self, base=10000.0):
        self.base, self.rope = base, rw.Rope(rw.make_frequencies(32, base))
        self.q, self.one = torch.ones(1, 2, 32), torch.tensor([1])
        torch.cuda.synchronize()

    def __call__(self):
        self.rope.apply(self.one, self.q)

    def assert_turned(self, times):
        torch.cuda.synchronize()
        expected = rotated(torch.ones_like(self.q), table(times + 1, 32, self.base)[[times]])
        assert_close(self.q, expected)


@pytest.fixture
def turn(gpu):
    rw.warm_up()
    return Turner()


def on_another_thread(work):
    context = driver.make("cuCtxGetCurrent")

    def on_a_new_stream():
        driver.call("cuCtxSetCurrent", context)
        with torch.cuda.stream(driver.new_stream()):
            return work()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(on_a_new_stream).result()


@pytest.mark.parametrize("run", [lambda work: work(), on_another_thread], ids=["one", "two"])
def test_two_captures_may_be_open_on_one_thread_or_two(turn, run):
    inner = []

    def outer():
        turn()
        inner.append(run(lambda: driver.capture(turn, driver.RELAXED)))
        turn()

    driver.replay(driver.capture(outer, driver.RELAXED))
    turn.assert_turned(2)
    driver.replay(inner[0])
    turn.assert_turned(3)


def test_calls_before_and_inside_a_conditional_node(turn):
    inside = Turner(555)
    graph = driver.capture(lambda: (turn(), driver.capture_if_true(lambda: (inside(), turn()))))
    del inside.rope
    gc.collect()
    rw.check()  # It frees what no graph keeps, whose memory the next Rope would get.
    Turner(556)()
    driver.replay(graph)
    turn.assert_turned(2)
    inside.assert_turned(1)


def test_a_new_stream_and_rope_beside_another_threads_capture(turn):
    eager, slots = Turner(557), torch.tensor([0, 1])
    cache = rw.paged_cache(rw.nhd_pages(torch.zeros(2, 1, 1, 8)))

    def beside():
        eager()
        rw.copy_pages(cache, slots[:1], slots[1:])
        rw.check_slots(2, cache, slots)

    driver.replay(driver.capture(lambda: (turn(), on_another_thread(beside), turn())))
    turn.assert_turned(2)
    eager.assert_turned(1)


def test_the_very_first_call_beside_another_threads_capture(gpu):
    program = """
import torch, cuda_driver as driver, test_streams as tests
torch.set_default_device("cuda")
first, x = tests.Turner(), torch.zeros(1).add_(1)
driver.replay(driver.capture(lambda: (x.add_(1), tests.on_another_thread(first), x.add_(1))))
first.assert_turned(1)
print(x.item())
"""
    with Path("/proc/self/maps").open() as libraries:
        if any("libkokkoscore.so" in line for line in libraries):
            pytest.skip("a shared Kokkos waits for the whole device as it starts")
    folder = Path(__file__).parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=folder) == b"3.0\n"


def test_a_captured_call_has_its_streams_priority(turn):
    assert driver.priorities_in(driver.capture(turn, priority=-2)) == [-2]


def test_a_stream_may_be_destroyed_after_a_call(turn):
    for _ in range(3):
        with torch.cuda.stream(stream := driver.new_stream()):
            turn()
            stream.synchronize()
            driver.call("cuStreamDestroy_v2", driver.current_stream())
    rw.check()
    turn.assert_turned(3)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_a_green_context_keeps_its_order_of_work_and_stays_current(turn, has_own_stream):
    from torch.cuda.green_contexts import GreenContext

    green = GreenContext.create(16, 0)
    green.set_context()
    try:
        with torch.cuda.stream(green.Stream() if has_own_stream else torch.cuda.current_stream()):
            before = driver.make("cuCtxGetCurrent").value
            torch.cuda._sleep(100_000_000)
            turn.q.fill_(1)
            turn()
            seen = turn.q.cpu()
            assert driver.make("cuCtxGetCurrent").value == before
    finally:
        green.pop_context()
    turn.assert_turned(1)
    assert torch.equal(seen, turn.q.cpu())
