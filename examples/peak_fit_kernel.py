"""Fit a peak to 20,000 samples with an OpenCL kernel, peak_fit.cl, that sums in local memory.

The data is larger than the __constant memory of most devices, so it moves to global memory by itself.
"""

from pathlib import Path

import numpy as np

import thalweg

SAMPLES, LANES = 20_000, 64
TRUTH = {"height": 3.0, "centre": 6.2, "width": 0.15, "background": 0.5}
bounds = {"height": (0, 10), "centre": (0, 10), "width": (0.01, 3, "log"), "background": (0, 2)}

x = np.linspace(0, 10, SAMPLES)
y = TRUTH["height"] / (1 + ((x - TRUTH["centre"]) / TRUTH["width"]) ** 2) + TRUTH["background"]
y += np.random.default_rng(1).normal(0, 0.2, SAMPLES)

# The bytes of the kernel's struct Spectrum.
spectrum = np.array(
    (SAMPLES, np.column_stack([x, y])), [("count", np.int64), ("samples", np.float64, (SAMPLES, 2))]
)
cost = thalweg.Kernel(
    Path(__file__).with_name("peak_fit.cl"), data=spectrum, local_work_size=LANES, local_data_size=LANES * 8
)

if __name__ == "__main__":
    print(thalweg.search(cost, bounds, seed=1))
