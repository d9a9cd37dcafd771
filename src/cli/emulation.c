/* Running on another CPU: what that means for the options, and the figures that it gives. */
#include "api/emulator/emulator.h"
#include "cli/cli.h"

void choose_emulator(Arguments *arguments) {
    if (!arguments->cpu && !nnkiln_needs_emulator(arguments->target)) {
        if (arguments->timeout > 0)
            fail_usage(arguments, "--timeout is for an emulator; see --target and --cpu");
        return;
    }
    if (arguments->engine == NK_ENGINE_OPENCL)
        fail_usage(arguments, "the opencl engine takes no other target, and no --cpu");
    const NkCpu *cpu = nk_choose_cpu(arguments->context, &arguments->target, arguments->cpu);
    arguments->cpu = cpu->name, arguments->on_board = cpu->board;
    if (arguments->threads > 1 || arguments->runs)
        fail_usage(arguments, "an emulator counts one run on one thread; drop --%s",
                   arguments->runs ? "runs" : "threads");
}

static void add_figures(cJSON *report, const nnkiln_costs *c) {
#define ADD(field) cJSON_AddNumberToObject(report, #field, (double)c->field)
    ADD(flash_bytes), ADD(code_bytes), ADD(weight_bytes);
    ADD(ram_bytes), ADD(arena_bytes), ADD(static_bytes), ADD(stack_bytes);
    ADD(io_bytes), ADD(heap_bytes), ADD(instructions);
#undef ADD
}

static void print_figures(const Arguments *arguments, const nnkiln_costs *c) {
    printf("target   %s, on %s under %s\n", arguments->target, c->cpu, c->emulator);
    printf("flash    %zu bytes: %zu of code, %zu of weights\n", c->flash_bytes, c->code_bytes,
           c->weight_bytes);
    printf("RAM      %zu bytes: %zu of arena, %zu static, %zu of stack", c->ram_bytes,
           c->arena_bytes, c->static_bytes, c->stack_bytes);
    if (c->io_bytes) printf("; also %zu of inputs and outputs", c->io_bytes);
    if (c->heap_bytes) printf("; also %zu of heap", c->heap_bytes);
    printf("\nexecuted %llu instructions, which are not cycles\n",
           (unsigned long long)c->instructions);
}

static void report_functions(const Arguments *arguments, const nnkiln_costs *c, cJSON *report) {
    cJSON *array = cJSON_AddArrayToObject(report, "functions");
    if (!arguments->json) printf("\ninstructions  share  function\n");
    for (const nnkiln_function_cost *f = c->functions; f < c->functions + c->function_count; f++) {
        cJSON *entry = add_entry(array);
        add_text(arguments->context, entry, "name", f->name);
        cJSON_AddNumberToObject(entry, "instructions", (double)f->instructions);
        if (!arguments->json)
            printf("%12llu %5.1f%%  %s\n", (unsigned long long)f->instructions,
                   100 * (double)f->instructions / (double)c->instructions, f->name);
    }
}

void report_costs(const Arguments *arguments, const Session *session, cJSON *report) {
    const nnkiln_costs *costs = nnkiln_instance_costs(session->instance);
    if (!costs) return;
    add_text(arguments->context, report, "target", arguments->target);
    add_text(arguments->context, report, "cpu", costs->cpu);
    add_text(arguments->context, report, "emulator", costs->emulator);
    add_figures(report, costs);
    if (!arguments->json) print_figures(arguments, costs);
    if (arguments->profile) report_functions(arguments, costs, report);
}
