"""What is fused in each layer of a model, and why the rest is not."""

from dataclasses import dataclass, field

ROTATION = "rotation"


@dataclass(frozen=True)
class LayerReport:
    """A step is "rotation", or the name of one of the layer's norms."""

    layer_class: str
    fused: tuple[str, ...] = ()
    not_fused: dict[str, str] = field(default_factory=dict)
    """The reason for each step."""


class Report(dict[str, LayerReport]):
    """By the layers' names in the model. As text, it lists layers that are alike once."""

    def __str__(self) -> str:
        alike: dict[str, list[str]] = {}
        for name, layer in self.items():
            alike.setdefault(repr(layer), []).append(name)
        lines = []
        for first, *others in alike.values():
            layer = self[first]
            more = f" and {len(others)} more" if others else ""
            lines.append(f"{first or 'the model'}{more} ({layer.layer_class})")
            lines += [f"  fused: {', '.join(layer.fused)}"] if layer.fused else []
            lines += [f"  not fused: {step}, since {why}" for step, why in layer.not_fused.items()]
        return "\n".join(lines)
