"""What a Fit can tell, show and save."""

import json
import pickle

import numpy as np
import pytest
import scipy.optimize
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import thalweg
from tests.fitting.support import GUESS, X, errors, line, noisy, peak, peak_jacobian
from thalweg.cli.main import main
from thalweg.fitting import outcome
from thalweg.fitting.output.report import rounded


@pytest.fixture(scope="module")
def fit():
    return thalweg.fit(peak, X, noisy(), GUESS, method="local")


def test_a_lines_intervals_are_students():
    y = line(X, 2, 1) + noisy() / 5
    fit, exact = thalweg.fit(line, X, y, method="local"), stats.linregress(X, y)
    reach = stats.t.ppf(0.95, 48) * exact.stderr
    assert_allclose(np.subtract(fit.intervals(0.9)["slope"], exact.slope), [-reach, reach], rtol=1e-3)


def test_an_interval_follows_the_likelihood_and_stops_at_a_bound():
    def cost(p):  # Three events were seen.
        return p[0] - 3 * np.log(p[0])

    def excess(rate):
        return 2 * (cost([rate]) - cost([3])) - stats.chi2.ppf(0.95, 1)

    ends = scipy.optimize.brentq(excess, 0.01, 3), scipy.optimize.brentq(excess, 3, 99)
    for low in (0, 2):
        fit = thalweg.maximum_likelihood(cost, [2.5], bounds=[(low, None)], method="local")
        assert_allclose(fit.intervals()["p[0]"], (max(low, ends[0]), ends[1]), rtol=1e-3)


def test_an_end_that_the_data_do_not_limit_is_infinite():
    t = np.arange(1.0, 9)
    y = 1 - 0.004 * t + 0.05 * np.cos(3 * t)
    fit = thalweg.fit(lambda t, tau: np.exp(-t / tau), t, y, [100], bounds=[(0, None)], method="local")
    low, high = fit.intervals()["tau"]
    assert 0 < low < fit.params["tau"] and high == np.inf


def test_a_parameter_with_no_curvature_may_still_have_a_limit():
    # The end of a uniform law, from 50 draws of which the largest is 5.
    fit = thalweg.maximum_likelihood(lambda p: 50 * np.log(p[0]), [9], bounds=[(5, None)], method="local")
    assert_allclose(fit.intervals()["p[0]"], (5, 5 * 20 ** (1 / 50)), rtol=1e-2)  # Exact, for a uniform.


def test_no_counts_at_all_give_an_upper_limit():
    fit = thalweg.fit(lambda x, rate: rate, X, 0 * X, [1], bounds=[(0, None)], loss="poisson", method="local")
    assert fit.stderr["rate"] == pytest.approx(1 / 50)  # As for one count.
    assert_allclose(fit.intervals()["rate"], (0, stats.chi2.ppf(0.95, 1) / 100), rtol=1e-3)


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_an_interrupted_fit_has_its_names_and_no_errors(shape):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as raised:
        thalweg.fit(peak, X, noisy(*shape), GUESS, method="local", callback=interrupt)
    fit = raised.value.result
    assert fit.x.shape == (*shape, 4) and np.isnan(errors(fit)).all() and "width" in str(fit)


def test_errors_propagate(fit):
    height, _, width, _ = fit.x
    gradient = np.array([width, 0, height, 0])
    area = fit.derived(lambda p: p["height"] * p["width"])
    assert area == pytest.approx((height * width, np.sqrt(gradient @ fit.covariance @ gradient)))
    curve, stderr = fit.predict([0, 1, 7])
    jacobian = peak_jacobian(np.array([0.0, 1, 7]), *fit.x)
    assert_allclose(curve, peak(np.array([0, 1, 7]), *fit.x))
    assert_allclose(stderr**2, np.diag(jacobian @ fit.covariance @ jacobian.T), rtol=1e-6)
    assert fit.predict(1.0).stderr == pytest.approx(stderr[1])


def test_the_criteria_count_the_parameters(fit):
    assert fit.aic == pytest.approx(50 * np.log(fit.chi2 / 50) + 8)
    assert fit.bic - fit.aic == pytest.approx(4 * np.log(50) - 8)


def test_alternatives_leave_out_the_same_curve_and_poor_fits(monkeypatch):
    def model(x, a):
        return np.where(a > 0, a * x, a * a * np.tanh(x / 50) * 50 * 0.25)

    y = 2 * X + noisy() - peak(X, 30, 0.5, 1.2, 2)
    other = thalweg.fit(model, X, y, [-3], method="local")
    solve = outcome.solve_fit

    def with_minima(*args, **options):
        solution = solve(*args, **options)
        own, fun = solution.result.x, solution.result.fun
        solution.minima = (
            (own + 1e-9, fun),
            (other.x, other.fun),
            (own + 5, fun + 1e4),
            (other.x, other.fun),
        )
        return solution

    monkeypatch.setattr(outcome, "solve_fit", with_minima)
    fit = thalweg.fit(model, X, y, [3], method="local", compile=False)
    assert fit.alternatives == ((other.params, other.fun),) and "also fits" in str(fit)


def test_a_loop_may_reuse_its_arrays_but_a_changed_model_is_noticed():
    y, power = noisy(), [1]
    fits = [thalweg.fit(lambda x, a, b: a * x ** power[0] + b, X, y, method="local") for _ in range(2)]
    expected = y - line(X, *fits[0].x)
    y[:] = 0
    assert_allclose(fits[0].residuals, expected)
    power[0] = 2
    with pytest.raises(ValueError, match="has changed"):
        fits[1].predict(X)
    assert fits[1].stderr == fits[0].stderr and "success" in str(fits[1])


@pytest.mark.parametrize(
    ("value", "error", "texts"),
    [
        (2.40318, 0.01249, ("2.403", "0.012")),
        (2.40318, 0.0999, ("2.40", "0.10")),
        (-1234.5, 56, ("-1234", "56")),
        (6.0221e23, 3.1e20, ("6.0221e+23", "0.0031e+23")),
        (1e-9, 2.5e-7, ("0.0e-07", "2.5e-07")),
        (1.5, np.inf, ("1.5", "inf")),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, texts):
    assert rounded(value, error) == texts


def test_names_stay_text():
    name = "<b>$\\x\x1b[2J"
    fit = thalweg.least_squares(lambda p: p[name] - X, {name: 1}, method="local")
    assert "\x1b" not in str(fit) and "<b>" not in fit._repr_html_() and "&lt;b&gt;" in fit._repr_html_()


def others():
    y = noisy(2, 2)
    y[0, 1] = np.nan
    yield thalweg.fit(peak, X, y, GUESS, nan_policy="omit", method="local")
    yield thalweg.fit(lambda x, a, b, c: a * b * np.exp(1j * x), X, np.exp(1j * X) + noisy(), method="local")
    yield thalweg.maximum_likelihood(lambda p: np.sum((p[0] - X) ** 2), [1], method="local")


def test_a_fit_is_saved_whole(fit, tmp_path):
    for original in (fit, *others()):
        original.save(tmp_path / "fit.json")
        for copy in (thalweg.Fit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(original))):
            assert str(copy) == str(original)
            for name in ("x", "params", "stderr", "covariance", "undetermined", "dof", "aic", "on_bound"):
                assert_equal(getattr(copy, name), getattr(original, name))
            if original.x.ndim == 1:
                assert_equal(copy.residuals, original.residuals)
            with pytest.raises(ValueError, match="saved or pickled"):
                copy.intervals()


@pytest.mark.parametrize("change", [{"version": 99}, {"fit": {}}, {"x": [1]}, {"format": "thalweg result"}])
def test_a_damaged_file_is_refused(fit, tmp_path, change):
    fit.save(path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=r"fit\.json"):
        thalweg.Fit.load(path)


def test_the_plot_shows_the_curve(fit, tmp_path):
    top, bottom = fit.plot(tmp_path / "fit.svg").axes
    x, y = top.lines[-1].get_data()
    assert len(x) > 500
    assert_allclose(y, peak(x, *fit.x))
    assert_allclose(bottom.lines[0].get_ydata(), fit.residuals)


def test_a_maps_colours_span_a_small_region_but_not_a_wild_pixel():
    slopes = np.random.default_rng(0).normal(10, 0.1, (10, 10))
    slopes[0], slopes[5, 5] = 2, 1e6
    x = np.arange(1.0, 5)
    maps = thalweg.fit(lambda x, a: a * x, x, slopes[..., None] * x + [0, 0, 1e-3, 0], [1], method="local")
    image = maps.plot().axes[0].images[0]
    assert_allclose(image.get_clim(), [2, 10], rtol=0.05)
    assert image.colorbar.extend == "max"


@pytest.mark.slow
def test_every_kind_of_fit_is_drawn(tmp_path):
    for fit in others():
        assert fit.plot(tmp_path / "fit.png").axes


def test_the_command(fit, tmp_path):
    path = tmp_path / "spectrum.py"
    path.write_text(
        "from tests.fitting.support import X as x, noisy, peak as model\ny = noisy()\nprint('hi')"
    )
    arguments = ["fit", str(path), "--method", "local", "--p0", "height=25,centre=0"]
    done = CliRunner().invoke(main, [*arguments, "--json"])
    assert done.exit_code == 0
    (tmp_path / "fit.json").write_text(done.stdout)
    assert_allclose(errors(thalweg.Fit.load(tmp_path / "fit.json")), errors(fit), rtol=1e-5)
    assert "fixed" in CliRunner().invoke(main, [*arguments, "--bounds", "level=2:2"]).stdout
    misspelt = CliRunner().invoke(main, [*arguments, "--bounds", "widht=0:"])
    assert misspelt.exit_code == 2 and "Did you mean 'width'?" in misspelt.stderr
