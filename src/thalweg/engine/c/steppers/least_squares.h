// The stepper behind thalweg.fit: a Levenberg-Marquardt descent from the guess, and perhaps a search for a better fit.
#ifndef THALWEG_STEPPERS_LEAST_SQUARES_H
#define THALWEG_STEPPERS_LEAST_SQUARES_H

#include "../fit/redraw.h"

// A step of the descent. Returns whether it has made a request.
LARGE_FN bool least_squares_descend(Team team, const LeastSquaresSettings *s) {
    const Lm lm = lm_open(team, &s->lm);
    GLOBAL FitState *state = ARRAY(FitState, s->state);
    state->iterations -= lm.state->iterations;
    const bool goes_on = lm_step(&lm) == RUNNING;
    state->iterations += lm.state->iterations;
    if (goes_on) state->request = lm_request(&lm);
    return goes_on;
}

DEVICE_FN void least_squares_end_descent(const Fit *fit, GLOBAL real *inverse) {
    GLOBAL FitState *state = fit->state;
    const whole status = fit->lm.state->status;
    if (BUILT(GLOBAL_FIT) && state->purpose != FIT_FOR_ANSWER) {
        fit_end_descent(fit);
    } else {
        state->has_inverse = status == CONVERGED || status == STALLED || status == OUT_OF_ITERATIONS;
        if (state->has_inverse) lm_invert(&fit->lm, inverse);
        state->status = status == OUT_OF_ITERATIONS ? STALLED : status;
        state->phase = FIT_DONE;
    }
}

// Any other phase, after `answered` points.
LARGE_FN void least_squares_act(Team team, const LeastSquaresSettings *s, whole problem, whole answered) {
    const Fit fit = {team, &s->redraw, ARRAY(FitState, s->state), lm_open(team, &s->lm), problem};
    const whole phase = fit.state->phase;
    switch (BUILT(GLOBAL_FIT) || phase == FIT_DESCEND ? phase : FIT_BEGIN) {
        case FIT_DESCEND: least_squares_end_descent(&fit, ARRAY(real, s->inverse)); break;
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

// Works until there is a request or a status. One lane does all of it.
DEVICE_FN void least_squares_work(Team team, const LeastSquaresSettings *s, whole problem) {
    GLOBAL FitState *state = ARRAY(FitState, s->state);
    const whole answered = state->request.count;
    state->request.count = 0;
    while (state->request.count == 0 && state->phase != FIT_DONE) {
        if (state->phase == FIT_DESCEND && least_squares_descend(team, s)) return;
        least_squares_act(team, s, problem, answered);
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
