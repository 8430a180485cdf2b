"""Batches and a heavy cost on each GPU: against two CPU cores, and Optimistix on the same card."""

import os
from importlib.util import find_spec

import numpy as np

import thalweg
from benchmarks import batches
from benchmarks.common import print_table
from thalweg.devices.catalog import working_devices

TWO_CORES = {"device": "cpu", "workers": 2}


def heavy_fit(points, **options):
    times = np.linspace(0, 6, points)
    noise = np.random.default_rng(1).normal(0, 0.05, points)
    curve = 2 * np.exp(-0.3 * times) * np.cos(4 * times) + noise

    def cost(p):
        return np.sum((p[0] * np.exp(-p[1] * times) * np.cos(p[2] * times) - curve) ** 2)

    return batches.measure(
        lambda: thalweg.search(cost, batches.BOUNDS, seed=1, progress=False, **options).fun,
        lambda found: float(found <= np.sum(noise**2)),
        repeats=1,
    )


def jax_sees_a_gpu():
    if not find_spec("optimistix"):
        return False
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes most of the card's memory.
    import jax

    return jax.default_backend() == "gpu"


def compare(gpus, quick):
    def everywhere(solve, *arguments):
        on_gpus = {str(gpu): solve(*arguments, device=gpu.spec) for gpu in gpus}
        return {**on_gpus, "Two CPU cores": solve(*arguments, **TWO_CORES)}

    rows = []
    for count in (50,) if quick else (2000, 50_000):
        starts = batches.make_starts(count)
        descents = everywhere(batches.our_starts, starts)
        if jax_sees_a_gpu():
            descents["Optimistix on the GPU"] = batches.optimistix_starts(starts, "gpu")
        rows += batches.rows_of(f"{count:,} starts, 10-D Rosenbrock", descents)
        rows += batches.rows_of(f"{count:,} fits", everywhere(batches.our_fits, *batches.make_curves(count)))
    points = 1000 if quick else 1_000_000
    rows += batches.rows_of(f"One fit to {points:,} points", everywhere(heavy_fit, points))
    print_table(batches.HEADER, rows)
    if not jax_sees_a_gpu():
        print("\nOptimistix was left out: it is not installed, or JAX sees no GPU.")


def main(quick):
    gpus = [info for info in working_devices() if info.kind == "gpu" and info.has_float64]
    if gpus:
        compare(gpus, quick)
    else:
        print("\nThere is no GPU with float64 here, so nothing was measured. `thalweg devices` says why.")
