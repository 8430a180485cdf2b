// The Newton step in the measured basis, and the line search along it.
#ifndef THALWEG_LOCAL_NEWTON_STEP_H
#define THALWEG_LOCAL_NEWTON_STEP_H

#include "bend.h"
#include "levels.h"

#define NEWTON_MOST_PASSES 20  // Then a descent gets its turn, as its steps are cheaper.
#define NEWTON_MOST_TRIALS 16  // In a line search.
#define NEWTON_VALLEY 10       // The least cancellation that makes one.
#define NEWTON_INNER_STRIDE ((wide)0.1f)
#define NEWTON_BORNE_OUT ((wide)0.01f)  // How closely a step's gain must match the prediction.

// Puts the step on the line, and its measures in the state.
DEVICE_FN void newton_find_step(Newton run) {
    NewtonState *state = run.state;
    GLOBAL wide *line = newton_row(run, NEWTON_LINE);
    GLOBAL const wide *slopes = newton_row(run, NEWTON_SLOPES), *curvatures = newton_row(run, NEWTON_CURVATURES);
    EACH(a, state->count) line[a] = newton_row(run, NEWTON_BEND)[a] = 0;
    state->predicted = state->stride = 0;
    for (whole k = 0; k < state->count; k++) {
        const wide stride = newton_stride(run, k), gain = -stride * (slopes[k] + stride * curvatures[k] / 2);
        if (stride == 0) continue;
        EACH(a, state->count) line[a] += stride * newton_basis(run, k)[a];
        state->predicted += gain;
        if (gain > state->noise) state->stride = MAX(state->stride, fabs(stride));
    }
    EACH(a, state->count) newton_row(run, NEWTON_STEP)[a] = line[a];
    state->bracketed = state->stride <= 0.5;
    state->longest = newton_reach(run, 1);
    state->gap = NEWTON_VISIBLE * state->noise + 2 * state->predicted;
}

// Whether curvatures that were measured this far away are good enough.
DEVICE_FN bool newton_is_near(const NewtonState *state, wide length) {
    return length * state->cancellation <= NEWTON_CURVATURE_ERROR;
}

DEVICE_FN void newton_move(Newton run) {
    NewtonState *state = run.state;
    SYNC();
    EACH(a, state->count) run.x[newton_variable(run, a)] = (real)newton_row(run, NEWTON_LOWEST)[a];
    state->cost = state->lowest;
    state->moved = state->has_stepped = true;
}

DEVICE_FN void newton_begin_scans(Newton run) {
    run.state->lowest = run.state->cost;
    if (run.state->rescans == 0) run.state->direction = -1;
    run.state->phase = run.settings->moves ? NEWTON_NEXT_SCAN : NEWTON_CONCLUDE;
}

DEVICE_FN void newton_try(Newton run, wide step) {
    run.state->earlier_lowest = run.state->lowest;
    newton_ask(run, 0, 1, step, NEWTON_TAKE_STEP);
}

// A trial that is beyond the stencils, and falls short of the model, may have left a valley.
DEVICE_FN void newton_take_step(Newton run) {
    NewtonState *state = run.state;
    const wide step = MIN(state->step, 1), expected = state->predicted * step * (2 - step);
    state->trial_cost = NEWTON_ARRAY(real, values)[0];
    const bool is_poor = state->trial_cost > MIN(state->cost - expected * 3 / 4, state->earlier_lowest);
    const bool has_valley = state->cancellation > NEWTON_VALLEY && !state->bracketed && !newton_cost_vanishes(state);
    state->bend_direction = 0;
    state->phase = is_poor && has_valley && isfinite(state->trial_cost) ? NEWTON_NEXT_BEND : NEWTON_JUDGE_STEP;
}

// The line search goes on by factors of 4: outwards while the cost falls faster than the model said, or else
// inwards until it falls at all.
DEVICE_FN void newton_judge_step(Newton run) {
    NewtonState *state = run.state;
    const wide step = state->step, fall = state->cost - state->trial_cost;
    const bool is_lowest = state->trial_cost <= state->earlier_lowest;
    const bool may_go_on = ++state->trials < NEWTON_MOST_TRIALS, is_convex = state->curved_count == state->count;
    const bool was_foreseen = is_convex && fabs(fall - state->predicted) <= state->predicted / 8;
    const bool may_fall_further = step > 1 || (step == 1 && !state->bracketed && !was_foreseen);
    if (may_go_on && fall > 0 && is_lowest && may_fall_further && step < state->longest) {
        newton_try(run, MIN(4 * step, state->longest));
        return;
    }
    const bool should_have_fallen = !state->bracketed && step * state->predicted > NEWTON_VISIBLE * state->noise;
    if (may_go_on && !(fall > 0) && step <= 1 && should_have_fallen) {
        newton_try(run, step / 4);
        return;
    }
    const wide gain = state->cost - state->lowest, size = fabs(state->cost);
    // Where a cost vanishes with no curvature, as x^4 does, its rounding vanishes too, and passes would never end.
    const bool vanishes = newton_cost_vanishes(state) && size <= 1000 * state->predicted;
    const bool is_short = vanishes && state->passes > 1 && newton_line_length(run) <= NEWTON_SHORT_STEP;
    // Across a very narrow valley any cost looks that small, but there the floor slopes, and gently.
    NEWTON_SUM(falling, k, newton_shape(run, k) == NEWTON_FALLING ? 1 : 0);
    const bool has_floor = falling > 0 && state->predicted < size;
    const bool is_real = gain > 4 * state->noise;
    if (is_short || (vanishes && !has_floor && gain < size / 100)) {
        state->noise = MAX(size, state->noise);
        state->gap = size;
        state->bracketed = true;
    }
    // A step that stays well inside the stencils, and does as they foretold, leaves their measurements valid too.
    const bool is_inside = state->stride <= NEWTON_INNER_STRIDE && newton_is_near(state, newton_line_length(run));
    const bool is_borne_out =
        is_inside && step == 1 && is_lowest && fabs(fall - state->predicted) <= NEWTON_BORNE_OUT * fall;
    const wide slight = (state->bracketed ? NEWTON_SLIGHT : NEWTON_VISIBLE) * state->noise;
    const bool is_slight = (gain <= slight || is_borne_out) && newton_bounds_hold(state, gain);
    const bool meets_bound = step == state->longest && is_lowest && gain > 0;
    if (meets_bound || is_real) newton_move(run);
    if (meets_bound || !is_slight) {
        state->phase = NEWTON_BEGIN_PASS;
        if (state->passes >= NEWTON_MOST_PASSES) state->outcome = NEWTON_LOWER;
    } else {
        newton_begin_scans(run);
    }
}

#endif
