// The lowest smooth minima that polishes have reached, in order of cost, and what they say of those not yet seen.
//
// Minima of equal cost count as one, so a model's symmetries add none.
#ifndef THALWEG_GLOBAL_MINIMA_H
#define THALWEG_GLOBAL_MINIMA_H

#include "polish.h"

// Tuned on rotated lattices, random wells and sums of terms, none of them the honesty benchmark's draws:
#define SAME_HEIGHT ((wide)1e-3f)  // Relative. A minimum that can't be the best is not polished to its last digits.
#define LEAST_CROWD 4              // Minima.
#define OUTLIER_GAP ((wide)0.4f)   // The height of the second minimum, as a share of the median one's.
// The share of descents that may be expected to reach a new minimum.
#define MOST_UNSEEN(is_crowded) ((wide)((is_crowded) ? 0.01f : 0.03f))

#define MINIMUM(k) (ARRAY(real, s->minima.places) + (k) * s->space.free)

// Note where a polish has ended, which is at the centre. A minimum that is known takes this as its place.
DEVICE_FN void minima_note(Team team, const SearchSettings *s, SearchState *state, wide tolerance) {
    if (!state->restart.smooth) return;
    GLOBAL real *costs = ARRAY(real, s->minima.costs);
    const wide cost = state->restart.centre_cost;
    tolerance += GAP_MARGIN * state->local.gap;
    whole rank = 0;
    bool is_known = false;
    for (; rank < state->minima; rank++) {
        const wide slack = tolerance + state->minimum_tolerance + SAME_HEIGHT * (costs[rank] - costs[0]);
        is_known = fabs(cost - costs[rank]) <= slack;
        if (is_known || cost < costs[rank]) break;
    }
    if (rank == KEPT_MINIMA) return;
    if (!is_known) {
        if (rank == 0) state->minimum_tolerance = tolerance;
        state->minima = MIN(state->minima + 1, (whole)KEPT_MINIMA);
        SYNC();
        if (LEADER) {
            for (whole k = state->minima - 1; k > rank; k--) costs[k] = costs[k - 1];
            costs[rank] = (real)cost;
        }
        EACH(j, s->space.free) {
            for (whole k = state->minima - 1; k > rank; k--) MINIMUM(k)[j] = MINIMUM(k - 1)[j];
        }
    }
    team_copy(MINIMUM(rank), ARRAY(real, s->centre), s->space.free);
}

// Whether the lowest minimum is only one of a crowd, as on a lattice, or in a fit with a term astray. Otherwise it is
// an outlier, by a ratio like Dixon's (1950), which no offset or scale of the cost can change.
DEVICE_FN bool minima_are_crowded(Team team, const SearchSettings *s, const SearchState *state) {
    if (state->minima < LEAST_CROWD) return false;
    GLOBAL const real *costs = ARRAY(real, s->minima.costs);
    return costs[1] - costs[0] < OUTLIER_GAP * (costs[MAX(state->minima / 2, LEAST_CROWD - 1)] - costs[0]);
}

// The Bayesian rule of Boender and Rinnooy Kan (1987): once N descents have found w minima, the basins of the rest
// are expected to hold a share w (w + 1) / (N (N - 1)) of the starting points. Our w counts only those that are kept.
DEVICE_FN bool minima_are_covered(const SearchState *state, whole descents, bool is_crowded) {
    const wide w = (wide)state->minima, N = (wide)descents;
    return w * (w + 1) <= MOST_UNSEEN(is_crowded) * N * (N - 1);
}

#endif
