"""A batch of sequences in a paged cache, and the attention of each one's newest token."""

import torch
from torch import Tensor

from ..compare.cache import Cache
from ..compare.cases import Case
from . import attention_kernels

LONGEST = 512  # A sequence has from half as many tokens to this many.
PARTS = 4


class Attention:
    def __init__(self, case: Case) -> None:
        self._case, columns = case, LONGEST // case.page_size
        self.pages = case.tokens * columns
        self.block_table = torch.randperm(self.pages, dtype=torch.int32).view(-1, columns)
        self.lengths = torch.randint(LONGEST // 2, LONGEST + 1, (case.tokens,), dtype=torch.int32)
        self.positions = self.lengths.long() - 1
        pages = self.block_table.gather(1, self.positions[:, None] // case.page_size)[:, 0]
        self.slots = pages * case.page_size + self.positions % case.page_size
        self.scale: float = (case.head_size + (case.rotary_dim if case.is_mla else 0)) ** -0.5
        self._sums = torch.empty(case.tokens, case.q_heads, PARTS, case.value_size)
        self._log_totals = torch.empty(case.tokens, case.q_heads, PARTS)

    def run(self, out: Tensor, q: Tensor, q_latent: Tensor, cache: Cache, overlaps: bool) -> None:
        """q meets the keys. In MLA, q_latent also meets the values; otherwise it is not read."""
        case, keys, values = self._case, cache.keys.by_slot, cache.values.by_slot
        assert keys.stride() == values.stride()
        kv_heads = keys.shape[2]
        attention_kernels.attend_to_a_part[PARTS, kv_heads, case.tokens](
            *(q, q_latent, keys, values, self.block_table, self.lengths),
            *(self._sums, self._log_totals, self.scale),
            *(*q.stride()[:2], *q_latent.stride()[:2], *keys.stride()[:3]),
            COLUMNS=self.block_table.shape[1],
            PAGE=case.page_size,
            GROUP=case.q_heads // kv_heads,
            KEY_WIDTH=keys.shape[3],
            VALUE_WIDTH=case.value_size,
            PART=LONGEST // PARTS,
            BLOCK=32 if case.is_mla else 64,
            MLA=case.is_mla,
            OVERLAPS=overlaps,
            launch_pdl=overlaps,
        )
        attention_kernels.merge_parts[case.tokens * case.q_heads,](
            out, self._sums, self._log_totals, PARTS, case.value_size
        )
