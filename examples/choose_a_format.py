"""Runs a model with each cache format, and prints how far its predictions move.

Each layer's keys and values go through ropewalk's cache before the attention reads them.
"""

import argparse
import math
import pydoc_data.topics
from collections.abc import Callable
from functools import partial
from typing import Any

import ropewalk as rw
import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

MakePages = Callable[[int, int, int], tuple[rw.Pages, int]]
"""From the slots, heads and width of a cache of one page, to that page and its bytes."""


def plain(dtype: torch.dtype, slots: int, heads: int, width: int) -> tuple[rw.Pages, int]:
    storage = torch.empty(1, slots, heads, width, dtype=dtype)
    return rw.nhd_pages(storage), storage.nbytes


def grouped(format: rw.GroupFormat, slots: int, heads: int, width: int) -> tuple[rw.Pages, int]:
    element_bytes = width // 2 if format.element == "e2m1" else width
    scale_bytes = width // (format.group_width or width) * (4 if format.scale == "float32" else 1)
    elements = torch.empty(1, slots, heads, element_bytes, dtype=torch.uint8)
    scales = torch.empty(1, slots, heads, scale_bytes, dtype=torch.uint8)
    return rw.nhd_pages(rw.quantised(elements, scales, format)), elements.nbytes + scales.nbytes


NAMES = (
    "vllm_int8",
    "vllm_fp8",
    "flashinfer_e4m3",
    "flashinfer_e5m2",
    "mxfp8",
    "nvfp4",
    "nvfp4_4over6",
    "mxfp4",
)
CACHES: dict[str, MakePages] = {
    "bfloat16": partial(plain, torch.bfloat16),
    "float8_e4m3": partial(plain, torch.float8_e4m3fn),
    **{name: partial(grouped, getattr(rw.formats, name)) for name in NAMES},
}


@torch.no_grad()
def predict(model: Any, ids: Tensor, make_pages: MakePages, transforms: bool) -> tuple[Tensor, int]:
    """The log-probabilities after each token, and the bytes that the cache takes for one."""
    sizes = []

    def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, *rest: Any, **options: Any) -> Any:
        rows = k[0].transpose(0, 1), v[0].transpose(0, 1)
        (keys, key_bytes), (values, value_bytes) = (make_pages(*x.shape) for x in rows)
        cache, slots = rw.paged_cache(keys, values), torch.arange(ids.shape[1])
        if transforms:
            cache = rw.with_hadamard(cache, *(math.gcd(x.shape[2], 512) for x in rows))
        rw.write_kv_cache(*rows, cache, slots)
        rw.gather_kv_cache(*rows, cache, slots)
        sizes.append(key_bytes + value_bytes)
        return sdpa_attention_forward(module, q, k, v, *rest, **options)

    transformers.AttentionInterface.register("through_the_cache", attend)
    model.set_attn_implementation("through_the_cache")
    return model(ids, use_cache=False).logits[0].log_softmax(1), sum(sizes) // ids.shape[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tokens", type=int, default=1024)
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    text = pydoc_data.topics.topics["execmodel"]
    ids = tokenizer(text, return_tensors="pt").input_ids[:, : options.tokens]

    expected, _ = predict(model, ids, CACHES["bfloat16"], False)

    def distance(found: Tensor) -> str:
        divergence = (expected.exp() * (expected - found)).sum(1).mean()
        same = (expected.argmax(1) == found.argmax(1)).float().mean()
        return f"{divergence:.4f} | {same:.1%}"

    columns = "divergence | same top token | with the transform | same top token"
    print(f"| cache | bytes for each token | {columns} |\n|---|--:|--:|--:|--:|--:|")
    for name, make_pages in CACHES.items():
        (found, size), (transformed, _) = (
            predict(model, ids, make_pages, x) for x in (False, True)
        )
        print(f"| `{name}` | {size:,} | {distance(found)} | {distance(transformed)} |")


if __name__ == "__main__":
    main()
