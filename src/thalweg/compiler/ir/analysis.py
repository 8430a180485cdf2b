"""Facts about a kernel that the gradient and the back ends share."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from thalweg.compiler.ir.nodes import Buffer, Kernel, Loop, Node, Statement, Store, walk
from thalweg.compiler.ir.operations import OPERATIONS

TYPICAL_WHILE_TRIPS = 20  # A guess, for counting the work of a loop that ends when it is ready.


def influenced(
    kernel: Kernel, sources: Iterable[Any], follows: Callable[[Node], Iterable[Any]] | None = None
) -> set[Any]:
    """The nodes and buffers that the sources reach. `follows` gives the operands that count for a node."""
    users: dict[Any, list[Any]] = defaultdict(list)
    for statement in walk(kernel.body):
        if isinstance(statement, Node):
            for operand in follows(statement) if follows else statement.args:
                users[operand].append(statement)
            if statement.op == "load":
                users[statement.value].append(statement)
        elif isinstance(statement, Store):
            users[statement.value].append(statement.buffer)
            users[statement.index].append(statement.buffer)
        else:
            for carry in statement.carries:
                users[carry.initial].append(carry.current)
                users[carry.next].append(carry.current)
                users[carry.current].append(carry.result)
            for reduction in statement.reductions:
                users[reduction.term].append(reduction.result)
    reached, pending = set(), list(sources)
    while pending:
        item = pending.pop()
        if item not in reached:
            reached.add(item)
            pending += users.get(item, ())
    return reached


def operands(node: Node) -> tuple[Node, ...]:
    """The nodes that a back end reads to compute this one."""
    return node.args[:1] if node.op == "derivative" else node.args


def data_buffers(kernel: Kernel) -> list[Buffer]:
    """The buffers that a launch is given, after the kernel's constants."""
    return [buffer for buffer in kernel.buffers if buffer.space in ("shared", "problem")]


def strides(loop: Loop) -> dict[Node, int | None]:
    """For each node of the body that changes from trip to trip: by how much, or None if irregularly."""
    steps: dict[Node, int | None] = {loop.index: 1}
    for node in loop.body:
        if not isinstance(node, Node) or not any(arg in steps for arg in operands(node)):
            continue
        a, b = steps.get(node.args[0], 0), steps.get(node.args[-1], 0)
        steps[node] = None
        if node.type == "int" and a is not None and b is not None:
            if node.op in ("add", "subtract"):
                steps[node] = a + b if node.op == "add" else a - b
            elif node.op == "multiply" and node.args[1].op == "const":
                steps[node] = a * node.args[1].value
    return steps


def scratch_layout(kernel: Kernel, size_of: Callable[[Buffer], int]) -> tuple[dict[Buffer, int], int]:
    """An offset for each scratch buffer, and the total. Buffers that are never live together share."""
    spans: dict[Buffer, list[int]] = {}
    for position, outer in enumerate(kernel.body):
        for statement in walk([outer]):
            buffer = statement.value if type(statement) is Node else getattr(statement, "buffer", None)
            if type(buffer) is Buffer and buffer.space == "scratch":
                spans.setdefault(buffer, [position, position])[1] = position
    offsets: dict[Buffer, int] = {}
    slots: dict[int, list[list[int]]] = defaultdict(list)  # By size: an offset, and its last use so far.
    total = 0
    for buffer, (first, last) in spans.items():
        size = size_of(buffer)
        slot = next((slot for slot in slots[size] if slot[1] < first), None)
        if slot is None:
            slot = [total, last]
            slots[size].append(slot)
            total += size
        offsets[buffer], slot[1] = slot[0], last
    return offsets, total


# Times on vectors with glibc's libmvec, against exp; and for the square root, against a division.
_WEIGHTS = {
    "sqrt": 2,
    **dict.fromkeys(("expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan", "cosh"), 1.3),
    **dict.fromkeys(("asin", "acos", "atan", "atanh", "erf"), 2),
    **dict.fromkeys(("sinh", "tanh", "asinh", "acosh", "atan2", "erfc"), 3),
    "pow": 5,
    **dict.fromkeys(("lgamma", "fmod", "nextafter"), 8),
    "tgamma": 30,
}


def count_operations(kernel: Kernel) -> dict[str, float]:
    """Operations per evaluation, by kind. A slow one counts as several."""
    counts = dict.fromkeys(("arithmetic", "divide", "transcendental", "memory"), 0.0)

    def visit(body: list[Statement], trips: float) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                open_ended = statement.proceed is not None
                inner = trips * (min(statement.limit, TYPICAL_WHILE_TRIPS) if open_ended else statement.limit)
                counts["arithmetic"] += inner * len(statement.reductions)
                visit(statement.body, inner)
            elif isinstance(statement, Store) or statement.op == "load":
                counts["memory"] += trips
            elif statement.op in OPERATIONS and statement.type != "int":
                counts[OPERATIONS[statement.op].cost] += trips * _WEIGHTS.get(statement.op, 1)

    visit(kernel.body, 1.0)
    return counts


def verify(kernel: Kernel) -> None:
    """Raise AssertionError unless every value is defined before its uses, in scope, with the right type."""

    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise AssertionError(f"malformed kernel: {problem}")

    def visit(body: list[Statement], defined: set[Node]) -> set[Node]:
        for statement in body:
            if isinstance(statement, Node):
                require(defined.issuperset(operands(statement)), f"{statement.op} uses an undefined value")
                defined.add(statement)
            elif isinstance(statement, Store):
                require(defined >= {statement.index, statement.value}, "a store uses an undefined value")
                require(statement.value.type == statement.buffer.type, "a store has the wrong type")
            else:
                visit_loop(statement, defined)
        return defined

    def visit_loop(loop: Loop, defined: set[Node]) -> None:
        carries, reductions = loop.carries, loop.reductions
        require(
            defined >= {loop.count, *(c.initial for c in carries)}, "a loop starts from an undefined value"
        )
        require(not (loop.parallel and carries), "a parallel loop carries a value")
        require(all(c.next.type == c.initial.type for c in carries), "a carried value changes type")
        inner = visit(loop.body, defined | {loop.index, *(c.current for c in carries)})
        ends = {*(c.next for c in carries), *(r.term for r in reductions), loop.proceed} - {None}
        require(inner >= ends, "a trip ends with an undefined value")
        defined.update([c.result for c in carries], [r.result for r in reductions])
        if loop.trips is not None:
            defined.add(loop.trips)

    require(kernel.raised in visit(kernel.body, set()), "the raised flag is undefined")
