"""Checks every layer's attention and new cache rows against plain PyTorch in float32."""

import torch
from torch import Tensor

from ..compare.angles import radians
from ..compare.cache import Pages
from ..compare.cases import EPSILON
from ..compare.providers import Call
from ..compare.reference import WrongResult
from .model import Layer, Model
from .step import Step

TOLERANCE = 0.05  # Of a head's largest value. Some peers round each product to bfloat16.


class Reference:
    def __init__(self, model: Model) -> None:
        self._model, attention = model, model.attention
        self._newest = (
            attention.slots // model.case.page_size,
            attention.slots % model.case.page_size,
        )
        by_layer = [self._expected(layer) for layer in model.layers]
        self._exact = [torch.stack(tensors) for tensors in zip(*by_layer, strict=True)]

    def check(self, step: Step, run: Call) -> None:
        """The outputs start as NaN, so attention that reads its newest row too early shows."""
        outs = [layer.out for layer in self._model.layers]
        keys = [cache.keys.by_slot for cache in step.caches]
        values = [cache.values.by_slot for cache in step.caches]
        nan = outs[0].new_full((), torch.nan)
        for out in outs:
            out.fill_(torch.nan)
        for pages in keys + values:
            pages[self._newest] = nan
        run()
        found = {
            "the cache's keys": [pages[self._newest] for pages in keys],
            "the cache's values": [pages[self._newest] for pages in values],
            "the attention": outs,
        }
        for (name, tensors), exact in zip(found.items(), self._exact, strict=True):
            error = (
                ((torch.stack(tensors) - exact) / exact.abs().amax(-1, keepdim=True)).abs().max()
            )
            if not error <= TOLERANCE:
                raise WrongResult(f"a relative error of {error:.3g} in {name}")

    def _expected(self, layer: Layer) -> tuple[Tensor, Tensor, Tensor]:
        case, t, attention = self._model.case, self._model.tokens, self._model.attention
        layer.project()
        q, k, v = self._prepared(t.q, layer), self._prepared(t.k, layer), t.v.float()
        keys = self._sequences(layer.inputs.cache.keys, k)
        values = self._sequences(layer.inputs.cache.values, v)
        scores = torch.unflatten(q, 1, (k.shape[1], -1)) @ keys.mT
        if case.is_mla:
            scores += t.nope.float()[:, None] @ values.mT
        is_future = torch.arange(keys.shape[2]) >= attention.lengths[:, None, None, None]
        weights = (scores * attention.scale).masked_fill(is_future, -torch.inf).softmax(-1)
        return k, v, (weights @ values).flatten(1, 2)

    def _prepared(self, given: Tensor, layer: Layer) -> Tensor:
        case, x = self._model.case, given.float()
        if case.norm:
            x *= layer.inputs.weight / (x.square().mean(2, keepdim=True) + EPSILON).sqrt()
        angles = radians(case, self._model.attention.positions[:, None, None])
        a, b = x.tensor_split(2, dim=2) if case.is_half_split else (x[..., 0::2], x[..., 1::2])
        a[:], b[:] = a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()
        return x

    def _sequences(self, pages: Pages, newest: Tensor) -> Tensor:
        """[tokens, heads, places, width]"""
        attention = self._model.attention
        rows = pages.by_slot[attention.block_table].flatten(1, 2).float()
        rows[torch.arange(len(rows)), attention.positions] = newest
        return rows.transpose(1, 2)
