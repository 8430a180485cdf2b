// One block of points about the centre of a review, which measures what stopping rests on:
//   - copies of it, whose costs differ only if the cost is noisy;
//   - neighbours a tiny step away, which show how large a difference of costs means anything here;
//   - probes on the way to members, which show whether those lie in the centre's basin.
// Each compares differences of costs with each other, so none depends on the cost's offset or scale.
#ifndef THALWEG_SEARCH_INSPECTION_H
#define THALWEG_SEARCH_INSPECTION_H

#include "state.h"

typedef enum {
    INSPECTION_COPIES = 3,
    INSPECTION_FIRST_PROBE = 7,
    INSPECTION_ROWS = 19,
} InspectionRow;

// The step to a neighbour, relative to each coordinate. Empirical: well above where L-BFGS stops.
#define RESOLUTION ((real)(sizeof(real) == 8 ? 1e-6f : 5e-4f))

DEVICE_FN wide rounding_of(wide cost) { return 16 * REAL_EPSILON * fabs(cost); }

// Probes go to members of evenly spaced ranks, leaving out the worst quarter, where stragglers are.
DEVICE_FN whole inspection_member(Team team, const SearchSettings *s, const Epoch *epoch, whole probe) {
    return ARRAY(bits32, s->population.order)[(probe + 1) * (3 * epoch->count / 4) / epoch->probes];
}

DEVICE_FN void inspection_propose(Team team, const SearchSettings *s, SearchState *state) {
    const whole n = s->space.free, count = INSPECTION_FIRST_PROBE + state->epoch.probes;
    const Stream stream = random_stream(state->key, DRAW_NEIGHBOUR);
    GLOBAL const real *centre = ARRAY(real, s->centre);
    GLOBAL const real *low = TABLE(real, s->space.low), *high = TABLE(real, s->space.high);
    EACH(m, count) {
        const whole probe = m - INSPECTION_FIRST_PROBE;
        GLOBAL const real *member = probe < 0 ? centre : MEMBER(inspection_member(team, s, &state->epoch, probe));
        for (whole j = 0; j < n; j++) {
            real step = (member[j] - centre[j]) / 4;
            if (m >= INSPECTION_COPIES && probe < 0 && !space_is_integer(team, &s->space, j)) {
                const real size = MAX(fabs(centre[j]), TABLE(real, s->space.small)[j]);
                step = RESOLUTION * MIN(size, high[j] - low[j]) * random_bell(stream, (bits32)(m * n + j));
            }
            TRIAL(m)[j] = CLAMP(centre[j] + step, low[j], high[j]);
        }
    }
    search_submit(s, state, FOR_INSPECTION, 0, count);
}

// Set the epoch's noise and tolerance.
DEVICE_FN void inspection_measure(Team team, const SearchSettings *s, SearchState *state) {
    Epoch *epoch = &state->epoch;
    GLOBAL const real *costs = ARRAY(real, s->population.trial_costs);
    wide noise = 0, rise = INFINITY;
    for (whole m = 1; m < INSPECTION_FIRST_PROBE; m++) {
        const wide change = fabs((wide)costs[m] - costs[0]);
        if (m < INSPECTION_COPIES && change < INFINITY) noise = MAX(change, noise);
        if (m >= INSPECTION_COPIES) rise = MIN(change, rise);
    }
    epoch->noise = MAX(noise, epoch->noise / 4);  // So few copies can come close by chance.
    if (epoch->smooth) rise = MAX(rise, 4 * state->lbfgs.gap);
    // At the tip of a cliff every neighbour falls off it, so the fall from the first sample sets a ceiling.
    const wide ceiling = RESOLUTION * epoch->reference - RESOLUTION * epoch->centre_cost;
    epoch->tolerance = MAX(MIN(rise, ceiling), rounding_of(epoch->centre_cost));
}

// In a convex basin, a quarter of the way out climbs at most a quarter of the height. We allow half.
DEVICE_FN bool inspection_shows_one_basin(Team team, const SearchSettings *s, const Epoch *epoch) {
    GLOBAL const real *costs = ARRAY(real, s->population.trial_costs) + INSPECTION_FIRST_PROBE;
    bool convex = epoch->probes > 0;
    for (whole probe = 0; probe < epoch->probes; probe++) {
        const wide height = ARRAY(real, s->population.costs)[inspection_member(team, s, epoch, probe)];
        const wide climb = costs[probe] - epoch->centre_cost, slack = epoch->tolerance;
        convex &= height < INFINITY && climb >= -slack && climb <= (height - epoch->centre_cost) * TUNE(9, 0.5f) + slack;
    }
    return convex;
}

#endif
