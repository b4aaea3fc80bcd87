"""What Spack's users count on, as far as it shows without Spack."""

import ast
import re
from pathlib import Path

RECIPE = Path(__file__).parents[2] / "cmake/spack_repo/ropewalk/packages/ropewalk/package.py"
RELEASED = {
    "1.0.0": "b7417b897f252ce263d8dc588c3c7abd728916a5",
    "1.1.0": "d8a0673a7c435a4fe65e53b93c72dd1efa15ce34",
    "2.0.0": "0ca0a762a422a97b91b7e421f168b97428fba2d3",
}


def test_a_released_version_has_not_moved() -> None:
    versions = re.findall(r'version\("([\d.]+)", commit="(\w+)"\)', RECIPE.read_text())
    assert RELEASED.items() <= set(versions)


def test_the_recipe_is_python_3_6() -> None:
    for node in ast.walk(ast.parse(RECIPE.read_text(), feature_version=(3, 6))):
        if isinstance(node, ast.FunctionDef):
            hints = [node.returns, *(argument.annotation for argument in node.args.args)]
            for hint in filter(None, hints):
                assert not re.search(r"\b(list|dict|set|tuple)\[|\|", ast.unparse(hint))
