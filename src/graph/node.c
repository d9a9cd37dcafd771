/* Making nodes, folding them, and recording what the symbols must satisfy. */
#include "graph/builder.h"

/* Folding may grow a model by no more than this many elements for each node. */
enum { FOLD_ALLOWANCE = 1 << 20 };

static void check_shape(NkGraph *g, const NkShape *shape, NkElement element) {
    int64_t bytes = nk_element_bytes(element);
    for (int i = 0; i < shape->rank; i++) {
        nk_require_at_least(g, shape->dims[i], nk_dim(0), "a size");
        bytes = nk_size_mul(bytes, nk_size_max(nk_dim_range(shape->dims[i]).low, 1));
    }
    if (bytes >= NK_MAX_BYTES)
        NK_UNSUPPORTED(g, "a tensor of shape %s exceeds the limit of 1 TiB",
                       nk_shape_text(g->context, shape));
}

NkNode *nk_node(NkGraph *g, NkOp op, NkElement element, const NkShape *shape, NkNode *const *inputs,
                int count) {
    check_shape(g, shape, element);
    NkNode *node = NK_NEW(g->context, NkNode, 1);
    *node = (NkNode){op,
                     element,
                     *shape,
                     .inputs = nk_duplicate(g->context, inputs, (size_t)count * sizeof(NkNode *)),
                     .input_count = count,
                     .name = g->source,
                     .uses = 1};
    return node;
}

NkNode *nk_clone(NkGraph *g, const NkNode *node, int extra) {
    NkNode *copy = nk_duplicate(g->context, node, sizeof *node);
    copy->inputs = NK_NEW(g->context, NkNode *, node->input_count + extra);
    for (int i = 0; i < node->input_count; i++) copy->inputs[i] = node->inputs[i];
    return copy;
}

static bool should_fold(const NkGraph *g, const NkNode *node) {
    bool computes = node->op < NK_OP_input || node->op == NK_OP_concat ||
                    node->op == NK_OP_reshape || node->op == NK_OP_conv_transpose;
    if (!computes || !nk_is_static(&node->shape)) return false;
    int64_t allowance = FOLD_ALLOWANCE + g->fold_allowance;
    for (int i = 0; i < node->input_count; i++) {
        if (!nk_is_constant(node->inputs[i])) return false;
        allowance +=
            (int64_t)node->inputs[i]->data.size / nk_element_bytes(node->inputs[i]->element);
    }
    return nk_elements(&node->shape).constant <= allowance;
}

NkNode *nk_finish(NkGraph *g, NkNode *node) {
    if (should_fold(g, node)) {
        void *data = nk_allocate(g->context, (size_t)nk_elements(&node->shape).constant,
                                 (size_t)nk_element_bytes(node->element));
        g->evaluate(g, node, data);
        return nk_constant(g, node->element, &node->shape, data);
    }
    node->id = g->nodes.count;
    NK_PUSH(g->context, g->nodes, node);
    return node;
}

NkNode *nk_input(NkGraph *g, const char *name, NkElement element, const NkShape *shape) {
    NkNode *node = nk_node(g, NK_OP_input, element, shape, NULL, 0);
    node->name = name, node->index = g->inputs.count;
    NK_PUSH(g->context, g->inputs, node);
    return nk_finish(g, node);
}

bool nk_is_input_size(const NkGraph *g, NkDim symbol) {
    for (int i = 0; i < g->inputs.count; i++)
        for (int axis = 0; axis < g->inputs.items[i]->shape.rank; axis++)
            if (nk_dim_equal(nk_size(g->inputs.items[i], axis), symbol)) return true;
    return false;
}

NkDim nk_symbol(NkGraph *g, const char *name, NkRange range) {
    NkDim symbol = nk_dim_symbol(g->dims, name, range);
    NK_PUSH(g->context, g->symbols, symbol);
    return symbol;
}

void nk_require_zero(NkGraph *g, NkDim zero, const char *message) {
    if (nk_dim_is(zero, 0)) return;
    message = nk_format(g->context, "at node '%s', %s", g->source, message);
    if (g->region || nk_dim_is_late(zero))
        nk_effect(g, NK_OP_require, zero, NULL, 0)->name = message;
    else
        NK_PUSH(g->context, g->requirements, (NkRequirement){zero, message});
}

static void require_zero(NkGraph *g, NkDim zero, const char *what, NkDim a, const char *relation,
                         NkDim b) {
    NkContext *context = g->context;
    int64_t key[] = {zero.constant, (intptr_t)zero.sum, 0};
    if (nk_dim_is(zero, 0) || (g->sealed && zero.sum) || nk_find(&g->required, key, sizeof key))
        return;
    key[2] = g->region;
    if (nk_find(&g->required, key, sizeof key)) return;
    char *message = nk_format(context, "%s is %s, and must be %s%s", what, nk_dim_text(context, a),
                              relation, nk_dim_text(context, b));
    NkRange range = nk_dim_range(zero);
    if (range.low > 0 || range.high < 0) NK_INVALID(g, "%s", message);
    *nk_entry(context, &g->required, key, sizeof key) = message;
    nk_require_zero(g, zero, message);
}

void nk_require_equal(NkGraph *g, NkDim a, NkDim b, const char *what) {
    require_zero(g, nk_dim_sub(a, b), what, a, "", b);
}

void nk_require_at_least(NkGraph *g, NkDim a, NkDim least, const char *what) {
    require_zero(g, nk_dim_min(nk_dim_sub(a, least), nk_dim(0)), what, a, "at least ", least);
}

static bool is_small_input(const NkNode *x) {
    enum { SMALL = 1024 };
    return x->op == NK_OP_input && nk_dim_range(nk_elements(&x->shape)).low <= SMALL &&
           (x->shape.rank <= 1 || nk_is_static(&x->shape));
}

const char *nk_likely_size_input(const NkGraph *g) {
    for (int i = g->inputs.count - 1; i >= 0; i--)
        if (is_small_input(g->inputs.items[i]) && !nk_is_real(g->inputs.items[i]->element))
            return g->inputs.items[i]->name;
    return NULL;
}

void nk_needs_value(NkGraph *g, const NkNode *x, const char *what) {
    for (int i = 0; i < x->input_count; i++)
        if (!nk_is_constant(x->inputs[i])) x = x->inputs[i], i = -1;
    const char *input = g->wanted_input = is_small_input(x)  ? x->name
                                          : g->symbols.count ? NULL
                                                             : nk_likely_size_input(g);
    NK_UNSUPPORTED(g, "%s must be known when compiling%s", what,
                   input              ? nk_format(g->context, "; fix '%s' with --pin", input)
                   : g->symbols.count ? "; fix the dynamic dimensions with --shape or --dim"
                                      : "");
}

const char *nk_type_text(NkContext *context, const NkNode *node) {
    if (node->op == NK_OP_sequence) return "a sequence or nothing";
    return nk_format(context, "%s%s", nk_element_name(node->element),
                     nk_shape_text(context, &node->shape));
}
