"""RoPE, paged KV-cache writes and MLA concats at memory speed, for PyTorch and NumPy."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _native, _process, compat, formats
from ._angles import Angles, GridPositions, RaggedPositions, table_angles, token_angles
from ._arguments import PositionScale, RmsNorm, padded
from ._cache import (
    BlockTable,
    PagedCache,
    PageLists,
    Pages,
    deepseek_fp8_cache,
    entry_cache,
    hnd_pages,
    mla_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    with_hadamard,
    x_packed_pages,
)
from ._native import Error
from ._operations import (
    apply_hadamard,
    apply_rms_norm,
    apply_rope,
    check,
    check_slots,
    concat_mla_k,
    concat_mla_q,
    copy_pages,
    gather_kv_cache,
    rope_and_cache,
    rope_and_cache_mla,
    shift_keys,
    sum_squares,
    warm_up,
    write_kv_cache,
)
from ._quantised import quantised
from ._rope import Rope, make_frequencies
from .formats import EntryFormat, GroupFormat

__version__: str = _native.version

kokkos_configuration: str = _native.kokkos
"""The Kokkos that this package was built with, such as "4.7.1 CUDA OPENMP SERIAL HOPPER90"."""

__all__ = [
    "Angles",
    "BlockTable",
    "EntryFormat",
    "Error",
    "GridPositions",
    "GroupFormat",
    "PageLists",
    "PagedCache",
    "Pages",
    "PositionScale",
    "RaggedPositions",
    "RmsNorm",
    "Rope",
    "apply_hadamard",
    "apply_rms_norm",
    "apply_rope",
    "check",
    "check_slots",
    "compat",
    "concat_mla_k",
    "concat_mla_q",
    "copy_pages",
    "deepseek_fp8_cache",
    "entry_cache",
    "formats",
    "gather_kv_cache",
    "hnd_pages",
    "kokkos_configuration",
    "make_frequencies",
    "mla_cache",
    "nhd_pages",
    "padded",
    "paged_cache",
    "quantised",
    "rope_and_cache",
    "rope_and_cache_mla",
    "shift_keys",
    "sum_squares",
    "table_angles",
    "token_angles",
    "transposed_pages",
    "warm_up",
    "with_hadamard",
    "write_kv_cache",
    "x_packed_pages",
]

if TYPE_CHECKING:
    from . import nn as nn
else:

    def __getattr__(name: str) -> object:
        """ropewalk.nn needs PyTorch, so it is imported when it is first used."""
        if name == "nn":
            return _import_module(".nn", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_process.handle_fork_and_exit()
