"""What each field of a case file may hold, as perf/workloads/case_file.cpp has it."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Fields = dict[str, Any]

MOST_COUNT, MOST_HEADS, MOST_WIDTH, MOST_MROPE_WIDTH = 2**24, 4096, 2**16, 1024


@dataclass(frozen=True)
class Kind:
    needed: str
    allows: Callable[[Any], bool]


def _number(least: int, most: int) -> Kind:
    needed = f"a whole number from {least} to {most}"
    return Kind(needed, lambda value: type(value) is int and least <= value <= most)


def _choice(words: str) -> Kind:
    return Kind(f"one of {', '.join(words.split())}", lambda value: value in words.split())


def _list(item: Kind) -> Kind:
    needed = f"a list in which each is {item.needed}"
    return Kind(needed, lambda value: isinstance(value, list) and all(map(item.allows, value)))


_FLAG = Kind("true or false", lambda value: isinstance(value, bool))
_WORD = Kind(
    "a word of letters, digits and _.:+-",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[\w.:+-]+", value, re.ASCII)),
)
_VARIANTS = _list(_choice("plain after_rotation across_heads layer_norm"))
_FORMAT = _choice(
    "none vllm_fp8 vllm_int8 flashinfer_e4m3 flashinfer_e5m2 nvfp4 nvfp4_swizzled mxfp4 mxfp8 "
    "deepseek_v32_no_rope deepseek_v4 deepseek_v41_fp8 deepseek_v41_fp4 deepseek_indexer "
    "deepseek_indexer_fp4"
)
_FLAGS = (
    "batched in_place norm unit_offset norm_bias v_norm position_scale fp8_result norm_sums v_out "
    "q_factors inverse interleaved_sections scale_per_head store_k page_lists times_the_host "
    "with_blas"
)

OF_A_FILE = {
    "workload": _WORD,
    "about": Kind("text", lambda value: isinstance(value, str)),
    "defaults": Kind("an object", lambda value: isinstance(value, dict)),
    "cases": Kind("a list", lambda value: isinstance(value, list)),
}
OF_A_CASE = {
    **dict.fromkeys(_FLAGS.split(), _FLAG),
    **dict.fromkeys(("name", "group"), _WORD),
    **dict.fromkeys(
        ("batch", "seq_len", "quick_batch", "quick_seq_len"), _list(_number(1, MOST_COUNT))
    ),
    **dict.fromkeys(("head_size", "value_size", "page_size"), _number(1, MOST_WIDTH)),
    **dict.fromkeys(("batch_gap", "rotary_offset", "projection"), _number(0, MOST_WIDTH)),
    **dict.fromkeys(("hadamard", "value_hadamard"), _number(0, 512)),
    **dict.fromkeys(("format", "q_format"), _FORMAT),
    "operation": _choice(
        "apply_rope apply_rms_norm write_kv_cache gather_kv_cache rope_and_cache concat_mla_k "
        "concat_mla_q rope_and_cache_mla shift_keys copy_pages apply_rope_backward apply_hadamard "
        "sum_squares"
    ),
    "dtype": _choice("bf16 fp16 fp32 fp64"),
    "q_heads": _number(1, MOST_HEADS),
    "kv_heads": _number(0, MOST_HEADS),
    "layout": _choice("right left head_major packed"),
    "norm_variant": Kind(_VARIANTS.needed, lambda x: _VARIANTS.allows(x) or _VARIANTS.allows([x])),
    "norm_weights": _choice("shared per_head none"),
    "unrotated_q": _number(0, 4096),
    "angles": _choice("none table computed per_token"),
    "angle_dtype": _choice("fp32 native"),
    "rotary_dim": _number(2, MOST_WIDTH),
    "pairing": _choice("half_split interleaved"),
    "positions": _choice("random in_order ragged grid"),
    "sections": _list(_number(1, MOST_MROPE_WIDTH // 2)),
    "adapters": _number(0, 6),
    "index_dtype": _choice("int64 int32"),
    "cache": _choice("none nhd hnd x_packed x_packed_transposed mla deepseek_fp8 entry"),
    "cache_dtype": _choice("native e4m3 e5m2"),
    "slots": _choice("scattered in_order decode lockstep_decode prefill"),
    "methods": _list(
        _choice(
            "ropewalk computed mrope mrope-computed separate batched non-batched single-table "
            "rotating plain-kokkos kokkos-blas read-pack empty-launch ceiling plain-copy"
        )
    ),
    "yardstick": _choice("ceiling plain_copy"),
}


def checked(value: object, kinds: Mapping[str, Kind], *required: str) -> Fields:
    if not isinstance(value, dict):
        raise ValueError("it needs to be a JSON object")
    for key, item in value.items():
        if key not in kinds:
            raise ValueError(f"unknown key '{key}'; the keys are {', '.join(sorted(kinds))}")
        if not kinds[key].allows(item):
            raise ValueError(f"{key} is {json.dumps(item)}; it needs to be {kinds[key].needed}")
    for key in required:
        if key not in value:
            raise ValueError(f"{key} is missing")
    return value
