// Reductions over a team of several lanes: by shuffles within CUDA's warps, by OpenCL's sub-groups, or else through
// memory. The order is fixed, every lane gets the same bits, and each implies SYNC().
//
//     TEAM_REDUCE(terms, type, total, combined)
//     TEAM_REDUCE_AS(operation, terms, type, total, combined)
//
// `terms` is local memory with room for a `type` from each lane. `combined` is an expression in `total` and `other`.
// In the second form it is the `operation` add or max, which sub-groups have.
#ifndef THALWEG_CORE_REDUCE_H
#define THALWEG_CORE_REDUCE_H

// The last step: the team has `parts`, and the first lane of each holds its total.
#define REDUCE_PARTS(terms, type, total, combined, is_first, part, parts) \
    SYNC();                                                               \
    if ((parts) > 1) {                                                    \
        if (is_first) ((LOCAL type *)(terms))[part] = total;              \
        SYNC();                                                           \
        total = ((LOCAL type *)(terms))[0];                               \
        for (int next_part = 1; next_part < (int)(parts); next_part++) {  \
            const type other = ((LOCAL type *)(terms))[next_part];        \
            total = combined;                                             \
        }                                                                 \
    }

#if defined(__CUDACC__) && TEAM_SIZE % WARP_LANES == 0
#define TEAM_REDUCE(terms, type, total, combined)                                                                     \
    do {                                                                                                              \
        for (int gap = WARP_LANES / 2; gap > 0; gap /= 2) {                                                           \
            const type other = __shfl_down_sync(~0u, total, gap);                                                     \
            total = combined;                                                                                         \
        }                                                                                                             \
        if (TEAM_SIZE == WARP_LANES) total = __shfl_sync(~0u, total, 0);                                              \
        REDUCE_PARTS(terms, type, total, combined, LANE % WARP_LANES == 0, LANE / WARP_LANES, TEAM_SIZE / WARP_LANES) \
    } while (0)
#else
// In a large team, a few lanes first take a column of the terms each.
#define REDUCE_COLUMNS (TEAM_SIZE > WARP_LANES ? 16 : TEAM_SIZE)
#define TEAM_REDUCE(terms, type, total, combined)                                                              \
    do {                                                                                                       \
        if (REDUCE_COLUMNS < TEAM_SIZE) {                                                                      \
            SYNC();                                                                                            \
            ((LOCAL type *)(terms))[LANE] = total;                                                             \
            SYNC();                                                                                            \
            for (int k = LANE + REDUCE_COLUMNS; LANE < REDUCE_COLUMNS && k < TEAM_SIZE; k += REDUCE_COLUMNS) { \
                const type other = ((LOCAL type *)(terms))[k];                                                 \
                total = combined;                                                                              \
            }                                                                                                  \
        }                                                                                                      \
        REDUCE_PARTS(terms, type, total, combined, LANE < REDUCE_COLUMNS, LANE, REDUCE_COLUMNS)                \
    } while (0)
#endif

#if __OPENCL_C_VERSION__ >= 200 && (defined(cl_khr_subgroups) || defined(__opencl_c_subgroups))
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define TEAM_REDUCE_AS(operation, terms, type, total, combined)                                       \
    do {                                                                                              \
        total = sub_group_reduce_##operation(total);                                                  \
        REDUCE_PARTS(terms, type, total, combined, get_sub_group_local_id() == 0, get_sub_group_id(), \
                     get_num_sub_groups())                                                            \
    } while (0)
#else
#define TEAM_REDUCE_AS(operation, terms, type, total, combined) TEAM_REDUCE(terms, type, total, combined)
#endif

#endif
