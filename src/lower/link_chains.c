/* Finds runs of convolutions and pools that are better computed together, row by row. */
#include "kernels/execute.h"
#include "lower/lowering.h"

/* A tensor under the first size stays in cache anyway. A chain's weights and rings must, too. */
enum { WORTH_STREAMING = 256 << 10, CHAIN_BYTES = 512 << 10, MOST_WEIGHTS = 96 << 10 };
/* A tensor of the first size overflows the last cache, which allows the rest to be larger. */
enum { HUGE_BYTES = 4 << 20, HUGE_ALLOWANCE = 16 };
/* Rows that each worker computes again, at most. */
enum { MOST_OVERLAP = 8 };

bool nk_may_link(const NkDraft *draft) {
    NkOp op = draft->instruction.op;
    if (draft->effect || !nk_is_chainable(&draft->instruction)) return false;
    for (int i = 0; i < draft->instruction.operand_count; i++) {
        const NkValue *operand = &draft->operands[i];
        bool is_weight = nk_convolves(op) && (i == 2 || i == 3);
        if (operand->buffer->space == NK_IN_HEAP || operand->buffer->is_state ||
            nk_is_late(&operand->layout.shape) || nk_dim_is_late(operand->buffer->bytes) ||
            nk_dim_is_late(operand->layout.offset) ||
            (is_weight && (operand->buffer->space != NK_IN_CONSTANT || operand->layout.offset.sum)))
            return false;
    }
    return true;
}

/* A dense window may be packed for a transform, which makes it larger. */
static int64_t weight_bytes(const NkDraft *draft) {
    if (!nk_convolves(draft->instruction.op)) return 0;
    if (draft->instruction.op == NK_OP_byte_conv)
        return nk_elements(&draft->operands[2].layout.shape).constant;
    const NkWindow *window = &draft->instruction.attributes.window;
    bool may_grow = window->groups == 1 && window->size[1] > 1 && window->stride[1] == 1;
    return nk_elements(&draft->operands[2].layout.shape).constant * (!may_grow              ? 4
                                                                     : window->size[1] == 3 ? 16
                                                                                            : 8);
}

bool nk_is_whole_tensor(const NkValue *value, const NkShape *shape) {
    NkLayout dense = nk_dense_layout(shape, nk_row_major(4));
    for (int i = 0; i < 4; i++)
        if (!nk_dim_equal(value->layout.shape.dims[i], shape->dims[i])) return false;
    return nk_dim_is(value->layout.offset, 0) && nk_same_strides(&value->layout, &dense);
}

static bool has_fixed_images(const NkValue *value) {
    const NkDim *dims = value->layout.shape.dims;
    return !dims[NK_HEIGHT].sum && !dims[NK_WIDTH].sum && !dims[NK_CHANNELS].sum;
}

static bool feeds_only(const NkDraft *from, const NkDraft *to) {
    const NkValue *out = &from->operands[0];
    return nk_may_link(from) && nk_may_link(to) && out->buffer->space == NK_IN_ARENA &&
           !out->buffer->is_variable && out->buffer->uses == 2 &&
           to->operands[1].buffer == out->buffer && to->operands[1].element == out->element &&
           nk_is_whole_tensor(out, &out->layout.shape) &&
           nk_is_whole_tensor(&to->operands[1], &out->layout.shape);
}

/* Adds what the link to the next draft costs, and returns whether the chain can afford it. */
static bool affords(const NkDraft *draft, int64_t *bytes, int64_t *overlap) {
    const NkDim *dims = draft->operands[0].layout.shape.dims;
    const NkWindow *window = &draft[1].instruction.attributes.window;
    NkDim row = nk_dim_times(nk_dim_mul(dims[NK_WIDTH], dims[NK_CHANNELS]),
                             nk_element_bytes(draft->operands[0].element));
    int64_t reach = nk_reach(window, 0);
    NkRange image = nk_dim_range(nk_dim_mul(row, dims[NK_HEIGHT]));
    int64_t allowance = image.typical >= HUGE_BYTES ? HUGE_ALLOWANCE : 1;
    *overlap += reach - 1;
    *bytes += nk_size_mul(nk_dim_range(row).typical, reach + 1) + weight_bytes(draft + 1);
    return image.high >= WORTH_STREAMING && nk_dim_range(dims[NK_HEIGHT]).high >= 4 * reach &&
           *overlap <= MOST_OVERLAP && *bytes <= CHAIN_BYTES * allowance &&
           nk_size_max(weight_bytes(draft), weight_bytes(draft + 1)) <= MOST_WEIGHTS * allowance;
}

static void link_to_next(NkDraft *draft) {
    draft->instruction.chained = true;
    if (has_fixed_images(&draft->operands[0])) {
        draft->operands[0].buffer->space = NK_IN_RING;
        draft->operands[0].layout.strides[NK_BATCH_AXIS] = nk_dim(0);
    }
    // They may differ in the strides of axes of size one.
    draft[1].operands[1].layout = draft->operands[0].layout;
}

void nk_count_uses(NkLowering *l) {
    for (int i = 0; i < l->drafts.count; i++)
        for (int j = 0; j < l->drafts.items[i].instruction.operand_count; j++) {
            NkBuffer *buffer = l->drafts.items[i].operands[j].buffer;
            if (!buffer->uses++) buffer->born = i;
            buffer->died = i;
        }
    for (int i = 0; i < l->graph->outputs.count; i++) {
        NkBuffer *result = l->results[i].buffer ? l->results[i].buffer : l->ports[1][i];
        if (result) result->uses++, result->died = l->drafts.count;
    }
}

void nk_link_chains(NkLowering *l) {
    NkDraft *drafts = l->drafts.items;
    if (l->graph->label_count) return;
    for (int first = 0, last = 0; first < l->drafts.count; first = ++last) {
        int64_t bytes = nk_may_link(&drafts[first]) ? weight_bytes(&drafts[first]) : 0, overlap = 0;
        while (last + 1 < l->drafts.count && last + 1 - first < NK_MAX_CHAIN &&
               feeds_only(&drafts[last], &drafts[last + 1]) &&
               affords(&drafts[last], &bytes, &overlap))
            link_to_next(&drafts[last++]);
    }
}
