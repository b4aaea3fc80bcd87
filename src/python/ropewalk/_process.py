"""A fork and the interpreter's exit: neither cuts into a call, and no bad index goes unreported."""

import atexit
import multiprocessing.util
import os
import sys

from . import _native


def _prints_a_bad_index() -> bool:
    """One on the GPU that no call has raised, as in a program that only replays graphs."""
    try:
        _native.check()
    except _native.Error as error:
        print(f"IndexError: {error}", file=sys.stderr, flush=True)
        return True
    return False


class _Exit:
    """Stops ropewalk after all exit handlers, when Python drops them.

    Stopping halts the daemon threads that call ropewalk, and a handler may yet wait for one.
    """

    is_exiting = False  # The child of a fork may drop its handlers long before it exits.

    def __call__(self) -> None:
        self.is_exiting = True
        _native.stop_this_thread()

    def __del__(self) -> None:
        if not self.is_exiting:
            return
        try:
            if _prints_a_bad_index():
                _native.fail_at_exit()
        finally:
            _native.stop()


def _end_worker() -> None:
    if multiprocessing.parent_process() is not None and _prints_a_bad_index():
        sys.stdout.flush()
        os._exit(1)


def _watch_worker(_: object = None) -> None:
    """A forked worker of multiprocessing ends without the interpreter's exit."""
    multiprocessing.util.Finalize(None, _end_worker, exitpriority=-sys.maxsize)


def handle_fork_and_exit() -> None:
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
    atexit.register(_Exit())
    _watch_worker()
    multiprocessing.util.register_after_fork(_native, _watch_worker)
