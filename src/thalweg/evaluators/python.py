"""The evaluator that calls the user's own functions, one point at a time."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from time import monotonic
from typing import NamedTuple

import numpy as np

from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, ASK_GRAM, ASK_JACOBIAN, Block
from thalweg.engine.jacobian import UNAFFORDABLE, JacobianMemory, sum_of_squares
from thalweg.engine.kinds import triangle
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.limits.integrations import no_value_after

# The residuals at each of some points, in order. It may give None meanwhile, which lets a deadline be seen.
# With the flag set, a point at which the user's code raises has residuals of NaN.
Residuals = Callable[[np.ndarray, bool], Iterator[np.ndarray | None]]

OUT_OF_RANGE = ArithmeticError, ValueError  # As from math.exp(1000) and math.log(0).
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_TINY = float(np.finfo(np.float32).tiny)


class NotOneNumber(TypeError, ValueError):
    """The cost returned something else."""


class _Gram(NamedTuple):
    values: np.ndarray | None  # None if the limit on evaluations left too few.
    calls: int  # For finite differences.


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of shape ({len(value)},), {reprlib.repr(value)}"
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"


def _real_array(value: object) -> np.ndarray | None:
    if type(value) is np.ndarray:
        return value if value.dtype.kind in "fiub" else None
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "fiub":
        return None
    # The data under a mask would read as a good cost, or as a constraint that is met.
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, array)
    return array


def _what_to_return(value: object, array: np.ndarray | None) -> str:
    objectives = " For several objectives, return a weighted sum, or make all but one into constraints."
    if isinstance(value, tuple | list) and len(value) == 2:
        return f" If the second is the gradient, give minimize jac=True.{objectives}"
    if array is None or array.size == 0:
        return " Is a return statement missing?" * (value is None)
    return " For residuals, use thalweg.least_squares." + objectives * (array.size <= 3)


def one_real(value: object) -> float:
    """What the cost returned, as a float; or an error that says what it was."""
    if isinstance(value, numbers.Number) and not isinstance(value, complex | np.complexfloating):
        return float(value)  # type: ignore[arg-type]
    array = _real_array(value)
    if array is None or array.size != 1:
        hint = _what_to_return(value, array)
        raise NotOneNumber(f"The cost must return one real number, but returned {_describe(value)}.{hint}")
    return float(array.item())


def _write_rows(values: object, row: np.ndarray, at: int) -> int:
    """Put what constraints returned in the row from `at`, if it fits. Returns where it ends."""
    if isinstance(values, float) and at < len(row) and row.itemsize == 8:
        row[at] = values
        return at + 1
    if isinstance(values, (list, tuple)):
        for value in values:
            at = _write_rows(value, row, at)
        return at
    if (array := _real_array(values)) is None:
        raise TypeError(f"A constraint must return real numbers or a bool, but returned {_describe(values)}.")
    if (end := at + array.size) <= len(row):
        _store(row[at:end], array if array.ndim == 1 else array.ravel())
    return end


def _store(row: np.ndarray, values: np.ndarray) -> None:
    if row.itemsize >= values.itemsize:
        row[...] = values
    else:
        with np.errstate(all="ignore"):
            row[:] = values


class PythonEvaluator:
    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        example = cost.example
        self._is_flat = cost.names is None and example.ndim == 1
        self._is_plain = (
            self._is_flat and example.dtype == np.float64 and cost.jac is not True and cost.residuals is None
        )
        # The problem, the point's bytes and the residuals of the last cost.
        self.last: tuple[int, bytes, np.ndarray] | None = None
        # Likewise for a row of ASK_GRAM that a deadline interrupted, with the rest of the work on it.
        self._unfinished: tuple[int, bytes, Iterator[_Gram | None]] | None = None

    def evaluate(self, block: Block, deadline: float) -> None:
        if block.is_probe:
            self._probe(block, deadline)
        else:
            self._evaluate(block, deadline)

    @np.errstate(all="ignore")
    def _probe(self, block: Block, deadline: float) -> None:
        """The test of an answer goes where no descent would, so a point out of range has no value."""
        while True:
            try:
                self._evaluate(block, deadline)
                return
            except OUT_OF_RANGE:
                block.values[block.answered] = math.nan
                if block.gradients is not None:
                    block.gradients[block.answered] = math.nan
                block.answered += 1

    def _evaluate(self, block: Block, deadline: float) -> None:
        if block.kind == ASK_COST and self._is_plain:
            self._evaluate_plain(block, deadline)
            return
        if block.kind == ASK_GRAM:
            self.evaluate_gram(block, deadline, partial(self.residuals_at, block.problem))
            return
        # Iterating over an array ends in an exception, which is slow.
        for row in range(block.answered, len(block.points)):
            point = block.points[row]
            if block.kind == ASK_CONSTRAINTS:
                self.constraints_at(point, block.values[row])
            elif block.kind == ASK_JACOBIAN:
                self._linearised_constraints(point, block.values[row])
            else:
                gradient = None if block.gradients is None else block.gradients[row]
                self._cost(point, block.problem, block.values[row : row + 1], gradient)
            block.answered = row + 1
            if monotonic() >= deadline:
                return

    def _evaluate_plain(self, block: Block, deadline: float) -> None:
        """The usual case, in a loop that adds as little as Python can to each call."""
        fun, args = self.cost.fun, self.cost.arguments(block.problem)
        points, values = block.points, block.values
        for row in range(block.answered, len(points)):
            try:
                value = fun(points[row].copy(), *args)
            except Exception as error:
                value = no_value_after(error)
            values[row] = value if isinstance(value, float) else one_real(value)
            block.answered = row + 1
            if monotonic() >= deadline:
                return

    def cost_at(self, problem: int, point: np.ndarray) -> float:
        """For a cost that doesn't return its gradient too."""
        cost = self.cost
        if cost.residuals is not None:
            self.last = problem, point.tobytes(), self.residuals(problem, point)
            return sum_of_squares(self.last[2])
        try:
            value = cost.fun(cost.argument(point), *cost.arguments(problem))
        except Exception as error:
            value = no_value_after(error)
        return float(value) if isinstance(value, float) else one_real(value)

    def _cost(self, point: np.ndarray, problem: int, cell: np.ndarray, gradient: np.ndarray | None) -> None:
        cost, args = self.cost, self.cost.arguments(problem)
        if cost.jac is True:
            try:
                pair = cost.fun(cost.argument(point), *args)
            except Exception as error:
                pair = no_value_after(error), np.full(point.size, math.nan)
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise TypeError(
                    f"With jac=True the cost must return (value, gradient), but returned {_describe(pair)}."
                )
            value, slopes = pair[0] if isinstance(pair[0], float) else one_real(pair[0]), pair[1]
        else:
            value = self.cost_at(problem, point)
        if cell.itemsize == 8 or _FLOAT32_TINY <= abs(value) <= _FLOAT32_MAX:
            cell[0] = value
        else:
            _store(cell, np.array([value]))
        if gradient is None:
            return
        if callable(cost.jac):
            try:
                slopes = cost.jac(cost.argument(point), *args)
            except Exception as error:
                slopes = np.full(point.size, no_value_after(error))
        if (array := _real_array(slopes)) is None:
            raise TypeError(f"The gradient must be real numbers, but jac gave {_describe(slopes)}.")
        if array.size != point.size:
            raise ValueError(
                f"The gradient has the wrong length: jac gave shape {array.shape}, "
                f"and x has shape {cost.example.shape}."
            )
        _store(gradient, array.reshape(-1))

    def constraints_at(self, point: np.ndarray, row: np.ndarray) -> None:
        assert self.cost.constraints is not None
        x = point.copy() if self._is_flat else self.cost.argument(point)
        count = _write_rows(self.cost.constraints(x), row, 0)
        if count != len(row):
            raise ValueError(f"The constraints returned {count} values, and before that {len(row)}.")

    def _linearised_constraints(self, point: np.ndarray, row: np.ndarray) -> None:
        count, jacobian = self.cost.constraint_count, self.cost.constraint_jacobian
        self.constraints_at(point, row[:count])
        _store(row[count:], jacobian(self.cost.argument(point)).ravel() if jacobian else np.array(math.nan))

    def residuals(self, problem: int, point: np.ndarray) -> np.ndarray:
        assert self.cost.residuals is not None
        try:
            given = self.cost.residuals(self.cost.argument(point), *self.cost.arguments(problem))
        except Exception as error:
            given = no_value_after(error)
        if (array := _real_array(given)) is None:
            raise TypeError(f"The residuals must be real numbers, but were {_describe(given)}.")
        # A copy, as the function may fill the same array at each call.
        return array.astype(np.float32 if array.dtype == np.float32 else float).ravel()

    def residuals_at(self, problem: int, points: np.ndarray, forgiving: bool) -> Iterator[np.ndarray]:
        for point in points:
            try:
                with np.errstate(all="ignore" if forgiving else None):
                    residuals = self.residuals(problem, point)
            except Exception:
                if not forgiving:
                    raise
                residuals = np.array([math.nan])
            yield residuals

    def evaluate_gram(self, block: Block, deadline: float, residuals_at: Residuals) -> None:
        """Finite differences may take long, so the deadline can leave a point for the next call to finish."""
        size, problem = self.cost.example.size, block.problem
        for row, inputs in enumerate(block.points):
            unfinished, self._unfinished = self._unfinished, None
            if unfinished is not None and unfinished[:2] == (problem, inputs.tobytes()):
                work = unfinished[2]
            else:
                allowance = block.allowance - block.surplus - row * size
                work = self._gram(problem, inputs.copy(), residuals_at, allowance)
            while (answer := next(work)) is None:
                if monotonic() >= deadline:
                    self._unfinished = problem, inputs.tobytes(), work
                    return
            if answer.values is None:  # The ledger then finds that the point can't be afforded.
                block.surplus += answer.calls
                return
            _store(block.values[row], answer.values)
            block.answered, block.surplus = row + 1, block.surplus + max(0, answer.calls - size)
            if monotonic() >= deadline:
                return

    def _gram(
        self, problem: int, inputs: np.ndarray, residuals_at: Residuals, allowance: int
    ) -> Iterator[_Gram | None]:
        """None for as long as it is at work."""
        cost, size = self.cost, self.cost.example.size
        x, values = inputs[:size], np.full(1 + triangle(size + 1), math.nan, inputs.dtype)
        if cost.residuals is None:
            self._cost(x, problem, values, None)
            yield _Gram(values, 0)
            return
        if cost.residual_jacobian is None and allowance < size:
            yield _Gram(None, 0)
            return
        if self.last is None or self.last[:2] != (problem, x.tobytes()):
            for found in residuals_at(x[None], False):
                if found is not None:
                    self.last = problem, x.tobytes(), found
                yield None
        assert self.last is not None
        memory, squares = self._memory, sum_of_squares(self.last[2])
        memory.centre_on(x, self.last[2])
        _store(values[:1], np.array(squares))
        if cost.residual_jacobian is not None:
            memory.slopes.T[:] = self.jacobian(problem, x, len(self.last[2]))
        elif math.isfinite(squares):
            memory.lower[:], memory.upper[:] = cost.bounds_of(problem)
            waiting = memory.begin(inputs, allowance)
            while waiting > 0:
                for moved in residuals_at(memory.points[2 : 2 + waiting].copy(), memory.state["round"] > 0):
                    waiting = waiting if moved is None else memory.take(moved)
                    yield None
            if waiting == UNAFFORDABLE:
                yield _Gram(None, int(memory.state["calls"]))
                return
        memory.write_gram(inputs, values)
        yield _Gram(values, int(memory.state["calls"]))

    @cached_property
    def _memory(self) -> JacobianMemory:
        example = self.cost.example
        return JacobianMemory(example.size, example.dtype, self.cost.residual_jacobian is not None)

    def jacobian(self, problem: int, x: np.ndarray, count: int) -> np.ndarray:
        assert self.cost.residual_jacobian is not None
        given = self.cost.residual_jacobian(self.cost.argument(x), *self.cost.arguments(problem))
        if (array := _real_array(given)) is None:
            raise TypeError(f"The Jacobian must be real numbers, but was {_describe(given)}.")
        is_transposed = array.shape == (x.size, count) and count != x.size and min(array.shape) > 1
        if array.size != count * x.size or is_transposed:
            raise ValueError(
                f"The Jacobian must have shape {(count, x.size)}, with a row for each residual and a column "
                f"for each variable, but has shape {array.shape}."
            )
        return array.reshape(count, x.size)
