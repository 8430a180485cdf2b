"""Whether error bars cover the truth as often as they claim, and intervals agree with lmfit's and iminuit's.

No clock is read. Each family is one batch of fits, from a guess that is not the truth. The smooth ones
are local. A fit that failed counts as a miss.
For those, where the scale of the noise is estimated, the quantile is Student's.
"""

import numpy as np
from scipy import stats

import thalweg
from benchmarks.common import print_table

LEVELS = (0.6827, 0.95)
X = np.linspace(-5, 5, 50)
PEAK, PEAK_GUESS = np.array([30, 0.5, 1.2, 4]), [25, 0, 1, 3]
LIFE, LIFE_GUESS, LIFE_BOUNDS, LAST_DAY = np.array([1.7, 100]), [1, 80], [(0.1, 20), (1, 1e4)], 130
DAYS = np.arange(200.0)
NONSMOOTH = ("Laplace regression", "quantile regression", "change point", "edge of the support")
OPTIONS = {"method": "local", "progress": False}


def peak(x, height, centre, width, level):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + level


def censored_weibull(p, days):
    shape, scale = p
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(days / scale)
    return np.sum((days / scale) ** shape - np.where(days < LAST_DAY, log_hazard, 0))


def draw(family, rng, *shape):
    if family == "likelihood":
        return np.minimum(LIFE[1] * rng.weibull(LIFE[0], (*shape, 200)), LAST_DAY)
    if family == "poisson":
        return rng.poisson(peak(X, *PEAK), (*shape, len(X))).astype(float)
    noise = rng.normal(size=(*shape, len(X)))
    if family != "linear":  # One point in twenty is an outlier.
        noise *= np.where(rng.random(noise.shape) < 0.05, 10, 1)
    return peak(X, *PEAK) + noise


def fitted(family, data):
    if family != "likelihood":
        return thalweg.fit(peak, X, data, PEAK_GUESS, loss=family, **OPTIONS)
    given = {"batch": (data,)} if data.ndim > 1 else {"args": (data,)}
    return thalweg.maximum_likelihood(censored_weibull, LIFE_GUESS, bounds=LIFE_BOUNDS, **given, **OPTIONS)


def coverage(family, sets, seed=0):
    """The fit, and [level, parameter]: the share of the sets whose error bar covers the truth."""
    fit = fitted(family, draw(family, np.random.default_rng(seed), sets))
    misses = abs(fit.x - (LIFE if family == "likelihood" else PEAK)) / np.stack([*fit.stderr.values()], -1)
    law = stats.norm if family in ("poisson", "likelihood") else stats.t(len(X) - len(PEAK))
    return fit, np.array([np.mean(misses < law.ppf((1 + level) / 2), axis=0) for level in LEVELS])


def step(x, before, after, change):
    return np.where(x < change, before, after)


def laplace_line(p, y):
    return np.sum(np.log(2 * p[2]) + abs(y - p[0] - p[1] * DAYS) / p[2])


def upper_quartile(p, y):
    misses = y - p[0] - p[1] * DAYS
    return misses * (0.75 - (misses < 0))


def delayed(p, waits):
    return np.where(waits < p[0], np.inf, np.log(p[1]) + (waits - p[0]) / p[1])


def nonsmooth(family, sets, seed=0):
    """A batch of default fits, and the truth."""
    rng, options = np.random.default_rng(seed), {"seed": seed, "progress": False}
    if family == "change point":
        truth = [1, 2, 0] + rng.uniform(-1, 1, (sets, 1)) * [0, 0, 1]
        data = rng.normal(step(X, *truth.T[..., None]), 0.3)
        return thalweg.fit(step, X, data, [1.2, 1.8, 0], **options), truth
    if family == "Laplace regression":
        cost, truth, data = laplace_line, [3, 0.1, 2], rng.laplace(3 + 0.1 * DAYS, 2, (sets, len(DAYS)))
    elif family == "quantile regression":  # Its loss is no likelihood, and its units are far from 1.
        cost, truth = upper_quartile, [stats.norm.ppf(0.75, 3e5, 2e5), 1e4]
        data = rng.normal(3e5 + 1e4 * DAYS, 2e5, (sets, len(DAYS)))
    else:
        cost, truth, data = delayed, [2, 3], 2 + rng.exponential(3, (sets, 50))
    return thalweg.maximum_likelihood(cost, 0.7 * np.array(truth), batch=(data,), **options), np.array(truth)


def nonsmooth_coverage(fit, truth):
    """[level, parameter], as in `coverage`."""
    misses = abs(fit.x - truth) / np.stack([*fit.stderr.values()], -1)
    return np.array([np.mean(misses < stats.norm.ppf((1 + level) / 2), axis=0) for level in LEVELS])


def interval_coverage(fit, truth):
    low, high = np.transpose([*fit.intervals().values()], (1, 2, 0))
    return np.mean((low <= truth) & (truth <= high), axis=0)


def lmfit_ends(y, fit):
    import lmfit

    result = lmfit.Model(peak).fit(y, x=X, **fit.params)
    intervals = lmfit.conf_interval(result, result, sigmas=[0.95])
    return [(intervals[name][0][1], intervals[name][-1][1]) for name in fit.names]


def minuit_ends(cost, fit):
    from iminuit import Minuit

    minuit = Minuit(cost, fit.x)
    minuit.errordef, minuit.tol = Minuit.LIKELIHOOD, 1e-3
    errors = minuit.migrad().minos(cl=0.95).merrors.values()
    return [
        (value + each.lower, value + each.upper) for value, each in zip(minuit.values, errors, strict=True)
    ]


PEERS = {
    "linear": ("lmfit", lmfit_ends),
    "poisson": (
        "iminuit",
        lambda y, fit: minuit_ends(lambda p: -stats.poisson.logpmf(y, peak(X, *p)).sum(), fit),
    ),
    "likelihood": ("iminuit", lambda days, fit: minuit_ends(lambda p: censored_weibull(p, days), fit)),
}


def disagreement(family, seed):
    """The largest gap between our 95% intervals' ends and the peer's, over their distance from the answer."""
    fit = fitted(family, data := draw(family, np.random.default_rng(seed)))
    ours, theirs = np.array([*fit.intervals().values()]), np.array(PEERS[family][1](data, fit))
    return np.max(abs(ours - theirs) / abs(theirs - fit.x[:, None]))


def main(quick: bool) -> None:
    sets, seeds = (100, 1) if quick else (10_000, 10)

    def rows():
        for family in ("linear", "poisson", "likelihood", "soft_l1", "cauchy"):
            fit, shares = coverage(family, sets)
            yield [family, np.sum(~fit.success), *(f"{row.min():.1%} to {row.max():.1%}" for row in shares)]

    claims = (f"covered, of {level:.1%} +- {np.sqrt(level * (1 - level) / sets):.1%}" for level in LEVELS)
    print_table([f"{sets:,} data sets", "failed", *claims], list(rows()))

    def nonsmooth_rows():
        for family in NONSMOOTH:
            fit, truth = nonsmooth(family, sets // 50)
            shares = [*nonsmooth_coverage(fit, truth), interval_coverage(fit, truth)]
            failed = np.sum(~np.isfinite([*fit.stderr.values()]).all(axis=0))
            yield [family, failed, *(f"{row.min():.1%} to {row.max():.1%}" for row in shares)]

    claims = (f"covered, of {level:.1%}" for level in LEVELS)
    print_table([f"{sets // 50} data sets", "no errors", *claims, "by 95% intervals"], list(nonsmooth_rows()))
    print_table(
        [f"95% intervals of {seeds} data sets", "peer", "largest difference"],
        [
            [family, peer, f"{max(disagreement(family, seed) for seed in range(seeds)):.3%}"]
            for family, (peer, _) in PEERS.items()
        ],
    )
