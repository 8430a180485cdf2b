"""Users' OpenCL kernels."""

import math
import pickle
import runpy

import numpy as np
import pytest
from click.testing import CliRunner

import thalweg
from tests.devices.support import BOWL, BOX, ROOT, kernel_source
from thalweg import CompileError, Kernel
from thalweg.cli.main import main
from thalweg.compat.diffevocl import EvalParams, Params, diffevo_solve
from thalweg.devices.device import DeviceError
from thalweg.devices.eval_kernel import EvalKernel

pytestmark = pytest.mark.usefixtures("opencl")

SCHAFFER = ROOT / "examples" / "schaffer.cl"
# The last two numbers of the data are the minimum.
CENTRED = "size_t k = data[0]; costs[n] = pown(x[0] - data[k], 2) + pown(x[1] - data[k + 1], 2);"


def schaffer(x, y):
    return 0.5 + (math.cos(math.sin(abs(x * x - y * y))) ** 2 - 0.5) / (1 + 0.001 * (x * x + y * y)) ** 2


def solve(body, bounds=BOX, *, kernel=None, source=None, **options):
    cost = Kernel(source=kernel_source(body, **source or {}), **kernel or {})
    return thalweg.search(cost, bounds, seed=1, **options)


@pytest.fixture
def launches(monkeypatch):
    """The points of each launch."""
    seen, evaluate = [], EvalKernel.evaluate

    def spy(self, count, size, fill):
        costs = evaluate(self, count, size, fill)
        seen.append(np.empty((count, size), self.point_dtype))
        self.device.read(self._points, seen[-1])
        return costs

    monkeypatch.setattr(EvalKernel, "evaluate", spy)
    return seen


def test_diffevocl_returns_the_best_point_with_its_cost(launches):
    best, cost = diffevo_solve(SCHAFFER, Params(num_attr=2, seed=1))
    assert cost == pytest.approx(0.292579, abs=1e-6) and cost == pytest.approx(schaffer(*best), rel=1e-14)
    np.testing.assert_allclose(sorted(abs(best)), [0, 1.253132], atol=1e-3)
    assert [len(points) for points in launches] == [40] * 251
    again = diffevo_solve(SCHAFFER, Params(num_attr=2, seed=1))
    assert np.array_equal(again[0], best)


def test_diffevocl_starts_from_a_normal_sample_and_has_no_bounds(tmp_path, launches):
    path = tmp_path / "far.cl"
    path.write_text(kernel_source(CENTRED, data="float"))
    data = EvalParams(np.array([1, 14, 6], np.float32).tobytes())
    best, _ = diffevo_solve(path, Params(2, 120, 200, mu=10, sigma=0.5, eval_params=data, seed=2))
    # The mean of 400 draws has a deviation of 0.025.
    assert launches[0].mean() == pytest.approx(10, abs=0.1) and launches[0].std() == pytest.approx(
        0.5, abs=0.1
    )
    np.testing.assert_allclose(best, [14, 6], atol=1e-4)


def test_diffevocl_never_lets_nan_win_and_raises_without_a_finite_cost(tmp_path):
    path = tmp_path / "holes.cl"
    path.write_text(kernel_source(BOWL + "if (x[0] < data[0]) costs[n] = NAN;", data="double"))
    assert diffevo_solve(path, Params(2, eval_params=EvalParams(np.array([0.5])), seed=1))[1] < 1e-12
    with pytest.raises(RuntimeError, match="No finite cost"):
        diffevo_solve(path, Params(2, 3, eval_params=EvalParams(np.array([1e9]))))


@pytest.mark.parametrize("wrong", [{"num_attr": 0}, {"num_pop": 2}, {"crossover": 1.5}, {"sigma": math.inf}])
def test_diffevocl_names_a_bad_parameter(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        diffevo_solve(SCHAFFER, Params(**{"num_attr": 2, **wrong}))


def test_search_restarts_and_polishes_within_bounds(launches):
    kernel = Kernel(SCHAFFER)
    result = thalweg.search(kernel, [(-10, 10), (0.1, 10)], seed=1)
    points = np.concatenate(launches)
    assert result.success and result.fun == pytest.approx(0.292579, abs=1e-6)
    assert len(points) == result.nfev and points[:, 1].min() >= 0.1 and abs(points).max() <= 10
    assert pickle.loads(pickle.dumps(kernel))(result.x) == result.fun


@pytest.mark.parametrize("compile", ["auto", False])
def test_the_kernel_never_sees_a_point_that_breaks_a_constraint(launches, compile):
    result = solve(BOWL, constraints=lambda x: x[0] <= x[1] - 1, compile=compile)
    points = np.concatenate(launches)
    assert np.all(points[:, 0] <= points[:, 1] - 1) and len(points) == result.nfev
    assert result.fun == pytest.approx(0.5, abs=1e-4)


def test_minimize_takes_a_kernel_and_many_starts():
    result = thalweg.minimize(Kernel(source=kernel_source(BOWL)), starts=[[3, 4], [-2, 0]])
    np.testing.assert_allclose(result.x, 1, atol=1e-6)


def test_a_checkpoint_resumes(tmp_path):
    solve(BOWL, max_evaluations=50, checkpoint=tmp_path / "run")
    assert solve(BOWL, checkpoint=tmp_path / "run").nfev == solve(BOWL).nfev


def test_the_example_with_a_reduction_in_local_memory():
    example = runpy.run_path(ROOT / "examples" / "peak_fit_kernel.py")
    result = thalweg.search(example["cost"], example["bounds"], seed=1)
    height, centre, width, background = result.x.values()
    errors = height / (1 + ((example["x"] - centre) / width) ** 2) + background - example["y"]
    assert result.fun == pytest.approx(np.sum(errors**2), rel=1e-12)
    assert result.x == pytest.approx(example["TRUTH"], rel=0.03)


def test_the_command_runs_a_kernel():
    outcome = CliRunner().invoke(main, ["search", str(SCHAFFER), "--bounds=-10:10,-10:10", "--seed", "1"])
    assert outcome.exit_code == 0 and "0.292578" in outcome.output


def test_float32():
    single = {"real": "real", "before": "typedef float real;"}
    for source in (single, {}):
        result = solve(BOWL, source=source, dtype="float32")
        assert result.x.dtype == np.float32 and result.fun < 1e-8
    with pytest.raises(ValueError, match='dtype="float32"'):
        solve(BOWL, source=single)


def test_data_is_read_anew_for_each_solve():
    data = np.array([[1.0, 0], [2, 0], [3, 0]], ">f8")[:, 0]
    kernel = Kernel(source=kernel_source(CENTRED, data="double"), data=data)
    assert kernel([0, 0]) == 13
    data[2] = 4
    assert kernel([0, 0]) == 20


def test_data_beyond_the_constant_limit_goes_to_global_memory(opencl):
    count = opencl.constant_bytes // 8 + 100
    data = np.concatenate([[count + 1], np.zeros(count), [2, -3]])
    result = solve(CENTRED, source={"data": "double"}, kernel={"data": data})
    np.testing.assert_allclose(result.x, [2, -3], atol=1e-6)


def test_a_population_beyond_the_constant_limit_does_too(opencl, monkeypatch):
    monkeypatch.setattr(opencl, "constant_bytes", 200)
    table = "__constant double one[] = {1};"
    assert solve("costs[n] = pown(x[0] - one[0], 2);", source={"before": table}).fun < 1e-12
    with pytest.raises(DeviceError, match=r"limit of .* is 200 bytes"):
        solve("__constant double *shift = one; costs[n] = x[0] - *shift;", source={"before": table})


def test_a_file_may_have_a_mark_other_line_ends_and_includes(tmp_path):
    (tmp_path / "shift.h").write_text("#define SHIFT 2\n")
    text = '#include "shift.h"\n' + kernel_source("costs[n] = x[0] + SHIFT;")
    (tmp_path / "cost.cl").write_bytes(b"\xef\xbb\xbf// caf\xe9\r\n" + text.replace("\n", "\r\n").encode())
    assert Kernel(tmp_path / "cost.cl")([1.0]) == 3
    (tmp_path / "shift.h").write_text("#define SHIFT 5\n")
    assert Kernel(tmp_path / "cost.cl")([1.0]) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel_source("costs[n] = nothing;"), r"cost\.cl:5:.*nothing"),
        (kernel_source(BOWL).replace("eval", "evaluate"), "no kernel named eval, only evaluate"),
        ("\n\n__kernel void eval(__global double *x) {}", r"cost\.cl:3: eval has 1 arguments, and needs 6"),
        (
            kernel_source(BOWL).replace("unsigned num_pop", "ulong num_pop"),
            r"cost\.cl:1: argument 3 .* ulong",
        ),
        (kernel_source(BOWL).replace("__local", "__global"), r"cost\.cl:1: argument 6 .* __global"),
    ],
    ids=["syntax", "name", "count", "type", "space"],
)
def test_a_faulty_kernel_is_refused_with_its_own_lines(tmp_path, text, message):
    (tmp_path / "cost.cl").write_text(text)
    with pytest.raises(CompileError, match=message):
        thalweg.search(Kernel(tmp_path / "cost.cl"), BOX)


def test_a_cost_left_unwritten_is_an_error_even_in_a_later_launch():
    with pytest.raises(ValueError, match="unwritten") as caught:
        solve(f"if (fabs(x[0] - 1) + fabs(x[1] - 1) > 0.01) {BOWL}")
    assert caught.value.result.nfev > 10


def test_sizes_beyond_the_device_are_refused_with_the_limit(opencl):
    with pytest.raises(DeviceError, match=r"work-groups of at most \d"):
        solve(BOWL, kernel={"local_work_size": opencl.info.largest_group + 1})
    with pytest.raises(DeviceError, match=r"at most [\d,]+ bytes of local memory"):
        solve(BOWL, kernel={"local_data_size": opencl.local_bytes + 1})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Kernel(), "either a path or source"),
        (lambda: Kernel(kernel_source(BOWL)), "source="),
        (lambda: Kernel(source="", data=[1, 2]), "np.array"),
        (lambda: Kernel(source="", local_work_size=-1), "local_work_size"),
        (lambda: solve(BOWL, args=(1,)), "args can't be used"),
        (lambda: solve(BOWL, batch=(np.ones(3),)), "batch can't be used"),
        (lambda: solve(BOWL, device="cuda"), "is OpenCL"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
