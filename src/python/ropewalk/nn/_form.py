"""The ways in which models spell a rotation, and the proof of which one a function has."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._angles import Angles, Pairing, token_angles
from .._arguments import Order, RmsNorm
from ._proof import agree, noise
from ._rotate import rotate

# b is the batch, s the sequence and h the heads. The channels come last.
_AXES_OF_HEADS = ("bhs", "bsh", "sh")
_AXES_OF_ANGLES = ("s", "1s", "bs", "s1", "1s1", "bs1", "11s", "b1s")
_ORDERS: dict[str, Order] = {"bhs": "bhsd", "bsh": "bshd", "sh": None}
_PAIRINGS: tuple[Pairing, ...] = ("half_split", "interleaved")
_COLUMNS = ("all", "first_half", "even", "even_then_odd")
# Each call of a patched layer asks for these.
_PLACES = {axes: {x: i - len(axes) - 1 for i, x in enumerate(axes)} for axes in _AXES_OF_HEADS}
_UNIT_AXES = {axes: [i for i, x in enumerate(axes) if x == "1"] for axes in _AXES_OF_ANGLES}


class Form(NamedTuple):
    head_axes: str
    angle_axes: str
    columns: str = "all"
    """Those of cos and sin that have one value for each pair."""
    needs_repeats: bool = False
    """The function reads the other columns too, so it is a rotation only if they repeat these."""
    pairing: Pairing = "half_split"
    inverse: bool = False
    rotates_tail: bool = False
    deinterleaves: bool = False
    """DeepSeek returns the first channels of all pairs, and then the second ones."""
    returns_pair: bool = False
    """Its second result is None if there is no k."""

    def axis(self, name: str) -> int:
        """Of the heads, counted from the end."""
        return _PLACES[self.head_axes][name]

    def fits(self, shapes_of_heads: Sequence[Sequence[int]], angles: Sequence[int]) -> bool:
        places = _PLACES[self.head_axes]
        for axis, name in enumerate(self.angle_axes):
            for heads in shapes_of_heads:
                if angles[axis] != (1 if name == "1" else heads[places[name]]):
                    return False
        return True

    def by_token(self, x: Tensor) -> Tensor:
        """Cosines or sines as [batch, seq, columns] or [seq, columns]."""
        return x.squeeze(_UNIT_AXES[self.angle_axes]) if "1" in self.angle_axes else x

    def by_pair(self, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        if self.columns == "all":
            return cos, sin
        if self.columns == "first_half":
            pairs = cos.shape[-1] // 2
            return cos.narrow(-1, 0, pairs), sin.narrow(-1, 0, pairs)
        return cos[..., ::2], sin[..., ::2] if self.columns == "even" else sin[..., 1::2]

    def repeats(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The two sets of columns that need to be equal."""
        if self.columns == "first_half":
            return x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
        return x[..., ::2], x[..., 1::2]

    def options(self, width: int, pairs: int) -> dict[str, Any]:
        offset = width - 2 * pairs if self.rotates_tail else 0
        return {"pairing": self.pairing, "inverse": self.inverse, "rotary_offset": offset}

    def rotate(
        self, heads: Sequence[Tensor], angles: Angles, norms: Sequence[RmsNorm | None]
    ) -> list[Tensor]:
        """One or two tensors, in one launch."""
        order = _ORDERS[self.head_axes]
        if len(heads) == 1:
            results = [rotate(heads[0], None, angles, order=order, q_norm=norms[0])[0]]
        else:
            q, k = heads
            results = list(rotate(q, k, angles, order=order, q_norm=norms[0], k_norm=norms[1]))
        if self.deinterleaves:
            return [torch.unflatten(x, -1, (-1, 2)).transpose(-1, -2).flatten(-2) for x in results]
        return results


Function = Callable[[list[Tensor], Tensor, Tensor], Any]


def prove_forms(
    function: Function, rank: int, widths: Sequence[int], angle_rank: int, columns: int
) -> tuple[Form, ...]:
    """For each arrangement of axes that the function takes, the form that gives its results."""
    forms: list[Form] = []
    for head_axes, angle_axes in itertools.product(_AXES_OF_HEADS, _AXES_OF_ANGLES):
        has_ranks = (len(head_axes) + 1, len(angle_axes) + 1) == (rank, angle_rank)
        if has_ranks and set(angle_axes) <= {*head_axes, "1"}:
            found = _matching(function, Form(head_axes, angle_axes), widths, columns)
            forms += itertools.islice(found, 1)
    return tuple(forms)


def _matching(
    function: Function, axes: Form, widths: Sequence[int], columns: int
) -> Iterator[Form]:
    sizes = {"b": 2, "s": 5, "h": 3, "1": 1}
    heads = [noise(*map(sizes.__getitem__, axes.head_axes), width) for width in widths]
    heads = [x.requires_grad_() for x in heads]
    for needs_repeats, chosen in itertools.product((False, True), _COLUMNS):
        if (chosen != "all" and columns % 2) or (chosen == "all" and needs_repeats):
            continue
        form = axes._replace(columns=chosen, needs_repeats=needs_repeats)
        cos, sin = noise(2, *map(sizes.__getitem__, axes.angle_axes), columns)
        if needs_repeats:
            for first, second in map(form.repeats, (cos, sin)):
                second.copy_(first)
        # Large values show a clamp.
        samples = [heads, [1e4 * x for x in heads]]
        expected = [_results(function, sample, cos, sin) for sample in samples]
        if not all(expected):
            return
        form = form._replace(returns_pair=len(expected[0]) == 2)
        cos, sin = form.by_pair(form.by_token(cos), form.by_token(sin))
        for variant in _variants(form, widths, 2 * cos.shape[-1]):
            if all(
                _is_same(x, _rotated(variant, x, cos, sin), right)
                for sample, results in zip(samples, expected, strict=True)
                for x, right in zip(sample, results, strict=False)
            ):
                yield variant


def _results(function: Function, heads: list[Tensor], cos: Tensor, sin: Tensor) -> list[Any]:
    """Empty if the function does not take these shapes, or writes to its inputs."""
    copies = [x.clone() for x in (*heads, cos, sin)]
    try:
        returned = function(copies[:-2], *copies[-2:])
    except Exception:
        return []
    results = list(returned) if type(returned) is tuple and len(returned) == 2 else [returned]
    kinds = [*map(type, heads), type(None)][: max(len(results), len(heads))]
    is_pure = all(map(torch.equal, copies, (*heads, cos, sin)))
    return results if is_pure and list(map(type, results)) == kinds else []


def _is_same(x: Tensor, found: Tensor, expected: Tensor) -> bool:
    """In values, and in the gradient of x."""
    if not expected.requires_grad or not agree(found, expected):
        return False
    seed = noise(*found.shape)
    ours, theirs = (
        torch.autograd.grad(y, x, seed, retain_graph=True, materialize_grads=True)[0]
        for y in (found, expected)
    )
    return agree(ours, theirs)


def _variants(form: Form, widths: Sequence[int], rotary_dim: int) -> Iterator[Form]:
    if 0 < rotary_dim <= min(widths):
        is_whole = rotary_dim == max(widths)
        for inverse, pairing in itertools.product((False, True), _PAIRINGS):
            plain = form._replace(pairing=pairing, inverse=inverse)
            yield plain
            yield plain._replace(deinterleaves=is_whole, rotates_tail=not is_whole)


def _rotated(form: Form, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    angles = token_angles(cos, sin, **form.options(x.shape[-1], cos.shape[-1]))
    return form.rotate([x], angles, [None])[0]
