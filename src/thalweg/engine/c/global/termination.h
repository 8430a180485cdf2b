// When a restart ends: its sample is flat, it stagnates, its costs collapse, it is hopeless, or it is in one basin.
//
// The first three follow the tests EqualFunValues, Stagnation and TolFun of Hansen 2009, but with a measured tolerance.
// The last two are our own. The constants were tuned on BBOB instances 1 to 10 and the corpus.
#ifndef THALWEG_GLOBAL_TERMINATION_H
#define THALWEG_GLOBAL_TERMINATION_H

#include "evolution/population.h"
#include "tolerance.h"

#define FLAT_ONE_IN 3                // A sample is flat if this share of its finite costs tie for best,
#define FLAT_TIES 6                  // and this many do, or else all.
#define LEAST_REPAIR ((wide)0.999f)  // A violation is progress once it is under this share of the last.
#define LEAST_PROGRESS ((wide)0.2f)  // Of the median member, as a share of its height above the best.
#define PATIENCE(n, age) (30 + 5 * (n) + (age) / 4)  // Generations without progress, after the last at this age.
#define CLASSIC_PATIENCE 4             // Times as many, for a classic strategy.
#define COLLAPSED ((wide)0.03f)        // The spread of costs, as a share of the tolerance.
#define FULLY_COLLAPSED ((wide)1e-6f)  // The same, in a thorough search.
#define HOPELESS ((wide)0.01f)         // The spread of costs, as a share of their height above the best seen.
#define MOST_CLIMB ((wide)0.3f)        // See convexity_holds.
#define BETTER_MEMBERS(count) (3 * (count) / 4)  // Those that speak for a basin. The rest may be stragglers.
// After a check for one basin at age a, the next comes at CHECK_SPACING a + CHECK_PAUSE.
#define CHECK_SPACING ((wide)1.2f)
#define CHECK_PAUSE 8

// Whether the first sample gives no hint of where to go: nothing is finite, or a third of it ties for best. Integers
// alone may have so few points that ties are natural.
DEVICE_FN bool restart_is_flat(Team team, const SearchSettings *s, const Restart *restart) {
    if (ARRAY(real, s->population.violations)[restart->best] > 0) return false;
    const wide best = best_member_cost(team, s, restart);
    const whole ties = population_within(team, s, restart->count, best + rounding_of(best));
    const whole finite = population_within(team, s, restart->count, INFINITY);
    if (finite == 0) return true;
    if (s->space.integers == s->space.free) return ties > 1 && 10 * ties >= 9 * finite;
    return ties >= MIN(finite, FLAT_TIES) && ties > 1 && FLAT_ONE_IN * ties >= finite;
}

// Note a generation's progress, and return whether there has been none for long.
DEVICE_FN bool restart_stagnates(Team team, const SearchSettings *s, Restart *restart) {
    GLOBAL const real *costs = ARRAY(real, s->population.costs);
    const bool ranked = restart->algorithm == ALGORITHM_CMAES || restart->algorithm == ALGORITHM_SHADE;
    const whole m = ranked ? (whole)ARRAY(bits32, s->population.order)[restart->count / 2] : restart->best;
    const wide cost = costs[m], violation = ARRAY(real, s->population.violations)[m];
    // Members that each creep down a hollow of their own are no progress.
    const wide share = restart->algorithm == ALGORITHM_CMAES ? 0 : LEAST_PROGRESS;
    const wide least = restart->noise + share * (cost - costs[restart->best]);
    if (violation < restart->level_violation * LEAST_REPAIR || cost < restart->level - least) {
        restart->level = cost;
        restart->level_violation = violation;
        restart->level_age = restart->age;
    }
    const bool slow = restart->algorithm == ALGORITHM_CLASSIC && !restart_is_noisy(restart);
    return restart->age - restart->level_age >
           (slow ? CLASSIC_PATIENCE : 1) * PATIENCE(s->space.free, restart->level_age);
}

// Whether most members have costs within `spread` of the best one's.
DEVICE_FN bool restart_is_within(Team team, const SearchSettings *s, const Restart *restart, wide spread) {
    const wide best = best_member_cost(team, s, restart);
    return best < INFINITY && 2 * population_within(team, s, restart->count, best + spread) > restart->count;
}

// The spread of costs at which a population has nothing more to tell.
DEVICE_FN wide restart_least_spread(const SearchSettings *s, const SearchState *state, wide best) {
    const Restart *restart = &state->restart;
    wide spread = restart->tolerance * (s->stopping.thorough ? FULLY_COLLAPSED : COLLAPSED);
    if (state->is_wary && !s->stopping.thorough)
        spread = MIN(spread, MAX(COLLAPSED * state->agreed_precision, restart->tolerance * REAL_EPSILON / RESOLUTION));
    return MAX(spread, MAX(rounding_of(best) / 4, restart->noise));
}

// The spread at which it has no hope of the best cost seen.
DEVICE_FN wide restart_hopeless_spread(const SearchSettings *s, const SearchState *state, wide best) {
    return USES(PART_HOPELESS) ? HOPELESS * best - HOPELESS * state->ledger.best_cost : 0;
}

// SciPy's test: the standard deviation of the costs, against their mean.
DEVICE_FN bool restart_meets_tolerances(Team team, const SearchSettings *s, const Restart *restart) {
    if (isnan(s->stopping.relative)) return false;
    GLOBAL const real *costs = ARRAY(real, s->population.costs);
    const wide best = best_member_cost(team, s, restart), count = (wide)restart->count;
    wide sum = 0, squares = 0;
    EACH(m, restart->count) sum += costs[m] - best;
    const wide mean = team_sum(team, sum) / count;
    if (!(mean > 0 && mean < INFINITY)) return mean == 0;
    EACH(m, restart->count) squares += ((costs[m] - best) / mean - 1) * ((costs[m] - best) / mean - 1);
    const wide deviation = mean * sqrt(team_sum(team, squares) / count);
    return deviation <= s->stopping.absolute + s->stopping.relative * fabs(best + mean);
}

// Whether the better members all have the integers of the last polished minimum, which L-BFGS could not vary.
DEVICE_FN bool restart_has_fixed_integers(Team team, const SearchSettings *s, const Restart *restart) {
    if (!s->space.integers) return true;
    GLOBAL const bits32 *order = ARRAY(bits32, s->population.order);
    bool differs = false;
    EACH(j, s->space.free) {
        if (!space_is_integer(team, &s->space, j)) continue;
        const real value = space_decode_one(team, &s->space, j, ARRAY(real, s->minimum)[j]);
        for (whole k = 0; k < BETTER_MEMBERS(restart->count); k++) {
            differs |= space_decode_one(team, &s->space, j, member_coordinate(team, s, restart, order[k], j)) != value;
        }
    }
    return !team_any(team, differs);
}

// The test of convexity looks towards the better members, at evenly spaced ranks.
DEVICE_FN whole convexity_count(const Restart *restart) {
    return MIN(BETTER_MEMBERS(restart->count), (whole)CONVEXITY_POINTS);
}

DEVICE_FN whole convexity_member(Team team, const SearchSettings *s, const Restart *restart, whole k) {
    return ARRAY(bits32, s->population.order)[(k + 1) * BETTER_MEMBERS(restart->count) / convexity_count(restart) - 1];
}

// Points a quarter of the way from the last polished minimum to members.
DEVICE_FN void convexity_propose(Team team, const SearchSettings *s, SearchState *state) {
    GLOBAL const real *minimum = ARRAY(real, s->minimum);
    EACH(m, convexity_count(&state->restart)) {
        const whole member = convexity_member(team, s, &state->restart, m);
        for (whole j = 0; j < s->space.free; j++) {
            TRIAL(m)[j] = minimum[j] + (member_coordinate(team, s, &state->restart, member, j) - minimum[j]) / 4;
        }
    }
    search_submit(s, state, FOR_TRIALS, 0, 0, convexity_count(&state->restart));
}

// In a convex basin, a quarter of the way out climbs at most a quarter of the height. We allow a little more.
DEVICE_FN bool convexity_holds(Team team, const SearchSettings *s, const Restart *restart) {
    const wide lowest = restart->polished_cost, slack = restart->polished_tolerance;
    whole seen = 0;
    bool convex = true;
    for (whole m = 0; m < convexity_count(restart); m++) {
        const whole member = convexity_member(team, s, restart, m);
        // An infeasible point has no cost, and so says nothing either way.
        if (ARRAY(real, s->population.violations)[member] + ARRAY(real, s->population.trial_violations)[m] > 0)
            continue;
        seen++;
        const wide height = ARRAY(real, s->population.costs)[member] - lowest;
        const wide climb = ARRAY(real, s->population.trial_costs)[m] - lowest;
        convex &= height < INFINITY && climb >= -slack && climb <= height * MOST_CLIMB + slack;
    }
    return convex && 3 * seen >= convexity_count(restart);
}

DEVICE_FN whole search_test_termination(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const wide best = best_member_cost(team, s, restart);
    if (is_single_run(s) && !state->verdict) {
        if (restart->age >= s->stopping.generations) state->verdict = OUT_OF_ITERATIONS;
        if (restart->age > 0 && restart_meets_tolerances(team, s, restart)) state->verdict = CONVERGED;
        if (!state->verdict) return SEARCH_GENERATE;
    }
    if (state->verdict) {
        restart->reason = REASON_LAST;
        return s->polish.enabled && best < INFINITY ? SEARCH_BEGIN_LOCAL : SEARCH_STOP;
    }
    // A start from the user or a checkpoint may be the minimum itself, and so tell nothing of the scale of costs.
    const bool given = restart->age == 0 && (state->adopted > 0 || (state->ledger.restart == 0 && s->start.given > 0));
    if (restart->reference == INFINITY) {
        restart->reference = given ? ARRAY(real, s->population.costs)[ARRAY(bits32, s->population.order)[1]] : best;
        if (restart->reference == INFINITY) restart->reference = best;
    }
    const wide least = restart_least_spread(s, state, best), hopeless = restart_hopeless_spread(s, state, best);
    restart->reason = REASON_ROUTINE;
    if (restart->age > 0 && restart_is_within(team, s, restart, MAX(hopeless, least))) {
        restart->reason = hopeless > least ? REASON_LAST : REASON_COLLAPSE;
    }
    if (restart_stagnates(team, s, restart)) restart->reason = REASON_LAST;
    if (best == INFINITY) return restart->reason == REASON_LAST ? SEARCH_END_RESTART : SEARCH_GENERATE;
    if (restart->reason != REASON_ROUTINE || restart->cost == INFINITY) return SEARCH_BEGIN_LOCAL;
    if ((wide)restart->age < (wide)restart->checked_age * CHECK_SPACING + CHECK_PAUSE) return SEARCH_GENERATE;
    restart->checked_age = restart->age;
    if (!restart->smooth || best < restart->polished_cost - restart->polished_tolerance) return SEARCH_BEGIN_LOCAL;
    if (restart->algorithm == ALGORITHM_CLASSIC) population_rank(team, s, restart->count);
    if (!USES(PART_ONE_BASIN) || !restart_has_fixed_integers(team, s, restart)) return SEARCH_BEGIN_LOCAL;
    convexity_propose(team, s, state);
    return SEARCH_TEST_CONVEXITY;
}

#endif
