"""The kernel that gives a least-squares cost with the Gram matrix of [J T, r], in one pass over the data.

Each row of the Jacobian J comes from sparse forward mode (Griewank and Walther 2008, section 7.2). It is
multiplied by the triangle T before it is squared, as in CholeskyQR2 (Fukaya et al. 2014), so the matrix has
the squared condition number of J T and not that of J.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from thalweg.compiler.ir.analysis import Value, differentiable_operands, influencing
from thalweg.compiler.ir.dependence import dependence, is_nan_test
from thalweg.compiler.ir.derivatives.tangents import ForwardSweep
from thalweg.compiler.ir.graph import Graph
from thalweg.compiler.ir.least_squares.squares import SumOfSquares, Term, Weight
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, walk

MAX_VARIABLES = 40  # The code grows as their square.
# Empirical. If the code of all the rows would have more products, the rows of short loops share one loop.
MAX_UNSHARED_PRODUCTS = 400
MAX_STORED_ROWS = 1024  # Of one square.


class Gram(NamedTuple):
    graph: Graph
    input: Buffer  # The point, and then T's upper triangle by columns.
    output: Buffer  # The cost, and then the matrix's upper triangle by columns.
    raised: Node


class _Row(NamedTuple):
    entries: list[Node]  # Of [J, r].
    weight: Node


def gram(point: Buffer, output: Buffer, cost: SumOfSquares) -> Gram:
    graph, n = Graph(cost.kernel.dtype), point.size
    given = Buffer("real", n + _triangle(n), "input", graph.root)
    results = Buffer("real", 1 + _triangle(n + 1), "output", graph.root)
    sweep = _SparseSweep(graph, cost.kernel, point, output, given)
    rows = _Rows(sweep, given, cost.squares)
    signs = graph.scratch("real", 1)
    with sweep.each_pass() as first:
        variables = [first + k for k in range(sweep.width)]
        sweep.run(variables, lambda _, value, __: graph.store(results, 0, value))
        rows.store(variables)
        validity = math.prod((sweep.weight(scale) < 0.0).select(math.nan, 1.0) for scale in cost.scales)
        graph.store(signs, 0, validity)
    validity = validity if sweep.passes == 1 else graph.load(signs, 0)
    for position, total in enumerate(rows.totals(), 1):
        graph.store(results, position, total * validity)
    return Gram(graph, given, results, sweep.raised)


def _triangle(n: int) -> int:
    return n * (n + 1) // 2


class _SparseSweep(ForwardSweep):
    """All the variables at once, unless it is narrow, with no tangent where there is no dependence."""

    def __init__(
        self, graph: Graph, forward: Procedure, point: Buffer, output: Buffer, given: Buffer
    ) -> None:
        super().__init__(graph, forward, point, output, point.size)
        self.copies[point] = given
        self.variables_of = {} if self.is_narrow else dependence(forward, point, differentiable_operands)
        nodes = [node for node in walk(forward.body) if isinstance(node, Node) and not is_nan_test(node)]
        self.exact = influencing(
            forward,
            [n for n in nodes if n.op == "fmod" or (n.op != "load" and not differentiable_operands(n))],
        )

    def has_tangent(self, value: Value, direction: int) -> bool:
        return value in self.active and (self.is_narrow or bool(self.variables_of[value] >> direction & 1))

    def rebuilt(self, node: Node, args: list[Node]) -> Node:
        """A division in a loop becomes a product, unless its last digit may decide a test or a rounding."""
        if node.op == "divide" and node.args[1].region.depth < node.region.depth and node not in self.exact:
            return args[0] * (1.0 / args[1])
        return super().rebuilt(node, args)

    def _push_forwards(self, node: Node) -> list[tuple[Node, Callable[[Node], Node]]]:
        return [] if node.op == "step_end" else super()._push_forwards(node)

    def weight(self, weight: Weight) -> Node:
        product = math.prod(
            (self.values[f] for f in weight.factors), start=self.graph.constant(weight.number)
        )
        return functools.reduce(operator.truediv, (self.values[d] for d in weight.divisors), product)


class _Rows:
    """Adds the products of each square's row to the loops that the sweep has built."""

    def __init__(self, sweep: _SparseSweep, given: Buffer, squares: list[Term]) -> None:
        self.sweep, self.graph, self.n = sweep, sweep.graph, sweep.point.size
        n, graph = self.n, self.graph
        self.columns = [[graph.load(given, n + _triangle(j) + i) for i in range(j + 1)] for j in range(n)]
        self.is_free = [
            functools.reduce(operator.or_, [column[i].differs(0.0) for column in self.columns[i:]])
            for i in range(n)
        ]
        short = [square for square in squares if square.rows <= MAX_STORED_ROWS]
        is_crowded = len(short) > 1 and len(squares) * _triangle(n + 1) > MAX_UNSHARED_PRODUCTS
        self.stored = short if is_crowded else []
        self.direct = [s for s in squares if s.rows > MAX_STORED_ROWS] if is_crowded else squares
        if sweep.is_narrow:
            self.stored, self.direct = squares, []
        self.height = sum(square.rows for square in self.stored)
        # By columns: J, r and the weights. Rows that no trip reaches stay zero.
        self.table = graph.scratch("real", self.height * (n + 2), mutable=True)
        if self.stored:
            with graph.loop(self.table.size, parallel=True) as region:
                graph.store(self.table, region.loop.index, 0.0)

    def totals(self) -> list[Node]:
        by_loops: dict[tuple[Loop, ...], list[list[Node]]] = defaultdict(list)
        for square in self.direct:
            by_loops[square.loops].append(self._products(self._row(square, self.is_free)))
        parts = [self._stored_totals()] if self.stored else []
        for loops, products in by_loops.items():
            totals = [self._sum(terms) for terms in zip(*products, strict=True)]
            for loop in reversed(loops):
                region = self.sweep.regions[loop.index.region]
                totals = [t if t.is_constant(0) else region.reduce("add", t) for t in totals]
            parts.append(totals)
        return [self._sum(terms) for terms in zip(*parts, strict=True)]

    def store(self, variables: list[Node]) -> None:
        """Fill the table's columns for the variables of this pass."""
        graph, sweep, first = self.graph, self.sweep, 0
        columns = [*variables, graph.constant(self.n), graph.constant(self.n + 1)]
        for square in self.stored:
            row = self._row(square, [graph.true] * sweep.width)
            position, region = graph.constant(0), graph.region
            for loop in square.loops:
                position = position * loop.limit + sweep.values[loop.index]
                region = sweep.regions[loop.index.region]
            with graph.inside(region):
                for column, entry in zip(columns, [*row.entries, row.weight], strict=True):
                    if not entry.is_constant(0):
                        graph.store(self.table, position + (first + column * self.height), entry)
            first += square.rows

    def _stored_totals(self) -> list[Node]:
        graph = self.graph
        with graph.loop(self.height, parallel=True) as region:
            starts = range(0, self.table.size, self.height)
            *slopes, residual, weight = [graph.load(self.table, region.loop.index + k) for k in starts]
            slopes = [is_free.select(slope, 0.0) for is_free, slope in zip(self.is_free, slopes, strict=True)]
            return [region.reduce("add", term) for term in self._products(_Row([*slopes, residual], weight))]

    def _row(self, square: Term, are_free: list[Node]) -> _Row:
        values, counts = self.sweep.values, self.graph.true
        for condition, wanted in square.masks:
            counts &= values[condition] if wanted else ~values[condition]
        entries = [
            t if t.op == "const" and counts.op == "const" else self.sweep.chains.clean(t, counts & is_free)
            for t, is_free in zip(
                self.sweep.tangents.get(square.base, self.sweep.zeros), are_free, strict=True
            )
        ]
        weight = self.sweep.weight(square.weight)
        weight = (weight < 0.0).select(math.nan, weight)
        return _Row(
            [*entries, counts.select(values[square.base], 0.0)],
            weight if weight.op == "const" else counts.select(weight, 0.0),
        )

    def _products(self, row: _Row) -> list[Node]:
        *slopes, residual = row.entries
        entries = [self._sum(map(self._product, slopes, column)) for column in self.columns] + [residual]
        weighted = [entry if entry.is_constant(0) else entry * row.weight for entry in entries]
        return [self._product(a, b) for j, b in enumerate(weighted) for a in entries[: j + 1]]

    def _product(self, a: Node, b: Node) -> Node:
        if a.is_constant(0) or b.is_constant(0):
            return self.graph.constant(0.0)
        return a * b if a.op == "const" else a.apply("fusible_multiply", b)

    def _sum(self, terms: Iterable[Node]) -> Node:
        """Those that are computed outside loops are added there."""
        kept = sorted((term for term in terms if not term.is_constant(0)), key=lambda term: term.region.depth)
        return functools.reduce(operator.add, kept) if kept else self.graph.constant(0.0)
