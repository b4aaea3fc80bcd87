"""Types, such as LLaVA, whose config holds that of a text model."""

import contextlib
from typing import Any
from unittest import mock

import transformers

from .catalogue import Config, config_class, load

_TEXT_KEYS = ("thinker_config", "text_config", "decoder_config", "decoder", "vlm_config")
_SIZES = {"hidden_size": 960, "num_attention_heads": 10, "num_key_value_heads": 10}


def text_key(model_type: str) -> str | None:
    return next((key for key in _TEXT_KEYS if key in config_class(model_type).sub_configs), None)


def text_model(loaded: Any) -> Any:
    """The innermost text model of a loaded config."""
    while key := next((key for key in _TEXT_KEYS if key in loaded.sub_configs), None):
        loaded = getattr(loaded, key)
    return loaded


def load_unchecked(config: Config) -> Any:
    """Some wrappers require their other parts' sizes to fit the text model's."""
    with mock.patch.object(config_class(config["model_type"]), "validate"):
        return load(config)


def wrapper(model_type: str, telling_keys: set[str]) -> Config | None:
    """Where the text model is, and what it is unless its own config says."""
    key = text_key(model_type)
    if key is None:
        return None
    stated = config_class(model_type).sub_configs[key]
    facts: Config = {"text_key": key}
    if stated is not transformers.AutoConfig:
        facts |= {"text_type": stated.model_type, "text_type_is_fixed": True}
        if not stated.model_type or text_key(stated.model_type):
            return facts
    elif spec := getattr(config_class(model_type), "sub_configs_defaults", {}).get(key):
        facts |= {"text_type": spec.model_type} if spec.model_type else {}
    # Some need a package that is not installed, or a text model that names its type.
    with contextlib.suppress(Exception):
        inner = getattr(load_unchecked({"model_type": model_type, key: dict(_SIZES)}), key)
        alone = load({"model_type": inner.model_type} | _SIZES).to_dict()
        facts["text_type"] = inner.model_type
        changed = {k: v for k, v in inner.to_dict().items() if k in telling_keys and v != alone[k]}
        if "rope_parameters" in changed and changed["rope_parameters"]["rope_type"] == "default":
            changed["rope_theta"] = changed.pop("rope_parameters")["rope_theta"]
        return facts | ({"text_defaults": changed} if changed else {})
    return facts if "text_type" in facts else None
