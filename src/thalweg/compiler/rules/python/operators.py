"""Python's operators, on the user's objects and on containers as well as on numbers."""

import functools
import operator
from typing import Any

from thalweg.compiler.arrays.building import NUMBERS, is_known, is_numpys, scalar
from thalweg.compiler.arrays.elements import is_finite, is_nan
from thalweg.compiler.arrays.labels import is_series
from thalweg.compiler.arrays.operations.operators import UFUNCS
from thalweg.compiler.arrays.rules import RULES
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Scalar
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter import containers
from thalweg.compiler.interpreter.attributes import special_method
from thalweg.compiler.interpreter.calls import INTRINSICS, apply_rule, call_on_data
from thalweg.compiler.interpreter.control.run import Run

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def _operate(function: Any, run: Run, *operands: Any) -> Any:
    if all(isinstance(operand, (Scalar, *NUMBERS)) for operand in operands):
        if any(isinstance(operand, Scalar) for operand in operands):
            return apply_rule(run, RULES[function], function, operands, {})
        return NotImplemented
    name = function.__name__.rstrip("_")
    if method := special_method(run, operands[0], f"__{name}__"):
        return run.call(method, *operands[1:])
    if method := special_method(run, operands[-1], f"__r{name}__"):
        return run.call(method, operands[0])
    if len(operands) == 1:
        return NotImplemented
    if function is operator.matmul:
        for method, (matrix, other) in (("__matmul__", operands), ("__rmatmul__", operands[::-1])):
            if type(matrix).__module__.startswith("scipy.sparse._") and not is_known(other):
                return run.call(getattr(matrix, method), other)
    has_label = any(isinstance(side, (str, type(None))) for side in operands)
    if function is operator.mod and isinstance(operands[0], str) and isinstance(operands[1], Scalar):
        run.call(function, operands[0], operands[1].dtype.type(0))  # Whether it raises depends on the type.
        run.defer(~is_finite(operands[1].element))  # Unless the format is an int's.
        return run.varying_text()
    if has_label and function in (operator.eq, operator.ne) and Scalar in map(type, operands):
        return function is operator.ne
    if (joined := containers.operate(run, function, *operands)) is not MISSING:
        return joined
    if any(isinstance(side, containers.SEQUENCES) for side in operands):
        return _operate_on_lists(run, function, operands)
    return NotImplemented


def _operate_on_lists(run: Run, function: Any, operands: tuple[Any, ...]) -> Any:
    """A list counts as an array only beside one of NumPy's values."""
    other = next((side for side in operands if not isinstance(side, containers.SEQUENCES)), None)
    if is_numpys(other) or is_series(other):
        return NotImplemented
    result = call_on_data(run, function, operands, {})
    if result is MISSING and function in _COMPARISONS and all(type(side) is tuple for side in operands):
        return _compare_tuples(run, function, *operands)
    if result is MISSING:
        raise CompileError("compares or repeats lists that depend on the parameters, which can't be compiled")
    return result


def _compare_tuples(run: Run, function: Any, a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    """The first items that differ decide."""
    if not (a and b):
        return function(len(a), len(b))
    if isinstance(a[0], Scalar):
        run.defer(is_nan(a[0].element))  # Python takes a NaN to equal itself if it is the same object.
    is_tie = run.truth(run.call(operator.eq, a[0], b[0]))
    return run.branch(
        is_tie,
        lambda: _compare_tuples(run, function, a[1:], b[1:]),
        lambda: scalar(run.truth(run.call(function, a[0], b[0])), "python"),
    )


for _function in [*UFUNCS, operator.matmul]:
    INTRINSICS[_function] = functools.partial(_operate, _function)
