"""A compiled cost, bound to the data of one solve."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from thalweg.compiler.backends.llvm import jit
from thalweg.compiler.backends.llvm.target import Target, host
from thalweg.compiler.cache.changes import Changes
from thalweg.compiler.cache.entries import Cache, code_of
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.effects.script import Script
from thalweg.compiler.ir.analysis import count_operations, data_buffers, has_solver, storage_of
from thalweg.compiler.ir.budget import bounded_schedule
from thalweg.compiler.ir.derivatives.modes import checked, gradient_kernel, scratch_elements
from thalweg.compiler.ir.derivatives.tangents import linearise
from thalweg.compiler.ir.least_squares.gram import MAX_VARIABLES, gram
from thalweg.compiler.ir.least_squares.separable import LeastSquares, structure_of
from thalweg.compiler.ir.least_squares.squares import SumOfSquares, sum_of_squares
from thalweg.compiler.ir.nodes import Buffer, Procedure
from thalweg.compiler.ir.pace import LEAST_RATIO, time_against_python, tolerated_ratio
from thalweg.compiler.ir.schedule import schedule
from thalweg.compiler.ir.steps import Steps, steps_of
from thalweg.compiler.probing import Evaluate, gradient_holds, irregular
from thalweg.compiler.tracing import CostSignature, Traced, trace

MAX_PROBED_EXAMPLES = 4  # Later ones go by these, as a probe costs more than a small solve does.

_FUNCTION = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 7)
_BYTES = ctypes.c_char * 0


@dataclass(eq=False, repr=False)
class Native:
    """A function with this C signature, where W is `lanes` and D is the number of variables:

        void f(const real x[D][W], const int64_t problem[W], real values[outputs][W], real gradient[D][W],
               int32_t raised[W], void *data, void *scratch)

    `raised` is nonzero for a point that Python must evaluate. `scratch` is aligned to 64 bytes and belongs
    to the calling thread. The addresses are valid while this object lives.
    """

    address: int
    lanes: int
    data: int
    scratch_bytes: int
    owners: tuple[Any, ...]


class Launcher:
    """Calls a native function, with arrays of its own. It is for one thread."""

    def __init__(self, program: Program, native: Native) -> None:
        self.native = native
        self.x, self.gradient = np.zeros((2, program.inputs, native.lanes), program.dtype)
        self.values = np.zeros((program.outputs, native.lanes), program.dtype)
        self.problem, self.raised = np.zeros(native.lanes, np.int64), np.zeros(native.lanes, np.int32)
        self._scratch = np.empty(native.scratch_bytes + 64, np.uint8)
        arrays = (self.x, self.problem, self.values, self.gradient, self.raised, self._scratch)
        *addresses, scratch = [ctypes.addressof(_BYTES.from_buffer(array.data)) for array in arrays]
        arguments = map(ctypes.c_void_p, (*addresses, native.data, -(-scratch // 64) * 64))
        self._launch = partial(_FUNCTION(native.address), *arguments)

    def __call__(self) -> None:
        self._launch()

    def at(self, x: float | np.ndarray) -> bool:
        """Launch a function of one point. Returns whether compiled code could answer."""
        self.x.flat = x
        self._launch()
        return not self.raised.item()


class Replay(NamedTuple):
    """The side effects of a cost. The program's outputs are what the script plays."""

    program: Program
    script: Script


class _Compiled:
    """A traced cost, with its kernels and machine code as they are asked for. Solves share it."""

    def __init__(self, traced: Traced, guarded_bytes: int) -> None:
        self.lock = threading.RLock()
        value = bounded_schedule(traced.graph, [traced.output], traced.raised)
        self.traced, self.value = replace(traced, raised=value.raised), checked(value)
        self.counts, self.has_solver = count_operations(value.body), has_solver(value)
        self.scratch_elements = scratch_elements(value)
        shared = [buffer.values for buffer in value.buffers if buffer.values is not None]
        self.data_bytes = guarded_bytes + sum(values.nbytes for values in shared)
        self.natives: dict[tuple[Any, ...], Native] = {}  # Bound to the first data.
        self.code: dict[tuple[Any, ...], tuple[jit.MachineCode, int, int]] = {}
        self.vetted: set[int] = set()
        self.probed: dict[bytes, bool] = {}  # Whether a doubtful gradient held, by the example.
        script = traced.script
        self.shown = script and _Compiled(replace(traced, output=script.numbers, script=None), 0)

    @cached_property
    def forward(self) -> Procedure:
        """The value, with what its derivatives need."""
        return schedule(self.traced.graph, [self.traced.output], self.traced.raised, partials=True)

    @cached_property
    def gradient(self) -> Procedure | CompileError:
        try:
            return gradient_kernel(self.forward, self.traced.point, self.traced.output)
        except CompileError as error:
            return error

    @cached_property
    def jacobian(self) -> _Compiled:
        point = self.traced.point
        graph, output, _, raised = linearise(self.forward, point, self.traced.output, joined=True)
        return _Compiled(Traced(graph, point, output, raised), 0)

    @cached_property
    def squares(self) -> SumOfSquares | None:
        point = self.traced.point
        if point.size > MAX_VARIABLES:
            return None
        return sum_of_squares(self.forward, point, self.traced.output)

    @cached_property
    def gram(self) -> _Compiled | None:
        if self.squares is None:
            return None
        try:
            return _Compiled(Traced(*gram(self.traced.point, self.traced.output, self.squares)), 0)
        except CompileError:
            return None

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        return None if self.squares is None else structure_of(self.traced.point, self.squares)

    @cached_property
    def steps(self) -> Steps:
        return steps_of(self.forward, self.traced.point, self.traced.output)

    @cached_property
    def pace(self) -> tuple[float, str]:
        return time_against_python(self.value)

    @cached_property
    def lanes(self) -> int:
        return jit.lane_count(self.value, host())

    @cached_property
    def value_bytes(self) -> int:
        return storage_of(self.value)

    @cached_property
    def gradient_bytes(self) -> int:
        return storage_of(self.gradient) if isinstance(self.gradient, Procedure) else 0


class Program:
    """Made by `build_program`. Safe to use from several threads."""

    def __init__(
        self,
        compiled: _Compiled,
        example: np.ndarray,
        batch: Sequence[np.ndarray],
        data: dict[Buffer, np.ndarray],
    ) -> None:
        self._compiled = compiled
        self._example = example
        self._batch = batch
        self._data = data  # What differs from the data that the cost was interpreted with.
        self._rows: dict[Any, np.ndarray] = {}
        self._natives = {} if batch or data else compiled.natives
        # The kinds of request on which it has agreed with Python. They are kept for later solves where Python
        # is slow: there, the checks would be most of a solve.
        self.is_slow = bool(compiled.has_solver or compiled.traced.tolerance)
        self.vetted = compiled.vetted if self.is_slow and not (batch or data) else set()
        self._differentiable: bool | None = None
        self.dtype = compiled.value.dtype
        self.inputs = compiled.traced.point.size
        self.outputs = compiled.traced.output.size
        self.counts = compiled.counts
        shown, script = compiled.shown, compiled.traced.script
        self.replay = Replay(Program(shown, example, batch, data), script) if shown and script else None
        self.files = compiled.traced.files  # Those that it holds as data.
        self.open_loops = compiled.traced.open_loops  # Where its `while` loops begin.
        self.long_loops = compiled.traced.long_loops  # And the `for` loops whose length has no small bound.
        self.tolerance = compiled.traced.tolerance  # Beyond rounding: see `agreement`.
        self.scratch_elements = compiled.scratch_elements  # For the value at one point.
        self.data_bytes = compiled.data_bytes  # Of the copies of the user's data.

    @property
    def differentiable(self) -> bool:
        """Whether there is a derived gradient, and it is that of the function as well as of the code."""
        if self._differentiable is None:
            with self._compiled.lock:
                self._differentiable = self.outputs > 0 and self._has_true_gradient()
        return self._differentiable

    @property
    def has_steps(self) -> bool:
        """Whether the value may jump: the point reaches it through a comparison, rounding or an index."""
        with self._compiled.lock:
            return self._compiled.steps is not Steps.NONE

    def _has_true_gradient(self) -> bool:
        compiled = self._compiled
        if isinstance(compiled.gradient, CompileError) or compiled.steps is Steps.FINE:
            return False
        if compiled.steps in (Steps.NONE, Steps.COARSE):
            return True
        key, probed = self._example.tobytes(), compiled.probed
        if key not in probed:
            if len(probed) == MAX_PROBED_EXAMPLES:
                return all(probed.values())
            try:
                probed[key] = gradient_holds(self._evaluator(), self._example.ravel(), self.tolerance)
            except CompileError:
                return False
        return probed[key]

    def _evaluator(self) -> Evaluate:
        """The value and the gradient at one point of the first problem. Several outputs are blended."""
        size, is_scalar = self.outputs, self.outputs == 1
        program = self if is_scalar else self.jacobian()
        launcher, weights = (
            Launcher(program, program.native(lanes=False, gradient=is_scalar)),
            irregular(size),
        )
        values, slopes = launcher.values[:size, 0], launcher.gradient if is_scalar else launcher.values[size:]

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
            value = float(weights @ values) if launcher.at(x) else np.nan
            return value, weights @ slopes.reshape(size, -1)

        return evaluate

    @property
    def slower_than_python(self) -> str | None:
        """Why `compile="auto"` should leave the cost to Python, if it should."""
        ratio, activity = self._compiled.pace
        if ratio <= LEAST_RATIO or ratio <= (tolerated_ratio(self.inputs) if self.differentiable else 1):
            return None
        return f"The cost mostly {activity} large arrays, which NumPy does faster than compiled code."

    def jacobian(self) -> Program:
        """A program whose outputs are these, and then their derivatives as [output][variable].

        They are the code's: `differentiable` says whether they are the function's. Raises CompileError.
        """
        with self._compiled.lock:
            return Program(self._compiled.jacobian, self._example, self._batch, self._data)

    def true_jacobian(self) -> Program | None:
        """Likewise, or None where the derivatives aren't the function's or can't be compiled."""
        try:
            return self.jacobian() if self.differentiable else None
        except CompileError:
            return None

    def gram(self) -> Program | None:
        """A program for the Gauss-Newton model of a cost that rises with a sum of squares, r'r.

        Its input is x and then an upper triangle T. Its outputs are the cost and then the upper triangle of
        A'A, where A = [J T, r] and J is the Jacobian of r. Triangles are packed by columns. A variable whose
        row of T is zero is held, whatever its derivatives. A negative weight makes the matrix NaN.

        None for any other cost, for over MAX_VARIABLES variables, or if the code would be too long.
        """
        with self._compiled.lock:
            compiled = self._compiled.gram
            if compiled is None or not self.differentiable:
                return None
        program = Program(compiled, self._example, self._batch, self._data)
        program._rows, program._differentiable = self._rows, False
        return program

    @property
    def least_squares(self) -> LeastSquares | None:
        """The structure of the residuals, if the cost is of the kind that `gram` describes."""
        with self._compiled.lock:
            structure = self._compiled.least_squares
            return structure if structure is not None and self.differentiable else None

    def scratch_bytes(self, *, lanes: bool, gradient: bool) -> int:
        """The working storage of the function that `native` would give, without compiling it."""
        compiled = self._compiled
        with compiled.lock:
            for_a_point = compiled.gradient_bytes if gradient else compiled.value_bytes
            return for_a_point * (compiled.lanes if lanes else 1)

    def kernel(self, *, gradient: bool) -> Procedure:
        if not gradient:
            return self._compiled.value
        with self._compiled.lock:
            kernel = self._compiled.gradient
        if isinstance(kernel, CompileError):
            raise CompileError(*kernel.args)
        return kernel

    def data(self, buffer: Buffer) -> np.ndarray:
        """The contents of a "shared" buffer, or of a "problem" buffer for every problem, flat."""
        if buffer.source is None:
            return self._data.get(buffer, buffer.values)  # type: ignore[return-value]
        if buffer.source not in self._rows:
            position, half = buffer.source
            values = getattr(self._batch[position], half)
            with np.errstate(all="ignore"):
                rows = np.ascontiguousarray(values, np.int64 if buffer.type == "int" else self.dtype)
            self._rows[buffer.source] = np.require(rows, requirements="A").reshape(-1)
        return self._rows[buffer.source]

    def with_own_data(self) -> Program:
        """One that reads copies of the shared data. Its machine code stays valid through `take_data`."""
        with self._compiled.lock:
            buffers = data_buffers(self._compiled.forward) + data_buffers(self._compiled.value)
        copies = {buffer: self.data(buffer).copy() for buffer in buffers}
        return Program(self._compiled, self._example, (), copies)

    def take_data(self, other: Program) -> None:
        """Overwrite those copies with the data of another program of the same code."""
        for buffer, values in self._data.items():
            values[...] = other._data.get(buffer, buffer.values)

    def constants(self, kernel: Procedure) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([node.value for node in kernel.constants], self.dtype)

    def native(
        self, *, lanes: bool, gradient: bool, plenty: bool = False, target: Target | None = None
    ) -> Native:
        """With `lanes`, a function of one point in each vector lane; otherwise of one point."""
        key, compiled = (lanes, gradient, plenty and lanes, target), self._compiled
        with compiled.lock:
            if key not in self._natives:
                kernel, target = self.kernel(gradient=gradient), target or host()
                if key not in compiled.code:
                    width = jit.lane_count(compiled.value, target, plenty) if lanes else 1
                    text, scratch_bytes = jit.render(kernel, target, width)
                    compiled.code[key] = jit.assemble(text, target), width, scratch_bytes
                code, width, scratch_bytes = compiled.code[key]
                arrays = [self.constants(kernel), *map(self.data, data_buffers(kernel))]
                table = np.array([array.__array_interface__["data"][0] for array in arrays], np.uintp)
                address = table.__array_interface__["data"][0]
                self._natives[key] = Native(
                    code.address, width, address, scratch_bytes, (code, arrays, table)
                )
            return self._natives[key]

    def source(self, target: str = "llvm") -> str:
        """The generated code for the value."""
        if target not in ("llvm", "c", "opencl", "cuda"):
            raise ValueError(f'The target must be "llvm", "c", "opencl" or "cuda", not {target!r}.')
        kernel = self.kernel(gradient=False)
        if target != "llvm":
            from thalweg.compiler.backends.c.standalone import standalone_source

            return standalone_source(kernel, target, self.inputs)
        return jit.render(kernel, host(), jit.lane_count(kernel, host()))[0]


_CACHE: Cache[_Compiled | CompileError] = Cache()


def build_program(
    fun: Callable[..., Any],
    x: np.ndarray,
    *,
    args: Sequence[Any] = (),
    batch: Sequence[np.ndarray] = (),
    names: Sequence[str] | None = None,
    dtype: DTypeLike = np.float64,
    vector: bool = False,
    replays: bool = False,
    beside: Program | None = None,
) -> Program:
    """Compile `fun(x, *args, *(a[i] for a in batch))`, or raise CompileError. The cost itself is not called.

    `x` gives the shape, and a place to test a doubtful gradient. With `names`, the cost gets a dict of its
    elements. With `vector`, it may return arrays and nested lists, which are flattened. With `replays`, it
    may have side effects, and the caller plays `Program.replay`. It must read nothing that `beside` changes.
    """
    batch, args = [np.asarray(array) for array in batch], tuple(args)
    rows = tuple((array.shape[1:], array.dtype) for array in batch)
    signature = CostSignature(
        np.shape(x), None if names is None else tuple(names), rows, np.dtype(dtype), vector
    )
    other = beside._compiled if beside and beside._compiled.traced.changes.targets else None
    key = (signature, code_of(fun), other) if other else (signature, code_of(fun))
    outcome, data = _CACHE.find(key, (fun, *args), signature.dtype) or (_compile(key, fun, args, other), {})
    if isinstance(outcome, CompileError):
        raise CompileError(*outcome.args) from outcome.__cause__
    if outcome.traced.script and not replays:
        raise CompileError(*outcome.traced.script.reason.args)
    return Program(outcome, np.array(x, signature.dtype), batch, data)


def known_program(
    fun: Callable[..., Any], x: np.ndarray, args: tuple[Any, ...], vector: bool = False
) -> Program | None:
    """What `build_program` gives in the dtype of `x`, if that needs no interpreting and raises nothing."""
    signature = x.shape, None, (), x.dtype, vector  # Equal to a CostSignature, and quicker to make.
    found = _CACHE.find((signature, code_of(fun)), (fun, *args), x.dtype)
    if found is None or isinstance(found[0], CompileError) or found[0].shown:
        return None
    return Program(found[0], x, (), found[1])


def _compile(
    key: tuple[Any, ...], fun: Callable[..., Any], args: tuple[Any, ...], beside: _Compiled | None
) -> _Compiled | CompileError:
    entry = trace(fun, args, key[0], beside.traced.changes if beside else Changes())
    try:
        if isinstance(entry.outcome, Traced):
            entry.outcome = _Compiled(entry.outcome, entry.guards.bytes)
    except CompileError as error:
        entry.outcome = error
    _CACHE.add(key, entry)
    return entry.outcome
