/* The preprocessing and linear models of ai.onnx.ml. */
#include "import/onnx/ml.h"

static NkNode *array_feature_extractor(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *indices = nk_in(op, 1);
    indices = nk_merge_axes(g, indices, 0, indices->shape.rank);
    return nk_choose(g, x, x->shape.rank == 1 ? nk_unsqueeze(g, indices, 0) : indices);
}

static NkNode *binarizer(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, LESS, nk_like(g, nk_in(op, 0), nk_float(op, "threshold", 0)), nk_in(op, 0));
}

/* Each input is cut or padded to its stated width. */
static NkNode *feature_vectorizer(NkGraph *g, NkOnnxOp *op) {
    NkIntegers widths = nk_ints(op, "inputdimensions");
    if (!widths.count || widths.count != op->input_count)
        NK_INVALID(g, "'inputdimensions' must have a value for each input");
    NkNode **parts = NK_NEW(g->context, NkNode *, widths.count);
    for (int i = 0; i < widths.count; i++) {
        NkNode *x = nk_cast(g, nk_in(op, i), NK_F32);
        if (widths.items[i] < 0 || widths.items[i] > INT32_MAX)
            NK_INVALID(g, "'inputdimensions' is out of range");
        if (x->shape.rank < 2) x = nk_unsqueeze(g, x, 0);
        x = nk_merge_axes(g, x, 1, x->shape.rank - 1);
        parts[i] = nk_pad(g, x, 1, nk_dim(0), nk_dim_sub(nk_dim(widths.items[i]), nk_size(x, 1)),
                          NK_PAD_CONSTANT, nk_like(g, x, 0));
    }
    return nk_concat(g, parts, widths.count, 1);
}

static NkNode *imputer(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkIntegers integers = nk_ints(op, "imputed_value_int64s");
    NkNode *integer = nk_dim_scalar(g, x->element, nk_dim(nk_int(op, "replaced_value_int64", 0)));
    float real = nk_float(op, "replaced_value_float", 0);
    NkNode *values = integers.count ? nk_integer_vector(g, integers)
                                    : nk_float_vector(op, "imputed_value_floats");
    values = nk_broadcast(g, nk_cast(g, values, x->element), &x->shape);
    if (!integers.count && isnan(real)) return NK_MAP(g, SELECT, NK_MAP(g, EQUAL, x, x), x, values);
    NkNode *missing = NK_MAP(g, EQUAL, x, integers.count ? integer : nk_like(g, x, real));
    return NK_MAP(g, SELECT, missing, values, x);
}

static NkNode *normalizer(NkGraph *g, NkOnnxOp *op) {
    enum { MAX, L1, L2 };
    int kind = nk_choice(op, "norm", "MAX L1 L2");
    NkNode *x = nk_samples(op, NK_F32);
    NkNode *terms = kind == MAX ? x : kind == L1 ? NK_MAP(g, ABS, x) : NK_MAP(g, MUL, x, x);
    NkNode *norm = nk_reduce(
        g, terms, (NkLines){.axes = 2, .reduction = kind == MAX ? NK_REDUCE_MAX : NK_REDUCE_SUM});
    if (kind == L2) norm = NK_MAP(g, SQRT, norm);
    return nk_reshape(g, NK_MAP(g, DIV, x, NK_MAP(g, SELECT, norm, norm, nk_like(g, x, 1))),
                      &nk_in(op, 0)->shape);
}

static NkNode *scaler(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_cast(g, nk_in(op, 0), nk_in(op, 0)->element == NK_F64 ? NK_F64 : NK_F32);
    NkNode *offset = nk_cast(g, nk_float_vector(op, "offset"), x->element),
           *scale = nk_cast(g, nk_float_vector(op, "scale"), x->element);
    x = NK_MAP(g, SUB, x, nk_broadcast(g, offset, &x->shape));
    return nk_cast(g, NK_MAP(g, MUL, x, nk_broadcast(g, scale, &x->shape)), NK_F32);
}

static NkNode *linear_scores(NkGraph *g, NkOnnxOp *op, int64_t count) {
    NkNode *weights = nk_move_axis(g, nk_float_matrix(op, "coefficients", count), 0, 1);
    NkNode *y = nk_matmul(g, nk_samples(op, NK_F32), weights);
    if (!nk_floats(op, "intercepts").count) return y;
    return NK_MAP(g, ADD, y, nk_broadcast(g, nk_float_vector(op, "intercepts"), &y->shape));
}

static NkNode *linear_regressor(NkGraph *g, NkOnnxOp *op) {
    return nk_transform_scores(g, linear_scores(g, op, nk_int(op, "targets", 1)),
                               nk_post_transform(op));
}

static NkNode *linear_classifier(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "multi_class"); // says how it was trained
    NkNode *classes = nk_classes(op, "classlabels_ints");
    int64_t labels = nk_size(classes, 0).constant, intercepts = nk_floats(op, "intercepts").count;
    NkNode *scores = linear_scores(g, op, intercepts ? intercepts : labels);
    if (intercepts == 1 && labels == 2) {
        nk_give(op, 1, nk_both_classes(g, scores, true, nk_post_transform(op)));
        return nk_binary_class(g, classes, scores, 0);
    }
    nk_give(op, 1, nk_transform_scores(g, scores, nk_post_transform(op)));
    return nk_best_class(g, classes, scores);
}

const NkOnnxOperator nk_onnx_ml[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor, 0},
    {"ai.onnx.ml.Binarizer", binarizer, 0},
    {"ai.onnx.ml.CategoryMapper", nk_category_mapper, 0},
    {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer, 0},
    {"ai.onnx.ml.Imputer", imputer, 0},
    {"ai.onnx.ml.LabelEncoder", nk_label_encoder, 0},
    {"ai.onnx.ml.LinearClassifier", linear_classifier, 0},
    {"ai.onnx.ml.LinearRegressor", linear_regressor, 0},
    {"ai.onnx.ml.Normalizer", normalizer, 0},
    {"ai.onnx.ml.OneHotEncoder", nk_one_hot_encoder, 0},
    {"ai.onnx.ml.SVMClassifier", nk_svm_classifier, 0},
    {"ai.onnx.ml.SVMRegressor", nk_svm_regressor, 0},
    {"ai.onnx.ml.Scaler", scaler, 0},
    {"ai.onnx.ml.ZipMap", nk_zip_map, 0},
    {0},
};
