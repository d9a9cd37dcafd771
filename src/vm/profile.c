/* What each layer does, for profiles. */
#include "vm/instance.h"

static NkCall call_of(const nnkiln_instance *instance, int layer) {
    NkCall call;
    nk_resolve(&call, &instance->model->executable->layers[layer], instance->bases,
               instance->geometry);
    return call;
}

static double elements_of(const NkCall *call, int operand) {
    return (double)nk_count(call->axes[operand], nk_rank(call, operand));
}

double nk_direct_multiply_adds(NkOp op, const NkCall *call) {
    switch (op) {
    case NK_OP_byte_conv:
    case NK_OP_conv: return elements_of(call, 0) * (double)nk_count(call->axes[2], 3);
    case NK_OP_block_matmul:
    case NK_OP_matmul: return elements_of(call, 0) * (double)nk_inner(call, 1, 0).size;
    case NK_OP_attention:
        return (elements_of(call, 0) + elements_of(call, 1)) * (double)nk_inner(call, 2, 0).size;
    case NK_OP_recurrent: return elements_of(call, 1) * (double)call->axes[2][0].size;
    default: return 0;
    }
}

/* An indexed table is only touched as much as the other side. */
double nk_touched_bytes(NkOp op, const NkCall *call, int operand) {
    if ((op == NK_OP_gather && operand == 1) || (op == NK_OP_scatter && !operand))
        operand = !operand;
    double bytes = nk_element_bytes(nk_element(call, operand));
    for (const NkAxis *axis = call->axes[operand];
         axis < call->axes[operand] + nk_rank(call, operand); axis++)
        if (axis->stride || !axis->size) bytes *= (double)axis->size;
    return bytes;
}

static void add_work(const nnkiln_instance *instance, int layer, nnkiln_layer_profile *profile) {
    const NkLayerFacts *facts = &instance->model->executable->facts[layer];
    const NkInstruction *instruction = facts->instruction;
    NkCall call = call_of(instance, layer);
    profile->multiply_adds += nk_direct_multiply_adds(instruction->op, &call);
    profile->weight_bytes += (double)facts->packed_bytes;
    for (int i = 0; i < instruction->operand_count; i++) {
        bool links = i ? i == 1 && nk_follows_in_chain(instance->model->executable, layer)
                       : instruction->chained;
        if (instruction->period) links = instruction->operands[i].ring;
        if (links || (facts->packed_bytes && i == 2)) continue;
        *(instruction->operands[i].space == NK_IN_CONSTANT ? &profile->weight_bytes
                                                           : &profile->tensor_bytes) +=
            nk_touched_bytes(instruction->op, &call, i);
    }
}

nnkiln_layer_profile nk_describe_layer(const nnkiln_instance *instance, int layer) {
    const NkExecutable *e = instance->model->executable;
    NkCall call = call_of(instance, layer);
    nnkiln_layer_profile profile = {
        e->facts[layer].instruction->name, nk_kernel_name(call.layer->plan.kernel),
        .output = {(nnkiln_element)nk_element(&call, 0),
                   .rank = (int)nk_min(nk_rank(&call, 0), NNKILN_MAX_RANK)},
        .chained = nk_follows_in_chain(e, layer)};
    for (int i = 0; i < profile.output.rank; i++)
        profile.output.shape[i] = nk_inner(&call, 0, profile.output.rank - 1 - i).size;
    return profile;
}

/* A chain has one time, which its first layer gets, with all of its work. */
void nk_record_time(const nnkiln_instance *instance, nnkiln_layer_profile *profile, int first,
                    double seconds) {
    for (int i = first; i <= first + instance->model->executable->layers[first].plan.link.followers;
         i++) {
        profile[i].output = nk_describe_layer(instance, i).output;
        add_work(instance, i, &profile[first]);
    }
    profile[first].seconds += seconds;
}
