"""Calls compiled code directly, or through a custom op while torch.compile is tracing."""

import importlib.util
from collections.abc import Callable

from . import _native
from ._arguments import Flat

Kernel = Callable[..., None]
"""Takes an operation's groups of arguments."""

_DIRECT: dict[str, Kernel] = {name: getattr(_native, name) for name in _native.parameters}

if importlib.util.find_spec("torch") is None:

    def kernel(name: str) -> Kernel:
        return _DIRECT[name]

else:
    import torch
    from torch.compiler import is_compiling

    _library = torch.library.Library("ropewalk", "DEF")  # type: ignore[no-untyped-call]

    def _define_custom_op(name: str) -> Kernel:
        schema = f"{name}({', '.join(_native.parameters[name])}) -> ()"
        # Any strides work, and a copy made to change them would cost more than the call.
        _library.define(schema, tags=(torch.Tag.flexible_layout,))  # type: ignore[no-untyped-call]
        _library.impl(name, lambda *flat: _DIRECT[name](flat), "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
        torch.library.register_fake(f"ropewalk::{name}", lambda *_: None, lib=_library)

        def call(*groups: Flat) -> None:
            getattr(torch.ops.ropewalk, name)(*[value for group in groups for value in group])

        return call

    _TRACED = {name: _define_custom_op(name) for name in _DIRECT}

    def kernel(name: str) -> Kernel:
        return _TRACED[name] if is_compiling() else _DIRECT[name]
