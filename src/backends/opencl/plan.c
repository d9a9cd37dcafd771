/* Decides where each layer runs, and what passes between the device and the CPU. */
#include "backends/opencl/draft.h"
#include "backends/opencl/host/spans.h"

/* A query's sums are private to its work-item. */
enum { LARGEST_HEAD = 256 };

static NkClPlanLayer planner_of(NkOp op) {
    switch (op) {
    case NK_OP_copy: return nk_cl_plan_copy;
    case NK_OP_cast: return nk_cl_plan_cast;
    case NK_OP_iota: return nk_cl_plan_iota;
    case NK_OP_map: return nk_cl_plan_map;
    case NK_OP_gather: return nk_cl_plan_gather;
    case NK_OP_reduce:
    case NK_OP_softmax:
    case NK_OP_normalize: return nk_cl_plan_lines;
    case NK_OP_attention: return nk_cl_plan_attention;
    case NK_OP_matmul:
    case NK_OP_block_matmul: return nk_cl_plan_matmul;
    case NK_OP_conv:
    case NK_OP_byte_conv: return nk_cl_plan_conv;
    case NK_OP_pool:
    case NK_OP_byte_pool: return nk_cl_plan_pool;
    case NK_OP_resize: return nk_cl_plan_resize;
    case NK_OP_byte_map:
    case NK_OP_byte_lookup: return nk_cl_plan_byte_map;
    case NK_OP_byte_round: return nk_cl_plan_byte_round;
    case NK_OP_byte_softmax: return nk_cl_plan_byte_softmax;
    default: return NULL;
    }
}

/* Many GPUs have no doubles, and none has the types of under a byte. */
static bool computes_with(NkElement element) {
    const NkFormat format = nk_element_format(element);
    return nk_is_real(element) ? format.bits == 16 || format.bits == 32
                               : format.bits >= 8 || element == NK_BOOL;
}

static bool has_types_for(const NkInstruction *instruction) {
    const NkOp op = instruction->op;
    const NkElement out = instruction->operands->element,
                    in = instruction->operands[instruction->operand_count > 1].element;
    if (op == NK_OP_copy || op == NK_OP_gather) return true;
    // Through float32, a wide integer would round twice.
    if (op == NK_OP_cast && out == NK_BF16 && !nk_is_real(in) && nk_element_bytes(in) > 2)
        return false;
    return op == NK_OP_matmul ? out == NK_F32 : computes_with(out) && computes_with(in);
}

static bool fits_an_int(const NkReference *operand) {
    int64_t count = 1;
    for (const NkScalarAxis *axis = operand->axes; axis < operand->axes + operand->rank; axis++)
        if (!axis->size.in_slot) count = nk_size_mul(count, nk_size_max(axis->size.value, 1));
    return count <= INT32_MAX;
}

static bool runs_on_device(const NkInstruction *instruction, bool slots_change) {
    if (!planner_of(instruction->op) || !has_types_for(instruction)) return false;
    for (int i = 0; i < instruction->operand_count; i++) {
        const NkReference *operand = &instruction->operands[i];
        if (operand->space == NK_IN_SLOTS && (!i || slots_change)) return false;
        if (operand->space == NK_IN_CONSTANT && !fits_an_int(operand)) return false;
    }
    if (instruction->op != NK_OP_attention) return true;
    const int last = instruction->operands->rank - 1;
    return instruction->operands[0].axes[last].size.value <= LARGEST_HEAD &&
           instruction->operands[2].axes[last - 1].size.value <= LARGEST_HEAD;
}

static const bool *choose_layers(NkContext *context, const NkProgram *program) {
    const bool *late = nk_late_slots(context, program);
    bool *chosen = NK_NEW(context, bool, program->body.count), slots_change = false;
    for (int i = 0; i < program->slot_count; i++) slots_change |= late[i];
    for (int i = 0; i < program->body.count; i++)
        chosen[i] = nk_is_layer(&program->body.items[i]) &&
                    runs_on_device(&program->body.items[i], slots_change);
    return chosen;
}

static bool same_scalar(NkScalar a, NkScalar b) {
    return a.in_slot == b.in_slot && a.value == b.value;
}

static bool same_view(const NkReference *a, const NkReference *b) {
    bool same = a->space == b->space && a->index == b->index && a->element == b->element &&
                a->rank == b->rank && same_scalar(a->offset, b->offset);
    for (int i = 0; same && i < a->rank; i++)
        same = same_scalar(a->axes[i].size, b->axes[i].size) &&
               same_scalar(a->axes[i].stride, b->axes[i].stride);
    return same;
}

/* The host has what the layer just before wrote there, unless a jump can come between. */
static bool host_has(const NkExecutable *x, int layer, const NkReference *operand) {
    if (operand->space == NK_IN_CONSTANT || operand->space == NK_IN_SLOTS) return true;
    return layer && !x->facts[layer - 1].offloaded && x->facts[layer - 1].run_end > layer &&
           same_view(x->facts[layer - 1].instruction->operands, operand);
}

static int32_t downloads_of(const NkExecutable *x, int layer) {
    const NkInstruction *instruction = x->facts[layer].instruction;
    int32_t downloads = 0;
    for (int i = instruction->op != NK_OP_scatter; i < instruction->operand_count; i++)
        downloads |= !host_has(x, layer, &instruction->operands[i]) << i;
    return downloads;
}

static bool is_always_empty(const NkReference *operand) {
    for (int i = 0; i < operand->rank; i++)
        if (nk_cl_is(operand->axes[i].size, 0)) return true;
    return false;
}

static void plan_step(NkClPlanner *p, int layer, NkClRegion *ports) {
    const NkExecutable *x = p->executable;
    const NkInstruction *instruction = x->facts[layer].instruction;
    NkClStep *step = &p->steps[layer];
    *step = (NkClStep){!x->facts[layer].offloaded, .first_launch = p->launches.count};
    for (int i = 0; i < instruction->operand_count; i++) {
        const NkSpace space = instruction->operands[i].space;
        step->uses_heap |= space == NK_IN_HEAP;
        if (step->on_host && (space == NK_IN_INPUT || space == NK_IN_OUTPUT))
            ports[x->layers[layer].operands[i].base - NK_BASE_PORTS].meets_host = true;
    }
    if (step->on_host)
        step->downloads = downloads_of(x, layer);
    else if (is_always_empty(instruction->operands))
        p->kernel_names[layer] = "nothing";
    else
        planner_of(instruction->op)(p, layer);
    step->launch_count = p->launches.count - step->first_launch;
}

static NkClRegion region_of(NkClPlanner *p, const NkPort *port, int base) {
    const NkProgram *program = p->executable->program;
    NkClRegion region = {false, {base, NK_CL_FIXED, 0}, {p->factors.count, 1 + port->info.rank}};
    if (port->info.data_dependent)
        region.start = nk_cl_argument(port->location.space == NK_IN_HEAP
                                          ? nk_first_heap_base(program) + port->location.index
                                          : NK_BASE_ARENA,
                                      port->location.offset);
    for (int i = -1; i < port->info.rank; i++) {
        const NkClArgument size = nk_cl_argument(
            0, i < 0 ? nk_cl_fixed(nk_element_bytes(port->info.element)) : port->sizes[i]);
        NK_PUSH(p->context, p->factors, (NkClFactor){0, size.slot, size.value, 1});
    }
    return region;
}

NkClPlanner *nk_plan_opencl(NkContext *context, const NkProgram *program, const NkTarget *target) {
    const NkExecutable *x =
        nk_prepare_except(context, program, target, choose_layers(context, program));
    NkClPlanner *p = NK_NEW(context, NkClPlanner, 1);
    const int inputs = program->inputs.count, outputs = program->outputs.count,
              fault = nk_first_constant_base(program);
    NkClRegion *ports = NK_NEW(context, NkClRegion, inputs + outputs);
    *p = (NkClPlanner){context,
                       x,
                       {.ports = ports,
                        .input_count = inputs,
                        .output_count = outputs,
                        .fault_base = fault,
                        .base_count = fault + 1,
                        .state_bytes = program->state_bytes,
                        .scratch = nk_cl_argument(NK_BASE_ARENA, program->tensor_bytes)},
                       NK_NEW(context, NkClStep, x->layer_count),
                       NK_NEW(context, const char *, x->layer_count),
                       .undefines = nk_text(context)};
    NK_PUSH(context, p->texts, ""), NK_PUSH(context, p->texts, "");
    nk_print(&p->undefines, "#undef VARIANT\n#undef TILE_ROWS\n#undef TILE_VECTORS\n#undef "
                            "BAND\n#undef GROUP\n#undef TEAM\n");
    for (int i = 0; i < inputs + outputs; i++)
        ports[i] = region_of(
            p, i < inputs ? &program->inputs.items[i] : &program->outputs.items[i - inputs],
            NK_BASE_PORTS + i);
    for (int i = 0; i < x->layer_count; i++) plan_step(p, i, ports);
    const char *prelude = nk_cl_prelude(p);
    p->texts.items[NK_CL_PRELUDE] = prelude, p->texts.items[NK_CL_UNDEFINES] = p->undefines.data;
    NkClPlan *plan = &p->plan;
    plan->texts = p->texts.items, plan->parts = p->parts.items, plan->variants = p->variants.items;
    plan->arguments = p->arguments.items, plan->factors = p->factors.items,
    plan->launches = p->launches.items;
    plan->steps = p->steps, plan->variant_count = p->variants.count,
    plan->launch_count = p->launches.count;
    return p;
}

NkClTransfers nk_cl_transfers(const NkClPlanner *p, int layer) {
    const NkExecutable *x = p->executable;
    NkClTransfers transfers = {0, 0};
    NkCall call;
    nk_resolve(&call, &x->layers[layer], x->bases, x->geometry.items);
    for (int i = 0; i < call.layer->operand_count; i++)
        transfers.downloaded +=
            nk_length(nk_cl_download_of(&p->plan, &p->steps[layer], &call, i, false));
    transfers.uploaded = nk_length(nk_cl_upload_of(&call));
    return transfers;
}
