// The Levenberg-Marquardt method in a box, with More's trust region and scaling (More 1978).
//
// We depart from it in three ways. The Jacobian is seen only through Gram matrices (factor.h). It converges when the
// Gauss-Newton step would gain nothing, which is the relative offset of Bates and Watts (1981) and depends on no
// unit. And a trial that fails has its linear variables solved for, which often saves it in a curved valley.
#ifndef THALWEG_LOCAL_LM_LM_H
#define THALWEG_LOCAL_LM_LM_H

#include "step.h"

#define LM_LENIENCE ((wide)(sizeof(real) == 8 ? 1e-8f : 1e-4f))  // The tolerance, once no step helps.
#define LM_MOST_REFRESHES 3
#define LM_MOST_FAILURES 40  // Each at least halves the region. Where a column underflows, no radius shortens the step.
// Steps before any trial is corrected: until the region has been tried, a rescued step may land in another valley.
#define LM_PLAIN_ITERATIONS 3

// Starts from lm->x. A tolerance of 0 stands for the tightest.
DEVICE_FN void lm_start(const Lm *lm, wide tolerance, whole max_iterations) {
    const LmState blank = {0};
    *lm->state = blank;
    lm->state->tolerance = MAX(MAX(tolerance, lm->settings->tolerance), (lm->settings->exact ? 8 : 80) * REAL_EPSILON);
    lm->state->max_iterations = max_iterations;
    lm->state->cost = lm->state->squares = NAN;
}

DEVICE_FN void lm_ask(const Lm *lm, whole kind, whole next) {
    lm->state->kind = kind;
    lm->state->phase = next;
}

DEVICE_FN void lm_ask_at_x(const Lm *lm, whole kind, whole next) {
    for (ordinal j = 0; j < lm->n; j++) lm->point[j] = lm->x[j];
    lm_ask(lm, kind, next);
}

// Sets the step within the trust region and the box, with its length and its gain.
DEVICE_FN void lm_restrain(const Lm *lm) {
    GLOBAL LmState *state = lm->state;
    GLOBAL const wide *R = lm_factor(lm, LM_CURRENT);
    for (;;) {
        lm_hold(lm, R, lm->x, false);
        lm_solve(lm, R, 0);
        lm_keep_in_box(lm, R, lm->x, lm_damp(lm, R, state->radius));
        state->length = lm_step_length(lm);
        state->predicted = lm_predict(lm, R);
        if (state->predicted > 0 || !(state->length > 0 && state->radius > sqrt(state->noise))) return;
        state->radius = MIN(state->radius, state->length) / 4;  // Bounds have turned the step uphill.
    }
}

// Proposes the next trial. With `is_free`, the Gauss-Newton step is set, and meets no bound.
LARGE_FN void lm_propose(const Lm *lm, bool is_free) {
    GLOBAL LmState *state = lm->state;
    state->length = is_free ? lm_step_length(lm) : INFINITY;
    state->predicted = state->gain;
    if (!is_free || !(state->length <= LM_RADIUS_SLACK * state->radius)) lm_restrain(lm);
    if (state->predicted > state->noise / 4 && state->failures < LM_MOST_FAILURES) {
        lm_move(lm, lm->point, lm->x);
        state->is_corrected = false;
        lm_ask(lm, lm->settings->exact ? ASK_GRAM : ASK_COST, LM_TAKE_TRIAL);
    } else {
        const wide lenience = MAX(lm->settings->jump, LM_LENIENCE);
        state->status = state->gain <= lenience * state->squares + 16 * state->noise ? CONVERGED : STALLED;
    }
}

// Goes on from a factor at x, whose Gram matrix kept this share of a pivot.
LARGE_FN void lm_iterate(const Lm *lm, wide least_pivot) {
    GLOBAL LmState *state = lm->state;
    GLOBAL const wide *R = lm_factor(lm, LM_CURRENT), *norms = lm_vector(lm, LM_NORMS);
    GLOBAL wide *D = lm_vector(lm, LM_SCALES);
    wide terms = 0;  // The size of what cancels in the residuals, squared.
    for (ordinal j = 0; j < lm->n; j++) {
        D[j] = MAX(norms[j], D[j]);
        terms += norms[j] * lm->x[j] * (norms[j] * lm->x[j]);
    }
    state->cost = lm->values[0];
    state->squares = lm->values[lm_values_width(lm->n) - 1];
    const wide rounding = (lm->settings->jump > 0 ? 1024 : 4) * REAL_EPSILON * terms;  // A solver's steps add theirs.
    state->noise = REAL_EPSILON * (state->squares + sqrt(state->squares * terms) / 4 + rounding) + REAL_TINY;
    if (state->radius == 0) state->radius = sqrt(MAX(terms, state->squares));
    if (least_pivot < LM_POOR_PIVOT) lm_update_preconditioner(lm, R);
    state->gain = LM_SIZED(lm_solve_freely, lm, R, lm_vector(lm, LM_STEP));
    const bool is_free = !isnan(state->gain);
    if (!is_free) {
        lm_hold(lm, R, lm->x, false);
        lm_solve(lm, R, 0);
        state->gain = lm_predict(lm, R);
    }
    const bool is_done = state->gain <= state->tolerance * state->squares + state->noise;
    const bool is_blurred =
        least_pivot < 1000 * LM_LOST_PIVOT && lm->settings->exact && state->refreshes < LM_MOST_REFRESHES;
    const bool is_spent = state->iterations >= state->max_iterations;
    const bool has_crept = is_spent && 10 * state->gain < lm->settings->jump * state->squares;  // Along a jump.
    if (is_done && is_blurred) lm_ask_at_x(lm, ASK_GRAM, LM_TAKE_GRAM);
    else if (is_done || has_crept) state->status = CONVERGED;
    else if (is_spent) state->status = OUT_OF_ITERATIONS;
    else lm_propose(lm, is_free);
}

DEVICE_FN bool lm_has_finite_cost(const Lm *lm) {
    const wide cost = lm->state->cost = lm->values[0];
    if (!isfinite(cost)) lm->state->status = cost < 0 ? UNBOUNDED : NO_FINITE_COST;
    return isfinite(cost);
}

DEVICE_FN void lm_take_gram(const Lm *lm) {
    if (!lm_has_finite_cost(lm)) return;
    const wide least_pivot = lm_factorise(lm, lm->values, lm_factor(lm, LM_CURRENT));
    lm->state->refreshes++;
    if (isnan(least_pivot)) lm->state->status = BAD_GRADIENT;
    else lm_iterate(lm, least_pivot);
}

// Whether solving for the linear variables would make the trial a good step. If so, that is the trial.
DEVICE_FN bool lm_correct(const Lm *lm) {
    GLOBAL LmState *state = lm->state;
    if (!lm->settings->has_linear || state->is_corrected || state->iterations < LM_PLAIN_ITERATIONS) return false;
    state->is_corrected = true;
    if (!(state->squares - lm_project(lm, lm->point, lm->values) > state->predicted / 4)) return false;
    lm_move(lm, lm->point, lm->point);
    return true;
}

// The norms are those of the last factorisation, which may be a trial's.
DEVICE_FN void lm_restore_norms(const Lm *lm) {
    GLOBAL const wide *R = lm_factor(lm, LM_CURRENT);
    for (ordinal j = 0; j < lm->n; j++) {
        wide squares = 0;
        for (ordinal i = 0; i <= j; i++) squares += R[i * (lm->n + 1) + j] * R[i * (lm->n + 1) + j];
        lm_vector(lm, LM_NORMS)[j] = sqrt(squares);
    }
}

DEVICE_FN void lm_take_trial(const Lm *lm) {
    GLOBAL LmState *state = lm->state;
    const ordinal n = lm->n;
    const bool has_gram = state->kind == ASK_GRAM;
    const wide fall = state->squares - lm->values[has_gram ? lm_values_width(n) - 1 : 0], rho = fall / state->predicted;
    if (!(rho >= (wide)0.25f) && has_gram && lm_correct(lm)) return;
    bool is_accepted = rho > (wide)1e-4f && !isnan(lm->values[0]);
    const wide least_pivot = is_accepted && has_gram ? lm_factorise(lm, lm->values, lm_factor(lm, LM_TRIAL)) : 1;
    is_accepted &= !isnan(least_pivot);
    if (!is_accepted || rho < (wide)0.25f) {
        // The least of the parabola with the predicted slope, as in More's section 4.
        state->radius = MIN(state->radius, state->length) * (rho >= 0 ? (wide)0.5f : MAX(1 / (2 - rho), (wide)0.1f));
    } else if (rho > (wide)0.75f) {
        state->radius = MAX(state->radius, 3 * state->length);
    }
    if (!is_accepted) {
        state->failures++;
        lm_restore_norms(lm);
        lm_propose(lm, false);
        return;
    }
    for (ordinal j = 0; j < n; j++) lm->x[j] = lm->point[j];
    state->iterations++;
    state->refreshes = state->failures = 0;
    state->cost = lm->values[0];
    for (ordinal i = 0; has_gram && i < n * (n + 1); i++) lm_factor(lm, LM_CURRENT)[i] = lm_factor(lm, LM_TRIAL)[i];
    if (has_gram) lm_iterate(lm, least_pivot);
    else lm_ask(lm, ASK_GRAM, LM_TAKE_GRAM);
}

// Call after lm_start, and then whenever lm_request has been answered. Returns RUNNING, or how the descent ended.
LARGE_FN whole lm_step(const Lm *lm) {
    GLOBAL LmState *state = lm->state;
    if (state->phase == LM_TAKE_TRIAL) {
        lm_take_trial(lm);
    } else if (state->phase == LM_TAKE_GRAM) {
        lm_take_gram(lm);
    } else if (state->phase == LM_FIRST_COST) {
        if (lm_has_finite_cost(lm)) lm_ask(lm, ASK_GRAM, LM_TAKE_GRAM);
    } else {
        lm_ask_at_x(lm, lm->settings->exact ? ASK_GRAM : ASK_COST, lm->settings->exact ? LM_TAKE_GRAM : LM_FIRST_COST);
        lm_first_preconditioner(lm, lm->point, false);
        for (ordinal j = 0; j < lm->n; j++) lm_vector(lm, LM_SCALES)[j] = 0;
    }
    return state->status;
}

DEVICE_FN void lm_report(const Lm *lm, LocalOutcome *local) {
    GLOBAL const LmState *state = lm->state;
    const Request request = lm_request(lm);
    // The cost is only some increasing function of the sum of squares, so the gap is taken as a like share of it.
    const wide share = state->squares > 0 ? (2 * MAX(state->gain, 0) + state->noise) / state->squares : 0;
    local_report(local, state->status, &request, state->cost, share * fabs(state->cost), 0);
}

// The inverse of J'J at x, over the variables that aren't fixed. One that others can stand in for is undetermined, and
// so are those others: each gets an infinite entry on the diagonal.
LARGE_FN void lm_invert(const Lm *lm, GLOBAL real *inverse) {
    const ordinal n = lm->n, stride = n + 1;
    GLOBAL wide *S = lm_factor(lm, LM_DAMPED), *V = lm_factor(lm, LM_TRIAL);
    GLOBAL const wide *norms = lm_vector(lm, LM_NORMS);
    for (ordinal j = 0; j < n; j++) {
        lm_vector(lm, LM_HELD)[j] = lm->lower[j] == lm->upper[j];
        lm_vector(lm, LM_STEP)[j] = 0;
    }
    const bool is_singular = lm_solve(lm, lm_factor(lm, LM_CURRENT), 0);
    // Column j of V is that of the inverse of S or, where S has no pivot, the direction that changes no residual.
    for (ordinal j = 0; j < n; j++) {
        V[j * stride + j] = S[j * stride + j] > 0 ? 1 / S[j * stride + j] : 1;
        for (ordinal i = j - 1; i >= 0; i--) {
            wide rest = 0;
            for (ordinal k = i + 1; k <= j; k++) rest += S[i * stride + k] * V[k * stride + j];
            V[i * stride + j] = S[i * stride + i] > 0 ? -rest * V[i * stride + i] : 0;
        }
    }
    for (ordinal i = 0; i < n; i++) {
        for (ordinal j = i; j < n; j++) {
            wide sum = 0;
            for (ordinal k = j; k < n; k++) sum += S[k * stride + k] > 0 ? V[i * stride + k] * V[j * stride + k] : 0;
            inverse[i * n + j] = inverse[j * n + i] = (real)sum;
        }
    }
    const wide material = sqrt(lm_rank_tolerance(lm));
    for (ordinal j = 0; is_singular && j < n; j++) {
        if (S[j * stride + j] > 0 || lm_vector(lm, LM_HELD)[j]) continue;
        for (ordinal i = 0; i <= j; i++) {
            if (i == j || fabs(V[i * stride + j]) * norms[i] > material * norms[j]) inverse[i * n + i] = INFINITY;
        }
    }
}

#endif
