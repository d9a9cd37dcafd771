/* Gives each buffer an offset in the arena, so that buffers alive together never overlap.
 * Bounded sizes are planned at their bounds. Otherwise typical sizes decide which buffer lies above
 * which, and the shape code works out the offsets. */
#include "lower/blocks.h"

static bool same_view(const NkValue *a, const NkValue *b) {
    return nk_element_bytes(a->element) == nk_element_bytes(b->element) &&
           nk_dim_equal(a->layout.offset, b->layout.offset) &&
           nk_same_strides(&a->layout, &b->layout);
}

/* An operand whose memory the output may take: it dies here, and is only ever read at the position
 * that is about to be written. */
static NkBuffer *overwritable(const NkDraft *draft, int index, int time) {
    const NkValue *output = &draft->operands[0];
    NkBuffer *buffer = nk_root_of(draft->operands[index].buffer);
    NkOp op = draft->instruction.op;
    bool is_map = op == NK_OP_map || op == NK_OP_byte_map;
    bool pointwise = is_map || op == NK_OP_byte_lookup || op == NK_OP_cast || op == NK_OP_softmax ||
                     op == NK_OP_normalize || op == NK_OP_copy;
    if (!pointwise || buffer->space != NK_IN_ARENA || buffer->is_state || buffer->last != time ||
        !nk_dim_equal(buffer->bytes, output->buffer->bytes))
        return NULL;
    for (int i = 1; i < draft->instruction.operand_count; i++)
        if (nk_root_of(draft->operands[i].buffer) == buffer &&
            (!same_view(&draft->operands[i], output) || (!is_map && i > 1)))
            return NULL;
    return buffer;
}

/* What is alive at either end of a loop must stay alive all the way round. */
static void span_loops(NkLowering *l) {
    int *starts = NK_NEW(l->context, int, l->graph->label_count);
    for (int end = 0; end < l->drafts.count; end++) {
        const NkNode *effect = l->drafts.items[end].effect;
        if (effect && effect->op == NK_OP_label) starts[effect->index] = end + 1;
        int start = effect && effect->op == NK_OP_branch ? starts[effect->index] - 1 : -1;
        for (int i = 0; i < l->buffers.count && start >= 0; i++) {
            NkBuffer *buffer = l->buffers.items[i];
            if (buffer->first < 0 || buffer->first > end || buffer->last < start ||
                (buffer->first > start && buffer->last < end))
                continue;
            buffer->first = (int)nk_size_min(buffer->first, start),
            buffer->last = (int)nk_size_max(buffer->last, end);
        }
    }
}

/* Inputs are there from the start, and outputs stay to the end. */
static void keep_ports(NkLowering *l) {
    for (int i = 0; i < l->graph->inputs.count; i++)
        l->ports[0][i]->first = 0, l->ports[0][i]->last = (int)nk_size_max(l->ports[0][i]->last, 0);
    for (int i = 0; i < l->graph->outputs.count; i++) {
        NkBuffer *output = l->ports[1][i];
        if (!output) continue;
        output->last = l->drafts.count;
        if (output->first < 0) output->first = output->last;
    }
}

/* The layers of a chain use all their operands at once. */
static void find_lifetimes(NkLowering *l) {
    for (int time = 0, first = 0, last = -1; time < l->drafts.count; time++) {
        const NkDraft *draft = &l->drafts.items[time];
        if (time > last) first = last = time;
        while (l->drafts.items[last].instruction.chained) last++;
        for (int i = 0; i < draft->instruction.operand_count; i++) {
            NkBuffer *buffer = draft->operands[i].buffer;
            if (buffer->first < 0) buffer->first = buffer->is_transient ? time : first;
            buffer->last = buffer->is_transient ? time : last;
        }
    }
    if (l->graph->ports_in_arena) keep_ports(l);
    for (int i = 0; i < l->graph->outputs.count; i++)
        if (l->results[i].buffer && l->results[i].buffer->first >= 0)
            l->results[i].buffer->last = l->drafts.count;
    span_loops(l);
    for (int time = 0; time < l->drafts.count; time++) {
        const NkDraft *draft = &l->drafts.items[time];
        NkBuffer *output = draft->effect ? NULL : draft->operands[0].buffer;
        if (!output || output->space != NK_IN_ARENA || output->is_state || output->first != time)
            continue;
        for (int i = 1; i < draft->instruction.operand_count && !output->host; i++)
            output->host = overwritable(draft, i, time);
        if (output->host) output->host->last = output->last;
    }
}

static NkDim aligned_bytes(const NkLowering *l, const NkBuffer *buffer) {
    return nk_dim_times(nk_dim_div_up(buffer->bytes, nk_alignment_of(l)), nk_alignment_of(l));
}

static void assign_static(NkLowering *l, NkBlock **blocks, int count) {
    for (int i = 0; i < l->drafts.count; i++)
        l->drafts.items[i].instruction.live_bytes.value =
            l->drafts.items[i].instruction.needed_bytes = l->program->state_bytes;
    for (int i = 0; i < count; i++) {
        NkBuffer *buffer = blocks[i]->buffer;
        if (buffer->is_scratch) continue; // it leaves a hole
        buffer->offset.value = blocks[i]->offset;
        l->program->tensor_bytes.value =
            nk_size_max(l->program->tensor_bytes.value, buffer->offset.value + blocks[i]->size);
        for (int time = buffer->first; time <= buffer->last && time < l->drafts.count; time++) {
            NkInstruction *instruction = &l->drafts.items[time].instruction;
            int64_t *top = &instruction->live_bytes.value, hole = buffer->offset.value - *top;
            if (hole > instruction->gap_bytes)
                instruction->gap = *top, instruction->gap_bytes = hole;
            *top = nk_size_max(*top, buffer->offset.value + blocks[i]->size);
            instruction->needed_bytes += blocks[i]->size;
        }
    }
}

static void assign_dynamic(NkLowering *l, NkBlock **blocks, int count) {
    NkScalar *ends = NK_NEW(l->context, NkScalar, count);
    for (int i = 0; i < count; i++) blocks[i]->priority = i;
    for (int i = 0; i < count; i++) {
        NkScalar size = nk_lower_dim(l, aligned_bytes(l, blocks[i]->buffer));
        nk_emit_scalar_op(l, NK_OP_push, l->program->state_bytes);
        for (int j = 0; j < blocks[i]->neighbours.count; j++) {
            int64_t other = blocks[i]->neighbours.items[j]->priority;
            if (other > i) continue;
            nk_push_scalar(l, ends[other]);
            nk_emit_scalar_op(l, NK_OP_max, 0);
        }
        nk_push_scalar(l, blocks[i]->buffer->offset = nk_store_scalar(l));
        nk_push_scalar(l, size);
        nk_emit_scalar_op(l, NK_OP_add, 0);
        ends[i] = nk_store_scalar(l);
    }
    nk_emit_scalar_op(l, NK_OP_push, l->program->state_bytes);
    for (int i = 0; i < count; i++) {
        nk_push_scalar(l, ends[i]);
        nk_emit_scalar_op(l, NK_OP_max, 0);
    }
    l->program->tensor_bytes = nk_store_scalar(l);
    for (int i = 0; i < l->drafts.count; i++)
        l->drafts.items[i].instruction.live_bytes = l->program->tensor_bytes;
}

static bool all_bounded(const NkLowering *l) {
    for (int i = 0; i < l->program->symbols.count; i++)
        if (l->program->symbols.items[i].range.high == NK_FREE_BOUND) return false;
    return true;
}

static void add_scratch(NkLowering *l) {
    for (int time = 0; l->plan.scratch && time < l->drafts.count; time++) {
        NkBuffer room = {NK_IN_ARENA, .bytes = nk_dim(l->plan.scratch[time]), .first = time,
                         .last = time, .is_scratch = true};
        if (l->plan.scratch[time])
            NK_PUSH(l->context, l->buffers, nk_duplicate(l->context, &room, sizeof room));
    }
}

void nk_plan_memory(NkLowering *l) {
    find_lifetimes(l);
    add_scratch(l);
    NkBlock *storage = NK_NEW(l->context, NkBlock, l->buffers.count),
            **blocks = NK_NEW(l->context, NkBlock *, l->buffers.count);
    bool bounded = all_bounded(l);
    int count = 0;
    for (int i = 0; i < l->buffers.count; i++) {
        NkBuffer *buffer = l->buffers.items[i];
        if (!nk_needs_place(buffer)) continue;
        NkRange bytes = nk_dim_range(aligned_bytes(l, buffer));
        storage[count] = (NkBlock){
            .buffer = buffer,
            .size = nk_size_max(bounded ? bytes.high : bytes.typical, nk_alignment_of(l))};
        blocks[count] = &storage[count];
        count++;
    }
    const int64_t best = nk_place_blocks(l, blocks, count);
    if (bounded && best >= NK_MAX_BYTES)
        nk_fail(l->context, NNKILN_UNSUPPORTED, "at their bounds the tensors take more than 1 TiB");
    l->program->tensor_bytes.value = l->program->state_bytes;
    (bounded ? assign_static : assign_dynamic)(l, blocks, count);
    for (int i = 0; i < l->buffers.count; i++)
        l->buffers.items[i]->offset = nk_root_of(l->buffers.items[i])->offset;
}
