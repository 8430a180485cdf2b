// When two restarts have reached the same minimum, and when enough have.
//
// A tolerance from a small step is as loose as the steepest direction makes it, and along a valley or a crease restarts
// that stop anywhere would be within it. So they agree only if they also ended at the same place, or if their costs
// are equal to within what was measured of their rounding. Stopping once the best minimum has been found again is a
// simple form of the rules of Boender and Rinnooy Kan (1987). The constants were tuned on the honesty benchmark.
#ifndef THALWEG_GLOBAL_AGREEMENT_H
#define THALWEG_GLOBAL_AGREEMENT_H

#include "minima.h"
#include "restarts.h"

#define SAME_PLACE (100 * RESOLUTION)  // Relative to each coordinate.
#define SAME_COST ((wide)(sizeof(real) == 8 ? 1e-9f : 1e-5f))  // Relative, for where rounding is not all of the error.
#define GENEROUS 30         // A bound this many times the size of its variable.
#define GENEROUS_VARIABLES 6  // Among more, one is often that small by chance, so it must be smaller still.
#define LEVEL_AGREEMENTS 6  // Further restarts that must agree where the answer may be on a plateau.

DEVICE_FN bool restart_is_at_agreed_place(Team team, const SearchSettings *s) {
    GLOBAL const real *answer = ARRAY(real, s->answer), *agreed = ARRAY(real, s->agreed);
    bool apart = false;
    EACH(j, s->space.free) {
        const real size = MIN(MAX(fabs(agreed[j]), TABLE(real, s->space.small)[j]), TABLE(real, s->space.width)[j]);
        if (!space_is_integer(team, &s->space, j)) apart |= fabs(answer[j] - agreed[j]) > SAME_PLACE * size;
        else
            apart |= space_decode_one(team, &s->space, j, answer[j]) != space_decode_one(team, &s->space, j, agreed[j]);
    }
    return !team_any(team, apart);
}

DEVICE_FN wide restart_precision(const SearchState *state) {
    const Restart *restart = &state->restart;
    const wide cost = state->ledger.restart_cost;
    if (restart->noisy) return restart->cost_tolerance;
    return MAX(MAX(restart->precision, rounding_of(cost)), MIN(SAME_COST * fabs(cost), restart->cost_tolerance));
}

// Whether the restart's cost is so near the best of those before it that a small step could make up the difference.
DEVICE_FN bool restart_is_close(const SearchState *state) {
    const wide above = state->ledger.restart_cost - state->agreed_cost;
    return state->restarts > 0 && fabs(above) <= MAX(state->restart.cost_tolerance, state->agreed_tolerance);
}

// Negative where this restart has beaten the best of those before it, 0 where it has matched it, and else positive.
DEVICE_FN int restart_compare(Team team, const SearchSettings *s, const SearchState *state) {
    const wide above = state->ledger.restart_cost - state->agreed_cost;
    if (state->restarts == 0) return -1;
    if (fabs(above) <= MAX(restart_precision(state), state->agreed_precision)) return 0;
    if (restart_is_close(state) && (!USES(PART_STRICT_AGREEMENT) || restart_is_at_agreed_place(team, s))) return 0;
    return above < 0 ? -1 : 1;
}

// Whether the answer has a variable that is small beside its bounds, without being on one.
DEVICE_FN bool restart_finds_bounds_generous(Team team, const SearchSettings *s) {
    const real crowd = MAX((real)s->space.free / GENEROUS_VARIABLES, 1);
    bool is_small = false;
    EACH(j, s->space.free) {
        const real u = ARRAY(real, s->answer)[j], low = TABLE(real, s->space.low)[j],
                   high = TABLE(real, s->space.high)[j];
        const bool is_warped = TABLE(real, s->space.warps)[j] > 0;
        is_small |= is_warped && u > low && u < high && GENEROUS * crowd * crowd * fabs(u) < MAX(-low, high);
    }
    return team_any(team, is_small);
}

// The restarts that must agree. A variable that has no effect at the answer may have one elsewhere, and agreement is
// worth less once a restart has ended at another cost. Those doubts lapse, but that of a crowd of minima never does.
DEVICE_FN whole agreement_needed(Team team, const SearchSettings *s, const SearchState *state) {
    if (s->stopping.agree < 2) return s->stopping.agree;
    const bool is_early = state->ledger.evaluations < s->stopping.caution;
    if (is_early && state->agreed_is_level && USES(PART_LEVEL_AGREEMENT)) return s->stopping.agree + LEVEL_AGREEMENTS;
    const bool has_rivals = (is_early && state->restarts > state->agreed) || minima_are_crowded(team, s, state);
    return s->stopping.agree + (has_rivals && USES(PART_RIVAL_AGREEMENT));
}

// Count the restart for or against the best so far, and return the search's verdict.
DEVICE_FN whole restart_conclude(Team team, const SearchSettings *s, SearchState *state) {
    const Restart *restart = &state->restart;
    const wide cost = state->ledger.restart_cost;
    const bool same = restart_compare(team, s, state) == 0;
    if (same) state->agreed++;
    else state->is_wary |= restart_is_close(state);
    if (state->restarts == 0 || cost < state->agreed_cost) {
        if (!same) {
            state->agreed = 1;
            state->warped_leads = restart->warp > 0;
        }
        if (!same || restart->is_tested) {
            state->agreed_is_level = restart->is_level;
            GLOBAL const bits32 *marks = ARRAY(bits32, s->polish.newton.undetermined);
            EACH(j, s->space.free) ARRAY(bits32, s->undetermined)[j] = restart->is_level && marks[j];
            state->agreed_precision = restart_precision(state);
        }
        state->agreed_cost = cost;
        state->agreed_tolerance = restart->cost_tolerance;
        state->noisy = restart->noisy;
        team_copy(ARRAY(real, s->agreed), ARRAY(real, s->answer), s->space.free);
        if (!same)
            state->is_generous =
                state->flat || restart->is_level || restart->is_jagged || restart_finds_bounds_generous(team, s);
    }
    state->restarts++;
    state->infeasible_restarts = 0;
    if (s->stopping.agree == 0 || state->agreed < agreement_needed(team, s, state)) return RUNNING;
    if (state->noisy) return NOISY;
    return state->agreed > 1 || restart->settled ? CONVERGED : STALLED;
}

#endif
