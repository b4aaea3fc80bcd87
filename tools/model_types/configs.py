"""Holds the library's reading of a config to the model that transformers makes of it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import ropewalk
import torch

from .catalogue import Config, fields_of, keys_of
from .observe import Observation, Rotation, observe
from .small_models import TOKENS, sizes

_SCHEMES: list[Config] = [
    {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64},
    {"rope_type": "linear", "factor": 4.0},
]
_MAY_BEAR_ON_IT = re.compile(
    "rope|rotary|theta|layer(?!_?norm)|window|pattern|every|interval|head_dim|position|attn|block"
)


def saved(loaded: Any) -> Config:
    """The whole config, as save_pretrained writes it."""
    config: Config = json.loads(loaded.to_json_string())
    return config


def rotates_as(rope: ropewalk.Rope, rotation: Rotation | None, positions: torch.Tensor) -> bool:
    if rotation is None or not rope.rotates or rope.head_size != rotation.head_size:
        return rotation is None and not rope.rotates
    head, expected = rotation.sample
    q = head.repeat(TOKENS, 1, 1)
    rope.apply(positions, q)
    return torch.allclose(q[:, 0], expected, atol=1e-4, rtol=0)


def verdict(config: Config, seen: Observation, **options: Any) -> str:
    """It is right, wrong or refused."""
    try:
        for layer, rotation in enumerate(seen.layers):
            rope = ropewalk.Rope.from_config(config, layer=layer, **options)
            if not rotates_as(rope, rotation, seen.positions):
                return "wrong"
    except ropewalk.Error:
        return "refused"
    return "right"


def changes(model_type: str) -> Iterator[Config]:
    """One key at a time, with values that are not its default."""
    yield from ({"rope_scaling": scheme} for scheme in _SCHEMES)
    yield from ({"rope_theta": 300.0}, {"partial_rotary_factor": 0.5}, {"head_dim": 32})
    fields, small = fields_of(model_type), sizes(model_type)
    for key in keys_of(model_type):
        default = fields.get(key)
        if isinstance(default, bool):
            yield {key: not default}
        elif key not in small and _MAY_BEAR_ON_IT.search(key):
            yield {key: 2 if key not in fields or isinstance(default, int | None) else None}
            yield {key: [0, 1, 1, 0, 0, 1] if default is None else None}


def wrong_changes(model_type: str) -> Iterator[Config]:
    for change in changes(model_type):
        config = sizes(model_type) | change
        try:
            seen = observe(config)
            for rotation in filter(None, seen.layers):
                rotation(torch.ones(rotation.head_size))
        except Exception:  # No model has this config.
            continue
        if "wrong" in (verdict(config, seen), verdict(saved(seen.config), seen)):
            yield change
