// Coordinates in which the feasible set near the iterate is a box, as in the generalised reduced gradient method
// (Abadie and Carpentier 1969). Each row that is near its limit gives its value as a coordinate, in place of one
// *basic* variable, which is then solved for. So a method for bounds can test a minimum on curved constraints.
//
// One lane runs these. A row's coordinate is the change of its value from the iterate.
#ifndef THALWEG_LOCAL_SQP_REDUCED_H
#define THALWEG_LOCAL_SQP_REDUCED_H

#include "state.h"

// Empirical.
#define REDUCED_NEAR ((wide)0.01f)  // A row's distance from its limit, relative to the variables' scales.
#define REDUCED_MOST_STEPS 24       // In solving for the basic variables, or for their multipliers.

// Each matrix has room for [size][size].
typedef struct {
    offset state;     // ReducedState
    offset places;    // whole[2][size]: the basic variables, and their rows
    offset box;       // real[4][size]: the coordinates, their lower and upper bounds, and their least scales
    offset vectors;   // wide[4][size]
    offset readings;  // wide[3][rows]: values, roundings, and distances from the limits
    offset inverse;   // A matrix: the inverse of those rows' Jacobian in the basic variables.
    offset spare;     // A matrix: that inverse times the whole Jacobian; later, Broyden's update of the inverse.
} ReducedSettings;

typedef struct {
    whole rank;     // How many variables are basic.
    whole curved;   // Whether any of their rows is nonlinear.
    whole blocked;  // Whether any point has proved infeasible.
    // The points that are being restored.
    whole point;
    whole steps;
    wide miss;    // The largest of the rows' at the last step, in roundings.
    wide margin;  // Inside an inequality, in roundings.
} ReducedState;

typedef struct {
    GLOBAL ReducedState *state;
    GLOBAL whole *basics, *rows;
    GLOBAL real *u, *lower, *upper, *least_scales;
    GLOBAL wide *inverse, *spare, *misses, *last_misses, *step, *work, *distances;
    Reading at;  // At the point that is being restored, with the iterate's Jacobian.
} Reduced;

OUTLINED_FN Reduced reduced_open(Team team, const ReducedSettings *s, const Sqp *p) {
    Reduced m;
    m.state = ARRAY(ReducedState, s->state);
    m.basics = ARRAY(whole, s->places);
    m.rows = m.basics + p->n;
    m.u = ARRAY(real, s->box);
    m.lower = m.u + p->n;
    m.upper = m.lower + p->n;
    m.least_scales = m.upper + p->n;
    m.inverse = ARRAY(wide, s->inverse);
    m.spare = ARRAY(wide, s->spare);
    m.misses = ARRAY(wide, s->vectors);
    m.last_misses = m.misses + p->n;
    m.step = m.last_misses + p->n;
    m.work = m.step + p->n;
    m.at.values = ARRAY(wide, s->readings);
    m.at.roundings = m.at.values + rows_count(p->r);
    m.distances = m.at.roundings + rows_count(p->r);
    m.at.jacobian = p->at.jacobian;
    return m;
}

// The change of a row across the variables' scales.
DEVICE_FN wide reduced_row_scale(Team team, const Sqp *p, whole i) {
    GLOBAL const wide *normal = row_normal(team, p->r, p->at.jacobian, i);
    wide scale = 0;
    for (whole j = 0; j < p->n; j++) scale += fabs(normal[j]) * p->scales[j];
    return scale;
}

// How far a row's value may go towards one of its limits. Within a few margins of that, it is on it.
DEVICE_FN wide reduced_row_room(Team team, const Sqp *p, whole i, offset limits) {
    const wide room = fabs(TABLE(wide, limits)[i] - p->at.values[i]), margin = AIM_ROUNDINGS * p->at.roundings[i];
    return row_is_equality(team, p->r, i) || room < 4 * margin ? 0 : room - margin;
}

// The variable that a row can best be solved for, or -1. `rest` is what the rows before it leave of its normal.
DEVICE_FN whole reduced_choose_pivot(Team team, const Sqp *p, const Reduced *m, whole i, GLOBAL const wide *rest) {
    const wide scale = reduced_row_scale(team, p, i), distance = m->distances[i];
    whole pivot = -1;
    wide largest = 0;
    for (whole j = 0; j < p->n; j++) {
        const wide room = MIN((wide)p->x[j] - m->lower[j], (wide)m->upper[j] - p->x[j]), slope = fabs(rest[j]);
        if (m->lower[j] == m->upper[j] || !(slope * p->scales[j] > 16 * ROOT_EPSILON * scale)) continue;
        // An inequality is of no use as a coordinate where a bound would stop its variable sooner.
        if (!row_is_equality(team, p->r, i) && slope * room <= MAX(distance, ROOT_EPSILON) * scale) continue;
        const wide weight = slope * CLAMP(100 * room, ROOT_EPSILON * p->scales[j], p->scales[j]);
        if (weight > largest) pivot = j;
        largest = MAX(weight, largest);
    }
    return pivot;
}

// Make row i a coordinate, unless it depends on those that are: a step of Gauss-Jordan elimination.
DEVICE_FN void reduced_add_row(Team team, const Sqp *p, const Reduced *m, whole i) {
    const whole n = p->n, rank = m->state->rank;
    GLOBAL const wide *normal = row_normal(team, p->r, p->at.jacobian, i);
    GLOBAL wide *rest = m->spare + rank * n, *inverse = m->inverse + rank * n;
    wide_set(rest, 1, normal, n);
    for (whole k = 0; k < n; k++) inverse[k] = k == rank;
    for (whole k = 0; k < rank; k++) {
        wide_add(rest, -normal[m->basics[k]], m->spare + k * n, n);
        wide_add(inverse, -normal[m->basics[k]], m->inverse + k * n, rank);
    }
    const whole j = reduced_choose_pivot(team, p, m, i, rest);
    if (j < 0) return;
    wide_set(inverse, 1 / rest[j], inverse, rank + 1);
    wide_set(rest, 1 / rest[j], rest, n);
    for (whole k = 0; k < rank; k++) {
        wide_add(m->inverse + k * n, -m->spare[k * n + j], inverse, rank + 1);
        wide_add(m->spare + k * n, -m->spare[k * n + j], rest, n);
    }
    m->basics[rank] = j;
    m->rows[rank] = i;
    m->lower[j] = m->upper[j] = 0;  // So that it isn't chosen again.
    m->state->curved |= i >= p->r->linear;
    m->state->rank++;
}

// Sets up the coordinates at the iterate. Equalities come first, then the rows that hold the cost up, then the nearest.
OUTLINED_FN void reduced_choose(Team team, const Sqp *p, const Reduced *m) {
    const Rows *r = p->r;
    const whole rows = r->linear + r->nonlinear;
    m->state->rank = m->state->curved = m->state->blocked = 0;
    for (whole j = 0; j < p->n; j++) {
        m->u[j] = p->x[j];
        m->lower[j] = TABLE(real, r->lower)[j];
        m->upper[j] = TABLE(real, r->upper)[j];
        m->least_scales[j] = (real)p->scales[j];
    }
    for (whole i = 0; i < rows; i++) {
        const wide room = MIN(reduced_row_room(team, p, i, r->row_lower), reduced_row_room(team, p, i, r->row_upper));
        const wide distance = room / reduced_row_scale(team, p, i);
        const bool holds = p->multipliers[i] != 0 && distance < REDUCED_NEAR;
        m->distances[i] = row_is_equality(team, r, i) ? -2 : holds ? -1 : distance < REDUCED_NEAR ? distance : INFINITY;
    }
    while (m->state->rank < p->n) {
        whole nearest = 0;
        for (whole i = 1; i < rows; i++) nearest = m->distances[i] < m->distances[nearest] ? i : nearest;
        if (m->distances[nearest] == INFINITY) break;
        reduced_add_row(team, p, m, nearest);
        m->distances[nearest] = INFINITY;
    }
    for (whole k = 0; k < m->state->rank; k++) {
        const whole i = m->rows[k], j = m->basics[k];
        m->u[j] = 0;
        m->lower[j] = (real)-reduced_row_room(team, p, i, r->row_lower);
        m->upper[j] = (real)reduced_row_room(team, p, i, r->row_upper);
        // The change that moves no basic variable by more than its scale.
        wide steepest = 0;
        for (whole l = 0; l < m->state->rank; l++) {
            steepest = MAX(fabs(m->inverse[l * p->n + k]) / p->scales[m->basics[l]], steepest);
        }
        m->least_scales[j] = (real)(1 / steepest);
    }
}

// Move the basic variables to make up `misses`, by this estimate of the inverse.
DEVICE_FN void reduced_correct(Team team, const Sqp *p, const Reduced *m, GLOBAL const wide *inverse, GLOBAL real *x) {
    for (whole k = 0; k < m->state->rank; k++) {
        const whole j = m->basics[k];
        const wide step = wide_dot(inverse + k * p->n, m->misses, m->state->rank);
        const real moved = variable_clamp(team, p->r, j, x[j] + step);
        m->step[k] = (wide)moved - x[j];
        x[j] = moved;
    }
}

// Begin to restore the point whose coordinates are u: put in x what the linearised rows give.
DEVICE_FN void reduced_predict(Team team, const Sqp *p, const Reduced *m, GLOBAL const real *u, GLOBAL real *x) {
    GLOBAL ReducedState *state = m->state;
    point_copy(x, u, p->n);
    for (whole k = 0; k < state->rank; k++) x[m->basics[k]] = p->x[m->basics[k]];
    for (whole j = 0; j < p->n; j++) m->work[j] = (wide)x[j] - p->x[j];
    for (whole k = 0; k < state->rank; k++) {
        m->misses[k] = u[m->basics[k]] - wide_dot(row_normal(team, p->r, p->at.jacobian, m->rows[k]), m->work, p->n);
        if (state->curved) wide_set(m->spare + k * p->n, 1, m->inverse + k * p->n, state->rank);
    }
    reduced_correct(team, p, m, m->inverse, x);
    state->steps = 0;
    state->miss = INFINITY;
    state->margin = AIM_ROUNDINGS - 1;
}

// Sets `misses` to what each row lacks of its coordinate. Returns the largest, in roundings.
DEVICE_FN wide reduced_measure_misses(Team team, const Sqp *p, const Reduced *m, GLOBAL const real *u) {
    wide largest = 0;
    for (whole k = 0; k < m->state->rank; k++) {
        const whole i = m->rows[k];
        const wide low = TABLE(wide, p->r->row_lower)[i], high = TABLE(wide, p->r->row_upper)[i];
        const wide margin = MIN(m->state->margin * m->at.roundings[i], (high - low) / 2);
        const wide value = p->at.values[i] + u[m->basics[k]];
        m->last_misses[k] = m->misses[k];
        m->misses[k] = (low == high ? value : CLAMP(value, low + margin, high - margin)) - m->at.values[i];
        largest = isnan(m->misses[k]) ? INFINITY : MAX(fabs(m->misses[k]) / m->at.roundings[i], largest);
    }
    return largest;
}

// Broyden's (1965) second update of the inverse, with each row measured in its rounding.
DEVICE_FN void reduced_learn(const Sqp *p, const Reduced *m) {
    const whole rank = m->state->rank;
    GLOBAL wide *change = m->last_misses;
    wide_add(change, -1, m->misses, rank);
    for (whole k = 0; k < rank; k++) m->work[k] = change[k] / m->at.roundings[m->rows[k]] / m->at.roundings[m->rows[k]];
    const wide squares = wide_dot(m->work, change, rank);
    for (whole k = 0; k < rank && squares > 0 && squares < INFINITY; k++) {
        GLOBAL wide *row = m->spare + k * p->n;
        wide_add(row, (m->step[k] - wide_dot(row, change, rank)) / squares, m->work, rank);
    }
}

// Judge x, given the values of its nonlinear rows. Returns 0 if it is feasible and has the coordinates u, and
// infinity if no such point was found. Otherwise it takes a step, and returns NaN.
DEVICE_FN real reduced_restore(Team team, const Sqp *p, const Reduced *m, GLOBAL const real *u, GLOBAL real *x) {
    const Rows *r = p->r;
    GLOBAL ReducedState *state = m->state;
    const wide fine = (wide)(sizeof(real) == 8 ? 1e4f : 30);  // A miss that may be the function's own rounding.
    for (whole i = 0; i < r->nonlinear; i++) m->at.values[r->linear + i] = p->answers[i];
    rows_measure(team, r, m->at, x, r->linear + r->nonlinear);
    const wide miss = reduced_measure_misses(team, p, m, u);
    const bool has_settled = miss <= (wide)0.5f || (miss < fine && 2 * miss > state->miss);
    if (has_settled && rows_grade(team, r, m->at, x, r->linear + r->nonlinear, POINT_SETTLED).violation == 0) return 0;
    const bool diverges = miss >= fine && !(miss < state->miss);
    if (miss <= (wide)0.5f || diverges || ++state->steps > REDUCED_MOST_STEPS) {
        state->blocked = true;
        return INFINITY;
    }
    if (has_settled) state->margin *= 2;
    if (state->curved && state->steps > 1 && miss >= fine) reduced_learn(p, m);
    state->miss = miss;
    reduced_correct(team, p, m, state->curved ? m->spare : m->inverse, x);
    return NAN;
}

// Turn the cost's gradient at a point into that by the coordinates, given the nonlinear rows' Jacobian there.
// The rows' multipliers come from iterative refinement, and are NaN if that doesn't settle.
DEVICE_FN void reduced_gradient(Team team, const Sqp *p, const Reduced *m, GLOBAL const real *jacobian,
                                GLOBAL real *g) {
    const whole n = p->n, rank = m->state->rank, linear = p->r->linear;
    GLOBAL wide *rest = m->work, *multipliers = m->step, *changes = m->misses;
    wide first = 0, left = 0;
    for (whole j = 0; j < n; j++) rest[j] = p->scales[j] > 0 ? g[j] : 0;
    for (whole k = 0; k < rank; k++) multipliers[k] = 0;
    for (whole turn = 0; turn < REDUCED_MOST_STEPS; turn++) {
        left = 0;
        for (whole k = 0; k < rank; k++) left += fabs(rest[m->basics[k]]) * p->scales[m->basics[k]];
        first = turn ? first : left;
        if (left <= REAL_EPSILON * first) break;
        for (whole k = 0; k < rank; k++) changes[k] = 0;
        for (whole k = 0; k < rank; k++) wide_add(changes, rest[m->basics[k]], m->inverse + k * n, rank);
        wide_add(multipliers, 1, changes, rank);
        for (whole k = 0; k < rank; k++) {
            const whole i = m->rows[k];
            if (i < linear) wide_add(rest, -changes[k], TABLE(wide, p->r->matrix) + i * n, n);
            else for (whole j = 0; j < n; j++) rest[j] -= changes[k] * jacobian[(i - linear) * n + j];
        }
    }
    for (whole j = 0; j < n; j++) g[j] = (real)rest[j];
    for (whole k = 0; k < rank; k++) g[m->basics[k]] = (real)(left <= ROOT_EPSILON * first ? multipliers[k] : NAN);
}

#endif
