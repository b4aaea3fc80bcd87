"""Which kinds of layer a type has by default, and which of them rotate."""

import contextlib
import itertools
from collections.abc import Iterator

from .catalogue import Config, load
from .observe import Observation, observe

_PERIOD_KEYS = ("sliding_window_pattern", "global_attn_every_n_layers", "full_attention_interval")
_WITHOUT_ATTENTION = {"linear_attention", "conv", "mamba"}


def pattern(config: Config) -> Config:
    """The rule that gives layer_types when a config does not state them."""
    config = {key: value for key, value in config.items() if key != "layer_types"}
    found = _layer_types_by_depth(config)
    if not found:
        return {}
    names = sorted(set(found[max(found)]), key=found[max(found)].count, reverse=True)
    if len(names) == 1:
        return {} if names == ["full_attention"] else {"layers": {"usual": names[0]}}
    rule = next(rule for rule in _rules(names) if _gives(rule, found))
    for key in _PERIOD_KEYS:
        if _gives(rule | {"period": 7}, _layer_types_by_depth(config | {key: 7})):
            rule["period_key"] = key
    usual = [rule["usual"]] * config["num_hidden_layers"]
    with contextlib.suppress(Exception):
        if load(config | {"layer_types": usual}).layer_types[-1] == rule["other"]:
            rule["last"] = "always"
    return {"layers": rule}


def rotating(config: Config, seen: Observation) -> Config:
    """The layer types that rotate, if some attention does not."""
    names = getattr(seen.config, "layer_types", None) or []
    layers = list(zip(names, seen.layers, strict=False))
    if all(rotation or name in _WITHOUT_ATTENTION for name, rotation in layers):
        return {}
    facts: Config = {"rotating": sorted({name for name, rotation in layers if rotation})}
    # A model that cannot run without a window has no rule for that.
    with contextlib.suppress(Exception):
        windowless = {"sliding_window": None, "layer_types": ["full_attention"] * len(names)}
        if all(observe(config | windowless).layers):
            facts["all_rotate_without_window"] = True
    return facts


def _layer_types_by_depth(config: Config) -> dict[int, list[str]]:
    found = {}
    for depth in (1, 2, 3, 7, 17):
        # A type may have no layer_types, or refuse a depth.
        with contextlib.suppress(Exception):
            found[depth] = list(load(config | {"num_hidden_layers": depth}).layer_types)
    return found


def _rules(names: list[str]) -> Iterator[Config]:
    extras: list[Config] = [{}, {"first": True}, {"last": "by_default"}, {"last": "if_absent"}]
    for extra, (usual, other), period, place in itertools.product(
        extras, itertools.permutations(names), range(2, 9), ("end", "start", "from_last")
    ):
        yield {"usual": usual, "other": other, "period": period, "place": place} | extra


def _gives(rule: Config, found: dict[int, list[str]]) -> bool:
    def layer_types(depth: int) -> list[str]:
        shift = {"end": 1, "start": 0, "from_last": 1 - depth}[rule["place"]]
        others = {layer for layer in range(depth) if (layer + shift) % rule["period"] == 0}
        if rule.get("first"):
            others.add(0)
        if rule.get("last") == "by_default" or (rule.get("last") and not others):
            others.add(depth - 1)
        return [rule["other" if layer in others else "usual"] for layer in range(depth)]

    return bool(found) and all(layer_types(depth) == names for depth, names in found.items())
