"""Evaluators for callers who answer many points in one call."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from thalweg.engine.host import ASK_COST, Block
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.python import OUT_OF_RANGE, PythonEvaluator, one_real


class BlockEvaluator:
    """Answers a whole block by one call: of a map-like function, or without one, of a vectorised cost."""

    def __init__(self, cost: Cost, mapper: Callable[..., Any] | None) -> None:
        self.cost, self.mapper, self.calls = cost, mapper, 0
        self._pointwise = PythonEvaluator(cost)

    def evaluate(self, block: Block, deadline: float) -> None:
        if block.kind != ASK_COST:
            self._pointwise.evaluate(block, deadline)
            return
        cost, count = self.cost, len(block.points)
        if self.mapper is None:
            self.calls += 1
            values = np.ravel(cost.fun(block.points.T.copy(), *cost.args))
            if len(values) != count:
                raise RuntimeError(
                    "The vectorized function must return an array of shape (S,) when given an array of shape"
                    f" (len(x), S), but for S = {count} it returned {len(values)} values."
                )
        else:
            call = partial(_probe if block.is_probe else _call, cost.fun, cost.args)
            values = np.array([one_real(value) for value in self.mapper(call, block.points.copy())])
            if len(values) != count:
                raise RuntimeError(
                    "The map-like callable must return one value for each item of its iterable."
                )
        block.values[:], block.answered = values, count


def _call(fun: Callable[..., Any], args: tuple[Any, ...], x: np.ndarray) -> Any:
    """Unlike a closure, a partial of this can be pickled for a process pool."""
    return fun(x, *args)


def _probe(fun: Callable[..., Any], args: tuple[Any, ...], x: np.ndarray) -> Any:
    with suppress(*OUT_OF_RANGE), np.errstate(all="ignore"):
        return fun(x, *args)
    return np.nan
