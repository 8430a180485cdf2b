"""The Gram matrix of a least-squares cost, against NumPy's from central differences of the residuals."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.compiler.random_programs import define, random_source
from tests.compiler.support import run
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import build_program

RNG = np.random.default_rng(5)
X = np.linspace(0.1, 3, 37)
Y, W = RNG.normal(size=37), RNG.uniform(0.5, 2, 37)
GAPS = np.where(np.arange(37) % 5 == 1, np.nan, Y)
SEEN = ~np.isnan(GAPS)
DESIGN = RNG.normal(size=(37, 4))
POINTS = RNG.uniform(0.5, 1.5, (3, 4))


def model(p, x=X):
    return p[0] * np.exp(-0.5 * ((x - p[1]) / p[2]) ** 2) + p[3]


def misfit(p):
    return model(p) - Y


def impedance(p):
    return p[0] + p[1] / (1 + p[2] * (1j * X) ** p[3]) - Y * (1 + 0.5j)


def parts(z):
    return np.hstack([z.real, z.imag])


def in_a_loop(p):
    total = 0.0
    for x, y, w in zip(X, GAPS, W, strict=True):
        if not np.isnan(y):
            total += w * (model(p, x) - y) ** 2
    return total


def in_two_loops(p):
    total = (p[0] - 1) ** 2
    for x in X:
        for y in Y:
            total += (model(p, x) - y) ** 2
    return total


def decay(p):
    u, path = p[0], np.zeros(len(X))
    for k in range(len(X)):
        u = u - 0.05 * p[1] * u * u + 0.01 * np.sin(p[2] * k)
        path[k] = u + p[3]
    return path - Y


def peaks(p, x=X):
    y = np.zeros_like(x)
    for i in range(0, len(p), 3):
        y += p[i] * np.exp(-0.5 * ((x - p[i + 1]) / p[i + 2]) ** 2)
    return y


def packed(matrix):
    return matrix.T[np.tril_indices(len(matrix))]


def expected_matrix(residuals, x, triangle):
    steps = 1e-6 * np.eye(len(x))
    jacobian = np.transpose([np.ravel(residuals(x + h) - residuals(x - h)) / 2e-6 for h in steps])
    rows = np.column_stack([jacobian @ triangle, np.ravel(residuals(x))])
    return packed(rows.T @ rows)


def evaluate(program, points, triangle, lanes, problems=None):
    inputs = [np.concatenate([x, packed(triangle)]) for x in points]
    outputs, _, raised = run(program.gram(), inputs, lanes=lanes, problems=problems)
    assert not raised.any()
    return outputs


def check(cost, residuals, points=POINTS, forms=(True, False)):
    program = build_program(cost, points[0])
    triangle = np.triu(np.random.default_rng(1).normal(size=(program.inputs,) * 2))
    for lanes in forms:
        for x, found in zip(points, evaluate(program, points, triangle, lanes), strict=True):
            expected = expected_matrix(residuals, x, triangle)
            assert_allclose(found[0], cost(x), 1e-12)
            # Central differences are good to about 1e-9 of the largest entry.
            assert_allclose(found[1:], expected, 1e-6, 1e-7 * np.abs(expected).max())
    return program


SQUARES = {
    "sum": (lambda p: np.sum((misfit(p) * W) ** 2), lambda p: misfit(p) * W),
    "product": (lambda p: misfit(p) @ misfit(p), misfit),
    "norm": (lambda p: np.linalg.norm(misfit(p)), misfit),
    "rmse": (lambda p: np.sqrt(np.mean(np.square(misfit(p)))), misfit),
    "log": (lambda p: 18.5 * np.log(np.sum(np.abs(misfit(p)) ** 2) / 37) + 3, misfit),
    "likelihood": (
        lambda p: -np.sum(-0.5 * misfit(p) ** 2 / W**2 - np.log(W)),
        lambda p: misfit(p) / W * 0.5**0.5,
    ),
    "weights": (lambda p: np.dot(W * misfit(p), misfit(p)), lambda p: misfit(p) * W**0.5),
    "complex": (lambda p: np.sum(np.abs(impedance(p)) ** 2), lambda p: parts(impedance(p))),
    "stacked": (lambda p: np.sum(parts(impedance(p)) ** 2), lambda p: parts(impedance(p))),
    "nansum": (lambda p: np.nansum((model(p) - GAPS) ** 2), lambda p: misfit(p)[SEEN]),
    "nanmean": (lambda p: np.nanmean((model(p) - GAPS) ** 2), lambda p: misfit(p)[SEEN]),
    "where": (lambda p: np.where(SEEN, (model(p) * GAPS) ** 2, 0).sum(), lambda p: (model(p) * Y)[SEEN]),
    "loop": (in_a_loop, lambda p: (misfit(p) * W**0.5)[SEEN]),
    "loops": (in_two_loops, lambda p: np.append(model(p)[:, None] - Y, p[0] - 1)),
    "generator": (lambda p: sum((model(p, x) - y) ** 2 for x, y in zip(X, Y, strict=True)), misfit),
    "ridge": (
        lambda p: np.linalg.norm(DESIGN @ p - Y) ** 2 + 0.25 * np.sum(p**2) + 1,
        lambda p: np.append(DESIGN @ p - Y, 0.5 * p),
    ),
    "recurrence": (lambda p: np.sum(decay(p) ** 2), decay),
    "special": (
        lambda p: np.sum((special.gammaln(p[0] + X) * special.erf(p[1] * X) - Y) ** 2),
        lambda p: special.gammaln(p[0] + X) * special.erf(p[1] * X) - Y,
    ),
}


@pytest.mark.parametrize("name", SQUARES)
def test_the_matrix_matches_central_differences(name):
    check(*SQUARES[name])


@pytest.mark.parametrize(
    "cost",
    [
        lambda p: np.sum(np.abs(misfit(p))),
        lambda p: -np.sum(misfit(p) ** 2),
        lambda p: 1 / np.sum(misfit(p) ** 2),
        lambda p: np.sum(misfit(p) ** 2) - p[0] ** 2,
        lambda p: np.sum(misfit(p) ** 2) + p[0],
        lambda p: np.sum(misfit(p) ** 2) * p[0],
        lambda p: np.sum(misfit(p) ** 2 / model(p)),
        lambda p: np.sum(np.log1p(misfit(p) ** 2)),
        lambda p: np.max(misfit(p) ** 2),
        lambda p: np.linalg.norm(misfit(p)) + np.linalg.norm(p),
        lambda p: np.sum(np.where(np.abs(misfit(p)) < 1, misfit(p) ** 2, 1.0)),
        lambda p: np.sum((np.round(model(p), 12) - Y) ** 2),
    ],
)
def test_other_costs_have_no_matrix(cost):
    program = build_program(cost, POINTS[0])
    assert program.gram() is None
    assert program.least_squares is None


def test_many_variables():
    points = RNG.uniform(0.5, 2, (2, 15))
    check(lambda p: np.sum((peaks(p) - Y) ** 2), lambda p: peaks(p) - Y, points)

    def valley(p):
        return np.concatenate([10 * (p[1:] - p[:-1] ** 2), 1 - p[:-1], peaks(p) - Y])

    check(
        lambda p: np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2) + np.sum((peaks(p) - Y) ** 2),
        valley,
        points,
    )


@pytest.mark.parametrize("lanes", [True, False])
def test_each_problem_has_its_own_data_and_a_negative_weight_gives_nan(lanes):
    ys, weights = RNG.normal(size=(3, 37)), RNG.uniform(1, 2, (3, 37))
    weights[1, 20] = -1e-3
    program = build_program(lambda p, y, w: np.sum(w * (model(p) - y) ** 2), POINTS[0], batch=[ys, weights])
    found = evaluate(program, POINTS, np.eye(4), lanes, problems=[0, 1, 2])
    assert np.isfinite(found[1, 0])
    assert np.isnan(found[1, 1:]).all()
    for k in (0, 2):
        expected = expected_matrix(
            lambda p, k=k: (model(p) - ys[k]) * weights[k] ** 0.5, POINTS[k], np.eye(4)
        )
        assert_allclose(found[k, 1:], expected, 1e-6, 1e-7)


@pytest.mark.parametrize("lanes", [True, False])
def test_a_held_variable_may_have_an_infinite_derivative(lanes):
    program = build_program(lambda p: np.sum((p[0] * X + np.sqrt(p[1]) - Y) ** 2), np.ones(2))
    found = evaluate(program, [[2.0, 0.0]], np.array([[1.0, 3.0], [0.0, 0.0]]), lanes)
    rows = np.column_stack([X, 3 * X, 2 * X - Y])
    assert_allclose(found[0, 1:], packed(rows.T @ rows), 1e-13)


def test_the_preconditioner_keeps_an_ill_conditioned_fit_accurate():
    powers = np.vander(X + 20, 5)
    triangle = np.linalg.inv(np.linalg.qr(powers, mode="r"))
    assert np.linalg.cond(powers) > 1e10
    program = build_program(lambda p: np.sum((np.polyval(p, X + 20) - Y) ** 2), np.ones(5))
    assert_allclose(evaluate(program, [np.zeros(5)], triangle, False)[0, 1:16], packed(np.eye(5)), atol=1e-7)


LONG = np.linspace(0.1, 3, 5000)
POWERS = np.vander(LONG, 6)


def stacked(p):
    z = p[0] + p[1] / (1 + 1j * p[2] * LONG) + p[3] * np.exp(1j * p[4] * LONG)
    return np.hstack([z.real, z.imag, p[5] - 1])


def broadcast(p):
    return np.sum(p[:3, None] * np.exp(-p[3:, None] * LONG), axis=0)


@pytest.mark.parametrize("fun", [lambda p: peaks(p, LONG), stacked, broadcast, lambda p: POWERS @ p])
def test_the_jacobian_is_not_stored(fun):
    points = RNG.uniform(0.5, 1.5, (1, 6))
    program = check(lambda p: np.sum((fun(p) - 1) ** 2), lambda p: fun(p) - 1, points, forms=[False])
    assert program.gram().scratch_elements == 0


def overwritten(p):
    a = np.empty(len(X))
    a[:20], a[20:] = p[0] * X[:20], np.sin(p[1] * X[20:])
    b = np.empty(len(X))
    b[:] = a[::-1] * p[2]
    a[:] = b + p[3]
    a[5:30] += b[:25] * a[6:31]
    a[3] = p[1]
    return a - b


def test_fusion_respects_the_order_of_stores():
    check(lambda p: np.sum(overwritten(p) ** 2), overwritten)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(100, 200), marks=pytest.mark.slow)])
def test_the_square_of_a_random_program_agrees_with_reverse_mode(seeds):
    compared = 0
    for seed in seeds:
        fun = define(random_source(seed), f"<random program {seed}>")
        try:
            program = build_program(lambda p, fun=fun: (fun(p) - p[0]) ** 2, POINTS[0])
        except CompileError:
            continue
        if program.gram() is None:
            continue
        compared += 1
        values, gradients, raised = run(program, POINTS, lanes=True, gradient=True)
        inputs = [np.append(x, packed(np.eye(4))) for x in POINTS]
        found, _, flags = run(program.gram(), inputs, lanes=seed % 2 == 0)
        assert (flags == raised).all()
        kept = ~raised & np.isfinite(values[:, 0])
        assert_allclose(found[kept][:, [0, -1]], np.tile(values[kept], 2), 1e-7, err_msg=random_source(seed))
        assert_allclose(2 * found[kept, -5:-1], gradients[kept], 1e-6, 1e-9, err_msg=random_source(seed))
    assert compared >= len(seeds) / 2


def shared_width(p):
    return p[0] * np.exp(-(((X - p[1]) / p[4]) ** 2)) + p[2] * np.exp(-(((X - p[3]) / p[4]) ** 2))


def series(p):
    y = np.zeros_like(X)
    for amplitude, rate in p.reshape(-1, 2):
        y += amplitude * np.sin(rate * X)
    return y


@pytest.mark.parametrize(
    ("fun", "size", "linear", "terms"),
    [
        (model, 4, (0, 3), ((1, 2),)),
        (peaks, 9, (0, 3, 6), ((1, 2), (4, 5), (7, 8))),
        (series, 40, tuple(range(0, 40, 2)), tuple((k,) for k in range(1, 40, 2))),
        (shared_width, 5, (0, 2), ((1,), (3,), (4,))),
        (lambda p: shared_width(p) / p[4], 5, (0, 2), ((1,), (3,), (4,))),
        (lambda p: p[0] * p[1] * np.exp(p[2] * X), 3, (0,), ((1, 2),)),
        (lambda p: p[0] * (p[1] + p[2] * X), 3, (1, 2), ((0,),)),
        (lambda p: p[0] * p[0] + p[1] * X, 2, (1,), ((0,),)),
        (lambda p: np.where(p[0] > X, p[0], p[1]), 2, (1,), ((0,),)),
        (lambda p: np.abs(p[0]) * X + np.max(p[1] * Y) + p[2], 3, (2,), ((0,), (1,))),
        (lambda p: np.cumsum(DESIGN @ p), 4, (0, 1, 2, 3), ()),
        (lambda p: np.cumprod(p[0] * W) + p[1], 2, (1,), ((0,),)),
        (decay, 4, (3,), None),
    ],
)
def test_linear_variables_and_terms(fun, size, linear, terms):
    x = np.linspace(0.5, 1.5, size)
    for total, data in ((np.sum, Y), (np.nansum, GAPS)):
        found = build_program(lambda p, t=total, y=data: t(((fun(p) - y) * W) ** 2), x).least_squares
        assert found.linear == linear
        assert terms is None or found.terms == terms
        assert sorted(sum(found.terms, found.linear)) == list(range(size))
    step = np.isin(range(size), linear) * x
    assert_allclose(fun(x + step) + fun(x - step), 2 * fun(x), atol=1e-12)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_back_end(tmp_path):
    def residuals(p):
        return np.array([p[0] * np.exp(-p[1] * k) + p[2] / (p[3] + k) - 1 for k in range(3)])

    source = build_program(lambda p: np.sum(residuals(p) ** 2), POINTS[0]).gram().source("c")
    (tmp_path / "gram.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "gram.so", "gram.c", "-lm"], cwd=tmp_path, check=True)
    triangle = np.triu(RNG.normal(size=(4, 4)))
    arrays = np.append(POINTS[0], packed(triangle)), np.zeros(16), np.zeros(1, np.int32), *np.zeros((2, 999))
    ctypes.CDLL(tmp_path / "gram.so").evaluate(1, *[ctypes.c_void_p(a.ctypes.data) for a in arrays])
    assert_allclose(arrays[1][1:], expected_matrix(residuals, POINTS[0], triangle), 1e-6, 1e-8)
