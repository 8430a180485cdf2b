// A running vector: one that a loop takes a dot product with and then adds to, over and over.
//
// Each step of such a loop waits for the last, so a short vector spends most of its time going to memory and back. On
// the host one of 4 to 16 entries stays in registers instead, four entries to each. The last four overlap the others,
// so that nothing is read past the end of an array. Each addition is also put off by one step, so that a dot product
// waits for the last factor only in its final multiplication.
#ifndef THALWEG_LINALG_RUNNING_H
#define THALWEG_LINALG_RUNNING_H

#include "vector.h"

#if VECTOR_PARTS > 1
#define RUNNING_FN static inline __attribute__((always_inline))
// Calls function(..., fours), where `fours` is a constant: the registers for a vector of this size, or 0 for none.
#define RUNNING_CALL(size, function, ...)         \
    ((size) < 4 || (size) > 16 ? function(__VA_ARGS__, 0) \
     : (size) == 4             ? function(__VA_ARGS__, 1) \
     : (size) <= 8             ? function(__VA_ARGS__, 2) \
     : (size) <= 12            ? function(__VA_ARGS__, 3) \
                               : function(__VA_ARGS__, 4))
#define RUNNING_EACH(k, vector) _Pragma("GCC unroll 4") for (int k = 0; k < (vector)->fours; k++)
#define RUNNING_FOUR(array, vector, k) \
    (*(RealFour *)((array) + ((k) + 1 < (vector)->fours ? 4 * (k) : (vector)->size - 4)))
#define RUNNING_WIDE(four) __builtin_convertvector(four, WideFour)
#define RUNNING_TOTAL(four) (((four)[0] + (four)[2]) + ((four)[1] + (four)[3]))
#define RUNNING_CURRENT(vector, k) \
    ((vector)->parts[k] + __builtin_convertvector((vector)->factor * RUNNING_WIDE((vector)->pending[k]), RealFour))
#define RUNNING_MASKED(four, vector, k) ((RealFour)((MaskFour)(four) & (vector)->masks[k]))

typedef real RealFour __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));
typedef wide WideFour __attribute__((vector_size(4 * sizeof(wide))));
typedef __typeof__((RealFour){0} > 0) MaskFour;
#else
#define RUNNING_FN DEVICE_FN
#define RUNNING_CALL(size, function, ...) function(__VA_ARGS__, 0)
#endif

typedef struct {
    GLOBAL real *values;
    GLOBAL const real *weights;  // An entry whose weight is 0 must be 0, and stays so.
    whole size;
#if VECTOR_PARTS > 1
    int fours;
    RealFour parts[4];
    MaskFour masks[4];
    wide factor;  // The vector is parts + factor * pending.
    RealFour pending[4];
#endif
} RunningVector;

RUNNING_FN void running_open(RunningVector *vector, GLOBAL real *values, GLOBAL const real *weights, whole size,
                             int fours) {
    vector->values = values;
    vector->weights = weights;
    vector->size = size;
#if VECTOR_PARTS > 1
    vector->fours = fours;
    vector->factor = 0;
    RUNNING_EACH(k, vector) {
        const real overlap = k + 1 < fours ? 0 : (real)(4 * fours - size);
        vector->masks[k] = (RUNNING_FOUR(weights, vector, k) > 0) & ((RealFour){0, 1, 2, 3} >= overlap);
        vector->parts[k] = RUNNING_MASKED(RUNNING_FOUR(values, vector, k), vector, k);
        vector->pending[k] = (RealFour){0};
    }
#endif
}

RUNNING_FN wide running_dot(Team team, const RunningVector *vector, GLOBAL const real *other) {
#if VECTOR_PARTS > 1
    if (vector->fours > 0) {
        WideFour sums = {0}, pending = {0};
        RUNNING_EACH(k, vector) {
            const WideFour four = RUNNING_WIDE(RUNNING_FOUR(other, vector, k));
            const WideFour terms = four * RUNNING_WIDE(vector->parts[k]),
                           more = four * RUNNING_WIDE(vector->pending[k]);
            sums = k > 0 ? sums + terms : terms;
            pending = k > 0 ? pending + more : more;
        }
        return RUNNING_TOTAL(sums) + vector->factor * RUNNING_TOTAL(pending);
    }
#endif
    return vector_dot(team, other, vector->values, vector->size);
}

RUNNING_FN void running_add(RunningVector *vector, wide factor, GLOBAL const real *other) {
#if VECTOR_PARTS > 1
    RUNNING_EACH(k, vector) {
        vector->parts[k] = RUNNING_CURRENT(vector, k);
        vector->pending[k] = RUNNING_MASKED(RUNNING_FOUR(other, vector, k), vector, k);
    }
    vector->factor = factor;
    if (vector->fours > 0) return;
#endif
    GLOBAL real *restrict values = vector->values;
    EACH(i, vector->size) values[i] += (real)(vector->weights[i] > 0 ? factor * other[i] : 0);
}

// Puts the entries back in memory: the last four first, as those that they share with the others are not kept up.
RUNNING_FN void running_close(RunningVector *vector) {
#if VECTOR_PARTS > 1
    RUNNING_EACH(k, vector) {
        RUNNING_FOUR(vector->values, vector, vector->fours - 1 - k) = RUNNING_CURRENT(vector, vector->fours - 1 - k);
    }
#endif
}

#endif
