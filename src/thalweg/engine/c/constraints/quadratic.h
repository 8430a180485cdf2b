// The step nearest to a given one that keeps to the box and to the linearised rows: the dual active-set method of
// Goldfarb and Idnani (1983).
//
// A step d has the length of z, where d = unit * (L^-T z) and L is a Cholesky factor, or else the identity. We depart
// from the paper in keeping an orthonormal basis of the active normals alone, so that few of them mean little work.
#ifndef THALWEG_CONSTRAINTS_QUADRATIC_H
#define THALWEG_CONSTRAINTS_QUADRATIC_H

#include "rows.h"

// Where limits leave no room for their margins, one may be missed by this much.
#define WAIVED_ROUNDINGS ((wide)(4 * AIM_ROUNDINGS))
#define MOST_BOUND_UPDATES 16
#define REDUNDANT_SINE ((wide)0.03f)  // Empirical: the most that differences tilt a normal out of the span of others.

// Each array has a leading axis over the slots of repair.h. A limit is a variable's bounds, or after those a row's.
typedef struct {
    whole rank;       // The most limits that can be active.
    offset limits;    // wide[3][size + rows]
    offset marks;     // whole[size + rows]
    offset vectors;   // wide[10][size]
    offset active;    // whole[size]
    offset basis;     // wide[rank][size]
    offset triangle;  // wide[rank][rank]
} QuadraticSettings;

typedef enum {
    LIMIT_FREE = 0,  // 1 and -1 are active at the low and at the high end.
    LIMIT_WAIVED = 2,
    LIMIT_REDUNDANT = 3,  // Until the step changes.
} LimitMark;

typedef struct {
    whole n;
    whole rank;
    whole count;  // Of limits.
    whole first;  // The first that is heeded: 0, or n to leave out the box.
    whole held;   // Of active ones.
    GLOBAL const wide *jacobian;
    GLOBAL const wide *factor;
    bool curved;  // Whether there is a factor.
    // The problem. A unit of 0 keeps a variable at its start.
    GLOBAL wide *low, *high, *roundings, *unit, *start;
    // The answer: the step, and the multiplier of each active limit.
    GLOBAL wide *step, *multipliers;
    GLOBAL whole *active, *marks;
    // The normals of the active limits are triangle^T basis.
    GLOBAL wide *basis, *triangle, *normal, *column, *dual, *spare;
    GLOBAL wide *reduced;  // [2][n]: the units and the start of quadratic_solve_primal_dual
} Quadratic;

// One without a factor, on the first `rows` rows.
DEVICE_FN Quadratic quadratic_open(Team team, const Rows *r, const QuadraticSettings *s, whole slot,
                                   GLOBAL const wide *jacobian, whole rows) {
    const whole n = r->size, room = n + rows_count(r);
    Quadratic q;
    q.n = n;
    q.rank = s->rank;
    q.count = n + rows;
    q.first = q.held = 0;
    q.jacobian = q.factor = jacobian;
    q.curved = false;
    q.low = ARRAY(wide, s->limits) + slot * 3 * room;
    q.high = q.low + room;
    q.roundings = q.high + room;
    q.unit = ARRAY(wide, s->vectors) + slot * 10 * n;
    q.start = q.unit + n;
    q.step = q.start + n;
    q.multipliers = q.step + n;
    q.normal = q.multipliers + n;
    q.column = q.normal + n;
    q.dual = q.column + n;
    q.spare = q.dual + n;
    q.reduced = q.spare + n;
    q.marks = ARRAY(whole, s->marks) + slot * room;
    q.active = ARRAY(whole, s->active) + slot * n;
    q.basis = ARRAY(wide, s->basis) + slot * s->rank * n;
    q.triangle = ARRAY(wide, s->triangle) + slot * s->rank * s->rank;
    return q;
}

// Limit steps from x to the box, and start from no step.
DEVICE_FN void quadratic_set_box(Team team, const Rows *r, const Quadratic *q, GLOBAL const real *x) {
    for (whole j = 0; j < q->n; j++) {
        q->low[j] = (wide)TABLE(real, r->lower)[j] - x[j];
        q->high[j] = (wide)TABLE(real, r->upper)[j] - x[j];
        q->roundings[j] = r->rounding * variable_size(team, r, j, x[j]);
        q->start[j] = 0;
    }
}

// Limit steps to the rows. A step must make up `reach` times what a row lacks: 0 keeps each row from getting worse,
// and more than 1 goes on inside. Linear rows can always be mended at once, so for them only 0 is less than 1.
OUTLINED_FN void quadratic_set_rows(Team team, const Rows *r, const Quadratic *q, Reading at, wide reach) {
    for (whole i = 0; i < q->count - q->n; i++) {
        const wide value = at.values[i], width = TABLE(wide, r->row_upper)[i] - TABLE(wide, r->row_lower)[i];
        const wide margin = MIN(AIM_ROUNDINGS * at.roundings[i], width / 2);
        const wide share = i < r->linear && reach > 0 ? MAX(reach, 1) : reach;
        wide low = TABLE(wide, r->row_lower)[i] - value + margin, high = TABLE(wide, r->row_upper)[i] - value - margin;
        if (low > 0) low = MIN(low * share, (low + high) / 2);
        else if (high < 0) high = MAX(high * share, (low + high) / 2);
        if (reach == 0 && width == 0) low = high = 0;
        const bool known = isfinite(value) && TABLE(whole, r->kinds)[i] != ROW_PREDICATE;
        q->low[q->n + i] = known ? low : -INFINITY;
        q->high[q->n + i] = known ? high : INFINITY;
        q->roundings[q->n + i] = at.roundings[i];
    }
}

// Add `times` z, in the coordinates where lengths are plain, to a step. This spoils z.
OUTLINED_FN void quadratic_advance(const Quadratic *q, GLOBAL wide *step, wide times, GLOBAL wide *z) {
    if (q->curved) solve_lower_transposed(q->factor, z, q->n);
    for (whole j = 0; j < q->n; j++) step[j] += times * q->unit[j] * z[j];
}

DEVICE_FN wide quadratic_value(Team team, const Rows *r, const Quadratic *q, whole i) {
    return i < q->n ? q->step[i] : wide_dot(row_normal(team, r, q->jacobian, i - q->n), q->step, q->n);
}

// How far the step falls short of one end of limit i.
DEVICE_FN wide quadratic_shortfall(Team team, const Rows *r, const Quadratic *q, whole i, whole side) {
    const wide value = quadratic_value(team, r, q, i);
    return side > 0 ? q->low[i] - value : value - q->high[i];
}

// Put limit i's normal, times the units, in `normal`, and return its length.
DEVICE_FN wide quadratic_load(Team team, const Rows *r, const Quadratic *q, whole i, whole side) {
    GLOBAL const wide *row = row_normal(team, r, q->jacobian, MAX(i - q->n, 0));
    for (whole j = 0; j < q->n; j++) q->normal[j] = (wide)side * q->unit[j] * (i < q->n ? (wide)(i == j) : row[j]);
    return sqrt(wide_dot(q->normal, q->normal, q->n));
}

// Step 1: the limit that is broken by the longest distance, or -1. `blur` is the rounding of the step, in units.
DEVICE_FN whole quadratic_choose(Team team, const Rows *r, const Quadratic *q, wide blur) {
    whole chosen = -1;
    wide farthest = 0;
    for (whole i = q->first; i < q->count; i++) {
        if (q->marks[i] == 1 || q->marks[i] == -1 || q->marks[i] == LIMIT_REDUNDANT) continue;
        if (i < q->n && q->unit[i] == 0) continue;
        const wide value = quadratic_value(team, r, q, i), excess = MAX(q->low[i] - value, value - q->high[i]);
        if (!(excess > q->roundings[i] * (q->marks[i] == LIMIT_WAIVED ? WAIVED_ROUNDINGS : (wide)0.25f))) continue;
        const wide distance = excess / (i < q->n ? q->unit[i] : quadratic_load(team, r, q, i, 1));
        if (distance <= MAX(farthest, blur)) continue;
        farthest = distance;
        chosen = i;
    }
    return chosen;
}

// Let go of active limit k, and restore the triangle by Givens rotations.
DEVICE_FN void quadratic_release(Quadratic *q, whole k) {
    const whole n = q->n, rank = q->rank;
    q->marks[q->active[k]] = LIMIT_FREE;
    q->held--;
    for (whole m = k; m < q->held; m++) {
        q->active[m] = q->active[m + 1];
        q->multipliers[m] = q->multipliers[m + 1];
        for (whole i = 0; i <= m + 1; i++) q->triangle[i * rank + m] = q->triangle[i * rank + m + 1];
    }
    for (whole m = k; m < q->held; m++) {
        GLOBAL wide *upper = q->triangle + m * rank, *lower = upper + rank;
        const wide length = hypot(upper[m], lower[m]), c = upper[m] / length, s = lower[m] / length;
        wide_rotate(upper + m, lower + m, c, s, q->held - m);
        wide_rotate(q->basis + m * n, q->basis + (m + 1) * n, c, s, n);
    }
}

// Step 2(a, b): how the multipliers fall as a new limit's rises. Returns the one that reaches 0 first, or -1.
DEVICE_FN whole quadratic_find_blocker(const Quadratic *q, wide least) {
    whole first = -1;
    wide_set(q->dual, 1, q->column, q->held);
    solve_upper(q->triangle, q->rank, q->dual, q->held);
    for (whole k = q->held - 1; k >= 0; k--) {
        if (!(q->dual[k] * fabs(q->triangle[k * q->rank + k]) > least)) continue;
        if (first < 0 || q->multipliers[k] * q->dual[first] < q->multipliers[first] * q->dual[k]) first = k;
    }
    return first;
}

// The error of limit i's value at the step, if it is an equality whose normal comes from differences. Inequalities
// may meet in a cusp, where a slope far below this error still bars the way.
DEVICE_FN wide quadratic_noise(Team team, const Rows *r, const Quadratic *q, whole i) {
    const whole row = i - q->n;
    if (row < r->linear || !row_is_equality(team, r, row)) return 0;
    GLOBAL const wide *normal = row_normal(team, r, q->jacobian, row);
    wide roundings = (wide)0.5f;
    for (whole j = 0; j < q->n; j++) {
        const wide scale = variable_scale(team, r, j, q->roundings[j] / r->rounding);
        if (normal[j] != 0 && scale > 0) roundings += fabs(q->step[j]) / (ROOT_EPSILON * scale);
    }
    return roundings * q->roundings[i];
}

// Likewise for limit i less the sum of active ones that is nearest to it, whose weights are in `dual`. A limit that
// the others imply seems independent by that much, and to hold it would bar a direction that is free.
OUTLINED_FN wide quadratic_joint_noise(Team team, const Rows *r, const Quadratic *q, whole i) {
    wide noise = quadratic_noise(team, r, q, i);
    for (whole k = 0; k < q->held; k++) noise += fabs(q->dual[k]) * quadratic_noise(team, r, q, q->active[k]);
    return noise;
}

// Step 2: make limit i active. Returns false if it conflicts with the others by more than the margins that it aims for.
DEVICE_FN bool quadratic_hold(Team team, const Rows *r, Quadratic *q, whole i) {
    const whole n = q->n, side = quadratic_value(team, r, q, i) < q->low[i] ? 1 : -1;
    for (wide multiplier = 0;;) {
        quadratic_load(team, r, q, i, side);
        if (q->curved) solve_lower(q->factor, q->normal, n);
        const wide norm = sqrt(wide_dot(q->normal, q->normal, n));
        const wide least = norm * (wide)(sizeof(wide) == 8 ? 1e-12f : 1e-5f);
        const wide length = orthogonalise(q->normal, q->basis, q->held, n, q->column);
        const wide shortfall = quadratic_shortfall(team, r, q, i, side);
        const bool independent = length > least && q->held < q->rank;
        const whole blocker = quadratic_find_blocker(q, least);
        const bool may_repeat = !r->exact && r->nonlinear && multiplier == 0 && length < REDUNDANT_SINE * norm;
        if (may_repeat && shortfall < quadratic_joint_noise(team, r, q, i)) {
            q->marks[i] = LIMIT_REDUNDANT;
            return true;
        }
        if (!independent && blocker < 0) {
            q->marks[i] = LIMIT_WAIVED;
            return shortfall <= WAIVED_ROUNDINGS * q->roundings[i];
        }
        const wide full = independent ? MAX(shortfall, 0) / length / length : INFINITY;
        const wide partial = blocker >= 0 ? MAX(q->multipliers[blocker], 0) / q->dual[blocker] : INFINITY;
        const wide t = MIN(full, partial);
        if (!(t < INFINITY)) return false;
        wide_add(q->multipliers, -t, q->dual, q->held);
        multiplier += t;
        if (full <= partial) wide_set(q->basis + q->held * n, 1 / length, q->normal, n);
        if (independent) quadratic_advance(q, q->step, t, q->normal);
        if (full > partial) {
            quadratic_release(q, blocker);
            continue;
        }
        q->column[q->held] = length;
        for (whole k = 0; k <= q->held; k++) q->triangle[k * q->rank + q->held] = q->column[k];
        q->multipliers[q->held] = multiplier;
        q->active[q->held++] = i;
        q->marks[i] = side;
        return true;
    }
}

// A long start leaves its rounding in the step, so meet the active limits once more.
DEVICE_FN void quadratic_refine(Team team, const Rows *r, const Quadratic *q) {
    for (whole j = 0; j < q->n; j++) q->normal[j] = 0;
    for (whole k = 0; k < q->held; k++) {
        q->dual[k] = quadratic_shortfall(team, r, q, q->active[k], q->marks[q->active[k]]);
    }
    solve_upper_transposed(q->triangle, q->rank, q->dual, q->held);
    for (whole k = 0; k < q->held; k++) wide_add(q->normal, q->dual[k], q->basis + k * q->n, q->n);
    quadratic_advance(q, q->step, 1, q->normal);
    for (whole k = 0; k < q->held; k++) {
        const whole j = q->active[k];
        if (j < q->n) q->step[j] = q->marks[j] > 0 ? q->low[j] : q->high[j];
    }
}

OUTLINED_FN bool quadratic_solve_dual(Team team, const Rows *r, Quadratic *q) {
    q->held = 0;
    for (whole i = 0; i < q->count; i++) q->marks[i] = LIMIT_FREE;
    wide_set(q->step, 1, q->start, q->n);
    wide longest = 0;
    for (whole turn = 0; turn < 20 + 4 * q->count;) {
        for (whole j = 0; j < q->n; j++) {
            if (!isfinite(q->step[j])) return false;
            if (q->unit[j] > 0) longest = MAX(longest, fabs(q->step[j]) / q->unit[j]);
        }
        const whole i = quadratic_choose(team, r, q, 16 * WIDE_EPSILON * longest);
        if (i < 0) {
            quadratic_refine(team, r, q);
            return true;
        }
        if (!quadratic_hold(team, r, q, i)) return false;
        if (q->marks[i] == LIMIT_REDUNDANT) continue;
        for (whole k = 0; k < q->count; k++) {
            if (q->marks[k] == LIMIT_REDUNDANT) q->marks[k] = LIMIT_FREE;
        }
        turn++;
    }
    return false;
}

// Make active each bound that the multipliers of `rows` would take a variable beyond, and free each variable that
// they would bring in. Returns whether any changed.
DEVICE_FN bool quadratic_update_bounds(Team team, const Rows *r, const Quadratic *q, const Quadratic *rows) {
    for (whole j = 0; j < q->n; j++) q->normal[j] = 0;
    for (whole k = 0; k < rows->held; k++) {
        const whole i = q->active[k];
        wide_add(q->normal, q->multipliers[k] * (wide)q->marks[i], row_normal(team, r, q->jacobian, i - q->n), q->n);
    }
    bool changed = false;
    for (whole j = 0; j < q->n; j++) {
        const bool is_active = rows->unit[j] == 0;
        const wide wanted = is_active ? q->start[j] + q->unit[j] * (q->unit[j] * q->normal[j]) : q->step[j];
        const wide allowed = CLAMP(wanted, q->low[j], q->high[j]);
        if (q->unit[j] == 0 || fabs(allowed - q->step[j]) <= q->roundings[j] / 4) continue;
        rows->unit[j] = allowed == wanted ? q->unit[j] : 0;
        rows->start[j] = allowed == wanted ? q->start[j] : allowed;
        changed = true;
    }
    return changed;
}

// The primal-dual active-set method (Hintermueller, Ito and Kunisch 2002) for the box, around the method above for the
// rows. It takes up any number of bounds at once, where each would else cost n^2 steps, but it may not settle.
DEVICE_FN bool quadratic_solve_primal_dual(Team team, const Rows *r, Quadratic *q) {
    Quadratic rows = *q;
    rows.first = q->n;
    rows.unit = q->reduced;
    rows.start = q->reduced + q->n;
    wide_set(rows.unit, 1, q->unit, q->n);
    wide_set(rows.start, 1, q->start, q->n);
    for (int turn = 0; turn < MOST_BOUND_UPDATES && quadratic_solve_dual(team, r, &rows); turn++) {
        q->held = rows.held;
        if (!quadratic_update_bounds(team, r, q, &rows)) return true;
    }
    return false;
}

// Returns whether there is such a step. Without a factor, active bounds may be left out of `active`.
OUTLINED_FN bool quadratic_solve(Team team, const Rows *r, Quadratic *q) {
    const bool few_rows = !q->curved && q->n >= 12 + 2 * (q->count - q->n);  // Empirical.
    return (few_rows && quadratic_solve_primal_dual(team, r, q)) || quadratic_solve_dual(team, r, q);
}

// Variable j after a step from x, exactly on a bound where the step was meant to end there.
DEVICE_FN real variable_moved(Team team, const Rows *r, whole j, wide x, wide step) {
    const real lower = TABLE(real, r->lower)[j], upper = TABLE(real, r->upper)[j];
    return step <= lower - x ? lower : step >= upper - x ? upper : variable_clamp(team, r, j, x + step);
}

#endif
