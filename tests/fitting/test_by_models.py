"""Fits within a small budget, and through noise, against SciPy's on the same data."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint
from scipy.optimize import curve_fit

import thalweg
from thalweg import Fit, Status

T = np.linspace(0, 4000, 60)
TRUTH, GUESS = (3e5, 1e-3, 2e4), [1e5, 3e-3, 1e3]


def decay(t, height, rate, offset):
    return height * np.exp(-rate * t) + offset


Y = decay(T, *TRUTH) + np.random.default_rng(1).normal(0, 3e3, len(T))


def counting(model):
    def counted(t, height, rate, offset):
        counted.calls.append((height, rate, offset))
        return model(t, height, rate, offset)

    counted.calls = []
    return counted


def errors(fit):
    return np.array(list(fit.stderr.values()))


def assert_like_scipys(fit, model=decay, x=T, y=Y, truth=TRUTH, within=0.02, **options):
    """`within` is in standard errors. A fit promises a tenth of one, and usually does far better."""
    p, covariance = curve_fit(model, x, y, truth, **options)
    stderr = np.sqrt(covariance.diagonal())
    assert_allclose((fit.x - p) / stderr, 0, atol=within)
    assert_allclose(errors(fit), stderr, rtol=0.03)


@pytest.mark.parametrize("budget", [1, 3, 12, 24, 40, 100])
def test_every_call_is_counted_and_only_a_minimum_has_errors(budget, tmp_path):
    fit = thalweg.fit(model := counting(decay), T, Y, GUESS, max_evaluations=budget, seed=0)
    assert "rate" in repr(fit)
    assert_allclose(fit.residuals, Y - decay(T, *fit.x))
    fit.save(tmp_path / "fit.json")
    assert len(set(model.calls)) == len(model.calls) == fit.nfev <= budget
    assert [(row["height"], row["rate"], row["offset"]) for row in fit.trials] == model.calls
    assert fit.success or budget < 40
    if fit.success:
        assert_like_scipys(fit, within=0.1)
    else:
        assert np.isnan(errors(fit)).all() and "no errors" in fit.message


def test_a_call_that_shows_the_models_shape_is_the_first_trial():
    model = counting(lambda *arguments: decay(*arguments).reshape(3, 20))
    fit = thalweg.fit(model, T, Y.reshape(3, 20), GUESS, max_evaluations=50, seed=0)
    assert len(model.calls) == fit.nfev and fit.residuals.shape == (3, 20)
    assert_like_scipys(fit)


def test_generous_bounds_need_no_guess():
    bounds = [(0, 1e9), (0, 10), (-1e9, 1e9)]
    fits = [thalweg.fit(decay, T, Y, bounds=bounds, max_evaluations=150, seed=seed) for seed in range(6)]
    assert sum(fit.success for fit in fits) >= 5
    for fit in fits:
        assert ((fit.trials.points >= [0, 0, -1e9]) & (fit.trials.points <= [1e9, 10, 1e9])).all()
        if fit.success:
            assert_like_scipys(fit, within=0.1)


def test_sigma_a_fixed_parameter_and_a_bound():
    sigma, bounds = 2e3 + T, {"height": (3e5, 3e5), "offset": (0, 1e4)}
    options = {"sigma": sigma, "absolute_sigma": True}
    fit = thalweg.fit(decay, T, Y, [3e5, 3e-3, 1e3], bounds=bounds, max_evaluations=100, seed=0, **options)
    (rate,), _ = curve_fit(lambda t, rate: decay(t, 3e5, rate, 1e4), T, Y, 1e-3, **options)
    assert_allclose(fit.x, [3e5, rate, 1e4], rtol=1e-4)
    jacobian = np.column_stack([-3e5 * T * np.exp(-rate * T), 1 + 0 * T]) / sigma[:, None]
    assert_allclose(errors(fit), [0, *np.linalg.inv(jacobian.T @ jacobian).diagonal() ** 0.5], rtol=1e-3)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "poisson"])
def test_a_loss_gives_the_errors_of_a_fit_with_no_limit(loss):
    y, guess = Y + 9e4 * (np.arange(len(T)) % 9 == 0), GUESS
    if loss == "poisson":
        y, guess = np.random.default_rng(0).poisson(decay(T, 30, 1e-3, 1)).astype(float), [10, 3e-3, 2]
    y[7], options = np.nan, {"loss": loss, "f_scale": 4e3, "nan_policy": "omit", "compile": False, "seed": 0}
    fit = thalweg.fit(model := counting(decay), T, y, guess, max_evaluations=100, **options)
    plain = thalweg.fit(decay, T, y, guess, method="local", **options)
    assert len(model.calls) == fit.nfev and fit.dof == plain.dof
    assert_allclose((fit.x - plain.x) / errors(plain), 0, atol=0.02)
    assert_allclose(errors(fit), errors(plain), rtol=0.02)
    assert np.isnan(fit.residuals[7])


def test_complex_residuals_by_name():
    wave = np.exp(1j * T / 900)
    data = 40 * wave + 3e-3 * T + np.random.default_rng(0).normal(size=len(T))
    fit = thalweg.least_squares(
        lambda p: p["a"] * wave + p["b"] * T - data, {"a": 1, "b": 0}, max_evaluations=40, seed=0
    )
    matrix = np.column_stack([wave, T])
    exact = np.linalg.lstsq(np.vstack([matrix.real, matrix.imag]), np.append(data.real, data.imag))[0]
    assert_allclose(fit.x, exact, rtol=1e-6)
    assert_allclose(fit.residuals, matrix @ fit.x - data, atol=1e-9)


def test_a_guess_may_be_wrong_by_many_decades():
    fit = thalweg.fit(decay, T, 1e9 * Y, [1, 2e-3, 1], method="local", compile=False, max_evaluations=100)
    assert_like_scipys(fit, y=1e9 * Y, truth=(3e14, 1e-3, 2e13))


def test_a_callback_may_change_the_data():
    data = {"y": Y}

    def double(so_far):
        data["y"] = Y * (2 if so_far.nfev >= 15 else 1)

    fit = thalweg.least_squares(
        lambda p: decay(T, *p) - data["y"], GUESS, max_evaluations=99, callback=double, seed=0
    )
    assert_like_scipys(fit, y=2 * Y)


def test_redundant_parameters_are_undetermined():
    fit = thalweg.fit(
        lambda t, a, b, rate, offset: decay(t, a * b, rate, offset),
        T,
        Y,
        [1e5, 1, 3e-3, 1e3],
        max_evaluations=100,
        seed=0,
    )
    assert fit.undetermined == ("a", "b") and np.isfinite(fit.stderr["rate"])


def test_a_wrong_minimum_keeps_its_errors_but_is_no_success(tmp_path):
    y = np.sin(T / 40) + np.random.default_rng(0).normal(0, 0.05, len(T))
    fit = thalweg.fit(lambda t, a, w: a * np.sin(w * t), T, y, [1, 0.004], max_evaluations=30, seed=0)
    assert fit.fun > 10 and fit.status == Status.OUT_OF_EVALUATIONS and "better fit" in fit.message
    fit.save(tmp_path / "fit.json")
    assert np.isfinite(errors(fit)).all() and Fit.load(tmp_path / "fit.json").stderr == fit.stderr


def crashing(t, height, rate, offset):
    if not 5e-4 < rate < 2.5e-3:
        raise RuntimeError("the mesh tangled")
    return decay(t, height, rate, offset)


def test_crashes_are_caught_and_reported_even_at_the_guess():
    fit = thalweg.fit(crashing, T, Y, GUESS, catch=RuntimeError, seed=0)
    assert_like_scipys(fit)
    assert fit.trials[0]["error"] == "RuntimeError: the mesh tangled" and "calls failed" in fit.message


def test_other_errors_reach_the_user():
    with pytest.raises(RuntimeError, match="tangled") as raised:
        thalweg.fit(crashing, T, Y, [1e5, 2.499e-3, 0], max_evaluations=99)
    assert raised.value.result.nfev == 2
    with pytest.raises(RuntimeError, match="tangled"):
        thalweg.fit(crashing, T, Y, bounds={"rate": (1, 2)}, catch=RuntimeError)
    with pytest.raises(ValueError, match=r"catch needs .* jac"):
        thalweg.least_squares(np.sin, [1], jac=np.cos, catch=RuntimeError)
    with pytest.raises(ValueError, match="There were 2 residuals, and then 3"):
        thalweg.least_squares(lambda p: np.ones(2 + (p[0] != 1)), [1], max_evaluations=9)


def test_a_checkpoint_loses_no_call(tmp_path):
    options = {"max_evaluations": 60, "seed": 0}
    whole, model = thalweg.fit(decay, T, Y, GUESS, **options), counting(decay)
    options["checkpoint"] = tmp_path / "fit"
    thalweg.fit(model, T, Y, GUESS, callback=lambda so_far: so_far.nfev == 17, **options)
    before = len(model.calls)
    resumed = thalweg.fit(model, T, Y, GUESS, **options)
    assert_array_equal(resumed.trials.points, whole.trials.points)
    assert resumed.stderr == whole.stderr
    assert len(model.calls) - before <= whole.nfev - 17 + 3  # Three show that the model is the same.


@pytest.mark.parametrize("budget", [80, 5000])
def test_a_larger_budget_goes_on_from_a_checkpoint(budget, tmp_path):
    options = {"checkpoint": tmp_path / "fit", "compile": False}
    assert not thalweg.fit(decay, T, Y, GUESS, max_evaluations=12, seed=0, **options).success
    assert_like_scipys(thalweg.fit(decay, T, Y, GUESS, max_evaluations=budget, **options))


def test_workers_repeat_their_result():
    with ThreadPoolExecutor(3) as pool:
        one, two = (thalweg.fit(decay, T, Y, GUESS, max_evaluations=150, seed=0, workers=pool) for _ in "12")
    assert_array_equal(one.trials.points, two.trials.points)
    assert_like_scipys(one)


def jittery(t, *p):
    return decay(t, *p) * np.random.default_rng(zlib.crc32(np.array(p))).normal(1, 1e-5, len(t))


def printed(t, *p):
    return np.array([float(f"{value:.5g}") for value in decay(t, *p)])


def jumpy(t, height, rate, offset):
    """Smooth but for small jumps, as an adaptive solver is."""
    return decay(t, height, rate, offset) * (1 + 3e-4 * np.sin(t * np.floor(rate * 1e6 + height / 700)))


@pytest.mark.parametrize("method", ["auto", "local"])
@pytest.mark.parametrize("model", [jittery, printed, jumpy])
def test_a_noisy_model_converges_with_no_budget(model, method):
    fit = thalweg.fit(counted := counting(model), T, Y, GUESS, method=method, compile=False, seed=0)
    assert fit.success and len(counted.calls) <= fit.nfev + 1 < (5000 if model is jumpy else 400)
    assert_like_scipys(fit, within=0.1)
    smooth = thalweg.fit(decay, T, Y, TRUTH, method="local", compile=False)
    assert_allclose(fit.predict(T).stderr, smooth.predict(T).stderr, rtol=0.05)


def arrhenius(t, height, energy, origin):
    """Its valley is so narrow and curved that a step of any one parameter shows little of the floor."""
    return height * np.exp(energy / (t + origin))


@pytest.mark.parametrize(("noise", "least_successes"), [(1e-5, 5), (1e-3, 0)])
def test_a_valley_that_noise_hides_is_no_minimum(noise, least_successes):
    t, truth, successes = np.linspace(50, 130, 30), (0.01, 6000, 350), 0
    y = arrhenius(t, *truth) + np.random.default_rng(0).normal(0, 10, len(t))
    least = np.sum((y - arrhenius(t, *curve_fit(arrhenius, t, y, truth)[0])) ** 2)
    for rng in map(np.random.default_rng, range(6)):
        fit = thalweg.least_squares(
            lambda p, rng=rng: y - arrhenius(t, *p) * rng.normal(1, noise, len(t)),
            [0.5, 3000, 220],
            method="local",
            compile=False,
            max_evaluations=200,
        )
        successes += fit.success
        # Within two standard errors, as the larger noise is more than the data's.
        assert not fit.success or np.sum((y - arrhenius(t, *fit.x)) ** 2) < least + 4 * fit.fun / fit.dof
        assert fit.status != Status.NOISY or "own noise" in fit.message
    assert successes >= least_successes


def test_a_plateau_is_no_minimum():
    fit = thalweg.fit(decay, T, Y, [1e5, 30, 1e3], method="local", compile=False, max_evaluations=100)
    assert not fit.success or fit.x[1] == pytest.approx(TRUTH[1], rel=0.1)


@pytest.mark.slow
def test_stiff_kinetics_converge_with_right_errors():
    def rates(c, t, k):
        slow, fast = k[0] * c[0] - k[2] * c[1] * c[2], k[1] * c[1] ** 2
        return [-slow, slow - fast, fast]

    def species(t, a, b, c, rtol=1e-6):
        k = [10**a, 10**b, 10**c]
        states = odeint(rates, [1, 0, 0], [0, *t], (k,), rtol=rtol, atol=1e-4 * rtol, mxstep=5000)
        return (states[1:] * [1, 3e4, 1]).ravel()

    times, truth = np.logspace(-2, 4, 19), (-1.4, 7.5, 4)
    y = species(times, *truth) + np.random.default_rng(0).normal(0, 0.01, 57)
    for seed in range(3):
        fit = thalweg.fit(
            lambda t, a, b, c: species(t, a, b, c),
            times,
            y,
            bounds=[(-3, 0), (6, 9), (3, 5)],
            compile=False,
            seed=seed,
        )
        assert fit.success
        assert_like_scipys(fit, lambda t, *p: species(t, *p, rtol=1e-11), times, y, truth, 0.1, epsfcn=1e-10)
