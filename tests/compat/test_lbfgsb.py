"""thalweg.compat.scipy.minimize with L-BFGS-B, beside SciPy's own."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from tests.local.problems import bowl, rosenbrock, rosenbrock_gradient
from thalweg.compat.scipy import minimize


@pytest.mark.parametrize("jac", [None, "2-point", "3-point", "cs", rosenbrock_gradient])
def test_the_result_is_like_scipys(jac):
    options = {"method": "L-BFGS-B", "jac": jac, "bounds": [(-2, 0.5), (None, None)]}
    ours, theirs = (
        solver(rosenbrock, [-1.2, 1], **options) for solver in (minimize, scipy.optimize.minimize)
    )
    assert {name: type(value) for name, value in ours.items() if name != "fun"} == {
        name: type(value) for name, value in theirs.items() if name != "fun"
    }
    assert (ours.success, ours.status) == (True, 0)
    assert_allclose(ours.x, [0.5, 0.25], rtol=1e-7)


def test_eps_is_the_step_of_the_differences():
    seen = []
    minimize(lambda x: seen.append(x) or bowl(x), [3.0, 3.0], options={"eps": [1e-3, 1e-4], "maxiter": 1})
    assert_allclose(np.array(seen[1:3]) - 3, np.diag([1e-3, 1e-4]), atol=1e-12)


def test_limits_and_callbacks():
    assert minimize(rosenbrock, [-1.2, 1], options={"maxfun": 7}).nfev == 7
    assert minimize(rosenbrock, [-1.2, 1], callback=lambda x: True).success

    def stop(intermediate_result):
        raise StopIteration

    result = minimize(rosenbrock, [-1.2, 1], callback=stop)
    assert (result.status, result.nit, result.success) == (99, 1, False)


def test_an_unknown_option_is_named():
    with pytest.warns(scipy.optimize.OptimizeWarning, match="maxitr"):
        minimize(bowl, [0, 0], options={"maxitr": 3})


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_njev_counts_the_calls_of_jac(method):
    points = []

    def jac(x):
        points.append(x)
        return [2 * x[0], 0]

    assert minimize(lambda x: x[0] ** 2, [1, 1], jac=jac, method=method).njev == len(points)
