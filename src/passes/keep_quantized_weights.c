/* Keeps quantised weights small where the activations are floats: a product multiplies by their
 * codes, and a lookup dequantises only the rows that it takes. */
#include "graph/compose.h"
#include "kernels/block_shape.h"
#include "passes/passes.h"
#include "passes/quantized_matrix.h"

/* Fewer weights save nothing that matters, and as floats they can join more rewrites. */
enum { MIN_WEIGHTS = 4096 };

typedef struct Kept {
    NkTable panels, tables; /* by matrix, so that shared weights stay shared */
} Kept;

static bool is_worth_keeping(const NkQuantizedMatrix *m, int64_t bytes) {
    return m->rows * m->columns >= MIN_WEIGHTS &&
           2 * bytes <= m->rows * m->columns * (int64_t)sizeof(float);
}

static void pack_column(const NkQuantizedMatrix *m, const NkCodeBlocks *blocks, int64_t column,
                        uint32_t *to) {
    for (int64_t block = 0, row = 0; row < m->rows; block++) {
        NkBlockPlace place = nk_block_place(blocks, block, m->bits);
        to[place.scales] = nk_float_bits(nk_scale_at(m, block, column));
        if (blocks->has_zeros)
            to[place.zeros] |= (uint32_t)nk_level_at(m, &m->zeros, block, column)
                               << place.zero_shift;
        for (int64_t bit = 0, end = nk_size_min(row + m->block, m->rows); row < end;
             row++, bit += m->bits)
            to[place.scales + (1 + bit / 32) * NK_PANEL] |=
                (uint32_t)nk_level_at(m, &m->codes, row, column) << bit % 32;
    }
}

static NkNode *packed_panels(NkGraph *g, const NkQuantizedMatrix *m, const NkCodeBlocks *blocks,
                             const NkShape *shape) {
    uint32_t *words = NK_NEW(g->context, uint32_t, nk_elements(shape).constant);
    for (int64_t column = 0; column < m->columns; column++)
        pack_column(m, blocks, column,
                    words + column / NK_PANEL * shape->dims[1].constant + column % NK_PANEL);
    return nk_constant(g, NK_U32, shape, words);
}

static NkNode *product(NkGraph *g, const NkNode *layer, const NkQuantizedMatrix *m, Kept *kept) {
    enum { LONGEST_RUN = NK_RUN_WORDS * NK_BLOCK_UNIT };
    NkCodeBlocks blocks = {
        m->bits, (int32_t)(m->block < m->rows ? m->block : nk_round_up(m->rows, LONGEST_RUN)),
        .has_zeros = !nk_has_one_zero(m)};
    if (!blocks.has_zeros) blocks.zero = nk_level_at(m, &m->zeros, 0, 0);
    NkShape shape =
        NK_SHAPE(nk_dim(nk_div_up(m->columns, NK_PANEL)), nk_dim(nk_panel_words(&blocks, m->rows)));
    if (blocks.size % NK_BLOCK_UNIT ||
        !is_worth_keeping(m, nk_elements(&shape).constant * (int64_t)sizeof(uint32_t)))
        return NULL;
    void **panels = nk_entry(g->context, &kept->panels, m, sizeof *m);
    if (!*panels) *panels = packed_panels(g, m, &blocks, &shape);
    NkNode *node = nk_node(g, NK_OP_block_matmul, NK_F32, &layer->shape,
                           NK_NODES(layer->inputs[0], *panels, layer->inputs[2]));
    node->attributes.blocks = blocks;
    return nk_finish(g, node);
}

/* Each has a row for each of the matrix's columns. With 4 bits, the second half of a row's codes
 * takes the high bits of the first half's bytes. */
typedef struct Table {
    NkNode *codes, *scales, *zeros;
} Table;

static Table *packed_table(NkGraph *g, const NkQuantizedMatrix *m, int64_t width) {
    int64_t count = nk_block_count(m);
    uint8_t *codes = NK_NEW(g->context, uint8_t, m->columns * width),
            *zeros = NK_NEW(g->context, uint8_t, m->columns * count);
    float *scales = NK_NEW(g->context, float, m->columns *count);
    for (int64_t column = 0; column < m->columns; column++) {
        for (int64_t row = 0; row < m->rows; row++)
            codes[column * width + (row < width ? row : row - width)] |=
                (uint8_t)(nk_level_at(m, &m->codes, row, column) << (row < width ? 0 : 4));
        for (int64_t block = 0; block < count; block++) {
            scales[column * count + block] = nk_scale_at(m, block, column);
            zeros[column * count + block] = (uint8_t)nk_level_at(m, &m->zeros, block, column);
        }
    }
    NkShape blocks = NK_SHAPE(nk_dim(m->columns), nk_dim(count));
    Table table = {nk_constant(g, NK_U8, &NK_SHAPE(nk_dim(m->columns), nk_dim(width)), codes),
                   nk_constant(g, NK_F32, &blocks, scales),
                   nk_has_one_zero(m) ? nk_scalar(g, NK_U8, *zeros)
                                      : nk_constant(g, NK_U8, &blocks, zeros)};
    return nk_duplicate(g->context, &table, sizeof table);
}

/* A gather's table ends with the axis that is looked up, so each entry is a column. */
static NkNode *lookup(NkGraph *g, const NkNode *gather, const NkQuantizedMatrix *m, Kept *kept) {
    int64_t width = nk_div_up(m->rows * m->bits, 8);
    if (!is_worth_keeping(m,
                          m->columns * (width + nk_block_count(m) * (1 + (int64_t)sizeof(float)))))
        return NULL;
    void **entry = nk_entry(g->context, &kept->tables, m, sizeof *m);
    const Table *table = *entry ? *entry : (*entry = packed_table(g, m, width));
    NkNode *indices = nk_pick(g, gather->inputs[1], -1, nk_dim(0)),
           *codes = nk_gather(g, table->codes, indices, 0);
    int last = gather->shape.rank - 1;
    if (m->bits == 4) {
        codes = nk_concat(
            g, NK_NODES(NK_WITH(g, AND, codes, 15), NK_WITH(g, SHIFT_RIGHT, codes, 4)), last);
        codes = nk_slice(g, codes, last, nk_dim(0), nk_dim(m->rows), 1);
    }
    NkQuantization q = {nk_gather(g, table->scales, indices, 0),
                        table->zeros->shape.rank ? nk_gather(g, table->zeros, indices, 0)
                                                 : table->zeros,
                        last, m->block};
    return nk_cast(g, nk_dequantize(g, nk_annotate(g, codes, q)), gather->element);
}

static NkNode *keep(NkGraph *g, NkNode *node, void *kept) {
    NkQuantizedMatrix m;
    if ((node->op == NK_OP_matmul || nk_is_pointwise(node)) && node->element == NK_F32)
        return nk_match_quantized_matrix(g, node->inputs[1], &m) ? product(g, node, &m, kept)
                                                                 : NULL;
    bool takes_rows = node->op == NK_OP_gather && node->input_count == 2 && node->shape.rank &&
                      nk_repeats_along(node->inputs[1], node->shape.rank - 1);
    return takes_rows && nk_match_quantized_matrix(g, node->inputs[0], &m)
               ? lookup(g, node, &m, kept)
               : NULL;
}

void nk_keep_quantized_weights(NkGraph *g) { nk_rewrite(g, keep, &(Kept){0}); }
