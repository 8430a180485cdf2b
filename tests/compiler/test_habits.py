"""Habits of applied costs: labels, records, pandas, and arrays whose length depends on the parameters."""

import bisect
import cmath
import contextlib
import copy
import itertools
import math
import operator
from collections import defaultdict, namedtuple
from dataclasses import asdict, astuple, dataclass, fields

import numpy as np
import pandas as pd

from tests.compiler.support import Costs

cost = Costs()
rng = np.random.default_rng(0)
T, Y = np.linspace(0.1, 3, 30), rng.normal(size=30)
FRAME = pd.DataFrame({"t": T, "y": np.where(np.arange(30) % 7, Y, np.nan)}, index=np.arange(30) * 2)
GAMES = [("abc"[i], "abc"[j], float(i > j)) for i, j in rng.integers(0, 3, (2000, 2))]
Pair = namedtuple("Pair", "a b")


@dataclass
class Rates:
    up: float
    down: float


class Plant:
    def __init__(self, **settings):
        self.__dict__.update(settings)


PLANT = Plant(gain=1.0, weights=np.ones(3))

cost(lambda x: (np.sin if x[0] > 0 else np.cos)(x[1]) + {"a": 1, "b": x[2]}["a" if x[3] > 0 else "b"])
cost(lambda x: Rates(**asdict(Rates(*x[:2]))).down + sum(astuple(Rates(*x[2:]))) * len(fields(Rates)))
cost(
    lambda x: (
        namedtuple("Two", "a b")._make(x[:2]).b * operator.itemgetter(1)(x)
        + operator.attrgetter("a")(Pair(*x[2:]))
    )
)
cost(lambda x: next((s for s in (-1, 0, 1) if s > x[0]), 2) * x[1] + T[bisect.bisect(T.tolist(), x[2])])
cost(lambda x: sum(itertools.accumulate(Y, lambda s, v: x[0] / 2 * s + v)) + list(x).index(max(x)))
cost(lambda x: min((v * v, k) for k, v in enumerate(x))[1] * x[0] + sorted((x[1] * Y).tolist())[20])
cost(lambda x: abs(cmath.rect(x[0], x[1]) + 1) + math.factorial(int(4 * x[2])))
cost(lambda x: sum(x[i] * v for (i,), v in np.ndenumerate(x)) + sum(itertools.chain.from_iterable([x, x])))
cost(np.errstate(all="ignore")(lambda x: np.log(abs(x)).sum()))
cost(lambda x: np.sum((np.concatenate([x[1] * T[x[0] > T], x[2] + T[x[0] <= T]]) - Y) ** 2))
cost(
    lambda x: (x[1] * Y)[x[0] < Y][-1] + np.diff((x[2] * T**2)[x[0] < Y]).sum() + Y[np.where(x[3] < Y)].sum()
)
cost(lambda x: np.sum((x[1] * Y[: -int(5 * abs(x[0])) - 1] - T[int(5 * abs(x[0])) + 1 :]) ** 2))
cost(lambda x: (FRAME[["t", "y"]] @ x[:2]).std() + FRAME.t.apply(lambda t: math.exp(x[2] * t)).mean())
cost(lambda x: (x[0] * FRAME.y).cumsum().diff().abs().median() + pd.Series(x[1] * T).shift(2).fillna(1).sum())
cost(
    lambda x: (FRAME * x[:2]).sum(axis=1).std() + x[2:] @ FRAME.cov() @ x[2:] + FRAME.mul(x[2:]).mean().max()
)
cost(
    lambda x: (
        np.sum(FRAME.y[x[0] + 1 < FRAME.t] ** 2)
        + (x[1] * FRAME.y).dropna().std()
        + (x[2] * FRAME.t)[3:].sum()
    )
)
cost(lambda x: pd.DataFrame({"e": x[0] * T - Y}).e.where(Y > 0, x[1]).sum() + np.sum(x, initial=2))
cost(lambda x: np.sum(x[0] * T.astype(np.float32)) + round(100 * x[1], -1) + np.array(x, order="C")[2])


@cost
def nested_lists(x):
    states = [[0.0, 0.0] for _ in T]
    for i in range(1, len(T)):
        states[i][0] = states[i - 1][0] * x[0] / 2 + Y[i]
    return sum(state[0] for state in states)


@cost
def ratings_by_name(x):
    rating, loss = dict.fromkeys("abc", 0.0), 0
    for a, b, result in GAMES:
        surprise = result - 1 / (1 + np.exp(rating[b] - rating[a]))
        rating[a] += 0.1 * abs(x[0]) * surprise
        loss += surprise**2
    return loss


@cost
def regimes(x):
    mode, level, totals = "filling", 0.0, defaultdict(float)
    for y in Y:
        if level > x[0]:
            mode = "draining"
        match mode:
            case "filling":
                level += abs(y) * x[1]
            case _:
                level *= 0.9
    totals["level"] += level
    return sum(totals.values())


@cost
def unused_message(x):
    def review(v):
        return (False, f"{v:.2f} is negative") if v < 0 else (True, "")

    is_fine, _ = review(x[0])
    with contextlib.suppress(ValueError):
        return math.log(x[1]) if is_fine else 5
    return 9


@cost
def copied_plant(x):
    plant, other = copy.deepcopy(PLANT), Plant(gain=x[1])
    plant.weights[0] = x[0]
    return copy.copy(plant).weights.sum() * vars(other)["gain"] + PLANT.weights.sum()


@cost
def new_columns(x):
    frame = FRAME.copy()
    frame["model"] = x[0] * np.exp(-x[1] * frame["t"])
    frame["error"] = (frame.model - frame.y) ** 2
    excess = frame.y - x[3]
    excess[excess < 0] = 0
    return excess.sum() + frame["error"].mean() + FRAME.assign(z=x[2] * FRAME.t).z.max()


@cost
def capped_by_position(x):
    y = x[0] * Y
    y[np.where(y > x[1])] = x[1]
    late = np.flatnonzero(y < -0.2)
    return y.sum() + (T[late[0]] if len(late) else 0)


@cost
def grows_an_array(x):
    levels = np.array([1.0])
    for y in np.tile(Y, 100):
        levels = np.append(levels, levels[-1] * x[0] / 2 + y)
    return np.sum(levels**2)


@cost
def changes_an_array_that_it_grew(x):
    levels = []
    for y in Y:
        levels = np.append(levels, x[0] * y)
    levels[0] = x[1]
    return levels.sum()


class Tally:
    total = 0.0


@cost
def shadows_a_class_attribute(x):
    tally = Tally()
    for y in Y:
        tally.total += (x[0] - y) ** 2
    return tally.total


@cost
def replaces_a_column_again_and_again(x):
    frame = FRAME.copy()
    for _ in range(30):
        frame["t"] = frame["t"] * x[0] / 2 + 1
    return frame["t"].sum()


test_agrees_with_python = cost.test()
