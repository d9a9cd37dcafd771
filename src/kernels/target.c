#include "kernels/target.h"

#define ISA(name) (1u << NK_ISA_##name)

const NkTarget nk_targets[] = {
    {"x86-64", ISA(avx512) | ISA(avx2) | ISA(generic), .cache_bytes = 1 << 20},
    {"x86-64-v4", ISA(avx512), .cache_bytes = 1 << 20},
    {"x86-64-v3", ISA(avx2), .cache_bytes = 1 << 19},
    {"aarch64", ISA(neon), .cache_bytes = 1 << 19},
    {"armv7", ISA(neon32), .cache_bytes = 1 << 18},
    {"arm", ISA(neon) | ISA(neon32), .cache_bytes = 1 << 18},
    {"rv64gcv", ISA(rvv), .cache_bytes = 1 << 18},
    {"wasm32", ISA(simd128), .cache_bytes = 1 << 19},
    {"generic", ISA(generic), .cache_bytes = 1 << 18},
    {"cortex-m0plus", ISA(generic), NK_MICRO_CACHE_BYTES, .core = NK_CORE_PLAIN},
    {"cortex-m4", ISA(generic), NK_MICRO_CACHE_BYTES, .core = NK_CORE_DSP},
    {"cortex-m7", ISA(generic), NK_MICRO_CACHE_BYTES, .core = NK_CORE_DSP},
    {"cortex-m55", ISA(mve), NK_MICRO_CACHE_BYTES, .core = NK_CORE_HELIUM},
    {"rv32imc", ISA(generic), NK_MICRO_CACHE_BYTES, .core = NK_CORE_PLAIN},
    {"opencl", ISA(avx512) | ISA(avx2) | ISA(neon) | ISA(generic), 1 << 19, .opencl = true},
};

const int nk_target_count = sizeof nk_targets / sizeof nk_targets[0];

const char *nk_isa_name(NkIsa isa) {
#define NK_ROW(name, ...) #name,
    static const char *const names[] = {NK_INSTRUCTION_SETS(NK_ROW)};
#undef NK_ROW
    return names[isa];
}

NkVectorUnit nk_vector_unit(NkIsa isa) {
#define NK_ROW(name, lanes, registers) {lanes, registers},
    static const NkVectorUnit units[] = {NK_INSTRUCTION_SETS(NK_ROW)};
#undef NK_ROW
    return units[isa];
}

bool nk_target_is_32_bit(const NkTarget *target) {
    return target->core || target->instruction_sets & (ISA(neon32) | ISA(simd128));
}

int nk_target_lanes(const NkTarget *target) {
#define NK_ROW(name, lanes, registers)                                                             \
    if (target->instruction_sets & ISA(name)) return (lanes);
    NK_INSTRUCTION_SETS(NK_ROW)
#undef NK_ROW
    return 1;
}

const char *nk_kernel_name(int kernel) {
#define NK_ROW(name) #name,
    static const char *const names[] = {NK_KERNELS(NK_ROW)};
#undef NK_ROW
    return names[kernel];
}
