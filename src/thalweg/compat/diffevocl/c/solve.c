// diffevo_solve: the engine's DE, answered by the user's kernel.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "evolution.h"
#include "kernel.h"
#include "system.h"

static bool check_pointers(const char *path, const diffevo_params_t *params, double *best, double *cost, Error *error) {
    const char *missing = !path ? "path" : !params ? "params" : !best ? "best" : !cost ? "cost" : NULL;
    if (missing) return fail(error, "%s is NULL.", missing);
    if (params->eval_params.const_data_size && !params->eval_params.const_data_ptr)
        return fail(error, "const_data_ptr is NULL, but const_data_size is %u.", params->eval_params.const_data_size);
    return true;
}

// The struct has no room for a seed.
static bool choose_seed(uint64_t *seed, Error *error) {
    const char *given = getenv("DIFFEVO_SEED");
    if (!given || !*given) return system_entropy(seed) || fail(error, "No seed could be drawn: %s.", strerror(errno));
    char *end;
    errno = 0;
    *seed = strtoull(given, &end, 10);
    if (isdigit((unsigned char)*given) && !*end && !errno) return true;
    return fail(error, "DIFFEVO_SEED must be a whole number below 2^64, not \"%s\".", given);
}

static bool evolve(Evolution *run, Kernel *kernel, Error *error) {
    for (const double *points; (points = thalweg_evolution_ask(run));) {
        if (!kernel_evaluate(kernel, points, error)) return false;
        thalweg_evolution_tell(run, kernel->costs);
    }
    return true;
}

// A message quotes the user's path and source, which must not steer a terminal.
static void report(Error *error) {
    for (char *c = error->message; *c; c++) {
        if (iscntrl((unsigned char)*c) && *c != '\n' && *c != '\t') *c = '?';
    }
    fprintf(stderr, "diffevo_solve: %s\n", error->message);
}

EXPORT int diffevo_solve(const char *path, const diffevo_params_t *params, double *best, double *cost) {
    Error error;
    Kernel kernel = {0};
    Evolution *run = NULL;
    uint64_t seed;
    const bool solved = check_pointers(path, params, best, cost, &error) && choose_seed(&seed, &error) &&
                        (run = thalweg_evolution_new(params, seed, &error)) &&
                        kernel_open(&kernel, path, params, &error) && evolve(run, &kernel, &error) &&
                        thalweg_evolution_result(run, best, cost, &error);
    kernel_close(&kernel);
    thalweg_evolution_free(run);
    if (!solved) report(&error);
    return solved ? 0 : -1;
}
