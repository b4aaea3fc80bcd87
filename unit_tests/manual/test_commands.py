"""Runs each command that the manual shows, at a small size. BUILD_DIR is that of `./run test`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = os.environ.get("BUILD_DIR", "build")

NOT_RUN = {
    r"perf\.decode_step|perf\.host_cost|--workload host|pip install .*vllm": "it needs a GPU",
    r"^spack ": "Spack builds Kokkos and CUDA's tools, which takes longer than CI has",
    r"BUILD_DIR=build-(sycl|hip|arm)": "it needs a Kokkos and a compiler that CI lacks",
    r"^tools/move_to_newest": "it changes the checkout",
    r"^\./run test$": "CI's test step runs it",
    r"^pip install \.$|pip wheel": "CI's python step runs it",
    r"^hf download|ropewalk_llama": "test_llama.py runs the example",
}

SUBSTITUTIONS = {
    r"-DKokkos_ROOT=\S+": "$CMAKE_ARGS",
    r"^Kokkos_ROOT=\S+ ": "",
    r"\bFILE\b": "perf/cases/partial_rope.json",
    r"/path/to/prefix|(?<=--save-path )results": '"$SCRATCH"',
    r"^build/": f"{BUILD}/",
    r"^pip install \. && ": "",
    r"--parallel$": '--parallel "$(nproc)"',
    r" --(seq-len|batch-size) \d+": "",
    r"^\./run bench .+": r"\g<0> --batch-size 1 --seq-len 3 --samples 1 --max-sets 2",
    r"^python -m perf\.compare.* --filter .*": r"\g<0> --tokens 16 --providers ropewalk",
    r"^python -m perf\.compare(?!.*--filter).*": r"\g<0> --filter /rope[/:] --tokens 1",
    r"^python -m perf\.compare.*": r'\g<0> --samples 1 --max-sets 2 --save-path "$SCRATCH"',
    r"^python -m perf\.training.*": r"\g<0> --batch-size 2 --seq-len 3 --heads 2 --layers 1"
    " --vocab-size 99 --samples 1",
}


def commands_of(page):
    text = page.read_text().replace("\\\n", "")
    for block, span in re.findall(r"```sh\n(.*?)```|`((?:\./run|python -m) [^`]+)`", text, re.S):
        for line in block.splitlines() or [span]:
            yield " ".join(line.split(" # ")[0].split())


def made_small(command):
    for pattern, replacement in SUBSTITUTIONS.items():
        command = re.sub(pattern, replacement, command).strip()
    return command


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "perf/cases/README.md"]
COMMANDS = dict.fromkeys(made_small(command) for page in PAGES for command in commands_of(page))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_the_manual_succeeds(command, tmp_path):
    for pattern, reason in NOT_RUN.items():
        if re.search(pattern, command):
            pytest.skip(f"{command}: {reason}")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "SCRATCH": str(tmp_path)}
    assert subprocess.run(["bash", "-c", command], cwd=ROOT, env=environment).returncode == 0
