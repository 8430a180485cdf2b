// The global search. Each phase does its work, perhaps submits candidates, and returns the phase that follows.
// Those that begin and end a restart are here.
#ifndef THALWEG_STEPPERS_SEARCH_H
#define THALWEG_STEPPERS_SEARCH_H

#include "../global/constrained.h"
#include "../global/evolution/generation.h"
#include "../global/grid.h"
#include "../global/local_search.h"
#include "../global/testing.h"

DEVICE_FN whole search_sample(Team team, const SearchSettings *s, SearchState *state) {
    restart_plan(s, state);
    state->key = random_key(s->seed, state->ledger.problem, -1 - state->ledger.restart);
    population_sample(team, s, state, state->restart.count);
    if (state->ledger.restart == 0) team_copy(TRIAL(0), TABLE(real, s->start.rows), s->start.given * s->space.free);
    team_copy(TRIAL(0), MEMBER(0), state->adopted * s->space.free);
    const bool one_point = *TABLE(whole, s->stopping.one_point);
    search_submit(s, state, FOR_SAMPLE, state->restart.warp, 0, one_point ? 1 : state->restart.count);
    return SEARCH_SAMPLED;
}

DEVICE_FN whole search_sampled(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    population_replace(team, s, restart->count);
    if (*TABLE(whole, s->stopping.one_point)) {
        state->verdict = search_verdict_on_every_point(&state->ledger);
        state->agreed = state->verdict == CONVERGED;
        return SEARCH_STOP;
    }
    restart->best = population_best(team, s, 0, 0, restart->count);
    if (!is_single_run(s) && restart_is_flat(team, s, restart) && !repair_made_ties(team, s, restart)) {
        if (restart->warp) return SEARCH_END_RESTART;  // Its ties may be points that are all but zero.
        const wide level = best_member_cost(team, s, restart);
        state->plateau = state->flat ? MIN(level, state->plateau) : level;
        state->flat = state->is_generous = true;
        if (level <= state->agreed_cost) state->agreed = 0;
        return SEARCH_END_RESTART;
    }
    basis_reset(team, &s->basis);
    if (restart->algorithm == ALGORITHM_SHADE) shade_begin(team, s, restart);
    return SEARCH_LEARN;
}

// A lower point is polished, and the tolerance is estimated at any that is new.
DEVICE_FN whole search_newton_test(Team team, const SearchSettings *s, SearchState *state) {
    const whole outcome = test_step(team, s, state);
    if (!outcome) return SEARCH_NEWTON_TEST;
    if (!state->newton.moved) return SEARCH_END_RESTART;
    state->restart.reason = REASON_LAST;
    state->polished = state->confirmed = state->restart.smooth = false;
    if (outcome != NEWTON_LOWER) return SEARCH_ESTIMATE_TOLERANCE;
    polish_begin(team, s, state);
    return SEARCH_POLISH;
}

DEVICE_FN whole search_restart(SearchState *state) {
    ledger_restart(&state->ledger);
    state->adopted = 0;
    state->ledger.iterations++;  // A new sample is a generation too, or callbacks would never hear of a plateau.
    return SEARCH_SAMPLE;
}

// A success that rests on remembered costs holds only if the best of them comes again.
DEVICE_FN whole search_conclude(Team team, const SearchSettings *s, SearchState *state) {
    if (state->verdict != CONVERGED || !grid_is_used(s, state)) return SEARCH_STOP;
    grid_repeat_best(team, s, state);
    return SEARCH_REPEATED;
}

DEVICE_FN whole search_repeated(SearchState *state) {
    if (!state->grid.is_noisy) return SEARCH_STOP;
    state->verdict = RUNNING;
    state->restarts = state->agreed = state->grid.is_exhausted = 0;
    return search_restart(state);
}

DEVICE_FN whole search_end_restart(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    if (USES(PART_NEWTON_TEST) && test_is_due(team, s, state)) {
        test_begin(team, s, state);
        return SEARCH_NEWTON_TEST;
    }
    if (restart->noisy && !restart->is_raced && state->raced_limit != s->rules.max_evaluations) {
        restart->is_raced = true;
        noisy_begin_race(team, s, state);
        return SEARCH_END_RESTART;
    }
    if (multistart_is_due(team, s, state)) {
        multistart_propose(team, s, state);
        return SEARCH_MULTISTART;
    }
    Effort *effort = restart->algorithm == ALGORITHM_CMAES ? &state->cmaes : &state->de;
    effort->restarts += restart->age > 0;
    effort->trials += restart->age * restart->count;
    if (restart->warp) state->warped.trials += restart->age * restart->count;
    state->verdict = restart_has_result(state) ? restart_conclude(team, s, state) : restart_abandon(s, state);
    if (grid_is_used(s, state)) {
        state->grid.idle++;
        if (grid_sweep_is_due(team, s, state)) return SEARCH_SWEEP;
        if (!state->verdict && state->grid.idle > MOST_STALLED_RESTARTS) state->verdict = STALLED;
    }
    return state->verdict ? search_conclude(team, s, state) : search_restart(state);
}

DEVICE_FN whole search_act(Team team, const SearchSettings *s, SearchState *state) {
    switch (state->phase) {
        case SEARCH_SAMPLE: return search_sample(team, s, state);
        case SEARCH_SAMPLED: return search_sampled(team, s, state);
        case SEARCH_LEARN: return search_learn(team, s, state);
        case SEARCH_TEST_TERMINATION: return search_test_termination(team, s, state);
        case SEARCH_GENERATE: return search_generate(team, s, state);
        case SEARCH_SUBMIT:
            search_submit(s, state, FOR_TRIALS, state->restart.warp, state->restart.next,
                          search_trial_count(s, &state->restart));
            return SEARCH_SELECT;
        case SEARCH_SELECT: return search_select(team, s, state);
        case SEARCH_TEST_CONVEXITY:
            if (convexity_holds(team, s, &state->restart)) state->restart.reason = REASON_ONE_BASIN;
            return SEARCH_BEGIN_LOCAL;
        case SEARCH_BEGIN_LOCAL: return search_begin_local(team, s, state);
        case SEARCH_POLISH: return polish_step(team, s, state) ? SEARCH_POLISH : SEARCH_ESTIMATE_TOLERANCE;
        case SEARCH_ESTIMATE_TOLERANCE: return search_estimate_tolerance(team, s, state);
        case SEARCH_END_LOCAL: return search_end_local(team, s, state);
        case SEARCH_END_RESTART: return search_end_restart(team, s, state);
        case SEARCH_NEWTON_TEST: return search_newton_test(team, s, state);
        case SEARCH_MULTISTART: return multistart_begin(team, s, state) ? SEARCH_POLISH : SEARCH_END_RESTART;
        case SEARCH_SWEEP:
            return BUILT(GRID) && grid_sweep(team, s, state) ? SEARCH_SWEEP : search_conclude(team, s, state);
        case SEARCH_REPEATED: return search_repeated(state);
        default: ledger_stop(&state->ledger, state->verdict); return SEARCH_STOP;
    }
}

// Give the candidates their points; or, once they are back, make their rows follow any that were repaired.
DEVICE_FN void search_map(Team team, const SearchSettings *s, const SearchState *state, bool back) {
    if (!state->rows || (!s->space.mapped && !state->rows_warp)) return;
    EACH(k, state->candidates.request.count) {
        GLOBAL real *row = ARRAY(real, state->rows) + k * s->space.free;
        GLOBAL real *point = ARRAY(real, state->candidates.request.points) + k * s->space.size;
        if (back) space_follow(team, &s->space, state->rows_warp, row, point);
        else space_decode(team, &s->space, state->rows_warp, row, point);
    }
}

DEVICE_FN void search_step(Team team, const SearchSettings *s, SearchState *state) {
    Ledger *ledger = &state->ledger;
    while (ledger->status == RUNNING && ledger->served == ledger->request.count) {
        SYNC();
        if (state->racing) {
            noisy_race(team, s, state);
        } else if (BUILT(GRID) && state->grid.request.count > 0) {
            grid_answer(team, s, state);
        } else if (!state->waiting) {
            state->phase = search_act(team, s, state);
            if (!state->waiting) continue;
            SYNC();
            search_map(team, s, state, false);
            handler_open(&state->handler);
            if (!noisy_must_race_now(s, state)) continue;
            state->raced_limit = s->rules.max_evaluations;
            noisy_begin_race(team, s, state);
        } else if (!handler_step(team, &s->handler, &state->handler, &state->candidates, state->key, ledger)) {
            SYNC();
            if (state->handler.moved) search_map(team, s, state, true);
            state->waiting = false;
        } else if (grid_is_used(s, state) && ledger->request.kind == ASK_COST &&
                   ledger->served < ledger->request.count) {
            grid_ask(team, s, state);
        }
    }
    SYNC();
}

#endif
