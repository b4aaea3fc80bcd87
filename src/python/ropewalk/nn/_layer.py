"""A patched layer: a subclass of its own class, with nothing new in the instance."""

import functools
import inspect
import weakref
from collections.abc import Mapping
from contextlib import suppress
from types import CellType, FunctionType, MethodType
from typing import Any, ClassVar, NamedTuple

import torch
from torch import nn

from ._adapter import Adapter
from ._norm import FusedNorm, Norm, prove_norm
from ._proof import UnprovenError, isolated
from ._rebind import PREFIX, Binding, bindings_of, cells_of, innermost, rebound, rotations_in
from ._repeats import enter_layer

Norms = Mapping[str, Norm]


class Code(NamedTuple):
    """Where a layer rotates."""

    layer_class: type
    owner: Any
    """The class, among its bases, whose forward is rebound."""
    processor_class: Any
    """diffusers keeps the attention's code in a processor. Otherwise this is None."""
    function: Any


def code_of(layer: nn.Module) -> Code | None:
    kind = unpatched_class(type(layer))
    owners = [base for base in kind.__mro__ if "forward" in vars(base)]
    for owner in owners:
        if function := innermost(vars(owner)["forward"]):
            return Code(kind, owner, None, function)
    processor = vars(layer).get("processor") or layer._modules.get("processor")
    if callable(processor) and (function := innermost(type(processor).__call__)):
        return Code(kind, owners[0], type(processor), function)
    return None


class PatchedLayer(nn.Module):
    _ropewalk_code: ClassVar[Code]
    _ropewalk_norms: ClassVar[Norms]
    _ropewalk_is_current: ClassVar[Any]

    def __reduce_ex__(self: Any, protocol: object) -> tuple[Any, ...]:
        """The class is made at run time, so pickle cannot find it by its name."""
        norms = self._ropewalk_norms
        state = dict(self.__getstate__())
        state["_ropewalk_norms"] = list(norms)
        state["_ropewalk_after_rotation"] = [x for x in norms if norms[x].after_rotation]
        return _new_layer, (unpatched_class(type(self)),), state


def patched_class(code: Code, norms: Norms) -> type[PatchedLayer]:
    """Layers of one kind share it, and so share what torch.compile makes of them."""
    key = code, tuple(norms.items())
    known = _classes.get(key)
    if known is None or not known._ropewalk_is_current():
        known = _classes[key] = _subclass(code, norms)
    return known


_classes: weakref.WeakValueDictionary[object, type[PatchedLayer]] = weakref.WeakValueDictionary()


def _subclass(code: Code, norms: Norms) -> Any:
    waits = any(norm.after_rotation for norm in norms.values())
    adapters = {name: Adapter(f, waits) for name, f in rotations_in(code.function).items()}
    own_forward = vars(code.owner)["forward"]
    members: dict[str, Any] = {PREFIX + name: _norm_property(name, norms[name]) for name in norms}
    if code.processor_class is None:
        fused = rebound(own_forward, code.function, adapters, norms)
    else:
        call = rebound(code.processor_class.__call__, code.function, adapters, norms)
        members[PREFIX + "processor"] = _processor_property(code.processor_class, call)
        fused = rebound(own_forward, inspect.unwrap(own_forward), {}, ["processor"])
    owner, bindings = code.owner, _bindings(code, norms)

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def is_current() -> bool:
        """Whether the code is still that which was proven. Other libraries patch it too."""
        return all(scope.get(name) is value for scope, name, value in bindings)

    @functools.wraps(own_forward)
    def forward(self: PatchedLayer, *arguments: object, **keywords: object) -> Any:
        if not torch.compiler.is_compiling():
            enter_layer(self)
        # Another library's wrapper may still call this after unpatch.
        is_fused = is_current() and isinstance(self, patched)
        return (fused if is_fused else owner.forward)(self, *arguments, **keywords)

    members |= {"forward": forward, "_ropewalk_code": code, "_ropewalk_norms": dict(norms)}
    members["_ropewalk_is_current"] = staticmethod(is_current)
    # It keeps the name, by which transformers and FSDP find layers.
    name, kind = code.layer_class.__name__, code.layer_class
    patched = type(name, (PatchedLayer, owner), members)
    return patched if kind is owner else type(name, (kind, patched), {"_ropewalk_code": code})


def _bindings(code: Code, norms: Norms) -> list[Binding]:
    found = [
        *bindings_of(code.function),
        (vars(code.owner), "forward", vars(code.owner)["forward"]),
    ]
    classes = {code.processor_class or object, *(norm.module_class for norm in norms.values())}
    for base in {base for kind in classes for base in kind.__mro__} - {nn.Module, object}:
        methods = {name for name, x in vars(base).items() if inspect.isfunction(x)} - {"__init__"}
        names = {x for x in methods if not x.startswith("__")} | {"forward", "__call__"}
        found += [(vars(base), name, vars(base).get(name)) for name in names]
    return found


def _norm_property(name: str, norm: Norm) -> property:
    def get(layer: nn.Module) -> Any:
        module = getattr(layer, name)
        return None if module is None else FusedNorm(module, norm)

    return property(get)


def _processor_property(processor_class: Any, call: FunctionType) -> property:
    class Processor:
        # diffusers passes on only the keywords that this signature has.
        @functools.wraps(processor_class.__call__)
        def __call__(self, attn: Any, *arguments: object, **keywords: object) -> Any:
            return call(attn.processor, attn, *arguments, **keywords)

    fused = Processor()
    return property(lambda x: fused if type(x.processor) is processor_class else x.processor)


def unpatched_class(kind: type) -> type:
    if "_ropewalk_code" in vars(kind):
        return vars(kind)["_ropewalk_code"].layer_class  # type: ignore[no-any-return]
    if not issubclass(kind, PatchedLayer):
        return kind
    # FSDP has since made a subclass of the patched class.
    if kind not in _stripped:
        bases = tuple(map(unpatched_class, kind.__bases__))
        _stripped[kind] = type(kind.__name__, bases, dict(vars(kind)))
    return _stripped[kind]


_stripped: weakref.WeakKeyDictionary[type, type] = weakref.WeakKeyDictionary()


def forwards_kept_by(layer: nn.Module) -> list[str | CellType]:
    """The attributes and the closures in which wrappers keep the class's forward."""

    def is_own(x: object) -> bool:
        return (
            isinstance(x, MethodType) and x.__func__ is type(layer).forward and x.__self__ is layer
        )

    cells = (cell for cell, x in cells_of(vars(layer).get("forward")) if is_own(x))
    return [*(name for name, x in vars(layer).items() if is_own(x)), *cells]


def set_class(layer: nn.Module, kind: Any) -> None:
    kept, forward = forwards_kept_by(layer), MethodType(kind.forward, layer)
    layer.__class__ = kind
    for place in kept:
        if isinstance(place, CellType):
            place.cell_contents = forward
        else:
            vars(layer)[place] = forward


# Pickles name these two, and Norm, in this module.


class Rotation:
    """Release 1.1 stored one in each layer. Loading drops it."""


def _new_layer(original: type) -> nn.Module:
    members = {"__setstate__": _load}
    return object.__new__(type(original.__name__, (original,), members))


def _load(layer: Any, state: dict[str, Any]) -> None:
    """The model's code may have changed since it was stored, so its norms are proven again."""
    state.pop("_ropewalk_rotation", None)
    names, after = state.pop("_ropewalk_norms"), state.pop("_ropewalk_after_rotation", ())
    layer.__class__ = type(layer).__base__
    layer.__setstate__(state)
    norms = {}
    for name in names:
        with suppress(UnprovenError):
            module: Any = getattr(layer, name, None)
            norms[name] = isolated(functools.partial(prove_norm, module, name in after))
    with suppress(UnprovenError):
        if code := code_of(layer):
            set_class(layer, patched_class(code, norms))
