// The stepper behind thalweg.fit: a Levenberg-Marquardt descent from the guess, and perhaps a search for a better fit.
#ifndef THALWEG_STEPPERS_LEAST_SQUARES_H
#define THALWEG_STEPPERS_LEAST_SQUARES_H

#include "../fit/redraw.h"

DEVICE_FN void least_squares_descend(const Fit *fit, GLOBAL real *inverse) {
    GLOBAL FitState *state = fit->state;
    const Lm *lm = &fit->lm;
    const whole before = lm->state->iterations, status = lm_step(lm);
    state->iterations += lm->state->iterations - before;
    if (status == RUNNING) {
        state->request = lm_request(lm);
    } else if (BUILT(GLOBAL_FIT) && state->purpose != FIT_FOR_ANSWER) {
        fit_end_descent(fit);
    } else {
        state->has_inverse = status == CONVERGED || status == STALLED || status == OUT_OF_ITERATIONS;
        if (state->has_inverse) lm_invert(lm, inverse);
        state->status = status == OUT_OF_ITERATIONS ? STALLED : status;
        state->phase = FIT_DONE;
    }
}

// Works until there is a request or a status. One lane does all of it.
DEVICE_FN void least_squares_work(Team team, const LeastSquaresSettings *s, whole problem) {
    GLOBAL FitState *state = ARRAY(FitState, s->state);
    const Fit fit = {team, &s->redraw, state, lm_open(team, &s->lm), problem};
    const whole answered = state->request.count;
    state->request.count = 0;
    while (state->request.count == 0 && state->phase != FIT_DONE) {
        switch (BUILT(GLOBAL_FIT) ? state->phase : state->phase == FIT_DESCEND ? FIT_DESCEND : FIT_BEGIN) {
            case FIT_DESCEND: least_squares_descend(&fit, ARRAY(real, s->inverse)); break;
            case FIT_DRAW: fit_draw(&fit); break;
            case FIT_TAKE_DRAWS:
                fit_take_draws(&fit, answered);
                fit_end_draws(&fit);
                break;
            case FIT_MIRROR: fit_mirror(&fit); break;
            default:
                if (BUILT(GLOBAL_FIT) && s->redraw.enabled) fit_begin_globally(&fit);
                else fit_descend(&fit, fit.lm.x, FIT_FOR_ANSWER);
        }
    }
}

DEVICE_FN void least_squares_step(Team team, const LeastSquaresSettings *s, LeastSquaresState *state) {
    GLOBAL const FitState *fit = ARRAY(FitState, s->state);
    if (LEADER) least_squares_work(team, s, state->ledger.problem);
    SYNC();
    state->ledger.iterations = fit->iterations;
    if (fit->phase == FIT_DONE) ledger_stop(&state->ledger, fit->status);
    else ledger_ask(&state->ledger, fit->request);
}

#endif
