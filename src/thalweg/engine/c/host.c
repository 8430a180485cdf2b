// Runs steppers on the CPU: packs their points into a compiled evaluator's lanes, on one thread or several.
// This file alone is not portable to devices. The build makes one library for each dtype and instruction set.
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <time.h>

#include "ledger.h"
#if __has_include("search_stepper.h")
#include "search_stepper.h"
#define HAS_SEARCH
#endif
#if __has_include("minimize_stepper.h")
#include "minimize_stepper.h"
#define HAS_MINIMIZE
#endif
#if __has_include("line_search_stepper.h")
#include "line_search_stepper.h"
#define HAS_LINE_SEARCH
#endif

#define EXPORT __attribute__((visibility("default")))
#define MAX_LANES 32
#define WINDOW 32  // Problems that one thread keeps in flight: enough to fill lanes, few enough for the cache.

typedef void Function(const real *x, const whole *problem, real *values, real *gradient, int32_t *raised,
                      void *data, void *scratch);

// A compiled evaluator. Its address is 0 until a request needs it.
typedef struct {
    whole address;
    whole data;
    whole lanes;
} Native;

// Why thalweg_run returned. All but the first concern the record Host.culprit.
typedef enum {
    PAUSED,
    NEEDS_CODE,
    NEEDS_DRIVER,
    RAISED,
} Pause;

typedef struct {
    whole advance;
    whole settings;
    whole tables;
    whole records;
    whole record_bytes;
    whole count;
    whole batch;
    whole threads;
    whole grain;  // Points that a thread takes at a time: a multiple of MAX_LANES, or of the lanes in use.
    whole each_iteration;
    Native natives[6];  // By 2 * kind of request + (a lone point).
    wide deadline;
    // The rest is zeroed before each slice, and changed atomically during it.
    whole pause;
    whole culprit;
    whole next_record;
    whole total;
    whole remaining;
    whole finished;
    whole closing;
} Host;

typedef void Advance(const Host *host, whole index, whole answered);

#define LOAD(field) __atomic_load_n(&host->field, __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&host->field, value, __ATOMIC_RELEASE)
#define ADD(field, value) __atomic_fetch_add(&host->field, value, __ATOMIC_ACQ_REL)
#define SWAP(field, old, new) \
    __atomic_compare_exchange_n(&host->field, old, new, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

static Ledger *ledger_of(const Host *host, whole index) {
    return (Ledger *)(host->records + index * host->record_bytes);
}

#define STEPPER(name, Name)                                                                           \
    EXPORT void thalweg_advance_##name(const Host *host, whole index, whole answered) {               \
        Team team = {(char *)ledger_of(host, index), (const char *)host->tables, 0};                  \
        ADVANCE(name##_step, team, (const Name##Settings *)host->settings, (Name##State *)team.record, \
                answered);                                                                            \
    }                                                                                                 \
    EXPORT const whole thalweg_sizes_##name[2] = {sizeof(Name##Settings), sizeof(Name##State)};

#ifdef HAS_SEARCH
STEPPER(search, Search)
#endif
#ifdef HAS_MINIMIZE
STEPPER(minimize, Minimize)
#endif
#ifdef HAS_LINE_SEARCH
STEPPER(line_search, LineSearch)
#endif

EXPORT int thalweg_has_avx2(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return 0;
#endif
}

static wide now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static bool should_pause(Host *host) { return LOAD(pause) != PAUSED || now() >= host->deadline; }

static void pause_for(Host *host, whole reason, whole index) {
    whole none = PAUSED;
    if (SWAP(pause, &none, reason)) host->culprit = index;
}

// Points of one kind, from any problems, that wait for a call of the evaluator.
typedef struct {
    whole count;
    whole index[MAX_LANES];
    whole row[MAX_LANES];
} Group;

// A thread's own memory.
typedef struct {
    real *packed;  // [size + size + outputs][MAX_LANES]
    void *scratch;
} Space;

// The form depends on the request alone, so the order of a cost's sums never depends on threads or limits.
static const Native *native_for(const Host *host, const Request *request) {
    return &host->natives[2 * request->kind + (!host->batch && request->count == 1)];
}

static void evaluate_group(Host *host, Group *group, Space space) {
    const Rules *rules = (const Rules *)host->settings;
    const Request *any = &ledger_of(host, group->index[0])->request;
    const Native *native = native_for(host, any);
    const whole lanes = native->lanes, size = rules->size;
    const whole outputs = any->kind == ASK_CONSTRAINTS ? rules->constraints : 1;
    const bool gradient = any->kind == ASK_GRADIENT;
    real *x = space.packed, *values = x + size * lanes;
    real *slopes = values + outputs * lanes;  // So a program with 1 + size outputs can serve as a gradient.
    whole problems[MAX_LANES];
    int32_t raised[MAX_LANES];

    for (whole lane = 0; lane < lanes; lane++) {
        whole k = MIN(lane, group->count - 1);  // Spare lanes repeat a point, so none is ever out of bounds.
        const Ledger *ledger = ledger_of(host, group->index[k]);
        const real *point = (const real *)((const char *)ledger + ledger->request.points) + group->row[k] * size;
        for (whole j = 0; j < size; j++) x[j * lanes + lane] = point[j];
        problems[lane] = ledger->problem;
    }
    ((Function *)native->address)(x, problems, values, slopes, raised, (void *)native->data, space.scratch);
    for (whole lane = 0; lane < group->count; lane++) {
        Ledger *ledger = ledger_of(host, group->index[lane]);
        real *to = (real *)((char *)ledger + ledger->request.values) + group->row[lane] * outputs;
        for (whole j = 0; j < outputs; j++) to[j] = values[j * lanes + lane];
        if (gradient) {
            to = (real *)((char *)ledger + ledger->request.gradients) + group->row[lane] * size;
            for (whole j = 0; j < size; j++) to[j] = slopes[j * lanes + lane];
        }
        if (raised[lane]) pause_for(host, RAISED, group->index[lane]);
    }
    group->count = 0;
}

// Add granted points [first, last) of a record to the group, which is evaluated whenever it is full.
static void enqueue(Host *host, Group *group, Space space, whole index, whole first, whole last) {
    const Ledger *ledger = ledger_of(host, index);
    const whole lanes = native_for(host, &ledger->request)->lanes;
    for (whole i = first; i < last; i++) {
        group->index[group->count] = index;
        group->row[group->count] = ledger->served + i;
        if (++group->count == lanes) evaluate_group(host, group, space);
    }
}

static bool can_serve(Host *host, whole index) {
    const Request *request = &ledger_of(host, index)->request;
    if (request->kind != ASK_DRIVER && native_for(host, request)->address) return true;
    pause_for(host, request->kind == ASK_DRIVER ? NEEDS_DRIVER : NEEDS_CODE, index);
    return false;
}

// Claim and evaluate one grain of a lone problem's request. A claim counts down, and the total is read only
// after it has succeeded, so a thread that slept through the end of a request can't act on a stale one.
static bool take_grain(Host *host, Space space) {
    whole remaining = LOAD(remaining);
    do {
        if (remaining == 0) return false;
    } while (!SWAP(remaining, &remaining, MAX(remaining - host->grain, 0)));
    whole first = host->total - remaining, count = MIN(remaining, host->grain);
    Group group;
    group.count = 0;
    enqueue(host, &group, space, 0, first, first + count);
    if (group.count) evaluate_group(host, &group, space);
    ADD(finished, count);
    return true;
}

static void idle(whole *spins) {
    if (++*spins > 2000) sched_yield();  // Empirical: spin through a generation's own work, but no longer.
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void lead_one_problem(Host *host, Space space) {
    const Ledger *ledger = ledger_of(host, 0);
    const whole iterations = ledger->iterations;
    while (ledger->status == RUNNING && can_serve(host, 0)) {
        host->total = ledger->granted;
        STORE(finished, 0);
        STORE(remaining, host->total);
        bool pausing = false;
        while (!pausing && take_grain(host, space)) pausing = should_pause(host);
        whole claimed = host->total - __atomic_exchange_n(&host->remaining, 0, __ATOMIC_ACQ_REL);
        for (whole spins = 0; LOAD(finished) < claimed;) idle(&spins);
        if (LOAD(pause) == RAISED) break;
        ((Advance *)host->advance)(host, 0, claimed);
        if (pausing || (host->each_iteration && ledger->iterations != iterations)) break;
    }
    STORE(closing, 1);
}

static void help_one_problem(Host *host, Space space) {
    for (whole spins = 0; !LOAD(closing);) {
        if (take_grain(host, space)) spins = 0;
        else idle(&spins);
    }
}

// Each thread steps a window of problems together, and takes a new one whenever one ends.
static void run_batch(Host *host, Space space) {
    whole window[WINDOW], held = 0;
    Group groups[ASK_DRIVER];
    for (whole kind = 0; kind < ASK_DRIVER; kind++) groups[kind].count = 0;
    // Few problems are shared out evenly. Many fill the window, as far as a short slice allows.
    const whole capacity = CLAMP((host->count + host->threads - 1) / host->threads, 1, host->batch);
    do {
        for (whole index; held < MIN(capacity, WINDOW) && (index = ADD(next_record, 1)) < host->count;) {
            ((Advance *)host->advance)(host, index, 0);
            if (ledger_of(host, index)->status == RUNNING) window[held++] = index;
        }
        if (held == 0) return;
        for (whole k = 0; k < held; k++) {
            if (!can_serve(host, window[k])) return;
            const Ledger *ledger = ledger_of(host, window[k]);
            enqueue(host, &groups[ledger->request.kind], space, window[k], 0, ledger->granted);
        }
        for (whole kind = 0; kind < ASK_DRIVER; kind++) {
            if (groups[kind].count) evaluate_group(host, &groups[kind], space);
        }
        if (LOAD(pause) != PAUSED) return;
        for (whole k = held - 1; k >= 0; k--) {
            const Ledger *ledger = ledger_of(host, window[k]);
            ((Advance *)host->advance)(host, window[k], ledger->granted);
            if (ledger->status != RUNNING) window[k] = window[--held];
        }
    } while (!should_pause(host));
}

EXPORT void thalweg_set_deadline(Host *host, double seconds) { host->deadline = now() + seconds; }

// Work until the deadline, a pause or the end. Every thread of a slice calls this, with its own memory.
EXPORT void thalweg_run(Host *host, whole thread, real *packed, void *scratch) {
    Space space = {packed, scratch};
    if (host->batch) run_batch(host, space);
    else if (thread == 0) lead_one_problem(host, space);
    else help_one_problem(host, space);
}
