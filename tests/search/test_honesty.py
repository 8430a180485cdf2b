"""A search finds the minimum behind plateaus, valleys and creases, and claims no other point as one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint

from benchmarks import honesty
from benchmarks.honesty_problems import problems
from tests.search.problems import BOX, bowl
from thalweg import Status, search

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TIMES = np.linspace(0, 10, 50)
DECAY = 5 * np.exp(-0.8 * TIMES) + 0.5
WIDE = [(0, 5e6), (0, 1e6), (-1e6, 1e6)]


def decay(p, y=DECAY):
    return np.sum((p[0] * np.exp(-p[1] * TIMES) + p[2] - y) ** 2) + 1


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [
        *((kind, 3) for kind in ("plateau", "valley", "penalty", "step or kink")),
        pytest.param(None, 20, marks=pytest.mark.slow),
    ],
)
def test_the_rates_of_the_honesty_benchmark(kind, seeds):
    cases = [problem for problem in problems(draw=5) if kind in (None, problem.kind)]
    by_kind = honesty.outcomes(honesty.SOLVERS["`search`"][0], cases, seeds)
    solved, claimed, _ = np.concatenate(list(by_kind.values())).T
    assert np.sum(claimed > solved) <= max(1, 0.01 * len(solved))
    assert np.mean(solved) >= 0.95


@pytest.mark.slow
def test_success_is_seldom_false_among_very_many_minima():
    cases = [problem for problem in honesty.many_minima(draw=5) if problem.kind != "sum of terms"]
    by_kind = honesty.outcomes(honesty.SOLVERS["`search`"][0], cases, seeds=10)
    solved, claimed, _ = np.concatenate(list(by_kind.values())).T
    assert np.mean(claimed > solved) <= 0.05  # Several standard errors above the rate.
    assert np.mean(solved * claimed) >= 0.9


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compile": False},
        {"dtype": "float32"},
        {"agree": 1},
        {"polish": False},
        {"strategy": "rand1bin"},
        {"constraints": lambda p: p[0] >= p[2]},
        {"constraints": LinearConstraint([1, 0, 1], 5.5, 5.5)},
    ],
    ids="-".join,
)
def test_bounds_a_million_times_too_wide(options):
    runs = [search(decay, WIDE, seed=seed, **options) for seed in range(10)]
    assert sum(run.success and np.allclose(run.x, [5, 0.8, 0.5], rtol=1e-2) for run in runs) >= 9


def test_a_batch_with_wide_bounds():
    sizes = np.linspace(1, 3, 100)
    result = search(decay, WIDE, batch=(np.outer(sizes, DECAY),), seed=1)
    right = np.isclose(result.x, np.column_stack([5 * sizes, [0.8] * 100, 0.5 * sizes]), rtol=1e-4).all(
        axis=1
    )
    assert np.sum(right & result.success) >= 99


def test_only_the_frequency_has_wide_bounds():
    times = np.random.default_rng(0).uniform(0, 4, 100)

    def cost(p):
        return np.sum((p[0] * np.cos(p[1] * times) - 2 * np.cos(9 * times)) ** 2)

    assert sum(search(cost, [(0, 5), (0, 3e7)], seed=seed).fun < 1e-6 for seed in range(10)) >= 8


@pytest.mark.parametrize("offset", [0, 1000])
def test_restarts_along_a_crease_dont_agree(offset):
    # By Lagrange's condition the shares go as the squares of the returns.
    def cost(x):
        return offset - np.array([1, 2, 3]) @ np.sqrt(x / 9000) / 100 + 1000 * abs(x.sum() - 9000)

    runs = [search(cost, [(0, 9000)] * 3, seed=seed) for seed in range(20)]
    right = [np.allclose(run.x, np.array([1, 4, 9]) / 14 * 9000, atol=100) for run in runs]
    assert sum(run.success and not is_right for run, is_right in zip(runs, right, strict=True)) <= 1
    assert sum(right) >= 18


@pytest.mark.parametrize("compile", [True, False])
def test_a_variable_that_matters_nowhere_is_a_success_and_is_named(compile):
    bounds = {"used": (-5, 5), "fixed": (2, 2), "spare": (0, 3)}
    result = search(lambda p: (p["used"] - p["fixed"]) ** 2 + 1, bounds, seed=1, compile=compile)
    assert result.success and result.undetermined == ("spare",) and "spare" in result.message
    assert_allclose(result.x["used"], 2, rtol=1e-6)
    assert search(bowl, BOX, seed=1, compile=compile).undetermined == ()


def test_a_batch_marks_its_undetermined_variables():
    result = search(
        lambda x, w: x[0] ** 2 + w * (x[1] - 1) ** 2 + 1, BOX, batch=(np.array([0.0, 1]),), seed=1
    )
    assert result.success.all() and result.undetermined.tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize(
    ("options", "status"), [({}, Status.NOISY), ({"max_evaluations": 400}, Status.OUT_OF_EVALUATIONS)]
)
def test_a_noisy_cost_is_reported_by_the_mean_of_repeats(options, status):
    rng, deviation = np.random.default_rng(0), 0.1
    runs = [search(lambda x: bowl(x) + deviation * rng.normal(), BOX, seed=s, **options) for s in range(30)]
    assert sum(run.status == status for run in runs) >= 29
    # The luckiest of hundreds of draws is nearly three deviations low.
    assert abs(np.mean([run.fun - bowl(run.x) for run in runs])) < deviation / 4
    assert np.mean([bowl(run.x) for run in runs]) < deviation / 2
