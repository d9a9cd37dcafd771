/* Operators that look values up in lists. A string is a position in its tensor's labels, so strings
 * are matched while compiling. */
#include "import/onnx/ml.h"

/* For each of x's labels, its position among the keys' labels, or their count. */
static NkNode *match_labels(NkGraph *g, const NkLabels *labels, const NkLabels *keys) {
    NkTable table = {0};
    int64_t *positions = NK_NEW(g->context, int64_t, labels->count);
    for (int i = 0; i < keys->count; i++)
        *nk_entry(g->context, &table, keys->names[i], strlen(keys->names[i])) =
            (void *)&keys->names[i];
    for (int i = 0; i < labels->count; i++) {
        const char *const *key = nk_find(&table, labels->names[i], strlen(labels->names[i]));
        positions[i] = key ? key - keys->names : keys->count;
    }
    return nk_integer_vector(g, (NkIntegers){.items = positions, .count = labels->count});
}

/* The position of the last key that does not exceed x, by bisection. */
static NkNode *search(NkGraph *g, NkNode *sorted, NkNode *x) {
    NkNode *low = nk_scalar(g, NK_I64, 0);
    for (int64_t span = nk_size(sorted, 0).constant; span > 1; span -= span / 2) {
        NkNode *middle = NK_MAP(g, ADD, low, nk_dim_scalar(g, NK_I64, nk_dim(span / 2)));
        low = nk_where(g, NK_MAP(g, LESS_EQUAL, nk_gather(g, sorted, middle, 0), x), middle, low);
    }
    return low;
}

/* The position of each element of x among the keys, or their count where it is none of them. */
static NkNode *find(NkGraph *g, NkNode *x, NkNode *keys) {
    if (!x->labels != !keys->labels)
        NK_INVALID(g, "the input and the keys must both be strings, or both be numbers");
    if (x->labels) return nk_gather(g, match_labels(g, x->labels, keys->labels), x, 0);
    NkDim count = nk_size(keys, 0);
    NkNode *order = nk_sort(g, keys, 0, count, false), *sorted = nk_gather(g, keys, order, 0);
    NkNode *place = search(g, sorted, x), *otherwise = nk_dim_scalar(g, NK_I64, count);
    if (isnan(nk_real_at(sorted, count.constant - 1)))
        otherwise = nk_where(g, NK_MAP(g, EQUAL, x, x), otherwise,
                             nk_pick(g, order, 0, nk_dim_plus(count, -1)));
    return nk_where(g, NK_MAP(g, EQUAL, nk_gather(g, sorted, place, 0), x),
                    nk_gather(g, order, place, 0), otherwise);
}

/* Whichever of the attributes `prefix`_strings, _int64s, _floats and _tensor is given. */
static NkNode *read_list(NkGraph *g, NkOnnxOp *op, const char *prefix) {
    NkStrings strings = nk_strings(op, nk_format(g->context, "%s_strings", prefix));
    NkIntegers integers = nk_ints(op, nk_format(g->context, "%s_int64s", prefix));
    NkReals reals = nk_floats(op, nk_format(g->context, "%s_floats", prefix));
    NkNode *tensor = nk_tensor_attribute(op, nk_format(g->context, "%s_tensor", prefix));
    if (strings.count) return nk_string_vector(g, strings);
    if (integers.count) return nk_integer_vector(g, integers);
    if (reals.count) return nk_real_vector(g, reals, NK_F32);
    if (!tensor || tensor->shape.rank != 1 || nk_dim_is(nk_size(tensor, 0), 0))
        NK_INVALID(g, "it needs a list of %s", prefix);
    return tensor;
}

/* The values, then the default of their type. */
static NkNode *with_default(NkGraph *g, NkOnnxOp *op, NkNode *values) {
    const char *string = nk_string(op, "default_string", "_Unused");
    int64_t integer = nk_int(op, "default_int64", -1);
    float real = nk_float(op, "default_float", -0.0f);
    NkNode *last = nk_tensor_attribute(op, "default_tensor");
    if (values->labels) {
        NkStrings names = {0};
        for (int i = 0; i < values->labels->count; i++)
            NK_PUSH(g->context, names, values->labels->names[i]);
        NK_PUSH(g->context, names, string);
        return nk_string_vector(g, names);
    }
    if (!last)
        last = nk_is_real(values->element) ? nk_like(g, values, real)
                                           : nk_dim_scalar(g, values->element, nk_dim(integer));
    return nk_concat(g, NK_NODES(values, nk_reshape(g, last, &NK_SHAPE(nk_dim(1)))), 0);
}

static NkNode *translate(NkGraph *g, NkOnnxOp *op, NkNode *keys, NkNode *values) {
    nk_require_equal(g, nk_size(values, 0), nk_size(keys, 0), "the number of values");
    return nk_choose(g, with_default(g, op, values), find(g, nk_in(op, 0), keys));
}

/* Strings become integers, and integers strings. */
static NkNode *translate_either_way(NkGraph *g, NkOnnxOp *op, NkStrings names, NkNode *integers) {
    if (!names.count) NK_INVALID(g, "the list of strings is missing");
    NkNode *strings = nk_string_vector(g, names);
    return nk_in(op, 0)->labels ? translate(g, op, strings, integers)
                                : translate(g, op, integers, strings);
}

NkNode *nk_category_mapper(NkGraph *g, NkOnnxOp *op) {
    return translate_either_way(g, op, nk_strings(op, "cats_strings"),
                                nk_integer_vector(g, nk_ints(op, "cats_int64s")));
}

NkNode *nk_label_encoder(NkGraph *g, NkOnnxOp *op) {
    NkStrings classes = nk_strings(op, "classes_strings");
    if (classes.count)
        return translate_either_way(g, op, classes, nk_iota(g, nk_dim(classes.count)));
    return translate(g, op, read_list(g, op, "keys"), read_list(g, op, "values"));
}

NkNode *nk_one_hot_encoder(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *categories = read_list(g, op, "cats");
    NkNode *positions = nk_iota(g, nk_size(categories, 0));
    NkNode *found = find(g, x->labels ? x : nk_cast(g, x, NK_I64), categories);
    // An unknown category must then be an error, which this gather makes it.
    if (!nk_int(op, "zeros", 1)) found = nk_gather(g, positions, found, 0);
    return NK_MAP(g, EQUAL, nk_unsqueeze(g, nk_cast(g, found, NK_F32), x->shape.rank),
                  nk_cast(g, positions, NK_F32));
}

NkNode *nk_zip_map(NkGraph *g, NkOnnxOp *op) {
    NkNode *scores = nk_samples(op, NK_F32), *classes = nk_classes(op, "classlabels_int64s");
    nk_require_equal(g, nk_size(scores, 1), nk_size(classes, 0), "the number of scores");
    int count = (int)nk_size(classes, 0).constant;
    const char **names = NK_NEW(g->context, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] = classes->labels ? classes->labels->names[i]
                                   : nk_format(g->context, "%lld",
                                               (long long)nk_constant_at(classes, i).integer);
    return nk_labelled(
        g, scores, (NkLabels){names, count, .are_keys = true, .are_integers = !classes->labels});
}
