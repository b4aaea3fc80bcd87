"""A bad index on a GPU, where the kernel can only skip its token."""

import subprocess
import sys

import pytest
import ropewalk as rw
import torch
from expected import table
from ropewalk.compat import flashinfer

ROPE = rw.Rope(rw.make_frequencies(32))

ONLY_REPLAYS = """
import multiprocessing, os, sys, time
import ropewalk as rw, torch

def replay(slot):
    cache = rw.paged_cache(rw.nhd_pages(torch.zeros(1, 4, 1, 8, device="cuda")))
    k, slots = torch.ones(1, 1, 8, device="cuda"), torch.tensor([0], device="cuda")
    graph = torch.cuda.CUDAGraph()
    rw.warm_up()
    with torch.cuda.graph(graph):
        rw.write_kv_cache(k, None, cache, slots)
    slots.fill_(slot)
    graph.replay()
    torch.cuda.synchronize()
"""
IN_A_WORKER = """
worker = multiprocessing.get_context("fork").Process(target=replay, args=[4])
worker.start()
worker.join()
sys.exit(worker.exitcode)
"""
CAUGHT = """
replay(4)
try:
    rw.check()
except IndexError:
    time.sleep(0.5)
"""


@pytest.mark.parametrize(
    ("program", "status", "is_printed"),
    [
        ("replay(3)", 0, False),
        ("replay(4)", 1, True),
        ("replay(4); sys.exit(0)", 1, True),
        ("replay(4); time.sleep(2); os._exit(7)", 7, True),
        (IN_A_WORKER, 1, True),
        (CAUGHT, 0, False),
    ],
    ids=["good", "bad", "sys.exit", "never exits", "worker", "caught"],
)
def test_a_program_that_only_replays_is_told(gpu, program, status, is_printed):
    command = [sys.executable, "-c", ONLY_REPLAYS + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "token 0 has slot 4" in done.stderr) == (status, is_printed), done


def assert_only_token_1_is_nan(*tensors):
    with pytest.raises(IndexError, match="token 1 has"):
        rw.check()
    for x in tensors:
        assert x[1].float().isnan().all()
        assert x[[0, 2]].float().isfinite().all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("norm", [None, rw.RmsNorm(), rw.RmsNorm(across_heads=True)])
def test_a_skipped_token_and_its_gradient_are_nan(gpu, dtype, norm):
    q, k = (torch.randn(3, heads, 48, dtype=dtype, requires_grad=True) for heads in (4, 2))
    results = rw.nn.rotate(q, k, ROPE.angles(torch.tensor([0, -1, 2])), q_norm=norm, k_norm=norm)
    assert_only_token_1_is_nan(*results)
    torch.autograd.backward(results, [torch.ones_like(x) for x in results])
    assert_only_token_1_is_nan(q.grad, k.grad)


def test_so_is_it_in_every_other_separate_output(gpu):
    bad, x = torch.tensor([0, 9, 2]), torch.randn(3, 2, 32)
    assert_only_token_1_is_nan(
        *flashinfer.apply_rope_with_cos_sin_cache(bad, x.flatten(1), x.flatten(1), 32, table(4, 32))
    )
    rw.gather_kv_cache(x, None, rw.paged_cache(rw.nhd_pages(torch.ones(1, 4, 2, 32))), bad)
    assert_only_token_1_is_nan(x)
