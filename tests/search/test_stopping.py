"""A search says how it ended, and claims success only on evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.search.problems import BOX, Spy, bowl, rastrigin, rosenbrock
from thalweg import Status, search

both_ways = pytest.mark.parametrize("compile", [True, False])


@both_ways
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("edge", [-4.5, 0.0])
def test_a_bowl_with_a_hole_is_solved(compile, bad, edge):
    result = search(lambda x: bad if x[0] < edge else bowl(x), BOX, seed=1, compile=compile)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@both_ways
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_no_finite_cost_fails_early(compile, bad):
    result = search(lambda x: bad + x[0], BOX, seed=1, compile=compile)
    assert result.status == Status.NO_FINITE_COST and not result.success
    assert result.nfev < 2000


@both_ways
@pytest.mark.slow
def test_offset_and_scale_do_not_change_how_often_rastrigin_is_solved(compile):
    def moved(x, offset, scale):
        return (rastrigin(x) + offset) * scale

    def solved(*args):
        runs = [
            search(moved, [(-5.12, 5.12)] * 3, args=args, seed=seed, compile=compile) for seed in range(8)
        ]
        return sum(run.success and rastrigin(run.x) < 1e-6 for run in runs)

    # Rounding makes the runs differ, so each count has its own luck.
    counts = [solved(*args) for args in [(0.0, 1.0), (1e3, 1.0), (-100.0, 1.0), (0.0, 1e-12), (0.0, 1e300)]]
    assert min(counts) >= 7


def test_scaling_by_a_power_of_two_changes_nothing_in_the_population():
    runs = [
        search(lambda x, k=k: k * rastrigin(x), BOX, seed=3, polish=False) for k in (1.0, 2.0**-60, 2.0**900)
    ]
    assert len({(run.nfev, *run.x) for run in runs}) == 1


def well(x, radius):
    distance = np.sum((x - 3) ** 2)
    return distance if distance < radius**2 else 1e6


@both_ways
def test_a_plateau_is_searched_to_the_limit_and_is_no_success(compile):
    result = search(well, BOX, args=(1e-9,), seed=1, max_evaluations=5000, compile=compile)
    assert (result.status, result.nfev, result.fun, result.agreed) == (Status.FLAT, 5000, 1e6, 0)


@both_ways
def test_a_small_well_in_a_plateau_is_found(compile):
    result = search(well, BOX, args=(0.15,), seed=1, compile=compile)
    assert result.success
    assert_allclose(result.x, 3, atol=1e-6)


def test_a_plateau_beside_a_slope_is_no_success():
    result = search(lambda x: 1e6 + max(x[0] - 4.5, 0), BOX, seed=1, max_evaluations=5000)
    assert not result.success and result.nfev == 5000


def test_a_flat_floor_is_a_minimum():
    result = search(lambda x: max(bowl(x) - 1, 0), BOX, seed=1)
    assert result.success and result.fun == 0


@both_ways
def test_minus_infinity_is_unbounded(compile):
    result = search(lambda x: -np.inf if x[0] > 4 else bowl(x), BOX, seed=1, compile=compile)
    assert result.status == Status.UNBOUNDED and result.fun == -np.inf and result.x[0] > 4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("strategy", ["auto", "rand1bin"])
def test_noise_ends_the_run_and_is_named(seed, strategy):
    generator = np.random.default_rng(seed)
    result = search(lambda x: bowl(x) + 1e-3 * generator.normal(), BOX, seed=seed, strategy=strategy)
    assert result.status == Status.NOISY and "noisy" in result.message and not result.success
    assert result.nfev < 20_000
    assert bowl(result.x) < 5e-3  # A few times the noise.


def test_noise_in_the_last_digit_is_not_worth_naming():
    generator = np.random.default_rng(0)
    assert search(lambda x: (bowl(x) + 1) * (1 + 2e-16 * generator.integers(3)), BOX, seed=1).success


@pytest.mark.parametrize("agree", [1, 2, 5])
def test_agree_counts_restarts(agree):
    result = search(rosenbrock, BOX, agree=agree, seed=1)
    assert result.success and result.agreed == agree and result.restarts == agree - 1


def test_without_agree_the_search_goes_on_to_the_limit():
    result = search(bowl, BOX, agree=None, max_evaluations=20_000, seed=1)
    assert (result.status, result.nfev) == (Status.OUT_OF_EVALUATIONS, 20_000)
    assert result.agreed > 2


def test_a_target_ends_the_run():
    result = search(rastrigin, BOX, target=0.5, agree=None, seed=1)
    assert result.status == Status.TARGET_REACHED and result.fun <= 0.5


def test_the_default_limit_grows_with_the_dimension():
    assert [search(lambda x: 0 * x[0], [(0, 1)] * size, seed=1).nfev for size in (1, 3)] == [20_000, 60_000]


def rastrigin_about(x, centre):
    return rastrigin(x - centre)


@pytest.mark.parametrize("centre", [0, 1234.5])  # Warped restarts favour a minimum at zero.
def test_ripples_in_a_huge_box_seldom_pass_for_agreement(centre):
    runs = [search(rastrigin_about, [(-1e6, 1e6)] * 4, args=(centre,), seed=seed) for seed in range(100)]
    # Over 300 seeds of each, one run in 600 claimed a neighbouring ripple.
    assert sum(run.success and run.fun > 1e-6 for run in runs) <= 2
    assert sum(run.fun < 1e-6 for run in runs) >= 97


@pytest.mark.parametrize("limit", [1, 15, 16, 17, 40, 300])
def test_a_limit_leaves_the_best_point_seen(limit):
    spy = Spy(rastrigin)
    result = search(spy, BOX, max_evaluations=limit, seed=2)
    assert result.nfev == len(spy.seen) == limit and not result.success
    assert result.fun == rastrigin(result.x) == min(map(rastrigin, spy.seen))
