/* Chooses a kernel and its plan for a layer, from a description of the target alone. */
#ifndef NK_KERNELS_SELECT_H
#define NK_KERNELS_SELECT_H

#include "kernels/target.h"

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

/* Calls `select` for the operator's own choices, then settles the epilogue and the packing. */
void nk_select(NkSelection *selection, NkSelect select);

void nk_select_copy(NkSelection *s);
void nk_select_cast(NkSelection *s);
void nk_select_iota(NkSelection *s);
void nk_select_map(NkSelection *s);
void nk_select_matmul(NkSelection *s);
void nk_select_block_matmul(NkSelection *s);
void nk_select_conv(NkSelection *s);
void nk_select_pool(NkSelection *s);
void nk_select_resize(NkSelection *s);
void nk_select_reduce(NkSelection *s);
void nk_select_accumulate(NkSelection *s);
void nk_select_sort(NkSelection *s);
void nk_select_suppress(NkSelection *s);
void nk_select_softmax(NkSelection *s);
void nk_select_normalize(NkSelection *s);
void nk_select_recurrent(NkSelection *s);
void nk_select_attention(NkSelection *s);
void nk_select_gather(NkSelection *s);
void nk_select_scatter(NkSelection *s);

void nk_select_byte_conv(NkSelection *s);
void nk_select_byte_pool(NkSelection *s);
void nk_select_byte_total(NkSelection *s);
void nk_select_byte_map(NkSelection *s);
void nk_select_byte_lookup(NkSelection *s);
void nk_select_byte_round(NkSelection *s);
void nk_select_byte_softmax(NkSelection *s);

void nk_select_sliding(NkSelection *s, ptrdiff_t multiplier);

/* select_weights.c. `run` weights of each column multiply adjacent inputs, `depth` in all. */
static inline bool nk_suits_pairs(int64_t rows, int64_t run) {
    return rows >= 4 && run >= NK_PANEL && run % 2 == 0;
}
bool nk_multiplies_pairs(const NkSelection *s, ptrdiff_t rows, ptrdiff_t run);
void nk_select_weights(NkSelection *s, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t run);
/* For weights that pass through a transform. */
void nk_select_transformed_weights(NkSelection *s);

/* pack_bytes.c */
int32_t nk_byte_column(const NkCall *call, int row, ptrdiff_t output);
/* How many int8 it takes to add up to each weight less its zero. */
int nk_weight_parts(const NkCall *call);
/* The most, in size, that levels times weights can add up to. */
int64_t nk_largest_raw_sum(const NkCall *call);
void nk_pack_bytes(const NkCall *call, void *to, size_t bytes);

/* select_bytes.c */
bool nk_has_byte_zeros(const NkCall *call);
bool nk_is_byte_depthwise(const NkCall *call);
bool nk_has_padding(const NkSelection *s);

/* select_micro.c, pack_micro.c. Without `constant_weights`, a convolution is not packed, and its
 * operands must lie as micro_shape.h says. */
void nk_select_micro_conv(NkSelection *s);
void nk_select_micro_pool(NkSelection *s);
void nk_select_micro_map(NkSelection *s);
void nk_select_micro_copy(NkSelection *s);
bool nk_suits_micro_pairs(const NkCall *call);
void nk_pack_micro(const NkCall *call, NkCore core, void *memory, size_t bytes);
static inline int nk_filter_width(NkCore core) { return core == NK_CORE_HELIUM ? 8 : 4; }

const char *nk_kernel_name(int kernel);

#endif
