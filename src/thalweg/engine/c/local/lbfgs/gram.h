// The L-BFGS direction for long vectors, in two passes over the history.
//
// The two loops need only dot products among the pairs and g (Chen, Wang and Zhou 2014). Those among the pairs
// are kept, so one pass brings them up to date and another sums the direction. Each pass goes block by block,
// and so reads everything else from the cache.
#ifndef THALWEG_LOCAL_LBFGS_GRAM_H
#define THALWEG_LOCAL_LBFGS_GRAM_H

#include "passes.h"

#define LBFGS_GRAM_PARTS (VECTOR_PARTS > 1 ? 4 : 1)

// s . y of the pairs in two slots, where s is not the newer.
DEVICE_FN GLOBAL wide *lbfgs_s_dot_y(Lbfgs run, whole s_slot, whole y_slot) {
    return LBFGS_ARRAY(wide, run.settings->gram) + s_slot * run.settings->capacity + y_slot;
}

DEVICE_FN GLOBAL wide *lbfgs_y_dot_y(Lbfgs run, whole a, whole b) {
    return lbfgs_s_dot_y(run, run.settings->capacity + MIN(a, b), MAX(a, b));
}

DEVICE_FN GLOBAL wide *lbfgs_products(Lbfgs run, whole block, whole age) {
    return LBFGS_ARRAY(wide, run.settings->products) + 4 * (block * run.settings->capacity + age);
}

// One block's part of the products of the pair of this age with g and with the y of the pair of age `fresh`.
DEVICE_FN void lbfgs_multiply_pair(Lbfgs run, whole age, whole fresh, whole first, whole count, GLOBAL wide *parts) {
    GLOBAL const real *s = lbfgs_s(run, age) + first, *y = lbfgs_y(run, age) + first;
    GLOBAL const real *g = run.g + first, *v = lbfgs_y(run, fresh) + first;
    wide sg[LBFGS_GRAM_PARTS] = {0}, yg[LBFGS_GRAM_PARTS] = {0}, sv[LBFGS_GRAM_PARTS] = {0}, yv[LBFGS_GRAM_PARTS] = {0};
#define LBFGS_ADD_TERMS(k, i) \
    (sg[k] += (wide)s[i] * g[i], yg[k] += (wide)y[i] * g[i], sv[k] += (wide)s[i] * v[i], yv[k] += (wide)y[i] * v[i])
    whole done = 0;
    for (; LBFGS_GRAM_PARTS > 1 && done + LBFGS_GRAM_PARTS <= count; done += LBFGS_GRAM_PARTS) {
        VECTOR_KEEP_LOOP
        for (int k = 0; k < LBFGS_GRAM_PARTS; k++) LBFGS_ADD_TERMS(k, done + k);
    }
    for (whole i = done + LANE; i < count; i += TEAM_SIZE) LBFGS_ADD_TERMS(0, i);
    wide sums[4] = {0};
    for (int k = 0; k < LBFGS_GRAM_PARTS; k++) {
        sums[0] += sg[k];
        sums[1] += yg[k];
        sums[2] += sv[k];
        sums[3] += yv[k];
    }
    for (int k = 0; k < 4; k++) {
        const wide sum = team_sum(run.team, sums[k]);
        if (LEADER) parts[k] = sum;
    }
}

DEVICE_FN void lbfgs_multiply_block(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    for (whole age = pass->age; age < run.state->pairs; age++) {
        lbfgs_multiply_pair(run, age, pass->age, first, count, lbfgs_products(run, block, age));
    }
}

DEVICE_FN void lbfgs_add_up_products(Lbfgs run, whole age, whole fresh) {
    const whole slot = lbfgs_slot(run, age), fresh_slot = lbfgs_slot(run, fresh);
    wide sums[4] = {0};
    for (whole block = 0; block < lbfgs_blocks(run); block++) {
        for (int k = 0; k < 4; k++) sums[k] += lbfgs_products(run, block, age)[k];
    }
    lbfgs_row(run, LBFGS_S_DOT_G)[slot] = sums[0];
    lbfgs_row(run, LBFGS_Y_DOT_G)[slot] = sums[1];
    *lbfgs_s_dot_y(run, slot, fresh_slot) = sums[2];
    *lbfgs_y_dot_y(run, slot, fresh_slot) = sums[3];
}

// The two loops on coefficients. The direction is -gamma g + sum(alpha y + beta s), in the rows of those names.
DEVICE_FN void lbfgs_coefficients(Lbfgs run, whole pairs, wide gamma) {
    GLOBAL wide *alpha = lbfgs_row(run, LBFGS_ALPHA), *beta = lbfgs_row(run, LBFGS_BETA);
    for (whole age = 0; age < pairs; age++) {
        const whole i = lbfgs_slot(run, age);
        wide along = lbfgs_row(run, LBFGS_S_DOT_G)[i];
        for (whole newer = 0; newer < age; newer++) {
            along -= alpha[lbfgs_slot(run, newer)] * *lbfgs_s_dot_y(run, i, lbfgs_slot(run, newer));
        }
        alpha[i] = along / *lbfgs_s_dot_y(run, i, i);
    }
    for (whole age = pairs - 1; age >= 0; age--) {
        const whole i = lbfgs_slot(run, age);
        wide along = gamma * lbfgs_row(run, LBFGS_Y_DOT_G)[i];
        for (whole other = 0; other < pairs; other++) {
            const whole j = lbfgs_slot(run, other);
            along -= gamma * alpha[j] * *lbfgs_y_dot_y(run, i, j);
            if (other > age) along -= beta[j] * *lbfgs_s_dot_y(run, j, i);
        }
        beta[i] = along / *lbfgs_s_dot_y(run, i, i) - alpha[i];
    }
}

DEVICE_FN void lbfgs_sum_block(const void *context, whole block) {
    LBFGS_OPEN_BLOCK;
    const whole pairs = run.state->pairs;
    const wide gamma = pass->factor;
    GLOBAL real *restrict d = run.d + first;
    EACH(i, count) d[i] = (real)-gamma * run.g[first + i];
    for (whole age = 0; age < pairs; age++) {
        GLOBAL const real *s = lbfgs_s(run, age) + first, *y = lbfgs_y(run, age) + first;
        const whole slot = lbfgs_slot(run, age);
        const real a = (real)(gamma * lbfgs_row(run, LBFGS_ALPHA)[slot]), b = (real)lbfgs_row(run, LBFGS_BETA)[slot];
        EACH(i, count) d[i] += a * y[i] + b * s[i];
    }
}

// d = -H g, for the identity metric with no active bound. Returns false if the squares are out of range.
DEVICE_FN bool lbfgs_two_passes(Lbfgs run) {
    const whole pairs = run.state->pairs, newest = run.state->newest;
    for (whole fresh = CLAMP(run.state->ungrammed, 1, pairs) - 1; fresh >= 0; fresh--) {
        LBFGS_PASS(lbfgs_multiply_block, fresh, 0);
        for (whole age = fresh; age < pairs && LEADER; age++) lbfgs_add_up_products(run, age, fresh);
    }
    run.state->ungrammed = 0;
    SYNC();
    const wide square = *lbfgs_y_dot_y(run, newest, newest), gamma = *lbfgs_s_dot_y(run, newest, newest) / square;
    if (!(square > REAL_TINY / REAL_EPSILON && square < REAL_MAX * REAL_EPSILON)) return false;
    if (LEADER) lbfgs_coefficients(run, pairs, gamma);
    SYNC();
    LBFGS_PASS(lbfgs_sum_block, 0, gamma);
    return true;
}

#endif
