"""The compiler's C, against Python and against finite differences."""

import ctypes
import dataclasses
import math
import re
import shutil
import subprocess

import numpy as np
import pytest

import thalweg
from benchmarks.common import corpus
from tests.devices import costs
from tests.devices.support import evaluate, output_of, python, source_in_form
from thalweg.compiler.ir.operations import OPERATIONS
from thalweg.compiler.program import build_program

SHAPES = pytest.mark.parametrize(("fun", "size"), costs.SHAPES, ids=[fun.__name__ for fun, _ in costs.SHAPES])


def check_with_gradient(device, fun, size, **form):
    points = costs.points_for(size)
    values, gradients, raised = evaluate(device, build_program(fun, points[0]), points, **form)
    assert not raised
    np.testing.assert_allclose(values, [fun(x) for x in points], rtol=1e-12)  # Sums in another order.
    np.testing.assert_allclose(gradients, [costs.differences(fun, x) for x in points], atol=1e-6)


@SHAPES
def test_a_lane_gives_the_value_and_the_gradient(device, fun, size):
    check_with_gradient(device, fun, size)


@SHAPES
@pytest.mark.parametrize("by_team", [False, True])
def test_a_team_of_a_gpu_does_too(device, fun, size, by_team):
    if device.info.kind != "gpu":
        pytest.skip("Needs a GPU; Oclgrind checks these forms elsewhere.")
    check_with_gradient(device, fun, size, team_size=32, by_team=by_team)


def test_teams_share_a_point_in_stages(device):
    """With sub-groups, where the driver has them."""
    check_with_gradient(device, costs.fit, 3, team_size=32, parts=2)


def test_special_values_keep_their_meaning(device):
    def cost(x):
        with np.errstate(all="ignore"):
            return np.maximum(np.log(x[0]), x[1] % 3 + x[1] // 2) + np.exp(-800 * x[0]) + np.sin(1e6 * x[1])

    points = np.array([[0, -4.5], [-1, 1], [1, math.nan], [math.inf, 2], [0.9, 7]])
    values = evaluate(device, build_program(cost, np.ones(2)), points)[0]
    np.testing.assert_allclose(values, [cost(x) for x in points], rtol=1e-14)


def check_a_sum_that_subtracts(device):
    grid = np.linspace(-1, 1, 29)

    def cost(x):
        shifted = grid - x[3]
        return np.sum((x[0] + x[1] * (x[2] * shifted + np.hypot(shifted, x[4])) - grid**2) ** 2)

    check_with_gradient(device, cost, 5)


def test_a_sum_that_subtracts_survives_the_drivers_vectoriser(opencl, tmp_path):
    check = (
        "import numpy; from thalweg.devices import catalog; from tests.devices import test_renderer; "
        "test_renderer.check_a_sum_that_subtracts(catalog.open_device('opencl', numpy.dtype(float)))"
    )
    output_of(python("-c", check, CL_CONFIG_USE_VECTORIZER=True, THALWEG_CACHE_DIR=tmp_path))


def test_products_are_not_contracted(device):
    x = 1 + 2.0**-30
    values = evaluate(device, build_program(lambda p: p[0] * p[0] - p[1], np.ones(2)), [[x, x * x]])[0]
    assert values[0] == 0  # A fused multiply-add leaves 2^-60.


def test_a_long_float32_sum_keeps_its_digits(device):
    data = np.full(300_000, 0.1)
    program = build_program(lambda x: np.sum((x[0] + data) ** 2), np.ones(1), dtype=np.float32)
    assert evaluate(device, program, [[0]])[0][0] == pytest.approx(3000, rel=2e-5)  # Term by term: 2e-3.


@SHAPES
@pytest.mark.parametrize("dialect", ["opencl", "cuda"])
def test_float32_code_has_no_double(fun, size, dialect):
    program = build_program(fun, np.ones(size), dtype=np.float32)
    text = source_in_form(program, dialect, 32, by_team=True)[2].text
    assert "double" not in text
    assert all(word.rstrip(";,)").endswith("f") for word in text.split() if "." in word)


def test_a_function_that_a_device_lacks_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "erf", dataclasses.replace(OPERATIONS["erf"], c="j0({0})"))
    cost = thalweg.compile(lambda x: math.erf(x[0]), [1.0])
    assert "j0(" in cost.source("cuda")
    with pytest.raises(thalweg.CompileError, match="uses j0, which OpenCL lacks"):
        cost.source("opencl")


def test_the_c_source_builds_and_runs(tmp_path):
    if not (compiler := shutil.which("cc")):
        pytest.skip("There is no C compiler.")
    (tmp_path / "cost.c").write_text(thalweg.compile(costs.pairs, np.ones(24)).source("c"))
    flags = ["-std=c11", "-Wall", "-Werror", "-ffp-contract=off", "-shared", "-fPIC"]
    subprocess.run([compiler, *flags, "cost.c", "-o", "cost.so", "-lm"], cwd=tmp_path, check=True)
    points, values, raised = costs.points_for(24), np.zeros(5), np.ones(5, np.int32)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (points, values, raised)]
    ctypes.CDLL(str(tmp_path / "cost.so")).evaluate(5, *pointers, None, None)
    np.testing.assert_allclose(values, [costs.pairs(x) for x in points], rtol=1e-13)
    assert not raised.any()


def test_the_source_for_a_device_builds_by_itself(device):
    source = thalweg.compile(costs.recurrence, np.ones(2)).source(device.dialect)
    assert device.kernel(device.build(source)[0], "evaluate") is not None


@pytest.mark.slow
def test_the_corpus_gives_the_values_of_the_cpu(device):
    refused = []
    for case in (case for case in corpus() if case.compilable):
        low, high = np.transpose(case.bounds)
        points = np.random.default_rng(1).uniform(low, high, (20, len(low)))
        on_cpu = thalweg.compile(case.fun, points[0], args=case.args)
        try:
            values, gradients, raised = evaluate(
                device, build_program(case.fun, points[0], args=case.args), points
            )
        except thalweg.CompileError as error:
            assert re.search(r"uses \w+, which \w+ lacks", str(error)), case.name
            refused.append(case.name)
            continue
        assert not raised, case.name
        np.testing.assert_allclose(values, [on_cpu(x) for x in points], rtol=1e-9, err_msg=case.name)
        for x, gradient in zip(points, () if gradients is None else gradients, strict=False):
            expected = on_cpu.value_and_grad(x)[1]
            np.testing.assert_allclose(gradient, expected, atol=1e-8 * abs(expected).max(), err_msg=case.name)
    assert len(refused) <= 3, refused
