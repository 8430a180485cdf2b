// A local search from the centre: by SQP where there are constraints, and otherwise by L-BFGS. On a sum of squares
// Levenberg-Marquardt goes first, and L-BFGS takes over only if that stops short.
//
// A method has a case in polish_begin, and a polish_by_ function. That submits a request for costs to the constraint
// handler, or leaves the answer in TRIAL(0). The rest of the search sees only state->local.
#ifndef THALWEG_GLOBAL_POLISH_H
#define THALWEG_GLOBAL_POLISH_H

#include "state.h"

#define LM_POLISH_ITERATIONS 100  // Tuned on the corpus.
#define GAP_MARGIN 100  // Empirical: how far short a method may fall in estimating what it has left to gain.

// Puts the centre in the coordinates of L-BFGS and the Newton test. Integers are held where they are, by equal bounds.
DEVICE_FN void polish_place(Team team, const SearchSettings *s) {
    const Polish *polish = &s->polish;
    EACH(j, s->space.free) {
        const real unit = TABLE(real, polish->unit)[j], start = ARRAY(real, s->centre)[j] / unit;
        const bool held = space_is_integer(team, &s->space, j);
        ARRAY(real, polish->lbfgs.x)[j] = start;
        ARRAY(real, polish->lower)[j] = held ? start : TABLE(real, s->space.low)[j] / unit;
        ARRAY(real, polish->upper)[j] = held ? start : TABLE(real, s->space.high)[j] / unit;
    }
    SYNC();
}

OUTLINED_FN VectorBox polish_box(Team team, const SearchSettings *s) {
    const VectorBox box = {true, ARRAY(real, s->polish.lower), ARRAY(real, s->polish.upper)};
    return box;
}

DEVICE_FN void polish_begin_lbfgs(Team team, const SearchSettings *s, SearchState *state) {
    polish_place(team, s);
    lbfgs_start(team, &s->polish.lbfgs, &state->lbfgs, state->restart.centre_cost, false);
}

// It works in the user's coordinates, as no scale matters to it. One lane does all of it.
DEVICE_FN void polish_begin_lm(Team team, const SearchSettings *s) {
    const Lm lm = lm_open(team, &s->polish.lm);
    space_decode(team, &s->space, 0, ARRAY(real, s->centre), lm.x);
    for (whole i = 0; i < lm.n; i++) lm.lower[i] = lm.upper[i] = lm.x[i];
    for (whole j = 0; j < s->space.free; j++) {
        const whole i = TABLE(whole, s->space.variable)[j];
        if (space_is_integer(team, &s->space, j)) continue;
        lm.lower[i] = TABLE(real, s->space.lower)[i];
        lm.upper[i] = TABLE(real, s->space.upper)[i];
    }
    lm_start(&lm, 0, LM_POLISH_ITERATIONS);
}

DEVICE_FN void polish_begin(Team team, const SearchSettings *s, SearchState *state) {
    if (CONSTRAINED(&s->handler)) {
        SYNC();
        if (LEADER) space_decode(team, &s->space, 0, ARRAY(real, s->centre), ARRAY(real, s->polish.sqp.points));
        sqp_start(team, &s->polish.sqp);
    } else if (BUILT(LM_POLISH) && s->polish.lm.size > 0) {
        SYNC();
        if (LEADER) polish_begin_lm(team, s);
    } else {
        polish_begin_lbfgs(team, s, state);
    }
    state->by_lm = s->polish.lm.size > 0;
    state->restart.polished_from = state->restart.centre_cost;
    state->polished = true;
    state->polish_started = state->polish_tight = false;
}

DEVICE_FN void polish_to_rows(Team team, const SearchSettings *s, GLOBAL real *rows, offset from, whole count) {
    const whole n = s->space.free;
    GLOBAL const real *unit = TABLE(real, s->polish.unit), *points = ARRAY(real, from);
    GLOBAL const real *low = TABLE(real, s->space.low), *high = TABLE(real, s->space.high);
    SYNC();
    EACH(m, count) {
        for (whole j = 0; j < n; j++) rows[m * n + j] = CLAMP(points[m * n + j] * unit[j], low[j], high[j]);
    }
    SYNC();
}

DEVICE_FN void polish_submit(Team team, const SearchSettings *s, SearchState *state, const Request *request) {
    polish_to_rows(team, s, TRIAL(0), request->points, request->count);
    search_submit(s, state, FOR_POLISH, 0, 0, request->count);
    state->candidates.request.kind = request->kind;
}

DEVICE_FN void polish_take_answers(Team team, const SearchSettings *s, SearchState *state, const Request *request) {
    team_copy(ARRAY(real, request->values), ARRAY(real, s->population.trial_costs), request->count);
    state->restart.polish_evaluations += request->count;
    if (request->kind != ASK_GRADIENT) return;
    GLOBAL const real *point = ARRAY(real, state->candidates.request.points);
    EACH(j, s->space.free) {
        const real slope = space_slope(team, &s->space, j, point) * TABLE(real, s->polish.unit)[j];
        const real derivative = ARRAY(real, s->population.gradient)[TABLE(whole, s->space.variable)[j]];
        ARRAY(real, request->gradients)[j] = slope == 0 ? 0 : slope * derivative;
    }
    SYNC();
}

// Whether this polish has come to the smooth minimum that the last one found.
DEVICE_FN bool polish_confirms(const SearchState *state) {
    const Restart *restart = &state->restart;
    const wide above = state->local.cost - restart->polished_cost, tolerance = restart->polished_tolerance;
    return restart->smooth && above >= -tolerance && above <= tolerance + GAP_MARGIN * state->local.gap;
}

DEVICE_FN void polish_by_lbfgs(Team team, const SearchSettings *s, SearchState *state) {
    const Polish *polish = &s->polish;
    LocalOutcome *local = &state->local;
    if (state->polish_started) polish_take_answers(team, s, state, &local->request);
    for (;;) {
        lbfgs_step(team, &polish->lbfgs, &state->lbfgs, polish_box(team, s), local);
        // The last digits are worth their evaluations only in a minimum that may be the best.
        const bool contends = local->cost - GAP_MARGIN * local->gap <= state->ledger.best_cost;
        if (local->status != CONVERGED || state->polish_tight || !contends || polish_confirms(state)) break;
        lbfgs_tighten(&state->lbfgs);
        state->polish_tight = true;
    }
    if (local->status == RUNNING && state->lbfgs.iterations >= polish->max_iterations) {
        local->status = OUT_OF_ITERATIONS;
    }
    if (local->status == RUNNING) polish_submit(team, s, state, &local->request);
    else polish_to_rows(team, s, TRIAL(0), polish->lbfgs.x, 1);
}

DEVICE_FN void polish_by_lm(Team team, const SearchSettings *s, SearchState *state) {
    const Lm lm = lm_open(team, &s->polish.lm);
    if (!state->polish_started) state->restart.polish_evaluations -= state->ledger.evaluations;
    SYNC();
    if (LEADER) lm_step(&lm);
    SYNC();
    lm_report(&lm, &state->local);
    if (state->local.status == RUNNING) {
        ledger_ask(&state->ledger, state->local.request);
        return;
    }
    state->restart.polish_evaluations += state->ledger.evaluations;
    team_copy(TRIAL(0), s->space.mapped ? ARRAY(real, s->centre) : lm.x, s->space.free);
    if (LEADER && s->space.mapped) space_follow(team, &s->space, 0, TRIAL(0), lm.x);
    if (state->local.status == CONVERGED) return;
    if (state->local.cost < state->restart.centre_cost) {
        team_copy(ARRAY(real, s->centre), TRIAL(0), s->space.free);
        state->restart.centre_cost = state->local.cost;
    }
    polish_begin_lbfgs(team, s, state);
    state->by_lm = state->polish_started = false;
}

// SQP works in the user's coordinates, so its candidates have no rows in the search's.
DEVICE_FN void polish_by_sqp(Team team, const SearchSettings *s, SearchState *state) {
    const SqpSettings *sqp = &s->polish.sqp;
    const LocalOutcome *local = &state->local;
    if (!state->polish_started) state->restart.polish_evaluations -= state->ledger.evaluations;
    sqp_step(team, sqp, &s->handler.constraints, &state->ledger, &state->local);
    if (local->status != RUNNING) {
        state->restart.polish_evaluations += state->ledger.evaluations;
        team_copy(TRIAL(0), ARRAY(real, s->space.mapped ? s->centre : sqp->x), s->space.free);
        if (LEADER && s->space.mapped) space_follow(team, &s->space, 0, TRIAL(0), ARRAY(real, sqp->x));
    } else if (local->request.kind == ASK_CONSTRAINTS) {
        ledger_ask(&state->ledger, local->request);
    } else {
        const Candidates candidates = {FOR_POLISH, local->request, sqp->violations};
        state->candidates = candidates;
        state->rows = 0;
        state->waiting = true;
    }
}

// Makes the next request and returns true; or moves the centre to the result and returns false.
DEVICE_FN bool polish_step(Team team, const SearchSettings *s, SearchState *state) {
    const LocalOutcome *local = &state->local;
    Restart *restart = &state->restart;
    if (BUILT(LM_POLISH) && state->by_lm) polish_by_lm(team, s, state);
    if (CONSTRAINED(&s->handler)) polish_by_sqp(team, s, state);
    else if (!state->by_lm) polish_by_lbfgs(team, s, state);
    state->polish_started = true;
    if (local->status == RUNNING) return true;
    state->confirmed = local->status == CONVERGED && polish_confirms(state);
    if (state->confirmed) return false;
    // L-BFGS may take a kink for noise, and then step a little uphill.
    if (local->cost <= restart->centre_cost) {
        team_copy(ARRAY(real, s->centre), TRIAL(0), s->space.free);
        restart->centre_cost = local->cost;
    }
    restart->smooth = local->status == CONVERGED;
    return false;
}

#endif
