/* Chooses a kernel and its plan for a layer, from a description of the target alone. */
#ifndef NK_KERNELS_SELECT_H
#define NK_KERNELS_SELECT_H

#include "base/freestanding.h"
#include "kernels/byte_shape.h"
#include "kernels/target.h"

/* A device VM with no floating point leaves out the files that define these. */
#if NK_REALS
#define NK_FOR_REALS NK_INTERNAL
#else
#define NK_FOR_REALS
#endif

typedef struct NkSelection {
    const NkCall *call; /* at typical sizes; only constant weights have data */
    const NkTarget *target;
    bool dynamic;          /* sizes may differ from these */
    bool constant_weights; /* so that they can be packed once */
    bool channels_last;    /* the input's channels are adjacent, whatever the sizes */
    bool dynamic_line;     /* the length that it reduces may differ */
    bool constant_zero;    /* of a byte convolution's input */
    bool ring_input;       /* the input's rows may wrap around */
    bool by_rows;          /* it computes one row at a time */
    NkPlan plan;
    ptrdiff_t packed_floats; /* before any are narrowed */
} NkSelection;

typedef void (*NkSelect)(NkSelection *selection);

/* Costs are floats, which a device has no use for and must not compute. */
#define NK_SET_COST(s, value) ((void)(NK_DEVICE ? 0 : ((s)->plan.cost = (float)(value))))

/* Calls `select` for the operator's own choices, then settles the epilogue and the packing. */
NK_INTERNAL void nk_select(NkSelection *selection, NkSelect select);

NK_INTERNAL void nk_select_copy(NkSelection *s);
NK_INTERNAL void nk_select_cast(NkSelection *s);
NK_INTERNAL void nk_select_iota(NkSelection *s);
NK_INTERNAL void nk_select_map(NkSelection *s);
NK_INTERNAL void nk_select_matmul(NkSelection *s);
void nk_select_block_matmul(NkSelection *s);
NK_FOR_REALS void nk_select_conv(NkSelection *s);
NK_INTERNAL void nk_select_pool(NkSelection *s);
NK_INTERNAL void nk_select_resize(NkSelection *s);
NK_INTERNAL void nk_select_reduce(NkSelection *s);
NK_INTERNAL void nk_select_accumulate(NkSelection *s);
NK_INTERNAL void nk_select_sort(NkSelection *s);
NK_INTERNAL void nk_select_suppress(NkSelection *s);
NK_INTERNAL void nk_select_softmax(NkSelection *s);
NK_INTERNAL void nk_select_normalize(NkSelection *s);
NK_INTERNAL void nk_select_recurrent(NkSelection *s);
NK_INTERNAL void nk_select_attention(NkSelection *s);
NK_INTERNAL void nk_select_gather(NkSelection *s);
NK_INTERNAL void nk_select_scatter(NkSelection *s);

NK_INTERNAL void nk_select_byte_conv(NkSelection *s);
NK_INTERNAL void nk_select_byte_pool(NkSelection *s);
NK_INTERNAL void nk_select_byte_total(NkSelection *s);
NK_INTERNAL void nk_select_byte_map(NkSelection *s);
NK_INTERNAL void nk_select_byte_lookup(NkSelection *s);
NK_INTERNAL void nk_select_byte_round(NkSelection *s);
NK_INTERNAL void nk_select_byte_softmax(NkSelection *s);

NK_INTERNAL void nk_select_sliding(NkSelection *s, ptrdiff_t multiplier);

/* select_weights.c. `run` weights of each column multiply adjacent inputs, `depth` in all. */
static inline bool nk_suits_pairs(int64_t rows, int64_t run) {
    return rows >= 4 && run >= NK_PANEL && run % 2 == 0;
}
NK_FOR_REALS bool nk_multiplies_pairs(const NkSelection *s, ptrdiff_t rows, ptrdiff_t run);
NK_FOR_REALS void nk_select_weights(NkSelection *s, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t run);
/* For weights that pass through a transform. */
NK_FOR_REALS void nk_select_transformed_weights(NkSelection *s);

/* A module may hold any bits, so each is brought into the range that the kernels take. */
static inline int32_t nk_byte_column(const NkCall *call, int row, ptrdiff_t output) {
    const NkAxis *axes = call->axes[NK_BYTE_COLUMNS];
    int32_t value =
        ((const int32_t *)
             call->data[NK_BYTE_COLUMNS])[row * axes[0].stride + output * axes[1].stride];
    if (row == NK_ROW_SHIFT && !nk_byte_column(call, NK_ROW_MULTIPLIER, output))
        return -1; // as good as any
    if (row == NK_ROW_SHIFT) return (int32_t)nk_min(nk_max(value, -31), 30);
    return row == NK_ROW_WEIGHT_ZERO ? (int8_t)value : value;
}

static inline bool nk_has_byte_zeros(const NkCall *call) {
    for (ptrdiff_t i = 0; i < call->axes[2][3].size; i++)
        if (nk_byte_column(call, NK_ROW_WEIGHT_ZERO, i)) return true;
    return false;
}

static inline bool nk_is_byte_depthwise(const NkCall *call) {
    const NkAxis *filter = call->axes[2];
    return filter[2].size == 1 && filter[3].size == call->layer->attributes.window.groups &&
           filter[3].size > 1;
}

static inline bool nk_is_padded(const NkWindow *w) {
    return w->padding || w->before[0] || w->before[1] || w->after[0] > 0 || w->after[1] > 0;
}

static inline bool nk_has_padding(const NkSelection *s) {
    return nk_is_padded(&s->call->layer->attributes.window);
}

/* select_bytes.c */
void nk_select_vector_bytes(NkSelection *s);

/* pack_bytes.c */
/* How many int8 it takes to add up to each weight less its zero. */
int nk_weight_parts(const NkCall *call);
/* The most, in size, that levels times weights can add up to. */
int64_t nk_largest_raw_sum(const NkCall *call);
void nk_pack_bytes(const NkCall *call, void *to, size_t bytes);

/* select_micro.c, pack_micro.c. Without `constant_weights`, a convolution is not packed, and its
 * operands must lie as micro_shape.h says. */
NK_INTERNAL void nk_select_micro_conv(NkSelection *s);
NK_INTERNAL void nk_select_micro_pool(NkSelection *s);
NK_INTERNAL void nk_select_micro_map(NkSelection *s);
NK_INTERNAL void nk_select_micro_copy(NkSelection *s);
bool nk_suits_micro_pairs(const NkCall *call);
void nk_pack_micro(const NkCall *call, NkCore core, void *memory, size_t bytes);
static inline int nk_filter_width(NkCore core) { return core == NK_CORE_HELIUM ? 8 : 4; }

#endif
