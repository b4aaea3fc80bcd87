"""Today's library against what release 1.0.0 stored and computed; record.py wrote the data."""

import json

import numpy as np
import pytest
import ropewalk as rw
import torch
from caches import CACHES, gathered, written
from norms import NORMS, normalised
from operands import ELEMENTS, Operands, digest
from record import DATA
from rotations import ROTATIONS

DIGESTS = json.loads((DATA / "digests.json").read_text())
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


@pytest.mark.parametrize("name", DIGESTS["gathers"])
def test_a_stored_cache_gives_the_same_values(name: str, operands: Operands) -> None:
    stored = recorded("caches.npz", name).to(operands.device)
    assert digest(*gathered(CACHES[name], stored, operands)) == DIGESTS["gathers"][name]


@pytest.mark.parametrize("name", CACHES)
def test_a_write_gives_the_stored_bytes(name: str, operands: Operands) -> None:
    torch.testing.assert_close(written(CACHES[name], operands).cpu(), recorded("caches.npz", name))


@pytest.mark.parametrize("name", ROTATIONS | DIGESTS["rotations"])
def test_a_rotation_keeps_its_bits(name: str, operands: Operands) -> None:
    assert digest(*ROTATIONS[name](operands)) == DIGESTS["rotations"][name]


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_stays_within_its_bound(name: str, element: str, operands: Operands) -> None:
    # The bound holds before rounding, so the result lies between the two rounded limits.
    unrounded = recorded("norms.npz", name).double()
    margin = NORM_BOUND * unrounded.abs()
    low, high = ((unrounded + step).to(ELEMENTS[element]) for step in (-margin, margin))
    found = normalised(NORMS[name], ELEMENTS[element], operands).cpu()
    torch.testing.assert_close(found, found.clamp(low, high), rtol=0, atol=0)
