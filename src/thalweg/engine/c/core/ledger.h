// What every stepper has in common: its request for points, and the books kept on the answers.
//
// The ledger alone counts evaluations, enforces limits and remembers the best point, so no stepper can get
// those wrong. A request may be answered in parts, which lets a run stop after any point and go on later.
//
// NAME_stepper.h has a NameSettings that begins with Rules, a NameState that begins with a Ledger, and
//     void NAME_step(Team team, const NameSettings *settings, NameState *state)
// which is called first on zeroed memory, and then whenever its request has been answered in full. It must
// end in ledger_ask or ledger_stop.
#ifndef THALWEG_CORE_LEDGER_H
#define THALWEG_CORE_LEDGER_H

#include "features.h"
#include "portable.h"

typedef enum {
    RUNNING = 0,  // Zeroed memory must never read as success.
    CONVERGED = 1,
    TARGET_REACHED = 2,
    OUT_OF_EVALUATIONS = 3,
    OUT_OF_ITERATIONS = 4,
    OUT_OF_TIME = 5,
    STOPPED = 6,
    INTERRUPTED = 7,
    FLAT = 8,
    STALLED = 9,
    NOISY = 10,
    UNBOUNDED = 11,
    NO_FINITE_COST = 12,
    INFEASIBLE = 13,
    BAD_GRADIENT = 14,
} Status;

// The kinds of request. Their order means nothing: Rules.layouts describes them, from the table in kinds.py.
typedef enum {
    ASK_COST,         // One value for each point.
    ASK_GRADIENT,     // One value and a gradient for each point.
    ASK_CONSTRAINTS,  // A value for each constraint. These are not evaluations.
    ASK_DRIVER,       // The stepper's Python half must act on the record. The count is 1.
    // For a cost that increases with a sum of squares of residuals r, whose Jacobian is J. A row is x and then an
    // upper triangular T. The values are the cost and then the upper triangle of A'A, where A = [J T, r]. Both
    // triangles are packed by columns. A variable whose row of T is zero is held, and its column of J is ignored.
    // Ask for the cost at x just before, as finite differences start from its residuals.
    ASK_GRAM,
    // The constraints' values, and then their derivatives as [constraint][variable], with NaN for any that isn't known.
    ASK_JACOBIAN,
} Ask;

// What a point of one kind of request consists of.
typedef struct {
    whole inputs;        // Reals in its row. The first Rules.size are the point, exactly as the user's code sees it.
    whole outputs;       // Its values.
    whole has_gradient;  // Whether it also gets `inputs` reals in Request.gradients.
    whole evaluations;   // How many it counts as. If any, its first value is its cost.
} Layout;

typedef struct {
    whole kind;
    whole count;
    offset points;
    offset values;
    offset gradients;
} Request;

typedef struct {
    whole size;
    offset layouts;     // Table Layout[], by the kind of request.
    offset own_tables;  // Unless 0, where each record has its own copy of the tables.
    whole max_evaluations;
    whole max_iterations;
    wide target;  // NaN for none.
    offset best;  // real[size]
    whole history_capacity;
    offset history_counts;  // whole[history_capacity][2]: evaluations, restart
    offset history_costs;   // real[history_capacity][2]: the best of all, the best of that restart
} Rules;

typedef struct {
    whole problem;  // Its place in the whole batch.
    whole status;
    Request request;
    whole served;   // Points of the request that have been answered.
    whole granted;  // Points after those that the limit allows.
    whole evaluations;
    whole iterations;  // Counted by the stepper.
    wide best_cost;
    whole best_row;  // The best point's row in the request, if this request found it; else -1.
    whole is_probe;  // Whether the request only measures. Its costs may be all rounding, so none counts as the best.
    whole restart;
    wide restart_cost;
    whole history_count;
    whole history_gap;
    whole gradients;  // The evaluations that came with one.
} Ledger;

DEVICE_FN GLOBAL const char *tables_of(const Rules *rules, GLOBAL const char *record, GLOBAL const char *shared) {
    return rules->own_tables ? record + rules->own_tables : shared;
}

DEVICE_FN GLOBAL const Layout *ledger_layout(Team team, const Rules *rules, const Ledger *ledger) {
    return TABLE(Layout, rules->layouts) + ledger->request.kind;
}

// The order of costs: NaN ranks last.
DEVICE_FN bool better(wide cost, wide other) { return cost < other || (isnan(other) && !isnan(cost)); }

DEVICE_FN void ledger_ask(Ledger *ledger, Request request) {
    ledger->request = request;
    ledger->served = ledger->is_probe = 0;
    ledger->best_row = -1;
}

DEVICE_FN void ledger_stop(Ledger *ledger, whole status) {
    ledger->status = status;
    ledger->request.count = ledger->served = 0;
}

DEVICE_FN void ledger_restart(Ledger *ledger) {
    ledger->restart++;
    ledger->restart_cost = NAN;
}

// Add the present state to the history. A full history loses every second entry, and from then on the last
// entry is overwritten until it stands far enough from the one before.
DEVICE_FN void ledger_note(Team team, const Rules *rules, Ledger *ledger) {
    GLOBAL whole *counts = ARRAY(whole, rules->history_counts);
    GLOBAL real *costs = ARRAY(real, rules->history_costs);
    whole n = ledger->history_count;
    SYNC();
    bool crowded = n >= 2 && counts[2 * n - 2] - counts[2 * n - 4] < ledger->history_gap;
    if (crowded && counts[2 * n - 1] == ledger->restart) n--;
    SYNC();
    if (n == rules->history_capacity) {
        n /= 2;
        if (LEADER) {
            for (whole i = 0; i < 2 * n; i++) {
                counts[i] = counts[2 * i + 2 - i % 2];
                costs[i] = costs[2 * i + 2 - i % 2];
            }
        }
        ledger->history_gap = ledger->evaluations / (2 * rules->history_capacity);
    }
    if (LEADER) {
        counts[2 * n] = ledger->evaluations;
        counts[2 * n + 1] = ledger->restart;
        costs[2 * n] = (real)ledger->best_cost;
        costs[2 * n + 1] = (real)ledger->restart_cost;
    }
    ledger->history_count = n + 1;
}

DEVICE_FN void ledger_count_costs(Team team, const Rules *rules, Ledger *ledger, Layout layout, whole answered) {
    GLOBAL const real *values = ARRAY(real, ledger->request.values);
    whole row = ledger->served;
    for (whole i = row + 1; i < ledger->served + answered; i++) {
        if (better(values[i * layout.outputs], values[row * layout.outputs])) row = i;
    }
    wide cost = ledger->is_probe ? NAN : values[row * layout.outputs];
    bool first = ledger->evaluations == 0;
    if (first || better(cost, ledger->restart_cost)) ledger->restart_cost = cost;
    if (first || better(cost, ledger->best_cost)) {
        ledger->best_cost = cost;
        ledger->best_row = row;
        GLOBAL const real *point = ARRAY(real, ledger->request.points) + row * layout.inputs;
        team_copy(ARRAY(real, rules->best), point, rules->size);
    }
    ledger->evaluations += answered * layout.evaluations;
    ledger->gradients += answered * layout.has_gradient;
}

// Take the next `answered` of the granted answers. Returns whether the stepper should now step.
DEVICE_FN bool ledger_take(Team team, const Rules *rules, Ledger *ledger, whole answered) {
    SYNC();
    const Layout layout = *ledger_layout(team, rules, ledger);
    if (answered > 0 && layout.evaluations > 0) {
        ledger_count_costs(team, rules, ledger, layout, answered);
        // Judging only whole grants keeps the result free of where a clock happened to cut them.
        if (answered == ledger->granted) {
            if (rules->history_capacity > 0) ledger_note(team, rules, ledger);
            if (ledger->best_cost <= rules->target) ledger->status = TARGET_REACHED;
            if (ledger->best_cost == -INFINITY) ledger->status = UNBOUNDED;
        }
    }
    ledger->served += answered;
    SYNC();
    return ledger->status == RUNNING && ledger->served == ledger->request.count;
}

// Allow as much of the request as the limits do. Setting the status back to RUNNING undoes a stop made here.
DEVICE_FN void ledger_grant(Team team, const Rules *rules, Ledger *ledger) {
    const whole each = ledger_layout(team, rules, ledger)->evaluations;
    const whole left = rules->max_evaluations - ledger->evaluations;
    ledger->granted = ledger->request.count - ledger->served;
    if (each > 0 && ledger->granted * each > left) ledger->granted = left / each;
    if (ledger->status == RUNNING && ledger->granted <= 0) ledger->status = OUT_OF_EVALUATIONS;
    if (ledger->status == RUNNING && ledger->iterations >= rules->max_iterations) {
        ledger->status = OUT_OF_ITERATIONS;
    }
    if (ledger->status != RUNNING) ledger->granted = 0;
    SYNC();
}

// One turn of any stepper. With no answers it starts a zeroed record, and is harmless on any other.
#define ADVANCE(step, team, settings, state, answered)                                                     \
    do {                                                                                                   \
        if (ledger_take(team, &(settings)->rules, &(state)->ledger, answered)) step(team, settings, state); \
        ledger_grant(team, &(settings)->rules, &(state)->ledger);                                          \
    } while (0)

#endif
