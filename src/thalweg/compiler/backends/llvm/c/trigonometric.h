// Circular functions and their inverses, by the reductions of Cody and Waite (1980).
#pragma once

#include "coefficients.h"

#define INVERSE_PI ((real)0.3183098861837907)
// Below this, three parts of pi leave every digit of the remainder, even beside a multiple of pi.
#define REDUCIBLE ((real)BY_DTYPE(0x1p40, 0x1p19))

// x - n unit pi, where the unit is a power of two.
INLINE Vector less_turns(Vector x, Vector n, real unit) {
    return fused(n, -unit * PI[2], fused(n, -unit * PI[1], fused(n, -unit * PI[0], x)));
}

// x + x^3 P(x^2), given z = x^2.
#define ODD_SERIES(c, x, z) fused((x) * (z), POLYNOMIAL(c, z), x)

// For |r| <= pi / 2. Rounding must not take it past 1, where a user's arccos or root would fail.
INLINE Vector sine(Vector r) { return at_least(at_most(ODD_SERIES(SIN, r, r * r), 1), -1); }

EXPORT Vector thalweg_sin(Vector x) {
    Vector a = magnitude(x), shifted = fused(a, INVERSE_PI, ROUNDER);
    Vector result = negated_if_odd(sine(less_turns(a, shifted - ROUNDER, 1)), (Bits)shifted);
    return unless(not_less(a, REDUCIBLE), LIBM(sin), x, times_sign(result, x));
}

// cos(a) = (-1)^n sin(a - (n - 1/2) pi)
EXPORT Vector thalweg_cos(Vector x) {
    Vector a = magnitude(x), shifted = fused(a, INVERSE_PI, 0.5f) + ROUNDER;
    Vector result = negated_if_odd(sine(less_turns(a, (shifted - ROUNDER) - 0.5f, 1)), (Bits)shifted);
    return unless(not_less(a, REDUCIBLE), LIBM(cos), x, result);
}

// tan(r) is a ratio of polynomials for |r| <= pi / 4, and a quarter turn on it is -1 / tan(r).
EXPORT Vector thalweg_tan(Vector x) {
    Vector a = magnitude(x), shifted = fused(a, 2 * INVERSE_PI, ROUNDER);
    Vector r = less_turns(a, shifted - ROUNDER, 0.5f), z = r * r;
    Vector above = fused(r * z, polynomial(TAN + 1, COUNT(TAN) - 1, z), r), below = POLYNOMIAL(TAN_DIVISOR, z);
    Mask turned = is_odd((Bits)shifted);
    Vector result = choose(turned, -below, above) / choose(turned, above, below);
    return unless(not_less(a, REDUCIBLE), LIBM(tan), x, times_sign(result, x));
}

// asin(a), or where a is large, acos(a) / 2 = asin(sqrt((1 - a) / 2)).
INLINE Vector arcsine(Vector a, Mask is_large) {
    Vector z = choose(is_large, fused(a, -0.5f, 0.5f), a * a), s = choose(is_large, root(z), a);
    return ODD_SERIES(ASIN, s, z);
}

EXPORT Vector thalweg_asin(Vector x) {
    Mask is_large = less(0.5f, magnitude(x));
    Vector angle = arcsine(magnitude(x), is_large);
    return times_sign(choose(is_large, fused(angle, -2, PI[0] / 2) + PI[1] / 2, angle), x);
}

EXPORT Vector thalweg_acos(Vector x) {
    Mask is_large = less(0.5f, magnitude(x));
    Vector angle = times_sign(arcsine(magnitude(x), is_large), x);
    return choose(is_large, fused(angle, 2, choose(less(x, 0), PI[0], 0)), PI[0] / 2 - (angle - PI[1] / 2));
}

// The angle of a point in the first quadrant. It is NaN if y / x is.
INLINE Vector arctangent(Vector y, Vector x) {
    Mask is_steep = less(x, y);
    Vector t = choose(is_steep, x, y) / choose(is_steep, y, x), angle = ODD_SERIES(ATAN, t, t * t);
    return choose(is_steep, PI[0] / 2 - angle, angle);
}

EXPORT Vector thalweg_atan(Vector x) { return times_sign(arctangent(magnitude(x), WIDE((real)1)), x); }

EXPORT Vector thalweg_atan2(Vector y, Vector x) {
    Vector angle = arctangent(magnitude(y), magnitude(x));
    Vector result = times_sign(choose(less(x, 0), PI[0] - angle, angle), y);
    return unless_pair(not_less(angle, INFINITY), LIBM(atan2), y, x, result);
}
