#include "opencl.h"

#include <pthread.h>
#include <stdlib.h>

#include "system.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MAX_LISTED 32  // Platforms, and devices of one kind in each.

static const uint64_t PREFERENCE[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_ACCELERATOR};
static const char PROBE[] =
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "__kernel void probe(__global double *x) { x[0] *= 3; }\n";

// Several drivers are unsafe in their first calls, and in two builds at once.
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER, building = PTHREAD_MUTEX_INITIALIZER;

static void explain_build(const Device *device, Handle program, const char *name, int32_t code, Error *error) {
    size_t size = 0;
    device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fail(error, "%s does not build on %s (OpenCL error %d):\n%s", name, device->name, code, log ? log : "");
    free(log);
}

Handle device_build(const Device *device, const char *name, const char **pieces, uint32_t count, const char *options,
                    Error *error) {
    int32_t code;
    Handle program = device->cl.CreateProgramWithSource(device->context, count, pieces, NULL, &code);
    if (!program) {
        fail(error, "%s did not accept %s (OpenCL error %d).", device->name, name, code);
        return NULL;
    }
    pthread_mutex_lock(&building);
    code = device->cl.BuildProgram(program, 1, &device->id, options, NULL, NULL);
    pthread_mutex_unlock(&building);
    if (code == CL_SUCCESS) return program;
    explain_build(device, program, name, code, error);
    device->cl.ReleaseProgram(program);
    return NULL;
}

static bool load(OpenCL *cl, const char *name) {
    void *library = system_library(name);
    bool whole = library != NULL;
#define FIND(result, name, ...) whole = whole && (*(void **)&cl->name = system_symbol(library, "cl" #name));
    OPENCL_FUNCTIONS(FIND)
    return whole;
}

// With AVX-512, the vectoriser of Intel's driver for CPUs (2026.2) miscompiles some subtracting sums. Its only switch
// is this variable, which it reads as a context is made.
static Handle create_context(const Device *device, uint64_t kind, int32_t *code) {
    const char *const variable = "CL_CONFIG_USE_VECTORIZER";
    const bool is_ours = kind == CL_DEVICE_TYPE_CPU && !getenv(variable) && system_set_variable(variable, "False");
    Handle context = device->cl.CreateContext(NULL, 1, &device->id, NULL, NULL, code);
    if (is_ours) system_set_variable(variable, NULL);
    return context;
}

// A driver may list a device that it can't build for.
static bool try_device(Device *device, uint64_t kind, Error *error) {
    const OpenCL *cl = &device->cl;
    cl->GetDeviceInfo(device->id, CL_DEVICE_NAME, sizeof device->name, device->name, NULL);
    cl->GetDeviceInfo(device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(uint64_t), &device->largest_allocation, NULL);
    cl->GetDeviceInfo(device->id, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, sizeof(uint64_t), &device->constant_bytes, NULL);
    cl->GetDeviceInfo(device->id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(uint64_t), &device->local_bytes, NULL);
    int32_t code;
    device->context = create_context(device, kind, &code);
    if (!device->context) return fail(error, "%s can't be opened (OpenCL error %d).", device->name, code);
    Handle program = device_build(device, "A test kernel in double", (const char *[]){PROBE}, 1, "", error);
    if (program) cl->ReleaseProgram(program);
    else cl->ReleaseContext(device->context);
    return program != NULL;
}

static bool try_kind(Device *device, uint64_t kind, Error *error) {
    Handle platforms[MAX_LISTED], ids[MAX_LISTED];
    uint32_t platform_count, count;
    if (device->cl.GetPlatformIDs(MAX_LISTED, platforms, &platform_count) != CL_SUCCESS) return false;
    for (uint32_t p = 0; p < platform_count && p < MAX_LISTED; p++) {
        if (device->cl.GetDeviceIDs(platforms[p], kind, MAX_LISTED, ids, &count) != CL_SUCCESS) continue;
        for (uint32_t d = 0; d < count && d < MAX_LISTED; d++) {
            device->id = ids[d];
            if (try_device(device, kind, error)) return true;
        }
    }
    return false;
}

static Device chosen;

static bool find(void *error) {
    fail(error, "No OpenCL driver was found. Install your GPU's, or PoCL for a CPU. Or pip install intel-opencl-rt "
                "intel-cmplr-lib-rt, and link again with thalweg c-flags.");
    for (const char *const *name = OPENCL_LIBRARIES; *name; name++) {
        if (!load(&chosen.cl, *name)) continue;
        for (size_t kind = 0; kind < COUNT(PREFERENCE); kind++) {
            if (try_kind(&chosen, PREFERENCE[kind], error)) return true;
        }
    }
    return false;
}

const Device *device_open(Error *error) {
    static bool is_open;
    pthread_mutex_lock(&opening);
    const bool found = is_open = is_open || system_keeping_signal_stack(find, error);
    pthread_mutex_unlock(&opening);
    return found ? &chosen : NULL;
}
