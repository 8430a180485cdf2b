// What differs between operating systems: loading a driver, the environment, signal stacks, paths and entropy.
#ifndef DIFFEVO_SYSTEM_H
#define DIFFEVO_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The files that may hold an OpenCL driver, best first, and then NULL.
extern const char *const OPENCL_LIBRARIES[];

// The library is never closed, as drivers leave threads running. Each returns NULL if there is none of that name.
void *system_library(const char *name);
void *system_symbol(void *library, const char *name);

// A NULL value removes the variable.
bool system_set_variable(const char *name, const char *value);

// Calls the function, and then puts back the thread's signal stack. A driver's LLVM replaces that as it starts, and
// AddressSanitizer then aborts.
bool system_keeping_signal_stack(bool (*function)(void *), void *argument);

// Where the last part of a path begins.
const char *system_file_name(const char *path);

// On failure, errno says why.
bool system_entropy(uint64_t *bits);

#endif
