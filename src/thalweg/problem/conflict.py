"""Proves that linear constraints can't all hold, where a search would take long to give up."""

import numpy as np

from thalweg.problem.variables import Variables

MAX_ENTRIES = 10**5  # Empirical: a larger linear program would hold up the problems that are feasible.


def find_conflict(
    matrix: np.ndarray, floors: np.ndarray, ceilings: np.ndarray, variables: Variables
) -> np.ndarray | None:
    """The point of least violation followed by that violation, if no point of the box meets the rows."""
    limited = np.isfinite(np.r_[ceilings, floors])
    if matrix.size > MAX_ENTRIES or variables.integer.any() or not limited.any():
        return None
    from scipy import optimize, sparse

    G, h = np.vstack([matrix, -matrix])[limited], np.r_[ceilings, -floors][limited]
    lower, upper = variables.lower.astype(float), variables.upper.astype(float)
    with np.errstate(all="ignore"):
        program = optimize.linprog(
            np.r_[np.zeros(variables.size), np.ones(len(h))],
            sparse.hstack([sparse.csr_array(G), -sparse.identity(len(h))]),
            h,
            bounds=[*zip(lower, upper, strict=True), *[(0, None)] * len(h)],
        )
        if not program.success:
            return None
        # The program has tolerances and drops tiny entries, so only its multipliers are trusted: they make
        # one row of the others, which must be broken all over the box (Farkas's lemma).
        y = np.maximum(-program.ineqlin.marginals, 0)
        least = np.minimum(y @ G * lower, y @ G * upper).sum() - y @ h
        terms = y @ (abs(G) @ np.maximum(abs(lower), abs(upper)) + abs(h))
        if not least > np.finfo(variables.dtype).eps ** 0.5 * terms:
            return None
        x = np.clip(program.x[: variables.size], lower, upper).astype(variables.dtype)
        return np.append(x, np.maximum(G @ x - h, 0).sum())
