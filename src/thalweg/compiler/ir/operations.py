"""The operations of the IR: one row each, with its meaning, its derivative and its spelling per target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Pullback = Callable[..., Any]


@dataclass(eq=False, repr=False)
class Operation:
    """One row.

    `operands` is how they are converted: all to "real"; to the wider of int and real ("number", and
    "compare", which gives a bool); or to the wider of bool and int ("bits").
    `pullbacks` has, for each operand, a function of (cotangent, result, *operands), or None for a
    derivative of zero. It is itself None if the derivative is unknown.
    `c` is a C expression. `llvm` is an instruction, "llvm." and an intrinsic, or "@" and a function of
    the maths library. `llvm_int` takes its place for int and bool operands.
    """

    reference: Callable[..., Any]
    operands: Literal["real", "number", "compare", "bits", "special"]
    pullbacks: tuple[Pullback | None, ...] | None
    c: str
    llvm: str
    llvm_int: str = ""
    cost: Literal["arithmetic", "divide", "transcendental"] = "arithmetic"


def _library(name: str, reference: Callable[..., Any], *pullbacks: Pullback) -> Operation:
    spelling = f"{name}({{0}})" if len(pullbacks) < 2 else f"{name}({{0}}, {{1}})"
    return Operation(reference, "real", pullbacks or None, spelling, f"@{name}", cost="transcendental")


def _rounding(name: str, reference: Callable[..., Any]) -> Operation:
    return Operation(reference, "real", (None,), f"{name}({{0}})", f"llvm.{name}")


def _comparison(reference: Callable[..., Any], symbol: str, real: str, integer: str) -> Operation:
    return Operation(reference, "compare", (), f"{{0}} {symbol} {{1}}", f"fcmp {real}", f"icmp {integer}")


def _bits(reference: Callable[..., Any], symbol: str, llvm: str) -> Operation:
    return Operation(reference, "bits", (), f"{{0}} {symbol} {{1}}", "", llvm)


def _extreme(reference: Callable[..., Any], symbol: str, name: str, first_wins: Pullback) -> Operation:
    """As in NumPy, NaN in either operand gives NaN."""
    pullbacks = (
        lambda g, y, a, b: first_wins(a, b).select(g, 0.0),
        lambda g, y, a, b: first_wins(a, b).select(0.0, g),
    )
    spelling = f"({{0}} {symbol} {{1}} || {{0}} != {{0}}) ? {{0}} : {{1}}"
    return Operation(reference, "number", pullbacks, spelling, name, f"llvm.s{name[:3]}")


def _scipy(name: str) -> Callable[..., Any]:
    def reference(x: float) -> float:
        from scipy import special

        return getattr(special, name)(x)

    return reference


def _power_by_base(g: Any, y: Any, a: Any, b: Any) -> Any:
    return b.equals(0.0).select(0.0, g * b * a.apply("pow", b - 1.0))


def _power_by_exponent(g: Any, y: Any, a: Any, b: Any) -> Any:
    return g * y * a.equals(0.0).select(1.0, a).apply("log")


def _hypot_by(g: Any, y: Any, side: Any) -> Any:
    return y.equals(0.0).select(0.0, g * side / y)


_LN2, _LN10, _ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)

OPERATIONS: dict[str, Operation] = {
    "add": Operation(np.add, "number", (lambda g, *_: g, lambda g, *_: g), "{0} + {1}", "fadd", "add"),
    "subtract": Operation(
        np.subtract, "number", (lambda g, *_: g, lambda g, *_: -g), "{0} - {1}", "fsub", "sub"
    ),
    "multiply": Operation(
        np.multiply,
        "number",
        (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
        "{0} * {1}",
        "fmul",
        "mul",
    ),
    # A product of finite numbers that needn't be rounded before it is added to something.
    "fusible_multiply": Operation(
        np.multiply,
        "real",
        (
            lambda g, y, a, b: g.apply("fusible_multiply", b),
            lambda g, y, a, b: g.apply("fusible_multiply", a),
        ),
        "{0} * {1}",
        "fmul",
    ),
    "divide": Operation(
        np.divide,
        "real",
        (lambda g, y, a, b: g * (1.0 / b), lambda g, y, a, b: -(g * (1.0 / b)) * y),
        "{0} / {1}",
        "fdiv",
        cost="divide",
    ),
    "negative": Operation(np.negative, "number", (lambda g, *_: -g,), "-({0})", "fneg"),
    "maximum": _extreme(np.maximum, ">", "maximum", lambda a, b: a >= b),
    "minimum": _extreme(np.minimum, "<", "minimum", lambda a, b: a <= b),
    "fabs": Operation(
        np.fabs,
        "real",
        (lambda g, y, x: (x < 0.0).select(-g, (x > 0.0).select(g, 0.0)),),
        "fabs({0})",
        "llvm.fabs",
    ),
    "copysign": Operation(
        np.copysign,
        "real",
        (lambda g, y, a, b: y.equals(a).select(g, -g), None),
        "copysign({0}, {1})",
        "llvm.copysign",
    ),
    "sqrt": Operation(
        np.sqrt, "real", (lambda g, y, x: g * (0.5 / y),), "sqrt({0})", "llvm.sqrt", cost="divide"
    ),
    "floor": _rounding("floor", np.floor),
    "ceil": _rounding("ceil", np.ceil),
    "trunc": _rounding("trunc", np.trunc),
    "rint": _rounding("rint", np.rint),
    "less": _comparison(np.less, "<", "olt", "slt"),
    "less_equal": _comparison(np.less_equal, "<=", "ole", "sle"),
    "equal": _comparison(np.equal, "==", "oeq", "eq"),
    "not_equal": _comparison(np.not_equal, "!=", "une", "ne"),
    "and": _bits(np.bitwise_and, "&", "and"),
    "or": _bits(np.bitwise_or, "|", "or"),
    "xor": _bits(np.bitwise_xor, "^", "xor"),
    # A shift is by 0 to 63. A division truncates, and its divisor is never zero.
    "shift_left": _bits(np.left_shift, "<<", "shl"),
    "shift_right": _bits(np.right_shift, ">>", "ashr"),
    "quotient": _bits(lambda a, b: (a - np.fmod(a, b)) // b, "/", "sdiv"),
    "remainder": _bits(np.fmod, "%", "srem"),
    "not": Operation(np.logical_not, "special", (), "!{0}", "not"),
    "select": Operation(
        np.where,
        "special",
        (None, lambda g, y, c, a, b: c.select(g, 0.0), lambda g, y, c, a, b: c.select(0.0, g)),
        "{0} ? {1} : {2}",
        "select",
    ),
    "to_real": Operation(float, "special", (None,), "(real)({0})", "convert"),
    # Truncates. A real that no int can hold gives an arbitrary int.
    "to_int": Operation(int, "special", (), "(long)({0})", "convert"),
    # Rounds a real to the nearest float32. The derivative is that of the smooth function underneath.
    "to_float32": Operation(np.float32, "real", (lambda g, *_: g,), "(float)({0})", "@to_float32"),
    # The same real, with a derivative that is unknown.
    "opaque": Operation(float, "real", None, "{0}", "@opaque"),
    # The same real, as a solver reads it to choose its steps. It has no derivative, and the jumps that follow
    # from it are within the solver's tolerance.
    "control": Operation(float, "real", (None,), "{0}", "@opaque"),
    # The same real, as the end of a solver's step that moves with the point. A gradient follows it. A Gram
    # matrix doesn't: a fit's steps and errors need the slopes of the equations, and those of a loose solver's
    # own error can be a hundred times as steep.
    "step_end": Operation(float, "real", (lambda g, *_: g,), "{0}", "@opaque"),
    # True if the bool is, at this point or at another in the same vector. Work that only some points need
    # may be skipped by it, if that work changes nothing for the others.
    "any_lane": Operation(bool, "special", (), "{0}", "any_lane"),
    "exp": _library("exp", np.exp, lambda g, y, x: g * y),
    "exp2": _library("exp2", np.exp2, lambda g, y, x: g * y * _LN2),
    "expm1": _library("expm1", np.expm1, lambda g, y, x: g * x.apply("exp")),
    "log": _library("log", np.log, lambda g, y, x: g / x),
    "log2": _library("log2", np.log2, lambda g, y, x: g / (x * _LN2)),
    "log10": _library("log10", np.log10, lambda g, y, x: g / (x * _LN10)),
    "log1p": _library("log1p", np.log1p, lambda g, y, x: g / (1.0 + x)),
    "cbrt": _library("cbrt", np.cbrt, lambda g, y, x: g / (3.0 * y * y)),
    "sin": _library("sin", np.sin, lambda g, y, x: g * x.apply("cos")),
    "cos": _library("cos", np.cos, lambda g, y, x: -g * x.apply("sin")),
    "tan": _library("tan", np.tan, lambda g, y, x: g * (1.0 + y * y)),
    "asin": _library("asin", np.arcsin, lambda g, y, x: g / ((1.0 - x) * (1.0 + x)).apply("sqrt")),
    "acos": _library("acos", np.arccos, lambda g, y, x: -g / ((1.0 - x) * (1.0 + x)).apply("sqrt")),
    "atan": _library("atan", np.arctan, lambda g, y, x: g / (1.0 + x * x)),
    "sinh": _library("sinh", np.sinh, lambda g, y, x: g * x.apply("cosh")),
    "cosh": _library("cosh", np.cosh, lambda g, y, x: g * x.apply("sinh")),
    "tanh": _library("tanh", np.tanh, lambda g, y, x: g * (1.0 - y * y)),
    "asinh": _library("asinh", np.arcsinh, lambda g, y, x: g / x.apply("hypot", 1.0)),
    "acosh": _library("acosh", np.arccosh, lambda g, y, x: g / ((x - 1.0) * (x + 1.0)).apply("sqrt")),
    "atanh": _library("atanh", np.arctanh, lambda g, y, x: g / ((1.0 - x) * (1.0 + x))),
    "erf": _library("erf", math.erf, lambda g, y, x: g * _ERF_SLOPE * (-x * x).apply("exp")),
    "erfc": _library("erfc", math.erfc, lambda g, y, x: g * -_ERF_SLOPE * (-x * x).apply("exp")),
    "lgamma": _library("lgamma", _scipy("gammaln")),
    "tgamma": _library("tgamma", _scipy("gamma")),
    "pow": _library("pow", np.power, _power_by_base, _power_by_exponent),
    "fmod": _library("fmod", np.fmod, lambda g, *_: g, lambda g, y, a, b: -g * ((a - y) / b).apply("rint")),
    "atan2": _library(
        "atan2",
        np.arctan2,
        lambda g, y, a, b: g * b / (a * a + b * b),
        lambda g, y, a, b: -g * a / (a * a + b * b),
    ),
    "hypot": _library(
        "hypot", np.hypot, lambda g, y, a, b: _hypot_by(g, y, a), lambda g, y, a, b: _hypot_by(g, y, b)
    ),
    "nextafter": _library("nextafter", np.nextafter, lambda g, *_: g, lambda g, *_: g * 0.0),
}
