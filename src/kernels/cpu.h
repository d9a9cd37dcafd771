/* What the running CPU supports, and its floating-point mode. */
#ifndef NK_KERNELS_CPU_H
#define NK_KERNELS_CPU_H

#include "kernels/inline.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define NK_BUILDS_avx512 1
#define NK_BUILDS_avx2 1
#define NK_BUILDS_neon 0

NK_INLINE bool nk_cpu_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

NK_INLINE bool nk_cpu_has_avx512(void) {
    return nk_cpu_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("bmi2");
}

#define NK_FLUSH_DENORMALS 0x8040u
NK_INLINE uint64_t nk_float_mode(void) { return __builtin_ia32_stmxcsr(); }
NK_INLINE void nk_set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

#elif defined(__aarch64__) && defined(__GNUC__)
#define NK_BUILDS_avx512 0
#define NK_BUILDS_avx2 0
#define NK_BUILDS_neon 1

NK_INLINE bool nk_cpu_has_neon(void) { return true; }

#define NK_FLUSH_DENORMALS (1u << 24)
NK_INLINE uint64_t nk_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
NK_INLINE void nk_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#define NK_BUILDS_avx512 0
#define NK_BUILDS_avx2 0
#define NK_BUILDS_neon 0

#define NK_FLUSH_DENORMALS 0u
NK_INLINE uint64_t nk_float_mode(void) { return 0; }
NK_INLINE void nk_set_float_mode(uint64_t mode) { (void)mode; }
#endif

#define NK_BUILDS_generic 1
NK_INLINE bool nk_cpu_has_generic(void) { return true; }

/* Denormal numbers are many times slower on most CPUs. Returns the mode to restore. */
NK_INLINE uint64_t nk_flush_denormals(void) {
    uint64_t mode = nk_float_mode();
    nk_set_float_mode(mode | NK_FLUSH_DENORMALS);
    return mode;
}

#endif
