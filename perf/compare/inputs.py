"""The tensors of a case: several sets, so that a run does not stay in cache."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from .cases import BASE, FACTORS, POSITIONS, Case

FP8_SCALE = 2.0**-5


@dataclass
class Tokens:
    """One set. For MLA, q and k are the rope parts and v is the latent."""

    qkv: Tensor
    q: Tensor
    k: Tensor
    v: Tensor
    nope: Tensor
    whole: Tensor
    positions: Tensor
    adapters: Tensor
    row_offsets: Tensor
    cos: Tensor
    sin: Tensor
    slots: Tensor
    block_table: Tensor
    lengths: Tensor


def exact_angles(case: Case, positions: Tensor, factors: Tensor | float = 1.0) -> Tensor:
    pairs = torch.arange(case.rotary_dim // 2, dtype=torch.float64, device=positions.device)
    return (positions.double() / factors)[:, None] * BASE ** (-2 * pairs / case.rotary_dim)


class Inputs:
    def __init__(self, case: Case, sets: int, device: torch.device) -> None:
        self.case, self.device = case, device
        self._rows = sets * case.tokens
        self.weight = 1 + self._noise(case.head_size) / 4
        self.scale = torch.full((1,), FP8_SCALE, device=device)
        tables = [self._table(factor) for factor in (FACTORS if case.has_adapters else (1.0,))]
        self.table = torch.cat(tables)

        positions = torch.randint(POSITIONS, (self._rows,), device=device)
        adapters = torch.randint(len(tables), (self._rows,), device=device)
        starts = torch.tensor([0] + [len(table) for table in tables], device=device).cumsum(0)
        looked_up = self.table[positions] if case.decode_length else self._noise(self._rows, 0)
        cos, sin = (half.to(case.dtype).contiguous() for half in looked_up.tensor_split(2, dim=1))
        everything = Tokens(
            *self._activations(),
            positions,
            adapters,
            starts[adapters],
            cos,
            sin,
            *self._places(sets),
        )
        parts = (getattr(everything, field.name).split(case.tokens) for field in fields(Tokens))
        self.sets = [Tokens(*part) for part in zip(*parts, strict=True)]

    def _noise(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self.case.dtype, device=self.device).uniform_(-1, 1)

    def _table(self, factor: float) -> Tensor:
        angles = exact_angles(
            self.case, torch.arange(int(POSITIONS * factor), device=self.device), factor
        )
        return torch.cat([angles.cos(), angles.sin()], dim=1).float()

    def _activations(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
        case, rows = self.case, self._rows
        none, heads, size = self._noise(rows, 0, 0), case.q_heads, case.head_size
        if case.job == "gqa":
            counts = [heads, case.kv_heads, case.kv_heads]
            qkv = self._noise(rows, sum(counts), size) if case.packed_qkv else none
            q, k, v = (
                torch.split(qkv, counts, dim=1)
                if case.packed_qkv
                else (self._noise(rows, n, size) for n in counts)
            )
            return qkv, q, k, v, none, none
        whole, one_head = (
            self._noise(rows, heads, size + case.rotary_dim),
            self._noise(rows, 1, size + case.rotary_dim),
        )
        if case.job == "concat":
            return (
                none,
                one_head[..., size:],
                none,
                none,
                self._noise(rows, heads, 2 * size)[..., :size],
                whole,
            )
        q = self._noise(rows, heads, case.rotary_dim)
        return (
            one_head,
            q,
            one_head[..., size:],
            one_head[..., :size],
            self._noise(rows, heads, size),
            whole,
        )

    def _places(self, sets: int) -> tuple[Tensor, Tensor, Tensor]:
        """Allocates the cache too. At decode a token writes one page, so sets share the others."""
        case, rows = self.case, self._rows
        pages = (
            case.tokens * max(sets, 8) if case.decode_length else math.ceil(rows / case.page_size)
        )
        self._allocate_cache(pages if case.cache else 0)
        columns = torch.arange(8, device=self.device) * case.tokens
        table = torch.randperm(pages, device=self.device)[
            (torch.arange(rows, device=self.device)[:, None] + columns) % pages
        ]
        column, offset = divmod(case.decode_length - 1, case.page_size)
        slots = table[:, column] * case.page_size + offset
        if not case.decode_length:
            slots = torch.randperm(pages * case.page_size, device=self.device)[:rows]
        return (
            slots,
            table.int(),
            torch.full((rows,), case.decode_length, dtype=torch.int32, device=self.device),
        )

    def _allocate_cache(self, pages: int) -> None:
        case = self.case
        heads, size, page = case.kv_heads, case.head_size, case.page_size
        dtype = torch.float8_e4m3fn if case.fp8 else case.dtype
        if case.job == "mla":
            self.entries = torch.empty(
                pages, page, size + case.rotary_dim, dtype=dtype, device=self.device
            )
            self.keys, self.values = (
                self.entries[:, :, None, size:],
                self.entries[:, :, None, :size],
            )
            return
        shape = (pages, page, heads, size) if case.cache == "nhd" else (pages, heads, page, size)
        self.values = torch.empty(shape, dtype=dtype, device=self.device)
        key_shape = (pages, heads, size // 8, page, 8) if case.cache == "x-packed" else shape
        self.keys = torch.empty(key_shape, dtype=dtype, device=self.device)


def by_slot(case: Case, pages: Tensor) -> Tensor:
    """Keys or values as [pages, page_size, heads, ...]."""
    if pages.dim() == 5:
        return pages.movedim(3, 1)
    return pages if case.cache == "nhd" else pages.transpose(1, 2)
