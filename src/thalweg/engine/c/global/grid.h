// Where every variable is an integer, populations come back to the same points again and again. So their costs are
// kept in a hash table with linear probing (Knuth, algorithm 6.4L), and the ledger is asked only for new ones.
//
// A point is known by a hash of 63 bits. A table that is nearly full is emptied. Noise would go unseen, so one point is
// repeated at the first tolerance estimate, and the best before success is claimed. Any noise ends the table's use.
#ifndef THALWEG_GLOBAL_GRID_H
#define THALWEG_GLOBAL_GRID_H

#include "restarts.h"

#define GRID_REPEATS (TOLERANCE_COPIES - 1)
#define IDLE_BEFORE_SWEEP 4  // Restarts in a row that came to no new point.

DEVICE_FN bool grid_is_used(const SearchSettings *s, const SearchState *state) {
    return BUILT(GRID) && s->grid.slots > 0 && !state->grid.is_noisy;
}

DEVICE_FN bits64 grid_key(Team team, const SearchSpace *space, GLOBAL const real *point) {
    bits64 key = 0;
    for (whole j = 0; j < space->free; j++) key = random_split(key, (whole)point[TABLE(whole, space->variable)[j]]);
    return key | 1;
}

// The slot that has this key, or else the empty one for it.
DEVICE_FN whole grid_find(Team team, const Grid *grid, bits64 key) {
    GLOBAL const bits64 *keys = ARRAY(bits64, grid->keys);
    whole slot = (whole)(key >> 32) & (grid->slots - 1);
    while (keys[slot] != 0 && keys[slot] != key) slot = (slot + 1) & (grid->slots - 1);
    return slot;
}

// Put the points that must be paid for in grid->points, and return how many they are. One lane does all of it.
DEVICE_FN whole grid_gather(Team team, const SearchSettings *s, const Request *request, whole repeats) {
    const Grid *grid = &s->grid;
    const whole size = s->space.size;
    whole count = 0;
    for (whole m = 0; m < request->count; m++) {
        GLOBAL const real *point = ARRAY(real, request->points) + m * size;
        const bits64 key = grid_key(team, &s->space, point);
        const whole slot = m < repeats ? grid->slots + m : grid_find(team, grid, key);
        ARRAY(whole, grid->sources)[m] = slot;
        if (m >= repeats && ARRAY(bits64, grid->keys)[slot] == key) continue;
        if (m >= repeats) ARRAY(bits64, grid->keys)[slot] = key;
        for (whole i = 0; i < size; i++) ARRAY(real, grid->points)[count * size + i] = point[i];
        ARRAY(whole, grid->targets)[count++] = slot;
    }
    return count;
}

// Replace the ledger's request for costs by one for those that aren't known, which may be none.
DEVICE_FN void grid_ask(Team team, const SearchSettings *s, SearchState *state) {
    const Grid *grid = &s->grid;
    GridState *memory = &state->grid;
    const Request request = memory->request = state->ledger.request;
    const bool repeats = state->candidates.purpose == FOR_INSPECTION && !memory->is_repeated;
    memory->repeats = repeats && request.count > GRID_REPEATS ? GRID_REPEATS : 0;
    memory->is_repeated |= repeats;
    if (4 * memory->known > 3 * grid->slots - 4 * request.count) {
        EACH(slot, grid->slots) ARRAY(bits64, grid->keys)[slot] = 0;
        memory->known = 0;
    }
    SYNC();
    const whole count = (whole)team_sum(team, LEADER ? (wide)grid_gather(team, s, &request, memory->repeats) : 0);
    memory->known += count - memory->repeats;
    if (count > memory->repeats) memory->idle = 0;
    const Request unknown = {ASK_COST, count, grid->points, grid->values, 0};
    ledger_ask(&state->ledger, unknown);
}

// Keep the new costs, and answer the request that was replaced.
DEVICE_FN void grid_answer(Team team, const SearchSettings *s, SearchState *state) {
    const Grid *grid = &s->grid;
    GridState *memory = &state->grid;
    Ledger *ledger = &state->ledger;
    GLOBAL real *costs = ARRAY(real, grid->costs), *values = ARRAY(real, memory->request.values);
    EACH(k, ledger->request.count) costs[ARRAY(whole, grid->targets)[k]] = ARRAY(real, grid->values)[k];
    SYNC();
    EACH(m, memory->request.count) values[m] = costs[ARRAY(whole, grid->sources)[m]];
    SYNC();
    for (whole m = 0; m < memory->request.count; m++) {
        if (better(values[m], ledger->restart_cost)) ledger->restart_cost = values[m];
    }
    for (whole m = 0; m < memory->repeats; m++) {
        const wide kept = values[GRID_REPEATS];
        memory->is_noisy |= !(fabs(values[m] - kept) <= NOISE_ROUNDINGS * rounding_of(kept));
    }
    memory->request.count = 0;
}

// How many values variable i has.
DEVICE_FN whole grid_side(Team team, const SearchSpace *space, whole i) {
    return (whole)(TABLE(real, space->upper)[i] - TABLE(real, space->lower)[i]) + 1;
}

// The count of points, or 0 if the table is not sure to hold them all.
DEVICE_FN whole grid_size(Team team, const SearchSettings *s) {
    whole size = 1;
    for (whole i = 0; i < s->space.size && size > 0; i++) {
        const whole side = grid_side(team, &s->space, i);
        size = side <= s->grid.slots / 2 / size ? size * side : 0;
    }
    return size;
}

// Send `count` rows of population.points, which have none in the search's coordinates, to the constraint handler.
DEVICE_FN void grid_submit(const SearchSettings *s, SearchState *state, whole purpose, whole count) {
    search_submit(s, state, purpose, 0, 0, count);
    state->rows = 0;
}

// After a restart: whether to try all the points that are left, which settles the search. That is when they are no
// more than those that are known, or when restarts have ceased to find any.
DEVICE_FN bool grid_sweep_is_due(Team team, const SearchSettings *s, const SearchState *state) {
    const whole size = grid_size(team, s);
    return size > 0 && (2 * state->grid.known >= size || state->grid.idle > IDLE_BEFORE_SWEEP);
}

// Submit the next points of the sweep and return true; or, when there are none, give the search its verdict.
DEVICE_FN bool grid_sweep(Team team, const SearchSettings *s, SearchState *state) {
    const whole first = state->grid.swept, count = MIN(grid_size(team, s) - first, state->restart.count);
    if (count == 0) {
        state->grid.is_exhausted = true;
        state->verdict = search_verdict_on_every_point(&state->ledger);
        return false;
    }
    EACH(m, count) {
        GLOBAL real *point = ARRAY(real, s->population.points) + m * s->space.size;
        // Oclgrind can't run what a quotient and a remainder of the same two numbers compile to.
        for (whole i = 0, stride = 1; i < s->space.size; i++) {
            const whole side = grid_side(team, &s->space, i);
            point[i] = TABLE(real, s->space.lower)[i] + (real)((first + m) / stride % side);
            stride *= side;
        }
    }
    state->grid.swept += count;
    state->ledger.iterations++;
    grid_submit(s, state, FOR_TRIALS, count);
    return true;
}

DEVICE_FN void grid_repeat_best(Team team, const SearchSettings *s, SearchState *state) {
    for (whole m = 0; m < TOLERANCE_COPIES; m++)
        team_copy(ARRAY(real, s->population.points) + m * s->space.size, ARRAY(real, s->rules.best), s->space.size);
    state->grid.is_repeated = false;
    grid_submit(s, state, FOR_INSPECTION, TOLERANCE_COPIES);
}

#endif
