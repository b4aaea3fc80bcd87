"""Writes data/ with the installed ropewalk, which has to be the release's own wheel.

    git worktree add ../ropewalk-1.0.0 b7417b8 && pip install ../ropewalk-1.0.0
    python unit_tests/released/record.py

Run it to add a call. A record that exists must never change.
"""

import json
from pathlib import Path

import numpy as np
import ropewalk as rw
import torch
from caches import CACHES, gathered, written
from norms import NORMS, normalised
from operands import Operands, digest
from rotations import ROTATIONS

RELEASE = "1.0.0"
DATA = Path(__file__).parent / "data"


def main() -> None:
    if rw.__version__ != RELEASE:
        raise SystemExit(f"ropewalk {rw.__version__} is installed; the records are {RELEASE}'s")
    operands = Operands()
    stored = {name: written(cache, operands) for name, cache in CACHES.items()}
    norms = {name: normalised(norm, torch.float32, operands) for name, norm in NORMS.items()}
    digests = {
        "gathers": {
            name: digest(*gathered(cache, stored[name], operands)) for name, cache in CACHES.items()
        },
        "rotations": {name: digest(*call(operands)) for name, call in ROTATIONS.items()},
    }
    DATA.mkdir(exist_ok=True)
    for file, tensors in (("caches.npz", stored), ("norms.npz", norms)):
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        np.savez_compressed(DATA / file, allow_pickle=False, **arrays)
    (DATA / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
