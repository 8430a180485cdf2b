"""Python's own functions, containers and classes."""

import cmath
import copy
import functools
import itertools
import math
import operator
import warnings
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.compiler.support import Costs

cost = Costs()
rng = np.random.default_rng(0)
PAIRS = [tuple(row) for row in rng.normal(size=(60, 2)).tolist()]
RECORDS = [{"name": f"site {i}", "t": t, "y": y} for i, (t, y) in enumerate(PAIRS)]
SETTINGS = {"weight": 2.0, "mode": "abs", "limits": (0.1, 0.9)}

cost(lambda x: math.exp(x[0]) + math.sin(x[1]) * math.atan2(x[2], x[3]) + math.hypot(*x) + math.erf(x[0]))
cost(lambda x: math.log(x[0], 3) + math.sqrt(x[1]))
cost(lambda x: math.acos(x[0]) + math.pow(x[1], x[2]) + math.exp(600 * x[3]) * 1e-300)
cost(lambda x: math.floor(3 * x[0]) + math.ceil(x[1]) * x[2] + int(4 * x[3]) + round(x[0]) + round(x[1], 2))
cost(
    lambda x: float(x[0]) % 0.7 + float(x[1]) // -0.3 + int(9 * x[2]) % -4 + int(9 * x[3]) // 2 + x[0] % -0.4
)
cost(lambda x: 1 / int(x[0]) + x[1])
cost(lambda x: float(x[0]) ** -int(2 * abs(x[1])) + 2 ** int(3 * x[2]) + (-1) ** int(5 * x[3]))
cost(lambda x: abs(float(x[0]) ** 0.3), may_defer=True)
cost(lambda x: (float(x[0]) > 0) + (float(x[1]) > 0) + ((x[2] > 0) + (x[3] > 0)) * x[0])
cost(lambda x: max(x) - min(x[0], x[1], 0.2) + max(x, key=abs) + min((v for v in x if v > 0), default=3))
cost(lambda x: max(0.1, np.sqrt(x[0])) + max(np.sqrt(x[1]), 0.1), gradient=False)
cost(lambda x: sum(v**2 for v in x) + math.prod(x) + math.fsum([x[0], 1]) + sorted(x)[1])
cost(lambda x: any(v > 1 for v in x) + 2 * all(math.log(v + 1.2) < 0.8 for v in x if v < 1))
cost(lambda x: sum(i * a * b for i, (a, b) in enumerate(zip(x, reversed(x), strict=True), 1)))
cost(lambda x: sum(map(lambda a, b: a * b, x, x[1:])) + sum(filter(lambda v: v > 0, x)))
cost(lambda x: sum((a - b) ** 2 for a, b in itertools.combinations(x, 2)) + functools.reduce(operator.mul, x))
cost(lambda x: (x[0] > 0 and x[1]) or x[2])
cost(lambda x: x[1] if -1 < x[0] < x[2] else x[3] * (int(x[0]) in (0, 1)))
cost(lambda x: abs(cmath.exp(complex(x[0], x[1])) / (x[2] + 2j)) + cmath.phase(cmath.sqrt(x[3] + 0.1j)))
cost(lambda x: [1.0, 5.0, 2.0][int(abs(x[0]) * 2.5)] * x[1])
cost(lambda x: sum((x[0] * r["t"] + x[1] - r["y"]) ** 2 for r in RECORDS))
cost(lambda x: np.std([x[0] * t - y for t, y in PAIRS if y > 0]))
cost(lambda x: np.mean([x[0] * t - y for t, y in PAIRS if y > x[1]] + [x[2]]))
cost(lambda x: sum(sum(row) for row in [[a * b for a in x] for b in x.tolist()]))
cost(lambda x: x[0] * sum(math.comb(5, k) * x[1] ** k / math.factorial(k) for k in range(30)))


@cost
def unpacking_and_dicts(x):
    first, *middle, last = x
    named = {f"p{i}": v for i, v in enumerate(middle)}
    named.update(last=last)
    named["first"] = first * SETTINGS.get("weight", 1)
    (low, high), total = SETTINGS["limits"], 0
    for key, value in {**named, "one": 1}.items():
        total += abs(value) if SETTINGS["mode"] == "abs" and key.startswith("p") else value * low
    return total + high * named.pop("p0") + len(named)


def model(t, scale, *rest, shift=0.5, **more):
    return scale * t + sum(rest) + shift + more.get("extra", 0)


shifted = functools.partial(model, 2.0, shift=0.1)
cost(lambda x: shifted(*x) + model(t=x[0], scale=x[1], extra=x[2]) * functools.partial(model, x[3])(2))


@cost
def closures(x):
    calls = 0

    def scaled(v, by=x[0]):
        nonlocal calls
        calls += 1
        return v * by * calls

    def power(n):
        return 1 if n == 0 else x[1] * power(n - 1)

    return scaled(x[2]) + scaled(x[3], 2) + power(3) + (y := x[0] + 1) * y


@dataclass(frozen=True)
class Spring:
    stiffness: float
    rest: float = 1.0
    loads: list = field(default_factory=list)

    @property
    def compliance(self):
        return 1 / (3 + self.stiffness)

    def energy(self, length):
        return self.stiffness * (length - self.rest) ** 2


SPRINGS = [Spring(a, b) for a, b in PAIRS]


class Point(NamedTuple):
    u: float
    v: float

    def size(self):
        return self.u**2 + self.v**2


class Vector:
    def __init__(self, u, v):
        self.u, self.__v = u, v

    def __add__(self, other):
        return Vector(self.u + other.u, self.__v + other.__v)

    def __rmul__(self, factor):
        return Vector(factor * self.u, factor * self.__v)

    def __call__(self):
        return self.u * self.__v


class Offset(Vector):
    UNIT = 0.5

    def __init__(self, u):
        super().__init__(u, self.twice(self.UNIT))

    @staticmethod
    def twice(v):
        return 2 * v


@cost
def objects(x):
    spring, point, box = Spring(x[0], rest=x[1]), Point(x[2], v=x[3]), SimpleNamespace(total=0)
    spring.loads.append(point.size())
    box.total += (
        spring.energy(point.u) + spring.compliance + spring.loads[0] + replace(spring, rest=2).energy(1)
    )
    return box.total + (Offset(x[0]) + 3 * Vector(*point))() + point._replace(u=1).size()


cost(lambda x: sum(spring.energy(x[0]) * spring.compliance for spring in SPRINGS))


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@functools.cache
def weights(n):
    return np.arange(n) / n


@cost
@doubled
def decorated(x):
    import numpy

    return numpy.dot(weights(len(x)), x)


def neighbours(values):
    for i in range(len(values) - 1):
        yield values[i], values[i + 1]


cost(lambda x: sum(a * b for a, b in neighbours(x)) + len(list(neighbours(x))))


@cost
def lists(x):
    values = [0.0] * 3 + list(x)
    values[0], other = x[1], copy.deepcopy(values)
    values += [x[2]]
    values.insert(1, values.pop() * 2)
    del values[2]
    if x[0] > 0:
        other.append(x[3])
    return sum(v * i for i, v in enumerate(values[::-1])) + sum(other) * len(other) + other[-1]


@cost
def type_questions(x):
    if not isinstance(x, np.ndarray) or x is None or np.isscalar(x) or not isinstance(x[0], float):
        raise TypeError(f"bad {x}")
    return x[0] * hasattr(x, "shape") + x.ndim + x.shape[0]


@cost(may_defer=True)
def numpy_raises(x):
    try:
        with np.errstate(invalid="raise"):
            return np.sqrt(x[0]) + np.log(x[1:] + 1.2).sum()
    except FloatingPointError:
        return 7.0


@cost(may_defer=True)
def warnings_raise(x):
    with warnings.catch_warnings(), np.errstate(all="warn"):
        warnings.filterwarnings("error")
        try:
            return np.log(x[0])
        except RuntimeWarning:
            return 7.0


test_agrees_with_python = cost.test()
