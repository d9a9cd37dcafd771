/* Launches for the elementwise layers of bytes, and the macros of kernels/levels.cl. */
#include "backends/opencl/draft.h"

void nk_cl_define_scaling(NkClDraft *d, const char *prefix, const NkScaling *scaling) {
    static const char *const names[] = {"METHOD", "MULTIPLIER", "SHIFT", "ZERO", "LOW", "HIGH"};
    const int32_t values[] = {scaling->method,
                              scaling->method == NK_SCALE_FLOAT
                                  ? (int32_t)nk_float_bits(scaling->scale)
                                  : scaling->mantissa,
                              scaling->shift,
                              scaling->zero,
                              scaling->low,
                              scaling->high};
    for (int i = 0; i < NK_COUNT(names); i++)
        nk_cl_define_number(d, nk_format(d->context, "%s_%s", prefix, names[i]), values[i]);
}

void nk_cl_pass_combination(NkClDraft *d, int other) {
    const NkCombination *c = &d->instruction->attributes.bytes.combination;
    nk_cl_pass_rows(d, "other", other, true);
    nk_cl_define_number(d, "COMBINES", true),
        nk_cl_define_number(d, "MULTIPLIES", c->function == NK_FN_MUL);
    nk_cl_define_number(d, "SIGN", c->function == NK_FN_SUB ? -1 : 1);
    nk_cl_define_scaling(d, "RESULT", &c->scaling);
    for (int i = 0; i < 2; i++) {
        const char *prefix = i ? "SECOND" : "FIRST";
        nk_cl_define_number(d, nk_format(d->context, "%s_ZERO", prefix), c->zeros[i]);
        nk_cl_define_number(d, nk_format(d->context, "%s_MANTISSA", prefix), c->mantissas[i]);
        nk_cl_define_number(d, nk_format(d->context, "%s_RIGHT", prefix), nk_max(-c->shifts[i], 0));
    }
}

void nk_cl_plan_byte_map(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft_rows(p, layer, NK_CL_BY_VECTORS);
    nk_cl_pass_rows(d, "out", 0, true), nk_cl_pass_rows(d, "in", 1, true);
    if (d->instruction->op == NK_OP_byte_map)
        nk_cl_pass_combination(d, 2);
    else
        nk_cl_pass(d, "table", 2, true);
    nk_cl_add_launch(d, "byte_map");
}

void nk_cl_plan_byte_round(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft_rows(p, layer, NK_CL_BY_VECTORS);
    nk_cl_pass_rows(d, "out", 0, true), nk_cl_pass_rows(d, "in", 1, false);
    nk_cl_pass(d, "scale", 2, false), nk_cl_pass(d, "zero", 3, true);
    nk_cl_define_number(d, "TIES_AWAY", d->instruction->attributes.bytes.ties_away);
    nk_cl_add_launch(d, "byte_round");
}

void nk_cl_plan_byte_softmax(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_VECTORS);
    nk_cl_extend_by_output(d, NK_CL_ROWS, 0, 1);
    d->variant.depth = nk_inner(&d->call, 0, 0).size;
    nk_cl_pass_rows(d, "out", 0, true), nk_cl_pass_rows(d, "in", 1, true),
        nk_cl_pass(d, "powers", 2, false);
    nk_cl_define_scalar(d, "LENGTH", nk_cl_inner(d, 0, 0).size);
    nk_cl_define_number(d, "SIGNED", nk_element_format(nk_element(&d->call, 0)).is_signed);
    nk_cl_add_launch(d, "byte_softmax");
}
