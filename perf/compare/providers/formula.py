"""Any case as a model's author would write it, for torch.compile. q and k go to new tensors."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..angles import axis_map
from ..cases import EPSILON, SCALE_BETA, SCALE_INTERVAL, SCALE_OFFSET, Case
from ..inputs import Inputs, Tokens
from . import Call, Elsewhere, Form
from .formula_cache import Tensors, cache_tensors, gathered, to_fp8, write


def _wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def _rms(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x * torch.rsqrt(x.square().mean(axes, keepdim=True) + EPSILON)


def _normalised(case: Case, x: Tensor, given: Tensors) -> Tensor:
    if "layer_norm" in case.norm_variant:
        x = x - x.mean(2, keepdim=True)
    x = _rms(x, (1, 2) if "across_heads" in case.norm_variant else (2,))
    rows = slice(x.shape[1] if case.norm_weights == "per_head" else None)
    if case.norm_weights != "none":
        x = x * given["weight"][rows]
    return x + given["bias"][rows] if case.norm_bias else x


def _cos_and_sin(case: Case, given: Tensors) -> tuple[Tensor, Tensor]:
    if "cos" in given:
        return given["cos"][:, None], given["sin"][:, None]
    table, rows = given["table"], given["rows"]
    both = table.gather(0, rows[:, given["axes"]]) if case.sections else table[rows[:, 0]]
    cos, sin = both[:, None].chunk(2, dim=2)
    return cos, sin


def _rotated(case: Case, x: Tensor, given: Tensors) -> Tensor:
    cos, sin = _cos_and_sin(case, given)
    sin = -sin if case.inverse else sin
    first, end = case.rotary_offset, case.rotary_offset + case.rotary_dim
    part = x[..., first:end]
    a, b = part.chunk(2, dim=2) if case.is_half_split else (part[..., 0::2], part[..., 1::2])
    halves = [a * cos - b * sin, b * cos + a * sin]
    turned = halves if case.is_half_split else [torch.stack(halves, dim=3).flatten(2)]
    return torch.cat([x[..., :first], *turned, x[..., end:]], dim=2)


def _prepared(case: Case, name: str, given: Tensors) -> Tensor:
    """q, k or v after its steps."""
    x, follows = _wide(given[name]), "after_rotation" in case.norm_variant
    if name == "v":
        return _rms(x, (2,)).to(case.element) if case.v_norm else given[name]
    if case.norm and not follows:
        x = _normalised(case, x, given)
    if case.rotates:
        x = _rotated(case, x, given)
    if follows:
        x = _normalised(case, x, given)
    if name == "q" and case.position_scale:
        passed = (given["positions"] + SCALE_OFFSET) // SCALE_INTERVAL
        x = x * (1 + SCALE_BETA * passed.float().log1p())[:, None, None]
    return x.to(case.element)


def _call(case: Case, given: Tensors) -> Tensors:
    """Returns the members of Elsewhere."""
    if case.operation == "gather_kv_cache":
        return gathered(case, given)
    x = {name: _prepared(case, name, given) for name in case.operands}
    if case.has_cache:
        write(case, x["k"], x["v"], given)
    if case.only_copies:
        return {}
    results = {"k": x["k"]} if case.operands in ("qk", "qkv") and case.store_k else {}
    if not case.has_concat:
        return results | {"q": x["q"]}
    rope = x[case.operands[0]].expand(-1, case.q_heads, -1)
    whole = torch.cat([given["nope"], rope], dim=2)
    return results | {
        "q": to_fp8(whole, given["scale"], torch.float8_e4m3fn) if case.fp8_result else whole
    }


def _angle_tensors(inputs: Inputs, t: Tokens) -> Tensors:
    case = inputs.case
    if case.angles == "per_token" or case.has_grid:
        return {"cos": t.cos, "sin": t.sin}
    return {
        "table": inputs.case_table,
        "rows": torch.atleast_2d(t.table_rows).T,
        "axes": t.table_rows.new_tensor(2 * (axis_map(case) or [])),
        "positions": torch.atleast_2d(t.positions)[0],
    }


def form(inputs: Inputs, bind: Callable[..., Callable[[], object]]) -> Form:
    """bind(function, *arguments) makes the call."""
    shared = {"weight": inputs.weight, "bias": inputs.bias, "scale": inputs.scale}
    if inputs.case.has_cache:
        shared |= cache_tensors(inputs.case, inputs.cache)

    def prepare(t: Tokens) -> Call:
        own = {"q": t.q, "k": t.k, "v": t.v, "nope": t.nope, "slots": t.slots}
        run = bind(_call, inputs.case, shared | own | _angle_tensors(inputs, t))

        def call() -> Elsewhere:
            results = run()
            assert isinstance(results, dict)
            return Elsewhere(**results)

        return call

    return prepare
