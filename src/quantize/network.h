/* A graph as schemes see it, and what a scheme does to it. A *layer* is a convolution or a matmul
 * with constant weights. */
#ifndef NK_QUANTIZE_NETWORK_H
#define NK_QUANTIZE_NETWORK_H

#include "passes/passes.h"
#include "quantize/scheme.h"

/* The tensor under any views and reshapes. */
static inline NkNode *nk_root(NkNode *x) {
    while (nk_is_alias(x)) x = x->inputs[0];
    return x;
}

static inline bool nk_is_product(const NkNode *x) {
    return x->op == NK_OP_conv || x->op == NK_OP_conv_transpose || x->op == NK_OP_matmul;
}

/* names.c */
/* Runs nk_simplify, and gives each computed tensor a name of its own: the source model's for it. */
void nk_simplify_and_name(NkGraph *g, const nnkiln_options *options);
/* Maps names to the nodes that are neither constants nor aliases. */
NkTable nk_nodes_by_name(NkContext *context, const NkGraph *g);
void *nk_find_name(const NkTable *table, const char *name);

/* layers.c */
/* A dense matrix with a column for each output. A row is a tap, then an input channel. */
typedef struct NkWeights {
    float *values;
    int64_t rows, columns;
    int64_t channels, groups; /* each group of columns reads its own `channels` inputs */
} NkWeights;

/* Simplifies an imported graph, and gives each layer dense weights and a bias of its own, which
 * may be changed in place. Returns a checksum of the layers. */
uint64_t nk_prepare_layers(NkGraph *g, const nnkiln_options *options);
/* For each node, whether it is a float32 tensor of known size that every run computes. */
const bool *nk_observable_nodes(const NkGraph *g);
NkNodes nk_layers(const NkGraph *g);
const char *nk_layer_kind(const NkNode *layer);
NkWeights nk_weights(const NkNode *layer);
/* Without the batch axes of a matmul. */
NkShape nk_weight_shape(const NkNode *layer);

static inline int64_t nk_input_channel(NkWeights w, int64_t row, int64_t column) {
    return column / (w.columns / w.groups) * w.channels + row % w.channels;
}

/* weights.c */
typedef struct NkGrid {
    NkWeights weights;
    float *scales;
    int64_t block,
        blocks; /* `blocks` rows of scales for each tap; a block of zero has one in all */
    int low, high;
} NkGrid;

NkGrid nk_weight_grid(NkContext *context, NkWeights weights, NkWeightFormat format);
const float *nk_row_scales(const NkGrid *grid, int64_t row);
int8_t nk_nearest_level(const NkGrid *grid, float steps);
/* With no roundings, the nearest levels. */
int8_t *nk_decode_levels(NkContext *context, const NkGrid *grid, NkBytes roundings);
NkBytes nk_encode_levels(NkContext *context, const NkGrid *grid, const int8_t *levels);
uint64_t nk_tuning_checksum(NkWeights weights, NkWeightFormat format);

/* placement.c */
typedef struct NkPlacement {
    bool *is_integer; /* for each node: it reads quantised tensors */
    bool *is_fused;   /* its one user takes its result unquantised */
    NkNodes tensors;  /* those that are quantised */
} NkPlacement;

/* `kept` says for each node whether it is a layer that stays in float, or is NULL for none. */
NkPlacement nk_place_quantization(const NkGraph *g, const bool *kept);
/* The one varying input of an elementwise function, or NULL. */
NkNode *nk_unary_input(const NkNode *node);

/* channel_groups.c */
/* Tensors whose channels can be scaled together without changing the model's outputs. */
typedef struct NkChannelGroup {
    const char *name;
    int64_t channels;
    NkNodes sources, sinks; /* the layers that write and read them */
    NkNode *scaled;         /* with no sources: the sinks' input, which needs a multiplication */
    NkNodes tensors;        /* with the channels last */
} NkChannelGroup;
typedef NK_LIST(NkChannelGroup) NkChannelGroups;

NkChannelGroups nk_channel_groups(const NkGraph *g);

/* equalize.c */
void nk_equalize(NkGraph *g, const NkScheme *scheme);

/* apply.c */
/* Inserts quantisation into an equalised graph. With `only`, just that of one layer: its weights,
 * its input and its output. Says in `notes`, unless NULL, what it had to leave out. */
void nk_insert_quantization(NkGraph *g, const NkScheme *scheme, const char *only, NkText *notes);
/* All of the above, to an imported graph. Its source tensors become the layers' results, and the
 * options' outputs are chosen among those. */
void nk_apply_scheme(NkGraph *g, const NkScheme *scheme, const nnkiln_options *options,
                     NkText *notes);

/* real = scale * (level - zero), for levels from `low` to `high`. */
typedef struct NkLevels {
    float scale;
    int zero, low, high;
} NkLevels;

NkLevels nk_activation_levels(NkElement type, double low, double high);

#endif
