"""A training step and a prefill of Qwen3-0.6B with random weights, by the wall clock."""

import argparse
import gc
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import ropewalk
import torch
import transformers
from transformers.models.qwen3 import modeling_qwen3

from ..compare.machine import Machine
from ..compare.report import table

SIZES: dict[str, Any] = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
}
WARM_UPS = 2


def prepare(name: str, model: Any) -> AbstractContextManager[object]:
    if name == "Liger's RoPE":
        from liger_kernel.transformers.rope import liger_rotary_pos_emb

        return mock.patch.object(modeling_qwen3, "apply_rotary_pos_emb", liger_rotary_pos_emb)
    if name == "ropewalk":
        ropewalk.nn.patch(model)
    return nullcontext()


def measure(step: Callable[[], float], machine: Machine, samples: int) -> list[str]:
    """`step` waits for the device, since it returns a number."""
    if machine.is_gpu:
        torch.cuda.reset_peak_memory_stats()
    seconds = []
    for _ in range(WARM_UPS + samples):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    peak = f"{torch.cuda.max_memory_allocated() / 2**20:,.0f}" if machine.is_gpu else "not measured"
    return [f"{1e3 * statistics.median(seconds[WARM_UPS:]):.1f}", peak]


def time_row(options: argparse.Namespace, machine: Machine, name: str) -> list[str]:
    # The last row's model, and the workspace of its backward pass, would count as this one's.
    gc.collect()
    if machine.is_gpu:
        torch._C._cuda_clearCublasWorkspaces()
    torch.manual_seed(0)
    config = transformers.Qwen3Config(
        **SIZES, num_hidden_layers=options.layers, vocab_size=options.vocab_size
    )
    with machine.device:
        model: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        ids = torch.randint(config.vocab_size, (options.batch_size, options.seq_len))
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def train() -> float:
        loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return float(loss.detach())

    @torch.no_grad()
    def prefill() -> float:
        return float(model(ids, logits_to_keep=1).logits[0, 0, 0])

    with prepare(name, model):
        model.eval()
        prefill_cells = measure(prefill, machine, options.samples)
        model.train()
        first_loss = train()
        return [
            name,
            f"{first_loss:.3f}",
            *measure(train, machine, options.samples),
            *prefill_cells,
        ]


def report(options: argparse.Namespace, machine: Machine, has_liger: bool) -> Iterator[str]:
    names = ["unpatched", *["Liger's RoPE"] * has_liger, "ropewalk"]
    title = f"Qwen3, {options.layers} layer(s), vocabulary of {options.vocab_size:,}"
    headings = [title, "first loss", "training step, ms", "peak MiB", "prefill, ms", "peak MiB"]
    yield from table(headings, [time_row(options, machine, name) for name in names])
