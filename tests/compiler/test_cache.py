"""A second solve sees every change, and pays only for those that matter."""

import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.compiler.support import POINTS, check, run
from thalweg.compiler.program import build_program

rng = np.random.default_rng(0)
SCALE = 2.0
LEVELS = rng.normal(size=30)


def value_of(fun, *args):
    return check(fun, POINTS[:2], args=args, gradient=False, forms=(True,))


def test_a_changed_global_is_seen(monkeypatch):
    def fun(x):
        return SCALE * x[0]

    value_of(fun)
    monkeypatch.setitem(globals(), "SCALE", 3.5)
    value_of(fun)


class Model:
    offset = 1.0

    def __init__(self):
        self.data, self.options = LEVELS.copy(), {"power": 2, "weights": [1.0, 2.0]}
        self.inner, self.table = SimpleNamespace(gain=1.5), pd.DataFrame({"y": LEVELS})

    def __call__(self, x):
        misfit = np.sum(abs(x[0] * self.data - self.table["y"].values) ** self.options["power"])
        return self.inner.gain * misfit + self.offset + np.dot(self.options["weights"], x[:2]) + self.data[3]


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.data.__setitem__(7, 9.0),
        lambda model: model.data.__setitem__(3, 9.0),
        lambda model: setattr(model, "data", LEVELS * 2),
        lambda model: setattr(model, "offset", 4),
        lambda model: setattr(model.inner, "gain", -1.0),
        lambda model: model.options.update(power=3),
        lambda model: model.options["weights"].reverse(),
        lambda model: model.table.__setitem__("y", -LEVELS),
    ],
)
def test_a_change_inside_an_object_is_seen(change):
    model = Model()
    value_of(model)
    change(model)
    value_of(model)


def test_a_program_keeps_the_data_that_it_was_built_with():
    data = LEVELS.copy()
    program = build_program(lambda x, data: np.sum(x[0] * data), POINTS[0], args=(data,))
    data[:] = 0
    assert run(program, POINTS[:1], lanes=False)[0].item() == pytest.approx(POINTS[0, 0] * LEVELS.sum())


def fit(x, t, y):
    return np.sum((x[0] * np.log(t[1:]) + x[1] - np.asarray(y, float)[:-1] ** 2) ** 2)


def test_new_data_on_the_same_path_is_not_interpreted_again():
    programs = [value_of(fit, rng.uniform(1, 2, 30), rng.normal(size=30)) for _ in range(3)]
    assert len({id(program.kernel(gradient=False)) for program in programs}) == 1


def test_a_new_closure_with_new_data_is_not_interpreted_again():
    def make(y):
        return lambda x: np.sum((x[0] - y) ** 2)

    first, second = (value_of(make(rng.normal(size=30))) for _ in range(2))
    assert first.kernel(gradient=False) is second.kernel(gradient=False)


def test_new_numbers_need_no_new_machine_code():
    def fun(x, y, noise):
        return np.sum((x[0] - y / y.std()) ** 2) / noise

    programs = [value_of(fun, rng.normal(size=30), noise) for noise in (0.3, 0.7)]
    assert len({program.native(lanes=True, gradient=False).address for program in programs}) == 1


@pytest.mark.parametrize(
    "fun",
    [
        lambda x, y: np.sum((x[0] * y)[y > 0]),
        lambda x, y: x[0] if y[0] > y[1] else x[1],
        lambda x, y: np.sum(x[0] * y[np.argsort(y)][:20]) * y.max(),
        lambda x, y: sum(x[0] * v**i for i, v in enumerate(y.tolist()[:3])),
        lambda x, y: np.sum(np.concatenate([y, x]) ** 2) + np.sum(np.array([y, y]) * x[0]),
        lambda x, y: np.sum(x[(y > 0).astype(int)] * LEVELS),
    ],
)
def test_new_data_that_may_take_another_path_gives_its_own_answer(fun):
    for _ in range(4):
        value_of(fun, rng.normal(size=30))


def test_two_threads_compile_at_once():
    failures = []

    def solve(power):
        try:
            check(lambda x: np.sum(np.cos(LEVELS * x[0]) ** power), POINTS[:2], forms=(True,))
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=solve, args=(power,)) for power in (2, 3, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
