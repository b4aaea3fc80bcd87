"""Calls compiled code directly, unless PyTorch needs to see the call."""

import importlib.util
from collections.abc import Callable

from . import _native

Kernel = Callable[..., None]
"""Takes an operation's groups of arguments."""

_DIRECT: dict[str, Kernel] = {name: getattr(_native, name) for name in _native.parameters}

if importlib.util.find_spec("torch") is None:

    def kernel(name: str) -> Kernel:
        return _DIRECT[name]

else:
    from torch import compiler
    from torch._C import _is_torch_function_mode_enabled, _is_tracing, _len_torch_dispatch_stack
    from torch.autograd import forward_ad

    from ._custom_ops import CustomOp

    _OPS = {name: CustomOp(name) for name in _DIRECT}

    def is_in_a_mode() -> bool:
        """Whether there is a tracer, a mode of PyTorch's or forward-mode AD."""
        return (
            _is_tracing()
            or _len_torch_dispatch_stack() > 0
            or _is_torch_function_mode_enabled()
            or forward_ad._current_level >= 0
        )

    def kernel(name: str) -> Kernel:
        # After a graph break, Dynamo compiles a function only if it names a module of PyTorch.
        if compiler.is_dynamo_compiling():
            return _OPS[name].call
        return _OPS[name].call_in_mode if is_in_a_mode() else _DIRECT[name]
