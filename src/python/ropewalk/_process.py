"""Keeps a fork and the interpreter's exit from cutting into another thread's call."""

import atexit
import os

from . import _native


class _Exit:
    """Stops ropewalk after all exit handlers, when Python drops them.

    Stopping halts the daemon threads that call ropewalk, and a handler may yet wait for one.
    """

    is_exiting = False  # The child of a fork may drop its handlers long before it exits.

    def __call__(self) -> None:
        self.is_exiting = True
        _native.stop_this_thread()  # Nothing would report a later call's bad index.

    def __del__(self) -> None:
        if self.is_exiting:
            _native.stop()


def handle_fork_and_exit() -> None:
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
    atexit.register(_Exit())
    atexit.register(_native.check)  # Reports a bad index that nobody has asked about.
