"""Each part of the default search does its job, and a test fails when that part alone is switched off."""

from functools import partial

import numpy as np
import pytest

from benchmarks import honesty
from benchmarks.ablation import PARTS, switched_off
from benchmarks.corpus.fits import CASES
from benchmarks.corpus_evaluations import rastrigin
from tests.search import test_honesty, test_references
from tests.search.problems import BOX, bowl
from thalweg import Search, search
from thalweg.engine.declarations import c_enum

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(20)


def restarts_of(cost, count, **options):
    """The last state of each of the first restarts of a search that is told its costs."""
    asker, restarts = Search(BOX, seed=1, **options), {}
    state = asker._run.records.state[0]
    while not asker.done and state["ledger"]["restart"] < count:
        restarts[int(state["ledger"]["restart"])] = state["restart"].copy()
        asker.tell([cost(x) for x in asker.ask()])
    return list(restarts.values())


def is_cmaes(restart):
    return restart["algorithm"] == c_enum("Algorithm")["ALGORITHM_CMAES"]


def test_each_algorithm_has_a_turn_and_comes_back_larger():
    restarts = restarts_of(bowl, 12, agree=100)
    assert is_cmaes(restarts[0]) and not is_cmaes(restarts[1])
    # 2.5 (4 + 3 ln 2) is 15.2.
    assert [restart["count"] for restart in restarts if is_cmaes(restart)][:3] == [15, 30, 60]
    assert [restart["count"] for restart in restarts if not is_cmaes(restart)][:3] == [16, 24, 36]


def test_the_algorithm_with_fewer_trials_goes_next():
    trials = {True: 0, False: 0}
    for number, restart in enumerate(restarts_of(bowl, 20, agree=100)):
        assert number < 2 or is_cmaes(restart) == (trials[True] < trials[False])
        trials[is_cmaes(restart)] += restart["age"] * restart["count"]


def test_the_first_polish_solves_a_bowl_before_any_generation():
    assert all(search(bowl, BOX, target=1e-10, seed=seed).nit == 0 for seed in SEEDS)


def test_restarts_end_early_in_one_basin():
    # Populations that must collapse take about 5,000 evaluations.
    assert np.median([search(bowl, [(-5, 5)] * 5, seed=seed).nfev for seed in SEEDS]) < 1500


def test_restarts_with_no_hope_of_the_best_cost_end_early():
    def cone_with_a_hole(x):
        return -100.0 if x[0] == 4 else np.sum(np.abs(x - 1))

    # Each would take over 40 generations to collapse.
    restarts = restarts_of(cone_with_a_hole, 8, x0=[4, 4], agree=100, polish=False)
    assert np.median([restart["age"] for restart in restarts]) < 20


def test_multistart_descends_into_a_well_that_the_populations_missed():
    found = 0
    for seed in range(10):
        asker, well = Search(BOX, seed=seed), np.full(2, np.inf)
        while not asker.done:
            points = asker.ask()
            is_fresh = asker._run.records.state["phase"][0] == c_enum("SearchPhase")["SEARCH_MULTISTART"]
            if is_fresh and np.isinf(well[0]):
                # The farthest fresh point is on its slope, just above the minimum that the restarts agree on.
                well = 0.99 * max(points, key=bowl)
                steepness = 1.001 / np.sum((well / 99) ** 2)
            depths = np.inf if np.isinf(well[0]) else steepness * np.sum((points - well) ** 2, axis=1) - 1
            asker.tell(np.minimum(np.sum((points - 1) ** 2, axis=1), depths))
        found += asker.result.fun < -0.999
    assert found >= 9


def test_more_restarts_must_agree_where_a_variable_has_no_effect():
    runs = [search(lambda x: (x[0] - 1) ** 2 + 1, BOX, seed=seed) for seed in SEEDS]
    assert np.median([run.agreed for run in runs]) == 8


def test_one_more_restart_must_agree_among_a_crowd_of_minima():
    lattice = honesty.lattice(rastrigin, 2, 5.12)
    assert np.median([search(lattice.cost, lattice.bounds, seed=seed).agreed for seed in range(10)]) == 3


def test_hops_lead_to_the_lowest_of_a_lattice_of_minima():
    lattice = honesty.lattice(rastrigin, 8, 5.12)
    runs = [search(lattice.cost, lattice.bounds, seed=seed) for seed in SEEDS]
    assert sum(run.success and lattice.is_solved(run.x) for run in runs) >= 19


def test_a_minimum_far_below_the_rest_needs_no_further_agreement():
    def ripples_around_a_pit(x):
        return np.sum(x**2 / 50 - np.cos(3 * x) / 4) - 30 * np.exp(-(x @ x))

    assert np.median([search(ripples_around_a_pit, BOX, seed=seed).agreed for seed in range(10)]) == 2


def test_perturbation_finds_a_well_that_needs_another_coordinate_to_stay_right():
    def cost(x):
        is_in_well = x[0] > 2 and abs(x[3] - 1) < 1e-6
        return (
            (x[0] + 1) ** 2 + (x[1] ** 2 - 9) ** 2 / 9 + x[1] + x[2] ** 2 + (x[3] - 1) ** 2 - 100 * is_in_well
        )

    assert sum(search(cost, [(-5, 5)] * 4, seed=seed).fun < -50 for seed in SEEDS) >= 4


@pytest.mark.slow
def test_perturbation_rescues_a_peak_that_has_gone_astray():
    peaks = honesty.sum_of_terms(CASES[0])
    runs = [search(peaks.cost, [(0, 10), (0, 50), (0.3, 8000)] * 5, seed=seed) for seed in range(6)]
    assert sum(run.success and peaks.is_solved(run.x) for run in runs) >= 5


SHADE = partial(test_references.test_shade_follows_its_transcription, 0)
CMAES = partial(test_references.test_cmaes_follows_its_transcription, 0)
GUARDS = {
    **dict.fromkeys(("eigenvector_crossover", "archive", "pbest", "adaptation"), SHADE),
    **dict.fromkeys(("negative_weights", "rank_one_update"), CMAES),
    **dict.fromkeys(("shade", "cmaes", "growth"), test_each_algorithm_has_a_turn_and_comes_back_larger),
    "first_polish": test_the_first_polish_solves_a_bowl_before_any_generation,
    "one_basin": test_restarts_end_early_in_one_basin,
    "hopeless": test_restarts_with_no_hope_of_the_best_cost_end_early,
    "multistart": test_multistart_descends_into_a_well_that_the_populations_missed,
    "perturbation": test_perturbation_finds_a_well_that_needs_another_coordinate_to_stay_right,
    "rival_agreement": test_one_more_restart_must_agree_among_a_crowd_of_minima,
    "hops": test_hops_lead_to_the_lowest_of_a_lattice_of_minima,
    "warps": test_honesty.test_only_the_frequency_has_wide_bounds,
    "newton_test": test_honesty.test_a_batch_marks_its_undetermined_variables,
    "strict_agreement": partial(test_honesty.test_restarts_along_a_crease_dont_agree, 1000),
    "level_agreement": test_more_restarts_must_agree_where_a_variable_has_no_effect,
}


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_a_test_fails_without_each_part(part):
    with switched_off(part), pytest.raises(AssertionError):
        GUARDS[part]()
