"""Identities that hold exactly, for NaN, infinities and signed zeros too, and the ranges of ints."""

import math

from thalweg.compiler.ir.nodes import INT_MAX, INT_MIN, Node


def simplified(op: str, args: tuple[Node, ...]) -> Node | bool | int | None:
    """Something simpler that equals op(*args), or None. A constant operand that commutes comes last."""
    first, last = args[0], args[-1]
    if op in ("negative", "not"):
        return first.args[0] if first.op == op else None
    if first.type == "bool":
        return _simplified_logic(op, first, last)
    if op in ("multiply", "divide", "quotient") and last.is_constant(1):
        return first
    if first.type == "int":
        return _simplified_int(op, first, last)
    if op == "divide" and last.op == "const" and _is_modest_power_of_two(last.value):
        return first * (1 / last.value)
    return None


def _is_modest_power_of_two(number: float) -> bool:
    mantissa, exponent = math.frexp(number)
    return abs(mantissa) == 0.5 and abs(exponent) < 100


def _simplified_logic(op: str, a: Node, b: Node) -> Node | bool | None:
    if op not in ("and", "or"):
        return None
    deciding = op == "or"
    if b.op == "const":
        return deciding if b.value == deciding else a
    if a is b:
        return a
    if _opposite(a, b):
        return deciding
    if op == "or" and a.op == b.op == "and":
        # The two arms of a branch meet again: (path and c) or (path and not c).
        for (path, c), (other, d) in ((a.args, b.args), (a.args[::-1], b.args[::-1])):
            if path is other and _opposite(c, d):
                return path
    return None


def _opposite(a: Node, b: Node) -> bool:
    return (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a)


def _simplified_int(op: str, a: Node, b: Node) -> Node | bool | int | None:
    if op == "add" and b.op == "const":
        if a.op == "add" and a.args[1].op == "const":
            return a.args[0] + (a.args[1].value + b.value)
        return a if b.value == 0 else None
    if op == "subtract":
        return a + -b.value if b.op == "const" else constant_difference(a, b)
    if op == "multiply" and b.is_constant(0):
        return 0
    if op == "less" and (a.high < b.low or a.low >= b.high):
        return a.high < b.low
    if op == "less_equal" and (a.high <= b.low or a.low > b.high):
        return a.high <= b.low
    if op in ("equal", "not_equal") and (a.high < b.low or b.high < a.low):
        return op == "not_equal"
    if op in ("minimum", "maximum") and (a.high <= b.low or b.high <= a.low):
        return a if (a.high <= b.low) == (op == "minimum") else b
    return None


def affine(node: Node, depth: int = 12) -> dict[Node | None, int]:
    """An int as a sum of multiples of other nodes. The key None holds the constant term."""
    if node.op == "const":
        return {None: node.value}
    if depth and node.op in ("add", "subtract"):
        terms, sign = affine(node.args[0], depth - 1), 1 if node.op == "add" else -1
        for term, factor in affine(node.args[1], depth - 1).items():
            terms[term] = terms.get(term, 0) + sign * factor
        return terms
    if depth and node.op == "multiply" and node.args[1].op == "const":
        return {term: factor * node.args[1].value for term, factor in affine(node.args[0], depth - 1).items()}
    return {node: 1}


def constant_difference(a: Node, b: Node) -> int | None:
    """a - b, if that is the same whatever the ints that they are made of."""
    left, right = affine(a), affine(b)
    difference = left.pop(None, 0) - right.pop(None, 0)
    return difference if all(left.get(term, 0) == right.get(term, 0) for term in left | right) else None


def int_range(op: str, args: tuple[Node, ...]) -> tuple[int, int]:
    """Inclusive bounds on the int op(*args)."""
    a, b = args[-2:] if len(args) > 1 else args * 2
    low, high = INT_MIN, INT_MAX
    if op == "add":
        low, high = a.low + b.low, a.high + b.high
    elif op == "subtract":
        low, high = a.low - b.high, a.high - b.low
    elif op == "multiply":
        corners = (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)
        low, high = min(corners), max(corners)
    elif op == "select":
        low, high = min(a.low, b.low), max(a.high, b.high)
    elif op in ("minimum", "maximum"):
        pick = min if op == "minimum" else max
        low, high = pick(a.low, b.low), pick(a.high, b.high)
    elif op == "to_int" and a.type == "bool":
        low, high = 0, 1
    elif op == "and" and max(a.low, b.low) >= 0:
        low, high = 0, min(side.high for side in (a, b) if side.low >= 0)
    elif a.low >= 0 and b.low >= 0:
        low, high = _natural_range(op, a, b)
    return (low, high) if low >= INT_MIN and high <= INT_MAX else (INT_MIN, INT_MAX)


def _natural_range(op: str, a: Node, b: Node) -> tuple[int, int]:
    if op == "quotient" and b.low > 0:
        return a.low // b.high, a.high // b.low
    if op == "remainder":
        return 0, min(a.high, b.high - 1)
    if op in ("or", "xor"):
        return 0, 2 ** max(a.high, b.high).bit_length() - 1
    if op == "shift_left" and b.high < 64:
        return a.low << b.low, a.high << b.high
    if op == "shift_right" and b.high < 64:
        return a.low >> b.high, a.high >> b.low
    return INT_MIN, INT_MAX
