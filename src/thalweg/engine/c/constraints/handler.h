// The one place between a stepper's proposals and the cost. With constraints, candidates are repaired here, and only
// the feasible go on.
#ifndef THALWEG_CONSTRAINTS_HANDLER_H
#define THALWEG_CONSTRAINTS_HANDLER_H

#include "../core/ledger.h"
#include "filter.h"

#define CONSTRAINED(settings) (BUILT(CONSTRAINTS) && (settings)->active)

typedef enum {
    FOR_SAMPLE,      // A first population, spread over the box.
    FOR_TRIALS,      // A generation, or probes of one.
    FOR_POLISH,      // Steps and finite differences of a local method.
    FOR_INSPECTION,  // HANDLER_COPIES copies of a feasible point, which must stay equal, and points near it.
} Purpose;

#define HANDLER_COPIES 3
// A Block's depth for trials, and for the points of a polish or an inspection. Tuned on CEC2006.
#define TRIAL_DEPTH ((wide)0.2f)
#define POLISH_DEPTH ((wide)0.01f)

// Candidates on their way to the cost. One that is dropped gets an infinite cost.
typedef struct {
    whole purpose;
    Request request;    // For costs or gradients, at points in the user's coordinates.
    offset violations;  // real[count]: 0 for a feasible point
} Candidates;

typedef struct {
    whole active;  // Whether there are constraints.
    Constraints constraints;
} HandlerSettings;

typedef enum {
    HANDLER_OPEN,
    HANDLER_REPAIR,
    HANDLER_GATHER,  // Candidates that have their violations already may start here.
    HANDLER_COLLECT,
    HANDLER_SHUT,
} HandlerStage;

typedef struct {
    whole stage;
    whole moved;  // Whether any point of the candidates may have been changed.
} HandlerState;

DEVICE_FN void handler_open(HandlerState *handler) { handler->stage = handler->moved = 0; }

// A sample is spread through the feasible set, and later points stay ever nearer its edge.
OUTLINED_FN Block handler_block(const Candidates *candidates, bits64 key) {
    const whole purpose = candidates->purpose;
    Block block;
    block.count = candidates->request.count;
    block.points = candidates->request.points;
    block.violations = candidates->violations;
    block.depth = purpose == FOR_SAMPLE ? 1 : purpose == FOR_TRIALS ? TRIAL_DEPTH : POLISH_DEPTH;
    block.sample = purpose == FOR_SAMPLE;
    block.copies = purpose == FOR_INSPECTION ? HANDLER_COPIES : 0;
    block.key = key;
    return block;
}

// One stage of the way through. It may ask the ledger for something, and returns the stage that follows.
DEVICE_FN whole handler_act(Team team, const Constraints *c, whole stage, const Candidates *candidates, bits64 key,
                            Ledger *ledger) {
    Request request = candidates->request;
    const Block block = handler_block(candidates, key);
    if (stage == HANDLER_OPEN) {
        filter_open(team, c, &block);
        if (!filter_take_conflict(team, c)) return HANDLER_REPAIR;
        // The first sample is turned away whole, so that the search ends with a population to report.
        if (!block.sample) ledger_stop(ledger, INFEASIBLE);
        return HANDLER_COLLECT;
    }
    if (stage == HANDLER_COLLECT) {
        filter_scatter(team, &block, ARRAY(real, request.values));
        return HANDLER_SHUT;
    }
    const whole wanted = stage == HANDLER_REPAIR ? filter_repair(team, c, &block) : 0;
    if (wanted > 0) {
        const bool exact = ARRAY(RepairSlot, c->repair.states)->phase == SLOT_JACOBIAN;
        const Request rows = {exact ? ASK_JACOBIAN : ASK_CONSTRAINTS, wanted, c->points, c->answers, 0};
        ledger_ask(ledger, rows);
        return HANDLER_REPAIR;
    }
    request.count = filter_gather(team, c, &block, ledger);
    request.points = c->points;
    if (request.count > 0) ledger_ask(ledger, request);
    return HANDLER_COLLECT;
}

// Either take a step, which may ask the ledger for something, and return true, to be called again with any answers;
// or return false, once every candidate has a value and a violation. The caller syncs the team between calls.
// `key` is for random_stream, with uses from 100 up.
DEVICE_FN bool handler_step(Team team, const HandlerSettings *settings, HandlerState *handler,
                            const Candidates *candidates, bits64 key, Ledger *ledger) {
    if (handler->stage == HANDLER_SHUT) return false;
    if (CONSTRAINED(settings)) {
        handler->stage = handler_act(team, &settings->constraints, handler->stage, candidates, key, ledger);
        handler->moved = true;
    } else {
        handler->stage = HANDLER_SHUT;
        ledger_ask(ledger, candidates->request);
    }
    return true;
}

#endif
