// The kernel that gives each slot's record one turn. STEP, SETTINGS and STATE name the stepper. It knows nothing of
// the cost or of any size, so one build serves every problem.
#include "team.h"

// Whether a plain pointer can reach global memory. If not, the settings and the state are copied.
#if defined(__CUDACC__) || __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
#define GENERIC_POINTERS 1
#else
#define GENERIC_POINTERS 0
#endif

// `served` and `unchecked` have a bit for each kind of request.
KERNEL thalweg_advance(GLOBAL char *records, whole record_bytes, GLOBAL Slot *slots, whole count,
                       GLOBAL const SETTINGS *restrict given, GLOBAL const char *tables, whole served,
                       whole unchecked) {
    TEAM_MEMORY wide votes[TEAM_SIZE];
    if (TEAM_INDEX >= count) return;
    GLOBAL Slot *slot = slots + TEAM_INDEX;
    const whole answered = slot->answered;
    const bool has_ended = slot->outcome == SLOT_ENDED;
    const bool must_wait = slot->raised || (answered && (unchecked >> slot->kind & 1));
    SYNC();
    if (must_wait && LEADER) slot->outcome = slot->raised ? SLOT_RAISED : SLOT_UNCHECKED;
    if (must_wait || has_ended) return;

    GLOBAL char *record = records + slot->index * record_bytes;
#if GENERIC_POINTERS
    const SETTINGS *settings = given;
#else
    const SETTINGS own_settings = *given, *settings = &own_settings;
#endif
#if GENERIC_POINTERS && TEAM_SIZE == 1
    STATE *state = (GLOBAL STATE *)record;
#else
    STATE own_state = *(GLOBAL const STATE *)record, *state = &own_state;
#endif
    const Team team = {record, tables_of(&settings->rules, record, tables), votes};
    ADVANCE(STEP, team, settings, state, answered);
    if (!LEADER) return;
#if !(GENERIC_POINTERS && TEAM_SIZE == 1)
    *(GLOBAL STATE *)record = own_state;
#endif
    const whole kind = state->ledger.request.kind;
    slot->outcome = state->ledger.status != RUNNING ? SLOT_ENDED : served >> kind & 1 ? SLOT_GOING : SLOT_FOR_HOST;
    slot->kind = (bits32)kind;
    slot->answered = 0;
    slot->turns++;
}
