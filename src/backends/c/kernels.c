/* The kernels that the model uses, its expressions as inline code, and a file that builds them for
 * each instruction set. */
#include "backends/c/emit.h"
#include "kernels/byte_shape.h"

static void collect_expressions(NkEmitter *e) {
    NkTable known = {0};
    e->expression_ids = NK_NEW(e->context, int, e->executable->layer_count);
    for (int i = 0; i < e->executable->layer_count; i++) {
        const NkLayer *layer = &e->executable->layers[i];
        if (!layer->plan.expression) continue;
        void **first = nk_entry(e->context, &known, layer->expression.steps,
                                (size_t)layer->expression.count * sizeof(NkStep));
        if (!*first) {
            NK_PUSH(e->context, e->expressions, layer->expression);
            e->expression_ids[i] = e->expressions.count;
            *first = &e->expression_ids[i];
        }
        e->expression_ids[i] = *(int *)*first;
    }
}

void nk_print_steps(NkText *text, NkExpression expression, void (*print_load)(NkText *, NkStep)) {
    for (int i = 0; i < expression.count; i++) {
        const NkStep step = expression.steps[i];
        const uint8_t *a = step.arguments;
        nk_print(text, "    vf t%d = ", i);
        if (step.function <= NK_FN_SPLAT)
            print_load(text, step);
        else if (step.function == NK_FN_CONSTANT)
            nk_print(text, "vf_set(%s)", nk_c_float(text->context, step.value));
        else
            nk_print(text, "vf_%s(t%d, t%d, t%d)", nk_functions[step.function].name, a[0], a[1],
                     a[2]);
        nk_print(text, ";\n");
    }
    nk_print(text, "    return t%d;\n", expression.count - 1);
}

static void print_plane_load(NkText *text, NkStep step) {
    nk_print(text,
             step.function == NK_FN_LOAD ? "vf_load_n(nk_row(plane, %d, row) + at, lanes)"
                                         : "vf_set(*nk_row(plane, %d, row))",
             step.arguments[0]);
}

static void print_expression(NkText *text, int id, NkExpression expression) {
    nk_print(text,
             "\nNK_INLINE vf nk_value%d(const NkPlane *plane, ptrdiff_t row, ptrdiff_t at, int "
             "lanes) {\n"
             "    (void)plane, (void)row, (void)at, (void)lanes;\n",
             id);
    nk_print_steps(text, expression, print_plane_load);
    nk_print(text, "}\nNK_DEFINE_EXPRESSION(nk_expression%d, nk_value%d)\n", id, id);
}

static unsigned byte_kinds_of(const NkInstruction *instruction, const NkPlan *plan) {
    if (instruction->op != NK_OP_byte_conv || nk_is_micro_kernel(plan->kernel)) return 0;
    const unsigned kind = plan->form & NK_FORM_KIND,
                   combines = kind < NK_KIND_SUMS && instruction->operand_count > NK_BYTE_OTHER;
    return 1u << kind | combines << NK_KIND_COMBINED;
}

static void include_kernels(NkEmitter *e, const bool *used, bool compact, NkText *entries) {
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++) {
        if (!used[kernel] || nk_builds_compactly(e, kernel) != compact) continue;
        if (compact) nk_include_source(e, "kernels/compact.h");
        nk_include_source(e, nk_format(e->context, "kernels/%s.h", nk_kernel_name(kernel)));
        nk_print(entries, "[NK_KERNEL_%s] = nk_run_%s, ", nk_kernel_name(kernel),
                 nk_kernel_name(kernel));
    }
}

static void emit_shared_kernels(NkEmitter *e) {
    NkText *text = nk_new_source(e, "_kernels.h"), entries = nk_text(e->context);
    bool used[NK_KERNEL_COUNT] = {0};
    unsigned weight_types = 0, byte_kinds = 0, micro_forms = 0;
    bool has_micro = false;
    for (int i = 0; i < e->executable->layer_count; i++) {
        const NkPlan *plan = &e->executable->layers[i].plan;
        if (e->executable->facts[i].offloaded) continue;
        used[plan->kernel] = true, weight_types |= 1u << plan->weights;
        if (nk_is_micro_kernel(plan->kernel)) has_micro = true, micro_forms |= (unsigned)plan->form;
        byte_kinds |= byte_kinds_of(e->executable->facts[i].instruction, plan);
    }
    nk_print(text, "#define NK_WEIGHT_TYPES %#x\n", weight_types);
    if (byte_kinds) nk_print(text, "#define NK_BYTE_KINDS %#x\n", byte_kinds);
    if (has_micro) {
        static const char *const cores[] = {"plain", "plain", "dsp", "helium"};
        nk_print(text, "#define NK_MICRO_FORMS %#x\n", micro_forms);
        nk_include_source(
            e, nk_format(e->context, "kernels/cores/%s.h", cores[e->executable->target->core]));
    }
    include_kernels(e, used, false, &entries);
    if (e->expressions.count) nk_include_source(e, "kernels/functions.h");
    for (int i = 0; i < e->expressions.count; i++)
        print_expression(text, i + 1, e->expressions.items[i]);
    include_kernels(e, used, true, &entries);
    nk_print(text, "\nstatic const NkEvaluate nk_expressions[] = {NULL");
    for (int i = 0; i < e->expressions.count; i++) nk_print(text, ", nk_expression%d", i + 1);
    nk_print(text, "};\n#define NK_MODEL_CODE {{%s}, nk_expressions}\n",
             entries.length ? entries.data : "NULL");
}

/* For a compiler that can build none of the target's instruction sets. */
static void print_refusal(NkText *text, const NkTarget *target) {
    nk_print(text, "#elif 1");
    for (NkIsa isa = 0; isa < NK_ISA_COUNT; isa++)
        if (target->instruction_sets >> isa & 1)
            nk_print(text, " && !NK_BUILDS_%s", nk_isa_name(isa));
    nk_print(text,
             "\n#error \"this code was generated for %s; see nnkiln's docs/targets.md for "
             "its compilers\"\n",
             target->name);
}

/* Other kernels need the vector layer, and with it the C library's mathematics. */
static bool is_freestanding(const NkEmitter *e) {
    bool all = nk_runs_alone(e);
    for (int i = 0; i < e->executable->layer_count; i++) {
        const int kernel = e->executable->layers[i].plan.kernel;
        all &= nk_needs_no_vectors(kernel);
    }
    return all;
}

static void emit_code(NkEmitter *e, NkIsa isa) {
    const NkTarget *target = e->executable->target;
    const char *name = nk_isa_name(isa);
    NkText *text = nk_new_source(e, nk_format(e->context, "_%s.c", name));
    nk_code(e, text, "#include \"$_runtime.h\"\n\n");
    if (!target->core) nk_print(text, "#if NK_BUILDS_%s\n", name);
    if (!is_freestanding(e)) {
        nk_print_variants(e, text, isa);
        nk_include_source(e, nk_format(e->context, "kernels/simd/%s.h", name));
    }
    nk_code(e, text, "\n#include \"$_kernels.h\"\n\nconst NkCode $_code_%s = NK_MODEL_CODE;\n",
            name);
    if (target->core) return;
    nk_print(text, "\nNK_SIMD_END\n");
    if (target->instruction_sets >> isa == 1) print_refusal(text, target);
    nk_print(text, "#endif\n");
}

void nk_emit_kernels(NkEmitter *e) {
    const NkTarget *target = e->executable->target;
    collect_expressions(e);
    NkText *runtime = nk_new_source(e, "_runtime.h");
    e->runtime = e->files.items[e->files.count - 1];
    if (nk_is_micro(e) && !nk_has_reals(e)) nk_print(runtime, "#define NK_REALS 0\n");
    nk_include_source(e, nk_runs_alone(e) ? "kernels/stream.h" : "kernels/execute.h");
    if (nk_has_slots(e)) nk_include_source(e, "base/arithmetic.h");
    if (e->program->heap_count) nk_include_source(e, "kernels/heap.h");
    if (nk_packs_while_running(e)) nk_include_source(e, "kernels/pack.h");
    emit_shared_kernels(e);
    for (NkIsa isa = 0; isa < NK_ISA_COUNT; isa++)
        if (target->instruction_sets >> isa & 1) emit_code(e, isa);
}

void nk_emit_thread_pool(NkEmitter *e) {
    NkText *text = nk_new_source(e, "_threads.c");
    nk_code(e, text, "#include \"$.h\"\n\n");
    nk_include_source(e, "kernels/thread_pool.h");
    nk_code(
        e, text,
        "\ntypedef struct {\n    NkPool pool;\n    NkHelper helpers[@_THREADS - 1];\n} NkStorage;\n"
        "_Static_assert(sizeof(NkStorage) + 64 <= sizeof($_thread_pool), \"the pool does not "
        "fit\");\n\n"
        "static NkStorage *nk_storage($_thread_pool *pool) {\n"
        "    return (NkStorage *)(pool->storage + (0 - (uintptr_t)pool) %% 64);\n}\n\n"
        "void $_start_threads(void *arena, $_thread_pool *pool) {\n"
        "    nk_pool_start(&nk_storage(pool)->pool, nk_storage(pool)->helpers, @_THREADS - 1);\n"
        "    $_set_parallel_for(arena, nk_pool_run, &nk_storage(pool)->pool);\n}\n\n"
        "void $_stop_threads(void *arena, $_thread_pool *pool) {\n"
        "    $_set_parallel_for(arena, NULL, NULL);\n    "
        "nk_pool_stop(&nk_storage(pool)->pool);\n}\n");
}
