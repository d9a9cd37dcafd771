/* How large a tiling's buffers are, and where they lie. */
#include "backends/accel/plan.h"

void nk_largest_tile(const NkTileSchedule *s, int operand, ptrdiff_t *size) {
    const NkTileStream *stream = &s->streams[operand];
    const NkWindow *w = &s->layer.attributes.window;
    const ptrdiff_t *tile = s->tiling.tile;
    for (int axis = 0; axis < NK_TILE_AXES; axis++) {
        const int follows = stream->follows[axis], along = follows - NK_WINDOW_ROWS;
        if (follows != NK_WINDOW_ROWS && follows != NK_WINDOW_COLUMNS) {
            size[axis] = follows == NK_WHOLE_AXIS
                             ? stream->size[axis]
                             : tile[follows == NK_GROUP_DEPTH ? NK_LOOP_DEPTH : follows];
            continue;
        }
        const ptrdiff_t taps =
            !along && s->layer.kind == NK_TILE_POOL ? tile[NK_LOOP_DEPTH] : w->size[along];
        size[axis] = nk_min((tile[NK_LOOP_ROWS + along] - 1) * w->stride[along] +
                                (taps - 1) * w->dilation[along] + 1,
                            s->layer.input_size[along]);
    }
}

static bool has_one_tile(const NkTileSchedule *s, int operand, const ptrdiff_t *size) {
    return !memcmp(size, s->streams[operand].size, NK_TILE_AXES * sizeof *size) &&
           s->streams[operand].follows[1] != NK_WINDOW_ROWS;
}

bool nk_place_buffers(const NkAccelerator *a, NkTileSchedule *s, unsigned doubled,
                      const int64_t *kept, int64_t *needed) {
    enum { WORD = 8 };
    bool fits = true;
    memcpy(needed, kept, NK_MAX_SCRATCHPADS * sizeof *kept);
    for (int i = 0; i < s->layer.operand_count; i++) {
        NkTileStream *stream = &s->streams[i];
        ptrdiff_t size[NK_TILE_AXES];
        stream->buffers = 1, stream->start = stream->buffer_bytes = 0;
        if (stream->home == NK_HOME_NONE ||
            (stream->home == NK_HOME_CHIP && (i || !nk_has_partial_sums(s))))
            continue;
        nk_largest_tile(s, i, size);
        if (doubled >> nk_role_of(s, i) & 1 && stream->home != NK_HOME_CHIP &&
            !has_one_tile(s, i, size))
            stream->buffers = 2;
        stream->start = (ptrdiff_t)needed[stream->scratchpad];
        stream->buffer_bytes =
            (size[0] * size[1] * size[2] * nk_padded_bytes(s, i, size[3]) + WORD - 1) & -WORD;
        fits &= (needed[stream->scratchpad] += stream->buffers * stream->buffer_bytes) <=
                a->scratchpads[stream->scratchpad].bytes;
    }
    s->units = (int32_t)nk_size_min(a->count, nk_output_tiles(s));
    return fits;
}

/* A line is never cut, and channels only at the alignment. */
ptrdiff_t nk_least_tile(const NkTileSchedule *s, int loop) {
    const bool has_channels =
        loop == NK_LOOP_CHANNELS || (loop == NK_LOOP_DEPTH && s->layer.kind == NK_TILE_PRODUCT);
    if (s->layer.kind > NK_TILE_MAP && loop == s->layer.line_axis) return s->extent[loop];
    return has_channels ? nk_min(s->alignment, s->extent[loop]) : 1;
}
