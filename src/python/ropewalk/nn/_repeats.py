"""Models give each pair's cosine and sine twice, and ropewalk reads them once. This checks them."""

import weakref
from typing import Any

import torch
from torch import Tensor

from .._angles import Angles, by_engines_rules, table_angles
from .._torch_private import is_being_traced, is_in_a_mode
from ._form import Form

# The layers of one pass share their angles, so the host waits for the GPU only in the first.
_verdicts: dict[object, tuple[weakref.ref[Tensor], weakref.ref[Tensor], bool]] = {}
_layers_in_this_pass: set[int] = set()


def enter_layer(layer: object) -> None:
    """A layer that runs again starts a new pass, for which the angles may have been rewritten."""
    if id(layer) in _layers_in_this_pass or len(_layers_in_this_pass) > 4096:
        _layers_in_this_pass.clear()
        _verdicts.clear()
    _layers_in_this_pass.add(id(layer))


def host_can_read(x: Tensor) -> bool:
    if torch.compiler.is_compiling():
        return False
    if type(x) is not Tensor or x.is_meta or (is_in_a_mode() and is_being_traced()):
        return False
    return not (x.is_cuda and torch.cuda.is_current_stream_capturing())


def have_repeats(form: Form, cos: Tensor, sin: Tensor) -> bool:
    # Selective checkpointing needs the same operators each time that a layer runs.
    if is_in_a_mode():
        return _compare_repeats(form, cos, sin)
    key = id(cos), id(sin), _version_of(cos), _version_of(sin), form.columns
    known = _verdicts.get(key)
    if known is None or known[0]() is not cos or known[1]() is not sin:
        known = weakref.ref(cos), weakref.ref(sin), _compare_repeats(form, cos, sin)
        _verdicts[key] = known
    return known[2]


def _version_of(x: Tensor) -> int:
    return 0 if x.is_inference() else x._version


def _compare_repeats(form: Form, cos: Tensor, sin: Tensor) -> bool:
    return torch.equal(*form.repeats(cos)) and torch.equal(*form.repeats(sin))


def checked_angles(form: Form, cos: Tensor, sin: Tensor, options: dict[str, Any]) -> Angles:
    """For a graph, which cannot branch: a token whose columns differ gets a bad index."""
    is_rotation = (torch.eq(*form.repeats(cos)) & torch.eq(*form.repeats(sin))).all(-1)
    rows = torch.arange(is_rotation.numel(), device=cos.device).view(is_rotation.shape)
    table = torch.cat(form.by_pair(cos, sin), -1).flatten(0, -2)
    return by_engines_rules(table_angles(table, torch.where(is_rotation, rows, -1), **options))
