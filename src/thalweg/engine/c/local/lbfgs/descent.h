// The line search of an iteration: its trial points, and what follows when it succeeds or fails.
#ifndef THALWEG_LOCAL_LBFGS_DESCENT_H
#define THALWEG_LOCAL_LBFGS_DESCENT_H

#include "passes.h"
#include "second_order.h"

// A variable that rounding leaves just short of its bound is put on it.
DEVICE_FN real lbfgs_on_path(Lbfgs run, whole i, wide step) {
    const wide move = step * run.d[i], room = vector_room(run.box, i, run.x[i], move);
    if (move != 0 && fabs(move) >= room * (1 - 4 * REAL_EPSILON)) {
        return (real)(move > 0 ? vector_upper(run.box, i) : vector_lower(run.box, i));
    }
    return vector_inside(run.box, i, run.x[i] + move);
}

DEVICE_FN void lbfgs_differentiate_trial(Lbfgs run) {
    const LbfgsState *state = run.state;
    const bool close = state->test.current && state->test.count == 1 && state->kind == DIFFERENCES_CENTRAL &&
                       state->share * state->search.step <= 1;
    lbfgs_differentiate(run, true, close ? DIFFERENCES_CORRECTED : state->kind, LBFGS_TRIAL_GRADIENT);
}

DEVICE_FN void lbfgs_place_trial(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    GLOBAL real *restrict point = lbfgs_s(run, pass->age) + first;
    GLOBAL const real *x = run.x + first, *d = run.d + first;
    const wide step = pass->factor;
    if (run.box.bounded) EACH(i, count) point[i] = lbfgs_on_path(run, first + i, step);
    else EACH(i, count) point[i] = vector_finite(x[i] + step * d[i]);  // Apart, so that it is vectorised.
}

// Places the trial point. Differences needn't ask again for the cost of a point that they return to.
DEVICE_FN void lbfgs_try(Lbfgs run) {
    LbfgsState *state = run.state;
    LBFGS_PASS(lbfgs_place_trial, -1, state->search.step);
    if (!run.settings->gradient && (state->settling || state->guesses < 0)) {
        state->trial_cost = state->settling ? state->best_cost : state->guess_cost;
        state->guesses = 0;
        state->has_slope = true;
        lbfgs_differentiate_trial(run);
    } else {
        lbfgs_ask_trial(run, LBFGS_TRIAL_COST);
    }
}

// A cost is cheap beside a gradient by differences, so the first trial is moved towards the minimum of a
// parabola before its gradient is taken. Returns whether there is another step to try.
DEVICE_FN bool lbfgs_guess_again(Lbfgs run) {
    LbfgsState *state = run.state;
    Wolfe *search = &state->search;
    const WolfePoint trial = {search->step, state->trial_cost - state->cost, 0};
    if (search->trials > 0 || run.size < 2) return false;
    if (state->guesses > 0 && !(state->trial_cost < state->guess_cost)) {
        search->step = state->guess;
        state->guesses = -1;
        return true;
    }
    if (!(trial.change < -100 * search->noise) || state->guesses >= 6 || trial.step >= state->first_bound) return false;
    const wide ratio = wolfe_parabola(search->best, trial) / trial.step;
    if (ratio > 0.7 && ratio < 1.5) return false;  // Empirical.
    state->guess = trial.step;
    state->guess_cost = state->trial_cost;
    state->guesses++;
    search->step = MIN(trial.step * (ratio > 0 ? MIN(ratio, 10) : 4), search->max_step);
    return search->step != trial.step;
}

// Where the path has bent there may be no Wolfe step, so a sufficient decrease will do (Bertsekas 1982).
DEVICE_FN bool lbfgs_bent_decrease(Lbfgs run) {
    const LbfgsState *state = run.state;
    const Wolfe *search = &state->search;
    if (search->step < state->first_bound) return false;
    GLOBAL const real *point = lbfgs_s(run, -1);
    LBFGS_SUM(predicted, i, run.d[i] != 0 ? run.g[i] * ((wide)point[i] - run.x[i]) : 0);
    const wide change = state->trial_cost - state->cost;
    if (!(predicted < 0) || state->trial_cost > state->best_cost + search->noise) return false;
    return change <= search->c1 * predicted || -predicted <= search->noise;
}

DEVICE_FN void lbfgs_trial_slope_block(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    GLOBAL const real *point = lbfgs_s(run, pass->age) + first, *g = lbfgs_y(run, pass->age) + first;
    Lbfgs part = run;
    lbfgs_narrow(&part, first, count);
    if (!run.box.bounded) {
        lbfgs_leave(run, block, vector_dot(run.team, g, part.d, count), 0);
        return;
    }
    VECTOR_SUM(slope, run.team, i, count,
               lbfgs_is_active(part, i, point[i], g[i])
                   ? 0
                   : (wide)g[i] * (vector_room(part.box, i, point[i], part.d[i]) > 0 ? part.d[i] : 0));
    lbfgs_leave(run, block, slope, 0);
}

// The slope along the path at the trial point; infinite if a variable that is free to move has no finite slope.
DEVICE_FN wide lbfgs_trial_slope(Lbfgs run) {
    LBFGS_PASS(lbfgs_trial_slope_block, -1, 0);
    const wide slope = lbfgs_total(run, 0);
    return isfinite(slope) ? slope : INFINITY;
}

// Ends a line search that found no Wolfe step: at its lowest point, if that is lower than x.
DEVICE_FN void lbfgs_settle(Lbfgs run, wide last_step) {
    LbfgsState *state = run.state;
    state->search.step = state->search.best.step;
    state->settling = true;
    if (!(state->best_cost < state->cost - state->search.noise)) state->phase = LBFGS_FAIL;
    else state->phase = state->search.step == last_step ? LBFGS_ACCEPT : LBFGS_TRY;
}

DEVICE_FN bool lbfgs_search_is_futile(Lbfgs run) {
    const Wolfe *search = &run.state->search;
    if (search->trials >= run.settings->max_trials) return true;
    if (!search->bracketed) return false;
    // Creeping up to a cliff or a kink gains little, and leaves the next direction no room.
    if (search->best.step > 0 && search->trials >= (run.settings->gradient ? 12 : 4)) {
        if (search->other.step < 4 * search->best.step) return true;
    }
    return search->overshoots >= 2 && -search->slope * search->other.step < search->noise;
}

DEVICE_FN void lbfgs_judge_trial(Lbfgs run, wide slope) {
    LbfgsState *state = run.state;
    Wolfe *search = &state->search;
    const wide step = search->step;
    const whole verdict = wolfe_judge(search, state->trial_cost - state->cost, slope);
    if (search->best.step == step) state->best_cost = state->trial_cost;
    state->guesses = 0;
    state->phase = LBFGS_TRY;
    if (verdict == WOLFE_FOUND || verdict == WOLFE_AT_LIMIT) {
        state->phase = LBFGS_ACCEPT;
    } else if (verdict == WOLFE_COLLAPSED || lbfgs_search_is_futile(run)) {
        lbfgs_settle(run, step);
    } else if (search->overshoots >= 3 && search->best.step < state->first_bound) {
        search->step = MIN(search->step, state->first_bound);  // Landing on the bound at least makes it active.
    }
}

DEVICE_FN void lbfgs_trial_cost(Lbfgs run) {
    LbfgsState *state = run.state;
    state->trial_cost = lbfgs_answer(run);
    if (!run.settings->gradient && lbfgs_guess_again(run)) state->phase = LBFGS_TRY;
    else state->phase = LBFGS_TRIAL_GRADIENT;
    if (state->phase == LBFGS_TRY || run.settings->gradient) return;
    const bool promising = wolfe_promising(&state->search, state->trial_cost - state->cost);
    const bool bent = state->search.step >= state->first_bound && state->trial_cost < state->best_cost;
    state->has_slope = promising || bent;
    if (state->has_slope) lbfgs_differentiate_trial(run);
}

DEVICE_FN void lbfgs_trial_gradient(Lbfgs run) {
    LbfgsState *state = run.state;
    Wolfe *search = &state->search;
    const bool has_slope = run.settings->gradient || state->has_slope;
    const wide slope = has_slope && isfinite(state->trial_cost) ? lbfgs_trial_slope(run) : NAN;
    const bool could_go_on = !search->bracketed && slope < search->c2 * search->slope;
    if (state->settling) {
        state->phase = isfinite(slope) && state->trial_cost < state->cost ? LBFGS_ACCEPT : LBFGS_FAIL;
    } else if (isfinite(slope) && !could_go_on && lbfgs_bent_decrease(run)) {
        search->best.change = MIN(state->trial_cost - state->cost, 0);
        state->phase = LBFGS_ACCEPT;
    } else {
        lbfgs_judge_trial(run, slope);
    }
}

// Moves x and g to the trial, whose slot becomes s and y. Leaves s . y and the leverage.
DEVICE_FN void lbfgs_move_block(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    GLOBAL real *restrict s = lbfgs_s(run, pass->age) + first, *restrict y = lbfgs_y(run, pass->age) + first;
    Lbfgs part = run;
    lbfgs_narrow(&part, first, count);
    EACH(i, count) {
        const real point = s[i], gradient = y[i], change = gradient - part.g[i];
        s[i] = point - part.x[i];
        y[i] = fabs(change) <= REAL_MAX ? change : 0;
        part.x[i] = point;
        part.g[i] = gradient;
    }
    const wide curvature = vector_dot(run.team, s, y, count);
    lbfgs_leave(run, block, curvature, lbfgs_leverage(part));
}

// s . y is the mean curvature over the step. The cubic that also fits the change in cost gives that at its end, which
// serves the next step better (Zhang, Deng and Chen 1999). Scales y to match, within a factor of 2 (empirical), and
// returns the new s . y. Long vectors are spared the extra passes.
DEVICE_FN wide lbfgs_curvature_at_end(Lbfgs run, wide curvature, wide change) {
    if (run.settings->blocked) return curvature;
    GLOBAL const real *s = lbfgs_s(run, -1);
    GLOBAL real *y = lbfgs_y(run, -1);
    LBFGS_SUM(slope, i, s[i] != 0 ? (wide)run.g[i] * s[i] : 0);
    const wide excess = slope - curvature / 2 - change;  // 0 on a parabola.
    const bool convex = fabs(excess) < curvature / 2;  // If not, the cubic is a poor model, or the gradient is wrong.
    if (!convex || fabs(excess) <= MAX(1000 * run.state->noise.level, 1e-3 * curvature)) return curvature;
    const wide factor = CLAMP(1 + 6 * (excess / curvature), 0.5, 2);
    EACH(i, run.size) y[i] = (real)(y[i] * factor);
    return curvature * factor;
}

DEVICE_FN void lbfgs_accept(Lbfgs run) {
    LbfgsState *state = run.state;
    LbfgsTest *test = &state->test;
    LBFGS_PASS(lbfgs_move_block, -1, 0);
    const wide curvature = lbfgs_total(run, 0), leverage = lbfgs_total(run, 1);
    const wide gained = -state->search.best.change, old_cost = state->cost;
    state->cost = state->trial_cost;
    state->iterations++;
    state->failures = 0;
    state->decrease += gained;
    state->moved = run.box.bounded ? lbfgs_length(run, lbfgs_s(run, -1)) : state->search.step * state->stride;
    state->unresolved = gained > state->noise.resolution ? 0 : state->unresolved + 1;
    state->central_here = !run.settings->gradient && state->differences.kind == DIFFERENCES_CENTRAL;
    test->travel += state->moved;
    if (test->travel > 0.1) lbfgs_age_noise(state);
    lbfgs_set_leverage(run, leverage);

    // Close to a complete second-order test its pairs are better than any that so short a step could give.
    const bool close = test->travel <= 100 * LBFGS_FIRST_TEST && state->search.step == 1;
    const bool sees_more = test->unseen && fabs(state->cost) < fabs(old_cost) / 4;
    test->current = test->current && test->complete && test->rough == 0 && close && !sees_more;
    test->steps++;
    state->phase = LBFGS_CHOOSE;
    const wide least = REAL_EPSILON * -state->search.slope * state->search.step;
    if (!test->current && curvature > MAX(least, REAL_TINY) && isfinite(curvature)) {
        lbfgs_keep_pair(run, lbfgs_curvature_at_end(run, curvature, state->cost - old_cost), LBFGS_CHOOSE);
    }
    const wide size = MAX(MAX(fabs(old_cost), fabs(state->cost)), 1);
    if ((old_cost - state->cost) / size <= run.settings->ftol) lbfgs_end(run, CONVERGED);
    if (state->moved > 1e-3 && vector_largest(run.team, run.x, run.size) >= state->horizon) lbfgs_end(run, UNBOUNDED);
}

// After an ordinary direction, a second-order test. After its Newton step, steepest descent and another test.
DEVICE_FN void lbfgs_fail(Lbfgs run) {
    LbfgsState *state = run.state;
    state->failures++;
    state->phase = LBFGS_TEST;
    if (!state->test.current) return;
    if (lbfgs_at_minimum(run, true)) {
        state->phase = LBFGS_NEGATIVE_PROBE;
    } else if (state->test.idle > 0) {
        state->test.current = state->pairs = state->has_matrix = 0;
        state->metric = LBFGS_SCALED;
        state->phase = LBFGS_CHOOSE;
    }
}

#endif
