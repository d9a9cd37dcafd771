/* Chooses equalisation factors. A tensor has one scale, so its quiet channels get few levels.
 * Amplifying them is free for the layer that writes them, which has a scale for each output, but
 * shrinks their weights in the layers that read them. So the factors go half the way, unless
 * those layers are depthwise. */
#include "quantize/calibration.h"

typedef struct Peaks {
    int output;
    int64_t rows;
    float *channels;
} Peaks;

static void raise_peaks(float *peaks, int64_t channels, const float *values, int64_t count) {
    for (const float *row = values; row < values + count; row += channels)
        for (int64_t i = 0; i < channels; i++)
            peaks[i] = fabsf(row[i]) > peaks[i] ? fabsf(row[i]) : peaks[i];
}

/* For each node that is in a group, the largest magnitude in each channel. */
static const Peaks *measure_peaks(NkCalibration *c, NkChannelGroups groups) {
    NkContext *scratch = nk_subcontext(c->context);
    NkGraph *g = nk_copy_graph(scratch, c->graph);
    Peaks *peaks = NK_NEW(c->context, Peaks, g->nodes.count);
    for (const NkChannelGroup *group = groups.items; group < groups.items + groups.count; group++)
        for (int i = 0; i < group->tensors.count; i++)
            peaks[group->tensors.items[i]->id] =
                (Peaks){nk_observe(g, group->tensors.items[i]->id),
                        .channels = NK_NEW(c->context, float, group->channels)};
    NkRunner *runner = g->outputs.count ? nk_start_runner(g, c->options.threads) : NULL;
    for (int64_t i = 0; runner && nk_advance(c, "equalising", i, c->samples->count); i++) {
        nk_read_sample(c, i);
        const nnkiln_tensor *outputs = nk_run_sample(c, runner);
        for (Peaks *p = peaks; p < peaks + c->graph->nodes.count; p++) {
            const nnkiln_tensor *x = &outputs[p->output];
            if (!p->channels) continue;
            raise_peaks(p->channels, x->shape[x->rank - 1], x->data, nk_float_count(x));
            p->rows += nk_float_count(x) / x->shape[x->rank - 1];
        }
    }
    nk_empty(scratch);
    return peaks;
}

/* How much of its tensor's range each channel uses, in the tensor where that is most. The
 * fewer values a channel has shown, the louder it is assumed that it can get. */
static float *loudness_of(NkContext *context, const NkChannelGroup *group, const Peaks *peaks) {
    float *loudness = NK_NEW(context, float, group->channels);
    for (int i = 0; i < group->tensors.count; i++) {
        const Peaks *p = &peaks[group->tensors.items[i]->id];
        const float *channels = p->channels;
        float largest = 0, doubt = 4 / sqrtf((float)p->rows);
        raise_peaks(&largest, 1, channels, group->channels);
        for (int64_t j = 0; j < group->channels; j++)
            loudness[j] = fmaxf(loudness[j], channels[j] / largest + doubt);
    }
    return loudness;
}

static NkBytes factors_of(NkContext *context, const NkChannelGroup *group, const Peaks *peaks) {
    const float quietest = 1.0f / 32;
    float *factors = loudness_of(context, group, peaks), strength = 1;
    for (int i = 0; i < group->sinks.count; i++)
        if (nk_weights(group->sinks.items[i]).channels > 1) strength = 0.5f;
    for (int64_t i = 0; i < group->channels; i++)
        factors[i] = factors[i] > 0 ? powf(fmaxf(factors[i], quietest), -strength) : 1;
    return (NkBytes){(const uint8_t *)factors, (size_t)group->channels * sizeof *factors};
}

void nk_choose_equalization(NkCalibration *c) {
    NkChannelGroups groups = nk_channel_groups(c->graph);
    if (!groups.count) return;
    const Peaks *peaks = measure_peaks(c, groups);
    for (const NkChannelGroup *group = groups.items; group < groups.items + groups.count; group++)
        if (group->tensors.count && group->channels > 1)
            NK_PUSH(c->context, c->scheme.equalizations,
                    (NkEqualization){group->name, factors_of(c->context, group, peaks)});
}
