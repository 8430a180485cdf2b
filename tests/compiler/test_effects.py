"""A compiled cost leaves the world as Python would, or is refused before it has touched it."""

import collections
import contextlib
import csv
import io
import logging
import operator
import random
import re
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

import thalweg
from tests.compiler.support import POINTS
from thalweg.compiler import tracing

T = np.linspace(0, 4, 21)
Y = 2 * np.exp(-0.7 * T)
BOUNDS = [(-1.5, 3)] * 4
CALLS, LAST = 0, None

# Each makes a cost, and returns it with a function that shows all that it has changed.
REPLAYED, FEEDING = [], []


def replayed(make):
    REPLAYED.append(make)
    return make


def feeding(make):
    FEEDING.append(make)
    return make


def misfit(p):
    return np.sum((p[0] * np.exp(-p[1] * T) - Y) ** 2) + p[2] ** 2 + p[3] ** 2


@replayed
def global_counter():
    global CALLS, LAST
    CALLS, LAST = 0, None

    def cost(p):
        global CALLS, LAST
        CALLS += 1
        LAST = p * 2
        if CALLS % 3 == 0:
            print(f"call {CALLS}: {misfit(p):.4f}", p, end=";\n")
        return misfit(LAST / 2)

    return cost, lambda: (CALLS, LAST)


@replayed
def best_so_far():
    best, where, history = np.inf, None, []

    def cost(p):
        nonlocal best, where
        value, mark = misfit(p), ""
        if value < best:
            best, where, mark = value, p.copy(), "*"
        message = f"{value:8.3f}"
        print(message + mark, "%d" % len(history), "{:.2f}".format(p[0]))  # noqa: UP031, UP032
        history.append({"p": tuple(p), "value": float(value), "sign": "up" if p[0] > 0 else "down"})
        return value

    return cost, lambda: (best, where, history)


@replayed
def shared_dict():
    state = {"calls": 0, "weight": 2.0, "seen": collections.deque(maxlen=3)}

    def scaled(p, weight, rate, **others):
        return weight * misfit(p) + rate

    def cost(p):
        state["calls"] += 1
        state["seen"].append(int(10 * p[0]))
        state["rate"] = p[1] ** 2
        return scaled(p, state["weight"], state["rate"])

    return cost, lambda: state


@replayed
def dict_of_settings():
    settings = {"a": 1.0, "c": 3.0}

    def model(a, b, c):
        return a * np.exp(-b * T) + c

    def cost(p):
        settings["a"] = p[0]
        settings.update(b=p[1])
        return np.sum(model(**settings) ** 2)

    return cost, lambda: settings


@replayed
def model_with_scratch():
    class Model:
        solves = 0

        def __init__(self):
            self.t, self.losses = T, []

        @property
        def rate(self):
            return self.__rate

        @rate.setter
        def rate(self, value):
            self.__rate = abs(value)

        def simulate(self):
            Model.solves += 1
            self.level, self.levels = self.start, []
            for _ in range(100):
                self.level *= 1 - self.rate / 100
                self.levels.append(self.level)

        def __call__(self, p):
            self.start, self.rate = p[:2]
            if p[2] > 1:
                return 1e3
            self.simulate()
            loss = (self.level - 1) ** 2 + self.t[3] * sum(self.levels)
            self.losses.append(loss)
            self.report()
            return loss

        def report(self):
            if len(self.losses) % 2:
                print(len(self.losses), round(self.level, 6), self.__rate)

    model = Model()
    return model, lambda: (vars(model), Model.solves)


@replayed
def only_scratch():
    @dataclass(slots=True)
    class Beam:
        width: float = 1.0
        shape: np.ndarray = field(default_factory=lambda: T)

    beam, extra = Beam(), SimpleNamespace()

    def cost(p):
        beam.width = p[0]
        beam.shape = np.outer(T[:3], p).T * (1 + 2j)
        setattr(extra, "parts", [max(0, p[1]), p[2] > 0, T[p[3] < T], T[2:5]])  # noqa: B010
        return abs(beam.shape).sum() * beam.width

    return cost, lambda: (beam.width, beam.shape, vars(extra))


@replayed
def changes_what_it_kept():
    kept = []

    def cost(p):
        kept.append(p)
        row = {"first": p[0]}
        row["count"] = len(kept)
        kept.append(row)
        p[0] = abs(p[0])
        if p[1] > 0:
            p[1:] *= 2
        return misfit(p)

    return cost, lambda: kept


@replayed
def function_attribute_and_default():
    def term(v, seen=[]):  # noqa: B006
        seen.append(v)
        term.calls += 1
        return v * v

    term.calls = 0
    return lambda p: sum(term(p[k % 4] + k) for k in range(7)), lambda: (term.calls, term.__defaults__)


@replayed
def table_and_timer():
    stream, seconds, frame = io.StringIO(), [], pd.DataFrame(columns=["a", "value"])
    writer = csv.writer(stream)

    def cost(p):
        began = time.perf_counter()
        value = misfit(p)
        seconds.append(time.perf_counter() - began >= 0)
        writer.writerow([*np.round(p, 5), len(np.unique(np.sign(p)))])
        frame.loc[len(frame)] = [p[0], value]
        return value

    return cost, lambda: (stream.getvalue(), seconds, frame.to_numpy(float))


@replayed
def logs_and_counts_failures():
    stream, log, failures = io.StringIO(), logging.Logger("effects"), collections.Counter()
    log.addHandler(handler := logging.StreamHandler(stream))
    handler.setFormatter(logging.Formatter("%(funcName)s:%(lineno)d %(message)s"))

    def cost(p):
        try:
            log.info("trying %s", p)
            if p[0] < 0:
                raise ValueError("negative")
            return misfit(p)
        except ValueError:
            failures["negative"] += 1
            return 1e3

    return cost, lambda: (stream.getvalue(), dict(failures))


@replayed
def reports_within_a_long_loop():
    warned = []

    def cost(p):
        level = 0.0
        for step in range(500):
            level += p[0] / 100
            if level > 4:
                warned.append(step)
                break
        return level**2

    return cost, lambda: warned


@replayed
def inner_reporter():
    lines = []

    def cost(p):
        def show(label, digits=3):
            print(label, np.round(p, digits))

        lines.append(1)
        if len(lines) % 2:
            show("at")
        return misfit(p)

    return cost, lambda: lines


@replayed
def lists_and_arrays_that_it_fills():
    settings, work, totals, rows = [1.0, 2.0, 3.0], np.zeros(4), np.zeros(4), np.zeros((200, 2))
    count, kept = [0], []

    def cost(p):
        settings[0], settings[-1] = p[:2]
        work[:2] = p[2:]
        kept.append(work.copy())
        work[0] += 1
        totals[:] += p
        rows[count[0]] = p[0], sum(settings)
        count[0] += 1
        return sum(settings) * work.sum()

    return cost, lambda: (settings, work, totals, rows, kept)


@feeding
def reads_what_a_view_shows():
    whole = np.zeros(4)
    part = whole[2:]

    def cost(p):
        before = part.sum()
        whole[:3] = p[:3]
        return before + p[0]

    return cost, lambda: whole


@feeding
def asks_for_a_key_that_it_adds():
    cache = {}

    def cost(p):
        scale = 2.0 if "seen" in cache else 1.0
        cache["seen"] = True
        return scale * p[0]

    return cost, lambda: cache


@replayed
def one_statement_changes_several_objects():
    dicts, lists, arrays = [{}, {}, {}], [[0.0], [0.0]], [np.zeros(2), np.zeros(2)]

    def cost(p):
        for holder in (*dicts, *lists, *arrays):
            holder[0] = p[0]
        return misfit(p) + dicts[2][0] + lists[1][0] + arrays[1][0]

    return cost, lambda: (dicts, lists, arrays)


def _feeds(change):
    state = SimpleNamespace(n=0, data=T.copy(), items=[1.0], named={"w": 1.0}, nested=[[1.0]])

    def cost(p):
        value = p[0] * (state.n + state.data.sum() + sum(state.items) + state.named["w"] + state.nested[0][0])
        change(state, p)
        return value

    return cost, lambda: vars(state)


def _in_turn(state, p):
    for row in state.nested:
        row[0] += 1


def _through_an_alias(state, p):
    if time.time():
        view = np.asarray(state.data)[2:]
        view *= 2


def _rarely(state, p):
    if p[0] > 100:
        state.named["w"] = 2.0


for _change in (
    lambda state, p: setattr(state, "n", p[0]),
    lambda state, p: state.items.append(1.0),
    lambda state, p: state.named.update(w=p[1]),
    lambda state, p: random.shuffle(state.data),
    lambda state, p: np.add(state.data, 1, state.data),
    lambda state, p: state.data.fill(p[0]),
    lambda state, p: vars(state).update(n=3),
    lambda state, p: exec("state.n += 1"),
    lambda state, p: operator.setitem(state.items, 0, p[0]),
    lambda state, p: operator.setitem(state.data, 3, p[0]),
    _in_turn,
    _through_an_alias,
    _rarely,
):
    feeding(lambda change=_change: _feeds(change))


@feeding
def stops_by_its_count():
    calls = [0]

    def cost(p):
        try:
            calls[0] += 1
            if calls[0] > 5:
                raise StopIteration
        except StopIteration:
            return 0.0
        return misfit(p)

    return cost, lambda: calls


@feeding
def sets_on_some_paths():
    state = SimpleNamespace(level=1.0)

    def cost(p):
        if p[0] > 0:
            state.level = p[1]
        return state.level

    return cost, lambda: vars(state)


@feeding
def counts_in_a_library_callback():
    calls = []

    def shape(t, rate):
        calls.append(t)
        return np.exp(-rate * t)

    return lambda p: np.vectorize(shape)(T[:3], p[0]).sum(), lambda: calls


def assert_alike(ours, theirs):
    """To rounding. A number's type may be wider only where it depends on a branch."""
    if isinstance(theirs, str):
        numbers = re.compile(r"\d+\.\d{9,}")
        assert numbers.sub("#", ours) == numbers.sub("#", theirs)
        assert_alike(*[np.array(numbers.findall(text), float) for text in (ours, theirs)])
        return
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, (list, tuple, collections.deque)):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif theirs is not None:
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-13, strict=True)


def outcome(make, use):
    cost, observe = make()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        values = use(cost)
    return values, observe(), printed.getvalue()


@pytest.mark.parametrize("make", REPLAYED)
def test_each_call_has_the_effects_of_one_in_python(make):
    def compiled(cost):
        fast = thalweg.compile(cost, POINTS[0])
        return [fast.value_and_grad(p)[0] if k == 3 else fast(p) for k, p in enumerate(POINTS)]

    in_python = outcome(make, lambda cost: [float(cost(p.copy())) for p in POINTS])
    assert_alike(outcome(make, compiled), in_python)
    assert_alike(outcome(make, compiled), in_python)  # The first one's objects aren't the second's.


@pytest.mark.slow
@pytest.mark.parametrize("make", REPLAYED)
def test_a_search_has_the_effects_of_one_in_python(make):
    points = []

    def search(cost):
        def recorded(p):
            points.append(p.copy())
            return cost(p)

        return thalweg.search(recorded, BOUNDS, seed=0, max_evaluations=150, compile=True).nfev

    assert_alike(outcome(make, search), outcome(make, lambda cost: len([*map(cost, points)])))


@pytest.mark.parametrize("make", FEEDING)
def test_an_effect_on_the_result_is_refused_before_it_happens(make):
    cost, observe = make()
    with pytest.raises(thalweg.CompileError):
        thalweg.compile(cost, POINTS[0])
    assert_alike(observe(), make()[1]())


TABLE = pd.DataFrame({"t": T})


def adds_to_its_set(p):
    seen = set(BOUNDS)
    seen.add(p[0])
    return misfit(p)


def sets_a_column_of_its_table(p):
    twice = pd.concat([TABLE, TABLE])
    twice["level"] = p[0]
    return twice["level"].sum()


def sets_an_item_within_its_distribution(p):
    normal = stats.norm(loc=1)
    normal.kwds["loc"] = 2
    return normal.pdf(p[0])


def writes_into_its_spline(p):
    spline = interpolate.CubicSpline(T, Y)
    spline.c[0, 0] = p[0]
    return spline(p[1])


@pytest.mark.parametrize(
    "cost",
    [
        adds_to_its_set,
        sets_a_column_of_its_table,
        sets_an_item_within_its_distribution,
        pytest.param(
            writes_into_its_spline,
            marks=pytest.mark.skipif(
                not isinstance(interpolate.PPoly.c, property),
                reason="An older SciPy's is refused later, by the comparison with Python.",
            ),
        ),
    ],
)
def test_a_change_to_an_object_that_each_call_makes_is_refused_at_once(cost, monkeypatch):
    passes, interpret = iter(range(2)), tracing._entry
    monkeypatch.setattr(tracing, "_entry", lambda *args: (next(passes), interpret(*args))[1])
    with pytest.raises(thalweg.CompileError, match="changes an object that it has made") as refusal:
        thalweg.compile(cost, POINTS[0])
    assert refusal.value.line == cost.__code__.co_firstlineno + 2


@pytest.mark.parametrize(
    "solve",
    [
        lambda cost: thalweg.minimize(cost, [1, 1, 1, 1]),
        lambda cost: thalweg.search(cost, BOUNDS, seed=0, callback=lambda result: None),
        lambda cost: thalweg.search(cost, BOUNDS, seed=0, constraints=lambda p: p[0] + p[1] < 5),
    ],
)
def test_a_whole_solve_records_each_evaluation_once(solve):
    history = []

    def cost(p):
        value = misfit(p)
        history.append((value, p))
        return value

    result = solve(cost)
    assert result.compiled and result.success and len(history) == result.nfev
    assert any(value == result.fun and (p == result.x).all() for value, p in history[2:])
    assert all(value == pytest.approx(misfit(p), rel=1e-12, abs=1e-14) for value, p in history[::20])


def counts_and_little_else(p):
    global CALLS
    CALLS += 1
    return (p[0] - 1) ** 2


def test_python_keeps_a_cost_that_a_replay_would_slow_down():
    assert "so quick" in thalweg.minimize(counts_and_little_else, [0.0]).plan.reason
    assert thalweg.minimize(counts_and_little_else, [0.0], compile=True).compiled


def test_workers_keep_a_cost_that_waits():
    def cost(p):
        time.sleep(1e-4)
        return misfit(p)

    with ThreadPoolExecutor(2) as pool:
        result = thalweg.search(cost, BOUNDS, seed=0, max_evaluations=40, strategy="evolution", workers=pool)
    assert not result.compiled and "workers" in result.plan.reason


def test_an_answer_on_a_jump_is_held_to_python():
    seen = []

    def cost(p):
        seen.append(p[0])
        return misfit(p) + (1e3 if np.exp(p[0]) * 3 > 7 else 0)

    result = thalweg.search(cost, BOUNDS, seed=0)
    assert result.compiled and cost(result.x) == pytest.approx(result.fun)


def test_a_batch_replays_one_problem_after_another():
    order = []

    def cost(p, centre):
        order.append(float(centre))
        return np.sum((p[0] * T - centre) ** 2)

    result = thalweg.minimize(cost, [0.0], batch=(np.arange(5.0),))
    assert result.compiled and order == np.repeat(np.arange(5.0), result.nfev).tolist()


def test_a_fit_replays_its_model():
    rates = []

    def model(t, a, b):
        rates.append(b)
        return a * np.exp(-b * t)

    fit = thalweg.fit(model, T, Y, [1, 1], method="local")
    assert fit.compiled and fit.x == pytest.approx([2, 0.7]) and len(rates) >= fit.nfev


def test_an_effect_may_end_the_solve():
    calls = [0]

    def cost(p):
        calls[0] += 1
        if calls[0] > 50:
            raise TimeoutError
        return misfit(p)

    with pytest.raises(TimeoutError) as caught:
        thalweg.search(cost, BOUNDS, seed=0, compile=True)
    assert (calls[0], caught.value.result.nfev) == (51, 50)


def test_a_constraint_that_reads_the_costs_scratch_runs_as_python():
    state = SimpleNamespace(size=0.0)

    def cost(p):
        state.size = p[0]
        return misfit(p)

    result = thalweg.search(
        cost, BOUNDS, seed=0, max_evaluations=50, strategy="evolution", constraints=lambda p: state.size < 9
    )
    assert result.compiled and "constraints run as Python" in result.plan.notes[0]


def test_effects_that_need_numbers_keep_a_float32_solve_in_python():
    seen = []

    def cost(p):
        seen.append(p[0])
        return misfit(p)

    result = thalweg.search(cost, BOUNDS, seed=0, max_evaluations=50, strategy="evolution", dtype="float32")
    assert not result.compiled and len(seen) == 50


def test_a_log_file_and_a_progress_bar(tmp_path):
    tqdm = pytest.importorskip("tqdm")
    path, bar = tmp_path / "log.txt", tqdm.tqdm(file=io.StringIO())

    def cost(p):
        value = misfit(p)
        with open(path, "a") as log:
            log.write(f"{value}\n")
        bar.update(1)
        bar.set_postfix(value=value, refresh=False)
        return value

    with warnings.catch_warnings(action="error"):
        result = thalweg.search(cost, BOUNDS, seed=0, max_evaluations=200, strategy="evolution")
    assert result.compiled and bar.n == result.nfev == len(np.loadtxt(path))
