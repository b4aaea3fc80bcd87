"""A private name that PyTorch renames costs one feature, and gives a clear error there."""

import subprocess
import sys

# PyTorch itself needs the names, so they are hidden from ropewalk alone.
PROGRAM = """
import pkgutil, pytest, torch
from torch.fx.experimental.proxy_tensor import make_fx

def resolve_name(name, resolve=pkgutil.resolve_name):
    return resolve(name + "_renamed" if any(part in name for part in {hidden}) else name)

pkgutil.resolve_name = resolve_name
import ropewalk as rw

rope = rw.Rope([torch.pi / 2])
def rotate(q):
    rope.apply(torch.tensor([1]), q)
    return q

def expect_rotation(function):
    torch.testing.assert_close(function(torch.tensor([[[1.0, 0.0]]])), torch.tensor([[[0.0, 1.0]]]))

expect_rotation(rotate)
"""


def run(hidden, more):
    subprocess.run([sys.executable, "-c", PROGRAM.format(hidden=hidden) + more], check=True)


def test_without_the_names_that_tell_a_tracer_it_still_records_the_call():
    hidden = ["_is_tracing", "_len_torch", "DisableTorch", "is_fake", "_current_level"]
    run(hidden, "expect_rotation(make_fx(rotate)(torch.ones(1, 1, 2)))")


def test_without_the_compilers_names_only_compiling_is_refused():
    run(
        ["get_base", "FunctionalTensorMode"],
        "with pytest.raises(Exception, match='torch.compile or torch.export needs torch._'):\n"
        "    torch.compile(rotate, backend='aot_eager', fullgraph=True)(torch.ones(1, 1, 2))",
    )
