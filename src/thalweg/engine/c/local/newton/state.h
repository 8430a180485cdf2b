// The settings and state of Newton's method in a measured basis, and its requests for points.
#ifndef THALWEG_LOCAL_NEWTON_STATE_H
#define THALWEG_LOCAL_NEWTON_STATE_H

#include "../../linalg/vector.h"
#include "../local.h"

// Lengths are shares of each variable's scale, and changes in cost are multiples of its rounding error.
// Every number in this folder was tuned on the honesty benchmark.
#ifdef THALWEG_FLOAT32
#define NEWTON_FIRST_LENGTH 2e-2  // Of a stencil. Near the fourth root of epsilon, as second differences need.
#define NEWTON_SHORT_STEP 1e-2    // A Newton step that counts as none, where the cost vanishes.
#define NEWTON_NIL_STEP 1e-6      // One that counts as none, if its gain does too.
#define NEWTON_VANISHED 1e-11     // A cost that vanishes, as a share of its change across the variables' scales.
#define NEWTON_RESOLVED 300       // A second difference that is a good measurement.
#define NEWTON_SLIGHT 100         // A gain that leaves the measurements valid.
#define NEWTON_DECADES 6          // How closely a scan approaches zero or a bound, and how far it goes with none.
#else
#define NEWTON_FIRST_LENGTH 1e-4
#define NEWTON_SHORT_STEP 1e-5
#define NEWTON_NIL_STEP 1e-9
#define NEWTON_VANISHED 1e-20
#define NEWTON_RESOLVED 1e4
#define NEWTON_SLIGHT 1e5
#define NEWTON_DECADES 14
#endif
#define NEWTON_VISIBLE 32  // The least change that is surely not rounding.
#define NEWTON_AIM 30      // A new length aims at this multiple of NEWTON_RESOLVED.

typedef struct {
    whole size;
    whole span;           // The most variables that are tested. 0 turns the method off.
    whole gradient;       // Whether exact gradients may be asked for.
    whole moves;          // Without this, it only measures.
    whole constrained;    // Then a forbidden stencil is not tried again closer by.
    whole block;          // The most points in a request.
    offset points;        // real[block][size]
    offset derivatives;   // real[size], if gradient
    offset values;        // real[4 * span + 4]
    offset variables;     // whole[span]: the variable of each coordinate, set by the caller.
    offset shapes;        // whole[span]: each direction's NewtonShape
    offset curved;        // whole[span]: the directions that are NEWTON_CURVED
    offset basis;         // wide[span][span]: a direction in each row
    offset rows;          // wide[NEWTON_ROWS][span]
    offset undetermined;  // bits32[size]: set at the end, for each variable that a level direction moves.
} NewtonSettings;

// The rows of NewtonSettings.rows.
typedef enum {
    NEWTON_SLOPES,      // By direction.
    NEWTON_CURVATURES,  // By direction.
    NEWTON_COUPLINGS,   // Of the present direction with each curved one. It takes two rows.
    NEWTON_LINE = 4,    // By coordinate: the line through x on which points are placed.
    NEWTON_LOWEST,      // By coordinate: the lowest point seen.
    NEWTON_RELEASE,     // By coordinate: a small move off every bound.
    NEWTON_STEP,        // By coordinate: the last pass's Newton step.
    NEWTON_BEND,        // By coordinate: what a trial adds to that, for each square of its step.
    NEWTON_ACROSS,      // By coordinate: the move from a trial that is being tried.
    NEWTON_GRADIENT,    // By coordinate: the gradient at x, or the mean of those just to either side.
    NEWTON_ROWS,
} NewtonRow;

// What the cost does along a direction.
typedef enum {
    NEWTON_UNMEASURED,
    NEWTON_CURVED,   // A parabola that opens upwards.
    NEWTON_ON_BOUND,  // Its variable is on a bound, so it has one side only.
    NEWTON_FALLING,  // It slopes or curves down.
    NEWTON_LEVEL,    // It has no curvature that rounding doesn't hide.
    NEWTON_IGNORED,  // It is level as far as it can be followed.
    NEWTON_STAIR,    // It is level for only a short way.
    NEWTON_KINKED,   // It has a kink or a cliff.
    NEWTON_ROUGH,    // No stencil saw a parabola, as at the edge of where the cost is finite.
} NewtonShape;

typedef enum {
    NEWTON_MINIMUM = 1,  // Every direction was measured, and none leads down.
    NEWTON_LOWER,        // It has moved to a lower point, from which a descent should go on.
    NEWTON_UNPROVEN,     // The cost isn't smooth here, and nothing lower was found; or a tentative test gave up.
    NEWTON_STUCK,        // The measurements lead down but the steps don't, or x may be on a crease.
} NewtonOutcome;

typedef enum {
    NEWTON_BEGIN_PASS,
    NEWTON_TAKE_NOISE,
    NEWTON_TAKE_RELEASE,
    NEWTON_NEXT_DIRECTION,
    NEWTON_PLACE_STENCIL,
    NEWTON_TAKE_ENDS,
    NEWTON_TAKE_STENCIL,
    NEWTON_END_PASS,
    NEWTON_TAKE_STEP,  // This and the next three place points on the path of the line search.
    NEWTON_NEXT_BEND,
    NEWTON_TAKE_SIDES,
    NEWTON_TAKE_VERTEX,
    NEWTON_JUDGE_STEP,
    NEWTON_TAKE_CHORD,
    NEWTON_NEXT_SCAN,
    NEWTON_TAKE_RUNG,
    NEWTON_CONCLUDE,
} NewtonPhase;

// A stencil is the points that measure one direction. This is the search for one that is long enough to see through
// rounding, and short enough to see a parabola.
typedef struct {
    whole attempts;
    whole conjugations;
    whole shrunk;     // So it must not grow again.
    whole was_level;  // A variable alone had no effect at first.
    whole sharp;      // It has seen what may be a kink.
    whole unlimited;  // It may grow beyond the variables' scales.
    whole one_sided;
    whole is_forward;  // Its second end was inferred from the first and the gradient at x.
    wide ends[2];  // The slopes at its ends, from exact gradients.
} NewtonStencil;

// A walk along a level direction. See levels.h.
typedef struct {
    whole walks;  // Begun, of two sides from x, and then two from just off its bounds.
    wide sign;
    wide zero;   // The step at which the leading variable is 0, or else 0.
    wide end;    // The step at which the walk ends.
    wide first;  // The shortest step.
    wide zero_depth;
    wide end_depth;
    wide rung;
    wide level_rung;  // The last at which the cost was level.
    wide risen_rung;  // The first at which it was higher, or 0.
    whole bisections;
    wide onward_rung;  // After a rim, the walk goes on from here while the steps are short. Else 0.
    wide faint;  // The change at the last rung, while that may be only rounding. Else 0.
    wide doubted;      // A clear change, while points beside it are tried. Else 0.
    whole agreements;  // How many of those have borne it out.
    whole is_radial;
    whole rims;  // Sides on which the cost rose.
    wide nearest_rim;  // The shortest step to a higher cost that is finite.
    wide longest_level;  // The longest step before a rim at which the cost was level.
} NewtonScan;

typedef struct {
    Request request;
    whole phase;
    whole outcome;
    whole count;  // Coordinates.
    wide cost;
    wide least_noise;
    wide noise;
    wide lowest;
    wide gap;  // What may be left to gain.
    whole moved;
    whole has_stepped;  // Since the last pass began.
    whole passes;
    whole doubts_gradient;
    whole rough;  // Whether any direction of this pass is rough or kinked.
    whole kinked;
    whole cursor;  // Through the coordinates twice: the second time for those on a bound.
    whole direction;
    whole curved_count;
    wide least_hold;    // The least slope of a variable that a bound holds firmly.
    wide cancellation;  // The largest factor by which making a direction conjugate lowered its curvature.
    whole rescans;
    whole undetermined;  // Variables.
    // The last rim that a walk along one variable found.
    whole rim_variable;
    wide rim;
    whole has_rim;
    // The points that are being evaluated.
    whole wanted;
    whole answered;
    wide step;
    NewtonStencil stencil;
    NewtonScan scan;
    // The line search.
    whole trials;
    wide trial_cost;
    wide earlier_lowest;   // Before this trial.
    whole bend_direction;  // The next.
    whole bracketed;  // Whether the stencils of every direction have the minimum between them.
    wide predicted;
    wide stride;  // The longest step along one direction that gains anything, in lengths of its stencil.
    wide range;  // The largest change in cost across the variables' scales, by the curvatures.
    wide longest;
    // See tentative.h.
    whole is_tentative;
    whole chords;  // Steps taken. The gradient of the last is in settings->derivatives, until the next answer.
    wide travel;   // Their length, in this pass.
} NewtonState;

// All that one call of newton_step works on.
typedef struct {
    Team team;
    const NewtonSettings *settings;
    NewtonState *state;
    VectorBox box;
    GLOBAL real *x;
    GLOBAL const real *least_scales;
} Newton;

#define NEWTON_ARRAY(type, at) ((GLOBAL type *)(run.team.record + run.settings->at))
#define NEWTON_MAX(result, a, term) VECTOR_MAX(result, run.team, a, run.state->count, term)
#define NEWTON_SUM(result, a, term) VECTOR_SUM(result, run.team, a, run.state->count, term)

DEVICE_FN GLOBAL wide *newton_row(Newton run, whole row) { return NEWTON_ARRAY(wide, rows) + row * run.settings->span; }
DEVICE_FN GLOBAL wide *newton_basis(Newton run, whole k) { return NEWTON_ARRAY(wide, basis) + k * run.settings->span; }
DEVICE_FN whole newton_variable(Newton run, whole a) { return NEWTON_ARRAY(whole, variables)[a]; }
DEVICE_FN whole newton_shape(Newton run, whole k) { return NEWTON_ARRAY(whole, shapes)[k]; }
DEVICE_FN wide newton_x(Newton run, whole a) { return run.x[newton_variable(run, a)]; }
DEVICE_FN wide newton_change(Newton run, whole point) { return NEWTON_ARRAY(real, values)[point] - run.state->cost; }

// Whether a point was seen that is lower than x by more than this many times the noise.
DEVICE_FN bool newton_saw_lower(const NewtonState *state, wide times) {
    return state->lowest < state->cost - times * state->noise;
}

DEVICE_FN bool newton_cost_vanishes(const NewtonState *state) {
    return fabs(state->cost) <= NEWTON_VANISHED * state->range;
}

DEVICE_FN bool newton_uses_gradient(Newton run) { return run.settings->gradient && !run.state->doubts_gradient; }

DEVICE_FN wide newton_room(Newton run, whole a, wide sign) {
    const whole i = newton_variable(run, a);
    return sign > 0 ? vector_upper(run.box, i) - run.x[i] : run.x[i] - vector_lower(run.box, i);
}

DEVICE_FN bool newton_is_inside(Newton run, whole a) {
    return MIN(newton_room(run, a, 1), newton_room(run, a, -1)) > 0;
}

DEVICE_FN wide newton_scale(Newton run, whole a) {
    const wide size = MAX(fabs(newton_x(run, a)), run.least_scales[newton_variable(run, a)]);
    return !run.box.bounded ? size : MIN(size, newton_room(run, a, 1) + newton_room(run, a, -1));
}

DEVICE_FN wide newton_first_length(Newton run, whole a) {
    return MAX(NEWTON_FIRST_LENGTH * newton_scale(run, a), 16 * REAL_EPSILON * fabs(newton_x(run, a)));
}

// The largest share of a variable's scale in a vector.
DEVICE_FN wide newton_length(Newton run, GLOBAL const wide *vector) {
    NEWTON_MAX(length, a, fabs(vector[a]) / newton_scale(run, a));
    return length;
}

DEVICE_FN wide newton_line_length(Newton run) { return newton_length(run, newton_row(run, NEWTON_LINE)); }

// How many times the line's vector fits between x and the box, on the side of `sign`.
DEVICE_FN wide newton_reach(Newton run, wide sign) {
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE);
    NEWTON_MAX(share, a, fabs(line[a]) / newton_room(run, a, sign * line[a]));
    return 1 / share;
}

DEVICE_FN void newton_stretch(Newton run, wide factor) {
    SYNC();
    EACH(a, run.state->count) newton_row(run, NEWTON_LINE)[a] *= factor;
}

// The Newton step along a direction, in lengths of its stencil. With no upward curvature it is just downhill.
DEVICE_FN wide newton_stride(Newton run, whole k) {
    const wide slope = newton_row(run, NEWTON_SLOPES)[k], curvature = newton_row(run, NEWTON_CURVATURES)[k];
    const whole shape = newton_shape(run, k);
    if (shape == NEWTON_CURVED) return -slope / curvature;
    if (shape == NEWTON_ON_BOUND && curvature > 0) return MAX(-slope / curvature, 0);
    if (shape == NEWTON_ON_BOUND) return slope + curvature / 2 < 0 ? 4 : 0;
    return shape != NEWTON_FALLING ? 0 : slope > 0 ? -4 : 4;
}

// Couplings are first measured by forward differences. A direction that is measured again is a soft one, beside
// which their error would count.
DEVICE_FN whole newton_points_per_coupling(const NewtonState *state) { return state->stencil.conjugations > 0 ? 4 : 2; }

// Point q of a stencil is x + t * line, for t = 1, -1, 1/2 and -1/2; or, on one side, 1 and 1/2. The rest are the first
// two, moved along each curved direction. Every other request is for multiples of state->step.
DEVICE_FN void newton_place(Newton run, whole q, GLOBAL real *point) {
    const NewtonState *state = run.state;
    GLOBAL const wide *line = newton_row(run, NEWTON_LINE), *across = line;
    wide t = (q % 2 ? -state->step : state->step) * (q / 2 == 1 ? (wide)0.5f : 1), u = 0;
    if (state->phase == NEWTON_TAKE_ENDS || state->phase == NEWTON_TAKE_STENCIL) {
        if (state->stencil.one_sided && q % 2) t = (wide)0.5f;
        if (q >= 4) {
            const whole each = newton_points_per_coupling(state);
            across = newton_basis(run, NEWTON_ARRAY(whole, curved)[(q - 4) / each]);
            u = (q - 4) % each < 2 ? 1 : -1;
        }
    }
    if (state->phase == NEWTON_TAKE_RUNG && state->scan.walks > 2) {
        across = newton_row(run, NEWTON_RELEASE);
        u = 1;
    }
    const bool is_trial = state->phase >= NEWTON_TAKE_STEP && state->phase <= NEWTON_TAKE_VERTEX;
    if (is_trial && q > 0) {
        t = state->step;
        across = newton_row(run, NEWTON_ACROSS);
        u = q == 1 ? 1 : -1;
    }
    EACH(i, run.settings->size) point[i] = run.x[i];
    SYNC();
    EACH(a, state->count) {
        const whole i = newton_variable(run, a);
        const wide move = t * (line[a] + (is_trial ? t * newton_row(run, NEWTON_BEND)[a] : 0)) + u * across[a];
        // A variable that rounding leaves just short of its bound is put on it.
        const bool arrives =
            run.box.bounded && move != 0 && fabs(move) >= newton_room(run, a, move) * (1 - 4 * REAL_EPSILON);
        point[i] = vector_inside(run.box, i, arrives ? move * INFINITY : run.x[i] + move);
    }
}

// Evaluates points [first, end), and then goes to phase `next`.
DEVICE_FN void newton_ask(Newton run, whole first, whole end, wide step, whole next) {
    run.state->answered = first;
    run.state->wanted = end;
    run.state->step = step;
    run.state->phase = next;
}

DEVICE_FN void newton_send(Newton run) {
    NewtonState *state = run.state;
    const NewtonSettings *settings = run.settings;
    const whole phase = state->phase;
    const bool wants_slopes = phase == NEWTON_TAKE_ENDS || phase == NEWTON_TAKE_RELEASE || phase == NEWTON_TAKE_CHORD ||
                              (phase == NEWTON_TAKE_NOISE && state->answered < 2);
    const bool gradient = newton_uses_gradient(run) && wants_slopes;
    const whole count = gradient ? 1 : MIN(state->wanted - state->answered, settings->block);
    for (whole row = 0; row < count; row++) {
        newton_place(run, state->answered + row, NEWTON_ARRAY(real, points) + row * settings->size);
    }
    const Request request = {gradient ? ASK_GRADIENT : ASK_COST, count, settings->points,
                             settings->values + state->answered * (whole)sizeof(real), settings->derivatives};
    state->request = request;
}

DEVICE_FN wide newton_slope_along(Newton run, GLOBAL const wide *vector) {
    GLOBAL const real *g = NEWTON_ARRAY(real, derivatives);
    wide slope = 0;
    for (whole a = 0; a < run.state->count; a++) slope += vector[a] != 0 ? vector[a] * g[newton_variable(run, a)] : 0;
    return slope;
}

DEVICE_FN wide newton_slope_at_x(Newton run, GLOBAL const wide *vector) {
    GLOBAL const wide *g = newton_row(run, NEWTON_GRADIENT);
    wide slope = 0;
    for (whole a = 0; a < run.state->count; a++) slope += vector[a] != 0 ? vector[a] * g[a] : 0;
    return slope;
}

// Keeps the lowest of the points just answered, and the slopes of a gradient.
DEVICE_FN void newton_receive(Newton run) {
    NewtonState *state = run.state;
    GLOBAL const real *values = NEWTON_ARRAY(real, values) + state->answered;
    whole lowest = -1;
    for (whole row = 0; row < state->request.count; row++) {
        if (values[row] < state->lowest && values[row] > -INFINITY) state->lowest = values[lowest = row];
    }
    if (lowest >= 0) {
        GLOBAL const real *point = NEWTON_ARRAY(real, points) + lowest * run.settings->size;
        EACH(a, state->count) newton_row(run, NEWTON_LOWEST)[a] = point[newton_variable(run, a)];
    }
    if (state->request.kind == ASK_GRADIENT && state->phase == NEWTON_TAKE_NOISE) {
        GLOBAL wide *mean = newton_row(run, NEWTON_GRADIENT);
        GLOBAL const real *g = NEWTON_ARRAY(real, derivatives);
        EACH(a, state->count) {
            const wide slope = g[newton_variable(run, a)];
            mean[a] = state->answered ? mean[a] / 2 + slope / 2 : slope;
        }
    } else if (state->request.kind == ASK_GRADIENT && state->phase == NEWTON_TAKE_ENDS) {
        const wide slope = newton_slope_along(run, newton_row(run, NEWTON_LINE));
        if (state->answered == 0) state->stencil.ends[0] = slope;
        else state->stencil.ends[1] = slope;
        EACH(k, state->curved_count) {
            GLOBAL const wide *other = newton_basis(run, NEWTON_ARRAY(whole, curved)[k]);
            newton_row(run, NEWTON_COUPLINGS + state->answered)[k] = newton_slope_along(run, other);
        }
    }
    state->answered += state->request.count;
    state->request.count = 0;
}

#endif
