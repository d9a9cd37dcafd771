/* Pack and Unpack: groups of digits, as a stream of bits along one axis. */
#include "import/onnx/composite.h"

typedef struct Code {
    int64_t radix, digits, bits; /* a group has `digits` digits, and takes `bits` bits */
    NkNode *powers;              /* of the radix, one for each digit */
} Code;

static Code read_code(NkGraph *g, NkOnnxOp *op) {
    enum { MAX_DIGITS = 63 };
    bool plain = nk_attribute(op, "bits");
    if (plain && (nk_attribute(op, "radix") || nk_attribute(op, "group_size")))
        NK_INVALID(g, "it takes either 'bits', or 'radix' and 'group_size'");
    Code code = {.radix = plain ? 1 << nk_size_min(nk_count_attribute(op, "bits", 0, 1), 9)
                                : nk_count_attribute(op, "radix", 0, 2),
                 .digits = plain ? 1 : nk_count_attribute(op, "group_size", 0, 1)};
    if (code.radix > 256) NK_INVALID(g, "a code must fit in a byte");
    int64_t *powers = NK_NEW(g->context, int64_t, MAX_DIGITS), values = 1;
    for (int i = 0; i < code.digits; i++, values *= code.radix) {
        if (values > INT64_MAX / code.radix) NK_INVALID(g, "a group must fit in 63 bits");
        powers[i] = values;
    }
    for (code.bits = 1; (values - 1) >> code.bits;) code.bits++;
    code.powers = nk_constant(g, NK_I64, &NK_SHAPE(nk_dim(code.digits)), powers);
    return code;
}

static int64_t word_bits(NkGraph *g, NkElement element) {
    if (element != NK_U8 && element != NK_U32) NK_INVALID(g, "words must be uint8 or uint32");
    return element == NK_U8 ? 8 : 32;
}

/* Reads the last axis, of fields of `from` bits, as `count` fields of `to` bits. */
static NkNode *regrouped(NkGraph *g, NkNode *x, int64_t from, int64_t to, NkDim count) {
    int64_t most = from % to == 0 ? 1 : to % from == 0 ? to / from : (to + from - 2) / from + 1;
    NkNode *start = NK_WITH(g, MUL, nk_iota(g, count), (double)to);
    NkNode *source = NK_MAP(g, ADD, NK_WITH(g, DIV, start, (double)from),
                            nk_ramp(g, NK_I64, nk_dim(most), 0, 2));
    NkNode *shift = NK_MAP(g, SUB, NK_WITH(g, MUL, source, (double)from), start);
    x = nk_with_length(g, x, -1,
                       nk_dim_plus(nk_dim_div(nk_dim_times(count, to), nk_dim(from)), most));
    x = nk_cast(g, nk_gather(g, x, source, -1), NK_I64);
    x = NK_MAP(g, SHIFT_RIGHT, x, NK_WITH(g, MAX, NK_MAP(g, NEG, shift), 0));
    x = nk_collapse(g, NK_MAP(g, SHIFT_LEFT, x, NK_WITH(g, MAX, shift, 0)), NK_REDUCE_SUM, -2);
    int64_t *mask = NK_NEW(g->context, int64_t, 1);
    *mask = INT64_MAX >> (63 - to);
    return NK_MAP(g, AND, x, nk_constant(g, NK_I64, &(NkShape){0}, mask));
}

NkNode *nk_onnx_pack(NkGraph *g, NkOnnxOp *op) {
    Code code = read_code(g, op);
    NkElement element = nk_onnx_element(g->context, nk_int(op, "output_type", NK_U8));
    int axis = nk_axis_attribute(op, -1, nk_in(op, 0)->shape.rank);
    NkNode *x = nk_move_axis(g, nk_in(op, 0), axis, -1);
    if (x->element != NK_U8) NK_INVALID(g, "codes must be uint8");
    NkDim groups = nk_dim_div_up(nk_size(x, -1), code.digits);
    x = nk_split_axis(g, nk_with_length(g, x, -1, nk_dim_times(groups, code.digits)), -1, groups,
                      nk_dim(code.digits));
    x = nk_collapse(g, NK_MAP(g, MUL, nk_cast(g, x, NK_I64), code.powers), NK_REDUCE_SUM, -1);
    int64_t word = word_bits(g, element);
    x = regrouped(g, x, code.bits, word, nk_dim_div_up(nk_dim_times(groups, code.bits), word));
    return nk_move_axis(g, nk_cast(g, x, element), -1, axis);
}

NkNode *nk_onnx_unpack(NkGraph *g, NkOnnxOp *op) {
    Code code = read_code(g, op);
    int axis = nk_axis_attribute(op, -1, nk_in(op, 0)->shape.rank);
    NkNode *x = nk_move_axis(g, nk_in(op, 0), axis, -1);
    int64_t word = word_bits(g, x->element);
    NkDim count = nk_known_scalar(op, 1), groups = nk_dim_div_up(count, code.digits);
    nk_require_equal(g, nk_size(x, -1), nk_dim_div_up(nk_dim_times(groups, code.bits), word),
                     "the number of words");
    x = nk_unsqueeze(g, regrouped(g, x, word, code.bits, groups), -1);
    x = NK_WITH(g, REMAINDER, NK_MAP(g, DIV, x, code.powers), (double)code.radix);
    x = nk_merge_axes(g, nk_cast(g, x, NK_U8), x->shape.rank - 2, 2);
    return nk_move_axis(g, nk_slice(g, x, -1, nk_dim(0), count, 1), -1, axis);
}
