"""RoPE, paged KV-cache writes and MLA concats at memory speed, for PyTorch and NumPy."""

from . import _native, _process, compat
from ._angles import Angles, RaggedPositions, table_angles, token_angles
from ._arguments import RmsNorm
from ._cache import (
    BlockTable,
    PagedCache,
    PageLists,
    Pages,
    deepseek_fp8_cache,
    hnd_pages,
    mla_cache,
    nhd_pages,
    paged_cache,
    transposed_pages,
    x_packed_pages,
)
from ._native import Error
from ._operations import (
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
    warm_up,
    write_kv_cache,
)
from ._rope import Rope, make_frequencies

__version__: str = _native.version

kokkos_configuration: str = _native.kokkos
"""The Kokkos that this package was built with, such as "4.7.1 CUDA OPENMP SERIAL HOPPER90"."""

__all__ = [
    "Angles",
    "BlockTable",
    "Error",
    "PageLists",
    "PagedCache",
    "Pages",
    "RaggedPositions",
    "RmsNorm",
    "Rope",
    "apply_rms_norm",
    "apply_rope",
    "check",
    "check_slots",
    "compat",
    "concat_mla_k",
    "concat_mla_q",
    "copy_pages",
    "deepseek_fp8_cache",
    "gather_kv_cache",
    "hnd_pages",
    "kokkos_configuration",
    "make_frequencies",
    "mla_cache",
    "nhd_pages",
    "paged_cache",
    "rope_and_cache",
    "rope_and_cache_mla",
    "table_angles",
    "token_angles",
    "transposed_pages",
    "warm_up",
    "write_kv_cache",
    "x_packed_pages",
]

_process.handle_fork_and_exit()
