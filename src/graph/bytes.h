/* The instructions that compute on int8 and uint8. Passes choose them for quantised layers.
 * Their zero points and tables are in levels, so either type can take the other's place. */
#ifndef NK_GRAPH_BYTES_H
#define NK_GRAPH_BYTES_H

#include "graph/integers.h"
#include "kernels/byte_shape.h"

static inline int32_t nk_level(NkElement element, int32_t value) {
    return value + (element == NK_I8 ? 128 : 0);
}

static inline bool nk_is_byte_product(const NkNode *node) {
    return node->op == NK_OP_byte_conv || node->op == NK_OP_byte_conv_transpose;
}

/* Uint8 levels of a small tensor of bytes. */
NkNode *nk_levels_in(NkGraph *g, NkNode *x);

/* The int32 sums of an integer_conv, integer_conv_transpose or integer_matmul, or NULL if the
 * kernels cannot take the operands. The node, or the one that it reshapes, is a byte product. */
NkNode *nk_byte_product(NkGraph *g, NkOp op, NkIntegerOperands in, NkWindow window,
                        const NkShape *shape);
bool nk_has_weight_zeros(const NkNode *columns);
/* The byte product of that type which only x uses, and which it is or rearranges; or NULL. */
NkNode *nk_product_in(NkNode *x, NkElement element);
/* x with another node in place of that product. */
NkNode *nk_with_product(NkGraph *g, NkNode *x, NkNode *product);
/* An unfinished copy, whose rows of byte_shape.h the caller may change through `columns`. */
NkNode *nk_rescaled_product(NkGraph *g, const NkNode *product, NkElement element, NkScaling scaling,
                            int32_t **columns);

NkNode *nk_byte_map(NkGraph *g, NkNode *a, NkNode *b, NkElement element, NkCombination combination);
/* For operands that change places. A difference cannot, and gives false. */
bool nk_swap_terms(NkCombination *combination);
NkNode *nk_byte_lookup(NkGraph *g, NkNode *x, NkElement element, NkNode *levels);
/* The same with a table of bytes, which gives the result its type. */
NkNode *nk_byte_table(NkGraph *g, NkNode *x, NkNode *table);
/* The scale and the zero point have one element, and the second gives the result its type. */
NkNode *nk_byte_round(NkGraph *g, NkNode *x, NkNode *scale, NkNode *zero_point, bool ties_away);
NkNode *nk_byte_pool(NkGraph *g, NkNode *x, NkElement element, const NkShape *shape,
                     NkByteLayer layer);
/* A pool over whole axes, which stay with size one; NULL unless they are those of fixed images. */
NkNode *nk_byte_mean(NkGraph *g, NkNode *x, unsigned axes, NkElement element, NkByteLayer layer);
/* Along the last axis; see kernels/byte_softmax.h. */
NkNode *nk_byte_softmax(NkGraph *g, NkNode *x, NkElement element, NkNode *powers);

#endif
