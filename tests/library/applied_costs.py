"""Costs from many fields, in the untidy styles of people who use SciPy. The data are synthetic."""

# ruff: noqa
import cmath
import math
import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import scipy.constants as const
import scipy.linalg as la
import scipy.stats as st
from scipy import integrate, signal, special
from scipy.interpolate import CubicSpline, interp1d
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation
from scipy.special import erf, erfc, expit, gammaln, logsumexp, wofz
from scipy.stats import norm, poisson

COSTS = {}
rng = np.random.default_rng(11)
t = np.linspace(0.1, 10, 60)
y = np.exp(-0.3 * t) + 0.05 * rng.normal(size=60)
returns = 0.01 * rng.standard_t(5, 150)
counts = rng.poisson(4, 60)
X = np.c_[np.ones(60), rng.normal(size=(60, 2))]
df = pd.DataFrame(
    {"t": t, "y": y, "n": counts, "group": rng.choice(list("abc"), 60), "event": rng.integers(0, 2, 60)}
)


def near(*start):
    def add(fun):
        COSTS[fun.__name__] = fun, np.array(start, float)
        return fun

    return add


@near(0.1, 0.9, 0.2)
def kalman_local_trend(theta):
    F = np.array([[1.0, 1.0], [0.0, theta[1]]])
    H = np.array([[1.0, 0.0]])
    Q, R = np.diag([theta[0] ** 2, 1e-3]), np.array([[theta[2] ** 2]])
    x, P = np.zeros((2, 1)), np.eye(2) * 10
    ll = 0
    for z in y:
        x = F @ x
        P = F.dot(P).dot(F.T) + Q
        v = z - H @ x
        S = H @ P @ H.T + R
        K = P @ H.T @ np.linalg.inv(S)
        x = x + K @ v
        P = (np.identity(2) - K @ H) @ P
        ll += -0.5 * (np.log(2 * np.pi) + np.log(np.linalg.det(S)) + v.T @ np.linalg.solve(S, v))
    return -ll.item()


@near(0.0, 0.3, -2.0)
def gaussian_process(log_theta):
    amp, length, noise = np.exp(log_theta)
    pts = t[::3].reshape(-1, 1)
    K = amp * np.exp(-0.5 * cdist(pts / length, pts / length, "sqeuclidean"))
    K[np.diag_indices_from(K)] += noise
    try:
        L = la.cholesky(K, lower=True)
    except la.LinAlgError:
        return np.inf
    alpha = la.cho_solve((L, True), y[::3])
    return 0.5 * y[::3] @ alpha + np.log(np.diag(L)).sum() + len(pts) / 2 * np.log(2 * np.pi)


@near(0.5, 0.2, 0.6, 0.2, 0.3)
def gaussian_mixture(p):
    w = expit(p[0])
    parts = np.vstack([np.log(w) + norm.logpdf(y, p[1], p[3]), np.log1p(-w) + norm(p[2], p[4]).logpdf(y)])
    return -logsumexp(parts, axis=0).sum()


@near(0.9, 0.8, 0.01, 0.02)
def regime_switching(p):
    A = np.array([[p[0], 1 - p[0]], [1 - p[1], p[1]]])
    prob = np.linalg.lstsq(np.vstack([A.T - np.eye(2), np.ones(2)]), [0, 0, 1], rcond=None)[0]
    total = 0.0
    for r in returns:
        prob = (prob @ A) * norm.pdf(r, 0, p[2:])
        c = prob.sum()
        total += math.log(c)
        prob /= c
    return -total


@near(1.2, 0.1, -0.1, 2.0)
def negative_binomial_regression(params):
    beta, k = params[:-1], params[-1]
    mu = np.exp(X.dot(beta))
    n = df["n"].values
    return -np.sum(
        gammaln(n + k) - gammaln(k) - gammaln(n + 1) + k * np.log(k / (k + mu)) + n * np.log(mu / (k + mu))
    )


@near(0.2, 3.5)
def zero_inflated_poisson(p):
    pi, lam = p
    if not (0 < pi < 1) or lam <= 0:
        return np.inf
    like = np.where(df.n == 0, pi + (1 - pi) * poisson.pmf(0, lam), (1 - pi) * poisson.pmf(df.n, lam))
    return -np.log(like).sum()


@near(1.4, 6.0)
def censored_weibull(p):
    dist = st.weibull_min(c=p[0], scale=p[1])
    failed = df[df.event == 1]["t"]
    censored = df.loc[df["event"] == 0, "t"]
    return -(dist.logpdf(failed).sum() + np.sum(dist.logsf(censored)))


@near(0.2, -0.1)
def cox_partial_likelihood(beta):
    order = np.argsort(-df["t"].to_numpy())
    eta = X[order, 1:] @ beta
    return -np.sum(df.event.values[order] * (eta - np.log(np.cumsum(np.exp(eta)))))


@near(0.3, 0.2, 0.1, 0.3)
def group_effects(p):
    effect = dict(zip(sorted(df.group.unique()), p))
    sse = 0
    for name, part in df.groupby("group"):
        sse += ((part.y - effect[name] * np.exp(-p[3] * part.t)) ** 2).sum()
    return np.sqrt(sse / len(df))


@near(1.0, 0.3)
def frame_columns(p):
    work = df.copy()
    work["fit"] = p[0] * np.exp(-p[1] * work["t"])
    work["error"] = (work["fit"] - work["y"]).abs()
    return work["error"].mean()


@near(1.0, 0.3)
def row_by_row(p):
    total = 0
    for _, row in df.iterrows():
        total += (row["y"] - p[0] * math.exp(-p[1] * row["t"])) ** 2
    for row in df.head(5).itertuples():
        total += abs(row.y - p[0])
    return total


@near(1.0, 0.3)
def series_methods(p):
    fit = p[0] * np.exp(-p[1] * df.t)
    gap = fit - df.y
    return (
        gap.abs().median()
        + gap.cumsum().iloc[-1] ** 2
        + gap.diff().dropna().std()
        + gap.shift(1).fillna(0).max()
        - fit.corr(df.y)
    )


@near(0.25, 0.1, 0.05)
def black_scholes_smile(p):
    err = []
    for K, quote in zip(np.arange(80, 125, 5), np.linspace(22, 2, 9)):
        vol = p[0] + p[1] * np.log(K / 100) ** 2
        d1 = (np.log(100 / K) + (p[2] + vol**2 / 2)) / vol
        price = 100 * norm.cdf(d1) - K * np.exp(-p[2]) * st.norm.cdf(d1 - vol, 0.0, 1.0)
        err.append((price - quote) / (100 * norm.pdf(d1)))
    return np.mean(np.square(err))


@near(0.2, 0.5, -0.1, 0.2)
def merton_jump_density(p):
    sigma, lam, m, v = p
    f = sum(
        np.exp(-lam) * lam**k / math.factorial(k) * norm.pdf(returns, k * m, np.sqrt(sigma**2 + k * v**2))
        for k in range(12)
    )
    return -np.log(np.maximum(f, np.finfo(float).tiny)).sum()


scenarios = rng.normal(0.001, 0.02, (120, 4))


@near(0.2, 0.3, 0.4, 0.1)
def expected_shortfall(w):
    pnl = scenarios @ (w / np.sum(np.abs(w)))
    var = np.percentile(pnl, 5)
    wealth = np.cumprod(1 + pnl)
    drawdown = (1 - wealth / np.maximum.accumulate(wealth)).max()
    return -pnl[pnl <= var].mean() + drawdown + np.sort(pnl)[: int(0.1 * len(pnl))].mean() ** 2


@near(0.5, 5.0)
def t_copula(p):
    u = st.rankdata(scenarios[:, :2], axis=0) / 121
    z = st.t.ppf(u, p[1])
    joint = st.multivariate_t.logpdf(z, shape=[[1, p[0]], [p[0], 1]], df=p[1])
    return -np.sum(joint - st.t.logpdf(z, p[1]).sum(axis=1))


@near(0.4, 0.1, 0.01)
def arma_by_filter(p):
    e = signal.lfilter([1, -p[0]], np.r_[1, p[1]], returns - returns.mean())
    return -st.t.logpdf(e, df=5, scale=p[2]).sum()


@near(1.0, 4.0, 0.5, 0.3)
def voigt_line(p):
    a, centre, sigma, gamma = p
    z = ((t - centre) + 1j * gamma) / (sigma * np.sqrt(2))
    model = a * np.real(wofz(z)) / (sigma * np.sqrt(2 * np.pi))
    return special.huber(0.1, y - model / np.trapezoid(model, t)).sum()


irf = np.exp(-0.5 * ((t - 1) / 0.2) ** 2)


@near(2.0, 0.1, 0.4)
def fluorescence_decay(p):
    tau, shift, background = p
    response = np.interp(t - shift, t, irf, left=0, right=0)
    model = np.convolve(response / response.sum(), 9 * np.exp(-t / tau))[: len(t)] + background
    return 2 * np.sum(model - counts + special.xlogy(counts, counts / model))


@near(20.0, 100.0, 1e-3, 0.8)
def impedance_spectrum(p):
    Rs, Rct, Q, n = p
    w = 2 * np.pi * np.logspace(-1, 4, 30)
    Z = Rs + 1 / (1 / (Rct + 5 * np.tanh(np.sqrt(1j * w)) / np.sqrt(1j * w)) + Q * (1j * w) ** n)
    measured = 22 + 90 / (1 + 0.1j * w)
    return np.sum(
        np.abs(np.concatenate([(Z - measured).real, (Z - measured).imag])) / np.tile(abs(measured), 2)
    )


@near(95.0, 60.0, 100.0)
def thin_film(d):
    R = []
    for lam in np.linspace(450, 650, 30):
        M = np.eye(2, dtype=complex)
        for n, thick in zip([1.38, 2.1 + 0.01j, 1.6], d):
            theta = np.arcsin(np.sin(0.3) / n + 0j * thick)
            delta = 2 * np.pi * n * thick * np.cos(theta) / lam
            M = np.matmul(
                M, [[cmath.cos(delta), 1j * cmath.sin(delta) / n], [1j * n * np.sin(delta), np.cos(delta)]]
            )
        B, C = M @ [1, 1.52]
        R.append(abs((B - C) / (B + C)) ** 2)
    return max(R) + np.average(R)


@near(5.0, -9.0, 1.3, 0.05)
def solar_cell(p):
    Iph, I0, n, Rs = p[0], 10 ** p[1], p[2], p[3]
    Vt = const.k * 300 / const.e
    V = np.linspace(0, 0.6, 25)
    I = (
        Iph
        + I0
        - n * Vt / Rs * special.lambertw(Rs * I0 / (n * Vt) * np.exp((V + Rs * (Iph + I0)) / (n * Vt))).real
    )
    return np.sqrt(((I - 5 * (1 - np.exp(20 * (V - 0.65)))) ** 2).mean())


@near(1.5, -2.0)
def pumping_test(p):
    T, S = p[0], 10 ** p[1]
    s = 3 / (4 * np.pi * T) * special.exp1(25 * S / (4 * T * t))
    tracer = 0.5 * erfc((2 - T * t) / (2 * np.sqrt(t)))
    return 1 - (1 - np.sum((s - y) ** 2) / np.sum((y - np.mean(y)) ** 2)) + np.std(tracer)


rain = rng.gamma(0.5, 6, 100)


@near(60.0, 0.3, 2.0, 1.5)
def rainfall_runoff(p):
    smax, k, shape, scale = p
    S, Q = 0.5 * smax, np.zeros_like(rain)
    for i, P in enumerate(rain):
        S += P - min(S, 2.0 * S / smax)
        spill = max(S - smax, 0)
        S -= spill
        Q[i] = spill + k * S / 10
        S = np.clip(S - k * S / 10, 0, None)
    uh = np.diff(st.gamma.cdf(np.arange(11), shape, scale=scale))
    sim, obs = np.convolve(Q, uh, "full")[10:100], 1 + 0.3 * rain[9:99]
    r = np.corrcoef(sim, obs)[0, 1]
    return math.sqrt((r - 1) ** 2 + (sim.std() / obs.std() - 1) ** 2 + (sim.mean() / obs.mean() - 1) ** 2)


def rk4(f, y0, times, *args):
    out = np.empty((len(times), len(y0)))
    out[0] = y0
    for i, h in enumerate(np.diff(times)):
        k1 = f(out[i], *args)
        k2 = f(out[i] + h / 2 * k1, *args)
        k3 = f(out[i] + h / 2 * k2, *args)
        k4 = f(out[i] + h * k3, *args)
        out[i + 1, :] = out[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return out


@near(1.5, 0.4)
def sir_by_hand(p):
    def rates(state, beta, gamma):
        S, I, R = state
        return np.asarray([-beta * S * I, beta * S * I - gamma * I, gamma * I])

    S, I, R = rk4(rates, (0.99, 0.01, 0), t, *p).T
    return -poisson.logpmf(counts[1:], np.clip(-200 * np.diff(S), 1e-9, None)).sum()


@near(0.9, 0.3, 0.2, 0.1)
def compartments(k):
    A = np.array([[-k[0], 0, 0], [k[0], -k[1] - k[2], k[3]], [0, k[2], -k[3]]])
    conc = np.array([(la.expm(A * ti) @ [1, 0, 0])[1] for ti in t[::2]])
    return np.nansum((np.log(conc) - np.log(np.where(y > 0, y, np.nan))[::2]) ** 2)


@near(2.0, 0.8, 0.1)
def pid_tuning(gains):
    Kp, Ki, Kd = gains
    out, integral, previous, u_history = [0.0], 0, 0, [0.0] * 3
    for step in range(100):
        e = 1 - out[-1]
        integral += e * 0.1
        u = np.clip(Kp * e + Ki * integral + Kd * (e - previous) / 0.1, -4, 4)
        previous = e
        u_history.append(u)
        out.append(out[-1] + 0.1 * (u_history.pop(0) - out[-1]))
    out = np.array(out)
    time = np.arange(len(out)) * 0.1
    rise = time[np.argmax(out > 0.9)]
    late = np.where(np.abs(out - 1) > 0.05)[0]
    settle = time[late[-1]] if len(late) else 0
    return (
        integrate.simpson(time * abs(1 - out), x=time) + 10 * max(0, out.max() - 1) + 0.01 * (rise + settle)
    )


nodes = np.array([[0, 0], [1, 0], [2, 0], [0.5, 1], [1.5, 1]])
bars = [(0, 1), (1, 2), (0, 3), (1, 3), (1, 4), (2, 4), (3, 4)]


@near(1, 1.2, 0.8, 1, 1.1, 0.9, 1)
def truss(areas):
    K, weight = np.zeros((10, 10)), 0
    for A, (i, j) in zip(areas, bars):
        d = nodes[j] - nodes[i]
        L = np.linalg.norm(d)
        c = np.hstack([-d, d]) / L
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += 200 * A / L * np.outer(c, c)
        weight += A * L
    free = np.setdiff1d(np.arange(10), [0, 1, 5])
    F, u = np.zeros(10), np.zeros(10)
    F[3] = -10
    u[free] = np.linalg.solve(K[free][:, free], F[free])
    return weight + 1e3 * np.maximum(np.abs(u) - 0.05, 0).sum()


@near(*rng.normal(size=15) * 2)
def lennard_jones(x):
    r = pdist(x.reshape(-1, 3))
    return 4 * np.sum(r**-12 - r**-6)


@near(0.1, -0.2, 0.3, 0.5, 0.1, 0.2)
def registration(p):
    R = Rotation.from_euler("xyz", p[:3]).as_matrix()
    moved = Rotation.from_rotvec(p[:3] / 2).apply(X[:20]) @ R.T + p[3:]
    return cdist(moved, X[20:]).min(axis=1).mean()


@near(0.5, 0.1, 0.8, 0.3, 0.2)
def spline_path(heights):
    spline = CubicSpline(np.linspace(0, 10, 7), [0, *heights, 0], bc_type="clamped")
    curvature = np.abs(spline(t, 2)) / (1 + spline(t, 1) ** 2) ** 1.5
    return np.trapezoid(np.hypot(1, np.gradient(spline(t), t)), t) + curvature.max()


template = interp1d(t, y, kind="cubic", bounds_error=False, fill_value=0.0)


@near(0.02, 1.1)
def template_match(p):
    shifted = gaussian_filter1d(template(t / (1 + p[0])), 2) * p[1]
    continuum = np.polyval(np.polyfit(t, y - shifted, 1), t)
    return -st.pearsonr(shifted + continuum, y)[0]


@near(1.2, 1.5)
def blur_width(p):
    return np.sum((p[0] * gaussian_filter1d(irf, sigma=p[1]) - y) ** 2)


@near(0.5, 0.8, 0.9, 1.0)
def filter_design(h):
    taps = np.concatenate((h, h[-2::-1]))
    H = np.abs(np.fft.rfft(taps, 128))
    f = np.fft.rfftfreq(128)
    dB = 20 * np.log10(H / H[0] + 1e-12)
    return dB[f > 0.25].max() + np.ptp(dB[f < 0.05])


@near(0.5, 0.8)
def stable_poles(p):
    poles = np.roots([1, p[0], p[1], 0.1])
    A = np.array([[0, 1], [-p[1], -p[0]]])
    return np.max(poles.real) + max(abs(np.linalg.eigvals(A)))


Pipe = namedtuple("Pipe", "length flow")


@near(0.2, 0.15)
def pipe_network(diameters):
    cost = 0
    for D, pipe in zip(diameters, [Pipe(100, 0.05), Pipe(80, 0.02)]):
        v = pipe.flow / (math.pi * D**2 / 4)
        f, old = 0.02, 0
        while abs(f - old) > 1e-13:
            old, f = f, (-2 * math.log10(1e-4 / D / 3.7 + 2.51 / (1e6 * v * D * f**0.5))) ** -2
        cost += 500 * D**1.5 * pipe.length + 40 * f * pipe.length / D * v**2 / (2 * const.g)
    return cost


@near(0.3, 0.1, -0.5, 0.9)
def ordered_probit(p):
    cuts = np.concatenate([[-np.inf], np.cumsum([p[2], np.exp(p[3])]), [np.inf]])
    level = np.digitize(counts, [3, 6])
    xb = X[:, 1:] @ p[:2]
    return -np.log(norm.cdf(cuts[level + 1] - xb) - norm.cdf(cuts[level] - xb)).sum()


@near(0.1, 0.2, -0.1, 0.3, 0.1, 0.2)
def multinomial_logit(w):
    scores = np.column_stack([np.zeros(60), X @ w.reshape(3, 2)])
    scores -= scores.max(axis=1, keepdims=True)
    probs = np.exp(scores) / np.exp(scores).sum(1)[:, np.newaxis]
    return -np.mean(np.log(probs[np.arange(60), counts % 3])) + 0.01 * np.linalg.norm(w, 1)


@near(0.5, 0.4, 1.2)
def hawkes(p):
    mu, alpha, beta = p
    ll = -mu * t[-1] + alpha / beta * np.sum(np.exp(-beta * (t[-1] - t)) - 1)
    for i in range(len(t)):
        ll += np.log(mu + alpha * np.sum(np.exp(-beta * (t[i] - t[:i]))))
    return -ll


@near(0.1, 3.0, 1.8)
def flood_frequency(p):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ll = st.genextreme.logpdf(counts, -p[0], loc=p[1], scale=p[2])
    if np.any(~np.isfinite(ll)):
        return 1e12
    levels = (
        st.gamma.ppf([0.5, 0.9], p[1], scale=p[2]) + st.beta.ppf(0.3, p[1], p[2]) + st.chi2.isf(0.05, p[1])
    )
    return -sum(ll) + np.sum((levels - [5, 9]) ** 2)


@near(1.0, 2.0, 1.4)
def matern_variogram(p):
    sill, reach, nu = p
    h = np.sqrt(2 * nu) * t / reach
    model = sill * (1 - 2 ** (1 - nu) / special.gamma(nu) * h**nu * special.kv(nu, h))
    return np.average((model - (1 - y)) ** 2, weights=counts)


@near(0.3, 70.0)
def supernova_distances(p):
    z = np.linspace(0, 1.2, 100)
    chi = integrate.cumulative_trapezoid(1 / np.sqrt(p[0] * (1 + z) ** 3 + 1 - p[0]), z, initial=0)
    distance = interp1d(z, chi)(t / 10) * (1 + t / 10) * const.c / 1e3 / p[1]
    delta = 5 * np.log10(distance) + 25 - (40 + np.log(t))
    return np.einsum("i,ij,j", delta, np.linalg.inv(np.eye(60) + 0.1), delta)


@near(0.4, 0.2, 0.1)
def holt_winters(p):
    alpha, beta, gamma = p
    level, trend, season = y[0], 0, list(y[:6] - y[:6].mean())
    errors = []
    for i in range(len(y)):
        errors.append(y[i] - (level + trend + season[i % 6]))
        last, level = level, alpha * (y[i] - season[i % 6]) + (1 - alpha) * (level + trend)
        trend = beta * (level - last) + (1 - beta) * trend
        season[i % 6] = gamma * (y[i] - level) + (1 - gamma) * season[i % 6]
    return np.median(np.abs(errors)) + st.skew(errors) ** 2


@near(0.3, 1.1, 0.7)
def variational_circuit(angles):
    sx, sz = np.array([[0, 1], [1, 0]]), np.diag([1, -1])
    psi = np.array([1, 0, 0, 0], dtype=np.complex128)
    for a, G in zip(angles, [np.kron(sx, np.eye(2)), np.kron(sz, sx), np.kron(sx, sx)]):
        psi = la.expm(-0.5j * a * G).dot(psi)
    rho = np.outer(psi, psi.conj())
    return np.real(np.trace(rho @ np.kron(sz, sz))) + abs(np.vdot(psi, [0.5] * 4)) ** 2


@near(1.0, 0.5, 2.0)
def vibration_modes(k):
    K = np.diag(k + np.append(k[1:], 0)) - np.diag(k[1:], 1) - np.diag(k[1:], -1)
    w2, modes = la.eigh(K, np.diag([1, 2, 1.5]))
    shape = modes[:, 0] / modes[-1, 0]
    return np.sum((np.sqrt(w2) - [0.3, 1.2, 1.7]) ** 2) + np.sum((shape - [0.3, 0.9, 1]) ** 2)
