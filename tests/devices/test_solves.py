"""Solves on a device. A stepper takes seconds to build, so the quick tests share a few builds."""

import math

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint, rosen_der

import thalweg
from tests.devices import costs
from tests.devices.support import BOWL, BOX, kernel_source, planned
from tests.solvers.test_flagged_points import CENTRES, flag_where, ring
from thalweg import Status
from thalweg.compiler.backends.c.expressions import Spelling
from thalweg.devices.device import DeviceError
from thalweg.runners import code, single


@pytest.fixture(autouse=True)
def quick_builds(request, monkeypatch):
    """Optimising takes most of a build. The slow tests have it, as users do."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")


def valley(x, row):
    """Its minimum is (a, a^2) for a = row[0]. It raises where row[1] is negative."""
    return (row[0] - x[0]) ** 2 + math.sqrt(row[1]) * (x[1] - x[0] ** 2) ** 2


def valleys(count):
    return np.column_stack([np.linspace(-1, 2, count), np.linspace(1, 1e4, count)])


def descend(spec, rows, **options):
    return thalweg.minimize(valley, np.zeros(2), batch=(rows,), device=spec, **options)


def fit(spec, **options):
    return thalweg.search(
        costs.cosine_misfit, costs.BOUNDS, args=(CURVE,), device=spec, **{"seed": 1, **options}
    )


TRUTH, CURVE = (rows[0] for rows in costs.cosines(1))


def test_a_batch_gives_each_problem_its_own_answer(device):
    rows = valleys(300)
    rows[100, 0], rows[101, 0] = 0, math.nan
    result = descend(device.info.spec, rows)
    assert result.plan.device == device.info.spec and result.compiled
    assert result.status[101] == Status.NO_FINITE_COST and result.nfev[100] < 12 < result.nfev[-1]
    assert np.delete(result.success, 101).all()
    expected = np.column_stack([rows[:, 0], rows[:, 0] ** 2])
    np.testing.assert_allclose(np.delete(result.x, 101, 0), np.delete(expected, 101, 0), atol=1e-6)


def test_chunks_and_slices_change_nothing(device, monkeypatch):
    whole = descend(device.info.spec, valleys(50))
    monkeypatch.setattr("thalweg.driver.solve.SLICE_SECONDS", 1e-9)
    with planned(chunk=7):
        parts = descend(device.info.spec, valleys(50))
    assert parts.plan.chunk == 7
    assert np.array_equal(whole.x, parts.x) and np.array_equal(whole.nfev, parts.nfev)


def test_limits_hold_for_each_problem(device):
    rows = valleys(9)
    result = descend(device.info.spec, rows, max_evaluations=5)
    assert result.nfev.max() == 5
    np.testing.assert_allclose(result.fun, list(map(valley, result.x, rows)), rtol=1e-13)


def test_an_exception_in_a_batch_is_the_users_own(device):
    rows = valleys(20)
    rows[13, 1] = -1
    with pytest.raises(ValueError, match=r"math domain error|expected a nonnegative") as caught:
        descend(device.info.spec, rows)
    assert caught.traceback[-1].name == "valley"
    assert caught.value.result.status[13] == Status.INTERRUPTED


def test_ended_problems_leave_the_launches(device, monkeypatch):
    counts, launch = [], device.launch
    monkeypatch.setattr(device, "launch", lambda *given: counts.append(given[6]) or launch(*given))
    monkeypatch.setattr("thalweg.runners.pace.Pace.rounds", lambda *_: 400)
    monkeypatch.setattr("thalweg.runners.batch.MAX_QUEUED_ROUNDS", 4)
    rows = np.tile([0.0, 1], (100, 1))
    rows[-1] = 2, 1e4
    assert descend(device.info.spec, rows).success[-1]
    assert counts[0] == 100 and counts[-1] == 1 and counts.count(1) > len(counts) / 2


def test_a_new_cost_of_any_size_needs_no_new_build_of_the_stepper(device, monkeypatch):
    descend(device.info.spec, valleys(2))
    built, build = [], device.build
    monkeypatch.setattr(device, "build", lambda source: built.append(source) or build(source))
    result = thalweg.minimize(lambda x: np.sum(np.cosh(x - 2)), starts=np.eye(3), device=device.info.spec)
    np.testing.assert_allclose(result.x, 2, atol=1e-6)
    assert len(built) == 1 and "thalweg_advance" not in built[0]


def test_a_batch_larger_than_the_device_goes_through_in_chunks(limits):
    result = descend(limits(largest_allocation=100_000), valleys(200))
    assert 1 < result.plan.chunk < 100 and result.success.all()


def test_what_cannot_fit_is_refused_before_allocating(opencl, limits, monkeypatch):
    spec, data = limits(largest_allocation=2**20), np.arange(2.0**18)
    monkeypatch.setattr(opencl, "allocate", None)
    with pytest.raises(
        DeviceError, match=r"allows 1,024 KiB in one allocation.* 2,048 KiB for the cost's data"
    ):
        thalweg.search(lambda x: np.sum(np.cos(x[0] * data)), [(0, 1)], device=spec)


def test_a_team_beyond_the_device_is_refused(limits):
    with planned(team_size=64), pytest.raises(DeviceError, match="at most 32"):
        fit(limits(largest_group=32))


@pytest.mark.slow
def test_teams_shrink_to_what_a_built_kernel_allows(opencl, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")
    sizes, launch = set(), opencl.launch
    monkeypatch.setattr(opencl, "largest_team", lambda kernel: 1)
    monkeypatch.setattr(opencl, "launch", lambda *given: sizes.add(given[2]) or launch(*given))
    with planned(team_size=2):
        result = descend(opencl.info.spec, valleys(5))
    assert result.success.all() and sizes == {result.plan.team_size} == {1}


def test_a_single_search_finds_what_the_cpu_finds(device):
    result = fit(device.info.spec)
    assert result.success and result.plan.device == device.info.spec
    assert result.fun == costs.cosine_misfit(result.x, CURVE) <= costs.cosine_misfit(TRUTH, CURVE)
    np.testing.assert_allclose(result.x, fit("cpu").x, rtol=1e-6)
    assert result.history.cost[-1] == pytest.approx(result.fun)


def test_callbacks_and_partial_answers_change_nothing(device, monkeypatch):
    whole, seen = fit(device.info.spec), []
    monkeypatch.setattr(single, "REQUEST_SECONDS", 0)
    watched = fit(device.info.spec, callback=lambda result: seen.append(result.nit))
    assert np.array_equal(whole.x, watched.x) and whole.nfev == watched.nfev
    assert len(seen) > 5 and seen == sorted(set(seen))
    assert fit(device.info.spec, callback=lambda result: True).status == Status.STOPPED


def test_a_checkpoint_resumes_on_the_device(device, tmp_path):
    whole = fit(device.info.spec)
    assert fit(device.info.spec, checkpoint=tmp_path / "run", max_evaluations=77).nfev == 77
    resumed = fit(device.info.spec, checkpoint=tmp_path / "run")
    assert np.array_equal(whole.x, resumed.x) and whole.nfev == resumed.nfev


def test_an_exception_of_a_single_problem_carries_the_best_so_far(device):
    def cost(x):
        return math.log(abs(x[0] - 1) + abs(x[1] - 1) - 0.01)

    with pytest.raises(ValueError) as caught:
        thalweg.search(cost, BOX, device=device.info.spec, seed=1)
    result = caught.value.result
    assert caught.traceback[-1].name == "cost" and result.fun == pytest.approx(cost(result.x))


def test_python_answers_flagged_points_and_the_device_goes_on(device, monkeypatch):
    flag_where(monkeypatch, 0.0)
    options = {"device": device.info.spec}
    batch = thalweg.minimize(ring, [2.0, 2.0], batch=(CENTRES,), **options)
    assert batch.success.all() and batch.plan.device == device.info.spec
    np.testing.assert_allclose(batch.x, CENTRES, atol=1e-6)
    np.testing.assert_allclose(thalweg.search(ring, BOX, seed=1, **options).x, 1, atol=1e-6)


def test_wrong_code_is_caught_at_its_first_answers(device, monkeypatch):
    def cost(x):
        return np.tanh(x[0]) + x[1] ** 2

    operation = Spelling.operation
    monkeypatch.setattr(Spelling, "operation", lambda *given: operation(*given).replace("tanh", "atan"))
    with pytest.raises(thalweg.CompileError, match="the compiled cost gave"):
        thalweg.search(cost, BOX, device=device.info.spec, seed=1)
    code.render.cache_clear()


def test_a_cost_that_runs_as_python_is_refused(opencl):
    with pytest.raises(thalweg.CompileError):
        thalweg.search(lambda x: np.random.rand(), BOX, device="opencl")


@pytest.mark.slow
def test_the_host_answers_constraints_that_run_as_python(device):
    seen = []

    def allowed(x):
        seen.append(x)
        return bool(x[2] >= TRUTH[2] + 0.2)

    result = fit(device.info.spec, constraints=allowed, max_evaluations=1500)
    assert seen and result.x[2] >= TRUTH[2] + 0.2
    assert result.fun == pytest.approx(fit("cpu", constraints=allowed, max_evaluations=1500).fun, rel=1e-2)


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.slow
def test_a_kernel_keeps_its_population_on_the_device(opencl, monkeypatch, constrained):
    guard = "if (x[0] + x[1] > 1) return;" * constrained  # Which would leave a cost unwritten.
    kernel = thalweg.Kernel(source=kernel_source(guard + BOWL))
    options = {"constraints": NonlinearConstraint(lambda x: x[0] + x[1], -np.inf, 1) if constrained else ()}
    monkeypatch.setattr("thalweg.devices.eval_kernel.EvalKernel.costs_of", None)
    with planned(team_size=int(opencl.info.kind == "cpu")):
        result = thalweg.search(kernel, BOX, seed=1, **options)
    assert result.success and result.fun == pytest.approx(0.5 * constrained, abs=1e-7)


@pytest.mark.slow
def test_a_batch_of_global_fits(device):
    truth, curves = costs.cosines(200)
    result = thalweg.search(
        costs.cosine_misfit, costs.BOUNDS, batch=(curves,), device=device.info.spec, seed=1
    )
    assert np.count_nonzero(result.fun <= list(map(costs.cosine_misfit, truth, curves))) >= 199


@pytest.mark.slow
def test_a_device_without_float64_takes_float32_and_the_users_gradient(limits):
    def gradient(x):
        steep = 200 * (x[1:] - x[:-1] ** 2)
        return np.append(-2 * x[:-1] * steep - 2 * (1 - x[:-1]), 0) + np.append(0, steep)

    starts = costs.points_for(3, 20)
    np.testing.assert_allclose(gradient(starts[0]), rosen_der(starts[0]))
    options = {"starts": starts, "jac": gradient, "device": limits(has_float64=False)}
    result = thalweg.minimize(costs.rosenbrock, dtype="float32", **options)
    assert result.x.dtype == np.float32 and result.plan.gradient == "given"
    np.testing.assert_allclose(result.x, 1, atol=1e-3)


def test_a_device_without_float64_says_so(limits):
    with pytest.raises(DeviceError, match='dtype="float32"'):
        fit(limits(has_float64=False))


def test_a_heavy_cost_is_shared_by_teams_on_a_gpu(device):
    if device.info.kind != "gpu":
        pytest.skip("Needs a GPU.")
    times = np.linspace(0, 6, 200_000)
    curve = costs.cosine(TRUTH, times)
    for dtype, tolerance in (("float64", 1e-6), ("float32", 1e-3)):
        result = thalweg.search(
            lambda p: np.sum((costs.cosine(p, times) - curve) ** 2),
            costs.BOUNDS,
            device=device.info.spec,
            dtype=dtype,
            seed=1,
        )
        np.testing.assert_allclose(result.x, TRUTH, rtol=tolerance)
