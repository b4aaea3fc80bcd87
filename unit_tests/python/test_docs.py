import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# Each step of training would otherwise return its gradients' pages and fault them in again.
KEEPS_MEMORY = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**34}:glibc.malloc.hugetlb=1"


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_are_from_the_examples_and_links_lead_somewhere(page):
    examples = "".join("".join(path.read_text().split()) for path in ROOT.glob("examples/*.*"))
    for snippet in re.findall(r"```(?:cpp|python)\n(.*?)```", page.read_text(), re.DOTALL):
        assert "".join(snippet.split()) in examples, snippet
    for target, anchor in re.findall(r"\]\(([^#):]*)#?([^):]*)\)", prose_of(page)):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), anchor


@pytest.mark.parametrize("example", ["tour.py", "tutorial.py", "training.py", "fine_tune.py"])
def test_a_python_example_runs(example):
    environment = {"GLIBC_TUNABLES": KEEPS_MEMORY} | dict(os.environ)
    subprocess.run([sys.executable, example], cwd=ROOT / "examples", env=environment, check=True)
