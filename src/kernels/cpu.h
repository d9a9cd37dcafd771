/* What the running CPU supports, and its floating-point mode. */
#ifndef NK_KERNELS_CPU_H
#define NK_KERNELS_CPU_H

#include "kernels/inline.h"

#if defined(__linux__) && (defined(__aarch64__) || defined(__arm__) || defined(__riscv))
#include <sys/auxv.h>
#define NK_HWCAP(word, bit) (getauxval(word) >> (bit)&1)
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define NK_BUILDS_avx512 1
#define NK_BUILDS_avx2 1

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
#define NK_BUILDS_neon 1

NK_INLINE bool nk_cpu_has_neon(void) { return true; }

#define NK_FLUSH_DENORMALS (1u << 24)
NK_INLINE uint64_t nk_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
NK_INLINE void nk_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

/* GCC can turn NEON on for a part of a file, and Clang needs -mfpu=neon. */
#elif defined(__ARM_NEON) || (defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'A' && !defined(__clang__))
#define NK_BUILDS_neon32 1

#if defined(NK_HWCAP) && !defined(__ARM_NEON)
NK_INLINE bool nk_cpu_has_neon32(void) { return NK_HWCAP(AT_HWCAP, 12); }
#else
NK_INLINE bool nk_cpu_has_neon32(void) { return true; }
#endif

#define NK_FLUSH_DENORMALS (1u << 24)
NK_INLINE uint64_t nk_float_mode(void) { return __builtin_arm_get_fpscr(); }
NK_INLINE void nk_set_float_mode(uint64_t mode) { __builtin_arm_set_fpscr((unsigned)mode); }

#elif __riscv_xlen == 64 && __clang_major__ >= 19
#define NK_BUILDS_rvv 1

#if defined(NK_HWCAP) && !defined(__riscv_v)
NK_INLINE bool nk_cpu_has_rvv(void) { return NK_HWCAP(AT_HWCAP, 'V' - 'A'); }
#else
NK_INLINE bool nk_cpu_has_rvv(void) { return true; }
#endif

#elif defined(__wasm__) && defined(__clang__)
#define NK_BUILDS_simd128 1

/* An engine without it refuses the whole module. */
NK_INLINE bool nk_cpu_has_simd128(void) { return true; }
#endif

#ifndef NK_BUILDS_avx2
#define NK_BUILDS_avx2 0
#define NK_BUILDS_avx512 0
#endif
#ifndef NK_BUILDS_neon
#define NK_BUILDS_neon 0
#endif
#ifndef NK_BUILDS_neon32
#define NK_BUILDS_neon32 0
#endif
#ifndef NK_BUILDS_rvv
#define NK_BUILDS_rvv 0
#endif
#ifndef NK_BUILDS_simd128
#define NK_BUILDS_simd128 0
#endif

#ifndef NK_FLUSH_DENORMALS
#define NK_FLUSH_DENORMALS 0u
NK_INLINE uint64_t nk_float_mode(void) { return 0; }
NK_INLINE void nk_set_float_mode(uint64_t mode) { (void)mode; }
#endif

/* A microcontroller's code is built for one CPU, and chooses nothing. */
#define NK_BUILDS_mve 0
#define NK_BUILDS_generic 1
NK_INLINE bool nk_cpu_has_generic(void) { return true; }

/* Denormal numbers are many times slower on most CPUs. Returns the mode to restore. */
NK_INLINE uint64_t nk_flush_denormals(void) {
    uint64_t mode = nk_float_mode();
    nk_set_float_mode(mode | NK_FLUSH_DENORMALS);
    return mode;
}

#endif
