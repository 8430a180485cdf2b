"""Find the fastest configuration of a job that fits in memory, from a few trial runs of it.

The trials are simulated here, so that the answer can be checked. With a real job, `run_trial` would start
it and return its time and peak memory.
"""

from itertools import product

import numpy as np
from scipy.optimize import NonlinearConstraint

import thalweg

MEMORY_LIMIT_MB = 2000
random = np.random.default_rng(0)


def true_cost(workers, chunk):
    """Workers share the work but take time to start. Large chunks save overhead but take memory."""
    seconds = 600 / workers + 40_000 / (workers * chunk) + 0.4 * workers
    megabytes = 150 + 30 * workers + 0.5 * workers * chunk
    return seconds, megabytes


def run_trial(workers, chunk):
    return true_cost(workers, chunk) * random.normal(1, [0.03, 0.005])


trials = list(product([1, 2, 4, 8, 16, 32, 64], [8, 32, 128, 512, 2048]))
seconds, megabytes = np.transpose([run_trial(*trial) for trial in trials])
time = thalweg.CostModel.fit(trials, seconds, names=["workers", "chunk"])
memory = thalweg.CostModel.fit(trials, megabytes, names=["workers", "chunk"])
print(f"seconds = {time}\nmegabytes = {memory}\n")

# The memory model is a little uncertain, so keep twice its error in hand.
fits_in_memory = NonlinearConstraint(memory, 0, MEMORY_LIMIT_MB / (1 + 2 * memory.error))
result = thalweg.search(
    time, [(1, 64), (8, 2048)], integrality=[True, True], constraints=[fits_in_memory], seed=0
)

workers, chunk = result.x
print(f"Fastest within {MEMORY_LIMIT_MB} MB: {workers:.0f} workers, with chunks of {chunk:.0f}")
print(f"  predicted: {result.fun:.1f} s, {memory(result.x):.0f} MB")
print("  simulated: {:.1f} s, {:.0f} MB".format(*true_cost(workers, chunk)))
