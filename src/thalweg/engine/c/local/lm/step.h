// The step d that minimises |R d + c| within a trust region and a box (More 1978, sections 3 and 5).
#ifndef THALWEG_LOCAL_LM_STEP_H
#define THALWEG_LOCAL_LM_STEP_H

#include "../../linalg/dense.h"
#include "factor.h"

#define LM_DAMPING_ROUNDS 10
#define LM_RADIUS_SLACK ((wide)1.1f)  // More's sigma.

// Gives a triangular factor one more row, whose entries begin at column `first`, by Givens rotations.
DEVICE_FN void lm_rotate_in(GLOBAL wide *restrict S, GLOBAL wide *restrict extra, ordinal first, ordinal n) {
    for (ordinal i = first; i < n; i++) {
        if (extra[i] == 0) continue;
        GLOBAL wide *row = S + i * (n + 1);
        const wide unit = 1 / MAX(fabs(row[i]), fabs(extra[i])), a = row[i] * unit, b = extra[i] * unit;
        const wide inverse = 1 / sqrt(a * a + b * b), c = a * inverse, s = b * inverse;
        wide_rotate(row + i, extra + i, c, s, n + 1 - i);
    }
}

// Minimises |R d + c|^2 + lambda |D d|^2 over the variables that aren't held. One that adds nothing to those before it
// is left at 0, and its pivot in LM_DAMPED is 0, like those of the held ones. Returns whether there was such a one.
LARGE_FN bool lm_solve(const Lm *lm, GLOBAL const wide *R, wide lambda) {
    const ordinal n = lm->n, stride = n + 1;
    GLOBAL wide *restrict S = lm_factor(lm, LM_DAMPED), *restrict d = lm_vector(lm, LM_STEP);
    GLOBAL wide *restrict extra = lm_vector(lm, LM_SPARE);
    GLOBAL const wide *held = lm_vector(lm, LM_HELD), *norms = lm_vector(lm, LM_NORMS);
    const wide root = lambda > 0 ? sqrt(lambda) : 0, tolerance = lm_rank_tolerance(lm);
    bool is_singular = false;
    for (ordinal i = 0; i < n * stride; i++) S[i] = R[i];
    for (ordinal i = 0; i < n; i++) {
        GLOBAL wide *row = S + i * stride;
        if (root > 0 && !held[i]) {
            for (ordinal j = i; j <= n; j++) extra[j] = j == i ? root * lm_vector(lm, LM_SCALES)[i] : 0;
            lm_rotate_in(S, extra, i, n);
        }
        if (!held[i] && row[i] > tolerance * norms[i]) continue;
        if (!held[i]) d[i] = 0;
        is_singular |= !held[i];
        for (ordinal j = i + 1; j <= n; j++) extra[j] = row[j];
        extra[n] += row[i] * d[i];
        row[i] = 0;
        lm_rotate_in(S, extra, i + 1, n);
    }
    for (ordinal i = n - 1; i >= 0; i--) {
        GLOBAL const wide *row = S + i * stride;
        if (row[i] == 0) continue;
        wide rest = row[n];
        for (ordinal j = i + 1; j < n; j++) rest += row[j] * d[j];
        d[i] = -rest / row[i];
    }
    return is_singular;
}

// The usual case, at a fraction of the price of lm_solve: the Jacobian has full rank, and neither x nor the
// Gauss-Newton step d meets a bound. Returns the fall in the sum of squares that d predicts, or NaN in any other case.
LM_SIZED_FN wide lm_solve_freely(const Lm *lm, ordinal n, GLOBAL const wide *restrict R, GLOBAL wide *restrict d) {
    GLOBAL const wide *norms = lm_vector(lm, LM_NORMS);
    const wide tolerance = lm_rank_tolerance(lm);
    wide fall = 0;
    bool is_usual = true;
    for (ordinal i = n - 1; i >= 0; i--) {
        GLOBAL const wide *row = R + i * (n + 1);
        wide rest = row[n];
        for (ordinal j = n - 1; j > i; j--) rest += row[j] * d[j];
        d[i] = -rest * (1 / row[i]);
        fall += row[n] * row[n];
        const wide x = lm->x[i], reach = fabs(d[i]);
        is_usual &= (row[i] > tolerance * norms[i]) & (x - reach > lm->lower[i]) & (x + reach < lm->upper[i]);
    }
    return is_usual ? fall : NAN;
}

// Holds the variables that are fixed, that a bound keeps from going downhill, or that aren't linear if `linear_only`.
DEVICE_FN void lm_hold(const Lm *lm, GLOBAL const wide *R, GLOBAL const real *x, bool linear_only) {
    const ordinal n = lm->n;
    for (ordinal j = 0; j < n; j++) {
        bool is_held = linear_only && !lm->linear[j];
        if (!is_held && (x[j] <= lm->lower[j] || x[j] >= lm->upper[j])) {
            wide slope = 0;
            for (ordinal i = 0; i <= j; i++) slope += R[i * (n + 1) + j] * R[i * (n + 1) + n];
            is_held = (x[j] <= lm->lower[j] && slope >= 0) || (x[j] >= lm->upper[j] && slope <= 0);
        }
        lm_vector(lm, LM_HELD)[j] = is_held;
        lm_vector(lm, LM_STEP)[j] = 0;
    }
}

// While the step leaves the box, holds the first variable to do so on its bound, and solves for the rest again.
DEVICE_FN void lm_keep_in_box(const Lm *lm, GLOBAL const wide *R, GLOBAL const real *x, wide lambda) {
    GLOBAL wide *d = lm_vector(lm, LM_STEP), *held = lm_vector(lm, LM_HELD);
    for (;;) {
        whole first = -1;
        wide nearest = 1, its_room = 0;
        for (ordinal j = 0; j < lm->n; j++) {
            const wide room = (wide)(d[j] > 0 ? lm->upper[j] : lm->lower[j]) - x[j];
            if (held[j] || !(fabs(room) < nearest * fabs(d[j]))) continue;
            first = j;
            nearest = room / d[j];
            its_room = room;
        }
        if (first < 0) return;
        held[first] = 1;
        d[first] = its_room;
        lm_solve(lm, R, lambda);
    }
}

// The fall in the sum of squares that the linear model predicts for the step.
DEVICE_FN wide lm_predict(const Lm *lm, GLOBAL const wide *R) {
    const ordinal n = lm->n;
    GLOBAL const wide *d = lm_vector(lm, LM_STEP);
    wide fall = 0;
    for (ordinal i = 0; i < n; i++) {
        wide change = 0;
        for (ordinal j = i; j < n; j++) change += R[i * (n + 1) + j] * d[j];
        fall -= change * (2 * R[i * (n + 1) + n] + change);
    }
    return fall;
}

DEVICE_FN wide lm_step_length(const Lm *lm) {
    wide squares = 0;
    for (ordinal j = 0; j < lm->n; j++) {
        const wide part = lm_vector(lm, LM_SCALES)[j] * lm_vector(lm, LM_STEP)[j];
        squares += part * part;
    }
    return sqrt(squares);
}

// Newton's method on 1 / |D d|, from the Gauss-Newton step. Returns the lambda that brings the step into the region.
DEVICE_FN wide lm_damp(const Lm *lm, GLOBAL const wide *R, wide radius) {
    const ordinal n = lm->n;
    GLOBAL const wide *S = lm_factor(lm, LM_DAMPED), *d = lm_vector(lm, LM_STEP), *D = lm_vector(lm, LM_SCALES);
    GLOBAL wide *q = lm_vector(lm, LM_SPARE);
    wide lambda = 0;
    for (int round = 0; round < LM_DAMPING_ROUNDS; round++) {
        const wide length = lm_step_length(lm);
        if (length <= LM_RADIUS_SLACK * radius) break;
        wide squares = 0;
        for (ordinal j = 0; j < n; j++) {
            wide rest = D[j] * (D[j] * d[j] / length);
            for (ordinal i = 0; i < j; i++) rest -= S[i * (n + 1) + j] * q[i];
            q[j] = S[j * (n + 1) + j] > 0 ? rest / S[j * (n + 1) + j] : 0;
            squares += q[j] * q[j];
        }
        const wide more = (length - radius) / radius / squares;
        lambda = more > 0 && more < INFINITY ? lambda + more : MAX(10 * lambda, REAL_EPSILON);
        lm_solve(lm, R, lambda);
    }
    return lambda;
}

// to = from + d. A variable that the step takes to its bound is put exactly on it.
DEVICE_FN void lm_move(const Lm *lm, GLOBAL real *to, GLOBAL const real *from) {
    for (ordinal j = 0; j < lm->n; j++) {
        const wide d = lm_vector(lm, LM_STEP)[j], bound = d > 0 ? lm->upper[j] : lm->lower[j];
        const wide moved = fabs(d) >= fabs(bound - from[j]) ? bound : from[j] + d;
        const wide lower = MAX(lm->lower[j], -REAL_MAX), upper = MIN(lm->upper[j], REAL_MAX);
        to[j] = d != 0 ? (real)CLAMP(moved, lower, upper) : from[j];
    }
}

// Sets the step that solves for the linear variables at a point (Golub and Pereyra 1973), given its Gram matrix.
// Returns the sum of squares that this would leave, or NaN.
LARGE_FN wide lm_project(const Lm *lm, GLOBAL const real *point, GLOBAL const real *values) {
    GLOBAL wide *R = lm_factor(lm, LM_TRIAL);
    if (isnan(lm_factorise(lm, values, R))) return NAN;
    lm_hold(lm, R, point, true);
    lm_solve(lm, R, 0);
    lm_keep_in_box(lm, R, point, 0);
    const wide squares = values[lm_values_width(lm->n) - 1];
    return MAX(squares - lm_predict(lm, R), 1000 * REAL_EPSILON * squares);
}

#endif
