"""What a call means: a rule, a real call on data, or a function to interpret. Anything else is refused."""

import abc
import dataclasses
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, cast

import numpy as np

from thalweg.compiler.arrays.labels import is_series, is_table
from thalweg.compiler.arrays.operations.operators import UFUNCS
from thalweg.compiler.arrays.rules import METHODS, Rule, find_rule
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array, Symbolic, Transposed
from thalweg.compiler.cache.numbers import DEFAULTS, place_in
from thalweg.compiler.cache.prologue import RecordedCall
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter import containers
from thalweg.compiler.interpreter.attributes import special_method
from thalweg.compiler.interpreter.boundary import Concretion, NotConcrete, plain
from thalweg.compiler.interpreter.choices import by_cases
from thalweg.compiler.interpreter.container_methods import DICT_METHODS, LIST_METHODS
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.pandas import copies, frames, tables
from thalweg.compiler.interpreter.transposed import call_transposed
from thalweg.compiler.interpreter.values.objects import (
    Bound,
    Closure,
    Dict,
    Instance,
    List,
    Method,
    OneOf,
    OrNone,
    Proxy,
)
from thalweg.compiler.interpreter.values.packed import frozen
from thalweg.compiler.purity.functions import (
    TRUSTED_PACKAGES,
    is_library_code,
    is_pure,
    is_trusted,
    name_of,
    package_of,
)
from thalweg.compiler.purity.libraries import has_effects, is_seeded
from thalweg.compiler.source.definitions import definition

# What the interpreter does itself. Each takes the run first, and may return NotImplemented.
INTRINSICS: dict[Any, Callable[..., Any]] = {}


# They only move items.
_NAMED_TUPLE_METHODS = ("namedtuple.<locals>._replace", "namedtuple.<locals>._asdict")
_UNDER_ERRSTATE = (
    "errstate.__call__.<locals>.inner"  # What np.errstate makes of a function that it decorates.
)


def intrinsic(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(meaning: Callable[..., Any]) -> Callable[..., Any]:
        INTRINSICS.update(dict.fromkeys(functions, meaning))
        return meaning

    return register


def call(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, Closure):
        return run.enter(function, args, kwargs)
    kinds = list(map(type, args))
    if OrNone in kinds and not _is_interpreted(function):
        args = tuple(map(run.present, args))
        kinds = list(map(type, args))
    if type(function) is OneOf:
        return by_cases(run, function, lambda option: call(run, option, args, kwargs))
    if OneOf in kinds and not _is_interpreted(function) and not _takes_choices(function, args[0]):
        at = kinds.index(OneOf)
        return by_cases(
            run, args[at], lambda o: call(run, function, (*args[:at], o, *args[at + 1 :]), kwargs)
        )
    if isinstance(function, Method):
        run.is_tail_call = run.is_direct_call = False
        return _call_method(run, function.receiver, function.name, args, kwargs)
    if isinstance(function, Bound):
        return call(run, function.function, (*function.args, *args), function.keywords | kwargs)
    if isinstance(function, functools.partial):
        keywords = {name: run.admit(value) for name, value in function.keywords.items()}
        return call(run, function.func, (*map(run.admit, function.args), *args), keywords | kwargs)
    if isinstance(function, FunctionType) and function.__code__.co_qualname == _UNDER_ERRSTATE:
        cells = inspect.getclosurevars(function).nonlocals
        modes = {
            name: getattr(cells["self"], "_" + name) for name in ("all", "divide", "over", "under", "invalid")
        }
        return call(run, _with_errstate, (cells["func"], Dict(modes), args, Dict(kwargs)), {})
    if isinstance(function, np.vectorize):
        return call(run, np.vectorize.__call__, (function, *args), kwargs)
    if not isinstance(function, type) and (method := special_method(run, function, "__call__")):
        return call(run, method, args, kwargs)
    if not _is_interpreted(getattr(function, "__func__", function)):
        run.is_tail_call, run.is_direct_call = False, run.is_direct_call and _is_users_class(function)
        proxy = next((arg for arg in args if isinstance(arg, Proxy) and not _is_users_class(function)), None)
        if proxy is not None and (result := proxy.passed_to(function, *args, **kwargs)) is not NotImplemented:
            return result
    meaning = INTRINSICS.get(function) if isinstance(function, Hashable) else None
    if meaning is not None and (result := meaning(run, *args, **kwargs)) is not NotImplemented:
        return result
    return call_real(run, function, args, kwargs)


def _with_errstate(function: Any, modes: Any, args: Any, kwargs: Any) -> Any:
    """Interpreted."""
    with np.errstate(**modes):
        return function(*args, **kwargs)


def _takes_choices(function: Any, first: Any) -> bool:
    if isinstance(function, Method):
        return function.name in ("append", "get")
    is_subscript = (
        function is operator.getitem or function is operator.setitem or function is operator.contains
    )
    return is_subscript and isinstance(first, containers.MAPPINGS)


def _is_interpreted(function: Any) -> bool:
    return isinstance(function, Bound) or (
        isinstance(function, FunctionType) and not is_library_code(function)
    )


def call_real(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """RecordedCall something that is neither the interpreter's own nor an intrinsic."""
    rule = find_rule(function)
    run.array_calls += function is not operator.getitem and any(type(arg) is Array for arg in args)
    if isinstance(function, FunctionType) and function.__code__.co_qualname in _NAMED_TUPLE_METHODS:
        return Concretion(run).adopt(function(*args, **kwargs))
    inner = function.__func__ if isinstance(function, MethodType) else function
    if isinstance(function, FunctionType) and function.__code__.co_qualname == "namedtuple.<locals>._make":
        return call(run, args[0], tuple(containers.items_of(run, args[1])), {})
    if rule is None and isinstance(inner, FunctionType) and not is_library_code(inner):
        receiver = (function.__self__,) if inner is not function else ()
        return run.enter(closure_of(run, inner), (*receiver, *args), kwargs)
    if Transposed in map(type, args) and not _is_users_class(function):
        return call_transposed(run, function, args, kwargs, _is_elementwise(function, len(args)))
    if not (rule and rule.mutates) and kwargs.get("out") is None:
        result = call_on_data(run, function, args, kwargs)
        if result is not MISSING:
            return result
    if function is getattr(sys.modules.get("pandas"), "Series", MISSING):
        return tables.new_series(run, *args, **kwargs)
    if function is getattr(sys.modules.get("pandas"), "DataFrame", MISSING):
        return copies.new_table(run, *args, **kwargs)
    args = tuple(arg.whole(run) if type(arg) is copies.FrameCopy else arg for arg in args)
    if any(type(arg) is frames.SymbolicFrame or frames.is_frame(arg) for arg in args):
        if function in (np.array, np.asarray) and getattr(args[0], "columns", None) is not None:
            return run.call(np.array, args[0].values, *args[1:], **kwargs)
        if function is operator.matmul and any(type(arg) is frames.SymbolicFrame for arg in args):
            return frames.product(run, *args)
        if not kwargs and _is_elementwise(function, len(args)):
            return frames.elementwise(run, function, *args)
        if (
            type(args[0]) is frames.SymbolicFrame
            and function in (np.sum, np.mean)
            and ("axis" in kwargs or args[0].columns is None)
        ):
            return frames.call_method(run, args[0], function.__name__, **kwargs)
    receiver, method = _unbound(function)
    if rule is None and not (
        _is_users_class(function) and package_of(function) not in sys.stdlib_module_names
    ):
        run.load_rules(function, method)
        rule = find_rule(function)
        is_librarys = is_trusted(receiver) or package_of(receiver) in TRUSTED_PACKAGES
        # A method of a frozen distribution, of a spline, or of a class.
        if rule is None and is_librarys and (rule := find_rule(method)):
            Concretion(run).watch(receiver)
            args = (receiver, *args)
    if rule is not None:
        return apply_rule(run, rule, function, args, kwargs)
    if _is_users_class(function):
        return _construct(run, function, args, kwargs)
    if isinstance(function, functools._lru_cache_wrapper):
        return frozen(call(run, function.__wrapped__, args, kwargs))  # Python keeps it for later calls.
    raise _refusal(function)


def _is_elementwise(function: Any, operands: int) -> bool:
    if isinstance(function, np.ufunc):
        return (function.nin, function.nout, function.signature) == (operands, 1, None)
    return isinstance(function, Hashable) and function in UFUNCS


def _unbound(function: Any) -> tuple[Any, Any]:
    """The object that a call is on, and the function of its class that the call runs."""
    if isinstance(function, MethodType):
        return function.__self__, function.__func__
    return function, type(function).__call__


def _is_users_class(function: Any) -> bool:
    is_ordinary = type(function) in (type, abc.ABCMeta) and package_of(function) not in TRUSTED_PACKAGES
    return is_ordinary and not issubclass(function, BaseException)


def _refusal(function: Any) -> CompileError:
    name = name_of(function)
    if "random" in name.split(".")[:-1] or name.endswith(".rvs"):
        return FinalError(f"calls {name}, which draws random numbers")
    if name.startswith(("time.", "datetime.")):
        return FinalError(f"calls {name}, which reads the clock")
    if function is print or name.startswith(("logging.", "Logger.", "warnings.warn")):
        return FinalError(f"calls {name}, which is a side effect")
    if is_pure(function):
        return CompileError(f"calls {name} on values that vary, which can't be compiled")
    return FinalError(f"calls {name}, which can't be compiled")


def closure_of(run: Run, function: FunctionType) -> Closure:
    run.guards.watch_function(function)
    node = definition(function.__code__, function.__globals__)
    defaults = run.admit_at(place_in(function, DEFAULTS), function.__defaults__ or ())
    return Closure(node, function, None, defaults, function.__kwdefaults__ or {})


def call_on_data(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of the real call, or MISSING if it must not be made."""
    concretion = Concretion(run)
    try:
        real_args, real_kwargs = concretion.convert(args), concretion.convert(kwargs) if kwargs else kwargs
    except NotConcrete:
        return MISSING
    if not (is_pure(function) or is_seeded(function, real_kwargs)) or has_effects(
        function, real_args, real_kwargs
    ):
        return MISSING
    if not isinstance(function, (type, np.ufunc)):
        concretion.watch(getattr(function, "__self__", None if inspect.isroutine(function) else function))
    errors: Any = "raise" if run.strict else "ignore"
    try:
        with np.errstate(all=errors):
            result = run.guards.derived(function(*real_args, **real_kwargs))
    except FloatingPointError:
        concretion.inspect()
        raise CompileError(
            "meets a floating-point error in its data, where NumPy may be set to raise"
        ) from None
    except Exception as error:
        concretion.inspect()
        if "read-only" in str(error):
            return MISSING
        run.last_error = error
        run.throw(run.graph.true, type(error))
    if isinstance(result, Iterator):
        concretion.inspect()
        return containers.OneShot(
            functools.partial(containers.stream_of, run, concretion.adopt(run.listed(result)))
        )
    adopted = concretion.adopt(result)
    run.prologue.record(
        RecordedCall(function, real_args, real_kwargs, errors, concretion.inputs, result, concretion.outputs)
    )
    return adopted


def apply_rule(run: Run, rule: Rule, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    plain_args, plain_kwargs = plain(args), plain(kwargs) if kwargs else kwargs
    try:
        if rule.interpreted:
            return run.enter(closure_of(run, rule.function), *_as_own(run, plain_args, plain_kwargs))  # type: ignore[arg-type]
        return Concretion(run).adopt(rule.function(*plain_args, **plain_kwargs))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        problem = str(error).rpartition("() ")[2].rstrip(".")
        subject = (
            "does arithmetic or indexing"
            if package_of(function) == "_operator"
            else f"calls {name_of(function)}"
        )
        raise CompileError(f"{subject} in a way that fails or can't be compiled ({problem})") from error


def _as_own(run: Run, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """To the interpreter a real list is the caller's, and can't hold symbolic values."""
    adopt = Concretion(run).adopt
    return adopt(args), {name: adopt(value) for name, value in kwargs.items()}


def _call_method(run: Run, receiver: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(receiver, Proxy):
        return receiver.call_method(name, *args, **kwargs)
    if isinstance(receiver, copies.FrameCopy):
        return tables.call_copy_method(run, receiver, name, *args, **kwargs)
    if isinstance(receiver, frames.SymbolicFrame):
        return tables.call_frame_method(run, receiver, name, *args, **kwargs)
    if is_table(receiver):
        if not isinstance(receiver, Symbolic):
            result = call_on_data(run, getattr(receiver, name), args, kwargs)
            if result is not MISSING:
                return copies.FrameCopy(result) if name == "copy" and not is_series(result) else result
        return tables.call_method(run, receiver, name, *args, **kwargs)
    if isinstance(receiver, Symbolic):
        if isinstance(receiver, Array) and is_pure(real := getattr(np.ndarray, name)):
            result = call_on_data(run, real, (receiver, *args), kwargs)
            if result is not MISSING:
                return result
        if name == "tolist":
            return _to_list(run, receiver)
        if name not in METHODS:
            run.load_rules(name)
        if name not in METHODS:
            raise CompileError(f"calls the method {name} of an array that varies, which can't be compiled")
        return call(run, METHODS[name], (receiver, *args), kwargs)
    is_list = isinstance(receiver, (List, list))
    method = (LIST_METHODS if is_list else DICT_METHODS).get(name)
    if method is None:
        return call_real(run, getattr(list if is_list else dict, name), (receiver, *args), kwargs)
    return method(run, receiver, *args, **kwargs)


def _to_list(run: Run, value: Any) -> Any:
    if not value.ndim:
        return value.item()
    result = List()
    containers.run_for(
        run, containers.stream_of(run, value), lambda row: containers.append(run, result, _to_list(run, row))
    )
    return result


def _construct(run: Run, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if cls is SimpleNamespace:
        return Instance(cls, kwargs)
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and cls.__new__.__globals__.get("_tuple_new"):  # type: ignore[attr-defined]
        run.guards.watch_function(cast(FunctionType, cls.__new__))  # It holds the defaults.
        return cls.__new__(cls, *args, **kwargs)
    if cls.__new__ is not object.__new__ or hasattr(cls, "__del__"):  # type: ignore[comparison-overlap]
        raise _refusal(cls)
    instance = Instance(cls, {})
    initialise = special_method(run, instance, "__init__")
    if (
        dataclasses.is_dataclass(cls)
        and initialise
        and initialise.function.__code__.co_filename.startswith("<string")
    ):
        _fill_dataclass(
            run, instance, inspect.signature(initialise.function).bind(instance, *args, **kwargs).arguments
        )
    elif initialise and is_library_code(initialise.function):
        raise _refusal(cls)
    elif initialise:
        call(run, initialise, args, kwargs)
    return instance


def _fill_dataclass(run: Run, instance: Instance, given: dict[str, Any]) -> None:
    """What the generated __init__ does, which has no source."""
    fields = dataclasses.fields(instance.cls)
    for field in fields:
        if field.name in given or field.default is not dataclasses.MISSING:
            default = run.guards.watch(field, functools.partial(getattr, field, "default"))
            instance.set(field.name, given.get(field.name, run.admit(default)))
        elif field.default_factory is not dataclasses.MISSING:
            instance.set(field.name, run.call(field.default_factory))
    if finish := special_method(run, instance, "__post_init__"):
        run.call(finish, *[value for name, value in list(given.items())[1:] if name not in instance.slots])
