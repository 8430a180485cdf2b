// The settings and state of the Levenberg-Marquardt method. One lane does all of its work, so its state is in the
// record.
#ifndef THALWEG_LOCAL_LM_STATE_H
#define THALWEG_LOCAL_LM_STATE_H

#include "../local.h"

typedef struct {
    whole size;
    whole exact;     // Whether the Jacobian is. If not, it is dear, and a trial asks for its cost first.
    whole has_linear;
    wide jump;       // The share of the sum of squares that an adaptive solver's jumps may hide, or 0.
    wide tolerance;  // The tightest that a descent may have. See LmState.
    offset linear;   // Table whole[size]: whether the residuals are affine in the variable, jointly with the like.
    offset state;    // LmState
    offset box;      // real[3][size]: x, and its lower and upper bounds, which may be infinite.
    offset point;    // real[size + size (size + 1) / 2]: a trial, and the preconditioner T.
    offset values;   // real[1 + (size + 1) (size + 2) / 2]: its cost, and the Gram matrix of [J T, r].
    offset factors;  // wide[LM_FACTORS][size][size + 1]
    offset vectors;  // wide[LM_VECTORS][size + 1]
} LmSettings;

// Each is upper triangular, with one more column.
typedef enum {
    LM_CURRENT,         // [R, c], where J = Q R and c = Q'r at x.
    LM_TRIAL,           // Likewise at the trial.
    LM_DAMPED,          // Either of those, with the damping and the held variables rotated in.
    LM_PRECONDITIONER,  // The inverse of T.
    LM_FACTORS,
} LmFactor;

typedef enum {
    LM_STEP,
    LM_NORMS,   // Of the Jacobian's columns, in the last factorisation.
    LM_SCALES,  // D: the largest that each of those has been.
    LM_HELD,    // Not 0 where the step is given.
    LM_SPARE,
    LM_VECTORS,
} LmVector;

typedef enum {
    LM_BEGIN,
    LM_FIRST_COST,
    LM_TAKE_GRAM,  // At x.
    LM_TAKE_TRIAL,
} LmPhase;

typedef struct {
    whole phase;
    whole status;
    whole kind;  // Of the request for `point`.
    whole iterations;
    whole max_iterations;
    whole refreshes;     // Gram matrices at this x.
    whole failures;      // Trials from this x that were refused.
    whole is_corrected;  // Whether the trial's linear variables have been solved for.
    wide tolerance;      // The gain that counts as none, as a share of the sum of squares.
    wide cost;
    wide squares;
    wide noise;      // Their rounding error.
    wide gain;       // That the Gauss-Newton step predicts.
    wide radius;     // Of the trust region, in the norm of D.
    wide length;     // Of the step on trial, likewise.
    wide predicted;  // Its gain.
} LmState;

typedef struct {
    const LmSettings *settings;
    ordinal n;
    GLOBAL LmState *state;
    GLOBAL const whole *linear;
    GLOBAL real *x, *lower, *upper, *point, *values;
    GLOBAL wide *factors, *vectors;
} Lm;

OUTLINED_FN Lm lm_open(Team team, const LmSettings *s) {
    GLOBAL real *box = ARRAY(real, s->box);
    const ordinal n = (ordinal)s->size;
    const Lm lm = {s, n, ARRAY(LmState, s->state), TABLE(whole, s->linear), box, box + n, box + 2 * n,
                   ARRAY(real, s->point), ARRAY(real, s->values), ARRAY(wide, s->factors), ARRAY(wide, s->vectors)};
    return lm;
}

DEVICE_FN GLOBAL wide *lm_factor(const Lm *lm, whole which) { return lm->factors + which * lm->n * (lm->n + 1); }
DEVICE_FN GLOBAL wide *lm_vector(const Lm *lm, whole which) { return lm->vectors + which * (lm->n + 1); }

// The place of row i and column j in an upper triangle that is packed by columns.
DEVICE_FN ordinal lm_packed(ordinal i, ordinal j) { return j * (j + 1) / 2 + i; }
DEVICE_FN whole lm_point_width(whole n) { return n + lm_packed(0, n); }
DEVICE_FN whole lm_values_width(whole n) { return 1 + lm_packed(0, n + 1); }

// Calls function(lm, n, a, b). On the host the commonest sizes are constants, so that their short loops are unrolled.
#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#define LM_SIZED_FN DEVICE_FN
#define LM_SIZED(function, lm, a, b) function(lm, lm->n, a, b)
#else
#define LM_SIZED_FN static inline __attribute__((always_inline))
#define LM_SIZED(function, lm, a, b)               \
    (lm->n == 3   ? function(lm, 3, a, b) \
     : lm->n == 4 ? function(lm, 4, a, b) \
     : lm->n == 5 ? function(lm, 5, a, b) \
                  : function(lm, lm->n, a, b))
#endif

OUTLINED_FN Request lm_request(const Lm *lm) {
    const Request request = {lm->state->kind, 1, lm->settings->point, lm->settings->values, 0};
    return request;
}

#endif
