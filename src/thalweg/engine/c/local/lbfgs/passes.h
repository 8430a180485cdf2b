// Passes over long vectors, block by block. The blocks don't depend on the threads that share them, so nor does any
// sum.
#ifndef THALWEG_LOCAL_LBFGS_PASSES_H
#define THALWEG_LOCAL_LBFGS_PASSES_H

#include "../../core/spread.h"
#include "state.h"

typedef enum {
    LBFGS_BLOCK = 2048,
} LbfgsBlock;

typedef struct {
    Lbfgs run;
    whole age;
    wide factor;
} LbfgsPass;

DEVICE_FN whole lbfgs_block_length(Lbfgs run) { return VECTOR_PARTS > 1 ? LBFGS_BLOCK : run.size; }
DEVICE_FN whole lbfgs_blocks(Lbfgs run) { return (run.size - 1) / lbfgs_block_length(run) + 1; }

// Begins a function of (const void *context, whole block). It declares pass, run, first and count.
#define LBFGS_OPEN_BLOCK                                   \
    const LbfgsPass *pass = (const LbfgsPass *)context;    \
    const Lbfgs run = pass->run;                           \
    const whole first = block * lbfgs_block_length(run);   \
    const whole count = MIN(lbfgs_block_length(run), run.size - first)

#define LBFGS_PASS(function, age, factor)                                          \
    do {                                                                           \
        const LbfgsPass pass = {run, age, factor};                                 \
        if (run.size <= LBFGS_BLOCK) function(&pass, 0);                           \
        else SPREAD(function, &pass, lbfgs_blocks(run), run.settings->threads);    \
    } while (0)

// The same solve, with only `count` of its variables. Its pairs are still those of the whole.
DEVICE_FN void lbfgs_narrow(Lbfgs *run, whole first, whole count) {
    run->size = count;
    run->x += first;
    run->g += first;
    run->d += first;
    run->least_scales += first;
    run->weights += first;
    run->box.lower += first;
    run->box.upper += first;
}

// Each block leaves its parts of two results, which lbfgs_total and lbfgs_highest then combine.
DEVICE_FN void lbfgs_leave(Lbfgs run, whole block, wide first, wide second) {
    GLOBAL wide *parts = LBFGS_ARRAY(wide, run.settings->products) + 2 * block;
    if (LEADER) {
        parts[0] = first;
        parts[1] = second;
    }
    SYNC();
}

DEVICE_FN wide lbfgs_total(Lbfgs run, whole result) {
    GLOBAL const wide *parts = LBFGS_ARRAY(wide, run.settings->products) + result;
    wide total = parts[0];
    for (whole block = 1; block < lbfgs_blocks(run); block++) total += parts[2 * block];
    return total;
}

DEVICE_FN wide lbfgs_highest(Lbfgs run, whole result) {
    GLOBAL const wide *parts = LBFGS_ARRAY(wide, run.settings->products) + result;
    wide highest = parts[0];
    for (whole block = 1; block < lbfgs_blocks(run); block++) highest = MAX(parts[2 * block], highest);
    return highest;
}

#endif
