#include "kernels/target.h"

#define ISA(name) (1u << NK_ISA_##name)

const NkTarget nk_targets[] = {
    {"x86-64", ISA(avx512) | ISA(avx2) | ISA(generic), 1 << 20},
    {"x86-64-v4", ISA(avx512), 1 << 20},
    {"x86-64-v3", ISA(avx2), 1 << 19},
    {"aarch64", ISA(neon), 1 << 19},
    {"generic", ISA(generic), 1 << 18},
};

const int nk_target_count = sizeof nk_targets / sizeof nk_targets[0];

const char *nk_isa_name(NkIsa isa) {
#define NK_ROW(name, lanes) #name,
    static const char *const names[] = {NK_INSTRUCTION_SETS(NK_ROW)};
#undef NK_ROW
    return names[isa];
}

int nk_target_lanes(const NkTarget *target) {
#define NK_ROW(name, lanes)                                                                        \
    if (target->instruction_sets & ISA(name)) return (lanes);
    NK_INSTRUCTION_SETS(NK_ROW)
#undef NK_ROW
    return 1;
}
