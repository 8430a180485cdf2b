"""Whether residuals look like noise. A wrong minimum's seldom do, so a pattern calls for a second look."""

import numpy as np

from thalweg.fitting.problem import FitProblem

LAGS = 10
LEAST_POINTS = 25  # With fewer the test sees too little, and a second look costs little.
LEAST_SPARE_POINTS, LIKENESS = 8, 0.2  # Empirical.
# Of a large batch only the highest costs are tested, as that takes a call of the model in Python.
TESTED_SHARE, LEAST_TESTED = 1 / 8, 256


def may_have_pattern(
    problem: FitProblem, answers: np.ndarray, costs: np.ndarray, unless_few: bool = False
) -> np.ndarray:
    """For each problem, given its answer [problems or 1, n] and its cost. Too few to test may have one."""
    assert problem.residuals is not None
    found, rows = np.zeros(len(costs), bool), np.flatnonzero(np.isfinite(costs))
    rows = rows[np.argsort(-costs[rows])][: max(LEAST_TESTED, int(TESTED_SHARE * len(rows)))]
    with np.errstate(all="ignore"):
        for row in rows.tolist():
            residuals = _in_order(problem, problem.residuals(answers[row].copy(), *problem.arguments(row)))
            is_few = len(residuals) < LEAST_POINTS
            found[row] = len(residuals) > 0 and not unless_few if is_few else _is_correlated(residuals)
    return found


def has_pattern(problem: FitProblem, residuals: np.ndarray) -> bool:
    """For when a second look is dear. Among few points, any likeness of neighbours counts."""
    r = _in_order(problem, residuals)
    if len(r) < len(problem.names) + LEAST_SPARE_POINTS:
        return True
    return _is_correlated(r) or bool(len(r) < LEAST_POINTS and r[1:] @ r[:-1] > LIKENESS * (r @ r))


def _in_order(problem: FitProblem, residuals: np.ndarray) -> np.ndarray:
    """Along x, and without the missing points."""
    residuals, columns = np.ravel(residuals), problem.x_columns
    if len(columns) == 1 and columns[0].size == len(residuals):
        residuals = residuals[np.argsort(columns[0], axis=None, kind="stable")]
    return residuals[residuals != 0]


def _is_correlated(residuals: np.ndarray) -> bool:
    """The portmanteau test of Ljung and Box (1978), at about the 1% level."""
    count = len(residuals)
    lags = min(LAGS, count // 5)
    sums = np.correlate(np.concatenate([residuals, np.zeros(lags)]), residuals)
    statistic = count * (count + 2) * np.sum((sums[1:] / sums[0]) ** 2 / (count - np.arange(1, lags + 1)))
    return bool(statistic > lags + 3 * (2 * lags) ** 0.5)
