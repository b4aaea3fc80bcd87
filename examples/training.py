"""The calls on batches and grids that the manual quotes, with their gradients."""

import math

import ropewalk
import torch

if torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration:
    torch.set_default_device("cuda")
inputs = [torch.randn(2, heads, 12, 64, requires_grad=True) for heads in (8, 2)]
q, k = inputs
weight = torch.nn.Parameter(torch.ones(64))

rope = ropewalk.Rope(ropewalk.make_frequencies(64))
angles = rope.angles(torch.arange(12))  # [seq], which every sequence shares
q, k = ropewalk.nn.rotate(q, k, angles, order="bhsd", q_norm=ropewalk.RmsNorm(weight))

# A rotation keeps lengths, so this gradient is k itself.
(k.square().sum() / 2).backward()
torch.testing.assert_close(inputs[1].grad, inputs[1])

q, k = q.detach(), k.detach()
before = q.clone()

rope = ropewalk.Rope.for_grid([32, 32], base=100, scale=2 * math.pi)
centres = torch.cartesian_prod(torch.linspace(-2, 2, 3) / 3, torch.linspace(-3, 3, 4) / 4)
rope.apply(ropewalk.GridPositions(centres.T[:, None]), q, k, order="bhsd")  # [axes, 1, seq]

rope.apply(ropewalk.GridPositions(-centres.T[:, None]), q, k, order="bhsd")
torch.testing.assert_close(q, before, rtol=0, atol=1e-4)
