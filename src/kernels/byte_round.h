/* Quantises float32: round(x / scale) + zero, where the scale and the zero level are operands of
 * one element. A NaN gives the zero. */
#ifndef NK_KERNELS_BYTE_ROUND_H
#define NK_KERNELS_BYTE_ROUND_H

#include "kernels/byte_math.h"
#include "kernels/planes.h"

NK_INLINE vi nk_round_steps(vf x, const bool away) {
    x = vf_select(vf_equal(x, x), vf_at_most(x, vf_set(256)), vf_set(0));
    if (!away) return vi_from_float(x);
    vf size = vf_floor(vf_add(vf_abs(x), vf_set(0x1.fffffep-2f)));
    return vi_from_float(vf_select(vf_less(x, vf_set(0)), vf_neg(size), size));
}

NK_INLINE vi nk_round_vector(const float *from, ptrdiff_t n, vf scale, int zero, bool away) {
    vi four[4];
    NK_UNROLL
    for (int v = 0; v < 4; v++) {
        const int lanes = nk_lanes(n - v * NK_LANES);
        four[v] = lanes <= 0
                      ? vi_set(0)
                      : nk_round_steps(vf_div(vf_load_n(from + v * NK_LANES, lanes), scale), away);
    }
    return vb_narrow(four, zero);
}

static NkOutcome nk_byte_round_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                     const NkRegion *region) {
    const vf scale = vf_set(*(const float *)call->data[2]);
    const vi flip = vb_set(nk_sign_flip(call, 0));
    const int zero = *(const uint8_t *)call->data[3];
    const bool away = call->layer->attributes.bytes.ties_away;
    const ptrdiff_t end = region->columns.end;
    uint8_t *out = nk_plane_at(call, 0, plane);
    const float *in = nk_plane_at(call, 1, plane);
    for (ptrdiff_t row = region->rows.begin; row < region->rows.end; row++) {
        uint8_t *to = out + row * nk_inner(call, 0, 1).stride;
        const float *from = in + row * nk_inner(call, 1, 1).stride;
        ptrdiff_t at = region->columns.begin;
        for (; at + NK_BYTES <= end; at += NK_BYTES)
            vi_store(to + at, nk_round_vector(from + at, NK_BYTES, scale, zero, away) ^ flip);
        if (at < end)
            vb_store_n(to + at, nk_round_vector(from + at, end - at, scale, zero, away) ^ flip,
                       end - at);
    }
    return (void)worker, NK_DONE;
}

static NkOutcome nk_run_byte_round(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_byte_round_plane);
}

#endif
