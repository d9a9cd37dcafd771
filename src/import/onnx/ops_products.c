/* Matrix products. */
#include "import/onnx/composite.h"

static NkNode *matmul(NkGraph *g, NkOnnxOp *op) { return nk_matmul(g, nk_in(op, 0), nk_in(op, 1)); }

static NkNode *scaled(NkGraph *g, NkNode *x, float factor) {
    if (nk_is_real(x->element) || factor == rintf(factor))
        return NK_MAP(g, MUL, x, nk_like(g, x, factor));
    return nk_cast(g, NK_MAP(g, MUL, nk_cast(g, x, NK_F64), nk_scalar(g, NK_F64, factor)),
                   x->element);
}

static NkNode *gemm(NkGraph *g, NkOnnxOp *op) {
    NkNode *a = nk_wide_in(op, 0), *b = nk_wide_in(op, 1), *c = nk_optional(op, 2);
    if (op->opset < 29) nk_require_rank(g, a, 2, "the first matrix");
    nk_require_rank(g, b, 2, "the second matrix");
    if (nk_int(op, "transA", 0) && a->shape.rank > 1) a = nk_move_axis(g, a, -2, -1);
    if (nk_int(op, "transB", 0)) b = nk_move_axis(g, b, 0, 1);
    NkNode *y = scaled(g, nk_matmul(g, a, b), nk_float(op, "alpha", 1));
    float beta = nk_float(op, "beta", 1);
    if (c && beta != 0)
        y = NK_MAP(g, ADD, y, nk_broadcast(g, scaled(g, nk_widened(g, c), beta), &y->shape));
    return nk_narrowed(op, y);
}

/* Few selections gather their matrices. Many take every group's product, and gather from those. */
static NkNode *selected_products(NkGraph *g, NkNode *x, NkNode *weights, NkNode *groups) {
    if (nk_dim_range(nk_elements(&groups->shape)).typical <
        nk_dim_range(nk_size(weights, 0)).typical)
        return nk_squeeze(g,
                          nk_matmul(g, nk_transpose(g, x, NK_AXES(0, -1, -1, 1)),
                                    nk_gather(g, weights, groups, 0)),
                          1u << 2);
    return nk_gather_nd(g, nk_move_axis(g, nk_matmul(g, x, weights), 0, 1),
                        nk_unsqueeze(g, groups, 2), 1);
}

static NkNode *grouped_matmul(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0), *weights = nk_wide_in(op, 1), *groups = nk_in(op, 2);
    nk_require_rank(g, x, 2, "the input"), nk_require_rank(g, weights, 3, "the weights");
    nk_require_rank(g, groups, 2, "the group indices");
    groups = nk_shaped(g, groups, NK_SHAPE(nk_size(x, 0), nk_size(groups, 1)), "the group indices");
    if (nk_int(op, "transB", 0)) weights = nk_move_axis(g, weights, 1, 2);
    NkNode *y = selected_products(g, x, weights, groups);
    if (nk_optional(op, 3)) {
        NkShape shape = NK_SHAPE(nk_size(weights, 0), nk_size(weights, 2));
        y = NK_MAP(g, ADD, y,
                   nk_gather(g, nk_shaped(g, nk_wide_in(op, 3), shape, "the bias"), groups, 0));
    }
    return nk_narrowed(op, y);
}

/* One step of Gaussian elimination on [matrices, n, n]. Gives the matrices that remain, and
 * multiplies `product` by the pivot and its sign. */
static NkNode *eliminated(NkGraph *g, NkNode *x, NkNode **product) {
    NkDim zero = nk_dim(0), one = nk_dim(1), rest = nk_dim_plus(nk_size(x, 1), -1);
    NkNode *best = nk_reduce_axes(g, NK_MAP(g, ABS, nk_slice(g, x, 2, zero, one, 1)),
                                  NK_REDUCE_ARG_MAX, 1u << 1);
    NkNode *row = nk_gather_nd(g, x, best, 1), *pivot = nk_slice(g, row, 2, zero, one, 1);
    *product = NK_MAP(g, MUL, *product, nk_where(g, best, NK_MAP(g, NEG, pivot), pivot));
    x = nk_where(g, NK_MAP(g, EQUAL, nk_ramp(g, NK_I64, nk_size(x, 1), 1, 3), best),
                 nk_slice(g, x, 1, zero, one, 1), x);
    x = nk_slice(g, x, 1, one, rest, 1);
    NkNode *factors = NK_MAP(
        g, SELECT, pivot, NK_MAP(g, DIV, nk_slice(g, x, 2, zero, one, 1), pivot), nk_like(g, x, 0));
    return NK_MAP(g, SUB, nk_slice(g, x, 2, one, rest, 1),
                  NK_MAP(g, MUL, factors, nk_slice(g, row, 2, one, rest, 1)));
}

static NkNode *determinant(NkGraph *g, NkOnnxOp *op) {
    enum { MAX_ORDER = 1024 };
    NkNode *x = nk_real_in(op, 0);
    NkShape batch = x->shape;
    if ((batch.rank -= 2) < 0) NK_INVALID(g, "it needs a matrix");
    nk_require_equal(g, nk_size(x, -2), nk_size(x, -1), "the height of a square matrix");
    if (nk_size(x, -2).sum || nk_size(x, -2).constant > MAX_ORDER)
        NK_UNSUPPORTED(g,
                       "the elimination is unrolled, so the order must be fixed and at most %d; "
                       "set it with --shape",
                       MAX_ORDER);
    x = nk_merge_axes(g, x, 0, batch.rank);
    NkNode *product = nk_filled(g, x->element, &NK_SHAPE(nk_size(x, 0), nk_dim(1), nk_dim(1)), 1);
    while (nk_size(x, 1).constant) x = eliminated(g, x, &product);
    return nk_narrowed(op, nk_reshape(g, product, &batch));
}

/* A tensor with a letter for each axis. The axes of an ellipsis are the characters 1, 2, ...,
 * counted from the right. */
typedef struct Lettered {
    NkNode *x;
    char letters[2 * NK_MAX_AXES + 1];
} Lettered;

static void append_letter(NkGraph *g, char *letters, char letter) {
    size_t length = strlen(letters);
    if (length == NK_MAX_AXES)
        NK_UNSUPPORTED(g, "the equation has more than %d axes in a term", NK_MAX_AXES);
    letters[length] = letter;
}

/* Reads one term. `hidden` is the number of axes in an ellipsis, or -1 to work it out from `rank`.
 */
static const char *parse_term(NkGraph *g, const char *text, char *letters, int rank, int hidden) {
    size_t length = strcspn(text, ",-");
    for (size_t i = 0; i < length; i++) {
        if (strncmp(text + i, "...", 3) != 0) {
            if (text[i] < 'A') NK_INVALID(g, "the equation is malformed");
            append_letter(g, letters, text[i]);
            continue;
        }
        for (int axis = hidden < 0 ? rank - ((int)length - 3) : hidden; axis > 0; axis--)
            append_letter(g, letters, (char)axis);
        i += 2;
    }
    return text + length;
}

/* Lays the tensor out along `letters`, taking diagonals, with size one where it has no such axis.
 */
static NkNode *arranged(NkGraph *g, Lettered term, const char *letters) {
    NkNode *x = term.x;
    int axes[NK_MAX_AXES] = {0}, count = (int)strlen(letters);
    for (int i = 0; i < count; i++) {
        const char *found = strchr(term.letters, letters[i]);
        axes[i] = found ? (int)(found - term.letters) : -1;
    }
    return nk_transpose(g, x, axes, count);
}

static Lettered without_repeats(NkGraph *g, Lettered term) {
    for (int i = (int)strlen(term.letters) - 1; i > 0; i--) {
        int first = (int)(strchr(term.letters, term.letters[i]) - term.letters);
        if (first == i) continue;
        NkDim size = nk_size(term.x, first);
        nk_require_equal(g, nk_size(term.x, i), size, "the size of a repeated axis");
        NkNode *square = nk_merge_axes(g, nk_move_axis(g, term.x, i, first + 1), first, 2);
        term.x = size.sum ? nk_gather(g, square,
                                      NK_MAP(g, MUL, nk_iota(g, size),
                                             nk_dim_scalar(g, NK_I64, nk_dim_plus(size, 1))),
                                      first)
                          : nk_slice(g, square, first, nk_dim(0), size, size.constant + 1);
        memmove(term.letters + i, term.letters + i + 1, strlen(term.letters + i));
    }
    return term;
}

/* Sums over each axis whose letter is in neither string. */
static Lettered summed(NkGraph *g, Lettered term, const char *needed, const char *also_needed) {
    Lettered result = {0};
    unsigned axes = 0;
    for (int i = 0; term.letters[i]; i++) {
        if (strchr(needed, term.letters[i]) || strchr(also_needed, term.letters[i]))
            append_letter(g, result.letters, term.letters[i]);
        else
            axes |= 1u << i;
    }
    result.x = nk_squeeze(g, nk_reduce(g, term.x, (NkLines){.axes = (int32_t)axes}), axes);
    return result;
}

static Lettered contract(NkGraph *g, Lettered a, Lettered b, const char *needed) {
    char batch[NK_MAX_AXES + 1] = "", rows[NK_MAX_AXES + 1] = "", depth[NK_MAX_AXES + 1] = "",
                             columns[NK_MAX_AXES + 1] = "";
    a = summed(g, a, needed, b.letters), b = summed(g, b, needed, a.letters);
    for (const char *c = a.letters; *c; c++)
        append_letter(g, !strchr(b.letters, *c) ? rows : strchr(needed, *c) ? batch : depth, *c);
    for (const char *c = b.letters; *c; c++)
        if (!strchr(a.letters, *c)) append_letter(g, columns, *c);
    int outer = (int)strlen(batch), m = (int)strlen(rows), k = (int)strlen(depth),
        n = (int)strlen(columns);
    NkNode *left = arranged(g, a, nk_format(g->context, "%s%s%s", batch, rows, depth));
    NkNode *right = arranged(g, b, nk_format(g->context, "%s%s%s", batch, depth, columns));
    NkNode *product = nk_matmul(g, nk_merge_axes(g, nk_merge_axes(g, left, outer + m, k), outer, m),
                                nk_merge_axes(g, nk_merge_axes(g, right, outer + k, n), outer, k));
    Lettered result = {0};
    NkShape shape = product->shape;
    for (const char *c = nk_format(g->context, "%s%s%s", batch, rows, columns); *c; c++)
        append_letter(g, result.letters, *c);
    shape.rank = outer;
    for (int i = 0; i < m + n; i++)
        shape.dims[shape.rank++] =
            i < m ? nk_size(left, outer + i) : nk_size(right, outer + k + i - m);
    result.x = nk_reshape(g, product, &shape);
    return result;
}

/* With no arrow, the output is the ellipsis and then the letters that occur once, in order. */
static void parse_output(NkGraph *g, const char *text, const char *all, char *letters) {
    int hidden = 0;
    while (strchr(all, hidden + 1)) hidden++;
    bool is_explicit = !strncmp(text, "->", 2);
    if (*parse_term(g, is_explicit ? text + 2 : "...", letters, 0, hidden) ||
        (*text && !is_explicit))
        NK_INVALID(g, "the equation is malformed");
    for (char c = 'A'; c <= 'z' && !is_explicit; c++)
        if (strchr(all, c) && strchr(all, c) == strrchr(all, c)) append_letter(g, letters, c);
    if (strspn(letters, all) != strlen(letters))
        NK_INVALID(g, "the output has a letter that no input has");
}

static NkNode *einsum(NkGraph *g, NkOnnxOp *op) {
    NkText equation = nk_text(g->context), all = nk_text(g->context);
    for (const char *c = nk_string(op, "equation", ""); *c; c++) nk_append(&equation, c, *c != ' ');
    Lettered *terms = NK_NEW(g->context, Lettered, op->input_count + 1),
             output = {.x = nk_in(op, 0)};
    const char *text = equation.data;
    for (int i = 0; i < op->input_count; i++) {
        terms[i].x = nk_wide_in(op, i);
        text =
            parse_term(g, text + (i && *text == ','), terms[i].letters, terms[i].x->shape.rank, -1);
        if ((int)strlen(terms[i].letters) != terms[i].x->shape.rank)
            NK_INVALID(g, "the equation does not match the rank of input %d", i);
        nk_print(&all, "%s", terms[i].letters);
    }
    parse_output(g, text, all.data, output.letters);
    const char *later = all.data + strlen(terms[0].letters);
    Lettered result = without_repeats(g, terms[0]);
    for (int i = 1; i < op->input_count; i++) {
        later += strlen(terms[i].letters);
        result = contract(g, result, without_repeats(g, terms[i]),
                          nk_format(g->context, "%s%s", later, output.letters));
    }
    return nk_narrowed(op, arranged(g, summed(g, result, output.letters, ""), output.letters));
}

const NkOnnxOperator nk_onnx_products[] = {
    {"Det", determinant, 0}, {"Einsum", einsum, 0},
    {"Gemm", gemm, 0},       {"GroupedMatMul", grouped_matmul, 0},
    {"MatMul", matmul, 0},   {0}};
