"""Random arguments for a layer's stand-in, chosen by the names of its parameters."""

import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ._proof import noise
from ._stand_in import Projection

# No count of heads is likely to be the same, which could hide a mistaken axis.
_BATCH, _TOKENS = 2, 11
_ANGLES = re.compile(r"position_embeddings|\w*rotary_(pos_)?emb\w*|freqs\w*|rope\w*")


def guesses_of_inputs(layer: nn.Module, function: Any, width: int) -> Iterator[dict[str, Any]]:
    """Only a model knows the shapes of its angles, so these are the usual ones for such heads."""
    own = inspect.signature(type(layer).forward).parameters
    parameters = list((own | inspect.signature(function).parameters).values())
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    named = [p for p in named if p.name not in ("self", "attn")]
    names = [p.name for p in named]
    batch = () if "cu_seqlens" in names else (_BATCH,)
    projections = (x for x in layer.modules() if isinstance(x, Projection))
    hidden = noise(*batch, _TOKENS, next((x.in_features for x in projections), width))
    # Nothing, a bias for the logits, or a running count of the tokens.
    bias = torch.zeros(_BATCH, 1, _TOKENS, _TOKENS, dtype=torch.float32)
    masks = None, bias, torch.arange(_TOKENS + 1).repeat(_BATCH, 1)
    has_two_streams = getattr(layer, "added_kv_proj_dim", None) is not None
    streams = (2, 1) if has_two_streams and "encoder_hidden_states" in names else (1,)

    for count, mask in itertools.product(streams, masks):
        for angles in _guesses_of_angles(count, width):
            inputs = {p.name: _value(p, hidden, mask) for p in named if p.default is p.empty}
            inputs |= {p.name: _as_stated(p, angles) for p in named if _ANGLES.fullmatch(p.name)}
            if count == 2:
                inputs["encoder_hidden_states"] = noise(*hidden.shape)
            if "position_ids" in names:
                inputs["position_ids"] = torch.arange(_TOKENS).expand(_BATCH, -1)
            yield inputs


def _as_stated(parameter: inspect.Parameter, value: object) -> object:
    """A layer that wants a dict would index a tensor by a word, at which PyTorch warns."""
    wants_a_dict = "dict" in str(parameter.annotation).lower() and not isinstance(value, dict)
    return _for_any_layer_type(value) if wants_a_dict else value


def _for_any_layer_type(value: object) -> dict[str, object]:
    return defaultdict(itertools.repeat(value).__next__)


def _value(parameter: inspect.Parameter, hidden: Tensor, mask: Tensor | None) -> object:
    if "mask" in parameter.name:
        return _as_stated(parameter, mask)
    if parameter.name == "cu_seqlens":
        return torch.tensor([0, 4, _TOKENS], dtype=torch.int32)
    annotation = str(parameter.annotation).lower()
    if "cache" in annotation:
        return None
    if "dict" in annotation:
        return {}
    return 0 if parameter.name.endswith("_idx") else noise(*hidden.shape)


def _guesses_of_angles(streams: int, width: int) -> Iterator[object]:
    shapes = [(_BATCH, _TOKENS), (streams * _TOKENS,), (1, streams * _TOKENS, 1)]
    angles = [noise(2, *shape, width // 2).unbind() for shape in shapes]
    for cos, sin in angles:
        halves = torch.cat([cos, cos], -1), torch.cat([sin, sin], -1)
        neighbours = cos.repeat_interleave(2, -1), sin.repeat_interleave(2, -1)
        for pair in halves, neighbours, (cos, sin):
            yield pair
            yield _for_any_layer_type(pair)
    # These come last, since a layer that wants a pair may take them apart, and warn.
    yield from (torch.complex(cos, sin) for cos, sin in angles)
    yield tuple(torch.view_as_complex(noise(2, _TOKENS, width // 2, 2)))  # One for each stream.
