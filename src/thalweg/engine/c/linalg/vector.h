// Sums and maxima over vectors, accumulated in `wide` in an order that depends on the length alone.
#ifndef THALWEG_LINALG_VECTOR_H
#define THALWEG_LINALG_VECTOR_H

#include "../core/portable.h"

#define VECTOR_ADD(a, b) ((a) + (b))

#if TEAM_SIZE > 1 || defined(__OPENCL_VERSION__) || defined(__CUDACC__)
#define VECTOR_PARTS 1
#define VECTOR_KEEP_LOOP
#else
#define VECTOR_PARTS 8  // Without fast-math, the host compiler vectorises only sums that are written apart.
#define VECTOR_KEEP_LOOP _Pragma("GCC unroll 1")  // Unrolled first, the loop over the parts stays scalar.
#endif

#ifdef __clang__
#define VECTOR_FOLD_LOOP  // Left rolled, Clang keeps the parts of a maximum in memory.
#else
#define VECTOR_FOLD_LOOP VECTOR_KEEP_LOOP
#endif

// Folds `term`, an expression in the index `i`, into `result`, which is 0.
#define VECTOR_FOLD(result, combine, i, count, term)                                                            \
    do {                                                                                                        \
        whole fold_done = 0;                                                                                    \
        if (VECTOR_PARTS > 1 && (count) >= 2 * VECTOR_PARTS) {                                                  \
            wide fold_parts[VECTOR_PARTS] = {0};                                                                \
            for (; fold_done + VECTOR_PARTS <= (count); fold_done += VECTOR_PARTS) {                            \
                VECTOR_FOLD_LOOP                                                                                \
                for (int fold_k = 0; fold_k < VECTOR_PARTS; fold_k++) {                                         \
                    const whole i = fold_done + fold_k;                                                         \
                    const wide fold_term = (term);                                                              \
                    fold_parts[fold_k] = combine(fold_term, fold_parts[fold_k]);                                \
                }                                                                                               \
            }                                                                                                   \
            for (int fold_k = 0; fold_k < VECTOR_PARTS; fold_k++) result = combine(fold_parts[fold_k], result); \
        }                                                                                                       \
        for (whole i = fold_done + LANE; i < (count); i += TEAM_SIZE) {                                         \
            const wide fold_term = (term);                                                                      \
            result = combine(fold_term, result);                                                                \
        }                                                                                                       \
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

DEVICE_FN real vector_finite(wide value) { return (real)CLAMP(value, -REAL_MAX, REAL_MAX); }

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
