// Measures the cost along one direction for each variable, each made conjugate to the curved ones before it.
//
// That is the Gram-Schmidt process in the Hessian's inner product, or its LDL' factorisation. Where variables nearly
// cancel, a direction's curvature is a small difference of large ones, so it is lengthened and measured again. No
// entry of the Hessian itself is ever needed, and so its condition number may exceed 1 / epsilon.
#ifndef THALWEG_LOCAL_NEWTON_DIRECTIONS_H
#define THALWEG_LOCAL_NEWTON_DIRECTIONS_H

#include "../../differences/stencil.h"
#include "held.h"

#define NEWTON_MOST_ATTEMPTS 14  // At one direction.
#define NEWTON_LONGEST 0.5       // A stencil that has seen nothing stays on its variables' side of zero.
#define NEWTON_FAR 0.1           // One that is longer sees a smooth cost depart from its parabola.
#define NEWTON_CUBIC 0.03        // The most of these terms in a parabola, as shares of the square term.
#define NEWTON_QUARTIC 0.01
#define NEWTON_MISFIT 1e-4           // Of a parabola that is seen from one side.
#define NEWTON_CURVATURE_ERROR 3e-3  // A direction whose curvature may be further off than this is measured again.

// The polynomial slope t + curvature t^2 / 2 + cubic t^3 + quartic t^4 through a stencil's measurements.
typedef struct {
    wide slope;
    wide curvature;
    wide cubic;
    wide quartic;
} NewtonFit;

DEVICE_FN NewtonFit newton_fit(Newton run) {
    const NewtonStencil *stencil = &run.state->stencil;
    const wide first = newton_change(run, 0), second = newton_change(run, 1);
    const wide odd = first / 2 - second / 2, even = first / 2 + second / 2;
    const wide curvature = stencil_curvature(1, first, (wide)0.5f, second);
    NewtonFit fit = {stencil_slope(1, first, curvature), curvature, 0, 0};
    if (stencil->one_sided) return fit;
    if (newton_uses_gradient(run)) {
        fit.cubic = (stencil->ends[0] + stencil->ends[1]) / 4 - odd / 2;
        fit.quartic = (stencil->ends[0] - stencil->ends[1]) / 4 - even;
    } else {
        fit.cubic = 4 * (odd - (newton_change(run, 2) - newton_change(run, 3))) / 3;
        fit.quartic = 4 * (even - 2 * (newton_change(run, 2) + newton_change(run, 3))) / 3;
    }
    fit.slope = odd - fit.cubic;
    fit.curvature = 2 * (even - fit.quartic);
    return fit;
}

// How many times longer the stencil could be. It keeps to half of the room, so that the sum of two fits too.
DEVICE_FN wide newton_headroom(Newton run) {
    if (!run.box.bounded) return INFINITY;
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE);
    const bool both = !run.state->stencil.one_sided;
    NEWTON_MAX(share, a,
               fabs(line[a]) / MIN(newton_room(run, a, line[a]), both ? newton_room(run, a, -line[a]) : INFINITY));
    return 1 / (2 * share);
}

DEVICE_FN void newton_record(Newton run, whole shape, wide slope, wide curvature) {
    NewtonState *state = run.state;
    const whole k = state->direction;
    SYNC();
    EACH(a, state->count) newton_basis(run, k)[a] = newton_row(run, NEWTON_LINE)[a];
    if (LEADER) {
        NEWTON_ARRAY(whole, shapes)[k] = shape;
        newton_row(run, NEWTON_SLOPES)[k] = slope;
        newton_row(run, NEWTON_CURVATURES)[k] = curvature;
        if (shape == NEWTON_CURVED) NEWTON_ARRAY(whole, curved)[state->curved_count] = k;
    }
    state->curved_count += shape == NEWTON_CURVED;
    state->rough |= shape >= NEWTON_KINKED;
    state->kinked |= shape == NEWTON_KINKED;
    if (state->is_tentative && shape > NEWTON_ON_BOUND) state->outcome = NEWTON_UNPROVEN;
    state->phase = NEWTON_NEXT_DIRECTION;
}

DEVICE_FN void newton_next_direction(Newton run) {
    NewtonState *state = run.state;
    state->phase = NEWTON_END_PASS;
    if (state->cursor >= 2 * state->count) return;
    const bool one_sided = state->cursor >= state->count;
    const whole k = state->direction = state->cursor++ % state->count;
    const wide above = newton_room(run, k, 1), below = newton_room(run, k, -1);
    state->phase = NEWTON_NEXT_DIRECTION;
    if (newton_shape(run, k) != NEWTON_UNMEASURED || (!one_sided && MIN(above, below) == 0)) return;
    const NewtonStencil blank = {0};
    state->stencil = blank;
    state->stencil.one_sided = one_sided;
    const wide length = (above >= below ? 1 : -1) * newton_first_length(run, k);
    EACH(a, state->count) newton_row(run, NEWTON_LINE)[a] = a == k ? length : 0;
    state->phase = NEWTON_PLACE_STENCIL;
}

DEVICE_FN void newton_place_stencil(Newton run) {
    const wide headroom = newton_headroom(run);
    if (headroom < 1) newton_stretch(run, headroom);
    NewtonStencil *stencil = &run.state->stencil;
    const wide x = newton_x(run, run.state->direction);
    // At 0 the gradient was not taken on both sides, so a kink could hide there.
    const bool knows_slope = newton_uses_gradient(run) && (stencil->one_sided || x != 0);
    stencil->is_forward = knows_slope && stencil->conjugations == 0 && !stencil->shrunk;
    if (stencil->attempts++ < NEWTON_MOST_ATTEMPTS) newton_ask(run, 0, 2 - stencil->is_forward, 1, NEWTON_TAKE_ENDS);
    else newton_record(run, stencil->sharp ? NEWTON_KINKED : NEWTON_ROUGH, 0, 0);
}

DEVICE_FN void newton_retry(Newton run, wide factor) {
    newton_stretch(run, factor);
    run.state->stencil.shrunk |= factor < 1;
    if (run.state->is_tentative && factor < 1) run.state->outcome = NEWTON_UNPROVEN;
    run.state->phase = NEWTON_PLACE_STENCIL;
}

// The factor that would make a second difference of this size a good measurement, as far as the stencil may grow.
DEVICE_FN wide newton_growth(Newton run, wide size, bool is_real) {
    const NewtonState *state = run.state;
    const bool visible = is_real && size > NEWTON_VISIBLE * state->noise;
    const wide length = newton_line_length(run), headroom = newton_headroom(run);
    const wide wanted = sqrt(NEWTON_AIM * NEWTON_RESOLVED * (state->noise / MAX(size, state->noise)));
    return MIN(MIN(wanted, headroom), visible || state->stencil.unlimited ? INFINITY : NEWTON_LONGEST / length);
}

// A cost that is forbidden close by on one side has an edge there.
DEVICE_FN void newton_forbidden(Newton run) {
    const bool is_close = run.state->stencil.attempts >= 3 && run.state->stencil.shrunk;
    if (run.settings->constrained || is_close) newton_record(run, NEWTON_ROUGH, 0, 0);
    else newton_retry(run, (wide)1 / 32);
}

// Where the costs and the slopes at x and at the first end fit one clear parabola, that gives the second end too.
// Returns whether it does.
DEVICE_FN bool newton_infer_second_end(Newton run) {
    NewtonState *state = run.state;
    NewtonStencil *stencil = &state->stencil;
    const wide slope = newton_slope_at_x(run, newton_row(run, NEWTON_LINE)), curvature = stencil->ends[0] - slope;
    const wide change = newton_change(run, 0), t = stencil->one_sided ? (wide)0.5f : -1;
    const wide size = stencil->one_sided ? MAX(curvature, slope) : curvature;
    const wide misfit = fabs(change - slope - curvature / 2);
    if (!(size > NEWTON_RESOLVED * state->noise && misfit <= NEWTON_MISFIT * size + 4 * state->noise)) return false;
    stencil->ends[1] = slope + t * curvature;
    SYNC();
    if (LEADER) NEWTON_ARRAY(real, values)[1] = (real)(state->cost + t * (slope + t * (change - slope)));
    EACH(k, state->curved_count) {
        const wide at_x = newton_slope_at_x(run, newton_basis(run, NEWTON_ARRAY(whole, curved)[k]));
        newton_row(run, NEWTON_COUPLINGS + 1)[k] = at_x + t * (newton_row(run, NEWTON_COUPLINGS)[k] - at_x);
    }
    SYNC();
    return true;
}

DEVICE_FN void newton_take_ends(Newton run) {
    NewtonState *state = run.state;
    if (state->stencil.is_forward && !newton_infer_second_end(run)) {
        state->stencil.is_forward = false;
        newton_ask(run, 1, 2, 1, NEWTON_TAKE_ENDS);
        return;
    }
    const NewtonStencil *stencil = &state->stencil;
    const wide first = newton_change(run, 0), second = newton_change(run, 1), resolved = NEWTON_RESOLVED * state->noise;
    if (!isfinite(first + second)) {
        newton_forbidden(run);
        return;
    }
    if (stencil->one_sided && stencil->attempts == 1 && !state->rough) {
        const NewtonFit fit = newton_fit(run);
        if (newton_is_firm(state, fit.slope, fit.curvature)) {
            state->least_hold = MIN(fit.slope, state->least_hold);
            newton_record(run, NEWTON_ON_BOUND, fit.slope, 0);
            return;
        }
    }
    const wide size = MAX(fabs(first), fabs(second));
    const bool is_short = size < resolved && !stencil->shrunk;
    const wide growth = is_short ? newton_growth(run, size, stencil->conjugations == 0) : 1;
    const whole k = state->direction;
    const wide room = MIN(newton_room(run, k, 1), newton_room(run, k, -1));
    const bool is_cramped =
        room < 4 * fabs(newton_row(run, NEWTON_LINE)[k]) && room < NEWTON_FIRST_LENGTH * newton_scale(run, k);
    state->stencil.was_level |= stencil->attempts == 1 && size <= state->noise;
    if (growth > 1.5) {
        newton_retry(run, growth);
    } else if (is_short && is_cramped && !stencil->one_sided) {
        state->phase = NEWTON_NEXT_DIRECTION;  // It is on a bound for all that the cost can tell.
    } else if (size <= NEWTON_VISIBLE * state->noise) {
        newton_record(run, stencil->sharp ? NEWTON_KINKED : NEWTON_LEVEL, 0, 0);
    } else if (state->rough) {  // There will be no model, so all that matters is whether it is level.
        const bool is_level = stencil->was_level || MIN(fabs(first), fabs(second)) <= state->noise;
        newton_record(run, is_level ? NEWTON_LEVEL : NEWTON_ROUGH, 0, 0);
    } else {
        const whole end = newton_uses_gradient(run) ? 0 : 4 + state->curved_count * newton_points_per_coupling(state);
        newton_ask(run, stencil->one_sided ? 4 : 2, end, 1, NEWTON_TAKE_STENCIL);
    }
}

// Sets each coupling, over the curvature of its curved direction. Returns the curvature that they account for.
DEVICE_FN wide newton_find_couplings(Newton run) {
    const NewtonState *state = run.state;
    const whole each = newton_points_per_coupling(state);
    GLOBAL wide *first = newton_row(run, NEWTON_COUPLINGS), *second = newton_row(run, NEWTON_COUPLINGS + 1);
    GLOBAL const real *values = NEWTON_ARRAY(real, values);
    wide explained = 0;
    EACH(k, state->curved_count) {
        GLOBAL const real *moved = values + 4 + k * each, *base = each == 4 ? moved + 2 : values;
        const wide change = newton_uses_gradient(run)
                                ? first[k] - second[k]
                                : (((wide)moved[0] - base[0]) - ((wide)moved[1] - base[1])) / (wide)(each / 2);
        const wide coupling = change * (state->stencil.one_sided ? 2 : (wide)0.5f);
        first[k] = coupling / newton_row(run, NEWTON_CURVATURES)[NEWTON_ARRAY(whole, curved)[k]];
        explained += first[k] * coupling;
    }
    return team_sum(run.team, explained);
}

// Takes from the line its parts along the curved directions. Returns the slope that goes with them.
DEVICE_FN wide newton_conjugate(Newton run) {
    wide slope = 0;
    for (whole k = 0; k < run.state->curved_count; k++) {
        const whole other = NEWTON_ARRAY(whole, curved)[k];
        const wide part = newton_row(run, NEWTON_COUPLINGS)[k];
        EACH(a, run.state->count) newton_row(run, NEWTON_LINE)[a] -= part * newton_basis(run, other)[a];
        slope += part * newton_row(run, NEWTON_SLOPES)[other];
    }
    run.state->stencil.conjugations++;
    return slope;
}

// The stencil saw more than a parabola: a kink, if it is as short as rounding allows.
DEVICE_FN void newton_shorten(Newton run, NewtonFit fit) {
    const wide first = fabs(newton_change(run, 0)), second = fabs(newton_change(run, 1));
    const wide excess = MAX(first, second) / (NEWTON_RESOLVED * run.state->noise);
    const bool flattens = fit.quartic * fit.curvature < 0;  // Further out, as |t| does beside a parabola.
    const wide quartic = fabs(fit.quartic), curvature = fabs(fit.curvature);
    // Far along a direction in which variables cancel, what is left of them need be no parabola.
    const bool is_far = newton_line_length(run) > NEWTON_FAR && run.state->stencil.conjugations > 0;
    const bool sharp = !is_far && flattens && 8 * quartic > curvature && 2 * quartic <= 1.01 * curvature;
    const bool is_rim = MIN(first, second) <= run.state->noise && !run.state->stencil.sharp;  // Of a plateau.
    const bool is_stair = run.state->stencil.was_level && run.state->stencil.conjugations == 0;
    run.state->stencil.sharp |= sharp;
    if (is_rim || (is_stair && flattens)) newton_record(run, NEWTON_LEVEL, 0, 0);
    else if (sharp && excess < 100) newton_record(run, NEWTON_KINKED, 0, 0);
    else newton_retry(run, CLAMP(sharp ? 10 / excess : 1 / sqrt(sqrt(excess)), (wide)1e-3f, (wide)0.3f));
}

DEVICE_FN void newton_take_stencil(Newton run) {
    NewtonState *state = run.state;
    const NewtonFit fit = newton_fit(run);
    const wide explained = newton_find_couplings(run), noise = state->noise, size = fabs(fit.curvature);
    if (!isfinite(explained + fit.slope + size)) {
        newton_forbidden(run);
        return;
    }
    const wide slack = 8 * noise + 1e-3 * fabs(fit.slope);
    if (fabs(fit.quartic) > NEWTON_QUARTIC * size / 2 + slack || fabs(fit.cubic) > NEWTON_CUBIC * size / 2 + slack) {
        newton_shorten(run, fit);
        return;
    }
    if (state->stencil.sharp && size < 4 * NEWTON_VISIBLE * noise) {
        newton_record(run, NEWTON_KINKED, 0, 0);
        return;
    }
    state->stencil.sharp = false;
    const wide slope = fit.slope - newton_conjugate(run), curvature = fit.curvature - explained;
    // The couplings' errors are magnified by the cancellation. At first they include those of earlier directions,
    // which may have been measured by forward differences even if this one wasn't.
    const bool is_central = newton_uses_gradient(run) && state->stencil.conjugations > 1;
    // A stencil with one side measures them away from x, where the curvatures differ by about its length.
    const wide aside = state->stencil.one_sided ? newton_line_length(run) : 0;
    const wide share = MAX(is_central ? (wide)1e-6 : (wide)NEWTON_FIRST_LENGTH, aside);
    const wide error = explained * share + 4 * (fabs(fit.quartic) + noise) +
                       (state->stencil.conjugations == 1 && !newton_uses_gradient(run) ? 4 * fabs(fit.cubic) : 0);
    const wide seen = state->stencil.one_sided ? MAX(fabs(curvature), fabs(slope)) : fabs(curvature);
    const bool cancels = explained > seen && explained > NEWTON_VISIBLE * noise;
    if (cancels) state->cancellation = MAX(explained / seen, state->cancellation);
    // Earlier directions that cancelled magnify their errors again, so a way down must be seen directly.
    const bool is_unseen = curvature < -NEWTON_VISIBLE * noise && state->stencil.conjugations == 1;
    if (cancels && (is_unseen || error > NEWTON_CURVATURE_ERROR * seen)) {
        state->stencil.shrunk &= state->stencil.conjugations > 2;
        const wide growth = state->stencil.shrunk ? 1 : newton_growth(run, MAX(seen, error), seen > 8 * error);
        newton_retry(run, MAX(growth, 1));
        return;
    }
    const bool curves = fabs(curvature) > NEWTON_VISIBLE * noise, slopes = fabs(slope) > NEWTON_VISIBLE * noise;
    whole shape = curves && curvature > 0 ? NEWTON_CURVED : curves || slopes ? NEWTON_FALLING : NEWTON_LEVEL;
    if (state->stencil.one_sided && shape != NEWTON_LEVEL) shape = NEWTON_ON_BOUND;
    if (shape != NEWTON_CURVED) {
        newton_record(run, shape, slope, curves ? curvature : 0);
        return;
    }
    // Later stencils are moved along it, so it must leave them room.
    const wide headroom = newton_headroom(run), factor = MIN(headroom, 1), length = newton_line_length(run);
    state->range = MAX(curvature / length / length, state->range);
    newton_stretch(run, factor);
    newton_record(run, shape, slope * factor, curvature * factor * factor);
}

#endif
