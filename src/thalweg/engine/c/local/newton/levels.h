// Follows each level direction, both ways, until the cost changes or the box ends.
//
// The way to where a variable matters may be any number of decades long, and may end any number of decades short of
// zero or of a bound. So the steps form a ladder: its rungs are a decade apart in the distance from the last of those
// landmarks, up to halfway, and then in the distance to the next. Where a rung is higher, the rim of the plateau is
// found by bisection, as the cost often dips there first.
#ifndef THALWEG_LOCAL_NEWTON_LEVELS_H
#define THALWEG_LOCAL_NEWTON_LEVELS_H

#include "directions.h"

#define NEWTON_FIRST_RUNG 1e-3    // As a share of the variables' scales.
#define NEWTON_WIDEST_STAIR 0.05  // Likewise.
#define NEWTON_BISECTIONS 8
#define NEWTON_SHALLOW 2         // Decades of approach to any landmark but the zero of a single variable.
#define NEWTON_UNCANCELLED 1e-9  // The share of their curvature that may be left where variables cancel.
#define NEWTON_HORIZON 30        // How far several variables that cancel are followed, where they have no bounds.
#define NEWTON_GRADUAL 1e3  // In units of the least visible change: a first one that rounding may have grown to.
#define NEWTON_CLEAR (1 / sqrt((wide)REAL_EPSILON))  // Likewise: one that is real, if it has grown steadily.
#define NEWTON_BESIDE ((wide)1e-4f)    // As a share of the step. Even exp(-700) changes by only 7% over that.
#define NEWTON_SAME_DIP ((wide)0.2f)
#define NEWTON_AGREEMENTS 16  // These span the widest step of an exponential that underflows.

// The step at a rung of the ladder from `from` to `to`, which begins with a step of `first` and has `depth` rungs
// past halfway. A rung beyond its end is reduced by its number of rungs, and the result is then NaN.
DEVICE_FN wide newton_ladder(wide from, wide to, wide first, wide depth, wide *rung) {
    const wide half = (to - from) / 2, rising = MAX(ceil(log10(half / first)), 0) + 1;
    if (*rung <= rising) return from + half * pow((wide)10, *rung - rising);
    if (*rung <= rising + depth) return to - half * pow((wide)10, rising - *rung);
    *rung -= rising + depth;
    return NAN;
}

// NaN beyond the end.
DEVICE_FN wide newton_rung_step(Newton run, wide rung) {
    const NewtonScan *scan = &run.state->scan;
    const wide before = scan->zero > 0 ? newton_ladder(0, scan->zero, scan->first, scan->zero_depth, &rung) : NAN;
    if (!isnan(before) || !(scan->end > scan->zero)) return before;
    const wide first = scan->zero > 0 ? scan->zero * pow((wide)10, 1 - scan->zero_depth) : scan->first;
    return newton_ladder(scan->zero, scan->end, first, scan->end_depth, &rung);
}

DEVICE_FN whole newton_entries(Newton run) {
    NEWTON_SUM(entries, a, newton_row(run, NEWTON_LINE)[a] != 0 ? 1 : 0);
    return (whole)entries;
}

DEVICE_FN bool newton_is_axis(Newton run) { return newton_entries(run) == 1; }

DEVICE_FN void newton_begin_side(Newton run) {
    NewtonScan *scan = &run.state->scan;
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE);
    const wide length = newton_length(run, line);
    NEWTON_MAX(inwards, a, fabs(line[a]) / newton_scale(run, a) == length ? -line[a] / newton_x(run, a) : 0);
    // The way to zero comes first. It is the likelier one, and the other may end in an overflow.
    const wide sign = scan->sign = (inwards > 0) == (scan->walks++ % 2 == 0) ? 1 : -1;
    NEWTON_MAX(inverse, a, fabs(line[a]) / newton_scale(run, a) == length ? -sign * line[a] / newton_x(run, a) : 0);
    const wide reach = newton_reach(run, sign);
    const bool is_axis = newton_is_axis(run);
    const wide horizon = (is_axis ? pow((wide)10, (wide)NEWTON_DECADES) : NEWTON_HORIZON) / length;
    scan->end = reach * length < REAL_MAX / 1e8 ? reach : horizon;
    scan->first = NEWTON_FIRST_RUNG / length;
    scan->zero = inverse * scan->end > 1 && inverse * scan->first < 1 ? 1 / inverse : 0;
    if (scan->is_radial) scan->end = MIN(scan->end, 1);
    // Only zero needs a close approach, and so a bound that is near it.
    scan->zero_depth = is_axis || scan->is_radial ? NEWTON_DECADES : NEWTON_SHALLOW;
    scan->end_depth = fabs(inverse * scan->end - 1) < (wide)0.1f ? scan->zero_depth : NEWTON_SHALLOW;
    scan->rung = scan->level_rung = scan->risen_rung = scan->onward_rung = 0;
    scan->bisections = scan->agreements = 0;
}

// A direction that rises on both sides of a wide plateau may be a parabola on a larger scale than its variables'.
DEVICE_FN void newton_end_scan(Newton run) {
    NewtonState *state = run.state;
    const NewtonScan *scan = &state->scan;
    state->phase = NEWTON_NEXT_SCAN;
    if (scan->is_radial) return;
    const bool is_axis = newton_is_axis(run);
    const bool is_short = scan->longest_level * newton_line_length(run) < NEWTON_WIDEST_STAIR;
    if (LEADER && (scan->rims == 0 || (is_axis && is_short))) {
        NEWTON_ARRAY(whole, shapes)[state->direction] = scan->rims == 0 ? NEWTON_IGNORED : NEWTON_STAIR;
    }
    const bool may_curve = is_axis && !is_short && scan->rims == 2 && scan->nearest_rim > 1;
    if (may_curve && isfinite(scan->nearest_rim) && !state->rough && state->rescans <= state->direction) {
        const NewtonStencil blank = {0};
        state->stencil = blank;
        state->stencil.unlimited = true;
        state->rescans = state->direction + 1;
        newton_retry(run, scan->nearest_rim);
    }
}

// A variable on its bound may be what switches another off, as an amplitude of 0 does a rate. So a direction that
// is level all the way is followed again from just inside the bounds. Returns whether any variable is on one.
DEVICE_FN bool newton_release_bounds(Newton run) {
    GLOBAL wide *release = newton_row(run, NEWTON_RELEASE);
    EACH(a, run.state->count) {
        release[a] = 0;
        for (whole k = 0; k < run.state->count; k++) {
            if (newton_shape(run, k) == NEWTON_ON_BOUND) release[a] += newton_basis(run, k)[a];
        }
    }
    return newton_length(run, release) > 0;
}

// Asks for the cost at the next rung, turning to the other side at the end of the first.
DEVICE_FN void newton_climb(Newton run, bool side_is_done) {
    NewtonScan *scan = &run.state->scan;
    for (;; side_is_done = true) {
        if (side_is_done) {
            if (newton_saw_lower(run.state, NEWTON_RESOLVED)) break;
            if (scan->walks == (scan->is_radial ? 1 : 4)) break;
            if (scan->walks == 2 && (scan->rims > 0 || !newton_release_bounds(run))) break;
            newton_begin_side(run);
        }
        scan->rung = scan->risen_rung > 0 ? (scan->level_rung + scan->risen_rung) / 2 : scan->rung + 1;
        const wide step = newton_rung_step(run, scan->rung);
        const bool is_past_rim = scan->onward_rung > 0 && scan->risen_rung == 0;
        if (!(step > 0) || (is_past_rim && step * newton_line_length(run) >= 1)) continue;
        newton_ask(run, 0, 1, scan->sign * step, NEWTON_TAKE_RUNG);
        return;
    }
    newton_end_scan(run);
}

// A level direction moves a variable if the curved ones could not undo that at a cost lost in rounding.
DEVICE_FN void newton_mark_undetermined(Newton run) {
    NewtonState *state = run.state;
    wide count = 0;
    EACH(a, state->count) {
        wide variance = 0, largest = 0;
        for (whole k = 0; k < state->count; k++) {
            const wide part = newton_basis(run, k)[a];
            const whole shape = newton_shape(run, k);
            if (shape == NEWTON_CURVED) variance += part / newton_row(run, NEWTON_CURVATURES)[k] * part;
            if (shape == NEWTON_LEVEL || shape == NEWTON_IGNORED) largest = MAX(fabs(part), largest);
        }
        const bool moves = largest > sqrt(variance * NEWTON_RESOLVED * state->noise);
        NEWTON_ARRAY(bits32, undetermined)[newton_variable(run, a)] = moves;
        count += moves;
    }
    state->undetermined = (whole)team_sum(run.team, count);
}

DEVICE_FN void newton_next_scan(Newton run) {
    NewtonState *state = run.state;
    whole k = state->direction + 1;
    while (k < state->count && newton_shape(run, k) != NEWTON_LEVEL) k++;
    state->direction = k;
    state->phase = NEWTON_CONCLUDE;
    if (k > state->count || newton_saw_lower(state, NEWTON_RESOLVED)) return;
    const NewtonScan blank = {0};
    state->scan = blank;
    state->scan.nearest_rim = INFINITY;
    state->scan.is_radial = k == state->count;
    if (state->scan.is_radial) newton_mark_undetermined(run);
    EACH(a, state->count) {
        const bool is_marked = NEWTON_ARRAY(bits32, undetermined)[newton_variable(run, a)];
        const bool shrinks = state->undetermined > 0 && (is_marked || newton_shape(run, a) == NEWTON_ON_BOUND);
        const wide radial = shrinks && newton_room(run, a, -newton_x(run, a)) > 0 ? -newton_x(run, a) : 0;
        newton_row(run, NEWTON_LINE)[a] = k < state->count ? newton_basis(run, k)[a] : radial;
    }
    // Last, the undetermined variables shrink together, which undoes a saturation that they all have a part in.
    if (k < state->count || newton_entries(run) > 1) newton_climb(run, true);
}

// Whether the rung has moved a single variable well away from zero.
DEVICE_FN bool newton_is_outwards(Newton run) {
    if (!newton_is_axis(run) || run.state->scan.is_radial) return false;
    const whole i = newton_variable(run, run.state->direction);
    return fabs(NEWTON_ARRAY(real, points)[i]) > 2 * fabs(run.x[i]);
}

// Whether it has left the variable that leads the line further from zero than it was.
DEVICE_FN bool newton_is_receding(Newton run) {
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE);
    GLOBAL const real *point = NEWTON_ARRAY(real, points);
    const wide length = newton_length(run, line);
    NEWTON_MAX(growth, a,
               fabs(line[a]) / newton_scale(run, a) == length
                   ? fabs(point[newton_variable(run, a)]) - fabs(newton_x(run, a))
                   : 0);
    return growth > 0;
}

// The length of the rung's step if it moves several variables, and else 0.
DEVICE_FN wide newton_joint_length(Newton run) {
    return newton_is_axis(run) ? 0 : fabs(run.state->step) * newton_line_length(run);
}

// The factor by which rounding may have grown with the variables. One that moves alone may have no effect, so it is
// allowed only so much.
DEVICE_FN wide newton_rounding_growth(Newton run) {
    const wide length = newton_joint_length(run);
    return newton_is_outwards(run) ? NEWTON_GRADUAL : (1 + length) * (1 + length);
}

// Variables that cancel, as an offset does in a variance, add rounding as they grow, and at last an underflow. The
// first effect is faint, as a real one may be, but only a real one goes on growing with one sign. And only a real dip
// is much the same at the points just short of it, or a real rise no higher there.
// Returns whether that has dealt with this rung.
DEVICE_FN bool newton_screen_rung(Newton run) {
    NewtonState *state = run.state;
    NewtonScan *scan = &state->scan;
    if (scan->agreements == NEWTON_AGREEMENTS) return false;
    const wide change = newton_change(run, 0), size = fabs(change) / (NEWTON_VISIBLE * state->noise);
    const wide faint = scan->faint;
    const wide doubted = scan->doubted > 0 && size <= 1 ? 0 : scan->doubted;  // That was the edge of a stair.
    const wide least = doubted < 0 ? 1 - NEWTON_SAME_DIP : 0;
    const bool is_outwards = newton_is_outwards(run);
    const bool is_first = is_outwards && scan->onward_rung == 0 && scan->level_rung == scan->rung - 1;
    const bool is_faint = faint != 0 ? size < NEWTON_CLEAR : is_first && size > 1 && size < NEWTON_GRADUAL;
    const bool is_erratic = change == -INFINITY || (faint != 0 && change / faint < (wide)0.99f) ||
                            (doubted != 0 && !(change / doubted > least && change / doubted < 1 + NEWTON_SAME_DIP));
    const bool is_clear = !is_faint && size >= MAX(NEWTON_VISIBLE, newton_rounding_growth(run)) && isfinite(size);
    const bool is_suspect = is_clear && (change < 0 ? newton_is_receding(run) : is_outwards);
    scan->agreements = doubted != 0 && !is_erratic ? scan->agreements + 1 : 0;
    const bool is_in_doubt = doubted != 0 ? scan->agreements < NEWTON_AGREEMENTS : is_suspect;
    scan->faint = is_faint && !is_erratic ? change : 0;
    scan->doubted = is_in_doubt && !is_erratic ? change : 0;
    if (is_erratic) state->lowest = state->cost;
    if (is_erratic || is_faint) newton_climb(run, is_erratic);
    else if (is_in_doubt) newton_ask(run, 0, 1, state->step * (1 - NEWTON_BESIDE), NEWTON_TAKE_RUNG);
    return is_erratic || is_faint || is_in_doubt;
}

DEVICE_FN void newton_take_rung(Newton run) {
    if (newton_screen_rung(run)) return;
    NewtonState *state = run.state;
    NewtonScan *scan = &state->scan;
    const wide length = newton_joint_length(run);
    const wide change = newton_change(run, 0), noise = NEWTON_VISIBLE * state->noise * newton_rounding_growth(run);
    const bool lower = change < -noise;
    // Variables that cancel do so only as well as their couplings were measured.
    const bool level = !lower && change <= noise + NEWTON_UNCANCELLED * state->range * length * length;
    if (level && change + state->cost == state->lowest) state->lowest = state->cost;  // That was only rounding.
    const bool found = state->lowest < state->cost - noise;
    const bool seeks_rim = scan->walks <= 2 && !scan->is_radial && (scan->onward_rung == 0 || scan->risen_rung > 0);
    if (!level && !lower && !found && seeks_rim) {
        scan->rims += scan->risen_rung == 0;
        scan->onward_rung = MAX(scan->rung, scan->onward_rung);
        if (isfinite(change)) scan->nearest_rim = MIN(scan->nearest_rim, fabs(state->step));
        scan->risen_rung = scan->rung;
        if (length == 0 && isfinite(change)) {
            state->has_rim = true;
            state->rim_variable = newton_variable(run, state->direction);
            state->rim = NEWTON_ARRAY(real, points)[state->rim_variable];
        }
    } else if (!lower) {
        scan->level_rung = scan->rung;
        if (seeks_rim) scan->longest_level = MAX(fabs(state->step), scan->longest_level);
    }
    const bool at_rim = change > noise && change < 1000 * noise;
    const bool is_located = lower || at_rim || scan->level_rung == 0;
    if (scan->risen_rung > 0 && (is_located || scan->bisections++ >= NEWTON_BISECTIONS)) {
        scan->rung = scan->onward_rung;  // The next stair may be lower again.
        scan->risen_rung = 0;
    }
    newton_climb(run, found && !lower);
}

#endif
