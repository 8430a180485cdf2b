// What kernels need beyond portable.h: their declaration, and their place in a launch.
// A work-group is one team, or GROUP_SIZE teams of a single lane.
#ifndef THALWEG_TEAM_H
#define THALWEG_TEAM_H

#include "../core/ledger.h"

#ifndef GROUP_SIZE
#define GROUP_SIZE TEAM_SIZE
#endif

#ifdef __OPENCL_VERSION__
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define TEAM_MEMORY __local
#define TEAM_INDEX ((whole)(TEAM_SIZE == 1 ? get_global_id(0) : get_group_id(0)))
#define TEAM_COUNT ((whole)(TEAM_SIZE == 1 ? get_global_size(0) : get_num_groups(0)))
#else
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE, 1)  // Told of 1, ptxas spills only if it must.
#define TEAM_MEMORY __shared__
#define TEAM_INDEX (TEAM_SIZE == 1 ? (whole)blockIdx.x * GROUP_SIZE + threadIdx.x : (whole)blockIdx.x)
#define TEAM_COUNT ((whole)gridDim.x * (GROUP_SIZE / TEAM_SIZE))
#endif

// How the stepper left a problem.
typedef enum {
    SLOT_GOING,  // It has a request for the cost's kernel.
    SLOT_ENDED,
    SLOT_FOR_HOST,   // The device has no code for its request.
    SLOT_UNCHECKED,  // It holds the first answers of some code, which the host wants to compare with Python.
    SLOT_RAISED,     // Python must answer some of its points.
} SlotOutcome;

// A problem's place in a launch: all that passes between the kernels and the host while a solve is under way.
typedef struct {
    bits32 index;     // Of its record.
    bits32 answered;  // Answers that are in the record, and that the ledger has yet to take.
    bits32 raised;
    bits32 outcome;
    bits32 kind;   // Of its request.
    bits32 turns;  // That it has taken, since the host last cleared this.
} Slot;

#endif
