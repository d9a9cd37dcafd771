/* A chain: spatial layers that run together, a few rows at a time, so that what passes between
 * them stays in a small ring. Each worker has its own rings, and repeats the rows that it shares
 * with its neighbours. */
#ifndef NK_KERNELS_CHAIN_H
#define NK_KERNELS_CHAIN_H

#include "kernels/band.h"

enum { NK_MAX_CHAIN = 6 };

typedef struct NkChain {
    NkCall calls[NK_MAX_CHAIN];
    NkKernel kernels[NK_MAX_CHAIN];
    int count;
} NkChain;

/* A ring that is not in scratch takes a worker's part of the tensor that it stands for. */
NK_INLINE ptrdiff_t nk_most_chain_workers(const NkChain *chain, ptrdiff_t workers) {
    for (const NkCall *call = chain->calls; call < chain->calls + chain->count - 1; call++)
        if (call->layer->plan.link.ring_offset < 0)
            workers = nk_min(workers, call->axes[0][NK_HEIGHT].size / call->layer->plan.link.ring);
    return nk_max(workers, 1);
}

NK_INLINE NkImage nk_ring(const NkCall *call, const NkWorker *worker) {
    const NkLink *link = &call->layer->plan.link;
    NkImage ring = nk_image(call, 0, 0);
    ring.ring = link->ring;
    if (link->ring_offset >= 0)
        ring.data = (char *)worker->scratch + link->ring_offset;
    else if (worker->index)
        ring.data = call->data[0] +
                    worker->index * ring.ring * ring.row * nk_element_bytes(nk_element(call, 0));
    return ring;
}

/* Computes a layer's rows up to `end`, and before each step the rows that it needs. Steps start at
 * multiples of their size, so that no result depends on the worker. */
static void nk_pull_rows(const NkChain *chain, NkBand *bands, int index, ptrdiff_t end) {
    const NkCall *call = &chain->calls[index];
    NkBand *band = &bands[index];
    if (band->out.width * band->out.channels == 0) return;
    while (band->rows.end < nk_min(end, band->out.height)) {
        band->rows.begin = band->rows.end;
        band->rows.end = nk_min(band->rows.begin + call->layer->plan.link.step, band->out.height);
        if (index) nk_pull_rows(chain, bands, index - 1, nk_window_input(call, 0, band->rows).end);
        chain->kernels[index](call, &(NkWorker){0, 1, band->scratch, band});
    }
}

static void nk_chain_rows(const NkChain *chain, const NkWorker *worker, ptrdiff_t image,
                          NkSpan rows) {
    NkBand bands[NK_MAX_CHAIN];
    ptrdiff_t start = rows.begin;
    for (int i = chain->count - 1; i >= 0; i--) {
        const NkCall *call = &chain->calls[i];
        start -= start % call->layer->plan.link.step;
        bands[i] = (NkBand){i ? nk_ring(call - 1, worker) : nk_image(call, 1, image),
                            i < chain->count - 1 ? bands[i + 1].in : nk_image(call, 0, image),
                            image,
                            {start, start},
                            {0, call->axes[0][NK_CHANNELS].size},
                            worker->scratch};
        start = nk_max(nk_window_input(call, 0, bands[i].rows).begin, 0);
    }
    nk_pull_rows(chain, bands, chain->count - 1, rows.end);
}

static void nk_run_chain(const NkChain *chain, const NkWorker *worker) {
    const NkCall *last = &chain->calls[chain->count - 1];
    ptrdiff_t step = last->layer->plan.link.step;
    ptrdiff_t height = nk_round_up(last->axes[0][NK_HEIGHT].size, step);
    NkSpan rows = nk_share(worker, last->axes[0][NK_BATCH_AXIS].size * height, step);
    for (ptrdiff_t top = rows.begin - rows.begin % height; top < rows.end; top += height)
        nk_chain_rows(chain, worker, top / height,
                      (NkSpan){nk_max(rows.begin - top, 0), rows.end - top});
}

#endif
