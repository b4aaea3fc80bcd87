"""The rotations of vision and video models, against those models' own code."""

import math

import pytest
import ropewalk as rw
import torch
import transformers
from torch.testing import assert_close
from transformers.models.dinov3_vit import modeling_dinov3_vit as dinov3
from transformers.models.pixtral import modeling_pixtral as pixtral
from transformers.models.qwen2_vl import modeling_qwen2_vl as qwen2_vl

CLOSE = {"rtol": 0, "atol": 2e-5}


def grid(*extents):
    """[axes, tokens], with the last axis running fastest."""
    return torch.cartesian_prod(*map(torch.arange, extents)).T


def test_qwen_vl(device):
    config = transformers.Qwen2VLVisionConfig()
    coordinates = grid(6, 4)
    q, k = torch.randn(2, 24, 2, 80)
    cos, sin = qwen2_vl.Qwen2VLVisionRotaryEmbedding(config)(q, coordinates.T)
    expected = qwen2_vl.apply_rotary_pos_emb_vision(q, k, cos, sin)
    rw.Rope.for_grid([40, 40]).apply(rw.GridPositions(coordinates), q, k)
    assert_close((q, k), expected, **CLOSE)


def test_pixtral(device):
    config = transformers.PixtralVisionConfig()
    coordinates = grid(3, 5)
    q, k = torch.randn(2, 1, 2, 15, 64)
    cos, sin = pixtral.PixtralVisionRotaryEmbedding(config)(q, coordinates.T)
    expected = pixtral.apply_rotary_pos_emb(q, k, cos, sin, unsqueeze_dim=0)
    rope = rw.Rope.from_config(config.to_dict())
    rope.apply(rw.GridPositions(coordinates[:, None]), q, k, order="bhsd")
    assert_close((q, k), expected, **CLOSE)


def test_dinov3_with_its_class_and_register_tokens(device):
    model = dinov3.DINOv3ViTModel(transformers.DINOv3ViTConfig(num_hidden_layers=0)).eval()
    embedding = next(x for x in model.children() if hasattr(x, "inv_freq"))
    q, k = torch.randn(2, 2, 3, 5 + 12, 64)
    expected = dinov3.apply_rotary_pos_emb(q, k, *embedding(torch.empty(2, 3, 48, 64)))
    centres = 2 * (grid(3, 4) + 0.5) / torch.tensor([[3], [4]]) - 1
    coordinates = torch.cat([torch.zeros(2, 5), centres], 1)
    rope = rw.Rope.for_grid([32, 32], 100, scale=2 * math.pi)
    rope.apply(rw.GridPositions(coordinates[:, None]), q, k, order="bhsd")
    assert_close((q, k), expected, **CLOSE)


@pytest.mark.parametrize(("widths", "base"), [([16, 56, 56], 10000), ([32, 32, 32, 32], 2000)])
def test_flux_and_its_gradient(device, widths, base):
    flux = pytest.importorskip("diffusers.models.transformers.transformer_flux")
    ids = (torch.rand(20, len(widths)) * 64 - 32).bfloat16()
    q, upstream = torch.randn(2, 20, 2, 128, requires_grad=True), torch.randn(2, 20, 2, 128)
    expected = flux.apply_rotary_emb(q, flux.FluxPosEmbed(base, widths)(ids), sequence_dim=1)
    rope = rw.Rope.for_grid(widths, base, pairing="interleaved")
    found, _ = rw.nn.rotate(q, None, rope.angles(rw.GridPositions(ids.T[:, None])), order="bshd")
    assert_close(found, expected, **CLOSE)
    assert_close(*(torch.autograd.grad(x, q, upstream) for x in (found, expected)), **CLOSE)


@torch.no_grad()
def test_wan_with_its_norm_across_heads(device, monkeypatch):
    wan = pytest.importorskip("diffusers.models.transformers.transformer_wan")
    expected = []
    monkeypatch.setattr(
        wan, "dispatch_attention_fn", lambda q, k, v, **_: expected.extend([q, k]) or v
    )
    attention = wan.WanAttention(32, 2, 128, processor=wan.WanAttnProcessor())
    attention.norm_q.weight.uniform_(0.5, 1.5)
    hidden = torch.randn(2, 24, 32)
    embedding = wan.WanRotaryPosEmbed(128, (1, 2, 2), 16)
    attention(hidden, rotary_emb=embedding(torch.empty(2, 1, 2, 6, 8)))

    q, k = (x(hidden).view(2, 24, 2, 128) for x in (attention.to_q, attention.to_k))
    q_norm, k_norm = (
        rw.RmsNorm(x.weight, x.eps, across_heads=True) for x in (attention.norm_q, attention.norm_k)
    )
    rope = rw.Rope.for_grid([44, 42, 42], pairing="interleaved")
    angles = rope.angles(rw.GridPositions(grid(2, 3, 4)[:, None]))
    rw.apply_rope(q, k, angles, q_norm=q_norm, k_norm=k_norm, order="bshd")
    assert_close([q, k], expected, **CLOSE)


def test_a_grid_of_one_axis():
    x = torch.tensor([1.0, 0.0]).repeat(1, 2, 1, 1)
    rope, coordinates = rw.Rope.for_grid([2]), torch.tensor([-0.5, 2.0])
    with pytest.raises(rw.Error, match=r"it needs rank 3: \[axes, batch, seq\]"):
        rope.apply(rw.GridPositions(coordinates), x, order="bshd")
    rope.apply(rw.GridPositions(coordinates[None, None]), x, order="bshd")
    assert_close(x.flatten(), torch.tensor([f(a) for a in (-0.5, 2) for f in (math.cos, math.sin)]))


def test_mistakes_are_refused():
    rope, x = rw.Rope.for_grid([2, 2]), torch.ones(3, 1, 4)
    with pytest.raises(IndexError, match="has position -1"):
        rope.apply(-torch.ones(2, 3, dtype=torch.long), x)
    with pytest.raises(IndexError, match="token 0 has a coordinate that is not a number"):
        rope.apply(rw.GridPositions(torch.full((2, 3), math.nan)), x)
    with pytest.raises(rw.Error, match="positions has 3 axes; this model's have 2"):
        rope.apply(rw.GridPositions(torch.ones(3, 2)), x)
    with pytest.raises(rw.Error, match="they need computed angles"):
        rw.apply_rope(x, None, rw.table_angles(torch.ones(2, 4), rw.GridPositions(torch.ones(3))))
    assert (x == 1).all()
