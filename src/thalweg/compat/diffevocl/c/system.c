#define _XOPEN_SOURCE 700
#define _CRT_RAND_S
#include "system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

const char *const OPENCL_LIBRARIES[] = {"OpenCL.dll", NULL};

void *system_library(const char *name) { return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS); }

void *system_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }

bool system_set_variable(const char *name, const char *value) { return _putenv_s(name, value ? value : "") == 0; }

bool system_keeping_signal_stack(bool (*function)(void *), void *argument) { return function(argument); }

#define SEPARATORS "/\\"

bool system_entropy(uint64_t *bits) {
    unsigned low, high;
    if (rand_s(&low) || rand_s(&high)) return false;
    *bits = (uint64_t)high << 32 | low;
    return true;
}
#else
#include <dlfcn.h>
#include <signal.h>

#ifdef __APPLE__
const char *const OPENCL_LIBRARIES[] = {"libOpenCL.dylib", "/System/Library/Frameworks/OpenCL.framework/OpenCL", NULL};
#else
// The system's loader; and Intel's driver for CPUs, whose Python package puts it where no loader looks.
const char *const OPENCL_LIBRARIES[] = {"libOpenCL.so.1", "libintelocl.so", NULL};
#endif

void *system_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void *system_symbol(void *library, const char *name) { return dlsym(library, name); }

bool system_set_variable(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

bool system_keeping_signal_stack(bool (*function)(void *), void *argument) {
    stack_t signal_stack;
    sigaltstack(NULL, &signal_stack);
    const bool result = function(argument);
    sigaltstack(&signal_stack, NULL);
    return result;
}

#define SEPARATORS "/"

bool system_entropy(uint64_t *bits) {
    FILE *file = fopen("/dev/urandom", "rb");
    const bool is_read = file && fread(bits, sizeof *bits, 1, file) == 1;
    if (file) fclose(file);
    return is_read;
}
#endif

const char *system_file_name(const char *path) {
    for (const char *separator; (separator = strpbrk(path, SEPARATORS));) path = separator + 1;
    return path;
}
