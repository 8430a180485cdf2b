"""Where single numbers are taken for data, one trace gives Python's values for any of them."""

import numpy as np
import pytest

import thalweg.compat.scipy as ours
from thalweg.compat.scipy._calls import FREE_TRACINGS, listeners
from thalweg.compiler.cache.entries import Cache
from thalweg.compiler.cache.numbers import NUMBERS_ARE_DATA
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import Launcher, build_program

X = np.array([0.5, 2.0])
T = np.linspace(0, 1, 40)
WEIGHT = 1.0
NUMBERS = (1.0, 0.0, 2.0, -0.3, 1e9, 1.0)


@pytest.fixture
def as_data():
    token = NUMBERS_ARE_DATA.set(True)
    yield
    NUMBERS_ARE_DATA.reset(token)


def compiled(fun, *args):
    program = build_program(fun, X, args=args, replays=True)
    launcher = Launcher(program, program.native(lanes=False, gradient=False))
    return launcher.values.item() if launcher.at(X) else None


def formula(x, k):
    return k * x[0] + np.sum(np.exp(-k * k * T)) + (x[1] ** 2 if k > 0 else -x[1])


def of_global(x):
    return formula(x, WEIGHT)


def in_global(k):
    globals()["WEIGHT"] = k
    return (of_global,)


PLACES = {
    "argument": lambda k: (formula, k),
    "cell": lambda k: (lambda x: formula(x, k),),
    "default": lambda k: (lambda x, t=T, k=k: formula(x, k) + t[3],),
    "tuple": lambda k: (lambda x, pair: formula(x, pair[1]) + pair[0] @ T, (T, k)),
    "global": in_global,
}


@pytest.mark.parametrize("kind", [float, np.float64])
@pytest.mark.parametrize("place", PLACES)
def test_one_trace_serves_every_number(as_data, place, kind):
    before = Cache.misses
    for number in NUMBERS:
        fun, *args = PLACES[place](kind(number))
        assert compiled(fun, *args) == pytest.approx(fun(X, *args), rel=1e-13)
    assert Cache.misses == before + 1


def test_a_float_raises_where_numpys_does_not(as_data):
    def cost(x, k):
        return x[0] + 1 / k

    assert [compiled(cost, k) for k in (2.0, 0.0, np.float64(0), 4)] == [1.0, None, np.inf, 0.75]


def test_one_function_in_two_places_may_become_two(as_data):
    def scaling(k):
        return lambda value: k * value

    def cost(x, f, g):
        return f(x[0]) + g(x[1])

    both = scaling(3.0)
    assert [compiled(cost, both, both), compiled(cost, scaling(2.0), scaling(5.0))] == [7.5, 11.0]


def test_a_number_that_a_library_reads_is_followed(as_data):
    for k in NUMBERS:
        knots = [0.0, k]
        assert compiled(lambda x, knots, k: np.dot(knots, x) + k, knots, k) == 3 * k


def test_side_effects_are_refused(as_data):
    seen = []

    def cost(x, k):
        seen.append(k)
        return k * x[0]

    with pytest.raises(CompileError, match="can't be data"):
        compiled(cost, 2.0)


@pytest.fixture
def reasons():
    seen = []
    listeners.append(lambda call: seen.append(call.reason))
    yield seen
    listeners.pop()


def test_a_loop_over_a_target_stays_compiled(reasons):
    before = Cache.misses
    for target in np.linspace(1, 5, 2 * FREE_TRACINGS):
        limit = {"type": "eq", "fun": lambda x, total: x.sum() - total, "args": (target,)}
        result = ours.minimize(lambda x: x[0] ** 2 + 3 * x[1] ** 2, [0, 0], constraints=limit)
        assert result.x == pytest.approx([0.75 * target, 0.25 * target])
    assert set(reasons) == {None} and Cache.misses - before <= FREE_TRACINGS + 1
    assert not NUMBERS_ARE_DATA.get()


def test_a_loop_whose_number_must_be_known_is_still_right():
    for stop in np.arange(2.5, FREE_TRACINGS + 6):
        centre = ours.brent(lambda x, stop: np.sum((x - np.arange(stop)) ** 2), (stop,))
        assert centre == pytest.approx(np.arange(stop).mean())
