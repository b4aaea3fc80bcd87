"""Finds the norm that a type's attention gives its queries and keys."""

import inspect
import re

import torch

from .catalogue import Config, fields_of
from .observe import Observation, observe

_SWITCH = re.compile(r"(use_|add_)?qk_(layer_?)?norm")
_OF_QUERIES = re.compile(r"(q|query|qk)_(layer_?)?norm")


def qk_norm(config: Config, seen: Observation) -> Config:
    fields = fields_of(config["model_type"])
    switch = next((x for x in fields if _SWITCH.fullmatch(x) and type(fields[x]) is bool), None)
    if switch and not fields[switch]:
        seen = observe(config | {switch: True})
    rotation = next(filter(None, seen.layers))
    parts = {
        name: part
        for name, part in rotation.attention.named_children()
        if not isinstance(part, torch.nn.Identity)
    }
    name = next(filter(_OF_QUERIES.fullmatch, parts), None)
    if name is None:
        return {}
    names = inspect.unwrap(type(rotation.attention).forward).__code__.co_names
    before = names[: names.index(name)] if name in names else ()
    width = max((weight.shape[-1] for weight in parts[name].parameters()), default=0)
    is_layer_norm = "LayerNorm" in type(parts[name]).__name__
    variants = {
        "across_heads": width > rotation.head_size and not is_layer_norm,
        "after_rotation": any(re.match(r"apply_\w*(rotary|rope)", x) for x in before),
        "layer_norm": is_layer_norm,
    }
    facts: Config = {"variants": [variant for variant, applies in variants.items() if applies]}
    facts |= {"has_v_norm": True} if "v_norm" in parts else {}
    return {"qk_norm": facts | ({"switch": switch, "is_on": fields[switch]} if switch else {})}
