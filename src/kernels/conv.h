/* Direct convolution as a product whose rows are patches of the input, read in place.
 * Packed weights, for each group: the bias, then panels over [height][width][input channel]. */
#ifndef NK_KERNELS_CONV_H
#define NK_KERNELS_CONV_H

#include "kernels/conv_shape.h"
#include "kernels/move.h"
#include "kernels/product.h"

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
            nk_move_floats(to + c * staged->channel + left, from + c * in->channel, right - left);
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
    if (inside && !nk_wraps(in, rows)) {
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
                             (NkAxis){shape->inputs, patches->channel}, NULL, NULL, 0, 0);
    p.line = (NkAxis){width, window->stride[0] * patches->row};
    p.depth[0] = (NkAxis){window->size[0], window->dilation[0] * patches->row};
    p.depth[1] = (NkAxis){shape->width, window->dilation[1] * patches->pixel};
    p.panel_stride = shape->depth * NK_PANEL;
    nk_join_loops(p.depth);
    return p;
}

static void nk_conv_groups(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                           const NkImage *patches, NkProduct *p, ptrdiff_t y, ptrdiff_t x) {
    NkPlane plane = nk_band_plane(call, band, y);
    const float *first_group = p->a;
    for (ptrdiff_t channel = band->channels.begin; channel < band->channels.end;
         channel += p->columns) {
        ptrdiff_t group = channel < shape->outputs ? 0 : channel / shape->outputs;
        ptrdiff_t column = channel - group * shape->outputs;
        const float *weights = call->packed + group * shape->columns * (shape->depth + 1);
        p->a = first_group + group * shape->inputs * patches->channel;
        p->initial = weights + column;
        p->b = weights + shape->columns + column * shape->depth;
        p->columns = nk_min(shape->outputs - column, band->channels.end - channel);
        nk_product_finishes(p, call, &plane, x, channel);
        nk_multiply(p);
    }
    p->a = first_group;
}

/* Folded pixels go through scratch if they overhang the row, or the output has gaps. */
static void nk_conv_folded(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                           NkProduct *p, NkSpan rows, NkSpan pixels) {
    p->initial = call->packed, p->b = call->packed + shape->columns;
    p->columns = p->c_stride = shape->fold * shape->outputs;
    p->low = call->layer->plan.low, p->high = call->layer->plan.high;
    bool direct = p->line.size * shape->fold == nk_length(pixels) &&
                  band->out.pixel == shape->outputs &&
                  (nk_length(rows) == 1 ||
                   (nk_length(pixels) == band->out.width && nk_rows_adjoin(call, band)));
    p->c = direct ? nk_image_row(&band->out, rows.begin) + pixels.begin * shape->outputs
                  : band->scratch;
    nk_multiply(p);
    if (direct) {
        nk_finish_pixels(call, band, rows.begin,
                         (NkSpan){pixels.begin, pixels.begin + p->rows * shape->fold},
                         band->channels);
        return;
    }
    for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
        const float *from = p->c + (y - rows.begin) * p->line.size * p->c_stride;
        float *to = nk_image_row(&band->out, y) + pixels.begin * band->out.pixel;
        if (band->out.pixel == shape->outputs)
            nk_move_floats(to, from, nk_length(pixels) * shape->outputs);
        else
            nk_move(&(NkMove){to, from, nk_length(pixels), shape->outputs, band->out.pixel, 1,
                              shape->outputs, 1},
                    sizeof(float));
        nk_finish_pixels(call, band, y, pixels, band->channels);
    }
}

static void nk_conv_block(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                          NkSpan rows, NkSpan pixels) {
    ptrdiff_t width =
        shape->fold > 1 ? nk_div_up(nk_length(pixels), shape->fold) : nk_length(pixels);
    NkSpan covered = {pixels.begin, pixels.begin + width * shape->fold};
    NkImage patches = nk_patches(
        &band->in, nk_window_input(call, 0, rows), nk_window_input(call, 1, covered),
        (float *)band->scratch + nk_folded_floats(shape, nk_length(rows), nk_length(pixels)));
    NkProduct p =
        nk_patch_product(&call->layer->attributes.window, shape, &patches, nk_length(rows), width);
    if (shape->fold > 1) {
        nk_conv_folded(call, band, shape, &p, rows, pixels);
    } else if (width == band->out.width && nk_rows_adjoin(call, band)) {
        nk_conv_groups(call, band, shape, &patches, &p, rows.begin, 0);
    } else {
        p.rows = width;
        for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
            p.a = patches.data + (y - rows.begin) * p.line.stride;
            nk_conv_groups(call, band, shape, &patches, &p, y, pixels.begin);
        }
    }
}

static void nk_conv_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    NkConvShape shape = nk_conv_shape(call, plan->factor);
    ptrdiff_t height = nk_length(band->rows), width = nk_min(band->out.width, plan->block[1]);
    if (plan->worker_scratch && height > 1)
        height = nk_even_block(height, nk_conv_rows(call, &shape, plan->worker_scratch / 4, width));
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += height)
        for (ptrdiff_t x = 0; x < band->out.width; x += plan->block[1])
            nk_conv_block(call, band, &shape, (NkSpan){y, nk_min(y + height, band->rows.end)},
                          (NkSpan){x, nk_min(x + plan->block[1], band->out.width)});
}

/* An image with one row has only its pixels to share. */
static NkOutcome nk_conv_single_row(const NkCall *call, const NkWorker *worker) {
    const NkPlan *plan = &call->layer->plan;
    NkConvShape shape = nk_conv_shape(call, plan->factor);
    NkBand band = {nk_image(call, 1, 0), nk_image(call, 0, 0), 0, {0, 1}, {0, 0}, worker->scratch};
    band.channels.end = band.out.channels;
    NkSpan pixels = nk_share(worker, band.out.width, shape.fold);
    for (ptrdiff_t x = pixels.begin; x < pixels.end; x += plan->block[1])
        nk_conv_block(call, &band, &shape, band.rows,
                      (NkSpan){x, nk_min(x + plan->block[1], pixels.end)});
    return NK_DONE;
}

static NkOutcome nk_run_conv(const NkCall *call, const NkWorker *worker) {
    const NkAxis *out = call->axes[0];
    ptrdiff_t groups = call->layer->attributes.window.groups, channels = out[NK_CHANNELS].size;
    ptrdiff_t rows = out[NK_BATCH_AXIS].size * out[NK_HEIGHT].size, unit = 0;
    // Workers share whichever is larger: the pixels, or the weights.
    if (call->layer->plan.factor == 1 &&
        rows * out[NK_WIDTH].size < nk_min(channels, 64 * (ptrdiff_t)worker->count))
        unit = groups > 1 ? channels / groups : NK_PANEL;
    if (rows == 1 && !unit && !worker->band) return nk_conv_single_row(call, worker);
    return nk_for_bands(call, worker, 1, unit, nk_conv_band);
}

#endif
