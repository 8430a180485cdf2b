// The C subset that the host compiler, OpenCL and NVRTC all accept, and the team that runs a stepper.
//
// A team works on one problem: a single thread, or on a GPU perhaps a work-group. Every lane holds its own
// copy of the stepper's scalars and takes the same branches. Arrays are shared, so:
//   - write them in an EACH loop, or under `if (LEADER)`;
//   - SYNC() between a write and another lane's read, and between a read and another lane's write;
//   - never SYNC(), or call a team_ function, inside EACH or under LEADER.
#ifndef THALWEG_CORE_PORTABLE_H
#define THALWEG_CORE_PORTABLE_H

#if defined(__OPENCL_VERSION__)
#ifndef THALWEG_NARROW
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF
#define GLOBAL __global
#define LOCAL __local
#define DEVICE_FN static inline
#define restrict  // Oclgrind, which checks the kernels, can't run code that has it.
#define half half_  // A type in OpenCL, and a natural name for a variable.
#define local local_  // Likewise a keyword.
typedef long whole;
typedef ulong bits64;
typedef uint bits32;
#elif defined(__CUDACC__)
#define GLOBAL
#define LOCAL
#define DEVICE_FN static __device__ inline
#define restrict __restrict__
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#endif
typedef long long whole;
typedef unsigned long long bits64;
typedef unsigned int bits32;
#else
#include <stdbool.h>
#include <stdint.h>
#include <tgmath.h>
#undef I
#undef complex
#define GLOBAL
#define LOCAL
#define DEVICE_FN static inline
typedef int64_t whole;
typedef uint64_t bits64;
typedef uint32_t bits32;
#endif

// `real` holds points, costs and gradients.
#ifdef THALWEG_FLOAT32
typedef float real;
#define REAL_EPSILON 1.1920928955078125e-7f
#define REAL_TINY 1.17549435e-38f
#define REAL_MAX 3.40282347e38f
#else
typedef double real;
#define REAL_EPSILON 2.220446049250313e-16
#define REAL_TINY 2.2250738585072014e-308
#define REAL_MAX 1.7976931348623157e308
#endif

// `wide` holds scalars and sums. It is float64 except on a device that has none.
#ifdef THALWEG_NARROW
typedef float wide;
#else
typedef double wide;
#endif

#define WIDE_EPSILON ((wide)(sizeof(wide) == 8 ? 2.220446049250313e-16f : 1.1920929e-7f))
#define ROOT_EPSILON ((wide)(sizeof(real) == 8 ? 1.4901161e-8f : 3.4526698e-4f))  // Of a real.

// For large functions with several callers, and to keep rare work out of a search's loop.
// Also for some that return a struct: inlined, they leave an intrinsic that Oclgrind can't run.
#if defined(__CUDACC__)
#define OUTLINED_FN static __device__ __noinline__
#else
#define OUTLINED_FN static __attribute__((noinline))
#endif

// A GPU's registers are what limits its threads. A LARGE_FN is kept apart from its callers there, so that they hold
// few while it runs. An `ordinal`, an index within a small matrix, takes one where a whole takes two.
#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#define LARGE_FN OUTLINED_FN
typedef int ordinal;
#else
#define LARGE_FN DEVICE_FN
typedef whole ordinal;
#endif

// Where an array begins, in bytes: in a problem's record, or in the tables that all problems share.
typedef whole offset;

typedef struct {
    GLOBAL char *record;
    GLOBAL const char *tables;
    LOCAL wide *votes;  // One for each lane.
} Team;

#define ARRAY(type, at) ((GLOBAL type *)(team.record + (at)))
#define TABLE(type, at) ((GLOBAL const type *)(team.tables + (at)))
#define OWN_TABLE(type, at) ((GLOBAL type *)(team.tables + (at)))  // Only with Rules.own_tables.

#ifndef TEAM_SIZE
#define TEAM_SIZE 1
#endif

#define WARP_LANES 32  // CUDA's lanes that run as one.

#if TEAM_SIZE == 1
#define LANE 0
#define SYNC() ((void)0)
#elif defined(__OPENCL_VERSION__)
#define LANE ((whole)get_local_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define LANE ((whole)threadIdx.x)
#define SYNC() (TEAM_SIZE == WARP_LANES ? __syncwarp() : __syncthreads())
#endif

#define LEADER (LANE == 0)
#define EACH(i, count) for (whole i = LANE; i < (count); i += TEAM_SIZE)

// Unlike fmin and fmax these become one instruction. With a NaN they give their second argument.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)

#include "reduce.h"

// The team_ functions give every lane the same answer, and imply SYNC().
DEVICE_FN wide team_sum(Team team, wide total) {
    if (TEAM_SIZE > 1) TEAM_REDUCE_AS(add, team.votes, wide, total, total + other);
    return total;
}

DEVICE_FN wide team_max(Team team, wide largest) {
    if (TEAM_SIZE > 1) TEAM_REDUCE_AS(max, team.votes, wide, largest, MAX(other, largest));
    return largest;
}

DEVICE_FN wide team_min(Team team, wide mine) { return -team_max(team, -mine); }

DEVICE_FN bool team_any(Team team, bool mine) { return team_max(team, mine ? 1 : 0) > 0; }

DEVICE_FN void team_copy(GLOBAL real *restrict to, GLOBAL const real *restrict from, whole count) {
    SYNC();
    EACH(i, count) to[i] = from[i];
    SYNC();
}

#endif
