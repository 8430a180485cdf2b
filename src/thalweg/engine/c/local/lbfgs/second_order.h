// The second-order test: the evidence for convergence.
//
// A short quasi-Newton step proves nothing, as the model may be far too stiff in directions that no step has
// explored. So it only calls this test, which measures the curvature at x afresh: each probe takes the gradient
// a little way along the part of g that the earlier probes leave unexplained. That is the conjugate gradient
// method, scaled by the variables' sizes and not by the model under suspicion. The probes become pairs, so the
// next direction is Newton's. If that is short, and the cost was smooth along the first probe, x is a minimum.
// If not, the solve goes on with a better model.
#ifndef THALWEG_LOCAL_LBFGS_SECOND_ORDER_H
#define THALWEG_LOCAL_LBFGS_SECOND_ORDER_H

#include "memory.h"
#include "noise.h"

DEVICE_FN whole lbfgs_max_probes(Lbfgs run) {
    const whole most = MIN(run.size, run.settings->capacity - 1);
    return run.state->tight ? most : MIN(most, 3);
}

// The Newton step that counts as none. Too few probes to span the space can't be followed by a last, exact step.
DEVICE_FN wide lbfgs_tolerance(Lbfgs run) {
    if (!run.state->tight) return LBFGS_LOOSE;
    return run.size < run.settings->capacity ? LBFGS_TOLERANCE : 10 * LBFGS_TOLERANCE;
}

DEVICE_FN wide lbfgs_negligible(const LbfgsState *state) {
    const wide share = state->tight ? 1e-20 * state->decrease : 1e-10 * MAX(state->decrease, state->noise.stiffness);
    return MAX(share, LBFGS_VISIBLE * state->noise.level);
}

// How far a probe may move a variable: well beyond the step of its differences, if it has one.
DEVICE_FN wide lbfgs_probe_span(Lbfgs run, whole i) {
    if (run.settings->gradient || !run.state->test.careful) return lbfgs_span(run, i, lbfgs_reach(run.state), 64);
    const wide step = lbfgs_last_step(run, i), near = lbfgs_scale(run, i) / 50;
    return CLAMP(near, 4 * step, 32 * step);
}

DEVICE_FN bool lbfgs_progressed(const LbfgsState *state) {
    const LbfgsTest *test = &state->test;
    const wide gained = state->decrease - test->decrease;
    if (test->count == 0 || (test->travel > 0 && test->gain < test->least_gain / 4)) return true;
    return gained > 4 * state->noise.resolution && (gained > test->gain / 10 || test->travel > 10 * LBFGS_LOOSE);
}

// Starts the probes over, with central differences and a measurement of the noise first if `careful`.
DEVICE_FN void lbfgs_prepare_probes(Lbfgs run, bool careful) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    test->careful = careful;
    test->probes = test->flipped = test->rounds = state->noise.sample = 0;
    state->noise.spacing = 1;
    state->phase = !careful ? LBFGS_PROBE : run.settings->gradient ? LBFGS_SAMPLE_NOISE : LBFGS_REFINE;
    if (careful && !run.settings->gradient) {
        state->kind = DIFFERENCES_CENTRAL;
        if (!state->central_here) lbfgs_differentiate(run, false, DIFFERENCES_CENTRAL, LBFGS_REFINE);
    }
}

DEVICE_FN void lbfgs_begin_test(Lbfgs run) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    if (state->iterations == 0 && run.box.bounded) {
        LBFGS_MAX(widest, i, lbfgs_width(run, i));
        if (widest == 0) lbfgs_end(run, CONVERGED);
        if (widest == 0) return;
    }
    if (state->defers && test->count == 0 && state->iterations > 0) {
        lbfgs_end(run, STOPPED);
        return;
    }
    test->idle = lbfgs_progressed(state) ? 0 : test->idle + 1;
    const whole patience = state->tight ? 4 : 2;
    if (test->idle >= patience || test->rough >= patience) {
        lbfgs_end(run, STALLED);
        return;
    }
    // A probe that is too long for the cost's features makes them look like a kink.
    if (test->rough > 0 || test->idle > 1) test->reach = MAX(test->reach / 100, 1000 * REAL_EPSILON / LBFGS_REACH);
    test->least_gain = test->count++ == 0 ? INFINITY : MIN(test->gain, test->least_gain);
    test->decrease = state->decrease;
    test->iteration = state->iterations;
    test->travel = test->has_noise_estimate = test->current = test->complete = state->unresolved = 0;
    state->depth = run.settings->capacity;
    const bool troubled = test->idle > 0 || state->noise.measured > 0;
    lbfgs_prepare_probes(run, troubled || (!run.settings->gradient && (state->tight || state->failures > 0)));
}

DEVICE_FN void lbfgs_end_test(Lbfgs run, bool complete) {
    LbfgsTest *test = &run.state->test;
    test->complete = complete;
    test->unseen = false;
    if (run.state->has_second_differences) {
        LBFGS_SUM(unseen, i, lbfgs_free(run, i, lbfgs_second_difference(run, i) <= 4 * run.state->noise.level ? 1 : 0));
        test->unseen = unseen > 0;
    }
    test->current = true;
    test->steps = 0;
    test->active_set = run.state->active_set;
    run.state->phase = LBFGS_CHOOSE;
}

// Whether what is left in d, after the first loop, could be the error of the gradient.
DEVICE_FN bool lbfgs_explained(Lbfgs run) {
    GLOBAL const real *s = lbfgs_s(run, 0), *y = lbfgs_y(run, 0);
    const wide rounding = (LBFGS_TOLERANCE / 1000 + 4 * REAL_EPSILON) / lbfgs_length(run, s);
    LBFGS_MAX(excess, i, fabs(run.d[i]) - lbfgs_gradient_error(run, i) - rounding * fabs(y[i]));
    return excess == 0;
}

// Puts in d a stand-in for -g that has no pattern, and points away from the nearer bounds.
DEVICE_FN void lbfgs_any_direction(Lbfgs run) {
    EACH(i, run.size) {
        const wide sign = vector_room(run.box, i, run.x[i], 1) >= vector_room(run.box, i, run.x[i], -1) ? 1 : -1;
        run.d[i] = (real)lbfgs_free(run, i, sign * lbfgs_irregular(i) / sqrt(run.weights[i]));
    }
}

// Places the probe, `spans` times as far as usual, along d; or against it where the box leaves more room that way.
DEVICE_FN void lbfgs_place_probe(Lbfgs run, wide spans) {
    GLOBAL real *point = lbfgs_s(run, -1);
    LBFGS_MAX(share, i, fabs(run.d[i]) / (spans * lbfgs_probe_span(run, i)));
    LBFGS_MAX(ahead, i, fabs(run.d[i]) / vector_room(run.box, i, run.x[i], run.d[i]));
    LBFGS_MAX(behind, i, fabs(run.d[i]) / vector_room(run.box, i, run.x[i], -run.d[i]));
    const bool backwards = (ahead > share && behind < ahead) != (run.state->test.flipped != 0);
    EACH(i, run.size) point[i] = vector_inside(run.box, i, run.x[i] + (backwards ? -run.d[i] : run.d[i]) / share);
}

DEVICE_FN void lbfgs_probe(Lbfgs run) {
    LbfgsState *state = run.state;
    const whole probes = state->test.probes;
    lbfgs_find_active_set(run, LBFGS_SCALED);
    LBFGS_SUM(movable, i, lbfgs_free(run, i, 1));
    lbfgs_downhill(run);
    lbfgs_first_loop(run, probes);
    LBFGS_SUM(broken, i, isfinite(run.d[i]) ? 0 : 1);
    if (broken > 0) {
        lbfgs_end(run, STALLED);
        return;
    }
    const bool level = state->has_second_differences && state->test.careful && probes == 0 && lbfgs_nothing_varies(run);
    if (level && state->decrease <= LBFGS_VISIBLE * state->noise.level && state->active_set == 0) {
        lbfgs_end(run, FLAT);
        return;
    }
    if (level || movable == 0) state->test.rough = 0;
    const bool complete = level || probes >= movable || (probes > 0 && lbfgs_explained(run));
    if (complete || probes >= lbfgs_max_probes(run)) {
        lbfgs_end_test(run, complete);
        return;
    }
    if (vector_largest(run.team, run.d, run.size) == 0) lbfgs_any_direction(run);  // There is no gradient to follow.
    lbfgs_weigh_to_unit(run);
    lbfgs_second_loop(run, probes, false);
    lbfgs_place_probe(run, 1);
    lbfgs_ask_trial(run, LBFGS_PROBE_COST);
}

DEVICE_FN void lbfgs_probe_forbidden(Lbfgs run) {
    LbfgsTest *test = &run.state->test;
    run.state->phase = LBFGS_PROBE;
    test->flipped = !test->flipped;
    if (test->flipped) return;
    test->rough++;
    lbfgs_end_test(run, false);
}

DEVICE_FN void lbfgs_probe_cost(Lbfgs run) {
    LbfgsState *state = run.state;
    state->trial_cost = lbfgs_answer(run);
    // One side is enough for most probes. A kink would fool the correction, so the first has both.
    const bool one_side = state->kind == DIFFERENCES_CENTRAL && state->test.probes > 0 && state->test.count == 1;
    if (!isfinite(state->trial_cost)) lbfgs_probe_forbidden(run);
    else lbfgs_differentiate(run, true, one_side ? DIFFERENCES_CORRECTED : state->kind, LBFGS_PROBE_GRADIENT);
}

// On a parabola the cost rises above its tangent by half of s . y. From a kink it rises by all of it, which
// matters only to differences, since they average the slopes on its two sides. Much more or less than that
// means a cliff, a wrong gradient, or a probe too long for the cost's features.
DEVICE_FN bool lbfgs_smooth(Lbfgs run, wide slope, wide curvature, wide error) {
    const wide sign = curvature < 0 ? -1 : 1, rise = sign * (run.state->trial_cost - run.state->cost - slope);
    const wide slack = fabs(slope) + LBFGS_VISIBLE * run.state->noise.level + error;
    // A flat minimum gives less than half too, but there the model wouldn't have promised much more than the probe.
    const bool promised = run.state->gain > MAX(lbfgs_negligible(run.state), 100 * fabs(slope / curvature * slope));
    const wide least = promised && run.state->failures == 0 ? 0.4 : 0.05;
    return rise > least * fabs(curvature) - slack &&
           rise < (run.settings->gradient ? 10 : 0.75) * fabs(curvature) + slack;
}

// Lowers the least scales of small variables that the probe found stiff, as their real scale may be smaller still.
DEVICE_FN bool lbfgs_lower_least_scales(Lbfgs run, wide curvature) {
    GLOBAL const real *point = lbfgs_s(run, -1), *g = lbfgs_y(run, -1);
    bool lowered = false;
    EACH(i, run.size) {
        const wide size = fabs(run.x[i]), part = ((wide)g[i] - run.g[i]) * ((wide)point[i] - run.x[i]);
        if (!(fabs(part) >= fabs(curvature) / 16 && size > 0 && size < run.least_scales[i] / 16)) continue;
        run.least_scales[i] = (real)MAX(size, run.least_scales[i] / 1024);
        lowered = true;
    }
    return team_any(run.team, lowered);
}

// Judges the cost by the first probe. Returns whether the test goes on.
DEVICE_FN bool lbfgs_judge_first_probe(Lbfgs run, wide slope, wide curvature, wide error) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    const wide change = state->trial_cost - state->cost;
    const bool smooth = lbfgs_smooth(run, slope, curvature, error);
    const bool lowered = !smooth && test->lowerings < 4 && lbfgs_lower_least_scales(run, curvature);
    if (lowered) {
        test->lowerings++;
        test->has_noise_estimate = state->has_second_differences = state->central_here = false;
        state->noise.measured = 0;
        lbfgs_update_noise(run);
    }
    if (!smooth && !test->has_noise_estimate) {
        lbfgs_prepare_probes(run, !lowered || !run.settings->gradient);
        return false;
    }
    test->rough = smooth ? 0 : test->rough + 1;
    // The gradient says downhill at both ends, yet the cost rose, and by too little for a cliff.
    const bool contradicted = slope < 0 && slope + curvature < 0 && change >= 0 && change < -1000 * slope;
    if (run.settings->gradient && !smooth && contradicted && state->failures > 0) lbfgs_end(run, BAD_GRADIENT);
    if (state->iterations == 0 && state->active_set == 0 && slope == 0 && curvature == 0) {
        // If the cost changes with no gradient at either end, it moves in stairs.
        lbfgs_end(run, fabs(change) <= 8 * REAL_EPSILON * fabs(state->cost) ? FLAT : STALLED);
    }
    return state->status == RUNNING;
}

// Adds curvature along s, so that a probe that found none, or less than none, leads far downhill.
DEVICE_FN void lbfgs_make_convex(Lbfgs run, wide missing) {
    GLOBAL const real *s = lbfgs_s(run, -1);
    GLOBAL real *y = lbfgs_y(run, -1);
    LBFGS_SUM(square, i, lbfgs_free(run, i, (wide)s[i] / run.weights[i] * s[i]));
    EACH(i, run.size) y[i] += (real)lbfgs_free(run, i, (wide)s[i] / run.weights[i] / square * missing);
}

// Turns the probe's point and gradient into s and y.
DEVICE_FN void lbfgs_pair_from_probe(Lbfgs run) {
    GLOBAL real *s = lbfgs_s(run, -1), *y = lbfgs_y(run, -1);
    EACH(i, run.size) {
        s[i] -= run.x[i];
        y[i] = (real)lbfgs_free(run, i, y[i] - run.g[i]);
    }
}

DEVICE_FN void lbfgs_probe_gradient(Lbfgs run) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    GLOBAL real *s = lbfgs_s(run, -1), *y = lbfgs_y(run, -1);
    LBFGS_SUM(slope, i, lbfgs_free(run, i, run.g[i] * ((wide)s[i] - run.x[i])));
    LBFGS_SUM(curvature, i, lbfgs_free(run, i, ((wide)y[i] - run.g[i]) * ((wide)s[i] - run.x[i])));
    if (!isfinite(curvature)) {
        lbfgs_probe_forbidden(run);
        return;
    }
    LBFGS_SUM(
        error, i,
        lbfgs_free(run, i, fabs(s[i] - run.x[i]) * (lbfgs_gradient_error(run, i) + REAL_EPSILON * fabs(run.g[i]))));
    if (test->probes == 0 && !lbfgs_judge_first_probe(run, slope, curvature, error)) return;
    if (state->iterations == 0 && curvature < -error && fabs(slope) <= error && state->trial_cost <= state->cost) {
        state->search.best.change = curvature / 2;  // The start is a maximum or a saddle, and the probe has left it.
        state->search.step = lbfgs_reach(state);
        state->stride = 1;
        state->phase = LBFGS_ACCEPT;
        return;
    }
    lbfgs_pair_from_probe(run);
    if (test->probes == 0 && curvature > error && !test->rough) {
        LBFGS_SUM(pull, i, fabs((wide)y[i] * run.x[i]));
        const wide length = lbfgs_length(run, s);
        test->range = curvature / length / length;
        state->noise.stiffness = MIN(pull / curvature * pull, REAL_MAX);
        lbfgs_update_noise(run);
    }
    const wide convex = MAX(fabs(curvature), error);
    if (!(convex > REAL_TINY)) {
        lbfgs_end_test(run, true);
        return;
    }
    if (convex > curvature) lbfgs_make_convex(run, convex - curvature);
    test->probes++;
    test->flipped = false;
    lbfgs_keep_pair(run, convex, LBFGS_PROBE);
}

// Whether the Newton step of a current test shows x to be a minimum. `stuck` says that such steps have stopped
// helping, which excuses a longer one if rounding can account for it.
DEVICE_FN bool lbfgs_at_minimum(Lbfgs run, bool stuck) {
    const LbfgsState *state = run.state;
    const LbfgsNoise *noise = &state->noise;
    const wide tolerance = lbfgs_tolerance(run), gain = state->gain, length = state->length;
    // Across a kink, the step is about as long as the probes, however short they are.
    const bool inside_probes = state->share <= 0.1;
    if (state->test.rough > 0 || run.settings->gtol_alone) return false;
    if (!inside_probes && state->test.reach < 1) return false;  // Short enough probes would hide its gain too.
    const wide hidden = run.settings->gradient ? LBFGS_HIDDEN : LBFGS_LENIENCE;
    // The length alone would pass a variable that is far below its least scale, and matters there.
    const wide negligible = inside_probes ? lbfgs_negligible(state) : LBFGS_VISIBLE * noise->level;
    if (length <= tolerance && gain <= negligible) return true;
    if (length <= MAX(tolerance, hidden) && gain <= noise->resolution) return true;
    if (!stuck) return false;
    const bool slight = gain <= MAX(LBFGS_LENIENCE * state->decrease, 100 * noise->level);  // Empirical.
    if (state->test.idle > 0 && length <= LBFGS_LENIENCE && inside_probes && slight) return true;
    // Gradients see further than costs do, so a long step with a hidden gain gets a second chance.
    const bool confirmed = state->failures > 0 || state->test.idle > 0 || length <= 10 * LBFGS_LENIENCE;
    return gain <= (confirmed ? LBFGS_VISIBLE * noise->resolution : noise->resolution / 16);
}

// A minimum that is one only to within noise is none if the noise is far beyond rounding, as it may be ripples;
// or if rounding swamps the cost's whole variation. The shares are empirical.
DEVICE_FN void lbfgs_converge(Lbfgs run) {
    const LbfgsState *state = run.state;
    const wide range = MAX(state->decrease, fabs(state->cost)), measured = state->noise.measured;
    const wide allowed = 1e-5 * range + 100 * REAL_EPSILON * state->noise.stiffness;
    const bool swamped = state->noise.resolution > 1e-4 * MAX(state->decrease, state->test.range);
    const bool is_vague = measured > allowed || (swamped && state->length > LBFGS_LENIENCE);
    lbfgs_end(run, is_vague && (state->gain > 0 || swamped) && state->test.probes > 0 ? STALLED : CONVERGED);
}

#endif
