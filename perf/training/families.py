"""A training step of other models, with real widths and a few layers, patched and unpatched."""

import argparse
import gc
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import ropewalk
import torch
import transformers

from ..compare.machine import Machine
from ..compare.report import table
from .model import measure

Inputs = dict[str, Any]


def text(options: argparse.Namespace) -> Inputs:
    ids = torch.randint(10, 1000, (options.batch_size, options.seq_len))
    return {"input_ids": ids, "labels": ids, "use_cache": False}


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def gemma4(options: argparse.Namespace) -> tuple[Any, Inputs]:
    config = transformers.Gemma4TextConfig(num_hidden_layers=6)
    return transformers.Gemma4ForCausalLM(config), text(options)


def deepseek(options: argparse.Namespace) -> tuple[Any, Inputs]:
    config = transformers.DeepseekV3Config(num_hidden_layers=3)
    return transformers.DeepseekV3ForCausalLM(config), text(options)


def qwen3_vl(options: argparse.Namespace) -> tuple[Any, Inputs]:
    """Half of each sequence is an image, whose tokens are 2 by 2 patches."""
    config = transformers.Qwen3VLConfig(
        text_config={"num_hidden_layers": 4, "num_key_value_heads": 8},
        vision_config={"depth": 4, "out_hidden_size": 4096, "deepstack_visual_indexes": [1]},
    )
    inputs, side = text(options), max(1, int((options.seq_len / 2) ** 0.5))
    inputs["input_ids"][:, : side * side] = config.image_token_id
    inputs["mm_token_type_ids"] = (inputs["input_ids"] == config.image_token_id).int()
    inputs["image_grid_thw"] = torch.tensor([[1, 2 * side, 2 * side]] * options.batch_size)
    inputs["pixel_values"] = noise(options.batch_size * 4 * side * side, 1536)
    return transformers.Qwen3VLForConditionalGeneration(config), inputs


def flux(_: argparse.Namespace) -> tuple[Any, Inputs]:
    """An image of 1,024 by 1,024 pixels, and 512 tokens of text."""
    import diffusers

    inputs = {"hidden_states": noise(1, 4096, 64), "encoder_hidden_states": noise(1, 512, 4096)}
    inputs |= {"pooled_projections": noise(1, 768), "timestep": torch.rand(1)}
    inputs |= {"img_ids": 64 * torch.rand(4096, 3), "txt_ids": torch.zeros(512, 3)}
    return diffusers.FluxTransformer2DModel(num_layers=1, num_single_layers=1), inputs


def wan(_: argparse.Namespace) -> tuple[Any, Inputs]:
    """17 frames of 480 by 832 pixels, which are 7,800 tokens."""
    import diffusers

    inputs = {"hidden_states": noise(1, 16, 5, 60, 104), "timestep": torch.rand(1)}
    inputs |= {"encoder_hidden_states": noise(1, 512, 4096)}
    return diffusers.WanTransformer3DModel(num_layers=1), inputs


Make = Callable[[argparse.Namespace], tuple[Any, Inputs]]
LANGUAGE: dict[str, Make] = {
    "Gemma 4, 6 layers": gemma4,
    "DeepSeek V3, its 3 dense layers": deepseek,
    "Qwen3-VL, 4 layers and 4 of its tower": qwen3_vl,
}
DIFFUSION: dict[str, Make] = {"FLUX, a double and a single block": flux, "Wan, one block": wan}


def time_row(options: argparse.Namespace, machine: Machine, make: Make) -> list[str]:
    gc.collect()
    torch.manual_seed(0)
    with machine.device:
        model, inputs = make(options)
    model.to(machine.device, torch.bfloat16).train()
    # The weights stay as they are, so that both sides do equal work and have the same loss.
    optimiser = torch.optim.AdamW(model.parameters(), lr=0, fused=True)

    def train() -> float:
        output = model(**inputs)[0]
        loss = output.float().square().mean() if output.ndim else output
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return float(loss.detach())

    # In PyTorch 2.11, cuDNN's attention crashes in the backward pass of an unpatched FLUX.
    torch.backends.cuda.enable_cudnn_sdp(make is not flux)
    cells = []
    for prepare in ropewalk.nn.unpatch, ropewalk.nn.patch:
        prepare(model)
        cells += [f"{train():.4f}", *measure(train, machine, options.samples)]
    torch.backends.cuda.enable_cudnn_sdp(True)
    return cells


def report(options: argparse.Namespace, machine: Machine, _: bool) -> Iterator[str]:
    if not machine.is_gpu:
        yield "The other families are SKIPPED: their real widths need a GPU."
        return
    has_diffusers = importlib.util.find_spec("diffusers") is not None
    if not has_diffusers:
        yield "FLUX and Wan are SKIPPED: they need the package diffusers."
    models = LANGUAGE | (DIFFUSION if has_diffusers else {})
    columns = ["loss", "training step, ms", "peak MiB"]
    headings = ["model", *(f"{side}{x}" for side in ("", "patched: ") for x in columns)]
    yield from table(
        headings, [[name, *time_row(options, machine, models[name])] for name in models]
    )
