// Logarithms and inverse hyperbolic functions, from x = 2^k (1 + f) with 1 + f between the roots of 1/2 and 2.
// Then log(1 + f) = 2 atanh(s), with s = f / (2 + f) (Cody and Waite 1980).
#pragma once

#include "coefficients.h"
#include "exponential.h"

#define LOG10_E ((real)0.4342944819032518)
#define SQUARABLE ((real)BY_DTYPE(0x1p500, 0x1p60))

typedef struct {
    Vector k, f;
    Bits exponent;  // k, where a real has its exponent.
} Split;

INLINE Split log_split(Vector x) {
    Bits one = (Bits)WIDE((real)1), carried = (Bits)x + (one - (Bits)WIDE((real)0.7071067811865476));
    Bits exponent = (carried & (Bits)WIDE((real)INFINITY)) - one;
    return (Split){to_real(carried >> FRACTION_BITS, BIAS), (Vector)((Bits)x - exponent) - 1, exponent};
}

// log(1 + f). As 2s = f - sf, the rounding of s touches only the terms after the first.
INLINE Vector log_near_one(Vector f) {
    Vector s = f / (f + 2), z = s * s;
    return fused(s, fused(z, POLYNOMIAL(LOG, z), -f), f);
}

INLINE Mask not_positive_normal(Vector x) { return not_between(x, LEAST_NORMAL, INFINITY); }

EXPORT Vector thalweg_log(Vector x) {
    Split split = log_split(x);
    return unless(not_positive_normal(x), LIBM(log), x, fused(split.k, LN2[0], log_near_one(split.f)));
}

EXPORT Vector thalweg_log2(Vector x) {
    Split split = log_split(x);
    return unless(not_positive_normal(x), LIBM(log2), x, fused(log_near_one(split.f), LOG2_E, split.k));
}

// The second part of log10(2) makes this exact at powers of ten.
EXPORT Vector thalweg_log10(Vector x) {
    Split split = log_split(x);
    Vector rest = fused(log_near_one(split.f), LOG10_E, split.k * LOG10_2[1]);
    return unless(not_positive_normal(x), LIBM(log10), x, fused(split.k, LOG10_2[0], rest));
}

// 1 + x is rounded, so it gives only k, and f = 2^-k x + (2^-k - 1).
INLINE Vector log1p_normal(Vector x) {
    Split split = log_split(x + 1);
    Vector scale = (Vector)((Bits)WIDE((real)1) - split.exponent);
    return fused(split.k, LN2[0], log_near_one(fused(x, scale, scale - 1)));
}

EXPORT Vector thalweg_log1p(Vector x) {
    Vector result = times_sign(magnitude(log1p_normal(x)), x);  // Keeps a zero's sign.
    return unless(not_between(x, -1, SQUARABLE), LIBM(log1p), x, result);
}

EXPORT Vector thalweg_asinh(Vector x) {
    Vector a = magnitude(x), result = log1p_normal(fused(a, a / (root(fused(a, a, 1)) + 1), a));
    return unless(not_less(a, SQUARABLE), LIBM(asinh), x, times_sign(result, x));
}

EXPORT Vector thalweg_acosh(Vector x) {
    Vector result = log1p_normal((x - 1) + root(fused(x, x, -1)));
    return unless(not_between(x, 1, SQUARABLE), LIBM(acosh), x, result);
}

EXPORT Vector thalweg_atanh(Vector x) {
    Vector a = magnitude(x), result = log1p_normal((a + a) / (1 - a)) * 0.5f;
    return unless(not_less(a, 1), LIBM(atanh), x, times_sign(result, x));
}
