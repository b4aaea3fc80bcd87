"""Rewrites the source of an attention's forward, so that its steps call the layer's own methods.

    self.q_norm(x)                     ->  self._ropewalk_normalise("q_norm", x)
    apply_rotary_pos_emb(q, k, c, s)   ->  self._ropewalk_rotate(q, k, c, s)

All else in it, such as its cache, mask and attention function, stays the model's own.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, TypeGuard

ROTATION = "apply_rotary_pos_emb"
_NORM = re.compile(r"self\.\w*norm\w*")
_RESHAPES = {"view", "reshape", "transpose", "contiguous"}


class UnprovenError(Exception):
    """Why a layer, or the fusion of a norm, is not known to be right."""


@dataclass(frozen=True)
class Rewritten:
    forward: Callable[..., Any]
    norms: tuple[str | None, str | None]
    """The attributes that hold q's and k's norms, if their results go only to the rotation."""


def rotations_named_in(layer_class: type) -> set[str]:
    """The global functions in a class's methods whose names say that they rotate."""
    names = set()
    for _, method in inspect.getmembers(layer_class, inspect.isfunction):
        function = inspect.unwrap(method)
        for name in filter(re.compile("apply.*(rotary|rope)").search, function.__code__.co_names):
            if callable(function.__globals__.get(name)):
                names.add(name)
    return names


def rewrite(forward: Any) -> Rewritten:
    if hasattr(forward, "__wrapped__") or forward.__closure__:
        raise UnprovenError("its forward is wrapped, or calls that of another class")
    try:
        lines, first_line = inspect.getsourcelines(forward)
    except OSError as error:
        raise UnprovenError(f"the source of its forward cannot be read: {error}") from error
    module = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first_line - 1)
    statements = list(_in_order(next(ast.iter_child_nodes(module)), []))

    calls = [node for node in ast.walk(module) if _is_rotation(node)]
    if len(calls) != 1 or len(calls[0].args) != 4 or calls[0].keywords:
        raise UnprovenError(f"its forward does not call {ROTATION}(q, k, cos, sin) exactly once")
    rotation = calls[0]
    end = next(i for i, (node, _) in enumerate(statements) if rotation in ast.walk(node))
    q_norm, k_norm = (_norm_before(statements[: end + 1], rotation, i) for i in range(2))
    names = _redirect_norm(q_norm), _redirect_norm(k_norm)
    rotation.func = _method("_ropewalk_rotate")

    compiled = compile(ast.fix_missing_locations(module), forward.__code__.co_filename, "exec")
    code = next(
        x for x in compiled.co_consts if isinstance(x, CodeType) and x.co_name == forward.__name__
    )
    function = FunctionType(code, forward.__globals__, None, forward.__defaults__)
    function.__kwdefaults__ = forward.__kwdefaults__
    return Rewritten(function, names)


Statement = tuple[ast.AST, list[ast.expr]]
"""With the conditions that it runs under."""


def _in_order(block: Any, conditions: list[ast.expr]) -> Iterator[Statement]:
    for node in [*block.body, *getattr(block, "orelse", [])]:
        if isinstance(node, ast.If):
            yield node.test, conditions
            yield from _in_order(node, [*conditions, node.test])
        else:
            yield node, conditions


def _is_rotation(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == ROTATION


def _norm_before(statements: list[Statement], rotation: ast.Call, index: int) -> ast.Call | None:
    """Follows q or k back from the rotation, which ends `statements`, for as long as it is only
    reshaped. The rotation must replace it, so that nothing else sees it without its norm."""
    *earlier, (last, conditions) = statements
    name = ast.unparse(rotation.args[index])
    replaced = f"{ast.unparse(rotation.args[0])}, {ast.unparse(rotation.args[1])} = {ROTATION}("
    if not ast.unparse(last).lstrip("(").replace(") = ", " = ", 1).startswith(replaced):
        return None
    for node, own_conditions in reversed(earlier):
        if not any(isinstance(x, ast.Name) and x.id == name for x in ast.walk(node)):
            continue
        conditions = conditions + own_conditions
        if not isinstance(node, ast.Assign) or [ast.unparse(x) for x in node.targets] != [name]:
            return None
        value = _without_reshapes(node.value)
        if isinstance(value, ast.Call) and _NORM.fullmatch(ast.unparse(value.func)):
            is_simple = len(value.args) == 1 and not value.keywords
            return value if is_simple and all(map(_is_fixed, conditions)) else None
        if ast.unparse(value) != name:
            return None
    return None


def _without_reshapes(value: ast.expr) -> ast.expr:
    while (
        isinstance(value, ast.Call)
        and isinstance(value.func, ast.Attribute)
        and value.func.attr in _RESHAPES
    ):
        value = value.func.value
    return value


def _is_fixed(condition: ast.expr) -> bool:
    """Whether it is about the layer's settings alone, so that one trial shows its outcome."""
    names = {x.id for x in ast.walk(condition) if isinstance(x, ast.Name)}
    return names <= {"self", "hasattr"} and "training" not in ast.unparse(condition)


def _redirect_norm(call: ast.Call | None) -> str | None:
    if call is None:
        return None
    name = ast.unparse(call.func).removeprefix("self.")
    call.func = _method("_ropewalk_normalise")
    call.args.insert(0, ast.Constant(name))
    return name


def _method(name: str) -> ast.expr:
    return ast.Attribute(ast.Name("self", ast.Load()), name, ast.Load())
