"""A cost's compiled programs, and their machine code as the engine calls it."""

import ctypes
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from thalweg.compiler.program import Native, Program
from thalweg.engine.host import (
    ASK_CONSTRAINTS,
    ASK_COST,
    ASK_GRADIENT,
    ASK_GRAM,
    ASK_JACOBIAN,
    Block,
    library,
)
from thalweg.engine.kinds import KINDS
from thalweg.engine.stepper import address, aligned, aligned_zeros

# Of operations at one point. Empirical: so few take a microsecond or two, and a form takes 5 ms to compile.
MAX_FOR_SHARED_FORMS = 4000


def is_cheap(program: Program) -> bool:
    """Whether to take its values from the code for its derivatives, rather than compile more."""
    return not program.tolerance and sum(program.counts.values()) <= MAX_FOR_SHARED_FORMS


class Programs(NamedTuple):
    """A cost's compiled parts, bound to the data of one chunk: a record's index is its row of the batch."""

    cost: Program
    constraints: Program | None = None
    # The user's own gradient, as a program whose outputs are the value and then the gradient.
    given_gradient: Program | None = None

    def serving(self, kind: int) -> tuple[Program | None, bool]:
        """The program that answers this kind of request, and whether to differentiate it."""
        if kind == ASK_GRADIENT:
            return (self.given_gradient, False) if self.given_gradient else (self.cost, True)
        if kind == ASK_GRAM:
            return self.cost.gram(), False
        if kind == ASK_JACOBIAN:
            return self.constraints and self.constraints.true_jacobian(), False
        return {ASK_COST: self.cost, ASK_CONSTRAINTS: self.constraints}[kind], False

    @property
    def tolerance(self) -> float:
        """How closely they agree with Python, if not to rounding: see `compiler.agreement`."""
        return max(program.tolerance for program in self if program is not None)

    def serve_all(self, kinds: Iterable[int]) -> bool:
        """Whether the engine can answer these with no help from Python, which effects need."""
        return all(
            self.serving(kind)[0] is not None and not (kind == ASK_COST and self.cost.replay)
            for kind in kinds
        )


class Space:
    """One thread's memory for packed points and a program's scratch."""

    def __init__(self) -> None:
        self.packed = self.scratch = self._packed_bytes = self._scratch_bytes = 0

    def fit(self, packed_bytes: int, scratch_bytes: int) -> None:
        if packed_bytes > self._packed_bytes or scratch_bytes > self._scratch_bytes:
            self._packed_bytes = aligned(max(packed_bytes, self._packed_bytes))
            self._scratch_bytes = max(scratch_bytes, self._scratch_bytes)
            self._memory = aligned_zeros(self._packed_bytes + self._scratch_bytes)
            self.packed = address(self._memory)
            self.scratch = self.packed + self._packed_bytes


class NativeCode:
    """Programs as the engine calls them. Each form is compiled when a request first needs it.

    `plenty` says that most requests for costs have many points. `descends` says that most are for one
    point and its derivatives. Where that form is cheap, it then answers the other requests too.
    """

    def __init__(
        self, programs: Programs, threads: int = 1, plenty: bool = False, descends: bool = False
    ) -> None:
        self.programs, self.plenty, self.descends = programs, plenty, descends
        self.spaces = [Space() for _ in range(threads)]
        self._forms: dict[tuple[int, bool], tuple[Native, ctypes.Array[ctypes.c_int64]]] = {}

    @property
    def loaded(self) -> list[tuple[int, bool]]:
        """The arguments that `form` has been given."""
        return list(self._forms)

    def form(self, kind: int, single: bool) -> "ctypes.Array[ctypes.c_int64]":
        """The first fields of the C struct Native: all but its grain."""
        if (kind, single) not in self._forms:
            program, gradient = self.programs.serving(kind)
            assert program is not None
            about = KINDS[kind]
            inputs, outputs = program.inputs, program.outputs if about.outputs else 1
            if shared := self._shared(kind):
                program, gradient = shared
            plenty = self.plenty and not about.has_derivatives
            native = program.native(lanes=not (single or shared), gradient=gradient, plenty=plenty)
            for space in self.spaces:
                space.fit((2 * inputs + program.outputs) * native.lanes * 8, native.scratch_bytes)
            fields = (ctypes.c_int64 * 6)(
                native.address, native.data, native.lanes, inputs, outputs, about.has_gradient
            )
            self._forms[kind, single] = native, fields
        return self._forms[kind, single][1]

    def _shared(self, kind: int) -> tuple[Program, bool] | None:
        """What serves the derivatives, if it is to serve this kind as well. Its values come first."""
        if not self.descends:
            return None
        program, gradient = self.programs.serving(ASK_GRADIENT if KINDS[kind].is_cost else ASK_JACOBIAN)
        return (program, gradient) if program and is_cheap(program) else None

    def costs(self, problem: int, points: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Those of points [count, inputs] that no stepper proposed, and the rows that need Python."""
        block = Block(ASK_COST, problem, points, np.empty(len(points), points.dtype), None)
        return block.values, block.unvalued() if self.evaluate(block, False) else []

    def evaluate(self, block: Block, single: bool) -> bool:
        """Fill in the answers to a block. Returns whether any of its points needs Python."""
        form, space = self.form(block.kind, single), self.spaces[0]
        return library(block.points.dtype).thalweg_evaluate(
            form,
            block.problem,
            len(block.points),
            address(block.points),
            address(block.values),
            None if block.gradients is None else address(block.gradients),
            space.packed,
            space.scratch,
        )
