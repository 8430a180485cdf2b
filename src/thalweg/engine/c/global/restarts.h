// What the next restart is like: its algorithm, its population and its warp. Populations grow as in IPOP-CMA-ES (Auger
// and Hansen 2005), and the two algorithms share the trials as the two regimes of BIPOP-CMA-ES do (Hansen 2009).
#ifndef THALWEG_GLOBAL_RESTARTS_H
#define THALWEG_GLOBAL_RESTARTS_H

#include "tolerance.h"

// Limits, not tuned. Restarts in a row with no feasible point:
#define MOST_INFEASIBLE_RESTARTS 6  // If none has ever been found.
#define MOST_STALLED_RESTARTS 24    // If one has.
// Tuned on BBOB instances 1 to 10 and the corpus:
#define CMAES_MEMBERS ((wide)2.5f)  // In its first restart, as a multiple of Hansen's 4 + 3 log n.
#define CMAES_GROWTH ((wide)2)      // Of the population, from one restart of an algorithm to its next.
#define SHADE_GROWTH ((wide)1.5f)
// Tuned on the honesty benchmark:
#define WARPED_LEAST_SHARE ((wide)0.1f)  // Warped trials for each plain one, in any search.
#define WARPED_FAVOUR 8                  // The same, while a warped restart leads.
#define WARPED_DOUBTFUL_SHARE ((wide)0.15f)  // The same, on weak signs among more than FEW_VARIABLES. Tuned on BBOB.
#define FEW_VARIABLES 8
#define PLAIN_SAMPLE_ONE_IN 4            // While samples are flat.

// CMA-ES and SHADE fail on different costs. Each has one restart, CMA-ES first. After that they get equal numbers of
// trials. A population from the user goes to SHADE, which keeps its members.
DEVICE_FN bool restart_is_cmaes(const SearchSettings *s, const SearchState *state) {
    if (s->strategy.algorithm != ALGORITHM_SHADE || s->basis.size < 2 || is_single_run(s)) return false;
    if (state->adopted || (s->start.given > 1 && state->ledger.restart == 0)) return false;
    if (!USES(PART_CMAES) || !USES(PART_SHADE)) return USES(PART_CMAES);
    const Effort *de = &state->de, *cmaes = &state->cmaes;
    if (cmaes->restarts == 0 || de->restarts == 0) return cmaes->restarts == 0;
    return cmaes->trials < de->trials;
}

// Once the bounds look generous, warped restarts get as many trials as the rest, or more while one of them leads. In
// any long search they get a small share, as not every wide box shows itself.
DEVICE_FN whole restart_choose_warp(const SearchSettings *s, const SearchState *state) {
    const Effort *warped = &state->warped;
    const whole plain = state->de.trials + state->cmaes.trials - warped->trials;
    if (state->ledger.restart == 0 || is_single_run(s) || !USES(PART_WARPS)) return 0;
    const whole warp = 1 + state->warps_tried % SPACE_WARPS, last = state->restart.age * state->restart.count;
    if (!state->is_generous) return (wide)(warped->trials + 2 * last) < WARPED_LEAST_SHARE * (wide)plain ? warp : 0;
    // Among many variables such signs are often false, and SHADE's first restart is its best chance on a rugged cost.
    if (s->space.free > FEW_VARIABLES && !state->flat && !state->warped_leads) {
        return state->de.restarts > 0 && (wide)warped->trials < WARPED_DOUBTFUL_SHARE * (wide)plain ? warp : 0;
    }
    if (last == 0 && state->ledger.restart % PLAIN_SAMPLE_ONE_IN != 0) return warp;  // Flat samples add no trials.
    return warped->trials < (state->warped_leads || state->agreed_is_level ? WARPED_FAVOUR : 1) * plain ? warp : 0;
}

// Each algorithm comes back with a larger population.
DEVICE_FN void restart_plan(const SearchSettings *s, SearchState *state) {
    const Population *p = &s->population;
    const bool cmaes = restart_is_cmaes(s, state);
    const wide turn = USES(PART_GROWTH) ? (wide)MIN(cmaes ? state->cmaes.restarts : state->de.restarts, 30) : 0;
    wide count = (wide)p->first;
    if (p->grows && cmaes) count = CMAES_MEMBERS * (4 + 3 * log((wide)s->space.free)) * pow(CMAES_GROWTH, turn);
    else if (p->grows) count *= pow(SHADE_GROWTH, turn);
    const whole warp = restart_choose_warp(s, state);
    state->warps_tried += warp > 0;
    const Restart blank = {0};
    Restart *restart = &state->restart;
    *restart = blank;
    restart->warp = warp;
    restart->algorithm = cmaes ? ALGORITHM_CMAES : s->strategy.algorithm;
    restart->count = (whole)MIN(count, (wide)p->capacity);
    restart->reference = restart->level = restart->level_violation = restart->polished_from = restart->cost = INFINITY;
}

// A cost no lower than a plateau's is no result, however many restarts reach it.
DEVICE_FN bool restart_has_result(const SearchState *state) {
    const wide cost = state->restart.cost;
    return cost < INFINITY && !(state->flat && cost >= state->plateau - rounding_of(cost));
}

// The verdict after a restart that has no result, as it was flat or found nothing feasible.
DEVICE_FN whole restart_abandon(const SearchSettings *s, SearchState *state) {
    const Ledger *ledger = &state->ledger;
    if (state->restart.age > 0 && state->restart.cost == INFINITY) state->infeasible_restarts++;
    if (ledger->evaluations == 0) return state->infeasible_restarts >= MOST_INFEASIBLE_RESTARTS ? INFEASIBLE : RUNNING;
    const bool hopeless = !(ledger->best_cost < INFINITY) && ledger->evaluations >= s->stopping.patience;
    if (hopeless) return NO_FINITE_COST;
    // Restarts that never reach the cost would never reach its limit either.
    return state->infeasible_restarts >= MOST_STALLED_RESTARTS ? STALLED : RUNNING;
}

// The verdict once there is no point left to try.
DEVICE_FN whole search_verdict_on_every_point(const Ledger *ledger) {
    if (ledger->evaluations == 0) return INFEASIBLE;
    return ledger->best_cost < INFINITY ? CONVERGED : NO_FINITE_COST;
}

#endif
