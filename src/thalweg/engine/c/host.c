// Runs steppers on the CPU: packs their points into a compiled evaluator's lanes, on one thread or several.
// This file alone is not portable to devices. The build makes one library for each dtype and instruction set.
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <time.h>

#include "core/ledger.h"
#include "fit/differences.h"
#include "steppers/constrained_minimize.h"
#include "steppers/least_squares.h"
#include "steppers/line_search.h"
#include "steppers/minimize.h"
#include "steppers/search.h"

#define EXPORT __attribute__((visibility("default")))
#define MAX_LANES 32
#define MAX_WINDOW 64
#define MAX_KINDS (whole)(sizeof((Host *)0)->forms / sizeof(Forms))

typedef void Function(const real *x, const whole *problem, real *values, real *gradient, int32_t *raised,
                      void *data, void *scratch);

// A compiled evaluator. Its address is 0 until a request needs it.
typedef struct {
    whole address;
    whole data;
    whole lanes;
    whole inputs;  // This and the next two are as in the Layout of its kind of request.
    whole outputs;
    whole has_gradient;
    whole grain;  // Points that a thread takes at a time.
} Native;

// The evaluators of one kind of request.
typedef struct {
    Native in_lanes;
    Native single;  // For a request of one point, outside a batch.
} Forms;

// Why thalweg_run returned. All but the first concern the record Host.culprit.
typedef enum {
    PAUSED,
    NEEDS_CODE,
    NEEDS_DRIVER,
} Pause;

typedef struct {
    whole advance;
    whole settings;
    whole tables;
    whole records;
    whole record_bytes;
    whole count;
    whole window;  // In a batch, the problems that a thread keeps in flight; else 0.
    whole each_iteration;
    // The address of a whole for each record: how many of its answers wait for Python to fill in the flagged ones,
    // or FLAGGED while they are still being made.
    whole waiting;
    Forms forms[6];  // By the kind of request.
    wide deadline;
    // Threads share the rest through atomic operations.
    whole pause;
    whole culprit;
    whole next_record;
    whole total;
    whole grain;
    whole remaining;
    whole finished;
    whole closing;
    whole any_waiting;
} Host;

#define FLAGGED (-1)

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
        const Name##Settings *settings = (const Name##Settings *)host->settings;                      \
        char *record = (char *)ledger_of(host, index);                                                \
        Team team = {record, tables_of(&settings->rules, record, (const char *)host->tables), 0};     \
        ADVANCE(name##_step, team, settings, (Name##State *)team.record, answered);                   \
    }                                                                                                 \
    EXPORT const whole thalweg_sizes_##name[2] = {sizeof(Name##Settings), sizeof(Name##State)};

STEPPER(search, Search)
STEPPER(minimize, Minimize)
STEPPER(constrained_minimize, ConstrainedMinimize)
STEPPER(line_search, LineSearch)
STEPPER(least_squares, LeastSquares)

// Whether this CPU and its system can run this build (Intel's Software Developer's Manual, volume 1, section 14.7.1).
#ifdef __AVX2__
#include <cpuid.h>

EXPORT __attribute__((target("arch=x86-64"))) int thalweg_can_run(void) {
    const unsigned basic = bit_OSXSAVE | bit_AVX | bit_FMA, extended = bit_AVX2 | bit_BMI | bit_BMI2;
    const unsigned vector_registers = 6;
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    if ((ecx & basic) != basic) return 0;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & vector_registers) != vector_registers) return 0;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    return (ebx & extended) == extended;
}
#else
EXPORT int thalweg_can_run(void) { return 1; }
#endif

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

// A thread's own memory.
typedef struct {
    real *packed;  // [inputs + outputs + inputs][lanes]
    void *scratch;
} Space;

// Points of one kind, from any problems, that wait for a call of the evaluator.
typedef struct {
    const Native *native;
    whole count;
    whole *waiting;  // By problem, as in Host; or null.
    bool flagged;    // Whether any point needs Python. The first value of such a point is NaN.
    whole problems[MAX_LANES];
    const real *points[MAX_LANES];
    real *values[MAX_LANES];
    real *gradients[MAX_LANES];  // Null where none is asked for.
} Group;

static void open_group(Group *group, const Native *native, whole waiting) {
    group->native = native;
    group->count = 0;
    group->waiting = (whole *)waiting;
    group->flagged = false;
}

typedef real Four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));

// Put each point in its lane. Four lanes make one store, from which the evaluator's load can be forwarded.
static void pack(real *restrict x, const real *const *points, whole lanes, whole size) {
    whole lane = 0;
    for (; lane + 4 <= lanes; lane += 4) {
        const real *a = points[lane], *b = points[lane + 1], *c = points[lane + 2], *d = points[lane + 3];
        for (whole j = 0; j < size; j++) *(Four *)(x + j * lanes + lane) = (Four){a[j], b[j], c[j], d[j]};
    }
    for (; lane < lanes; lane++) {
        for (whole j = 0; j < size; j++) x[j * lanes + lane] = points[lane][j];
    }
}

static void flush_group(Group *group, Space space) {
    const Native *native = group->native;
    const whole lanes = native->lanes, size = native->inputs, outputs = native->outputs;
    if (group->count == 0) return;
    real *x = space.packed, *values = x + size * lanes;
    real *slopes = values + outputs * lanes;  // So a program with 1 + size outputs can serve as a gradient.
    int32_t raised[MAX_LANES];

    // Spare lanes repeat a point, so none is ever out of bounds.
    for (whole lane = group->count; lane < lanes; lane++) {
        group->points[lane] = group->points[0];
        group->problems[lane] = group->problems[0];
    }
    pack(x, group->points, lanes, size);
    ((Function *)native->address)(x, group->problems, values, slopes, raised, (void *)native->data, space.scratch);
    for (whole lane = 0; lane < group->count; lane++) {
        if (outputs == 1) group->values[lane][0] = values[lane];
        else for (whole j = 0; j < outputs; j++) group->values[lane][j] = values[j * lanes + lane];
        if (group->gradients[lane]) {
            for (whole j = 0; j < size; j++) group->gradients[lane][j] = slopes[j * lanes + lane];
        }
        if (raised[lane]) {
            group->values[lane][0] = NAN;
            group->flagged = true;
            if (group->waiting) __atomic_store_n(&group->waiting[group->problems[lane]], FLAGGED, __ATOMIC_RELAXED);
        }
    }
    group->count = 0;
}

// Add rows of one problem to the group, which is evaluated whenever it is full.
static void add_rows(Group *group, Space space, whole problem, whole count, const real *points, real *values,
                     real *gradients) {
    for (whole i = 0; i < count; i++) {
        whole lane = group->count++;
        group->problems[lane] = problem;
        group->points[lane] = points + i * group->native->inputs;
        group->values[lane] = values + i * group->native->outputs;
        group->gradients[lane] = gradients ? gradients + i * group->native->inputs : 0;
        if (group->count == group->native->lanes) flush_group(group, space);
    }
}

// Add granted points of a record, from its `first`.
static void add_granted(const Host *host, Group *group, Space space, whole index, whole first, whole count) {
    const Ledger *ledger = ledger_of(host, index);
    const Request *request = &ledger->request;
    const Team team = {(char *)ledger, 0, 0};
    const whole row = ledger->served + first;
    const Native *native = group->native;
    add_rows(group, space, index, count, ARRAY(real, request->points) + row * native->inputs,
             ARRAY(real, request->values) + row * native->outputs,
             native->has_gradient ? ARRAY(real, request->gradients) + row * native->inputs : 0);
}

// Give a record its answers, unless Python must first fill some in. Returns whether it has a new request.
static bool deliver(Host *host, whole index, whole answered) {
    whole *waiting = (whole *)host->waiting + index;
    if (*waiting == FLAGGED) {
        *waiting = answered;
        STORE(any_waiting, 1);
        return false;
    }
    ((Advance *)host->advance)(host, index, answered);
    return ledger_of(host, index)->status == RUNNING;
}

// The form depends on the request alone, so the order of a cost's sums never depends on threads or limits.
static const Native *native_for(const Host *host, const Request *request) {
    const Forms *forms = &host->forms[request->kind];
    return !host->window && request->count == 1 ? &forms->single : &forms->in_lanes;
}

static bool can_serve(Host *host, whole index) {
    const Request *request = &ledger_of(host, index)->request;
    if (native_for(host, request)->address) return true;
    pause_for(host, request->kind == ASK_DRIVER ? NEEDS_DRIVER : NEEDS_CODE, index);
    return false;
}

// Claim and evaluate one grain of a single problem's request. A claim counts down, and the total is read only
// after it has succeeded, so a thread that slept through the end of a request can't act on a stale one.
static bool take_grain(Host *host, Space space) {
    whole remaining = LOAD(remaining), count;
    do {
        if (remaining == 0) return false;
        whole grain = LOAD(grain);
        count = MIN(remaining, grain);
    } while (!SWAP(remaining, &remaining, remaining - count));
    Group group;
    open_group(&group, native_for(host, &ledger_of(host, 0)->request), host->waiting);
    add_granted(host, &group, space, 0, host->total - remaining, count);
    flush_group(&group, space);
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
        STORE(grain, native_for(host, &ledger->request)->grain);
        STORE(finished, 0);
        STORE(remaining, host->total);
        bool pausing = false;
        while (!pausing && take_grain(host, space)) pausing = should_pause(host);
        whole claimed = host->total - __atomic_exchange_n(&host->remaining, 0, __ATOMIC_ACQ_REL);
        for (whole spins = 0; LOAD(finished) < claimed;) idle(&spins);
        if (!deliver(host, 0, claimed)) break;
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

// Each thread steps a window of problems together, and takes a new one whenever one ends or needs Python.
static void run_batch(Host *host, Space space) {
    whole window[MAX_WINDOW], held = 0;
    Group groups[MAX_KINDS];
    for (whole kind = 0; kind < MAX_KINDS; kind++)
        open_group(&groups[kind], &host->forms[kind].in_lanes, host->waiting);
    do {
        for (whole index; held < MIN(host->window, MAX_WINDOW) && (index = ADD(next_record, 1)) < host->count;) {
            if (((const whole *)host->waiting)[index] > 0) continue;
            ((Advance *)host->advance)(host, index, 0);
            if (ledger_of(host, index)->status == RUNNING) window[held++] = index;
        }
        if (held == 0) return;
        for (whole k = 0; k < held; k++) {
            if (!can_serve(host, window[k])) return;
            const Ledger *ledger = ledger_of(host, window[k]);
            add_granted(host, &groups[ledger->request.kind], space, window[k], 0, ledger->granted);
        }
        for (whole kind = 0; kind < MAX_KINDS; kind++) flush_group(&groups[kind], space);
        for (whole k = held - 1; k >= 0; k--) {
            if (!deliver(host, window[k], ledger_of(host, window[k])->granted)) window[k] = window[--held];
        }
    } while (!should_pause(host));
}

// Evaluate rows that belong to no record. Returns whether any of them needs Python.
EXPORT int thalweg_evaluate(const Native *native, whole problem, whole count, const real *points,
                            real *values, real *gradients, real *packed, void *scratch) {
    Space space = {packed, scratch};
    Group group;
    open_group(&group, native, 0);
    add_rows(&group, space, problem, count, points, values, gradients);
    flush_group(&group, space);
    return group.flagged;
}

// What a fit needs next of residuals that Python computes.
typedef enum {
    WANTS_NOTHING,
    WANTS_POINT,
    WANTS_JACOBIAN,   // There too.
    WANTS_FAR_POINT,  // That of a revised step.
} Want;

// Steps a record until it wants the residuals at another point.
EXPORT int thalweg_serve_residuals(const Host *host, Columns *d, int index, int is_answered) {
    Ledger *ledger = ledger_of(host, index);
    while (ledger->status == RUNNING && columns_serve(d, (const Rules *)host->settings, ledger, is_answered)) {
        ((Advance *)host->advance)(host, index, 1);
        is_answered = false;
    }
    if (ledger->status != RUNNING) return WANTS_NOTHING;
    if (d->is_given && ledger->request.kind == ASK_GRAM) return WANTS_JACOBIAN;
    return d->round > 0 ? WANTS_FAR_POINT : WANTS_POINT;
}

EXPORT wide thalweg_sum_of_squares(const wide *residuals, whole count) { return long_dot(residuals, residuals, count); }
EXPORT int thalweg_columns_begin(Columns *d, const real *inputs) { return (int)columns_begin(d, inputs); }
EXPORT int thalweg_columns_take(Columns *d) { return (int)columns_take(d); }
EXPORT void thalweg_columns_gram(Columns *d, const real *inputs, real *values) { columns_gram(d, inputs, values); }

EXPORT void thalweg_begin_slice(Host *host, double seconds, whole each_iteration) {
    host->deadline = now() + seconds;
    host->each_iteration = each_iteration;
    host->pause = host->next_record = host->remaining = host->closing = 0;
}

// Work until the deadline, a pause or the end. Every thread of a slice calls this, with its own memory.
EXPORT void thalweg_run(Host *host, whole thread, real *packed, void *scratch) {
    Space space = {packed, scratch};
    if (host->window) run_batch(host, space);
    else if (thread == 0) lead_one_problem(host, space);
    else help_one_problem(host, space);
}
