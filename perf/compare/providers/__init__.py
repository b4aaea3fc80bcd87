"""Each provider is a module with forms(inputs): its ways to do the case. The best counts.

A form does the case's work and no less. If it stores the rotated k, it belongs only in the rows in
which ropewalk does. A peer that takes no row offsets, ragged positions or block table is given
table rows and slots that are looked up already, as an engine does once for all its layers.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from torch import Tensor

from ..cache import Cache
from ..cases import Case
from ..inputs import Inputs, Tokens

Call = Callable[[], object]

Form = Callable[[Tokens], Call]
"""Prepares a call on one set. Only the call is timed."""

Forms = dict[str, Form]

_MODULES = {
    "ropewalk": "ours",
    "eager": "eager",
    "compile": "compiled",
    "triton": "own_triton",
    "flashinfer": "with_flashinfer",
    "colossalai": "with_colossalai",
    "liger": "with_liger",
    "vllm": "with_vllm",
    "sglang": "with_sglang",
    "onnxruntime": "with_onnxruntime",
}
NAMES = tuple(_MODULES)
ON_CPU = (*NAMES[:3], "onnxruntime")
RIVALS = NAMES[4:]
LAST_RIVAL = "compile"  # The rival of a row that has no other.

SIXTEEN_BITS = ("bf16", "fp16")
_USUAL: dict[str, tuple[object, ...]] = {
    "operation": (
        "apply_rope",
        "write_kv_cache",
        "rope_and_cache",
        "concat_mla_k",
        "rope_and_cache_mla",
    ),
    "dtype": (*SIXTEEN_BITS, "fp32"),
    "layout": ("right", "packed"),
    "in_place": (True,),
    "fp8_result": (False,),
    "sections": ((),),
    "rotary_offset": (0,),
    "inverse": (False,),
    "cache_dtype": ("native", "e4m3"),
    "scale_per_head": (False,),
}


@dataclass
class Elsewhere:
    """A call returns this if it leaves results in other tensors than the case's."""

    q: Tensor | None = None
    k: Tensor | None = None
    v: Tensor | None = None
    cache: Cache | None = None


class Unsupported(Exception):
    """Says why a provider cannot do a case."""


def forms_of(provider: str, inputs: Inputs) -> Forms:
    if inputs.table.is_cpu and provider not in ON_CPU:
        raise Unsupported("it has no CPU kernel")
    if provider not in ("ropewalk", "compile"):
        require_usual_steps(inputs.case)
    if provider not in ("ropewalk", "compile", "flashinfer", "vllm"):
        require(inputs.case, format=("none",))
    module = _imported(provider)
    if isinstance(module, ModuleNotFoundError):
        raise Unsupported(f"{module.name} is not installed")
    if isinstance(module, Exception):
        raise module.with_traceback(None)
    forms: Forms = module.forms(inputs)
    return forms


@functools.cache
def _imported(provider: str) -> ModuleType | Exception:
    """An import that fails may be slow, so it too is tried once."""
    try:
        return importlib.import_module(f"{__name__}.{_MODULES[provider]}")
    except Exception as error:
        return error


def require(case: Case, **allowed: tuple[object, ...]) -> None:
    """Each keyword is a field of the case, with the values that the provider takes."""
    for field, values in allowed.items():
        if getattr(case, field) not in values:
            raise Unsupported(f"it has no form for {field} = {getattr(case, field)}")


def require_usual_steps(case: Case) -> None:
    """At most a plain RMS norm of q and k, and whole positions."""
    require(case, norm_variant=((),), norm_weights=("shared",), norm_bias=(False,), v_norm=(False,))
    require(case, position_scale=(False,), positions=("random", "in_order", "ragged"))


def require_usual(case: Case, **allowed: tuple[object, ...]) -> None:
    """The same, on top of the limits that the peers have in common."""
    require(case, **(_USUAL | allowed))
    if case.kv_heads == 0 or case.value_size != case.head_size:
        raise Unsupported("it needs q and k, and values as wide as the keys")


def require_store_k(case: Case, store_k: bool) -> None:
    if case.is_fused and case.store_k != store_k:
        raise Unsupported(f"its work equals store_k={store_k}")


def as_it_is(run: Callable[[Tokens], object]) -> Form:
    """For a call that needs no preparation."""
    return lambda tokens: functools.partial(run, tokens)


def chain(first: Form, second: Form) -> Form:
    """Two launches in turn. Only one of them may leave its results elsewhere."""

    def prepare(tokens: Tokens) -> Call:
        calls = first(tokens), second(tokens)

        def both() -> object:
            results = [call() for call in calls]
            return next((result for result in results if isinstance(result, Elsewhere)), None)

        return both

    return prepare
