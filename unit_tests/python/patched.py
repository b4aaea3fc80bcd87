"""Small models, and the comparison of a patched one with its unpatched twin."""

import contextlib
import copy
from unittest import mock

import ropewalk as rw
import torch
import transformers
from ropewalk.nn import _form
from torch.testing import assert_close

SMALL = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
}
BOTH_KINDS = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 4}


def with_varied_norms(model):
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
    return model


def build(model_type, kind=transformers.AutoModelForCausalLM, **more):
    config = transformers.AutoConfig.for_model(model_type, **SMALL | more)
    config._experts_implementation = "eager"
    return with_varied_norms(kind.from_config(config))


def twins(model_type, **more):
    model = build(model_type, **more)
    return rw.nn.patch(copy.deepcopy(model)), model


def attentions(model):
    return [layer.self_attn for layer in model.model.layers]


def padded_batch(length=12):
    ids = torch.randint(3, 99, (3, length))
    mask = (torch.arange(length) >= torch.tensor([[0], [3], [7]])).long()
    return {"input_ids": ids * mask, "attention_mask": mask}


def loss_and_gradients(model, batch):
    model.zero_grad()
    positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
    loss = model(**batch, position_ids=positions, labels=batch["input_ids"]).loss
    loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]


def expect_same_training(patched, plain, **tolerance):
    batch = padded_batch()
    found, expected = (loss_and_gradients(model, batch) for model in (patched, plain))
    assert_close(found, expected, **{"rtol": 1e-3, "atol": 2e-5} | tolerance)


@contextlib.contextmanager
def launches():
    """Gives a list with the number of norms in each call of ropewalk's."""
    seen = []

    def rotate(*arguments, **keywords):
        seen.append(sum(isinstance(value, rw.RmsNorm) for value in keywords.values()))
        return rw.nn.rotate(*arguments, **keywords)

    with mock.patch.object(_form, "rotate", rotate):
        yield seen


def launches_of(model):
    """The first pass may prove a new kind of call, which launches too."""
    model(**padded_batch())
    with launches() as seen:
        model(**padded_batch())
    return seen


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, **{"fullgraph": True, "backend": "aot_eager"} | options)
