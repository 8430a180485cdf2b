"""Facts about a kernel that the gradient and the back ends share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Statement, Store, walk
from thalweg.compiler.ir.operations import OPERATIONS

TYPICAL_WHILE_TRIPS = 20  # A guess, for counting the work of a loop that ends when it is ready.


Follows = Callable[[Node], Iterable[Node]]  # The operands that count for a node.
Value = Node | Buffer
Vertex = TypeVar("Vertex")


def uses(kernel: Procedure, follows: Follows | None) -> Iterator[tuple[Value, Value]]:
    """Pairs of a node or buffer and one that is made from it."""
    for statement in walk(kernel.body):
        if isinstance(statement, Node):
            for operand in follows(statement) if follows else statement.args:
                yield operand, statement
            if statement.op == "load":
                yield statement.value, statement
        elif isinstance(statement, Store):
            yield statement.value, statement.buffer
            if follows is None:
                yield statement.index, statement.buffer
        else:
            for carry in statement.carries:
                yield carry.initial, carry.current
                yield carry.next, carry.current
                yield carry.current, carry.result
            for reduction in statement.reductions:
                yield reduction.term, reduction.result


def reached(edges: Iterable[tuple[Vertex, Vertex]], starts: Iterable[Vertex]) -> set[Vertex]:
    onward: dict[Vertex, list[Vertex]] = defaultdict(list)
    for start, end in edges:
        onward[start].append(end)
    found, pending = set(), list(starts)
    while pending:
        item = pending.pop()
        if item not in found:
            found.add(item)
            pending += onward.get(item, ())
    return found


def influenced(kernel: Procedure, sources: Iterable[Value], follows: Follows | None = None) -> set[Value]:
    """The nodes and buffers that the sources reach."""
    return reached(uses(kernel, follows), sources)


def influenced_short_of(op: str, kernel: Procedure, sources: Iterable[Value]) -> set[Value]:
    """What the sources reach without passing through an operation."""
    edges = (pair for pair in uses(kernel, None) if not (type(pair[1]) is Node and pair[1].op == op))
    return reached(edges, sources)


def has_solver(kernel: Procedure) -> bool:
    """Whether it holds a solver that chooses its own steps."""
    return any(type(node) is Node and node.op == "control" for node in walk(kernel.body))


def influencing(kernel: Procedure, results: Iterable[Value], follows: Follows | None = None) -> set[Value]:
    """The nodes and buffers that reach the results."""
    return reached(((user, used) for used, user in uses(kernel, follows)), results)


def differentiable_operands(node: Node) -> Sequence[Node]:
    """The operands through which a derivative passes."""
    if node.type != "real" or node.op in ("const", "load"):
        return ()
    if node.op == "derivative":
        return node.args[1::2]
    pullbacks = OPERATIONS[node.op].pullbacks
    if pullbacks is None:
        return node.args
    return [arg for arg, pullback in zip(node.args, pullbacks, strict=True) if pullback]


def is_differentiable(kernel: Procedure) -> bool:
    """Whether the derivative of each of its operations is known."""
    rows = [OPERATIONS.get(node.op) for node in walk(kernel.body) if isinstance(node, Node)]
    return all(row is None or row.pullbacks is not None for row in rows)


def operands(node: Node) -> tuple[Node, ...]:
    """The nodes that a back end reads to compute this one."""
    return node.args[:1] if node.op == "derivative" else node.args


def fusible_sum(a: Node, b: Node) -> tuple[Node, Node, Node] | None:
    """a + b as the operands of a fused multiply-add, if it may be one."""
    for product, other in ((b, a), (a, b)):
        if product.op == "fusible_multiply" and product.region.depth >= other.region.depth:
            return product.args[0], product.args[1], other
    return None


def data_buffers(kernel: Procedure) -> list[Buffer]:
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


def scratch_layout(kernel: Procedure, size_of: Callable[[Buffer], int]) -> tuple[dict[Buffer, int], int]:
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


# Times on vectors, against exp; and for the square root, against a division.
_WEIGHTS = {
    "sqrt": 2,
    **dict.fromkeys(("expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"), 1.3),
    **dict.fromkeys(("asin", "acos", "sinh", "cosh", "tanh"), 1.3),
    **dict.fromkeys(("atan", "atan2", "acosh", "atanh"), 2),
    **dict.fromkeys(("asinh", "erf", "erfc"), 3),
    "pow": 5,
    **dict.fromkeys(("lgamma", "fmod", "nextafter"), 8),
    "tgamma": 30,
}


def usual_trips(loop: Loop) -> int:
    return loop.limit if loop.proceed is None else min(loop.limit, TYPICAL_WHILE_TRIPS)


def count_operations(
    body: list[Statement], trips_of: Callable[[Loop], int] = usual_trips
) -> dict[str, float]:
    """Operations in one run of these statements, by kind. A slow one counts as several."""
    counts = dict.fromkeys(("arithmetic", "divide", "transcendental", "memory"), 0.0)

    def visit(body: list[Statement], trips: float) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                inner = trips * trips_of(statement)
                counts["arithmetic"] += inner * len(statement.reductions)
                visit(statement.body, inner)
            elif isinstance(statement, Store) or statement.op == "load":
                counts["memory"] += trips
            elif statement.op in OPERATIONS and statement.type != "int":
                counts[OPERATIONS[statement.op].cost] += trips * _WEIGHTS.get(statement.op, 1)

    visit(body, 1.0)
    return counts


# Empirical: the time of each kind of operation, against that of an addition.
_WORK = {"arithmetic": 1, "divide": 4, "transcendental": 15, "memory": 1}


def work_of(body: list[Statement], trips_of: Callable[[Loop], int] = usual_trips) -> float:
    """The time of one run of these statements, in additions."""
    return sum(_WORK[kind] * count for kind, count in count_operations(body, trips_of).items())


def storage_of(kernel: Procedure) -> int:
    """The bytes of scratch memory that one point needs."""
    itemsize = {"int": 8, "real": kernel.dtype.itemsize}
    return scratch_layout(kernel, lambda buffer: buffer.size * itemsize[buffer.type])[1]
