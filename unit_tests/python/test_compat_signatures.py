"""Holds ropewalk.compat to the signatures of the engines that are installed.

Their source is read and not imported, since importing most of them needs a GPU.
"""

import ast
import importlib.util
import inspect
import re
from inspect import Parameter
from pathlib import Path

import pytest
from ropewalk.compat import colossalai, flashinfer, sglang, vllm

ORIGINALS = {
    "vllm/_custom_ops.py": vllm,
    "sglang/kernels/ops/attention/concat_mla.py": sglang,
    "sgl_kernel/elementwise.py": sglang,
    "flashinfer/rope.py": flashinfer,
    "colossalai/kernel/extensions/pybind/inference/inference.cpp": colossalai,
}
DROPPED_BY_THE_ENGINE = {"batched_rotary_embedding"}


def source_of(file):
    package, _, inside = file.partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        pytest.skip(f"{package} is not installed")
    return (Path(spec.origin).parent / inside).read_text(encoding="utf-8")


def python_parameters(source, name):
    """Those of an empty function with the same arguments, less their annotations."""
    [definition] = (
        node
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and node.name == name
    )
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return parameters_of(eval(f"lambda {ast.unparse(definition.args)}: None"))


def cpp_parameters(source, name):
    [declared] = re.findall(rf"void {name}\((.*?)\);", re.sub("//.*", "", source), re.DOTALL)
    return [Parameter(x.split()[-1], Parameter.POSITIONAL_OR_KEYWORD) for x in declared.split(",")]


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [parameter.replace(annotation=Parameter.empty) for parameter in parameters]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (file, name)
        for file, module in ORIGINALS.items()
        for name in module.__all__
        if name not in DROPPED_BY_THE_ENGINE
    ],
)
def test_every_call_of_the_original_binds_in_the_same_way(file, name):
    read = cpp_parameters if file.endswith(".cpp") else python_parameters
    theirs, ours = read(source_of(file), name), parameters_of(getattr(ORIGINALS[file], name))
    shared, added = ours[: len(theirs)], ours[len(theirs) :]

    assert [(p.name, p.kind) for p in shared] == [(p.name, p.kind) for p in theirs]
    for our, their in zip(shared, theirs, strict=True):
        assert their.default is Parameter.empty or our.default == their.default, our.name
    assert all(parameter.default is not Parameter.empty for parameter in added)
