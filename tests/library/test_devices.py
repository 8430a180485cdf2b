"""The library's rules, rendered as OpenCL and as CUDA."""

import numpy as np
import pytest
from scipy import interpolate, linalg, special, stats

from tests.compiler.support import run
from tests.devices.conftest import device  # noqa: F401
from tests.devices.support import evaluate, source_in_form
from tests.devices.test_nvrtc import compile_for_sm_90  # noqa: F401
from tests.library.support import POINTS
from tests.library.test_numpy import GROUPS, UNEVEN, T, positive, square, wave
from thalweg.compiler.program import build_program

pytestmark = pytest.mark.slow


def special_functions(x):
    z = x[0] + T
    bessel = special.j1(5 * z) + special.k0e(z) + special.wofz(z + 1j * x[2]).real
    return np.sum(bessel + special.gammaln(z) + special.ndtri(1 / (1 + z)) + special.expi(z))


def distributions(x):
    tails = stats.gamma.sf(T, x[0], scale=x[2]) + stats.t.cdf(T, 4, x[1]) + stats.norm.logcdf(T, x[1], x[3])
    return np.sum(tails + stats.poisson.logpmf(GROUPS, x[0]))


def algebra(x):
    spectrum = np.linalg.eigvalsh(positive(x, 4))[0] + np.trace(linalg.expm(square(x, 2)))
    return spectrum + np.linalg.solve(square(x, 5), T[:5]).sum() + np.linalg.slogdet(positive(x, 4))[1]


def sequences(x):
    w = wave(x)
    curve = np.interp(w, T, UNEVEN) + interpolate.CubicSpline(UNEVEN, T)(w) + np.convolve(w, x, "same")
    return np.median(np.cumsum(curve)) + np.abs(np.fft.rfft(w, 32)).max() + np.gcd(int(40 * x[0]), 24)


def narrow_types(x):
    singles = T.astype(np.float32) * float(x[0]) + 0.1
    wrapped = (T * 200 * x[2]).astype(int).astype(np.int8) * 3
    return np.sum(singles.astype(np.float16) * singles + wrapped, dtype=float)


SAMPLE = [special_functions, distributions, algebra, sequences]


@pytest.mark.parametrize("fun", SAMPLE)
def test_a_device_gives_the_values_and_gradients_of_the_cpu(device, fun):  # noqa: F811
    program = build_program(fun, POINTS[0])
    values, gradients, raised = evaluate(device, program, POINTS)
    assert not raised
    np.testing.assert_allclose(values, [fun(x) for x in POINTS], rtol=1e-9)
    expected = run(program, POINTS, lanes=True, gradient=True)[1]
    np.testing.assert_allclose(gradients, expected, atol=1e-9 * abs(expected).max())


def test_a_device_rounds_and_wraps_as_numpy_does(device):  # noqa: F811
    values, _, raised = evaluate(device, build_program(narrow_types, POINTS[0]), POINTS)
    assert not raised
    np.testing.assert_allclose(values, [narrow_types(x) for x in POINTS], rtol=1e-13)


@pytest.mark.parametrize("fun", [*SAMPLE, narrow_types])
@pytest.mark.parametrize(
    "compile_for_sm_90", ["newest"], indirect=True
)  # The oldest takes a minute on these.
def test_nvrtc_compiles_it(fun, compile_for_sm_90):  # noqa: F811
    source = source_in_form(build_program(fun, POINTS[0]), "cuda", 32, by_team=True)[0]
    compile_for_sm_90([("thalweg_evaluate", source)])
