"""Finds transformers' classes for a model type."""

import dataclasses
import importlib.util
import inspect
import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING
from transformers.models.auto.modeling_auto import MODEL_MAPPING

Config = dict[str, Any]

MODELS = Path(transformers.__file__).parent / "models"
SPEAKS_OF_ROTATION = re.compile("rope|rotary|theta|yarn|mscale")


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
    # Some types have only a config, and run on another type's code.
    for name in CONFIG_MAPPING.keys():  # noqa: SIM118
        path = MODELS / name / f"configuration_{name}.py"
        is_alone = path.exists() and not any(path.parent.glob("modeling_*.py"))
        if is_alone and "rope" in path.read_text():
            classes.setdefault(name, CONFIG_MAPPING[name])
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
    name = type(config).__module__.replace("configuration_", "modeling_")
    return importlib.import_module(
        name if importlib.util.find_spec(name) else MODEL_MAPPING[type(config)].__module__
    )


def fields_of(model_type: str) -> Config:
    """The keys that the type declares, with their defaults."""
    return {
        field.name: None if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(config_class(model_type))
    }


def keys_of(model_type: str) -> list[str]:
    """Those that it declares, and the words in its code, which may be older keys that it takes."""
    members = vars(config_class(model_type)).values()
    codes = [inspect.unwrap(x).__code__ for x in members if inspect.isfunction(x)]
    words = {word for code in codes for word in code.co_consts if isinstance(word, str)}
    keys = {word for word in words if word.isidentifier()} | fields_of(model_type).keys()
    return sorted(keys - vars(transformers.PreTrainedConfig()).keys() - {"model_type"})


def speaks_of_rotation(model_type: str) -> bool:
    return any(map(SPEAKS_OF_ROTATION.search, fields_of(model_type)))
