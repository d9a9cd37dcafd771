/* What each tensor instruction demands of its operands' sizes and strides. Together with the bounds
 * of each operand, this keeps kernels inside their memory. */
#include "kernels/byte_shape.h"
#include "program/code.h"

static bool same_sizes(const NkCall *call, int a, int b, int count) {
    for (int i = 0; i < count; i++)
        if (call->axes[a][i].size != call->axes[b][i].size) return false;
    return true;
}

static bool like_output(const NkCall *call, int operand) {
    return same_sizes(call, 0, operand, nk_rank(call, 0));
}

static bool contiguous(const NkCall *call, int operand) {
    return nk_inner(call, operand, 0).stride == 1 || nk_inner(call, operand, 0).size <= 1;
}

static bool sound_copy(const NkCall *call) { return like_output(call, 1); }
static bool sound_cast(const NkCall *call) { return like_output(call, 1); }
static bool sound_iota(const NkCall *call) { return (void)call, true; }
static bool sound_map(const NkCall *call) {
    return nk_element(call, 0) != NK_F32 || contiguous(call, 0);
}

static bool sound_matmul(const NkCall *call) {
    int rank = nk_rank(call, 0);
    ptrdiff_t columns = nk_inner(call, 0, 0).size, bias = call->axes[3][0].size;
    return same_sizes(call, 0, 1, rank - 1) && same_sizes(call, 0, 2, rank - 2) &&
           nk_inner(call, 1, 0).size == nk_inner(call, 2, 1).size &&
           nk_inner(call, 2, 0).size == columns &&
           (!bias || (bias == columns && nk_element(call, 0) == NK_F32)) && contiguous(call, 3) &&
           contiguous(call, 0);
}

static bool sound_block_matmul(const NkCall *call) {
    ptrdiff_t columns = nk_inner(call, 0, 0).size, bias = call->axes[3][0].size;
    return same_sizes(call, 0, 1, nk_rank(call, 0) - 1) &&
           call->axes[2][0].size == nk_div_up(columns, NK_PANEL) && (!bias || bias == columns) &&
           contiguous(call, 0) && contiguous(call, 2) && contiguous(call, 3);
}

static bool keeps_channels(const NkCall *call, bool planar) {
    int channels = planar ? 1 : NK_CHANNELS;
    return same_sizes(call, 0, 1, 1) &&
           call->axes[0][channels].size == call->axes[1][channels].size && contiguous(call, 0) &&
           contiguous(call, 1);
}

static bool sound_resize(const NkCall *call) {
    return keeps_channels(call, call->layer->attributes.resize.planar);
}

/* Pooling clips each window to the image, so any sizes are safe. */
static bool sound_pool(const NkCall *call) {
    return keeps_channels(call, call->layer->attributes.window.planar);
}

static bool sound_conv(const NkCall *call) {
    const NkWindow *window = &call->layer->attributes.window;
    const NkAxis *out = call->axes[0], *in = call->axes[1], *filter = call->axes[2];
    if (NK_BUILDS(conv) && window->planar) // staging clips the windows
        return same_sizes(call, 0, 1, 1) && in[1].size == window->groups &&
               out[1].size == filter[3].size && contiguous(call, 0) && contiguous(call, 1);
    for (int axis = 0; axis < 2; axis++) {
        NkSpan needed = nk_window_input(call, axis, (NkSpan){0, out[NK_HEIGHT + axis].size});
        if (out[NK_HEIGHT + axis].size &&
            needed.end > in[NK_HEIGHT + axis].size + nk_padding(call, axis).end)
            return false;
    }
    return same_sizes(call, 0, 1, 1) && filter[2].size * window->groups == in[NK_CHANNELS].size &&
           filter[3].size == out[NK_CHANNELS].size && contiguous(call, 0) &&
           (window->groups == 1 || contiguous(call, 1));
}

/* The output's lines have from `least` to `most` elements. */
static bool sound_lines(const NkCall *call, ptrdiff_t least, ptrdiff_t most) {
    int rank = nk_rank(call, 0), axes = call->layer->attributes.lines.axes;
    if (rank < 2 || (axes != 1 << (rank - 1) && axes != 1 << (rank - 2))) return false;
    for (int i = 0; i < rank; i++) {
        ptrdiff_t size = call->axes[0][i].size;
        if (axes >> i & 1 ? size < least || size > most : size != call->axes[1][i].size)
            return false;
    }
    return contiguous(call, 0) && contiguous(call, 1);
}

static ptrdiff_t line_length(const NkCall *call) {
    return nk_inner(call, 1, !(call->layer->attributes.lines.axes >> (nk_rank(call, 0) - 1))).size;
}

static bool sound_reduce(const NkCall *call) { return sound_lines(call, 1, 1); }
static bool sound_sort(const NkCall *call) { return sound_lines(call, 0, line_length(call)); }
static bool sound_softmax(const NkCall *call) {
    return sound_lines(call, line_length(call), line_length(call));
}
static bool sound_normalize(const NkCall *call) { return sound_softmax(call); }
static bool sound_accumulate(const NkCall *call) { return sound_softmax(call); }

static bool sound_suppress(const NkCall *call) {
    const NkAxis *boxes = call->axes[2];
    return same_sizes(call, 0, 1, 2) && same_sizes(call, 0, 2, 1) &&
           boxes[1].size == call->axes[1][2].size && boxes[2].size == 4 &&
           call->axes[3][0].size == 1 && contiguous(call, 0) && contiguous(call, 1) &&
           contiguous(call, 2);
}

static bool sound_recurrent(const NkCall *call) {
    ptrdiff_t steps = call->axes[1][0].size, batch = call->axes[0][1].size,
              size = call->axes[0][2].size;
    ptrdiff_t width = nk_gate_count(&call->layer->attributes.cell) * size;
    const ptrdiff_t sizes[][3] = {{steps + 2, batch, size},
                                  {steps, batch, width},
                                  {size, width},
                                  {3 * size},
                                  {batch, size},
                                  {batch, size},
                                  {batch}};
    for (int i = 0; i < NK_COUNT(sizes); i++) {
        for (int axis = 0; axis < nk_rank(call, i); axis++)
            if (call->axes[i][axis].size != sizes[i][axis]) return false;
        if (i != 2 && i != 6 && !contiguous(call, i)) return false;
    }
    return true;
}

static bool sound_attention(const NkCall *call) {
    int rank = nk_rank(call, 0);
    ptrdiff_t keys = nk_inner(call, 2, 0).size, masked = nk_inner(call, 4, 0).size;
    return same_sizes(call, 0, 1, rank - 1) && same_sizes(call, 0, 2, rank - 2) &&
           same_sizes(call, 0, 3, rank - 2) && same_sizes(call, 0, 4, rank - 1) &&
           nk_inner(call, 1, 0).size == nk_inner(call, 2, 1).size &&
           nk_inner(call, 3, 1).size == keys &&
           nk_inner(call, 3, 0).size == nk_inner(call, 0, 0).size && (!masked || masked == keys) &&
           contiguous(call, 0) && contiguous(call, 4);
}

static bool sound_gather(const NkCall *call) {
    for (int i = 0; i < call->layer->operand_count; i++)
        if (!same_sizes(call, i, 2, nk_rank(call, 2))) return false;
    return true;
}

static bool sound_scatter(const NkCall *call) { return sound_gather(call); }

static bool contiguous_or_repeated(const NkCall *call, int operand) {
    return contiguous(call, operand) || !nk_inner(call, operand, 0).stride;
}

static bool sound_byte_conv(const NkCall *call) {
    return sound_conv(call) && (contiguous(call, 1) || call->axes[1][NK_CHANNELS].size <= 4) &&
           (!nk_is_byte(nk_element(call, 0)) || call->layer->operand_count == NK_BYTE_OTHER ||
            contiguous_or_repeated(call, NK_BYTE_OTHER));
}

static bool sound_byte_pool(const NkCall *call) { return sound_pool(call); }
static bool sound_byte_total(const NkCall *call) {
    return sound_pool(call) && nk_count(call->axes[0], 3) == 1;
}
static bool sound_byte_lookup(const NkCall *call) {
    return like_output(call, 1) && contiguous(call, 0) && contiguous(call, 1);
}
static bool sound_byte_round(const NkCall *call) { return sound_byte_lookup(call); }
static bool sound_byte_softmax(const NkCall *call) { return sound_byte_lookup(call); }
static bool sound_byte_map(const NkCall *call) {
    return sound_byte_lookup(call) && like_output(call, 2) && contiguous_or_repeated(call, 2);
}

static bool sound_expression(const NkCall *call) {
    const NkLayer *layer = call->layer;
    for (int i = layer->first_extra; i < layer->operand_count; i++)
        if (!like_output(call, i)) return false;
    for (int i = 0; NK_REALS && i < layer->expression.count && nk_element(call, 0) == NK_F32; i++) {
        NkStep step = layer->expression.steps[i];
        if (step.function == NK_FN_LOAD && !contiguous(call, step.arguments[0])) return false;
    }
    return true;
}

bool nk_layer_is_sound(NkOp op, const NkCall *call) {
#define NK_ROW(name, ...)                                                                          \
    if (NK_IS(op, name)) return sound_##name(call);
    if (!sound_expression(call)) return false;
    NK_TENSOR_INSTRUCTIONS(NK_ROW)
#undef NK_ROW
    return false;
}

bool nk_in_bounds(const NkInstruction *instruction, const NkReference *operand, const NkAxis *place,
                  NkSize bytes) {
    const NkSize most = NK_MAX_BYTES - 1, offset = (NkSize)place->stride,
                 size = nk_element_bytes(operand->element);
    NkSize below = 0, above = 0, count = 1; // in elements
    bool empty = false;
    for (int i = 0; i < operand->rank; i++) {
        const ptrdiff_t length = place[1 + i].size, stride = place[1 + i].stride;
        if (length < 0 || stride < -most || stride > most) return false;
        empty |= !length;
        const NkSize stored = operand->ring && i == NK_HEIGHT ? operand->ring : (NkSize)length,
                     step = (NkSize)(stride < 0 ? -stride : stride);
        NkSize *end = stride < 0 ? &below : &above;
        if (length > 1 && length > most / count) return false;
        if (length > 1) count *= (NkSize)length;
        if (stored < 2) continue;
        if (step > (most - *end) / (stored - 1)) return false;
        *end += step * (stored - 1);
    }
    if (empty) return true;
    NkSize start = 0;
    if (operand == instruction->operands && operand->space == NK_IN_ARENA &&
        instruction->gap_bytes > 0 && !instruction->live_bytes.in_slot) {
        if (offset < instruction->gap)
            bytes = instruction->gap;
        else
            start = instruction->gap + instruction->gap_bytes;
    }
    return !(offset & (size - 1)) && offset >= start && offset <= bytes &&
           below <= (offset - start) / size && above < (bytes - offset) / size;
}

bool nk_lives_in_arena(const NkProgram *program, const NkInstruction *instruction,
                       const int64_t *slots) {
    const NkSize live = nk_scalar_value(instruction->live_bytes, slots);
    return live >= 0 && live <= nk_scalar_value(program->tensor_bytes, slots) && live % 4 == 0 &&
           instruction->gap >= 0 && instruction->gap % 4 == 0 &&
           instruction->gap_bytes <= live - instruction->gap;
}
