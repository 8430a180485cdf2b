// The global strategy of a fit: variable projection, with one term of the model redrawn at a time.
//
// A restart descends from the best of some random candidates. It then redraws each term in turn, descends from the best
// of those draws, and keeps what is lower, until some rounds gain nothing. That is iterated local search (Lourenco,
// Martin and Stuetzle 2003). Restarts are independent, and the fit is confirmed once enough reach the same sum of
// squares. The numbers were tuned on the benchmark `fits`.
#ifndef THALWEG_FIT_REDRAW_H
#define THALWEG_FIT_REDRAW_H

#include "draws.h"

#define FIT_DRAWS 8         // For each variable of a term, at first.
#define FIT_MOST_GROWTH 4   // Of that number, as restarts disagree.
#define FIT_MOST_RESTARTS 10
#define FIT_THOROUGH_RESTARTS 6  // The least of a thorough fit. It adds twice as many to the most.
#define FIT_ROUGH ((wide)(sizeof(real) == 8 ? 1e-5f : 1e-4f))  // The tolerance of a descent that is only a trial.
#define FIT_ROUGH_ITERATIONS 25
#define FIT_ITERATIONS(n) (400 + 100 * (n))
#define FIT_SAME ((wide)(sizeof(real) == 8 ? 1e-7f : 1e-4f))  // Sums of squares that differ by this share are equal.
#define FIT_PAIR_SHARE ((wide)0.5f)  // Of redraws, that take a second term along.
#define FIT_FEW_SHARE ((wide)0.3f)  // Of redraws, that have a quarter of the candidates.
#define FIT_RIVAL ((wide)1.2f)  // Minima within this factor of each other are easily mistaken.
#define FIT_GAIN ((wide)1e-3f)  // The share that a redraw must gain to earn another round.

DEVICE_FN void fit_descend(const Fit *fit, GLOBAL const real *from, whole purpose) {
    const bool is_rough = purpose == FIT_FOR_TERM;
    fit_copy(fit, fit->lm.x, from);
    lm_start(&fit->lm, is_rough ? FIT_ROUGH : 0,
             purpose == FIT_FOR_MIRROR ? 1
             : is_rough                ? FIT_ROUGH_ITERATIONS
                                       : FIT_ITERATIONS(fit->lm.n));
    fit->state->purpose = purpose;
    fit->state->phase = FIT_DESCEND;
}

DEVICE_FN void fit_begin_round(const Fit *fit, whole term, whole second_term, GLOBAL const real *base) {
    GLOBAL FitState *state = fit->state;
    whole members = 0;
    for (whole j = 0; j < fit->lm.n; j++) members += term == FIT_EVERY_TERM || FIT_TABLE(whole, term_of)[j] == term;
    fit_copy(fit, fit_row(fit, FIT_BASE), base);
    state->term = term;
    state->second_term = second_term;
    state->draws_left = FIT_DRAWS * MIN(members, 4) * MIN(1 + state->disagreed, FIT_MOST_GROWTH);
    state->phase = FIT_DRAW;
}

// Random values for several terms are seldom all good, so each is then drawn alone, before any descent.
DEVICE_FN void fit_begin_draws(const Fit *fit, whole term, whole purpose) {
    GLOBAL FitState *state = fit->state;
    const whole terms = fit->settings->terms;
    Dice dice = fit_dice(fit);
    const whole other = term != FIT_EVERY_TERM && dice_unit(&dice) < FIT_PAIR_SHARE ? dice_below(&dice, terms) : term;
    fit_begin_round(fit, term, other, fit_row(fit, FIT_INCUMBENT));
    state->refined = term;
    state->other_refined = other;
    const whole drawn = term == FIT_EVERY_TERM ? terms : 1 + (other != term);
    state->refinements = purpose == FIT_FOR_TERM && drawn > 1 ? drawn : 0;
    // The best of many draws tends to lie in the widest basin, time after time.
    if (term != FIT_EVERY_TERM && dice_unit(&dice) < FIT_FEW_SHARE) state->draws_left = (state->draws_left + 3) / 4;
    state->purpose = purpose;
    state->candidate_squares = INFINITY;
}

DEVICE_FN void fit_begin_restart(const Fit *fit) {
    fit->state->incumbent_squares = INFINITY;
    fit->state->idle = fit->state->redraws = 0;
    // What one restart has learnt would lead the next to the same minimum, and their agreement would mean little.
    for (whole i = 0; i < fit->lm.n * fit->settings->memory; i++) FIT_ARRAY(whole, winners)[i] = FIT_NO_MEANING;
    fit_begin_draws(fit, FIT_EVERY_TERM, FIT_FOR_TERM);
}

// Keeps the lowest minima of different costs, as alternatives to the answer.
DEVICE_FN void fit_note_minimum(const Fit *fit) {
    const whole n = fit->lm.n, capacity = fit->settings->capacity;
    const wide cost = fit->lm.state->cost;
    GLOBAL real *minima = FIT_ARRAY(real, minima);
    if (fit->lm.state->status != CONVERGED || capacity == 0) return;
    whole slot = 0;
    bool is_known = false;
    for (whole k = 0; k < fit->state->minima && !is_known; k++) {
        is_known = fabs(minima[k * (n + 1) + n] - cost) <= 10 * FIT_ROUGH * cost;
        if (is_known || minima[k * (n + 1) + n] > minima[slot * (n + 1) + n]) slot = k;
    }
    if (!is_known && fit->state->minima < capacity) slot = fit->state->minima++;
    else if (!(cost < minima[slot * (n + 1) + n])) return;
    fit_copy(fit, minima + slot * (n + 1), fit->lm.x);
    minima[slot * (n + 1) + n] = (real)cost;
}

// The guess's own minimum stands unless another is really lower, so an alias or a swap of labels can't displace it.
DEVICE_FN void fit_choose_answer(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    const bool is_nearest =
        state->nearest_squares <= state->best_squares * (1 + 10 * FIT_SAME) + 16 * state->best_noise;
    if (!(MIN(state->best_squares, state->nearest_squares) < INFINITY)) {
        state->status = NO_FINITE_COST;
        state->phase = FIT_DONE;
        return;
    }
    if (is_nearest) fit_copy(fit, fit_row(fit, FIT_BEST), fit_row(fit, FIT_NEAREST));
    state->mirrored = FIT_EVERY_TERM - 1;
    state->phase = FIT_MIRROR;
}

// Tries the other sign for all the negative variables at once, and then for each. The last descent follows.
DEVICE_FN void fit_mirror(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    whole negatives = 0, next = fit->lm.n;
    for (whole j = fit->lm.n - 1; j >= 0; j--) {
        negatives += fit_may_mirror(fit, j);
        if (fit_may_mirror(fit, j) && j > state->mirrored) next = j;
    }
    state->mirrored = state->mirrored < FIT_EVERY_TERM && negatives > 1 ? FIT_EVERY_TERM : next;
    if (state->mirrored == fit->lm.n) {
        fit_descend(fit, fit_row(fit, FIT_BEST), FIT_FOR_ANSWER);
    } else {
        fit_begin_draws(fit, FIT_EVERY_TERM, FIT_FOR_MIRROR);
        state->draws_left = 1;
    }
}

DEVICE_FN bool fit_is_as_good(const Fit *fit, wide squares) {
    return squares <= fit->state->best_squares * (1 + FIT_SAME) + 16 * fit->state->best_noise;
}

// An adaptive solver's jumps break one minimum into many, of slightly different costs. Those are the same fit if their
// curves differ by little. The costs must be alike too, as the Jacobian is blind to an undetermined variable.
DEVICE_FN bool fit_is_near_best(const Fit *fit) {
    const Lm *lm = &fit->lm;
    GLOBAL const real *best = fit_row(fit, FIT_BEST);
    GLOBAL const wide *R = lm_factor(lm, LM_CURRENT);
    wide apart = 0;
    for (ordinal i = 0; i < lm->n; i++) {
        wide change = 0;
        for (ordinal j = i; j < lm->n; j++) change += R[i * (lm->n + 1) + j] * (lm->x[j] - best[j]);
        apart += change * change;
    }
    const wide squares = lm->state->squares, least = fit->state->best_squares;
    return apart <= lm->settings->jump * least && MAX(squares, least) < FIT_RIVAL * MIN(squares, least);
}

// Counts a restart's result, which is in the descent that has just ended.
DEVICE_FN void fit_end_restart(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    GLOBAL const LmState *lm = fit->lm.state;
    const wide above = lm->squares - state->best_squares;
    const bool is_same = fabs(above) <= FIT_SAME * lm->squares + 16 * MAX(lm->noise, state->best_noise) ||
                         (fit->lm.settings->jump > 0 && isfinite(above) && fit_is_near_best(fit));
    if (state->restarts++ > 0 && !is_same) state->disagreed++;
    if (is_same) state->agreed++;
    else if (above < 0) state->agreed = 1;
    if (above < 0) {
        fit_copy(fit, fit_row(fit, FIT_BEST), fit->lm.x);
        state->best_squares = lm->squares;
        state->best_noise = lm->noise;
    }
    state->guess_leads &= state->restarts == 1 || is_same || !(above < 0);
    // Agreement is worth less once other minima have been seen. A guess that no restart can match knew more than we do.
    const FitGlobalSettings *s = fit->settings;
    const whole least = s->is_thorough ? FIT_THOROUGH_RESTARTS : 0;
    const bool is_last = state->restarts >= FIT_MOST_RESTARTS + 2 * least;
    const whole needed = is_last && s->is_thorough ? 3 : 2 + MIN(state->disagreed + 2 * state->has_rivals, 2);
    // Among jumps few restarts find an exact fit, but none can beat it.
    const bool is_exact = fit->lm.settings->jump > 0 && state->best_squares <= 16 * state->best_noise;
    state->is_confirmed = s->terms == 0 || is_exact || (state->restarts >= least && state->agreed >= needed) ||
                          (state->guess_leads && state->restarts >= least + 4);
    const bool is_hopeless = state->restarts >= 2 && !(state->best_squares < INFINITY);
    if (state->is_confirmed || is_hopeless || is_last) fit_choose_answer(fit);
    else fit_begin_restart(fit);
}

// Takes the result of a rough descent, and redraws the next term or ends the restart with a tight descent.
DEVICE_FN void fit_end_term(const Fit *fit, wide squares) {
    GLOBAL FitState *state = fit->state;
    state->idle = squares < state->incumbent_squares * (1 - FIT_GAIN) - 16 * fit->lm.state->noise ? 0 : state->idle + 1;
    const wide ratio = MAX(squares / state->incumbent_squares, state->incumbent_squares / squares);
    const bool is_low = fit->lm.state->status == CONVERGED && squares < FIT_RIVAL * state->best_squares;
    state->has_rivals |= is_low && ratio > 1 + FIT_GAIN && ratio < FIT_RIVAL;
    if (squares < state->incumbent_squares) {
        fit_copy(fit, fit_row(fit, FIT_INCUMBENT), fit->lm.x);
        state->incumbent_squares = squares;
    }
    const whole terms = fit->settings->terms, patience = 1 + (3 * terms + 1) / (fit->settings->is_thorough ? 1 : 2);
    if (!(state->incumbent_squares < INFINITY)) {
        fit->lm.state->squares = NAN;
        fit_end_restart(fit);
    } else if (state->idle < patience && state->redraws < 20 * terms) {
        fit_begin_draws(fit, state->redraws++ % terms, FIT_FOR_TERM);
    } else {
        fit_descend(fit, fit_row(fit, FIT_INCUMBENT), FIT_FOR_RESTART);
    }
}

DEVICE_FN void fit_end_descent(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    if (state->purpose == FIT_FOR_MIRROR) {
        if (fit_is_as_good(fit, fit->lm.state->squares)) fit_copy(fit, fit_row(fit, FIT_BEST), fit->lm.x);
        state->phase = FIT_MIRROR;
        return;
    }
    fit_note_minimum(fit);
    if (state->purpose == FIT_FOR_GUESS) {
        fit_copy(fit, fit_row(fit, FIT_NEAREST), fit->lm.x);
        state->nearest_squares = MIN(fit->lm.state->squares, INFINITY);
        state->guess_leads = fit->settings->trusts_guess && state->nearest_squares < INFINITY;
        state->incumbent_squares = INFINITY;
        fit_end_term(fit, state->nearest_squares);  // The first restart goes on from here.
    } else if (state->purpose == FIT_FOR_TERM) {
        fit_end_term(fit, fit->lm.state->squares);
    } else {
        fit_end_restart(fit);
    }
}

DEVICE_FN void fit_end_draws(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    const bool is_found = state->candidate_squares < INFINITY;
    if (state->draws_left > 0) {
        state->phase = FIT_DRAW;
    } else if (is_found && state->refinements > 0) {
        if (state->term != FIT_EVERY_TERM) fit_learn(fit);
        const whole round = --state->refinements, of_pair = round % 2 ? state->refined : state->other_refined;
        const whole term = state->refined == FIT_EVERY_TERM ? round % fit->settings->terms : of_pair;
        fit_begin_round(fit, term, term, fit_row(fit, FIT_CANDIDATE));
    } else if (is_found) {
        if (state->term != FIT_EVERY_TERM) fit_learn(fit);
        fit_descend(fit, fit_row(fit, FIT_CANDIDATE), state->purpose);
    } else if (state->purpose == FIT_FOR_TERM) {
        fit_end_term(fit, INFINITY);
    } else if (state->purpose == FIT_FOR_GUESS) {
        fit_begin_restart(fit);
    } else {
        state->phase = FIT_MIRROR;
    }
}

// The guess is in lm.x.
DEVICE_FN void fit_begin_globally(const Fit *fit) {
    whole guessed = 0, guessed_nonlinear = 0;
    for (whole j = 0; j < fit->lm.n; j++) {
        guessed += !isnan(fit->lm.x[j]);
        guessed_nonlinear += !isnan(fit->lm.x[j]) && !fit->lm.linear[j] && fit->lm.lower[j] < fit->lm.upper[j];
    }
    fit->state->best_squares = fit->state->nearest_squares = INFINITY;
    fit_copy(fit, fit_row(fit, FIT_GUESS), fit->lm.x);
    if (guessed == fit->lm.n) fit_descend(fit, fit_row(fit, FIT_GUESS), FIT_FOR_GUESS);
    else if (guessed_nonlinear > 0) fit_begin_draws(fit, FIT_EVERY_TERM, FIT_FOR_GUESS);
    else fit_begin_restart(fit);
}

#endif
