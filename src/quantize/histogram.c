/* Histograms that need no range in advance, so that one pass over the samples is enough. */
#include "quantize/calibration.h"

#include <float.h>

static void double_reach(NkHistogram *h) {
    int64_t *middle = h->bins + NK_BINS / 2;
    for (int i = 0; i < NK_BINS / 2; i++) {
        bool inside = i < NK_BINS / 4;
        middle[i] = inside ? middle[2 * i] + middle[2 * i + 1] : 0;
        middle[-1 - i] = inside ? middle[-1 - 2 * i] + middle[-2 - 2 * i] : 0;
    }
    h->reach *= 2;
}

static bool widen(NkHistogram *h, const float *values, int64_t count) {
    enum { LANES = 16 }; // independent chains, which compilers vectorise
    float least[LANES] = {0}, most[LANES] = {0}, poison[LANES] = {0}, rest[LANES] = {0};
    memcpy(rest, values + count / LANES * LANES, (size_t)(count % LANES) * sizeof *rest);
    for (int64_t start = 0; start < count; start += LANES) {
        const float *x = start + LANES <= count ? values + start : rest;
        for (int i = 0; i < LANES; i++) {
            least[i] = x[i] < least[i] ? x[i] : least[i];
            most[i] = x[i] > most[i] ? x[i] : most[i];
            poison[i] += x[i] * 4 * 0; // NaN if the reach could overflow
        }
    }
    for (int i = 0; i < LANES; i++) {
        if (isnan(poison[i])) return false;
        h->least = fminf(h->least, least[i]), h->most = fmaxf(h->most, most[i]);
    }
    if (h->reach == 0) h->reach = NK_BINS * FLT_MIN;
    while (h->reach <= fmaxf(-h->least, h->most) * 1.001f) double_reach(h);
    return true;
}

bool nk_add_to_histogram(NkHistogram *h, const float *values, int64_t count) {
    enum { RUN = 1024 };
    if (count && !widen(h, values, count)) return false;
    float middle = 0.5f * NK_BINS, scale = middle / h->reach, kept[RUN] = {0};
    for (int64_t start = 0; start < count; start += RUN) {
        // Zeros come at random after a ReLU, so they are squeezed out without a branch.
        int64_t length = nk_size_min(count - start, RUN), used = 0;
        for (int64_t i = start; i < start + length; i++)
            kept[used] = values[i], used += values[i] != 0;
        for (int64_t i = 0; i < used; i++) h->bins[(int)(kept[i] * scale + middle)]++;
        h->zeros += length - used, h->others += used;
    }
    return true;
}
