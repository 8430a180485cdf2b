"""Fit a predator-prey model through an ODE solver, on two processes, with a checkpoint.

    python examples/ode_fit.py

Stop it with Ctrl-C and run it again: it goes on where it was. The counts are synthetic.
"""

from pathlib import Path

import numpy as np
from scipy.integrate import odeint

import thalweg

YEARS = np.arange(16.0)
bounds = [(0.1, 1.5), (0.005, 0.1), (0.1, 1.5), (0.005, 0.1)]


def populations(rates):
    births, predation, deaths, feeding = rates

    def change(counts, _):
        prey, predators = counts
        return prey * (births - predation * predators), predators * (feeding * prey - deaths)

    return odeint(change, [30, 4], YEARS)


COUNTS = populations([0.55, 0.028, 0.84, 0.026]) * np.random.default_rng(3).lognormal(0, 0.05, (16, 2))


def cost(rates):
    return np.mean((np.sqrt(np.abs(populations(rates))) - np.sqrt(COUNTS)) ** 2)


if __name__ == "__main__":
    checkpoint = Path("ode_fit.checkpoint")
    try:
        print(thalweg.search(cost, bounds, workers=2, checkpoint=checkpoint, seed=1))
    except KeyboardInterrupt as interruption:
        print(f"\nStopped at a cost of {interruption.result.fun:.4g}. Run it again to go on.")
    else:
        checkpoint.unlink()
