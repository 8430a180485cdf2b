"""A kernel as a C function in which a whole team evaluates one point.

The lanes share the trips of the outermost parallel loops. All else is computed by every lane alike, and
stored by the leader. The text needs the macros of the engine's portable.h.
"""

from typing import Literal

from thalweg.compiler.backends.c.dialects import Dialect
from thalweg.compiler.backends.c.lane_form import MAX_PRIVATE_ELEMENTS, FormOptions, LaneForm
from thalweg.compiler.backends.c.sharing import Sharing, sharing_of
from thalweg.compiler.ir.analysis import scratch_layout
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Store, walk

# Empirical, in the units of lane_form.STEPS.
BARRIER_STEPS = 10
REDUCTION_STEPS = 80

Access = Literal["none", "read", "leader", "any"]


class TeamForm(LaneForm):
    def __init__(self, kernel: Procedure, dialect: Dialect, options: FormOptions) -> None:
        super().__init__(kernel, dialect, options)
        self._since_barrier: Access = "any"  # The last point may still be using the scratch.
        self._is_alone = False  # Within a shared loop, where each lane runs its own trips.
        self._deferred: dict[Store, tuple[str, str]] = {}

    @property
    def restrict(self) -> str:
        return ""  # It would let the compiler move loads across barriers.

    def declare_scratch(self) -> None:
        offsets, self.scratch_bytes = scratch_layout(self.kernel, self.bytes_of)
        self.copies_start = self.scratch_bytes
        for buffer, offset in offsets.items():
            self.names[buffer] = self.pointer(self.spelling.types[buffer.type], f"scratch + {offset}")

    def access(self, kind: Access) -> None:
        """Put a barrier before this use of the team's memory, unless it can't clash with the last."""
        if self._is_alone:
            return
        if self._since_barrier not in ("none", kind) or self._since_barrier == "any":
            self.line("SYNC();", BARRIER_STEPS)
        self._since_barrier = kind

    def node(self, node: Node) -> None:
        if _reads_team_memory(node):
            self.access("read")
        super().node(node)

    def store(self, store: Store) -> None:
        if store in self._deferred:
            index, value = self._deferred[store]
            self.line(f"{index} = {self.names[store.index]}, {value} = {self.names[store.value]};", 1)
        else:
            self.access("leader")
            self.line("if (LEADER) " * (not self._is_alone) + self.assignment(store), 1)

    def loop(self, loop: Loop) -> None:
        writes = _writes(loop)
        if self._is_alone:
            super().loop(loop)
        elif (sharing := sharing_of(loop)) is not None:
            self.access("any" if writes else "read")
            self.share(loop, sharing)
        else:
            self.access("none" if writes else "read")
            super().loop(loop)

    def end_trip(self, loop: Loop) -> None:
        if _writes(loop):
            self.access("none")
        super().end_trip(loop)

    def share(self, loop: Loop, sharing: Sharing, team: str = "0", teams: int = 1) -> None:
        """Run the trips that fall to this `team`, of the `teams` that take them in turn."""
        originals = {buffer: self.names[buffer] for buffer in sharing.copied}
        self._copy(sharing.copied, team, teams)
        self._is_alone = True
        self._trips_of_lane(loop, sharing.in_step, f"{team} * TEAM_SIZE", teams * self.options.team_size)
        self._is_alone = False
        for reduction in loop.reductions:
            self.reduce_across(reduction.op, reduction.term.type, self.names[reduction.result])
        for buffer, original in originals.items():
            self._merge(buffer, original)

    def _trips_of_lane(self, loop: Loop, in_step: list[Store], start: str, lanes: int) -> None:
        whole, count = self.spelling.type_of(loop.index), self.names[loop.count]
        first, trips = self.fresh("i"), -(-loop.limit // lanes)
        heading = f"for ({whole} {first} = {start}; {first} < {count}; {first} += {lanes})"
        with self.reductions(loop, trips) as blocks, self.repeated(loop, heading, trips):
            index = self.names[loop.index] = self.variable(f"const {whole}", f"{first} + ({whole})LANE", "i")
            self._deferred = {
                store: (
                    self.variable("whole", "-1"),
                    self.variable(self.spelling.types[store.value.type], "0"),
                )
                for store in in_step
            }
            with self.block(f"if ({index} < {count})"):
                self.body(loop.body)
                self.reduce(loop, blocks, f"{first} / {lanes}")
            for store, (place, value) in self._deferred.items():
                self.line(f"if ({place} >= 0) {self.element(store.buffer, place)} += {value};")
                self.line("SYNC();", BARRIER_STEPS)

    def reduce_across(self, op: str, kind: str, total: str) -> None:
        type = "int" if kind == "bool" else self.spelling.types[kind]
        combined = self.spelling.operation(op, [total, "other"])
        macro = "TEAM_REDUCE_AS(add, " if op == "add" else "TEAM_REDUCE("
        self.line(f"{macro}pool, {type}, {total}, {combined});", REDUCTION_STEPS)

    def _each_element(self, buffer: Buffer) -> tuple[str, str]:
        index = self.fresh("i")
        return index, f"for (int {index} = 0; {index} < {buffer.size}; {index}++)"

    def _copy(self, buffers: list[Buffer], team: str, teams: int) -> None:
        """From here on, these buffers' names stand for zeroed copies, one for each lane."""
        offset = self.copies_start
        for buffer in buffers:
            if buffer.size <= MAX_PRIVATE_ELEMENTS:
                self.keep_private(buffer)
            else:
                size = self.bytes_of(buffer) * self.options.team_size
                self.interleave(buffer, f"{offset} + (whole){team} * {size}" if teams > 1 else offset)
                offset += teams * size
            index, heading = self._each_element(buffer)
            self.line(f"{heading} {self.element(buffer, index)} = 0;", buffer.size)
        self.scratch_bytes = max(self.scratch_bytes, offset)

    def _merge(self, buffer: Buffer, original: str) -> None:
        index, heading = self._each_element(buffer)
        with self.block(heading, buffer.size):
            total = self.variable(self.spelling.types[buffer.type], self.element(buffer, index))
            self.reduce_across("add", buffer.type, total)
            self.names[buffer] = original
            self.interleaved.discard(buffer)
            self.add_total(buffer, index, total)

    def add_total(self, buffer: Buffer, index: str, total: str) -> None:
        """Take the sum of the lanes' copies of an element."""
        self.line(f"if (LEADER) {self.element(buffer, index)} += {total};")


def _reads_team_memory(node: Node) -> bool:
    return node.op == "load" and node.value.space in ("scratch", "output", "gradient")


def _writes(loop: Loop) -> bool:
    return any(isinstance(statement, Store) for statement in walk(loop.body))
