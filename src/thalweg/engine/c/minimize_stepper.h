// The stepper behind thalweg.minimize: one tight L-BFGS solve.
#ifndef THALWEG_MINIMIZE_STEPPER_H
#define THALWEG_MINIMIZE_STEPPER_H

#include "lbfgs/lbfgs.h"

typedef struct {
    Rules rules;
    offset lower;  // Tables real[size], if lbfgs.bounded.
    offset upper;
    LbfgsSettings lbfgs;
} MinimizeSettings;

typedef struct {
    Ledger ledger;
    whole starts;
    whole earlier_iterations;
    LbfgsState lbfgs;
} MinimizeState;

// A line search or a scout may come upon a point that proves lower than the minimum at which the solve arrives.
DEVICE_FN bool minimize_passed_better(const MinimizeSettings *settings, const MinimizeState *state) {
    const LbfgsState *lbfgs = &state->lbfgs;
    const bool knows_gap = lbfgs->audit.current || settings->lbfgs.gtol_alone;
    return knows_gap && state->ledger.best_cost < lbfgs->cost - 64 * lbfgs->gap;
}

DEVICE_FN void minimize_step(Team team, const MinimizeSettings *settings, MinimizeState *state) {
    Ledger *ledger = &state->ledger;
    whole status = RUNNING;
    bool starting = state->starts == 0;
    do {
        if (starting) {
            const bool again = state->starts++ > 0;
            if (again) team_copy(ARRAY(real, settings->lbfgs.x), ARRAY(real, settings->rules.best), settings->rules.size);
            state->earlier_iterations = ledger->iterations;
            lbfgs_start(team, &settings->lbfgs, &state->lbfgs, again ? ledger->best_cost : NAN, true);
        }
        status = lbfgs_step(team, &settings->lbfgs, &state->lbfgs, TABLE(real, settings->lower), TABLE(real, settings->upper));
        ledger->iterations = state->earlier_iterations + state->lbfgs.iterations;
        starting = status == CONVERGED && minimize_passed_better(settings, state);
        if (starting && state->starts == 4) status = STALLED;
    } while (starting && status == CONVERGED);
    if (status == RUNNING) ledger_ask(ledger, state->lbfgs.request);
    else ledger_stop(ledger, status);
}

#endif
