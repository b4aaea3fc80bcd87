"""PyTorch's code under torch.compile, with the token count dynamic, as the engines compile it."""

import functools
from collections.abc import Callable
from dataclasses import replace

import torch

from ..cases import Case
from ..inputs import Inputs
from . import Forms, Unsupported, eager, formula, require, require_usual_steps

torch._dynamo.config.recompile_limit = 256


@functools.cache
def _compiled(function: Callable[..., object]) -> Callable[..., object]:
    return torch.compile(function, fullgraph=True, dynamic=False)


def _prepared(argument: object) -> object:
    if isinstance(argument, list):
        return [_prepared(item) for item in argument]
    if isinstance(argument, dict):
        return {name: _prepared(item) for name, item in argument.items()}
    if isinstance(argument, Case):
        return replace(argument, batch=0, seq_len=0)
    if not isinstance(argument, torch.Tensor):
        return argument
    alias = argument.detach()  # Hides that it is a view, whose base would be traced too.
    torch._dynamo.maybe_mark_dynamic(alias, 0)
    return alias


def _bind(function: Callable[..., object], *arguments: object) -> Callable[[], object]:
    return functools.partial(_compiled(function), *map(_prepared, arguments))


def forms(inputs: Inputs) -> Forms:
    """The code that works in place if it can do the case, and else the plain formula."""
    try:
        require_usual_steps(inputs.case)
        require(inputs.case, format=("none",))
        return {"inductor": eager.form(inputs, _bind)}
    except Unsupported:
        return {"inductor, plain formula": formula.form(inputs, _bind)}
