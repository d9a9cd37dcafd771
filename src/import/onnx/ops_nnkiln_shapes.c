/* Shape expressions: operators from shapes to shapes. */
#include "import/onnx/ops_nnkiln.h"

typedef struct Rule {
    const char *of;
    int shapes; /* how many leading inputs are shapes in place of tensors */
} Rule;

static const Rule rules[] = {
    [NK_RULE_BROADCAST] = {"Sum", INT32_MAX},
    [NK_RULE_CONV] = {"Conv", 2},
    [NK_RULE_CONV_TRANSPOSE] = {"ConvTranspose", 2},
    [NK_RULE_MATMUL] = {"MatMul", 2},
    [NK_RULE_RESHAPE] = {"Reshape", 1},
    [NK_RULE_SQUEEZE] = {"Squeeze", 1},
    [NK_RULE_TRANSPOSE] = {"Transpose", 1},
    [NK_RULE_UNSQUEEZE] = {"Unsqueeze", 1},
};

/* Applies the real operator to stand-ins, so the rule cannot drift from it. Nothing reads the
 * result, and a stand-in is no constant, so nothing is ever computed. */
NkNode *nk_import_shape_rule(NkGraph *g, NkOnnxOp *op) {
    const Rule *rule = &rules[op->variant];
    for (int i = 0; i < op->input_count && i < rule->shapes; i++) {
        NkShape shape = nk_shape_of(g, nk_known(op, NULL, i));
        op->inputs[i] = nk_node(g, NK_OP_input, NK_F32, &shape, NULL, 0);
    }
    const NkShape *result = &nk_as_operator(op, rule->of, op->inputs, op->input_count)->shape;
    return nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(result->rank)), result->dims);
}

static int64_t along_axis(NkOnnxOp *op, const char *name, int axis, int count) {
    NkIntegers values = nk_ints(op, name);
    if (!values.count) return 1;
    if (values.count != count || values.items[axis] < 1 || values.items[axis] > INT32_MAX)
        NK_INVALID(op->g, "'%s' must have %d positive values", name, count);
    return values.items[axis];
}

NkNode *nk_import_get_paddings(NkGraph *g, NkOnnxOp *op) {
    enum { SAME_UPPER, SAME_LOWER, VALID };
    NkShape image = nk_shape_of(g, nk_known(op, NULL, 0)),
            filter = nk_shape_of(g, nk_known(op, NULL, 1));
    int count = image.rank - 2, mode = nk_choice(op, "auto_pad", "SAME_UPPER SAME_LOWER VALID");
    if (count < 1 || filter.rank != image.rank)
        NK_INVALID(g, "the shapes must have one rank, of at least 3");
    NkDim pads[2 * NK_MAX_AXES];
    for (int i = 0; i < count; i++) {
        int64_t stride = along_axis(op, "strides", i, count);
        NkDim size = image.dims[2 + i],
              last = nk_dim_times(nk_dim_plus(nk_dim_div_up(size, stride), -1), stride),
              span = nk_dim_times(nk_dim_plus(filter.dims[2 + i], -1),
                                  along_axis(op, "dilations", i, count));
        NkDim total = nk_dim_sub(nk_dim_plus(nk_dim_add(last, span), 1), size);
        total = mode == VALID ? nk_dim(0) : nk_dim_max(total, nk_dim(0));
        pads[i] = nk_dim_div(nk_dim_plus(total, mode == SAME_LOWER), nk_dim(2));
        pads[count + i] = nk_dim_sub(total, pads[i]);
    }
    return nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(2 * count)), pads);
}
