"""Holds a patched language model of any type to its unpatched twin."""

import copy
import warnings
from typing import Any
from unittest import mock

import ropewalk
import torch
from ropewalk import _native
from ropewalk.nn._proof import layers_agree
from transformers import AutoModelForCausalLM

from .catalogue import load
from .small_models import sizes


def causal_model(model_type: str) -> Any:
    config = load(sizes(model_type))
    config._experts_implementation = "eager"
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        # Large enough for attention to matter, and with no norm's weights all alike.
        size = float(parameter.detach().abs().mean()) or 1
        spread = 0.2 * size if parameter.ndim == 1 else 0.3 / parameter.shape[-1] ** 0.5
        parameter.data += spread * torch.randn_like(parameter)
    return model


def logits_and_gradients(model: Any) -> list[torch.Tensor]:
    ids = torch.randint(2, 40, (2, 9), generator=torch.Generator().manual_seed(0))
    logits = model(input_ids=ids, use_cache=False).logits
    logits.logsumexp(-1).sum().backward()
    return [logits.detach(), *(x.grad for x in model.parameters() if x.grad is not None)]


def verdict(model_type: str) -> tuple[str, str]:
    """It is right, wrong, refused or not run, and then comes what there is to say."""
    try:
        model = causal_model(model_type)
        twin = copy.deepcopy(model)
        expected = logits_and_gradients(model)
    except Exception as error:
        return "not run", repr(error)
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.filterwarnings("always", "ropewalk")
            ropewalk.nn.patch(twin)
    except ropewalk.Error as error:
        return "refused", str(error)
    with mock.patch.object(_native, "apply_rope", wraps=_native.apply_rope) as kernel:
        found = logits_and_gradients(twin)
    if not kernel.called:
        return "refused", "ropewalk did not rotate"
    is_right = layers_agree(found[:1], expected[:1], are_gradients=False)
    is_right = is_right and layers_agree(found[1:], expected[1:], are_gradients=True)
    notes = [str(warning.message) for warning in warned if "ropewalk" in str(warning.message)]
    return "right" if is_right else "wrong", "".join(notes)
