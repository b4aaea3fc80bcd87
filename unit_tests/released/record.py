"""Writes data/1.1.0 with the installed ropewalk, which has to be that release's own wheel.

    git worktree add ../ropewalk-1.1.0 168b6fc && pip install ../ropewalk-1.1.0
    python unit_tests/released/record.py

Run it to add a record. One that exists must never change, and nor must those of earlier releases.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import ropewalk as rw
import torch
from caches import gathered, written
from groups import ADDED_CACHES
from operands import Operands, digest
from pickles import facts_of, logits_of, make_patched_model, make_ropes, rotated_by

RELEASE = "1.1.0"
DATA = Path(__file__).parent / "data"


def main() -> None:
    if rw.__version__ != RELEASE:
        raise SystemExit(f"ropewalk {rw.__version__} is installed; the records are {RELEASE}'s")
    operands, folder = Operands(), DATA / RELEASE
    stored = {name: written(cache, operands) for name, cache in ADDED_CACHES.items()}
    gathers = {
        name: digest(*gathered(cache, stored[name], operands))
        for name, cache in ADDED_CACHES.items()
    }
    ropes, model = make_ropes(), make_patched_model()
    results = {name: rotated_by(name, rope, operands) for name, rope in ropes.items()}
    results["model"] = logits_of(model, operands)

    folder.mkdir(exist_ok=True)
    for file, tensors in (("caches.npz", stored), ("results.npz", results)):
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        np.savez_compressed(folder / file, allow_pickle=False, **arrays)
    (folder / "digests.json").write_text(json.dumps({"gathers": gathers}, indent=1) + "\n")
    with_facts = {name: (rope, facts_of(rope)) for name, rope in ropes.items()}
    (folder / "ropes.pickle").write_bytes(pickle.dumps(with_facts))
    torch.save(model, folder / "patched_model.pt")


if __name__ == "__main__":
    main()
