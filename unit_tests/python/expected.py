"""RoPE from its definition, in float64."""

import torch

LLAMA = {"model_type": "llama", "hidden_size": 128, "num_attention_heads": 4}


def table(rows, rotary_dim, base=10000.0):
    steps = base ** (-torch.arange(0, rotary_dim, 2, dtype=torch.float64) / rotary_dim)
    angles = torch.arange(rows)[:, None] * steps
    return torch.cat([angles.cos(), angles.sin()], dim=1).float()


def rotated(x, rows, interleaved=False, offset=0):
    """rows is [tokens, rotary_dim]: each token's cosines, then its sines."""
    cos, sin = rows.double()[:, None].chunk(2, dim=2)
    result = x.to(torch.float64, copy=True)
    part = result[..., offset : offset + rows.shape[1]]
    a, b = (part[..., 0::2], part[..., 1::2]) if interleaved else part.chunk(2, dim=2)
    a[:], b[:] = a * cos - b * sin, b * cos + a * sin
    return result.to(x.dtype)


def quantised(x, scale, dtype=torch.float8_e4m3fn):
    limit = torch.finfo(dtype).max
    return (x.float() / scale).clamp(-limit, limit).to(dtype).view(torch.uint8)
