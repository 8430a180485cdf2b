"""Whole searches, against published and planted minima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import nist
from benchmarks.corpus_evaluations import absolute_largest, absolute_sum, ackley, displaced
from tests.search.problems import BOX, rastrigin, rosenbrock
from thalweg import search


def schaffer_4(x):
    a, b = x[0] ** 2, x[1] ** 2
    return 0.5 + (np.cos(np.sin(abs(a - b))) ** 2 - 0.5) / (1 + 0.001 * (a + b)) ** 2


@pytest.mark.parametrize("seed", range(5))
def test_schaffer_4(seed):
    result = search(schaffer_4, [(-100, 100)] * 2, seed=seed, compile=True)
    assert result.success and round(result.fun, 6) == 0.292579
    assert_allclose(np.sort(abs(result.x)), [0, 1.253132], atol=1e-3)


@pytest.mark.skipif(not nist.FOLDER.exists(), reason="NIST's data is absent")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["Gauss3", "Thurber", "Eckerle4", "Rat43", "BoxBOD"])
def test_nist_fits_reach_their_certified_costs_from_bounds_alone(name, seed):
    problem = nist.load(name)
    bounds = np.sort(np.outer(problem.certified, [0.1, 3]), axis=1)
    result = search(problem.cost, bounds, seed=seed, compile=True)
    assert result.success
    assert result.fun == pytest.approx(problem.certified_cost, rel=1e-6)


@pytest.mark.parametrize(
    ("function", "size", "reach", "rotated"),
    [
        (rastrigin, 10, 5.12, False),
        (ackley, 20, 32, True),
        (absolute_sum, 20, 10, True),
        (absolute_largest, 12, 10, True),
    ],
)
def test_rugged_and_kinked_costs(function, size, reach, rotated):
    result = search(displaced(function, size, reach, rotated), [(-reach, reach)] * size, seed=1)
    assert result.success and result.fun < 1e-4


def test_a_minimum_on_the_edge_of_a_cliff():
    result = search(lambda x: 1e9 if x @ x > 1 else x[0] + x[1] + x[2], [(-1, 1)] * 3, seed=1)
    assert result.success and result.fun == pytest.approx(-(3**0.5), rel=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2, 4, 5, 8, 9, 12, 13, 17])  # Rows are handled in fours and twelves.
def test_the_population_alone_learns_a_rotated_narrow_valley(size, dtype):
    turn = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]
    stretch = np.logspace(0, 2, size)[:, None] * turn
    limits = {"target": 1e-4, "max_evaluations": 1000 * size, "compile": False}
    result = search(
        lambda x: np.sum((stretch @ (x - 1)) ** 2),
        [(-5, 5)] * size,
        polish=False,
        dtype=dtype,
        seed=1,
        **limits,
    )
    assert result.fun <= 1e-4


def test_more_variables_than_a_basis_is_kept_for():
    centre = np.linspace(-1, 1, 120)
    result = search(lambda x: np.sum((x - centre) ** 2), [(-5, 5)] * 120, seed=1)
    assert result.success
    assert_allclose(result.x, centre, atol=1e-6)


@pytest.mark.parametrize("compile", [True, False])
def test_float32(compile):
    result = search(rosenbrock, [(-2, 2)] * 3, dtype="float32", seed=1, compile=compile)
    assert result.success and result.x.dtype == np.float32
    assert_allclose(result.x, 1, atol=5e-3)


def test_a_seed_gives_one_run_and_another_seed_another():
    first, again, other = (search(rastrigin, BOX, seed=seed) for seed in (5, 5, 6))
    assert_array_equal(first.history.cost, again.history.cost)
    assert first.history.cost[0] != other.history.cost[0]


def test_each_problem_of_a_batch_finds_its_own_minimum():
    generator, t = np.random.default_rng(0), np.linspace(0, 6, 64)
    truths = generator.uniform([0.5, 0.1, 1], [3, 1, 9], (200, 3))

    def misfit(p, y):
        return np.sum((p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t) - y) ** 2)

    curves = np.array([a * np.exp(-b * t) * np.cos(c * t) for a, b, c in truths])
    curves += generator.normal(0, 0.05, curves.shape)
    result = search(misfit, [(0, 5), (0, 2), (0, 10)], batch=(curves,), seed=1)
    assert result.success.all() and result.on_bound.shape == (200, 3)
    assert (result.fun <= list(map(misfit, truths, curves))).all()
