"""Minimise a cost that is written in OpenCL: Schaffer's function N.4, in schaffer.cl.

thalweg search examples/schaffer.cl --bounds -100:100,-100:100
"""

from pathlib import Path

import thalweg
from thalweg.compat.diffevocl import Params, diffevo_solve

PATH = Path(__file__).with_name("schaffer.cl")


def below_the_diagonal(x):
    return x[1] <= x[0] - 1


if __name__ == "__main__":
    best, cost = diffevo_solve(PATH, Params(num_attr=2, seed=1))
    print(f"With DiffEvoCL's interface: {cost:.6f} at {best.round(6)}\n")

    kernel, bounds = thalweg.Kernel(PATH), [(-100, 100)] * 2
    print(thalweg.search(kernel, bounds, seed=1), end="\n\n")

    # The kernel never sees a point that breaks the constraint.
    result = thalweg.search(kernel, bounds, constraints=below_the_diagonal, seed=1)
    print(f"With y <= x - 1: {result.fun:.6f} at {result.x.round(6)}")
