"""Costs with known minima, and a way to see the points that a search tries."""

import numpy as np

BOX = [(-5, 5)] * 2


def bowl(x):
    return np.sum((x - 1) ** 2)


def rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


class Spy:
    """A cost that keeps its points, and so runs as Python."""

    def __init__(self, fun):
        self.fun, self.seen = fun, []

    def __call__(self, x):
        self.seen.append(x)
        return self.fun(x)

    @property
    def points(self):
        return np.array(self.seen)
