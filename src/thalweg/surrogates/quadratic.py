"""Quadratic models of a cost and its limits, from scattered points around the origin.

With few points this is Powell's (2004) least change of the Hessian in the Frobenius norm, in its kernel form.
We depart from it by allowing each point an error that grows as the cube of its distance, like Taylor's
remainder. So any number of points will do, and where they outnumber the coefficients the fit is a regression.
"""

from typing import NamedTuple

import numpy as np
import scipy

# Empirical. The prior variances of the parts of a model, where a change of the Hessian has 1.
LINEAR, ISOTROPIC, CUBIC = 1e4, 1.0, 3.0
ROUGH, SMOOTH = 2e-4, 1e-9  # Of the remainder: usually, and where the points show a quadratic.
NEAR = 0.3  # The squared distance within which all points are allowed the same error.


class Quadratics(NamedTuple):
    """Functions g's + s'Hs/2, one in each row."""

    gradients: np.ndarray  # [functions, n]
    hessians: np.ndarray  # [functions, n, n]

    def at(self, step: np.ndarray) -> np.ndarray:
        return (self.gradients + self.hessians @ step / 2) @ step

    def slopes(self, step: np.ndarray) -> np.ndarray:
        return self.gradients + self.hessians @ step


def fit_quadratics(steps: np.ndarray, values: np.ndarray, hessians: np.ndarray) -> Quadratics:
    """Fit values [points, functions] at steps [points, n], given the last models' Hessians."""
    (count, n), products, squares = steps.shape, steps @ steps.T, np.sum(steps**2, axis=1)
    quadratic = products * products
    kernel = LINEAR * (1 + products) + quadratic + ISOTROPIC * np.outer(squares, squares)
    remainder = CUBIC * quadratic * products + np.diag((NEAR + squares) ** 3)
    inherited = np.sum((steps @ hessians) * steps, axis=2).T / 2

    def fit(roughness: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The share kept of each old Hessian, the kernel's weights, and the first function's error."""
        root = _inverse_root(kernel + roughness * remainder)
        fresh, old = root.T @ (root @ values), root.T @ (root @ inherited)
        # The errors of leaving one point out (Rippa 1999) are linear in that share.
        scales = ((1 + squares) ** -1.5 / np.sum(root**2, axis=0))[:, None] ** 2
        kept = np.sum(scales * fresh * old, axis=0) / (np.sum(scales * old**2, axis=0) + 1e-300)
        kept = np.clip(kept, 0, 1) if count > n + 2 else np.ones_like(kept)
        weights = fresh - kept * old
        return kept, weights, float(scales[:, 0] @ weights[:, 0] ** 2)

    kept, weights, error = fit(ROUGH)
    if count > (n + 1) * (n + 2) / 2 and (smooth := fit(SMOOTH))[2] < error / 10:
        kept, weights, _ = smooth
    change = (steps.T * weights.T[:, None]) @ steps
    change += ISOTROPIC * (squares @ weights)[:, None, None] * np.eye(n)
    return Quadratics(LINEAR * weights.T @ steps, kept[:, None, None] * hessians + 2 * change)


def _inverse_root(kernel: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor. The rows differ vastly in size, so they are scaled first."""
    scales = kernel.diagonal() ** -0.5
    scaled = kernel * scales * scales[:, None]
    scaled.flat[:: len(kernel) + 1] += 1e-15 * len(kernel)
    factor = scipy.linalg.lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)[0]
    return scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] * scales
