// Variables that a bound holds firmly. By strict complementarity their curvature has no part in whether x is a minimum
// (Nocedal and Wright, section 12.5), so they are not made conjugate to the rest.
#ifndef THALWEG_LOCAL_NEWTON_HELD_H
#define THALWEG_LOCAL_NEWTON_HELD_H

#include "state.h"

// Whether a cost that has this slope and curvature away from a bound, over a stencil, rises clearly and almost
// straight.
DEVICE_FN bool newton_is_firm(const NewtonState *state, wide slope, wide curvature) {
    return slope > NEWTON_AIM * NEWTON_RESOLVED * state->noise && fabs(curvature) < slope / 2;
}

// Whether the bounds still hold after the other variables have made this gain. That changes a held variable's slope by
// at most the root of 2 * gain * its curvature.
DEVICE_FN bool newton_bounds_hold(const NewtonState *state, wide gain) { return 4 * gain < state->least_hold; }

// With exact gradients, one point that is off all such bounds tests them together.
DEVICE_FN void newton_ask_release(Newton run) {
    NewtonState *state = run.state;
    state->phase = NEWTON_NEXT_DIRECTION;
    if (!newton_uses_gradient(run) || !run.box.bounded) return;
    EACH(a, state->count) {
        const wide sign = newton_room(run, a, -1) == 0 ? 1 : newton_room(run, a, 1) == 0 ? -1 : 0;
        // Uneven, so that no two variables cancel.
        const wide move = sign * newton_first_length(run, a) * (1 - (wide)(a * 7 % 16) / 32);
        const wide slope = move * newton_row(run, NEWTON_GRADIENT)[a];
        newton_row(run, NEWTON_LINE)[a] = isfinite(slope) && newton_is_firm(state, slope, 0) ? move : 0;
    }
    if (newton_line_length(run) > 0) newton_ask(run, 0, 1, 1, NEWTON_TAKE_RELEASE);
}

// A variable counts as held only if the cost bears out the gradients to well within that variable's own part.
DEVICE_FN void newton_take_release(Newton run) {
    NewtonState *state = run.state;
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE), *at_x = newton_row(run, NEWTON_GRADIENT);
    GLOBAL const real *g = NEWTON_ARRAY(real, derivatives);
    const wide mean_slope = newton_slope_at_x(run, line) / 2 + newton_slope_along(run, line) / 2;
    const wide misfit = fabs(newton_change(run, 0) - mean_slope);
    wide least = INFINITY;
    EACH(k, state->count) {
        const wide slope = line[k] * at_x[k], curvature = line[k] * g[newton_variable(run, k)] - slope;
        if (!newton_is_firm(state, slope, curvature) || !(misfit < slope / 8)) continue;
        for (whole a = 0; a < state->count; a++) newton_basis(run, k)[a] = a == k ? line[k] : 0;
        NEWTON_ARRAY(whole, shapes)[k] = NEWTON_ON_BOUND;
        newton_row(run, NEWTON_SLOPES)[k] = slope;
        newton_row(run, NEWTON_CURVATURES)[k] = 0;
        least = MIN(slope, least);
    }
    state->least_hold = team_min(run.team, least);
    state->phase = NEWTON_NEXT_DIRECTION;
}

#endif
