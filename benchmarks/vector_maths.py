"""The vector maths functions beside glibc's libmvec and the scalar C library: nanoseconds for each value."""

import contextlib
import ctypes
import dataclasses
import time

import llvmlite.binding as llvm
import numpy as np

from benchmarks.common import print_table
from thalweg.compiler.backends.llvm import jit, maths
from thalweg.compiler.backends.llvm.emitter import FUNCTION_NAME
from thalweg.compiler.backends.llvm.target import Target, host
from thalweg.compiler.backends.llvm.writer import Value, Writer

SIZE = 1024  # The arrays stay in the first cache.
# The range of each argument. None of them makes either library leave its fast path.
RANGES = {
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc"), ((-5, 5),)),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "cbrt", "asinh", "acosh"), ((1.01, 100),)),
    **dict.fromkeys(("sin", "cos", "tan", "atan"), ((-30, 30),)),
    **dict.fromkeys(("asin", "acos", "atanh"), ((-0.99, 0.99),)),
    **dict.fromkeys(("pow", "atan2", "hypot"), ((0.01, 100), (-5, 5))),
}


def mapped(call, arguments, target, repeats=1):
    """A function that applies `call(writer, values)` to the rows of `arguments`, a register at a time."""
    element = "double" if arguments.dtype == np.float64 else "float"
    lanes, (count, size) = target.register_bytes // arguments.itemsize, arguments.shape
    assert size % lanes == 0
    writer, memory = Writer({}), np.empty((count + 1) * size + 64, arguments.dtype)
    rows = memory[-memory.ctypes.data % 64 // memory.itemsize :][: (count + 1) * size].reshape(-1, size)
    rows[:count] = arguments
    writer.lines += ["br label %loop", "loop:", "%i = phi i64 [0, %entry], [%next, %loop]"]
    at = writer.binary("urem", Value("%i", "i64"), size)
    *sources, output = (
        writer.offset(Value("%rows", "ptr"), element, writer.binary("add", at, k * size))
        for k in range(count + 1)
    )
    values = [writer.emit(f"load <{lanes} x {element}>, {source}", element, lanes) for source in sources]
    value = call(writer, values)
    writer.lines.append(f"store {value}, {output}")
    writer.lines += [f"%next = add i64 %i, {lanes}", f"%more = icmp ult i64 %next, {size * repeats}"]
    writer.lines += ["br i1 %more, label %loop, label %done", "done:", "ret void"]
    text = writer.function(f"void @{FUNCTION_NAME}(ptr %rows)")
    code = jit.assemble("\n".join([*writer.preamble.values(), text]), target)

    def run():
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)(rows.ctypes.data)
        return rows[-1]

    return run


def ours(name, target):
    return lambda writer, values: maths.call_maths(writer, target, name, values, inline_exp=True)


def glibc(name, target):
    library = ctypes.CDLL("libmvec.so.1")

    def call(writer, values):
        letter = {"avx512": "e", "avx2": "d", "neon": "n", "": "b"}[target.instructions]
        symbol = (
            f"_ZGV{letter}N{values[0].width}{'v' * len(values)}_{name}{'f' * (values[0].element == 'float')}"
        )
        llvm.add_symbol(symbol, ctypes.cast(getattr(library, symbol), ctypes.c_void_p).value)
        return writer.call(symbol, values[0], *values)

    return call


def nanoseconds(makers, name, dtype, repeats):
    """The least time of each, taken in turns. It is NaN for a function that this machine lacks."""
    rng = np.random.default_rng(0)
    arguments = np.array([rng.uniform(*ends, SIZE) for ends in RANGES[name]], dtype)
    runs, least = {}, np.full(len(makers), np.nan)
    for column, (make, target) in enumerate(makers):
        with contextlib.suppress(OSError, AttributeError):
            runs[column] = mapped(make(name, target), arguments, target, repeats)
    for _ in range(7):
        for column, run in runs.items():
            start = time.perf_counter()
            run()
            least[column] = np.fmin(least[column], time.perf_counter() - start)
    return 1e9 * least / (repeats * SIZE)


def main(quick):
    targets = [host(), *[Target("haswell", "", "avx2")] * (host().instructions == "avx512")]
    makers = [(make, target) for target in targets for make in (ours, glibc)]
    makers.append((ours, dataclasses.replace(host(), instructions="")))
    header = [f"{who}, {target.instructions}" for target in targets for who in ("Thalweg", "libmvec")]
    for dtype in (np.float64, np.float32):
        times = np.array([nanoseconds(makers, name, dtype, 20 if quick else 200) for name in RANGES])
        rows = [*zip(RANGES, times, strict=True), ("geometric mean", np.exp(np.log(times).mean(axis=0)))]
        cells = [[name, *(f"{ns:.2f}" for ns in row)] for name, row in rows]
        print_table([dtype.__name__, *header, "lane by lane"], cells)
