"""The comparison's reader of case files, and what it makes of their fields."""

import argparse
import json
import re
from dataclasses import replace
from functools import partial

import pytest

from perf.compare import case_fields, case_files, providers, report, save_path
from perf.compare.inputs import Inputs
from perf.compare.projection import Kernel, Projection, seconds_after
from perf.compare.providers import formula
from perf.compare.reference import Reference, WrongResult
from perf.compare.results import Results, Row
from perf.compare.timing import Timing

CASE = {"operation": "apply_rope", "q_heads": 32, "head_size": 128, "seq_len": [16]}


def selection(folder, **changes):
    path = folder / "mine.json"
    path.write_text(json.dumps({"workload": "mine", "cases": [CASE | changes]}))
    return case_files.select([path], [], [], "")


def select(folder, **changes):
    return selection(folder, **changes).cases


def test_a_file_gives_its_case(tmp_path):
    assert [case.title for case in select(tmp_path)] == ["mine/H32/D128/T16"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("q_heads", "32"),
        ("q_heads", True),
        ("head_size", 128.0),
        ("head_size", [128]),
        ("norm", "false"),
        ("seq_len", 16),
        ("sections", [1.5]),
        ("dtype", None),
    ],
)
def test_a_field_of_the_wrong_type_is_named(tmp_path, key, value):
    with pytest.raises(ValueError, match=f"mine.json, case 1: {key} is"):
        select(tmp_path, **{key: value})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"norm": True, "norm_variant": ["layer_norm", "other"]}, "each is one of plain"),
        ({"positions": "mesh"}, 'positions is "mesh"'),
        ({"norm_variant": "across_heads"}, "norm_variant needs norm"),
        ({"projection": 64}, "projection needs a packed"),
    ],
)
def test_a_bad_value_is_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        select(tmp_path, **changes)


def test_every_documented_field_is_known():
    manual = (case_files.FILES[0].parent / "README.md").read_text()
    tables = re.findall(r"^\| field .*?\n\n", manual, re.M | re.S)
    documented = {
        name
        for table in tables
        for cell in re.findall(r"^\|(.*?)\|", table, re.M)
        for name in re.findall(r"`(\w+)`", cell)
    }
    assert documented == set(case_fields.OF_A_CASE)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"batched": True, "batch_gap": 2}, "flat"),
        ({"operation": "apply_rope_backward"}, "backward"),
        ({"operation": "write_kv_cache", "cache": "hnd", "format": "nvfp4"}, "format"),
    ],
)
def test_a_case_that_cannot_run_is_skipped_with_its_reason(tmp_path, changes, reason):
    chosen = selection(tmp_path, **changes)
    assert chosen.cases == []
    assert reason in chosen.skipped["mine/"]


COMBINED = [
    case
    for case in case_files.select(case_files.FILES, ["models"], [16], "").cases
    if case.group == "combined"
]


@pytest.mark.parametrize("case", COMBINED, ids=lambda case: case.name)
def test_ropewalk_and_the_plain_formula_match_the_reference(case):
    inputs = Inputs(replace(case, seq_len=5), sets=1)
    reference = Reference(inputs)
    for form in [*providers.forms_of("ropewalk", inputs).values(), formula.form(inputs, partial)]:
        reference.check(form)
    with pytest.raises(WrongResult):
        reference.check(lambda tokens: lambda: None)


def test_a_peer_with_only_the_plain_norm_takes_no_other(tmp_path):
    (case,) = select(tmp_path, norm=True, norm_variant="after_rotation")
    with pytest.raises(providers.Unsupported, match="norm_variant"):
        providers.forms_of("eager", Inputs(case, sets=1))


def test_each_timed_call_follows_a_projection_of_its_own_set(tmp_path):
    (case,) = select(tmp_path, layout="packed", q_heads=2, projection=8)
    inputs, seen = Inputs(case, sets=2), []

    def call(tokens):
        seen.append(bool(tokens.packed.any()))
        tokens.packed.zero_()

    for tokens in inputs.sets:
        tokens.packed.zero_()
    Projection(inputs).measure_after([partial(call, tokens) for tokens in inputs.sets], samples=3)
    assert seen == [True] * 4


def test_a_call_is_timed_from_its_projections_end():
    chain = [
        Kernel(0, 1, "fill"),
        Kernel(1, 100, "gemm"),
        Kernel(101, 105, "a"),
        Kernel(106, 110, "b"),
    ]
    overlapped = [Kernel(111, 200, "gemm"), Kernel(190, 203, "a")]
    assert seconds_after({"fill", "gemm"}, overlapped + chain) == pytest.approx([10e-6, 3e-6])


def test_torch_compile_is_the_rival_only_where_there_is_no_other():
    def row(name, **times):
        timings = {provider: {"": Timing(us, us, us)} for provider, us in times.items()}
        return Row(name, 16, False, Timing(1, 1, 1), timings=timings)

    rows = [row("alone", ropewalk=4, compile=2), row("beside", ropewalk=4, compile=2, sglang=8)]
    assert [x.lead() for x in rows] == [(0.5, "compile"), (2, "sglang")]
    assert "whose rival is torch.compile: 1 of 1" in report.as_markdown(Results({}, rows))


def test_saved_results_are_replaced_only_on_request(tmp_path, capsys):
    parser, folder = argparse.ArgumentParser(), tmp_path / "new"
    save_path.add_reuse_options(parser)

    def prepare(*flags):
        options = parser.parse_args(flags, argparse.Namespace(save_path=folder))
        save_path.prepare_folder(parser, options, "results.json")

    prepare()
    (folder / "results.json").write_text("kept")
    with pytest.raises(SystemExit):
        prepare()
    assert "results.json exists" in capsys.readouterr().err
    prepare("--resume")
    prepare("--overwrite")
    assert (folder / "results.json").read_text() == "kept"
