"""Forks, exits and threads. The programs do without PyTorch where they can, to start quickly."""

import os
import subprocess
import sys
import threading

import pytest
import ropewalk as rw
from conftest import HAS_GPU

WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = None
from numpy import arange, ones
"""
WITH_PYTORCH = "from torch import arange, ones\n"

BUSY_THREADS = """
import os, signal, threading
import ropewalk

rope = ropewalk.Rope(ropewalk.make_frequencies(64))

def rotate(tokens):
    q = ones((tokens, 8, 64))
    rope.apply(arange(tokens), q)
    return q

def keep_calling(function, *arguments):
    def loop():
        while True:
            function(*arguments)
            has_called.set()

    has_called = threading.Event()
    threading.Thread(target=loop, daemon=True).start()
    has_called.wait()

keep_calling(rope.apply, arange(2000), ones((2000, 8, 64)))
keep_calling(rope.apply, arange(1), ones((1, 8, 64)))
keep_calling(rope.table, 500)
"""


def run(program, stderr=""):
    """With two threads, so that an OpenMP build has a pool."""
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program],
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, stderr)
    return done.stdout


def test_the_child_of_a_fork_can_call():
    forks = """
expected = rotate(64), rope.table(64)
for _ in range(10):
    if os.fork() == 0:
        signal.alarm(60)
        is_right = (rotate(64) == expected[0]).all() and (rope.table(64) == expected[1]).all()
        sys.exit(0 if is_right else 1)
    print(os.wait()[1])
"""
    # A child cannot use CUDA, even to finalise it, and Kokkos says so.
    notice = "Kokkos::Cuda ERROR: Failed to call Kokkos::Cuda::finalize()\n"
    notices = 10 * notice if HAS_GPU else ""
    assert run(WITHOUT_PYTORCH + BUSY_THREADS + forks, notices).split() == ["0"] * 10


@pytest.mark.parametrize("imports", [WITH_PYTORCH, *[WITHOUT_PYTORCH] * 5], ids=range(6))
def test_python_exits_while_daemon_threads_call(imports):
    assert run(imports + BUSY_THREADS + "print('done')") == "done\n"


def test_an_exit_handler_may_wait_for_a_thread_that_calls():
    handler = """
import atexit

@atexit.register
def finish():
    may_finish.set()
    worker.join()
"""
    worker = """
may_finish = threading.Event()
work = lambda: may_finish.wait() and print(rotate(2).shape)
worker = threading.Thread(target=work, daemon=True)
worker.start()
"""
    assert run(WITHOUT_PYTORCH + handler + BUSY_THREADS + worker) == "(2, 8, 64)\n"


def test_other_threads_run_while_a_table_is_made():
    rope, may_run, has_run = rw.Rope(rw.make_frequencies(64)), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_run.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now a thread keeps the GIL until it gives it up.
    try:
        rope.table(1)  # The first call may import NumPy's modules.
        other.start()
        may_run.set()
        assert any(rope.table(20_000).size and has_run.is_set() for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
        other.join()
