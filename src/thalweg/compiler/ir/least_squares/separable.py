"""The structure of a least-squares model: its linear variables (Golub and Pereyra 1973), and its terms."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from thalweg.compiler.ir.analysis import has_solver, reached
from thalweg.compiler.ir.dependence import Place, Variables, dependence, flows, is_nan_test, members
from thalweg.compiler.ir.least_squares.squares import SumOfSquares
from thalweg.compiler.ir.nodes import Buffer, Loop, Node, walk

_ADDITIVE = frozenset(("add", "subtract", "negative", "select"))


@dataclass(frozen=True)
class LeastSquares:
    """`linear` is a largest set of variables in which the code shows the residuals to be jointly affine.

    `terms` has all the others, in groups that enter the same additive terms of the model.
    """

    linear: tuple[int, ...]
    terms: tuple[tuple[int, ...], ...]
    has_solver: bool  # Whose steps may make the residuals jump.
    is_loose: bool  # Whether its tolerance is so loose that the Gram matrix leaves out its error's slope.
    rows: int  # The residuals, at most.


def structure_of(point: Buffer, cost: SumOfSquares) -> LeastSquares:
    kernel = cost.kernel
    variables = dependence(kernel, point, lambda node: () if is_nan_test(node) else node.args)
    sources: dict[Place, list[Place]] = defaultdict(list)
    for used, user in flows(kernel, None):
        sources[user].append(used)
    residuals = [square.base for square in cost.squares]
    masks = [
        node for mask in {m for s in cost.squares for m, _ in s.masks} for node in _deciders(mask, residuals)
    ]
    masks += [s.proceed for s in walk(kernel.body) if isinstance(s, Loop) and s.proceed is not None]
    model = reached(((user, used) for user in sources for used in sources[user]), [*residuals, *masks])
    linear = _largest_independent_set(_conflicts(point, model, variables))
    terms = sorted(_terms(residuals, sources, variables, linear))
    groups = defaultdict(list)
    for k in members(2**point.size - 1 & ~linear):
        groups[tuple(term for term in terms if term >> k & 1)].append(k)
    is_loose = any(type(node) is Node and node.op == "step_end" for node in walk(kernel.body))
    rows = sum(square.rows for square in cost.squares)
    return LeastSquares(
        members(linear), tuple(map(tuple, groups.values())), has_solver(kernel), is_loose, rows
    )


def _deciders(mask: Node, residuals: list[Node]) -> list[Node]:
    """What a mask depends on. A square is NaN only if its residual is, so nansum's test adds nothing."""
    if not is_nan_test(mask):
        return [mask]
    seen, pending, found = set(residuals), [mask.args[0]], []
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if node.op in ("multiply", "add", "fabs", "hypot"):
                pending += node.args
            elif node.op == "divide":
                pending.append(node.args[0])
                found.append(node.args[1])
            else:
                found.append(node)
    return found


def _union(sets: Iterable[Variables]) -> Variables:
    return functools.reduce(operator.or_, sets, 0)


def _conflicts(point: Buffer, model: set[Place], variables: dict[Place, Variables]) -> list[Variables]:
    """For each variable, those that can't be linear along with it. It is among them if it never can."""
    products: set[tuple[Variables, Variables]] = set()
    for node in model:
        if not isinstance(node, Node) or is_nan_test(node):
            continue
        args = [variables[arg] for arg in node.args]
        if node.type == "real" and node.op == "multiply":
            products.add((args[0], args[1]))
        elif node.op == "divide":
            products.add((args[1], args[1]))
        elif node.op in ("carried", "result") and getattr(node.value, "op", "add") != "add":
            products.add((variables[node], variables[node]))
        elif node.type != "real" or node.op not in _ADDITIVE:
            products.add((_union(args), _union(args)))
    conflicts = [0] * point.size
    for a, b in products:
        for one, other in ((a, b), (b, a)):
            for k in members(one):
                conflicts[k] |= other
    return conflicts


def _largest_independent_set(conflicts: list[Variables]) -> Variables:
    """By branching (Tarjan and Trojanowski 1977). A tie goes to the earlier variable."""

    @functools.cache
    def largest(candidates: Variables) -> Variables:
        if not candidates:
            return 0
        first = candidates & -candidates
        rivals = conflicts[first.bit_length() - 1] & candidates
        taken = first | largest(candidates & ~first & ~rivals)
        return (
            taken if rivals.bit_count() < 2 else max(taken, largest(candidates & ~first), key=int.bit_count)
        )

    return largest(_union(1 << k for k, rivals in enumerate(conflicts) if not rivals >> k & 1))


def _terms(
    residuals: list[Node],
    sources: dict[Place, list[Place]],
    variables: dict[Place, Variables],
    linear: Variables,
) -> set[Variables]:
    """The nonlinear variables of each term. A factor of a sum that has its own amplitudes joins each term."""
    terms: set[Variables] = set()
    seen: set[tuple[Place, Variables]] = set()
    pending: list[tuple[Place, Variables]] = [(residual, 0) for residual in residuals]
    while pending:
        node, common = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        parts = sources.get(node, [])
        if isinstance(node, Node) and node.op in ("multiply", "divide"):
            a, b = node.args
            if node.op == "multiply" and (not variables[a] or variables[b] & linear):
                a, b = b, a
            parts = [a] if variables[a] & linear or not variables[b] else []
            common |= variables[b]
        elif isinstance(node, Node) and node.op not in _ADDITIVE | {"load", "carried", "result"}:
            parts = []
        if isinstance(node, Node) and node.op == "select":
            pending += [(arm, common | variables[node.args[0]]) for arm in node.args[1:]]
        elif parts and variables[node] & ~linear & ~common:
            pending += [(part, common) for part in parts if variables[part]]
        else:
            terms.add((variables[node] | common) & ~linear)
    return terms
