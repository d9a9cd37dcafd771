/* Cuts the drafts into streams and single layers, by dynamic programming over what each costs. */
#include "lower/streams.h"

/* Longer streams save little, and the search is cubic in this. */
enum { LONGEST = 24 };
/* What it costs to start a kernel on a row. Wide vectors also lose by the short blocks. */
enum { MICRO_ROW_CYCLES = 330, ROW_CYCLES = 1500 };

typedef struct Option {
    int length; /* 0 for one draft as it is */
    int64_t peak;
    double cycles;
} Option;

typedef NK_LIST(Option) Options;

struct NkStreamMenu {
    NkContext *context;
    Options *options; /* by first draft */
    int count;
};

/* The bytes of the buffers that are first used before each draft, and last used before it. */
typedef struct Totals {
    int64_t *begun, *ended;
} Totals;

static Totals total_buffers(const NkLowering *l) {
    const int count = l->drafts.count;
    Totals t = {NK_NEW(l->context, int64_t, count + 2), NK_NEW(l->context, int64_t, count + 2)};
    t.begun[0] = l->program->state_bytes;
    for (int i = 0; i < l->buffers.count; i++) {
        const NkBuffer *buffer = l->buffers.items[i];
        if (!nk_needs_place(buffer) || buffer->is_scratch) continue;
        t.begun[buffer->first + 1] += nk_dim_range(buffer->bytes).high;
        t.ended[buffer->last + 1] += nk_dim_range(buffer->bytes).high;
    }
    for (int i = 1; i <= count; i++) t.begun[i] += t.begun[i - 1], t.ended[i] += t.ended[i - 1];
    return t;
}

/* `whole` is the bytes of every tensor that the stream's time touches. */
static Option price_stream(const NkLowering *l, const NkStream *s, int64_t whole,
                           const int64_t *scratch) {
    const NkDraft *drafts = l->drafts.items + s->first;
    const int row_cycles = l->graph->target->core ? MICRO_ROW_CYCLES : ROW_CYCLES;
    Option option = {s->count, whole, 0};
    int64_t passing = 0;
    for (int i = 0; i < s->count; i++) {
        const NkStreamed *layer = &s->layers[i];
        const int64_t row = nk_row_bytes(drafts[i].operands);
        option.cycles += (double)layer->rows * row_cycles;
        if (layer->ring)
            option.peak -= (layer->rows - (layer->is_transient ? 0 : layer->ring)) * row;
        if (layer->totals) option.peak += row * (int64_t)sizeof(int32_t);
        int64_t now = scratch[s->first + i] + (layer->is_transient ? row : 0);
        if (i && layer[-1].is_transient) now += nk_row_bytes(drafts[i - 1].operands);
        passing = nk_size_max(passing, now);
    }
    if (s->lead >= 0)
        option.peak -= nk_size_min(drafts[s->count - 1].operands->buffer->bytes.constant - s->lead,
                                   drafts->operands[1].buffer->bytes.constant);
    option.peak += passing;
    return option;
}

const NkStreamMenu *nk_list_streams(const NkLowering *l, const int64_t *scratch) {
    const int count = l->drafts.count;
    const Totals t = total_buffers(l);
    NkStreamMenu *menu = NK_NEW(l->context, NkStreamMenu, 1);
    NkStream stream;
    *menu = (NkStreamMenu){l->context, NK_NEW(l->context, Options, count), count};
    for (int first = 0; first < count; first++) {
        NK_PUSH(l->context, menu->options[first],
                (Option){0, t.begun[first + 1] - t.ended[first] + scratch[first], 0});
        for (int length = 1;
             length <= LONGEST && first + length <= count && !l->graph->label_count &&
             nk_describe_stream(l, first, length, &stream);
             length++)
            NK_PUSH(l->context, menu->options[first],
                    price_stream(l, &stream, t.begun[first + length] - t.ended[first], scratch));
    }
    return menu;
}

NkStreamChoice nk_choose_streams(const NkStreamMenu *menu, int64_t limit) {
    Option *best = NK_NEW(menu->context, Option, menu->count + 1); // for the drafts from each on
    int *lengths = NK_NEW(menu->context, int, menu->count);
    best[menu->count].peak = limit > 0;
    for (int first = menu->count - 1; first >= 0; first--) {
        best[first].cycles = INFINITY;
        for (int i = 0; i < menu->options[first].count; i++) {
            Option option = menu->options[first].items[i];
            const Option *rest = &best[first + (option.length ? option.length : 1)];
            option.cycles += rest->cycles, option.peak = nk_size_max(option.peak, rest->peak);
            if (option.peak > limit || !rest->peak) continue;
            // Of equals the longest, since outputs that overlap inputs creep along the arena.
            if (option.cycles < best[first].cycles ||
                (option.cycles == best[first].cycles && option.peak <= best[first].peak))
                best[first] = option;
        }
    }
    for (int first = 0; first < menu->count && best->peak;
         first += lengths[first] ? lengths[first] : 1)
        lengths[first] = best[first].length;
    return (NkStreamChoice){lengths, best->peak, best->cycles};
}
