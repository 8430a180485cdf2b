"""Costs that several test files use."""

import numpy as np

import thalweg


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_gradient(x):
    gradient = np.zeros_like(x)
    valley = x[1:] - x[:-1] ** 2
    gradient[1:] = 200 * valley
    gradient[:-1] -= 400 * x[:-1] * valley + 2 * (1 - x[:-1])
    return gradient


def bowl(x):
    return np.sum((x - 1) ** 2)


def least_squares(seed, size, condition=30.0):
    """A cost |Ax - b|^2 that returns its gradient too, with A and b. `condition` is that of A."""
    generator = np.random.default_rng(seed)
    left = np.linalg.qr(generator.normal(size=(size + 5, size)))[0]
    right = np.linalg.qr(generator.normal(size=(size, size)))[0]
    matrix, data = left * np.geomspace(1, condition, size) @ right, generator.normal(size=size + 5)

    def cost(x):
        residuals = matrix @ x - data
        return residuals @ residuals, 2 * residuals @ matrix

    return cost, matrix, data


def minimize_in(mode, fun, x0, jac, **options):
    """Solve with the compiler's gradient, with the one given, or with finite differences."""
    with np.errstate(all="ignore"):
        return thalweg.minimize(
            fun, x0, jac=jac if mode == "given" else None, compile=mode == "compiled", **options
        )
