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

void nk_run_passes(NkGraph *g, const nnkiln_options *options) {
    RUN(nk_tidy);
    RUN(nk_expand_integers);
    if (!options->unoptimized) RUN(nk_keep_quantized_weights);
    RUN(nk_expand_quantization);
    if (!options->unoptimized) {
        nk_simplify(g, options);
        RUN(nk_recognize_attention);
        RUN(nk_crop_filters);
        RUN(nk_split_dilation);
        RUN(nk_mix_before_resizing);
        RUN(nk_fold_symmetry);
        RUN(nk_gate_weights);
        RUN(nk_fold_affine);
        RUN(nk_widen_pixels);
        RUN(nk_use_planes);
        RUN(nk_sink_views);
        RUN(nk_fuse_comparisons);
        RUN(nk_fuse_elementwise);
    }
    if (options->precision >= NNKILN_PRECISION_BF16)
        nk_narrow_weights(g, options->precision == NNKILN_PRECISION_F16 ? NK_F16 : NK_BF16);
}
