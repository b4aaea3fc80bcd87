"""PyTorch's private names. One that a release has renamed costs only the feature that uses it."""

import pkgutil
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from ._native import Error


class Missing:
    def __init__(self, name: str, feature: str) -> None:
        self._message = (
            f"ropewalk: {feature} needs {name}, which PyTorch {torch.__version__} lacks; "
            "upgrade ropewalk, or use a PyTorch that its manual lists"
        )

    def __call__(self, *_: object) -> NoReturn:
        raise Error(self._message)


def _find(name: str, feature: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return Missing(name, feature)


def are_found(*values: object) -> bool:
    return not any(isinstance(value, Missing) for value in values)


def require(*values: object) -> None:
    for value in values:
        if isinstance(value, Missing):
            value()


COMPILING = "torch.compile or torch.export"
get_base = _find("torch._higher_order_ops.auto_functionalize:get_base", COMPILING)
functional_mode = _find("torch._subclasses.functional_tensor:FunctionalTensorMode", COMPILING)

_TRACING = "a call that is compiled, traced or in a mode"
below_autograd = _find("torch._C:_AutoDispatchBelowAutograd", _TRACING)
after_autograd = _find("torch._C:_after_autograd_keyset", _TRACING)
is_transformed = _find("torch._C:_are_functorch_transforms_active", "ropewalk.nn")

# These only show that a call can bypass the dispatcher. Without one, every call goes through it.
_SHORTCUTS = [
    _find(name, _TRACING)
    for name in (
        "torch._C:_is_tracing",
        "torch._C:_len_torch_dispatch_stack",
        "torch._C:_is_torch_function_mode_enabled",
        "torch._C:DisableTorchFunction",
        "torch._C:_get_dispatch_mode",
        "torch._C:_TorchDispatchModeKey.PROXY",
        "torch._ops:_get_dispatch_mode_pre_dispatch",
        "torch._subclasses.fake_tensor:is_fake",
        "torch.autograd.forward_ad:_current_level",
    )
]
_is_jit_tracing, _count_modes, _has_function_mode, without_function_modes = _SHORTCUTS[:4]
_find_mode, _PROXY, _find_early_mode, is_fake = _SHORTCUTS[4:8]
_CANNOT_TELL = not are_found(*_SHORTCUTS)


def may_have_tangents() -> bool:
    return _CANNOT_TELL or forward_ad._current_level >= 0


def is_in_a_mode() -> bool:
    """Whether there may be a tracer, a mode of PyTorch's or forward-mode AD."""
    # Every call asks this, so may_have_tangents is written out.
    has_tangents = _CANNOT_TELL or forward_ad._current_level >= 0
    return has_tangents or _is_jit_tracing() or _count_modes() > 0 or _has_function_mode()


def is_being_traced() -> bool:
    """By jit.trace, or by make_fx and what is built on it, such as torch.export."""
    if _CANNOT_TELL or _is_jit_tracing():
        return True
    return _find_mode(_PROXY) is not None or _find_early_mode(_PROXY) is not None
