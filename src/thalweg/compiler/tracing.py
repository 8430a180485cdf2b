"""From a cost and the shapes of its arguments to a graph."""

import math
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from thalweg.compiler import rules
from thalweg.compiler.arrays.building import as_array, is_scalar
from thalweg.compiler.arrays.contents import Stored
from thalweg.compiler.arrays.dtypes import int_limits
from thalweg.compiler.arrays.elements import DTYPES, Memory, cast, dtype_kind
from thalweg.compiler.arrays.elementwise import map_elements, unsigned
from thalweg.compiler.arrays.trace import ACTIVE, FixedLengths
from thalweg.compiler.arrays.values import Array, Scalar, Symbolic
from thalweg.compiler.cache.changes import Changes
from thalweg.compiler.cache.entries import Entry
from thalweg.compiler.cache.files import WatchedFile
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.boundary import plain
from thalweg.compiler.interpreter.control.flow import Unreachable
from thalweg.compiler.interpreter.effects.script import Script
from thalweg.compiler.interpreter.interpreter import Interpreter
from thalweg.compiler.interpreter.values.objects import Dict, Proxy
from thalweg.compiler.interpreter.values.outside import MadeAnew, Restart
from thalweg.compiler.ir.analysis import differentiable_operands, influenced
from thalweg.compiler.ir.graph import Graph, Region
from thalweg.compiler.ir.nodes import Buffer, Node
from thalweg.compiler.ir.schedule import schedule
from thalweg.compiler.limits import MAX_FIXED_WORK
from thalweg.compiler.rules.python.errors import strictness

# Rolling a loop makes symbolic what it computes, and later code may need that to be known. If the rolled
# loops were no longer than this, a refusal is followed by a second try with all of them unrolled.
MAX_TRIPS_TO_UNROLL = 300
MAX_DATA_TRIPS_TO_UNROLL = 10_000


class CostSignature(NamedTuple):
    """What a program depends on, besides the cost and what that reads."""

    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    rows: tuple[tuple[tuple[int, ...], np.dtype], ...]  # The shape and type of a row of each batch array.
    dtype: np.dtype
    vector: bool


@dataclass(repr=False)
class Traced:
    graph: Graph
    point: Buffer
    output: Buffer
    raised: Node
    tolerance: float = 0.0
    script: Script | None = None
    changes: Changes = field(default_factory=Changes)
    files: tuple[WatchedFile, ...] = ()
    open_loops: frozenset[tuple[str, int]] = frozenset()
    long_loops: frozenset[tuple[str, int]] = frozenset()


_ALL_IGNORED = dict.fromkeys(np.geterr(), "ignore")


def error_settings() -> str:
    """`Trace.strict`, for the caller's settings of NumPy's errors and of warnings."""
    modes: Any = np.geterr()
    if modes == _ALL_IGNORED:
        return ""
    for action, message, category, _, _ in warnings.filters:
        if not message and issubclass(RuntimeWarning, category):
            if action == "error":
                modes = {name: "raise" if mode == "warn" else mode for name, mode in modes.items()}
            break
    return strictness(modes)


def trace(fun: Any, args: tuple[Any, ...], signature: CostSignature, others: Changes) -> Entry[Any]:
    """The outcome is a `Traced` or a `CompileError`. `others` are another function's changes."""
    run, refusal = _rolled_or_not(fun, args, signature, others, FixedLengths.NONE)
    entry = refusal
    while type(entry.outcome) is CompileError and run.varying_lengths:
        run, entry = _rolled_or_not(fun, args, signature, others, min(run.varying_lengths))
    return entry if isinstance(entry.outcome, Traced) else refusal


def _rolled_or_not(
    fun: Any, args: tuple[Any, ...], signature: CostSignature, others: Changes, lengths: FixedLengths
) -> tuple[Interpreter, Entry[Any]]:
    run, entry = _settled(fun, args, signature, others, lengths, unrolls_all=False)
    limit = MAX_DATA_TRIPS_TO_UNROLL if run.rolled_data else MAX_TRIPS_TO_UNROLL
    if type(entry.outcome) is CompileError and 0 < run.rolled_trips <= limit:
        _, unrolled = _settled(fun, args, signature, others, lengths, unrolls_all=True)
        return run, unrolled if isinstance(unrolled.outcome, Traced) else entry
    return run, entry


def _settled(
    fun: Any,
    args: tuple[Any, ...],
    signature: CostSignature,
    others: Changes,
    lengths: FixedLengths,
    *,
    unrolls_all: bool,
) -> tuple[Interpreter, Entry[Any]]:
    """Interpret the cost until a pass finds no new effect. Of several refusals, the first is the clearest."""
    changes, refused = others.as_seen_by_others(), None
    while True:
        run = Interpreter(Graph(signature.dtype), rules.load, changes)
        run.unrolls_all, run.fixed_lengths = unrolls_all, lengths
        known, targets = len(changes), changes.targets
        with suppress(Restart):
            entry = _entry(run, fun, args, signature)
            if isinstance(entry.outcome, CompileError):
                refused = entry if refused is None or isinstance(entry.outcome, MadeAnew) else refused
                if changes.targets == targets:
                    return run, refused
            elif len(changes) == known:
                return run, entry


def _entry(run: Interpreter, fun: Any, args: tuple[Any, ...], signature: CostSignature) -> Entry[Any]:
    has_arguments = run.guards.snapshot_call(fun, args)
    try:
        outcome: Traced | CompileError = _attempt(run, fun, args, signature)
    except CompileError as error:
        outcome = error
    for key in run.inspected & run.prologue.admitted.keys():
        run.prologue.admitted[key].is_inspected = True
    return Entry(has_arguments, run.guards, run.prologue, outcome)


def _attempt(run: Interpreter, fun: Any, args: tuple[Any, ...], signature: CostSignature) -> Traced:
    run.strict = run.guards.watch("settings", error_settings)
    token = ACTIVE.set(run)
    try:
        with np.errstate(all="ignore"):
            return _interpret(run, fun, args, signature)
    except CompileError as error:
        error.at(run.location)
        raise
    except Unreachable:
        cause = run.last_error if isinstance(run.last_error, run.uncaught) else None
        reason = f"raises {run.uncaught.__name__} at every point" + (f" ({cause})" if cause else "")
        raise CompileError(reason).at(run.location) from cause
    except RecursionError:
        raise FinalError("is nested too deeply to compile", *(run.location or ())) from None
    except Exception as error:  # The cost still runs as Python, so no gap in the interpreter may end a solve.
        reason = f"does something that can't be compiled ({type(error).__name__}: {error})"
        raise CompileError(reason, *(run.location or ())) from error
    finally:
        ACTIVE.reset(token)


def _interpret(run: Interpreter, fun: Any, args: tuple[Any, ...], signature: CostSignature) -> Traced:
    graph = run.graph
    point = Buffer("real", math.prod(signature.shape), "input", graph.root)
    x: Any = Array.holding(Stored(Memory("f", [point])), signature.shape, DTYPES["f"])
    if signature.names is not None:
        x = Dict(dict(zip(signature.names, x.ravel(), strict=True)))
    rows = [_row(graph, position, *row) for position, row in enumerate(signature.rows)]
    run.is_direct_call = True
    parts = _flattened(
        plain(run.call(fun, x, *starmap(run.admit_at, enumerate(args)), *rows)), signature.vector
    )
    output = _written(graph, parts)
    if _is_partly_rounded(graph, point, output):
        opaque = [as_array(map_elements(lambda y: cast(y, "f").apply("opaque"), part)) for part in parts]
        output = _written(graph, opaque)
    script = run.finish_effects(output, parts[0] if parts and not signature.vector else as_array(0.0))
    if run.guards.numbers and (script or len(run.changes)):
        raise FinalError("has side effects, so the numbers that it reads can't be data")
    if _fixed_work(graph.root, Counter(node.region for node in graph.nodes.values())) > MAX_FIXED_WORK:
        raise FinalError(f"does over {MAX_FIXED_WORK:,} operations at one point, too many to interrupt")
    files, loops = tuple(run.files.values()), (frozenset(run.open_loops), frozenset(run.long_loops))
    return Traced(graph, point, output, run.raised, run.tolerance, script, run.changes, files, *loops)


def _fixed_work(item: object, sizes: Counter[Region]) -> int:
    """The operations in a region and its loops. One that ends when it is ready has a bound of its own."""
    if isinstance(item, list):
        return sum(_fixed_work(inner, sizes) for inner in item)
    if not isinstance(item, Region):
        return 0
    work = sizes[item] + _fixed_work(item.statements, sizes)
    return (1 + work) * item.loop.limit if item.depth and item.loop.proceed is None else work


def _written(graph: Graph, parts: list[Array]) -> Buffer:
    output = Buffer("real", sum(part.size for part in parts), "output", graph.root)
    start = 0
    for part in parts:
        part.source().write_to(Memory("f", [output]), offset=start)
        start += part.size
    return output


def _is_partly_rounded(graph: Graph, point: Buffer, output: Buffer) -> bool:
    """Whether the point reaches the output both through a rounding to float32 and past them all.

    Such a cost is a saw: smooth over short steps, with a slope that isn't the derivative's. L-BFGS can tell
    its noise from finite differences, but with the derivative it stalls. Plain stairs give it no trouble.
    """
    roundings = [node for node in graph.nodes.values() if node.op == "to_float32"]
    if not roundings:
        return False
    kernel = schedule(graph, [output], graph.false, partials=True)
    active = influenced(kernel, [point], differentiable_operands)
    rounded = influenced(kernel, active.intersection(roundings), differentiable_operands)
    smooth = influenced(kernel, [point], lambda n: () if n.op == "to_float32" else differentiable_operands(n))
    return output in rounded and output in smooth


def _row(graph: Graph, position: int, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """One problem's part of a batch array."""
    kind, size = dtype_kind(dtype), math.prod(shape)
    halves = ("real", "imag") if kind == "c" else ("real",)
    buffers = [
        Buffer("int" if kind == "i" else "real", size, "problem", graph.root, source=(position, h))
        for h in halves
    ]
    if kind == "i" and dtype.itemsize < 8:
        buffers[0].bounds = int_limits(dtype)
    row = Array.holding(Stored(Memory(kind, buffers)), shape, dtype)
    if dtype == np.uint64:
        row = as_array(unsigned(row))
    row.storage.frozen = True
    return row if shape else row[()]


def _flattened(value: Any, vector: bool) -> list[Array]:
    if vector and isinstance(value, (list, tuple)):
        return [part for item in value for part in _flattened(item, vector)]
    if isinstance(value, Proxy):
        value.refuse()
    if not is_scalar(value) and not isinstance(value, Symbolic):
        raise FinalError(f"returns {'None' if value is None else 'a ' + type(value).__name__}, not a number")
    array = as_array(Scalar(value.element) if isinstance(value, Scalar) else value)  # Its type is done with.
    if array.kind == "c":
        raise FinalError("returns a complex number, not a real one")
    if not vector and array.shape not in ((), (1,), (1, 1)):
        raise FinalError(f"returns an array of shape {array.shape}, not one number")
    return [array]
