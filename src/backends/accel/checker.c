/* A copy moves its bytes only when it is waited for, and a load spoils its buffer until then. Every
 * tile must lie inside its scratchpad, and apart from every copy that is under way. */
#include "backends/accel/checker.h"

#include "backends/accel/runtime/run.h"

NkChecker *nk_new_checker(NkContext *context, const NkTiler *t) {
    const size_t bytes = (size_t)t->plan.scratchpad_starts[NK_MAX_SCRATCHPADS];
    NkChecker *checker = NK_NEW(context, NkChecker, 1);
    checker->tiler = t,
    checker->scratchpads = memset(nk_allocate(context, bytes + 64, 1), 0xFF, bytes);
    return checker;
}

static NkSpan span_of(const NkTileView *tile) {
    NkSpan span = {tile->offset, tile->offset + nk_element_bytes(tile->element)};
    for (int axis = 0; axis < NK_TILE_AXES; axis++) {
        if (!tile->size[axis]) return (NkSpan){0, 0};
        *(tile->stride[axis] < 0 ? &span.begin : &span.end) +=
            (tile->size[axis] - 1) * tile->stride[axis];
    }
    return span;
}

static void check_tile(NkChecker *c, const NkTileView *tile) {
    const ptrdiff_t *starts = c->tiler->plan.scratchpad_starts + tile->scratchpad;
    const NkSpan span = span_of(tile);
    if (!tile->element || c->fault) return;
    if (span.begin < 0 || span.end > c->tiler->accelerator->scratchpads[tile->scratchpad].bytes ||
        span.end > starts[1] - starts[0])
        c->fault = "a tile overflows its scratchpad";
    for (int tag = 0; tag < NK_COPY_TAGS; tag++) {
        const NkSpan moving = span_of(&c->copies[tag].tile);
        if (c->is_moving[tag] && c->copies[tag].tile.scratchpad == tile->scratchpad &&
            moving.begin < span.end && span.begin < moving.end)
            c->fault = "a tile is used while a copy is under way there";
    }
}

static char *scratchpad(void *context, int unit, int index) {
    const NkChecker *c = context;
    return (void)unit, c->scratchpads + c->tiler->plan.scratchpad_starts[index];
}

static void start_copy(void *context, int unit, const NkTileCopy *copy) {
    NkChecker *c = context;
    (void)unit, check_tile(c, &copy->tile);
    if (!c->fault && c->is_moving[copy->tag]) c->fault = "two copies have one tag";
    if (c->fault) return;
    if (!copy->to_memory) memset(copy->tile.data, 0xFF, (size_t)nk_length(span_of(&copy->tile)));
    c->copies[copy->tag] = *copy, c->is_moving[copy->tag] = true;
}

static void wait_for_copy(void *context, int unit, int tag) {
    NkChecker *c = context;
    const NkTileView *tile = &c->copies[tag].tile;
    if ((void)unit, c->is_moving[tag] && !c->fault)
        nk_copy_tile(&c->copies[tag]), c->moved_bytes += nk_tile_pixels(tile) * tile->size[3] *
                                                         nk_element_bytes(tile->element);
    c->is_moving[tag] = false;
}

static void compute(void *context, int unit, const NkTileJob *job) {
    NkChecker *c = context;
    for (int i = 0; i < job->layer->operand_count; i++) check_tile(c, &job->operands[i]);
    (void)unit, check_tile(c, &job->sums);
    if (!c->fault) nk_compute_job(job);
}

static void each_unit(void *context, void (*task)(void *data, int unit), void *data, int count) {
    NkChecker *c = context;
    for (int unit = 0; unit < count; unit++) {
        if (unit)
            memset(c->scratchpads, 0xFF,
                   (size_t)c->tiler->plan.scratchpad_starts[NK_MAX_SCRATCHPADS]);
        task(data, unit);
        if (!c->fault && memchr(c->is_moving, true, sizeof c->is_moving))
            c->fault = "a copy is never waited for";
    }
}

NkTileHooks nk_checking_hooks(NkChecker *checker) {
    return (NkTileHooks){checker, scratchpad, start_copy, wait_for_copy, compute, each_unit};
}
