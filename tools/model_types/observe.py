"""Runs a model of transformers, and records how each of its layers rotates a query."""

import contextlib
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unittest import mock

import torch
from transformers.initialization import no_init_weights
from transformers.models.auto.modeling_auto import MODEL_MAPPING

from .catalogue import Config, classes_of, load, modeling_module
from .small_models import MODEL_CLASSES, ONE_AXIS, THREE_AXES, TOKENS, inputs

# A row for each axis. Token 1 + a is one step along axis a.
POSITIONS = torch.tensor(
    [[0, 1, 0, 0, 7, 45, 90], [0, 0, 1, 0, 31, 4, 62], [0, 0, 0, 1, 77, 6, 20]]
)

# These make their positions themselves, so their attentions are called directly.
_MAKES_ITS_POSITIONS = re.compile(
    r"\w*vision\w*(?<!_text)|pixtral|mimi|timesfm2_5|blt_local_\w+|csm_depth_decoder_model"
    r"|(deepseek_ocr2|dia|glmasr|lasr|pe_audio|voxtral_realtime)_encoder"
)


@dataclass
class Rotation:
    """The call that a layer's attention made to the function that rotates its query."""

    attention: Any
    query: torch.Tensor
    replay: Callable[[torch.Tensor], torch.Tensor]
    key: torch.Tensor | None  # If the same call rotates it.

    @property
    def head_size(self) -> int:
        """Of an MLA head, only the rope part."""
        if self.attention.__class__.__name__ == "DeepseekV4Attention":
            return int(self.attention.config.qk_rope_head_dim)
        names = ("qk_rope_head_dim", "head_dim", "head_size", "attention_head_size")
        sizes = (getattr(self.attention, name, None) for name in names)
        return int(next(filter(None, sizes), self.query.shape[-1]))

    @cached_property
    def sample(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A random head, and what the model makes of it."""
        head = torch.randn(self.head_size, generator=torch.Generator().manual_seed(0))
        return head, self(head)

    def __call__(self, head: torch.Tensor) -> torch.Tensor:
        """[tokens, head_size]: the head at each position, with its channels in place."""
        width = min(self.query.shape[-1], self.head_size)
        # DeepSeek reorders the channels, and position 0 shows how.
        numbered, ones = (self._turn(x)[0] for x in (torch.arange(1.0 * width), torch.ones(width)))
        order = (numbered / ones).argsort()
        turned = self._turn(head[:width])[:, order]
        return torch.cat([turned, head[width:].expand(TOKENS, -1)], dim=1)

    def _turn(self, channels: torch.Tensor) -> torch.Tensor:
        query = torch.zeros_like(self.query)
        query[..., -len(channels) :] = channels
        turned = self.replay(query).movedim(query.shape.index(TOKENS), 0)
        return turned.reshape(TOKENS, -1, query.shape[-1])[:, 0, -len(channels) :]


@dataclass
class Observation:
    config: Any
    positions: torch.Tensor
    layers: list[Rotation | None]
    rotary: Any


def observe(config: Config) -> Observation:
    """`layers` has None for a layer that rotated nothing."""
    loaded = load(config)
    loaded._attn_implementation = loaded._experts_implementation = "eager"
    with no_init_weights():
        model = _model_class(loaded)(loaded).eval()
    for parameter in model.parameters():
        parameter.detach().zero_()
    return _Recorder(loaded, model).run()


def _model_class(config: Any) -> Any:
    """The class that takes this config and holds the layers."""
    module = modeling_module(config)
    if config.model_type in MODEL_CLASSES:
        return getattr(module, MODEL_CLASSES[config.model_type])

    if module.__package__ != type(config).__module__.rpartition(".")[0]:
        return MODEL_MAPPING[type(config)]

    def takes_it(kind: Any) -> bool:
        parameter = inspect.signature(kind.__init__).parameters.get("config")
        stated = parameter and parameter.annotation
        if stated is inspect.Parameter.empty:
            stated = getattr(kind, "config_class", None)
        return stated in (type(config), type(config).__name__)

    def distance(kind: Any) -> tuple[bool, bool, bool]:
        uses = " ".join(kind.__init__.__code__.co_names)
        return "RotaryEmbedding" not in uses, "ModuleList" not in uses, "For" in kind.__name__

    stacks = [
        kind
        for kind in classes_of(module, torch.nn.Module)
        if re.search("(?<!PreTrained)Model|(Encoder|Decoder|Transformer)$", kind.__name__)
    ]
    return min(filter(takes_it, stacks), key=distance)


class _Rotated(Exception):
    """Ends an attention that was called directly, once it has rotated its query."""


class _Recorder:
    def __init__(self, config: Any, model: Any) -> None:
        self.config, self.model = config, model
        self.stack = getattr(model, "layers", None) or next(
            module
            for module in model.modules()
            if isinstance(module, torch.nn.ModuleList)
            and re.search("Layer|Block", type(module[0]).__name__)
        )
        self.rotary: Any = getattr(model, "rotary_emb", None) or next(
            (m for m in model.modules() if type(m).__name__.endswith("RotaryEmbedding")), None
        )
        self.layers: list[Rotation | None] = [None] * len(self.stack)
        self.layer = 0
        self.runs_whole = not _MAKES_ITS_POSITIONS.fullmatch(config.model_type)
        self.positions = POSITIONS[0]
        if hasattr(self.rotary, "mrope_section") or config.model_type in THREE_AXES:
            self.positions = POSITIONS
        elif (
            hasattr(self.rotary, "recomposition_frequencies") and config.model_type not in ONE_AXIS
        ):
            self.positions = POSITIONS[:2]

    @torch.no_grad()
    def run(self) -> Observation:
        module = modeling_module(self.config)
        with contextlib.ExitStack() as patches:
            for name, function in list(vars(module).items()):
                if re.fullmatch(r"apply_\w*(rotary|rope)\w*", name):
                    patches.enter_context(mock.patch.object(module, name, self.recording(function)))
            if self.runs_whole:
                self.run_model()
            else:
                self.run_attentions()
        return Observation(self.config, self.positions, self.layers, self.rotary)

    def recording(self, function: Any) -> Any:
        def record(query: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            def replay(other: torch.Tensor) -> Any:
                result = function(other, *args, **kwargs)
                return result[0] if isinstance(result, tuple) else result

            # The indexer of a sparse attention rotates too, in a way of its own.
            caller = sys._getframe(1).f_locals.get("self")
            if re.search("Attention|MLA", type(caller).__name__) and not self.layers[self.layer]:
                takes_key = list(inspect.signature(function).parameters)[1] in ("k", "xk")
                key = args[0] if takes_key and args else None
                self.layers[self.layer] = Rotation(caller, query, replay, key)
                if not self.runs_whole:
                    raise _Rotated
            return function(query, *args, **kwargs)

        return record

    def run_model(self) -> None:
        for index, layer in enumerate(self.stack):
            layer.register_forward_pre_hook(lambda *_, index=index: setattr(self, "layer", index))
        self.model(
            **inputs(self.config), position_ids=self.positions.unsqueeze(-2), use_cache=False
        )

    def run_attentions(self) -> None:
        positions = self.positions.T if self.positions.ndim == 2 else self.positions[None]
        angles = self.rotary(torch.zeros(1), positions)
        for index, layer in enumerate(self.stack):
            self.layer = index
            attention: Any = next(m for m in layer.children() if "Attention" in type(m).__name__)
            parameters = inspect.signature(attention.forward).parameters
            width = next(
                projection.in_features
                for name, projection in attention.named_children()
                if re.search("q_proj|qkv|^q$", name)
            )
            hidden = torch.zeros(TOKENS, width)
            unused = dict.fromkeys({"cu_seqlens", "attention_mask"} & set(parameters))
            with contextlib.suppress(_Rotated):
                batch = hidden if "cu_seqlens" in parameters else hidden[None]
                attention(batch, position_embeddings=angles, **unused)
