"""Shows that a patched model generates the same tokens, and fine-tunes with the same loss."""

import argparse
import pydoc_data.topics
from typing import Any

import ropewalk
import torch
import transformers
from torch import Tensor

PROMPTS = ["Once upon a time", "The three largest cities in the world are"]
STEPS, BATCH, SEQ = 20, 2, 32


def run(model: Any, prompts: Any, batches: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens that the model generates, and then its loss at each step of training."""
    tokens = model.generate(**prompts, max_new_tokens=24, do_sample=False)
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=5e-5, fused=True)
    losses = []
    for ids in batches:
        loss = model(ids, labels=ids).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.detach())
    return tokens, torch.stack(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    name = parser.parse_args().model
    has_gpu = torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration
    device = "cuda" if has_gpu else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = tokenizer(PROMPTS, padding=True, return_tensors="pt").to(device)
    text = tokenizer(pydoc_data.topics.topics["execmodel"], return_tensors="pt").input_ids
    batches = text[0, : STEPS * BATCH * SEQ].view(STEPS, BATCH, SEQ).to(device)

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    expected_tokens, expected_losses = run(model, prompts, batches)

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    ropewalk.nn.patch(model)
    tokens, losses = run(model, prompts, batches)

    print(*tokenizer.batch_decode(tokens, skip_special_tokens=True), sep="\n")
    print("\n| step | unpatched loss | patched loss |\n|--:|--:|--:|")
    for step, (expected, found) in enumerate(zip(expected_losses, losses, strict=True), 1):
        print(f"| {step} | {expected:.6f} | {found:.6f} |")
    torch.testing.assert_close(tokens, expected_tokens)
    torch.testing.assert_close(losses, expected_losses, rtol=1e-4, atol=0)
    difference = (losses - expected_losses).abs().max()
    print(f"\nThe tokens are the same, and the losses differ by at most {difference:.1e}.")


if __name__ == "__main__":
    main()
