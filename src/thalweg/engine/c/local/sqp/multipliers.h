// The Lagrange multipliers of the iterate, and what the rows' rounding costs.
//
// Differences in feasible directions leave out the cost's slope across each equality. That is measured here, by a
// step that stays within the equality's tolerance. One lane runs these.
#ifndef THALWEG_LOCAL_SQP_MULTIPLIERS_H
#define THALWEG_LOCAL_SQP_MULTIPLIERS_H

#include "reduced.h"
#include "sqp.h"

#define MULTIPLIER_LEAST_STEP 100  // In roundings of the row. A shorter step would leave under two digits.

// Puts in `points` the coordinates of a step to each side of every equality, and returns how many there are.
DEVICE_FN whole multipliers_propose(Team team, const Sqp *p, const Reduced *m, GLOBAL real *points) {
    whole count = 0;
    for (whole k = 0; k < m->state->rank && row_is_equality(team, p->r, m->rows[k]); k++) {
        const whole i = m->rows[k];
        const wide step = (row_tolerance(team, p->r, p->at, i) - row_excess(team, p->r, i, p->at.values[i])) / 2;
        for (int side = 0; side < 2; side++) {
            GLOBAL real *u = points + count++ * p->n;
            point_copy(u, m->u, p->n);
            if (step > MULTIPLIER_LEAST_STEP * p->at.roundings[i]) u[m->basics[k]] = (real)(side ? -step : step);
        }
    }
    return count;
}

// Completes the gradient with the costs of those points. Returns whether every equality's slope was measured.
DEVICE_FN bool multipliers_take(Team team, const Sqp *p, const Reduced *m, GLOBAL const real *points, whole count) {
    GLOBAL const real *costs = ARRAY(real, p->s->costs);
    bool complete = true;
    for (whole k = 0; k < count / 2; k++) {
        // A side that is forbidden gives way to the iterate.
        const whole a = 2 * k, b = a + 1, j = m->basics[k];
        const bool has_a = isfinite(costs[a]), has_b = isfinite(costs[b]);
        GLOBAL const real *from = has_b ? p->points + b * p->n : p->x, *to = has_a ? p->points + a * p->n : p->x;
        GLOBAL const wide *normal = row_normal(team, p->r, p->at.jacobian, m->rows[k]);
        for (whole l = 0; l < p->n; l++) m->work[l] = (wide)to[l] - from[l];
        const wide rise = (has_a ? costs[a] : p->state->cost) - (has_b ? costs[b] : p->state->cost);
        const wide missing = (rise - wide_dot(p->gradient, m->work, p->n)) / wide_dot(normal, m->work, p->n);
        if (points[a * p->n + j] != 0 && isfinite(missing)) wide_add(p->gradient, missing, normal, p->n);
        else complete = false;
    }
    return complete;
}

// The multipliers are those of the projection of a short step down the gradient. Returns what the cost could gain
// from the rows' rounding alone.
DEVICE_FN wide multipliers_fit(Team team, const Sqp *p) {
    wide steepest = 0;
    for (whole j = 0; j < p->n; j++) steepest += fabs(p->gradient[j]) * p->scales[j];
    const wide times = sqrt(ROOT_EPSILON) / steepest;
    Quadratic q;
    if (!sqp_project_gradient(team, p, &q, times < INFINITY ? times : 0)) q.held = 0;
    wide_set(q.multipliers, 1 / times, q.multipliers, q.held);
    return sqp_take_multipliers(team, p, &q);
}

#endif
