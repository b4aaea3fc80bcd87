"""A case's angles in float64, which both the tables and the reference come from."""

import torch
from torch import Tensor

from .cases import BASE, POSITIONS, Case


def linear_factors(case: Case) -> list[int]:
    return [2**adapter for adapter in range(max(case.adapters, 1))]


def axis_map(case: Case) -> list[int] | None:
    """For M-RoPE, the axis of each pair."""
    sections, axes = case.sections, len(case.sections)
    if not sections:
        return None
    if case.interleaved_sections:
        return [i % axes if i < axes * sections[i % axes] else 0 for i in range(sum(sections))]
    return [axis for axis, pairs in enumerate(sections) for _ in range(pairs)]


def radians(case: Case, positions: Tensor) -> Tensor:
    """[..., pairs], from positions of [..., 1] or, with one for each pair, [..., pairs]."""
    # On a grid, the frequencies restart on each axis.
    runs = case.sections if case.has_grid and case.sections else (case.rotary_dim // 2,)
    shares = torch.cat([torch.arange(pairs, dtype=torch.float64) / pairs for pairs in runs])
    return positions.double() * BASE**-shares


def by_pair(case: Case, positions: Tensor) -> Tensor:
    """[..., tokens, pairs or 1], from positions of [..., tokens] or [..., axes, tokens]."""
    return positions[..., axis_map(case), :].mT if case.sections else positions[..., None]


def make_table(case: Case) -> Tensor:
    """Cosines then sines. Each adapter has its own rows, after those of the one before."""
    positions = [torch.arange(POSITIONS * f).double() / f for f in linear_factors(case)]
    angles = radians(case, torch.cat(positions)[:, None])
    return torch.cat([angles.cos(), angles.sin()], dim=1)
