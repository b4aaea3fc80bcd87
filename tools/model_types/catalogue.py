"""Finds transformers' classes for a model type."""

import dataclasses
import importlib
import inspect
import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

Config = dict[str, Any]

MODELS = Path(transformers.__file__).parent / "models"


@cache
def config_classes() -> dict[str, Any]:
    """Every model type whose modelling code speaks of a rotation."""
    classes: dict[str, Any] = {}
    for path in sorted(MODELS.glob("*/modeling_*.py")):
        if not re.search(r"Rotary|rotary|apply_rope|RoPE", path.read_text()):
            continue
        name = path.stem.replace("modeling_", "configuration_")
        if (path.parent / f"{name}.py").exists():
            module = importlib.import_module(f"transformers.models.{path.parent.name}.{name}")
            for kind in classes_of(module, transformers.PreTrainedConfig):
                if kind.model_type:
                    classes.setdefault(kind.model_type, kind)
    return classes


def config_class(model_type: str) -> Any:
    if model_type in CONFIG_MAPPING and CONFIG_MAPPING[model_type].model_type == model_type:
        return CONFIG_MAPPING[model_type]
    return config_classes()[model_type]


def load(config: Config) -> Any:
    """A saved config spells infinity in a way of its own."""
    kind = config_class(config["model_type"])
    return kind(**kind._decode_special_floats(deepcopy(config)))


def classes_of(module: ModuleType, base: type) -> list[Any]:
    return [
        kind
        for kind in vars(module).values()
        if inspect.isclass(kind) and issubclass(kind, base) and kind.__module__ == module.__name__
    ]


def modeling_module(config: Any) -> ModuleType:
    return importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))


def fields_of(model_type: str) -> Config:
    """The keys that the type declares, with their defaults."""
    return {
        field.name: None if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(config_class(model_type))
    }
