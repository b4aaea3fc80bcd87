"""Each provider is a module with forms(inputs): its ways to do the case. The best counts."""

import importlib
from collections.abc import Callable
from functools import partial

from ..inputs import Inputs, Tokens

Form = Callable[[Tokens], Callable[[], object]]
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
}
NAMES = tuple(_MODULES)
ON_CPU = NAMES[:3]


class Unsupported(Exception):
    """Says why a provider cannot do a case."""


def forms_of(provider: str, inputs: Inputs) -> Forms:
    if inputs.device.type == "cpu" and provider not in ON_CPU:
        raise Unsupported("it has no CPU kernel")
    try:
        forms: Forms = importlib.import_module(f"{__name__}.{_MODULES[provider]}").forms(inputs)
    except ModuleNotFoundError as error:
        raise Unsupported(f"{error.name} is not installed") from error
    return forms


def as_it_is(run: Callable[[Tokens], object]) -> Form:
    """For a call that needs no preparation."""
    return lambda tokens: partial(run, tokens)
