"""Design a sound absorber: two microperforated panels before a wall, within a limit on depth.

    thalweg search examples/absorber.py

The panels follow Maa's model, for sound at normal incidence.
"""

import numpy as np

import thalweg

DENSITY, SPEED, VISCOSITY = 1.204, 343.2, 1.81e-5  # Air at 20 degrees Celsius, in SI units.
OMEGA = 2 * np.pi * np.geomspace(200, 2500, 100)
MAX_DEPTH_MM = 90

bounds = {
    "front_hole_mm": (0.1, 1.0),
    "front_sheet_mm": (0.4, 2.0),
    "front_open_percent": (0.2, 5.0, "log"),
    "front_gap_mm": (5, 80),
    "back_hole_mm": (0.1, 1.0),
    "back_sheet_mm": (0.4, 2.0),
    "back_open_percent": (0.2, 5.0, "log"),
    "back_gap_mm": (5, 80),
}


def fits_the_wall(d):
    return d["front_sheet_mm"] + d["front_gap_mm"] + d["back_sheet_mm"] + d["back_gap_mm"] <= MAX_DEPTH_MM


constraints = [fits_the_wall]


def panel(hole_mm, sheet_mm, open_percent):
    """Its impedance at each frequency, relative to that of air."""
    d, t, share = hole_mm / 1000, sheet_mm / 1000, open_percent / 100
    k = d / 2 * np.sqrt(OMEGA * DENSITY / VISCOSITY)
    friction = np.sqrt(1 + k**2 / 32) + np.sqrt(2) * k * d / (32 * t)
    inertia = 1 + (9 + k**2 / 2) ** -0.5 + 0.85 * d / t
    return t / (share * SPEED) * (32 * VISCOSITY / (DENSITY * d**2) * friction + 1j * OMEGA * inertia)


def cost(d):
    """The share of sound that is reflected, averaged over the band."""
    front_phase, back_phase = (OMEGA * d[gap] / 1000 / SPEED for gap in ("front_gap_mm", "back_gap_mm"))
    z = panel(d["back_hole_mm"], d["back_sheet_mm"], d["back_open_percent"]) - 1j / np.tan(back_phase)
    z = (z + 1j * np.tan(front_phase)) / (1 + 1j * z * np.tan(front_phase))
    z += panel(d["front_hole_mm"], d["front_sheet_mm"], d["front_open_percent"])
    return np.mean(np.abs((z - 1) / (z + 1)) ** 2)


if __name__ == "__main__":
    print(thalweg.search(cost, bounds, constraints=constraints, seed=1))
