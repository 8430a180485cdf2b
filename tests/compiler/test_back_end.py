"""The generated code: special values, accuracy, other processors, float32 and batches."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

from tests.compiler.support import POINTS, check, run
from thalweg.compiler.backends.llvm.target import Target, host
from thalweg.compiler.program import build_program

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e6, -800.0, 1e-310, 1e300, np.inf, -np.inf, np.nan]
TARGETS = {"host": host()}
if host().instructions != "neon":
    TARGETS["sse2"] = Target("x86-64", "", "")
if host().instructions == "avx512":
    TARGETS["avx2"] = Target("haswell", "", "avx2")
on_every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)

UNARY = [
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "tanh",
    "arcsin",
    "arctan",
    "log1p",
    "expm1",
    "floor",
    "rint",
    "sign",
    "abs",
    "cbrt",
    "isfinite",
]
BINARY = [
    "power",
    "remainder",
    "floor_divide",
    "fmod",
    "maximum",
    "minimum",
    "fmax",
    "hypot",
    "arctan2",
    "copysign",
    "less",
]


def every_function(x):
    ones = [getattr(np, name)(x[0]) for name in UNARY] + [x[0] ** power for power in (0.5, -2, 3, 0)]
    return ones + [getattr(np, name)(x[0], x[1]) for name in BINARY] + [max(x[0], x[1]), min(x[0], x[1])]


@on_every_target
def test_special_values_mean_what_they_do_in_numpy(target):
    points = np.array([[[a], [b]] for a in SPECIAL for b in SPECIAL])
    values, _, _ = run(
        build_program(every_function, points[0], vector=True), points, lanes=True, target=target
    )
    with np.errstate(all="ignore"):
        expected = [np.concatenate(every_function(point), dtype=float) for point in points]
    # Vector functions are allowed 4 ulp.
    assert_allclose(values, expected, rtol=1e-15, atol=1e-323)


@on_every_target
@pytest.mark.parametrize(("dtype", "reach"), [(np.float64, 750), (np.float32, 110)])
def test_exp_is_within_two_ulp_from_underflow_to_overflow(target, dtype, reach):
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.uniform(-reach, reach, (20, 1001)), rng.normal(size=(5, 1001))]).astype(
        dtype
    )
    program = build_program(np.exp, points[0], dtype=dtype, vector=True)
    with np.errstate(all="ignore"):
        expected = np.exp(points.astype(np.longdouble)).astype(dtype)
    assert_array_max_ulp(run(program, points, lanes=False, target=target)[0], expected, 2)


T = np.linspace(0, 3, 45)


def mixed(x):
    y = np.exp(-x[0] * T) * np.cos(x[1] * T)
    y[int(abs(x[2]) * 20)] = x[3]
    while y.max() > 0.5:
        y = y[::-1] * 0.7
    return np.sum(y[T.astype(int) ** 2] ** 2) + y[::2].sum() + math.gamma(4) * np.floor(x[0])


@on_every_target
@pytest.mark.parametrize("lanes", [True, False])
def test_every_processor_gives_the_same_answers(target, lanes):
    program = build_program(mixed, POINTS[0])
    values, gradients, _ = run(program, POINTS, lanes=lanes, gradient=True, target=target)
    assert_allclose(values[:, 0], [mixed(point) for point in POINTS], rtol=1e-12)
    assert_allclose(gradients, run(program, POINTS, lanes=True, gradient=True)[1], rtol=1e-10, atol=1e-12)


def test_a_lane_does_not_depend_on_the_others():
    program = build_program(mixed, POINTS[0])
    together = run(program, POINTS, lanes=True, gradient=True)
    for i, point in enumerate(POINTS[:3]):
        for alone, shared in zip(run(program, [point], lanes=True, gradient=True), together, strict=True):
            assert_array_equal(alone[0], shared[i])


def per_problem(x, y, count, weight, seen):
    return weight * np.sum((x[0] * T - y)[seen] ** 2) + sum(x[1] * y[i] for i in range(count))


@pytest.mark.parametrize("lanes", [True, False])
@pytest.mark.parametrize("problems", [[4, 0, 0, 2, 1, 3, 3, 3, 1, 4], [2] * 10])
def test_each_point_sees_its_own_problem(lanes, problems):
    rng = np.random.default_rng(1)
    batch = (
        rng.normal(size=(5, 45)),
        np.arange(5, dtype=np.uint8),
        rng.normal(size=5),
        rng.random((5, 45)) > 0.3,
    )
    values, _, _ = run(
        build_program(per_problem, POINTS[0], batch=batch), POINTS, lanes=lanes, problems=problems
    )
    expected = [per_problem(x, *(rows[i] for rows in batch)) for x, i in zip(POINTS, problems, strict=True)]
    assert_allclose(values[:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize("lanes", [True, False])
def test_a_long_sum_keeps_its_digits_in_float32(lanes):
    data = np.random.default_rng(2).uniform(1, 2, 1_000_003)
    program = build_program(lambda x: np.sum((data - x[0]) ** 2), np.zeros(1), dtype=np.float32)
    assert "double" not in program.source("llvm") and program.scratch_elements == 0
    values, gradients, _ = run(program, [[0.25]], lanes=lanes, gradient=True)
    assert_allclose(
        [values.item(), gradients.item()], [np.sum((data - 0.25) ** 2), -2 * np.sum(data - 0.25)], 1e-5
    )


def test_named_variables_arrive_as_a_dict():
    program = build_program(lambda p: p["rate"] - 2 * p.get("size"), np.zeros(2), names=("size", "rate"))
    assert run(program, [[1.0, 5.0]], lanes=False)[0].item() == 3


@pytest.mark.parametrize(
    "model",
    [
        lambda x: np.sqrt(x[0] * T),
        lambda x: 1 / (1 + (x[0] / T) ** x[1]),
        lambda x: np.exp(-((T / x[0]) ** x[1])),
    ],
)
def test_a_data_point_at_zero_leaves_the_gradient_finite(model):
    def fun(x):
        with np.errstate(all="ignore"):
            return np.sum(model(x))

    point = np.array([1.5, 0.7])
    expected = [(fun(point + step) - fun(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(run(build_program(fun, point), [point], lanes=False, gradient=True)[1][0], expected, 1e-6)


@pytest.mark.parametrize("function", [np.asin, np.acos, np.atan, np.asinh, np.acosh, np.atanh])
def test_a_complex_inverse_is_on_numpys_side_of_each_cut(function):
    def parts(x):
        w = function(complex(x[0], x[1]))
        return w.real, w.imag

    sizes = (-3.0, -0.4, -1e-9, -0.0, 0.0, 1e-9, 0.4, 3.0)
    points = [(a, b) for a in sizes for b in sizes]
    check(parts, points, vector=True, gradient=False, forms=(True,))
