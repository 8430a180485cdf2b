"""Costs written for PyTorch, JAX and Paddle. Importing those is slow."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import thalweg

MAKERS = {"torch": "as_tensor", "jax.numpy": "asarray", "paddle": "to_tensor"}


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in MAKERS])
def tensor(request):
    make = getattr(pytest.importorskip(request.param), MAKERS[request.param])
    return lambda values: make(np.array(values, np.float32))


def valley(x):
    return (1 - x[0, 0]) ** 2 + 10 * (x[0, 1] - x[0, 0] ** 2) ** 2


def test_the_framework_differentiates_and_results_are_in_kind(tensor):
    x0, snapshots = tensor([[-1.2, 1]]), []
    result = thalweg.minimize(valley, x0, callback=snapshots.append)
    assert result.success
    assert result.nfev < 2 * result.nit + 10  # Differences would take at least three times nit.
    for value in (result.x, result.fun, result.jac, snapshots[0].x):
        assert (type(value), value.dtype) == (type(x0), x0.dtype)
    assert_allclose(np.asarray(result.x), [[1, 1]], rtol=1e-4)
    assert "CONVERGED" in repr(result)


def test_starts_batches_and_a_given_gradient(tensor):
    centres = tensor([[1, 2], [3, 4]])
    for jac in (None, lambda x, centre: 2 * (x - centre)):
        result = thalweg.minimize(
            lambda x, centre: ((x - centre) ** 2).sum(),
            starts=tensor(np.zeros((2, 2))),
            batch=(centres,),
            jac=jac,
        )
        assert_allclose(np.asarray(result.x), np.asarray(centres), rtol=1e-5)


def test_a_constant_penalty_and_a_line_search(tensor):
    def cost(x):
        return ((x - 0.25) ** 2).sum() if x[0] < 0.4 else float("inf")

    assert_allclose(np.asarray(thalweg.minimize(cost, tensor([0])).x), 0.25, rtol=1e-5)
    found = thalweg.line_search(cost, tensor([0]), tensor([1]))
    assert found.success
    assert type(found.jac) is type(tensor([0]))


def test_a_cost_that_leaves_the_framework_is_an_error(tensor):
    with pytest.raises(ValueError, match="can't differentiate"):
        thalweg.minimize(lambda x: 1.0, tensor([0]))
    with pytest.raises(ValueError, match="one real number"):
        thalweg.minimize(lambda x: x * x, tensor([1, 2]))


def test_no_framework_is_imported_unless_used():
    program = (
        "import sys, thalweg, thalweg.compat.paddle; thalweg.minimize(lambda x: x @ x, [1.0], compile=False);"
        "sys.exit(bool({'torch', 'jax', 'paddle'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
