"""Constraints in the forms that users write, checked and reduced to rows."""

import inspect
import math
import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thalweg.problem.choice import Discrete, named_point
from thalweg.problem.conflict import find_conflict
from thalweg.problem.constraints import Constraints, equality_tolerance
from thalweg.problem.variables import Variables

PROBES = 5  # Of a search.
BESIDE = 1e-3  # How far a descent's second probe is from its start, relative to each variable's size.
JACOBIAN_SLACK = 1e-3  # Of the terms of a change. Empirical.

# Repair and polish work on dense matrices.
MAX_VARIABLES = 2000
MAX_ENTRIES = 10**7  # Rows times variables.
MAX_UNPACED_STEPS = (
    5000  # Of one repair, n^2 (n + rows). Empirical: a run of such repairs ends within a second.
)

# False would count as 0, which meets both kinds of dict.
_AS_DICT = ("fiu", "must return real numbers to compare with 0, such as `x[0] - 1` for `x[0] >= 1`.")

Point = np.ndarray | dict[str, float]
Function = Callable[[Point], object]


class Functions(NamedTuple):
    """The user's code for the rows that aren't linear. Each is one function of x."""

    values: Function | None = None
    jacobian: Callable[[Point], np.ndarray] | None = None  # With NaN in the rows that have no `jac`.


class Probes(NamedTuple):
    """The points at which each function is tried, to learn what it returns."""

    points: np.ndarray  # [count, *the shape of x]
    names: tuple[str, ...] | None
    adapt: Callable[[Function], Function] | None = None  # Makes one of the user's functions take arrays.
    discrete: Discrete | None = None


class RowGroup(NamedTuple):
    """The rows of one of the user's constraints."""

    floors: list[float]
    ceilings: list[float]
    values: list[list[float]]  # [probes][rows]
    is_predicate: bool = False
    matrix: np.ndarray | None = None
    function: Function | None = None
    jacobian: Function | None = None


def read_constraints(constraints: object, variables: Variables) -> tuple[Constraints | None, Function | None]:
    """Check the `constraints` of a search. Returns their rows, and one function for the nonlinear ones."""
    if not (named := named_constraints(constraints)):
        return None, None
    _check_size(variables.size, 0)
    probes = Probes(_points_in_box(variables.of(0)), variables.names, discrete=variables.discrete)
    if not (parts := list(_read_parts(named, probes).values())):
        return None, None
    n, count = variables.size, sum(len(part.floors) for part in parts)
    slow_and_linear = not any(part.function for part in parts) and n**2 * (n + count) > MAX_UNPACED_STEPS
    if slow_and_linear:
        parts.append(_nonlinear("constraints", _pace, -np.inf, np.inf, probes))
    rows = _rows_of(parts, variables)
    if slow_and_linear and not variables.own:
        lowest, highest = (rows.floors - rows.tolerances)[:count], (rows.ceilings + rows.tolerances)[:count]
        rows.conflict = find_conflict(rows.matrix, lowest, highest, variables)
    return rows, _joined(tuple(part.function for part in parts if part.function))


def read_local_constraints(
    named: dict[str, object],
    variables: Variables,
    start: np.ndarray,
    adapt: Callable[[Function], Function] | None,
) -> tuple[Constraints | None, Functions]:
    """Likewise for a descent, whose functions are tried only at its start and beside it."""
    _check_size(variables.size, 0)
    probes = Probes(_points_beside(start, variables.of(0)), variables.names, adapt)
    if not (by_name := _read_parts(named, probes)):
        return None, Functions()
    parts = [*by_name.values()]
    values = _joined(tuple(part.function for part in parts if part.function))
    jacobian = _joined_jacobian(by_name, probes) if any(part.jacobian for part in parts) else None
    return _rows_of(parts, variables), Functions(values, jacobian)


def named_constraints(constraints: object) -> dict[str, object]:
    """Each constraint, by what a message should call it."""
    if constraints is None:
        return {}
    if not isinstance(constraints, (list, tuple)) and (
        callable(constraints)
        or isinstance(constraints, Mapping | str)
        or not isinstance(constraints, Iterable)
    ):
        return {"constraints": constraints}
    return {f"constraints[{i}]": constraint for i, constraint in enumerate(constraints)}


def check_arguments(name: str, constraint: Any) -> None:
    """Raises TypeError if the constraint's function needs more arguments than it will be given."""
    if isinstance(constraint, Mapping):
        function, args = constraint.get("fun"), constraint.get("args", ())
    else:
        function, args = getattr(constraint, "fun", constraint), ()
    try:
        signature = inspect.signature(function, follow_wrapped=False)  # type: ignore[arg-type]
        given = signature.bind_partial(None, *args).arguments
    except (TypeError, ValueError):
        return
    missing = [
        p.name
        for p in signature.parameters.values()
        if p.name not in given and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if missing:
        raise TypeError(
            f"{name} needs {', '.join(map(repr, missing))}, but a constraint gets only x and its own"
            " dict's \"args\", never the cost's args or the rows of a batch. For a number that differs by"
            " problem, add a variable and fix it with the bounds (values, values)."
        ) from None


def _read_parts(named: dict[str, object], probes: Probes) -> dict[str, RowGroup]:
    parts, rows = {}, 0
    for name, constraint in named.items():
        try:
            part = _read_one(name, constraint, probes)
        except TypeError:
            check_arguments(name, constraint)  # Only now, as it would slow every small solve.
            raise
        if part.floors:
            parts[name], rows = part, rows + len(part.floors)
    _check_size(probes.points.size // len(probes.points), rows)
    return parts


def _rows_of(parts: list[RowGroup], variables: Variables) -> Constraints:
    matrices = [part.matrix for part in parts if part.matrix is not None]
    floors, ceilings, tolerances, predicate = [], [], [], []
    for part in parts:
        floors += part.floors
        ceilings += part.ceilings
        predicate += [part.is_predicate] * len(part.floors)
        for row, (floor, ceiling) in enumerate(zip(part.floors, part.ceilings, strict=True)):
            if floor == ceiling and not part.is_predicate:
                tolerances.append(equality_tolerance(floor, _typical(part.values, row), variables.dtype))
            else:
                tolerances.append(0.0)
    lows, highs, bools, slack = map(np.array, (floors, ceilings, predicate, tolerances))
    if not matrices:
        return Constraints(
            variables, np.zeros((0, variables.size)), lows, highs, bools, slack, np.arange(len(lows))
        )
    places = np.array([part.matrix is None for part in parts for _ in part.floors]).argsort(kind="stable")
    ordered = lows[places], highs[places], bools[places], slack[places]
    return Constraints(variables, np.concatenate(matrices), *ordered, places.argsort())


def _typical(values: list[list[float]], row: int) -> float:
    sizes = sorted([0 if math.isnan(probe[row]) else abs(probe[row]) for probe in values])
    return sizes[len(sizes) // 2]


def _pace(x: Point) -> float:
    """A row that always holds.

    The engine heeds the clock and Ctrl-C only when it asks for values, and linear rows need none. Without
    this one it would repair a whole population, or spend a whole infeasible run, in one step.
    """
    return 0.0


def _check_size(size: int, rows: int) -> None:
    if size > MAX_VARIABLES:
        raise ValueError(
            f"A problem with constraints can have at most {MAX_VARIABLES:,} variables, not {size:,}."
        )
    if size * rows > MAX_ENTRIES:
        raise ValueError(
            f"{rows:,} constraints on {size:,} variables are too many: their product can be at most"
            f" {MAX_ENTRIES:,}."
        )


def _joined(functions: tuple[Function, ...]) -> Function | None:
    def constraints(x: Point) -> list[Any]:
        return [function(x.copy()) for function in functions]

    return None if not functions else functions[0] if len(functions) == 1 else constraints


def _joined_jacobian(parts: dict[str, RowGroup], probes: Probes) -> Callable[[Point], np.ndarray] | None:
    parts = {name: part for name, part in parts.items() if part.function}
    size = probes.points[0].size
    trusted = {name for name, part in parts.items() if part.jacobian and _jacobian_holds(name, part, probes)}
    if wrong := [name for name, part in parts.items() if part.jacobian and name not in trusted]:
        message = f"The jac of {', '.join(wrong)} is not the derivative of its function, so it is not used."
        warnings.warn(message, RuntimeWarning, stacklevel=6)
    pieces = [
        (name, part.jacobian if name in trusted else None, len(part.floors)) for name, part in parts.items()
    ]
    names = probes.names

    def jacobian(x: Point) -> np.ndarray:
        return np.concatenate(
            [
                _as_jacobian(name, jac(x.copy()), (rows, size), names)
                if jac
                else np.full((rows, size), math.nan)
                for name, jac, rows in pieces
            ]
        )

    return jacobian if trusted else None


def _as_jacobian(name: str, given: Any, shape: tuple[int, int], names: tuple[str, ...] | None) -> np.ndarray:
    if names and isinstance(given, Mapping) and given.keys() == set(names):
        given = np.stack(np.broadcast_arrays(*(given[key] for key in names)), axis=-1)
    given = given.toarray() if hasattr(given, "toarray") else _untensored(given)
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError):
        raise TypeError(f"The jac of {name} must return real numbers, not {reprlib.repr(given)}.") from None
    if array.size != shape[0] * shape[1] or (min(shape) > 1 and array.shape[0] != shape[0]):
        raise ValueError(
            f"The jac of {name} must have the shape {shape}, with a row for each value and a column for each"
            f" variable, but has {array.shape}."
        )
    return array.reshape(shape)


def _jacobian_holds(name: str, part: RowGroup, probes: Probes) -> bool:
    """Whether each row's change between two probes lies near those that its slopes at both foretell.

    A wrong Jacobian would make feasible points seem out of reach, so it is set aside.
    """
    assert part.jacobian is not None
    step, shape = (probes.points[1] - probes.points[0]).ravel(), (len(part.floors), probes.points[0].size)
    ends = [_call(part.jacobian, probes, point) for point in probes.points]
    with np.errstate(all="ignore"):
        terms = np.array([_as_jacobian(name, end, shape, probes.names) for end in ends]) * step
        (first, last), (before, after) = terms.sum(axis=2), np.array(part.values)
        rounding = np.finfo(step.dtype).eps ** 0.5 * (abs(before) + abs(after))
        slack = abs(first - last) + JACOBIAN_SLACK * abs(terms).sum(axis=(0, 2)) + rounding
        return not (abs(after - before - (first + last) / 2) > slack).any()


@lru_cache(8)
def _irregular(count: int) -> np.ndarray:
    """Shares of 1 with no pattern."""
    return np.arange(1, count + 1) ** 2 * 0.6180339887498949 % 1


def _points_in_box(variables: Variables) -> np.ndarray:
    """Points in general position. The middle of a box is often where a formula divides by zero."""
    shares = _irregular(PROBES * len(variables.free)).reshape(PROBES, -1).astype(variables.dtype)
    return variables.points((1 - shares) * variables.low + shares * variables.high)


def _points_beside(start: np.ndarray, variables: Variables) -> np.ndarray:
    """The start, and a point a little way from it towards the farther bounds. They are not to be changed."""
    rows = start.tobytes() + variables.lower.tobytes() + variables.upper.tobytes()
    return _shared_points(rows, start.dtype, start.shape)


@lru_cache(8)  # The solves of a loop mostly have one start.
def _shared_points(rows: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    start, lower, upper = np.frombuffer(rows, dtype).reshape(3, -1)
    x = np.minimum(np.maximum(start, lower), upper)
    above, below = upper - x, x - lower
    step = BESIDE * (1 + _irregular(x.size)) * np.minimum(abs(x) + (x == 0), above + below)
    return np.array([x, x + np.copysign(step, above - below)], dtype).reshape(2, *shape)


def _read_one(name: str, constraint: Any, probes: Probes) -> RowGroup:
    if isinstance(constraint, (dict, Mapping)):
        return _from_dict(name, constraint, probes)
    if hasattr(constraint, "lb") and hasattr(constraint, "ub"):
        if hasattr(constraint, "fun"):
            jac = getattr(constraint, "jac", None)
            return _nonlinear(name, constraint.fun, constraint.lb, constraint.ub, probes, jac)
        points = probes.points.reshape(len(probes.points), -1)
        size = points.shape[1]
        matrix = _matrix(name, constraint.A, size) if hasattr(constraint, "A") else np.eye(size)
        with np.errstate(all="ignore"):
            values = (points @ matrix.T).tolist()
        return RowGroup(*_limits(name, constraint.lb, constraint.ub, len(matrix)), values, matrix=matrix)
    if callable(constraint):
        return _predicate(name, constraint, probes)
    raise TypeError(
        f"{name} must be a LinearConstraint, a NonlinearConstraint, Bounds, or a function that returns a"
        f" bool, not {reprlib.repr(constraint)}."
    )


def _from_dict(name: str, constraint: Mapping[Any, Any], probes: Probes) -> RowGroup:
    """The form that scipy.optimize.minimize takes."""
    kind, args = str(constraint.get("type")).lower(), constraint.get("args", ())
    fun, jac = constraint.get("fun"), constraint.get("jac")
    if kind not in ("eq", "ineq") or not callable(fun):
        raise ValueError(
            f'{name} is a dict, so it needs a "type" of "eq" or "ineq" and a function as "fun", but is'
            f" {reprlib.repr(constraint)}."
        )
    if len(args):
        fun, jac = _with_arguments(fun, args), _with_arguments(jac, args) if callable(jac) else None
    return _nonlinear(name, fun, 0.0, 0.0 if kind == "eq" else math.inf, probes, jac, _AS_DICT)


def _with_arguments(function: Callable[..., object], args: Iterable[object]) -> Function:
    def with_arguments(x: Point) -> object:
        return function(x, *args)

    return with_arguments


def _matrix(name: str, given: ArrayLike, size: int) -> np.ndarray:
    shape = np.shape(given)
    if len(shape) != 2 or shape[1] != size:
        raise ValueError(
            f"{name}.A must have a column for each of the {size} variables, but has the shape {shape}."
        )
    _check_size(size, shape[0])
    matrix = np.array(given.toarray() if hasattr(given, "toarray") else given, float)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name}.A[{row}, {column}] is {matrix[row, column]}, and must be finite.")
    return matrix


def _limits(name: str, lb: ArrayLike, ub: ArrayLike, rows: int) -> tuple[list[float], list[float]]:
    if type(lb) is type(ub) is float and (lb < ub or -math.inf < lb == ub < math.inf):
        return [lb] * rows, [ub] * rows
    try:
        floors, ceilings = (np.asarray(limit, float).ravel().tolist() for limit in (lb, ub))
        if not {len(floors), len(ceilings)} <= {1, rows}:
            raise ValueError
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} has {rows} value{'s' * (rows != 1)}, so lb and ub must each be one number or as many,"
            f" not {reprlib.repr(lb)} and {reprlib.repr(ub)}. They can't differ by problem."
        ) from None
    floors, ceilings = (limits * rows if len(limits) == 1 else limits for limits in (floors, ceilings))
    for row, (floor, ceiling) in enumerate(zip(floors, ceilings, strict=True)):
        if not (floor <= ceiling and floor < math.inf and ceiling > -math.inf):
            raise ValueError(
                f"{name} has lb = {floor} and ub = {ceiling}{f' in row {row}' * (rows > 1)},"
                " and no number lies between them. For no limit, use -np.inf or np.inf."
            )
    return floors, ceilings


def _untensored(value: Any) -> Any:
    return value.detach().cpu() if hasattr(value, "detach") else value


def _flat(value: object, kinds: str) -> list[float]:
    """Raises TypeError unless each number is of one of NumPy's `kinds`."""
    if isinstance(value, float) and "f" in kinds:
        return [float(value)]
    if isinstance(value, (list, tuple)):
        return [number for entry in value for number in _flat(entry, kinds)]
    array = value.ravel() if type(value) is np.ndarray else np.ravel(_untensored(value))
    if array.size and array.dtype.kind not in kinds:
        raise TypeError
    return array.astype(float, copy=False).tolist()  # type: ignore[no-any-return]


def _call(function: Function, probes: Probes, point: np.ndarray) -> object:
    try:
        return function(
            named_point(probes.names, point, probes.discrete or {}) if probes.names else point.copy()
        )
    except BaseException as error:
        # A handler that reads `.result` must work this early too, when there is none yet.
        with suppress(Exception):
            error.result = None  # type: ignore[attr-defined]
        raise


def _probe(name: str, function: Function, probes: Probes, kinds: str, rule: str) -> list[list[float]]:
    """The function's values [probes][rows], each of which must be of one of NumPy's `kinds`."""
    rows = []
    for k in range(len(probes.points)):
        answer = _call(function, probes, probes.points[k])
        try:
            rows.append(_flat(answer, kinds))
        except TypeError:
            hint = " Is a return statement missing?" if answer is None else ""
            raise TypeError(f"{name} returned {reprlib.repr(answer)}, but {rule}{hint}") from None
        if len(rows[-1]) != len(rows[0]):
            raise ValueError(
                f"{name} returned {len(rows[0])} values at one point and {len(rows[-1])} at another."
            )
    return rows


def _nonlinear(
    name: str,
    function: Function,
    lb: ArrayLike,
    ub: ArrayLike,
    probes: Probes,
    jac: object = None,
    returns: tuple[str, str] = ("fiub", "must return real numbers."),
) -> RowGroup:
    if not callable(function):
        raise TypeError(f"{name}.fun must be a function, not {reprlib.repr(function)}.")
    jacobian: Function | None = jac if callable(jac) else None
    if probes.adapt:
        function, jacobian = probes.adapt(function), jacobian and probes.adapt(jacobian)
    values = _probe(name, function, probes, *returns)
    return RowGroup(*_limits(name, lb, ub, len(values[0])), values, function=function, jacobian=jacobian)


def _predicate(name: str, function: Function, probes: Probes) -> RowGroup:
    rule = (
        "a plain function must return a bool, as `lambda x: x[0] <= x[1]` does. To hold a number within"
        " limits, use scipy.optimize.NonlinearConstraint(function, lb, ub)."
    )
    function = probes.adapt(function) if probes.adapt else function
    values = _probe(name, function, probes, "b", rule)
    ones = [1.0] * len(values[0])
    return RowGroup(ones, ones, values, is_predicate=True, function=function)
