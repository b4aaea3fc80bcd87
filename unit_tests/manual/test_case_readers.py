"""Holds the two readers of case files to each other. BUILD_DIR is that of `./run test`."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from perf.compare import case_files
from perf.compare.case_fields import OF_A_CASE

PROGRAM = Path(os.environ.get("BUILD_DIR", "build")) / "perf/ropewalk_perf"
NUMBERS = [-1, 0, 1, 2, 3, 7, 16, 64, 128, 512, 2048, 8192, 2**17, 1.5]
FILES = [json.loads(path.read_text()) for path in case_files.FILES]
CASES = [content.get("defaults", {}) | case for content in FILES for case in content["cases"]]
PLAIN = {"operation": "apply_rope", "q_heads": 2, "head_size": 64, "seq_len": [3]}


def values_to_try(key):
    needed = OF_A_CASE[key].needed
    values = [True, False] if "true" in needed else NUMBERS
    if "one of" in needed:
        values = [*needed.partition("one of ")[2].split(", "), "other"]
    if "a word" in needed:
        values = ["a-b", "a b", "é", ""]
    return [[], [16, 16], *([x] for x in values)] if "a list" in needed else values


def is_refused_by_both(path, content):
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    # No workload has this name, so the program ends as soon as it has read the file.
    done = subprocess.run(
        [PROGRAM, "--cases", path, "--workload", "?"], capture_output=True, text=True
    )
    is_refused = "--workload: '?'" not in done.stderr
    if is_refused:
        with pytest.raises(ValueError, match=path.name):
            case_files.read([path], [])
            print(content, done.stderr)
    else:
        assert case_files.read([path], []), content
    return is_refused


def test_changed_fields_are_refused_by_both_or_by_neither(tmp_path):
    draw, refused = random.Random(0), []
    for _ in range(int(os.environ.get("ROPEWALK_RANDOM_SEEDS", 1000))):
        keys = draw.sample(sorted(OF_A_CASE), draw.randint(1, 2))
        case = draw.choice(CASES) | {key: draw.choice(values_to_try(key)) for key in keys}
        refused.append(
            is_refused_by_both(tmp_path / "mine.json", {"workload": "a", "cases": [case]})
        )
    assert 0.2 < sum(refused) / len(refused) < 0.8


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        [],
        {"cases": [PLAIN]},
        {"workload": "-a", "cases": [PLAIN]},
        {"workload": "a", "cases": []},
        {"workload": "a", "cases": [1]},
        {"workload": "a", "cases": [PLAIN, PLAIN]},
        {"workload": "a", "cases": [PLAIN | {"heads": 2}]},
        {"workload": "a", "cases": [PLAIN], "default": {}},
        {"workload": "a", "cases": [PLAIN], "defaults": {"q_heads": 0}},
        {"workload": "a", "cases": [{"operation": "apply_rope"}]},
    ],
)
def test_a_bad_file_is_refused_by_both(tmp_path, content):
    assert is_refused_by_both(tmp_path / "mine.json", content)


def test_a_byte_order_mark_is_read_by_both(tmp_path):
    text = json.dumps({"workload": "a", "cases": [PLAIN]})
    assert not is_refused_by_both(tmp_path / "mine.json", text.encode("utf-8-sig"))
