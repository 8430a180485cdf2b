"""The variables of a search, each real, integer, log-scaled or fixed, and the coordinates it works in."""

import copy
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from thalweg.problem.bounds import Box, box, hull, label, refuse, span
from thalweg.problem.choice import Choice, Discrete, place_of

# Coordinates stay this far under the largest number, so that no sum of differences overflows.
HEADROOM = 32
# The decades below its larger bound over which each warp spreads a coordinate. Tuned on `honesty`.
WARP_DECADES = (8, 4, 12)


@dataclass(eq=False, repr=False)
class Variables:
    """Arrays named in the singular have an entry for each variable.

    Where the problems of a batch have their `own` bounds, `lower` and `upper` hold them all.
    """

    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    log: np.ndarray
    names: tuple[str, ...] | None = None
    own: Box | None = None  # Each [problems, size].
    # By the index of each `Choice`, its values. The variable itself is an integer: the place of one of them.
    choices: dict[int, tuple[object, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.dtype, self.size = self.lower.dtype, len(self.lower)
        is_free = self.lower < self.upper if self.own is None else np.less(*self.own).any(axis=0)
        varies = np.flatnonzero(is_free)
        self.all_fixed = len(varies) == 0
        # The rest have an entry for each coordinate, as in engine/c/global/space.h.
        self.free = free = np.zeros(1, int) if self.all_fixed else varies
        self.integers, self.logs = self.integer[free], self.log[free]
        lower, upper = self.lower[free], self.upper[free]
        huge = np.maximum(-lower, upper) > np.finfo(self.dtype).max / HEADROOM
        self.scale = np.where(huge & ~self.logs, HEADROOM, 1).astype(self.dtype)
        self._find_ends()
        self.mapped = len(free) < self.size or bool((self.integers | self.logs | huge).any())

    @property
    def discrete(self) -> Discrete:
        return {k: self.choices.get(k) for k in np.flatnonzero(self.integer).tolist()} if self.names else {}

    def _find_ends(self) -> None:
        # Half a unit beyond each end gives every integer the same share of the range.
        margin = np.where(self.integers, 0.5, 0).astype(self.dtype)
        self.low = self._encode(self.lower[..., self.free] - margin)
        self.high = self._encode(self.upper[..., self.free] + margin)

    def of(self, problems: int | np.ndarray) -> "Variables":
        """In the same coordinates, with these problems' own bounds. Those gain the axes of `problems`."""
        if self.own is None:
            return self
        chosen = copy.copy(self)
        chosen.lower, chosen.upper, chosen.own = self.own[0][problems], self.own[1][problems], None
        chosen._find_ends()
        return chosen

    @classmethod
    def within(
        cls, ends: Box | None, size: int, dtype: np.dtype, names: tuple[str, ...] | None = None
    ) -> "Variables":
        """Real variables, whose open ends hold them only to finite values."""
        largest, no = np.full(size, np.finfo(dtype).max / HEADROOM, dtype), np.zeros(size, bool)
        shared, own = hull(
            (-largest, largest)
            if ends is None
            else (ends[0].clip(-largest, largest), ends[1].clip(-largest, largest))
        )
        return cls(*shared, no, no, names, own)

    def _encode(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self.logs, np.log(values), values / self.scale)

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The coordinates [..., free] of points [..., size]."""
        return np.clip(self._encode(points[..., self.free].astype(self.dtype)), self.low, self.high)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`."""
        points = np.broadcast_to(self.lower, (*rows.shape[:-1], self.size)).copy()
        with np.errstate(all="ignore"):
            values = np.where(self.logs, np.exp(rows), rows * self.scale)
        points[..., self.free] = np.where(self.integers, np.rint(values) + 0, values)
        return np.clip(points, self.lower, self.upper)

    @property
    def warps(self) -> np.ndarray:
        """[..., warp, 3, free]: each knee, and asinh(coordinate / knee) at both ends, as in the engine."""
        low, high = self.low[..., None, :], self.high[..., None, :]
        with np.errstate(all="ignore"):
            knees = np.maximum(abs(low), abs(high)) * np.power(0.1, WARP_DECADES, dtype=self.dtype)[:, None]
            knees = np.maximum(knees, np.where(self.integers, 1, np.finfo(self.dtype).tiny))
            first, last = np.arcsinh(low / knees), np.arcsinh(high / knees)
            knees *= ~self.logs & (last - first > 2)  # Within a decade it would change little.
        return np.stack([knees, first, last], axis=-2).astype(self.dtype)

    def unwarped(self, rows: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """The plain coordinates of rows [problems, members, free], given each problem's warp or 0."""
        if not warps.any():
            return rows
        tables = np.broadcast_to(self.warps, (len(rows), 1, len(WARP_DECADES), 3, len(self.free)))
        knee, first, last = np.moveaxis(tables[np.arange(len(rows)), :, warps - 1], 2, 0)
        with np.errstate(all="ignore"):
            plain = knee * np.sinh(first + (rows - self.low) / (self.high - self.low) * (last - first))
        return np.where((warps > 0)[:, None, None] & (knee > 0), plain, rows)

    def middle(self) -> np.ndarray:
        """A point that is typical of the box, or of the first problem's."""
        first = self.of(0)
        with np.errstate(all="ignore"):
            return first.points(first.low / 2 + first.high / 2)

    def starts(self, x0: object, problems: int | None = None) -> np.ndarray:
        """`x0` as checked points [count, size], or [problems, count, size] if each problem has its own."""
        points, ends = self.table(x0, problems), self.own or (self.lower, self.upper)
        slack = self.integer  # Their bounds were rounded inwards too.
        with np.errstate(all="ignore"):
            # An end that float32 can't hold was rounded inwards, and a start on it must still be accepted.
            lower, upper = np.nextafter(ends[0], -np.inf) - slack, np.nextafter(ends[1], np.inf) + slack
        # Member by member, so that a shared population is never repeated for every problem.
        members = np.moveaxis(points, -2, 0)
        for member, point in enumerate(members if self.own else [points]):
            inside = (point >= lower) & (point <= upper) & np.isfinite(point)
            if not inside.all():
                *place, index = np.argwhere(~inside)[0].tolist()
                value = float(np.broadcast_to(point, inside.shape)[*place, index])
                whose = f" of member {member if self.own else place[-1]}" * (len(members) > 1)
                whose += f" of problem {place[0]}" * (points.ndim == 3)
                bounds = span(ends, (place[0], index) if self.own else (index,), self.names)
                raise ValueError(f"x0{label([index], self.names)}{whose} = {value!r} is outside {bounds}.")
        return np.clip(points, self.lower, self.upper)

    def _numbers(self, option: str, point: Mapping[str, object]) -> list[Any]:
        """A named point's values in order, with its place for the value of a `Choice`."""
        assert self.names is not None
        values = _in_order(option, point, self.names)
        for index, choices in self.choices.items():
            values[index] = place_of(f"{option}[{self.names[index]!r}]", values[index], choices)
        return values

    def table(self, x0: Any, problems: int | None = None, option: str = "x0") -> np.ndarray:
        """One point or several, in any form that users write, as numbers. Bounds aren't checked."""
        form = f"{option} must be a point of {self.size} numbers, or have one such point in each row"
        if problems:
            form += f", or have the shape ({problems}, members, {self.size}) to give each problem its own"
        by_name = None
        if self.names and hasattr(x0, "columns") and hasattr(x0, "to_dict"):  # A data frame of pandas.
            x0 = x0.to_dict("records")
        if self.names and isinstance(x0, list | tuple) and all(hasattr(row, "keys") for row in x0):
            x0 = [self._numbers(option, row) for row in x0]
        elif self.names and hasattr(x0, "keys"):
            by_name = self._numbers(option, x0)
        try:
            if by_name and problems and 2 in map(np.ndim, by_name):
                x0 = np.stack(np.broadcast_arrays(*by_name), axis=-1)
            elif by_name:
                x0 = list(zip(*map(np.ravel, by_name), strict=False))
            points = np.atleast_2d(np.asarray(x0))
        except ValueError:
            raise ValueError(f"{form}, but its rows differ in length.") from None
        if points.dtype.kind not in "biuf":
            raise ValueError(f"{form}, but it holds something other than real numbers.")
        if points.shape[:-2] not in ((), (problems,)) or points.shape[-1] != self.size or not points.size:
            raise ValueError(f"{form}, but has the shape {np.shape(x0)}.")
        return points.astype(float)


def _in_order(option: str, values: Any, names: tuple[str, ...]) -> list[Any]:
    if odd := set(values.keys()) ^ set(names):
        raise ValueError(
            f"{option} must have the same names as bounds, but differs in {sorted(map(str, odd))}."
        )
    return [values[name] for name in names]


def read_variables(
    bounds: object, integrality: object, dtype: np.dtype, problems: int | None = None
) -> Variables:
    """Check the `bounds` and `integrality` of a search, or of a batch of so many."""
    names = None
    if isinstance(bounds, Mapping):
        names, bounds = tuple(bounds), list(bounds.values())
        if not all(isinstance(name, str) for name in names):
            raise ValueError(f"The names in bounds must be strings, not {names!r}.")
    bounds, choices = _split_choices(bounds, names)
    pairs, logs = _split_scales(bounds)
    lower, upper = box(pairs, dtype, None, names, problems)
    size, check = lower.shape[-1], partial(refuse, (lower, upper), names)
    integer, log = _integers(integrality, size, names), np.zeros(size, bool)
    log[logs] = integer[list(choices)] = True
    check(np.isinf(lower) | np.isinf(upper), "is not finite, and a search needs a box; minimize does not")
    if logs:
        check(log & (lower <= 0), "is on a log scale, so both ends must be above 0")
    if integrality is not None:
        check(integer & (np.ceil(lower) > upper), "holds no integer, though integrality asks for one")
        lower, upper = np.where(integer, np.ceil(lower) + 0, lower), np.where(integer, np.floor(upper), upper)
    shared, own = hull((lower, upper))
    return Variables(*shared, integer, log, names, own, choices)


def _split_choices(
    bounds: object, names: tuple[str, ...] | None
) -> tuple[object, dict[int, tuple[object, ...]]]:
    """The bounds with a range of places for each `Choice`, and the values of those by their index."""
    if not isinstance(bounds, list | tuple):
        return bounds, {}
    choices = {index: row.values for index, row in enumerate(bounds) if isinstance(row, Choice)}
    for name, row in zip(names or (), bounds, strict=False):
        if isinstance(row, list | tuple | set | range) and _lists_values(list(row)):
            raise ValueError(
                f"bounds[{name!r}] = {reprlib.repr(row)} is not a pair of numbers."
                " To try each of several values, give thalweg.Choice(*values)."
            )
    if choices and names is None:
        raise ValueError(
            'A Choice needs named variables: give bounds as a dict, such as {"material": Choice(...)}.'
        )
    return [(0, len(choices[k]) - 1) if k in choices else row for k, row in enumerate(bounds)], choices


def _lists_values(row: list[object]) -> bool:
    is_scaled = len(row) == 3 and isinstance(row[2], str)
    return any(isinstance(end, str) for end in row[:2]) or (len(row) != 2 and not is_scaled)


def _split_scales(bounds: object) -> tuple[object, list[int]]:
    """The bounds as plain pairs, and the places of those marked "log"."""
    if not isinstance(bounds, list | tuple):
        return bounds, []
    pairs, logs = list(bounds), []
    for index, row in enumerate(pairs):
        if isinstance(row, list | tuple) and len(row) == 3 and isinstance(row[2], str):
            if row[2] != "log":
                raise ValueError(f'The third entry of a pair of bounds can only be "log", not {row[2]!r}.')
            pairs[index] = row[:2]
            logs.append(index)
    return pairs, logs


def _integers(integrality: object, size: int, names: tuple[str, ...] | None) -> np.ndarray:
    if integrality is None:
        return np.zeros(size, bool)
    if names and isinstance(integrality, Mapping):
        integrality = _in_order("integrality", {**dict.fromkeys(names, False), **integrality}, names)
    elif (
        names and isinstance(integrality, list | tuple | set) and all(isinstance(n, str) for n in integrality)
    ):
        return _integers(dict.fromkeys(integrality, True), size, names)
    flags = np.asarray(integrality, object)
    if flags.shape not in ((), (1,), (size,)) or not all(flag in (0, 1) for flag in flags.flat):
        raise ValueError(
            f"integrality must be True or False for each of the {size} variables, not {integrality!r}."
        )
    return np.broadcast_to(flags.astype(bool), size).copy()
