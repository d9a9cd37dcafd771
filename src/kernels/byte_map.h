/* The sum, difference or product of two quantised tensors. */
#ifndef NK_KERNELS_BYTE_MAP_H
#define NK_KERNELS_BYTE_MAP_H

#include "kernels/byte_planes.h"

static NkOutcome nk_byte_map_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                   const NkRegion *region) {
    NkByteRows rows = nk_region_rows(call, plane, region, 3);
    nk_combine_rows(&rows, &call->layer->attributes.bytes.combination);
    return (void)worker, NK_DONE;
}

static NkOutcome nk_run_byte_map(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_byte_map_plane);
}

#endif
