"""A search of integers pays once for each point, but for the repeats that would show noise."""

import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from tests.search.problems import Spy
from thalweg import Search, Status, search

REPEATS = 4  # Two at the start, and two of the answer.
TABLE = np.random.default_rng(0).random((21, 61))
GRID = [(2, 20), (21, 60)]
POINTS = list(itertools.product(range(2, 21), range(21, 61)))
INTEGERS = {"integrality": True, "seed": 1}


def lookup(x):
    return TABLE[int(x[0]), int(x[1])]


def distinct(points):
    return len({tuple(x) for x in points})


@pytest.mark.parametrize("options", [{}, {"strategy": "rand1bin"}, {"dtype": "float32"}], ids="-".join)
def test_a_search_that_would_not_end_stops_once_every_point_has_been_tried(options):
    spy = Spy(lookup)
    result = search(spy, GRID, agree=None, compile=False, **INTEGERS, **options)
    assert result.success and "every point" in result.message
    assert tuple(result.x) == min(POINTS, key=lookup)
    assert distinct(spy.seen) == len(POINTS) and result.nfev == len(spy.seen) == len(POINTS) + REPEATS


@pytest.mark.parametrize("bounds", [[(0, 30)] * 3, [(-1e6, 1e6)] * 3, [(1, 1e4, "log"), (0, 99), (7, 7)]])
def test_an_easy_cost_takes_few_of_the_points_and_each_once(bounds):
    spy = Spy(lambda x: np.sum((x - 7) ** 2))
    result = search(spy, bounds, compile=False, **INTEGERS)
    assert result.success and result.fun == 0
    assert result.nfev == distinct(spy.seen) + REPEATS < 10_000


@pytest.mark.parametrize(
    ("cost", "status"), [(1.0, Status.CONVERGED), (np.nan, Status.NO_FINITE_COST)], ids=["flat", "nan"]
)
def test_a_cost_that_gives_no_hint_is_tried_everywhere_and_no_more(cost, status):
    result = search(lambda x: cost + 0 * x[0], GRID, **INTEGERS)
    assert result.status == status and len(POINTS) <= result.nfev <= len(POINTS) + REPEATS


@pytest.mark.parametrize(
    "constraint", [LinearConstraint([1, 1], ub=30), lambda x: x[0] + x[1] <= 30], ids=["linear", "predicate"]
)
def test_only_the_feasible_points_need_be_tried(constraint):
    spy, feasible = Spy(lookup), [x for x in POINTS if sum(x) <= 30]
    result = search(spy, GRID, constraints=constraint, agree=None, compile=False, **INTEGERS)
    assert result.success and {tuple(x) for x in spy.seen} == set(feasible)


def test_few_feasible_points_in_a_huge_grid_dont_make_a_search_endless():
    few = LinearConstraint([1, 1], ub=3)
    result = search(lambda x: -x[0] - 2 * x[1], [(0, 1000)] * 2, constraints=few, agree=None, **INTEGERS)
    assert result.fun == -6 and result.nfev <= 10 + REPEATS


@pytest.mark.parametrize("reach", [np.inf, 1.5], ids=["everywhere", "only near the answer"])
def test_noise_is_still_seen(reach):
    rng = np.random.default_rng(0)

    def cost(x):
        squares = np.sum((x - 7) ** 2)
        return squares + 0.1 * rng.normal() * (squares < reach)

    result = search(cost, [(0, 100)] * 2, **INTEGERS)
    assert result.status == Status.NOISY and result.x.tolist() == [7, 7]


def test_a_callback_that_changes_the_cost_is_not_answered_from_memory():
    table, wells = TABLE.copy(), []

    def deepen(so_far):
        if so_far.nit == 3:
            wells.append(tuple(int(v) for v in max(spy.seen, key=lookup)))
            table[wells[0]] = -1

    spy = Spy(lambda x: table[int(x[0]), int(x[1])])
    result = search(spy, GRID, agree=None, callback=deepen, compile=False, **INTEGERS)
    assert (tuple(result.x), result.fun) == (wells[0], -1)


def test_a_saved_search_asks_for_no_point_again(tmp_path):
    asker, seen = Search(GRID, agree=None, **INTEGERS), []
    while not asker.done:
        seen += list(points := asker.ask())
        if 100 < len(seen) < 130:
            asker.save(tmp_path / "search")
            asker = Search.load(tmp_path / "search")
        asker.tell(map(lookup, points))
    assert len(seen) == len(POINTS) + REPEATS


def test_each_problem_of_a_batch_has_its_own_grid():
    tops = np.array([3, 9, 5000])  # The last has more points than a batch keeps.
    bounds = [(0, tops), (0, 9)]
    result = search(lambda x, top: np.sum((x - [top - 1, 4]) ** 2), bounds, batch=(tops,), **INTEGERS)
    assert result.success.all() and result.x.tolist() == [[top - 1, 4] for top in tops]
    assert (result.nfev[:2] <= 10 * (tops[:2] + 1) + REPEATS).all()
