/* Any function of one quantised tensor, as a table of 256 levels. */
#ifndef NK_KERNELS_BYTE_LOOKUP_H
#define NK_KERNELS_BYTE_LOOKUP_H

#include "kernels/byte_planes.h"

static NkOutcome nk_byte_lookup_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                      const NkRegion *region) {
    NkByteRows rows = nk_region_rows(call, plane, region, 2);
    nk_look_up_bytes(&rows, (const uint8_t *)call->data[2]);
    return (void)worker, NK_DONE;
}

static NkOutcome nk_run_byte_lookup(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_byte_lookup_plane);
}

#endif
