/* The rows of an elementwise byte instruction. */
#ifndef NK_KERNELS_BYTE_PLANES_H
#define NK_KERNELS_BYTE_PLANES_H

#include "kernels/byte_combine.h"
#include "kernels/planes.h"

NK_INLINE NkByteRows nk_region_rows(const NkCall *call, ptrdiff_t plane, const NkRegion *region,
                                    const int operands) {
    NkByteRows r = {.rows = nk_length(region->rows), .columns = nk_length(region->columns)};
    for (int i = 0; i < operands; i++) {
        ptrdiff_t step = nk_inner(call, i, 0).stride;
        r.stride[i] = nk_inner(call, i, 1).stride, r.flip[i] = nk_sign_flip(call, i),
        r.repeats = !step;
        r.data[i] = (uint8_t *)nk_plane_at(call, i, plane) + region->rows.begin * r.stride[i] +
                    region->columns.begin * step;
    }
    return r;
}

#endif
