// Runs a CUDA kernel on an x86-64 CPU, with a fibre for each thread of a block. Each thread runs alone from one
// barrier to the next, in the order asked for, so a missing barrier makes the two orders differ. Likewise each warp
// runs alone from one barrier of the block to the next.
//
// It is compiled with SOURCE as the kernel's file, and NAME as the kernel.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <utility>

#define __CUDACC__ 1
#define __device__
#define __global__
#define __noinline__
#define __shared__ static
#define __launch_bounds__(threads, blocks)
#define __syncthreads() meet(__LINE__, BARRIER)
#define __syncwarp() meet(__LINE__, WARP_SYNC)
#define __shfl_sync(mask, value, lane) shuffle(__LINE__, value, lane)
#define __shfl_down_sync(mask, value, gap) shuffle(__LINE__, value, threadIdx.x % WARP_THREADS + (gap))

enum { MAX_THREADS = 1024, WARP_THREADS = 32, STACK_BYTES = 1 << 18 };
enum Meeting { BARRIER, WARP_SYNC, SHUFFLE, RETURN };

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;
static void *fibres[MAX_THREADS], *scheduler, **arguments;
static int waiting_at[MAX_THREADS];  // The line, and the kind of meeting.
static long *meetings;               // Those of each block's first thread, by kind.

// Saves this fibre's registers on its stack, and resumes another. swapcontext would make a system call each time.
extern "C" void switch_fibre(void **save, void *resume);
asm(".text; .hidden switch_fibre; .globl switch_fibre; switch_fibre:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

static void meet(int line, Meeting kind) {
    waiting_at[threadIdx.x] = 4 * line + kind;
    meetings[kind] += threadIdx.x == 0;
    switch_fibre(&fibres[threadIdx.x], scheduler);
}

// Shuffles use two rows by turns, as a thread may begin the next before the others have read this one.
static bool rows[MAX_THREADS];

template <class T> static T shuffle(int line, T value, int lane) {
    static T offered[2][MAX_THREADS];
    T *row = offered[rows[threadIdx.x] ^= true];
    row[threadIdx.x] = value;
    meet(line, SHUFFLE);
    return lane < WARP_THREADS ? row[threadIdx.x / WARP_THREADS * WARP_THREADS + lane] : value;
}

#include SOURCE

template <class... Parameter, size_t... k> static void apply(void (*kernel)(Parameter...), std::index_sequence<k...>) {
    static_assert(((sizeof(Parameter) == 8) && ...), "Every argument is packed as 8 bytes.");
    kernel(*(Parameter *)arguments[k]...);
}

template <class... Parameter> constexpr int count_of(void (*)(Parameter...)) { return sizeof...(Parameter); }

static void run_thread() {
    apply(NAME, std::make_index_sequence<count_of(NAME)>());
    meet(0, RETURN);
}

static bool have_met(int first, int count) {
    for (int t = first; t < first + count; t++) {
        if (waiting_at[t] != waiting_at[first]) return false;
    }
    return true;
}

// Until its first thread reaches a barrier of the block or returns, or until the threads part.
static void run_warp(int first, int count, bool reverse) {
    do {
        for (int t = 0; t < count; t++) {
            threadIdx.x = first + (reverse ? count - 1 - t : t);
            switch_fibre(&scheduler, fibres[threadIdx.x]);
        }
    } while (have_met(first, count) && (waiting_at[first] % 4 == WARP_SYNC || waiting_at[first] % 4 == SHUFFLE));
}

static const char *run_block(int threads, bool reverse) {
    static char *stacks = (char *)aligned_alloc(64, (size_t)MAX_THREADS * STACK_BYTES);
    for (int t = 0; t < threads; t++) {
        void **top = (void **)(stacks + (t + 1L) * STACK_BYTES);
        top[-2] = (void *)run_thread;  // Where the first switch returns to, above its six registers.
        fibres[t] = top - 8;
    }
    const int warps = (threads + WARP_THREADS - 1) / WARP_THREADS;
    do {
        for (int w = 0; w < warps; w++) {
            const int first = (reverse ? warps - 1 - w : w) * WARP_THREADS;
            run_warp(first, threads - first < WARP_THREADS ? threads - first : WARP_THREADS, reverse);
        }
        if (!have_met(0, threads)) return "Threads met at different barriers.";
    } while (waiting_at[0] != RETURN);
    return nullptr;
}

// Returns what went wrong, or null.
extern "C" const char *launch(int blocks, int threads, void **given, int count, int reverse, long *counts) {
    if (count != count_of(NAME)) return "The kernel takes another number of arguments.";
    if (blocks < 1 || threads != GROUP_SIZE) return "The launch has the wrong size.";
    arguments = given;
    meetings = counts;
    gridDim.x = blocks;
    for (int b = 0; b < blocks; b++) {
        blockIdx.x = reverse ? blocks - 1 - b : b;
        if (const char *fault = run_block(threads, reverse)) return fault;
    }
    return nullptr;
}
