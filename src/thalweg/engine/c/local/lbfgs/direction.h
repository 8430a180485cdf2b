// The top of an iteration: find the direction, and then stop, call a second-order test or start a line search.
//
// With bounds this is a two-metric projection method (Bertsekas 1982): a quasi-Newton step in the free
// variables, along a path that bends where it meets the box.
#ifndef THALWEG_LOCAL_LBFGS_DIRECTION_H
#define THALWEG_LOCAL_LBFGS_DIRECTION_H

#include "second_order.h"
#include "gram.h"
#include "blocking.h"

// The Wolfe conditions, as in Nocedal and Wright, section 3.1.
#define LBFGS_C1 1e-4
#define LBFGS_C2 0.9
#define LBFGS_CLOSE_ITERATIONS 8           // That a fast descent takes from LBFGS_FIRST_TEST to LBFGS_HANDOVER.
#define LBFGS_PATIENCE(n) (40 + 10 * (n))  // The most iterations between second-order tests that can span the space.

// How far to go when no pair sets the scale. It doesn't depend on the size of g, so nor does anything after it.
DEVICE_FN wide lbfgs_unscaled_length(Lbfgs run) {
    const LbfgsState *state = run.state;
    if (state->iterations > 0) return CLAMP(2 * state->moved, 10 * LBFGS_FIRST_TEST, 1000);
    const wide largest = vector_largest(run.team, run.d, run.size);
    LBFGS_SUM(square, i, (run.d[i] / largest) * (run.d[i] / largest));
    const wide unit = 1 / (largest * sqrt(square));
    if (run.settings->first_length > 0 && state->metric == LBFGS_IDENTITY) return run.settings->first_length * unit;
    if (state->metric == LBFGS_SCALED) return 0.1;
    LBFGS_SUM(extent, i,
              lbfgs_free(run, i, MAX((wide)run.x[i] * run.x[i], (wide)run.least_scales[i] * run.least_scales[i])));
    return MIN(sqrt(extent) / 2, 1) * unit;
}

DEVICE_FN wide lbfgs_slope(Lbfgs run) {
    if (!run.box.bounded) return vector_dot(run.team, run.g, run.d, run.size);
    LBFGS_SUM(slope, i, run.d[i] != 0 ? (wide)run.g[i] * run.d[i] : 0);  // A blocked entry of g may be infinite.
    return slope;
}

DEVICE_FN void lbfgs_measure_block(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    Lbfgs part = run;
    lbfgs_narrow(&part, first, count);
    const wide slope = lbfgs_slope(part);
    lbfgs_leave(run, block, slope, lbfgs_length(part, part.d));
}

DEVICE_FN void lbfgs_measure_direction(Lbfgs run) {
    LbfgsState *state = run.state;
    LBFGS_PASS(lbfgs_measure_block, 0, 0);
    state->search.slope = lbfgs_total(run, 0);
    state->gain = -state->search.slope / 2;
    state->stride = state->length = lbfgs_highest(run, 1);
    if (!state->test.current) return;
    LBFGS_MAX(length, i, (fabs(run.d[i]) - 2 * REAL_EPSILON * fabs(run.x[i])) / lbfgs_scale(run, i));
    LBFGS_MAX(share, i, fabs(run.d[i]) / lbfgs_probe_span(run, i));
    state->length = length;
    state->share = share;
}

// Sets d, and its measures and slope in the state. Returns whether curvature, and not a guess, set its scale.
DEVICE_FN bool lbfgs_find_direction(Lbfgs run) {
    LbfgsState *state = run.state;
    const LbfgsSettings *settings = run.settings;
    const bool plain = settings->blocked && state->metric == LBFGS_IDENTITY && state->pairs > 0;
    if (run.box.bounded) lbfgs_find_active_set(run, state->metric);
    if (state->active_set != state->test.active_set) state->test.current = false;
    const whole pairs = !settings->dense ? state->pairs : state->test.current ? state->test.probes : 0;
    bool scaled = BUILT(LONG_VECTORS) && plain && state->active_set == 0 && lbfgs_two_passes(run);
    if (!scaled) {
        if (!run.box.bounded) lbfgs_find_active_set(run, state->metric);
        lbfgs_downhill(run);
        scaled = lbfgs_two_loops(run, pairs);
    }
    if (!scaled) {
        const wide length = lbfgs_unscaled_length(run);
        EACH(i, run.size) run.d[i] = length > 0 && run.d[i] != 0 ? (real)(run.d[i] * length) : 0;
    }
    lbfgs_measure_direction(run);
    if (scaled && settings->max_blocking > 0) lbfgs_hold_blocking_bounds(run, pairs);
    return scaled;
}

// Finishes d for a box, and finds where its path first bends. Returns the step at which the path ends.
DEVICE_FN wide lbfgs_fit_path(Lbfgs run) {
    wide first = INFINITY, last = 0;
    EACH(i, run.size) {
        const wide room = vector_room(run.box, i, run.x[i], run.d[i]);
        if (room == 0) run.d[i] = 0;
        if (run.d[i] == 0) continue;
        const wide step = room / fabs(run.d[i]);
        first = MIN(step, first);
        last = MAX(step, last);
    }
    run.state->first_bound = team_min(run.team, first);
    run.state->search.slope = lbfgs_slope(run);
    run.state->stride = lbfgs_length(run, run.d);
    return team_max(run.team, last);
}

DEVICE_FN void lbfgs_start_search(Lbfgs run) {
    LbfgsState *state = run.state;
    Wolfe *search = &state->search;
    state->first_bound = INFINITY;
    const wide end = run.box.bounded ? lbfgs_fit_path(run) : INFINITY;
    const wide horizon = 2 * state->horizon / vector_largest(run.team, run.d, run.size);
    search->c1 = LBFGS_C1;
    search->c2 = LBFGS_C2;
    search->max_step = MIN(end, horizon);
    search->noise = 4 * state->noise.level;
    // Forward differences know nothing of distances below their own step.
    const bool forward = !run.settings->gradient && state->kind == DIFFERENCES_FORWARD;
    search->min_width = MIN((forward ? FORWARD_STEP : REAL_EPSILON) / state->stride, MIN(1, end) / 64);
    // A test that found no curvature proposes a step of any length.
    wolfe_start(search, state->test.current ? MIN(1, 1 / state->stride) : run.settings->first_trial);
    state->settling = state->guesses = 0;
    state->best_cost = state->cost;
    state->phase = search->slope < 0 && isfinite(search->slope) && search->step > 0 ? LBFGS_TRY : LBFGS_FAIL;
}

DEVICE_FN bool lbfgs_meets_gtol(Lbfgs run) {
    if (isnan(run.settings->gtol)) return false;
    return lbfgs_largest_free_slope(run) <= run.settings->gtol;
}

// Forward differences are too coarse to vouch for gtol, so they call a test first.
DEVICE_FN void lbfgs_accept_gtol(Lbfgs run) {
    LbfgsState *state = run.state;
    state->phase = LBFGS_TEST;
    state->gain = 0;
    if (!run.settings->gradient && (state->kind != DIFFERENCES_CENTRAL || state->test.rough > 0)) return;
    // A slope remains, so samples and probes around x may be this much lower without being another minimum.
    LBFGS_SUM(nearby, i, lbfgs_is_active(run, i, run.x[i], run.g[i]) ? 0 : fabs(run.g[i]) * lbfgs_probe_span(run, i));
    state->gain = nearby;
    lbfgs_end(run, CONVERGED);
}

// A descent that converges fast is handed over early. One that doesn't needs a better model, which its own test gives
// cheaply with exact gradients. Forward differences just go on for as long as they can.
DEVICE_FN wide lbfgs_deferred_threshold(Lbfgs run, wide shortest) {
    LbfgsState *state = run.state;
    state->close_iterations += shortest <= LBFGS_FIRST_TEST;
    const bool is_fast = state->close_iterations <= LBFGS_CLOSE_ITERATIONS;
    if (!run.settings->gradient) return is_fast ? 10 * LBFGS_LENIENCE : LBFGS_LENIENCE;
    state->defers = is_fast;
    return is_fast ? LBFGS_HANDOVER : state->test.threshold;
}

DEVICE_FN bool lbfgs_needs_test(Lbfgs run, bool scaled) {
    LbfgsState *state = run.state;
    const LbfgsTest *test = &state->test;
    if (!(state->gain > 0) || isinf(state->gain)) return true;
    if (state->failures > 0 || state->iterations == 0) return false;
    if (test->count > 0 && state->iterations == test->iteration) return false;
    const wide shortest = scaled ? MIN(state->length, 10 * state->moved) : state->moved;
    const bool is_hidden = state->length <= LBFGS_LENIENCE && state->gain <= state->noise.resolution;
    const wide threshold =
        state->defers && test->count == 0 ? lbfgs_deferred_threshold(run, shortest) : test->threshold;
    if (shortest <= threshold || is_hidden) return true;
    if (run.size >= run.settings->capacity) return state->unresolved >= 10;
    // A model that has taken this long is poor, and probes are a cheap way to a better one.
    return state->unresolved >= 3 || state->iterations - test->iteration >= LBFGS_PATIENCE(run.size);
}

// A test high on the wall of a valley measured the wall's curvature and noise, which can hide the slope of its floor.
// That can't matter if the floor is at 0. The factors are empirical.
DEVICE_FN bool lbfgs_test_is_stale(const LbfgsState *state) {
    const wide size = fabs(state->cost);
    if (!state->tight || state->test.steps == 0) return false;
    return state->test.gain > 100 * size && size > 100 * (state->gain + state->noise.level);
}

// Decides on the Newton step of a current test. `before` is the length of the direction before this one.
DEVICE_FN void lbfgs_follow_test(Lbfgs run, wide before) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    const bool stopped_shrinking = test->steps > 0 && !(state->length < before / 4);
    if (lbfgs_at_minimum(run, stopped_shrinking || test->idle > 0)) {
        state->phase = lbfgs_test_is_stale(state) ? LBFGS_TEST : LBFGS_NEGATIVE_PROBE;
    } else if (stopped_shrinking) {
        test->current = false;
    } else if (test->steps == 0) {
        test->gain = state->gain;
        if (state->length > 0) test->threshold = MIN(test->threshold, state->length / 30);
        if (state->length > 100 * before) state->metric = LBFGS_SCALED;  // The old metric hid something.
        // A first test that comes far too early needn't double the price of every later gradient.
        if (test->count == 1 && state->length > 1e-2 && state->failures == 0) state->kind = DIFFERENCES_FORWARD;
    }
}

DEVICE_FN void lbfgs_choose(Lbfgs run) {
    LbfgsState *state = run.state;
    const LbfgsSettings *settings = run.settings;
    const wide before = state->length;
    if (lbfgs_meets_gtol(run)) {
        lbfgs_accept_gtol(run);
        return;
    }
    const bool scaled = lbfgs_find_direction(run);
    if (scaled && settings->direction_tolerance > 0 &&
        vector_largest(run.team, run.d, run.size) < settings->direction_tolerance) {
        lbfgs_end(run, CONVERGED);
    } else if (state->test.current) {
        lbfgs_follow_test(run, before);
    } else if (lbfgs_needs_test(run, scaled)) {
        state->phase = LBFGS_TEST;
        return;
    }
    if (state->status == RUNNING && state->phase == LBFGS_CHOOSE) lbfgs_start_search(run);
}

#endif
