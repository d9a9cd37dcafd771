/* For `inspect --target opencl`: which layers run where, and what passes between the two. */
#include "backends/opencl/plan.h"
#include "cli/cli.h"

static const char *count_kernels(NkContext *context, const NkClPlanner *p, cJSON *kernels) {
    NkText summary = nk_text(context);
    const cJSON *item;
    for (int i = 0; i < p->executable->layer_count; i++) {
        if (p->steps[i].on_host) continue;
        cJSON *count = cJSON_GetObjectItem(kernels, p->kernel_names[i]);
        if (count)
            cJSON_SetNumberValue(count, count->valuedouble + 1);
        else
            cJSON_AddNumberToObject(kernels, p->kernel_names[i], 1);
    }
    cJSON_ArrayForEach(item, kernels)
        nk_print(&summary, "%s %d %s", summary.length ? "," : ":", item->valueint, item->string);
    return summary.data;
}

static const char *list_cpu_layers(NkContext *context, const NkClPlanner *p, cJSON *array) {
    NkText lines = nk_text(context);
    for (int i = 0; i < p->executable->layer_count; i++) {
        if (!p->steps[i].on_host) continue;
        const NkInstruction *instruction = p->executable->facts[i].instruction;
        const NkClTransfers transfers = nk_cl_transfers(p, i);
        const char *op = nk_op_info(instruction->op)->name;
        cJSON *entry = add_entry(array);
        cJSON_AddNumberToObject(entry, "layer", i);
        add_text(context, entry, "name", instruction->name),
            add_text(context, entry, "operator", op);
        cJSON_AddNumberToObject(entry, "from_device_bytes", (double)transfers.downloaded);
        cJSON_AddNumberToObject(entry, "to_device_bytes", (double)transfers.uploaded);
        nk_print(&lines, "%9d %-11s %10s from the device, %10s back  %s\n", i, op,
                 bytes_text(context, (size_t)transfers.downloaded),
                 bytes_text(context, (size_t)transfers.uploaded),
                 nk_printable(context, instruction->name));
    }
    return lines.data;
}

void report_split(const Arguments *arguments, const NkProgram *program, const NkTarget *target,
                  cJSON *report) {
    NkContext *context = arguments->context;
    const NkClPlanner *p = nk_plan_opencl(context, program, target);
    const NkExecutable *x = p->executable;
    const size_t arena =
        (size_t)(nk_scalar_value(program->tensor_bytes, x->typical_slots) + p->plan.scratch_bytes);
    const char *kernels = count_kernels(context, p, cJSON_AddObjectToObject(report, "kernels"));
    cJSON *on_cpu = cJSON_AddArrayToObject(report, "cpu_layers");
    const char *lines = list_cpu_layers(context, p, on_cpu);
    const int count = cJSON_GetArraySize(on_cpu);
    cJSON_AddNumberToObject(report, "layers", x->layer_count);
    cJSON_AddNumberToObject(report, "variants", p->plan.variant_count);
    cJSON_AddNumberToObject(report, "weight_bytes", (double)p->plan.weight_bytes);
    cJSON_AddNumberToObject(report, "arena_bytes", (double)arena);
    if (arguments->json) return;
    printf("device    %d layers%s\nmemory    %s of weights, %s of arena%s; %d kernels to "
           "build\nCPU       %d layers\n%s",
           x->layer_count - count, kernels, bytes_text(context, (size_t)p->plan.weight_bytes),
           bytes_text(context, arena), program->tensor_bytes.in_slot ? " at typical sizes" : "",
           p->plan.variant_count, count, lines);
}
