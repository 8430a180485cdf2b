"""Finding the kernels that may be fine staircases, where the code's derivative isn't the function's.

A bisection, a lookup in a fine grid or round(x, 12) depends on the point through comparisons or rounding,
which have no derivative, and yet its steps are so small that it has a slope.
"""

import math
from enum import Enum, auto

from thalweg.compiler.ir.analysis import (
    Value,
    differentiable_operands,
    influenced,
    influenced_short_of,
    influencing,
)
from thalweg.compiler.ir.dependence import is_nan_test
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Statement, Store, walk

FEW_STEPS = 1000  # So few are coarse: finite differences would hardly ever cross one either.
FEW_CHOICES = 8  # Outside loops. Each may double the steps, as in a bisection that was unrolled.
FINE_SCALE = 1e6  # What is rounded to whole numbers after this much magnifying has hardly changed.


class Steps(Enum):
    NONE = auto()
    COARSE = auto()
    UNKNOWN = auto()  # There may be many, and only values can tell whether they add up to a slope.
    FINE = auto()


def steps_of(kernel: Procedure, point: Buffer, output: Buffer) -> Steps:
    varied = influenced_short_of("control", kernel, [point])
    useful = influencing(kernel, [output], differentiable_operands)
    counts = _step_counts(kernel.body, 1.0, varied, useful)
    if len(counts) <= FEW_CHOICES and sum(counts) <= FEW_STEPS:
        return Steps.COARSE if counts else Steps.NONE
    stepped = varied & useful
    if any(isinstance(node, Node) and _rounds_finely(node) for node in stepped):
        return Steps.FINE
    active = influenced(kernel, [point], differentiable_operands) & useful
    loops = [loop for loop in walk(kernel.body) if isinstance(loop, Loop)]
    return Steps.FINE if any(_narrows(loop, stepped, active) for loop in loops) else Steps.UNKNOWN


def _step_counts(body: list[Statement], trips: float, varied: set[Value], useful: set[Value]) -> list[float]:
    """For each statement at which the point reaches the output without a derivative: its steps, at most."""
    counts = []
    for statement in body:
        if isinstance(statement, Loop):
            # In a serial loop, each choice may build on the last.
            inner = trips * statement.limit if statement.parallel else math.inf
            counts += _step_counts(statement.body, inner, varied, useful)
        elif isinstance(statement, Store):
            if statement.buffer in useful and statement.index in varied:
                counts.append(trips * statement.buffer.size)
        elif statement in useful and (steps := _steps_at(statement, varied)):
            counts.append(trips * steps)
    return counts


def _steps_at(node: Node, varied: set[Value]) -> float:
    if node.op == "control" or (node.op == "derivative" and len(node.args) > 1):
        return 0
    if node.op == "fmod":  # It has a derivative, but x - x % h is a staircase.
        return math.inf if node in varied else 0
    smooth = differentiable_operands(node)
    for operand in node.args:
        if operand in varied and operand not in smooth and not is_nan_test(operand):
            if operand.type == "int":
                return operand.high - operand.low
            return 1 if operand.type == "bool" or node.op in ("copysign", "derivative") else math.inf
    return 0


def _rounds_finely(node: Node) -> bool:
    if node.op not in ("floor", "ceil", "trunc", "rint") or node.args[0].op not in ("multiply", "divide"):
        return False
    op, scale = node.args[0].op, node.args[0].args[1]
    return scale.op == "const" and (
        abs(scale.value) >= FINE_SCALE if op == "multiply" else abs(scale.value) <= 1 / FINE_SCALE
    )


def _narrows(loop: Loop, varied: set[Value], active: set[Value]) -> bool:
    """Whether all that a loop gives is a bracket: reals that follow the point, with no derivative."""
    bracket = [carry.current for carry in loop.carries if carry.current in varied]
    results = [reduction.result for reduction in loop.reductions]
    written = [store.buffer for store in walk(loop.body) if isinstance(store, Store)]
    return len(bracket) > 1 and active.isdisjoint([*bracket, *results, *written])
