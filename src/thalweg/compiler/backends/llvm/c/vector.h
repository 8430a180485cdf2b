// One register of reals, on AVX-512, AVX2 or Neon. Every operation here rounds alike on all three.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef THALWEG_FLOAT32
typedef float real;
typedef uint32_t word;
#define BY_DTYPE(float64, float32) float32
#define LIBM(name) name##f
#else
typedef double real;
typedef uint64_t word;
#define BY_DTYPE(float64, float32) float64
#define LIBM(name) name
#endif

#if defined(__AVX512DQ__)
#define REGISTER_BYTES 64
#define X86(name) BY_DTYPE(_mm512_##name##_pd, _mm512_##name##_ps)
#elif defined(__AVX2__) && defined(__FMA__)
#define REGISTER_BYTES 32
#define X86(name) BY_DTYPE(_mm256_##name##_pd, _mm256_##name##_ps)
#elif defined(__aarch64__)
#define REGISTER_BYTES 16
#define NEON(name) BY_DTYPE(name##_f64, name##_f32)
#else
#error "These functions need a fused multiply-add."
#endif

typedef real Vector __attribute__((vector_size(REGISTER_BYTES)));
typedef word Bits __attribute__((vector_size(REGISTER_BYTES)));

#define INLINE static inline __attribute__((always_inline))
#ifdef _WIN32  // Its own convention passes vectors through memory.
#define CONVENTION __attribute__((sysv_abi))
#define EXPORT __declspec(dllexport) CONVENTION
#else
#define CONVENTION
#define EXPORT __attribute__((visibility("default")))
#endif

#define LANES ((int)(REGISTER_BYTES / sizeof(real)))
#define FRACTION_BITS BY_DTYPE(52, 23)
#define BIAS BY_DTYPE(1023, 127)
#define SIGN_SHIFT BY_DTYPE(63, 31)
#define SIGN_BIT ((word)1 << SIGN_SHIFT)
#define LEAST_NORMAL ((real)BY_DTYPE(0x1p-1022, 0x1p-126))
// Adding this to a number rounds it to an integer, and leaves that in the last bits.
#define ROUNDER ((real)BY_DTYPE(0x1.8p52, 0x1.8p23))

// The operations below take a scalar wherever they take a vector.
#define WIDE(x) ((x) - (Vector){0})

#ifdef X86
#include <immintrin.h>
#define fused(a, b, c) ((Vector)X86(fmadd)(WIDE(a), WIDE(b), WIDE(c)))
#define root(x) ((Vector)X86(sqrt)(x))
// These two let a NaN in x through.
#define at_most(x, limit) ((Vector)X86(min)(WIDE(limit), x))
#define at_least(x, limit) ((Vector)X86(max)(WIDE(limit), x))
#else
#include <arm_neon.h>
#define fused(a, b, c) ((Vector)NEON(vfmaq)(WIDE(c), WIDE(a), WIDE(b)))
#define root(x) ((Vector)NEON(vsqrtq)(x))
#define at_most(x, limit) ((Vector)NEON(vminq)(WIDE(limit), x))
#define at_least(x, limit) ((Vector)NEON(vmaxq)(WIDE(limit), x))
#endif

// `not_less` holds where either side is NaN.
#if REGISTER_BYTES == 64
typedef BY_DTYPE(__mmask8, __mmask16) Mask;
#define less(a, b) BY_DTYPE(_mm512_cmp_pd_mask, _mm512_cmp_ps_mask)(WIDE(a), WIDE(b), _CMP_LT_OQ)
#define not_less(a, b) BY_DTYPE(_mm512_cmp_pd_mask, _mm512_cmp_ps_mask)(WIDE(a), WIDE(b), _CMP_NLT_UQ)
#define is_odd(bits) BY_DTYPE(_mm512_movepi64_mask, _mm512_movepi32_mask)((__m512i)((bits) << SIGN_SHIFT))
#define choose(mask, a, b) ((Vector)X86(mask_blend)(mask, WIDE(b), WIDE(a)))
#define any(mask) ((mask) != 0)
#define holds_in(mask, lane) ((mask) >> (lane) & 1)
#else
typedef Bits Mask;
#define less(a, b) ((Mask)(WIDE(a) < WIDE(b)))
#define is_odd(bits) (-((bits) & 1))
#define holds_in(mask, lane) ((mask)[lane])
#ifdef X86
#define not_less(a, b) ((Mask)X86(cmp)(WIDE(a), WIDE(b), _CMP_NLT_UQ))
#define choose(mask, a, b) ((Vector)X86(blendv)(WIDE(b), WIDE(a), (Vector)(mask)))
#define any(mask) X86(movemask)((Vector)(mask))
#else
#define not_less(a, b) (~less(a, b))
#define choose(mask, a, b) ((Vector)NEON(vbslq)(mask, WIDE(a), WIDE(b)))
#define any(mask) vmaxvq_u32((uint32x4_t)(mask))
#endif
#endif

INLINE Vector magnitude(Vector x) { return (Vector)((Bits)x & ~SIGN_BIT); }
INLINE Vector times_sign(Vector x, Vector of) { return (Vector)((Bits)x ^ ((Bits)of & SIGN_BIT)); }
INLINE Vector negated_if_odd(Vector x, Bits n) { return (Vector)((Bits)x ^ n << SIGN_SHIFT); }
INLINE Mask not_between(Vector x, real low, real high) { return not_less(low, x) | not_less(x, high); }

// An integer below 2^(FRACTION_BITS - 1), less an offset, as a real. AVX2 has no instruction for it.
INLINE Vector to_real(Bits n, real offset) { return (Vector)(n | (Bits)WIDE(ROUNDER)) - (ROUNDER + offset); }

// c[0] + c[stride] x + c[2 stride] x^2 + ..., as far as c[count - 1].
INLINE Vector horner(const real *c, int count, int stride, Vector x) {
    int last = (count - 1) / stride;
    Vector sum = WIDE(c[last * stride]);
#pragma GCC unroll 32
    for (int i = last - 1; i >= 0; i--) sum = fused(sum, x, c[i * stride]);
    return sum;
}

// In a long polynomial, even and odd terms are separate chains, which halves the latency.
INLINE Vector polynomial(const real *c, int count, Vector x) {
    if (count < 6) return horner(c, count, 1, x);
    return fused(horner(c + 1, count - 1, 2, x * x), x, horner(c, count, 2, x * x));
}

#define COUNT(c) ((int)(sizeof(c) / sizeof(real)))
#define POLYNOMIAL(c, x) polynomial(c, COUNT(c), x)

static CONVENTION __attribute__((noinline)) Vector redo(Vector result, Mask rare, real (*f)(real), Vector x) {
    for (int lane = 0; lane < LANES; lane++)
        if (holds_in(rare, lane)) result[lane] = f(x[lane]);
    return result;
}

static CONVENTION __attribute__((noinline)) Vector redo_pair(Vector result, Mask rare, real (*f)(real, real), Vector x,
                                                             Vector y) {
    for (int lane = 0; lane < LANES; lane++)
        if (holds_in(rare, lane)) result[lane] = f(x[lane], y[lane]);
    return result;
}

// The result, but with the C library's in the rare lanes. The others keep theirs, so no lane depends on another.
INLINE Vector unless(Mask rare, real (*f)(real), Vector x, Vector result) {
    return __builtin_expect(any(rare) != 0, 0) ? redo(result, rare, f, x) : result;
}

INLINE Vector unless_pair(Mask rare, real (*f)(real, real), Vector x, Vector y, Vector result) {
    return __builtin_expect(any(rare) != 0, 0) ? redo_pair(result, rare, f, x, y) : result;
}
