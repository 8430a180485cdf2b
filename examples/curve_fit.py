"""Fit a damped oscillation to a CSV file, with no starting guess.

    thalweg search examples/curve_fit.py

The data are synthetic: amplitude 2.4, decay time 1.3 s, 3.7 Hz, phase 0.6 and offset 0.15, plus noise.
The frequency has many local minima, so a local fit from a guess usually ends in a wrong one.
"""

from pathlib import Path

import numpy as np

import thalweg

seconds, volts = np.loadtxt(Path(__file__).with_name("ringdown.csv"), delimiter=",", skiprows=1).T

bounds = {
    "amplitude": (0, 10),
    "decay_time": (0.05, 20, "log"),
    "frequency": (0.1, 10),
    "phase": (-np.pi, np.pi),
    "offset": (-1, 1),
}


def model(t, amplitude, decay_time, frequency, phase, offset):
    return amplitude * np.exp(-t / decay_time) * np.cos(2 * np.pi * frequency * t + phase) + offset


def cost(p):
    return np.sum((model(seconds, **p) - volts) ** 2)


if __name__ == "__main__":
    print(thalweg.search(cost, bounds, seed=1))
