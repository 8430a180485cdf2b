// Exponentials and hyperbolic functions, from x = n ln 2 + r with |r| <= ln 2 / 2 (Cody and Waite 1980).
#pragma once

#include "coefficients.h"

#define LOG2_E ((real)1.4426950408889634)
#define EXP_NORMAL ((real)BY_DTYPE(708, 87))      // Within this of zero, 2^n and exp(x) are normal numbers.
#define EXP_VANISHES ((real)BY_DTYPE(-746, -104))  // Below this, exp(x) rounds to zero.
#define EXP_NEGLIGIBLE ((real)BY_DTYPE(-40, -20))  // Below this, exp(x) is lost beside 1.

typedef struct {
    Vector power;      // 2^n
    Vector high, low;  // Their sum is r. The first is exact.
} Reduced;

INLINE Reduced exp_reduce(Vector x) {
    Vector shifted = fused(x, LOG2_E, ROUNDER + BIAS), n = shifted - (ROUNDER + BIAS);
    return (Reduced){(Vector)((Bits)shifted << FRACTION_BITS), fused(n, -LN2[0], x), n * -LN2[1]};
}

// exp(r) - 1 - x.high. The rounding of r touches only the terms after the first.
INLINE Vector exp_rest(Reduced x) {
    Vector r = x.high + x.low;
    return fused(r * r, POLYNOMIAL(EXP, r), x.low);
}

INLINE Vector exp_excess(Reduced x) { return x.high + exp_rest(x); }

INLINE Vector expm1_normal(Vector x) {
    Reduced reduced = exp_reduce(x);
    return fused(exp_excess(reduced), reduced.power, reduced.power - 1);
}

EXPORT Vector thalweg_expm1(Vector x) {
    Vector result = times_sign(magnitude(expm1_normal(at_least(x, EXP_NEGLIGIBLE))), x);  // Keeps a zero's sign.
    return unless(not_less(x, EXP_NORMAL), LIBM(expm1), x, result);
}

EXPORT Vector thalweg_exp2(Vector x) {
    Vector shifted = x + (ROUNDER + BIAS), power = (Vector)((Bits)shifted << FRACTION_BITS);
    Vector fraction = x - (shifted - (ROUNDER + BIAS)), r = fraction * LN2[0];
    Vector result = fused(fused(r * r, POLYNOMIAL(EXP, r), r), power, power);
    Mask counts = not_less(x, EXP_VANISHES * LOG2_E);
    return unless(counts & not_less(magnitude(x), BIAS - 2), LIBM(exp2), x, choose(counts, result, 0));
}

// With cosh(r) and sinh(r) from the even and odd terms of exp(r), the addition theorems need no division.
// This is (2^n + sign 2^-n) cosh(r) / 2 + (2^n - sign 2^-n) sinh(r) / 2.
INLINE Vector hyperbolic(Vector x, real sign) {
    Reduced reduced = exp_reduce(x);
    Vector r = reduced.high + reduced.low, z = r * r;
    Vector half = reduced.power * 0.5f;
    Vector inverse = (Vector)((Bits)WIDE((real)1) * 2 - (Bits)at_most(reduced.power, (real)0x1p64));
    Vector of_cosh = fused(inverse, sign / 2, half), of_sinh = fused(inverse, -sign / 2, half);
    Vector sinh_r = fused(r * z, horner(EXP + 1, COUNT(EXP) - 1, 2, z), r);
    return of_cosh + fused(of_sinh, sinh_r, of_cosh * z * horner(EXP, COUNT(EXP), 2, z));
}

EXPORT Vector thalweg_sinh(Vector x) {
    Vector a = magnitude(x);
    return unless(not_less(a, EXP_NORMAL), LIBM(sinh), x, times_sign(hyperbolic(a, -1), x));
}

EXPORT Vector thalweg_cosh(Vector x) {
    Vector a = magnitude(x);
    return unless(not_less(a, EXP_NORMAL), LIBM(cosh), x, hyperbolic(a, 1));
}

EXPORT Vector thalweg_tanh(Vector x) {
    Vector a = magnitude(x), e = expm1_normal(at_most(a + a, -EXP_NEGLIGIBLE));
    return times_sign(e / (e + 2), x);
}
