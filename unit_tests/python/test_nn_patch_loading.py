"""The patch works before or after the other things that people do to a model."""

import copy
import subprocess
import sys
from pathlib import Path

import accelerate
import peft
import pytest
import ropewalk as rw
import torch
import transformers
from patched import build, expect_same_training, launches_of, padded_batch, twins
from torch.testing import assert_close

BOTH_ORDERS = pytest.mark.parametrize("patches_first", [True, False])


def patched_and(prepare, model, patches_first):
    model = copy.deepcopy(model)
    return prepare(rw.nn.patch(model)) if patches_first else rw.nn.patch(prepare(model))


@BOTH_ORDERS
def test_peft(patches_first):
    def with_lora(model):
        torch.manual_seed(0)
        targets = {"target_modules": ["q_proj", "k_proj"], "modules_to_save": ["k_norm"]}
        return peft.get_peft_model(model, peft.LoraConfig(**targets, init_lora_weights=False))

    plain = build("qwen3")
    patched = patched_and(with_lora, plain, patches_first)
    expect_same_training(patched, with_lora(plain))
    assert launches_of(patched) == [1, 1]


def test_a_model_on_the_meta_device_is_loaded_later():
    plain = build("qwen3")
    with torch.device("meta"):
        model = rw.nn.patch(build("qwen3"))
    model.load_state_dict(copy.deepcopy(plain.state_dict()), assign=True)
    model.model.rotary_emb = plain.model.rotary_emb
    expect_same_training(model, plain)
    assert launches_of(model) == [2, 2]


@BOTH_ORDERS
@torch.no_grad()
def test_accelerates_offloading(tmp_path, patches_first):
    plain, batch = build("qwen3"), padded_batch()
    patched = patched_and(
        lambda x: accelerate.disk_offload(x, tmp_path, "cpu"), plain, patches_first
    )
    assert all(parameter.is_meta for parameter in patched.parameters())
    assert_close(patched(**batch).logits, plain(**batch).logits, rtol=1e-4, atol=1e-4)
    assert launches_of(patched) == [0, 0]
    assert launches_of(rw.nn.unpatch(patched)) == []


def test_a_classifier_without_a_pad_token():
    kind = transformers.AutoModelForSequenceClassification
    patched, plain = twins("qwen3", kind=kind, pad_token_id=None)
    ids = torch.randint(99, (1, 7))
    assert_close(patched(ids).logits, plain(ids).logits, rtol=1e-4, atol=1e-4)


def test_two_ranks_train_the_same_weights_with_and_without_the_patch(tmp_path):
    plain = build("qwen3", use_cache=False)
    plain.save_pretrained(tmp_path)
    command = [sys.executable, Path(__file__).with_name("two_ranks.py"), tmp_path]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
