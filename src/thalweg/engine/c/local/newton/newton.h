// Newton's method in a measured basis: the last test of a minimum, and the way on where a descent stopped short.
//
// A pass measures the cost's rounding at x, and then its slope and curvature along conjugate directions
// (directions.h), but for variables that a bound holds (held.h). If they put the minimum elsewhere, a line search moves
// x (step.h) and another pass follows. If not, the directions that proved level are followed (levels.h). The basis
// that is left gives the inverse Hessian. tentative.h has a shorter way for a plain minimum.
#ifndef THALWEG_LOCAL_NEWTON_NEWTON_H
#define THALWEG_LOCAL_NEWTON_NEWTON_H

#include "tentative.h"

#define NEWTON_CLIFF 1e4       // A change this many times the others, a few ulps from x, is not rounding.
#define NEWTON_NO_STRIDE 1e-5  // A Newton step that counts as none, in lengths of its stencils.

// The caller has listed `count` variables that are free to move. `noise` is the cost's, if known, and else 0.
DEVICE_FN void newton_start(NewtonState *state, whole count, wide cost, wide noise) {
    const NewtonState blank = {{0}};
    *state = blank;
    state->count = count;
    state->cost = cost;
    state->least_noise = noise;
}

// Rounding is measured a few units in the last place from x, where the cost itself hardly changes.
DEVICE_FN void newton_ask_noise(Newton run) {
    EACH(a, run.state->count) {
        const wide ulps = (wide)(a % 3 == 1 ? -2 - a % 2 : 2 + a % 2);  // Uneven, so that no two variables cancel.
        newton_row(run, NEWTON_LINE)[a] = newton_is_inside(run, a) ? ulps * REAL_EPSILON * newton_x(run, a) : 0;
    }
    // In a corner of the box, the three points are one.
    newton_ask(run, 0, newton_line_length(run) > 0 ? 3 : 1, 1, NEWTON_TAKE_NOISE);
}

DEVICE_FN void newton_begin_pass(Newton run) {
    NewtonState *state = run.state;
    EACH(a, state->count) NEWTON_ARRAY(whole, shapes)[a] = NEWTON_UNMEASURED;
    state->passes++;
    state->lowest = state->cost;
    state->range = state->travel = 0;
    state->least_hold = INFINITY;
    state->cancellation = 1;
    state->has_stepped = false;
    state->cursor = state->curved_count = state->rough = state->kinked = state->rescans = state->trials = 0;
    if (state->is_tentative) {
        newton_assume_noise(run);
        newton_ask_release(run);
    } else {
        newton_ask_noise(run);
    }
}

DEVICE_FN void newton_take_noise(Newton run) {
    NewtonState *state = run.state;
    state->noise = MAX(state->least_noise, REAL_EPSILON * fabs(state->cost) + REAL_TINY);
    // The largest counts only if the least is like it, so that a cliff beside x doesn't pass for rounding.
    const whole last = state->wanted - 1;
    const wide a = fabs(newton_change(run, 0)), b = fabs(newton_change(run, last / 2));
    const wide c = fabs(newton_change(run, last));
    const wide least = MIN(a, MIN(b, c)), most = MAX(a, MAX(b, c));
    const wide change = most < NEWTON_CLIFF * MAX(least, state->noise) ? most : least;
    if (isfinite(change)) state->noise = MAX(change, state->noise);
    newton_ask_release(run);
}

DEVICE_FN void newton_end_pass(Newton run) {
    NewtonState *state = run.state;
    if (state->is_tentative) {
        newton_ask_chord(run, newton_aim_chord(run));
        return;
    }
    // A gradient that isn't the cost's own makes it look rough, so costs alone get the last word.
    if (state->rough && newton_uses_gradient(run)) {
        state->doubts_gradient = true;
        state->phase = NEWTON_BEGIN_PASS;
        return;
    }
    if (state->rescans > 0 || state->rough) {
        if (newton_saw_lower(state, NEWTON_RESOLVED)) state->phase = NEWTON_CONCLUDE;
        else newton_begin_scans(run);
        return;
    }
    newton_find_step(run);
    const bool is_nil = state->predicted <= NEWTON_VISIBLE * state->noise ||
                        (state->stride <= NEWTON_NO_STRIDE && newton_bounds_hold(state, state->predicted));
    state->bracketed |= is_nil;
    const bool is_lowest = state->lowest >= state->cost - MAX(state->gap, NEWTON_RESOLVED * state->noise);
    if (!run.settings->moves) state->phase = NEWTON_CONCLUDE;
    else if (is_nil && is_lowest) newton_begin_scans(run);
    else newton_try(run, MIN(1, state->longest));
}

DEVICE_FN void newton_conclude(Newton run) {
    NewtonState *state = run.state;
    newton_mark_undetermined(run);
    if (run.settings->moves && newton_saw_lower(state, NEWTON_VISIBLE)) {
        newton_move(run);
        state->outcome = NEWTON_LOWER;
    } else if (state->rough) {
        state->outcome = state->kinked && state->count > 1 ? NEWTON_STUCK : NEWTON_UNPROVEN;
    } else {
        const bool is_minimum = state->bracketed || state->predicted <= NEWTON_RESOLVED * state->noise;
        state->outcome = is_minimum ? NEWTON_MINIMUM : NEWTON_STUCK;
    }
}

// Whether its request only takes a measurement. Far along a level direction the cost may be all rounding or underflow,
// so such points must not count as the best. A real gain moves x, which is then evaluated again.
DEVICE_FN bool newton_is_probing(const NewtonState *state) {
    const whole phase = state->phase;
    const bool is_stencil = phase == NEWTON_TAKE_RELEASE || phase == NEWTON_TAKE_ENDS || phase == NEWTON_TAKE_STENCIL;
    return state->outcome == 0 && (is_stencil || phase == NEWTON_TAKE_RUNG);
}

// See local.h. Where it ends at no proven minimum, state->outcome says more.
LARGE_FN void newton_step(Newton run, LocalOutcome *local) {
    NewtonState *state = run.state;
    SYNC();
    if (state->request.count > 0) newton_receive(run);
    while (state->outcome == 0 && state->answered >= state->wanted) {
        SYNC();
        switch (state->phase) {
            case NEWTON_BEGIN_PASS: newton_begin_pass(run); break;
            case NEWTON_TAKE_NOISE: newton_take_noise(run); break;
            case NEWTON_TAKE_RELEASE: newton_take_release(run); break;
            case NEWTON_NEXT_DIRECTION: newton_next_direction(run); break;
            case NEWTON_PLACE_STENCIL: newton_place_stencil(run); break;
            case NEWTON_TAKE_ENDS: newton_take_ends(run); break;
            case NEWTON_TAKE_STENCIL: newton_take_stencil(run); break;
            case NEWTON_END_PASS: newton_end_pass(run); break;
            case NEWTON_TAKE_STEP: newton_take_step(run); break;
            case NEWTON_NEXT_BEND: newton_next_bend(run); break;
            case NEWTON_TAKE_SIDES: newton_take_sides(run); break;
            case NEWTON_TAKE_VERTEX: newton_take_vertex(run); break;
            case NEWTON_JUDGE_STEP: newton_judge_step(run); break;
            case NEWTON_TAKE_CHORD: newton_take_chord(run); break;
            case NEWTON_NEXT_SCAN: newton_next_scan(run); break;
            case NEWTON_TAKE_RUNG: newton_take_rung(run); break;
            default: newton_conclude(run); break;
        }
    }
    SYNC();
    if (state->outcome == 0) newton_send(run);
    SYNC();
    const whole status = state->outcome == 0 ? RUNNING : state->outcome == NEWTON_MINIMUM ? CONVERGED : STALLED;
    local_report(local, status, &state->request, state->cost, state->gap, state->noise);
}

#endif
