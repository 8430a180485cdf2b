"""The kinds of value whose every change can be seen, and what each is made of. No other kind is watchable."""

import array
import collections
import datetime
import functools
import gc
import io
import mmap
import operator
import re
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.compiler.purity.functions import TRUSTED_PACKAGES, is_library_code, package_of

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # Bits of a class's __flags__.

Parts = Callable[[Any], list[Any]]


class Makeup(NamedTuple):
    parts: Parts | None = None  # None if the value's identity says enough.
    by_value: bool = False  # Whether another object with equal parts will do.
    inside: bool = False  # Whether a library reads the parts, and not the interpreter.


IDENTITY = Makeup()

# They can't change, or each read from them is watched on its own.
_FIXED = (
    *(int, float, complex, str, bytes, type(...), type(NotImplemented), re.Pattern),
    *(type, types.ModuleType, types.CodeType, types.CellType, types.GenericAlias, types.UnionType),
    *(property, staticmethod, classmethod, types.MemberDescriptorType, types.GetSetDescriptorType),
    *(types.MethodDescriptorType, types.ClassMethodDescriptorType, types.WrapperDescriptorType),
    *(type(Makeup.parts), functools._lru_cache_wrapper, operator.itemgetter, operator.attrgetter),
    *(np.dtype, type(np.sum), datetime.tzinfo),
    # Using one is refused, but it may lie beside the data that a cost reads.
    *(type(threading.Lock()), type(threading.RLock()), io.TextIOWrapper, types.GeneratorType),
    mmap.mmap,  # Its bytes are read through an array, which is compared.
)


def _items(base: Any) -> Parts:
    return lambda value: [*base.__iter__(value)]


def _method_parts(method: Any) -> list[Any]:
    return [getattr(method, "__func__", None) or method.__name__, method.__self__]


def _buffer_parts(value: Any) -> list[Any]:
    with memoryview(value) as view:
        return [view.format, view.shape, view.tobytes()]


def _array_parts(value: np.ndarray) -> list[Any]:
    plain = np.ndarray.view(value, np.ndarray)
    if not plain.dtype.hasobject:
        return [plain]
    return [plain.shape, repr(plain.dtype), plain.ravel().tolist()]


def _viewed(view: object) -> list[Any]:
    """The mapping behind a proxy or a view."""
    return gc.get_referents(view)


# By the class, written in C, that gives an object its layout.
_NATIVE: dict[type, Makeup] = {
    **{base: Makeup(_items(base), True) for base in (list, tuple, set, frozenset)},
    **dict.fromkeys(
        (dict, collections.defaultdict), Makeup(lambda d: [*dict.keys(d), *dict.values(d)], True)
    ),
    collections.OrderedDict: Makeup(lambda d: [*collections.OrderedDict.keys(d), *dict.values(d)], True),
    collections.deque: Makeup(lambda queue: [queue.maxlen, *collections.deque.__iter__(queue)], True),
    **dict.fromkeys(
        (types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items())),
        Makeup(_viewed, True, True),
    ),
    **dict.fromkeys((bytearray, memoryview, array.array), Makeup(_buffer_parts, True)),
    **dict.fromkeys(
        (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType), Makeup(_method_parts, True)
    ),
    **dict.fromkeys(
        (datetime.date, datetime.time, datetime.datetime, datetime.timedelta),
        Makeup(lambda moment: [repr(moment)], True),
    ),
    functools.partial: Makeup(lambda partial: [partial.func, partial.args, partial.keywords], True),
    slice: Makeup(lambda part: [part.start, part.stop, part.step], True),
    np.ndarray: Makeup(_array_parts, True),
    np.void: Makeup(lambda row: [np.asarray(row)], True, True),  # A row is a view of its array.
}


def makeup_of(value: Any, inside: bool) -> Makeup | None:
    """None if a change to the value could go unseen. `inside` says that a library is given the value."""
    kind: type = type(value)
    if kind is types.FunctionType:
        return _of_function(value, inside)
    if kind is np.ufunc:  # One that `frompyfunc` made runs Python code, on objects alone.
        return None if set("".join(value.types)) <= set("O->") and value.types else IDENTITY
    if kind is np.vectorize:
        return Makeup(lambda wrapper: [wrapper.pyfunc, wrapper.otypes, wrapper.excluded, wrapper.signature])
    makeup, is_users = _of_class(kind)
    return None if inside and is_users else _of_object(kind, inside) if makeup is _OBJECT else makeup


def _of_function(function: types.FunctionType, inside: bool) -> Makeup | None:
    if is_library_code(function):
        return IDENTITY
    # If a library calls it, nothing records what it reads. SciPy makes some that belong to no module.
    names = function.__globals__.keys()
    is_hidden = inside and not names.isdisjoint(("__name__", *function.__code__.co_names))
    return None if is_hidden else Makeup(_function_parts, True)


def _function_parts(function: types.FunctionType) -> list[Any]:
    parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:  # The variable isn't set yet.
            parts.append(cell)
    return parts


_OBJECT = Makeup(lambda value: _attributes(value), inside=True)


def _of_object(kind: type, inside: bool) -> Makeup:
    """The interpreter reads the user's objects one watched attribute at a time."""
    return _OBJECT if inside or package_of(kind) in TRUSTED_PACKAGES else IDENTITY


@functools.lru_cache(maxsize=512)
def _of_class(kind: type) -> tuple[Makeup | None, bool]:
    """What its objects are made of, and whether using one may run the user's code."""
    package = package_of(kind)
    is_users = package not in TRUSTED_PACKAGES and package not in sys.stdlib_module_names
    base = next(base for base in kind.__mro__ if not _is_written_in_python(base))
    is_decimal = (base.__module__, base.__name__) == ("decimal", "Decimal")  # By name, to spare its import.
    if issubclass(kind, _FIXED) or kind.__name__ == "cython_function_or_method" or is_decimal:
        return IDENTITY, False
    if kind.__module__.startswith("numpy.random"):
        return IDENTITY, False  # SciPy's distributions hold one, but nothing that draws is compiled.
    if is_users and any(package_of(parent) in ("numpy", "scipy", "pandas") for parent in kind.__mro__):
        return None, True
    if package == "pathlib":  # A path caches its parts as it is used.
        return Makeup(lambda path: [str(path)], True), False
    if package == "pandas" and (makeup := _of_pandas(kind)):
        return makeup, False
    if base in (object, types.SimpleNamespace):
        return _OBJECT, is_users
    native = _NATIVE.get(base)
    if native is None or native.parts is None or not (base is not kind or base is functools.partial):
        return native, is_users and kind is not base
    parts = native.parts
    inside = native.inside or package in TRUSTED_PACKAGES
    return Makeup(lambda value: parts(value) + _attributes(value), True, inside), is_users


def _is_written_in_python(kind: type) -> bool:
    has_own_layout = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not has_own_layout


@functools.lru_cache(maxsize=512)
def _slots(kind: type) -> list[types.MemberDescriptorType]:
    members = [member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values()]
    return [member for member in members if isinstance(member, types.MemberDescriptorType)]


def _attributes(value: object) -> list[Any]:
    kind: type = type(value)
    own = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else {}
    parts = [*own, *own.values()]
    for slot in _slots(kind):
        try:
            parts.append(slot.__get__(value))
        except AttributeError:  # It isn't set yet.
            parts.append(slot)
    return parts


def _of_pandas(kind: type) -> Makeup | None:
    pandas = sys.modules["pandas"]
    if issubclass(kind, (pandas.Series, pandas.DataFrame)):
        return Makeup(_table_parts, True, True)
    if issubclass(kind, pandas.Index):
        return Makeup(_index_parts, True, True)
    if issubclass(kind, pandas.api.extensions.ExtensionArray):
        return Makeup(_column_parts, True, True)
    labels = (pandas.Timestamp, pandas.Timedelta, pandas.Period, pandas.Interval)
    if issubclass(kind, (*labels, type(pandas.NA), type(pandas.NaT))):
        return Makeup(lambda label: [repr(label)], True)
    return None


def _column_parts(column: Any) -> list[Any]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return [np.asarray(column)]
    if dtype.name == "category":
        return [dtype.categories, dtype.ordered, np.asarray(getattr(column, "array", column).codes)]
    return [repr(dtype), np.asarray(column), np.asarray(column.isna())]


def _index_parts(index: Any) -> list[Any]:
    if hasattr(index, "levels"):
        return [*index.names, *index.levels, *map(np.asarray, index.codes)]
    return [index.name, getattr(index, "freqstr", None), *_column_parts(index)]


def _table_parts(table: Any) -> list[Any]:
    columns = [column for _, column in table.items()] if table.ndim == 2 else [table]
    internal = type(table)._internal_names_set
    added = {  # As in `frame.limit = 3`. The rest are pandas' own, and its caches of accessors.
        name: value
        for name, value in vars(table).items()
        if name not in internal and name != "_attrs" and not hasattr(type(table), name)
    }
    labels = [table.index, table.columns if table.ndim == 2 else table.name, table.attrs, added]
    return labels + [part for column in columns for part in _column_parts(column)]
