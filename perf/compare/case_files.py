"""Reads the cases that the C++ suite times, and chooses among them."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from .case_fields import OF_A_CASE, OF_A_FILE, Fields, checked
from .case_rules import require_legal
from .cases import Case
from .formats import FORMATS

FILES = sorted(Path(__file__).parent.parent.glob("cases/*.json"))

_STEPS_IN_CPP = ("norm_sums", "v_out", "unrotated_q", "hadamard", "value_hadamard", "q_format")


@dataclass
class Selection:
    cases: list[Case] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # The reason, by name.


def select(files: Iterable[Path], workloads: list[str], tokens: list[int], regex: str) -> Selection:
    """An empty list of workloads or token counts takes them all."""
    pattern, cases, skipped = re.compile(regex), dict[str, Case](), {}
    for listed in read(files, workloads):
        if reason := _why_not(listed):
            if pattern.search(name := f"{listed.workload}/{listed.name}"):
                skipped[name] = reason
            continue
        for case in rows_of(listed):
            if pattern.search(case.title) and case.tokens in (tokens or [case.tokens]):
                # Tokens are flat, so 4 x 64 repeats 1 x 256.
                first = cases.setdefault(case.title, case)
                if replace(first, batch=case.batch, seq_len=case.seq_len) != case:
                    raise ValueError(f"two cases are called {case.title}; give each its own name")
    order = list(dict.fromkeys(case.family for case in cases.values()))
    ordered = sorted(cases.values(), key=lambda c: (c.workload, order.index(c.family), c.tokens))
    return Selection(ordered, skipped)


def read(files: Iterable[Path], workloads: list[str]) -> list[Case]:
    cases = [case for path in files for case in _read_file(path)]
    if unknown := set(workloads) - {case.workload for case in cases}:
        raise ValueError(f"no workload is named {', '.join(sorted(unknown))}")
    return [case for case in cases if case.workload in (workloads or [case.workload])]


def rows_of(case: Case) -> Iterator[Case]:
    yield case
    # Some fused kernels store k and some do not. Each needs a row of equal work.
    if case.is_fused and case.yardstick != "plain_copy" and not case.projection:
        yield replace(case, store_k=not case.store_k)


def _read_file(path: Path) -> list[Case]:
    place = str(path)
    usual: dict[object, Case] = {}
    quick: dict[object, Case] = {}
    try:
        content = checked(json.loads(path.read_bytes()), OF_A_FILE, "workload", "cases")
        if content["workload"][0] in "+-":
            raise ValueError("workload cannot start with + or -")
        if not content["cases"]:
            raise ValueError("cases is empty")
        place = f"{path}, defaults"
        defaults = checked(content.get("defaults", {}), OF_A_CASE)
        for number, entry in enumerate(content["cases"], start=1):
            place = f"{path}, case {number}"
            given = {"batch": [1]} | defaults | checked(entry, OF_A_CASE)
            checked(given, OF_A_CASE, "operation", "seq_len", "q_heads", "head_size")
            sizes = [given.pop(key) for key in ("batch", "seq_len")]
            if not all(sizes):
                raise ValueError("batch and seq_len need at least one number each")
            quick_sizes = [given.pop("quick_batch", sizes[0]), given.pop("quick_seq_len", sizes[1])]
            shape = _with_defaults(content["workload"], given)
            _add_sizes(usual, shape, sizes)
            _add_sizes(quick, shape, quick_sizes)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    return list(usual.values())


def _with_defaults(workload: str, given: Fields) -> Case:
    variants = given.get("norm_variant", [])
    variants = [x for x in ([variants] if isinstance(variants, str) else variants) if x != "plain"]
    fields: Fields = {
        "kv_heads": given["q_heads"],
        "value_size": given["head_size"],
        "rotary_dim": given["head_size"],
        "norm_weights": "per_head" if {"across_heads", "layer_norm"} & set(variants) else "shared",
    }
    for key, value in (given | {"norm_variant": variants}).items():
        fields[key] = tuple(value) if isinstance(value, list) else value
    return Case(workload, batch=1, seq_len=1, **fields)


def _add_sizes(cases: dict[object, Case], shape: Case, sizes: list[list[int]]) -> None:
    for batch, seq_len in itertools.product(*sizes):
        case = replace(shape, batch=batch, seq_len=seq_len)
        require_legal(case)
        widths = (case.q_heads, case.head_size, case.rotary_dim, case.pairing, case.dtype)
        name = (case.name, batch, seq_len, case.slots == "lockstep_decode", *widths)
        if name in cases:
            raise ValueError(f"{case.title} comes twice; give each case a name of its own")
        cases[name] = case


def _has_storage_here(case: Case) -> bool:
    is_nhd_write = case.cache == "nhd" and case.operation != "gather_kv_cache"
    has_one_width = case.value_size == case.head_size
    return case.format == "none" or (case.format in FORMATS and is_nhd_write and has_one_width)


def _why_not(case: Case) -> str:
    has_no_rival = case.operation in ("shift_keys", "copy_pages", "apply_hadamard", "sum_squares")
    reasons = {
        "it times the host's cost of a call from C++": case.times_the_host,
        "it needs Kokkos Kernels": case.with_blas,
        **{
            f"only the C++ suite has {key}": getattr(case, key) not in (0, "none")
            for key in _STEPS_IN_CPP
        },
        "no rival here has this call": has_no_rival,
        "only the C++ suite has this use of its format": not _has_storage_here(case),
        "perf.training compares backward passes": case.operation == "apply_rope_backward",
        "the tokens here are flat, and perf.training compares batches": case.batched,
    }
    return "; ".join(reason for reason, applies in reasons.items() if applies)
