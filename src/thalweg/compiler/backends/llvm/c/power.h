// Powers and roots. pow and cbrt err by less than an ulp, so a result that a real can hold is exact.
#pragma once

#include "exponential.h"
#include "logarithm.h"

// An unevaluated sum, with about twice the digits of a real (Dekker 1971).
typedef struct {
    Vector high, low;
} Pair;

// ab + c, where c is zero or the sum is within a factor of two of it.
INLINE Pair fused_pair(Vector a, Vector b, Vector c) {
    Vector high = fused(a, b, c);
    return (Pair){high, fused(a, b, c - high)};
}

INLINE Pair product(Vector a, Vector b) {
    Vector high = a * b;
    return (Pair){high, fused(a, b, -high)};
}

// k ln 2 + u + u^3 (1/12 + u^2 P(u^2)), with u = 2f / (2 + f). exp magnifies its error by up to EXP_NORMAL.
INLINE Pair log_pair(Vector x) {
    Split split = log_split(x);
    Vector f = split.f, half = f * 0.5f, inverse = 1 / (half + 1);
    Vector u = f * inverse, u_low = fused(-u, half, f - u) * inverse;
    Pair square = product(u, u), cube = product(square.high, u);
    Vector z = square.high;
    Pair factor = fused_pair(z, POLYNOMIAL(POW, z), WIDE(TWELFTH[0]));
    Pair sum = fused_pair(cube.high, factor.high, u);
    Vector slope = fused(z, fused(z, 0.0625f, 0.25f), 1);  // Of the sum, by u.
    Vector low = fused(u_low, slope, fused(cube.high, factor.low + TWELFTH[1], sum.low));
    low = fused(fused(square.low, u, cube.low), factor.high, low);
    Vector high = fused(split.k, LN2[0], sum.high);
    return (Pair){high, (fused(split.k, LN2[0], -high) + sum.high) + fused(split.k, LN2[1], low)};
}

EXPORT Vector thalweg_pow(Vector x, Vector y) {
    Pair logarithm = log_pair(x), exponent = product(y, logarithm.high);
    Reduced reduced = exp_reduce(exponent.high);
    reduced.low += fused(y, logarithm.low, exponent.low);
    Vector first = reduced.high + 1, lost = (1 - first) + reduced.high;
    Vector result = (first + (lost + exp_rest(reduced))) * reduced.power;
    Mask counts = not_less(exponent.high, EXP_VANISHES);
    Mask rare = not_positive_normal(x) | (counts & not_less(magnitude(exponent.high), EXP_NORMAL));
    return unless_pair(rare, LIBM(pow), x, y, choose(counts, result, 0));
}

EXPORT Vector thalweg_cbrt(Vector x) {
    // A real's bits are nearly its logarithm, so a third of them gives y = a^(-1/3) to 4% (Blinn 1997).
    const int dropped = BY_DTYPE(32, 10);
    const real third = (real)1 / 3, bias = (real)((BIAS - 0.05) * 4 / 3 * (1 << (FRACTION_BITS - dropped)));
    Vector a = magnitude(x);
    Vector y = (Vector)((Bits)fused(to_real((Bits)a >> dropped, 0), -third, ROUNDER + bias) << dropped);
    // With e = 1 - a y^3, the root is y (1 - e)^(-1/3). Three terms of that series quadruple the digits.
    static const real series[] = {(real)1 / 3, (real)2 / 9, (real)14 / 81};
    for (int step = 0; step < BY_DTYPE(2, 1); step++) {
        Vector e = fused(-(a * y), y * y, 1);
        y = fused(y * e, POLYNOMIAL(series, e), y);
    }
    Vector square = y * y, near = a * square;
    Vector result = fused(fused(-near, near * near, a), square * third, near);  // A step of Newton's.
    return unless(not_between(a, BY_DTYPE(0x1p-960, 0x1p-100f), INFINITY), LIBM(cbrt), x, times_sign(result, x));
}

EXPORT Vector thalweg_hypot(Vector x, Vector y) {
    Vector square = fused(x, x, y * y);
    return unless_pair(not_between(square, 1 / (SQUARABLE * SQUARABLE), INFINITY), LIBM(hypot), x, y, root(square));
}
