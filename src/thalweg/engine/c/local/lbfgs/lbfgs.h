// L-BFGS and BFGS in a box, as a local method (local.h).
//
//   direction.h     the direction, and the choice between going on and stopping; blocking.h keeps it in the box
//   descent.h       the line search, on wolfe.h
//   second_order.h  the evidence for convergence; negative_curvature.h adds a look for saddles
//   memory.h        the model of the inverse Hessian; gram.h has it for long vectors
//   passes.h        how threads share long vectors
//   noise.h         the noise estimate, and the steps for differences.h
#ifndef THALWEG_LOCAL_LBFGS_LBFGS_H
#define THALWEG_LOCAL_LBFGS_LBFGS_H

#include "descent.h"
#include "direction.h"
#include "negative_curvature.h"

// Starts from the point in settings->x, whose cost is known or else NaN. The record may have been used before.
// A loose solve stops near 1e-4 of each variable's scale, and spends less on proving it.
DEVICE_FN void lbfgs_start(Team team, const LbfgsSettings *settings, LbfgsState *state, wide cost, bool tight) {
    const LbfgsState blank = {{0}};
    *state = blank;
    state->cost = cost;
    state->tight = tight;
    state->metric = settings->metric;
    state->depth = settings->history;
    state->test.reach = 1;
    const bool spans = settings->size < settings->capacity;
    state->test.threshold = !tight ? LBFGS_LOOSE / 10 : spans ? LBFGS_FIRST_TEST : LBFGS_TOLERANCE;
}

// For a caller that has a test of its own, and wants it once steps are short enough for that to finish.
DEVICE_FN void lbfgs_defer_test(LbfgsState *state) { state->defers = true; }

// Goes on with the test that was deferred. The caller may have moved x a little, with its cost and gradient.
DEVICE_FN void lbfgs_resume_test(LbfgsState *state) {
    state->defers = false;
    state->status = RUNNING;
    state->phase = LBFGS_TEST;
}

// Goes on to the tight tolerance after a loose solve has converged.
DEVICE_FN void lbfgs_tighten(LbfgsState *state) {
    const LbfgsTest blank = {0};
    state->test = blank;
    state->test.reach = 1;
    state->test.threshold = LBFGS_FIRST_TEST / 30;
    state->tight = true;
    state->status = RUNNING;
    state->phase = LBFGS_TEST;
}

// A small start is taken as a hint of the variable's scale. A large one may just be far from the minimum.
DEVICE_FN void lbfgs_begin(Lbfgs run) {
    LbfgsState *state = run.state;
    wide extent = 0;
    EACH(i, run.size) {
        const wide size = fabs(run.x[i]), usual = lbfgs_default_scale(run, i);
        run.least_scales[i] = (real)(size > REAL_TINY / REAL_EPSILON ? MIN(size, usual) : usual);
        extent = MAX(LBFGS_HORIZON * MAX(size, 1), extent);
        for (int sign = -1; run.box.bounded && sign <= 1; sign += 2) {
            const wide end = fabs(sign < 0 ? run.box.lower[i] : run.box.upper[i]);
            if (isfinite(end)) extent = MAX(2 * end, extent);
        }
    }
    extent = team_max(run.team, extent);
    state->horizon = MIN(extent, REAL_MAX / 4);
    const bool must_ask = run.settings->gradient || isnan(state->cost);
    if (must_ask) lbfgs_ask(run, run.settings->x, run.settings->g, LBFGS_FIRST_COST);
    else lbfgs_differentiate(run, false, DIFFERENCES_FORWARD, LBFGS_FIRST_GRADIENT);
}

DEVICE_FN void lbfgs_first_cost(Lbfgs run) {
    run.state->cost = lbfgs_answer(run);
    if (isfinite(run.state->cost)) lbfgs_differentiate(run, false, DIFFERENCES_FORWARD, LBFGS_FIRST_GRADIENT);
    else lbfgs_end(run, run.state->cost < 0 ? UNBOUNDED : NO_FINITE_COST);
}

// The change in cost, to first order, when a variable moves by its scale.
DEVICE_FN wide lbfgs_sensitivity(Lbfgs run, whole i) {
    return lbfgs_is_active(run, i, run.x[i], run.g[i]) ? 0 : fabs(run.g[i]) * lbfgs_scale(run, i);
}

// Takes back the hint of a small start where the cost hardly notices that scale. Returns whether by much.
DEVICE_FN bool lbfgs_raise_least_scales(Lbfgs run) {
    LBFGS_MAX(largest, i, lbfgs_sensitivity(run, i));
    const wide visible = run.state->noise.level * (run.settings->gradient ? 1000 : 100 / FORWARD_STEP);
    const wide needed = MAX(1e-4 * largest, visible);  // Empirical.
    bool by_much = false;
    EACH(i, run.size) {
        const wide factor = needed / (fabs(run.g[i]) * run.least_scales[i]), usual = lbfgs_default_scale(run, i);
        if (!(factor > 1)) continue;
        const wide raised = MIN(10 * factor * run.least_scales[i], usual);
        by_much = by_much || raised > 100 * run.least_scales[i];
        run.least_scales[i] = (real)raised;
    }
    return team_any(run.team, by_much);
}

// Whether the entries of g are much more alike in units of the variables' scales than as they stand. If so, those
// scales are real, as with the parameters of most fits. The measure is the variance of the logarithms.
DEVICE_FN bool lbfgs_scales_help(Lbfgs run) {
    const whole stride = 1 + run.size / 1024;  // A sample is enough.
    wide sums[5] = {0};
    EACH(k, run.size / stride) {
        const whole i = k * stride;
        if (!(lbfgs_sensitivity(run, i) > 0)) continue;
        const wide plain = log((wide)fabs(run.g[i])), scaled = plain + log(lbfgs_scale(run, i));
        sums[0] += 1;
        sums[1] += plain;
        sums[2] += plain * plain;
        sums[3] += scaled;
        sums[4] += scaled * scaled;
    }
    for (int k = 0; k < 5; k++) sums[k] = team_sum(run.team, sums[k]);
    const wide plain = sums[2] - sums[1] * sums[1] / sums[0], scaled = sums[4] - sums[3] * sums[3] / sums[0];
    return plain > 2 * scaled + sums[0] / 4;  // Empirical.
}

DEVICE_FN void lbfgs_first_gradient(Lbfgs run) {
    LbfgsState *state = run.state;
    LBFGS_SUM(broken, i, isfinite(run.g[i]) || lbfgs_is_active(run, i, run.x[i], run.g[i]) ? 0 : 1);
    state->has_gradient = true;
    if (broken > 0) {
        lbfgs_end(run, run.settings->gradient ? BAD_GRADIENT : STALLED);
        return;
    }
    lbfgs_update_leverage(run);
    state->phase = LBFGS_CHOOSE;
    if (!state->rescaled && lbfgs_raise_least_scales(run) && !run.settings->gradient) {
        state->rescaled = true;
        lbfgs_differentiate(run, false, DIFFERENCES_FORWARD, LBFGS_FIRST_GRADIENT);
    } else if (state->metric == LBFGS_IDENTITY && lbfgs_scales_help(run)) {
        state->metric = LBFGS_SCALED;
    }
}

DEVICE_FN void lbfgs_continue_differences(Lbfgs run) {
    LbfgsState *state = run.state;
    state->request = differences_step(run.team, &run.settings->differences, &state->differences, run.box);
    if (state->request.count == 0) state->phase = state->resume;
}

LARGE_FN void lbfgs_step(Team team, const LbfgsSettings *settings, LbfgsState *state, VectorBox box,
                         LocalOutcome *local) {
    const Lbfgs run = {team, settings, state, box, settings->size,
                       ARRAY(real, settings->x), ARRAY(real, settings->g), ARRAY(real, settings->direction),
                       ARRAY(real, settings->least_scales), ARRAY(real, settings->weights)};
    state->request.count = 0;
    while (state->status == RUNNING && state->request.count == 0) {
        SYNC();
        switch (state->phase) {
            case LBFGS_BEGIN: lbfgs_begin(run); break;
            case LBFGS_FIRST_COST: lbfgs_first_cost(run); break;
            case LBFGS_FIRST_GRADIENT: lbfgs_first_gradient(run); break;
            case LBFGS_PLACE_SAMPLES: if (BUILT(DIFFERENCES)) lbfgs_place_samples(run); break;
            case LBFGS_DIFFERENTIATE: if (BUILT(DIFFERENCES)) lbfgs_continue_differences(run); break;
            case LBFGS_CHOOSE: lbfgs_choose(run); break;
            case LBFGS_TRY: lbfgs_try(run); break;
            case LBFGS_TRIAL_COST: lbfgs_trial_cost(run); break;
            case LBFGS_TRIAL_GRADIENT: lbfgs_trial_gradient(run); break;
            case LBFGS_ACCEPT: lbfgs_accept(run); break;
            case LBFGS_REMEMBER: lbfgs_remember(run); break;
            case LBFGS_FAIL: lbfgs_fail(run); break;
            case LBFGS_TEST: lbfgs_begin_test(run); break;
            case LBFGS_REFINE: lbfgs_refine(run); break;
            case LBFGS_SAMPLE_NOISE: lbfgs_sample_noise(run); break;
            case LBFGS_NOISE_SAMPLED: lbfgs_take_noise_sample(run); break;
            case LBFGS_PROBE: lbfgs_probe(run); break;
            case LBFGS_PROBE_COST: lbfgs_probe_cost(run); break;
            case LBFGS_PROBE_GRADIENT: lbfgs_probe_gradient(run); break;
            case LBFGS_NEGATIVE_PROBE: lbfgs_negative_probe(run); break;
            case LBFGS_NEGATIVE_PROBE_COST: lbfgs_negative_probe_cost(run); break;
            default: lbfgs_negative_probe_gradient(run); break;
        }
    }
    SYNC();
    local_report(local, state->status, &state->request, state->cost, state->gap, state->noise.measured);
}

#endif
