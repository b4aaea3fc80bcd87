"""Arguments reach compiled code in groups, each a tuple whose fields call_reader.cpp defines.

Joined into one list, the groups are what a PyTorch custom op takes.
"""

import re
from collections.abc import Callable
from typing import Any

from . import _native

Flat = tuple[Any, ...]

_GROUPS = _native.groups()
_ZEROS = {"int": 0, "float": 0.0, "bool": False}


def _keywords(name: str) -> list[str]:
    """A field has its name in messages, such as "the cache's scale", or its flags' names."""
    return re.sub(r"^the (\w+'s )?", "", name).replace(" ", "_").lower().split("|")


def place_of(group: str, keyword: str) -> int:
    return [_keywords(name)[0] for _, name in _GROUPS[group]].index(keyword)


def _compiled(group: str, parameters: str, value_of: Callable[[str], str]) -> Callable[..., Flat]:
    """From text, as a namedtuple's constructor is, since a loop would slow every call."""
    fields = []
    for _, name in _GROUPS[group]:
        values = [value_of(keyword) for keyword in _keywords(name)]
        bits = [f"({1 << bit} if {flag} else 0)" for bit, flag in enumerate(values)]
        fields.append(" + ".join(bits if len(values) > 1 else values))
    function: Callable[..., Flat] = eval(f"lambda {parameters}: ({', '.join(fields)},)")
    return function


def _from_keywords(group: str) -> Callable[..., Flat]:
    """A field that is left out is None or zero."""
    pairs = [f"{x}={_ZEROS.get(kind)}" for kind, name in _GROUPS[group] for x in _keywords(name)]
    return _compiled(group, ", ".join(pairs), str)


def _from_attributes(group: str) -> Callable[[object], Flat]:
    return _compiled(
        group, "x", lambda keyword: "True" if keyword == "is_given" else f"x.{keyword}"
    )


rotation_fields = _from_keywords("rotation")
position_fields = _from_keywords("positions")
norm_gradient_fields = _from_keywords("norm_gradients")
page_fields = _from_keywords("pages")
latent_fields = _from_keywords("latents")
block_fields = _from_keywords("blocks")
quantised_fields = _from_keywords("quantised")
slot_fields = _from_keywords("slots")

fields_of_norm = _from_attributes("norm")
fields_of_position_scale = _from_attributes("position_scale")
NO_NORM = _from_keywords("norm")()
NO_POSITION_SCALE = _from_keywords("position_scale")()
