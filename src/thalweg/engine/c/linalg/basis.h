// A covariance matrix, and its eigenvectors, which are brought up to date only now and then.
#ifndef THALWEG_LINALG_BASIS_H
#define THALWEG_LINALG_BASIS_H

#include "../core/portable.h"

// Rows are short, so a vectorised loop would spend more on its remainder than on its body. These rows, and those
// of steps, end in zeros up to a multiple of four.
#define PADDED(n) (((n) + 3) & ~(whole)3)

#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)
#ifdef __clang__  // Four steps become one vector only if they are left rolled.
#define ONE_VECTOR _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#define ONE_VECTOR _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif
#define MOST_VECTORS 3  // Sums that basis_combine keeps going at once, to hide the latency of each.
#define INLINED_ON_HOST __attribute__((always_inline))
// Each coordinate of a row. The host's lone thread goes on through the padding.
#define ALONG(j, n) \
    for (whole start = 0; start < (n); start += 4) ONE_VECTOR for (whole j = start; j < start + 4; j++)
#else  // On a device these would only lengthen the build.
#define ONE_VECTOR
#define MOST_VECTORS 1
#define INLINED_ON_HOST
#define ALONG(j, n) for (whole j = 0; j < (n); j++)
#endif

#define FOUR(k) ONE_VECTOR for (int k = 0; k < 4; k++)
#define INLINED_FN DEVICE_FN __attribute__((always_inline))

typedef struct {
    whole size;         // 0 where the dimension is too high for a basis to pay.
    offset covariance;  // wide[size][padded]
    offset vectors;     // wide[size][padded]: one in each row
    offset values;      // wide[size]
    offset columns;     // wide[size][padded]: the vectors, one in each column; scratch during a refresh
} Basis;

// Four sums at once, which a compiler may not choose for itself, make one vector.
DEVICE_FN wide basis_dot(GLOBAL const wide *restrict a, GLOBAL const wide *restrict b, whole n) {
    wide sums[4] = {0, 0, 0, 0};
    for (whole j = 0; j < n; j += 4) {
        FOUR(k) sums[k] += a[j + k] * b[j + k];
    }
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

DEVICE_FN void basis_add(GLOBAL wide *restrict to, wide factor, GLOBAL const wide *restrict row, whole n) {
    ALONG(j, n) to[j] += factor * row[j];
}

// As basis_combine, for the first one to three fours of columns.
INLINED_FN void basis_combine_fours(GLOBAL wide *restrict to, wide keep, GLOBAL const wide *restrict factors,
                                    GLOBAL const wide *restrict rows, whole count, whole stride, int fours) {
    wide a[4] = {0, 0, 0, 0}, b[4] = {0, 0, 0, 0}, c[4] = {0, 0, 0, 0};
    for (whole i = 0; i < count; i++) {
        FOUR(k) {
            a[k] += factors[i] * rows[i * stride + k];
            if (fours > 1) b[k] += factors[i] * rows[i * stride + 4 + k];
            if (fours > 2) c[k] += factors[i] * rows[i * stride + 8 + k];
        }
    }
    FOUR(k) {
        to[k] = keep == 0 ? a[k] : keep * to[k] + a[k];
        if (fours > 1) to[4 + k] = keep == 0 ? b[k] : keep * to[4 + k] + b[k];
        if (fours > 2) to[8 + k] = keep == 0 ? c[k] : keep * to[8 + k] + c[k];
    }
}

// to = keep * to + the sum over k of factors[k] * rows[k].
DEVICE_FN INLINED_ON_HOST void basis_combine(GLOBAL wide *restrict to, wide keep, GLOBAL const wide *restrict factors,
                                             GLOBAL const wide *restrict rows, whole count, whole n) {
    const whole stride = PADDED(n);
    for (whole j = 0; j < n; j += 4 * MOST_VECTORS) {
        if (MOST_VECTORS == 1 || n - j <= 4) basis_combine_fours(to + j, keep, factors, rows + j, count, stride, 1);
        else if (n - j <= 8) basis_combine_fours(to + j, keep, factors, rows + j, count, stride, 2);
        else basis_combine_fours(to + j, keep, factors, rows + j, count, stride, 3);
    }
}

DEVICE_FN void basis_reset(Team team, const Basis *basis) {
    const whole n = basis->size, stride = PADDED(n);
    EACH(i, n) {
        GLOBAL wide *covariance = ARRAY(wide, basis->covariance) + i * stride;
        GLOBAL wide *vector = ARRAY(wide, basis->vectors) + i * stride;
        GLOBAL wide *column = ARRAY(wide, basis->columns) + i * stride;
        for (whole j = 0; j < stride; j++) covariance[j] = vector[j] = column[j] = i == j;
        ARRAY(wide, basis->values)[i] = 1;
    }
    SYNC();
}

// covariance = keep * covariance + the sum over k of weights[k] * steps[k] * steps[k]'. `spare` is as large as `steps`.
DEVICE_FN void basis_blend(Team team, const Basis *basis, wide keep, GLOBAL const wide *weights,
                           GLOBAL const wide *steps, whole count, GLOBAL wide *spare) {
    const whole n = basis->size, stride = PADDED(n);
    SYNC();
    EACH(i, n) {
        GLOBAL wide *restrict factors = spare + i * count;
        for (whole k = 0; k < count; k++) factors[k] = weights[k] * steps[k * stride + i];
        basis_combine(ARRAY(wide, basis->covariance) + i * stride, keep, factors, steps, count, n);
    }
    SYNC();
}

DEVICE_FN void basis_rotate(GLOBAL wide *restrict p, GLOBAL wide *restrict q, wide c, wide s, whole n) {
    ALONG(j, n) {
        const wide a = p[j], b = q[j];
        p[j] = c * a - s * b;
        q[j] = s * a + c * b;
    }
}

// The Jacobi rotation that decouples vectors p and q (Golub and Van Loan, section 8.5).
DEVICE_FN void basis_decouple(Team team, const Basis *basis, whole p, whole q) {
    const whole n = basis->size;
    GLOBAL wide *vectors = ARRAY(wide, basis->vectors), *images = ARRAY(wide, basis->columns);
    GLOBAL wide *values = ARRAY(wide, basis->values);
    const wide coupling = basis_dot(vectors + p * PADDED(n), images + q * PADDED(n), n);
    // Empirical: a correlation under 2% is lost in the sampling error of the covariance.
    if (!(fabs(coupling) > (wide)0.02f * sqrt(fabs(values[p] * values[q])))) return;
    const wide tau = (values[q] - values[p]) / (2 * coupling);
    const wide t = (tau < 0 ? -1 : 1) / (fabs(tau) + sqrt(1 + tau * tau)), c = 1 / sqrt(1 + t * t);
    values[p] -= t * coupling;
    values[q] += t * coupling;
    basis_rotate(vectors + p * PADDED(n), vectors + q * PADDED(n), c, t * c, n);
    basis_rotate(images + p * PADDED(n), images + q * PADDED(n), c, t * c, n);
}

// One Jacobi sweep from the old vectors, which is enough to follow a covariance that changes slowly.
// Pairs meet as in a round-robin tournament, so the lanes of a round touch different rows.
DEVICE_FN void basis_refresh(Team team, const Basis *basis) {
    const whole n = basis->size, rounds = (n - 1) | 1;
    GLOBAL wide *vectors = ARRAY(wide, basis->vectors);
    GLOBAL wide *images = ARRAY(wide, basis->columns);  // The covariance times each vector.
    EACH(k, n) {
        basis_combine(images + k * PADDED(n), 0, vectors + k * PADDED(n), ARRAY(wide, basis->covariance), n, n);
        ARRAY(wide, basis->values)[k] = basis_dot(vectors + k * PADDED(n), images + k * PADDED(n), n);
    }
    for (whole turn = 0; turn < rounds; turn++) {
        SYNC();
        EACH(k, (rounds + 1) / 2) {
            const whole p = turn + k - (turn + k >= rounds ? rounds : 0);
            const whole q = k == 0 ? rounds : turn - k + (turn < k ? rounds : 0);
            if (q < n) basis_decouple(team, basis, p, q);
        }
    }
    SYNC();
    EACH(j, n) {
        for (whole k = 0; k < n; k++) ARRAY(wide, basis->columns)[j * PADDED(n) + k] = vectors[k * PADDED(n) + j];
    }
    SYNC();
}

#endif
