"""What a type's config leaves unsaid about a layer that rotates."""

import contextlib
import re
from typing import Any

import torch

from .catalogue import Config, fields_of, load
from .observe import Observation, Rotation, observe

_BASE_KEYS = (
    "rope_theta",
    "rotary_emb_base",
    "rope_local_base_freq",
    "global_rope_theta",
    "local_rope_theta",
    "compress_rope_theta",
)
_FRACTION_KEYS = ("partial_rotary_factor", "rotary_pct")

# Each arrangement of M-RoPE, by the axes of its pairs. src/config/axes.cpp builds them.
_TEXT_AXES = {
    "0+1+2+": "sectioned",
    "(012)+[01]*": "interleaved",
    "(12)+0+": "alternating_then_time",
    "(01)+": "alternating",
}


def first_rotation(seen: Observation) -> Rotation:
    return next(filter(None, seen.layers))


def pairs_of(rotation: Rotation) -> tuple[bool, torch.Tensor]:
    """Whether the pairs are interleaved, and the angle of each, as [tokens, pairs]."""
    channel = torch.arange(rotation.head_size)
    partner = int(rotation((channel == 0).float())[-1, 1:].abs().argmax()) + 1
    is_first = channel % 2 == 0 if partner == 1 else channel < partner
    turned, first = rotation(is_first.float()), channel[is_first]
    return partner == 1, torch.atan2(turned[:, first + partner], turned[:, first])


def geometry(seen: Observation) -> Config:
    """The pairing, the direction and the axes."""
    is_interleaved, angles = pairs_of(first_rotation(seen))
    facts: Config = {"pairing": "interleaved" if is_interleaved else "half_split"}
    steps = angles[1:4]
    if steps[:, 0].sum() < 0:
        facts["clockwise"] = True
    if seen.positions.ndim == 1:
        return facts
    axes = "".join(str(int(axis)) for axis in steps.abs().argmax(0))
    if seen.config.default_rope_type == "axial":
        radians = steps.sum(0)
        if axes.startswith("10"):
            return facts | {"axes": "axial_alternating"}
        if axes.startswith("1"):
            facts["columns_first"] = True
        return facts | {"axes": "axial" if torch.equal(*radians.chunk(2)) else "axial_dealt"}
    facts["axes"] = next(name for shape, name in _TEXT_AXES.items() if re.fullmatch(shape, axes))
    sections = getattr(seen.rotary, "mrope_section", None)
    if isinstance(sections, dict):
        (sections,) = sections.values()
    return facts | ({"sections": sections} if sections else {})


def head(config: Config, seen: Observation) -> Config:
    """How the head size follows from the hidden size, if no key has a default for it."""
    fields, size = fields_of(config["model_type"]), first_rotation(seen).head_size
    if "qk_rope_head_dim" in fields or fields.get("head_dim") or fields.get("kv_channels"):
        return {}
    width = config.get("embed_dim") or seen.config.hidden_size
    multiple = size * seen.config.num_attention_heads // width
    facts: Config = {"head_multiple": multiple} if multiple != 1 else {}
    # Some models cannot run with another head size, so there is nothing to match.
    with contextlib.suppress(Exception):
        if first_rotation(observe(config | {"head_dim": size // 2})).head_size == size:
            facts["ignores_head_dim"] = True
    return facts


def names_of_blocks(loaded: Any) -> list[str]:
    blocks = getattr(loaded, "rope_parameters", None) or {}
    return [name for name, block in blocks.items() if isinstance(block, dict)]


def ropes(config: Config, seen: Observation) -> Config:
    """Where the base and the rotary fraction come from, for all layers or for each layer type."""
    if not hasattr(seen.config, "rope_parameters"):
        has_key = "rope_theta" in fields_of(config["model_type"])
        rope = {"base": 1e4} | ({"base_key": "rope_theta"} if has_key else {})
        return {"rope": rope, "ignores_blocks": True}
    facts = {"partial": True} if _is_partial(config, seen) else {}
    names = names_of_blocks(seen.config)
    if not names:
        kept = {"mrope_section"} & seen.config.rope_parameters.keys()
        bare = {key: seen.config.rope_parameters[key] for key in kept} | {"rope_type": "default"}
        return facts | {"rope": _rope(config, bare, None)}
    if "full_attention" in names:
        names = ["full_attention", "sliding_attention"]
    depth = config["num_hidden_layers"]
    config = config | {"layer_types": (names[::-1] * depth)[:depth]}
    blocks = {name: {"rope_type": "default"} for name in names}
    return facts | {"rope_by_layer": {name: _rope(config, blocks, name) for name in names}}


def _rope(config: Config, bare: Config, name: str | None) -> Config:
    """Sets one key at a time, and looks where it lands in the layer type's block."""

    def block(keys: Config) -> Config:
        # A key that the type does not expect may stop it from loading.
        with contextlib.suppress(Exception):
            parameters = load(config | keys).rope_parameters
            return dict(parameters[name] if name else parameters)
        return {}

    # Some types fill in the blocks that they are given, and some only make their own.
    fills_in = block({"rope_parameters": bare}).get("rope_theta") is not None
    start = {"rope_parameters": bare} if fills_in else {}
    rope: Config = {}
    for fact, inner, keys, probe in (
        ("base", "rope_theta", _BASE_KEYS, 1234.0),
        ("fraction", "partial_rotary_factor", _FRACTION_KEYS, 0.75),
    ):
        key = next((key for key in keys if block(start | {key: probe}).get(inner) == probe), None)
        default = block(start).get(inner)
        if default is not None and (fills_in or key) and (fact, default) != ("fraction", 1):
            rope[fact] = default
        if key:
            rope[f"{fact}_key"] = key
    scaled = block(start | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}})
    # Phi-3 reads rope_scaling, and then refuses any scheme but its own.
    if scaled.get("factor") == 2 or not (scaled or name):
        rope["takes_rope_scaling"] = True
    return rope


def _is_partial(config: Config, seen: Observation) -> bool:
    """Most types ignore partial_rotary_factor, and rotate the whole head."""

    def frequencies(fraction: float) -> int:
        loaded = load(config)
        parameters = loaded.rope_parameters
        for block in [parameters[name] for name in names_of_blocks(loaded)] or [parameters]:
            block["partial_rotary_factor"] = fraction
            if block["rope_type"] != "axial":
                block["rope_type"] = "default"
        return sum(len(buffer) for buffer in type(seen.rotary)(loaded).buffers())

    return frequencies(0.5) < frequencies(1)
