"""Which kinds of layer a type has by default, and which of them rotate."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator

from .catalogue import Config, fields_of, keys_of, load
from .observe import Observation, observe

_PERIOD_KEY = re.compile("pattern|every|interval|period|group_size|freq")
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
    rule = next(rule for rule in _rules(names, found[max(found)]) if _gives(rule, found))
    for key in keys_of(config["model_type"]) if "period" in rule else ():
        changed = _layer_types_by_depth(config | {key: 7}) if _PERIOD_KEY.search(key) else {}
        if _gives(rule | {"period": 7}, changed):
            rule["period_key"] = key
    with contextlib.suppress(Exception):
        usual = [rule["usual"]] * config["num_hidden_layers"]
        if load(config | {"layer_types": usual}).layer_types[-1] == rule["other"]:
            rule["last"] = "always"
    return {"layers": rule}


def other_rules(config: Config, facts: Config) -> Config:
    """Keys, with their defaults, that change layer_types in ways that no rule follows."""
    config = {key: value for key, value in config.items() if key != "layer_types"}
    fields, usual, found = fields_of(config["model_type"]), _layer_types(config), {}
    for key in keys_of(config["model_type"]) if usual else ():
        if key not in config and f'"{key}"' not in json.dumps(facts) and key != "layer_types":
            values = 2, True, False, [0, 1] * (len(usual) // 2), [1, 2]
            if any(_layer_types(config | {key: x}) not in ([], usual) for x in values):
                found[key] = fields.get(key)
    return {"other_layer_keys": found} if found else {}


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


def _layer_types(config: Config) -> list[str]:
    """Empty if the type has none, or refuses this config."""
    with contextlib.suppress(Exception):
        return list(load(config).layer_types)
    return []


def _layer_types_by_depth(config: Config) -> dict[int, list[str]]:
    found = {n: _layer_types(config | {"num_hidden_layers": n}) for n in (1, 2, 3, 7, 17, 23)}
    return {depth: names for depth, names in found.items() if names}


def _rules(names: list[str], deepest: list[str]) -> Iterator[Config]:
    extras: list[Config] = [{}, {"first": True}, {"last": "by_default"}, {"last": "if_absent"}]
    for extra, (usual, other), period, place in itertools.product(
        extras, itertools.permutations(names, 2), range(2, 9), ("end", "start", "from_last")
    ):
        yield {"usual": usual, "other": other, "period": period, "place": place} | extra
    for extra, start, length in itertools.product(extras[::2], range(5), range(2, 9)):
        cycle = {"start": deepest[:start], "cycle": deepest[start : start + length]}
        yield cycle | extra | ({"other": deepest[-1]} if extra else {})


def _gives(rule: Config, found: dict[int, list[str]]) -> bool:
    def layer_types(depth: int) -> list[str]:
        if "cycle" in rule:
            names: list[str] = (rule["start"] + rule["cycle"] * depth)[:depth]
            return [*names[:-1], rule.get("other", names[-1])]
        shift = {"end": 1, "start": 0, "from_last": 1 - depth}[rule["place"]]
        others = {layer for layer in range(depth) if (layer + shift) % rule["period"] == 0}
        if rule.get("first"):
            others.add(0)
        if rule.get("last") == "by_default" or (rule.get("last") and not others):
            others.add(depth - 1)
        return [rule["other" if layer in others else "usual"] for layer in range(depth)]

    return bool(found) and all(layer_types(depth) == names for depth, names in found.items())
