"""Costs that between them use every kind of loop, store and reduction that the renderer knows."""

import math

import numpy as np

_random = np.random.default_rng(5)
TIMES = np.linspace(0, 6, 64)
NOISE = _random.normal(size=64)
MATRIX = _random.normal(size=(45, 20))
GROUPS = _random.integers(0, 20, 70)
BOUNDS = [(0.1, 5), (0, 2), (0.5, 8)]


def cosine(p, t=TIMES):
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t)


def cosine_misfit(p, y):
    return np.sum((cosine(p) - y) ** 2)


def cosines(count, seed=1):
    """True parameters, and noisy curves."""
    random = np.random.default_rng(seed)
    truth = random.uniform([1, 0.1, 1], [4, 0.8, 6], (count, 3))
    return truth, np.array([cosine(p) for p in truth]) + 0.05 * random.normal(size=(count, len(TIMES)))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def fit(x):
    return cosine_misfit(x, NOISE)


def regression(x):
    return np.sum(np.log1p(np.exp(MATRIX @ x))) + np.max(np.abs(MATRIX @ x)) + np.min(x)


def gather(x):
    return np.sum((x[GROUPS] - np.arange(70) / 70) ** 2) + np.sum(x > 0.5)


def recurrence(x):
    levels = np.zeros(len(NOISE))
    for i in range(1, len(NOISE)):
        levels[i] = x[0] * levels[i - 1] + x[1] * NOISE[i]
    return np.sum((levels - np.mean(levels)) ** 2) + np.sum(np.tanh(levels[::-1] * TIMES))


def diffusion(x):
    heat = np.cos(TIMES * x[1])
    for _ in range(40):
        heat[1:-1] += 0.4 * x[0] * (heat[2:] - 2 * heat[1:-1] + heat[:-2])
    return np.sum(heat**2 * TIMES)


def newton(x):
    root = 1.0
    while abs(root * root - x[0]) > 1e-5:
        root = (root + x[0] / root) / 2
    try:
        return root + math.log(x[1] - 0.5) + NOISE[int(x[1] * 60)]
    except ValueError:
        return 7.0


def pairs(x):
    points = x.reshape(-1, 2)
    return np.sum(np.exp(-np.sum((points[:, None] - points[None]) ** 2, axis=-1)))


# With the number of variables. Each is smooth at almost every point of (0.1, 0.9) in each.
SHAPES = [
    (fit, 3),
    (rosenbrock, 50),
    (regression, 20),
    (gather, 20),
    (recurrence, 2),
    (diffusion, 2),
    (newton, 2),
    (pairs, 24),
]


def points_for(size, count=5):
    return np.random.default_rng(size).uniform(0.1, 0.9, (count, size))


def differences(fun, x, step=1e-6):
    return np.array([(fun(x + shift) - fun(x - shift)) / (2 * step) for shift in step * np.eye(len(x))])
