/* Moving blocks of pixels to and from the channels and the batch. */
#include "import/common/common.h"

static NkDim checked_block(NkGraph *g, const NkNode *x, int64_t block) {
    if (block < 1 || x->shape.rank != 4)
        NK_INVALID(g, "it needs a rank of 4 and a positive block size");
    return nk_dim(block);
}

NkNode *nk_depth_to_space(NkGraph *g, NkNode *x, int64_t size, bool channels_outermost) {
    NkDim block = checked_block(g, x, size),
          channels = nk_dim_div(nk_size(x, 1), nk_dim_mul(block, block));
    NkDim batch = nk_size(x, 0), height = nk_size(x, 2), width = nk_size(x, 3);
    if (channels_outermost)
        x = nk_transpose(g,
                         nk_reshape(g, x, &NK_SHAPE(batch, channels, block, block, height, width)),
                         NK_AXES(0, 1, 4, 2, 5, 3));
    else
        x = nk_transpose(g,
                         nk_reshape(g, x, &NK_SHAPE(batch, block, block, channels, height, width)),
                         NK_AXES(0, 3, 4, 1, 5, 2));
    return nk_merge_axes(g, nk_merge_axes(g, x, 4, 2), 2, 2);
}

NkNode *nk_space_to_depth(NkGraph *g, NkNode *x, int64_t size, bool channels_outermost) {
    NkDim block = checked_block(g, x, size);
    for (int axis = 3; axis >= 2; axis--)
        x = nk_split_axis(g, x, axis, nk_dim_div(nk_size(x, axis), block), block);
    x = channels_outermost ? nk_transpose(g, x, NK_AXES(0, 1, 3, 5, 2, 4))
                           : nk_transpose(g, x, NK_AXES(0, 3, 5, 1, 2, 4));
    return nk_merge_axes(g, x, 1, 3);
}

/* Returns the margins. */
static const NkDim *check_blocks(NkGraph *g, const NkNode *x, NkBlocks blocks) {
    static const NkDim none[2 * NK_MAX_AXES];
    if (!blocks.sizes.count || !blocks.first_axis ||
        blocks.first_axis + blocks.sizes.count > x->shape.rank)
        NK_INVALID(g, "the blocks must lie along axes after the batch");
    if (blocks.margins.items && blocks.margins.count != 2 * blocks.sizes.count)
        NK_INVALID(g, "there must be two margins for each block size");
    for (int i = 0; i < blocks.sizes.count; i++)
        if (blocks.sizes.items[i] < 1) NK_INVALID(g, "block sizes must be positive");
    return blocks.margins.items ? blocks.margins.items : none;
}

NkNode *nk_space_to_batch(NkGraph *g, NkNode *x, NkBlocks blocks, double fill) {
    const NkDim *margins = check_blocks(g, x, blocks);
    for (int i = blocks.sizes.count - 1; i >= 0; i--) {
        int axis = blocks.first_axis + i;
        NkDim block = nk_dim(blocks.sizes.items[i]);
        x = nk_pad(g, x, axis, margins[2 * i], margins[2 * i + 1], NK_PAD_CONSTANT,
                   nk_like(g, x, fill));
        x = nk_split_axis(g, x, axis, nk_dim_div(nk_size(x, axis), block), block);
        x = nk_merge_axes(g, nk_move_axis(g, x, axis + 1, 0), 0, 2);
    }
    return x;
}

NkNode *nk_batch_to_space(NkGraph *g, NkNode *x, NkBlocks blocks) {
    const NkDim *margins = check_blocks(g, x, blocks);
    for (int i = 0; i < blocks.sizes.count; i++) {
        int axis = blocks.first_axis + i;
        NkDim block = nk_dim(blocks.sizes.items[i]), before = margins[2 * i],
              after = margins[2 * i + 1];
        nk_require_at_least(g, nk_dim_min(before, after), nk_dim(0), "a crop");
        x = nk_split_axis(g, x, 0, block, nk_dim_div(nk_size(x, 0), block));
        x = nk_merge_axes(g, nk_move_axis(g, x, 0, axis + 1), axis, 2);
        x = nk_slice(g, x, axis, before, nk_dim_sub(nk_size(x, axis), nk_dim_add(before, after)),
                     1);
    }
    return x;
}
