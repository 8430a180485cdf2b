// The phases of a generation: learn from the members, generate trials, and select.
#ifndef THALWEG_GLOBAL_EVOLUTION_GENERATION_H
#define THALWEG_GLOBAL_EVOLUTION_GENERATION_H

#include "cmaes.h"
#include "shade.h"

// Trials between refreshes of the basis, for each coordinate. Tuned on BBOB instances 1 to 10 and the corpus.
#define CMAES_REFRESH 2
#define SHADE_REFRESH 8

DEVICE_FN bool restart_runs(const Restart *restart, whole algorithm) {
    return (algorithm == ALGORITHM_CLASSIC ? BUILT(CLASSIC) : BUILT(ADAPTIVE)) && restart->algorithm == algorithm;
}

DEVICE_FN void search_ask_driver(SearchState *state) {
    Request request = {ASK_DRIVER, 1, 0, 0, 0};
    ledger_ask(&state->ledger, request);
}

// Rank the members, and learn from them where the next trials should go.
DEVICE_FN whole search_learn(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const bool shade = restart_runs(restart, ALGORITHM_SHADE), cmaes = restart_runs(restart, ALGORITHM_CMAES);
    if (shade || cmaes || restart->age == 0) population_rank(team, s, restart->count);
    if (cmaes && restart->age == 0) cmaes_begin(team, s, restart);
    else if (cmaes) cmaes_learn(team, s, restart);
    else if (shade && s->basis.size > 1) shade_learn_shape(team, s, restart);
    // A refresh takes some n^3 steps, so this holds its share of a trial's work to n^2.
    restart->unrefreshed += restart->count;
    const whole interval = (cmaes ? CMAES_REFRESH : SHADE_REFRESH) * s->basis.size;
    if (BUILT(ADAPTIVE) && s->basis.size > 1 && restart->unrefreshed >= interval) {
        basis_refresh(team, &s->basis);
        restart->unrefreshed = 0;
    }
    if (s->stopping.consult && restart->age > 0) search_ask_driver(state);
    return SEARCH_TEST_TERMINATION;
}

DEVICE_FN whole search_trial_count(const SearchSettings *s, const Restart *restart) {
    return s->strategy.immediate && restart->algorithm != ALGORITHM_CMAES ? 1 : restart->count;
}

DEVICE_FN whole search_generate(Team team, const SearchSettings *s, SearchState *state) {
    const Restart *restart = &state->restart;
    if (restart->next == 0) state->key = random_key(s->seed, state->ledger.problem, state->ledger.iterations);
    if (restart_runs(restart, ALGORITHM_CLASSIC))
        classic_generate(team, s, state, restart->next, search_trial_count(s, restart));
    else if (restart_runs(restart, ALGORITHM_SHADE)) shade_generate(team, s, state);
    else if (restart_runs(restart, ALGORITHM_CMAES)) cmaes_generate(team, s, state);
    else search_ask_driver(state);
    return SEARCH_SUBMIT;
}

DEVICE_FN whole search_select(Team team, const SearchSettings *s, SearchState *state) {
    Restart *restart = &state->restart;
    const whole count = search_trial_count(s, restart);
    if (restart_runs(restart, ALGORITHM_SHADE)) shade_learn(team, s, count);
    if (restart->algorithm == ALGORITHM_CMAES) population_replace(team, s, count);
    else population_select(team, s, restart->next, count);
    restart->best = population_best(team, s, restart->best, restart->next, count);
    restart->next += count;
    if (restart->next < restart->count) return SEARCH_GENERATE;
    restart->next = 0;
    restart->age++;
    state->ledger.iterations++;
    return SEARCH_LEARN;
}

#endif
