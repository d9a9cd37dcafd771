/* Chooses the kernel of a matmul or a convolution, and passes its weights. */
#include "backends/opencl/draft.h"

enum {
    FEW_CHANNELS = 4,
    EXACT_TAPS = 256, /* products of two bytes, that a float can add up */
    LONGEST_SLIDE = 11
};

static bool has_bytes(const NkClDraft *d) { return d->instruction->op == NK_OP_byte_conv; }

/* Whether one packing serves every run and every matrix. */
static bool can_pack(const NkInstruction *instruction) {
    const NkReference *weights = &instruction->operands[2];
    const int batch_axes = instruction->op == NK_OP_matmul ? weights->rank - 2 : 0;
    bool one_matrix = true;
    for (int i = 0; i < batch_axes; i++)
        one_matrix &= nk_cl_is(weights->axes[i].stride, 0) || nk_cl_is(weights->axes[i].size, 1);
    return one_matrix && nk_is_fixed_constant(weights, batch_axes);
}

static void pass_packed(NkClDraft *d, int groups, bool in_quads) {
    const NkReference *weights = &d->instruction->operands[2];
    NkText key = nk_text(d->context);
    nk_append(&key, (int64_t[]){weights->index, weights->element, d->instruction->op},
              3 * sizeof(int64_t));
    nk_append(&key, d->call.axes[2] - 1, (size_t)(1 + weights->rank) * sizeof(NkAxis));
    const NkClPiece piece = {NK_CL_PANELS, d->layer, groups, .unit = in_quads ? 4 : 1};
    nk_cl_pass_buffer(d, "weights", in_quads ? "int" : nk_cl_type(weights->element, false),
                      nk_cl_add_piece(d->planner, piece, key.data, key.length));
    nk_cl_define(d, "WEIGHTS_READ", "read_%s", nk_element_name(weights->element));
    nk_cl_define(d, "MATRIX(outer)",
                 "(GROUP_OF(outer) * DIV_UP(COLUMNS, NK_PANEL) * TAPS * STEPS * NK_PANEL)");
}

static void pass_strided(NkClDraft *d) {
    const NkReference *weights = &d->instruction->operands[2];
    const bool convolves = d->instruction->op != NK_OP_matmul;
    const char *leading =
        nk_cl_offset(d, weights->axes, weights->rank - 2, convolves ? "tap" : "outer");
    nk_cl_pass(d, "weights", 2, false);
    nk_cl_define(d, "WEIGHTS_TAP(tap)", "%s", convolves ? leading : "0");
    nk_cl_define(d, "MATRIX(outer)", "%s",
                 convolves ? "(GROUP_OF(outer) * COLUMNS * WEIGHTS_STEP)" : leading);
    nk_cl_define_scalar(d, "WEIGHTS_NEXT", nk_cl_inner(d, 2, 1).stride);
    nk_cl_define_scalar(d, "WEIGHTS_STEP", nk_cl_inner(d, 2, 0).stride);
}

static void pass_blocks(NkClDraft *d) {
    const NkCodeBlocks *blocks = &d->instruction->attributes.blocks;
    nk_cl_pass(d, "weights", 2, true);
    nk_cl_define_number(d, "BLOCKS", true), nk_cl_define_number(d, "MATRIX(outer)", 0);
    nk_cl_define_number(d, "BITS", blocks->bits),
        nk_cl_define_number(d, "BLOCK_SIZE", blocks->size);
    nk_cl_define_number(d, "HAS_ZEROS", blocks->has_zeros),
        nk_cl_define_number(d, "BLOCK_ZERO", blocks->zero);
    nk_cl_define_scalar(d, "PANEL_WORDS", d->instruction->operands[2].axes->stride);
}

static void pass_weights(NkClDraft *d, int groups, int64_t taps, NkScalar depth) {
    const bool in_quads = has_bytes(d) && d->variant.shape == NK_CL_BY_PRODUCT;
    const bool packs = d->instruction->op != NK_OP_block_matmul && can_pack(d->instruction);
    const int64_t typical =
        nk_size_min(nk_scalar_value(depth, d->planner->executable->typical_slots), INT32_MAX);
    d->variant.of_bytes = in_quads,
    d->variant.depth = taps * (in_quads ? (typical + 3) / 4 : typical);
    nk_cl_define_number(d, "TAPS", taps), nk_cl_define_scalar(d, "DEPTH", depth);
    nk_cl_define_number(d, "QUADS", in_quads), nk_cl_define_number(d, "PACKED", packs);
    if (packs)
        pass_packed(d, groups, in_quads);
    else if (d->instruction->op == NK_OP_block_matmul)
        pass_blocks(d);
    else if (nk_element(&d->call, 2) == NK_F32)
        pass_strided(d);
    else
        nk_fail(d->context, NNKILN_BAD_MODEL, "the narrow weights of '%s' are not constants",
                d->instruction->name);
}

static void pass_byte_drain(NkClDraft *d, int groups) {
    const NkClPiece columns = {NK_CL_COLUMN_TABLE, d->layer, .groups = groups};
    nk_cl_pass_buffer(d, "columns", "int",
                      nk_cl_add_piece(d->planner, columns, &d->layer, sizeof d->layer));
    nk_cl_pass(d, "zero", NK_BYTE_ZERO, true);
    nk_cl_define_number(d, "HAS_ZEROS", nk_has_byte_zeros(&d->call));
    if (!nk_is_byte(nk_element(&d->call, 0))) return;
    nk_cl_define_scaling(d, "SCALING", &d->instruction->attributes.bytes.scaling);
    nk_cl_define_number(d, "HAS_TABLE", d->call.axes[NK_BYTE_TABLE]->size > 0);
    if (d->call.axes[NK_BYTE_TABLE]->size) nk_cl_pass(d, "table", NK_BYTE_TABLE, true);
    if (d->instruction->operand_count > NK_BYTE_OTHER) nk_cl_pass_combination(d, NK_BYTE_OTHER);
}

void nk_cl_pass_drain(NkClDraft *d, int groups) {
    const bool has_bias = !has_bytes(d) && !nk_cl_is(nk_cl_inner(d, 3, 0).size, 0);
    nk_cl_pass_output(d);
    nk_cl_define_number(d, "BYTES", has_bytes(d)), nk_cl_define_number(d, "GROUPS", groups),
        nk_cl_define_number(d, "HAS_BIAS", has_bias);
    if (has_bias) nk_cl_pass_rows(d, "bias", 3, false);
    if (has_bytes(d)) pass_byte_drain(d, groups);
}

void nk_cl_plan_matmul(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_PRODUCT);
    const int rank = d->instruction->operands->rank;
    const int batch_axes =
        d->instruction->op == NK_OP_block_matmul || can_pack(d->instruction) ? 0 : rank - 2;
    nk_cl_extend_by_output(d, NK_CL_OUTER, 0, batch_axes),
        nk_cl_extend_by_output(d, NK_CL_ROWS, batch_axes, rank - 1);
    nk_cl_extend_by_output(d, NK_CL_COLUMNS, rank - 1, rank);
    nk_cl_define(d, "FLAT_ROW(outer, row)", "((outer) * ROWS + (row))"),
        nk_cl_define_number(d, "GROUP_OF(outer)", 0);
    nk_cl_pass_drain(d, 1), nk_cl_pass_rows(d, "in", 1, false);
    pass_weights(d, 1, 1, nk_cl_inner(d, 1, 0).size);
    nk_cl_add_launch(d, "matmul");
}

static int64_t taps_of(const NkWindow *window) {
    return (int64_t)window->size[0] * window->size[1];
}

static void plan_depthwise(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_SLIDING);
    const NkWindow *window = &d->instruction->attributes.window;
    const bool slides = window->dilation[1] == 1 && window->size[1] <= LONGEST_SLIDE;
    nk_cl_extend_by_output(d, NK_CL_OUTER, 0, NK_WIDTH),
        nk_cl_extend_by_output(d, NK_CL_ROWS, NK_WIDTH, NK_CHANNELS);
    nk_cl_extend_by_output(d, NK_CL_COLUMNS, NK_CHANNELS, NK_CHANNELS + 1);
    nk_cl_define_number(d, "GROUP_OF(outer)", 0),
        nk_cl_define_number(d, "SLIDE", slides ? window->size[1] : 1);
    nk_cl_define_number(d, "MULTIPLIER", d->call.axes[2][3].size / window->groups);
    nk_cl_pass_drain(d, 1), nk_cl_pass_window(d);
    pass_weights(d, 1, taps_of(window), nk_cl_fixed(1));
    nk_cl_add_launch(d, "depthwise");
}

static bool is_pointwise(const NkWindow *w) {
    return taps_of(w) == 1 && w->stride[0] == 1 && w->stride[1] == 1 && !w->before[0] &&
           !w->before[1] && !w->after[0] && !w->after[1];
}

/* A pixel of what stands for zero. */
static void pass_padding(NkClDraft *d) {
    const int byte = has_bytes(d) && nk_is_padded(&d->instruction->attributes.window)
                         ? *(const uint8_t *)d->call.data[NK_BYTE_ZERO] ^ nk_sign_flip(&d->call, 1)
                         : 0;
    const int64_t bytes = d->call.axes[2][2].size * nk_element_bytes(nk_element(&d->call, 1));
    const NkClArgument place =
        nk_cl_add_piece(d->planner, (NkClPiece){NK_CL_FILLED, byte, .bytes = bytes},
                        (int64_t[]){byte, bytes}, 2 * sizeof(int64_t));
    nk_cl_pass_buffer(d, "padding", has_bytes(d) ? "uchar" : "float", place);
}

static const char *plan_by_pixels(NkClDraft *d) {
    nk_cl_extend_by_output(d, NK_CL_ROWS, 0, NK_CHANNELS);
    nk_cl_define(d, "FLAT_ROW(outer, row)", "(row)");
    if (is_pointwise(&d->instruction->attributes.window))
        return nk_cl_pass_rows(d, "in", 1, has_bytes(d)), "matmul";
    return nk_cl_pass_window(d), pass_padding(d), "implicit_gemm";
}

static const char *plan_direct(NkClDraft *d) {
    nk_cl_extend_by_output(d, NK_CL_OUTER, 0, NK_WIDTH),
        nk_cl_extend_by_output(d, NK_CL_ROWS, NK_WIDTH, NK_CHANNELS);
    nk_cl_define(d, "FLAT_ROW(outer, row)", "((outer) / GROUPS * ROWS + (row))");
    nk_cl_define_number(d, "FEW_INPUTS", d->call.axes[2][2].size <= FEW_CHANNELS);
    return nk_cl_pass_window(d), "direct";
}

/* Implicit GEMM needs adjacent channels, and a padding that is known beforehand. */
static bool must_be_direct(const NkClDraft *d) {
    const NkWindow *window = &d->instruction->attributes.window;
    if (is_pointwise(window)) return false;
    if (has_bytes(d) && nk_is_padded(window) &&
        !nk_is_fixed_constant(&d->instruction->operands[NK_BYTE_ZERO], 0))
        return true;
    return d->call.axes[2][2].size <= FEW_CHANNELS;
}

void nk_cl_plan_conv(NkClPlanner *p, int layer) {
    const NkInstruction *instruction = p->executable->facts[layer].instruction;
    const NkWindow *window = &instruction->attributes.window;
    const NkScalarAxis *filter = instruction->operands[2].axes;
    if (window->groups > 1 && nk_cl_is(filter[2].size, 1) &&
        (instruction->op == NK_OP_conv || taps_of(window) <= EXACT_TAPS)) {
        plan_depthwise(p, layer);
        return;
    }
    if (nk_cl_plan_winograd(p, layer)) return;
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_PRODUCT);
    nk_cl_multiply_extent(d, NK_CL_OUTER, nk_cl_fixed(window->groups), 1);
    nk_cl_multiply_extent(d, NK_CL_COLUMNS, nk_cl_fixed(filter[3].size.value / window->groups), 1);
    nk_cl_define(d, "GROUP_OF(outer)", "((outer) %% GROUPS)");
    nk_cl_pass_drain(d, window->groups);
    pass_weights(d, window->groups, taps_of(window), filter[2].size);
    nk_cl_add_launch(d, must_be_direct(d) ? plan_direct(d) : plan_by_pixels(d));
}
