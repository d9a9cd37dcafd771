/* Direct convolution as a product whose rows are patches of the input, read in place.
 * Packed weights: each group's bias, then each group's panels over [height][width][input channel].
 */
#ifndef NK_KERNELS_CONV_H
#define NK_KERNELS_CONV_H

#include "kernels/patches.h"

static void nk_conv_groups(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                           const NkImage *patches, NkProduct *p, ptrdiff_t y, ptrdiff_t x) {
    NkPlane plane = nk_band_plane(call, band, y);
    const float *first_group = p->a;
    for (ptrdiff_t channel = band->channels.begin; channel < band->channels.end;
         channel += p->columns) {
        ptrdiff_t group = channel < shape->outputs ? 0 : channel / shape->outputs;
        ptrdiff_t column = channel - group * shape->outputs;
        p->a = first_group + group * shape->inputs * patches->channel;
        p->initial = call->packed + group * shape->columns + column;
        nk_product_reads(p, call, (group * shape->columns + column) * shape->depth);
        p->columns = nk_min(shape->outputs - column, band->channels.end - channel);
        nk_product_finishes(p, call, &plane, x, channel);
        nk_multiply(p);
    }
    p->a = first_group;
}

/* Folded pixels go through scratch if they overhang the row, or the output has gaps. */
static void nk_conv_folded(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                           NkProduct *p, NkSpan rows, NkSpan pixels) {
    p->initial = call->packed;
    nk_product_reads(p, call, 0);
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
    nk_product_rounds(&p, &call->layer->plan, band->scratch);
    if (NK_BUILDS_PART(FOLDS) && shape->fold > 1) {
        nk_conv_folded(call, band, shape, &p, rows, pixels);
    } else if (width == band->out.width && nk_rows_adjoin(call, band)) {
        nk_conv_groups(call, band, shape, &patches, &p, rows.begin, 0);
    } else {
        p.rows = width;
        for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
            p.a = (float *)patches.data + (y - rows.begin) * p.line.stride;
            nk_conv_groups(call, band, shape, &patches, &p, y, pixels.begin);
        }
    }
}

static void nk_conv_band(const NkCall *call, const NkBand *band) {
    nk_for_blocks(call, band, nk_conv_block);
}

static NkOutcome nk_conv_single_row(const NkCall *call, const NkWorker *worker) {
    const NkPlan *plan = &call->layer->plan;
    NkConvShape shape = nk_conv_shape(call, plan->factor);
    NkBand band = nk_only_row(call, worker);
    NkSpan pixels = nk_share(worker, band.out.width, shape.fold);
    for (ptrdiff_t x = pixels.begin; x < pixels.end; x += plan->block[1])
        nk_conv_block(call, &band, &shape, band.rows,
                      (NkSpan){x, nk_min(x + plan->block[1], pixels.end)});
    return NK_DONE;
}

static NkOutcome nk_run_conv(const NkCall *call, const NkWorker *worker) {
    ptrdiff_t unit = call->layer->plan.factor == 1 ? nk_weights_to_share(call, worker) : 0;
    if (nk_count(call->axes[0], 2) == 1 && !unit && !worker->band)
        return nk_conv_single_row(call, worker);
    return nk_for_bands(call, worker, 1, unit, nk_conv_band);
}

#endif
