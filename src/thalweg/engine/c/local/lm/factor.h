// The Jacobian's triangular factor, from Gram matrices alone.
//
// The Gram matrix of J squares its condition number. That of J T, where T is the inverse of an earlier factor, is
// nearly the identity, so its Cholesky factor times that earlier one is as good as Householder's. This is CholeskyQR2
// (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto 2014), with the first pass taken at the iterate before.
#ifndef THALWEG_LOCAL_LM_FACTOR_H
#define THALWEG_LOCAL_LM_FACTOR_H

#include "state.h"

#define LM_LOST_PIVOT (64 * REAL_EPSILON)                           // As a share of its diagonal entry.
#define LM_POOR_PIVOT ((wide)(sizeof(real) == 8 ? 1e-5f : 3e-2f))   // Likewise: it calls for a new T.
#define LM_LARGEST_SCALE ((wide)(sizeof(real) == 8 ? 1e30f : 1e9f))  // Of a first T, whose squares must stay in range.

// A column of J that is this near to the span of those before it, for its norm, lies in that span for all we know.
DEVICE_FN wide lm_rank_tolerance(const Lm *lm) {
    if (sizeof(real) == 4) return lm->settings->exact ? (wide)2e-5f : (wide)3e-3f;
    return lm->settings->exact ? (wide)1e-12f : (wide)5e-7f;
}

// A diagonal T, from the sizes of the variables. With `linear_only`, it leaves out the others.
DEVICE_FN void lm_first_preconditioner(const Lm *lm, GLOBAL real *point, bool linear_only) {
    const ordinal n = lm->n;
    GLOBAL wide *U = lm_factor(lm, LM_PRECONDITIONER);
    for (ordinal j = 0; j < n; j++) {
        const wide size =
            point[j] == 0 || linear_only ? 1 : CLAMP(fabs(point[j]), 1 / LM_LARGEST_SCALE, LM_LARGEST_SCALE);
        const bool is_used = lm->lower[j] < lm->upper[j] && (!linear_only || lm->linear[j]);
        for (ordinal i = 0; i < j; i++) point[n + lm_packed(i, j)] = (real)(U[i * (n + 1) + j] = 0);
        point[n + lm_packed(j, j)] = is_used ? (real)size : 0;
        U[j * (n + 1) + j] = is_used ? 1 / (wide)(real)size : 0;
    }
}

// Makes T the inverse of this factor, less the rows that are only rounding.
DEVICE_FN void lm_update_preconditioner(const Lm *lm, GLOBAL const wide *R) {
    const ordinal n = lm->n, stride = n + 1;
    GLOBAL wide *U = lm_factor(lm, LM_PRECONDITIONER);
    GLOBAL const wide *norms = lm_vector(lm, LM_NORMS);
    GLOBAL real *T = lm->point + n;
    for (ordinal i = 0; i < n; i++) {
        const bool is_sound = R[i * stride + i] > lm_rank_tolerance(lm) * norms[i];
        for (ordinal j = i + 1; j < n; j++) U[i * stride + j] = is_sound ? R[i * stride + j] : 0;
        if (norms[i] > 0) U[i * stride + i] = is_sound ? R[i * stride + i] : norms[i];
    }
    for (ordinal j = 0; j < n; j++) {
        for (ordinal i = j; i >= 0; i--) {
            wide rest = i == j;
            for (ordinal k = i + 1; k <= j; k++) rest -= U[i * stride + k] * T[lm_packed(k, j)];
            T[lm_packed(i, j)] = U[i * stride + i] > 0 ? (real)(rest / U[i * stride + i]) : 0;
        }
    }
}

// Fills [R, c] and the norms from the Gram matrix in `values`. Returns the least share of a diagonal entry that its
// pivot kept, or NaN if the matrix isn't finite.
LM_SIZED_FN wide lm_factorise_sized(const Lm *lm, ordinal n, GLOBAL const real *restrict values,
                                    GLOBAL wide *restrict R) {
    const ordinal stride = n + 1;
    GLOBAL const real *G = values + 1;
    GLOBAL const wide *U = lm_factor(lm, LM_PRECONDITIONER);
    GLOBAL wide *restrict norms = lm_vector(lm, LM_NORMS), *restrict inverses = lm_vector(lm, LM_SPARE);
    wide least = 1, total = G[lm_packed(n, n)];
    // Square roots come afterwards, so that no row waits for one.
    for (ordinal i = 0; i < n; i++) {
        GLOBAL wide *row = R + i * stride;
        const wide diagonal = G[lm_packed(i, i)];
        total += diagonal;
        norms[i] = 0;
        for (ordinal j = i; j <= n; j++) {
            wide rest = G[lm_packed(i, j)];
            for (ordinal k = 0; k < i; k++) rest -= R[k * stride + i] * inverses[k] * R[k * stride + j];
            row[j] = rest;
        }
        const bool is_kept = row[i] > LM_LOST_PIVOT * diagonal + REAL_TINY;
        if (row[i] < least * diagonal) least = MAX(row[i], 0) / diagonal;
        inverses[i] = is_kept ? 1 / row[i] : 0;
        if (!is_kept) row[i] = LM_LOST_PIVOT * diagonal;
    }
    for (ordinal i = 0; i < n; i++) {
        GLOBAL wide *row = R + i * stride;
        const wide pivot = sqrt(row[i]), inverse = pivot * inverses[i];
        row[n] *= inverse;
        for (ordinal j = n - 1; j >= i; j--) {
            wide sum = 0;
            for (ordinal k = i + 1; k <= j; k++) sum += row[k] * U[k * stride + j];
            row[j] = pivot * U[i * stride + j] + inverse * sum;
            norms[j] += row[j] * row[j];
        }
    }
    for (ordinal j = 0; j < n; j++) total += norms[j] = sqrt(norms[j]);
    return isfinite(total) ? least : NAN;
}

OUTLINED_FN wide lm_factorise(const Lm *lm, GLOBAL const real *values, GLOBAL wide *R) {
    return LM_SIZED(lm_factorise_sized, lm, values, R);
}

#endif
