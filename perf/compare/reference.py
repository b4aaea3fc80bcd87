"""Checks a provider's result against float64, on a sample of the first set's tokens."""

import torch
from torch import Tensor

from .angles import by_pair, radians
from .cache import FP8_SCALE, as_bits
from .cases import EPSILON, SCALE_BETA, SCALE_INTERVAL, SCALE_OFFSET
from .inputs import Inputs
from .providers import Elsewhere, Form

SAMPLED_TOKENS = 48


class WrongResult(Exception):
    pass


class Reference:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._case, self._set = inputs, inputs.case, inputs.sets[0]
        tokens = self._case.tokens
        self._sample = torch.linspace(0, tokens - 1, min(tokens, SAMPLED_TOKENS)).long()
        self._slots = self._set.slots[self._sample]
        self._tensors = {"q": self._set.q, "k": self._set.k, "v": self._set.v}
        self._given = {name: x[self._sample] for name, x in self._tensors.items()}
        self._weight = (0.75 + torch.rand(self._case.weight_shape) / 2).to(self._case.element)
        self._exact = {name: self._expected(name) for name in self._case.operands}

    def check(self, form: Form) -> None:
        self._reset()
        returned = form(self._set)()
        # Timed with other weights, calls in place would end in subnormals, which slow a CPU.
        self._inputs.set_weight(torch.ones_like(self._weight))
        moved = returned if isinstance(returned, Elsewhere) else Elsewhere()
        case, first = self._case, self._set
        if case.operation == "gather_kv_cache":
            self._expect_sample("k", first.k if moved.k is None else moved.k, self._exact["k"])
            self._expect_sample("v", first.v if moved.v is None else moved.v, self._exact["v"])
            return
        if case.has_concat:
            self._check_concat(first.whole if moved.q is None else moved.q)
        elif "q" in case.operands:
            self._expect_sample("q", first.q_out if moved.q is None else moved.q, self._exact["q"])
        if case.operands in ("qk", "qkv") and case.store_k:
            self._expect_sample("k", first.k_out if moved.k is None else moved.k, self._exact["k"])
        if case.format != "none":
            self._check_format()
        elif case.has_cache:
            cache = moved.cache or self._inputs.cache
            keys, values = cache.keys.rows(self._slots), cache.value_rows(self._slots)
            self._expect("the cache's keys", keys, self._exact["k"], cache.keys.storage.dtype)
            self._expect("the cache's values", values, self._exact["v"], cache.values.storage.dtype)

    def _check_format(self) -> None:
        cache, step = self._inputs.cache, {"nvfp4": 0.2, "mxfp4": 0.26}.get(self._case.format, 0.07)
        for name, pages in (("k", cache.keys), ("v", cache.values)):
            exact = self._exact[name]
            error = (pages.rows(self._slots) - exact).abs()
            if not bool((error <= step * exact.abs().amax(2, keepdim=True)).all()):
                raise WrongResult(f"an error of {error.max():.3g} in the cache's {name}")

    def _reset(self) -> None:
        """Restores the inputs, and spoils the outputs, so that no earlier result can pass."""
        case, first = self._case, self._set
        for output in (first.q_out, first.k_out, first.whole):
            as_bits(output)[self._sample] = 0x70
        for name, values in self._given.items():
            self._tensors[name][self._sample] = values
        if case.has_cache and case.operation != "gather_kv_cache":
            self._inputs.cache.keys.spoil(self._slots)
            self._inputs.cache.values.spoil(self._slots)
        self._inputs.set_weight(self._weight)

    def _expected(self, name: str) -> Tensor:
        case, x = self._case, self._given[name].to(torch.float64, copy=True)
        if case.operation == "gather_kv_cache":
            cache = self._inputs.cache
            return cache.keys.rows(self._slots) if name == "k" else cache.value_rows(self._slots)
        if name == "v":
            return x / (x.square().mean(2, keepdim=True) + EPSILON).sqrt() if case.v_norm else x
        follows = "after_rotation" in case.norm_variant
        if case.norm and not follows:
            self._normalise(x)
        if case.rotates:
            self._rotate(x[..., case.rotary_offset : case.rotary_offset + case.rotary_dim])
        if follows:
            self._normalise(x)
        if name == "q" and case.position_scale:
            positions = torch.atleast_2d(self._set.positions)[0, self._sample].double()
            passed = ((positions + SCALE_OFFSET) / SCALE_INTERVAL).floor()
            x *= 1 + SCALE_BETA * passed.log1p()[:, None, None]
        return x

    def _normalise(self, x: Tensor) -> None:
        case, heads = self._case, x.shape[1]
        if "layer_norm" in case.norm_variant:
            x -= x.mean(2, keepdim=True)
        axes = (1, 2) if "across_heads" in case.norm_variant else (2,)
        x /= (x.square().mean(axes, keepdim=True) + EPSILON).sqrt()
        if case.norm_weights != "none":
            x *= torch.atleast_2d(self._weight)[:heads]
        if case.norm_bias:
            x += torch.atleast_2d(self._inputs.bias)[:heads]

    def _rotate(self, x: Tensor) -> None:
        case, positions = self._case, self._set.positions[..., self._sample].double()
        factors = 2 ** self._set.adapters[self._sample, None]
        angles = radians(case, by_pair(case, positions) / factors)[:, None] * (
            -1 if case.inverse else 1
        )
        a, b = x.tensor_split(2, dim=2) if case.is_half_split else (x[..., 0::2], x[..., 1::2])
        a[:], b[:] = a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()

    def _check_concat(self, whole: Tensor) -> None:
        case, nope, name = self._case, self._set.nope, self._case.operands[0]
        rope = self._exact[name].expand(-1, case.q_heads, -1)
        self._expect_sample(name, whole, torch.cat([nope[self._sample].double(), rope], dim=2))
        if not case.rotates and not case.fp8_result:
            front, back = whole.split_with_sizes([case.head_size, case.rotary_dim], dim=2)
            source = self._tensors[name].expand_as(back)
            if not (torch.equal(front, nope) and torch.equal(back, source)):
                raise WrongResult(f"{name} is not an exact copy")

    def _expect_sample(self, name: str, result: Tensor, exact: Tensor) -> None:
        rows = as_bits(result)[self._sample].view(result.dtype).double().view_as(exact)
        scale = FP8_SCALE if result.dtype.itemsize == 1 else 1
        self._expect(name, rows * scale, exact, result.dtype)

    def _expect(self, name: str, found: Tensor, exact: Tensor, stored_as: torch.dtype) -> None:
        # Wide enough for the peers that form angles in float32 or compute in 16 bits.
        largest = exact.abs().amax(2, keepdim=True)
        allowed = (4 * torch.finfo(self._case.element).eps + 3e-3) * largest
        rounding = torch.finfo(stored_as).eps / 2 * exact.abs()
        error = (found - exact).abs()
        if not bool((error <= allowed + rounding).all()):
            raise WrongResult(f"an error of {error.max():.3g} in {name}")
