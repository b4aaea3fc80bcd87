"""Calls compiled code directly, or through a custom op while torch.compile is tracing."""

import importlib.util
from collections.abc import Callable

from . import _native
from ._angles import ANGLES_SCHEMA
from ._arguments import flow_schema, norm_schema
from ._cache import SLOTS_SCHEMA, cache_schema

_NORMS = f"{norm_schema('q_norm')}, {norm_schema('k_norm')}"
_Q_AND_K = f"{flow_schema('q')}, {flow_schema('k', optional=True)}"
_CACHE = f"{cache_schema(written=True)}, {SLOTS_SCHEMA}"
_CONCAT = "Tensor(whole!) whole, Tensor? scale, Tensor nope, Tensor rope"

_SCHEMAS = {
    "apply_rope": f"{_Q_AND_K}, {ANGLES_SCHEMA}, {_NORMS}",
    "apply_rms_norm": f"{_Q_AND_K}, {_NORMS}",
    "write_kv_cache": f"Tensor k, Tensor v, {_CACHE}",
    "gather_kv_cache": f"Tensor(k!) k, Tensor(v!) v, {cache_schema(written=False)}, {SLOTS_SCHEMA}",
    "rope_and_cache": f"{_Q_AND_K}, Tensor v, {ANGLES_SCHEMA}, {_CACHE}, {_NORMS}, bool store_k",
    "concat_mla_k": f"{_CONCAT}, {ANGLES_SCHEMA}",
    "concat_mla_q": f"{_CONCAT}, {ANGLES_SCHEMA}",
    "rope_and_cache_mla": (
        f"{_CONCAT}, {flow_schema('k')}, Tensor latent, {ANGLES_SCHEMA}, {_CACHE}, bool store_k"
    ),
}

Kernel = Callable[..., None]

if importlib.util.find_spec("torch") is None:

    def kernel(name: str) -> Kernel:
        native: Kernel = getattr(_native, name)
        return native

else:
    import torch
    from torch.compiler import is_compiling

    _library = torch.library.Library("ropewalk", "DEF")  # type: ignore[no-untyped-call]
    for _name, _schema in _SCHEMAS.items():
        # Any strides work, and a copy made to change them would cost more than the call.
        _library.define(f"{_name}({_schema}) -> ()", tags=(torch.Tag.flexible_layout,))  # type: ignore[no-untyped-call]
        _library.impl(_name, getattr(_native, _name), "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
        torch.library.register_fake(f"ropewalk::{_name}", lambda *_: None, lib=_library)

    def kernel(name: str) -> Kernel:
        chosen: Kernel = getattr(torch.ops.ropewalk if is_compiling() else _native, name)
        return chosen
