import numpy as np
import pytest
import ropewalk as rw
import torch
from expected import LLAMA, table

ROPE = rw.Rope.from_config(LLAMA)


def ones(*shape, **options):
    return torch.ones(*(shape or (2, 1, 32)), **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda p: ROPE.apply(p, [1.0]), TypeError, "q is a list"),
        (lambda p: ROPE.apply(p, None), TypeError, "q is None"),
        (lambda p: ROPE.apply(p, ones(dtype=torch.complex64)), TypeError, "complex64"),
        (lambda p: ROPE.apply(p, ones(device="meta")), TypeError, "meta"),
        (lambda p: ROPE.apply(p, ones(dtype=torch.int32)), rw.Error, "q has type int32"),
        (lambda p: ROPE.apply(p, ones(), ones().half()), rw.Error, "k has type float16"),
        (lambda p: ROPE.apply(p.float(), ones()), rw.Error, "positions has type float32"),
        (lambda p: ROPE.apply(p, ones(2, 32)), rw.Error, "q has rank 2"),
        (lambda p: ROPE.apply(p, ones(2, 1, 64)), rw.Error, "heads of 64; this model's have 32"),
        (lambda p: ROPE.apply(p.expand(3, 2), ones()), rw.Error, "positions has rank 2"),
        (lambda p: ROPE.apply(p, ones().expand(2, 4, 32)), rw.Error, "at one address"),
        (lambda p: ROPE.apply(p, *[ones()] * 2), rw.Error, "k overlaps q"),
        (lambda p: ROPE.apply(p, ones(requires_grad=True)), rw.Error, "requires a gradient"),
        (
            lambda p: rw.concat_mla_q(ones(2, 1, 64), ones(), ones(requires_grad=True)),
            rw.Error,
            "gradient",
        ),
        (lambda p: rw.apply_rope(ones(), None, p), TypeError, "angles is a Tensor"),
        (lambda p: rw.table_angles(ones(), p, pairing="neox"), rw.Error, "pairing is 'neox'"),
        (
            lambda p: rw.write_kv_cache(ones(), (ones(),), rw.mla_cache(ones(), 16), p),
            TypeError,
            "v is a tuple",
        ),
        (lambda p: rw.paged_cache(ones(), ones()), TypeError, "nhd_pages"),
        (
            lambda p: rw.write_kv_cache(ones(), ones(), rw.mla_cache(ones(), 40), p),
            rw.Error,
            "latent_width is 40",
        ),
        (lambda p: rw.Rope.from_config({"model_type": "novel"}), rw.Error, "pairing is not known"),
        (lambda p: rw.Rope(128), TypeError, "make_frequencies"),
        (lambda p: rw.Rope.from_config(LLAMA, 4096), TypeError, "layer_type is a"),
        (lambda p: rw.Rope.from_config(LLAMA, seq_len="long"), TypeError, "seq_len is a str"),
        (
            lambda p: rw.apply_rope(ones(), None, ROPE.angles(p), q_out=ones(dtype=torch.uint8)),
            rw.Error,
            "view them as float8_e4m3",
        ),
        (lambda p: rw.Rope.from_config("no/such/file"), rw.Error, "cannot read the file"),
    ],
)
def test_misuse_is_named(device, call, error, words):
    with pytest.raises(error, match=words):
        call(torch.arange(2))


def test_the_gradient_mode_is_read_at_each_call(device):
    q, norm = ones(), rw.RmsNorm(torch.nn.Parameter(ones(32)))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            rw.apply_rms_norm(q, None, norm)
        with pytest.raises(rw.Error, match="q_norm requires a gradient"):
            rw.apply_rms_norm(q, None, norm)


def test_a_read_only_array_is_not_written():
    q = np.ones((2, 1, 32))
    q.flags.writeable = False
    with pytest.raises(rw.Error, match="q is read-only"):
        ROPE.apply(np.arange(2), q)


def test_a_bad_index_raises_at_once_on_the_cpu():
    q = ones()
    with pytest.raises(IndexError, match="token 1 has position 4") as raised:
        rw.apply_rope(q, None, rw.table_angles(table(4, 32), torch.tensor([3, 4])))
    assert isinstance(raised.value, rw.Error)
    assert torch.equal(q, ones())
    rw.check()


def test_a_bad_index_raises_later_on_the_gpu_and_the_context_lives(gpu):
    q, good, bad = ones(), torch.tensor([0, 0]), torch.tensor([0, -5])
    for notice in (rw.check, lambda: ROPE.apply(good, q)):
        ROPE.apply(bad, q)
        torch.cuda.synchronize()
        with pytest.raises(IndexError, match="token 1 has position -5"):
            notice()
    ROPE.apply(good, q)
    rw.check()
    assert torch.equal(q, ones())


def test_mixed_devices(gpu):
    with pytest.raises(rw.Error, match="positions is on cpu; it needs to be on cuda:0 like q"):
        ROPE.apply(torch.arange(2).cpu(), ones())
