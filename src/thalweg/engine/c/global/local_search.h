// The phases of a local search: a polish where one is due, and then a tolerance estimate, on which the restart may end.
// Unlike that of a memetic algorithm (Moscato 1989), it leaves the members as they are.
#ifndef THALWEG_GLOBAL_LOCAL_SEARCH_H
#define THALWEG_GLOBAL_LOCAL_SEARCH_H

#include "multistart.h"
#include "noisy.h"
#include "termination.h"

// Tuned on BBOB instances 1 to 10 and the corpus:
#define POLISH_SHARE ((wide)0.15f)       // Evaluations of routine polishes, for each trial.
#define STALE_AGE(age) (2 * (age) + 10)  // When a tolerance from this age is estimated again.
#define LENIENCE 8                       // Tolerances scatter, so a second test of collapse allows this much more.

// A polish is due at the start and at the end. In between, polishes get a share of the evaluations.
DEVICE_FN bool restart_wants_polish(const SearchSettings *s, const SearchState *state, wide best) {
    const Restart *restart = &state->restart;
    if (!s->polish.enabled || best == restart->polished_from || restart_is_noisy(restart)) return false;
    if (restart->reason != REASON_ROUTINE) return restart->reason != REASON_COLLAPSE;
    if (restart->age == 0 && !USES(PART_FIRST_POLISH)) return false;
    return (wide)restart->polish_evaluations <= (wide)(restart->age * restart->count) * POLISH_SHARE;
}

DEVICE_FN whole search_begin_local(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const wide best = best_member_cost(team, s, restart);
    const bool polish = restart_wants_polish(s, state, best);
    const bool stale = restart->cost == INFINITY || restart->age >= STALE_AGE(restart->local_search_age);
    if (!polish && !stale && restart->reason <= REASON_ONE_BASIN) return SEARCH_GENERATE;
    restart->local_search_age = restart->age;
    restart->centre_cost = best;
    state->polished = state->confirmed = false;
    EACH(j, s->space.free) ARRAY(real, s->centre)[j] = member_coordinate(team, s, restart, restart->best, j);
    SYNC();
    if (!polish) return SEARCH_ESTIMATE_TOLERANCE;
    polish_begin(team, s, state);
    return SEARCH_POLISH;
}

DEVICE_FN whole search_estimate_tolerance(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    if (state->verdict) return SEARCH_STOP;
    if (restart->reason == REASON_MULTISTART && !multistart_end(team, s, state)) return SEARCH_END_RESTART;
    if (state->confirmed) {
        restart->settled = restart->reason != REASON_ROUTINE;
        return restart->settled ? SEARCH_END_RESTART : SEARCH_GENERATE;
    }
    tolerance_propose(team, s, state);
    return SEARCH_END_LOCAL;
}

DEVICE_FN whole search_end_local(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const bool smooth = state->polished && restart->smooth;
    tolerance_estimate(team, s, restart, smooth ? state->local.gap : 0);
    if (state->polished) {
        team_copy(ARRAY(real, s->minimum), ARRAY(real, s->centre), s->space.free);
        restart->polished_cost = restart->centre_cost;
        restart->polished_tolerance = restart->tolerance;
        minima_note(team, s, state, restart->tolerance);
    }
    if (restart_is_noisy(restart)) noisy_note_copies(team, s, state);
    if (restart->centre_cost <= restart->cost + restart->noise) {
        if (restart->reason == REASON_MULTISTART)
            restart->is_tested &= restart->centre_cost >= restart->cost - restart->precision;
        team_copy(ARRAY(real, s->answer), ARRAY(real, s->centre), s->space.free);
        restart->cost = restart->centre_cost;
        restart->noisy = restart_is_noisy(restart);
        restart->cost_tolerance = MAX(restart->tolerance, NOISE_MARGIN * restart->noise);
    }
    if (restart->reason >= REASON_LAST) {
        restart->settled |= smooth;
        return SEARCH_END_RESTART;
    }
    const wide spread =
        (restart_is_noisy(restart) ? 1 : LENIENCE) * restart_least_spread(s, state, restart->centre_cost);
    if (restart->reason != REASON_COLLAPSE || !restart_is_within(team, s, restart, spread)) return SEARCH_GENERATE;
    restart->settled = true;
    restart->reason = REASON_LAST;
    return restart_wants_polish(s, state, restart->centre_cost) ? SEARCH_BEGIN_LOCAL : SEARCH_END_RESTART;
}

#endif
