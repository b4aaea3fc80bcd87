"""Which fields of a case go together, as perf/workloads/rules.cpp has it.

unit_tests/manual/test_case_readers.py holds the two to each other.
"""

from collections.abc import Iterator

from ropewalk import formats

from .case_fields import MOST_MROPE_WIDTH
from .cases import Case

Rules = Iterator[tuple[object, str]]
"""What has to be true, and the message if it is not."""

_ROPE = ("apply_rope", "rope_and_cache")
_MOVES = ("shift_keys", "copy_pages")


def require_legal(case: Case) -> None:
    for rules in (_cache, _tensors, _format, _norm, _outputs, _hadamard, _rotation, _measurement):
        for is_met, problem in rules(case):
            if not is_met:
                raise ValueError(problem)


def _changes_q_and_k(c: Case) -> bool:
    if c.operation == "sum_squares" or c.unrotated_q:
        return c.operation != "sum_squares"
    return not c.is_mla and not c.reads_cache if c.takes_angles else not c.has_cache


def _groups(name: str) -> formats.GroupFormat:
    preset = getattr(formats, name)
    return preset.groups if isinstance(preset, formats.EntryFormat) else preset


def _width_unit(name: str) -> int:
    return max(_groups(name).group_width, 4)


def _cache(c: Case) -> Rules:
    takes_cache = "cache" in c.operation or c.operation in _MOVES
    yield (
        c.has_cache == takes_cache,
        f"{c.operation} {'needs a' if takes_cache else 'takes no'} cache",
    )
    suits = (c.cache in ("mla", "deepseek_fp8")) == c.has_concat or c.unrotated_q
    yield not c.is_fused or suits, f"{c.operation} cannot use the cache {c.cache}"
    yield c.store_k or (c.is_fused and c.in_place), "store_k: false needs a fused write, in place"
    is_native = c.cache_dtype == "native"
    yield (
        c.has_cache or (is_native and c.slots == "scattered"),
        "cache_dtype and slots need a cache",
    )
    yield not c.page_lists or c.has_block_table, "page_lists needs the slots of a block table"
    yield c.operation != "copy_pages" or c.slots == "in_order", "copy_pages needs in_order slots"
    yield not (c.scale_per_head and is_native), "scale_per_head needs an fp8 cache_dtype"
    if c.cache == "deepseek_fp8":
        yield (c.head_size, c.rotary_dim) == (512, 64), "deepseek_fp8 needs widths of 512 and 64"
        yield c.element.itemsize == 2 and is_native, "deepseek_fp8 needs 16 bits and no cache_dtype"


def _tensors(c: Case) -> Rules:
    unit = c.page_size if c.operation == "copy_pages" else 1
    yield -(-c.tokens // unit) * unit <= 2**26, f"batch x seq_len needs to be at most {2**26}"
    yield c.kv_heads or not (c.has_cache or c.has_concat), "kv_heads needs to be at least 1"
    yield c.in_place or _changes_q_and_k(c), f"in_place does not apply to {c.operation}"
    yield not c.fp8_result or c.has_concat, "fp8_result needs an operation with a concat"
    yield c.batched or not c.batch_gap, "batch_gap needs batched"
    yield not (c.batched and c.operation in _MOVES), f"{c.operation} cannot be batched"
    yield not (c.batched and "decode" in c.slots), "batched cannot have the slots of a decode"


def _format(c: Case) -> Rules:
    is_entry = c.format.startswith("deepseek")
    yield (
        (c.cache == "entry") == is_entry,
        "the cache entry and the deepseek formats need each other",
    )
    if c.format == "none":
        return
    yield c.cache_dtype == "native", "a format takes no cache_dtype"
    if is_entry:
        width = getattr(formats, c.format).width
        yield (c.kv_heads, c.head_size) == (1, width), f"{c.format} needs 1 key head of {width}"
        return
    unit = _width_unit(c.format)
    yield c.cache in ("nhd", "hnd"), f"{c.format} needs an nhd or hnd cache"
    yield c.head_size % unit == c.value_size % unit == 0, f"{c.format} needs multiples of {unit}"
    if c.format == "nvfp4_swizzled":
        yield c.cache == "hnd" and c.page_size % 4 == 0, f"{c.format} needs hnd pages of 4n slots"


def _norm(c: Case) -> Rules:
    across, after = "across_heads" in c.norm_variant, "after_rotation" in c.norm_variant
    can_have_norm = _changes_q_and_k(c) and c.operation != "apply_hadamard"
    yield not c.norm or can_have_norm, f"{c.operation} has no norm"
    yield c.norm or c.operation != "apply_rms_norm", "apply_rms_norm needs norm"
    yield c.norm or not c.norm_variant, "norm_variant needs norm"
    yield c.norm or c.norm_weights == "shared", "norm_weights needs norm"
    if c.unit_offset or c.norm_bias:
        yield c.norm and c.norm_weights != "none", "unit_offset and norm_bias need a norm's weights"
    if across:
        yield "layer_norm" not in c.norm_variant, "across_heads and layer_norm exclude each other"
        yield c.norm_weights != "shared", "across_heads needs norm_weights of per_head or none"
    yield not after or c.rotates, "after_rotation needs a rotation"
    if c.v_norm:
        yield (
            c.operation == "rope_and_cache" and c.has_values,
            "v_norm needs rope_and_cache and a v",
        )
    if c.norm_sums:
        yield across and not after, "norm_sums needs across_heads and no after_rotation"
        yield c.operation != "apply_rope_backward", "norm_sums needs a forward norm"


def _outputs(c: Case) -> Rules:
    is_rope = c.operation in _ROPE
    if c.unrotated_q:
        yield is_rope and c.kv_heads, "unrotated_q needs apply_rope or rope_and_cache with a k"
        yield not c.norm_variant and c.norm_weights != "per_head", "unrotated_q needs a plain norm"
        yield c.layout != "packed" or c.is_mla, "outside MLA, unrotated_q cannot be packed"
    if c.v_out:
        yield is_rope and c.kv_heads and c.cache != "entry", "v_out needs a rotation's k and v"
    if c.q_format == "none":
        yield not c.q_factors, "q_factors needs a q_format"
        return
    groups, unit = _groups(c.q_format), _width_unit(c.q_format)
    yield not c.q_factors or groups.scale == "float32", "q_factors needs scales of float32"
    yield is_rope and not c.batched, "q_format needs apply_rope or rope_and_cache, not batched"
    yield not (groups.swizzled or groups.bfloat16_channels), f"q_format cannot be {c.q_format}"
    yield (c.unrotated_q or c.shapes["q"][1]) % unit == 0, f"q_format needs a multiple of {unit}"


def _hadamard(c: Case) -> Rules:
    takes_it = not c.has_concat and c.operation not in (
        "apply_rms_norm",
        "apply_rope_backward",
        "copy_pages",
        "sum_squares",
    )
    yield c.hadamard or c.operation != "apply_hadamard", "apply_hadamard needs hadamard"
    yield not c.value_hadamard or c.has_values, "value_hadamard needs a cache's values"
    yield takes_it or not (c.hadamard or c.value_hadamard), f"{c.operation} takes no hadamard here"
    for block, operand in ((c.hadamard, "k"), (c.value_hadamard, "v")):
        if block and (operand == "k" or c.operation != "shift_keys"):
            divides = block > 1 and block.bit_count() == 1 and c.shapes[operand][1] % block == 0
            yield divides, "a hadamard block needs to be a power of two that divides its head"


def _rotation(c: Case) -> Rules:
    if c.takes_angles:
        yield c.rotates or (c.has_concat and not c.has_cache), f"{c.operation} needs angles"
        yield c.rotary_dim % 2 == 0, "rotary_dim needs to be even, since channels turn in pairs"
        fits = c.is_mla or c.rotary_offset + c.rotary_dim <= c.head_size
        yield fits, "rotary_offset + rotary_dim needs to be at most head_size"
    yield not (c.is_mla and c.rotary_offset), "an MLA case takes no rotary_offset"
    if c.sections:
        yield c.positions != "ragged", "sections and ragged positions exclude each other"
        is_small = len(c.sections) <= 4 and c.rotary_dim <= MOST_MROPE_WIDTH
        yield is_small, "M-RoPE has at most 4 sections and 512 pairs"
        yield 2 * sum(c.sections) == c.rotary_dim, "sections need to add up to half of rotary_dim"
    is_computed, is_table = (c.rotates and c.angles == x for x in ("computed", "table"))
    has_plain_ids = c.positions in ("random", "in_order") and not c.sections
    if c.adapters or not has_plain_ids:
        yield is_computed or is_table, "these positions or adapters need a table or computed angles"
    if c.has_grid:
        yield is_computed, "a grid needs computed angles"
        yield not (c.adapters or c.interleaved_sections), "a grid has no adapters or interleaving"
    if c.operation == "shift_keys":
        yield is_computed and has_plain_ids, "shift_keys needs computed angles and plain positions"
    if c.position_scale:
        yield c.operation in _ROPE, "position_scale needs apply_rope or rope_and_cache"
        knows_positions = not c.has_grid if is_computed else is_table and not c.adapters
        yield knows_positions, "position_scale needs computed angles or a table of plain positions"


def _is_plain(c: Case) -> bool:
    options = (
        c.unit_offset,
        c.fp8_result,
        c.rotary_offset,
        c.inverse,
        c.sections,
        c.scale_per_head,
    )
    has_cache = c.cache != "deepseek_fp8" and c.cache_dtype != "e5m2"
    return c.operation != "gather_kv_cache" and c.in_place and has_cache and not any(options)


def _methods(c: Case) -> set[str]:
    if c.with_blas:
        return {"ropewalk", "kokkos-blas"}
    has_one_position = not c.sections and c.positions != "ragged"
    has_mrope = c.rotates and has_one_position and c.rotary_dim <= MOST_MROPE_WIDTH
    rotates_in_place = c.operation == "apply_rope" and c.angles == "table" and c.in_place
    widths = [c.shapes[x][1] for x in ("kv" if c.has_values else "k")]
    has_packs = c.layout == "right" and all(width % 64 == 0 for width in widths)
    is_flat = not (c.batched or c.has_block_table or c.hadamard or c.value_hadamard)
    can_do = dict.fromkeys(("ropewalk", "batched", "empty-launch"), True) | {
        "computed": c.rotates,
        "mrope": has_mrope,
        "mrope-computed": has_mrope,
        "separate": c.rotates and c.in_place and (c.norm or c.has_cache),
        "non-batched": rotates_in_place and c.adapters > 0 and c.kv_heads > 0 and has_one_position,
        "single-table": c.adapters > 0,
        "rotating": c.has_concat and not c.rotates,
        "read-pack": c.operation == "gather_kv_cache" and has_packs and is_flat,
        "plain-kokkos": _is_plain(c),
    }
    return {method for method, can in can_do.items() if can}


def _measurement(c: Case) -> Rules:
    is_packed_rope = c.operation in _ROPE and c.layout == "packed"
    norms = (c.norm_variant, c.norm_weights != "shared", c.norm_bias, c.v_norm, c.position_scale)
    outputs = (c.unrotated_q, c.v_out, c.q_format != "none", c.hadamard, c.value_hadamard)
    is_rare = c.operation in (*_MOVES, "apply_rope_backward", "sum_squares")
    if any((*norms, *outputs, is_rare, c.format != "none", c.batched, c.has_grid)):
        is_ours = set(c.methods) <= {"ropewalk", "read-pack"} and not c.with_blas
        is_narrow = max(c.head_size, c.value_size) <= 4096
        yield is_ours and is_narrow, "this case has only the method ropewalk, for heads up to 4096"
    if c.projection:
        yield is_packed_rope and not c.batched, "projection needs a packed rotation, not batched"
    if c.with_blas:
        has_options = c.norm or c.adapters or not c.store_k or not _is_plain(c)
        suits = is_packed_rope and c.dtype == "fp32" and c.angles == "table" and not has_options
        yield suits, "with_blas needs a packed fp32 rotation with a table and no options"
    yield c.methods, "methods is empty"
    for method in c.methods:
        yield method in _methods(c), f"the method {method} cannot do this case"
