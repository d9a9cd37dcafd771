/* Matches targets with the CPU that the VM runs on. */
#include "vm/executable.h"

/* The best that both have, or NK_ISA_COUNT. */
static NkIsa best_on_host(unsigned instruction_sets, const NkCode **code) {
#define NK_IF_0(name)
#define NK_IF_1(name)                                                                              \
    if (instruction_sets >> NK_ISA_##name & 1 && nk_cpu_has_##name())                              \
        return *code = &nk_code_##name, NK_ISA_##name;
#define NK_JOIN(a, b) a##b
#define NK_IF(condition) NK_JOIN(NK_IF_, condition)
#define NK_ROW(name, ...) NK_IF(NK_BUILDS_##name)(name)
    NK_INSTRUCTION_SETS(NK_ROW)
    return NK_ISA_COUNT;
}

const NkCode *nk_target_code(const NkTarget *target, const char **name) {
    const NkCode *code = NULL;
    *name = nk_isa_name(best_on_host(target->instruction_sets, &code));
    return code;
}

static const NkTarget *named_target(NkContext *context, const char *name) {
    NkText names = nk_text(context);
    for (int i = 0; i < nk_target_count; i++) {
        if (!strcmp(nk_targets[i].name, name)) return &nk_targets[i];
        nk_print(&names, ", %s", nk_targets[i].name);
    }
    nk_fail(context, NNKILN_BAD_OPTION, "unknown target '%s'; choose from native%s", name,
            names.data);
}

/* The first target with the host's best instruction set, which is the widest. */
static const NkTarget *host_family(void) {
    const NkCode *code;
    const NkIsa best = NK_BUILDS_avx2 ? NK_ISA_avx2 : best_on_host(~0u, &code);
    const NkTarget *target = nk_targets;
    while (!(target->instruction_sets >> best & 1)) target++;
    return target;
}

const NkTarget *nk_find_target(NkContext *context, const char *name, bool for_host) {
    bool native = name && !strcmp(name, "native");
    const NkTarget *target = name && !native ? named_target(context, name) : host_family();
    if (!for_host && !native) return target;
    if (target->core) { // any CPU can run a microcontroller's kernels, in their ISO C form
        NkTarget *plain = nk_duplicate(context, target, sizeof *target);
        return plain->core = NK_CORE_PLAIN, plain->instruction_sets = 1u << NK_ISA_generic, plain;
    }
    const NkCode *code;
    NkIsa best = best_on_host(target->instruction_sets, &code);
    if (target->opencl) {
        NkTarget *here = nk_duplicate(context, target, sizeof *target);
        return here->instruction_sets = 1u << best, here;
    }
    for (int i = 0; i < nk_target_count; i++)
        if (nk_targets[i].instruction_sets == 1u << best) return &nk_targets[i];
    nk_fail(context, NNKILN_UNSUPPORTED, "this CPU cannot run target '%s'", target->name);
}
