"""Results on disk and on screen."""

import json
import math
import pickle
import sys

import numpy as np
import pytest

import thalweg
from tests.solvers.costs import BOX, Recorder, bowl, rastrigin, rosenbrock, shifted
from thalweg import Result
from thalweg.driver import progress

CENTRES = np.array([[1.0, 2.0], [math.nan, 0.0], [-1.0, 0.5]])
RESULTS = {
    "search": lambda: thalweg.search(rastrigin, BOX, seed=2**63 + 1),
    "named": lambda: thalweg.search(lambda p: p["a"] ** 2 + p["$b"], {"a": (-1, 1), "$b": (1, 9, "log")}),
    "float32": lambda: thalweg.minimize(bowl, np.zeros((2, 3)), dtype="float32"),
    "bfgs": lambda: thalweg.minimize(rosenbrock, [-1.2, 1], method="bfgs", compile=False),
    "scalar": lambda: thalweg.minimize(lambda x: (x - 2) ** 2, 0.0),
    "failed": lambda: thalweg.search(lambda x: math.inf, BOX),
    "batch": lambda: thalweg.search(shifted, BOX, batch=(CENTRES,)),
    "starts": lambda: thalweg.minimize(rosenbrock, starts=np.eye(3)),
}


@pytest.fixture(params=RESULTS, scope="module")
def result(request):
    return RESULTS[request.param]()


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_a_result_is_read_back_exactly(result, tmp_path):
    result.save(tmp_path / "result.json")
    json.loads((tmp_path / "result.json").read_text(), parse_constant=refuse)
    for copy in (Result.load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        assert str(copy) == str(result) and copy.plan == result.plan
        for name in vars(result).keys() - {"plan", "history", "hess_inv", "_region"}:
            mine, theirs = getattr(copy, name), getattr(result, name)
            np.testing.assert_equal(mine, theirs)
            assert type(mine) is type(theirs), name
            assert getattr(mine, "dtype", None) == getattr(theirs, "dtype", None), name
        if result.history is not None:
            np.testing.assert_equal(vars(copy.history), vars(result.history))
        if result.hess_inv is not None:
            np.testing.assert_allclose(
                copy.hess_inv.todense(), result.hess_inv.todense(), rtol=1e-4, atol=1e-6
            )


def test_sorting_a_files_keys_keeps_the_order_of_the_names(tmp_path):
    path = tmp_path / "result.json"
    thalweg.search(lambda p: p["z"] + p["a"] ** 2, {"z": (0, 1), "a": (-1, 1)}, seed=1).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    result = Result.load(path)
    assert dict(zip(result.x, result.on_bound, strict=True)) == {"z": True, "a": False}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: json.dumps({**json.loads(text), "message": None}), "message is not text"),
        (lambda text: text[:-20], "damaged"),
        (lambda text: "[]", "not a Thalweg result"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3"),
        (lambda text: text.replace('"nfev"', '"calls"'), "nfev"),
    ],
)
def test_another_file_is_refused_with_the_reason(tmp_path, change, words):
    path = tmp_path / "result.json"
    thalweg.search(bowl, BOX).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(ValueError, match=words):
        Result.load(path)


@pytest.mark.slow
def test_every_result_can_be_drawn(result, tmp_path):
    pytest.importorskip("matplotlib")
    figure = result.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert figure.axes[0].get_xlabel()


def test_a_simulator_is_drawn_from_its_trials(tmp_path):
    pytest.importorskip("matplotlib")
    calls = []

    def bracket(p):
        calls.append(p)
        return p["wall"] * len(p["metal"]), [p["wall"]]

    bounds = {"metal": thalweg.Choice("tin", "steel"), "wall": (0, 1)}
    result = thalweg.search(bracket, bounds, output_bounds=[(0.5, None)], max_evaluations=8, seed=1)
    metal = result.plot(tmp_path / "plot.svg").axes[1]
    assert len(calls) == 8
    assert [label.get_text() for label in metal.get_xticklabels()] == ["tin", "steel"]
    assert metal.lines[0].get_ydata().min() == result.fun
    assert type(result.x["wall"]) is type(result.trials[0]["wall"]) is float


def test_a_plot_keeps_to_the_constraints(tmp_path):
    pytest.importorskip("matplotlib")
    recorder = Recorder(bowl)
    result = thalweg.search(recorder, [(-5, 5)] * 3, constraints=lambda x: x[0] + 1 <= x[1], seed=1)
    result.plot(tmp_path / "plot.svg")
    assert len(recorder.points) > result.nfev + 100
    assert all(x[0] + 1 <= x[1] for x in recorder.points)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_in_a_terminal_and_never_in_a_pipe(capsys, monkeypatch, terminal):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    thalweg.search(rastrigin, BOX, agree=None, max_evaluations=500, callback=lambda _: None)
    shown = capsys.readouterr().err
    assert ("best" in shown and "/s" in shown and "left" in shown) if terminal else shown == ""
