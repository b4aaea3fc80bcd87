"""Where the tokens are in their sequences and in the cache. Each tensor's first axis is the set."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cases import Case

TABLE_COLUMNS = 8
LONGEST_PAST = 256


@dataclass
class Sequences:
    bounds: Tensor  # cu_seqlens
    pasts: Tensor  # The tokens that each sequence had before the call.
    of_token: Tensor
    places: Tensor  # Each token's place in its sequence.

    @property
    def lengths(self) -> Tensor:
        return self.pasts + self.bounds.diff()


@dataclass
class Places:
    pages: int
    slots: Tensor
    block_table: Tensor


def make_sequences(case: Case, sets: int) -> Sequences:
    tokens = case.tokens
    decodes = case.slots in ("decode", "lockstep_decode")
    count = tokens if decodes else min(max(4, tokens // 512), tokens)
    cuts = 1 + torch.rand(sets, tokens - 1).argsort()[:, : count - 1].sort().values
    bounds = torch.cat([cuts.new_zeros(sets, 1), cuts, cuts.new_full((sets, 1), tokens)], dim=1)
    if case.slots == "lockstep_decode":
        pasts = torch.full((sets, count), case.seq_len - 1)
    else:
        limit = TABLE_COLUMNS * case.page_size if decodes else LONGEST_PAST
        pasts = torch.randint(limit, (sets, count))
    token = torch.arange(tokens).repeat(sets, 1)
    of_token = torch.searchsorted(bounds, token, right=True) - 1
    places = pasts.gather(1, of_token) + token - bounds.gather(1, of_token)
    return Sequences(bounds, pasts, of_token, places)


def make_places(case: Case, sets: int, sequences: Sequences) -> Places:
    if case.has_block_table:
        return _by_block_table(case.page_size, sets, sequences)
    row = torch.arange(sets * case.tokens).view(sets, -1)
    pages = -(-row.numel() // case.page_size)
    if case.slots == "in_order":
        slots = torch.randperm(pages)[row // case.page_size] * case.page_size + row % case.page_size
    else:
        slots = torch.randperm(pages * case.page_size)[row]
    return Places(pages, slots, row.new_empty(sets, 0, 0))


def _by_block_table(page_size: int, sets: int, sequences: Sequences) -> Places:
    """Only the pages that the call uses exist. The other entries of the table name page 0."""
    count, column = sequences.pasts.shape[1], sequences.places // page_size
    columns = max(TABLE_COLUMNS, int(column.max()) + 1)
    entry = (torch.arange(sets)[:, None] * count + sequences.of_token) * columns + column
    used = torch.unique(entry)
    table = entry.new_zeros(sets * count * columns)
    table[used] = torch.randperm(len(used))
    slots = table[entry] * page_size + sequences.places % page_size
    return Places(len(used), slots, table.view(sets, count, columns))
