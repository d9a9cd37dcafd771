#include "passes/quantized_matrix.h"

static bool passes_through(const NkNode *x) {
    return nk_is_alias(x) || (x->op == NK_OP_cast && x->element == NK_F32);
}

/* Takes a layout of the dequantised tensor to one of `x`. */
static bool follow(const NkNode *x, NkLayout *layout) {
    if (!passes_through(x)) return true;
    if (!follow(x->inputs[0], layout)) return false;
    NkLayout source = *layout;
    if (x->op == NK_OP_view) *layout = nk_view_layout(&source, x->view, &x->shape);
    return x->op != NK_OP_reshape || nk_reshape_layout(&source, &x->shape, layout);
}

static bool walk_of(const NkNode *x, const void *data, NkLayout layout, NkGridWalk *walk) {
    if (!follow(x, &layout) || layout.offset.sum) return false;
    int rank = x->shape.rank;
    for (int i = 0; i < rank; i++) {
        if (nk_dim_is(nk_size(x, i), 1)) layout.strides[i] = nk_dim(0);
        if (layout.strides[i].sum || (i < rank - 2 && layout.strides[i].constant)) return false;
    }
    *walk = (NkGridWalk){data, layout.offset.constant, layout.strides[rank - 2].constant,
                         layout.strides[rank - 1].constant};
    return true;
}

/* Scales or zero points, which must not change down a column except from block to block. */
static bool match_parameter(const NkNode *x, const NkNode *source, const NkNode *values,
                            NkGridWalk *walk) {
    const NkQuantization *q = source->quantization;
    if (!nk_is_constant(values)) return false;
    NkLayout layout = {source->shape, .offset = values->layout->offset};
    int64_t block_stride = 0;
    if (nk_dim_is(nk_elements(&values->shape), 1))
        return walk_of(x, values->data.data, layout, walk);
    if (q->axis < 0 || q->axis >= source->shape.rank) return false;
    if (q->block) {
        NkShape blocked = source->shape;
        blocked.dims[q->axis] = nk_dim_div_up(blocked.dims[q->axis], q->block);
        if (!nk_same_shape(&values->shape, &blocked)) return false;
        memcpy(layout.strides, values->layout->strides, sizeof layout.strides);
        block_stride = layout.strides[q->axis].constant, layout.strides[q->axis] = nk_dim(0);
    } else {
        if (!nk_same_shape(&values->shape, &NK_SHAPE(nk_size(source, q->axis)))) return false;
        layout.strides[q->axis] = values->layout->strides[0];
    }
    if (!walk_of(x, values->data.data, layout, walk) || walk->down) return false;
    if (!q->block) return true;
    NkLayout positions = {.shape = source->shape};
    NkGridWalk along;
    positions.strides[q->axis] = nk_dim(1);
    if (!walk_of(x, NULL, positions, &along)) return false;
    walk->offset += along.offset / q->block * block_stride, walk->down = block_stride;
    return along.down == 1 && !along.across && along.offset % q->block == 0;
}

/* Importers widen small codes to bytes, so their values say more than their type. */
static void find_range(NkQuantizedMatrix *m, const NkNode *source) {
    int low = UINT8_MAX, high = 0;
    for (int input = 0; input <= 2; input += 2) {
        NkBytes bytes = source->inputs[input]->data;
        for (size_t i = 0; i < bytes.size && high - low < 16; i++) {
            int level = (bytes.data[i] & m->mask) ^ m->sign;
            low = level < low ? level : low, high = level > high ? level : high;
        }
    }
    m->bits = high - low < 16 ? 4 : 8, m->least = m->bits == 4 ? low : 0;
}

bool nk_match_quantized_matrix(NkGraph *g, const NkNode *x, NkQuantizedMatrix *m) {
    enum { MAX_VIEWS = 8, MAX_SIZE = 1 << 24 };
    const NkNode *real = x;
    for (int i = 0; i < MAX_VIEWS && passes_through(real); i++) real = real->inputs[0];
    if (real->op != NK_OP_dequantize || real->element == NK_F64 || x->shape.rank < 2) return false;
    const NkNode *source = real->inputs[0];
    NkFormat format = nk_element_format(source->element);
    if (source->op != NK_OP_annotate || !nk_is_constant(source->inputs[0]) ||
        format.exponent_bits || format.bits < 2 || format.bits > 8)
        return false;
    for (int axis = -2; axis < 0; axis++)
        if (nk_size(x, axis).sum || !nk_size(x, axis).constant ||
            nk_size(x, axis).constant > MAX_SIZE)
            return false;
    *m = (NkQuantizedMatrix){nk_size(x, -2).constant, nk_size(x, -1).constant,
                             source->quantization->block, .mask = (1 << format.bits) - 1,
                             .sign = format.is_signed << (format.bits - 1)};
    if (!m->block || m->block > m->rows) m->block = m->rows;
    if (!walk_of(x, source->inputs[0]->data.data, *source->inputs[0]->layout, &m->codes) ||
        !match_parameter(x, source, nk_cast(g, source->inputs[1], NK_F32), &m->scales) ||
        !match_parameter(x, source, source->inputs[2], &m->zeros))
        return false;
    find_range(m, source);
    return true;
}

bool nk_has_one_zero(const NkQuantizedMatrix *m) {
    for (int64_t column = 0; column < m->columns; column++)
        for (int64_t block = 0; block < nk_block_count(m); block++)
            if (nk_level_at(m, &m->zeros, block, column) != nk_level_at(m, &m->zeros, 0, 0))
                return false;
    return true;
}
