"""vLLM's fused norm, its out-of-place calls and its NVFP4 pages."""

import expected
import pytest
import ropewalk as rw
import torch
from ropewalk.compat import vllm
from torch.testing import assert_close

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def test_rotary_embedding_out_leaves_its_inputs(device):
    positions, table = torch.tensor([3, 0, 7]), expected.table(8, 16)
    inputs, outputs = torch.randn(2, 3, 64), torch.empty(2, 3, 2, 32)
    before = inputs.clone()
    vllm.rotary_embedding_out(positions, *inputs, *outputs, 32, table, False)
    assert torch.equal(inputs, before)
    for x, out in zip(inputs, outputs, strict=True):
        assert_close(out, expected.rotated(x.view(3, 2, 32), table[positions], interleaved=True))
    with pytest.raises(rw.Error, match="need each other"):
        vllm.rotary_embedding_out(positions, *inputs, outputs[0], None, 32, table, True)


@pytest.mark.parametrize("rotates", [True, False])
def test_fused_qk_norm_rope(device, rotates):
    positions, table = torch.tensor([3, 0, 7]), expected.table(8, 32)
    qkv, weights = torch.randn(3, 7 * 64), torch.rand(2, 64)
    *qk, v = qkv.view(3, 7, 64).clone().split([4, 2, 1], 1)
    qk = [torch.rms_norm(x, [64], weight, 1e-5) for x, weight in zip(qk, weights, strict=True)]
    angles = (table, True, positions) if rotates else (None, True, None)
    vllm.fused_qk_norm_rope(qkv, 4, 2, 1, 64, 1e-5, *weights, *angles)
    qk = [expected.rotated(x, table[positions]) if rotates else x for x in qk]
    assert_close(qkv, torch.cat([*qk, v], 1).flatten(1))


def test_concat_mla_q(device):
    nope, rope, out = torch.randn(3, 2, 32), torch.randn(3, 2, 8), torch.empty(3, 2, 40)
    vllm.concat_mla_q(nope, rope, out)
    assert torch.equal(out, torch.cat([nope, rope], 2))


def dequantised(side, is_hnd, is_swizzled):
    """One side of a page of 8 slots and 2 heads of 128, as [slots, heads, groups, 16]."""
    data, scales = (
        part.view(2, 8, -1).transpose(0, 1) if is_hnd else part.view(8, 2, -1)
        for part in side.split([16 * 64, 16 * 8])
    )
    if is_swizzled:
        scales = scales.transpose(0, 1).reshape(2, 2, 8, 4).permute(1, 3, 0, 2).reshape(8, 2, 8)
    codes = torch.stack([data % 16, data // 16], 3).view(8, 2, 8, 16).long()
    elements = torch.tensor(E2M1 + [-x for x in E2M1])[codes]
    return elements * scales.view(torch.float8_e4m3fn).float()[..., None]


def rounded(groups, largest):
    """From the format's definition, with a group's largest magnitude taken to `largest`."""
    scales = (groups.abs().amax(3, keepdim=True) / largest).to(torch.float8_e4m3fn).float()
    nearest = (groups.abs()[..., None] / scales[..., None] - torch.tensor(E2M1)).abs().argmin(4)
    return torch.tensor(E2M1)[nearest] * groups.sign() * scales


@pytest.mark.parametrize("is_hnd", [False, True])
@pytest.mark.parametrize("kind", ["nvfp4", "nvfp4_4over6"])
def test_nvfp4_pages(device, kind, is_hnd):
    rows, memory = torch.randn(2, 8, 2, 128), torch.zeros(3, 2, 16 * 72, dtype=torch.uint8)
    pages = memory.view(3, 2, 2, 8, 72).transpose(2, 3) if is_hnd else memory.view(3, 2, 8, 2, 72)
    global_scales = torch.tensor([[0.25], [0.5]])
    vllm.reshape_and_cache_flash(*rows, *pages.unbind(1), torch.arange(8, 16), kind, *global_scales)
    assert not memory[::2].any()
    for side in (0, 1):
        groups = rows[side].view(8, 2, 8, 16) / global_scales[side]
        best = rounded(groups, 6)
        if kind == "nvfp4_4over6":
            four = rounded(groups, 4)
            errors = [(x - groups).square().sum(3, keepdim=True) for x in (four, best)]
            assert 0.2 < (errors[0] < errors[1]).float().mean() < 0.8
            best = torch.where(errors[0] < errors[1], four, best)
        assert torch.equal(dequantised(memory[1, side], is_hnd, side == 1), best)
