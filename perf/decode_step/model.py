"""The layers of a step, on PyTorch's default device. As in an engine, they share activations."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..compare.cache import make_cache
from ..compare.cases import Case
from ..compare.inputs import Inputs
from .attention import Attention

_GQA = Case(  # Qwen3-8B
    workload="gqa",
    operation="rope_and_cache",
    batch=1,
    seq_len=1,
    q_heads=32,
    kv_heads=8,
    head_size=128,
    value_size=128,
    rotary_dim=128,
    layout="packed",
    norm=True,
    cache="nhd",
    methods=("ropewalk", "computed"),
)
_MLA = replace(  # DeepSeek-V3, one of 8 shards
    _GQA,
    workload="mla",
    operation="rope_and_cache_mla",
    q_heads=16,
    kv_heads=1,
    head_size=512,
    value_size=512,
    rotary_dim=64,
    layout="right",
    norm=False,
    pairing="interleaved",
    cache="mla",
    page_size=64,
)
_GQA_HIDDEN, _MLA_HIDDEN, _MLA_Q_RANK, _MLA_NOPE = 4096, 7168, 1536, 128

# One MLA rival stores the rotated k and one does not, so each has a row of equal work.
CASES = {"gqa": _GQA, "mla": _MLA, "mla-no-k": replace(_MLA, store_k=False)}


@dataclass
class Layer:
    inputs: Inputs  # The prologue's, with this layer's own cache and norm weights.
    products: list[tuple[Tensor, Tensor, Tensor]]  # Left, right and result.
    out: Tensor  # The attention's.

    def project(self) -> None:
        for left, right, result in self.products:
            (torch.bmm if left.dim() == 3 else torch.mm)(left, right, out=result)


class Model:
    def __init__(self, case: Case, layers: int) -> None:
        self.case, self.attention = case, Attention(case)
        shared = Inputs(case, 1)
        positions, slots = self.attention.positions, self.attention.slots
        self.tokens = replace(
            shared.sets[0], positions=positions, table_rows=positions, slots=slots
        )
        if case.is_mla:
            self._down = self._noise(case.tokens, _MLA_Q_RANK + case.rotary_dim)
            self._q = self._noise(case.tokens, case.q_heads, _MLA_NOPE + case.rotary_dim)
            self.tokens.q = self.tokens.q_out = self._q[..., _MLA_NOPE:]
            self.tokens.k = self.tokens.k_out = self._down[:, None, _MLA_Q_RANK:]
        self.layers = [self._layer(copy.copy(shared)) for _ in range(layers)]

    def _layer(self, inputs: Inputs) -> Layer:
        case = self.case
        inputs.cache = make_cache(case, self.attention.pages)
        inputs.cache.keys.storage.normal_()
        inputs.cache.values.storage.normal_()
        inputs.weight, inputs.weight_minus_one = self._noise(2, case.head_size)
        inputs.set_weight((0.75 + torch.rand(case.head_size) / 2).to(case.element))
        out = self._noise(case.tokens, case.q_heads, case.value_size)
        return Layer(inputs, self._products(), out)

    def _products(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each layer has an input of its own, so that errors do not add up."""
        case, t = self.case, self.tokens
        if not case.is_mla:
            return [self._product(self._noise(case.tokens, _GQA_HIDDEN), t.packed)]
        hidden = self._noise(case.tokens, _MLA_HIDDEN)
        return [
            self._product(hidden, self._down),
            self._product(hidden, t.v[:, 0]),
            self._product(self._down[:, :_MLA_Q_RANK], self._q.flatten(1)),
            self._product(self._q[..., :_MLA_NOPE].transpose(0, 1), t.nope.transpose(0, 1)),
        ]

    def _product(self, left: Tensor, result: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        depth = left.shape[-1]
        weights = self._noise(*left.shape[:-2], result.shape[-1], depth).mul_(depth**-0.5)
        return left, weights.mT, result

    def _noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.case.element)
