"""Liger's Triton RoPE. It takes angles that are looked up already, which is not timed."""

from liger_kernel.ops.rope import rope_forward

from ..inputs import Inputs, Tokens
from . import Call, Elsewhere, Forms, require_usual


def forms(inputs: Inputs) -> Forms:
    require_usual(inputs.case, operation=("apply_rope",), norm=(False,), pairing=("half_split",))

    def prepare(t: Tokens) -> Call:
        rows = inputs.native_table[t.table_rows]
        cos, sin = (half.repeat(1, 2)[None] for half in rows.chunk(2, dim=1))
        q, k = t.q[None].transpose(1, 2), t.k[None].transpose(1, 2)

        def call() -> Elsewhere:
            # It copies what is not contiguous.
            q_out, k_out = (x[0].transpose(0, 1) for x in rope_forward(q, k, cos, sin)[:2])
            return Elsewhere(q_out, k_out)

        return call

    return {"Triton": prepare}
