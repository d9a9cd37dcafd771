/* Times the rows of a stream, and sizes its rings. Row r of its first input counts as made at tick
 * r, and each layer computes a row as soon as its inputs have been made. */
#include "lower/streams.h"

#include "kernels/band.h"

static int64_t height_of(const NkValue *image) {
    return image->layout.shape.dims[NK_HEIGHT].constant;
}

int64_t nk_row_bytes(const NkValue *image) {
    const NkDim *dims = image->layout.shape.dims;
    return dims[NK_WIDTH].constant * dims[NK_CHANNELS].constant * nk_element_bytes(image->element);
}

static bool is_image(const NkDraft *draft, int operand) {
    return operand < 2 || operand >= nk_first_extra(&draft->instruction);
}

static bool same_image(const NkValue *a, const NkValue *b) {
    for (int i = 0; i < 4; i++)
        if (!nk_dim_equal(a->layout.shape.dims[i], b->layout.shape.dims[i])) return false;
    return a->element == b->element && nk_dim_equal(a->layout.offset, b->layout.offset) &&
           nk_same_strides(&a->layout, &b->layout);
}

static bool may_stream(const NkDraft *draft) {
    const NkWindow *window = &draft->instruction.attributes.window;
    if (!nk_may_link(draft) || window->padding || window->before[0] < 0) return false;
    for (int i = 0; i < draft->instruction.operand_count; i++) {
        const NkShape *shape = &draft->operands[i].layout.shape;
        if (is_image(draft, i) &&
            (!nk_is_static(shape) || !nk_dim_is(shape->dims[NK_BATCH_AXIS], 1) ||
             nk_dim_is(nk_elements(shape), 0)))
            return false;
    }
    return true;
}

static bool pools_everything(const NkDraft *draft) {
    const NkWindow *window = &draft->instruction.attributes.window;
    bool whole = draft->instruction.op == NK_OP_byte_pool;
    for (int axis = 0; whole && axis < 2; axis++)
        whole =
            !window->before[axis] && window->dilation[axis] == 1 &&
            nk_dim_is(draft->operands[1].layout.shape.dims[NK_HEIGHT + axis], window->size[axis]) &&
            nk_dim_is(draft->operands[0].layout.shape.dims[NK_HEIGHT + axis], 1);
    return whole;
}

/* Row y of a layer needs the rows of an operand from y * stride - before, and `reach` of them. */
typedef struct Need {
    int64_t stride, before, reach;
} Need;

static Need need_of(const NkDraft *draft, const NkStreamed *layer, int operand) {
    const NkWindow *window = &draft->instruction.attributes.window;
    if (operand > 1 || layer->totals) return (Need){1, 0, 1};
    return (Need){window->stride[0], window->before[0], nk_reach(window, 0)};
}

enum { SOURCE = -1, OUTSIDE = -2, CONFLICT = -3 };

/* The layer that makes what another reads, or else one of the above. */
static int maker_of(const NkDraft *drafts, int count, int reader, const NkValue *value) {
    int maker =
        value->buffer == drafts->operands[1].buffer && same_image(value, &drafts->operands[1])
            ? SOURCE
            : OUTSIDE;
    for (int i = 0; i < count; i++) {
        if (drafts[i].operands->buffer != value->buffer) continue;
        if (i >= reader || maker != OUTSIDE || !same_image(value, drafts[i].operands))
            return CONFLICT;
        maker = i;
    }
    return maker;
}

static bool time_layer(const NkDraft *drafts, NkStream *s, int index) {
    static const NkStreamed source = {.period = 1};
    const NkDraft *draft = &drafts[index];
    NkStreamed *layer = &s->layers[index];
    *layer = (NkStreamed){.totals = index && index == s->count - 1 && pools_everything(draft)};
    layer->rows = height_of(&draft->operands[layer->totals]);
    for (int i = 1; i < draft->instruction.operand_count; i++) {
        const int maker =
            is_image(draft, i) ? maker_of(drafts, s->count, index, &draft->operands[i]) : OUTSIDE;
        if (maker == CONFLICT || (maker == OUTSIDE && i == 1)) return false;
        if (maker == OUTSIDE || (maker == SOURCE && i > 1)) continue;
        const NkStreamed *from = maker == SOURCE ? &source : &s->layers[maker];
        const Need need = need_of(draft, layer, i);
        if (i > 1 && layer->period != from->period) return false;
        layer->period = from->period * need.stride;
        layer->start =
            nk_size_max(layer->start,
                        from->start + nk_size_max(need.reach - 1 - need.before, 0) * from->period);
    }
    return layer->start <= NK_MAX_TICKS && nk_size_mul(layer->period, layer->rows) <= NK_MAX_TICKS;
}

static bool is_plain_tensor(const NkValue *value) {
    const NkBuffer *buffer = value->buffer;
    return buffer->space == NK_IN_ARENA && !buffer->is_state && !buffer->is_variable &&
           nk_is_whole_tensor(value, &value->layout.shape) &&
           nk_dim_is(buffer->bytes, height_of(value) * nk_row_bytes(value));
}

/* It must reach from the oldest row that any reader needs to the newest that has been made. */
static void size_ring(const NkDraft *drafts, NkStream *s, int index) {
    const NkValue *out = drafts[index].operands;
    NkStreamed *layer = &s->layers[index];
    if (!is_plain_tensor(out) || out->buffer->born != s->first + index ||
        out->buffer->died >= s->first + s->count)
        return;
    bool at_once = true;
    for (int reader = index + 1; reader < s->count; reader++)
        for (int i = 1; i < drafts[reader].instruction.operand_count; i++) {
            if (drafts[reader].operands[i].buffer != out->buffer) continue;
            const int64_t wait = s->layers[reader].start - layer->start;
            layer->ring = nk_size_max(
                layer->ring,
                wait / layer->period + need_of(&drafts[reader], &s->layers[reader], i).before + 1);
            at_once &= !wait;
        }
    if (layer->ring >= layer->rows) layer->ring = 0;
    layer->is_transient = at_once && layer->ring == 1;
}

/* The first row of the source that is still needed when the last layer runs at a tick. */
static int64_t oldest_needed(const NkDraft *drafts, const NkStream *s, int64_t tick) {
    int64_t oldest = NK_MAX_TICKS;
    for (int reader = 0; reader < s->count; reader++) {
        const NkStreamed *layer = &s->layers[reader];
        const int64_t next = tick < layer->start
                                 ? 0
                                 : (tick - layer->start) / layer->period + (reader < s->count - 1);
        for (int i = 1; i < drafts[reader].instruction.operand_count && next < layer->rows; i++) {
            if (drafts[reader].operands[i].buffer != drafts->operands[1].buffer) continue;
            const Need need = need_of(&drafts[reader], layer, i);
            oldest = nk_size_min(oldest, nk_size_max(next * need.stride - need.before, 0));
        }
    }
    return oldest;
}

static int64_t lead_of(const NkDraft *drafts, const NkStream *s) {
    const NkValue *source = &drafts->operands[1], *out = drafts[s->count - 1].operands;
    const NkStreamed *last = &s->layers[s->count - 1];
    if (!is_plain_tensor(source) || !is_plain_tensor(out) || last->totals ||
        source->buffer->died >= s->first + s->count || out->buffer->born != s->first + s->count - 1)
        return -1;
    for (const NkDraft *draft = drafts; draft < drafts + s->count; draft++)
        for (int i = 1; i < draft->instruction.operand_count; i++)
            if (draft->operands[i].buffer == source->buffer &&
                (!is_image(draft, i) || !same_image(&draft->operands[i], source)))
                return -1;
    int64_t lead = 0;
    for (int64_t y = 0; y < last->rows; y++)
        lead = nk_size_max(lead, (y + 1) * nk_row_bytes(out) -
                                     oldest_needed(drafts, s, last->start + y * last->period) *
                                         nk_row_bytes(source));
    return lead < out->buffer->bytes.constant ? lead : -1;
}

bool nk_describe_stream(const NkLowering *l, int first, int count, NkStream *s) {
    const NkDraft *drafts = l->drafts.items + first;
    s->first = first, s->count = count;
    for (int i = 0; i < count; i++)
        if (!may_stream(&drafts[i])) return false;
    for (int i = 0; i < count; i++)
        if (!time_layer(drafts, s, i)) return false;
    for (int i = 0; i < count; i++) size_ring(drafts, s, i);
    s->lead = lead_of(drafts, s);
    return true;
}

static void keep_totals(NkLowering *l, NkDraft *draft) {
    const NkLayout row = nk_dense_layout(&NK_SHAPE(draft->operands->layout.shape.dims[NK_CHANNELS]),
                                         nk_row_major(1));
    const NkValue operands[] = {draft->operands[0], draft->operands[1],
                                nk_new_value(l, NK_I32, &row)};
    draft->operands = nk_duplicate(l->context, operands, sizeof operands);
    draft->instruction.op = NK_OP_byte_total, draft->instruction.operand_count = NK_COUNT(operands);
}

void nk_form_stream(NkLowering *l, const NkStream *s) {
    NkDraft *drafts = l->drafts.items + s->first;
    for (int i = 0; i < s->count; i++) {
        const NkStreamed *layer = &s->layers[i];
        NkBuffer *out = drafts[i].operands->buffer;
        drafts[i].instruction.chained = i < s->count - 1;
        drafts[i].instruction.start = (int)layer->start,
        drafts[i].instruction.period = (int)layer->period;
        if (layer->totals) keep_totals(l, &drafts[i]);
        if (!layer->ring) continue;
        out->ring = (int)layer->ring, out->is_transient = layer->is_transient;
        out->bytes = nk_dim(layer->ring * nk_row_bytes(drafts[i].operands));
    }
    if (s->lead < 0) return;
    NkBuffer *out = drafts[s->count - 1].operands->buffer;
    out->follows = drafts->operands[1].buffer, out->lead = s->lead;
}
