// The kernel that answers the slots' requests, with the functions that the compiler rendered before this file. It
// reads each request from its record, so the host can queue many launches without looking.
//
// The macro SERVED has a BY_LANE, BY_TEAM or BY_STAGES for each function: see runners/code.py.
#include "team.h"

#if TEAM_SIZE == 1
#define POOL
#else
#define POOL , pool
#endif

// Declares both. A division beside a % would leave an instruction that Oclgrind can't run.
#define DIVIDE(quotient, rest, a, b) const bits32 quotient = (a) / (b), rest = (a) - quotient * (b)

// Declares `slot`, `record`, `ledger` and the `rows` that wait for an answer of this kind.
#define OPEN_SLOT(k, its_kind)                                                 \
    GLOBAL Slot *slot = slots + (k);                                           \
    GLOBAL char *record = records + slot->index * record_bytes;                \
    GLOBAL const Ledger *ledger = (GLOBAL const Ledger *)record;               \
    const bool is_due = slot->outcome == SLOT_GOING && slot->kind == its_kind; \
    const bits32 rows = is_due ? (bits32)MIN(ledger->granted, most) : 0

// Declares the row's `x`, `values` and `gradient`.
#define OPEN_ROW(row, its_kind)                                                                                 \
    const whole place = ledger->served + (row), start = place * layouts[its_kind].inputs;                       \
    GLOBAL const real *x = (GLOBAL const real *)(record + ledger->request.points) + start;                      \
    GLOBAL real *values = (GLOBAL real *)(record + ledger->request.values) + place * layouts[its_kind].outputs; \
    GLOBAL real *gradient = (GLOBAL real *)(record + ledger->request.gradients) + start

// The first value of a row that needs Python is NaN.
#define CLOSE_ROW(row, is_flagged)             \
    do {                                       \
        if (is_flagged) values[0] = NAN;       \
        if (is_flagged) slot->raised = 1;      \
        if ((row) == 0) slot->answered = rows; \
    } while (0)

// A worker is a lane or a team, and `share` of them take each slot's rows in turn. Neighbours have one slot, and so
// read the same data; unless a request is usually a `lone` point, which would leave all but one of them idle.
#define BY_WORKER(its_kind, function, lone, lanes)                                                               \
    if (stage == 0 && TEAM_INDEX < rooms) {                                                                      \
        const bits32 each = TEAM_SIZE / lanes, workers = (bits32)MIN(TEAM_COUNT, rooms) * each;                  \
        const bits32 slot_count = (bits32)count, share = CLAMP(workers / slot_count, 1, (bits32)width);          \
        for (bits32 item = TEAM_INDEX * each + LANE / lanes; item < slot_count * share; item += workers) {       \
            DIVIDE(major, minor, item, lone ? slot_count : share);                                               \
            OPEN_SLOT(lone ? minor : major, its_kind);                                                           \
            for (bits32 row = lone ? major : minor; row < rows; row += share) {                                  \
                OPEN_ROW(row, its_kind);                                                                         \
                const bool is_flagged =                                                                          \
                    function(x, slot->index, values, gradient, data, scratch + TEAM_INDEX * scratch_bytes POOL); \
                if (lanes > 1) SYNC();                                                                           \
                if (lanes == 1 || LEADER) CLOSE_ROW(row, is_flagged);                                            \
            }                                                                                                    \
        }                                                                                                        \
    }                                                                                                            \
    SYNC();

#define BY_LANE(its_kind, function, lone) BY_WORKER(its_kind, function, lone, 1)
#define BY_TEAM(its_kind, function, lone) BY_WORKER(its_kind, function, lone, TEAM_SIZE)

// For a single slot. Each row has its own scratch, and `parts` teams in the odd stages.
#define BY_STAGES(its_kind, function, parts)                                                              \
    {                                                                                                     \
        OPEN_SLOT(0, its_kind);                                                                           \
        const bits32 share = stage & 1 ? parts : 1;                                                       \
        for (bits32 item = TEAM_INDEX; item < rows * share; item += TEAM_COUNT) {                         \
            DIVIDE(row, part, item, share);                                                               \
            OPEN_ROW(row, its_kind);                                                                      \
            const bool is_flagged =                                                                       \
                function(x, 0, values, gradient, data, scratch + row * scratch_bytes, pool, stage, part); \
            SYNC();                                                                                       \
            if (LEADER && part == 0) CLOSE_ROW(row, is_flagged);                                          \
        }                                                                                                 \
    }

// It answers at `most` so many rows of a request, with at most `width` workers. `scratch` has `rooms` blocks.
KERNEL thalweg_evaluate(GLOBAL char *records, whole record_bytes, GLOBAL Slot *slots, whole count,
                        GLOBAL const Layout *layouts, whole most, whole width, whole stage, GLOBAL const char *data,
                        GLOBAL char *scratch, whole scratch_bytes, whole rooms) {
    TEAM_MEMORY whole pool[TEAM_SIZE];
    SERVED
}
