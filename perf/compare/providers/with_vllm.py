"""vLLM's kernels, chained."""

import torch
from vllm import _custom_ops as ops

from ..cases import EPSILON
from ..inputs import Inputs, Tokens
from . import Forms, Unsupported, as_it_is


def forms(inputs: Inputs) -> Forms:
    case, table, scale = inputs.case, inputs.table.to(inputs.case.dtype), inputs.scale
    if case.job == "concat" or case.cache == "x-packed":
        raise Unsupported("it has no k concat, and its x-packed keys go with transposed values")

    def mla(t: Tokens) -> None:
        ops.rotary_embedding(t.positions, t.q, t.k, case.rotary_dim, table, False)
        ops.concat_and_cache_mla(t.v[:, 0], t.k[:, 0], inputs.entries, t.slots, "auto", scale)
        torch.cat([t.nope, t.q], dim=2, out=t.whole)

    def gqa(t: Tokens) -> None:
        if case.norm:
            ops.fused_qk_norm_rope(
                t.qkv.flatten(1),
                case.q_heads,
                case.kv_heads,
                case.kv_heads,
                case.head_size,
                EPSILON,
                inputs.weight,
                inputs.weight,
                table,
                True,
                t.positions,
            )
        else:
            rows = t.positions + t.row_offsets if case.has_adapters else t.positions
            ops.rotary_embedding(rows, t.q, t.k, case.head_size, table, True)
        if case.cache is not None:
            keys, values = (
                x if case.cache == "nhd" else x.transpose(1, 2)
                for x in (inputs.keys, inputs.values)
            )
            ops.reshape_and_cache_flash(
                t.k, t.v, keys, values, t.slots, "fp8" if case.fp8 else "auto", scale, scale
            )

    return {"chain": as_it_is(mla if case.job == "mla" else gqa)}
