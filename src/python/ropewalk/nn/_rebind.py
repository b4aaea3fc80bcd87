"""Copies a function, with its decorators, so that some of the names in it mean other things."""

import dis
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

from ._proof import UnprovenError

PREFIX = "_ropewalk_"
Binding = tuple[Mapping[str, Any], str, object]
"""A namespace, a name, and what that name meant when it was proven."""

_ROTATION = re.compile(r"\w*apply\w*(rotary|rope)\w*")


def rotations_in(function: object) -> dict[str, Callable[..., Any]]:
    """The rotations that it takes from its module, or defines itself."""
    if not isinstance(function, FunctionType):
        return {}
    scope = function.__globals__
    names = filter(_ROTATION.fullmatch, names_in(function.__code__))
    found = {name: scope[name] for name in names if callable(scope.get(name))}
    for code in filter(_is_rotation, function.__code__.co_consts):
        found[PREFIX + code.co_name] = FunctionType(code, scope)
    return found


def innermost(function: Any) -> FunctionType | None:
    """The function that rotates, beneath any decorators."""
    for candidate in *_enclosed(function, set()), inspect.unwrap(function):
        if rotations_in(candidate):
            return candidate
    return None


def names_in(code: CodeType) -> set[str]:
    nested = (names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def cells_of(function: object) -> Iterator[tuple[CellType, object]]:
    """Of its closure and of the functions in that, each with its content."""
    for each in _enclosed(function, set()):
        yield from ((cell, _content(cell)) for cell in each.__closure__ or ())


def bindings_of(function: FunctionType) -> list[Binding]:
    """Its global names, and those of the rotations and their helpers."""
    found: list[Binding] = []
    functions = [function]
    for rotation in rotations_in(function).values():
        # transformers wraps some in a module, so that a kernel from its hub can replace them.
        functions += _enclosed(getattr(type(rotation), "forward", rotation), set())
    for each in functions:
        scope = each.__globals__
        for name in names_in(each.__code__) & scope.keys():
            value = scope[name]
            found.append((scope, name, value))
            is_helper = each is not function and getattr(value, "__globals__", None) is scope
            if is_helper and value not in functions:
                functions.append(value)
    return found


def rebound(
    outer: Any, inner: FunctionType, names: Mapping[str, object], attributes: Collection[str]
) -> Any:
    """A copy of `outer`, in which `inner` has these globals, and PREFIX before `attributes`."""
    if any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(inner)):
        raise UnprovenError("it assigns to a global name")
    if inner not in _enclosed(outer, set()):
        raise UnprovenError("one of its decorators does not keep it in a closure")
    scope = inner.__globals__ | dict(names)
    # With a module's name, torch.compile would look in that module instead.
    scope.pop("__name__", None)
    code = inner.__code__
    renamed = code.replace(
        co_names=tuple(PREFIX + name if name in attributes else name for name in code.co_names),
        co_consts=tuple(_relay_to(x) if _is_rotation(x) else x for x in code.co_consts),
    )
    return _decorated(outer, inner, _copy(inner, renamed, scope, inner.__closure__), set())


def _is_rotation(constant: object) -> bool:
    if not isinstance(constant, CodeType) or constant.co_freevars:
        return False
    return bool(_ROTATION.fullmatch(constant.co_name))


def _relay(*arguments: object, **keywords: object) -> object:
    return _relay(*arguments, **keywords)


def _relay_to(nested: CodeType) -> CodeType:
    """Code for a nested function, which passes its call to a global name."""
    return _relay.__code__.replace(co_names=(PREFIX + nested.co_name,))


def _content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # Its variable is not assigned yet.
        return None


def _enclosed(function: object, seen: set[object]) -> Iterator[FunctionType]:
    if isinstance(function, FunctionType) and function not in seen:
        seen.add(function)
        yield function
        for cell in function.__closure__ or ():
            yield from _enclosed(_content(cell), seen)


def _decorated(outer: Any, inner: FunctionType, new: FunctionType, seen: set[object]) -> Any:
    if outer is inner:
        return new
    seen = seen | {outer}
    cells = tuple(
        CellType(_decorated(_content(cell), inner, new, seen))
        if inner in _enclosed(_content(cell), set(seen))
        else cell
        for cell in outer.__closure__
    )
    return _copy(outer, outer.__code__, outer.__globals__, cells)


def _copy(
    function: FunctionType,
    code: CodeType,
    scope: dict[str, Any],
    cells: tuple[CellType, ...] | None,
) -> FunctionType:
    copy = FunctionType(code, scope, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__module__ = function.__module__
    vars(copy).update(vars(function))
    return copy
