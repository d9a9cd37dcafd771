/* Walks one unit's share of a layer's tiles. While a job computes, the next job's tiles load into
 * the buffers that are free. A tile that a buffer still holds is not loaded again. */
#ifndef NK_ACCEL_WALK_H
#define NK_ACCEL_WALK_H

#include "backends/accel/runtime/tables.h"

/* Where each home starts. Without `bases`, there are no addresses. */
typedef struct NkTileMemory {
    char *const *bases;
    const ptrdiff_t *halves_at; /* for each base, where its copy starts in `halves` */
    char *halves;
    const char *weights;
} NkTileMemory;

/* A job's place in the loops. */
typedef struct NkTileStep {
    NkSpan spans[NK_LOOPS];
    ptrdiff_t group;
    bool is_first, is_last;
} NkTileStep;

typedef struct NkTileBox {
    NkSpan spans[NK_TILE_AXES];
} NkTileBox;

typedef struct NkTileBuffers {
    NkTileBox holds[2];
    bool is_full[2], is_moving[2];
    int8_t current, next; /* the second is -1 until the next job's tile is there or on its way */
} NkTileBuffers;

typedef struct NkTileWalk {
    const NkTileSchedule *schedule;
    const NkTileHooks *hooks;
    const NkTileMemory *memory;
    int unit;
    char *scratchpads[NK_MAX_SCRATCHPADS];
    NkTileBuffers buffers[NK_TILE_OPERANDS];
} NkTileWalk;

static inline NkTileStep nk_tile_step(const NkTileSchedule *s, int64_t index) {
    static const uint8_t orders[][NK_LOOPS] = NK_LOOP_ORDERS;
    NkTileStep step = {{{0, 0}}, 0, false, false};
    for (int i = 0; i < NK_LOOPS; i++) {
        const int loop = orders[s->tiling.channels_outside][i];
        const ptrdiff_t count = nk_tiles_along(s, loop);
        ptrdiff_t at = (ptrdiff_t)(index % count);
        index /= count;
        if (loop == NK_LOOP_DEPTH) step.is_first = !at, step.is_last = at == count - 1;
        if (s->tiling.turns && index % 2) at = count - 1 - at;
        if (loop == NK_LOOP_CHANNELS)
            step.group = at / (count / s->groups), at %= count / s->groups;
        at *= s->tiling.tile[loop];
        step.spans[loop] = (NkSpan){at, nk_min(at + s->tiling.tile[loop], s->extent[loop])};
    }
    return step;
}

static inline NkSpan nk_taps_of(const NkTileSchedule *s, const NkTileStep *step, int axis) {
    return !axis && s->layer.kind == NK_TILE_POOL
               ? step->spans[NK_LOOP_DEPTH]
               : (NkSpan){0, s->layer.attributes.window.size[axis]};
}

/* The input under a tile, with its halo and without the padding. */
static inline NkSpan nk_halo_span(const NkTileSchedule *s, const NkTileStep *step, int axis) {
    const NkWindow *w = &s->layer.attributes.window;
    const NkSpan output = step->spans[NK_LOOP_ROWS + axis], taps = nk_taps_of(s, step, axis);
    const ptrdiff_t begin = nk_max(
        output.begin * w->stride[axis] + taps.begin * w->dilation[axis] - w->before[axis], 0);
    const ptrdiff_t end = nk_min((output.end - 1) * w->stride[axis] +
                                     (taps.end - 1) * w->dilation[axis] - w->before[axis] + 1,
                                 s->layer.input_size[axis]);
    return begin < end ? (NkSpan){begin, end} : (NkSpan){0, 0};
}

static inline NkSpan nk_in_group(const NkTileSchedule *s, const NkTileStep *step, int loop) {
    return (NkSpan){step->group * s->extent[loop] + step->spans[loop].begin,
                    step->group * s->extent[loop] + step->spans[loop].end};
}

static inline NkTileBox nk_tile_box(const NkTileSchedule *s, int operand, const NkTileStep *step) {
    const NkTileStream *stream = &s->streams[operand];
    NkTileBox box;
    for (int axis = 0; axis < NK_TILE_AXES; axis++) {
        const int follows = stream->follows[axis];
        box.spans[axis] = follows == NK_WHOLE_AXIS      ? (NkSpan){0, stream->size[axis]}
                          : follows == NK_LOOP_CHANNELS ? nk_in_group(s, step, follows)
                          : follows == NK_GROUP_DEPTH   ? nk_in_group(s, step, NK_LOOP_DEPTH)
                          : follows < NK_LOOPS          ? step->spans[follows]
                                               : nk_halo_span(s, step, follows - NK_WINDOW_ROWS);
    }
    return box;
}

static inline ptrdiff_t nk_box_offset(const NkTileStream *stream, const NkTileBox *box) {
    const NkSpan *spans = box->spans;
    ptrdiff_t offset = stream->offset;
    if (stream->home == NK_HOME_TILES)
        return offset + (spans[3].begin * stream->size[2] + spans[2].begin * nk_length(spans[3])) *
                            stream->size[0] * stream->size[1] * nk_element_bytes(stream->element);
    for (int axis = 0; axis < NK_TILE_AXES; axis++)
        offset += spans[axis].begin * stream->stride[axis];
    return offset;
}

/* A buffer of -1 means where the operand stays. */
static inline NkTileView nk_tile_view(const NkTileWalk *w, int operand, const NkTileBox *box,
                                      int buffer) {
    const NkTileStream *stream = &w->schedule->streams[operand];
    NkTileView view = {NULL,
                       stream->scratchpad,
                       stream->element,
                       buffer < 0 ? nk_box_offset(stream, box)
                                  : stream->start + buffer * stream->buffer_bytes,
                       {0},
                       {0}};
    for (int axis = 0; axis < NK_TILE_AXES; axis++)
        view.size[axis] = nk_length(box->spans[axis]), view.stride[axis] = stream->stride[axis];
    if (buffer >= 0)
        nk_set_dense(view.stride, view.size, nk_element_bytes(stream->element),
                     nk_padded_bytes(w->schedule, operand, view.size[3]));
    for (int axis = 0; axis < NK_TILE_AXES; axis++) view.stride[axis] *= stream->size[axis] > 1;
    if (w->memory->bases) view.data = w->scratchpads[view.scratchpad] + view.offset;
    return view;
}

static inline char *nk_home_address(const NkTileMemory *m, const NkTileStream *stream) {
    return stream->home == NK_HOME_BASE     ? m->bases[stream->base]
           : stream->home == NK_HOME_HALVES ? m->halves + m->halves_at[stream->base]
                                            : (char *)m->weights;
}

static inline void nk_await_buffer(NkTileWalk *w, int operand, int buffer) {
    if (w->buffers[operand].is_moving[buffer])
        w->hooks->wait_for_copy(w->hooks->context, w->unit, 2 * operand + buffer);
    w->buffers[operand].is_moving[buffer] = false;
}

static inline void nk_move_tile(NkTileWalk *w, int operand, int buffer) {
    const NkTileStream *stream = &w->schedule->streams[operand];
    const NkTileBox *box = &w->buffers[operand].holds[buffer];
    NkTileCopy copy = {
        nk_tile_view(w, operand, box, buffer), NULL, {0}, !operand, 2 * operand + buffer};
    const ptrdiff_t *size = copy.tile.size, element = nk_element_bytes(stream->element);
    if (!size[1] || !size[2]) return;
    memcpy(copy.memory_stride, stream->stride, sizeof stream->stride);
    if (stream->home == NK_HOME_TILES)
        nk_set_dense(copy.memory_stride, size, element, size[3] * element);
    if (w->memory->bases)
        copy.memory = nk_home_address(w->memory, stream) + nk_box_offset(stream, box);
    w->hooks->start_copy(w->hooks->context, w->unit, &copy);
    w->buffers[operand].is_moving[buffer] = true;
}

static inline bool nk_is_copied(const NkTileStream *stream) {
    return stream->home != NK_HOME_NONE && stream->home != NK_HOME_CHIP;
}

/* While a job computes, an operand with one buffer has to wait. */
static inline void nk_fetch_tiles(NkTileWalk *w, const NkTileStep *step, bool is_computing) {
    for (int i = 1; i < w->schedule->layer.operand_count; i++) {
        const NkTileStream *stream = &w->schedule->streams[i];
        NkTileBuffers *b = &w->buffers[i];
        if (!nk_is_copied(stream) || b->next >= 0) continue;
        const NkTileBox box = nk_tile_box(w->schedule, i, step);
        for (int8_t j = 0; j < stream->buffers; j++)
            if (b->is_full[j] && !memcmp(&b->holds[j], &box, sizeof box)) b->next = j;
        if (b->next >= 0 || (is_computing && stream->buffers == 1)) continue;
        b->next = (int8_t)((b->current + 1) % stream->buffers);
        b->holds[b->next] = box, b->is_full[b->next] = true;
        nk_move_tile(w, i, b->next);
    }
}

/* Waits until the job has its operands, and room for its output. */
static inline void nk_gather_job(NkTileWalk *w, const NkTileStep *step, NkTileJob *job) {
    const NkTileSchedule *s = w->schedule;
    NkTileBuffers *out = &w->buffers[0];
    if (step->is_first) out->current = (int8_t)((out->current + 1) % s->streams[0].buffers);
    out->next = out->current, out->holds[out->current] = nk_tile_box(s, 0, step);
    for (int i = 0; i < s->layer.operand_count; i++) {
        NkTileBuffers *b = &w->buffers[i];
        if (s->streams[i].home == NK_HOME_NONE) continue;
        const bool stays = s->streams[i].home == NK_HOME_CHIP;
        if (!stays) b->current = b->next, b->next = -1, nk_await_buffer(w, i, b->current);
        const NkTileBox box = stays ? nk_tile_box(s, i, step) : b->holds[b->current];
        job->operands[i] = nk_tile_view(w, i, &box, stays ? -1 : b->current);
        if (i == 1)
            job->input_origin[0] = box.spans[1].begin, job->input_origin[1] = box.spans[2].begin;
    }
    if (nk_has_partial_sums(s)) {
        job->sums = nk_tile_view(w, 0, &out->holds[out->current], out->current);
        job->sums.element = s->layer.of_bytes ? NK_I32 : NK_F32, job->sums.stride[3] = 4;
    }
    const NkSpan taps = nk_taps_of(s, step, 0);
    job->is_first = step->is_first, job->is_last = step->is_last, job->first_tap = taps.begin,
    job->end_tap = taps.end;
    job->origin[0] = step->spans[NK_LOOP_ROWS].begin,
    job->origin[1] = step->spans[NK_LOOP_COLUMNS].begin;
}

/* Units take equal runs of the output's tiles. */
static inline void nk_walk_tiles(const NkTileSchedule *s, const NkTileHooks *hooks,
                                 const NkTileMemory *memory, int unit) {
    const int64_t tiles = nk_output_tiles(s), depth = nk_tiles_along(s, NK_LOOP_DEPTH),
                  end = tiles * (unit + 1) / s->units * depth;
    int64_t index = tiles * unit / s->units * depth;
    NkTileWalk w;
    NkTileJob job;
    memset(&w, 0, sizeof w), memset(&job, 0, sizeof job);
    w.schedule = s, w.hooks = hooks, w.memory = memory, w.unit = unit, job.layer = &s->layer;
    for (int i = 0; i < s->layer.operand_count; i++) {
        w.buffers[i].next = -1;
        if (memory->bases && s->streams[i].home)
            w.scratchpads[s->streams[i].scratchpad] =
                hooks->scratchpad(hooks->context, unit, s->streams[i].scratchpad);
    }
    for (NkTileStep step = nk_tile_step(s, index); index < end; index++) {
        nk_fetch_tiles(&w, &step, false), nk_gather_job(&w, &step, &job);
        if (index + 1 < end) step = nk_tile_step(s, index + 1), nk_fetch_tiles(&w, &step, true);
        hooks->compute(hooks->context, unit, &job);
        if (job.is_last && nk_is_copied(s->streams)) nk_move_tile(&w, 0, w.buffers->current);
    }
    nk_await_buffer(&w, 0, 0), nk_await_buffer(&w, 0, 1);
}

#endif
