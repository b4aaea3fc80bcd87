"""The tensors of a case, on PyTorch's default device: several sets, so that none stays in cache."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .angles import by_pair, linear_factors, make_table, radians
from .cache import FP8_SCALE, make_cache
from .cases import GRID_STEPS, POSITIONS, Case
from .places import Sequences, make_places, make_sequences

# The order in memory of [sets, tokens, heads, width].
_AXES = {"left": (0, 3, 2, 1), "head_major": (0, 2, 1, 3)}


@dataclass(eq=False)
class Tokens:
    """One set. For MLA, q and k are the rope parts, v is the latent, and whole is the concat."""

    packed: Tensor  # The buffer that k and v, and q unless it is MLA's, are slices of.
    q: Tensor
    k: Tensor
    v: Tensor
    q_out: Tensor
    k_out: Tensor
    nope: Tensor
    whole: Tensor

    positions: Tensor
    adapters: Tensor
    row_offsets: Tensor
    table_rows: Tensor  # positions + row_offsets, in int64
    cos: Tensor  # For per-token angles, and for the peers on a grid.
    sin: Tensor

    slots: Tensor  # In int64, whatever the case's index type.
    block_table: Tensor
    bounds: Tensor
    pasts: Tensor
    lengths: Tensor


class Inputs:
    """A tensor that the case does not use is empty."""

    def __init__(self, case: Case, sets: int) -> None:
        self.case, self._sets = case, sets
        self.weight, self.weight_minus_one = torch.empty(2, *case.weight_shape, dtype=case.element)
        self.bias = (
            torch.linspace(-0.25, 0.25, self.weight.numel()).view_as(self.weight).to(case.element)
        )
        self.scale = torch.full((1,), FP8_SCALE)
        exact_table = make_table(case)
        self.table, self.native_table = exact_table.float(), exact_table.to(case.element)
        self.case_table = self.native_table if case.angle_dtype == "native" else self.table

        sequences = make_sequences(case, sets)
        places = make_places(case, sets, sequences)
        if case.has_cache:
            self.cache = make_cache(case, places.pages)
        if case.operation == "gather_kv_cache":
            self.cache.fill_with_noise()
        tensors = {
            **self._activations(),
            **self._angles(sequences),
            "slots": places.slots,
            "block_table": places.block_table.int(),
            "bounds": sequences.bounds.int(),
            "pasts": sequences.pasts.int(),
            "lengths": sequences.lengths.int(),
        }
        self.sets = [
            Tokens(**dict(zip(tensors, one_set, strict=True)))
            for one_set in zip(*(x.unbind() for x in tensors.values()), strict=True)
        ]

    def set_weight(self, weight: Tensor) -> None:
        self.weight.copy_(weight)
        self.weight_minus_one.copy_(weight - 1)

    def _noise(self, heads: int, width: int) -> Tensor:
        shape = (self._sets, self.case.tokens, heads, width)
        axes = _AXES.get(self.case.layout, (0, 1, 2, 3))
        storage = torch.empty([shape[axis] for axis in axes], dtype=self.case.element)
        return storage.uniform_(-1, 1).permute(axes)

    def _activations(self) -> dict[str, Tensor]:
        case, size = self.case, self.case.head_size
        names = ("packed", "q", "k", "v", "q_out", "k_out", "nope", "whole")
        x = dict.fromkeys(names, self._noise(0, 0))
        sliced = self._packed() if case.layout == "packed" else {}
        x |= {name: self._noise(*case.shapes[name]) for name in case.operands if name not in sliced}
        x |= sliced
        for name in "qk":
            x[f"{name}_out"] = x[name] if case.in_place else self._noise(*x[name].shape[2:])
        if case.has_concat:
            is_beside_v = case.layout == "packed" and case.operation == "concat_mla_k"
            x["nope"] = self._noise(case.q_heads, 2 * size if is_beside_v else size)[..., :size]
            whole = self._noise(case.q_heads, size + case.rotary_dim)
            x["whole"] = whole.to(torch.float8_e4m3fn) if case.fp8_result else whole
        return x

    def _packed(self) -> dict[str, Tensor]:
        shapes = {name: self.case.shapes[name] for name in ("vk" if self.case.is_mla else "qkv")}
        widths = [heads * width for heads, width in shapes.values()]
        packed = self._noise(1, sum(widths))[:, :, 0]
        slices = zip(shapes, packed.split_with_sizes(widths, dim=2), strict=True)
        return {"packed": packed} | {
            name: torch.unflatten(x, 2, shapes[name]) for name, x in slices
        }

    def _angles(self, sequences: Sequences) -> dict[str, Tensor]:
        case, factors = self.case, linear_factors(self.case)
        axes = (len(case.sections),) if case.sections else ()
        positions = torch.randint(POSITIONS, (self._sets, *axes, case.tokens))
        if case.positions == "ragged":
            positions = sequences.places
        if case.positions == "in_order":
            positions[:] = torch.arange(case.tokens) % POSITIONS
        adapters = torch.randint(len(factors), (self._sets, case.tokens))
        row_offsets = POSITIONS * torch.tensor([0, *factors]).cumsum(0)[adapters]
        table_rows = positions + (row_offsets[:, None] if axes else row_offsets)
        own_rows = table_rows if case.angles == "per_token" else table_rows[:, :0]
        cos, sin = (half[own_rows] for half in self.case_table.chunk(2, dim=1))
        index_type = torch.int32 if case.index_dtype == "int32" else torch.int64
        positions = positions.to(index_type)
        if case.has_grid:
            positions = (positions - POSITIONS // 2) / GRID_STEPS
            angles = radians(case, by_pair(case, positions))
            cos, sin = angles.cos().float(), angles.sin().float()
        return {
            "positions": positions,
            "adapters": adapters.to(index_type),
            "row_offsets": row_offsets.to(index_type),
            "table_rows": table_rows,
            "cos": cos,
            "sin": sin,
        }
