"""Python's side of the module is made from the compiled side."""

import ast
from pathlib import Path

import pytest
from nanobind import stubgen
from ropewalk import _groups, _native

SOURCE = Path(__file__).parents[2] / "src/python"


def outline(path):
    """Names and counts of parameters, since nanobind's releases spell types differently."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    functions = [x for x in nodes if isinstance(x, ast.FunctionDef)]
    return (
        sorted((x.name, len(x.args.posonlyargs + x.args.args)) for x in functions),
        {x.name for x in nodes if isinstance(x, ast.ClassDef)},
        {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)},
    )


def test_the_stub_is_that_of_the_module(tmp_path):
    patterns, fresh = SOURCE / "stub_patterns.txt", tmp_path / "fresh.pyi"
    stubgen.main(["-q", "-m", "ropewalk._native", "-p", str(patterns), "-o", str(fresh)])
    assert outline(SOURCE / "ropewalk/_native.pyi") == outline(fresh), "see the stub's first lines"


@pytest.mark.parametrize("group", _native.groups())
def test_a_keyword_sets_its_own_field_alone(group):
    make, fields = _groups._from_keywords(group), _native.groups()[group]
    seen = {make()}
    for place, (_, name) in enumerate(fields):
        for keyword in _groups._keywords(name):
            flat = make(**{keyword: 1})
            assert [i for i, value in enumerate(flat) if value] == [place]
            assert len(flat) == len(fields) and flat not in seen
            seen.add(flat)
