// The perturbations of iterated local search (Lourenco, Martin and Stuetzle 2003). Each fills `count` trials with
// altered copies of a restart's answer. The constants are empirical.
#ifndef THALWEG_GLOBAL_PERTURBATION_H
#define THALWEG_GLOBAL_PERTURBATION_H

#include "minima.h"

#define MOST_PERTURBED 4                      // Coordinates.
#define PERTURB_SCATTERED_SHARE ((real)0.25f)  // Of perturbations, whose coordinates are not neighbours.
#define PERTURB_BOUND_SHARE ((real)0.5f)       // Of perturbations, that take one on a bound if there is any.
#define PERTURB_UNIFORM_SHARE ((real)0.3f)     // Of values.
#define PERTURB_WARPED_SHARE ((real)0.25f)
#define FIRST_HOP ((wide)0.1f)   // In widths of the box.
#define HOP_GROWTH ((wide)1.3f)  // After a hop that leads back to the answer.
#define HOP_DECAY ((wide)0.8f)   // After any other.

// Anywhere, in any decade, or within a factor of e of a coordinate that has the same bounds, which may be j itself.
DEVICE_FN real perturbation_draw(Team team, const SearchSettings *s, Stream stream, bits32 index, whole j) {
    GLOBAL const real *low = TABLE(real, s->space.low), *high = TABLE(real, s->space.high);
    const real kind = random_unit(stream, 4 * index), unit = random_unit(stream, 4 * index + 1);
    const real anywhere = MIN(low[j] + unit * (high[j] - low[j]), high[j]);
    if (kind < PERTURB_UNIFORM_SHARE) return anywhere;
    if (kind < PERTURB_UNIFORM_SHARE + PERTURB_WARPED_SHARE) {
        return space_unwarp(team, &s->space, 1 + random_below(stream, 4 * index + 2, SPACE_WARPS), j, anywhere);
    }
    whole like = random_below(stream, 4 * index + 2, (bits32)s->space.free);
    while (low[like] != low[j] || high[like] != high[j]) like = (like + 1) % s->space.free;
    const real u = ARRAY(real, s->answer)[like] * exp(2 * unit - 1);
    return u > low[j] && u < high[j] ? u : anywhere;
}

// The first coordinate from j on, in a circle, that is on a bound, as one of a term that has gone astray often is.
DEVICE_FN whole perturbation_seek_bound(Team team, const SearchSettings *s, whole j) {
    for (whole k = 0; k < s->space.free; k++, j = (j + 1) % s->space.free) {
        const real u = ARRAY(real, s->answer)[j];
        if (u <= TABLE(real, s->space.low)[j] || u >= TABLE(real, s->space.high)[j]) break;
    }
    return j;
}

// A few coordinates are drawn again, the same in every trial. A model that is a sum of terms has minima at which all
// terms but one are right, and a fresh point loses those that are. People list a term's variables together, and give
// like variables like bounds.
DEVICE_FN void perturb_by_redrawing(Team team, const SearchSettings *s, const SearchState *state, whole count) {
    const whole n = s->space.free;
    const Stream mask = random_stream(state->key, DRAW_MASK), place = random_stream(state->key, DRAW_PLACE);
    whole surely = random_below(mask, 0, (bits32)n);
    if (random_unit(mask, 1) < PERTURB_BOUND_SHARE) surely = perturbation_seek_bound(team, s, surely);
    const whole length = MIN(1 + (whole)random_below(mask, 2, MOST_PERTURBED), n - 1);
    const whole first = surely - (whole)random_below(mask, 3, (bits32)length);
    const bool is_scattered = random_unit(mask, 4) < PERTURB_SCATTERED_SHARE;
    EACH(j, n) {
        const bool is_drawn = is_scattered
                                  ? j == surely || (whole)random_below(mask, (bits32)(6 + j), (bits32)n) < length
                                  : j >= first && j < first + length;
        for (whole m = 0; m < count; m++) {
            TRIAL(m)[j] =
                is_drawn ? perturbation_draw(team, s, place, (bits32)(m * n + j), j) : ARRAY(real, s->answer)[j];
        }
    }
}

DEVICE_FN real perturbation_step(Team team, const SearchSettings *s, whole j, real step) {
    return CLAMP(ARRAY(real, s->answer)[j] + step, TABLE(real, s->space.low)[j], TABLE(real, s->space.high)[j]);
}

// Basin hopping (Wales and Doye 1997): a step in any direction, of a length that leaves the basin about half the time.
DEVICE_FN void perturb_by_hops(Team team, const SearchSettings *s, SearchState *state, whole count) {
    const whole n = s->space.free;
    const Stream place = random_stream(state->key, DRAW_PLACE);
    if (state->hop == 0) state->hop = FIRST_HOP;
    EACH(m, count) {
        wide squares = REAL_EPSILON;
        for (whole j = 0; j < n; j++) {
            TRIAL(m)[j] = random_bell(place, (bits32)(m * n + j));
            squares += TRIAL(m)[j] * TRIAL(m)[j];
        }
        const real scale = (real)(state->hop / sqrt(squares));
        for (whole j = 0; j < n; j++)
            TRIAL(m)[j] = perturbation_step(team, s, j, TRIAL(m)[j] * scale * TABLE(real, s->space.width)[j]);
    }
}

DEVICE_FN void hops_adapt(SearchState *state, bool is_back) {
    state->hop = MIN(state->hop * (is_back ? HOP_GROWTH : HOP_DECAY), 1);
}

// The step from one known minimum to a lower one, as in differential evolution. Where minima repeat, at any spacing
// and along any axes, that leads from the answer to another.
DEVICE_FN void perturb_by_differences(Team team, const SearchSettings *s, const SearchState *state, whole count) {
    const Stream place = random_stream(state->key, DRAW_PLACE);
    for (whole m = 0; m < count; m++) {
        const whole from = 1 + (whole)random_below(place, (bits32)(2 * m), (bits32)(state->minima - 1));
        const whole to = random_below(place, (bits32)(2 * m + 1), (bits32)from);
        EACH(j, s->space.free) TRIAL(m)[j] = perturbation_step(team, s, j, MINIMUM(to)[j] - MINIMUM(from)[j]);
    }
}

#endif
