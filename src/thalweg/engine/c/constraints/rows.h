// Constraints as rows, lower <= value(x) <= upper, and the verdict on a point. Everything in this folder works on
// points as user code sees them, and but for filter.h and handler.h each function is run by one lane. Its empirical
// numbers were tuned on CEC2006.
//
// The user's own check rounds unlike ours, so each row has a bound on its rounding error. A point is safe when it is
// that far inside each inequality, and that near each equality. One that is feasible but not safe is repaired if it
// can be, and otherwise passes as it is, which lets through x <= y on integers or on a bound.
#ifndef THALWEG_CONSTRAINTS_ROWS_H
#define THALWEG_CONSTRAINTS_ROWS_H

#include "../differences/stencil.h"
#include "../linalg/dense.h"

#define AIM_ROUNDINGS 3  // How far inside an inequality a step aims.
// Empirical: how many roundings of its own terms an equality may be missed by, where its variables are near zero.
#define NEAR_ZERO_ROUNDINGS ((wide)(sizeof(real) == 8 ? 1e4f : 30))

typedef enum {
    ROW_INEQUALITY,
    ROW_EQUALITY,
    ROW_PREDICATE,
} RowKind;

// The linear rows come first, then those that the user's functions answer, then the tangent planes of hidden.h.
typedef struct {
    whole size;
    whole linear;
    whole nonlinear;
    whole planes;
    whole integers;  // Whether any variable that isn't fixed is one.
    whole exact;     // Whether ASK_JACOBIAN may be asked. Then there is one slot for repairs.
    wide rounding;   // Relative to the size of a row's terms.
    // Tables by variable.
    offset lower;    // real
    offset upper;    // real
    offset spans;    // wide: the width of the box, or of its logarithm; 0 for a fixed variable
    offset small;    // wide: a variable nearer zero than this is resolved as if it were this large
    offset log;      // whole
    offset integer;  // whole
    // Tables by row.
    offset matrix;      // wide[linear][size]
    offset kinds;       // whole
    offset row_lower;   // wide
    offset row_upper;   // wide
    offset tolerances;  // wide, for equalities
} Rows;

// The rows at one point.
typedef struct {
    GLOBAL wide *values;
    GLOBAL wide *roundings;
    GLOBAL wide *jacobian;  // The normals of the rows after the linear ones.
} Reading;

// What is known of a point besides its values.
typedef enum {
    JACOBIAN_FAR,   // It was measured elsewhere, so it says little of the rows' terms.
    JACOBIAN_NEAR,  // A nonlinear equality may be excused by its rounding or its tolerance.
    POINT_SETTLED,  // And Newton's method has converged, so the point is where it was meant to be.
} Evidence;

typedef struct {
    wide violation;  // The sum of the excesses, with 1 for each false predicate.
    wide remainder;  // Of the excesses that pass by their rounding, though they are large beside their rows' terms.
    bool unsafe;     // Whether a step might mend some row.
    bool blocked;    // Whether some row gives no hint of the way: it is false, or not finite.
    bool excused;    // Whether some equality passed by a rounding that comes of an untrusted Jacobian.
} Grade;

DEVICE_FN whole rows_count(const Rows *r) { return r->linear + r->nonlinear + r->planes; }

DEVICE_FN bool variable_is_continuous(Team team, const Rows *r, whole j) {
    return TABLE(wide, r->spans)[j] > 0 && !TABLE(whole, r->integer)[j];
}

// The change of variable j that counts as crossing the box.
DEVICE_FN wide variable_unit(Team team, const Rows *r, whole j, wide x) {
    return TABLE(wide, r->spans)[j] * (TABLE(whole, r->log)[j] ? x : 1);
}

// The size that its rounding is relative to.
DEVICE_FN wide variable_size(Team team, const Rows *r, whole j, wide x) {
    return MAX(fabs(x), TABLE(wide, r->small)[j]);
}

// The size that small steps in it are relative to: 0 unless it is continuous.
DEVICE_FN wide variable_scale(Team team, const Rows *r, whole j, wide x) {
    if (!variable_is_continuous(team, r, j)) return 0;
    const wide scale = MIN(variable_size(team, r, j, x), variable_unit(team, r, j, x));
    return MAX(scale, 64 * ROOT_EPSILON * fabs(x));
}

DEVICE_FN real variable_clamp(Team team, const Rows *r, whole j, wide x) {
    return (real)CLAMP(x, (wide)TABLE(real, r->lower)[j], (wide)TABLE(real, r->upper)[j]) + 0;
}

DEVICE_FN void point_copy(GLOBAL real *to, GLOBAL const real *from, whole n) {
    for (whole j = 0; j < n; j++) to[j] = from[j];
}

// The largest difference of a continuous variable, relative to its scale.
DEVICE_FN wide point_distance(Team team, const Rows *r, GLOBAL const real *x, GLOBAL const real *y) {
    wide distance = 0;
    for (whole j = 0; j < r->size; j++) {
        if (x[j] == y[j]) continue;
        const wide scale = variable_scale(team, r, j, x[j]);
        distance = MAX(distance, scale > 0 ? fabs((wide)x[j] - y[j]) / scale : 1);
    }
    return distance;
}

DEVICE_FN GLOBAL const wide *row_normal(Team team, const Rows *r, GLOBAL const wide *jacobian, whole i) {
    return i < r->linear ? TABLE(wide, r->matrix) + i * r->size : jacobian + (i - r->linear) * r->size;
}

DEVICE_FN bool row_is_equality(Team team, const Rows *r, whole i) { return TABLE(whole, r->kinds)[i] == ROW_EQUALITY; }

DEVICE_FN wide row_excess(Team team, const Rows *r, whole i, wide value) {
    const wide low = TABLE(wide, r->row_lower)[i], high = TABLE(wide, r->row_upper)[i];
    return value < low ? low - value : value > high ? value - high : 0;
}

// Fill in the values of the linear rows, and every rounding.
OUTLINED_FN void rows_measure(Team team, const Rows *r, Reading at, GLOBAL const real *x, whole count) {
    for (whole i = 0; i < count; i++) {
        GLOBAL const wide *normal = row_normal(team, r, at.jacobian, i);
        wide value = 0, size = 0;
        for (whole j = 0; j < r->size; j++) {
            value += normal[j] * x[j];
            size += fabs(normal[j]) * variable_size(team, r, j, x[j]);
        }
        if (i < r->linear) at.values[i] = value;
        else size = MAX(size, fabs(at.values[i]));
        at.roundings[i] = size < INFINITY ? r->rounding * size : 0;
    }
}

// How far an equality may be missed. Its tolerance was set by values elsewhere, and the terms here may be far smaller.
DEVICE_FN wide row_tolerance(Team team, const Rows *r, Reading at, whole i) {
    return MIN(TABLE(wide, r->tolerances)[i], ROOT_EPSILON * at.roundings[i] / r->rounding);
}

// The size of a row's terms. Unlike its rounding, this vanishes with the variables.
DEVICE_FN wide row_terms(Team team, const Rows *r, Reading at, GLOBAL const real *x, whole i) {
    GLOBAL const wide *normal = row_normal(team, r, at.jacobian, i);
    wide terms = 0;
    for (whole j = 0; j < r->size; j++) terms += fabs(normal[j] * x[j]);
    return terms;
}

// How near a repair brings an equality. Its rounding alone would let x y = 1e-20 pass at zero.
DEVICE_FN wide row_aim(const Rows *r, wide rounding, wide terms) {
    return MIN(rounding, NEAR_ZERO_ROUNDINGS * r->rounding * terms);
}

// Whether a linear row has the same value in any order of summing, fused or not.
DEVICE_FN bool row_is_exact(GLOBAL const wide *normal, GLOBAL const real *x, whole n) {
    whole terms = 0;
    wide size = 0;
    bool products_exact = true, dyadic = true;
    for (whole j = 0; j < n; j++) {
        const wide term = normal[j] * x[j];
        terms += term != 0;
        size += fabs(term);
        products_exact &= fma(normal[j], (wide)x[j], -term) == 0;
        dyadic &= rint(64 * term) == 64 * term;
    }
    return terms <= 1 || (products_exact && (terms == 2 || (dyadic && 64 * size * WIDE_EPSILON < 1)));
}

// The verdict on the first `count` rows.
OUTLINED_FN Grade rows_grade(Team team, const Rows *r, Reading at, GLOBAL const real *x, whole count, whole evidence) {
    Grade grade = {0, 0, false, false, false};
    for (whole i = 0; i < count; i++) {
        const whole kind = TABLE(whole, r->kinds)[i];
        const wide value = at.values[i], rounding = at.roundings[i], excess = row_excess(team, r, i, value);
        const wide room = MIN(value - TABLE(wide, r->row_lower)[i], TABLE(wide, r->row_upper)[i] - value);
        if (isnan(value) || excess == INFINITY || (kind == ROW_PREDICATE && value != 1)) {
            grade.violation += kind == ROW_PREDICATE ? 1 : INFINITY;
            grade.blocked = true;
        } else if (kind == ROW_EQUALITY) {
            const wide terms = evidence == POINT_SETTLED ? INFINITY : row_terms(team, r, at, x, i);
            const wide tolerance = row_tolerance(team, r, at, i);
            const bool known = i < r->linear || evidence != JACOBIAN_FAR;
            if (excess <= (known ? rounding : MIN(rounding, tolerance))) {
                grade.excused |= !known && excess > 0;
                grade.unsafe |= excess > row_aim(r, rounding, terms);
                if (excess > ROOT_EPSILON * terms) grade.remainder += excess;
                continue;
            }
            grade.unsafe = true;
            if (!known || excess > MIN(tolerance, ROOT_EPSILON * terms)) grade.violation += excess;
        } else if (kind == ROW_INEQUALITY && (excess > 0 || room < rounding)) {
            const bool linear = i < r->linear;
            if (excess == 0 && linear && row_is_exact(row_normal(team, r, at.jacobian, i), x, r->size)) continue;
            grade.unsafe = true;
            grade.violation += excess > 0 || !linear ? excess : rounding - room;
        }
    }
    return grade;
}

// Takes the answer to ASK_JACOBIAN. Returns whether it is whole; if not, differences must fill in the rest.
OUTLINED_FN bool jacobian_take_exact(Team team, const Rows *r, Reading at, GLOBAL const real *answers) {
    bool is_whole = true;
    for (whole i = 0; i < r->nonlinear; i++) {
        const bool predicate = TABLE(whole, r->kinds)[r->linear + i] == ROW_PREDICATE;
        for (whole j = 0, k = i * r->size; j < r->size; j++, k++) {
            at.jacobian[k] = predicate || TABLE(wide, r->spans)[j] == 0 ? 0 : answers[r->nonlinear + k];
            is_whole &= isfinite(at.jacobian[k]) != 0;
        }
    }
    return is_whole;
}

// The points for forward differences of the rows: one for each variable that isn't fixed. Returns how many.
DEVICE_FN whole jacobian_propose(Team team, const Rows *r, GLOBAL const real *x, GLOBAL real *points) {
    whole count = 0;
    for (whole j = 0; j < r->size; j++) {
        if (TABLE(wide, r->spans)[j] == 0) continue;
        GLOBAL real *point = points + count++ * r->size;
        const wide step = TABLE(whole, r->integer)[j] ? 1 : ROOT_EPSILON * variable_scale(team, r, j, x[j]);
        point_copy(point, x, r->size);
        const wide lower = TABLE(real, r->lower)[j], upper = TABLE(real, r->upper)[j];
        point[j] = stencil_sample(DIFFERENCES_INWARD, 0, x[j], step, lower, upper) + 0;  // Never -0.
    }
    return count;
}

OUTLINED_FN void jacobian_take(Team team, const Rows *r, Reading at, GLOBAL const real *x, GLOBAL const real *points,
                               GLOBAL const real *answers) {
    for (whole j = 0, k = 0; j < r->size; j++) {
        if (TABLE(wide, r->spans)[j] == 0) continue;
        const wide step = (wide)points[k * r->size + j] - x[j];
        for (whole i = 0; i < r->nonlinear; i++) {
            if (r->exact && isfinite(at.jacobian[i * r->size + j])) continue;
            const wide slope = stencil_slope(step, answers[k * r->nonlinear + i] - at.values[r->linear + i], 0);
            const bool known = isfinite(slope) && TABLE(whole, r->kinds)[r->linear + i] != ROW_PREDICATE;
            at.jacobian[i * r->size + j] = known ? slope : 0;
        }
        k++;
    }
}

#endif
