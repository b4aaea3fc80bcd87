import copy
import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ropewalk as rw
import torch
from expected import LLAMA, rotated, table
from torch.testing import assert_close


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_rotates_slices_of_packed_qkv_in_place(device, dtype):
    qkv = torch.randn(5, 8, 32, dtype=dtype)
    before, positions = qkv.clone(), torch.tensor([0, 3, 9, 2, 7])
    rw.Rope.from_config(LLAMA).apply(positions, qkv[:, :4], qkv[:, 4:6])
    assert_close(qkv[:, :6], rotated(before[:, :6], table(10, 32)[positions]))
    assert torch.equal(qkv[:, 6:], before[:, 6:])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_numpy_arrays_with_any_strides(dtype):
    storage = np.random.default_rng(0).normal(size=(64, 2, 3)).astype(dtype)
    q, positions = storage.T[::-1, :, ::2], np.array([4, 1, 8], dtype=np.int32)
    expected = rotated(torch.tensor(q.copy()), table(9, 32)[positions])
    positions.flags.writeable = False
    rw.Rope.from_config(LLAMA).apply(positions, q)
    np.testing.assert_allclose(q, expected, atol=2e-3 if dtype is np.float16 else 1e-6)


def test_a_config_may_be_a_file_a_folder_or_a_dict(tmp_path):
    config = {**LLAMA, "rope_theta": np.float32(100), "dtype": torch.bfloat16, "limit": math.inf}
    (tmp_path / "config.json").write_text(json.dumps({**LLAMA, "rope_theta": 100}), "utf-16")
    for source in (config, tmp_path, str(tmp_path / "config.json")):
        assert rw.Rope.from_config(source).frequencies == tuple(rw.make_frequencies(32, 100))


def test_a_config_gives_its_length_and_takes_adapters():
    rope = rw.Rope.from_config({**LLAMA, "max_position_embeddings": 10}, linear_factors=[2, 1])
    assert rope.max_positions == 10
    assert rope.row_offsets(10) == [0, 20]


def test_a_rope_can_be_copied_and_pickled():
    rope = rw.Rope([0.5, 0.25], magnitude=2, pairing="interleaved")
    for clone in (copy.deepcopy(rope), pickle.loads(pickle.dumps(rope))):
        q = torch.tensor([[[1.0, 0, 0, 0]]])
        clone.apply(torch.tensor([2]), q)
        assert_close(q.flatten(), torch.tensor([2 * math.cos(1), 2 * math.sin(1), 0, 0]))


def test_adapters_by_index_and_by_row_offset(device):
    rope = rw.Rope(rw.make_frequencies(16), linear_factors=[1, 4])
    q, positions, adapters = torch.randn(2, 3, 16), torch.tensor([8, 8]), torch.tensor([1, 0])
    stacked, offsets = torch.tensor(rope.table(10)), torch.tensor(rope.row_offsets(10))[adapters]
    for angles in (
        rope.angles(positions, adapters=adapters),
        rw.table_angles(stacked, positions, row_offsets=offsets),
    ):
        out = torch.empty_like(q)
        rw.apply_rope(q, None, angles, q_out=out)
        assert_close(out, rotated(q, table(9, 16)[[2, 8]]))


def test_ragged_positions(device):
    q = torch.randn(4, 1, 32)
    expected = rotated(q, table(9, 32)[[5, 0, 1, 2]])
    rw.Rope.from_config(LLAMA).apply(
        rw.RaggedPositions(torch.tensor([0, 1, 4]), torch.tensor([5, 0])), q
    )
    assert_close(q, expected)


def test_reference_files(device):
    paths = list(Path(__file__).parents[1].glob("config/expected/*.json"))
    assert paths
    for path in paths:
        model = json.loads(path.read_text())
        rope = rw.Rope.from_config(model["config"], model.get("layer_type"), model.get("seq_len"))
        q = torch.tensor(model["input"]).repeat(6, 1, 1)
        rope.apply(torch.tensor(model["positions"]), q)
        assert_close(q[:, 0], torch.tensor(model["output"]), atol=model["tolerance"], rtol=0)


@pytest.mark.parametrize("prelude", ["", "import sys; sys.modules['torch'] = None\n"])
def test_starts_and_stops_quietly_with_or_without_pytorch(prelude):
    program = (
        "import numpy as np, ropewalk\nropewalk.Rope([1.0]).apply(np.arange(2), np.ones((2, 1, 2)))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-c", prelude + program], capture_output=True, text=True, env=environment
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_last_axis_may_have_no_pairs():
    config = {**LLAMA, "rope_scaling": {"mrope_section": [8, 8, 0]}}
    q = torch.randn(1, 1, 32)
    expected = rotated(q, table(3, 32)[[2]])
    rw.Rope.from_config(config).apply(torch.tensor([[2], [2], [9]]), q)
    assert_close(q, expected)


def test_calls_that_come_too_late_or_from_another_process_are_refused():
    angles = pickle.dumps(rw.Rope([0.125]).angles(np.arange(1)))
    program = f"""
import atexit, pickle, numpy as np
atexit.register(lambda: ropewalk.Rope([1.0]).apply(np.arange(1), np.ones((1, 1, 2))))
import ropewalk
ropewalk.Rope([0.5])
ropewalk.apply_rope(np.ones((1, 1, 2)), None, pickle.loads({angles!r}))
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "from another process" in errors
    assert "it has stopped" in errors
