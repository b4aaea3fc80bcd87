"""Checks a provider's result against float64, on a sample of the first set's tokens."""

from collections.abc import Callable

import torch
from torch import Tensor

from .cases import EPSILON, FACTORS
from .inputs import FP8_SCALE, Inputs, by_slot, exact_angles


class WrongResult(Exception):
    pass


class Reference:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._case, self._set = inputs, inputs.case, inputs.sets[0]
        count = min(self._case.tokens, 48)
        self._sample = torch.linspace(0, self._case.tokens - 1, count, device=inputs.device).long()
        self._q, self._k, self._v = (
            x[self._sample] for x in (self._set.q, self._set.k, self._set.v)
        )
        self._weight = inputs.weight.clone()
        slots = self._set.slots[self._sample]
        self._place = (slots // self._case.page_size, slots % self._case.page_size)

    def check(self, call: Callable[[], object]) -> None:
        """A call that does not leave q in place returns it, or both q and k."""
        self._reset()
        self._inputs.weight.copy_(self._weight)
        returned = call()
        # Timed with other weights, calls in place would end in subnormals, which slow a CPU.
        self._inputs.weight.fill_(1)
        case, first = self._case, self._set
        if case.job == "concat":
            parts = torch.split(first.whole, [case.head_size, case.rotary_dim], dim=2)
            if not (
                torch.equal(parts[0], first.nope)
                and torch.equal(parts[1], first.q.expand_as(parts[1]))
            ):
                raise WrongResult("k is not an exact copy")
            return
        q, k = self._rotated(self._q), self._rotated(self._k)
        q_out, k_out = returned if isinstance(returned, tuple) else (returned, first.k)
        if case.job == "mla":
            q_out, q = first.whole, torch.cat([first.nope[self._sample].double(), q], dim=2)
        self._expect("q", _rows(q_out if isinstance(q_out, Tensor) else first.q, self._sample), q)
        if case.cache is None:
            self._expect("k", k_out[self._sample], k)
            return
        for name, pages, exact in (
            ("keys", self._inputs.keys, k),
            ("values", self._inputs.values, self._v.double()),
        ):
            self._expect(name, _rows(by_slot(case, pages), self._place).flatten(2), exact)

    def _reset(self) -> None:
        first = self._set
        for target, values in ((first.q, self._q), (first.k, self._k), (first.v, self._v)):
            target[self._sample] = values
        first.whole[self._sample] = 9
        for pages in (self._inputs.keys, self._inputs.values) if self._case.cache else ():
            _as_bits(by_slot(self._case, pages))[self._place] = 0x70

    def _rotated(self, x: Tensor) -> Tensor:
        case, x = self._case, x.to(torch.float64, copy=True)
        if case.norm:
            x *= self._weight / (x.square().mean(2, keepdim=True) + EPSILON).sqrt()
        factors = torch.tensor(FACTORS, device=x.device)[self._set.adapters[self._sample]]
        angles = exact_angles(case, self._set.positions[self._sample], factors)[:, None]
        pairs = case.rotary_dim // 2
        a, b = (
            (x[..., 0::2], x[..., 1::2])
            if case.job == "mla"
            else (x[..., :pairs], x[..., pairs : 2 * pairs])
        )
        a[:], b[:] = a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()
        return x

    def _expect(self, name: str, found: Tensor, exact: Tensor) -> None:
        # Wide enough for the peers that form angles in float32 or compute in 16 bits.
        allowed = (4 * torch.finfo(self._case.dtype).eps + 3e-3) * exact.abs().amax(2, keepdim=True)
        is_fp8 = found.dtype.itemsize == 1
        error = (found.double() * (FP8_SCALE if is_fp8 else 1) - exact).abs()
        if not bool((error <= allowed + (exact.abs() / 16 if is_fp8 else 0)).all()):
            raise WrongResult(f"{name} is off by {error.max():.3g}")


def _as_bits(x: Tensor) -> Tensor:
    """PyTorch cannot index fp8 on every device."""
    return x.view(torch.uint8) if x.dtype.itemsize == 1 else x


def _rows(x: Tensor, index: Tensor | tuple[Tensor, Tensor]) -> Tensor:
    return _as_bits(x)[index].view(x.dtype)
