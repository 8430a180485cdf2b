"""A checkpoint of another problem is refused or solved afresh, and that of the same one resumes cheaply."""

import subprocess
import sys

import numpy as np
import pytest

import thalweg
from tests.solvers.costs import Recorder, assert_same_run, rastrigin

BOX = [(0, 5)] * 2


def bowl(x):
    return np.sum((x - 4) ** 2)


def problem(kind, state):
    """Each has the same cost at its first best point after state[0] has gone from 2 to more."""
    return {
        "penalty": {"fun": lambda x: bowl(x) + 1e3 * (x[0] > state[0])},
        "slope": {"fun": lambda x: bowl(x) + 50 * max(x[0] - state[0], 0)},
        "wall": {"fun": lambda x: np.inf if x[0] > state[0] else bowl(x)},
        "predicate": {"fun": bowl, "constraints": lambda x: x[0] <= state[0]},
        "inequality": {
            "fun": bowl,
            "constraints": {"type": "ineq", "fun": lambda x: min(state[0] - x[0], 0)},
        },
    }[kind]


def resumed_or_refused(path, **options):
    content = path.read_bytes()
    try:
        return thalweg.search(checkpoint=path, **options)
    except ValueError as error:
        assert "another problem" in str(error) and path.read_bytes() == content
        return None


@pytest.mark.parametrize("kind", ["penalty", "slope", "wall", "predicate", "inequality"])
@pytest.mark.parametrize("cap", [2.01, 5.0])
@pytest.mark.parametrize("limit", [None, 600])
def test_a_moved_cap_gives_no_stale_answer(tmp_path, compile, kind, cap, limit):
    state, path = [2.0], tmp_path / "run"
    options = {"bounds": BOX, "compile": compile, "seed": 1, **problem(kind, state)}
    thalweg.search(checkpoint=path, max_evaluations=limit, **options)
    state[0] = cap
    result = resumed_or_refused(path, **options)
    assert result is None or result.fun == pytest.approx((4 - min(cap, 4)) ** 2, abs=1e-3)


@pytest.mark.slow
def test_a_changed_problem_with_no_evaluations_left_is_refused(tmp_path, compile):
    state, path = [2.0], tmp_path / "run"
    options = {
        "bounds": BOX,
        "compile": compile,
        "max_evaluations": 300,
        "seed": 1,
        **problem("penalty", state),
    }
    thalweg.search(checkpoint=path, **options)
    state[0] = 5.0
    assert resumed_or_refused(path, **options) is None


def test_an_infeasible_problem_that_gains_a_little_room(tmp_path, compile):
    state, path = [-1.0], tmp_path / "run"
    options = {"bounds": BOX, "compile": compile, "seed": 1, **problem("predicate", state)}
    assert thalweg.search(checkpoint=path, **options).nfev == 0
    state[0] = 0.05
    assert thalweg.search(checkpoint=path, **options).x[0] == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("row", [0, 3, 6])
@pytest.mark.parametrize("column", [0, 1])
def test_a_change_to_any_row_of_a_batch_is_noticed(tmp_path, compile, row, column):
    data, path = np.tile([4.0, 2.0], (7, 1)), tmp_path / "run"

    def cost(x, i):
        return (x[0] - data[i, 0]) ** 2 + 1e3 * (x[0] > data[i, 1])

    options = {"fun": cost, "bounds": [(0, 5)], "batch": (np.arange(7),), "compile": compile, "seed": 1}
    thalweg.search(checkpoint=path, **options)
    data[row, column] = [1.0, 3.0][column]
    result = resumed_or_refused(path, **options)
    assert result is None or np.allclose(result.x[:, 0], data.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("kind", ["penalty", "wall", "predicate", "inequality"])
def test_the_same_problem_resumes_exactly(tmp_path, compile, kind):
    options = {"bounds": BOX, "compile": compile, "seed": 1, "strategy": "evolution", **problem(kind, [2.0])}
    for limit in (100, 600, None, None):
        result = thalweg.search(checkpoint=tmp_path / "run", max_evaluations=limit, **options)
        assert not result.plan.notes
    result.history = None  # Each limit adds an entry to it.
    assert_same_run(result, thalweg.search(**options))


def test_a_finished_run_costs_a_few_calls(tmp_path):
    first = thalweg.search(Recorder(rastrigin), BOX, seed=1, checkpoint=tmp_path / "run")
    recorder = Recorder(rastrigin)
    assert_same_run(first, thalweg.search(recorder, BOX, checkpoint=tmp_path / "run"))
    assert len(recorder.values) <= 14


@pytest.mark.parametrize("noise", ["added", "multiplied", "counted", "failing"])
@pytest.mark.parametrize(("strategy", "limit"), [("evolution", 200), ("models", 20)])
@pytest.mark.slow
def test_noisy_costs_resume(tmp_path, noise, strategy, limit):
    generator = np.random.default_rng(0)

    def cost(x):
        if noise == "failing":
            return np.nan if generator.random() < 0.1 else bowl(x)
        if noise == "counted":
            return generator.poisson(20 + bowl(x))
        return bowl(x) + generator.normal() * (0.01 if noise == "added" else 0.1 * bowl(x))

    for seed in range(4):
        options = {"seed": seed, "agree": None, "checkpoint": tmp_path / str(seed), "strategy": strategy}
        thalweg.search(cost, BOX, max_evaluations=limit, **options)
        result = thalweg.search(cost, BOX, max_evaluations=limit * 5 // 4, **options)
        assert result.nfev == limit * 5 // 4 and (noise == "failing" or not result.plan.notes)


@pytest.mark.slow
def test_compiled_code_has_the_same_digest_in_another_process(tmp_path):
    script = """if True:
        import sys, numpy as np, thalweg
        t = np.linspace(0, 4, 50)
        def cost(p):
            level = 0.0
            for k in range(300):
                level = 0.5 * level + p[k % 2] if level < 3 else level - 1
            return np.sum((p[0] * np.exp(-p[1] * t) - np.cos(t)) ** 2) + np.median(p * level)
        path, limit = sys.argv[1], int(sys.argv[2])
        result = thalweg.search(cost, [(0, 5)] * 2, checkpoint=path, max_evaluations=limit, compile=True)
        assert not result.plan.notes
    """
    for limit in ("50", "100", "100"):
        subprocess.run([sys.executable, "-c", script, str(tmp_path / "run"), limit], check=True, timeout=120)
