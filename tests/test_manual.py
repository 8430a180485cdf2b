"""The code in the README, the manual, the docstrings and the examples runs."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thalweg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def run(script, folder):
    environment = {**os.environ, "MPLBACKEND": "agg"}
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    run("page.py", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    output = run(example, tmp_path)
    assert output and "success: False" not in output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", sorted(set(thalweg.__all__) - {"Kernel"}))
def test_a_docstrings_example_holds(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(
        getattr(thalweg, name), globs={**vars(thalweg), "thalweg": thalweg, "np": np}
    ):
        runner.run(test)
    assert runner.failures == 0


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, thalweg; thalweg.search(lambda x: x[0], [(0, 1)]); print(*sys.modules)"
    loaded = {
        name.split(".")[0]
        for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert not loaded & {
        "scipy",
        "torch",
        "jax",
        "paddle",
        "pyopencl",
        "cupy",
        "matplotlib",
        "pandas",
        "tqdm",
    }
