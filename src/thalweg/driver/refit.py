"""Local least-squares fits in a loop, with only what differs from the last fit done anew.

Making a solver and a cost, and reading a result through them, takes five times as long as a small descent.
"""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from thalweg.compiler.program import Program
from thalweg.driver.batch_state import history_of
from thalweg.driver.job import make_stepper
from thalweg.driver.repeat import MAX_BYTES, MAX_KEPT, Repeat, repeat_key, with_repeat
from thalweg.engine.host import ASK_GRAM, Host
from thalweg.engine.jacobian import sum_of_squares
from thalweg.engine.stepper import Records
from thalweg.evaluators.cost import Cost
from thalweg.methods.least_squares import LevenbergMarquardt
from thalweg.problem.options import RunOptions
from thalweg.results.result import Result
from thalweg.runners.residuals import ResidualLoop, Vector
from thalweg.status import SENTENCES, Status

_keys: dict[Hashable, Hashable] = {}  # As many as the package has costs, times the sizes and the options.
_loops: dict[Hashable, tuple[Host, ResidualLoop]] = {}


def refit(
    cost: Callable[..., float],
    residuals: Callable[..., np.ndarray],
    args: tuple[object, ...],
    box: tuple[np.ndarray, np.ndarray, np.ndarray],
    options: tuple[bool | str, str, bool | str],
) -> tuple[Result, np.ndarray, bool] | None:
    """What `LevenbergMarquardt` would give: a result, the inverse of J'J, and `Program.has_steps`; or None.

    `box` is the start and the ends, each [1, size] in float64. `options` are compile, device and progress.
    NumPy's errors must be ignored meanwhile.
    """
    start = box[0][0]
    if (key := _keys.get(known := (cost.__code__, len(start), options))) is None:
        run = RunOptions(compile=options[0], device=options[1], progress=options[2])  # type: ignore[arg-type]
        key = _keys[known] = repeat_key(LevenbergMarquardt(*box), Cost(cost, start), run)
    return with_repeat(key, cost, start, args, partial(_descend, residuals, args, box))


def _descend(
    residuals: Callable[..., np.ndarray],
    args: tuple[object, ...],
    box: tuple[np.ndarray, ...],
    repeat: Repeat,
    program: Program,
) -> tuple[Result, np.ndarray, bool] | None:
    def start(records: Records) -> None:
        rows = records.array("lm.box")
        rows[:, 0], rows[:, 1], rows[:, 2] = box

    if (records := repeat.run(program, start)) is None:
        return None
    header, inverse = repeat.header(), records.array("inverse").copy()
    if header.status != Status.CONVERGED or not records.field("state", "has_inverse").item():
        return None
    x, history = records.array("lm.box")[0, 0].copy(), history_of(records)
    try:
        r = residuals(x.copy(), *args)
    except Exception:  # The usual run will meet it too.
        return None
    fun = sum_of_squares(r.flatten())
    if r.dtype.char != "d" or not repeat.confirms(records.field("lm.state", "cost").item(), fun, history):
        return None
    status, counts = Status.CONVERGED, (header.evaluations, header.iterations)
    result = Result(x, fun, True, status, SENTENCES[status], *counts, compiled=True, plan=repeat.plan)
    result.history = history
    return result, inverse, program.has_steps


class BareDescent(NamedTuple):
    x: np.ndarray
    evaluations: int
    inverse: np.ndarray | None  # Of J'J, if it converged with every parameter determined.
    table: np.ndarray | None  # [1 + size, residuals]: they, and their slopes, if it ended on measuring those.


@np.errstate(all="ignore")
def descend_in_python(
    residuals: Vector,
    jacobian: Vector | None,
    args: tuple[object, ...],
    start: np.ndarray,
    first: np.ndarray,
    ends: np.ndarray | None,
    limit: int | None,
) -> BareDescent:
    """A bare descent around functions that return flat float64, from a start whose residuals are `first`.

    `ends` are [size, 2].
    """
    size = len(start)
    lower, upper = (-math.inf, math.inf) if ends is None else (ends[:, 0], ends[:, 1])
    if (kept := _loops.pop(key := (size, len(first), jacobian is None, limit), None)) is None:
        solver = LevenbergMarquardt(*np.zeros((3, 1, size)))
        solver.gram = "differences" if jacobian is None else "exact"
        host = Host(Records.new(make_stepper(solver, Cost(None, start), RunOptions(None, limit), False)))
        kept = host, ResidualLoop(host, size, jacobian is not None)
    host, loop = kept
    host.records.clear()
    box = host.records.array("lm.box")[0]
    box[0], box[1], box[2] = start, lower, upper
    loop.begin(lower, upper)
    loop.run(0, residuals, jacobian, args, first)
    header, x, inverse = host.header(0), box[0].copy(), host.records.array("inverse")[0].copy()
    table = loop.memory.table[1:].copy() if header.kind == ASK_GRAM else None
    if first.nbytes * (size + 2) < MAX_BYTES:
        if len(_loops) >= MAX_KEPT:
            _loops.clear()
        _loops[key] = kept
    is_sound = header.status == Status.CONVERGED and math.isfinite(sum(inverse.diagonal().tolist()))
    return BareDescent(x, header.evaluations, inverse if is_sound else None, table)
