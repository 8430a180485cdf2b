"""Problems that no default was tuned on. Keep it so: once one guides a change, move it to the corpus.

All data are synthetic. Units are those of the field, and bounds are as wide as people give them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint, solve_ivp
from scipy.special import erf, expit, gammaln, j1

from benchmarks.corpus.fits import Case

rng = np.random.default_rng(20261230)


def measured(model, x, noise, bounds, truth):
    clean = model(x, *truth)
    return Case(model.__name__, model, x, clean + rng.normal(0, noise, clean.shape), bounds, truth)


def sphere_scattering(q, scale, radius, background):
    u = q * radius
    return np.log(scale * (3 * (np.sin(u) - u * np.cos(u)) / u**3) ** 2 + background)


def airy_pattern(metres, peak, centre, wavenumber, dark):
    u = wavenumber * np.hypot(metres - centre, 1e-9)
    return dark + peak * (2 * j1(u) / u) ** 2


def two_binding_sites(molar, capacity1, kd1, capacity2, kd2):
    return capacity1 * molar / (kd1 + molar) + capacity2 * molar / (kd2 + molar)


def protein_melt(kelvin, folded, unfolded, slope, enthalpy, midpoint):
    share = expit(enthalpy / 8.314 * (1 / midpoint - 1 / kelvin))
    return (folded + slope * (kelvin - 298)) * (1 - share) + unfolded * share


def ramsey_fringes(seconds, contrast, t2, detuning, phase, level):
    return level + contrast * np.exp(-((seconds / t2) ** 2)) * np.cos(2 * np.pi * detuning * seconds + phase)


def two_relaxations(hertz, limit, strength1, tau1, strength2, tau2):
    omega = 2 * np.pi * hertz
    return limit + strength1 / (1 + (omega * tau1) ** 2) + strength2 / (1 + (omega * tau2) ** 2)


def slit_scan(microns, power, left, right, waist, dark):
    return dark + power / 2 * (erf((microns - left) / waist) - erf((microns - right) / waist))


def mossbauer_doublets(speed, counts, depth1, shift1, split1, depth2, shift2, split2, width):
    def doublet(shift, split):
        return sum(1 / (1 + ((speed - shift - side * split) / width) ** 2) for side in (-0.5, 0.5))

    return counts - depth1 * doublet(shift1, split1) - depth2 * doublet(shift2, split2)


FITS = [
    measured(
        sphere_scattering,
        np.linspace(0.005, 0.25, 150),
        0.05,
        [(1e-3, 1e6), (1, 1000), (1e-6, 100)],
        [850, 62, 0.04],
    ),
    measured(
        airy_pattern,
        np.linspace(-2e-3, 2e-3, 200),
        15,
        [(0, 1e5), (-2e-3, 2e-3), (100, 1e6), (0, 1e4)],
        [3200, 3.1e-4, 1.4e4, 120],
    ),
    measured(
        two_binding_sites,
        np.geomspace(1e-11, 1e-4, 36),
        4,
        [(0, 1e5), (1e-13, 1e-2)] * 2,
        [180, 2e-9, 420, 8e-7],
    ),
    measured(
        protein_melt,
        np.linspace(283, 368, 86),
        0.15,
        [(-100, 100), (-100, 100), (-1, 1), (1e3, 1e7), (200, 500)],
        [-18, -4, 0.03, 3.8e5, 331],
    ),
    measured(
        ramsey_fringes,
        np.linspace(0, 2e-5, 160),
        0.03,
        [(0, 1), (1e-8, 1e-3), (0, 4e6), (-4, 4), (0, 1)],
        [0.42, 1.1e-5, 1.27e6, 0.6, 0.5],
    ),
    measured(
        two_relaxations,
        np.geomspace(1, 1e9, 90),
        0.2,
        [(0, 100)] + [(0, 1e3), (1e-12, 10)] * 2,
        [3.1, 22, 4e-4, 9, 7e-8],
    ),
    measured(
        slit_scan,
        np.linspace(0, 5000, 250),
        2e-5,
        [(0, 1), (0, 5000), (0, 5000), (0.1, 5000), (-1, 1)],
        [1.2e-3, 2210, 2590, 85, 1e-4],
    ),
    measured(
        mossbauer_doublets,
        np.linspace(-4, 4, 256),
        1000,
        [(0, 1e7)] + [(0, 1e6), (-4, 4), (0, 5)] * 2 + [(0.01, 5)],
        [1e6, 4e4, 0.35, 0.7, 2.2e4, 1.15, 2.6, 0.16],
    ),
]


def viral_load(days, infection, death, production, clearance):
    def rates(state, t):
        target, infected, virus = state
        new = infection * target * virus
        return -new, new - death * infected, production * infected - clearance * virus

    states = odeint(rates, [4e8, 0, 0.1], np.concatenate([[0], days]))[1:]
    return np.log10(np.abs(states[:, 1:].T).ravel() + 1)


def drug_with_a_depot(hours, release, exchange, elimination, volume):
    def rates(t, amounts):
        depot, blood, tissue = amounts
        flow = exchange * (blood - tissue)
        return -release * depot, release * depot - flow - elimination * blood, flow

    return solve_ivp(rates, (0, 96), [250, 0, 0], t_eval=hours, rtol=1e-8, atol=1e-10).y[1] / volume


def cooling_ingot(seconds, convection, emission, room):
    def rate(t, kelvin):
        return -convection * (kelvin - room) - emission * (kelvin**4 - room**4)

    return solve_ivp(rate, (0, 7200), [1400.0], t_eval=seconds, rtol=1e-8).y[0]


def enzyme_progress(seconds, v_max, k_m, k_i):
    def rate(product, t):
        left = 2e-3 - product
        return v_max * left / (k_m * (1 + product / k_i) + left)

    def dilute_rate(product, t):
        left = 2e-4 - product
        return v_max * left / (k_m * (1 + product / k_i) + left)

    return np.concatenate([odeint(f, 0.0, seconds, atol=1e-13)[:, 0] for f in (rate, dilute_rate)])


ODES = [
    measured(
        viral_load,
        np.linspace(0.5, 8, 16),
        0.1,
        [(1e-9, 1e-2), (0.01, 100), (1e-5, 10), (0.01, 100)],
        [2.7e-5, 4, 1.2e-2, 3],
    ),
    measured(
        drug_with_a_depot,
        np.geomspace(0.25, 96, 20),
        0.03,
        [(0, 100), (0, 100), (0, 100), (0.1, 1e4)],
        [1.4, 0.25, 0.11, 32],
    ),
    measured(
        cooling_ingot, np.linspace(60, 7200, 60), 3, [(0, 1), (0, 1e-9), (200, 400)], [3e-4, 6e-13, 295]
    ),
    measured(
        enzyme_progress,
        np.linspace(0, 1800, 40),
        4e-6,
        [(0, 1e-3), (1e-7, 1), (1e-7, 1)],
        [3e-6, 2.5e-4, 9e-4],
    ),
]


def inversion_recovery(ms, signal, efficiency, t1, xp=np):
    return signal * (1 - efficiency * xp.exp(-ms / t1))


def resonance_dip(gigahertz, counts, contrast, centre, width, xp=np):
    return counts * (1 - contrast / (1 + ((gigahertz - centre) / width) ** 2))


class Image(NamedTuple):
    model: Callable  # `xp` is for the peer that needs JAX's functions.
    x: np.ndarray
    noise: float
    least: list  # Each pixel's parameters are drawn between these, and the guess is their middle.
    most: list

    def cube(self, side):
        generator = np.random.default_rng(side)
        truths = generator.uniform(self.least, self.most, (side, side, len(self.least)))
        clean = self.model(self.x, *np.moveaxis(truths, -1, 0)[..., None])
        return clean + generator.normal(0, self.noise, clean.shape), truths


IMAGES = [
    Image(inversion_recovery, np.geomspace(30, 6000, 12), 8, [400, 1.7, 500], [1200, 2, 2500]),
    Image(
        resonance_dip, np.linspace(2.84, 2.90, 60), 60, [8e4, 0.01, 2.865, 0.003], [1.2e5, 0.03, 2.875, 0.006]
    ),
]


class Design(NamedTuple):
    cost: Callable
    bounds: list


WAVELENGTHS = np.linspace(420, 680, 27)
ANGLES = np.linspace(0.12, 1, 120)
PIPE_FLOWS = np.array([0.31, 0.22, 0.12, 0.09, 0.05])
STATIONS = rng.uniform(-60, 60, (12, 2))
ARRIVALS = 3.2 + np.hypot(np.hypot(*(STATIONS - [41, -77]).T), 14) / 5.9 + 0.08 * rng.standard_t(2, 12)
CLAIMS = np.where(rng.random(400) < 0.35, 0, rng.negative_binomial(2.5, 0.3, 400))
HOMES = np.concatenate([rng.normal(centre, 900, (30, 2)) for centre in rng.uniform(0, 2e4, (7, 2))])


def coating(nanometres):
    """The mean reflectance of four layers on glass."""
    admittance = 1.52 + 0j * WAVELENGTHS
    for index, thickness in zip((2.1, 1.38, 2.1, 1.38), nanometres, strict=True):
        phase = 2 * np.pi * index * thickness / WAVELENGTHS
        cos, sin = np.cos(phase), 1j * np.sin(phase)
        admittance = (admittance * cos + index * sin) / (cos + admittance * sin / index)
    return np.mean(np.abs((1 - admittance) / (1 + admittance)) ** 2)


def sidelobes(gaps):
    """The power in the sidelobes of a symmetric array of antennas."""
    pattern = np.mean(np.cos(2 * np.pi * np.outer(ANGLES, np.cumsum(gaps) - gaps[0] / 2)), axis=1)
    return np.mean(pattern**4) ** 0.25


def pipeline(metres):
    """The price of five pipes, with a penalty for losing over 30 m of head."""
    loss = np.sum(10.67 * 1500 * PIPE_FLOWS**1.852 / (130**1.852 * metres**4.87))
    return np.sum(1500 * 1100 * metres**1.5) + 1e6 * max(0, loss - 30)


def hypocentre(p):
    distances = np.hypot(np.hypot(STATIONS[:, 0] - p[0], STATIONS[:, 1] - p[1]), p[2])
    return np.sum(np.log1p(((ARRIVALS - p[3] - distances / 5.9) / 0.1) ** 2))


def zero_inflated_claims(p):
    zeros, size, mean = p
    counts = gammaln(CLAIMS + size) - gammaln(size) - gammaln(CLAIMS + 1)
    counts = counts + size * np.log(size / (size + mean)) + CLAIMS * np.log(mean / (size + mean))
    return -np.sum(np.log(zeros * (CLAIMS == 0) + (1 - zeros) * np.exp(counts) + 1e-300))


def depots(places):
    offsets = HOMES[:, None, :] - places.reshape(4, 2)
    return np.mean(np.min(np.sqrt(np.sum(offsets**2, axis=2)), axis=1))


DESIGNS = [
    Design(coating, [(0, 400)] * 4),
    Design(sidelobes, [(0.3, 2)] * 6),
    Design(pipeline, [(0.01, 5)] * 5),
    Design(hypocentre, [(-1000, 1000), (-1000, 1000), (0, 700), (-100, 100)]),
    Design(zero_inflated_claims, [(0, 1), (1e-3, 1e4), (1e-3, 1e4)]),
    Design(depots, [(0, 2e4)] * 8),
]
