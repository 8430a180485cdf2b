"""Python's built-in functions, and the few of the standard library that costs use on containers."""

import contextlib
import copy
import functools
import itertools
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import NUMBERS, element_of, is_known, is_scalar, scalar
from thalweg.compiler.arrays.elements import is_nan
from thalweg.compiler.arrays.labels import Series, is_series
from thalweg.compiler.arrays.reductions import count
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array, Scalar, Selection, Symbolic
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.frontend import containers, tables
from thalweg.compiler.frontend.attributes import get_attribute, set_attribute, special_method
from thalweg.compiler.frontend.boundary import plain
from thalweg.compiler.frontend.calls import INTRINSICS, intrinsic
from thalweg.compiler.frontend.containers import (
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
from thalweg.compiler.frontend.loops import Stream, run_for
from thalweg.compiler.frontend.objects import (
    Bound,
    Closure,
    Dict,
    Frame,
    Instance,
    List,
    Method,
    Record,
    Settings,
)
from thalweg.compiler.frontend.packed import Packed, table
from thalweg.compiler.frontend.structure import Leaf, compose, decompose

INTRINSICS.update({list: containers.new_list, dict: containers.new_dict, setattr: set_attribute})
intrinsic(tuple)(lambda run, items=(): tuple(items_of(run, items)))
intrinsic(functools.partial)(lambda run, function, *args, **keywords: Bound(function, args, keywords))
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
def _getattr(run: Any, owner: Any, name: str, default: Any = MISSING) -> Any:
    found = get_attribute(run, owner, name)
    if found is MISSING and default is MISSING:
        run.last_error = AttributeError(f"there is no attribute {name}")
        run.throw(run.graph.true, AttributeError)
    return run.checked(default if found is MISSING else found)


@intrinsic(operator.getitem)
def _getitem(run: Any, container: Any, key: Any) -> Any:
    if method := special_method(run, container, "__getitem__"):
        return run.call(method, key)
    if isinstance(container, range) and isinstance(key, Scalar):
        container = tuple(container)
    if isinstance(container, (*SEQUENCES, *MAPPINGS)):
        return containers.get_item(run, container, key)
    if isinstance(container, Record) and is_known(plain(key)):
        return table([run.call(operator.getitem, choice, key) for choice in container.choices])(
            container.index
        )
    if isinstance(container, tables.Indexer):
        if isinstance(container.table, Series) or not is_known(plain(key)):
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
def _setitem(run: Any, container: Any, key: Any, value: Any) -> Any:
    if method := special_method(run, container, "__setitem__"):
        return run.call(method, key, value)
    if isinstance(container, (List, list, *MAPPINGS)):
        return containers.set_item(run, container, key, value)
    if not isinstance(container, Symbolic):
        raise FinalError(f"assigns to part of a {type(container).__name__}, which can't be compiled")
    return NotImplemented


@intrinsic(operator.contains)
def _contains(run: Any, container: Any, value: Any) -> Any:
    is_simple = isinstance(container, (*SEQUENCES, *MAPPINGS)) or isinstance(value, Scalar)
    return containers.contains(run, container, value) if is_simple else NotImplemented


@intrinsic(len)
def _len(run: Any, value: Any) -> Any:
    if method := special_method(run, value, "__len__"):
        return run.call(method)
    if isinstance(value, (*SEQUENCES, *MAPPINGS)):
        return index_value(length_of(state_of(value)))
    if isinstance(value, Selection):
        return scalar(element_of(count(value, 0)), "python")
    if isinstance(value, Symbolic) and not value.shape:
        run.throw(run.graph.true, TypeError)
    return value.shape[0] if isinstance(value, Symbolic) else NotImplemented


@intrinsic(range)
def _range(run: Any, *args: Any) -> Any:
    if not any(isinstance(arg, Scalar) for arg in args):
        return NotImplemented
    start, stop = (element_of(end) for end in ((0, *args) if len(args) == 1 else args[:2]))
    step = key_of(run, args[2]) if len(args) == 3 else 1
    if start.type != "int" or stop.type != "int":
        run.throw(run.graph.true, TypeError)
    span = (stop - start if step > 0 else start - stop).apply("maximum", 0)
    length = (span + (abs(step) - 1)).apply("quotient", abs(step))
    return Stream(length.value if length.op == "const" else length, lambda i: index_value(i * step + start))


def _dense(run: Any, iterable: Any) -> Stream:
    stream = stream_of(run, iterable)
    return stream_of(run, containers.new_list(run, stream)) if stream.present else stream


@intrinsic(zip)
def _zip(run: Any, *iterables: Any, strict: bool = False) -> OneShot:
    def make() -> Stream:
        streams = [_dense(run, iterable) for iterable in iterables]
        lengths = [run.graph.convert(stream.length, "int") for stream in streams] or [run.graph.constant(0)]
        shortest = functools.reduce(lambda a, b: a.apply("minimum", b), lengths)
        for length in lengths if strict else ():
            run.defer(length.differs(shortest))
        return Stream(
            shortest.value if shortest.op == "const" else shortest,
            lambda i: tuple([s.item(i) for s in streams]),
        )

    return OneShot(make)


@intrinsic(enumerate)
def _enumerate(run: Any, iterable: Any, start: Any = 0) -> OneShot:
    def make() -> Stream:
        stream = _dense(run, iterable)
        return Stream(
            stream.length, lambda i: (run.call(operator.add, index_value(i), start), stream.item(i))
        )

    return OneShot(make)


@intrinsic(reversed)
def _reversed(run: Any, iterable: Any) -> OneShot:
    stream = _dense(run, iterable)
    return OneShot(lambda: Stream(stream.length, lambda i: stream.item(stream.length - 1 - i)))


@intrinsic(map)
def _map(run: Any, function: Any, *iterables: Any) -> OneShot:
    def make() -> Stream:
        stream = _zip(run, *iterables).consume()
        return Stream(stream.length, lambda i: run.call(function, *stream.item(i)))

    return OneShot(make)


@intrinsic(filter)
def _filter(run: Any, function: Any, iterable: Any) -> OneShot:
    def make() -> Stream:
        stream = _dense(run, iterable)
        return Stream(
            stream.length, stream.item, lambda i: run.truth(run.call(function or bool, stream.item(i)))
        )

    return OneShot(make)


def _listing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of itertools that only arranges the items of its iterables."""

    def arrange(run: Any, *args: Any, **options: Any) -> OneShot:
        lists = [arg if isinstance(arg, (*NUMBERS, type(None))) else items_of(run, arg) for arg in args]
        return _zip_one(run, run.listed(function(*lists, **options)))

    return arrange


def _zip_one(run: Any, items: tuple[Any, ...]) -> OneShot:
    return OneShot(lambda: stream_of(run, items))


for _name in (
    "product",
    "combinations",
    "combinations_with_replacement",
    "permutations",
    "chain",
    "pairwise",
    "islice",
):
    INTRINSICS[getattr(itertools, _name)] = _listing(getattr(itertools, _name))


def fold(run: Any, iterable: Any, combine: Callable[[Any, Any], Any], start: Any = MISSING) -> Any:
    """Combine the items in turn. A generator is folded as it runs, so that nothing is stored."""
    state = Frame(run.frame.function if run.frame else None, None, frozenset())  # type: ignore[arg-type]
    state.set("total", 0 if start is MISSING else start)
    state.set("is_empty", start is MISSING)

    def take(item: Any) -> None:
        total = run.branch(
            run.truth(state.get("is_empty")), lambda: item, lambda: combine(state.get("total"), item)
        )
        state.set("total", run.checked(total))
        state.set("is_empty", False)

    if isinstance(iterable, containers.Generator):
        iterable.feed(take)
    else:
        run_for(run, stream_of(run, iterable), take)
    run.throw(run.truth(state.get("is_empty")), ValueError)
    return state.get("total")


def _as_vector(value: Any) -> Any:
    """The items of an array, or of a long list of NumPy's numbers, for a vectorised reduction; or None."""
    state = state_of(value) if isinstance(value, List) else None
    if isinstance(state, Packed) and isinstance(state.form, Leaf) and state.form.flavour == "numpy":
        value = state.as_rows()
    return value if isinstance(value, (Array, Selection)) and value.ndim and not is_known(value) else None


def _is_data(value: Any) -> bool:
    return not isinstance(value, (OneShot, Stream)) and is_known(plain(value))


@intrinsic(sum)
def _sum(run: Any, iterable: Any, start: Any = 0) -> Any:
    if (vector := _as_vector(iterable)) is not None:
        return run.call(operator.add, start, run.call(np.sum, vector, axis=0))
    if _is_data((iterable, start)) and not isinstance(iterable, (OneShot, Stream)):
        return NotImplemented
    return fold(run, iterable, functools.partial(run.call, operator.add), start)


def _extreme(compare: Any, run: Any, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
    """The first of equals wins, and so does a NaN that comes first. Any other NaN is passed over."""
    items = args[0] if len(args) == 1 else args
    if key is None and _is_data(items):
        return NotImplemented
    if default is not MISSING:
        items = containers.new_list(run, items)
        return run.branch(
            run.truth(items),
            lambda: _extreme(compare, run, OneShot(lambda: stream_of(run, items)), key=key),
            lambda: default,
        )
    if (
        key is None
        and isinstance(vector := _as_vector(items), Array)
        and vector.ndim == 1
        and len(vector) > 4
    ):
        best = np.where(np.isnan(vector), vector[0], vector)
        return best.max() if compare is operator.gt else best.min()

    def better(best: Any, item: Any) -> Any:
        pair = (item, best) if key is None else (run.call(key, item), run.call(key, best))
        return run.branch(run.truth(run.call(compare, *pair)), lambda: item, lambda: best)

    return fold(run, items, better)


INTRINSICS[max] = functools.partial(_extreme, operator.gt)
INTRINSICS[min] = functools.partial(_extreme, operator.lt)


def _quantify(is_any: bool, run: Any, iterable: Any) -> Any:
    if (vector := _as_vector(iterable)) is not None and vector.ndim == 1:
        return scalar(element_of(np.any(vector) if is_any else np.all(vector)), "python")
    if _is_data(iterable):
        return NotImplemented
    end = run.target()

    def check(_: Any, item: Any) -> Any:
        holds = run.truth(item)
        run.branch(holds if is_any else ~holds, lambda: run.jump(end, is_any))
        return not is_any

    return run.until(end, lambda: fold(run, iterable, check, not is_any))


INTRINSICS[any] = functools.partial(_quantify, True)
INTRINSICS[all] = functools.partial(_quantify, False)


@intrinsic(functools.reduce)
def _reduce(run: Any, function: Any, iterable: Any, start: Any = MISSING) -> Any:
    return fold(run, iterable, functools.partial(run.call, function), start)


@intrinsic(sorted)
def _sorted(run: Any, iterable: Any, *, key: Any = None, reverse: bool = False) -> List:
    items = items_of(run, iterable)
    keys = items if key is None else [run.call(key, item) for item in items]
    if is_known(plain(keys)):
        keys = key_of(run, keys)
        return List(tuple(items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)))
    if not all(map(is_scalar, keys)) or len(items) > 16:
        raise CompileError(
            "sorts a long list, or one of tuples, that depends on the parameters; np.sort would compile"
        )
    for value in keys:
        run.defer(is_nan(element_of(value)))  # Where it lands depends on the order of Python's comparisons.
    pairs = list(zip(keys, items, strict=True))
    for left in (
        i for end in range(1, len(pairs)) for i in range(end - 1, -1, -1)
    ):  # Insertion sort is stable.
        a, b = pairs[left : left + 2]
        swap = run.truth(run.call(operator.gt if reverse else operator.lt, b[0], a[0]))
        pairs[left : left + 2] = run.branch(swap, lambda a=a, b=b: (b, a), lambda a=a, b=b: (a, b))
    return List(tuple(item for _, item in pairs))


def _types_of(value: Any) -> list[type]:
    """The types that Python might have for a value."""
    if isinstance(value, Scalar):
        python = type(value.dtype.type(0).item())
        return {"python": [python], "numpy": [value.dtype.type], "either": [python, value.dtype.type]}[
            value.flavour
        ]
    if isinstance(value, Record):
        return [type(value.choices[0])]
    if isinstance(value, (Series, OneShot, Stream, Closure, Bound, Method)):
        raise CompileError(
            "asks for the type of a function, an iterator or a pandas column, which can't be compiled"
        )
    known = {Array: np.ndarray, Selection: np.ndarray, List: list, Dict: dict}
    return [value.cls if isinstance(value, Instance) else known.get(type(value), type(value))]


def _only(answers: set[Any]) -> Any:
    if len(answers) > 1:
        raise CompileError("asks for the type of a number, which depends on a branch on the parameters")
    return answers.pop()


intrinsic(isinstance)(lambda run, value, kinds: _only({issubclass(kind, kinds) for kind in _types_of(value)}))
intrinsic(type)(lambda run, value: _only(set(_types_of(value))))


def _copy(is_deep: bool, run: Any, value: Any) -> Any:
    if isinstance(value, (Array, Selection)):
        return run.call(np.array, value)
    if (parts := decompose(value)) is not None:
        return compose(
            parts[0], [_copy(True, run, run.admit(item)) if is_deep else item for item in parts[1]]
        )
    if isinstance(value, List):
        return containers.new_list(run, value)
    return value if is_scalar(value) or isinstance(value, (str, type(None))) else NotImplemented


INTRINSICS[copy.copy] = functools.partial(_copy, False)
INTRINSICS[copy.deepcopy] = functools.partial(_copy, True)


def strictness(modes: dict[str, str]) -> str:
    """`Trace.strict` for NumPy's error settings."""
    raising = {name for name, mode in modes.items() if mode not in ("ignore", "warn", None)}
    return "underflow" if raising & {"all", "under"} else "overflow" if raising else ""


@intrinsic(np.errstate)
def _errstate(run: Any, **modes: str) -> Settings:
    if modes.get("all") == "ignore" and not strictness(modes):
        return Settings("")
    return Settings(max(strictness(modes), run.strict))


@intrinsic(np.seterr)
def _seterr(run: Any, **modes: str) -> Dict:
    run.strict = max(strictness(modes), run.strict)
    return Dict(dict(np.geterr()))


@intrinsic(warnings.filterwarnings, warnings.simplefilter)
def _filter_warnings(run: Any, action: str, *args: Any, **options: Any) -> None:
    run.strict = max(run.strict, "overflow" if action == "error" else "")


@intrinsic(warnings.catch_warnings)
def _catch_warnings(run: Any, *, action: str | None = None, category: Any = None) -> Settings:
    return Settings(max(run.strict, "overflow" if action == "error" else ""))


intrinsic(contextlib.nullcontext)(lambda run: Settings(run.strict))
