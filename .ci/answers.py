"""Solve one problem of each kind. `answers.py save FILE` keeps the answers, and `compare FILE` expects them.

Each platform has its own C library and width of registers, so most answers agree only to the solver's
tolerance. Where the cost is plain arithmetic and the method is classic, they agree to the bit.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.integrate import odeint

import thalweg

TIMES = np.linspace(0, 4, 60)
NOISE = 0.03 * np.sin(np.arange(60.0) ** 2)
COMPILED = {"compile": True, "device": "cpu"}


def ring(t, height, decay, frequency):
    return height * np.exp(-decay * t) * np.cos(frequency * t)


def growth(t, rate, capacity):
    return odeint(lambda y, _: rate * y * (1 - y / capacity), [0.1], t)[:, 0]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rastrigin(x):
    return np.sum((x - 0.5) ** 2 - 10 * np.cos(2 * np.pi * (x - 0.5)))


def arithmetic(x):
    return (x[0] - 1) * (x[0] - 1) + abs(x[0] * x[1] - 3)


def solves():
    """Each is a name, a result and a relative tolerance."""
    classic = {"strategy": "rand1bin", "polish": False, "agree": None, "max_evaluations": 900, "seed": 1}
    yield "classic DE", thalweg.search(arithmetic, [(-5, 5)] * 2, **classic, **COMPILED), 0
    yield "in Python", thalweg.search(arithmetic, [(-5, 5)] * 2, **classic, compile=False), 0
    yield "search", thalweg.search(rastrigin, [(-5, 5)] * 3, seed=1, workers=2, **COMPILED), 1e-6
    yield "float32", thalweg.search(rastrigin, [(-5, 5)] * 2, seed=1, dtype="float32", **COMPILED), 1e-3
    yield "descent", thalweg.minimize(rosenbrock, np.zeros(20), **COMPILED), 1e-6
    disc = {"type": "ineq", "fun": lambda x: 1 - x @ x}
    yield "constrained", thalweg.minimize(rosenbrock, np.zeros(2), constraints=disc, **COMPILED), 1e-6
    weights = np.linspace(1, 3, 300_000)  # Enough for the engine to start threads of its own.
    long = thalweg.minimize(lambda x: weights @ (x - 1) ** 2, np.zeros(weights.size), workers=2, **COMPILED)
    yield "long vectors", long, 1e-6
    data, bounds = ring(TIMES, 2, 0.7, 9) + NOISE, [(0, 5), (0, 3), (0, 30)]
    yield "fit", thalweg.fit(ring, TIMES, data, bounds=bounds, seed=1, **COMPILED), 1e-6
    rows = np.outer(np.linspace(0.5, 2, 50), data)
    yield "batch", thalweg.fit(ring, TIMES, rows, [2, 1, 9], method="local", workers=2, **COMPILED), 1e-6
    data = growth(TIMES, 2, 3) + NOISE
    yield "ODE", thalweg.fit(growth, TIMES, data, [1.5, 2], method="local", **COMPILED), 1e-5


def main(action, file):
    answers = json.loads(Path(file).read_text()) if action == "compare" else {}
    for name, result, tolerance in solves():
        found = {"status": result.status, "x": result.x, "covariance": getattr(result, "covariance", 0)}
        found = {key: np.ravel(value)[:200].tolist() for key, value in found.items()}
        expected = answers.setdefault(name, found)
        for key, factor in {"status": 0, "x": 1, "covariance": 100}.items():
            np.testing.assert_allclose(
                found[key], expected[key], factor * tolerance, err_msg=f"{name}: {key}"
            )
        difference = np.max(abs(np.divide(found["x"], expected["x"]) - 1))
        print(f"{name:14}{np.sum(result.nfev):8} evaluations, and x differs by {difference:.0e}", flush=True)
    if action == "save":
        Path(file).write_text(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
