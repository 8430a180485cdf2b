"""Python's built-in functions on containers, attributes and types."""

import collections
import functools
import operator
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import element_of, is_known, scalar
from thalweg.compiler.arrays.labels import Series, is_series
from thalweg.compiler.arrays.operations.reductions import count
from thalweg.compiler.arrays.trace import MISSING, Mutable
from thalweg.compiler.arrays.values import Array, Scalar, Selection, Symbolic, Transposed
from thalweg.compiler.cache.changes import Item
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter import containers
from thalweg.compiler.interpreter.attributes import get_attribute, set_attribute, special_method
from thalweg.compiler.interpreter.boundary import plain
from thalweg.compiler.interpreter.calls import INTRINSICS, intrinsic
from thalweg.compiler.interpreter.containers import (
    MAPPINGS,
    SEQUENCES,
    OneShot,
    index_value,
    items_of,
    key_of,
    length_of,
    state_of,
    stream_of,
)
from thalweg.compiler.interpreter.control.loops import Stream
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.pandas import copies, tables
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame, is_frame
from thalweg.compiler.interpreter.pandas.rearranging import fixed, rearranged
from thalweg.compiler.interpreter.values.objects import (
    Bound,
    Closure,
    Dict,
    Instance,
    List,
    Method,
    Proxy,
    Record,
)
from thalweg.compiler.interpreter.values.packed import table

INTRINSICS.update({list: containers.new_list, dict: containers.new_dict, setattr: set_attribute})
intrinsic(tuple)(lambda run, items=(): tuple(items_of(run, items)))
intrinsic(functools.partial)(
    lambda run, function, *args, **keywords: Bound(function, args, keywords, Mutable())
)
intrinsic(callable)(lambda run, value: isinstance(value, (Closure, Bound, Method)) or callable(value))
intrinsic(hasattr)(lambda run, owner, name: get_attribute(run, owner, name) is not MISSING)
intrinsic(abs)(lambda run, value: run.call(operator.abs, value))
intrinsic(pow)(lambda run, a, b, *modulus: NotImplemented if modulus else run.call(operator.pow, a, b))
intrinsic(divmod)(lambda run, a, b: (run.call(operator.floordiv, a, b), run.call(operator.mod, a, b)))
intrinsic(bool, operator.truth)(lambda run, value=False: scalar(run.truth(value), "python"))
intrinsic(slice)(lambda run, *ends: slice(*ends))
intrinsic(iter)(
    lambda run, items: items if isinstance(items, OneShot) else OneShot(lambda: stream_of(run, items))
)


@intrinsic(getattr)
def _getattr(run: Run, owner: Any, name: str, default: Any = MISSING) -> Any:
    found = get_attribute(run, owner, name)
    if found is MISSING and default is MISSING:
        run.last_error = AttributeError(f"there is no attribute {name}")
        run.throw(run.graph.true, AttributeError)
    return run.checked(default if found is MISSING else found)


@intrinsic(operator.getitem)
def _getitem(run: Run, container: Any, key: Any) -> Any:
    if method := special_method(run, container, "__getitem__"):
        return run.call(method, key)
    if isinstance(container, copies.FrameCopy):
        return container.column(run, key)
    if isinstance(container, SymbolicFrame) and container.columns is not None:
        return rearranged(run, container, operator.itemgetter(fixed(run, key)))
    if isinstance(container, range) and isinstance(key, Scalar):
        container = tuple(container)
    if isinstance(container, (*SEQUENCES, *MAPPINGS)):
        return containers.get_item(run, container, key)
    if isinstance(container, Record) and is_known(plain(key)):
        return table([run.call(operator.getitem, choice, key) for choice in container.choices])(
            container.index
        )
    if isinstance(container, tables.Indexer):
        if isinstance(container.table, (Series, SymbolicFrame, *tables.OWN_TABLES)) or not is_known(
            plain(key)
        ):
            return tables.indexed(run, container, key)
        return run.admit(getattr(container.table, container.name)[key_of(run, key)])
    if container is np.r_ or container is np.c_:
        parts = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, (slice, str)) for part in parts):
            return run.call(np.hstack if container is np.r_ else np.column_stack, parts)
    if isinstance(container, Series) or (is_series(container) and not is_known(plain(key))):
        return tables.from_series(run, container, key)
    if not isinstance(container, (Symbolic, np.ndarray)) and not is_known(plain(key)):
        raise CompileError(
            f"indexes a {type(container).__name__} with something that varies, which can't be compiled"
        )
    return NotImplemented


@intrinsic(operator.setitem)
def _setitem(run: Run, container: Any, key: Any, value: Any) -> Any:
    if method := special_method(run, container, "__setitem__"):
        return run.call(method, key, value)
    if isinstance(container, copies.FrameCopy):
        return container.assign(run, key, value)
    if isinstance(container, tables.Indexer):
        return tables.assign_indexed(run, container, key, value)
    if isinstance(container, Series):
        return tables.assign_under_mask(run, container, key, value)
    if isinstance(container, (List, list, *MAPPINGS)):
        return containers.set_item(run, container, key, value)
    if is_frame(container) and type(key) is str and id(container) not in run.changes.keys:
        run.restart_with_scratch(Item(container, key))
    if not isinstance(container, Symbolic):
        raise FinalError(f"assigns to part of a {type(container).__name__}, which can't be compiled")
    return NotImplemented


@intrinsic(operator.contains)
def _contains(run: Run, container: Any, value: Any) -> Any:
    is_simple = isinstance(container, (*SEQUENCES, *MAPPINGS)) or isinstance(value, Scalar)
    return containers.contains(run, container, value) if is_simple else NotImplemented


@intrinsic(len)
def _len(run: Run, value: Any) -> Any:
    if method := special_method(run, value, "__len__"):
        return run.call(method)
    if isinstance(value, (*SEQUENCES, *MAPPINGS)):
        return index_value(length_of(state_of(value)))
    if isinstance(value, copies.FrameCopy):
        return len(value.original)
    if isinstance(value, SymbolicFrame):
        return _len(run, value.values)
    if isinstance(value, Transposed):
        return len(value)
    if isinstance(value, Selection):
        return scalar(element_of(count(value, 0)), "python")
    if isinstance(value, Symbolic) and not value.shape:
        run.throw(run.graph.true, TypeError)
    if isinstance(value, Array):
        return value.lengths()[0]
    return value.shape[0] if isinstance(value, Symbolic) else NotImplemented


def _types_of(value: Any) -> list[type]:
    """The types that Python might have for a value."""
    if isinstance(value, Scalar):
        python = type(value.dtype.type(0).item())
        if value.flavour == "either":  # As in max(0, x), one arm may have had an int.
            return [python, value.dtype.type, *[int] * (python is float)]
        return [python if value.flavour == "python" else value.dtype.type]
    if isinstance(value, Record):
        return [type(value.choices[0])]
    if isinstance(value, (Series, SymbolicFrame, copies.FrameCopy, OneShot, Stream, Closure, Bound, Method)):
        raise CompileError(
            "asks for the type of a function, an iterator or a pandas column, which can't be compiled"
        )
    if isinstance(value, Dict):
        return [dict if value.factory is None else collections.defaultdict]
    known = {Array: np.ndarray, Selection: np.ndarray, List: list}
    return [value.cls if isinstance(value, (Instance, Proxy)) else known.get(type(value), type(value))]


def _only(answers: set[Any]) -> Any:
    if len(answers) > 1:
        raise CompileError("asks for the type of a number, which depends on a branch on the parameters")
    return answers.pop()


intrinsic(isinstance)(lambda run, value, kinds: _only({issubclass(kind, kinds) for kind in _types_of(value)}))
intrinsic(type)(lambda run, value: _only(set(_types_of(value))))
