// Brings a trial of the line search back to the floor of a valley that curves.
//
// A straight step soon climbs the wall of such a valley, however well it was aimed, and passes would crawl. So the
// trial is moved to the vertex of a parabola along each direction in turn. That is a second-order correction (Nocedal
// and Wright, section 15.6), with the valley's floor for the constraint.
#ifndef THALWEG_LOCAL_NEWTON_BEND_H
#define THALWEG_LOCAL_NEWTON_BEND_H

#include "../../differences/stencil.h"
#include "state.h"

// Asks for a point to either side of the trial along the next direction, if there is one.
DEVICE_FN void newton_next_bend(Newton run) {
    NewtonState *state = run.state;
    whole k = state->bend_direction;
    while (k < state->count && newton_shape(run, k) != NEWTON_CURVED && newton_shape(run, k) != NEWTON_FALLING) k++;
    state->bend_direction = k + 1;
    state->phase = NEWTON_JUDGE_STEP;
    if (k >= state->count) return;
    // One that carries the step runs along the valley, so its own variable stands in for it.
    GLOBAL const wide *basis = newton_basis(run, k);
    const bool carries = 10 * fabs(newton_stride(run, k)) * newton_length(run, basis) > newton_line_length(run);
    EACH(a, state->count)
    newton_row(run, NEWTON_ACROSS)[a] = !carries ? basis[a]
                                        : a == k ? newton_first_length(run, a)
                                                 : 0;
    newton_ask(run, 1, 3, state->step, NEWTON_TAKE_SIDES);
}

DEVICE_FN void newton_take_sides(Newton run) {
    NewtonState *state = run.state;
    GLOBAL const real *values = NEWTON_ARRAY(real, values);
    const wide ahead = values[1] - state->trial_cost,
               curvature = stencil_curvature(1, ahead, -1, values[2] - state->trial_cost);
    const wide slope = stencil_slope(1, ahead, curvature), vertex = -slope / curvature;
    state->phase = NEWTON_NEXT_BEND;
    if (!(curvature > 0 && -slope * vertex > state->predicted / 1000 && isfinite(vertex))) return;
    EACH(a, state->count) newton_row(run, NEWTON_ACROSS)[a] *= vertex;
    newton_ask(run, 1, 2, state->step, NEWTON_TAKE_VERTEX);
}

DEVICE_FN void newton_take_vertex(Newton run) {
    NewtonState *state = run.state;
    const wide cost = NEWTON_ARRAY(real, values)[1];
    state->phase = NEWTON_NEXT_BEND;
    if (!(cost < state->trial_cost)) return;
    state->trial_cost = cost;
    EACH(a, state->count) {
        newton_row(run, NEWTON_BEND)[a] += newton_row(run, NEWTON_ACROSS)[a] / (state->step * state->step);
    }
}

#endif
