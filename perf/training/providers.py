"""Each library's QK-norm and RoPE, as a model would call them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ropewalk
import torch
from torch import Tensor
from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

EPSILON = 1e-6

Provider = Callable[[Tensor, Tensor, Tensor, Tensor, Sequence[Tensor]], Any]
"""From q and k of [batch, seq, heads, 128], cos and sin of [1, seq, 128], and two weights or none,
to q and k of [batch, heads, seq, 128]."""


def eager(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, weights: Sequence[Tensor]) -> Any:
    if weights:
        q, k = map(_rms_norm, (q, k), weights)
    return apply_rotary_pos_emb(q.transpose(1, 2), k.transpose(1, 2), cos, sin)


def ours(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, weights: Sequence[Tensor]) -> Any:
    q_norm, k_norm = (ropewalk.RmsNorm(weights[i], EPSILON) if weights else None for i in (0, 1))
    angles = ropewalk.token_angles(cos.chunk(2, -1)[0], sin.chunk(2, -1)[0])
    return ropewalk.nn.rotate(
        q.transpose(1, 2), k.transpose(1, 2), angles, order="bhsd", q_norm=q_norm, k_norm=k_norm
    )


def liger_forms() -> list[Provider]:
    """With the norm of its modules, and with the one that it picks for this GPU. Liger overwrites
    its inputs, and the gradients that it is given."""
    from liger_kernel.functional import rms_norm
    from liger_kernel.transformers.functional import liger_rms_norm
    from liger_kernel.transformers.rope import liger_rotary_pos_emb

    def run(norm: Any, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, weights: Any) -> Any:
        if weights:
            q, k = (
                norm(x, w, EPSILON, in_place=True) for x, w in zip((q, k), weights, strict=True)
            )
        return liger_rotary_pos_emb(q.transpose(1, 2), k.transpose(1, 2), cos, sin)

    return [partial(run, norm) for norm in (liger_rms_norm, rms_norm)]


def compiled() -> Provider:
    torch.compiler.reset()
    # Else it would first copy the gradients, which are transposed.
    torch._functorch.config.guess_tangent_strides_as_outputs = True
    return torch.compile(eager, fullgraph=True, dynamic=False)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return weight * (wide * (wide.square().mean(-1, keepdim=True) + EPSILON).rsqrt()).to(x.dtype)
