"""Forward mode: Jacobians, gradients without tapes, and the storage that a plan counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import thalweg
from tests.compiler.random_programs import define, random_source
from tests.compiler.support import POINTS, check, run
from thalweg.compiler.errors import CompileError
from thalweg.compiler.ir.nodes import walk
from thalweg.compiler.program import build_program

T = np.linspace(0, 3, 21)


def jacobians(program, points, lanes, problems=None):
    outputs, _, raised = run(program.jacobian(), points, lanes=lanes, problems=problems)
    return (
        outputs[:, : program.outputs],
        outputs[:, program.outputs :].reshape(len(points), -1, program.inputs),
        raised,
    )


def relaxed(x):
    u, change = np.zeros(len(T)), 1.0
    while change > 1e-13:
        new = 0.3 * np.cos(u[::-1] * x[0]) + np.resize(x, len(T)) * T / 9
        change, u = np.abs(new - u).max(), new
    return u


RESIDUALS = [
    lambda x: x[0] * np.exp(-x[1] * T) + np.sqrt(abs(x[2]) * T) - np.where(x[3] > 0, np.sqrt(x[3]), 0),
    lambda x: np.max(np.sin(np.outer(T, T) * x[0] + x[1]) * np.cos(T + x[2]), axis=1),
    lambda x: np.bincount(T.astype(int), np.cumsum(x[0] * T**2 + x[3])),
    lambda x: np.linalg.solve(np.eye(21) * 30 + np.cos(np.outer(T, T) * x[0]), np.sort(np.sin(T * x[1]))),
    lambda x: special.gammainc(2 + x[0], T + 2 + x[1]) + special.gammaln(3 + x[2]),
    relaxed,
]


@pytest.mark.parametrize("lanes", [True, False])
@pytest.mark.parametrize("fun", RESIDUALS)
def test_a_jacobian_matches_central_differences(fun, lanes):
    values, found, raised = jacobians(build_program(fun, POINTS[0], vector=True), POINTS[:3], lanes)
    assert not raised.any()
    with np.errstate(all="ignore"):
        for x, value, jacobian in zip(POINTS, values, found, strict=False):
            expected = np.transpose([(fun(x + step) - fun(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)])
            assert_allclose(value, fun(x), 1e-9, 1e-12)
            assert_allclose(jacobian, expected, 1e-5, 1e-7)


@pytest.mark.parametrize("lanes", [True, False])
def test_many_variables_take_passes_of_the_same_code(lanes):
    sizes = []
    for count in (23, 599):
        rows = np.random.default_rng(0).normal(size=(2, 30, count))
        x = np.linspace(-1, 1, count)
        program = build_program(lambda x, a: np.sin(a @ x), x, batch=[rows], vector=True)
        found = jacobians(program, [x, x], lanes, problems=[0, 1])[1]
        assert_allclose(found, np.cos(rows @ x)[..., None] * rows, atol=1e-12)
        sizes.append(len(walk(program.jacobian().kernel(gradient=False).body)))
    assert sizes[1] <= sizes[0] + 5


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(100, 150), marks=pytest.mark.slow)])
def test_the_two_modes_agree_on_random_programs(seeds):
    compared = 0
    for seed in seeds:
        try:
            program = build_program(define(random_source(seed), f"<random program {seed}>"), POINTS[0])
            values, gradients, raised = run(program, POINTS, lanes=True, gradient=True)
            ours = jacobians(program, POINTS, seed % 2 == 0)
        except CompileError:
            continue
        compared += 1
        assert (ours[2] == raised).all()
        kept = ~raised & np.isfinite(values[:, 0])
        assert_allclose(ours[1][kept, 0], gradients[kept], 1e-6, 1e-9, err_msg=random_source(seed))
    assert compared >= len(seeds) / 2


@pytest.mark.parametrize("count", [2, 13])
def test_a_while_loop_keeps_no_room_for_trips_that_it_might_make(count):
    points = np.random.default_rng(0).uniform(-1, 1, (3, count))
    program = check(lambda x: np.sum(relaxed(x) ** 2), points)
    assert program.differentiable and program.native(lanes=False, gradient=True).scratch_bytes < 10_000


def chain(x):
    y = x
    for _ in range(1000):
        y = np.sin(y) + x[::-1] / 9
    return y.sum()


def test_many_variables_keep_reverse_mode_and_the_plan_counts_its_tape():
    x = np.linspace(0, 1, 400)
    program = build_program(chain, x)
    tape = program.native(lanes=False, gradient=True).scratch_bytes
    assert tape > 8 * 400 * 1000
    assert program.scratch_bytes(lanes=False, gradient=True) == pytest.approx(tape, rel=0.01)
    assert 0.9 * tape < thalweg.minimize(chain, x, max_evaluations=1).plan.memory_bytes < 3 * tape
