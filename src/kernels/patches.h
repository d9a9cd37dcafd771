/* The input of a direct convolution, as rows of a product that are read in place. */
#ifndef NK_KERNELS_PATCHES_H
#define NK_KERNELS_PATCHES_H

#include "kernels/conv_shape.h"
#include "kernels/move.h"
#include "kernels/product.h"

/* Copies, and fetches what lies `ahead` floats further on. */
NK_INLINE void nk_stream_floats(float *to, const float *from, ptrdiff_t count, ptrdiff_t ahead) {
    for (ptrdiff_t i = 0; i < count; i += NK_PANEL)
        NK_PREFETCH((uintptr_t)(from + i) + (uintptr_t)ahead * sizeof *from);
    nk_move_floats(to, from, count);
}

static void nk_stage_row(const NkImage *in, ptrdiff_t y, NkSpan columns, const NkImage *staged,
                         float *to) {
    bool planar = staged->pixel != in->channels;
    ptrdiff_t planes = planar ? in->channels : 1, unit = staged->pixel;
    NkSpan inside = {nk_max(columns.begin, 0), nk_min(columns.end, in->width)};
    if (y < 0 || y >= in->height || nk_length(inside) <= 0) inside.begin = inside.end = columns.end;
    ptrdiff_t left = (inside.begin - columns.begin) * unit,
              right = (inside.end - columns.begin) * unit;
    for (ptrdiff_t c = 0; c < planes; c++) {
        nk_fill_floats(to + c * staged->channel, vf_set(0), left);
        nk_fill_floats(to + c * staged->channel + right, vf_set(0), staged->row - right);
    }
    if (left == right) return;
    const float *from = nk_image_row(in, y) + inside.begin * in->pixel;
    if (in->pixel == unit)
        for (ptrdiff_t c = 0; c < planes; c++)
            nk_stream_floats(to + c * staged->channel + left, from + c * in->channel, right - left,
                             4 * in->row);
    else if (unit == 1)
        nk_move(&(NkMove){to + left, from, planes, right - left, staged->channel, 1, in->channel,
                          in->pixel},
                sizeof(float));
    else
        nk_move(&(NkMove){to + left, from, nk_length(inside), unit, unit, 1, in->pixel, 1},
                sizeof(float));
}

/* The input under a block: in place if it is all there, else copied with its padding. */
static NkImage nk_patches(const NkImage *in, NkSpan rows, NkSpan columns, float *scratch) {
    NkImage patches = *in;
    bool inside =
        rows.begin >= 0 && rows.end <= in->height && columns.begin >= 0 && columns.end <= in->width;
    // Planes are too many streams for the hardware to fetch ahead, unless they are small.
    bool scattered =
        in->channel != 1 && in->channels > 1 && in->channel * in->channels >= NK_BEYOND_CACHE;
    if (inside && !scattered && !nk_wraps(in, rows)) {
        patches.data = nk_image_row(in, rows.begin) + columns.begin * in->pixel;
        return patches;
    }
    bool planar = in->channel != 1 && in->channels > 1;
    patches.data = scratch;
    patches.pixel = planar ? 1 : in->channels;
    patches.row = nk_length(columns) * patches.pixel;
    patches.channel = planar ? nk_length(rows) * patches.row : 1;
    for (ptrdiff_t y = rows.begin; y < rows.end; y++)
        nk_stage_row(in, y, columns, &patches, scratch + (y - rows.begin) * patches.row);
    return patches;
}

/* Drops loops of one step, and joins those that continue each other. */
NK_INLINE void nk_join_loops(NkAxis *loops) {
    for (int round = 0; round < 2; round++) {
        NkAxis outer = loops[1], inner = loops[2];
        if (inner.size == 1)
            loops[2] = outer;
        else if (outer.size == 1 || outer.stride == inner.size * inner.stride)
            loops[2].size *= outer.size;
        else
            return;
        loops[1] = loops[0], loops[0] = (NkAxis){1, 0};
    }
}

static NkProduct nk_patch_product(const NkWindow *window, const NkConvShape *shape,
                                  const NkImage *patches, ptrdiff_t rows, ptrdiff_t width) {
    NkProduct p = nk_product(patches->data, (NkAxis){rows * width, shape->stride * patches->pixel},
                             (NkAxis){shape->inputs, patches->channel}, NULL, 0, 0);
    p.line = (NkAxis){width, window->stride[0] * patches->row};
    p.depth[0] = (NkAxis){window->size[0], window->dilation[0] * patches->row};
    p.depth[1] = (NkAxis){shape->width, window->dilation[1] * patches->pixel};
    nk_join_loops(p.depth);
    return p;
}

typedef void (*NkBlockTask)(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                            NkSpan rows, NkSpan pixels);

/* Cuts a band into blocks whose patches fit the scratch. */
NK_INLINE void nk_for_blocks(const NkCall *call, const NkBand *band, NkBlockTask task) {
    const NkPlan *plan = &call->layer->plan;
    NkConvShape shape = nk_conv_shape(call, plan->factor);
    ptrdiff_t height = nk_length(band->rows), width = nk_min(band->out.width, plan->block[1]);
    if (nk_own_scratch_floats(plan) && height > 1)
        height =
            nk_even_block(height, nk_conv_rows(call, &shape, nk_own_scratch_floats(plan), width));
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += height)
        for (ptrdiff_t x = 0; x < band->out.width; x += plan->block[1])
            task(call, band, &shape, (NkSpan){y, nk_min(y + height, band->rows.end)},
                 (NkSpan){x, nk_min(x + plan->block[1], band->out.width)});
}

#endif
