/* Lays out the device's weights, in the same way for every device. */
#include "kernels/pack.h"
#include "backends/opencl/draft.h"
#include "kernels/number.h"

/* A matrix is a filter with one tap. */
typedef struct Filter {
    NkCall call;
    NkAxis down, across, depth, columns; /* of a group */
    ptrdiff_t taps, steps, padded;       /* the last counts a group's columns in whole panels */
} Filter;

static Filter filter_of(const NkClPlanner *p, NkClPiece piece) {
    const NkExecutable *x = p->executable;
    Filter f = {.down = {1, 0}, .across = {1, 0}};
    nk_resolve(&f.call, &x->layers[piece.source], x->bases, x->geometry.items);
    if (x->facts[piece.source].instruction->op != NK_OP_matmul)
        f.down = f.call.axes[2][0], f.across = f.call.axes[2][1];
    f.depth = nk_inner(&f.call, 2, 1), f.columns = nk_inner(&f.call, 2, 0);
    f.columns.size /= nk_max(piece.groups, 1);
    f.taps = f.down.size * f.across.size, f.padded = nk_round_up(f.columns.size, NK_PANEL);
    f.steps = nk_round_up(f.depth.size, piece.packing == NK_CL_PANELS ? piece.unit : 1);
    return f;
}

NkElement nk_cl_winograd_element(const NkCall *call) {
    return nk_element(call, 2) == NK_F16 ? NK_F16 : NK_F32;
}

int64_t nk_cl_piece_bytes(const NkClPlanner *p, NkClPiece piece) {
    if (piece.packing == NK_CL_AS_IT_IS)
        return (int64_t)p->executable->program->constants.items[piece.source].size;
    if (piece.packing == NK_CL_FILLED) return piece.bytes;
    const Filter f = filter_of(p, piece);
    const int64_t matrix = nk_size_mul(f.padded, f.steps);
    if (piece.packing == NK_CL_COLUMN_TABLE)
        return nk_size_mul(f.padded, (NK_ROW_TOTAL + 1) * (int64_t)sizeof(int32_t) * piece.groups);
    if (piece.packing == NK_CL_WINOGRAD)
        return nk_size_mul(matrix, (piece.unit + 2) * (piece.unit + 2) *
                                       nk_element_bytes(nk_cl_winograd_element(&f.call)));
    return nk_size_mul(
        matrix, nk_size_mul(f.taps, piece.groups * nk_element_bytes(nk_element(&f.call, 2))));
}

/* In elements. */
static ptrdiff_t place_of(const Filter *f, ptrdiff_t tap, ptrdiff_t column) {
    return tap / f->across.size * f->down.stride + tap % f->across.size * f->across.stride +
           column * f->columns.stride;
}

NK_INLINE void pack_panel(const Filter *f, char *to, const char *from, ptrdiff_t lanes,
                          const int unit, const int size) {
    const ptrdiff_t down = f->depth.stride * size, across = f->columns.stride * size;
    for (ptrdiff_t k = 0; k < f->depth.size; k++)
        for (ptrdiff_t lane = 0; lane < lanes; lane++)
            memcpy(to + ((k / unit * NK_PANEL + lane) * unit + k % unit) * size,
                   from + k * down + lane * across, (size_t)size);
}

static void pack_panels(const Filter *f, NkClPiece piece, char *to) {
    const int size = nk_element_bytes(nk_element(&f->call, 2));
    for (ptrdiff_t group = 0; group < piece.groups; group++)
        for (ptrdiff_t at = 0; at < f->columns.size; at += NK_PANEL)
            for (ptrdiff_t tap = 0; tap < f->taps; tap++, to += f->steps * NK_PANEL * size) {
                const char *from =
                    f->call.data[2] + place_of(f, tap, group * f->columns.size + at) * size;
                const ptrdiff_t lanes = nk_min(f->columns.size - at, NK_PANEL);
                if (size == 4)
                    pack_panel(f, to, from, lanes, 1, 4);
                else if (size == 2)
                    pack_panel(f, to, from, lanes, 1, 2);
                else if (piece.unit == 4)
                    pack_panel(f, to, from, lanes, 4, 1);
                else
                    pack_panel(f, to, from, lanes, 1, 1);
            }
}

/* A total is of the weights less their zero. */
static void pack_columns(const Filter *f, int groups, int32_t *to) {
    const ptrdiff_t row = groups * f->padded;
    for (ptrdiff_t output = 0; output < groups * f->columns.size; output++) {
        int32_t *column = to + output / f->columns.size * f->padded + output % f->columns.size;
        uint32_t total = 0;
        for (int i = 0; i < NK_ROW_TOTAL; i++)
            column[i * row] = nk_byte_column(&f->call, i, output);
        const int zero = column[NK_ROW_WEIGHT_ZERO * row];
        for (ptrdiff_t tap = 0; tap < f->taps; tap++) {
            const int8_t *weights = (const int8_t *)f->call.data[2] + place_of(f, tap, output);
            for (ptrdiff_t k = 0; k < f->depth.size; k++)
                total += (uint32_t)(weights[k * f->depth.stride] - zero);
        }
        column[NK_ROW_TOTAL * row] = (int32_t)total;
    }
}

/* The transform reads and writes float32. */
static void pack_winograd(NkContext *scratch, const NkClPlanner *p, Filter f, NkClPiece piece,
                          void *to) {
    const NkReference *weights = &p->executable->facts[piece.source].instruction->operands[2];
    const NkBytes constant = p->executable->program->constants.items[weights->index];
    const bool narrows = nk_cl_winograd_element(&f.call) == NK_F16;
    const size_t count = (size_t)piece.bytes / (narrows ? 2 : 4);
    float *points = narrows ? NK_NEW(scratch, float, count) : to;
    NkLayer layer = *f.call.layer;
    layer.plan.factor = piece.unit, f.call.layer = &layer;
    if (weights->element != NK_F32) {
        float *wide = NK_NEW(scratch, float, constant.size / 2);
        nk_widen_halves(wide, (const uint16_t *)constant.data, constant.size / 2, weights->element);
        f.call.data[2] = (char *)(wide + weights->offset.value / 2);
    }
    for (ptrdiff_t at = 0; at < f.padded; at += NK_PANEL)
        for (ptrdiff_t k = 0; k < f.depth.size; k++)
            nk_pack_winograd_filter(&f.call, k, at, points + at * f.depth.size + k * NK_PANEL,
                                    f.padded * f.depth.size);
    for (size_t i = 0; narrows && i < count; i++) ((uint16_t *)to)[i] = nk_to_f16(points[i]);
}

static const void *bytes_of(NkContext *scratch, const NkClPlanner *p, NkClPiece piece, void *room) {
    if (piece.packing == NK_CL_AS_IT_IS)
        return p->executable->program->constants.items[piece.source].data;
    memset(room, piece.packing == NK_CL_FILLED ? piece.source : 0, (size_t)piece.bytes);
    if (piece.packing == NK_CL_FILLED) return room;
    const Filter f = filter_of(p, piece);
    if (piece.packing == NK_CL_PANELS) pack_panels(&f, piece, room);
    if (piece.packing == NK_CL_COLUMN_TABLE) pack_columns(&f, piece.groups, room);
    if (piece.packing == NK_CL_WINOGRAD) pack_winograd(scratch, p, f, piece, room);
    return room;
}

void nk_cl_produce_weights(const NkClPlanner *p, NkWeightSink sink, void *destination) {
    static const char zeros[64];
    NkContext *lasting = nk_subcontext(p->context), *scratch = nk_subcontext(p->context);
    int64_t largest = 0, position = 0;
    for (int i = 0; i < p->pieces.count; i++)
        if (p->pieces.items[i].packing != NK_CL_AS_IT_IS)
            largest = nk_size_max(largest, p->pieces.items[i].bytes);
    void *room = nk_allocate(lasting, (size_t)largest, 1);
    for (int i = 0; i < p->pieces.count; i++) {
        const NkClPiece piece = p->pieces.items[i];
        sink(destination, zeros, (size_t)(piece.offset - position));
        sink(destination, bytes_of(scratch, p, piece, room), (size_t)piece.bytes);
        position = piece.offset + piece.bytes;
        nk_empty(scratch);
    }
    nk_empty(lasting);
}
