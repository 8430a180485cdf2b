"""How long a compiled run takes to stop after Ctrl-C, beside SciPy's DE, which runs Python all the while."""

import os
import signal
import threading
import time

import numpy as np
import scipy.optimize

import thalweg
from benchmarks.common import print_table
from benchmarks.throughput import rastrigin

BOUNDS = [(-5.12, 5.12)] * 30
GRID = np.linspace(0, 10, 1_000_000)
WAVE = np.sin(3 * GRID) * np.exp(-0.2 * GRID)
SHIFTS = np.random.default_rng(0).uniform(-1, 1, (20_000, 30))


def long_fit(p):
    return np.sum((np.sin(p[0] * GRID) * np.exp(-p[1] * GRID) - WAVE) ** 2)


def shifted(x, shift):
    return rastrigin(x - shift)


def searching(cost, bounds=BOUNDS, **options):
    return lambda: thalweg.search(cost, bounds, agree=None, max_seconds=60, compile=True, **options)


def delay(run, after):
    sent = []

    def press():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(after, press)
    timer.start()
    try:
        run()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    finally:
        timer.cancel()
    raise RuntimeError("The run ended before Ctrl-C.")


def main(quick):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    runs = {
        "SciPy, Rastrigin in 30-D": lambda: scipy.optimize.differential_evolution(rastrigin, BOUNDS, tol=0),
        "Rastrigin in 30-D": searching(rastrigin, progress=False),
        "The same on 2 threads": searching(rastrigin, progress=False, workers=2),
        "A fit to a million points": searching(long_fit, [(0, 10), (0, 1)], progress=False),
        "A batch of 20,000": searching(shifted, progress=False, batch=(SHIFTS,)),
    }
    moments = np.random.default_rng(1).uniform(1, 2, 1 if quick else 15)
    rows = []
    for name, run in runs.items():
        delays = [delay(run, after) for after in moments]
        rows.append([name, f"{1e3 * np.median(delays):.1f}", f"{1e3 * max(delays):.1f}"])
    print_table(["Run", "Median, ms", "Longest, ms"], rows)
