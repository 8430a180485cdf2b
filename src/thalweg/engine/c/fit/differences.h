// Answers ASK_GRAM on the host for residuals that Python computes: from their forward differences, or a given Jacobian.
//
// A step is sqrt(eps) of its variable (Dennis and Schnabel 1983, section 5.4). One that rounding hides is lengthened,
// and one that gives no finite residuals is reversed. The points come in rounds, so that workers can share them.
#ifndef THALWEG_FIT_DIFFERENCES_H
#define THALWEG_FIT_DIFFERENCES_H

#include "../core/ledger.h"
#include "../linalg/dense.h"
#include "../local/lm/state.h"

#define COLUMNS_RETRIES 4  // For one variable. In float64 they lengthen a step by up to 1e20.
#define COLUMNS_BLOCK 128  // Rows of [J T, r], which is never whole in memory.
#define COLUMNS_UNAFFORDABLE (-1)

typedef struct {
    wide lower;
    wide upper;
    wide step;    // 0 for a variable that is held.
    wide end;     // Where the step leads.
    wide change;  // The largest of a residual: NaN while there is none, and infinite to try no further.
    whole is_due;
} Column;

typedef struct {
    whole size;
    whole count;  // Of residuals.
    whole is_given;
    wide epsilon;  // The precision of the residuals.
    // Addresses.
    whole columns;  // Column[size]
    whole points;   // real[2 + size][size]: the one that is wanted, the centre, and those of this round.
    whole table;    // wide[2 + size][count]: the residuals at the first two, and the slopes along each variable.
    whole scratch;  // wide[1 + size][COLUMNS_BLOCK + 1 + size]
    whole has_centre;
    whole most_calls;
    whole calls;
    whole round;
    whole waiting;  // Points of this round that have no answer yet,
    whole taken;    // and those that have.
} Columns;

static Column *columns_at(const Columns *d, whole j) { return (Column *)d->columns + j; }
static real *columns_point(const Columns *d, whole row) { return (real *)d->points + row * d->size; }
static wide *columns_row(const Columns *d, whole row) { return (wide *)d->table + row * d->count; }

// Eight partial sums, which the compiler can keep in vectors.
static wide long_dot(const wide *a, const wide *b, whole count) {
    wide parts[8] = {0}, sum = 0;
    whole i = 0;
    for (; i + 8 <= count; i += 8) {
        for (int k = 0; k < 8; k++) parts[k] += a[i + k] * b[i + k];
    }
    for (int k = 0; k < 8; k++) sum += parts[k];
    return sum + wide_dot(a + i, b + i, count - i);
}

// Writes all the values of a request but the cost.
static void columns_gram(const Columns *d, const real *inputs, real *values) {
    const whole n = d->size, entries = lm_packed(0, n + 1);
    wide *A = (wide *)d->scratch, *G = A + (n + 1) * COLUMNS_BLOCK;
    for (whole k = 0; k < entries; k++) G[k] = 0;
    for (whole first = 0; first < d->count; first += COLUMNS_BLOCK) {
        const whole rows = MIN(d->count - first, COLUMNS_BLOCK);
        for (whole j = 0; j <= n; j++) {
            wide *column = A + j * COLUMNS_BLOCK;
            for (whole k = 0; k < rows; k++) column[k] = j < n ? 0 : columns_row(d, 1)[first + k];
            for (whole i = 0; i <= j && j < n; i++) {
                const wide t = inputs[n + lm_packed(i, j)];
                if (t != 0) wide_add(column, t, columns_row(d, 2 + i) + first, rows);
            }
            for (whole i = 0; i <= j; i++) G[lm_packed(i, j)] += long_dot(A + i * COLUMNS_BLOCK, column, rows);
        }
    }
    for (whole k = 0; k < entries; k++) values[1 + k] = (real)G[k];
}

static wide columns_step_at_zero(const Columns *d, const Column *c) {
    return sqrt(d->epsilon) * MIN(c->upper - c->lower, 1);
}

// Lists the points whose steps have changed. Returns how many, or COLUMNS_UNAFFORDABLE.
static whole columns_open_round(Columns *d) {
    const real *x = columns_point(d, 1);
    d->waiting = d->taken = 0;
    for (whole j = 0; j < d->size; j++) {
        Column *c = columns_at(d, j);
        const wide end = (real)CLAMP(x[j] + c->step, MAX(c->lower, -REAL_MAX), MIN(c->upper, REAL_MAX));
        c->is_due = end != c->end && end != x[j];
        c->end = end;
        if (!c->is_due) continue;
        real *point = columns_point(d, 2 + d->waiting++);
        for (whole i = 0; i < d->size; i++) point[i] = i == j ? (real)end : x[i];
    }
    if (d->calls + d->waiting <= d->most_calls) return d->waiting;
    d->waiting = 0;
    return COLUMNS_UNAFFORDABLE;
}

// Opens the first round, about the centre. A variable whose row of T is zero is held.
static whole columns_begin(Columns *d, const real *inputs) {
    const whole n = d->size;
    d->calls = d->round = 0;
    for (whole j = 0; j < n; j++) {
        Column *c = columns_at(d, j);
        const wide x = inputs[j];
        bool is_free = false;
        for (whole k = j; k < n; k++) is_free |= inputs[n + lm_packed(j, k)] != 0;
        wide step = sqrt(d->epsilon) * fabs(x);
        if (step < REAL_TINY) step = columns_step_at_zero(d, c);
        c->step = !is_free ? 0 : MIN(c->upper, REAL_MAX) - x < MIN(step, x - c->lower) ? -step : step;
        c->end = x;
        c->change = is_free ? NAN : INFINITY;
        for (whole i = 0; i < d->count; i++) columns_row(d, 2 + j)[i] = 0;
    }
    return columns_open_round(d);
}

static void columns_revise_steps(const Columns *d) {
    const real *x = columns_point(d, 1);
    // Residuals round as the terms that they are made of, and x dr/dx is about the size of a term.
    wide size = wide_largest(columns_row(d, 1), d->count);
    for (whole j = 0; j < d->size; j++) {
        const Column *c = columns_at(d, j);
        if (isfinite(c->change)) size = MAX(fabs(x[j] * c->change / (c->end - x[j])), size);
    }
    const wide root = sqrt(d->epsilon), fourth_root = sqrt(root), rounding = d->epsilon * size;
    for (whole j = 0; j < d->size; j++) {
        Column *c = columns_at(d, j);
        if (isnan(c->change) && d->round == 0) {
            c->step = -c->step;
        } else if (c->change <= rounding / fourth_root) {  // It has under a quarter of its digits. Give it a third.
            const wide longer = fabs(c->step) * MIN(rounding / c->change, 1) / cbrt(d->epsilon);
            c->step = copysign(MAX(longer, c->change == 0 ? columns_step_at_zero(d, c) : 0), c->step);
        } else if (x[j] == 0 && size > 0 && c->change > size * fourth_root && isfinite(c->change)) {
            c->step *= root * size / c->change;  // At 0 a variable has no size, so its step may be far too long.
        }
    }
}

// Takes the residuals at the next point of the round. Returns how many points then wait, or COLUMNS_UNAFFORDABLE.
static whole columns_take(Columns *d) {
    whole j = 0;
    while (!columns_at(d, j)->is_due) j++;
    Column *c = columns_at(d, j);
    wide *rises = columns_row(d, 0);
    wide_add(rises, -1, columns_row(d, 1), d->count);
    const wide change = isnan(long_dot(rises, rises, d->count)) ? INFINITY : wide_largest(rises, d->count);
    if (isfinite(change) || isnan(c->change)) {
        wide_set(columns_row(d, 2 + j), 1 / (c->end - columns_point(d, 1)[j]), rises, d->count);
        c->change = isfinite(change) ? change : NAN;
    } else {
        c->change = INFINITY;
    }
    c->is_due = false;
    d->calls++;
    d->taken++;
    if (--d->waiting > 0 || d->round == COLUMNS_RETRIES) return d->waiting;
    columns_revise_steps(d);
    d->round++;
    return columns_open_round(d);
}

// Works on a record's request, given the residuals at the wanted point if `is_answered`. Returns true when one of the
// request's points has its values. Otherwise another point is wanted, unless the ledger has been stopped.
static bool columns_serve(Columns *d, const Rules *rules, Ledger *ledger, bool is_answered) {
    const whole n = d->size;
    const bool is_gram = ledger->request.kind == ASK_GRAM;
    const Team team = {(char *)ledger, 0, 0};
    const real *inputs = ARRAY(real, ledger->request.points) + ledger->served * (is_gram ? lm_point_width(n) : n);
    real *values = ARRAY(real, ledger->request.values) + ledger->served * (is_gram ? lm_values_width(n) : 1);
    const bool is_differencing = d->waiting > 0;
    whole left = d->waiting;
    if (is_differencing && is_answered) {
        left = columns_take(d);
    } else if (is_answered) {
        for (whole j = 0; j < n; j++) columns_point(d, 1)[j] = inputs[j];
        wide_set(columns_row(d, 1), 1, columns_row(d, 0), d->count);
    } else if (!is_differencing) {
        bool is_known = d->has_centre && is_gram && !d->is_given;
        for (whole j = 0; j < n; j++) {
            is_known &= columns_point(d, 1)[j] == inputs[j];
            columns_point(d, 0)[j] = inputs[j];
        }
        d->round = 0;
        if (!is_known) return false;
    }
    if (!is_differencing) {
        d->has_centre = true;
        d->calls = 0;
        d->most_calls = rules->max_evaluations - ledger->evaluations;
        values[0] = (real)long_dot(columns_row(d, 1), columns_row(d, 1), d->count);
        if (is_gram && !d->is_given && isfinite(values[0])) left = columns_begin(d, inputs);
    }
    for (whole j = 0; j < n && left > 0; j++) columns_point(d, 0)[j] = columns_point(d, 2 + d->taken)[j];
    if (left > 0) return false;
    ledger->evaluations += left == COLUMNS_UNAFFORDABLE ? d->calls : MAX(d->calls - n, 0);
    if (left == COLUMNS_UNAFFORDABLE) ledger->status = OUT_OF_EVALUATIONS;
    else if (is_gram) columns_gram(d, inputs, values);
    return left == 0;
}

#endif
