"""A kernel as a C function in which many teams evaluate one point, over several launches.

    bool NAME(x, problem, values, gradient, data, scratch, pool, stage, part)

Each odd stage is one long loop, whose trips `parts` teams share. The even stages are the statements around
those, for one team. `scratch` belongs to the point, and carries values from stage to stage.
"""

from collections.abc import Iterator
from typing import NamedTuple

from thalweg.compiler.backends.c.dialects import Dialect
from thalweg.compiler.backends.c.lane_form import FormOptions
from thalweg.compiler.backends.c.sharing import Sharing, sharing_of
from thalweg.compiler.backends.c.team_form import TeamForm
from thalweg.compiler.ir.analysis import operands, work_of
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Statement, Store, Type, walk

LAUNCH_STEPS = 2000  # A launch of some 10 us, in the units of lane_form.STEPS.
MAX_COPIED_ELEMENTS = 512  # Every lane of every part needs its own copy.
CELL_BYTES = 8


class LongLoop(NamedTuple):
    loop: Loop
    sharing: Sharing


class StagedForm(TeamForm):
    """It is of use only if there are `long_loops`."""

    more_parameters = ("int stage", "int part")

    def __init__(self, kernel: Procedure, dialect: Dialect, options: FormOptions, most_parts: int) -> None:
        super().__init__(kernel, dialect, options)
        self.long_loops: list[LongLoop] = []
        self._around: list[list[Statement]] = [[]]
        for statement in kernel.body:
            if isinstance(statement, Loop) and (sharing := _sharing_by_teams(statement, options.team_size)):
                self.long_loops.append(LongLoop(statement, sharing))
                self._around.append([])
            else:
                self._around[-1].append(statement)
        longest = max((loop.limit for loop, _ in self.long_loops), default=0)
        self.parts = min(most_parts, -(-longest // options.team_size))
        self.stages = 1 + 2 * len(self.long_loops)
        self._cells: dict[Node, str] = {}  # The values that a later stage reads.
        self._totals: dict[Node | Buffer, str] = {}  # [element][part], of what the parts sum.
        self._is_long = False

    def declare_scratch(self) -> None:
        super().declare_scratch()
        made: set[Node] = set()
        for stage in range(self.stages):
            for node in self._read_in(stage):
                if node in made and node not in self._cells and node.op != "const":
                    self._cells[node] = f"*{self._reserve(node.type, 1)}"
            made.update(self._made_in(stage))
        for loop, sharing in self.long_loops:
            for reduction in loop.reductions:
                self._totals[reduction.result] = self._reserve(reduction.term.type, self.parts)
            for buffer in sharing.copied:
                self._totals[buffer] = self._reserve(buffer.type, buffer.size * self.parts)
        self.copies_start = self.scratch_bytes

    def _reserve(self, type: Type, count: int) -> str:
        start, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + count * CELL_BYTES
        return f"(({self.dialect.memory}{self._stored(type)} *)(scratch + {start}))"

    def _stored(self, type: Type) -> str:
        return "int" if type == "bool" else self.spelling.types[type]

    def _statements(self, stage: int) -> list[Statement]:
        return [self.long_loops[stage // 2].loop] if stage % 2 else self._around[stage // 2]

    def _read_in(self, stage: int) -> list[Node]:
        read = [node for statement in walk(self._statements(stage)) for node in _read_by(statement)]
        read += [factor for node in read if node.op == "fusible_multiply" for factor in node.args]
        return list(dict.fromkeys(read + [self.kernel.raised] * (stage == self.stages - 1)))

    def _made_in(self, stage: int) -> list[Node]:
        """A long loop's results are made in the stage after it."""
        earlier = self._statements(stage - 1) if stage else []
        statements = [] if stage % 2 else earlier + self._statements(stage)
        return [node for statement in statements for node in _made_by(statement)]

    def compute(self) -> None:
        made: set[Node] = set()
        for stage in range(self.stages):
            with self.block(f"if (stage == {stage})"):
                self.steps += LAUNCH_STEPS * (stage > 0)
                for node in filter(made.__contains__, self._read_in(stage)):
                    self._recall(node)
                if stage % 2:
                    self._run_part(*self.long_loops[stage // 2])
                else:
                    self._run_around(stage)
            made.update(self._made_in(stage))
        self.line("return false;")

    def _recall(self, node: Node) -> None:
        if node.op == "const":
            self.node(node)
        else:
            self.names[node] = self.variable(f"const {self.spelling.type_of(node)}", self._cells[node])

    def _run_part(self, loop: Loop, sharing: Sharing) -> None:
        self._is_long = True
        self.share(loop, sharing, "part", self.parts)
        self._is_long = False
        for result in _made_by(loop):
            self.line(f"if (LEADER) {self._totals[result]}[part] = {self.names[result]};")

    def add_total(self, buffer: Buffer, index: str, total: str) -> None:
        if self._is_long:
            self.line(f"if (LEADER) {self._totals[buffer]}[{index} * {self.parts} + part] = {total};")
        else:
            super().add_total(buffer, index, total)

    def _run_around(self, stage: int) -> None:
        if stage:
            self._gather(*self.long_loops[stage // 2 - 1])
        self.body(self._statements(stage))
        for node in filter(self._cells.__contains__, self._made_in(stage)):
            self.line(f"if (LEADER) {self._cells[node]} = {self.names[node]};")
        if stage == self.stages - 1:
            self.line(f"return {self.names[self.kernel.raised]};")

    def _gather(self, loop: Loop, sharing: Sharing) -> None:
        """Combine the parts' totals."""
        with self.reductions(loop, 1):
            for reduction in loop.reductions:
                total = self.names[reduction.result]
                combined = self.spelling.operation(
                    reduction.op, [total, f"{self._totals[reduction.result]}[k]"]
                )
                self.line(f"EACH(k, {self.parts}) {total} = {combined};")
        for reduction in loop.reductions:
            self.reduce_across(reduction.op, reduction.term.type, self.names[reduction.result])
        for buffer in sharing.copied:
            self.access("any")
            with self.block(f"EACH(k, {buffer.size})"), self.block(f"for (int p = 0; p < {self.parts}; p++)"):
                self.line(f"{self.element(buffer, 'k')} += {self._totals[buffer]}[k * {self.parts} + p];")


def _sharing_by_teams(loop: Loop, team_size: int) -> Sharing | None:
    """None if the loop needs barriers, or would take one team no longer than two more launches do."""
    if work_of([loop]) / team_size <= 2 * LAUNCH_STEPS or (sharing := sharing_of(loop)) is None:
        return None
    is_apart = not sharing.in_step and sum(buffer.size for buffer in sharing.copied) <= MAX_COPIED_ELEMENTS
    return sharing if is_apart else None


def _read_by(statement: Statement) -> Iterator[Node]:
    if isinstance(statement, Node):
        yield from operands(statement)
    elif isinstance(statement, Store):
        yield from (statement.index, statement.value)
    else:
        yield statement.count
        yield from (node for carry in statement.carries for node in (carry.initial, carry.next))
        yield from (reduction.term for reduction in statement.reductions)
        if statement.proceed is not None:
            yield statement.proceed


def _made_by(statement: Statement) -> Iterator[Node]:
    if isinstance(statement, Node):
        yield statement
    elif isinstance(statement, Loop):
        yield from (carry.result for carry in statement.carries)
        yield from (reduction.result for reduction in statement.reductions)
        if statement.trips is not None:
            yield statement.trips
