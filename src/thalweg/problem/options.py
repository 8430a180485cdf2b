"""The options that search and minimize share, and the checks that any option may need."""

import math
import numbers
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from thalweg.problem.arguments import Function, Seed, Switch, Workers
from thalweg.problem.hints import method_hint

Choice = TypeVar("Choice")

MAX_WORKERS = 1024
_CHOICE_TYPES = (str, int, np.bool_)
_REALS = np.dtype(np.float64), np.dtype(np.float32)
_DEVICE = re.compile(r"auto|cpu|(opencl|cuda)(:[0-9]+)?")


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """An option that counts something. 1e4 is fine; 1.5 and True are not."""
    is_real = (
        isinstance(value, (int, numbers.Real)) and type(value) is not bool
    )  # The first is quicker to test.
    number = cast(float, value) if is_real else math.nan
    if not (least <= number <= most and number != math.inf and number == int(number)):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")
    return int(number)


def limit(name: str, value: object) -> int | None:
    """A limit on a count: None for none given. Infinity stands for one that is never reached."""
    if value is None:
        return None
    return 2**62 if isinstance(value, float) and value == math.inf else whole_number(name, value)


def real_number(name: str, value: object, least: float = -math.inf) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= least:
        allowed = "" if least == -math.inf else f" of at least {least:g}"
        raise ValueError(f"{name} must be a number{allowed}, not {value!r}.")
    return float(value)


def choice(name: str, value: object, choices: Collection[Choice]) -> Choice:
    for option in choices if isinstance(value, _CHOICE_TYPES) else ():
        if value == option:
            return option
    hint = f" {method_hint(value, choices)}" if name == "method" else ""
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; not {value!r}.{hint}")


def function(name: str, value: object) -> Function:
    if not callable(value):
        raise ValueError(f"{name} must be a function, not {value!r}.")
    return value


def real_dtype(value: DTypeLike | None) -> np.dtype:
    """float32 or float64, which is what None means."""
    try:
        if (dtype := np.dtype(value)) in _REALS:
            return dtype
    except TypeError:
        pass
    raise ValueError(f'dtype must be "float32" or "float64", not {value!r}.')


def draw_seed() -> int:
    """For a solve that was given none."""
    return int.from_bytes(os.urandom(4))


def read_seed(seed: Seed) -> int | None:
    """A whole number, or one drawn from the caller's generator."""
    if seed is not None and hasattr(seed, "bytes"):
        return int.from_bytes(seed.bytes(4))
    return None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


def extra_arguments(args: object) -> tuple[Any, ...]:
    """As in SciPy's minimize, anything but a tuple is one argument."""
    return args if isinstance(args, tuple) else (args,)


def batch_columns(batch: object) -> tuple[np.ndarray, ...]:
    """The arrays of `batch`, with one row for each problem; none for None."""
    if batch is None:
        return ()
    if not isinstance(batch, tuple) or not batch:
        raise ValueError("batch must be a tuple of arrays, each with one row per problem: batch=(data,).")
    try:
        columns = tuple(np.asarray(column) for column in batch)
    except ValueError as error:
        raise ValueError(f"The rows of each array in batch must have one shape: {error}") from None
    lengths = [len(column) if column.ndim else 0 for column in columns]
    if min(lengths) == 0 or len(set(lengths)) > 1:
        raise ValueError(f"The arrays in batch need the same number of rows, at least 1, but have {lengths}.")
    return columns


@dataclass(eq=False, repr=False)
class RunOptions:
    """How to run a solve, as the user spelt it. Making one checks it."""

    problems: int | None = None  # The size of a batch; None for a single problem.
    max_evaluations: int | None = None
    max_seconds: float | None = None
    compile: Switch = "auto"
    device: str = "auto"
    workers: Workers = None
    callback: Callable[[Any], Any] | None = None
    progress: Switch = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    team_size: int = 0  # Calibration sets this, to time a device with each size of work-group.

    def __post_init__(self) -> None:
        self.max_evaluations = limit("max_evaluations", self.max_evaluations)
        if self.max_seconds is not None:
            self.max_seconds = real_number("max_seconds", self.max_seconds, 0)
        self.compile = choice("compile", self.compile, ("auto", True, False))
        self.progress = choice("progress", self.progress, ("auto", True, False))
        if self.callback is not None:
            function("callback", self.callback)
        if not (isinstance(self.device, str) and _DEVICE.fullmatch(self.device)):
            raise ValueError(
                f'device must be "auto", "cpu", "opencl", "cuda", "opencl:N" or "cuda:N",'
                f" not {self.device!r}."
            )
        if self.workers is not None and not hasattr(self.workers, "submit"):
            if not isinstance(self.workers, numbers.Real):
                raise ValueError(
                    f"workers must be a count, an Executor or a Dask Client, not {self.workers!r}."
                )
            self.workers = whole_number("workers", self.workers, 1, MAX_WORKERS)
        if self.checkpoint is not None and not isinstance(self.checkpoint, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path, not {self.checkpoint!r}.")

    @property
    def wants_device(self) -> bool:
        return self.device not in ("auto", "cpu")

    @property
    def must_compile(self) -> bool:
        return self.compile is True or self.wants_device
