"""A decode step with one form of the prologue, or with none."""

from dataclasses import dataclass

from torch import Tensor

from ..compare import providers
from ..compare.cache import Cache
from ..compare.providers import Call, Elsewhere
from .model import Model


@dataclass
class Step:
    model: Model
    prologues: list[Call] | None  # One for each layer.
    caches: list[Cache]

    def run(self, attention_overlaps: bool) -> None:
        for number, layer in enumerate(self.model.layers):
            layer.project()
            queries = self._queries(number)
            self.model.attention.run(layer.out, *queries, self.caches[number], attention_overlaps)

    def without_prologue(self) -> "Step":
        return Step(self.model, None, self.caches)

    def _queries(self, layer: int) -> tuple[Tensor, Tensor]:
        """Runs the prologue. Without one, the attention takes q as the projection left it."""
        case, t = self.model.case, self.model.tokens
        if self.prologues is None:
            return t.q, t.nope if case.is_mla else t.q
        moved = self.prologues[layer]()
        q = t.whole if case.is_mla else t.q
        if isinstance(moved, Elsewhere) and moved.q is not None:
            q = moved.q.view(q.shape)
        return (q[..., case.head_size :], q[..., : case.head_size]) if case.is_mla else (q, q)


def forms_of(provider: str, model: Model) -> dict[str, list[providers.Form]]:
    """By name, each form for every layer."""
    by_layer = [providers.forms_of(provider, layer.inputs) for layer in model.layers]
    return {name: [forms[name] for forms in by_layer] for name in by_layer[0]}


def make_step(model: Model, forms: list[providers.Form]) -> Step:
    """A form that writes to a cache of its own gets the sequences' past copied there."""
    prologues, caches = [form(model.tokens) for form in forms], []
    for layer, prologue in zip(model.layers, prologues, strict=True):
        moved, cache = prologue(), layer.inputs.cache
        if isinstance(moved, Elsewhere) and moved.cache is not None:
            moved.cache.keys.by_slot.copy_(cache.keys.by_slot)
            moved.cache.values.by_slot.copy_(cache.values.by_slot)
            cache = moved.cache
        caches.append(cache)
    return Step(model, prologues, caches)
