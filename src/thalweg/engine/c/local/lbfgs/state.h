// The settings and state of L-BFGS, and the measures of length and of cost that all its parts share.
#ifndef THALWEG_LOCAL_LBFGS_STATE_H
#define THALWEG_LOCAL_LBFGS_STATE_H

#include "../../differences/differences.h"
#include "../local.h"
#include "../wolfe.h"

// Every number in this folder that has no citation is empirical, and was tuned on the problems of More, Garbow and
// Hillstrom (1981) and on NIST's fits.
#define LBFGS_VISIBLE 8  // The least change in cost, as a multiple of its noise, that is surely not noise.
// Lengths, as shares of each variable's scale.
#define LBFGS_FIRST_TEST 1e-3  // A quasi-Newton step this short calls for a second-order test.
#ifdef THALWEG_FLOAT32
#define LBFGS_TOLERANCE 1e-6     // A Newton step this short ends the solve.
#define LBFGS_HIDDEN 2e-6        // So does one this short, if rounding would hide its gain.
#define LBFGS_LENIENCE 1e-4      // And one this short, once rounding stops progress.
#define LBFGS_HANDOVER 1e-4      // A quasi-Newton step this short calls for a test that was deferred.
#define LBFGS_REACH 1e-3         // The probes of that test, with exact gradients.
#define LBFGS_LOOSE 1e-3         // The tolerance of a loose solve.
#define LBFGS_UNSEEN_SCALE 4096  // Tried for a variable that makes no difference at its own scale.
#define LBFGS_HORIZON 1e15       // A cost that falls for this far is taken to be unbounded.
#else
#define LBFGS_TOLERANCE 1e-9
#define LBFGS_HIDDEN 1e-7
#define LBFGS_LENIENCE 1e-7
#define LBFGS_HANDOVER 1e-5
#define LBFGS_REACH 1e-6
#define LBFGS_LOOSE 1e-4
#define LBFGS_UNSEEN_SCALE 1
#define LBFGS_HORIZON 1e30
#endif

// The shape of the inverse Hessian before any update.
typedef enum {
    LBFGS_IDENTITY,
    LBFGS_GIVEN_DIAGONAL,
    LBFGS_GIVEN_MATRIX,
    LBFGS_SCALED,  // A diagonal from the variables' scales, or from their curvatures where those were measured.
} LbfgsMetric;

typedef enum {
    LBFGS_OWN_STEPS,
    LBFGS_ABSOLUTE_STEPS,
    LBFGS_RELATIVE_STEPS,
} LbfgsSteps;

typedef struct {
    whole size;
    whole gradient;  // Whether exact gradients may be asked for.
    whole bounded;
    whole block;     // The most points in a request.
    whole history;   // The pairs that an ordinary iteration uses.
    whole capacity;  // The slots for pairs. A second-order test may fill more than `history`.
    whole dense;     // BFGS on a full matrix.
    whole blocked;   // Whether vectors are so long that it pays to keep the pairs' Gram matrix.
    whole threads;   // That share the passes over such vectors, on the host.
    whole metric;
    offset initial;  // Table real[size] or real[size][size], for a given metric.
    whole step_kind;
    offset given_steps;  // Table real[size]
    whole max_trials;    // In one line search.
    wide first_length;   // Of the first step. NaN leaves it to the variables' scales.
    wide first_trial;    // Of each line search.
    // Stopping tests that the caller may add. NaN turns one off.
    wide gtol;
    wide ftol;
    wide direction_tolerance;
    whole seeks_negative_curvature;  // Before converging. See negative_curvature.h.
    whole gtol_alone;                // Whether nothing but gtol counts as convergence.

    offset x;  // real[size], like the next four.
    offset g;
    offset direction;
    offset least_scales;
    offset weights;      // The metric's diagonal. 0 for a variable whose bound is active.
    offset value;        // real[1]
    offset s;            // real[capacity][size]: changes in x. The next slot holds the trial point.
    offset y;            // real[capacity][size]: changes in g. The next slot holds the trial's gradient.
    offset scalars;      // wide[LBFGS_ROWS][capacity]
    offset gram;         // wide[2][capacity][capacity], if blocked.
    offset products;     // wide[blocks][capacity if blocked, else 1][4]: each block's part of some sums.
    offset matrix;       // real[size][size], if dense.
    offset spare;        // real[size], if there is any matrix.
    whole max_blocking;  // The most blocking bounds that one step holds. See blocking.h.
    offset columns;      // real[1 + max_blocking][size], if there may be any.
    offset blocking;     // whole[max_blocking]
    DifferencesSettings differences;
} LbfgsSettings;

// The rows of LbfgsSettings.scalars.
typedef enum {
    LBFGS_CURVATURE,       // s . y
    LBFGS_FREE_CURVATURE,  // The same over the free variables, or 0 for a pair to pass over.
    LBFGS_ALPHA,
    LBFGS_BETA,
    LBFGS_S_DOT_G,
    LBFGS_Y_DOT_G,
    LBFGS_ROWS,
} LbfgsRow;

typedef enum {
    LBFGS_BEGIN,
    LBFGS_FIRST_COST,
    LBFGS_FIRST_GRADIENT,
    LBFGS_PLACE_SAMPLES,
    LBFGS_DIFFERENTIATE,
    LBFGS_CHOOSE,
    LBFGS_TRY,
    LBFGS_TRIAL_COST,
    LBFGS_TRIAL_GRADIENT,
    LBFGS_ACCEPT,
    LBFGS_REMEMBER,
    LBFGS_FAIL,
    LBFGS_TEST,
    LBFGS_REFINE,
    LBFGS_SAMPLE_NOISE,
    LBFGS_NOISE_SAMPLED,
    LBFGS_PROBE,
    LBFGS_PROBE_COST,
    LBFGS_PROBE_GRADIENT,
    LBFGS_NEGATIVE_PROBE,
    LBFGS_NEGATIVE_PROBE_COST,
    LBFGS_NEGATIVE_PROBE_GRADIENT,
} LbfgsPhase;

// What second-order tests have found. See second_order.h.
typedef struct {
    whole count;
    wide threshold;            // A step this short calls for the next.
    wide reach;                // Of its probes, as a share of the usual.
    whole careful;             // This one uses central differences, or measures the noise.
    whole has_noise_estimate;  // From this one.
    whole rounds;              // Of choosing the steps of differences.
    whole probes;
    whole negative_probes;
    whole flipped;    // The probe goes uphill, as downhill was forbidden.
    whole lowerings;  // Of least scales, in all.
    wide range;       // The change in cost across the variables' scales, by the first probe's curvature.
    whole unseen;     // Noise hid the curvature of some variable.
    whole complete;   // The probes account for the whole gradient.
    whole rough;      // Tests in a row whose first probe found the cost not to be smooth.
    whole idle;       // Tests in a row with no progress between them.
    whole current;    // Its pairs are the newest, and x has hardly moved.
    whole steps;      // Taken while it has been current.
    wide active_set;  // LbfgsState.active_set at the time.
    wide gain;        // What it predicted.
    wide least_gain;
    wide decrease;  // LbfgsState.decrease at the time.
    whole iteration;
    wide travel;  // Since then.
} LbfgsTest;

// How finely the cost can be told apart. See noise.h.
typedef struct {
    wide level;       // The error of a cost near x.
    wide resolution;  // The least gain worth pursuing. With exact gradients an offset doesn't raise it.
    wide leverage;    // The sum of |g x|, by which rounding x changes the cost.
    wide stiffness;   // About x . Hessian . x; 0 if unknown.
    wide measured;
    wide measured_at;  // The cost at the time.
    whole random;      // One point gave two costs.
    whole sample;
    wide spacing;  // As a share of the usual.
    wide sampled;
    wide samples[8];
} LbfgsNoise;

typedef struct {
    Request request;
    whole status;
    whole phase;
    whole resume;  // The phase that follows finite differences or an update.
    whole tight;
    whole defers;  // Whether it ends, as STOPPED, where it would call its first test.
    whole close_iterations;  // Those since its steps became short, while it defers.
    whole iterations;
    whole gradients;  // By differences.
    whole has_gradient;  // At x.
    wide cost;
    wide gap;
    wide decrease;  // Since the start, with what rounding hid.
    wide horizon;

    whole metric;
    whole newest;  // Slot.
    whole pairs;
    whole depth;      // The most pairs to keep.
    whole ungrammed;  // The newest pairs that the Gram matrix lacks.
    whole has_matrix;
    wide active_set;  // A checksum of the active bounds; 0 for none.

    // The direction, before bounds bend it.
    wide length;  // Its largest entry, as a share of that variable's scale.
    wide gain;    // The fall in cost that the model predicts.
    wide share;   // Its largest entry, as a share of a probe.

    Wolfe search;
    wide stride;       // Like `length`, for the direction that is searched.
    wide first_bound;  // The step at which the path first bends.
    wide trial_cost;
    whole has_slope;  // The trial was worth a gradient.
    wide best_cost;   // At search.best.
    whole settling;   // The trial is search.best again, and will be accepted.
    whole guesses;
    wide guess;
    wide guess_cost;
    wide moved;        // The last step, like `length`.
    whole unresolved;  // Steps in a row that gained less than the resolution.
    whole failures;    // Line searches in a row.

    whole kind;  // Of the differences of an ordinary iteration.
    whole has_second_differences;
    whole central_here;  // The samples of the last differences are central ones around x.
    whole rescaled;
    Differences differences;
    LbfgsTest test;
    LbfgsNoise noise;
} LbfgsState;

// All that one call of lbfgs_step works on.
typedef struct {
    Team team;
    const LbfgsSettings *settings;
    LbfgsState *state;
    VectorBox box;
    whole size;
    GLOBAL real *x;
    GLOBAL real *g;
    GLOBAL real *d;
    GLOBAL real *least_scales;
    GLOBAL real *weights;
} Lbfgs;

#define LBFGS_ARRAY(type, at) ((GLOBAL type *)(run.team.record + (at)))
#define LBFGS_TABLE(at) ((GLOBAL const real *)(run.team.tables + (at)))
#define LBFGS_SUM(result, i, term) VECTOR_SUM(result, run.team, i, run.size, term)
#define LBFGS_MAX(result, i, term) VECTOR_MAX(result, run.team, i, run.size, term)

// The slot of the pair of this age. Age 0 is the newest, and -1 the trial.
DEVICE_FN whole lbfgs_slot(Lbfgs run, whole age) {
    const whole slot = run.state->newest - age, capacity = run.settings->capacity;
    return slot < 0 ? slot + capacity : slot == capacity ? 0 : slot;
}

DEVICE_FN offset lbfgs_offset(Lbfgs run, offset array, whole age) {
    return array + lbfgs_slot(run, age) * run.size * (whole)sizeof(real);
}

DEVICE_FN GLOBAL real *lbfgs_s(Lbfgs run, whole age) {
    return LBFGS_ARRAY(real, lbfgs_offset(run, run.settings->s, age));
}
DEVICE_FN GLOBAL real *lbfgs_y(Lbfgs run, whole age) {
    return LBFGS_ARRAY(real, lbfgs_offset(run, run.settings->y, age));
}

DEVICE_FN GLOBAL wide *lbfgs_row(Lbfgs run, whole row) {
    return LBFGS_ARRAY(wide, run.settings->scalars) + row * run.settings->capacity;
}

// Variable i's step in the last finite differences, and the size of its second difference if that was measured.
DEVICE_FN wide lbfgs_last_step(Lbfgs run, whole i) { return LBFGS_ARRAY(real, run.settings->differences.steps)[i]; }

DEVICE_FN wide lbfgs_second_difference(Lbfgs run, whole i) {
    return fabs(LBFGS_ARRAY(real, run.settings->differences.second_differences)[i]);
}

DEVICE_FN wide lbfgs_width(Lbfgs run, whole i) {
    return run.box.bounded ? (wide)run.box.upper[i] - run.box.lower[i] : INFINITY;
}

// A variable's scale: its size, kept above its least scale and within its box. It is positive.
DEVICE_FN wide lbfgs_scale(Lbfgs run, whole i) {
    const wide size = MAX(fabs(run.x[i]), run.least_scales[i]), width = lbfgs_width(run, i);
    return width > 0 ? MIN(size, width) : size;
}

// A share of a variable's scale, but at least `ulps` units in its last place.
DEVICE_FN wide lbfgs_span(Lbfgs run, whole i, wide share, wide ulps) {
    const wide span = share * lbfgs_scale(run, i), least = ulps * REAL_EPSILON * fabs(run.x[i]) + REAL_TINY;
    return MAX(span, least);
}

// The length of a vector: the largest share of a variable's scale in it.
DEVICE_FN wide lbfgs_length(Lbfgs run, GLOBAL const real *vector) {
    if (!run.box.bounded) {  // Apart, so that it is vectorised.
        LBFGS_MAX(open, i, fabs(vector[i]) / (wide)MAX(fabs(run.x[i]), run.least_scales[i]));
        return open;
    }
    LBFGS_MAX(length, i, fabs(vector[i]) / lbfgs_scale(run, i));
    return length;
}

// How far a test's probes go, unless the steps of central differences decide that.
DEVICE_FN wide lbfgs_reach(const LbfgsState *state) {
    return (state->tight ? LBFGS_REACH : 30 * LBFGS_LOOSE) * state->test.reach;
}

// Whether a bound keeps the variable from going downhill.
DEVICE_FN bool lbfgs_is_active(Lbfgs run, whole i, real x, real g) {
    if (!run.box.bounded) return false;
    const real lower = run.box.lower[i], upper = run.box.upper[i];
    return lower == upper || (x <= lower && g > 0) || (x >= upper && g < 0);
}

// The largest entry of the projected gradient.
DEVICE_FN wide lbfgs_largest_free_slope(Lbfgs run) {
    LBFGS_MAX(largest, i, lbfgs_is_active(run, i, run.x[i], run.g[i]) ? 0 : fabs(run.g[i]));
    return largest;
}

DEVICE_FN void lbfgs_ask(Lbfgs run, offset point, offset gradient, whole next) {
    const Request request = {run.settings->gradient ? ASK_GRADIENT : ASK_COST, 1, point, run.settings->value, gradient};
    run.state->request = request;
    run.state->phase = next;
}

// Asks for the cost at the trial point, which has displaced the oldest pair if every slot was in use.
DEVICE_FN void lbfgs_ask_trial(Lbfgs run, whole next) {
    run.state->pairs = MIN(run.state->pairs, run.settings->capacity - 1);
    lbfgs_ask(run, lbfgs_offset(run, run.settings->s, -1), lbfgs_offset(run, run.settings->y, -1), next);
}

DEVICE_FN wide lbfgs_answer(Lbfgs run) { return LBFGS_ARRAY(real, run.settings->value)[0]; }

// Goes to phase `next` with the gradient at the trial point, or else at x, in place.
DEVICE_FN void lbfgs_differentiate(Lbfgs run, bool at_trial, whole kind, whole next) {
    LbfgsState *state = run.state;
    const LbfgsSettings *settings = run.settings;
    state->phase = settings->gradient ? next : LBFGS_PLACE_SAMPLES;
    if (settings->gradient) return;
    state->resume = next;
    state->gradients++;
    state->central_here = !at_trial && kind == DIFFERENCES_CENTRAL;
    differences_start(&state->differences, kind, at_trial ? lbfgs_offset(run, settings->s, -1) : settings->x,
                      at_trial ? state->trial_cost : state->cost,
                      at_trial ? lbfgs_offset(run, settings->y, -1) : settings->g);
}

DEVICE_FN void lbfgs_end(Lbfgs run, whole status) {
    LbfgsState *state = run.state;
    state->status = state->noise.random && status != UNBOUNDED ? NOISY : status;
    const wide remaining = state->gain * (state->test.complete ? 2 : 10);  // Empirical.
    state->gap = state->noise.level + (state->status != NOISY && remaining > 0 ? remaining : 0);
}

#endif
