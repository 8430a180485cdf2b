// Sums and maxima over vectors, accumulated in `wide` in an order that depends on the length alone.
#ifndef THALWEG_VECTOR_H
#define THALWEG_VECTOR_H

#include "../portable.h"

#define VECTOR_ADD(a, b) ((a) + (b))

#if TEAM_SIZE > 1 || defined(__OPENCL_VERSION__) || defined(__CUDACC__)
#define VECTOR_PARTS 1
#define VECTOR_KEEP_LOOP
#else
#define VECTOR_PARTS 8  // Without fast-math, the host compiler vectorises only sums that are written apart.
#define VECTOR_KEEP_LOOP _Pragma("GCC unroll 1")  // Unrolled first, the loop over the parts stays scalar.
#endif

// Folds `term`, an expression in the index `i`, into `result`, which holds the fold's neutral value.
#define VECTOR_FOLD(result, combine, i, count, term)                                          \
    do {                                                                                      \
        whole folded = 0;                                                                     \
        if (VECTOR_PARTS > 1 && (count) >= 2 * VECTOR_PARTS) {                                \
            wide parts[VECTOR_PARTS];                                                         \
            for (int part = 0; part < VECTOR_PARTS; part++) parts[part] = result;             \
            for (; folded + VECTOR_PARTS <= (count); folded += VECTOR_PARTS) {                \
                VECTOR_KEEP_LOOP                                                              \
                for (int part = 0; part < VECTOR_PARTS; part++) {                             \
                    const whole i = folded + part;                                            \
                    const wide next_term = (term);                                            \
                    parts[part] = combine(next_term, parts[part]);                            \
                }                                                                             \
            }                                                                                 \
            for (int part = 0; part < VECTOR_PARTS; part++) result = combine(parts[part], result); \
        }                                                                                     \
        for (whole i = folded + LANE; i < (count); i += TEAM_SIZE) {                          \
            const wide next_term = (term);                                                    \
            result = combine(next_term, result);                                              \
        }                                                                                     \
    } while (0)

// Each of these declares `result`.
#define VECTOR_SUM(result, team, i, count, term)       \
    wide result = 0;                                   \
    VECTOR_FOLD(result, VECTOR_ADD, i, count, term);   \
    result = team_sum(team, result)

// The largest of terms that are not negative. It passes over NaN.
#define VECTOR_MAX(result, team, i, count, term) \
    wide result = 0;                             \
    VECTOR_FOLD(result, MAX, i, count, term);    \
    result = team_max(team, result)

DEVICE_FN wide vector_dot(Team team, GLOBAL const real *a, GLOBAL const real *b, whole count) {
    VECTOR_SUM(sum, team, i, count, (wide)a[i] * b[i]);
    return sum;
}

DEVICE_FN wide vector_largest(Team team, GLOBAL const real *a, whole count) {
    VECTOR_MAX(largest, team, i, count, fabs(a[i]));
    return largest;
}

// The bounds of the variables. The arrays are not read unless `bounded` is set.
typedef struct {
    bool bounded;
    GLOBAL const real *lower;
    GLOBAL const real *upper;
} VectorBox;

// An open end counts as the largest finite number, so a point that is kept in the box is finite too.
DEVICE_FN wide vector_lower(VectorBox box, whole i) { return box.bounded ? MAX(box.lower[i], -REAL_MAX) : -REAL_MAX; }
DEVICE_FN wide vector_upper(VectorBox box, whole i) { return box.bounded ? MIN(box.upper[i], REAL_MAX) : REAL_MAX; }

DEVICE_FN real vector_inside(VectorBox box, whole i, wide value) {
    const wide lower = vector_lower(box, i), upper = vector_upper(box, i);
    return (real)CLAMP(value, lower, upper);
}

// How far a variable at `value` may move in the direction of `sign`.
DEVICE_FN wide vector_room(VectorBox box, whole i, wide value, wide sign) {
    if (!box.bounded) return INFINITY;
    return sign > 0 ? box.upper[i] - value : value - box.lower[i];
}

#endif
