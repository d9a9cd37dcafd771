/* Gathers the statistics of a layer's input that say how errors in its weights reach its output. */
#include "kernels/band.h"
#include "lower/lower.h"
#include "quantize/calibration.h"

/* The work for each weight grows with the slab, and the gain levels off. */
enum { SLAB_ROWS = 576, PATCHES_PER_SAMPLE = 256, PENDING_PATCHES = 256 };

static int64_t slab_count(const NkMoments *m) { return m->slabs * m->weights.groups; }

/* transpose(x) * x for each slab, on the VM's matmul. */
static NkRunner *start_multiplier(NkContext *context, const NkMoments *m, int threads) {
    NkGraph *g = nk_new_graph(context);
    NkNode *x =
        nk_input(g, "patches", NK_F32,
                 &NK_SHAPE(nk_dim(PENDING_PATCHES), nk_dim(slab_count(m)), nk_dim(m->size)));
    NkNode *products = nk_matmul(g, nk_move_axis(g, x, 0, 2), nk_move_axis(g, x, 0, 1));
    nk_observe(g, products->id);
    return nk_start_runner(g, threads);
}

NkMoments nk_new_moments(NkContext *context, const NkCalibration *c, const NkNode *layer) {
    NkWeights w = nk_weights(layer);
    int64_t taps = w.rows / w.channels, most = nk_size_max(SLAB_ROWS / taps, 1);
    NkMoments m = {layer, w, .slabs = (w.channels + most - 1) / most};
    m.slab_channels = (w.channels + m.slabs - 1) / m.slabs, m.size = taps * m.slab_channels;
    m.sums = NK_NEW(context, double, slab_count(&m) * m.size);
    m.pending = NK_NEW(context, float, PENDING_PATCHES *slab_count(&m) * m.size);
    if (c->options.no_compensation || m.size > 2 * SLAB_ROWS) return m;
    m.products = NK_NEW(context, float, slab_count(&m) * m.size * m.size);
    m.multiplier = start_multiplier(context, &m, c->options.threads);
    return m;
}

int64_t nk_slab_row(const NkMoments *m, int64_t slab, int64_t position) {
    int64_t channel = slab % m->slabs * m->slab_channels + position % m->slab_channels;
    return channel < m->weights.channels
               ? position / m->slab_channels * m->weights.channels + channel
               : -1;
}

static void absorb_pending(NkMoments *m) {
    int64_t width = slab_count(m) * m->size;
    nnkiln_tensor patches = {NNKILN_F32, 3, {PENDING_PATCHES, slab_count(m), m->size}, m->pending};
    if (m->multiplier)
        nk_add_scaled(m->products, nk_run(m->multiplier, &patches)->data, 1, width * m->size);
    memset(m->pending, 0, (size_t)(PENDING_PATCHES * width) * sizeof *m->pending);
}

void nk_finish_moments(NkMoments *m) {
    if (m->count % PENDING_PATCHES) absorb_pending(m);
}

static float *next_patch(const NkMoments *m) {
    return m->pending + m->count % PENDING_PATCHES * slab_count(m) * m->size;
}

static void copy_tap(const NkMoments *m, int64_t tap, const float *pixel) {
    float *patch = next_patch(m);
    for (int64_t slab = 0; slab < slab_count(m); slab++) {
        int64_t first = slab % m->slabs * m->slab_channels;
        const float *from = pixel + slab / m->slabs * m->weights.channels + first;
        float *to = patch + slab * m->size + tap * m->slab_channels;
        for (int64_t i = 0; i < nk_size_min(m->slab_channels, m->weights.channels - first); i++)
            to[i] = from[i];
    }
}

/* `pixel` is anywhere in the input: the window that is nearest to being centred there is copied. */
static void copy_window(const NkMoments *m, const nnkiln_tensor *x, int64_t pixel) {
    const NkWindow *w = &m->layer->attributes.window;
    int64_t sizes[] = {x->shape[NK_HEIGHT], x->shape[NK_WIDTH]},
            at[] = {pixel / sizes[1] % sizes[0], pixel % sizes[1]},
            image = pixel - pixel % (sizes[0] * sizes[1]);
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = nk_reach(w, axis), before = w->padding ? (reach - 1) / 2 : w->before[axis],
                last = sizes[axis] + before + (w->padding ? reach / 2 : w->after[axis]) - reach;
        int64_t start = nk_size_min(nk_size_max(at[axis] + before - (reach - 1) / 2, 0), last);
        at[axis] = start - start % w->stride[axis] - before;
    }
    for (int64_t tap = 0; tap < w->size[0] * w->size[1]; tap++) {
        int64_t y = at[0] + tap / w->size[1] * w->dilation[0],
                column = at[1] + tap % w->size[1] * w->dilation[1];
        if (y >= 0 && y < sizes[0] && column >= 0 && column < sizes[1])
            copy_tap(m, tap,
                     (const float *)x->data +
                         (image + y * sizes[1] + column) * x->shape[NK_CHANNELS]);
    }
}

static bool add_to_sums(const NkMoments *m) {
    const float *patch = next_patch(m);
    bool finite = true;
    for (int64_t i = 0, width = slab_count(m) * m->size; i < width; i++)
        m->sums[i] += patch[i], finite &= isfinite(patch[i]);
    return finite;
}

bool nk_add_patches(NkMoments *m, const nnkiln_tensor *input) {
    int64_t channels = input->shape[input->rank - 1], pixels = nk_float_count(input) / channels,
            count = nk_size_min(pixels, PATCHES_PER_SAMPLE);
    for (int64_t i = 0; i < count; i++) {
        // One pixel at random from each of `count` equal stretches.
        int64_t first = i * pixels / count, length = (i + 1) * pixels / count - first,
                pixel =
                    first + (int64_t)(nk_hash(0, &m->count, sizeof m->count) % (uint64_t)length);
        if (m->layer->op == NK_OP_matmul)
            copy_tap(m, 0, (const float *)input->data + pixel * channels);
        else
            copy_window(m, input, pixel);
        if (!add_to_sums(m)) return false;
        if (++m->count % PENDING_PATCHES == 0) absorb_pending(m);
    }
    return true;
}
