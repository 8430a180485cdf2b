// A tentative test, for a descent with exact gradients that has come close to what is probably a plain minimum.
//
// It takes the gradient at x from the descent, and assumes that the cost has no more noise than its rounding. Each
// stencil checks both, as its costs and slopes must fit one parabola. The measured basis then serves for several steps,
// each of one gradient: the chord method. At the first sign of anything else it gives up, and has proved nothing.
#ifndef THALWEG_LOCAL_NEWTON_TENTATIVE_H
#define THALWEG_LOCAL_NEWTON_TENTATIVE_H

#include "step.h"

#define NEWTON_TENTATIVE_PASSES 4
#define NEWTON_CONTRACTION ((wide)0.01f)  // The most of the predicted gain that a chord step may leave.

DEVICE_FN void newton_assume_noise(Newton run) {
    NewtonState *state = run.state;
    NEWTON_SUM(leverage, a,
               newton_is_inside(run, a) ? fabs(newton_row(run, NEWTON_GRADIENT)[a] * newton_x(run, a)) : 0);
    state->noise = REAL_EPSILON * (fabs(state->cost) + leverage + REAL_EPSILON * state->range) + REAL_TINY;
}

DEVICE_FN void newton_keep_gradient(Newton run, GLOBAL const real *g) {
    SYNC();
    EACH(a, run.state->count) newton_row(run, NEWTON_GRADIENT)[a] = g[newton_variable(run, a)];
    SYNC();
}

// Makes the test that has just been started a tentative one. `g` is the gradient at x.
DEVICE_FN void newton_make_tentative(Newton run, GLOBAL const real *g) {
    run.state->is_tentative = true;
    newton_keep_gradient(run, g);
}

// Finds the step from the gradient that is kept. Returns its length.
DEVICE_FN wide newton_aim_chord(Newton run) {
    EACH(k, run.state->count) newton_row(run, NEWTON_SLOPES)[k] = newton_slope_at_x(run, newton_basis(run, k));
    SYNC();
    newton_find_step(run);
    return newton_line_length(run);
}

DEVICE_FN void newton_end_tentative(Newton run, bool is_minimum) {
    const bool is_proven = is_minimum && !newton_saw_lower(run.state, NEWTON_RESOLVED);
    run.state->outcome = is_proven ? NEWTON_MINIMUM : NEWTON_UNPROVEN;
    if (is_proven) newton_mark_undetermined(run);
}

DEVICE_FN void newton_ask_chord(Newton run, wide length) {
    const NewtonState *state = run.state;
    const bool is_nil = length <= NEWTON_NIL_STEP && state->predicted <= NEWTON_VISIBLE * state->noise;
    if (is_nil || !(state->longest > 1)) newton_end_tentative(run, is_nil);
    else newton_ask(run, 0, 1, 1, NEWTON_TAKE_CHORD);
}

DEVICE_FN void newton_take_chord(Newton run) {
    NewtonState *state = run.state;
    const wide predicted = state->predicted, length = newton_line_length(run);
    const bool is_hidden = predicted <= NEWTON_VISIBLE * state->noise && length <= 100 * NEWTON_NIL_STEP;
    // Where steps fail for rounding in the gradient, x is as close as it can be.
    const bool is_close = is_hidden || (newton_cost_vanishes(state) && length <= NEWTON_NIL_STEP);
    GLOBAL const real *g = NEWTON_ARRAY(real, derivatives);
    NEWTON_SUM(broken, a, isfinite(g[newton_variable(run, a)]) ? 0 : 1);
    if (broken > 0 || !(newton_change(run, 0) <= NEWTON_RESOLVED / 10 * state->noise - predicted / 2)) {
        newton_end_tentative(run, is_close);
        return;
    }
    EACH(i, run.settings->size) run.x[i] = NEWTON_ARRAY(real, points)[i];
    state->cost = NEWTON_ARRAY(real, values)[0];
    state->travel += length;
    state->chords++;
    newton_keep_gradient(run, g);
    newton_assume_noise(run);
    const wide next = newton_aim_chord(run);
    const bool contracts = state->predicted <= NEWTON_CONTRACTION * predicted;
    if (newton_is_near(state, state->travel) ? contracts : contracts && !newton_is_near(state, 10 * next)) {
        newton_ask_chord(run, next);
    } else if (newton_is_near(state, state->travel)) {
        newton_end_tentative(run, is_close && next <= 100 * NEWTON_NIL_STEP);
    } else if (state->passes < NEWTON_TENTATIVE_PASSES) {
        state->phase = NEWTON_BEGIN_PASS;
    } else {
        newton_end_tentative(run, false);
    }
}

#endif
