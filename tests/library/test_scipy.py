"""SciPy's functions of arrays, against SciPy."""

import numpy as np
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

from tests.library.support import table
from tests.library.test_numpy import GROUPS, MATRIX, TALL, UNEVEN, T, grid, positive, square, wave

KNOTS = np.array([0, 0.7, 1.9, 3])
Y = np.sin(UNEVEN)
CUBIC = interpolate.CubicSpline(UNEVEN, Y)
PCHIP = interpolate.PchipInterpolator(T, Y)
LINEAR = interpolate.interp1d(UNEVEN, Y, bounds_error=False, fill_value=(0.0, 2.0))
QUADRATIC = interpolate.interp1d(T, Y, "quadratic", fill_value="extrapolate")
SMOOTH = interpolate.UnivariateSpline(UNEVEN, Y, s=1e-4, ext="const")
TCK = interpolate.splrep(T, Y)
PRIOR = stats.gamma(2.0, scale=3.0)
CLOUD = stats.multivariate_normal([0, 1, 0], np.eye(3) + 0.3)
HEIGHTS = np.cos(np.add.outer(KNOTS, UNEVEN**2))
TABLE = interpolate.RegularGridInterpolator(
    (KNOTS[::-1], UNEVEN), HEIGHTS, bounds_error=False, fill_value=3.0
)
SURFACE = interpolate.RectBivariateSpline(KNOTS, UNEVEN, HEIGHTS, kx=2)
PLANT = signal.lti([2], [1, 3, 2])
BANDS = sparse.csr_matrix(np.triu(TALL))
TURN = Rotation.from_rotvec([0.3, -1, 2])

SPECIAL = [
    lambda x: (special.logsumexp(500 * wave(x)), special.logsumexp(grid(x, 3, 4), axis=1, b=x**2)),
    lambda x: (special.softmax(grid(x, 3, 4), axis=0), special.log_softmax(x), optimize.rosen(x)),
    lambda x: (special.comb(GROUPS + 5 * x[0], GROUPS), special.factorial(3 * x), special.polygamma(1, x[0])),
    lambda x: (
        special.lambertw(x[0] * T).real,
        special.zeta(2 + x[0]),
        special.spherical_jn(2, 5 * x[0] * T),
    ),
    lambda x: (special.eval_legendre(3, x), special.eval_hermite(4, x), special.jv(3, 5 * wave(x))),
    lambda x: (special.wofz(wave(x) + 1j * x[1]), special.erf(x + 0.5j), special.erfcx(x * (1 + 1j))),
]
STATS = [
    lambda x: (stats.norm(x[0], x[2]).logpdf(T), PRIOR.logpdf(x**2), stats.norm.pdf(x=T, scale=x[0])),
    lambda x: (stats.poisson(x[0]).pmf(GROUPS), stats.lognorm(s=x[0], scale=x[2]).mean(), PRIOR.sf(x[0])),
    lambda x: (stats.uniform.pdf(T, 0, 2 * x[0]), stats.norm.ppf([0.1, 0.7], x[:, None]), stats.norm.std(x)),
    lambda x: (stats.multivariate_normal.logpdf(TALL, x[:3], positive(x, 3)), CLOUD.pdf(x[:3])),
    lambda x: (
        stats.multivariate_normal(x[:2], x[2:]).pdf(TALL[:, :2]),
        stats.multivariate_normal.pdf(T, x[0]),
    ),
    lambda x: stats.dirichlet.logpdf([0.1, 0.2, 0.3, 0.4], x**2),
    lambda x: stats.multinomial.logpmf([1, 2, 0, 4], 7, special.softmax(x)),
    lambda x: (stats.skew(wave(x)), stats.kurtosis(grid(x, 5, 3)), stats.zscore(wave(x)), stats.sem(x)),
    lambda x: (stats.entropy(x**2), stats.entropy(x**2, KNOTS + 1, 2), stats.gmean(x**2), stats.iqr(wave(x))),
    lambda x: (tuple(stats.pearsonr(wave(x), T)), tuple(stats.linregress(T, wave(x)))),
]
ALGEBRA = [
    lambda x: (linalg.solve(square(x, 3), x[1:]), linalg.solve(positive(x, 4), x, assume_a="pos")),
    lambda x: (linalg.inv(square(x, 2)), linalg.det(square(x, 2)), linalg.norm(x, 1)),
    lambda x: (linalg.cho_solve(linalg.cho_factor(positive(x, 5)), T[:5]), linalg.cholesky(positive(x, 2))),
    lambda x: linalg.solve_triangular(square(x, 4), MATRIX[:4], "T", lower=True, unit_diagonal=True),
    lambda x: linalg.eigh(positive(x, 3), positive(x[::-1], 3), eigvals_only=True),
    lambda x: (linalg.expm(square(x, 3) * x[0]), linalg.lstsq(TALL, wave(x))[:3]),
    lambda x: linalg.solve_banded((1, 1), grid(x, 3, 23) + [[0], [10], [0]], T),  # noqa: RUF005
    lambda x: linalg.solve_banded((2, 1), grid(x, 4, 5), T[:5]),
    lambda x: (linalg.block_diag(x[0], square(x, 2)), linalg.toeplitz(x), linalg.circulant(x)),
    lambda x: linalg.solve_discrete_lyapunov(grid(x, 2, 2) / 9, np.eye(2)),
]
CURVES = [
    lambda x: (integrate.trapezoid(wave(x), T), integrate.cumulative_trapezoid(wave(x), UNEVEN, initial=0)),
    lambda x: (integrate.simpson(wave(x), x=UNEVEN), integrate.simpson(grid(x, 6, 2), dx=x[0], axis=0)),
    lambda x: integrate.fixed_quad(lambda t: np.exp(x[0] * t), 0, x[2], n=12)[0],
    lambda x: (CUBIC(2 * x), CUBIC(x[0], 1), PCHIP(x), LINEAR(3 * x)),
    lambda x: (QUADRATIC(x), SMOOTH(3 * x), interpolate.splev(x, TCK)),
    lambda x: (interpolate.CubicSpline(KNOTS, x, bc_type="natural")(T), interpolate.interp1d(KNOTS, x)(T)),
    lambda x: interpolate.interp1d(KNOTS * x[0], x, fill_value="extrapolate")(T),
    lambda x: (
        interpolate.interp1d(KNOTS, x, kind="cubic")(x[0]),
        interpolate.make_interp_spline(KNOTS, x, 2)(T),
    ),
    lambda x: interpolate.BSpline([0, 0, 0, 1, 3, 3, 3], x, 2).derivative()(T),
]
SIGNALS = [
    lambda x: (signal.convolve(x, T, "same"), signal.correlate(wave(x), x, "same"), signal.fftconvolve(T, x)),
    lambda x: signal.fftconvolve(wave(x, 150), np.cos(np.arange(120)), "same"),
    lambda x: (
        signal.lfilter(x, [2, x[0], 0.1], T),
        signal.freqz(x, [2, x[0]], 16),
        signal.freqs(x, [1, 2], T),
    ),
    lambda x: (ndimage.gaussian_filter1d(wave(x), 1.5), ndimage.convolve1d(T, x, mode="constant", cval=1.0)),
    lambda x: (ndimage.uniform_filter1d(wave(x), 4, mode="mirror"), ndimage.correlate1d(T, x, mode="wrap")),
    lambda x: (fft.rfft(x), fft.dct(wave(x, 8), norm="ortho"), fft.idct(x), fft.idct(x, norm="ortho")),
    lambda x: (distance.cdist(grid(x, 4, 3), TALL), distance.squareform(distance.pdist(grid(x, 5, 2)))),
    lambda x: (
        distance.euclidean(x, KNOTS),
        distance.cosine(x, KNOTS),
        distance.pdist(grid(x, 3, 2), "cityblock"),
    ),
]
GRIDS = [
    lambda x: (TABLE(abs(x[:2])), TABLE((x[0], x[2])), TABLE(x.reshape(2, 2)), TABLE((x, 1.0), "nearest")),
    lambda x: interpolate.interpn((KNOTS, KNOTS), np.outer(x, x), (x[0], x[2]), "linear", False, None),
    lambda x: interpolate.RegularGridInterpolator([KNOTS], x)(np.array([0.2, 2.5])),
    lambda x: (
        SURFACE(x[0], x[2]),
        SURFACE(np.sort(x), x[0]),
        SURFACE.ev(x, 3 * x),
        SURFACE.ev(*x[2:], 1, 2),
    ),
]
IMAGES = [
    lambda x: (ndimage.shift(HEIGHTS, x[:2]), ndimage.shift(wave(x), x[0], order=1, mode="nearest")),
    lambda x: ndimage.map_coordinates(grid(x, 4, 5), [T * x[0], T - x[1]], order=1, cval=2.0),
    lambda x: (ndimage.gaussian_filter(grid(x, 4, 6), (1.2, 0)), ndimage.gaussian_filter(grid(x, 5, 3), 0.7)),
    lambda x: [signal.convolve2d(grid(x, 5, 6), x.reshape(2, 2), mode) for mode in ("full", "same", "valid")],
    lambda x: signal.fftconvolve(grid(x, 3, 4), HEIGHTS, mode="same"),
    lambda x: (BANDS @ x[:3], wave(x) @ BANDS, BANDS.T.dot(wave(x))),
]
SYSTEMS = [
    lambda x: (signal.step((x[:2], [x[2], 1, x[3]]), T=T), signal.lti([1], [x[0], 1]).impulse(T=T)),
    lambda x: signal.lsim(signal.TransferFunction(x[:2], x[2:]), np.sin(T), T + 1, [x[0]]),
    lambda x: signal.lsim(signal.StateSpace(-square(x, 2), np.eye(2), [x[:2]], [[0, 1]]), grid(x, 23, 2), T),
    lambda x: (PLANT.output(wave(x), T)[1], signal.bode((x[0], x[1:]), T + 0.1)),
    lambda x: signal.sosfilt(signal.butter(4, 0.2, output="sos"), wave(x)),
]
ROTATIONS = [
    lambda x: (Rotation.from_rotvec(x[:3]).apply(TALL), Rotation.from_rotvec(1e-5 * x[1:]).as_rotvec() * 1e5),
    lambda x: (Rotation.from_euler("ZYX", 50 * x[:3], True).as_matrix(), TURN.apply(x[:3], inverse=True)),
    lambda x: (
        Rotation.from_euler("zx", x.reshape(2, 2)).apply(x[1:]),
        Rotation.from_euler("y", x[0]).as_matrix(),
    ),
    lambda x: (Rotation.from_quat(x).inv() * TURN).as_rotvec(degrees=True),
    lambda x: (TURN * Rotation.from_rotvec(x[1:]) * Rotation.from_quat(x)).as_matrix(),
]

test_special = table(SPECIAL)
test_stats = table(STATS)
test_algebra = table(ALGEBRA)
test_curves = table(CURVES)
test_signals = table(SIGNALS)
test_grids = table(GRIDS)
test_systems = table(SYSTEMS)
test_rotations = table(ROTATIONS)
test_images = table(IMAGES)
