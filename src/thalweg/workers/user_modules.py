"""Which modules are the user's own, and how a worker comes by them."""

import dis
import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import reduce
from types import FunctionType, ModuleType
from typing import Literal

import numpy as np

from thalweg.compiler.source.definitions import nested_code

# Their settings are the same in every process, or are sent in another way.
_NEUTRAL = frozenset((*sys.stdlib_module_names, "__main__", "thalweg", "numpy", "scipy", "pandas"))
# Windows keeps the extension modules of the standard library apart from the rest.
_STANDARD_LIBRARY = (
    os.path.join(sysconfig.get_path("stdlib"), ""),
    os.path.join(sys.base_prefix, "DLLs", ""),
)
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)

# In a worker: the user's modules that were imported for a solve, and how their files were then.
_stamps: dict[str, tuple[int, int] | None] = {}

Kind = Literal["source", "extension", "installed"]


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "-packages" in path


def kind_of(module: object) -> Kind | None:
    """None for a module whose state needs no thought."""
    names = vars(module) if isinstance(module, ModuleType) else {}
    name = names.get("__name__", "")
    path = names.get("__file__") or next(iter(names.get("__path__", ())), None)
    if not isinstance(path, str) or sys.modules.get(name) is not module or name == "__mp_main__":
        return None
    package = name.partition(".")[0]
    if is_installed(path):
        return None if package in _NEUTRAL else "installed"
    if package in _NEUTRAL and package not in sys.stdlib_module_names:
        return None
    return "extension" if path.endswith((".so", ".pyd")) and package not in _NEUTRAL else "source"


def imported_by(function: FunctionType) -> Iterator[ModuleType]:
    """The loaded modules that a function may import as it runs."""
    package = (function.__globals__.get("__package__") or "").split(".")
    for code in nested_code(function.__code__):
        names = []
        if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
            names = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
        if {"import_module", "__import__", "modules"}.intersection(code.co_names):
            names += [constant.lstrip(".") for constant in code.co_consts if isinstance(constant, str)]
        for name in names:
            relative = [".".join([*package[: end + 1], name]).strip(".") for end in range(len(package))]
            for candidate in (name, name.partition(".")[0], *relative):
                if candidate in sys.modules:
                    yield sys.modules[candidate]


def is_plain(value: object, depth: int = 4) -> bool:
    """Whether it is data whose text is the same in every process."""
    if type(value) is dict:
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    return isinstance(value, _PLAIN)


def settings_digest(module: ModuleType) -> bytes:
    """Of the public data in a module and in its classes."""
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    digest = hashlib.sha256()
    for owner in [module, *(cls for cls in classes if cls.__module__ == module.__name__)]:
        for name, value in sorted(vars(owner).items()):
            if name[0] == "_":
                continue
            if type(value) is np.ndarray and not value.dtype.hasobject:
                digest.update(value.tobytes())
            elif is_plain(value):
                digest.update(ascii((name, value)).encode())
    return digest.digest()


def load_module(name: str, path: str | None) -> ModuleType:
    """By its name, or else from the caller's file."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        spec = importlib.util.spec_from_file_location(name, path) if path and os.path.isfile(path) else None
        if spec is None or spec.loader is None:
            raise
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load_class(module: ModuleType, qualified_name: str) -> object:
    try:
        return reduce(getattr, qualified_name.split("."), module)
    except AttributeError:  # The worker imported the module before this class was written.
        return reduce(getattr, qualified_name.split("."), importlib.reload(module))


def _stamp(name: str) -> tuple[int, int] | None:
    try:
        status = os.stat(sys.modules[name].__file__ or "")
    except (KeyError, AttributeError, OSError):
        return None
    return status.st_mtime_ns, status.st_size


def note_imports(names: set[str]) -> None:
    _stamps.update((name, _stamp(name)) for name in names if kind_of(sys.modules.get(name)) == "source")


def was_imported_for_us(name: str) -> bool:
    return name in _stamps


def forget_imports(even_unedited: bool) -> None:
    """Have the user's modules imported anew, if any has been edited. They may hold parts of each other."""
    importlib.invalidate_caches()
    if even_unedited or any(_stamp(name) != stamp for name, stamp in _stamps.items()):
        for name in _stamps:
            sys.modules.pop(name, None)
        _stamps.clear()
