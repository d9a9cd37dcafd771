/* A float32 elementwise expression. */
#ifndef NK_KERNELS_MAP_H
#define NK_KERNELS_MAP_H

#include "kernels/planes.h"

static NkOutcome nk_map_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                              const NkRegion *region) {
    (void)worker;
    NkPlane plane = nk_expression_plane(call, index);
    call->evaluate(call, &plane, region);
    return NK_DONE;
}

static NkOutcome nk_run_map(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_map_plane);
}

#endif
