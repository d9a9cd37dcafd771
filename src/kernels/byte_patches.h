/* The input of a byte convolution, in the form that dot products read. */
#ifndef NK_KERNELS_BYTE_PATCHES_H
#define NK_KERNELS_BYTE_PATCHES_H

#include "kernels/byte_math.h"

NK_INLINE int nk_dot_flip(const NkCall *call) {
    return nk_sign_flip(call, 1) ^ (NK_SIGNED_DOTS ? 0x80 : 0);
}

/* As the input would hold it. */
NK_INLINE int nk_padding_byte(const NkCall *call) {
    return *(const uint8_t *)call->data[NK_BYTE_ZERO] ^ nk_sign_flip(call, 1);
}

/* Weights are zero for the planes that are missing, which therefore repeat the last. */
NK_INLINE void nk_stage_planes(uint8_t *to, const uint8_t *from, const NkImage *in,
                               ptrdiff_t pixels, int flip) {
    NkStreams planes;
    for (int c = 0; c < 4; c++)
        planes.data[c] = from + nk_min(c, in->channels - 1) * in->channel, planes.masks[c] = -1;
    if (in->pixel == 1)
        nk_interleave_bytes(to, &planes, (NkSpan){0, pixels}, vb_set(flip));
    else
        for (ptrdiff_t i = 0; i < 4 * pixels; i++)
            to[i] = (uint8_t)(planes.data[i % 4][i / 4 * in->pixel] ^ flip);
}

NK_SHARED void nk_stage_bytes(const NkCall *call, const NkImage *image, NkRegion region,
                              const NkImage *staged) {
    const NkImage in = *image;
    const NkSpan columns = region.columns;
    const ptrdiff_t pixel = staged->pixel, row = staged->row;
    const ptrdiff_t first = nk_min(nk_max(columns.begin, 0), columns.end),
                    count = nk_max(nk_min(columns.end, in.width) - first, 0);
    const ptrdiff_t left = (first - columns.begin) * pixel, right = left + count * pixel;
    const bool planar = call->layer->plan.form & NK_FORM_PLANAR;
    const int flip = nk_dot_flip(call);
    const vi padding = vb_set(nk_padding_byte(call) ^ flip);
    uint8_t *to = staged->data;
    for (ptrdiff_t y = region.rows.begin; y < region.rows.end; y++, to += row) {
        if (y < 0 || y >= in.height || !count) {
            nk_fill_bytes(to, padding, row);
            continue;
        }
        const uint8_t *from = nk_byte_row(&in, y) + first * in.pixel;
        nk_fill_bytes(to, padding, left);
        if (planar)
            nk_stage_planes(to + left, from, &in, count, flip);
        else if (in.pixel == pixel)
            nk_move_bytes(to + left, from, count * pixel, vb_set(flip));
        else
            for (ptrdiff_t x = 0; x < count; x++)
                nk_move_bytes(to + left + x * pixel, from + x * in.pixel, pixel, vb_set(flip));
        nk_fill_bytes(to + right, padding, row - right);
    }
}

/* The input under a block: in place if it can be, else copied with its padding. */
NK_INLINE NkImage nk_byte_patches(const NkCall *call, const NkBand *band, const NkByteShape *shape,
                                  NkSpan rows, NkSpan pixels) {
    const NkRegion region = {nk_window_input(call, 0, rows), nk_window_input(call, 1, pixels)};
    NkImage patches = band->in;
    bool inside = region.rows.begin >= 0 && region.rows.end <= patches.height &&
                  region.columns.begin >= 0 && region.columns.end <= patches.width;
    bool is_ready = !nk_dot_flip(call) && !(call->layer->plan.form & NK_FORM_PLANAR) &&
                    shape->run == shape->taps * shape->inputs &&
                    (shape->taps == 1 || patches.pixel == shape->pixel);
    if (inside && is_ready && !nk_wraps(&patches, region.rows)) {
        patches.data =
            nk_byte_row(&patches, region.rows.begin) + region.columns.begin * patches.pixel;
        return patches;
    }
    patches.data = band->scratch, patches.pixel = shape->pixel;
    patches.row = nk_length(region.columns) * shape->pixel;
    nk_stage_bytes(call, &band->in, region, &patches);
    return patches;
}

#endif
