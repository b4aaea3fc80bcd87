"""A model's rotation."""

from __future__ import annotations

import itertools
import json
import math
import operator
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, runtime_checkable

from . import _native
from ._angles import Angles, GridPositions, Pairing, Positions, checked_pairing, flat_positions
from ._arguments import DEFAULT_OVERLAP, Array, Order, Overlap, wrong_kind
from ._groups import rotation_fields
from ._native import Error
from ._operations import apply_rope

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def make_frequencies(rotary_dim: int, base: float = 10000.0) -> list[float]:
    """base^(-2i / rotary_dim) for each pair i. For a scaled scheme, use Rope.from_config."""
    return _native.make_frequencies(rotary_dim, base)


@runtime_checkable
class ConfigObject(Protocol):
    def to_dict(self) -> Mapping[str, Any]: ...


def _as_json(value: object) -> object:
    """NumPy's scalars and arrays have tolist; nothing else that json lacks can matter."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _optional_integer(name: str, value: SupportsIndex | None) -> int | None:
    if value is None:
        return None
    if not isinstance(value, SupportsIndex):
        raise wrong_kind(name, value, "an integer")
    if abs(operator.index(value)) >= 2**63:
        raise Error(f"ropewalk: {name} is {value}; it needs to fit in 64 bits")
    return operator.index(value)


class Rope:
    """A rotation whose angles are computed in the kernel, exactly, for positions below 2^32.

    `frequencies` has the radians of each pair for one position. `axis_map` names each pair's axis
    for M-RoPE. For multi-LoRA, adapter j divides the frequencies by linear_factors[j]. The pairing
    is half_split by default.
    """

    # What only a config or a grid gives.
    _head_size: int | None = None
    _max_positions: int | None = None
    _softmax_factor = 1.0
    _axes: int | None = None
    _is_axial = False
    _position_limit: int | None = None
    _states_pairing = False

    def __init__(
        self,
        frequencies: Iterable[float],
        *,
        magnitude: float = 1.0,
        pairing: Pairing | None = None,
        axis_map: Iterable[int] | None = None,
        linear_factors: Iterable[float] = (1.0,),
    ) -> None:
        if not isinstance(frequencies, Iterable):
            raise wrong_kind("frequencies", frequencies, "a list, such as make_frequencies(128)")
        self._frequencies = tuple(map(float, frequencies))
        if not self._frequencies:
            raise Error("ropewalk::Rope: there are 0 frequencies; it needs at least 1")
        self._magnitude = magnitude
        self._interleaved = checked_pairing(pairing) == "interleaved"
        self._states_pairing = pairing is not None
        self._axis_map = None if axis_map is None else tuple(axis_map)
        # In double, as the table has them, so that both count the same rows.
        self._factors = tuple(map(float, linear_factors))
        self._keep()

    @classmethod
    def from_config(
        cls,
        path_or_dict: str | os.PathLike[str] | Mapping[str, Any] | ConfigObject,
        layer_type: str | None = None,
        seq_len: int | None = None,
        *,
        layer: int | None = None,
        like: str | None = None,
        pairing: Pairing | None = None,
        linear_factors: Iterable[float] = (1.0,),
    ) -> Rope:
        """Reads a config.json, its folder, its contents as a dict, or transformers' config object.

        layer, an index from 0, or layer_type picks a layer, and `rotates` says whether it has RoPE.
        Without either, all layers must rotate alike.
        For an unknown model type, like names a known one whose code rotates in the same way.
        seq_len, the largest position + 1, picks the regime of dynamic NTK and LongRoPE. A position
        beyond that regime is a bad index.
        """
        if not isinstance(layer_type, str | None):
            raise wrong_kind("layer_type", layer_type, "a name, such as 'full_attention'")
        if not isinstance(like, str | None):
            raise wrong_kind("like", like, "a model type, such as 'llama'")
        if isinstance(path_or_dict, ConfigObject):
            path_or_dict = path_or_dict.to_dict()
        options = _native.ConfigOptions(
            layer_type,
            _optional_integer("seq_len", seq_len),
            None if pairing is None else checked_pairing(pairing) == "interleaved",
            _optional_integer("layer", layer),
            like,
        )
        if isinstance(path_or_dict, Mapping):
            config = _native.parse_config(
                json.dumps(path_or_dict, default=_as_json, skipkeys=True), options
            )
        elif isinstance(path_or_dict, str | os.PathLike):
            config = _native.read_config(path_or_dict, options)
        else:
            raise wrong_kind("the config", path_or_dict, "a path, a dict or a model's config")
        rope = cls(
            config.radians or [0.0],
            magnitude=config.magnitude,
            axis_map=config.axis_map,
            pairing="interleaved" if config.interleaved else "half_split",
            linear_factors=linear_factors,
        )
        # The constructor takes an empty list for a mistake.
        rope._frequencies = tuple(config.radians)
        rope._axes = config.axes if config.axis_map else None
        rope._is_axial = config.is_axial
        rope._max_positions = config.max_positions
        rope._head_size = config.head_size
        rope._position_limit = config.position_limit
        rope._softmax_factor = config.softmax_factor
        rope._keep()
        return rope

    @classmethod
    def for_grid(
        cls,
        widths: Iterable[int],
        base: float = 10000.0,
        *,
        scale: float = 1.0,
        pairing: Pairing = "half_split",
    ) -> Rope:
        """Axis a has widths[a] channels, so it turns the next widths[a] / 2 pairs.

        The frequencies restart on each axis, whose pair j has scale * base^(-2j / widths[a]).
        """
        if not isinstance(widths, Iterable):
            raise wrong_kind("widths", widths, "a list with the channels of each axis")
        frequencies, axis_map = _native.make_grid_frequencies(list(widths), base, scale)
        rope = cls(frequencies, pairing=pairing, axis_map=axis_map)
        rope._axes = axis_map[-1] + 1
        rope._is_axial = True
        rope._keep()
        return rope

    @property
    def rotates(self) -> bool:
        """False for a layer without RoPE, whose angles leave every bit as it is."""
        return bool(self._frequencies)

    @property
    def frequencies(self) -> tuple[float, ...]:
        return self._frequencies

    @property
    def magnitude(self) -> float:
        return self._magnitude

    @property
    def pairing(self) -> Pairing:
        return "interleaved" if self._interleaved else "half_split"

    @property
    def axis_map(self) -> tuple[int, ...] | None:
        return self._axis_map

    @property
    def rotary_dim(self) -> int:
        return 2 * len(self._frequencies)

    @property
    def head_size(self) -> int | None:
        """From the config, if there was one. For MLA models, the width of the rope part."""
        return self._head_size

    @property
    def max_positions(self) -> int | None:
        """The config's max_position_embeddings, if it states one."""
        return self._max_positions

    @property
    def softmax_factor(self) -> float:
        """What DeepSeek's attention multiplies its logits by, on top of 1 / sqrt(head size)."""
        return self._softmax_factor

    def apply(
        self,
        positions: Positions,
        q: Array,
        k: Array | None = None,
        *,
        order: Order = None,
        overlap: Overlap = DEFAULT_OVERLAP,
    ) -> None:
        """Rotates q and k, each [tokens, heads, head_size], in place.

        positions is [tokens], or [axes, tokens] with an axis map. For a batch, which needs its
        order, they are [batch, seq] or [seq], or [axes, batch, seq].
        """
        apply_rope(q, k, self.angles(positions), order=order, overlap=overlap)

    def angles(
        self,
        positions: Positions,
        *,
        table: Array | None = None,
        adapters: Array | None = None,
        rotary_offset: int = 0,
        inverse: bool = False,
    ) -> Angles:
        """For any operation that rotates. adapters is [tokens]: indices into linear_factors.

        With a table from self.table(rows), in any type and on any device, the angles are read from
        it and not computed.

        inverse turns the other way but still multiplies by the magnitude, as a backward pass needs.
        So there and back multiplies by the square of the magnitude.
        """
        if self._axes is not None:
            self._require_axes(positions)
        rotation = rotation_fields(
            table=table,
            rope=self._number,
            adapters=adapters,
            pairing="interleaved" if self._interleaved else "half_split",
            rotary_offset=rotary_offset,
            inverse=inverse,
        )
        return Angles(rotation + flat_positions(positions, self._axis_map), self)

    def table(self, rows: int) -> NDArray[np.float32]:
        """[rows, rotary_dim], for self.angles(positions, table=...) or table_angles.

        Adapter j gets ceil(rows * factor j) rows.
        """
        return self._kept.table(rows)

    def row_offsets(self, rows: int) -> list[int]:
        """Each adapter's first row in table(rows)."""
        sizes = (math.ceil(rows * factor) for factor in self._factors[:-1])
        return list(itertools.accumulate(sizes, initial=0))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._keep()

    def _keep(self) -> None:
        knows_pairing = self._states_pairing or self._interleaved or self._head_size is not None
        self._kept = _native.KeptRope(
            self._frequencies,
            self._magnitude,
            self._factors,
            self._interleaved if knows_pairing else None,
            self._head_size,
            self._position_limit,
            self._is_axial and self._axes != 1,
        )
        self._number = self._kept.number

    def _require_axes(self, positions: Positions) -> None:
        """Text alone may give one position for all axes. A patch of a grid cannot."""
        array = positions.coordinates if isinstance(positions, GridPositions) else positions
        shape: Any = getattr(array, "shape", ())
        rows = shape[0] if len(shape) >= 2 else 1
        if rows != self._axes and (len(shape) >= 2 or self._is_axial):
            raise Error(
                f"ropewalk: positions has {rows} axes; this model's have {self._axes}, as"
                " [axes, tokens] or [axes, batch, seq]"
            )
