"""The parameters of a fit: their names, starts and bounds, as users write them."""

import inspect
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thalweg.problem.arguments import HasEnds, Pair

Starts = ArrayLike | Sequence[ArrayLike | None] | Mapping[str, ArrayLike | None] | None
Bounds = Sequence[Pair | None] | Mapping[str, Pair | None] | np.ndarray | HasEnds | None
Shape = tuple[int, ...]
Entries = dict[str, Any] | list[Any] | None  # What was written for each parameter.

_PLAIN = {float, int, np.float64}
_PAIRS = "bounds must have a (low, high) pair for each parameter, in a list or in a dict by name"


class Parameters(NamedTuple):
    """The first fields of a `FitProblem`."""

    names: tuple[str, ...]
    starts: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    log: tuple[int, ...]


class Signature(NamedTuple):
    names: tuple[str, ...] = ()
    defaults: Mapping[str, float] = {}
    rest: str | None = None  # The name in *p.


def signature_of(model: Callable[..., object]) -> Signature:
    """The positional parameters after x, up to the first whose default is not a number."""
    if type(model) is FunctionType and not (model.__defaults__ or model.__dict__):
        code = model.__code__  # inspect.signature would take a tenth of a small fit's time.
        if code.co_argcount > 1 and not code.co_flags & inspect.CO_VARARGS:
            return Signature(code.co_varnames[1 : code.co_argcount])
    if isinstance(model, np.vectorize):
        return signature_of(model.pyfunc)
    try:
        given = list(inspect.signature(model).parameters.values())
    except ValueError:
        return Signature(rest="p")
    names: list[str] = []
    defaults: dict[str, float] = {}
    for parameter in given if given and given[0].kind == given[0].VAR_POSITIONAL else given[1:]:
        if parameter.kind == parameter.VAR_POSITIONAL:
            return Signature(tuple(names), defaults, parameter.name)
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            break
        if (default := parameter.default) is not parameter.empty:
            if isinstance(default, bool) or not isinstance(default, int | float | np.integer | np.floating):
                break
            defaults[parameter.name] = float(default)
        names.append(parameter.name)
    if not names:
        raise ValueError("The model has no parameter to fit: write it as model(x, a, b, ...).")
    return Signature(tuple(names), defaults)


def read_parameters(
    signature: Signature, option: str, starts: Starts, bounds: Bounds, shape: Shape | None, rows: int = 0
) -> Parameters:
    """Check the starts, whose argument is called `option`, and the bounds, for a batch of this shape.

    With None it isn't yet known, but may be (rows,), and the arrays are those of the first problem.
    """
    if plain := _plain_parameters(signature, starts, bounds):
        return plain
    if is_named(starts) and any(hasattr(entry, "vary") for entry in dict(starts).values()):  # type: ignore[arg-type]
        starts, bounds = _from_lmfit(option, starts, bounds)
    guesses = _start_entries(option, starts, (rows,) if shape is None else shape)
    pairs = None if bounds is None else _bound_entries(bounds)
    names = _names(signature, option, guesses, pairs)
    guesses = _in_order(option, guesses, names)
    start = _table(option, names, guesses, math.nan, shape)
    # In a batch NaN is no guess, so that the maps of an earlier fit can serve.
    is_given = shape == () and [guess is not None for guess in guesses]
    _refuse(np.isinf(start) | (np.isnan(start) & is_given), names, option, "is not finite", start)
    lower, upper, log = (*_open_box(len(names)), ()) if pairs is None else _box(names, pairs, shape)
    if pairs is not None:
        start = np.where(lower == upper, lower, start)
        outside = (start < lower) | (start > upper)
        _refuse(outside, names, option, "is outside its bounds, ({}, {})", start, lower, upper)
    if signature.defaults:
        defaults = np.array([signature.defaults.get(name, math.nan) for name in names])
        start = np.where(np.isnan(start) & (lower <= defaults) & (defaults <= upper), defaults, start)
    return Parameters(names, start, lower, upper, log)


def _from_lmfit(option: str, given: Any, bounds: Bounds) -> tuple[Starts, Bounds]:
    """lmfit's `Parameters`, which would otherwise pass for a dict of bare numbers."""
    if tied := [name for name, parameter in given.items() if parameter.expr]:
        raise ValueError(f"{option}[{tied[0]!r}] has an expr. Leave it out, and compute it in your function.")
    if bounds is not None:
        raise ValueError(
            f"{option} holds lmfit's parameters, which have bounds of their own. Leave out bounds."
        )
    starts = {name: p.value if math.isfinite(p.value) else None for name, p in given.items()}
    return starts, {name: (p.min, p.max) if p.vary else (p.value, p.value) for name, p in given.items()}


def _plain_parameters(signature: Signature, starts: Any, bounds: Any) -> Parameters | None:
    """The usual case in a loop of small fits, at a fraction of the price: good lists of plain numbers."""
    starts = starts.tolist() if type(starts) is np.ndarray and starts.ndim == 1 else starts
    if not (type(starts) in (list, tuple) and starts and _PLAIN.issuperset(map(type, starts))):
        return None
    names = signature.names or _numbered(signature, len(starts))
    if len(starts) != len(names) or not math.isfinite(sum(map(float, starts))):
        return None
    if bounds is None:
        return Parameters(names, np.array([starts], float), *_open_box(len(names)), ())
    if type(bounds) is not list or len(bounds) != len(names):
        return None
    for start, pair in zip(starts, bounds, strict=True):
        if not (type(pair) is tuple and len(pair) == 2 and {*map(type, pair)} <= _PLAIN):
            return None
        if not pair[0] <= start <= pair[1]:
            return None
    table = np.array([starts, *zip(*bounds, strict=True)], float)
    return Parameters(names, table[:1], table[1:2], table[2:], ())


@lru_cache(16)
def _open_box(size: int) -> tuple[np.ndarray, np.ndarray]:
    box = np.full((2, size), [[-math.inf], [math.inf]])
    box.flags.writeable = False
    return box[:1], box[1:]


def _numbered(signature: Signature, count: int) -> tuple[str, ...]:
    return signature.names + tuple([f"{signature.rest}[{i}]" for i in range(count - len(signature.names))])


def is_named(value: object) -> bool:
    """Whether this is a dict by name, or like one, as a row of a data frame is."""
    return hasattr(value, "keys") and all(isinstance(key, str) for key in value.keys())  # noqa: SIM118


def _start_entries(option: str, starts: Any, shape: Shape) -> Entries:
    if starts is None:
        return None
    if isinstance(starts, list | tuple):
        # Lists in a list are rows of a table. Arrays are maps, unless only rows would fit the batch.
        if not (starts and hasattr(starts[0], "__len__")):
            return list(starts)
        has_rows = (len(starts),) == shape != np.shape(starts[0]) and np.ndim(starts[0]) == 1
        if not (has_rows or all(isinstance(row, list | tuple) for row in starts)):
            return list(starts)
    elif is_named(starts):
        return dict(starts)
    table = np.atleast_1d(_numbers(option, starts))
    return table.tolist() if table.ndim == 1 else list(np.moveaxis(table, -1, 0))


def _bound_entries(bounds: Any) -> Entries:
    if is_named(bounds):
        return dict(bounds)
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.stack(np.broadcast_arrays(np.atleast_1d(bounds.lb), bounds.ub), axis=-1)
    if isinstance(bounds, np.ndarray) and bounds.ndim > 2:
        return list(np.moveaxis(bounds, (-2, -1), (0, 1)))
    if isinstance(bounds, str | Mapping) or not np.iterable(bounds):
        raise ValueError(f"{_PAIRS}, not {reprlib.repr(bounds)}.")
    pairs = list(bounds)
    if len(pairs) == 2:
        if not any(map(np.iterable, pairs)) and any(end is not None for end in pairs):
            return [pairs]
        # With two parameters, curve_fit's form would otherwise be misread in silence.
        is_like_scipy = type(bounds) is tuple and any(isinstance(end, list | np.ndarray) for end in pairs)
        if is_like_scipy or not all(map(_is_pair, pairs)):
            raise ValueError(f"{_PAIRS}. For SciPy's (lows, highs), write list(zip(lows, highs)).")
    return pairs


def _is_pair(pair: Any) -> bool:
    if isinstance(pair, str) or not np.iterable(pair):
        return pair is None
    ends = list(pair)
    return len(ends) == 2 or (len(ends) == 3 and isinstance(ends[2], str) and ends[2] == "log")


def _names(signature: Signature, option: str, guesses: Entries, pairs: Entries) -> tuple[str, ...]:
    names, defaults, rest = signature
    if rest is None and not defaults:
        return names
    # A single pair of bounds serves every parameter, so it gives the count only if nothing else does.
    counted = [e for e in (guesses, pairs) if isinstance(e, list) and (e is guesses or len(e) != 1)]
    if rest is None:  # As in curve_fit, those past the end of a list keep their defaults.
        return names[: max(len(counted[0]), len(names) - len(defaults), 1)] if counted else names
    keys = [key for entries in (guesses, pairs) if isinstance(entries, dict) for key in entries]
    if counted:
        numbered = _numbered(signature, len(counted[0]))
        has_every_key = len(keys) == len(numbered) and not set(keys) & set(numbered)
        names = tuple(keys) if has_every_key else numbered
    elif keys:
        if isinstance(guesses, dict) and isinstance(pairs, dict):
            _refuse_near_misses(option, guesses, pairs)
        names = tuple(dict.fromkeys((*names, *keys)))
    elif pairs and not names:
        names = _numbered(signature, 1)
    else:
        names = ()
    if not names:
        raise ValueError(
            f"Nothing says how many parameters there are: give {option} or bounds. With no guess for"
            f" any of three, that is {option}=[None] * 3."
        )
    return names


def _refuse_near_misses(option: str, guesses: dict[str, Any], pairs: dict[str, Any]) -> None:
    """With no signature to go by, a misspelt name would become one more parameter."""
    unbounded = [name for name in guesses if name not in pairs]
    for name in pairs:
        close = [] if name in guesses else get_close_matches(name, unbounded, 1, 0.8)
        if close and name.rstrip("0123456789") != close[0].rstrip("0123456789"):
            raise ValueError(
                f"bounds has {name!r} and {option} has {close[0]!r}. If they are two parameters,"
                f" add {name!r}: None to {option}."
            )


def _in_order(option: str, entries: Entries, names: tuple[str, ...]) -> list[Any]:
    if entries is None:
        return [None] * len(names)
    if isinstance(entries, list):
        if len(entries) != len(names):
            hint = "To leave some out, use a dict by name."
            if len(names) == 1:
                hint = f"To get them all in one, write the model as model(x, *{names[0]})."
            raise ValueError(
                f"{option} has {len(entries)} entries, but there are {len(names)} parameters:"
                f" {reprlib.repr(names)}. {hint}"
            )
        return entries
    for name in entries:
        if name not in names:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
            raise ValueError(f"{option} has {name!r}, but the parameters are {names!r}.{hint}")
    return [entries.get(name) for name in names]


def _numbers(label: str, value: Any) -> np.ndarray:
    try:
        if (array := np.asarray(value)).dtype.kind in "biufO":
            return array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{label} must be real numbers, not {reprlib.repr(value)}.")


def _table(
    option: str, names: tuple[str, ...], entries: list[Any], blank: float, shape: Shape | None
) -> np.ndarray:
    """[problems or 1, n], from a number, a map or None for each parameter."""
    entries = [blank if entry is None else entry for entry in entries]
    if {*map(type, entries)} <= _PLAIN:
        return np.array([entries], float)
    maps = [_numbers(f"{option}[{name!r}]", entry) for name, entry in zip(names, entries, strict=True)]
    if shape is None or all(values.size == 1 for values in maps):
        return np.array([[values.flat[0] if values.size else blank for values in maps]])
    table = np.empty((*shape, len(names)))
    for i, values in enumerate(maps):
        try:
            table[..., i] = np.broadcast_to(values, shape)
        except ValueError:
            wanted = f"one number, or one for each problem in the shape {shape}" if shape else "one number"
            raise ValueError(
                f"{option}[{names[i]!r}] must be {wanted}, but has the shape {values.shape}."
            ) from None
    return table.reshape(-1, len(names))


def _box(
    names: tuple[str, ...], entries: dict[str, Any] | list[Any], shape: Shape | None
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    if isinstance(entries, list) and len(entries) == 1:
        entries = entries * len(names)
    pairs = [(None, None) if pair is None else pair for pair in _in_order("bounds", entries, names)]
    for name, pair in zip(names, pairs, strict=True):
        if not _is_pair(pair):
            raise ValueError(
                f'bounds[{name!r}] must be (low, high) or (low, high, "log"), not {reprlib.repr(pair)}.'
                " Equal ends fix a parameter."
            )
    lower = _table("bounds", names, [pair[0] for pair in pairs], -math.inf, shape)
    upper = _table("bounds", names, [pair[1] for pair in pairs], math.inf, shape)
    if len(lower) != len(upper):
        lower, upper = np.broadcast_arrays(lower, upper)
    empty = ~(lower <= upper) | (lower == math.inf) | (upper == -math.inf)
    _refuse(empty, names, "bounds", "to {} holds no number; an open end is None", lower, upper)
    log = tuple(i for i, pair in enumerate(pairs) if len(pair) == 3)
    if log:
        wrong = np.isin(range(len(names)), log) & ((lower <= 0) | (upper == math.inf))
        fault = "to {} is on a log scale, so both ends must be finite and above 0"
        _refuse(wrong, names, "bounds", fault, lower, upper)
    return lower, upper, log


def _refuse(wrong: np.ndarray, names: tuple[str, ...], option: str, fault: str, *tables: np.ndarray) -> None:
    """The first table's entry is shown as the value, and those of the rest fill in `fault`."""
    if np.count_nonzero(wrong):
        row, i = np.argwhere(wrong)[0]
        value, *rest = (float(table[row % len(table), i]) for table in tables)
        problem = f" in problem {row}" if len(wrong) > 1 else ""
        raise ValueError(f"{option}[{names[i]!r}] = {value} {fault.format(*rest)}{problem}.")
