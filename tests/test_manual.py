"""The code in the README, the manual, the docstrings and the examples runs."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import thalweg
from tools.run_manual import BLOCK, DOCS, PICTURE, run_page, run_script

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))

# Each runs after its page's code, and holds the answers to SciPy's, to the truth or to a closed form.
CHECKS = {
    "fitting.md": """
from scipy.optimize import curve_fit
nm = np.array([1, 1e-9, 1e-9, 1])
truth = [2400, 656.28, 0.12, 8000]
best, covariance = curve_fit(line, wavelength * 1e9, signal, truth, np.full(60, 150), absolute_sigma=True)
errors = np.sqrt(np.diag(covariance)) * nm
assert np.all(abs(fit.x - best * nm) < 0.01 * errors)
assert np.allclose(list(fit.stderr.values()), errors, rtol=0.01, atol=0)
assert low < fit.params["width"] < high and np.allclose(place.x, [300, 400], atol=3)
""",
    "likelihoods.md": """
from scipy.stats import CensoredData
shape, _, scale = weibull_min.fit(CensoredData.right_censored(hours, ~failed), floc=0)
assert fit.compiled and np.allclose(fit.x, [shape, scale], rtol=1e-4)
""",
    "odes.md": """
assert fit.compiled and np.all(abs(fit.x - [0.9, 25, 5, 45]) < 3 * np.sqrt(np.diag(fit.covariance)))
""",
    "images.md": """
scores = (maps.params["lifetime"] - lifetime) / maps.stderr["lifetime"]
assert np.isnan(scores).sum() == 3 and 0.9 < np.nanstd(scores) < 1.1
assert row.x.shape == (32, 3) and np.allclose(row.x[:, 1], lifetime[16], rtol=0.25, atol=0)
""",
    # A fine grid's least is 0.0846, with one rib. The best with any other number of them is under 0.12.
    "simulators.md": """
assert result.x["material"] == "aluminium" and result.fun < 0.12 and len(search.result.trials) == 12
assert fit.success and np.all(abs(fit.x - [363, 294, 0.045]) < 3 * np.sqrt(np.diag(fit.covariance)))
""",
    # A thin wall's best section is square, with a modulus of height^3 / 45 and an area of height^2 / 15.
    "designs.md": """
height = (45 * LOAD * SPAN / 160e6) ** (1 / 3)
assert np.isclose(lightest.fun, DENSITY * SPAN * height**2 / 15, rtol=0.03)
assert all(best.success for best in front) and np.all(np.diff([best.fun for best in front]) < 0)
assert np.isclose(local.fun, lightest.fun) and np.isclose(kg_per_pascal * 160e6 / local.fun, -2 / 3)
""",
    "minimising.md": "assert np.isclose(lowest.fun, -6) and nearest.success and nearest.fun > 0",
    "long-runs.md": "assert first.nfev == 500 and resumed.seed == first.seed and resumed.fun <= first.fun",
    "what-compiles.md": "assert np.allclose(result.x, [sample.mean(), np.log(sample.std())], rtol=1e-4)",
    "cost-models.md": "assert np.isclose(model.estimate([10_000, 4]), 5.5, rtol=0.05)",
    "from-scipy.md": "assert np.allclose(popt, [3, 0.7])",
    "from-paddle.md": "assert converged[0] and np.allclose(x, 2)",
    "from-diffevocl.md": "assert np.allclose([result.x, best], 3)",
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(PAGES[page])], ids=lambda p: p.name)
def test_a_pages_code_runs(page, tmp_path):
    run_page(PAGES[page], tmp_path, then=CHECKS.get(page.name, ""))
    assert {path.name for path in tmp_path.glob("*.png")} >= set(PICTURE.findall(PAGES[page]))


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    output = run_script(example, tmp_path)
    assert output and "success: False" not in output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page]):
        assert (page.parent / target).exists(), target


def test_the_table_has_each_of_scipys_solvers():
    listed = set(re.findall(r"`(\w+)`", PAGES[DOCS / "from-scipy.md"]))
    functions = {name for name in scipy.optimize.__all__ if inspect.isfunction(getattr(scipy.optimize, name))}
    helpers = {name for name in functions if name.startswith(("rosen", "show_", "linprog_"))}
    assert functions - helpers - listed == set()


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
