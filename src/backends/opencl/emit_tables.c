/* Prints a plan as constants. */
#include "backends/opencl/emit.h"

static void print_texts(const NkClPlanner *p, NkText *text) {
    nk_print(text, "\nstatic const char *const nk_cl_texts[] = {");
    for (int i = 0; i < p->texts.count; i++) {
        size_t length;
        for (const char *line = p->texts.items[i]; *line; line += length) {
            length = strcspn(line, "\n") + 1;
            nk_print(text, "\n    ");
            nk_print_literal(text, line, length - 1);
            nk_print(text, " \"\\n\"");
        }
        nk_print(text, ",\n");
    }
    nk_print(text, "};\n\n");
}

/* C has no empty arrays, so each ends with a spare item. */
#define PRINT_TABLE(type, name, count, ...)                                                        \
    nk_print(text, "static const " #type " nk_cl_" #name "[] = {");                                \
    for (int i = 0; i < (count); i++) {                                                            \
        const type *const item = &plan->name[i];                                                   \
        nk_print(text, i % 4 ? " " : "\n    "), nk_print(text, __VA_ARGS__);                       \
    }                                                                                              \
    nk_print(text, "\n    {0}};\n\n")

static const char *argument_text(NkContext *context, NkClArgument a) {
    return nk_format(context, "{%d, %d, %lld}", a.base, a.slot, (long long)a.value);
}

static void print_tables(const NkClPlanner *p, NkText *text) {
    const NkClPlan *plan = &p->plan;
    nk_print(text, "static const int32_t nk_cl_parts[] = {");
    for (int i = 0; i < p->parts.count; i++)
        nk_print(text, "%s%d,", i % 24 ? " " : "\n    ", plan->parts[i]);
    nk_print(text, " 0};\n\n");
    PRINT_TABLE(NkClVariant, variants, plan->variant_count,
                "{%d, %d, %d, %d, {%lld, %lld, %lld}, %lld},", item->shape, item->of_bytes,
                item->first_part, item->part_count, (long long)item->extents[0],
                (long long)item->extents[1], (long long)item->extents[2], (long long)item->depth);
    PRINT_TABLE(NkClArgument, arguments, p->arguments.count, "%s,",
                argument_text(p->context, *item));
    PRINT_TABLE(NkClFactor, factors, p->factors.count, "{%d, %d, %lld, %lld},", item->extent,
                item->slot, (long long)item->value, (long long)item->unit);
    PRINT_TABLE(NkClLaunch, launches, plan->launch_count, "{%d, %d, %d, {%d, %d}},", item->variant,
                item->first_argument, item->argument_count, item->factors.first,
                item->factors.count);
    PRINT_TABLE(NkClStep, steps, p->executable->layer_count, "{%d, %d, %d, %d, %d, %d, %d, %d},",
                item->on_host, item->downloads, item->first_launch, item->launch_count, item->chunk,
                item->taps, item->uses_heap, item->needs_input);
    PRINT_TABLE(NkClRegion, ports, plan->input_count + plan->output_count, "{%d, %s, {%d, %d}},",
                item->meets_host, argument_text(p->context, item->start), item->bytes.first,
                item->bytes.count);
}

void nk_cl_emit_plan(NkEmitter *e) {
    const NkClPlan *plan = &e->opencl->plan;
    NkText *text = nk_new_source(e, "_opencl.h");
    nk_print(text, "#define NK_INTERNAL static\n");
    nk_include_source(e, "base/hash.c"), nk_include_source(e, "backends/opencl/host/session.h");
    print_texts(e->opencl, text), print_tables(e->opencl, text);
    nk_print(
        text,
        "static const NkClPlan nk_cl_plan = {\n    nk_cl_texts, nk_cl_parts, nk_cl_variants, "
        "nk_cl_arguments, nk_cl_factors, nk_cl_launches,\n"
        "    nk_cl_steps, nk_cl_ports, %d, %d, %d, %d, %d, %d, %d, %d, %lld, %lld, %lld, %s};\n",
        plan->variant_count, plan->launch_count, plan->input_count, plan->output_count,
        plan->fault_base, plan->base_count, plan->can_fault, plan->slot_count,
        (long long)plan->state_bytes, (long long)plan->scratch_bytes, (long long)plan->weight_bytes,
        argument_text(e->context, plan->scratch));
}
