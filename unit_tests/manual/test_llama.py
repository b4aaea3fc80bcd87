"""Holds the Llama example to transformers. BUILD_DIR is that of `./run test`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

PROGRAM = Path(os.environ.get("BUILD_DIR", "build")) / "examples/ropewalk_llama"
SMALL = {
    "vocab_size": 99,
    "hidden_size": 96,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 500.0}
LLAMA3 |= {"rope_type": "llama3", "original_max_position_embeddings": 32}


def run(folder, *arguments):
    command = [PROGRAM, folder, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def generated(folder, cache, count, prompt):
    done = run(folder, cache, count, *prompt)
    assert done.returncode == 0, done.stderr
    return [int(token) for token in done.stdout.split()]


def expected(folder, count, prompt):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return tokens[0, len(prompt) :].tolist()


def save_small(folder, model_type="llama", dtype=torch.float32, **keys):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SMALL | keys))
    for weights in model.parameters():
        weights.detach().normal_(std=0.3)
    model.to(dtype).save_pretrained(folder, max_shard_size="100kB")


def test_smollm2_gives_the_tokens_of_transformers():
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M", allow_patterns=["*.json", "*.safetensors"]
    )
    prompt = AutoTokenizer.from_pretrained(folder).encode(
        "The first three planets from the sun are"
    )
    tokens = expected(folder, 20, prompt)
    assert generated(folder, "float32", 20, prompt) == tokens
    assert generated(folder, "vllm_int8", 4, prompt) == tokens[:4]


@pytest.mark.parametrize(
    ("model_type", "dtype", "keys"),
    [
        ("llama", torch.float16, {"rope_parameters": LLAMA3, "mlp_bias": True}),
        ("mistral", torch.float32, {"eos_token_id": list(range(0, 99, 9))}),
        ("qwen2", torch.bfloat16, {"tie_word_embeddings": True}),
        ("qwen3", torch.bfloat16, {}),
    ],
)
def test_each_type_gives_the_tokens_of_transformers(tmp_path, model_type, dtype, keys):
    save_small(tmp_path, model_type, dtype, **keys)
    prompt = list(range(3, 24))
    assert generated(tmp_path, "float32", 30, prompt) == expected(tmp_path, 30, prompt)


def test_a_folder_is_read_as_transformers_reads_it(tmp_path):
    save_small(tmp_path)
    (tmp_path / "._model.safetensors").write_text("not a model")
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
    assert generated(tmp_path, "float32", 9, [3, 4]) == expected(tmp_path, 9, [3, 4])


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({}, ["float32", 2, 99], "a token is 99; it needs to be a whole number below 99"),
        ({}, ["float32", -1, 1], "the count is -1"),
        ({}, ["int3", 2, 1], "the format is int3; it needs to be one of float32"),
        ({"model_type": "gemma"}, ["float32", 2, 1], "the model is gemma"),
        ({"model_type": "mistral", "sliding_window": 4}, ["float32", 9, 1], "sliding_window"),
    ],
)
def test_what_it_cannot_do_is_refused(tmp_path, keys, arguments, message):
    save_small(tmp_path, **keys)
    done = run(tmp_path, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
