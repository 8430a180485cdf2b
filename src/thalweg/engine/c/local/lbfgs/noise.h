// How finely the cost can be told apart, and the steps of finite differences that follow from it.
#ifndef THALWEG_LOCAL_LBFGS_NOISE_H
#define THALWEG_LOCAL_LBFGS_NOISE_H

#include "state.h"

#define LBFGS_SAMPLES 7  // Along a line. One more repeats x.

// What rounding does to a cost of this size: in the result, in x, and in the residuals of a sum of squares.
DEVICE_FN wide lbfgs_rounding(const LbfgsNoise *noise, wide size) {
    const wide residuals = sqrt(size) * sqrt(noise->stiffness) / 2 + REAL_EPSILON * noise->stiffness;
    return REAL_EPSILON * size + REAL_EPSILON * (noise->leverage + residuals) + REAL_TINY;
}

DEVICE_FN void lbfgs_update_noise(Lbfgs run) {
    const LbfgsState *state = run.state;
    LbfgsNoise *noise = &run.state->noise;
    const wide size = fabs(state->cost), rounding = lbfgs_rounding(noise, size);
    // A measurement rests on few samples, so it may lower the estimate only so far.
    const wide least = REAL_EPSILON * size + REAL_EPSILON * noise->leverage + REAL_TINY;
    const bool is_fresh =
        state->test.has_noise_estimate && state->test.travel <= LBFGS_FIRST_TEST && !run.settings->gradient;
    noise->level = MAX(noise->measured, is_fresh ? MIN(rounding, 4 * noise->measured + least) : rounding);
    noise->resolution = noise->level;
    if (run.settings->gradient && noise->measured <= 8 * rounding) {
        const wide range = MAX(state->decrease, noise->stiffness);
        noise->resolution = lbfgs_rounding(noise, MIN(size, range));
    }
}

DEVICE_FN wide lbfgs_leverage(Lbfgs run) {
    if (!run.box.bounded) {  // Apart, so that it is vectorised.
        LBFGS_SUM(open, i, fabs((wide)run.g[i] * run.x[i]));
        return open;
    }
    LBFGS_SUM(leverage, i, lbfgs_is_active(run, i, run.x[i], run.g[i]) ? 0 : fabs((wide)run.g[i] * run.x[i]));
    return leverage;
}

DEVICE_FN void lbfgs_set_leverage(Lbfgs run, wide leverage) {
    run.state->noise.leverage = MIN(leverage, REAL_MAX);
    lbfgs_update_noise(run);
}

DEVICE_FN void lbfgs_update_leverage(Lbfgs run) { lbfgs_set_leverage(run, lbfgs_leverage(run)); }

// What was learnt at a second-order test says little far away, unless the cost is random.
DEVICE_FN void lbfgs_age_noise(LbfgsState *state) {
    LbfgsNoise *noise = &state->noise;
    noise->stiffness = 0;
    if (!noise->random && fabs(state->cost) < noise->measured_at) {
        noise->measured *= fabs(state->cost) / noise->measured_at;
        noise->measured_at = fabs(state->cost);
    }
}

// The scale of a variable about which nothing is known.
DEVICE_FN wide lbfgs_default_scale(Lbfgs run, whole i) {
    const wide width = lbfgs_width(run, i);
    return width > 0 ? MIN(width, 1) : 1;
}

// The error that noise puts into an entry of the gradient.
DEVICE_FN wide lbfgs_gradient_error(Lbfgs run, whole i) {
    if (run.settings->gradient) {  // Its terms are about as large as the cost, less any offset, and may cancel.
        const wide range = MAX(run.state->decrease, run.state->test.range);
        return 4 * REAL_EPSILON * MIN(fabs(run.state->cost), range) / lbfgs_scale(run, i);
    }
    const wide second = run.state->has_second_differences ? lbfgs_second_difference(run, i) : 0;
    return (run.state->noise.level + REAL_EPSILON * second) / lbfgs_last_step(run, i);
}

// The central step h that balances noise / h against h^2 f''', taking f''' to be f'' over the variable's scale.
DEVICE_FN wide lbfgs_balanced_step(Lbfgs run, whole i) {
    const wide step = lbfgs_last_step(run, i), second = lbfgs_second_difference(run, i);
    const wide level = run.state->noise.level;
    const wide rise = fabs(run.g[i]) * step, least = lbfgs_span(run, i, REAL_EPSILON * REAL_EPSILON, 8);
    wide scale = lbfgs_scale(run, i);
    if (second > 4 * level || rise > 1000 * level) {
        scale *= run.state->test.reach;
    } else {
        scale = MAX(scale, lbfgs_default_scale(run, i));
        if (step >= scale / 32 && rise <= LBFGS_VISIBLE * level) {
            scale = MAX(scale, MIN(lbfgs_width(run, i), LBFGS_UNSEEN_SCALE));
        }
        if (second == 0 && rise == 0) return MAX(scale / 16, least);
    }
    // A cost near zero is often a difference of large terms, so allow for more noise than its size suggests.
    const wide ratio = scale / step, hidden = 1e-4 * REAL_EPSILON * MIN(run.state->decrease, second * ratio * ratio);
    const wide balanced = step * cbrt(ratio * (MAX(level, hidden) / MAX(second, 4 * level)));
    return MAX(MIN(balanced, scale / 16), least);
}

DEVICE_FN wide lbfgs_difference_step(Lbfgs run, whole i) {
    const LbfgsSettings *settings = run.settings;
    const LbfgsState *state = run.state;
    const wide size = fabs(LBFGS_ARRAY(real, state->differences.point)[i]), least = 4 * REAL_EPSILON * size + REAL_TINY;
    wide step;
    if (settings->step_kind != LBFGS_OWN_STEPS) {
        step = LBFGS_TABLE(settings->given_steps)[i] * (settings->step_kind == LBFGS_RELATIVE_STEPS ? MAX(size, 1) : 1);
    } else if (state->differences.kind == DIFFERENCES_FORWARD || !state->has_second_differences) {
        const wide scale = MAX(size, run.least_scales[i]), width = lbfgs_width(run, i);
        step = MIN(scale, width) * (state->differences.kind == DIFFERENCES_FORWARD ? FORWARD_STEP : CENTRAL_STEP);
    } else if (state->test.current || state->resume == LBFGS_PROBE_GRADIENT) {
        return lbfgs_last_step(run, i);  // The same bias as at x cancels in y.
    } else {
        step = lbfgs_balanced_step(run, i);
    }
    return MAX(step, least);
}

DEVICE_FN void lbfgs_place_samples(Lbfgs run) {
    LbfgsState *state = run.state;
    const DifferencesSettings *settings = &run.settings->differences;
    // Probes read only the free variables' slopes, unless one becomes the first step, off a saddle.
    const bool free_only = state->resume == LBFGS_NEGATIVE_PROBE_GRADIENT ||
                           (state->resume == LBFGS_PROBE_GRADIENT && state->iterations > 0);
    EACH(i, run.size) {
        if (free_only && run.weights[i] == 0) differences_skip(run.team, settings, &state->differences, i);
        else differences_place(run.team, settings, &state->differences, run.box, i, lbfgs_difference_step(run, i));
    }
    const whole kind = state->differences.kind;
    if (kind != DIFFERENCES_CORRECTED) state->has_second_differences = kind == DIFFERENCES_CENTRAL;
    state->phase = LBFGS_DIFFERENTIATE;
}

// Whether central differences found the cost to be constant in every variable that is free to move.
DEVICE_FN bool lbfgs_nothing_varies(Lbfgs run) {
    LBFGS_SUM(varying, i,
              !lbfgs_is_active(run, i, run.x[i], run.g[i]) && (run.g[i] != 0 || lbfgs_second_difference(run, i) != 0)
                  ? 1
                  : 0);
    return varying == 0;
}

// Takes central differences again for the variables whose steps proved far off, and then goes on with the test.
DEVICE_FN void lbfgs_refine(Lbfgs run) {
    LbfgsState *state = run.state;
    const DifferencesSettings *settings = &run.settings->differences;
    bool moved = false;
    lbfgs_update_leverage(run);
    differences_start(&state->differences, DIFFERENCES_CENTRAL, run.settings->x, state->cost, run.settings->g);
    if (run.settings->step_kind == LBFGS_OWN_STEPS && state->test.rounds++ < 4) {
        const wide slack = state->noise.random ? 3 : 12;  // Empirical. The error grows slowly either side.
        EACH(i, run.size) {
            const wide step = lbfgs_last_step(run, i), balanced = lbfgs_balanced_step(run, i);
            if (lbfgs_width(run, i) == 0 || (balanced < slack * step && step < slack * balanced)) continue;
            const real scale = (real)(16 * MIN(balanced, LBFGS_UNSEEN_SCALE / 16.0));
            if (balanced > step) run.least_scales[i] = MAX(run.least_scales[i], scale);
            differences_place(run.team, settings, &state->differences, run.box, i, balanced);
            moved = true;
        }
    }
    state->resume = LBFGS_REFINE;
    state->phase = state->test.has_noise_estimate ? LBFGS_PROBE : LBFGS_SAMPLE_NOISE;
    if (team_any(run.team, moved)) {
        state->phase = LBFGS_DIFFERENTIATE;
    } else if (lbfgs_nothing_varies(run)) {  // Then it is enough to repeat x.
        state->noise.sampled = 0;
        state->noise.sample = LBFGS_SAMPLES;
    }
}

// Numbers in [0.5, 1) with no pattern that a cost is likely to share.
DEVICE_FN wide lbfgs_irregular(whole i) { return 0.5 + (wide)((i + 1) * 40503 % 65536) / 131072; }

// Asks for the next sample of the noise. They lie on a line that starts a little way off, so that a kink at x
// isn't taken for noise.
DEVICE_FN void lbfgs_sample_noise(Lbfgs run) {
    const LbfgsNoise *noise = &run.state->noise;
    GLOBAL real *point = lbfgs_s(run, -1);
    const wide position = noise->sample < LBFGS_SAMPLES ? (wide)(8 + noise->sample) : 0;
    EACH(i, run.size) {
        const wide above = vector_room(run.box, i, run.x[i], 1), below = vector_room(run.box, i, run.x[i], -1);
        wide spacing = run.settings->gradient ? lbfgs_span(run, i, lbfgs_reach(run.state) / 8, 2)
                                              : lbfgs_last_step(run, i) / 8;
        spacing = CLAMP(spacing * noise->spacing, lbfgs_span(run, i, 0, 2), lbfgs_span(run, i, 2e-3, 2));
        spacing *= lbfgs_irregular(i);
        spacing = above >= below ? MIN(spacing, above / 16) : -MIN(spacing, below / 16);
        const bool blocked = lbfgs_is_active(run, i, run.x[i], run.g[i]);
        point[i] = blocked ? run.x[i] : vector_inside(run.box, i, run.x[i] + position * spacing);
    }
    lbfgs_ask_trial(run, LBFGS_NOISE_SAMPLED);
}

// Three standard deviations of the noise, from fourth differences (More and Wild 2011).
DEVICE_FN wide lbfgs_sampled_noise(const wide *f) {
    wide sum = 0;
    for (int k = 0; k + 4 < LBFGS_SAMPLES; k++) {
        sum += fabs(f[k] - 4 * f[k + 1] + 6 * f[k + 2] - 4 * f[k + 3] + f[k + 4]);
    }
    return isfinite(sum) ? 0.45 * sum / (LBFGS_SAMPLES - 4) : 0;  // The mean of each term is 6.7 deviations.
}

// Takes in a line of samples. Returns whether another is needed, at a new spacing.
DEVICE_FN bool lbfgs_respace(Lbfgs run) {
    LbfgsNoise *noise = &run.state->noise;
    whole ties = 0;
    for (int k = 1; k < LBFGS_SAMPLES; k++) ties += noise->samples[k] == noise->samples[k - 1];
    const wide sampled = lbfgs_sampled_noise(noise->samples);
    if (noise->spacing < 1) {
        if (ties <= 1 && sampled < noise->sampled / 100) noise->sampled = sampled;
        return false;
    }
    noise->sampled = sampled;
    if (ties > 3 && noise->spacing < 1e5) {
        noise->spacing *= 100;  // A cost that was rounded on the way moves in stairs, and the line must cross some.
        return true;
    }
    // A line too long for the cost's features looks noisy. Real noise stays on a shorter one.
    const bool loud = sampled > 100 * lbfgs_rounding(noise, fabs(run.state->cost));
    if (!loud || noise->spacing > 1 || noise->random || run.state->test.idle > 1) return false;
    noise->spacing = 0.02;
    return true;
}

DEVICE_FN void lbfgs_take_noise_sample(Lbfgs run) {
    LbfgsState *state = run.state;
    LbfgsNoise *noise = &state->noise;
    noise->samples[noise->sample++] = lbfgs_answer(run) - state->cost;
    state->phase = LBFGS_SAMPLE_NOISE;
    if (noise->sample == LBFGS_SAMPLES && lbfgs_respace(run)) noise->sample = 0;
    if (noise->sample <= LBFGS_SAMPLES) return;
    const wide repeat = fabs(noise->samples[LBFGS_SAMPLES]);
    // Sums in parallel may differ from call to call, but only by rounding.
    if (repeat > 1000 * lbfgs_rounding(noise, fabs(state->cost))) noise->random = true;
    noise->measured = isfinite(repeat) ? MAX(repeat, noise->sampled) : noise->sampled;
    noise->measured_at = fabs(state->cost);
    state->test.has_noise_estimate = true;
    lbfgs_update_noise(run);
    state->test.rounds = 0;
    state->phase = run.settings->gradient ? LBFGS_PROBE : LBFGS_REFINE;
    if (noise->random && !state->tight) lbfgs_end(run, NOISY);
}

#endif
