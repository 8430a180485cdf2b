"""Recognising a cost that is a sum of squares, or an increasing function of one."""

import math
from collections import Counter
from typing import NamedTuple

from thalweg.compiler.ir.analysis import Value, reached, uses
from thalweg.compiler.ir.dependence import is_nan_test
from thalweg.compiler.ir.least_squares.fusion import fused
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, Procedure, Statement, Store, walk

MAX_TERMS = 4096  # In the code. A loop's trips count once.

_INCREASING = frozenset(("sqrt", "cbrt", "log", "log2", "log10", "log1p", "exp", "expm1"))


class Weight(NamedTuple):
    """A number times `factors` over `divisors`, none of which depends on the point."""

    number: float = 1.0
    factors: tuple[Node, ...] = ()
    divisors: tuple[Node, ...] = ()

    def times(self, other: "Weight") -> "Weight":
        return Weight(
            self.number * other.number, self.factors + other.factors, self.divisors + other.divisors
        )


class Term(NamedTuple):
    """weight * base ** power, summed over the trips of `loops` in which each mask has its given value."""

    base: Node
    power: int  # 2 for a residual, 1 for a loop's running total, and 0 for what is constant.
    weight: Weight = Weight()
    masks: tuple[tuple[Node, bool], ...] = ()
    loops: tuple[Loop, ...] = ()  # The outermost is first.

    @property
    def rows(self) -> int:
        """How many there are, at most."""
        return math.prod(loop.limit for loop in self.loops)


class SumOfSquares(NamedTuple):
    kernel: Procedure
    squares: list[Term]
    scales: list[Weight]  # Applied to the whole sum. The cost rises with it unless one is negative.


Sum = tuple[Term, ...]


def sum_of_squares(kernel: Procedure, point: Buffer, output: Buffer) -> SumOfSquares | None:
    """The squares are those of a kernel that is equivalent to this one, and stores less."""
    if _read(kernel, point, output, trusts_scratch=True) is None:  # Other costs don't pay for fusion.
        return None
    return _read(fused(kernel, point, output), point, output) or _read(kernel, point, output)


def _read(
    kernel: Procedure, point: Buffer, output: Buffer, trusts_scratch: bool = False
) -> SumOfSquares | None:
    stores = [s for s in walk(kernel.body) if isinstance(s, Store) and s.buffer is output]
    if output.size != 1 or len(stores) != 1 or stores[0] not in kernel.body:
        return None
    reader = _Reader(kernel, point, trusts_scratch)
    node, sign, scales = reader.innermost(stores[0].value)
    terms = [_scaled(term, Weight(sign)) for term in reader.sum_at(node) or ()]
    squares = [term for term in terms if term.power]
    if squares and all(term.power == 2 and 0 <= term.weight.number < math.inf for term in squares):
        return SumOfSquares(kernel, squares, scales)
    return None


def _varied(kernel: Procedure, point: Buffer) -> set[Value]:
    """What depends on the point. A test for NaN only says which data are missing, as in nanmean's divisor."""
    edges = [(a, b) for a, b in uses(kernel, None) if not (isinstance(b, Node) and is_nan_test(b))]
    return reached(edges, [point])


def _scaled(term: Term, weight: Weight) -> Term:
    return term._replace(weight=term.weight.times(weight))


class _Reader:
    """Writes each value as a sum of terms, where it can."""

    def __init__(self, kernel: Procedure, point: Buffer, trusts_scratch: bool) -> None:
        self.trusts_scratch = trusts_scratch  # Whether to suppose that whatever was stored is a square.
        self.varied = _varied(kernel, point)
        self.sums: dict[Node, Sum | None] = {}
        self.order: dict[Statement, int] = {s: k for k, s in enumerate(walk(kernel.body))}
        self.ready: dict[Node | Buffer, int] = {}  # The last statement that a value must wait for.
        self._body(kernel.body)

    def sum_at(self, node: Node) -> Sum | None:
        if node in self.varied:
            return self.sums.get(node)
        return () if node.is_constant(0) else (Term(node, 0),)

    def innermost(self, node: Node) -> tuple[Node, float, list[Weight]]:
        """The argument of the monotonic functions around a value, their sign, and their scales."""
        sign, scales = 1.0, []
        while True:
            node, weight = self._unscaled(_unguarded(node))
            sign *= math.copysign(1.0, weight.number) if weight.number else math.nan
            scales.append(weight._replace(number=1.0))
            varied = [arg for arg in node.args if arg in self.varied]
            if node.op in ("add", "subtract") and len(varied) == 1:
                sign *= -1 if node.op == "subtract" and varied[0] is node.args[1] else 1
            elif node.op not in _INCREASING and not self._is_power_of_sum(node):
                return node, sign, scales
            node = varied[0]

    def _is_power_of_sum(self, node: Node) -> bool:
        if node.op not in ("pow", "multiply"):
            return False
        base, other = node.args
        terms = self.sums.get(base)
        is_power = other is base if node.op == "multiply" else other.op == "const" and other.value > 0
        return is_power and bool(terms) and all(t.power == 2 and t.weight.number > 0 for t in terms or ())

    def _unscaled(self, node: Node) -> tuple[Node, Weight]:
        weight = Weight()
        while (step := self._scaling(node)) is not None:
            node, weight = step[0], weight.times(step[1])
        return node, weight

    def _scaling(self, node: Node) -> tuple[Node, Weight] | None:
        """The operand of which a node is a fixed multiple, if it is one."""
        if node.op == "negative":
            return node.args[0], Weight(-1.0)
        if node.op not in ("multiply", "divide"):
            return None
        a, b = node.args if node.op == "divide" or node.args[0] in self.varied else node.args[::-1]
        if b in self.varied:
            return None
        if b.op == "const" and b.value:
            return a, Weight(b.value if node.op == "multiply" else 1 / b.value)
        return a, Weight(factors=(b,)) if node.op == "multiply" else Weight(divisors=(b,))

    def _body(self, body: list[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Store):
                self.ready[statement.buffer] = self.order[statement]
            else:
                waits = [self.ready.get(arg, -1) for arg in statement.args]
                if statement.op == "load":
                    buffer = statement.value
                    waits.append(self.order[statement] if buffer.mutable else self.ready.get(buffer, -1))
                self.ready[statement] = max(waits, default=-1)
                if statement.type == "real" and statement in self.varied:
                    terms = self._operation(statement)
                    self.sums[statement] = terms if terms is None or len(terms) <= MAX_TERMS else None

    def _operation(self, node: Node) -> Sum | None:
        if (step := self._scaling(node)) is not None:
            return self._multiple(self.sum_at(step[0]), step[1])
        if node.op == "multiply":
            if node.args[0] is node.args[1]:
                return self._square(node.args[0])
            (a, left), (b, right) = map(self._unscaled, node.args)
            return self._multiple(self._square(a), left.times(right)) if a is b else None
        if node.op == "pow" and node.args[1].is_constant(2):
            return self._square(node.args[0])
        if node.op == "load" and node.value.space == "scratch" and self.trusts_scratch:
            return (Term(node, 2),)
        if node.op not in ("add", "subtract", "select"):
            return None
        first, second = map(self.sum_at, node.args[-2:])
        if node.op == "subtract":
            second = self._multiple(second, Weight(-1.0))
        if first is None or second is None:
            return None
        return self._choice(node.args[0], first, second) if node.op == "select" else first + second

    def _multiple(self, terms: Sum | None, weight: Weight) -> Sum | None:
        if terms is None:
            return None
        return self._placed([_scaled(term, weight) for term in terms], weight.factors + weight.divisors)

    def _placed(self, terms: list[Term], needed: tuple[Node, ...]) -> Sum | None:
        """The terms, if the values that they now need can be had before their loops begin."""
        last = max((self.ready.get(node, -1) for node in needed), default=-1)
        is_late = any(term.power and term.loops and self.order[term.loops[0]] <= last for term in terms)
        return None if is_late else tuple(terms)

    def _square(self, node: Node) -> Sum | None:
        """A magnitude has a kink at zero, so its parts are taken as the residuals."""
        node = _unguarded(node)
        if node.op == "sqrt" and (terms := self.sum_at(node.args[0])) is not None:
            return terms
        if node.op in ("fabs", "hypot"):
            return tuple(term for arg in node.args for term in self._square(arg) or ())
        inner, weight = self._unscaled(node) if node in self.varied else (node, Weight())
        if inner.op in ("fabs", "hypot") and inner is not node:
            return self._multiple(self._square(inner), weight.times(weight)) or (Term(node, 2),)
        return (Term(node, 2),)

    def _choice(self, condition: Node, if_true: Sum, if_false: Sum) -> Sum | None:
        common = Counter(if_true) & Counter(if_false)
        masked = [
            term._replace(masks=(*term.masks, (condition, wanted)))
            for wanted, arm in ((True, if_true), (False, if_false))
            for term in (Counter(arm) - common).elements()
        ]
        if condition in self.varied and not all(term.power for term in masked):
            return None  # The cost would jump where the squares don't.
        placed = self._placed(masked, (condition,))
        return None if placed is None else (*common.elements(), *placed)

    def _loop(self, loop: Loop) -> None:
        for carry in loop.carries:
            self.sums[carry.current] = (Term(carry.current, 1),)
        self._body(loop.body)

        def over_trips(start: Sum, terms: Sum) -> Sum | None:
            if any(term.loops and term.loops[0] not in loop.body for term in terms):
                return None  # Each trip adds the total of an earlier loop.
            return start + tuple(term._replace(loops=(loop, *term.loops)) for term in terms)

        for reduction in loop.reductions:
            self.ready[reduction.result] = self.order[loop]
            if reduction.op == "add" and (terms := self.sum_at(reduction.term)) is not None:
                self.sums[reduction.result] = over_trips((), terms)
        for carry in loop.carries:
            self.ready[carry.result] = self.order[loop]
            start, step, total = self.sum_at(carry.initial), self.sum_at(carry.next), Term(carry.current, 1)
            if start is not None and step is not None and step.count(total) == 1:
                self.sums[carry.result] = over_trips(start, tuple(term for term in step if term != total))


def _unguarded(node: Node) -> Node:
    """A norm's square root is guarded, so that its derivative at zero is zero."""
    if node.op == "select" and node.args[1].is_constant(0) and node.args[2].op == "sqrt":
        test, _, root = node.args
        if test.op == "equal" and test.args[0] is root.args[0] and test.args[1].is_constant(0):
            return root
    return node
