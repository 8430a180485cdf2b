// The error function and its complement. Each has one formula for its whole range, so lanes never part ways.
#pragma once

#include "exponential.h"
#include "power.h"

#define ERF_SATURATES ((real)BY_DTYPE(6, 4))
#define ERFC_NORMAL ((real)BY_DTYPE(26.5, 9.1))
#define ERFC_VANISHES ((real)BY_DTYPE(27.3, 10.1))

// erf(a) = -expm1(log erfc(a)), and that logarithm is -a (1 + P(a)). It needs fewer digits as a grows.
EXPORT Vector thalweg_erf(Vector x) {
    Vector a = at_most(magnitude(x), ERF_SATURATES);
    return times_sign(magnitude(expm1_normal(fused(-a, POLYNOMIAL(ERF, a), -a))), x);
}

// erfc(a) = exp(-a^2) / (1 + a (1.75 + P(a) / Q(a))). The divisor tends to sqrt(pi) a, so the ratio is under a fifth
// of it, which damps the rounding of P and Q.
EXPORT Vector thalweg_erfc(Vector x) {
    Vector a = at_most(magnitude(x), ERFC_NORMAL);
    Pair exponent = product(a, -a);
    Reduced reduced = exp_reduce(exponent.high);
    reduced.low += exponent.low;
    Vector q = POLYNOMIAL(ERFC_DIVISOR, a), divisor = fused(a, fused(q, 1.75f, POLYNOMIAL(ERFC, a)), q);
    Vector tail = fused(exp_excess(reduced), q, q) / divisor * reduced.power;
    Mask counts = not_less(ERFC_VANISHES, x);
    Vector result = choose(less(x, 0), 2 - tail, choose(counts, tail, 0));
    return unless(counts & less(ERFC_NORMAL, x), LIBM(erfc), x, result);
}
