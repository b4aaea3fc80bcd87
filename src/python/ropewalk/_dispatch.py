"""Calls compiled code directly, unless PyTorch needs to see the call."""

import importlib.util
from collections.abc import Callable

from . import _native

Kernel = Callable[..., None]
"""Takes an operation's groups of arguments."""

_DIRECT: dict[str, Kernel] = {name: getattr(_native, name) for name in _native.operations()}

if importlib.util.find_spec("torch") is None:

    def kernel(name: str) -> Kernel:
        return _DIRECT[name]

else:
    from torch import compiler

    from ._custom_ops import CustomOp
    from ._torch_private import is_in_a_mode

    _OPS = {name: CustomOp(name, fields) for name, fields in _native.operations().items()}

    def kernel(name: str) -> Kernel:
        # After a graph break, Dynamo compiles a function only if it names a module of PyTorch.
        if compiler.is_dynamo_compiling():
            return _OPS[name].call
        return _OPS[name].call_in_mode if is_in_a_mode() else _DIRECT[name]
