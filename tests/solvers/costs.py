import numpy as np

BOX = [(-5, 5), (-5, 5)]


def bowl(x):
    return np.sum((x - 1) ** 2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x):
    return 10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))


def shifted(x, centre):
    return np.sum((x - centre) ** 2) + np.sum(np.sin(3 * (x - centre)) ** 2)


class Recorder:
    """A cost that keeps every point as it was given, a copy of it, and its value."""

    def __init__(self, fun):
        self.fun, self.given, self.points, self.values = fun, [], [], []

    def __call__(self, x, *args):
        self.given.append(x)
        self.points.append(x.copy())
        self.values.append(self.fun(x, *args))
        return self.values[-1]


def failing_after(calls, error, fun=rosenbrock):
    def cost(x, *args):
        if len(recorder.values) == calls:
            raise error
        return recorder(x, *args)

    recorder = Recorder(fun)
    return cost, recorder


def assert_same_run(a, b):
    for name in ("x", "fun", "status", "nfev", "nit"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name), err_msg=name)
    if a.history is not None:
        np.testing.assert_equal(vars(a.history), vars(b.history))
