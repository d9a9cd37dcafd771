/* Which instructions an accelerator takes, and how their operands follow the loops over tiles. */
#include "backends/accel/plan.h"
#include "kernels/byte_shape.h"

static bool computes_reals(const NkInstruction *instruction) {
    return instruction->operands->element == NK_F32 || !nk_works_on_levels(instruction->op);
}

bool nk_lacks_type(const NkAccelerator *a, const NkInstruction *instruction) {
    return (computes_reals(instruction) && !a->real) ||
           (nk_works_on_levels(instruction->op) && !a->has_int8);
}

static bool is_tiled_operator(const NkInstruction *instruction) {
    const NkOp op = instruction->op;
    if (op == NK_OP_byte_conv || op == NK_OP_byte_pool || op == NK_OP_byte_map ||
        op == NK_OP_byte_lookup)
        return true;
    if (instruction->operands->element != NK_F32) return false;
    if (op == NK_OP_reduce) return instruction->attributes.lines.reduction < NK_REDUCE_PRODUCT;
    return op == NK_OP_conv || op == NK_OP_matmul || op == NK_OP_pool || op == NK_OP_map ||
           op == NK_OP_softmax || op == NK_OP_normalize;
}

/* A copy moves runs of adjacent channels, at places that are known beforehand. Constants are
 * packed. */
static bool can_copy(const NkInstruction *instruction, int index) {
    const NkReference *operand = &instruction->operands[index];
    const NkScalarAxis last = operand->axes[operand->rank - 1];
    const bool may_be_empty = index == (instruction->op == NK_OP_matmul      ? 3
                                        : instruction->op == NK_OP_byte_conv ? NK_BYTE_TABLE
                                                                             : -1);
    if (operand->rank > NK_TILE_AXES || operand->offset.in_slot || operand->space >= NK_IN_SLOTS)
        return false;
    for (const NkScalarAxis *axis = operand->axes; axis < operand->axes + operand->rank; axis++)
        if (axis->size.in_slot || axis->stride.in_slot || (!axis->size.value && !may_be_empty))
            return false;
    const bool is_summed = instruction->op != NK_OP_map &&
                           (index == 1 || (index == 2 && index < nk_first_extra(instruction) &&
                                           instruction->op != NK_OP_byte_map));
    for (int i = 0; is_summed && i < operand->rank; i++) // these may repeat only along a batch
        if (!operand->axes[i].stride.value && operand->axes[i].size.value > 1 &&
            (instruction->op != NK_OP_matmul || i >= operand->rank - 2) &&
            (index == 1 || operand->space != NK_IN_CONSTANT))
            return false;
    if (operand->space == NK_IN_CONSTANT)
        return index != 1 || instruction->op == NK_OP_map || instruction->op == NK_OP_matmul;
    return last.size.value <= 1 || last.stride.value == 1 || !last.stride.value;
}

/* A line is reduced whole unless it is a pool's, so the host takes one that is too long. */
static bool holds_line(const NkAccelerator *a, const NkInstruction *instruction) {
    const NkReference *in = &instruction->operands[1];
    const NkLines lines = instruction->attributes.lines;
    const bool is_row = lines.axes >> (in->rank - 1);
    const bool pools = lines.reduction == NK_REDUCE_MEAN || lines.reduction == NK_REDUCE_MAX;
    if (!is_row && pools && (in->rank < NK_TILE_AXES || in->axes->size.value == 1)) return true;
    const int64_t length = in->axes[in->rank - 2 + is_row].size.value;
    return nk_size_mul(length + 1, (is_row ? 1 : a->alignment) * nk_element_bytes(a->real)) <=
           a->scratchpads[a->scratchpad_for[NK_ROLE_INPUT]].bytes / 2;
}

bool nk_can_tile(const NkAccelerator *a, const NkInstruction *instruction) {
    bool can = is_tiled_operator(instruction) && (!a || !nk_lacks_type(a, instruction));
    for (int i = 0; can && i < instruction->operand_count; i++) can = can_copy(instruction, i);
    return can && (!a || instruction->op != NK_OP_reduce || holds_line(a, instruction));
}

NkRole nk_role_of(const NkTileSchedule *s, int operand) {
    const int parameters = s->layer.kind > NK_TILE_DEPTHWISE ? 0
                           : s->layer.of_bytes               ? NK_TILE_OTHER
                                                             : 4;
    return !operand                              ? NK_ROLE_OUTPUT
           : operand > 1 && operand < parameters ? NK_ROLE_WEIGHTS
                                                 : NK_ROLE_INPUT;
}

/* Each axis follows the loop of its position, unless it repeats. */
static NkTileStream stream_of(const NkAccelerator *a, const NkReference *operand, int base) {
    const bool is_constant = operand->space == NK_IN_CONSTANT,
               is_real = nk_is_real(operand->element), narrows = is_real && a->real == NK_F16;
    NkTileStream stream = {is_constant ? NK_HOME_WEIGHTS
                           : narrows   ? NK_HOME_HALVES
                                       : NK_HOME_BASE,
                           is_constant ? 0 : base, (int32_t)(is_real ? a->real : operand->element),
                           .offset =
                               is_constant ? 0 : (ptrdiff_t)operand->offset.value / (1 + narrows)};
    for (int axis = 0, from = operand->rank - NK_TILE_AXES; axis < NK_TILE_AXES; axis++, from++) {
        const NkScalarAxis given = from < 0 ? (NkScalarAxis){.size.value = 1} : operand->axes[from];
        const bool varies = given.stride.value && given.size.value > 1;
        if (!given.size.value) return (NkTileStream){NK_HOME_NONE};
        stream.follows[axis] = (uint8_t)(varies ? axis : NK_WHOLE_AXIS),
        stream.size[axis] = varies ? (ptrdiff_t)given.size.value : 1;
        stream.stride[axis] =
            varies ? (ptrdiff_t)given.stride.value * nk_element_bytes(stream.element) : 0;
    }
    return stream;
}

static void follow(NkTileStream *stream, int axis, int what) {
    if (stream->size[axis] > 1) stream->follows[axis] = (uint8_t)what;
}

/* A window of one tap with no padding is a strided view, so the pixels between are never copied. */
static void describe_window(NkTileSchedule *s, const NkCall *call) {
    NkWindow *w = &s->layer.attributes.window;
    NkTileStream *in = &s->streams[1];
    for (int axis = 0; axis < 2; axis++) {
        const NkSpan padding = nk_padding(call, axis);
        w->before[axis] = (int32_t)padding.begin, w->after[axis] = (int32_t)padding.end;
        s->layer.input_size[axis] = call->axes[1][NK_HEIGHT + axis].size;
        in->follows[NK_HEIGHT + axis] = (uint8_t)(NK_WINDOW_ROWS + axis);
        if (w->size[axis] > 1 || padding.begin ||
            (s->extent[NK_LOOP_ROWS + axis] - 1) * w->stride[axis] >= s->layer.input_size[axis])
            continue;
        in->stride[NK_HEIGHT + axis] *= w->stride[axis], w->stride[axis] = 1;
        in->size[NK_HEIGHT + axis] = s->layer.input_size[axis] = s->extent[NK_LOOP_ROWS + axis];
    }
    w->padding = NK_PAD_EXPLICIT;
}

static void describe_filter(NkTileSchedule *s, const NkCall *call) {
    NkTileStream *weights = &s->streams[2];
    if (weights->home == NK_HOME_WEIGHTS && weights->follows[0] != NK_LOOP_BATCH &&
        weights->follows[1] != NK_LOOP_ROWS) {
        weights->home = NK_HOME_TILES;
        weights->size[0] = s->layer.attributes.window.size[0],
        weights->size[1] = s->layer.attributes.window.size[1];
        weights->size[2] = nk_inner(call, 2, 1).size, weights->size[3] = nk_inner(call, 2, 0).size;
    }
    follow(weights, 2, NK_LOOP_DEPTH), follow(weights, 3, NK_LOOP_CHANNELS);
    if (s->layer.kind == NK_TILE_PRODUCT)
        follow(&s->streams[1], NK_CHANNELS, NK_GROUP_DEPTH),
            s->extent[NK_LOOP_DEPTH] = nk_inner(call, 2, 1).size;
}

static void describe_conv(NkTileSchedule *s, const NkCall *call) {
    const int groups = s->layer.attributes.window.groups;
    const bool is_depthwise =
        groups > 1 && call->axes[2][2].size == 1 && call->axes[2][3].size == groups;
    s->layer.kind = is_depthwise ? NK_TILE_DEPTHWISE : NK_TILE_PRODUCT;
    if (!is_depthwise) s->groups = groups, s->extent[NK_LOOP_CHANNELS] /= groups;
    s->streams[2].follows[0] = s->streams[2].follows[1] = NK_WHOLE_AXIS;
    describe_window(s, call), describe_filter(s, call);
    if (!s->layer.of_bytes) return;
    NkTileStream *columns = &s->streams[NK_TILE_COLUMNS];
    columns->follows[2] = NK_WHOLE_AXIS, columns->size[2] = NK_ROW_TOTAL,
    columns->size[3] = call->axes[2][3].size;
    follow(columns, NK_CHANNELS, NK_LOOP_CHANNELS);
    s->streams[NK_TILE_TABLE].follows[NK_CHANNELS] = NK_WHOLE_AXIS;
}

static void set_window(NkTileSchedule *s, ptrdiff_t height, ptrdiff_t taps) {
    s->layer.attributes.window = (NkWindow){{(int32_t)taps, 1}, {1, 1}, {1, 1}, .groups = 1};
    s->layer.input_size[0] = height, s->layer.input_size[1] = s->extent[NK_LOOP_COLUMNS];
}

/* The mean or the maximum of each column is a pool of one window, whose sums may be partial. */
static bool describe_as_pool(NkTileSchedule *s, int reduction) {
    NkTileStream *out = &s->streams[0], *in = &s->streams[1];
    if (s->layer.line_axis == NK_CHANNELS || s->extent[NK_LOOP_BATCH] > 1 ||
        in->size[2] > INT32_MAX || (reduction != NK_REDUCE_MEAN && reduction != NK_REDUCE_MAX))
        return false;
    for (int axis = 0; axis < 2; axis++) {
        s->extent[axis] = s->extent[axis + 1];
        for (NkTileStream *stream = out; stream <= in; stream++)
            stream->size[axis] = stream->size[axis + 1],
            stream->stride[axis] = stream->stride[axis + 1];
    }
    for (NkTileStream *stream = out; stream <= in; stream++)
        stream->size[2] = 1, stream->stride[2] = 0,
        stream->follows[1] = stream->follows[2] = NK_WHOLE_AXIS, follow(stream, 0, NK_LOOP_BATCH);
    set_window(s, in->size[1], in->size[1]);
    s->layer.kind = NK_TILE_POOL,
    s->layer.attributes.window.pooling = reduction == NK_REDUCE_MAX ? NK_POOL_MAX : NK_POOL_MEAN;
    in->follows[1] = NK_WINDOW_ROWS, s->extent[NK_LOOP_DEPTH] = in->size[1];
    return true;
}

static void describe_lines(NkTileSchedule *s, const NkInstruction *instruction) {
    const NkLines lines = instruction->attributes.lines;
    s->layer.line_axis = NK_CHANNELS - !(lines.axes >> (instruction->operands->rank - 1));
    s->layer.kind = instruction->op == NK_OP_softmax     ? NK_TILE_SOFTMAX
                    : instruction->op == NK_OP_normalize ? NK_TILE_NORMALIZE
                                                         : NK_TILE_REDUCE;
    if (s->layer.kind == NK_TILE_REDUCE && !describe_as_pool(s, lines.reduction))
        s->streams[1].follows[s->layer.line_axis] = NK_WHOLE_AXIS;
}

NkTileSchedule nk_describe_operation(const NkAccelerator *a, const NkExecutable *x, int layer) {
    const NkInstruction *instruction = x->facts[layer].instruction;
    const NkOp op = instruction->op;
    NkTileSchedule s;
    NkCall call;
    memset(&s, 0, sizeof s), nk_resolve(&call, &x->layers[layer], x->bases, x->geometry.items);
    s.layer.kind = NK_TILE_MAP, s.layer.of_bytes = nk_works_on_levels(op),
    s.layer.operand_count = instruction->operand_count;
    s.layer.attributes = instruction->attributes, s.layer.expression = instruction->expression;
    s.groups = s.units = 1, s.alignment = (int32_t)a->alignment, s.extent[NK_LOOP_DEPTH] = 1;
    for (int i = 0; i < instruction->operand_count; i++)
        s.streams[i] = stream_of(a, &instruction->operands[i], call.layer->operands[i].base);
    memcpy(s.extent, s.streams[0].size, sizeof s.streams[0].size);
    if (nk_convolves(op)) {
        describe_conv(&s, &call);
    } else if (op == NK_OP_matmul) {
        s.layer.kind = NK_TILE_PRODUCT, set_window(&s, s.extent[NK_LOOP_ROWS], 1),
        describe_filter(&s, &call);
    } else if (op == NK_OP_pool || op == NK_OP_byte_pool) {
        s.layer.kind = NK_TILE_POOL, describe_window(&s, &call),
        s.extent[NK_LOOP_DEPTH] = s.layer.attributes.window.size[0];
    } else if (op == NK_OP_byte_lookup) {
        s.streams[2].follows[NK_CHANNELS] = NK_WHOLE_AXIS,
        s.layer.attributes.bytes.combination.function = 0;
    } else if (op != NK_OP_map && op != NK_OP_byte_map) {
        describe_lines(&s, instruction);
    }
    for (int i = 0; i < instruction->operand_count; i++) {
        NkTileStream *stream = &s.streams[i];
        const ptrdiff_t element = nk_element_bytes(stream->element);
        stream->scratchpad = a->scratchpad_for[nk_role_of(&s, i)];
        if (stream->home >= NK_HOME_WEIGHTS)
            nk_set_dense(stream->stride, stream->size, element, stream->size[3] * element);
    }
    return s;
}
