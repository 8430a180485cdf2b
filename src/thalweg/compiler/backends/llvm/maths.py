"""Transcendental functions on vectors: exp in line, most others from c/maths.c, and the rest lane by lane."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from thalweg.compiler.backends.llvm.target import Target, link, link_vector
from thalweg.compiler.backends.llvm.writer import Value, Writer, literal


class _ExpConstants(NamedTuple):
    integer: str
    fraction_bits: int
    bias: int
    lowest: float  # Below this, exp rounds to zero.
    highest: float  # Above this, it overflows.
    ln2_high: float  # Its trailing bits are zero, so a multiple of it is exact even without a fused add.
    ln2_low: float
    series: tuple[float, ...]  # Of (exp(r) - 1 - r) / r^2 for |r| <= 0.3466: Taylor's, economised.


_EXP = {
    "double": _ExpConstants(
        "i64",
        52,
        1023,
        -745.2,
        710.0,
        6.93147180369123816490e-01,
        1.90821492927058770002e-10,
        (
            0.5000000000000001,
            0.1666666666666667,
            0.04166666666662413,
            0.008333333333326136,
            0.001388888891721154,
            0.00019841269874817515,
            2.4801521299750923e-05,
            2.75572554044176e-06,
            2.7620086491464514e-07,
            2.5105215165649368e-08,
        ),
    ),
    "float": _ExpConstants(
        "i32",
        23,
        127,
        -104.0,
        89.0,
        0.693359375,
        -2.1219444005469057e-4,
        (
            0.5000000013468379,
            0.1666657697579495,
            0.04166646491457949,
            0.008363180121709215,
            0.0013933650354190183,
        ),
    ),
}


def call_maths(writer: Writer, target: Target, name: str, args: list[Value], *, inline_exp: bool) -> Value:
    """The function that C calls `name`, on scalars or on vectors of any whole number of registers."""
    first = args[0]
    if name == "opaque":
        return writer.emit(f"freeze {first}", first.element, first.width)
    if name == "to_float32":
        return writer.cast("fpext", writer.cast("fptrunc", first, "float"), first.element)
    symbol = name + "f" * (first.element == "float")
    if first.width == 1:
        link(symbol)
        return writer.call(symbol, first, *args)
    if name == "exp":
        if inline_exp:
            return _exp(writer, target, first)
        return _outlined(writer, name, args, lambda inner, x: _exp(inner, target, x))
    if vector_symbol := link_vector(name, first.element, target.instructions):
        call = partial(writer.call, vector_symbol, convention=target.vector_convention)
        return _by_register(writer, target, args, lambda *parts: call(parts[0], *parts))
    link(symbol)
    return _outlined(writer, name, args, lambda inner, *xs: _by_lane(inner, symbol, xs))


def _lanes(target: Target, value: Value) -> int:
    return target.register_bytes // (8 if value.element == "double" else 4)


def _by_register(writer: Writer, target: Target, args: list[Value], apply: Callable[..., Value]) -> Value:
    width = args[0].width
    if width == _lanes(target, args[0]):
        return apply(*args)
    low, high = (
        _by_register(writer, target, [writer.shuffle(arg, arg, half) for arg in args], apply)
        for half in (range(width // 2), range(width // 2, width))
    )
    return writer.shuffle(low, high, range(width))


def _by_lane(writer: Writer, symbol: str, args: tuple[Value, ...]) -> Value:
    result = args[0]
    for position in range(result.width):
        scalars = [writer.lane(arg, position) for arg in args]
        value = writer.call(symbol, scalars[0], *scalars)
        result = writer.emit(f"insertelement {result}, {value}, i32 {position}", result.element, result.width)
    return result


def _outlined(writer: Writer, name: str, args: list[Value], build: Callable[..., Value]) -> Value:
    """Call a helper that is written once, however often it is used."""
    helper = f"thalweg.{name}.{args[0].suffix}"
    if helper not in writer.preamble:
        inner = Writer(writer.preamble)
        parameters = [inner.fresh(arg.element, arg.width) for arg in args]
        inner.lines.append(f"ret {build(inner, *parameters)}")
        header = f"internal {args[0].type} @{helper}({', '.join(map(str, parameters))})"
        writer.preamble[helper] = inner.function(header)
    return writer.call(helper, args[0], *args)


def _exp(writer: Writer, target: Target, x: Value) -> Value:
    """exp(x) = 2^n exp(r), with x = n ln 2 + r (Cody and Waite 1980), free of branches.

    Most of a narrow peak underflows. Lanes that underflow to zero are computed from x = 0, as arithmetic that
    ends in subnormal numbers is slow on many processors.
    """
    constants = _EXP[x.element]

    def fused(a: Value, *rest: Value | float) -> Value:
        others = [v if isinstance(v, Value) else literal(v, x.element, x.width) for v in rest]
        return writer.intrinsic("llvm.fmuladd", a, *others)

    vanishes = writer.binary("fcmp olt", x, constants.lowest)
    x = writer.select(
        vanishes, 0.0, writer.select(writer.binary("fcmp ogt", x, constants.highest), constants.highest, x)
    )
    # Adding this leaves n, and the bias of two exponents, in the last bits.
    rounder = 1.5 * 2.0**constants.fraction_bits + 2 * constants.bias
    shifted = fused(x, 1 / math.log(2), rounder)
    n = writer.binary("fsub", shifted, rounder)
    r = fused(n, -constants.ln2_low, fused(n, -constants.ln2_high, x))
    # Even and odd terms are separate chains, which halves the latency.
    square = writer.binary("fmul", r, r)
    even, odd = (
        literal(terms[-1], x.element, x.width) for terms in (constants.series[::2], constants.series[1::2])
    )
    for term in constants.series[::2][-2::-1]:
        even = fused(even, square, term)
    for term in constants.series[1::2][-2::-1]:
        odd = fused(odd, square, term)
    excess = fused(fused(odd, r, even), square, r)  # exp(r) - 1
    if target.has_scalef:
        mantissa = writer.binary("fadd", excess, 1.0)
        result = _by_register(writer, target, [mantissa, n], lambda a, b: _scalef(writer, a, b))
    else:
        first, second = _two_powers(writer, constants, shifted)
        result = writer.binary("fmul", fused(excess, first, first), second)
    return writer.select(vanishes, 0.0, result)


def _scalef(writer: Writer, mantissa: Value, n: Value) -> Value:
    name = f"llvm.x86.avx512.mask.scalef.{'pd' if n.element == 'double' else 'ps'}.512"
    return writer.call(name, n, mantissa, n, n, literal(-1, f"i{n.width}"), literal(4, "i32"))


def _two_powers(writer: Writer, constants: _ExpConstants, shifted: Value) -> list[Value]:
    """Powers of two whose product is 2^n, which alone may be beyond the range of reals."""
    both = writer.cast("bitcast", shifted, constants.integer)
    half = writer.binary("lshr", both, 1)
    return [
        writer.cast("bitcast", writer.binary("shl", exponent, constants.fraction_bits), shifted.element)
        for exponent in (half, writer.binary("sub", both, half))
    ]
