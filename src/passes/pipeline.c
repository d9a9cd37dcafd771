#include "passes/passes.h"

static void run(NkGraph *g, const nnkiln_options *options, void (*pass)(NkGraph *),
                const char *name) {
    pass(g);
    if (options->verify) nk_check_graph(g, name);
}

#define RUN(pass) run(g, options, pass, #pass)

void nk_simplify(NkGraph *g, const nnkiln_options *options) {
    RUN(nk_recognize_normalization);
    RUN(nk_sink_views);
    RUN(nk_recognize_activations);
    RUN(nk_recognize_lookups);
    RUN(nk_fold_padding);
    RUN(nk_fold_affine);
}

/* Other devices read any strides, and are slower with weights that change. */
static bool is_for_cpu(const NkGraph *g) {
    return !nk_is_tiled(g) && (!g->target || !g->target->opencl);
}

/* Rewrites that fill wide vectors only cost a microcontroller, and they add weights or code. */
static bool fills_vectors(const NkGraph *g) {
    return !g->target || (is_for_cpu(g) && !g->target->core && !g->target->for_size);
}

static bool has_quantization(const NkGraph *g) {
    for (int i = 0; i < g->nodes.count; i++)
        if (g->nodes.items[i]->quantization) return true;
    return false;
}

static bool has_byte_layers(const NkGraph *g) {
    for (int i = 0; i < g->nodes.count; i++)
        if (nk_works_on_levels(g->nodes.items[i]->op)) return true;
    return false;
}

/* Byte kernels round a little differently from floats, and later layers magnify that. So even an
 * unoptimised graph gets them, and can serve as a reference. */
static void resolve_quantization(NkGraph *g, const nnkiln_options *options) {
    RUN(nk_fold_quantization);
    RUN(nk_recognize_byte_products);
    RUN(nk_sink_views);
    RUN(nk_absorb_quantize);
    if (!options->unoptimized && !nk_is_tiled(g)) RUN(nk_keep_quantized_weights);
    RUN(nk_expand_quantization);
}

static void optimize_bytes(NkGraph *g, const nnkiln_options *options) {
    RUN(nk_drop_identity_tables);
    RUN(nk_sink_views);
    RUN(nk_join_tables);
    RUN(nk_fold_padding);
    RUN(nk_prefer_unsigned);
    RUN(nk_linearize_sums);
    if (!options->unfused) RUN(nk_fuse_bytes);
    if (fills_vectors(g)) RUN(nk_fold_pixels);
}

void nk_run_passes(NkGraph *g, const nnkiln_options *options) {
    RUN(nk_tidy);
    if (!options->unoptimized) RUN(nk_use_byte_kernels);
    RUN(nk_expand_integers);
    if (has_quantization(g)) resolve_quantization(g, options);
    if (!options->unoptimized) {
        if (has_byte_layers(g)) optimize_bytes(g, options);
        nk_simplify(g, options);
        if (!nk_is_tiled(g)) RUN(nk_recognize_attention);
        RUN(nk_recognize_means);
        RUN(nk_join_phases);
        RUN(nk_crop_filters);
        if (fills_vectors(g)) RUN(nk_split_dilation);
        RUN(nk_mix_before_resizing);
        RUN(nk_fold_symmetry);
        if (is_for_cpu(g)) RUN(nk_gate_weights);
        RUN(nk_fold_affine);
        if (fills_vectors(g)) RUN(nk_widen_pixels);
        if (is_for_cpu(g)) RUN(nk_use_planes);
        RUN(nk_sink_views);
        RUN(nk_fuse_comparisons);
        if (!options->unfused) RUN(nk_fuse_elementwise);
    }
    if (options->precision >= NNKILN_PRECISION_BF16)
        nk_narrow_weights(g, options->precision == NNKILN_PRECISION_F16 ? NK_F16 : NK_BF16);
    else if (!options->unoptimized && !nk_is_tiled(g))
        RUN(nk_narrow_exactly);
}
