/* Plans a product by block-quantised weights. */
#include "kernels/block_shape.h"
#include "kernels/select.h"

void nk_select_block_matmul(NkSelection *s) {
    enum { FEW_ROWS = 12, MAX_DEPTH = 512, STRIP = 3 * NK_PANEL };
    const NkCodeBlocks *blocks = &s->call->layer->attributes.blocks;
    NkPlan *plan = &s->plan;
    ptrdiff_t depth = nk_inner(s->call, 1, 0).size, rows = nk_max(nk_inner(s->call, 0, 1).size, 1),
              columns = nk_round_up(nk_max(nk_inner(s->call, 0, 0).size, 1), NK_PANEL);
    plan->kernel = NK_KERNEL_block_matmul;
    plan->cost =
        (float)((1 + (double)depth * (0.5 + 0.5 / (double)rows)) / nk_target_lanes(s->target));
    plan->factor = s->dynamic ? FEW_ROWS : rows <= FEW_ROWS ? (int32_t)rows : 0;
    ptrdiff_t floats = plan->factor * nk_staged_floats(blocks, depth);
    if (s->dynamic || !plan->factor) {
        // The expanded block takes about an eighth of the cache.
        ptrdiff_t block_depth = nk_round_up(nk_even_block(depth, MAX_DEPTH), NK_BLOCK_UNIT);
        ptrdiff_t strips = nk_max(s->target->cache_bytes / 32 / block_depth / STRIP, 1);
        plan->block[0] = (int32_t)block_depth;
        plan->block[1] = (int32_t)nk_min(strips * STRIP, columns);
        floats = nk_max(floats, block_depth * plan->block[1]);
    }
    plan->worker_scratch = floats * (ptrdiff_t)sizeof(float);
}
