/* Sizes the steps and rings of chains, checks that their layers meet, and paces streams. */
#include "kernels/chain.h"
#include "vm/executable.h"

/* A step is about this large, which spreads the cost of a call and still fits the cache. */
enum { STEP_BYTES = 32 << 10, MOST_STEP_ROWS = 4 };

static const NkAxis *axes_of(const NkLayer *layer, int operand, const NkAxis *geometry) {
    return geometry + layer->operands[operand].place + 1;
}

static int64_t row_bytes(const NkLayer *layer, int operand, const NkAxis *geometry) {
    const NkAxis *axes = axes_of(layer, operand, geometry);
    return nk_size_mul(nk_size_mul(axes[NK_WIDTH].size, axes[NK_CHANNELS].size),
                       nk_element_bytes(layer->operands[operand].element));
}

static int32_t step_of(const NkLayer *layer, const NkAxis *geometry) {
    if (layer->plan.kernel == NK_KERNEL_winograd) return layer->plan.factor;
    if (layer->plan.kernel == NK_KERNEL_byte_winograd) return MOST_STEP_ROWS;
    if (layer->plan.kernel == NK_KERNEL_toom_cook && layer->attributes.window.size[0] > 3)
        return MOST_STEP_ROWS;
    int64_t row =
        nk_size_max(nk_size_mul(row_bytes(layer, 1, geometry), layer->attributes.window.stride[0]),
                    row_bytes(layer, 0, geometry));
    int32_t step = MOST_STEP_ROWS;
    while (step > 1 && row > STEP_BYTES / step) step /= 2;
    return step;
}

/* Steps are powers of two, so a whole number of either fills the ring and neither wraps. */
static ptrdiff_t ring_rows(const NkLayer *writer, const NkLayer *reader) {
    const NkWindow *window = &reader->attributes.window;
    ptrdiff_t written = writer->plan.link.step, read = reader->plan.link.step;
    ptrdiff_t rows = (read - 1) * window->stride[0] + nk_reach(window, 0);
    bool in_step = rows == read && !window->padding && !window->before[0];
    return nk_round_up(in_step ? rows : rows + written - 1, nk_max(written, read));
}

static void plan_chain(NkContext *context, NkExecutable *e, int first, int count) {
    NkLayer *layers = e->layers + first;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        if (e->facts[first + i].late || layers[i].plan.shared_scratch || count > NK_MAX_CHAIN)
            nk_fail(context, NNKILN_BAD_MODEL, "the program has an invalid chain");
        layers[i].plan.link.step = step_of(&layers[i], e->geometry.items);
        bytes = nk_size_max(bytes, layers[i].plan.worker_scratch);
    }
    for (int i = 0; i < count - 1; i++) {
        const NkAxis *axes = axes_of(&layers[i], 0, e->geometry.items);
        NkLink *link = &layers[i].plan.link;
        link->ring = ring_rows(&layers[i], &layers[i + 1]), link->ring_offset = -1;
        if (e->facts[first + i].instruction->operands[0].space != NK_IN_RING) continue;
        link->ring_offset = bytes;
        bytes += nk_round_up(nk_min(link->ring, axes[NK_HEIGHT].size) *
                                 row_bytes(&layers[i], 0, e->geometry.items),
                             64);
    }
    layers->plan.link.followers = count - 1, layers->plan.link.scratch = bytes;
}

/* The program has already placed a stream's rings and timed its rows. */
static void plan_stream(NkContext *context, NkExecutable *e, int first, int count) {
    for (int i = first; i < first + count; i++) {
        const NkInstruction *instruction = e->facts[i].instruction;
        const bool packs = e->layers[i].plan.shared_scratch && !e->target->in_place;
        if (e->facts[i].late || packs || count > NK_MAX_STREAM)
            nk_fail(context, NNKILN_BAD_MODEL, "the program has an invalid stream");
        e->layers[i].plan.pace = (NkPace){instruction->start, instruction->period,
                                          (int32_t)nk_streamed_rows(instruction)};
    }
    e->layers[first].plan.link.followers = count - 1;
}

void nk_plan_chains(NkContext *context, NkExecutable *e) {
    for (int first = 0, last = 0; first < e->layer_count; first = ++last) {
        while (e->facts[last].instruction->chained) last++;
        if (e->facts[first].instruction->period)
            plan_stream(context, e, first, last - first + 1);
        else if (last > first)
            plan_chain(context, e, first, last - first + 1);
    }
}

bool nk_meets_its_chain(const NkExecutable *e, int layer, const NkAxis *geometry) {
    if (!nk_follows_in_chain(e, layer) || e->facts[layer].instruction->period) return true;
    const NkAxis *written = axes_of(&e->layers[layer - 1], 0, geometry),
                 *read = axes_of(&e->layers[layer], 1, geometry);
    return e->layers[layer - 1].operands[0].element == e->layers[layer].operands[1].element &&
           !memcmp(written, read, 4 * sizeof *read);
}
