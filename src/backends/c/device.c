/* The device VM as standalone C, with only the chosen kernels. */
#include "backends/c/device.h"

#include "backends/c/emit.h"
#include "kernels/micro_shape.h"

#define OP(name) NK_OP_BIT(name)

typedef struct Offer {
    uint64_t ops;    /* the instructions that may choose the kernel */
    bool only_reals; /* it is no use without floating point */
} Offer;

/* The kernels that can read weights in place. */
static const Offer offers[NK_KERNEL_COUNT] = {
    [NK_KERNEL_micro_conv] = {OP(byte_conv), false},
    [NK_KERNEL_micro_depthwise] = {OP(byte_conv), false},
    [NK_KERNEL_micro_pool] = {OP(byte_pool) | OP(byte_total), false},
    [NK_KERNEL_micro_map] = {OP(byte_map) | OP(byte_lookup), false},
    [NK_KERNEL_micro_copy] = {OP(copy), false},
    [NK_KERNEL_byte_softmax] = {OP(byte_softmax), false},
    [NK_KERNEL_cast] = {OP(cast), false},
    [NK_KERNEL_iota] = {OP(iota), false},
    [NK_KERNEL_map_scalar] = {OP(map), false},
    [NK_KERNEL_matmul_scalar] = {OP(matmul), false},
    [NK_KERNEL_reduce_scalar] = {OP(reduce), false},
    [NK_KERNEL_accumulate] = {OP(accumulate), false},
    [NK_KERNEL_sort] = {OP(sort), false},
    [NK_KERNEL_gather] = {OP(gather), false},
    [NK_KERNEL_scatter] = {OP(scatter), false},
    [NK_KERNEL_byte_round] = {OP(byte_round), true},
    [NK_KERNEL_map] = {OP(map), true},
    [NK_KERNEL_matmul] = {OP(matmul), true},
    [NK_KERNEL_conv] = {OP(conv), true},

    [NK_KERNEL_depthwise] = {OP(conv), true},
    [NK_KERNEL_pool] = {OP(pool), true},
    [NK_KERNEL_slide_planes] = {OP(pool) | OP(conv), true},
    [NK_KERNEL_resize] = {OP(resize), true},
    [NK_KERNEL_resize_planes] = {OP(resize), true},
    [NK_KERNEL_reduce] = {OP(reduce), true},
    [NK_KERNEL_arg_extreme] = {OP(reduce), true},
    [NK_KERNEL_softmax] = {OP(softmax), true},
    [NK_KERNEL_normalize] = {OP(normalize), true},
    [NK_KERNEL_recurrent] = {OP(recurrent), true},
    [NK_KERNEL_attention] = {OP(attention), true},
    [NK_KERNEL_suppress] = {OP(suppress), true},
};

static void choose(NkDeviceBuild *build, int kernel) {
    build->kernels[kernel] = true, build->has_reals |= offers[kernel].only_reals;
}

static bool is_word(const char *word, size_t length, const char *name) {
    return length == strlen(name) && !strncmp(word, name, length);
}

static _Noreturn void refuse_name(NkContext *context, const char *word, size_t length) {
    NkText names = nk_text(context);
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++)
        if (offers[kernel].ops) nk_print(&names, ", %s", nk_kernel_name(kernel));
    nk_fail(context, NNKILN_BAD_OPTION,
            "the device VM has no kernel '%.*s'; choose from bytes, integers, all, reals%s",
            (int)length, word, names.data);
}

void nk_choose_named_kernels(NkContext *context, NkDeviceBuild *build, const char *list) {
    for (const char *word = list;; word++) {
        const size_t length = strcspn(word, ",");
        bool known = is_word(word, length, "reals");
        build->has_reals |= known;
        for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++) {
            const bool named = is_word(word, length, nk_kernel_name(kernel)) ||
                               is_word(word, length, "all") ||
                               (is_word(word, length, "integers") && !offers[kernel].only_reals) ||
                               (is_word(word, length, "bytes") && nk_needs_no_vectors(kernel));
            if (named && offers[kernel].ops) choose(build, kernel), known = true;
        }
        if (!known) refuse_name(context, word, length);
        if (!*(word += length)) return;
    }
}

static bool needs_heap(const NkProgram *program) {
    bool needs = program->heap_count;
    for (int i = 0; i < program->symbols.count; i++) needs |= program->symbols.items[i].is_state;
    for (int i = 0; i < program->outputs.count; i++)
        needs |= program->outputs.items[i].info.data_dependent;
    return needs;
}

void nk_choose_kernels_for(NkContext *context, NkDeviceBuild *build, const NkProgram *program) {
    NkTarget target = *build->target;
    target.core = NK_CORE_PLAIN, target.instruction_sets = 1u << NK_ISA_generic;
    target.in_place = true;
    if (needs_heap(program))
        nk_fail(context, NNKILN_UNSUPPORTED,
                "the device VM takes no state that grows, output whose size depends on data, or "
                "size with no bound");
    for (int i = 0; i < program->body.count; i++)
        if (nk_feeds_chain(&program->body.items[i]))
            nk_fail(context, NNKILN_UNSUPPORTED,
                    "the module was not compiled with a microcontroller's --target");
    const NkExecutable *x = nk_prepare(context, program, &target);
    for (int i = 0; i < x->layer_count; i++) {
        const NkInstruction *instruction = x->facts[i].instruction;
        const int kernel = x->layers[i].plan.kernel;
        if (!offers[kernel].ops || nk_has_half_weights(instruction))
            nk_fail(
                context, NNKILN_UNSUPPORTED,
                "node '%s': the device VM has no kernel for a %s instruction from %s and %s to %s",
                instruction->name, nk_op_info(instruction->op)->name,
                nk_element_name(instruction->operands[1].element),
                nk_element_name(instruction->operands[2].element),
                nk_element_name(instruction->operands[0].element));
        choose(build, kernel);
        for (int j = 0; j < instruction->operand_count && instruction->op != NK_OP_copy; j++)
            build->has_reals |= nk_is_real(instruction->operands[j].element);
    }
}

static NkText *start_source(NkEmitter *e, const NkDeviceBuild *build, const char *suffix) {
    NkText *text = nk_new_source(e, suffix);
    uint64_t ops = 0;
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++)
        if (build->kernels[kernel]) ops |= offers[kernel].ops;
    nk_code(e, text,
            "#include \"$.h\"\n\n#define NK_DEVICE 1\n#define NK_INTERNAL static inline\n"
            "#define NK_REALS %d\n#define NK_BUILT_OPS %#llxull\n"
            "#ifdef __GNUC__\n#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
            "#pragma GCC diagnostic ignored \"-Wunused-const-variable\"\n#endif\n",
            build->has_reals, (unsigned long long)ops);
    return text;
}

static void emit_machine(NkEmitter *e, const NkDeviceBuild *build) {
    static const char *const files[] = {"base/hash.c",
                                        "program/instructions.c",
                                        "program/codec.c",
                                        "program/evaluate.c",
                                        "program/verify_instruction.c",
                                        "program/verify_bytes.c",
                                        "program/verify_layer.c",
                                        "device/reader.c",
                                        "device/layers.c",
                                        "device/walk.c",
                                        "device/open.c"};
    start_source(e, build, ".c");
    for (int i = 0; i < NK_COUNT(files); i++) nk_include_source(e, files[i]);
}

static void emit_selection(NkEmitter *e, const NkDeviceBuild *build) {
    nk_include_source(e, "kernels/select.c");
    nk_include_source(e, "kernels/select_micro.c");
    if (build->has_reals) {
        nk_include_source(e, "kernels/select_weights.c");
        nk_include_source(e, "kernels/select_conv.c");
    }
}

static void emit_kernels(NkEmitter *e, const NkDeviceBuild *build) {
    NkText *text = start_source(e, build, "_kernels.c"), entries = nk_text(e->context);
    bool has_vectors = false;
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++)
        has_vectors |= build->kernels[kernel] && !nk_needs_no_vectors(kernel);
    nk_print(text, "#define NK_WEIGHT_TYPES %#x\n#define NK_MICRO_FORMS %d\n", 1u << NK_F32,
             ~(NK_MICRO_PAIRS | NK_MICRO_WIDE | NK_MICRO_UNIFORM));
    emit_selection(e, build);
    if (has_vectors) nk_include_source(e, "kernels/simd/generic.h");
    // Helium's kernels need packed weights.
    nk_include_source(e, build->target->core == NK_CORE_PLAIN ? "kernels/cores/plain.h"
                                                              : "kernels/cores/dsp.h");
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++) {
        if (!build->kernels[kernel]) continue;
        const char *name = nk_kernel_name(kernel);
        nk_include_source(e, nk_format(e->context, "kernels/%s.h", name));
        nk_print(&entries, "[NK_KERNEL_%s] = nk_run_%s, ", name, name);
    }
    if (entries.length) nk_print(text, "#define NK_DEVICE_KERNELS %s\n", entries.data);
    if (build->has_reals && has_vectors) {
        nk_include_source(e, "kernels/interpret.h");
        nk_include_source(e, "kernels/pack.h");
        nk_print(text,
                 "#define NK_DEVICE_INTERPRET nk_interpret\n#define NK_DEVICE_PACK nk_pack\n");
    }
    nk_include_source(e, "device/code.c");
}

void nk_write_device_vm(NkContext *context, const NkDeviceBuild *build, const char *directory) {
    NkEmitter e = {context, .name = "nnkiln_device"};
    nk_new_source(&e, ".h");
    e.runtime = e.files.items[0];
    nk_include_source(&e, "nnkiln/device.h");
    emit_machine(&e, build);
    emit_kernels(&e, build);
    nk_write_sources(&e, directory);
}
