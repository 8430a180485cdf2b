// The little of MinGW's runtime that the engine and libdiffevo call, written on Windows' own.
//
// Zig would otherwise compile the whole of that runtime, which takes far longer than the engine does, and would put
// its own maths functions in place of the system's.
#define WIN32_LEAN_AND_MEAN
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <windows.h>

BOOL DllMainCRTStartup(HINSTANCE library, DWORD reason, void *reserved) { return TRUE; }

// A stack grows only by a touch of its next page. The compiler calls this with the size of a large frame in rax, and
// expects every register to be kept.
__attribute__((naked)) void ___chkstk_ms(void) {
    __asm__("    push %rcx\n"
            "    xor %ecx, %ecx\n"
            "1:  sub $4096, %rcx\n"
            "    test %al, (%rsp, %rcx)\n"
            "    add %rax, %rcx\n"
            "    jle 2f\n"
            "    sub %rax, %rcx\n"
            "    jmp 1b\n"
            "2:  pop %rcx\n"
            "    ret");
}

// No attributes are taken, and no result is kept.
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    *thread = (pthread_t)CreateThread(NULL, 0, (LPTHREAD_START_ROUTINE)(void *)function, argument, 0, NULL);
    return *thread ? 0 : EAGAIN;
}

int pthread_join(pthread_t thread, void **result) {
    WaitForSingleObject((HANDLE)thread, INFINITE);
    CloseHandle((HANDLE)thread);
    return 0;
}

// It polls, as locks are held only while a driver starts or builds.
int pthread_mutex_lock(pthread_mutex_t *mutex) {
    while (__atomic_exchange_n(mutex, 0, __ATOMIC_ACQUIRE) != PTHREAD_MUTEX_INITIALIZER) Sleep(1);
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    __atomic_store_n(mutex, PTHREAD_MUTEX_INITIALIZER, __ATOMIC_RELEASE);
    return 0;
}

int sched_yield(void) {
    SwitchToThread();
    return 0;
}

// Every clock is the monotonic one.
int clock_gettime64(clockid_t clock, struct _timespec64 *time) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    time->tv_sec = ticks.QuadPart / rate.QuadPart;
    time->tv_nsec = ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
    return 0;
}

float hypotf(float x, float y) { return (float)hypot(x, y); }

int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
    const uint64_t options = _CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR;
    return __stdio_common_vsprintf(options, text, size, format, NULL, arguments);
}

int snprintf(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return length;
}

int fprintf(FILE *file, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = __stdio_common_vfprintf(0, file, format, NULL, arguments);
    va_end(arguments);
    return length;
}
