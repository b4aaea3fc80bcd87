"""Run `PYTHONPATH=tools python -m model_types` in the checkout, with transformers installed."""

import json
import logging
import re
import textwrap
import warnings
from pathlib import Path

import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

from . import layers, norms, rotations
from .catalogue import (
    SPEAKS_OF_ROTATION,
    Config,
    config_class,
    config_classes,
    fields_of,
    load,
    speaks_of_rotation,
)
from .observe import observe
from .quirks import QUIRKS, UNLISTED, UNSUPPORTED
from .small_models import sizes
from .table import TABLE, print_changes, read_table, write_table
from .wrappers import text_key, wrapper

MANUAL = TABLE.parents[2] / "docs/model-types.md"

# Keys that src/config reads under any of a type's own names for them.
SIZE_KEYS = {
    "hidden_size",
    "num_attention_heads",
    "num_hidden_layers",
    "max_position_embeddings",
    "head_dim",
    "layer_types",
}
# Keys that src/config reads only for the types that declare them.
OWN_KEYS = {
    "attn_layer_indices",
    "block_types",
    "cross_attention_layers",
    "full_attn_idxs",
    "layer_rope_theta",
    "no_rope_layer_interval",
    "no_rope_layers",
    "original_max_position_embeddings",
    "prefix_dense_sliding_window_pattern",
    "qk_nope_head_dim",
    "qk_rope_head_dim",
    "rope_interleave",
}


def spellings(model_type: str) -> Config:
    names = config_class(model_type).attribute_map
    both_ways = {own: usual for usual, own in names.items()} | names
    keys = sorted(SIZE_KEYS | {"num_key_value_heads"})
    return {key: both_ways[key] for key in keys if key in both_ways}


def heads(model_type: str) -> Config:
    fields, own = fields_of(model_type), spellings(model_type)
    usual = ("num_attention_heads", "num_key_value_heads")
    return {key: fields[x] for key in usual for x in (own.get(key), key) if x in fields}


def defaults(model_type: str, facts: Config) -> Config:
    """A key is here, if only as null, when the type reads it."""
    fields, own = fields_of(model_type), spellings(model_type)
    bare = load({"model_type": model_type})
    keys = (OWN_KEYS | set(facts.get("switch", ()))) & set(fields)
    if facts.get("ignores_blocks"):
        keys |= {"rotary_dim"} & set(fields)
    values = {key: fields[key] for key in sorted(keys)}
    for key in sorted(SIZE_KEYS - {"hidden_size", "num_attention_heads", "layer_types"}):
        if default := fields.get(key) or fields.get(own.get(key, key)):
            values[key] = default
    if "qk_rope_head_dim" in values:
        values.pop("head_dim", None)
    if "cross_attention_layers" in values:
        values["cross_attention_layers"] = bare.cross_attention_layers
    if model_type == "zamba2":
        values["layer_types"] = bare.layer_types
    return values | default_blocks(bare, facts)


def default_blocks(bare: transformers.PreTrainedConfig, facts: Config) -> Config:
    """The rope_parameters of a config without any, if they say more than a bare block does."""
    parameters = dict(getattr(bare, "rope_parameters", None) or {})
    if "rope_by_layer" in facts:
        ropes = facts["rope_by_layer"]
        is_implied = all(
            (block["rope_type"], block["rope_theta"]) == ("default", ropes[name].get("base"))
            for name, block in parameters.items()
            if name in ropes
        )
        return {} if is_implied else {"rope_parameters": dict(sorted(parameters.items()))}
    if not parameters or rotations.names_of_blocks(bare):
        return {}
    probed = load(
        {"model_type": bare.model_type, facts["rope"]["base_key"]: 1234.0}
    ).rope_parameters
    if probed["rope_theta"] == 1234:
        del parameters["rope_theta"]
        if parameters["rope_type"] in ("default", "axial"):
            return {}
    return {"rope_parameters": parameters}


def describe(model_type: str) -> Config:
    config, quirks = sizes(model_type), QUIRKS.get(model_type, {})
    seen = observe(config)
    facts = rotations.geometry(seen) | norms.qk_norm(config, seen)
    if "rotates_tail" not in quirks:
        facts |= rotations.ropes(config, seen) | rotations.head(config, seen)
    if "layers" not in quirks and "block_types" not in fields_of(model_type):
        facts |= layers.pattern(config)
    if not {"no_rope_layers", "layer_rope_theta"} & set(fields_of(model_type)):
        facts |= layers.rotating(config, seen)
    facts = {name: fact for name, fact in (facts | quirks).items() if fact is not None}
    facts["defaults"] = defaults(model_type, facts) | quirks.get("defaults", {})
    facts["heads"] = heads(model_type)
    if own := spellings(model_type):
        facts["spellings"] = own
    if "layers" in facts or "rope_by_layer" in facts:
        facts |= layers.other_rules(config, facts)
    # The rest of what transformers itself saves for this type has no effect on the rotation.
    read = (
        json.dumps(facts) + '"rope_parameters" "rope_scaling" "rope_theta" "partial_rotary_factor"'
    )
    saved = filter(SPEAKS_OF_ROTATION.search, seen.config.to_dict())
    if ignored := sorted(key for key in saved if f'"{key}"' not in read):
        facts["ignores"] = ignored
    return facts


def rotating_types() -> dict[str, Config]:
    table = {}
    for model_type in sorted(config_classes().keys() - UNLISTED - UNSUPPORTED):
        if not speaks_of_rotation(model_type) or text_key(model_type):
            continue
        try:
            table[model_type] = describe(model_type)
        except Exception as error:
            print(f"{model_type} is left out: {textwrap.shorten(repr(error), 120)}")
    return table


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)
    table = rotating_types()
    telling_keys = OWN_KEYS | SIZE_KEYS - {"layer_types"} | {"rope_parameters"}
    wrappers = {
        name: facts | QUIRKS.get(name, {})
        for name in {kind.model_type for kind in CONFIG_MAPPING.values()} | set(config_classes())
        if name and (facts := wrapper(name, telling_keys))
    }
    # Twice, since a wrapper may hold a wrapper.
    for _ in range(2):
        table |= {name: facts for name, facts in wrappers.items() if facts["text_type"] in table}
    for name in config_classes().keys() - table.keys() - UNLISTED:
        # A wrapper that can hold any text model is read by that model's type.
        if not text_key(name) or "text_type_is_fixed" in wrappers.get(name, {}):
            table[name] = {"unsupported": True}
    print_changes(read_table(), table)
    write_table(table)
    write_manual(table, MANUAL)


def write_manual(table: dict[str, Config], page: Path) -> None:
    """Rewrites the release that the page names, and the list that ends each section."""
    groups = (
        [name for name, facts in table.items() if facts.get("pairing") == "half_split"],
        [name for name, facts in table.items() if facts.get("pairing") == "interleaved"],
        [name for name, facts in table.items() if "text_key" in facts],
        [name for name, facts in table.items() if "unsupported" in facts],
    )
    lists = (", ".join(f"`{name}`" for name in sorted(group)) + "." for group in groups)
    release = f"transformers {transformers.__version__}"
    text = re.sub(r"(?m)^transformers \d+(\.\d+)+", release, page.read_text())
    page.write_text(
        re.sub(
            r"(?m)^`[^.]*`\.$",
            lambda _: textwrap.fill(next(lists), 100, break_on_hyphens=False),
            text,
        )
    )


if __name__ == "__main__":
    main()
