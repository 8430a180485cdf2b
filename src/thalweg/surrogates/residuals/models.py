"""A model of each residual around a point, and the step that they say is best.

From n + 1 points they are the linear interpolants of DFO-LS (Cartis, Fiala, Marteau and Roberts 2019). We let
further points give each the least curvature that fits them, as Zhang, Conn and Scheinberg (2010) do. Both are
generalised least squares, where a residual departs from its tangent by a random polynomial and by noise.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from thalweg.surrogates.subproblem import ball_step

INNER_STEPS = 4  # Empirical.
JITTER = 1e-13  # Keeps the correlations of close points positive definite.


class Evaluation(NamedTuple):
    x: np.ndarray
    residuals: np.ndarray  # Before any robust loss.
    cost: float  # Infinite if the call failed.
    outputs: np.ndarray  # The residuals, and whatever else is to be differentiated with them.


class Round(NamedTuple):
    """Points that can be called at once. Any after the first `needed` are for idle workers."""

    points: np.ndarray
    needed: int | None = None


Outcome = TypeVar("Outcome")
Calls = Generator[Round, list[Evaluation], Outcome]


def answered(rounds: Calls[Outcome], call: Callable[[np.ndarray], Evaluation]) -> Outcome:
    """Make the calls here and now."""
    try:
        points = next(rounds).points
        while True:
            points = rounds.send([call(point) for point in points]).points
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


class Loss(Protocol):
    """A change of each residual that leaves a plain sum of squares."""

    def residuals(self, r: np.ndarray) -> np.ndarray: ...
    def derivatives(self, r: np.ndarray) -> np.ndarray: ...


@dataclass
class SquaresProblem:
    lower: np.ndarray
    upper: np.ndarray
    loss: Loss | None
    calls_left: Callable[[], int]
    noise: float = 0.0  # The norm of the residuals' own noise, as last measured.

    def linearised(self, residuals: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Residuals and their slopes [variables, residuals], after the loss."""
        if self.loss is None:
            return residuals, slopes
        return self.loss.residuals(residuals), slopes * self.loss.derivatives(residuals)


class ResidualModels:
    """Of the steps s from a centre: r + s J + sum_k ((s . s_k)^2 + (s . s_k)^3) w_k."""

    def __init__(self, residuals: np.ndarray, steps: np.ndarray, rises: np.ndarray, noise: float) -> None:
        """`rises` are the residuals at the `steps` less the centre's. `noise` is a share of the slopes."""
        lengths = np.linalg.norm(steps, axis=1)
        products = steps @ steps.T
        covariance = products**2 + products**3 + noise**2 + np.diag(noise**2 + lengths**8)
        weights = covariance.diagonal() ** -0.5
        factor = np.linalg.cholesky(covariance * weights * weights[:, None] + JITTER * np.eye(len(steps)))
        whitening = np.linalg.inv(factor) * weights
        left, strengths, axes = np.linalg.svd(whitening @ steps, full_matrices=False)
        strengths = np.maximum(strengths, 1e-14 * strengths[0])
        self.residuals, self._steps = residuals, steps
        self.slopes = (axes.T / strengths) @ left.T @ whitening @ rises
        self._bends = whitening.T @ (whitening @ (rises - steps @ self.slopes))
        # The slopes along each of these are as wrong as a forward difference of this length, worst first.
        self.doubtful_axes, self.doubts = axes[::-1], 1 / strengths[::-1]

    def at(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their slopes."""
        products = self._steps @ step
        residuals = self.residuals + step @ self.slopes + (products**2 + products**3) @ self._bends
        return residuals, self.slopes + ((2 * products + 3 * products**2) * self._steps.T) @ self._bends

    def best_step(
        self, problem: SquaresProblem, lower: np.ndarray, upper: np.ndarray, radius: float
    ) -> tuple[np.ndarray, float]:
        """By Gauss-Newton steps on the models themselves. Returns it, and its fall in the cost."""
        best = np.zeros(len(lower))
        here = problem.linearised(self.residuals, self.slopes)
        first = least = float(here[0] @ here[0])
        for shorter in radius / 4.0 ** np.arange(8):
            step, (r, slopes), before = best, here, first
            for _ in range(INNER_STEPS):  # One may overshoot a curved valley, and the next return to it.
                step = boxed_step(r - step @ slopes, slopes, lower, upper, shorter)
                r, slopes = problem.linearised(*self.at(step))
                if (cost := float(r @ r)) < least:
                    best, least = step, cost
                if not abs(before - cost) > 0.01 * (first - least):
                    break
                before = cost
            if least < first:
                break
        return best, first - least


def boxed_step(
    residuals: np.ndarray, slopes: np.ndarray, lower: np.ndarray, upper: np.ndarray, radius: float
) -> np.ndarray:
    """Lowers |r + s J| within a ball and a box. While s leaves the box, the first to do so is held on it."""
    gradient, hessian, step = slopes @ residuals, slopes @ slopes.T, np.zeros(len(lower))
    is_free = ~(((lower >= 0) & (gradient > 0)) | ((upper <= 0) & (gradient < 0)))
    while is_free.any() and (room := radius**2 - step @ step) > 0:
        pull, bowl = (gradient + hessian @ step)[is_free] * room**0.5, hessian[is_free][:, is_free] * room
        if not 0 < (size := abs(bowl).max()) < np.inf:
            break
        move = np.zeros(len(step))
        move[is_free] = room**0.5 * ball_step(pull / size, bowl / size)
        ends = np.where(move > 0, upper, lower)
        shares = np.where(move == 0, np.inf, ends / move)
        if shares[first := shares.argmin()] >= 1:
            return step + move
        step[first], is_free[first] = ends[first], False
    return step
