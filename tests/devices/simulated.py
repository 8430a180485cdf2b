"""Solves for Oclgrind to watch: oclgrind --data-races --uninitialized python -m tests.devices.simulated NAME

Its teams have an odd size, so that no loop comes out even.
"""

import sys

import numpy as np
from scipy import integrate, optimize

import thalweg
from tests.devices import costs
from tests.devices.support import BOWL, BOX, ROOT, evaluate, kernel_source, planned
from thalweg.compiler.program import build_program
from thalweg.devices.catalog import open_device

LANES = 3
ON = {"device": "opencl"}
IN_STAGES = (costs.regression, costs.gather, costs.recurrence)


def forms(device, shapes=costs.SHAPES):
    for fun, size in shapes:
        points = costs.points_for(size, 4)
        slopes = [costs.differences(fun, x) for x in points]
        for form in ((False, 1), (True, 1), (True, 3))[: 2 + (fun in IN_STAGES)]:
            values, gradients, _ = evaluate(device, build_program(fun, points[0]), points, 7, *form)
            np.testing.assert_allclose(values, [fun(x) for x in points], rtol=1e-12)
            np.testing.assert_allclose(gradients, slopes, atol=1e-6)  # The differences' own error.


def _integrals(x):
    singular = integrate.quad(lambda t: np.exp(x[0] * t) / np.sqrt(t), 0, 1, epsabs=1e-3)[0]
    return singular + integrate.quad_vec(lambda t: np.cos(t * x[1] * np.linspace(0, 1, 10)), 0, 1)[0].sum()


def _roots(x):
    levels = np.linspace(1, 2, 10)
    each = optimize.newton(lambda y: y**3 + y - levels * x[0], levels, lambda y: 3 * y**2 + 1)
    return each.sum() + optimize.fsolve(lambda y: y + 0.1 * np.sin(y[::-1]) - x[1], np.ones(4))[0]


def solvers(device):
    forms(device, [(_integrals, 2), (_roots, 2)])


def _kinked(x):
    return np.sum(np.abs(x - 0.3)) + x[0] ** 2


def minimize(device):
    starts = costs.points_for(5, 2)
    assert thalweg.minimize(costs.rosenbrock, starts=starts, **ON).fun.max() < 1e-12
    for options in ({"bounds": [(-2, 0.8)] * 5}, {"method": "bfgs"}, {"history": 2, "inverse_hessian": 0.1}):
        result = thalweg.minimize(costs.rosenbrock, starts[0], **options, **ON)
        assert np.isclose(result.fun, thalweg.minimize(costs.rosenbrock, starts[0], **options).fun)
    assert thalweg.minimize(_kinked, starts[0], max_evaluations=150, **ON).fun < 0.1


def _rugged(x):
    return np.sum(x**2 - 3 * np.cos(5 * x)) + np.abs(x[0] - 0.1)


def constrained_descent(device):
    circle = {"type": "eq", "fun": lambda x: x[0] ** 2 + x[1] ** 2 - 1}
    result = thalweg.minimize(lambda x: x[0] * x[1], starts=[[2, 2], [0.5, -1]], constraints=circle, **ON)
    assert result.success.all() and np.allclose([result.fun, result.multipliers[:, 0]], -0.5)


def search(device):
    truth, curves = costs.cosines(2)
    result = thalweg.search(costs.cosine_misfit, costs.BOUNDS, batch=(curves,), seed=1, **ON)
    assert np.all(result.fun <= list(map(costs.cosine_misfit, truth, curves)))
    # Without `agree`, restarts go on to larger populations and to the other ways of breeding.
    result = thalweg.search(_rugged, BOX, seed=1, agree=None, max_evaluations=2500, **ON)
    assert result.fun < -5.9 and result.history.restart[-1] >= 2


def grid(device):
    result = thalweg.search(_rugged, [(-2, 2)] * 2, integrality=True, seed=1, **ON)
    assert result.success and "every point" in result.message and result.x.tolist() == [0, 0]


def _plateau(x):
    return (x[0] * x[1] * np.exp(-x[2]) - 1) ** 2 + (x[0] * x[1] - 2) ** 2 + 1


def plateaus(device):
    """Level directions that are straight, curved and dead, and restarts in warped coordinates."""
    bounds = [(0, 1e6)] * 3 + [(0, 1)]
    assert thalweg.minimize(_plateau, [1, 1, 1e4, 0.5], bounds=bounds, **ON).undetermined == (0, 1, 3)
    assert thalweg.search(_plateau, bounds, seed=1, max_evaluations=2000, **ON).fun < 1.001


def variables(device):
    bounds = [(-5, 5), (0.01, 10, "log"), (2, 2), (-3, 3)]
    for strategy in ("auto", "best1bin", "rand2exp", "currenttobest1bin"):
        options = {"strategy": strategy, "integrality": [0, 0, 0, 1], "max_evaluations": 300, "seed": 1}
        result = thalweg.search(_rugged, bounds, population=9, dtype="float32", **options, **ON)
        assert result.x[2] == 2 and result.x[3] % 1 == 0


def _bowl(x):
    return np.sum((x - 1) ** 2)


def constraints(device):
    from scipy.optimize import LinearConstraint, NonlinearConstraint

    for constraint in (
        LinearConstraint([1, 1], ub=1),
        LinearConstraint([1, 1], 1, 1),
        NonlinearConstraint(lambda x: x[0] ** 2 + x[1] ** 2, 0.5, 0.5),
        lambda x: x[0] + x[1] <= 1,
    ):
        result = thalweg.search(_bowl, BOX, constraints=constraint, max_evaluations=400, seed=1, **ON)
        assert 0.499 < result.fun < 0.6


def kernels(device):
    """Oclgrind reports a launch that is padded, as the kernels then write past the costs."""
    bowl = thalweg.Kernel(source=kernel_source(BOWL))
    assert thalweg.search(bowl, BOX, seed=1, population=11, max_evaluations=300).fun < 1e-10
    assert thalweg.minimize(bowl, [3, 4]).fun < 1e-10
    samples = np.column_stack([np.arange(20.0), np.ones(20)])
    data = np.array((20, samples), [("count", np.int64), ("samples", float, samples.shape)])
    # Oclgrind takes a flexible array to be empty. With a length, it checks the indices.
    source = (ROOT / "examples/peak_fit.cl").read_text().replace("samples[];", "samples[20];")
    peak = thalweg.Kernel(source=source, data=data, local_work_size=8, local_data_size=64)
    assert thalweg.search(peak, [(0.1, 2)] * 4, seed=1, max_evaluations=100, strategy="evolution").nfev == 100


def fits(device):
    x = np.linspace(0, 2, 7)
    y = np.outer([2, 3], np.exp(-1.5 * x))
    for method, lanes in (("local", LANES), ("auto", 0)):  # The second has a lane for each fit.
        with planned(team_size=lanes):
            fit = thalweg.fit(lambda x, a, k: a * np.exp(-k * x), x, y, [1, 1], method=method, seed=1, **ON)
        np.testing.assert_allclose(fit.x, [[2, 1.5], [3, 1.5]], rtol=1e-6)


SCENES = [
    forms,
    solvers,
    fits,
    minimize,
    constrained_descent,
    search,
    grid,
    plateaus,
    variables,
    constraints,
    kernels,
]

if __name__ == "__main__":
    simulator = open_device("opencl", np.dtype(float))
    assert "Oclgrind" in simulator.info.name
    # Oclgrind 21.10 mistakes a new buffer for the freed one whose number it takes, so none is freed.
    kept, allocate = [], simulator.allocate
    simulator.allocate = lambda size: kept.append(allocate(size)) or kept[-1]
    with planned(team_size=LANES):
        {scene.__name__: scene for scene in SCENES}[sys.argv[1]](simulator)
