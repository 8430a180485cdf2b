"""Applying a function of elements to arrays, with NumPy's broadcasting and types."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import (
    as_array,
    broadcast,
    dtype_of,
    element_of,
    flavour_of,
    generate,
    is_scalar,
    scalar,
)
from thalweg.compiler.arrays.elements import DTYPES, Complex, Element, cast, dtype_kind, is_finite, widest
from thalweg.compiler.arrays.labels import WHOLE_TABLE, is_series, is_table, labelled_like
from thalweg.compiler.arrays.loops import reduce_each
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.arrays.selections import aligned
from thalweg.compiler.arrays.trace import current
from thalweg.compiler.arrays.values import Array, Selection
from thalweg.compiler.errors import CompileError
from thalweg.compiler.ir.nodes import Node

EXPENSIVE = 8  # The cost of a division or a transcendental function, in additions.


def map_elements(
    function: Callable[..., Element], *operands: Any, dtype: Any = float, cost: int = 1, name: Any = None
) -> Any:
    """function(*elements) at each index of the broadcast operands. Numbers alone give a number.

    Calls with the same `name` and the same operands share their work.
    """
    dtype, trace = np.dtype(dtype), current()
    trace.work += 1
    if all(map(is_scalar, operands)):
        elements = [element_of(operand) for operand in operands]
        trace.varying_work += any(element.varying for element in elements)
        return scalar(cast(function(*elements), dtype_kind(dtype)), "numpy", dtype)
    if any(isinstance(operand, Selection) for operand in operands):
        return _map_selected(function, operands, dtype, cost)
    values = [operand if is_scalar(operand) else as_array(operand) for operand in operands]
    shapes = {value.shape for value in values if not is_scalar(value)}
    trace.has_other_orders |= any(isinstance(value, Array) and value.is_transposed for value in values)
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    sources = [broadcast(value, shape) for value in values]
    trace.varying_work += any(source.varying for source in sources)
    key = (name, dtype, trace.scope, *[source.identity for source in sources])
    if name is not None and key in trace.computed:
        result = Array.holding(trace.computed[key], shape, dtype)
    else:
        result = generate(
            shape, dtype, lambda index: function(*[s.pull(index) for s in sources]), sources, cost
        )
        trace.computed[key] = result.storage.get()
    return labelled_like(result, operands) if shape else scalar(element_of(result), "numpy", dtype)


def _map_selected(function: Callable[..., Element], operands: Any, dtype: np.dtype, cost: int) -> Selection:
    first = next(operand for operand in operands if isinstance(operand, Selection))
    is_aligned = True
    for operand in operands:
        is_selection = isinstance(operand, Selection)
        shape = () if is_scalar(operand) else as_array(operand.values if is_selection else operand).shape
        if is_selection or len(shape) >= first.ndim:
            if len(shape) != first.ndim or is_series(operand) or not (is_selection or shape[0] > 1):
                raise CompileError("broadcasts an array whose length varies, which can't be compiled")
            is_aligned &= is_selection and operand.key == first.key
    if not is_aligned:
        return _map_selected(function, aligned(operands, first.ndim), dtype, cost)
    values = [operand.values if isinstance(operand, Selection) else operand for operand in operands]
    return first.with_values(map_elements(function, *values, dtype=dtype, cost=cost))


def anywhere(test: Callable[..., Node], *operands: Any) -> Node:
    """Whether test(*elements) holds at any index of the broadcast operands."""
    found = map_elements(test, *operands, dtype=bool)
    if isinstance(found, Selection):
        found = found.values & found.full_mask()
    if is_scalar(found):
        return element_of(found)
    source = as_array(found).source()
    return reduce_each("or", source.shape, source.pull) if 0 not in source.shape else current().graph.false


def ufunc(
    *targets: Any, real: Callable[..., Element], complex: Callable[..., Element] | None = None, cost: int = 1
) -> None:
    """Register ufuncs, or their names. The real function says what type the result has.

    `real` gets nodes of one type, the widest of the operands' and the result's. `complex` is for when any
    operand is complex; the others are then real nodes.
    """
    for target in targets:
        rule(target)(functools.partial(_apply_ufunc, target, real, complex, cost))


def _apply_ufunc(target: Any, real: Any, complex: Any, cost: int, *args: Any, **options: Any) -> Any:
    function = _named(target) if isinstance(target, str) else target
    if any(is_table(a) and not is_series(a) for a in args):
        raise CompileError(WHOLE_TABLE)
    operands = [a if is_scalar(a) or hasattr(a, "dtype") else as_array(a) for a in args[: function.nin]]
    dtype = _result_dtype(function, *map(_type_key, operands))
    kind = widest(dtype_kind(dtype), *(dtype_kind(_operand_dtype(operand)) for operand in operands))
    if kind == "c" and complex is None:
        raise CompileError(f"calls {function.__name__} on complex numbers, which can't be compiled")

    def compute(*elements: Element) -> Element:
        if kind == "c":
            return complex(*[e if isinstance(e, Complex) else cast(e, "f") for e in elements])
        return real(*[cast(element, kind) for element in elements])

    cost *= 3 if kind == "c" else 1
    result = map_elements(compute, *operands, dtype=_computed_as(dtype), cost=cost, name=function)
    _defer_surprises(function, operands, result, dtype)
    return _deliver(result, *args[function.nin :], **options)


def _named(name: str) -> Any:
    return functools.reduce(getattr, name.split(".")[1:], __import__(name.partition(".")[0]))


def _operand_dtype(operand: Any) -> np.dtype:
    dtype = dtype_of(operand) if is_scalar(operand) else operand.dtype
    return dtype if isinstance(dtype, np.dtype) else as_array(operand).dtype


def _type_key(operand: Any) -> Any:
    """A Python number takes its type from the other operands, so it is told apart from NumPy's."""
    dtype = _operand_dtype(operand)
    return dtype.kind if is_scalar(operand) and flavour_of(operand) == "python" else dtype.str


@functools.cache
def _result_dtype(function: Any, *keys: str) -> np.dtype:
    samples = [DTYPES[key].type(1).item() if key in DTYPES else np.ones(1, key) for key in keys]
    with np.errstate(all="ignore"):
        return function(*samples).dtype


def _computed_as(dtype: np.dtype) -> np.dtype:
    return DTYPES[dtype.kind] if dtype.kind in "fc" else dtype


def _defer_surprises(function: Any, operands: list[Any], result: Any, dtype: np.dtype) -> None:
    """Leave to Python the points at which a narrow int wraps around, or NumPy is set to raise."""
    trace = current()
    if dtype.kind in "iu" and dtype != DTYPES["i"]:
        limits = np.iinfo(dtype)
        trace.defer(anywhere(lambda n: (n < limits.min) | (n > min(limits.max, 2**63 - 1)), result))
    if trace.strict and dtype.kind in "fc":
        trace.defer(anywhere(lambda y: ~is_finite(y), result))
        if trace.strict == "underflow" and function in _MAY_UNDERFLOW:
            trace.defer(anywhere(_underflowed, result, *operands))


_MAY_UNDERFLOW = (np.multiply, np.divide, np.exp, np.exp2, np.power, np.float_power, np.square)


def _underflowed(result: Element, *operands: Element) -> Node:
    tiny = abs(result) < float(np.finfo(current().graph.dtype).tiny)
    return functools.reduce(Node.__and__, [cast(operand, "b") for operand in operands], tiny)


def _deliver(result: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
    if dtype is not None and np.dtype(dtype) != _operand_dtype(result):
        raise CompileError("gives a ufunc a dtype that changes its result, which can't be compiled")
    if out is None:
        if where is not True:
            raise CompileError("calls a ufunc with `where` but no `out`, which leaves elements undefined")
        return result
    out = out[0] if isinstance(out, tuple) else out
    if not np.can_cast(_operand_dtype(result), out.dtype, "same_kind"):
        raise TypeError(f"a result of type {_operand_dtype(result)} can't go into an array of {out.dtype}")
    out[...] = result if where is True else current().call(np.where, where, result, out)
    return out
