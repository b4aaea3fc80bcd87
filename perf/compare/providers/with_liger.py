"""Liger's Triton RoPE. It takes angles that are looked up already, which is not timed."""

from collections.abc import Callable

from liger_kernel.ops.rope import rope_forward

from ..inputs import Inputs, Tokens
from . import Forms, Unsupported


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    if case.job != "gqa" or case.cache is not None:
        raise Unsupported("it has RoPE only")

    def prepare(t: Tokens) -> Callable[[], object]:
        rows = inputs.table[t.positions + t.row_offsets].to(case.dtype)
        cos, sin = (half.repeat(1, 2)[None] for half in rows.chunk(2, dim=1))
        q, k = t.q[None].transpose(1, 2), t.k[None].transpose(1, 2)
        # It copies what is not contiguous.
        return lambda: tuple(x[0].transpose(0, 1) for x in rope_forward(q, k, cos, sin)[:2])

    return {"Triton": prepare}
