"""Reads the cases that the C++ suite times, and chooses among them."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

from .cases import DTYPES, Case
from .formats import FORMATS

FILES = sorted(Path(__file__).parent.parent.glob("cases/*.json"))

_STEPS_IN_CPP = {
    **dict.fromkeys(("norm_sums", "v_out", "q_factors"), bool),
    **dict.fromkeys(("unrotated_q", "hadamard", "value_hadamard"), int),
    "q_format": str,
}
_ONLY_IN_CPP = {
    "times_the_host": "it times the host's cost of a call from C++",
    "with_blas": "it needs Kokkos Kernels",
    **{key: f"only the C++ suite has {key}" for key in _STEPS_IN_CPP},
}
_UNUSED = {"quick_batch", "quick_seq_len", *_ONLY_IN_CPP}
_TYPES = (
    get_type_hints(Case)
    | dict.fromkeys(("batch", "seq_len", "quick_batch", "quick_seq_len"), tuple[int, ...])
    | dict.fromkeys(_ONLY_IN_CPP, bool)
    | _STEPS_IN_CPP
)
_CHOICES = {
    "dtype": tuple(DTYPES)[:4],
    "norm_variant": ("plain", "after_rotation", "across_heads", "layer_norm"),
    "norm_weights": ("shared", "per_head", "none"),
    "positions": ("random", "in_order", "ragged", "grid"),
}
_NEEDS = {"norm_variant": "norm", "norm_bias": "norm", "batch_gap": "batched"}
_WORDS = {int: "a whole number", bool: "true or false", str: "text"}


@dataclass
class Selection:
    cases: list[Case] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # The reason, by name.


def select(files: Iterable[Path], workloads: list[str], tokens: list[int], regex: str) -> Selection:
    """An empty list of workloads or token counts takes them all."""
    pattern, cases, skipped = re.compile(regex), dict[str, Case](), {}
    for entry in _entries(files, workloads):
        if reason := _why_not(entry):
            name = f"{entry['workload']}/{entry.get('name', '')}"
            if pattern.search(name):
                skipped[name] = reason
            continue
        for case in _rows(entry):
            if pattern.search(case.title) and case.tokens in (tokens or [case.tokens]):
                # Tokens are flat, so 4 x 64 repeats 1 x 256.
                first = cases.setdefault(case.title, case)
                if replace(first, batch=case.batch, seq_len=case.seq_len) != case:
                    raise ValueError(f"two cases are called {case.title}; give each its own name")
    order = list(dict.fromkeys(case.family for case in cases.values()))
    ordered = sorted(cases.values(), key=lambda c: (c.workload, order.index(c.family), c.tokens))
    return Selection(ordered, skipped)


def _entries(files: Iterable[Path], workloads: list[str]) -> Iterator[dict[str, Any]]:
    unknown = set(workloads)
    for path in files:
        content = json.loads(path.read_text())
        workload = content["workload"]
        unknown.discard(workload)
        if not workloads or workload in workloads:
            for entry in content["cases"]:
                whole = {"workload": workload, **content.get("defaults", {}), **entry}
                if isinstance(whole.get("norm_variant"), str):
                    whole["norm_variant"] = [whole["norm_variant"]]
                _require_types(path, whole)
                _require_values(path, whole)
                yield whole
    if unknown:
        raise ValueError(f"no workload is named {', '.join(sorted(unknown))}")


def _require_types(path: Path, entry: dict[str, Any]) -> None:
    for key in ("operation", "seq_len", "q_heads", "head_size"):
        if key not in entry:
            raise ValueError(f"{path}: {key} is missing")
    for key, value in entry.items():
        if key not in _TYPES:
            continue
        item, *is_list = get_args(_TYPES[key]) or [_TYPES[key]]
        items = value if is_list and isinstance(value, list) else [value]
        if bool(is_list) != isinstance(value, list) or any(type(x) is not item for x in items):
            needed = ("a list in which each is " if is_list else "") + _WORDS[item]
            raise ValueError(f"{path}: {key} is {json.dumps(value)}; it needs to be {needed}")


def _require_values(path: Path, entry: dict[str, Any]) -> None:
    for key, choices in _CHOICES.items():
        given = entry.get(key, [])
        for value in given if isinstance(given, list) else [given]:
            if value not in choices:
                raise ValueError(
                    f'{path}: {key} is "{value}"; it needs to be one of {", ".join(choices)}'
                )
    for key, needed in _NEEDS.items():
        if entry.get(key) and entry[key] != ["plain"] and not entry.get(needed):
            raise ValueError(f"{path}: {key} needs {needed}")
    takes_qkv = entry["operation"] in ("apply_rope", "rope_and_cache")
    if entry.get("projection") and not (takes_qkv and entry.get("layout") == "packed"):
        raise ValueError(f"{path}: projection needs a packed apply_rope or rope_and_cache")


def _has_storage_here(entry: dict[str, Any]) -> bool:
    is_nhd_write = entry.get("cache") == "nhd" and entry["operation"] != "gather_kv_cache"
    has_one_width = entry.get("value_size", entry["head_size"]) == entry["head_size"]
    format = entry.get("format", "none")
    return format == "none" or (format in FORMATS and is_nhd_write and has_one_width)


def _why_not(entry: dict[str, Any]) -> str:
    unknown = set(entry) - _UNUSED - {known.name for known in fields(Case)}
    reasons = [
        reason for key, reason in _ONLY_IN_CPP.items() if entry.get(key, "none") not in (0, "none")
    ]
    if entry["operation"] in ("shift_keys", "copy_pages", "apply_hadamard", "sum_squares"):
        reasons.append("no rival here has this call")
    elif not _has_storage_here(entry):
        reasons.append("only the C++ suite has this use of its format")
    if entry["operation"] == "apply_rope_backward":
        reasons.append("perf.training compares backward passes")
    if entry.get("batched"):
        reasons.append("the tokens here are flat, and perf.training compares batches")
    return "; ".join(reasons + [f"the field {key} is not known here" for key in sorted(unknown)])


def _rows(entry: dict[str, Any]) -> Iterator[Case]:
    given: dict[str, Any] = {
        "batch": (1,),
        "kv_heads": entry["q_heads"],
        "value_size": entry["head_size"],
        "rotary_dim": entry["head_size"],
    } | {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in entry.items()
        if key not in _UNUSED
    }
    given["norm_variant"] = tuple(x for x in given.get("norm_variant", ()) if x != "plain")
    if {"across_heads", "layer_norm"} & set(given["norm_variant"]):
        given.setdefault("norm_weights", "per_head")
    for batch, seq_len in itertools.product(given.pop("batch"), given.pop("seq_len")):
        case = Case(batch=batch, seq_len=seq_len, **given)
        yield case
        # Some fused kernels store k and some do not. Each needs a row of equal work.
        if case.is_fused and case.yardstick != "plain_copy" and not case.projection:
            yield replace(case, store_k=not case.store_k)
