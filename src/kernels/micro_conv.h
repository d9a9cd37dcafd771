/* Convolution of bytes on a microcontroller: three patches at a time, by all the weights.
 * Scratch: a block of sums, the patches, and if they need them a pixel of padding and their bytes.
 */
#ifndef NK_KERNELS_MICRO_CONV_H
#define NK_KERNELS_MICRO_CONV_H

#include "kernels/micro_sink.h"

typedef struct NkMicroConv {
    NkMicroProduct product;
    NkMicroSink sink;
    const NkWindow *window;
    const NkImage *in;
    uint8_t *padding, *bytes;
    ptrdiff_t inputs, outputs;  /* in a group */
    ptrdiff_t top, left, group; /* of the first patch in hand */
    ptrdiff_t run,
        rightmost; /* a window's row in bytes, and where the last inside the image starts */
    const uint8_t *first_row; /* of the windows, if those are inside and their rows are runs */
    const uint8_t *last_row;  /* of a ring */
    uint32_t totals[NK_MICRO_PIXELS]; /* of the patches, if the weights have zeros */
    bool joins;                       /* a row of a window is one run of the input */
} NkMicroConv;

NK_INLINE void nk_gather_runs(uint8_t *to, ptrdiff_t apart, const uint8_t *const *from,
                              ptrdiff_t count, const int pixels) {
    const bool words = NK_LOADS_UNALIGNED && count >= 4;
    for (ptrdiff_t at = 0; at < count; at += words ? 4 : 1) {
        const ptrdiff_t start = words ? nk_min(at, count - 4) : at;
        NK_UNROLL
        for (int i = 0; i < pixels; i++)
            if (words)
                memcpy(to + i * apart + start, from[i] + start, 4);
            else
                to[i * apart + start] = from[i][start];
    }
}

/* One patch, wherever it lies. */
NK_SHARED void nk_gather_patch(const NkMicroConv *m, uint8_t *to, ptrdiff_t left) {
    const NkWindow *window = m->window;
    const NkImage *in = m->in;
    const NkSpan down = nk_taps_inside(window, 0, m->top, in->height),
                 across = nk_taps_inside(window, 1, left, in->width);
    if (nk_length(down) < window->size[0] || nk_length(across) < window->size[1])
        memset(to, *m->padding, (size_t)m->product.depth);
    for (ptrdiff_t y = down.begin; y < down.end && across.begin < across.end; y++) {
        const uint8_t *from = nk_byte_row(in, m->top + y * window->dilation[0]) +
                              m->group * m->inputs +
                              (left + across.begin * window->dilation[1]) * in->pixel;
        uint8_t *next = to + y * m->run + across.begin * m->inputs;
        if (m->joins) nk_gather_runs(next, 0, &from, nk_length(across) * m->inputs, 1);
        for (ptrdiff_t x = 0; !m->joins && x < nk_length(across); x++)
            for (ptrdiff_t c = 0; c < m->inputs; c++)
                *next++ = from[x * window->dilation[1] * in->pixel + c * in->channel];
    }
}

NK_INLINE void nk_stage_gathered(const NkMicroConv *m, const int pixels) {
    const ptrdiff_t bytes = nk_whole_quads(m->product.depth);
    const uint8_t *from[NK_MICRO_PIXELS];
    NK_UNROLL
    for (int i = 0; i < pixels; i++) from[i] = m->bytes + i * bytes;
    nk_stage_quads(&m->product, 0, from, bytes, pixels);
}

/* Most blocks lie inside the image, where each row of a window is one run. */
NK_INLINE void nk_stage_inside(const NkMicroConv *m, const int pixels) {
    const NkMicroProduct p = m->product;
    const ptrdiff_t run = m->run, step = m->window->stride[1] * m->inputs,
                    left = m->left * m->inputs;
    const uint8_t *row = m->first_row;
    for (ptrdiff_t at = 0; at < p.depth; at += run) {
        const uint8_t *from[] = {row + left, row + left + (pixels > 1) * step,
                                 row + left + (pixels - 1) * step};
        if (NK_MICRO_HAS(p.form, GATHERS))
            nk_gather_runs(m->bytes + at, nk_whole_quads(p.depth), from, run, pixels);
        else
            nk_stage_quads(&p, at, from, run, pixels);
        row = row == m->last_row ? m->in->data : row + m->in->row;
    }
}

NK_INLINE void nk_stage_border(const NkMicroConv *m, const int pixels) {
    const NkWindow *window = m->window;
    const NkImage *in = m->in;
    const ptrdiff_t stride = window->stride[1];
    const bool joins = m->joins && m->left >= 0 && m->left + (pixels - 1) * stride <= m->rightmost;
    const uint8_t *from[NK_MICRO_PIXELS];
    for (ptrdiff_t y = m->top, at = 0; at < m->product.depth; y += window->dilation[0]) {
        const size_t width = (size_t)y < (size_t)in->height ? (size_t)in->width : 0;
        const uint8_t *row = nk_byte_row(in, width ? y : 0) + m->group * m->inputs;
        const ptrdiff_t end = at + m->run, run = width && joins ? m->run : m->inputs;
        for (ptrdiff_t x = m->left; at < end; at += run, x += window->dilation[1]) {
            NK_UNROLL
            for (int i = 0; i < pixels; i++)
                from[i] = (size_t)(x + i * stride) < width ? row + (x + i * stride) * in->pixel
                                                           : m->padding;
            nk_stage_quads(&m->product, at, from, run, pixels);
        }
    }
}

NK_SHARED void nk_total_patches(const NkMicroProduct *p, uint32_t *totals, int pixels) {
    for (int i = 0; i < pixels; i++) {
        totals[i] = nk_staged_total(p, pixels, i);
        for (ptrdiff_t k = p->depth & ~3; k < p->depth; k++)
            totals[i] += (uint32_t)nk_staged_at(p, pixels, i, k);
    }
}

/* Adds the steps of the depth from `done` on, and takes off the share of the weights' zeros. */
NK_SHARED void nk_complete_sums(const NkMicroConv *m, const int8_t *weights, NkSpan channels,
                                ptrdiff_t done, int pixels) {
    const NkMicroProduct p = m->product;
    const ptrdiff_t count = nk_length(channels);
    for (int i = 0; i < pixels; i++) {
        uint32_t *sums = (uint32_t *)p.sums + i * NK_MICRO_CHANNELS;
        for (ptrdiff_t k = done; k < p.depth; k++) {
            const int x = nk_staged_at(&p, pixels, i, k);
            for (ptrdiff_t c = 0; c < count; c++)
                sums[c] += (uint32_t)(x * weights[c * p.depth + k]);
        }
        if (!NK_MICRO_HAS(p.form, WEIGHT_ZEROS)) continue;
        const uint32_t total = m->totals[i],
                       *zeros = (const uint32_t *)m->sink.zeros + channels.begin;
        for (ptrdiff_t c = 0; c < count; c++) sums[c] -= total * zeros[c];
    }
}

#define NK_ROW(pixels)                                                                             \
    NK_SHARED void nk_micro_border##pixels(const NkMicroConv *m) { nk_stage_border(m, pixels); }   \
    NK_SHARED void nk_micro_inside##pixels(const NkMicroConv *m) { nk_stage_inside(m, pixels); }   \
    NK_SHARED void nk_micro_gathered##pixels(const NkMicroConv *m) {                               \
        nk_stage_gathered(m, pixels);                                                              \
    }                                                                                              \
    NK_SHARED ptrdiff_t nk_micro_tile##pixels(const NkMicroProduct *p, const int8_t *weights,      \
                                              ptrdiff_t channels) {                                \
        return nk_multiply_staged(p, weights, channels, pixels);                                   \
    }
NK_MICRO_HEIGHTS(NK_ROW)
#undef NK_ROW

NK_INLINE void nk_micro_block(NkMicroConv *m, uint8_t *out, int pixels) {
    const NkMicroProduct *p = &m->product;
    const ptrdiff_t row = NK_MICRO_HAS(p->form, PAIRS) ? nk_whole_quads(p->depth) : p->depth;
    if (NK_MICRO_BUILDS(UNROLLED) && m->first_row && m->left >= 0 &&
        m->left + (pixels - 1) * m->window->stride[1] <= m->rightmost)
        NK_BY_HEIGHT(nk_micro_inside, pixels)(m);
    else if (NK_MICRO_HAS(p->form, GATHERS))
        for (int i = 0; i < pixels; i++)
            nk_gather_patch(m, m->bytes + i * nk_whole_quads(p->depth),
                            m->left + i * m->window->stride[1]);
    else
        NK_BY_HEIGHT(nk_micro_border, pixels)(m);
    if (NK_MICRO_HAS(p->form, GATHERS)) NK_BY_HEIGHT(nk_micro_gathered, pixels)(m);
    if (NK_MICRO_HAS(p->form, WEIGHT_ZEROS)) nk_total_patches(p, m->totals, pixels);
    for (ptrdiff_t c = m->group * m->outputs, end = c + m->outputs; c < end;
         c += NK_MICRO_CHANNELS) {
        const NkSpan channels = {c, nk_min(c + NK_MICRO_CHANNELS, end)};
        const int8_t *weights = m->sink.weights + c * row;
        const ptrdiff_t done = NK_BY_HEIGHT(nk_micro_tile, pixels)(p, weights, nk_length(channels));
        if (done < p->depth || NK_MICRO_HAS(p->form, WEIGHT_ZEROS))
            nk_complete_sums(m, weights, channels, done, pixels);
        nk_micro_drain(&m->sink, p->sums, out, channels, pixels);
    }
}

NK_INLINE NkMicroProduct nk_micro_product(const NkCall *call, void *sums, void *patches) {
    return (NkMicroProduct){sums, patches, nk_count(call->axes[2], 3), call->layer->plan.form,
                            *(const uint8_t *)call->data[NK_BYTE_ZERO]};
}

static void nk_micro_conv_band(const NkCall *call, const NkBand *band) {
    const NkWindow *window = &call->layer->attributes.window;
    const int32_t *places = call->layer->plan.block;
    const ptrdiff_t left = -nk_padding(call, 1).begin, top = -nk_padding(call, 0).begin;
    NkMicroConv m;
    m.product = nk_micro_product(call, band->scratch, (char *)band->scratch + places[0]);
    nk_open_sink(&m.sink, call);
    m.window = window, m.in = &band->in;
    m.inputs = call->axes[2][2].size, m.outputs = call->axes[2][3].size / window->groups;
    m.padding = (uint8_t *)band->scratch + places[1],
    m.bytes = m.padding + call->layer->plan.factor;
    m.joins = window->dilation[1] == 1 && band->in.pixel == m.inputs &&
              (m.inputs == 1 || band->in.channel == 1);
    m.run = window->size[1] * m.inputs, m.rightmost = band->in.width - nk_reach(window, 1);
    m.last_row = band->in.ring ? nk_byte_row(&band->in, band->in.ring - 1) : NULL;
    if (call->layer->plan.factor) nk_fill_padding(call, m.padding, m.inputs);
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++) {
        uint8_t *out = nk_element(call, 0) == NK_I32 ? (uint8_t *)nk_image_row(&band->out, y)
                                                     : nk_byte_row(&band->out, y);
        m.top = top + y * window->stride[0];
        const bool inside = m.top >= 0 && m.top + window->size[0] <= band->in.height;
        m.first_row = inside && m.joins && window->groups == 1 && window->dilation[0] == 1
                          ? nk_byte_row(&band->in, m.top)
                          : NULL;
        for (ptrdiff_t x = 0, pixels; x < band->out.width; x += pixels) {
            pixels = nk_micro_pixels(band->out.width - x), m.left = left + x * window->stride[1];
            for (m.group = 0; m.group < window->groups; m.group++)
                nk_micro_block(&m, out + x * m.sink.pixel, (int)pixels);
        }
        if (NK_MICRO_HAS(m.product.form, FINISHES)) nk_micro_finish(call, band, y);
    }
}

NK_SHARED void nk_micro_dots(const NkMicroProduct *p, const int8_t *weights, ptrdiff_t channels) {
    nk_multiply_direct(p, weights, channels);
}

static void nk_finish_dense(const NkCall *call, const NkBand *band) {
    nk_micro_finish(call, band, 0);
}

/* It makes no band of its own, since the smallest models have the least stack to spare. */
NK_SHARED void nk_micro_dense(const NkCall *call, const NkWorker *worker) {
    const ptrdiff_t outputs = call->axes[0][NK_CHANNELS].size;
    const NkBand *band = worker->band;
    const NkSpan images = nk_share(worker, band ? 1 : call->axes[0][NK_BATCH_AXIS].size, 1);
    NkMicroSink sink;
    nk_open_sink(&sink, call);
    for (ptrdiff_t i = images.begin; i < images.end; i++) {
        const NkMicroProduct p =
            nk_micro_product(call, worker->scratch, band ? band->in.data : nk_at(call, 1, 1, i));
        uint8_t *out = band ? band->out.data : nk_at(call, 0, 1, i);
        for (ptrdiff_t c = 0; c < outputs; c += NK_MICRO_CHANNELS) {
            const NkSpan channels = {c, nk_min(c + NK_MICRO_CHANNELS, outputs)};
            nk_micro_dots(&p, sink.weights + c * p.depth, nk_length(channels));
            nk_micro_drain(&sink, p.sums, out, channels, 1);
        }
    }
}

static NkOutcome nk_run_micro_conv(const NkCall *call, const NkWorker *worker) {
    const int32_t form = call->layer->plan.form;
    if (NK_MICRO_HAS(form, STAGED)) return nk_for_micro_bands(call, worker, nk_micro_conv_band);
    if (NK_MICRO_HAS(form, DIRECT)) nk_micro_dense(call, worker);
    return NK_MICRO_HAS(form, FINISHES) ? nk_for_micro_bands(call, worker, nk_finish_dense)
                                        : NK_DONE;
}

#endif
