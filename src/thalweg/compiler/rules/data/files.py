"""Files that a cost only reads. Each is read once, while compiling, and watched for a change."""

import csv
import functools
import io
import json
import operator
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.arrays.trace import Mutable, Poison
from thalweg.compiler.cache.files import WatchedFile
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.boundary import Concretion
from thalweg.compiler.interpreter.containers import key_of
from thalweg.compiler.interpreter.control.run import current_run
from thalweg.compiler.interpreter.pandas.copies import FrameCopy
from thalweg.compiler.interpreter.pandas.frames import is_frame
from thalweg.compiler.interpreter.values.objects import Proxy
from thalweg.compiler.purity.functions import name_of

# Those of packages that the cost has imported. Each takes a path or an open file first.
READERS = {
    "numpy": "fromfile genfromtxt load loadtxt",
    "pandas": "read_csv read_excel read_fwf read_json read_parquet read_table",
    "scipy.io": "loadmat",
}
_UNREADABLE = Poison("reads a file again after looping over it, which can't be compiled")


def _watched(path: Any) -> str:
    run, name = current_run(), os.fspath(key_of(current_run(), path))
    # Pipes, devices and the files of /proc give other bytes at each read, and have no size.
    if not run.guards.watch(("is a file", name), lambda: os.path.isfile(name) and os.path.getsize(name) > 0):
        raise FinalError(f"reads {name}, which is missing, empty or not an ordinary file")
    if (real := os.path.realpath(name)) not in run.files or run.files[real].path != name:
        run.files[real] = WatchedFile(name)
        run.guards.watch(("file", name), run.files[real].is_unchanged)
    return name


def _as_own(value: Any) -> Any:
    run = current_run()
    if isinstance(value, np.lib.npyio.NpzFile):
        with value:
            return Archive(dict(value))
    if isinstance(value, (Iterator, np.memmap)):
        raise FinalError("reads a file in parts, or maps it, which can't be compiled")
    return (
        FrameCopy(run.guards.derived(value))
        if is_frame(value)
        else Concretion(run).adopt(run.guards.derived(value))
    )


class Archive(Proxy):
    """An .npz file, which gives a new array at each look."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.cls, self._arrays = np.lib.npyio.NpzFile, arrays

    def passed_to(self, function: Any, *args: Any, **options: Any) -> Any:
        if function is operator.getitem and args[1] in self._arrays:
            return _as_own(self._arrays[args[1]].copy())
        if function is operator.contains:
            return args[1] in self._arrays
        if function is getattr and args[1] == "files":
            return _as_own(list(self._arrays))
        return super().passed_to(function, *args, **options)

    def call_method(self, name: str, *args: Any, **options: Any) -> Any:
        return self if name in ("__enter__", "close") else super().call_method(name)


class Reader(Mutable, Proxy):
    """An open file, or the rows that `csv` makes of one. Its slot holds what has not been read yet."""

    def __init__(self, cls: type, rest: Any, newline: str | None = None) -> None:
        super().__init__()
        self.cls, self._newline = cls, "\n" if newline is None else newline
        self.set(None, rest)

    def used(self, use: Callable[[Any], object]) -> Any:
        """What a function gives for a real stream with the same contents."""
        self.about_to_change()
        rest = self.get()
        stream: Any = (
            io.StringIO(rest, self._newline)
            if isinstance(rest, str)
            else io.BytesIO(rest)
            if isinstance(rest, bytes)
            else iter(rest)
        )
        result = use(stream)
        self.set(None, tuple(stream) if isinstance(rest, tuple) else stream.read())
        return result

    def items(self) -> Any:
        rows = _as_own(self.used(list))
        self.set(None, _UNREADABLE)  # A loop that ends early would leave some of them.
        return rows

    def passed_to(self, function: Any, *args: Any, **options: Any) -> Any:
        if function is next and len(args) == 1:
            return _as_own(self.used(next))
        return super().passed_to(function, *args, **options)

    def call_method(self, name: str, *args: Any, **options: Any) -> Any:
        if name in ("read", "readline", "readlines"):
            return _as_own(self.used(operator.methodcaller(name, *key_of(current_run(), args))))
        return self if name in ("__enter__", "close") else super().call_method(name)


@rule(open, Path.open, mutates=True)
def _open(file: Any, mode: str = "r", **options: Any) -> Reader:
    if set(mode) - set("rbt") or options.keys() - {"encoding", "errors", "newline"}:
        raise FinalError("opens a file for writing, which is a side effect")
    if options.get("newline") not in (None, "", "\n"):
        raise CompileError("opens a file with these line endings, which can't be compiled")
    with open(_watched(file), mode, **options) as stream:
        return Reader(type(stream), stream.read(), options.get("newline"))


def _read(reader: Callable[..., object], source: Any, *args: Any, **options: Any) -> Any:
    args, options = key_of(current_run(), args), key_of(current_run(), options)
    if reader is np.load and (args or options.get("allow_pickle")):
        raise FinalError(f"calls {name_of(reader)} so that it may unpickle, which can't be compiled")
    if isinstance(source, Reader):
        return _as_own(source.used(lambda stream: reader(stream, *args, **options)))
    return _as_own(reader(_watched(source), *args, **options))


def _rows(reader: Callable[..., Any], source: Any, *args: Any, **options: Any) -> Reader:
    if not isinstance(source, Reader):
        raise CompileError("reads rows from something other than a file, which can't be compiled")
    args, options = key_of(current_run(), args), key_of(current_run(), options)
    rows = source.used(lambda stream: tuple(reader(stream, *args, **options)))
    source.set(None, _UNREADABLE)
    return Reader(object, rows)


def register() -> None:
    """Again for each cost, since a package may have been imported meanwhile."""
    for package, names in READERS.items():
        for name in names.split() if package in sys.modules else ():
            reader = getattr(sys.modules[package], name)
            rule(reader, mutates=True)(functools.partial(_read, reader))


rule(json.load, mutates=True)(functools.partial(_read, json.load))
for _method in (Path.read_text, Path.read_bytes):
    rule(_method, mutates=True)(
        functools.partial(_read, lambda name, *a, m=_method, **k: m(Path(name), *a, **k))
    )
for _reader in (csv.reader, csv.DictReader):
    rule(_reader, mutates=True)(functools.partial(_rows, _reader))
