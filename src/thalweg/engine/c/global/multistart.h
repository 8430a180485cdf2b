// Multistart (Rinnooy Kan and Timmer 1987): polishes from fresh points, to challenge a minimum before it is claimed.
//
// Populations are drawn to wide basins, so two of them may well agree on a wrong one. A descent from anywhere has
// no such bias. There is no clustering. Once there are several minima, most descents begin at a perturbation of the
// restart's own answer. The constants were tuned on the corpus, and with those of minima.h.
#ifndef THALWEG_GLOBAL_MULTISTART_H
#define THALWEG_GLOBAL_MULTISTART_H

#include "agreement.h"
#include "perturbation.h"

#define LEAST_MULTISTARTS 2   // While every polish has come to one minimum.
#define MULTISTART_SHARE 2    // Their evaluations for each trial of a restart that will not end the search.
#define MULTISTART_POINTS 10  // Each begins at the best of these. At most CONVEXITY_POINTS, for which there is room.
// The kinds of start, each as a share of what those before it leave. The first two are only for a crowd of minima.
#define HOP_SHARE ((real)0.36f)
#define DIFFERENCE_SHARE ((real)0.375f)
#define REDRAW_SHARE ((real)0.67f)
#define FEW_POINTS_SHARE ((real)0.3f)  // Of redraws, that have only two.

// The evaluations that a multistart may take. If it decides the search, that is half as many as the search has had,
// or in a crowd as many. None is so long that little is left for the restarts that have yet to agree.
DEVICE_FN whole multistart_allowance(const SearchSettings *s, const Restart *restart, bool decides, bool is_crowded) {
    const whole allowance = decides ? restart->multistart_began / (is_crowded ? 1 : 2)
                                    : MULTISTART_SHARE * restart->age * restart->count;
    return MIN(allowance, s->stopping.caution / 2);
}

// Multistart comes at the end of a restart that would end the search, or when there are several minima to choose from.
DEVICE_FN bool multistart_is_due(Team team, const SearchSettings *s, const SearchState *state) {
    const Restart *restart = &state->restart;
    if (state->minima == 0 || !restart_has_result(state) || restart->noisy || !USES(PART_MULTISTART)) return false;
    if (s->stopping.agree == 0 || state->restarts == 0) return false;
    const bool agrees = restart_compare(team, s, state) == 0, is_crowded = minima_are_crowded(team, s, state);
    const bool decides = agrees && state->agreed + 1 >= agreement_needed(team, s, state);
    if (agrees && !decides && !is_crowded) return false;
    if (restart->multistarts == 0) return true;
    const whole spent = state->ledger.evaluations - restart->multistart_began;
    if (spent > multistart_allowance(s, restart, decides, is_crowded)) return false;
    if (state->minima == 1) return restart->multistarts < LEAST_MULTISTARTS;
    return !minima_are_covered(state, restart->multistarts - restart->last_gain, is_crowded);
}

DEVICE_FN void multistart_propose(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    if (restart->multistarts++ == 0) restart->multistart_began = state->ledger.evaluations;
    state->key = random_split(state->key, -1);
    const Stream choice = random_stream(state->key, DRAW_SLOT);
    const bool may_perturb = restart->multistarts > LEAST_MULTISTARTS;
    const bool may_hop = may_perturb && USES(PART_HOPS) && minima_are_crowded(team, s, state);
    whole count = MULTISTART_POINTS, warp = 0;
    restart->is_hopping = may_hop && random_unit(choice, 2) < HOP_SHARE;
    if (restart->is_hopping) {
        perturb_by_hops(team, s, state, count);
    } else if (may_hop && random_unit(choice, 3) < DIFFERENCE_SHARE) {
        perturb_by_differences(team, s, state, count);
    } else if (may_perturb && USES(PART_PERTURBATION) && s->space.free > 2 && random_unit(choice, 0) < REDRAW_SHARE) {
        if (random_unit(choice, 1) < FEW_POINTS_SHARE) count = 2;  // The best of many tends to change least.
        perturb_by_redrawing(team, s, state, count);
    } else {
        population_sample(team, s, state, count);
        // Every second one, or three in four where the bounds look generous, begins in any decade.
        const bool is_warped = USES(PART_WARPS) && restart->multistarts % (state->is_generous ? 4 : 2) != 0;
        warp = is_warped ? 1 + restart->multistarts / 2 % SPACE_WARPS : 0;
    }
    search_submit(s, state, FOR_SAMPLE, warp, 0, count);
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

// Learn from where that polish has ended. Returns whether it may be the restart's new answer.
DEVICE_FN bool multistart_end(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const wide above = state->local.cost - restart->cost;
    const bool is_back = fabs(above) <= restart->cost_tolerance + GAP_MARGIN * state->local.gap;
    if (restart->is_hopping) hops_adapt(state, is_back);
    if (!is_back && above < 0) restart->last_gain = restart->multistarts;
    if (state->confirmed) return false;
    if (restart->centre_cost <= restart->cost + restart->cost_tolerance) return true;
    minima_note(team, s, state, restart->cost_tolerance);
    restart->smooth = false;
    return false;
}

#endif
