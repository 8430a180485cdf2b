// Multistart (Rinnooy Kan and Timmer 1987): polishes from fresh points, to challenge a minimum before it is claimed.
//
// Populations are drawn to wide basins, so two of them may well agree on a wrong one. A descent from anywhere has
// no such bias. There is no clustering, and a fixed count stands in for a Bayesian stopping rule. Once there are
// several minima, most descents begin at a perturbation of the restart's own answer. The constants were tuned on the
// corpus and on the sums of squares of the benchmark `fits`.
#ifndef THALWEG_GLOBAL_MULTISTART_H
#define THALWEG_GLOBAL_MULTISTART_H

#include "agreement.h"
#include "perturbation.h"
#include "polish.h"

#define LEAST_MULTISTARTS 2   // While every polish has come to one minimum.
#define MOST_MULTISTARTS(n) (24 + 4 * (n))  // Once they haven't.
#define MULTISTART_SHARE 2    // Their evaluations for each trial of a restart that agrees with none.
#define MULTISTART_POINTS 10  // Each begins at the best of these. At most CONVEXITY_POINTS, for which there is room.
#define PERTURBATION_SHARE ((real)0.67f)
#define FEW_POINTS_SHARE ((real)0.3f)  // Of perturbations, that have only two.

// After a polish: learn whether the cost has more than one minimum.
DEVICE_FN void multistart_note_minimum(SearchState *state, wide tolerance) {
    if (!state->restart.smooth) return;
    const wide cost = state->restart.centre_cost;
    tolerance += GAP_MARGIN * state->local.gap;
    if (state->minima == 0) {
        state->minima = 1;
        state->minimum_cost = cost;
        state->minimum_tolerance = tolerance;
    } else if (fabs(cost - state->minimum_cost) > tolerance + state->minimum_tolerance) {
        state->minima = 2;
    }
}

// Multistart comes at the end of a restart that would end the search, or that shows the cost to have several minima.
// It may take as many evaluations as the search has had in the first case, and a multiple of its trials in the second.
DEVICE_FN bool multistart_is_due(Team team, const SearchSettings *s, const SearchState *state) {
    const Restart *restart = &state->restart;
    if (state->minima == 0 || !restart_has_result(state) || restart->noisy || !USES(PART_MULTISTART)) return false;
    if (s->stopping.agree == 0 || state->restarts == 0) return false;
    const bool agrees = restart_compare(team, s, state) == 0;
    if (agrees && state->agreed + 1 < agreement_needed(s, state) && !restart_is_elsewhere(team, s)) return false;
    if (restart->multistarts == 0) return true;
    const whole allowed = agrees ? restart->multistart_began : MULTISTART_SHARE * restart->age * restart->count;
    if (state->ledger.evaluations - restart->multistart_began > allowed) return false;
    return restart->multistarts < (state->minima > 1 ? MOST_MULTISTARTS(s->space.free) : LEAST_MULTISTARTS);
}

DEVICE_FN void multistart_propose(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    if (restart->multistarts++ == 0) restart->multistart_began = state->ledger.evaluations;
    state->key = random_split(state->key, -1);
    const Stream choice = random_stream(state->key, DRAW_SLOT);
    const bool may_perturb = USES(PART_PERTURBATION) && s->space.free > 2 && restart->multistarts > LEAST_MULTISTARTS;
    if (may_perturb && random_unit(choice, 0) < PERTURBATION_SHARE) {
        // The best of many tends to be the one that changes least.
        const whole count = random_unit(choice, 1) < FEW_POINTS_SHARE ? 2 : MULTISTART_POINTS;
        perturbation_sample(team, s, state, count);
        search_submit(s, state, FOR_SAMPLE, 0, 0, count);
        return;
    }
    population_sample(team, s, state, MULTISTART_POINTS);
    // Every second one, or three in four where the bounds look generous, begins in any decade.
    const bool is_warped = USES(PART_WARPS) && restart->multistarts % (state->is_generous ? 4 : 2) != 0;
    search_submit(s, state, FOR_SAMPLE, is_warped ? 1 + restart->multistarts / 2 % SPACE_WARPS : 0, 0,
                  MULTISTART_POINTS);
}

// Begin a polish from the best of the fresh points. Returns false if none has a finite cost.
DEVICE_FN bool multistart_begin(Team team, const SearchSettings *s, SearchState *state) {
    GLOBAL const real *costs = ARRAY(real, s->population.trial_costs);
    whole best = 0;
    for (whole m = 1; m < state->candidates.request.count; m++) best = better(costs[m], costs[best]) ? m : best;
    if (!(costs[best] < INFINITY)) return false;
    state->restart.reason = REASON_MULTISTART;
    state->restart.centre_cost = costs[best];
    EACH(j, s->space.free)
        ARRAY(real, s->centre)[j] = space_unwarp(team, &s->space, state->rows_warp, j, TRIAL(best)[j]);
    polish_begin(team, s, state);
    return true;
}

#endif
