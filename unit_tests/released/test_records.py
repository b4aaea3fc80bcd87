"""Today's library against what each release stored and computed; record.py wrote the data."""

import json
import pickle
from collections.abc import Mapping

import numpy as np
import pytest
import ropewalk as rw
import torch
from caches import CACHES, Stored, gathered, written
from groups import ADDED_CACHES
from norms import NORMS, normalised
from operands import ELEMENTS, Operands, digest
from pickles import facts_of, logits_of, make_ropes, rotated_by
from record import DATA
from rotations import ROTATIONS

RELEASES: dict[str, Mapping[str, Stored]] = {"1.0.0": CACHES, "1.1.0": ADDED_CACHES}
DIGESTS = {
    release: json.loads((DATA / release / "digests.json").read_text()) for release in RELEASES
}
STORED = [(release, name) for release in RELEASES for name in DIGESTS[release]["gathers"]]
HAS_GPU = torch.cuda.is_available() and "CUDA" in rw.kokkos_configuration
NORM_BOUND = 32 * torch.finfo(torch.float32).eps

pytestmark = pytest.mark.parametrize(
    "operands",
    [
        pytest.param(Operands(device, layout == "left"), id=f"{device}-{layout}")
        for device in (("cpu", "cuda") if HAS_GPU else ("cpu",))
        for layout in ("right", "left")
    ],
)


def recorded(file: str, name: str) -> torch.Tensor:
    with np.load(DATA / file) as arrays:
        return torch.from_numpy(arrays[name])


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_cache_gives_the_same_values(release: str, name: str, operands: Operands) -> None:
    stored = recorded(f"{release}/caches.npz", name).to(operands.device)
    found = digest(*gathered(RELEASES[release][name], stored, operands))
    assert found == DIGESTS[release]["gathers"][name]


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_write_gives_the_stored_bytes(release: str, name: str, operands: Operands) -> None:
    found = written(RELEASES[release][name], operands).cpu()
    torch.testing.assert_close(found, recorded(f"{release}/caches.npz", name))


@pytest.mark.parametrize("name", ROTATIONS | DIGESTS["1.0.0"]["rotations"])
def test_a_rotation_keeps_its_bits(name: str, operands: Operands) -> None:
    assert digest(*ROTATIONS[name](operands)) == DIGESTS["1.0.0"]["rotations"][name]


@pytest.mark.parametrize("name", make_ropes())
def test_a_pickled_rope_is_whole(name: str, operands: Operands) -> None:
    rope, facts = pickle.loads((DATA / "1.1.0/ropes.pickle").read_bytes())[name]
    assert facts_of(rope) == facts
    found = rotated_by(name, rope, operands).cpu()
    torch.testing.assert_close(found, recorded("1.1.0/results.npz", name))


def test_a_pickled_model_is_still_patched(operands: Operands) -> None:
    model = torch.load(DATA / "1.1.0/patched_model.pt", weights_only=False)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = logits_of(model, operands).cpu()
    assert any("Rotate" in event.key for event in profile.key_averages())
    expected = recorded("1.1.0/results.npz", "model")
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_stays_within_its_bound(name: str, element: str, operands: Operands) -> None:
    # The bound holds before rounding, so the result lies between the two rounded limits.
    unrounded = recorded("1.0.0/norms.npz", name).double()
    margin = NORM_BOUND * unrounded.abs()
    low, high = ((unrounded + step).to(ELEMENTS[element]) for step in (-margin, margin))
    found = normalised(NORMS[name], ELEMENTS[element], operands).cpu()
    torch.testing.assert_close(found, found.clamp(low, high), rtol=0, atol=0)
