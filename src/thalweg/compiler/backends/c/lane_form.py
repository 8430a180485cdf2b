"""A kernel as a C function in which one lane evaluates its own point.

    bool NAME(x, problem, values, gradient, data, scratch, pool)

It returns whether Python would raise. `data` begins with a table of byte offsets: from `first_slot`, that of
the kernel's constants and then those of its data buffers. `scratch` belongs to the team, and `pool`, which
a team of one lane doesn't take, is the team's local memory.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import NamedTuple

from thalweg.compiler.backends.c.dialects import Dialect
from thalweg.compiler.backends.c.expressions import Spelling
from thalweg.compiler.ir.analysis import data_buffers, fusible_sum, operands, scratch_layout, usual_trips
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Reduction, Statement, Store
from thalweg.compiler.ir.operations import OPERATIONS

MAX_PRIVATE_ELEMENTS = 16  # A scratch buffer this small may live in registers.
# A float32 sum is taken in blocks, or a million terms would lose half of its digits.
SUM_BLOCK = 256
# Empirical: rough instruction counts, which only serve to choose between the two forms.
STEPS = {"arithmetic": 1, "divide": 10, "transcendental": 40}
# Empirical. NVRTC takes seconds to unroll a longer body, or one with stores or loops.
MAX_UNROLLABLE_STATEMENTS = 64

_ARGUMENTS = {"input": "x", "output": "values", "gradient": "gradient"}


class FormOptions(NamedTuple):
    name: str
    team_size: int = 1  # Above 1, the text needs the macros of the engine's portable.h.
    first_slot: int = 0
    # The outputs are a value and then its gradient, which go to their own arguments.
    splits_output: bool = False
    inlines_constants: bool = False


class CFunction(NamedTuple):
    text: str
    scratch_bytes: int  # For one team.
    steps: float  # Roughly, the instructions that a lane runs in one call.


class LaneForm:
    """Scratch is laid out [element][lane], so that the lanes of a team touch adjacent addresses."""

    more_parameters: tuple[str, ...] = ()

    def __init__(self, kernel: Procedure, dialect: Dialect, options: FormOptions) -> None:
        self.kernel, self.dialect, self.options = kernel, dialect, options
        self.spelling = Spelling(dialect, kernel.dtype)
        self.names: dict[Node | Buffer, str] = {}
        self.interleaved: set[Buffer] = set()
        self.scratch_bytes = 0
        self.steps = 0.0
        self._lines: list[str] = []
        self._depth = 1
        self._trips = 1.0
        self._numbers = count()
        constants = () if options.inlines_constants else kernel.constants
        self._constants = {node: position for position, node in enumerate(constants)}

    def render(self) -> CFunction:
        self._declare_data()
        self.declare_scratch()
        self.compute()
        return CFunction("\n".join([self._header(), *self._lines, "}", ""]), self.scratch_bytes, self.steps)

    def compute(self) -> None:
        self.body(self.kernel.body)
        self.line(f"return {self.names[self.kernel.raised]};")

    @property
    def restrict(self) -> str:
        return f"{self.dialect.restrict} "

    def _header(self) -> str:
        memory, real = self.dialect.memory, self.spelling.types["real"]
        parameters = [
            f"{memory}const {real} *{self.restrict}x",
            f"{self.dialect.whole} problem",
            f"{memory}{real} *{self.restrict}values",
            f"{memory}{real} *{self.restrict}gradient",
            f"{memory}const char *{self.dialect.restrict} data",
            f"{memory}char *{self.restrict}scratch",
            *["LOCAL whole *pool"] * (self.options.team_size > 1),
            *self.more_parameters,
        ]
        return (
            f"{self.dialect.inline} bool {self.options.name}(\n        "
            + ",\n        ".join(parameters)
            + ") {"
        )

    def line(self, text: str, steps: float = 0) -> None:
        self._lines.append("    " * self._depth + text)
        self.steps += steps * self._trips

    @contextmanager
    def block(self, heading: str, trips: float = 1) -> Iterator[None]:
        self.line(f"{heading} {{")
        self._depth, self._trips, before = self._depth + 1, self._trips * trips, self._trips
        yield
        self._depth, self._trips = self._depth - 1, before
        self.line("}")

    def repeated(self, loop: Loop, heading: str, trips: float) -> AbstractContextManager[None]:
        is_simple = len(loop.body) <= MAX_UNROLLABLE_STATEMENTS and all(
            isinstance(s, Node) for s in loop.body
        )
        if self.dialect.keep_rolled and not is_simple:
            self.line(self.dialect.keep_rolled)
        if self.dialect.keep_scalar:
            self.line(self.dialect.keep_scalar)
        return self.block(heading, trips)

    def fresh(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def variable(self, type: str, value: str, letter: str = "v", steps: float = 0) -> str:
        name = self.fresh(letter)
        self.line(f"{type} {name} = {value};", steps)
        return name

    def pointer(self, element: str, start: str, shift: str = "") -> str:
        name, kind = self.fresh("a"), f"{self.dialect.memory}{element} *"
        self.line(f"{kind}{name} = ({kind})({start}){shift};")
        return name

    def _declare_data(self) -> None:
        def start(position: int) -> str:
            table = f"({self.dialect.memory}const {self.dialect.whole} *)data"
            return f"data + ({table})[{self.options.first_slot + position}]"

        types = self.spelling.types
        if self._constants:
            self._constants_name = self.pointer(f"const {types['real']}", start(0))
        for position, buffer in enumerate(data_buffers(self.kernel), 1):
            row = f" + problem * {buffer.size}" if buffer.space == "problem" else ""
            self.names[buffer] = self.pointer(f"const {types[buffer.type]}", start(position), row)
        self.names |= {b: _ARGUMENTS[b.space] for b in self.kernel.buffers if b.space in _ARGUMENTS}

    def bytes_of(self, buffer: Buffer) -> int:
        return -(-buffer.size * (8 if buffer.type == "int" else self.kernel.dtype.itemsize) // 8) * 8

    def declare_scratch(self) -> None:
        lanes = self.options.team_size
        offsets, self.scratch_bytes = scratch_layout(
            self.kernel, lambda buffer: self.bytes_of(buffer) * lanes * (buffer.size > MAX_PRIVATE_ELEMENTS)
        )
        for buffer, offset in offsets.items():
            if buffer.size > MAX_PRIVATE_ELEMENTS:
                self.interleave(buffer, offset)
            else:
                self.keep_private(buffer)

    def keep_private(self, buffer: Buffer) -> None:
        self.names[buffer] = self.fresh("a")
        self.line(f"{self.spelling.types[buffer.type]} {self.names[buffer]}[{buffer.size}];")

    def interleave(self, buffer: Buffer, offset: int | str) -> None:
        lane = " + LANE" * (self.options.team_size > 1)
        self.names[buffer] = self.pointer(self.spelling.types[buffer.type], f"scratch + {offset}", lane)
        if lane:
            self.interleaved.add(buffer)

    def element(self, buffer: Buffer, index: str) -> str:
        if buffer in self.interleaved:
            return f"{self.names[buffer]}[(whole){index} * TEAM_SIZE]"
        if self.names[buffer] == "values" and self.options.splits_output:
            return f"*({index} == 0 ? values : gradient + ({index} - 1))"
        return f"{self.names[buffer]}[{index}]"

    def body(self, statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Node):
                self.node(statement)
            elif isinstance(statement, Store):
                self.store(statement)
            else:
                self.loop(statement)

    def node(self, node: Node) -> None:
        if node.op == "const" and node.type != "real" and 0 <= node.value < 2**15:
            self.names[node] = self.spelling.literal(node.value, node.type)
            return
        if node.op == "load":
            value = self.element(node.value, self.names[node.args[0]])
        elif node in self._constants:
            value = f"{self._constants_name}[{self._constants[node]}]"
        elif node.op == "const":
            value = self.spelling.literal(node.value, node.type)
        elif node.op == "add" and (parts := fusible_sum(*node.args)):
            value = self.spelling.fma([self.names[part] for part in parts])
        else:
            value = self.spelling.expression(node, [self.names[arg] for arg in operands(node)])
        steps = STEPS[OPERATIONS[node.op].cost] if node.op in OPERATIONS else 1
        self.names[node] = self.variable(f"const {self.spelling.type_of(node)}", value, steps=steps)

    def assignment(self, store: Store) -> str:
        target = self.element(store.buffer, self.names[store.index])
        return f"{target} {'+=' if store.accumulate else '='} {self.names[store.value]};"

    def store(self, store: Store) -> None:
        self.line(self.assignment(store), 1)

    def loop(self, loop: Loop) -> None:
        types = self.spelling.types
        for carry in loop.carries:
            name = self.variable(types[carry.initial.type], self.names[carry.initial], "c")
            self.names[carry.current] = self.names[carry.result] = name
        if loop.trips is not None:
            self.names[loop.trips] = self.variable(types["int"], "0", "n")
        index = self.names[loop.index] = self.fresh("i")
        heading = f"for ({self.spelling.type_of(loop.index)} {index} = 0; {index} < {self.names[loop.count]}"
        trips = usual_trips(loop)
        with self.reductions(loop, trips) as blocks, self.repeated(loop, f"{heading}; {index}++)", trips):
            self.body(loop.body)
            self.reduce(loop, blocks, index)
            self.end_trip(loop)

    @contextmanager
    def reductions(self, loop: Loop, trips: float) -> Iterator[dict[Reduction, str]]:
        """Declare a loop's totals. Yields the running block of each sum that is taken in blocks."""
        blocks = {}
        for reduction in loop.reductions:
            kind = reduction.term.type
            type, identity = self.spelling.types[kind], self.spelling.literal(reduction.identity, kind)
            self.names[reduction.result] = self.variable(type, identity, "r")
            if type == "float" and reduction.op == "add" and trips > 2 * SUM_BLOCK:
                blocks[reduction] = self.variable(type, identity, "r")
        yield blocks
        for reduction, block in blocks.items():
            self.line(f"{self.names[reduction.result]} += {block};")

    def reduce(self, loop: Loop, blocks: dict[Reduction, str], trip: str) -> None:
        for reduction in loop.reductions:
            total = blocks.get(reduction, self.names[reduction.result])
            if reduction.op == "add" and reduction.term.op == "fusible_multiply":
                value = self.spelling.fma([*(self.names[factor] for factor in reduction.term.args), total])
            else:
                value = self.spelling.operation(reduction.op, [total, self.names[reduction.term]])
            self.line(f"{total} = {value};", 1)
        if blocks:
            with self.block(f"if (({trip}) % {SUM_BLOCK} == {SUM_BLOCK - 1})"):
                for reduction, block in blocks.items():
                    self.line(f"{self.names[reduction.result]} += {block}, {block} = 0;")

    def end_trip(self, loop: Loop) -> None:
        # All carries change at once, so whatever reads one is copied first.
        nexts = [
            self.variable(f"const {self.spelling.types[c.next.type]}", self.names[c.next])
            for c in loop.carries
        ]
        proceed = loop.proceed is not None and self.variable("const bool", self.names[loop.proceed])
        for carry, following in zip(loop.carries, nexts, strict=True):
            self.line(f"{self.names[carry.current]} = {following};")
        if loop.trips is not None:
            self.line(f"{self.names[loop.trips]}++;")
        if proceed:
            self.line(f"if (!{proceed}) break;")
