/* Lays out the constants of tiled layers, in the accelerator's types. A filter is stored tile by
 * tile, so that each is one run of memory. */
#include "backends/accel/plan.h"
#include "backends/accel/runtime/elements.h"
#include "kernels/number.h"

static ptrdiff_t bytes_of(const NkTileStream *stream) {
    return nk_round_up(stream->size[0] * stream->size[1] * stream->size[2] * stream->size[3] *
                           nk_element_bytes(stream->element),
                       8);
}

static bool is_constant(const NkTileStream *stream) {
    return stream->home == NK_HOME_WEIGHTS || stream->home == NK_HOME_TILES;
}

void nk_place_tiled_weights(NkTiler *t) {
    for (const NkTiledLayer *layer = t->tiled; layer < t->tiled + t->tiled_count; layer++)
        for (NkTileStream *stream = layer->schedule->streams;
             stream < layer->schedule->streams + NK_TILE_OPERANDS; stream++)
            if (is_constant(stream))
                stream->offset = t->weight_bytes, t->weight_bytes += bytes_of(stream);
}

typedef struct Source {
    NkCall call;
    const NkTileSchedule *schedule;
    int operand;
    ptrdiff_t stride[NK_TILE_AXES]; /* in bytes */
} Source;

static void put(const Source *from, char *to, const ptrdiff_t *at) {
    const NkElement element = (NkElement)from->schedule->streams[from->operand].element,
                    given = nk_element(&from->call, from->operand);
    const char *place = from->call.data[from->operand] + at[0] * from->stride[0] +
                        at[1] * from->stride[1] + at[2] * from->stride[2] + at[3] * from->stride[3];
    if (from->schedule->layer.of_bytes && from->schedule->layer.kind <= NK_TILE_DEPTHWISE &&
        from->operand == NK_TILE_COLUMNS)
        *(int32_t *)to = nk_byte_column(&from->call, (int)at[2], at[3]);
    else if (!nk_is_real(element))
        *to = *place;
    else if (element == NK_F16)
        *(uint16_t *)to = nk_to_finite_f16(
            given == NK_F32 ? *(const float *)place : (float)nk_number_at(given, place, 0).real);
    else
        *(float *)to =
            given == NK_F32 ? *(const float *)place : (float)nk_number_at(given, place, 0).real;
}

/* Returns the end of what it wrote. */
static char *pack_box(const Source *from, char *to, NkSpan depth, NkSpan channels) {
    const NkTileStream *stream = &from->schedule->streams[from->operand];
    const int size = nk_element_bytes(stream->element);
    ptrdiff_t at[NK_TILE_AXES];
    for (at[0] = 0; at[0] < stream->size[0]; at[0]++)
        for (at[1] = 0; at[1] < stream->size[1]; at[1]++)
            for (at[2] = depth.begin; at[2] < depth.end; at[2]++)
                for (at[3] = channels.begin; at[3] < channels.end; at[3]++, to += size)
                    put(from, to, at);
    return to;
}

static void pack(const NkTiler *t, const NkTiledLayer *layer, int operand, char *to) {
    const NkTileSchedule *s = layer->schedule;
    const NkTileStream *stream = &s->streams[operand];
    Source from = {nk_call_of(t, layer->layer), s, operand, {0}};
    for (int back = 0; back < nk_rank(&from.call, operand); back++)
        from.stride[NK_CHANNELS - back] = nk_inner(&from.call, operand, back).stride *
                                          nk_element_bytes(nk_element(&from.call, operand));
    const bool by_tiles = stream->home == NK_HOME_TILES;
    const ptrdiff_t group = stream->size[3] / (by_tiles ? s->groups : 1);
    const ptrdiff_t width = by_tiles ? s->tiling.tile[NK_LOOP_CHANNELS] : group,
                    height = by_tiles ? s->tiling.tile[NK_LOOP_DEPTH] : stream->size[2];
    for (ptrdiff_t c = 0, end; c < stream->size[3]; c = end) {
        end = nk_min(c + width, (c / group + 1) * group);
        for (ptrdiff_t k = 0; k < stream->size[2]; k += height)
            to = pack_box(&from, to, (NkSpan){k, nk_min(k + height, stream->size[2])},
                          (NkSpan){c, end});
    }
}

void nk_produce_tiled_weights(const NkTiler *t, NkWeightSink sink, void *destination) {
    NkContext *scratch = nk_subcontext(t->context);
    for (const NkTiledLayer *layer = t->tiled; layer < t->tiled + t->tiled_count; layer++)
        for (int i = 0; i < NK_TILE_OPERANDS; i++) {
            if (!is_constant(&layer->schedule->streams[i])) continue;
            const size_t bytes = (size_t)bytes_of(&layer->schedule->streams[i]);
            char *packed = nk_allocate(scratch, bytes, 1);
            pack(t, layer, i, packed), sink(destination, packed, bytes), nk_empty(scratch);
        }
}
