/* The rewrites, one to a file, and the pipeline that orders them. */
#ifndef NK_PASSES_PASSES_H
#define NK_PASSES_PASSES_H

#include "graph/builder.h"
#include "nnkiln/compiler.h"

void nk_run_passes(NkGraph *g, const nnkiln_options *options);
/* The rewrites before fusion. A quantisation scheme refers to the layers that they leave. */
void nk_simplify(NkGraph *g, const nnkiln_options *options);

void nk_keep_quantized_weights(NkGraph *g);
void nk_expand_quantization(NkGraph *g);
void nk_expand_integers(NkGraph *g);
/* One such layer by its definition, or NULL for any other node. */
NkNode *nk_expand_integer(NkGraph *g, NkNode *node);
/* Quantises constants to bytes, and dequantises int32 biases. */
void nk_fold_quantization(NkGraph *g);
void nk_use_byte_kernels(NkGraph *g);
void nk_recognize_byte_products(NkGraph *g);
void nk_absorb_quantize(NkGraph *g);
void nk_join_tables(NkGraph *g);
void nk_linearize_sums(NkGraph *g);
void nk_fuse_bytes(NkGraph *g);
void nk_fold_pixels(NkGraph *g);
void nk_drop_identity_tables(NkGraph *g);
void nk_prefer_unsigned(NkGraph *g);
void nk_recognize_normalization(NkGraph *g);
void nk_sink_views(NkGraph *g);
void nk_recognize_activations(NkGraph *g);
void nk_recognize_lookups(NkGraph *g);
void nk_fold_padding(NkGraph *g);
void nk_fold_affine(NkGraph *g);
void nk_recognize_attention(NkGraph *g);
void nk_recognize_means(NkGraph *g);
void nk_join_phases(NkGraph *g);
void nk_gate_weights(NkGraph *g);
void nk_crop_filters(NkGraph *g);
void nk_split_dilation(NkGraph *g);
void nk_mix_before_resizing(NkGraph *g);
void nk_fold_symmetry(NkGraph *g);
void nk_widen_pixels(NkGraph *g);
void nk_use_planes(NkGraph *g);
void nk_fuse_comparisons(NkGraph *g);
void nk_fuse_elementwise(NkGraph *g);
void nk_narrow_weights(NkGraph *g, NkElement half);
void nk_narrow_exactly(NkGraph *g);

static inline bool nk_is_map(const NkNode *node, NkFunction function) {
    return node->op == NK_OP_map && node->function == function;
}

static inline bool nk_is_pointwise(const NkNode *node) {
    static const NkWindow point = {{1, 1}, {1, 1}, {1, 1}, .groups = 1};
    return node->op == NK_OP_conv && !memcmp(&node->attributes.window, &point, sizeof point);
}

#endif
