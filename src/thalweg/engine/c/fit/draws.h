// Candidates for the nonlinear variables, each judged with its linear ones solved for.
//
// Nothing says what a variable means, so each draw picks a meaning: anywhere in its bounds, any decade of them, a place
// among the data, or a size that the data suggest. Meanings that gave the best candidate are picked more often, for
// that variable and its like in other terms. The shares were tuned on the benchmark `fits`.
#ifndef THALWEG_FIT_DRAWS_H
#define THALWEG_FIT_DRAWS_H

#include "state.h"

#define FIT_TRIES 8  // At a draw within the bounds.
#define FIT_NEAR_SHARE ((wide)0.2f)    // Of draws, that are a multiple of the value so far.
#define FIT_LEARNT_SHARE ((wide)0.3f)  // Of the others, that repeat a meaning which has won.
#define FIT_NEGATIVE_SHARE ((wide)0.15f)  // Of sizes.
#define FIT_PARTIAL_SHARE ((wide)0.35f)  // Of candidates, that keep some of the term's variables.

// The ranges of the data follow these, and then their scales. A negative meaning gives a negative value.
typedef enum {
    FIT_NO_MEANING,
    FIT_UNIFORM,
    FIT_LOGARITHMIC,
    FIT_FIRST_RANGE,
} FitMeaning;

typedef struct {
    Stream stream;
    bits32 used;
} Dice;

OUTLINED_FN Dice fit_dice(const Fit *fit) {
    const FitGlobalSettings *s = fit->settings;
    const Dice dice = {random_stream(random_key(s->seed, fit->problem, fit->state->draws++), s->is_thorough), 0};
    return dice;
}

DEVICE_FN wide dice_unit(Dice *dice) { return random_unit(dice->stream, dice->used++); }
DEVICE_FN whole dice_below(Dice *dice, whole count) { return random_below(dice->stream, dice->used++, (bits32)count); }
DEVICE_FN wide dice_decades(Dice *dice, wide low, wide high) {
    return exp((wide)2.302585f * (low + (high - low) * dice_unit(dice)));
}

DEVICE_FN GLOBAL whole *fit_winners(const Fit *fit, whole j) {
    return FIT_ARRAY(whole, winners) + FIT_TABLE(whole, like)[j] * fit->settings->memory;
}

DEVICE_FN whole fit_pick_meaning(const Fit *fit, Dice *dice, whole j, bool is_bounded, int tries) {
    const FitGlobalSettings *s = fit->settings;
    const whole winner = fit_winners(fit, j)[dice_below(dice, s->memory)];
    const bool is_usable = winner != FIT_NO_MEANING && (is_bounded || winner < 0 || winner >= FIT_FIRST_RANGE);
    if (is_usable && tries < 2 && dice_unit(dice) < FIT_LEARNT_SHARE) return winner;
    if (is_bounded && (tries > 1 || dice_below(dice, 2))) return dice_below(dice, 3) ? FIT_UNIFORM : FIT_LOGARITHMIC;
    if (s->range_count > 0 && !dice_below(dice, 3)) return FIT_FIRST_RANGE + dice_below(dice, s->range_count);
    return (dice_unit(dice) > FIT_NEGATIVE_SHARE ? 1 : -1) *
           (FIT_FIRST_RANGE + s->range_count + dice_below(dice, s->scale_count));
}

DEVICE_FN wide fit_draw_meaning(const Fit *fit, Dice *dice, whole meaning, wide lower, wide upper) {
    const wide u = dice_unit(dice);
    if (meaning == FIT_UNIFORM) return lower * (1 - u) + upper * u;
    if (meaning == FIT_LOGARITHMIC) {
        if (lower > 0) return lower * exp(u * (log(upper) - log(lower)));
        return (upper > 0 && (lower == 0 || dice_below(dice, 2)) ? upper : lower) * dice_decades(dice, -8 * u, 0);
    }
    const whole index = MAX(meaning, -meaning) - FIT_FIRST_RANGE, ranges = fit->settings->range_count;
    if (index < ranges)
        return FIT_TABLE(real, ranges)[2 * index] * (1 - u) + FIT_TABLE(real, ranges)[2 * index + 1] * u;
    const wide size = FIT_TABLE(real, scales)[index - ranges] * dice_decades(dice, -(wide)1.5f, (wide)0.7f);
    return meaning < 0 ? -size : size;
}

// `known` is the variable's value so far, or NaN.
DEVICE_FN real fit_draw_variable(const Fit *fit, Dice *dice, whole j, wide known, GLOBAL whole *meaning) {
    const wide lower = fit->lm.lower[j], upper = fit->lm.upper[j];
    const bool is_bounded = isfinite(lower) && isfinite(upper);
    wide value = lower;
    for (int tries = 0; tries < FIT_TRIES && lower < upper; tries++) {
        const bool is_near = tries == 0 && fabs(known) > 0 && dice_unit(dice) < FIT_NEAR_SHARE;
        *meaning = is_near ? FIT_NO_MEANING : fit_pick_meaning(fit, dice, j, is_bounded, tries);
        if (is_near) value = (dice_below(dice, 8) ? known : -known) * dice_decades(dice, -1, 1);
        else value = fit_draw_meaning(fit, dice, *meaning, lower, upper);
        if (value >= lower && value <= upper) break;
        if (!is_bounded) value = isfinite(lower) ? lower + fabs(value) : upper - fabs(value);
        if (!is_bounded && dice_below(dice, 2)) break;  // A distance from the one bound.
    }
    const wide least = MAX(lower, -REAL_MAX), most = MIN(upper, REAL_MAX);
    return (real)CLAMP(value, least, most);
}

// A candidate keeps the other terms of the base. For the user's guess, only what that leaves out is drawn.
DEVICE_FN void fit_draw_candidate(const Fit *fit, GLOBAL real *point, GLOBAL whole *meanings) {
    GLOBAL FitState *state = fit->state;
    const Lm *lm = &fit->lm;
    Dice dice = fit_dice(fit);
    GLOBAL const real *guess = fit_row(fit, FIT_GUESS), *base = fit_row(fit, FIT_BASE);
    GLOBAL const whole *term_of = FIT_TABLE(whole, term_of);
    const bool is_fresh = state->term == FIT_EVERY_TERM, is_partial = !is_fresh && dice_unit(&dice) < FIT_PARTIAL_SHARE;
    whole members = 0;
    for (whole j = 0; j < lm->n; j++) members += term_of[j] == state->term;
    whole surely = is_partial && members > 0 ? dice_below(&dice, members) : -1;
    for (whole j = 0; j < lm->n; j++) {
        const bool is_member = is_fresh || term_of[j] == state->term || term_of[j] == state->second_term;
        meanings[j] = FIT_NO_MEANING;
        if (lm->linear[j]) point[j] = CLAMP((real)0, lm->lower[j], lm->upper[j]);
        else if (state->purpose == FIT_FOR_GUESS && !isnan(guess[j])) point[j] = guess[j];
        else if (!is_member || (is_partial && surely-- != 0 && dice_below(&dice, 2))) point[j] = base[j];
        else point[j] = fit_draw_variable(fit, &dice, j, is_fresh ? guess[j] : base[j], meanings + j);
    }
}

// The best fit with the sign of one negative variable changed, or of all of them.
DEVICE_FN void fit_mirror_candidate(const Fit *fit, GLOBAL real *point) {
    const Lm *lm = &fit->lm;
    GLOBAL const real *best = fit_row(fit, FIT_BEST);
    for (whole j = 0; j < lm->n; j++) {
        const bool is_chosen = fit->state->mirrored == j || fit->state->mirrored == FIT_EVERY_TERM;
        point[j] = is_chosen && fit_may_mirror(fit, j) ? -best[j] : best[j];
    }
}

LARGE_FN void fit_draw(const Fit *fit) {
    GLOBAL FitState *state = fit->state;
    const Lm *lm = &fit->lm;
    const bool projects = lm->settings->has_linear;
    const whole count = MIN(state->draws_left, fit->settings->block), width = projects ? lm_point_width(lm->n) : lm->n;
    for (whole k = 0; k < count; k++) {
        GLOBAL real *point = FIT_ARRAY(real, points) + k * width;
        if (state->purpose == FIT_FOR_MIRROR) fit_mirror_candidate(fit, point);
        else fit_draw_candidate(fit, point, FIT_ARRAY(whole, meanings) + (1 + k) * lm->n);
        if (projects) lm_first_preconditioner(lm, point, true);
    }
    const Request request = {projects ? ASK_GRAM : ASK_COST, count, fit->settings->points, fit->settings->values, 0};
    state->request = request;
    state->draws_left -= count;
    state->phase = FIT_TAKE_DRAWS;
}

// Keeps the best candidate.
DEVICE_FN void fit_take_draws(const Fit *fit, whole count) {
    GLOBAL FitState *state = fit->state;
    const Lm *lm = &fit->lm;
    const bool projects = lm->settings->has_linear;
    GLOBAL whole *meanings = FIT_ARRAY(whole, meanings);
    for (whole k = 0; k < count; k++) {
        GLOBAL const real *point = FIT_ARRAY(real, points) + k * (projects ? lm_point_width(lm->n) : lm->n);
        GLOBAL const real *values = FIT_ARRAY(real, values) + k * (projects ? lm_values_width(lm->n) : 1);
        const wide squares = projects ? lm_project(lm, point, values) : values[0];
        if (!(squares < state->candidate_squares)) continue;
        state->candidate_squares = squares;
        if (projects) lm_move(lm, fit_row(fit, FIT_CANDIDATE), point);
        else fit_copy(fit, fit_row(fit, FIT_CANDIDATE), point);
        for (whole j = 0; j < lm->n; j++) meanings[j] = meanings[(1 + k) * lm->n + j];
    }
}

// Puts the best candidate's meanings first among the winners.
DEVICE_FN void fit_learn(const Fit *fit) {
    for (whole j = 0; j < fit->lm.n; j++) {
        const whole meaning = FIT_ARRAY(whole, meanings)[j];
        GLOBAL whole *winners = fit_winners(fit, j);
        if (meaning == FIT_NO_MEANING) continue;
        for (whole k = fit->settings->memory - 1; k > 0; k--) winners[k] = winners[k - 1] ? winners[k - 1] : meaning;
        winners[0] = meaning;
        FIT_ARRAY(whole, meanings)[j] = FIT_NO_MEANING;
    }
}

#endif
