"""31 test problems of Moré, Garbow and Hillstrom (1981): all but three that NIST repeats, and Osborne 2.

Each is a vector of residuals whose squares are summed. They accept complex points, so the complex step gives
gradients that are exact to rounding.
"""

import numpy as np
from numpy import arange, array, concatenate, cos, exp, sin, sqrt


def rosenbrock(x):
    return concatenate([10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]])


def freudenstein_roth(x):
    a, b = x
    return array([a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b])


def powell_badly_scaled(x):
    return array([1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001])


def brown_badly_scaled(x):
    return array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


def beale(x):
    return array([1.5, 2.25, 2.625]) - x[0] * (1 - array([x[1], x[1] ** 2, x[1] ** 3]))


def jennrich_sampson(x):
    i = arange(1, 11)
    return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1])


def helical_valley(x):
    turns = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0].real < 0)
    return array([10 * (x[2] - 10 * turns), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]])


def bard(x):
    y = array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
    u = arange(1, 16)
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


def gaussian(x):
    y = array([9, 44, 175, 540, 1295, 2420, 3521, 3989, 3521, 2420, 1295, 540, 175, 44, 9]) / 1e4
    return x[0] * exp(-x[1] * ((8 - arange(1, 16)) / 2 - x[2]) ** 2 / 2) - y


def gulf(x):
    t = arange(1, 100) / 100
    distance = 25 + (-50 * np.log(t)) ** (2 / 3) - x[1]
    return exp(-((distance * np.sign(distance.real)) ** x[2]) / x[0]) - t


def box_3d(x):
    t = arange(1, 11) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


def powell_singular(x):
    a, b, c, d = x.reshape(-1, 4).T
    return concatenate([a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2])


def wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c]
    return array([*valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)])


def brown_dennis(x):
    t = arange(1, 21) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


def biggs(x):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def watson(x):
    powers = (arange(1, 30)[:, None] / 29) ** arange(len(x))
    slopes = powers[:, :-1] @ (arange(1, len(x)) * x[1:])
    return concatenate([slopes - (powers @ x) ** 2 - 1, [x[0], x[1] - x[0] ** 2 - 1]])


def penalty_1(x):
    return concatenate([sqrt(1e-5) * (x - 1), [x @ x - 0.25]])


def penalty_2(x):
    n, e, y = len(x), exp(x / 10), exp(arange(1, len(x) + 1) / 10)
    small = concatenate([e[1:] + e[:-1] - y[1:] - y[:-1], e[1:] - exp(-0.1)])
    return concatenate([[x[0] - 0.2], sqrt(1e-5) * small, [arange(n, 0, -1) @ x**2 - 1]])


def variably_dimensioned(x):
    total = arange(1, len(x) + 1) @ (x - 1)
    return concatenate([x - 1, [total, total**2]])


def trigonometric(x):
    return len(x) - cos(x).sum() + arange(1, len(x) + 1) * (1 - cos(x)) - sin(x)


def brown_almost_linear(x):
    return concatenate([x[:-1] + x.sum() - len(x) - 1, [x.prod() - 1]])


def _grid(n):
    return arange(1, n + 1) / (n + 1)


def boundary_value(x):
    t, padded = _grid(len(x)), np.pad(x, 1)
    return 2 * x - padded[:-2] - padded[2:] + t[0] ** 2 * (x + t + 1) ** 3 / 2


def integral_equation(x):
    t = _grid(len(x))
    kernel = np.minimum.outer(t, t) * (1 - np.maximum.outer(t, t))
    return x + t[0] * kernel @ (x + t + 1) ** 3 / 2


def broyden_tridiagonal(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def broyden_banded(x):
    offset = arange(len(x)) - arange(len(x))[:, None]
    return x * (2 + 5 * x**2) + 1 - ((offset >= -5) & (offset <= 1) & (offset != 0)) @ (x * (1 + x))


def linear_full_rank(x):
    return np.pad(x, (0, len(x))) - x.sum() / len(x) - 1


def linear_rank_1(x):
    return arange(1, 2 * len(x) + 1) * (arange(1, len(x) + 1) @ x) - 1


def linear_rank_1_with_zeros(x):
    return np.pad(arange(1, 2 * len(x) - 1), 1) * (arange(2, len(x)) @ x[1:-1]) - 1


def chebyquad(x):
    integrals = [0 if i % 2 else 1 / (1 - i * i) for i in range(1, len(x) + 1)]
    return np.polynomial.chebyshev.chebvander(2 * x - 1, len(x))[:, 1:].mean(axis=0) - integrals


PROBLEMS = [
    (rosenbrock, [-1.2, 1]),
    (freudenstein_roth, [0.5, -2]),
    (powell_badly_scaled, [0, 1]),
    (brown_badly_scaled, [1, 1]),
    (beale, [1, 1]),
    (jennrich_sampson, [0.3, 0.4]),
    (helical_valley, [-1, 0, 0]),
    (bard, [1, 1, 1]),
    (gaussian, [0.4, 1, 0]),
    (gulf, [5, 2.5, 0.15]),
    (box_3d, [0, 10, 20]),
    (powell_singular, [3, -1, 0, 1]),
    (wood, [-3, -1, -3, -1]),
    (brown_dennis, [25, 5, -5, -1]),
    (biggs, [1, 2, 1, 1, 1, 1]),
    (watson, [0] * 9),
    (rosenbrock, [-1.2, 1] * 5),
    (powell_singular, [3, -1, 0, 1] * 3),
    (penalty_1, arange(1, 11)),
    (penalty_2, [0.5] * 10),
    (variably_dimensioned, 1 - arange(1, 11) / 10),
    (trigonometric, [0.1] * 10),
    (brown_almost_linear, [0.5] * 10),
    (boundary_value, _grid(10) * (_grid(10) - 1)),
    (integral_equation, _grid(10) * (_grid(10) - 1)),
    (broyden_tridiagonal, [-1] * 10),
    (broyden_banded, [-1] * 10),
    (linear_full_rank, [1] * 10),
    (linear_rank_1, [1] * 10),
    (linear_rank_1_with_zeros, [1] * 10),
    (chebyquad, _grid(8)),
]
