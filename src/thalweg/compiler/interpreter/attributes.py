"""Reading and setting attributes, without running any of the user's code for real."""

import functools
import inspect
import math
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from thalweg.compiler.arrays.labels import Series, is_table
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array, Symbolic
from thalweg.compiler.cache.changes import Place
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.boundary import ATOMS, Concretion
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.pandas.copies import FrameCopy
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame
from thalweg.compiler.interpreter.pandas.tables import (
    INDEXERS,
    INTERPRETED_METHODS,
    OWN_TABLES,
    Indexer,
    attribute_of,
    attribute_of_frame,
)
from thalweg.compiler.interpreter.values.objects import (
    Attributes,
    Bound,
    Closure,
    Dict,
    Instance,
    List,
    Method,
    Record,
)
from thalweg.compiler.interpreter.values.packed import frozen, table
from thalweg.compiler.interpreter.values.structure import link
from thalweg.compiler.purity.effects import is_familiar
from thalweg.compiler.purity.functions import is_library_code, is_trusted, package_of

_ARRAY_PROPERTIES = {
    "shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
}


def get_attribute(run: Run, owner: Any, name: str) -> Any:
    """The attribute, or MISSING."""
    if name in INDEXERS and isinstance(owner, OWN_TABLES):
        return Indexer(owner, name)
    if name in INDEXERS and is_table(owner):
        if not isinstance(owner, Series):
            Concretion(run).watch(owner)
        return Indexer(owner, name)
    if isinstance(owner, SymbolicFrame):
        return attribute_of_frame(run, owner, name)
    if isinstance(owner, FrameCopy) or (name in INTERPRETED_METHODS and is_table(owner)):
        return attribute_of(run, owner, name)
    if isinstance(owner, Symbolic):
        return _of_symbolic(run, owner, name)
    if isinstance(owner, (List, Dict)) or type(owner) in (list, dict):
        is_list = isinstance(owner, (List, list))
        return Method(owner, name) if hasattr(list if is_list else dict, name) else MISSING
    if isinstance(owner, Record):
        if name not in owner.columns:
            values = [get_attribute(run, choice, name) for choice in owner.choices[:1]]
            if isinstance(_class_attribute(run, type(owner.choices[0]), name), (FunctionType, property)):
                return _through_class(run, owner, type(owner.choices[0]), name, MISSING)
            owner.columns[name] = table([*values, *(get_attribute(run, c, name) for c in owner.choices[1:])])
        return owner.columns[name](owner.index)
    if isinstance(owner, Instance):
        if name == "__dict__":
            return Attributes(owner)
        own = run.read(owner, name)
        return (
            run.admit(own)
            if own is not MISSING and name in owner.slots
            else _through_class(run, owner, owner.cls, name, MISSING)
        )
    if isinstance(owner, Super):
        return owner.attribute(run, name)
    if isinstance(owner, (Closure, Bound)) and name[0] != "_" and name not in ("func", "args", "keywords"):
        if owner.attributes is None:
            return get_attribute(run, owner.function, name)
        return run.admit(run.read(owner.attributes, name))
    if _is_the_interpreters(type(owner)):
        raise CompileError(
            f"reads the attribute {name} of a function or an iterator, which can't be compiled"
        )
    return _of_real_object(run, owner, name)


def _is_the_interpreters(cls: type) -> bool:
    """The named tuples that rules return are read as the user's own would be."""
    return cls.__module__.startswith("thalweg.compiler.") and not issubclass(cls, tuple)


def _of_symbolic(run: Run, owner: Symbolic, name: str) -> Any:
    if isinstance(owner, Series) and name in ("values", "index"):
        return getattr(owner, name)
    if name == "dtype":
        return owner.dtype
    if name in ("shape", "size") and isinstance(owner, Array):
        return owner.lengths() if name == "shape" else math.prod(owner.lengths())
    if name == "ndim":
        return owner.ndim
    if name == "flat":
        flat = run.call(np.ravel, owner)
        link(flat, owner)  # It is a view even where `ravel` must copy.
        return flat
    if name in _ARRAY_PROPERTIES:
        return run.call(_ARRAY_PROPERTIES[name], owner)
    if isinstance(owner, Series):
        return Method(owner, name)
    is_python = getattr(owner, "__dict__", {}).get("flavour") == "python"
    kind = (
        float if is_python else np.float64 if owner.ndim == 0 and not isinstance(owner, Array) else np.ndarray
    )
    if hasattr(kind, name) and not callable(getattr(kind, name)):
        raise CompileError(f"reads the attribute {name} of an array, which can't be compiled")
    return Method(owner, name) if hasattr(kind, name) else MISSING


def _of_real_object(run: Run, owner: Any, name: str) -> Any:
    if is_trusted(owner) and not isinstance(owner, (type, ModuleType, FunctionType)):
        Concretion(run).watch(owner)
        return run.admit(run.guards.derived(getattr(owner, name, MISSING)))
    key = ("attribute", id(owner), name)
    is_plain = not isinstance(owner, (*ATOMS, type))
    if is_plain and (held := run.load(Place.of_attribute(owner, name))) is not MISSING:
        return run.admit(held)
    if isinstance(owner, type):
        is_librarys = package_of(owner) in ("numpy", "scipy", "pandas") or name[:2] == "__"
        if not is_librarys and (found := _class_attribute(run, owner, name)) is not MISSING:
            return _bind(run, found, None, owner)
    elif isinstance(owner, (*ATOMS, SimpleNamespace)):  # Such as an enum's member.
        found = _class_attribute(run, type(owner), name)
        if isinstance(found, property) and not is_library_code(found.fget):
            return _bind(run, found, owner, type(owner))
    if isinstance(owner, (*ATOMS, type, ModuleType, SimpleNamespace, FunctionType)):
        return run.admit(run.guards.watch(key, lambda: getattr(owner, name, MISSING)))
    if type(owner).__getattribute__ not in (
        object.__getattribute__,
        tuple.__getattribute__,
        dict.__getattribute__,
    ):
        raise CompileError(f"uses a {type(owner).__name__}, whose __getattribute__ can't be compiled")
    if name == "__dict__":
        return run.admit(run.guards.watch(key, lambda: getattr(owner, name, MISSING)))
    own = run.guards.watch(key, lambda: _own_attribute(owner, name))
    return _through_class(run, owner, type(owner), name, own)


def _own_attribute(owner: Any, name: str) -> Any:
    slot = inspect.getattr_static(type(owner), name, None)
    if isinstance(slot, MemberDescriptorType) or type(slot).__name__ == "_tuplegetter":
        try:
            return slot.__get__(owner)  # type: ignore[union-attr]
        except AttributeError:
            return MISSING
    try:
        return object.__getattribute__(owner, "__dict__").get(name, MISSING)
    except AttributeError:
        return MISSING


def _class_attribute(run: Run, cls: type, name: str, after: type | None = None) -> Any:
    def look_up() -> Any:
        bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
        return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)

    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if (held := run.load(Place(base, name))) is not MISSING:
            return held
        if name in vars(base):
            break
    return run.guards.watch(("class", id(cls), name, after), look_up)


def special_method(run: Run, owner: Any, name: str) -> Any:
    """The user's own definition of an operator for an object, bound to it; or None."""
    cls = owner.cls if isinstance(owner, Instance) else type(owner)
    if _is_the_interpreters(cls) or (is_trusted(owner) and not isinstance(owner, Instance)):
        return None
    found = _class_attribute(run, cls, name)
    return Bound(found, (owner,), {}) if isinstance(found, FunctionType) else None


def _through_class(run: Run, owner: Any, cls: type, name: str, own: Any) -> Any:
    found = _class_attribute(run, cls, name)
    if own is not MISSING and not isinstance(found, property):
        return run.admit(own)
    if name == "__class__":
        return cls
    if found is MISSING or isinstance(found, MemberDescriptorType):
        fallback = special_method(run, owner, "__getattr__")
        return run.call(fallback, name) if fallback else MISSING
    return _bind(run, found, owner, cls)


def _bind(run: Run, found: Any, owner: Any, cls: type) -> Any:
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, ClassMethodDescriptorType):
        return getattr(cls, found.__name__)
    if isinstance(found, classmethod):
        return Bound(found.__func__, (cls,), {})
    if owner is None or not hasattr(type(found), "__get__"):
        return run.admit(found)
    if isinstance(found, property):
        return run.call(found.fget, owner)
    if isinstance(found, functools.cached_property):
        value = run.call(found.func, owner)
        if not isinstance(owner, Instance):
            return frozen(value)  # Python keeps it for later calls.
        owner.set(found.attrname, value)
        return value
    if isinstance(found, FunctionType) or hasattr(found, "__wrapped__"):
        return Bound(found, (owner,), {})
    if isinstance(owner, (dict, list)):
        return Method(owner, found.__name__)
    if found is object.__init__:
        return MethodType(lambda _: None, owner)
    raise CompileError(
        f"uses an attribute of {cls.__name__} that is a {type(found).__name__}, which can't be compiled"
    )


class Super:
    """The result of super()."""

    def __init__(self, after: type, owner: Any) -> None:
        self.after, self.owner = after, owner

    def attribute(self, run: Run, name: str) -> Any:
        cls = self.owner.cls if isinstance(self.owner, Instance) else type(self.owner)
        found = _class_attribute(run, cls, name, self.after)
        return found if found is MISSING else _bind(run, found, self.owner, cls)


def set_attribute(run: Run, owner: Any, name: str, value: Any) -> None:
    cls = owner.cls if isinstance(owner, Instance) else type(owner)
    found = _class_attribute(run, cls, name)
    run.is_direct_call = run.frame.is_direct
    if isinstance(found, property):
        run.call(found.fset, owner, value)
    elif custom := special_method(run, owner, "__setattr__"):
        run.call(custom, name, value)
    elif isinstance(owner, Instance):
        owner.about_to_change()
        owner.set(name, value)
    elif isinstance(owner, (Closure, Bound)) and owner.attributes is not None and name[0] != "_":
        owner.attributes.about_to_change()
        owner.attributes.set(name, value)
    elif isinstance(owner, Record):  # Not final, as the loop over them can be unrolled.
        raise CompileError(f"sets the attribute {name} of many objects, which is a side effect")
    elif _holds_attributes(owner, found):
        run.store(Place.of_attribute(owner, name), value)
    else:
        raise FinalError(f"sets the attribute {name} of a {cls.__name__}, which is a side effect")
    run.is_direct_call = False


def _holds_attributes(owner: object, in_class: object) -> bool:
    """Whether setting an attribute does no more than keep it, for the interpreter alone to read."""
    cls = type(owner)
    if isinstance(owner, (type, ModuleType, FunctionType)):
        home = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
        return in_class is MISSING and not is_familiar(home.partition(".")[0])
    if isinstance(in_class, MemberDescriptorType):
        return not is_familiar(package_of(cls))
    is_users = cls.__name__.endswith("Namespace") or not is_familiar(package_of(cls))
    return (
        is_users
        and bool(cls.__dictoffset__)
        and not (_is_the_interpreters(cls) or hasattr(in_class, "__set__"))
    )
