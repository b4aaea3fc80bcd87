"""The comparison's reader of case files."""

import json

import pytest

from perf.compare import case_files

CASE = {"operation": "apply_rope", "q_heads": 32, "head_size": 128, "seq_len": [16]}


def select(folder, **changes):
    path = folder / "mine.json"
    path.write_text(json.dumps({"workload": "mine", "cases": [CASE | changes]}))
    return case_files.select([path], [], [], "").cases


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
    with pytest.raises(ValueError, match=f"mine.json: {key} is"):
        select(tmp_path, **{key: value})
