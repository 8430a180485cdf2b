"""What the user asked to have evaluated, and the interface of everything that evaluates it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from thalweg.engine.host import Block
from thalweg.problem.choice import Discrete, named_point


class Evaluator(Protocol):
    def evaluate(self, block: Block, deadline: float) -> None:
        """Answer the block's points in order, keeping `block.answered` true even on an exception.

        It may return early once `time.monotonic()` has passed the deadline: with at least one answer,
        unless workers hang.
        """


@dataclass(eq=False, repr=False)
class Cost:
    fun: Any  # Called as fun(x, *args, *row of the batch); or a Kernel.
    example: np.ndarray  # Any point, in the shape and dtype that user code sees.
    args: tuple[object, ...] = ()
    batch: tuple[np.ndarray, ...] = ()
    names: tuple[str, ...] | None = None  # With these, user code sees x as a dict.
    jac: Callable[..., Any] | Literal[True] | None = None
    # Called with x alone. Returns numbers, bools or nested sequences of them: `constraint_count` in all.
    constraints: Callable[[Any], object] | None = None
    constraint_count: int = 0
    # Answers every block in place of the functions above, which then aren't compiled or sent to workers.
    evaluator: Evaluator | None = None
    # Set where `fun` is known not to compile: the reason, for the plan.
    uncompilable: str | None = None
    # Called like `fun`, which is then the sum of the squares of the real numbers that this returns.
    residuals: Callable[..., ArrayLike] | None = None
    residual_jacobian: Callable[..., ArrayLike] | None = None  # Likewise. Returns [residuals, variables].
    # The lower and upper limits of finite differences: each flat, or with a row for each problem.
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    # Called like `constraints`. Returns [constraint_count, variables], with NaN for what it doesn't know.
    constraint_jacobian: Callable[[Any], np.ndarray] | None = None
    discrete: Discrete = field(default_factory=dict)  # The named variables that aren't given as floats.
    is_fit: bool = False  # Whether a trial far from the best point may be left without a value.

    def argument(self, point: np.ndarray) -> Any:
        """A flat point as user code receives it: always its own copy."""
        if self.names is not None:
            return named_point(self.names, point, self.discrete)
        return point.reshape(self.example.shape).copy()

    def arguments(self, problem: int) -> tuple[object, ...]:
        """What follows x in a call for this problem."""
        return (*self.args, *[column[problem] for column in self.batch]) if self.batch else self.args

    def bounds_of(self, problem: int) -> tuple[np.ndarray, np.ndarray]:
        if self.bounds is None:
            return np.full(self.example.size, -np.inf), np.full(self.example.size, np.inf)
        lower, upper = self.bounds
        return (lower[problem], upper[problem]) if lower.ndim > 1 else (lower, upper)

    def rows(self, first: int, count: int) -> "Cost":
        """The cost of a chunk of the batch, whose problems are numbered from 0."""
        return replace(self, batch=tuple(column[first : first + count] for column in self.batch))
