"""NumPy's functions, against NumPy."""

import statistics

import numpy as np
from numpy import fft, linalg
from numpy import polynomial as P

from tests.library.support import RNG, table

T = np.linspace(0, 3, 23)
UNEVEN = np.sort(RNG.uniform(0, 3, 23))
GAPS = np.where(np.arange(23) % 5 == 1, np.nan, 1.0)
GROUPS = RNG.integers(0, 4, 23)
MATRIX = RNG.normal(size=(6, 6))
TALL = RNG.normal(size=(23, 3))
CURVE = np.poly1d([1.0, -2.0, 0.5])
FITTED = P.Chebyshev.fit(T, np.sin(T), 4)


def wave(x, n=23):
    return x[0] * np.sin(x[1] * np.arange(n) + x[2]) + x[3] * np.cos(np.arange(n) ** 2)


def grid(x, *shape):
    return wave(x, int(np.prod(shape))).reshape(shape)


def spiral(x, n):
    return wave(x, n) + 1j * wave(x[::-1], n)


def square(x, n):
    return grid(x, n, n) + MATRIX[:n, :n]


def positive(x, n):
    return square(x, n) @ square(x, n).T + np.eye(n)


def changed(action, a):
    action(a)
    return a


ELEMENTWISE = [
    lambda x: (np.logaddexp(wave(x), T), np.logaddexp2(x, 1), np.logaddexp(-np.inf, x)),
    lambda x: (np.heaviside(wave(x), 0.5), np.signbit(x), np.ldexp(x, 3), np.spacing(x) * 1e16),
    lambda x: (np.modf(5 * x), np.frexp(100 * x), np.divmod(5 * x, 0.7), np.fix(3 * x)),
    lambda x: (np.gcd((x * 40).astype(int), 24), np.lcm((x * 40).astype(int), 6)),
    lambda x: (np.round(wave(x), 2), (300 * x).round(-1), np.around(x[0]), np.round(x * (1 + 2j), 1)),
    lambda x: (np.nan_to_num(wave(x) * GAPS), np.nan_to_num(np.log(x), nan=x[0]), np.isneginf(x / 0.0)),
    lambda x: (
        np.sinc(x[0] * T),
        np.i0(9 * wave(x)),
        np.sinc(x * 1j),
        np.bitwise_count((x * 99).astype(int)),
    ),
    lambda x: (np.isclose(x, 1, atol=0.3), np.allclose(x, x + 1e-9), np.array_equal(x, x), np.isreal(x)),
    lambda x: (np.select([x[0] > T, T < 2], [wave(x), 1.0], x[1]), np.choose(GROUPS, [x[0], T, 1, wave(x)])),
]
ARRANGING = [
    lambda x: (np.linspace(x[0], x[2], 12), np.linspace(0, x, 3, endpoint=False, retstep=True)),
    lambda x: (np.logspace(x[1], 1, 11), np.geomspace(x[0], 9, 5), np.meshgrid(x, T)),
    lambda x: (np.meshgrid(x, x[:2], [1, 2], indexing="ij"), np.broadcast_arrays(x[:, None], T)),
    lambda x: (
        np.pad(x, 2),
        np.pad(grid(x, 2, 3), (1, 2), constant_values=x[0]),
        np.pad(x, (6, 1), "reflect"),
    ),
    lambda x: (np.insert(x, 0, 1), np.insert(T, [2, 5], x[:2]), np.insert(grid(x, 2, 3), 1, x[:2], axis=1)),
    lambda x: (np.block([[grid(x, 2, 2), np.eye(2)], [x]]), np.ediff1d(x, to_begin=0.0)),
    lambda x: (
        np.take(x, GROUPS),
        grid(x, 3, 4).take([5, 1], axis=1, mode="wrap"),
        np.compress([1, 0, 1], x),
    ),
    lambda x: changed(lambda a: np.fill_diagonal(a, x[:3]), np.ones((3, 4))),
    lambda x: (changed(lambda a: a.put([1, -1], x[0]), np.ones(5)), changed(lambda a: a.sort(), wave(x))),
    lambda x: changed(lambda a: np.copyto(a, wave(x), where=x[0] < T), np.zeros(23)),
    lambda x: changed(lambda a: np.add.at(a, GROUPS, wave(x)), np.ones(4)),
    lambda x: (np.bincount(GROUPS, wave(x)), np.histogram(wave(x), 5, (-1, 1), weights=T * x[0])),
    lambda x: np.lib.stride_tricks.sliding_window_view(wave(x), 4).mean(axis=1),
]
STATISTICS = [
    lambda x: (np.average(wave(x), weights=T), np.average(grid(x, 3, 4), 1, x**2), np.ptp(grid(x, 3, 4), 0)),
    lambda x: [f(wave(x) * GAPS) for f in (np.nansum, np.nanmean, np.nanstd, np.nanmax, np.nanargmin)],
    lambda x: (np.nanmedian(wave(x) * GAPS), np.nanvar(grid(x, 3, 23) * GAPS, axis=1, ddof=1)),
    lambda x: (np.cov(wave(x), T), np.cov(TALL * x[:3], rowvar=False), np.cov(x), np.corrcoef(wave(x), T)),
    lambda x: np.corrcoef(wave(x)[x[0] < T], T[x[0] < T]),
    lambda x: (statistics.mean(x), statistics.stdev([x[0], x[1], 2.0])),
    lambda x: (np.cumsum(x), wave(x).cumsum(), np.cumprod(grid(x, 3, 4), axis=0), np.cumsum(wave(x) > 0)),
    lambda x: (np.cumprod(spiral(x, 12)), np.nancumsum(wave(x) * GAPS), np.cumsum(T[x[0] < T]).sum()),
    lambda x: (np.maximum.accumulate(wave(x)), np.add.reduce(grid(x, 3, 4)), np.subtract.outer(x, T)),
    lambda x: (np.logaddexp.reduce(grid(x, 3, 4), 1), np.logical_and.reduce([x > 0, x < 1])),
    lambda x: np.unwrap(np.angle(np.exp(4j * x[0] * T))),
    lambda x: (np.sort(x), np.sort(wave(x)), np.sort(grid(x, 5, 3), axis=0), np.sort(wave(x) * GAPS)[:18]),
    lambda x: (np.argsort(x), T[wave(x).argsort()], np.argsort(np.round(wave(x)), kind="stable")),
    lambda x: (np.median(x), np.median(wave(x)), np.median(grid(x, 3, 4), axis=1, keepdims=True)),
    lambda x: (np.percentile(wave(x), [5, 50, 100]), np.quantile(grid(x, 5, 3), x[0] / 2, axis=0)),
    lambda x: (np.median(wave(x)[x[0] < T]), np.sort(wave(x)[x[0] < T]).sum()),
    lambda x: np.take_along_axis(grid(x, 3, 4), np.argsort(-grid(x, 3, 4)), 1),
]
PRODUCTS = [
    lambda x: (np.einsum("ij,jk->ik", square(x, 6), MATRIX), np.einsum("ii", square(x, 3))),
    lambda x: (np.einsum("ni,ij,nj->n", TALL, square(x, 3), TALL), np.einsum("...j,j", grid(x, 2, 3, 4), x)),
    lambda x: (np.einsum("ij->j", grid(x, 3, 4)), np.einsum("i,j", x, T), np.einsum("ba", grid(x, 3, 4))),
    lambda x: (np.outer(x, T), np.inner(x, x), np.inner(grid(x, 3, 4), x), np.vdot(spiral(x, 4), x)),
    lambda x: (np.kron(grid(x, 2, 2), np.eye(2)), np.cross(x[:3], TALL), np.trace(square(x, 6), 1)),
    lambda x: (np.tensordot(grid(x, 2, 3, 4), grid(x, 3, 4)), np.tensordot(TALL, x[:3], (1, 0))),
    lambda x: (linalg.matrix_power(square(x, 3), 5), linalg.multi_dot([x[:3], square(x, 3), x[1:]])),
    lambda x: (np.vecdot(grid(x, 3, 4), x), linalg.matrix_power(square(x, 2), -1)),
]
CURVES = [
    lambda x: (np.trapezoid(wave(x), UNEVEN), np.trapezoid(grid(x, 3, 4), dx=x[0], axis=0)),
    lambda x: (np.gradient(wave(x)), np.gradient(wave(x), UNEVEN, edge_order=2), np.gradient(T, x[0] * T)),
    lambda x: (np.gradient(grid(x, 3, 4), 0.5), np.gradient(grid(x, 3, 4), 2.0, x[0], edge_order=2)),
    lambda x: (
        np.interp(UNEVEN, T, wave(x)),
        np.interp(2 * wave(x), T, T**2),
        np.interp(x[0], [0, 1], x[2:]),
    ),
    lambda x: (np.interp(2 * wave(x), UNEVEN, T**2, -1, x[0]), np.interp(T, UNEVEN * x[0], spiral(x, 23))),
    lambda x: np.interp(9 * x, UNEVEN, wave(x), period=2.5),
    lambda x: (np.searchsorted(T, 3 * x), UNEVEN.searchsorted(x[0], "right"), np.digitize(x, [0, 0.5, 1])),
    lambda x: (np.polyval(x, T), np.polyval([1, 2, 3], x[0]), np.poly1d(x)(T), np.poly1d(x).deriv()(2.0)),
    lambda x: (CURVE(x), FITTED(x), P.Polynomial(x)(T), P.Legendre(x, domain=[0, 3])(T)),
    lambda x: (P.polynomial.polyval(T, x), P.chebyshev.chebval(T, x), P.laguerre.lagval(x[0], x)),
    lambda x: (P.hermite.hermval(T, x), np.polyder(x, 2), np.polyint(x), np.vander(x, 3)),
    lambda x: (np.polymul(x, [1, 2]), np.polysub(x, [1, 2]), np.polyfit(T, wave(x), 2)),
    lambda x: (np.polyfit(T * x[0], wave(x), 2, w=1 + T), P.polynomial.polyfit(T, wave(x), 1)),
    lambda x: [np.convolve(wave(x), x, mode) for mode in ("full", "same", "valid")],
    lambda x: (np.convolve(x[:3], T, "same"), np.convolve(wave(x, 40), T), np.correlate(x, T, "same")),
    lambda x: (np.correlate(spiral(x, 12), spiral(x, 4), "full"), np.correlate(T, x, "same")),
]
TRANSFORMS = [
    lambda x: (fft.fft(x), fft.fft(spiral(x, 128))),
    lambda x: (fft.ifft(spiral(x, 90), norm="ortho"), fft.fftshift(x), fft.fftfreq(5, x[0])),
    lambda x: fft.fft(wave(x, 37)),
    lambda x: (fft.rfft(wave(x), 32), fft.irfft(spiral(x, 17)), fft.irfft(spiral(x, 4), 9, norm="forward")),
    lambda x: (
        fft.fft2(grid(x, 3, 25)),
        fft.irfftn(fft.rfftn(grid(x, 4, 6))),
        fft.fft(grid(x, 27, 2), axis=0),
    ),
]
ALGEBRA = [
    lambda x: (linalg.solve(square(x, 2), x[:2]), linalg.inv(square(x, 3)), linalg.det(square(x, 3))),
    lambda x: (linalg.solve(square(x, 6), T[:6]), linalg.inv(square(x, 5)), linalg.solve(MATRIX, wave(x, 6))),
    lambda x: (tuple(linalg.slogdet(square(x, 6))), linalg.slogdet(square(x, 2)).logabsdet),
    lambda x: (linalg.det(grid(x, 7, 2, 2)), linalg.solve(grid(x, 2, 4, 4) + np.eye(4), x)),
    lambda x: (linalg.solve(square(x, 4) + 1j * MATRIX[2:, 2:], x), linalg.det(spiral(x, 4).reshape(2, 2))),
    lambda x: (linalg.cholesky(positive(x, 3)), linalg.cholesky(positive(x, 6), upper=True)),
    lambda x: (linalg.eigvalsh(square(x, 6)), linalg.eigvalsh(grid(x, 3, 2, 2), "U")),
    lambda x: (linalg.eigh(square(x, 3) + 1j * MATRIX[3:, 3:])[0], linalg.cond(square(x, 2))),
    lambda x: (linalg.lstsq(TALL, wave(x))[:3], linalg.lstsq(TALL + grid(x, 23, 3), T, rcond=None)[:3]),
    lambda x: (linalg.pinv(grid(x, 2, 5)), linalg.svd(grid(x, 3, 4), compute_uv=False)),
]

test_elementwise = table(ELEMENTWISE)
test_arranging = table(ARRANGING)
test_statistics = table(STATISTICS)
test_products = table(PRODUCTS)
test_curves = table(CURVES)
test_transforms = table(TRANSFORMS)
test_algebra = table(ALGEBRA)
