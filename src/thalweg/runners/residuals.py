"""Steps the records of a fit whose residuals run as Python. The engine does everything but call them."""

import ctypes
import math
from collections.abc import Callable
from functools import partial
from time import monotonic

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.host import Host
from thalweg.engine.jacobian import JacobianMemory
from thalweg.engine.stepper import Records
from thalweg.evaluators.python import PythonEvaluator
from thalweg.runners.stepping import EvaluatorRunner

ENDED, WANTS_POINT, WANTS_JACOBIAN, WANTS_FAR_POINT = c_enum("Want").values()

Vector = Callable[..., np.ndarray]


class ResidualLoop:
    """Answers one record's ASK_COST and ASK_GRAM, with one call of the engine for each of the residuals."""

    def __init__(self, host: Host, size: int, has_jacobian: bool) -> None:
        self.memory = JacobianMemory(size, host.records.stepper.dtype, has_jacobian)
        self._host, self._point = host, self.memory.points[0]
        self._turn = partial(
            self.memory.engine.thalweg_serve_residuals, ctypes.c_void_p(host.address), self.memory.pointer
        )

    def begin(self, lower: np.ndarray | float, upper: np.ndarray | float) -> None:
        memory = self.memory
        memory.lower[:], memory.upper[:] = lower, upper
        memory.state["has_centre"] = memory.state["waiting"] = 0

    def run(
        self,
        index: int,
        residuals: Vector,
        jacobian: Vector | None,
        args: tuple[object, ...] = (),
        first: np.ndarray | None = None,
        should_pause: Callable[[], bool] | None = None,
    ) -> bool:
        """Returns whether the record has ended. `first` are the residuals at its start, if they are known."""
        memory, turn, copy = self.memory, self._turn, self._point.copy
        self._host.advance(index, 0)
        want, wanted, count = turn(index, False), np.empty(0), -1
        while want != ENDED:
            if first is not None:
                r, first = first, None
            else:
                r = _or_nan(residuals, copy(), args) if want == WANTS_FAR_POINT else residuals(copy(), *args)
            if len(r) == count:
                wanted[:] = r
            else:
                memory.hold(r)
                wanted, count = memory.wanted, memory.count
            if want == WANTS_JACOBIAN and jacobian is not None and np.isfinite(r).all():
                memory.slopes.T[:] = jacobian(copy(), *args)
            want = turn(index, True)
            if should_pause is not None and should_pause():
                break
        return bool(want == ENDED)


def _or_nan(residuals: Vector, point: np.ndarray, args: tuple[object, ...]) -> np.ndarray:
    """A lengthened step may go where the solve never would, so an error there must not end it."""
    try:
        with np.errstate(all="ignore"):
            return residuals(point, *args)
    except Exception:
        return np.array([math.nan])


class ResidualRunner(EvaluatorRunner):
    evaluator: PythonEvaluator

    def __init__(self, records: Records, evaluator: PythonEvaluator) -> None:
        super().__init__(records, evaluator, lambda *_: None)
        cost = evaluator.cost
        self._loop = ResidualLoop(self.host, cost.example.size, cost.residual_jacobian is not None)
        self._begun = -1

    def _run_problem(self, index: int, deadline: float, each_iteration: bool) -> bool:
        host, evaluator, loop = self.host, self.evaluator, self._loop
        if self._begun != index:
            self._begun = index
            loop.begin(*evaluator.cost.bounds_of(index))
        iterations = host.header(index).iterations

        def jacobian(point: np.ndarray) -> np.ndarray:
            return evaluator.jacobian(index, point, loop.memory.count)

        def should_pause() -> bool:
            return monotonic() >= deadline or (each_iteration and host.header(index).iterations != iterations)

        given = None if evaluator.cost.residual_jacobian is None else jacobian
        has_ended = loop.run(index, partial(evaluator.residuals, index), given, should_pause=should_pause)
        return not has_ended or (should_pause() and index < host.records.count - 1)
