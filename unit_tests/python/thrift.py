"""Importing this, before PyTorch, spares the tests work that checks nothing."""

import atexit
import gc
import importlib.util
import os
import shutil
import sys
import tempfile


def keep_bytecode():
    """Without it, each program that a test starts would compile PyTorch's source again."""
    if not sys.dont_write_bytecode or os.path.exists(importlib.util.find_spec("torch").cached):
        return
    folder, owner = tempfile.mkdtemp(), os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = folder
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


keep_bytecode()
# Imports and the compiler make millions of objects that stay, and each collection visits them.
gc.set_threshold(100_000)
# Inductor would build and load a probe for each instruction set, only to vectorise its own loops.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")
