// The stepper behind thalweg.minimize: L-BFGS, and then Newton's method to test where it stopped, by turns until
// neither finds anything lower.
#ifndef THALWEG_STEPPERS_MINIMIZE_H
#define THALWEG_STEPPERS_MINIMIZE_H

#include "../core/repeats.h"
#include "../local/lbfgs/lbfgs.h"
#include "../local/newton/newton.h"

// Tuned on the honesty benchmark.
#define MINIMIZE_PATIENCE(n) (200 + 20 * (n))  // Iterations of L-BFGS before Newton's method gets a turn.
#define MINIMIZE_MOST_SETBACKS 4               // Turns that follow a lower point where the cost isn't smooth.
#define MINIMIZE_MOST_ROUGH_TURNS 16           // Of Newton's method that move x there. These count as setbacks too.
#define MINIMIZE_MOST_EXCURSIONS 4             // Descents from the rim of a plateau.
#define MINIMIZE_QUIET 1000                    // See minimize_is_plain.
#define MINIMIZE_GAP_MARGIN 64                 // A point this many gaps lower belongs to another minimum.

typedef struct {
    Rules rules;
    offset lower;  // Tables real[size], if lbfgs.bounded.
    offset upper;
    whole given_gradient;  // Whether it is the user's, who should hear if it is wrong.
    LbfgsSettings lbfgs;
    NewtonSettings newton;
    RepeatsSettings repeats;
} MinimizeSettings;

typedef enum {
    MINIMIZE_START,
    MINIMIZE_DESCEND,
    MINIMIZE_TEST,
    MINIMIZE_DIFFERENTIATE,  // At the answer, to which Newton's method has moved.
    MINIMIZE_REPEAT,
    MINIMIZE_STOP,
} MinimizePhase;

typedef struct {
    Ledger ledger;
    whole phase;
    whole verdict;  // A Status.
    whole setbacks;
    whole is_away;  // On a descent from the rim of a plateau, which may come to nothing.
    whole excursions;
    wide plateau_cost;
    whole earlier_iterations;
    LbfgsState lbfgs;
    NewtonState newton;
    RepeatsState repeats;
} MinimizeState;

DEVICE_FN whole minimize_restart(Team team, const MinimizeSettings *s, MinimizeState *state, wide cost) {
    state->earlier_iterations = state->ledger.iterations;
    lbfgs_start(team, &s->lbfgs, &state->lbfgs, cost, true);
    return MINIMIZE_DESCEND;
}

// Whether Newton's method can test every variable, and take over where a descent is slow.
DEVICE_FN bool minimize_has_help(const MinimizeSettings *s) {
    return s->newton.moves && s->newton.span == s->rules.size;
}

// Most descents end at a plain minimum, where the test of L-BFGS would only repeat what Newton's method measures.
DEVICE_FN whole minimize_begin(Team team, const MinimizeSettings *s, MinimizeState *state) {
    minimize_restart(team, s, state, NAN);
    if (minimize_has_help(s)) lbfgs_defer_test(&state->lbfgs);
    return MINIMIZE_DESCEND;
}

// A line search or a probe may come upon a point that proves lower than the minimum at which the solve arrives.
DEVICE_FN bool minimize_passed_better(const MinimizeSettings *s, const MinimizeState *state) {
    const LbfgsState *lbfgs = &state->lbfgs;
    const bool knows_gap = lbfgs->test.current || s->lbfgs.gtol_alone;
    return knows_gap && state->ledger.best_cost < lbfgs->cost - MINIMIZE_GAP_MARGIN * lbfgs->gap;
}

// Lists the variables for Newton's method: all that aren't fixed or, if it has no room for those, the ones on which
// the cost seems not to depend.
DEVICE_FN whole minimize_list_variables(Team team, const MinimizeSettings *s, const MinimizeState *state,
                                        VectorBox box) {
    const LbfgsState *lbfgs = &state->lbfgs;
    const whole size = s->rules.size;
    GLOBAL const real *x = ARRAY(real, s->lbfgs.x), *g = ARRAY(real, s->lbfgs.g);
    GLOBAL const real *y = lbfgs->pairs > 0 ? ARRAY(real, s->lbfgs.y) + lbfgs->newest * size : g;
    whole count = 0;
    SYNC();
    for (whole i = 0; i < size && count < s->newton.span; i++) {
        const real scale = MAX(fabs(x[i]), ARRAY(real, s->lbfgs.least_scales)[i]);
        const bool seems_level = (fabs(g[i]) + fabs(y[i])) * scale <= lbfgs->noise.level / 1000;
        if (vector_lower(box, i) == vector_upper(box, i) || !(seems_level || size == s->newton.span)) continue;
        if (LEADER) ARRAY(whole, s->newton.variables)[count] = i;
        count++;
    }
    return count;
}

DEVICE_FN whole minimize_begin_race(Team team, const MinimizeSettings *s, MinimizeState *state) {
    const whole size = s->rules.size;
    team_copy(ARRAY(real, s->repeats.candidates), ARRAY(real, s->lbfgs.x), size);
    team_copy(ARRAY(real, s->repeats.candidates) + size, ARRAY(real, s->rules.best), size);
    state->lbfgs.pairs = 0;  // The race borrows their room.
    repeats_start(team, &s->repeats, &state->repeats, 2, s->rules.max_evaluations - state->ledger.evaluations);
    return MINIMIZE_REPEAT;
}

DEVICE_FN whole minimize_begin_test(Team team, const MinimizeSettings *s, MinimizeState *state, VectorBox box,
                                    wide cost) {
    newton_start(&state->newton, minimize_list_variables(team, s, state, box), cost, state->lbfgs.noise.measured);
    return state->newton.count > 0 ? MINIMIZE_TEST : MINIMIZE_STOP;
}

// Decides what follows a descent that has ended with this status, or that is taking too long.
DEVICE_FN whole minimize_end_descent(Team team, const MinimizeSettings *s, MinimizeState *state, VectorBox box,
                                     whole status) {
    LbfgsState *lbfgs = &state->lbfgs;
    if (status == FLAT && state->ledger.iterations > 0) status = CONVERGED;  // An earlier descent came down to it.
    state->verdict = status;
    if (status == NOISY) return minimize_begin_race(team, s, state);
    const bool came_to_nothing = state->is_away && !(lbfgs->cost < state->plateau_cost);
    state->is_away = false;
    if (came_to_nothing || (status == CONVERGED && minimize_passed_better(s, state))) {
        team_copy(ARRAY(real, s->lbfgs.x), ARRAY(real, s->rules.best), s->rules.size);
        const bool may_go_on = came_to_nothing || ++state->setbacks < MINIMIZE_MOST_SETBACKS;
        if (may_go_on) return minimize_restart(team, s, state, state->ledger.best_cost);
        state->verdict = STALLED;
        lbfgs->has_gradient = false;
        return s->newton.moves ? minimize_begin_test(team, s, state, box, state->ledger.best_cost) : MINIMIZE_STOP;
    }
    const bool doubts_own_gradient = status == BAD_GRADIENT && !s->given_gradient;
    const bool may_be_short = status == RUNNING || status == STOPPED || status == STALLED || status == FLAT ||
                              doubts_own_gradient;
    const bool is_tested = status == CONVERGED || (may_be_short && s->newton.moves && lbfgs->has_gradient);
    return is_tested ? minimize_begin_test(team, s, state, box, lbfgs->cost) : MINIMIZE_STOP;
}

DEVICE_FN whole minimize_descend(Team team, const MinimizeSettings *s, MinimizeState *state, VectorBox box) {
    Ledger *ledger = &state->ledger;
    LbfgsState *lbfgs = &state->lbfgs;
    LocalOutcome local;
    lbfgs_step(team, &s->lbfgs, lbfgs, box, &local);
    whole status = local.status;
    ledger->iterations = state->earlier_iterations + lbfgs->iterations;
    if (state->phase == MINIMIZE_DIFFERENTIATE && (lbfgs->has_gradient || status != RUNNING)) return MINIMIZE_STOP;
    const whole left = s->rules.max_evaluations - ledger->evaluations - local.request.count;
    if (status == RUNNING && lbfgs->noise.random && left < repeats_reserve(&s->rules)) status = NOISY;
    const bool has_help = minimize_has_help(s) && !lbfgs->noise.random;
    if (status != RUNNING || (has_help && lbfgs->iterations >= MINIMIZE_PATIENCE(s->rules.size))) {
        return minimize_end_descent(team, s, state, box, status);
    }
    ledger_ask(ledger, local.request);
    return state->phase;
}

// Whether Newton's method has proved a minimum that needs no second opinion: one that it has placed closely,
// with no more noise than the rounding of a sum of squares.
DEVICE_FN bool minimize_is_plain(Newton run, const MinimizeState *state) {
    const NewtonState *newton = &state->newton;
    if (newton->outcome != NEWTON_MINIMUM) return false;
    const bool is_close = newton_length(run, newton_row(run, NEWTON_STEP)) <= NEWTON_SHORT_STEP;
    const wide size = fabs(newton->cost);
    const wide rounding = REAL_EPSILON * (size + sqrt(size) * sqrt(newton->range) + REAL_EPSILON * newton->range);
    const bool is_lowest = state->ledger.best_cost >= newton->cost - MINIMIZE_GAP_MARGIN * newton->gap;
    const bool is_quiet = newton->noise <= MINIMIZE_QUIET * rounding || newton_cost_vanishes(newton);
    return is_close && is_quiet && is_lowest;
}

// The status that Newton's method leaves, given that of the descent before it. RUNNING calls for another descent.
DEVICE_FN whole minimize_judge(const MinimizeSettings *s, MinimizeState *state, whole outcome) {
    const NewtonState *newton = &state->newton;
    // What the descent measured as noise may be ripples, and a minimum to within those is no better proven now.
    const bool is_vague = newton->least_noise >= MAX(newton->noise, 100 * REAL_EPSILON * fabs(newton->cost));
    const bool is_proven = outcome == NEWTON_MINIMUM && s->newton.span == s->rules.size && newton->curved_count > 0;
    if (is_proven && s->given_gradient && newton->doubts_gradient && newton->moved) return BAD_GRADIENT;
    if (is_proven && !is_vague) return CONVERGED;
    if (outcome == NEWTON_STUCK && state->verdict != RUNNING) return STALLED;
    if (outcome != NEWTON_LOWER && !newton->moved && state->verdict != RUNNING) return state->verdict;
    return newton->rough && ++state->setbacks >= MINIMIZE_MOST_ROUGH_TURNS ? STALLED : RUNNING;
}

DEVICE_FN whole minimize_test(Team team, const MinimizeSettings *s, MinimizeState *state, VectorBox box) {
    NewtonState *newton = &state->newton;
    const Newton run = {team, &s->newton, newton, box, ARRAY(real, s->lbfgs.x), ARRAY(real, s->lbfgs.least_scales)};
    if (newton->passes == 0 && state->verdict == STOPPED && s->lbfgs.gradient) {
        newton_make_tentative(run, ARRAY(real, s->lbfgs.g));
    }
    const whole chords = newton->chords;
    LocalOutcome local;
    newton_step(run, &local);
    if (newton->chords > chords) {  // Such a step counts as one of the descent's.
        team_copy(ARRAY(real, s->lbfgs.g), ARRAY(real, s->newton.derivatives), s->rules.size);
        state->lbfgs.cost = newton->cost;
        state->ledger.iterations++;
        state->earlier_iterations++;
    }
    if (newton->moved) state->lbfgs.has_gradient = false;
    if (local.status == RUNNING) {
        ledger_ask(&state->ledger, local.request);
        state->ledger.is_probe = newton_is_probing(newton);
        return MINIMIZE_TEST;
    }
    if (!s->newton.moves) return MINIMIZE_STOP;
    if (newton->is_tentative && !minimize_is_plain(run, state)) {
        lbfgs_resume_test(&state->lbfgs);
        return MINIMIZE_DESCEND;
    }
    state->ledger.iterations += newton->moved;
    if (state->verdict == STOPPED) state->verdict = minimize_is_plain(run, state) ? CONVERGED : RUNNING;
    else state->verdict = minimize_judge(s, state, newton->outcome);
    // One variable may switch others off. Beyond its rim the cost is higher, but there they can be fitted.
    const bool is_new = state->excursions == 0 || newton->cost < state->plateau_cost - newton->gap;
    const bool may_hide = newton->has_rim && newton->undetermined > 1 && state->verdict != RUNNING;
    if (may_hide && is_new && state->excursions++ < MINIMIZE_MOST_EXCURSIONS) {
        if (LEADER) run.x[newton->rim_variable] = (real)newton->rim;
        state->plateau_cost = newton->cost - newton->gap;
        state->is_away = true;
        return minimize_restart(team, s, state, NAN);
    }
    if (state->verdict != RUNNING && state->lbfgs.has_gradient) return MINIMIZE_STOP;
    minimize_restart(team, s, state, newton->cost);
    return state->verdict == RUNNING ? MINIMIZE_DESCEND : MINIMIZE_DIFFERENTIATE;
}

DEVICE_FN void minimize_step(Team team, const MinimizeSettings *s, MinimizeState *state) {
    Ledger *ledger = &state->ledger;
    const VectorBox box = {s->lbfgs.bounded != 0, TABLE(real, s->lower), TABLE(real, s->upper)};
    while (ledger->status == RUNNING && ledger->served == ledger->request.count) {
        switch (state->phase) {
            case MINIMIZE_START: state->phase = minimize_begin(team, s, state); break;
            case MINIMIZE_DESCEND:
            case MINIMIZE_DIFFERENTIATE: state->phase = minimize_descend(team, s, state, box); break;
            case MINIMIZE_TEST: state->phase = minimize_test(team, s, state, box); break;
            case MINIMIZE_REPEAT:
                if (!repeats_step(team, &s->repeats, &state->repeats, s->rules.size, ledger)) break;
                state->phase = MINIMIZE_STOP;
                break;
            default: ledger_stop(ledger, state->verdict); break;
        }
    }
}

#endif
