"""thalweg.minimize against independent answers, and its options."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, lsq_linear
from scipy.sparse.linalg import aslinearoperator

import thalweg
from benchmarks import lbfgs_quality, nist
from tests.local.problems import bowl, least_squares, rosenbrock, rosenbrock_gradient
from thalweg import Status
from thalweg.engine import lbfgs
from thalweg.problem.bounds import box

METHODS = pytest.mark.parametrize("method", ["lbfgs", "bfgs"])


@METHODS
@pytest.mark.parametrize("size", [1, 3, 8, 20, 60])
@pytest.mark.parametrize("bounded", [False, True])
def test_least_squares_agrees_with_linear_algebra(method, size, bounded):
    for seed in range(3):
        cost, matrix, data = least_squares(seed, size)
        ends = np.sort(np.random.default_rng(seed).normal(size=(size, 2))) * 0.3
        ends[::3, 1] = np.inf
        expected = lsq_linear(matrix, data, ends.T if bounded else (-np.inf, np.inf), "bvls", tol=1e-15).x
        result = thalweg.minimize(
            cost, np.zeros(size), jac=True, bounds=ends if bounded else None, method=method
        )
        assert result.success
        # The Hessian's condition number is 900, and only small problems end on a full Newton step.
        assert_allclose(result.x, expected, atol=1e-7 if size < 50 else 1e-5)
        assert_allclose(result.jac, cost(result.x)[1], atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(6))
def test_differences_converge_inside_a_box(dtype, seed):
    cost, matrix, data = least_squares(seed, 5, condition=5)
    ends = np.sort(np.random.default_rng(seed).normal(size=(5, 2))) * 0.5
    seen = []
    result = thalweg.minimize(lambda x: seen.append(x) or cost(x)[0], np.zeros(5), bounds=ends, dtype=dtype)
    assert result.success
    assert_allclose(
        result.x, lsq_linear(matrix, data, ends.T, "bvls").x, atol=30 * np.finfo(dtype).eps ** 0.5
    )
    assert len(seen) == result.nfev
    assert ((ends[:, 0] <= seen) & (seen <= ends[:, 1])).all()


def test_differences_go_out_in_pieces_with_the_same_result(monkeypatch):
    whole = thalweg.minimize(rosenbrock, np.zeros(5), compile=False)
    monkeypatch.setattr(lbfgs, "BLOCK_NUMBERS", 15)
    pieces = thalweg.minimize(rosenbrock, np.zeros(5), compile=False)
    assert (whole.nfev, whole.x.tolist()) == (pieces.nfev, pieces.x.tolist())


def iterates(fun, x0, count, **options):
    points = []
    thalweg.minimize(
        fun, x0, jac=True, max_iterations=count, callback=lambda r: points.append(r.x), **options
    )
    return np.array(points)


def test_each_direction_is_that_of_dense_bfgs_on_the_same_pairs():
    cost, *_ = least_squares(0, 12)
    points = np.vstack([np.zeros(12), iterates(cost, np.zeros(12), 8, history=3)])
    gradients = np.array([cost(x)[1] for x in points])
    s, y = np.diff(points, axis=0), np.diff(gradients, axis=0)
    for k in range(1, 8):
        inverse = np.eye(12) * (s[k - 1] @ y[k - 1]) / (y[k - 1] @ y[k - 1])
        for j in range(max(k - 3, 0), k):
            left = np.eye(12) - np.outer(s[j], y[j]) / (s[j] @ y[j])
            inverse = left @ inverse @ left.T + np.outer(s[j], s[j]) / (s[j] @ y[j])
        direction = -inverse @ gradients[k]
        assert_allclose(s[k] / np.linalg.norm(s[k]), direction / np.linalg.norm(direction), atol=1e-9)


def stiff_bowl(size):
    curvatures = np.geomspace(1, 100, size)

    def cost(x):
        gradient = x - 1
        value = np.einsum("i,i,i", gradient, gradient, curvatures) / 2
        gradient *= curvatures
        return value, gradient

    return cost


def test_long_vectors_take_the_same_steps_as_short_ones(monkeypatch):
    cost, x0 = stiff_bowl(5003), np.zeros(5003)
    blocked = iterates(cost, x0, 25)
    monkeypatch.setattr(lbfgs, "LONG_VECTOR", 10**9)
    assert_allclose(blocked, iterates(cost, x0, 25), atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bounds", [None, [(-1, 2)], [(-1, 2), (-1, 0.5)] * 1500])
def test_long_vectors_converge(dtype, bounds):
    result = thalweg.minimize(stiff_bowl(3000), np.zeros(3000), jac=True, bounds=bounds, dtype=dtype)
    assert result.success
    expected = np.minimum(1, np.array(bounds)[:, 1]) if bounds else 1
    assert_allclose(result.x, np.broadcast_to(expected, 3000), atol=1e-6 if dtype == "float64" else 5e-3)


def test_ten_pairs_take_at_most_thirty_vectors():
    cost, x0 = stiff_bowl(100_000), np.zeros(100_000)
    thalweg.minimize(cost, x0, jac=True, max_iterations=1)
    tracemalloc.start()
    try:
        thalweg.minimize(cost, x0, jac=True, max_iterations=15)
        assert tracemalloc.get_traced_memory()[1] <= 30 * x0.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not nist.FOLDER.exists(), reason="NIST's data is absent")
@pytest.mark.parametrize("name", ["Misra1a", "Hahn1", "Nelson", "Kirby2", "Thurber", "Roszman1"])
@pytest.mark.parametrize("compile", [True, False])
def test_badly_scaled_fits_reach_their_certified_values(name, compile):
    problem = nist.load(name)
    with np.errstate(all="ignore"):
        result = thalweg.minimize(problem.cost, problem.starts[1], compile=compile)
    assert result.success
    assert result.fun == pytest.approx(problem.certified_cost, rel=1e-8)
    assert_allclose(result.x, problem.certified, rtol=1e-4)


def test_probes_take_no_differences_in_pinned_variables():
    points = []

    def cost(x):
        points.append(x)
        return np.arange(1, 5) @ (x[:4] - 1) ** 2 + np.exp(x[4])

    result = thalweg.minimize(cost, np.zeros(5), bounds=[(-2, 2)] * 4 + [(0, 1)], compile=False)
    assert result.success
    assert_allclose(result.x, [1, 1, 1, 1, 0], atol=1e-6)
    assert result.jac[4] == pytest.approx(1, rel=1e-4)
    # On a parabola, every trial of a line search that gets a gradient is accepted. The last test of the
    # minimum goes much further off the bound than differences do.
    assert len({tuple(x[:4]) for x in points if 0 < x[4] < 2e-5}) == 1 + result.nit


@pytest.mark.slow
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("suite", ["mgh_cases", "bounded_cases", "nist_cases"])
def test_solves_as_many_as_scipy_with_no_false_success(suite, exact):
    if suite == "nist_cases" and not nist.FOLDER.exists():
        pytest.skip("NIST's data is absent")
    solvers = {name: lbfgs_quality.SOLVERS[name] for name in ("SciPy, tight", "Thalweg")}
    with np.errstate(all="ignore"):
        scores = lbfgs_quality.compare(getattr(lbfgs_quality, suite)(), exact, solvers)
    ours = scores["Thalweg"]
    assert ours.solved >= scores["SciPy, tight"].solved
    assert ours.false_successes == 0
    assert lbfgs_quality.geometric_mean(ours.to_reach) <= 1.25
    # The proof takes a gradient for each variable, where SciPy may end in a corner of the box after three.
    assert lbfgs_quality.geometric_mean(ours.in_all) <= (2 if exact else 1.5)


@METHODS
def test_hess_inv_is_the_inverse_hessian(method, tmp_path):
    cost, matrix, _ = least_squares(1, 4)
    result = thalweg.minimize(cost, np.zeros(4), jac=True, method=method)
    operator, expected, v = result.hess_inv, np.linalg.inv(2 * matrix.T @ matrix), np.arange(4.0)
    assert_allclose(operator.todense(), expected, atol=1e-4 * expected.max())
    for product in (operator @ v, v @ operator, operator(v), aslinearoperator(operator).matvec(v)):
        assert_allclose(product, operator.todense() @ v)
    result.save(tmp_path / "result.json")
    assert_array_equal(thalweg.Result.load(tmp_path / "result.json").hess_inv.todense(), operator.todense())
    with pytest.raises(ValueError, match="shape"):
        operator @ np.ones(3)


@METHODS
@pytest.mark.parametrize("form", ["scalar", "diagonal", "matrix", "operator"])
def test_the_true_inverse_hessian_finds_a_bowl_in_one_step(method, form):
    coupled = (
        np.diag([1, 3, 9]) + 5
    )  # With a repeated eigenvalue, a solve would leave a direction unexplored.
    hessian = {"scalar": 4 * np.eye(3), "diagonal": np.diag([1, 1e3, 1e-3])}.get(form, coupled)

    def cost(x):
        return x @ hessian @ x / 2 - x.sum(), hessian @ x - 1

    estimate = {"scalar": 0.25, "diagonal": 1 / np.diag(hessian)}.get(form, np.linalg.inv(hessian))
    if form == "operator":
        estimate = thalweg.minimize(cost, [1, -2, 4], jac=True).hess_inv
    first = iterates(cost, [3, 1, 2], 1, method=method, inverse_hessian=estimate)[0]
    assert_allclose(first, np.linalg.solve(hessian, np.ones(3)), rtol=1e-2 if form == "operator" else 1e-9)
    assert thalweg.minimize(cost, [3, 1, 2], jac=True, method=method, inverse_hessian=estimate).success


def test_gtol_is_absolute_and_replaces_the_default(solve):
    loose, tight = (solve(rosenbrock, [-1.2, 1], rosenbrock_gradient, gtol=gtol) for gtol in (1e-1, 1e-6))
    assert loose.success and tight.success and loose.nit < tight.nit
    assert 1e-6 < np.abs(rosenbrock_gradient(loose.x)).max() <= 1e-1
    assert np.abs(rosenbrock_gradient(tight.x)).max() <= 1e-6


def test_a_gtol_that_rounding_forbids_is_no_success():
    result = thalweg.minimize(least_squares(0, 5)[0], np.zeros(5), jac=True, gtol=1e-30)
    assert result.status == Status.STALLED
    assert "gtol" in result.message


def test_max_iterations(solve):
    result = solve(rosenbrock, [-1.2, 1], rosenbrock_gradient, max_iterations=3)
    assert (result.status, result.nit) == (Status.OUT_OF_ITERATIONS, 3)
    assert_allclose(result.jac, rosenbrock_gradient(result.x), atol=1e-4)


@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (2, 1, 2)])
def test_x0_of_any_shape(solve, shape):
    x0 = np.zeros(shape)
    result = solve(bowl, x0, lambda x: 2 * x - 2, bounds=[(-2, 2)])
    assert result.x.shape == result.jac.shape == result.on_bound.shape == shape
    assert_allclose(result.x, 1)
    assert not x0.any()


def test_starts_are_solved_apart(solve):
    starts = np.array([[-2.0], [0.5], [3]])
    result = solve(lambda x: (x[0] ** 2 - 1) ** 2, None, lambda x: 4 * x * (x * x - 1), starts=starts)
    assert result.success.all()
    assert_allclose(result.x, [[-1], [1], [1]], rtol=1e-7)


def test_fixed_variables_and_a_start_outside_the_box(solve):
    result = solve(bowl, [9, 9, 9], lambda x: 2 * x - 2, bounds=Bounds([3, -5, 2], [3, 5, np.inf]))
    assert result.success
    assert_allclose(result.x, [3, 1, 2])
    fixed = solve(bowl, [0, 0], lambda x: 2 * x - 2, bounds=[(2, 2), (3, 3)])
    assert (fixed.success, fixed.nfev, fixed.fun) == (True, 1, 5)


def test_float32_bounds_are_rounded_inwards():
    lower, upper = box([(0.7, 0.8), (0.1, 0.1), (None, 1e300)], np.dtype("float32"))
    assert 0.7 < float(lower[0]) < float(upper[0]) < 0.8
    assert lower[1] == upper[1] == np.float32(0.1)
    assert (lower[2], upper[2]) == (-np.inf, np.finfo("float32").max)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x0": None}, "either x0"),
        ({"starts": [[0, 0]]}, "either x0"),
        ({"x0": [0, np.nan]}, r"x0\[1\] is nan"),
        ({"x0": [1e300, 0], "dtype": "float32"}, "finite in float32"),
        ({"x0": []}, "empty"),
        ({"x0": ["a", "b"]}, "real numbers"),
        ({"x0": [1j, 0]}, "real numbers"),
        ({"x0": None, "starts": [[0], [1]], "batch": (np.ones(3),)}, "2 rows"),
        ({"bounds": [(0, 1)] * 3}, "3 pairs"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\].*reversed"),
        ({"bounds": (0, 1)}, "one pair is written"),
        ({"bounds": [(0, 1), (0, 1, "log")]}, "not a pair"),
        ({"bounds": [(0.1, 0.1 + 1e-12)], "dtype": "float32"}, "no float32"),
        ({"method": "newton"}, "method"),
        ({"history": 0}, "history"),
        ({"gtol": -1}, "gtol"),
        ({"jac": "2-point"}, "jac"),
        ({"max_iterations": 0.5}, "max_iterations"),
        ({"x0": np.zeros(30_000), "method": "bfgs"}, "dense matrix"),
        ({"inverse_hessian": -1}, "positive definite"),
        ({"inverse_hessian": [1, 0]}, "positive definite"),
        ({"inverse_hessian": [[1, 2], [2, 1]]}, "positive definite"),
        ({"inverse_hessian": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        ({"inverse_hessian": np.eye(3)}, "shape"),
    ],
)
def test_misuse_is_named_before_any_evaluation(options, words):
    with pytest.raises(ValueError, match=words):
        thalweg.minimize(lambda x: pytest.fail("evaluated"), **{"x0": [0, 0], **options})


def test_long_vectors_give_one_result_on_any_number_of_threads():
    curvatures = np.geomspace(1e-3, 1, 200_001)

    def solve(workers):
        return thalweg.minimize(
            lambda x: np.sum(curvatures * x * x),
            np.ones(200_001),
            max_iterations=12,
            workers=workers,
            compile=True,
        )

    one, three = solve(1), solve(3)
    assert one.fun < curvatures.sum() / 100 and np.array_equal(one.x, three.x)


@pytest.mark.parametrize("size", range(3, 19))
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_short_vectors_take_the_steps_of_long_ones(size, dtype):
    """Fixed variables make a vector too long for the registers, and change nothing else."""
    curvatures, start = np.geomspace(1, 30, size), np.linspace(1, 1.5, size)

    def iterate(padding):
        def cost(x):
            gradient = np.r_[curvatures * x[:size], np.zeros(padding)]
            return x @ gradient / 2, gradient

        bounds = [(-9, 9), (start[1], start[1])] + [(-9, 9)] * (size - 2) + [(0, 0)] * padding
        options = {"jac": True, "bounds": bounds, "max_iterations": 4, "dtype": dtype}
        return thalweg.minimize(cost, np.r_[start, np.zeros(padding)], **options).x[:size]

    assert_allclose(iterate(0), iterate(20), atol=1000 * np.finfo(dtype).eps)
