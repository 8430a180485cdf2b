"""Constrained problems whose answers are known in closed form."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import thalweg

BOX = [(-5, 5)] * 2


def search(fun, constraints, bounds=BOX, **options):
    return thalweg.search(fun, bounds, constraints=constraints, **{"seed": 1, **options})


class Recorder:
    """A cost that keeps every point that it is given, and so runs as Python."""

    def __init__(self, fun):
        self.fun, self.points = fun, []

    def __call__(self, x, *args):
        self.points.append(x)
        return self.fun(x, *args)


def bowl(x):
    return np.sum((x - 1) ** 2)


def pulled(x):
    """Least at (2, -1). With x <= y it is least at (0.5, 0.5), where it is 4.5."""
    return (x[0] - 2) ** 2 + (x[1] + 1) ** 2


def guarded(x):
    """The same, but it raises where x > y, compiled or not."""
    return pulled(x) + 0 * math.sqrt(x[1] - x[0])


def ordered(x):
    return x[0] <= x[1]


def squares(x):
    return np.sum(x**2)


ORDERED = {
    "predicate": ordered,
    "linear": LinearConstraint([1, -1], ub=0),
    "nonlinear": NonlinearConstraint(lambda x: x[0] - x[1], -np.inf, 0),
}
CIRCLE = NonlinearConstraint(squares, 1, 1)
IMPOSSIBLE = NonlinearConstraint(squares, -np.inf, -1)


class Problem(NamedTuple):
    constraints: Any
    x: Any  # The least of `pulled`, which is the feasible point nearest to (2, -1).


ON_CIRCLE = np.array([2, -1]) / math.sqrt(5)
NEAREST = {
    "linear equality": Problem(LinearConstraint([1, 1], 3, 3), [3, 0]),
    "linear range": Problem(LinearConstraint([1, 1], 3, 4), [3, 0]),
    "linear corner": Problem(LinearConstraint([[1, -1], [1, 2]], [-np.inf, 3], [0, np.inf]), [1, 1]),
    "repeated equality": Problem(LinearConstraint([[1, 1], [2, 2]], [3, 6], [3, 6]), [3, 0]),
    "equality as two inequalities": Problem(LinearConstraint([[1, -1], [-1, 1]], ub=0), [0.5, 0.5]),
    "bounds": Problem(Bounds([-1, 0], [1, 3]), [1, 0]),
    "inactive": Problem(NonlinearConstraint(squares, 0, 16), [2, -1]),
    "disc": Problem(NonlinearConstraint(squares, -np.inf, 1), ON_CIRCLE),
    "circle": Problem(CIRCLE, ON_CIRCLE),
    "ring": Problem(NonlinearConstraint(squares, 9, 16), 3 * ON_CIRCLE),
    "vector": Problem(
        NonlinearConstraint(lambda x: np.array([squares(x), x[1] - x[0]]), [2, 0], [2, np.inf]), [1, 1]
    ),
    "list of values": Problem(NonlinearConstraint(lambda x: [x[0], -x[1]], -np.inf, 0), [0, 0]),
    "curved predicate": Problem(lambda x: squares(x) <= 1, ON_CIRCLE),
    "strict predicate": Problem(lambda x: x[0] < x[1], [0.5, 0.5]),
    "chained predicate": Problem(lambda x: x[0] <= x[1] <= 0, [0, 0]),
    "array of bools": Problem(lambda x: np.abs(x) <= 0.5, [0.5, -0.5]),
    "either of two": Problem(lambda x: x[0] <= 0 or x[1] >= 0, [2, 0]),
    "every kind": Problem([ordered, NonlinearConstraint(squares, 2, 9), LinearConstraint([1, 1], 0)], [1, 1]),
    "dict": Problem({"type": "eq", "fun": lambda x, r: squares(x) - r, "args": (1,)}, ON_CIRCLE),
    "dicts": Problem([{"type": "ineq", "fun": lambda x: x[1] - x[0]}], [0.5, 0.5]),
}
