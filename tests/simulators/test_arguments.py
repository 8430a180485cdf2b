"""Choices, outputs, crashes and trials."""

import math

import numpy as np
import pytest

import thalweg
from thalweg import Choice, Result, Status

SHAPES = {"square": 1.0, "round": 0.0, "flat": 2.0}
BOUNDS = {"shape": Choice(*SHAPES), "n": (1, 9), "size": (0.01, 100, "log")}
OPTIONS = {"integrality": ["n"], "output_bounds": [(None, 6)], "catch": ZeroDivisionError, "seed": 0}


def simulator(p):
    """The least feasible cost is log(2) ** 2, at ("round", 3, 2)."""
    assert type(p["n"]) is int
    if p["size"] > 20 or p["n"] == 7:
        raise ZeroDivisionError("no mesh")
    return SHAPES[p["shape"]] + (p["n"] - 3) ** 2 + math.log(p["size"] / 4) ** 2, [p["n"] * p["size"]]


@pytest.fixture(scope="module")
def run():
    calls = []
    return thalweg.search(
        lambda p: calls.append(p) or simulator(p), BOUNDS, max_evaluations=70, **OPTIONS
    ), calls


def test_the_best_feasible_point_is_found(run):
    result, _ = run
    assert (result.x["shape"], result.x["n"], result.violation) == ("round", 3, 0)
    assert result.fun == simulator(result.x)[0] == pytest.approx(math.log(2) ** 2, rel=1e-2)
    assert "shape = 'round'" in repr(result)


def test_each_point_is_paid_for_once_and_listed(run):
    result, calls = run
    assert len({tuple(p.values()) for p in calls}) == len(calls) == result.nfev == 70
    assert [{name: trial[name] for name in BOUNDS} for trial in result.trials] == calls
    crashes = [trial for trial in result.trials if trial["error"]]
    assert 0 < len(crashes) < 14  # Random points would crash 19 times.
    assert crashes[0]["error"] == "ZeroDivisionError: no mesh" and f"{len(crashes)} of 70" in result.message
    assert all(trial["feasible"] == (trial["outputs"][0] <= 6) for trial in result.trials)


def test_trials_make_a_data_frame(run):
    frame = pytest.importorskip("pandas").DataFrame(run[0].trials)
    assert list(frame) == [*BOUNDS, "cost", "outputs", "feasible", "error"]
    assert frame[frame.feasible].cost.min() == run[0].fun


def test_a_result_is_saved_whole(run, tmp_path):
    run[0].save(tmp_path / "result")
    loaded = Result.load(tmp_path / "result")
    assert loaded.x == run[0].x and type(loaded.x["n"]) is int
    assert repr(list(loaded.trials)) == repr(list(run[0].trials))


def test_a_small_space_is_tried_whole():
    bounds = {"f": Choice(np.sin, np.cos, abs), "k": (0, 3)}
    starts = [{"f": abs, "k": 1}, {"f": np.sin, "k": 2}]
    result = thalweg.search(lambda p: p["f"](p["k"]), bounds, integrality=["k"], x0=starts, seed=0)
    assert (result.x, result.nfev, result.success) == ({"f": np.cos, "k": 3}, 12 + 1, True)  # For noise.
    assert [trial["f"] for trial in result.trials[:2]] == [abs, np.sin]


def test_constraints_see_the_values_too():
    def is_allowed(p):
        return p["shape"] != "round" and len(range(p["n"])) > 3

    result = thalweg.search(simulator, BOUNDS, constraints=is_allowed, max_evaluations=25, **OPTIONS)
    assert result.nfev == 25 and all(map(is_allowed, result.trials))


@pytest.mark.parametrize("compile", ["auto", False])
def test_a_named_integer_is_an_int_in_any_search(compile):
    result = thalweg.search(
        lambda p: [3, 1, 2][p["k"]] + p["x"] ** 2,
        {"k": (0, 2), "x": (-1, 2)},
        integrality=["k"],
        seed=0,
        compile=compile,
    )
    assert result.success and type(result.x["k"]) is int and result.x["k"] == 1


def test_if_every_call_crashes_the_first_exception_arrives():
    errors = []

    def broken(x):
        errors.append(KeyError(len(errors)))
        raise errors[-1]

    with pytest.raises(KeyError) as caught:
        thalweg.search(broken, [(0, 1)], catch=(KeyError, OSError), max_evaluations=9)
    assert caught.value is errors[0] and caught.value.result.nfev == 9


@pytest.mark.parametrize(
    ("late", "error", "words"),
    [
        ((0.0, [1, 2]), ValueError, "2 outputs, but output_bounds has 1"),
        (0.0, TypeError, "value, outputs"),
        ((0.0, "a"), TypeError, "real numbers"),
    ],
)
def test_a_wrong_return_is_never_caught_and_loses_nothing(late, error, words):
    answers = [late, *[(1.0, [0.5])] * 3]
    with pytest.raises(error, match=words) as caught:
        thalweg.search(lambda x: answers.pop(), [(0, 1)], output_bounds=[(0, 1)], catch=Exception)
    assert (caught.value.result.status, len(caught.value.result.trials)) == (Status.INTERRUPTED, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": [Choice(1, 2)]}, "named"),
        ({"bounds": BOUNDS, "x0": {"shape": "oval", "n": 1, "size": 1}}, "oval"),
        ({"bounds": BOUNDS, "compile": True}, "Choice needs"),
        ({"output_bounds": (0, 1)}, "pair for each output"),
        ({"output_bounds": [(0, 1), (2, 1)]}, r"output_bounds\[1\]"),
        ({"catch": "KeyError"}, "catch"),
        ({"catch": KeyboardInterrupt}, "catch"),
        ({"catch": KeyError, "batch": (np.ones(2),)}, "batch"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        thalweg.search(simulator, **{"bounds": [(0, 1)], **options})


def test_a_choice_needs_values():
    with pytest.raises(ValueError, match="empty"):
        Choice()
    with pytest.raises(ValueError, match=r"\*values"):
        Choice(["a", "b"])
