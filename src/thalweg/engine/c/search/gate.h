// The one place between a search's proposals and the cost.
#ifndef THALWEG_SEARCH_GATE_H
#define THALWEG_SEARCH_GATE_H

#include "../ledger.h"
#include "space.h"

typedef enum {
    FOR_SAMPLE,      // A first population, spread over the box.
    FOR_TRIALS,      // Row k competes with row k of `parents`.
    FOR_POLISH,      // Steps and finite differences of L-BFGS, which must not be moved.
    FOR_INSPECTION,  // Copies of a feasible point, and points near it.
} Purpose;

// Candidates on their way to the cost.
typedef struct {
    whole purpose;
    Request request;    // For costs or gradients, at points in the user's coordinates.
    offset violations;  // real[count]: 0 for a feasible point
    offset parents;     // real[count][free], in the search's coordinates
} Candidates;

typedef struct {
    whole active;  // Whether there are constraints.
} GateSettings;

typedef struct {
    whole asked;
    whole moved;  // Whether any point of the candidates was changed.
} GateState;

DEVICE_FN void gate_open(GateState *gate) { gate->asked = gate->moved = 0; }

// Either ask the ledger for something and return true, to be called again with the answers; or return false,
// once every candidate has a value and a violation. `key` is for random_stream, with uses from 100 up.
DEVICE_FN bool gate_step(Team team, const Rules *rules, const SearchSpace *space, const GateSettings *settings,
                         GateState *gate, const Candidates *candidates, bits64 key, Ledger *ledger) {
    if (gate->asked) return false;
    gate->asked = true;
    ledger_ask(ledger, candidates->request);
    return true;
}

#endif
