/* Launches for the layers that work along rows: copies, elementwise functions, gathers, lines and
 * attention. */
#include "backends/opencl/draft.h"

static NkClDraft *over_rows(NkClDraft *d) {
    const int rank = d->instruction->operands->rank;
    nk_cl_extend_by_output(d, NK_CL_ROWS, 0, rank - 1);
    nk_cl_extend_by_output(d, NK_CL_COLUMNS, rank - 1, rank);
    return d;
}

NkClDraft *nk_cl_draft_rows(NkClPlanner *p, int layer, NkClShape shape) {
    return over_rows(nk_cl_draft(p, layer, shape));
}

/* Rows too short to fill a vector, as in a shuffle of channels, change places with the next axis.
 */
static NkClDraft *draft_elementwise(NkClPlanner *p, int layer) {
    enum { SHORT_ROW = 3 };
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_VECTORS);
    const int last = d->instruction->operands->rank - 1;
    const NkAxis *out = d->call.axes[0];
    if (!last || out[last].size > SHORT_ROW || out[last - 1].size < 4 * out[last].size)
        return over_rows(d);
    NkInstruction *turned = nk_duplicate(p->context, d->instruction, sizeof *turned);
    turned->operands = nk_duplicate(p->context, turned->operands,
                                    (size_t)turned->operand_count * sizeof(NkReference));
    for (NkReference *operand = turned->operands;
         operand < turned->operands + turned->operand_count; operand++) {
        const NkScalarAxis *axes = operand->axes;
        operand->axes = nk_duplicate(p->context, axes, (size_t)(last + 1) * sizeof *axes);
        operand->axes[last] = axes[last - 1], operand->axes[last - 1] = axes[last];
    }
    return d->instruction = turned, over_rows(d);
}

static void plan_unary(NkClPlanner *p, int layer, const char *file, bool as_bits) {
    NkClDraft *d = draft_elementwise(p, layer);
    nk_cl_pass_rows(d, "out", 0, as_bits);
    if (d->instruction->operand_count > 1) nk_cl_pass_rows(d, "in", 1, as_bits);
    nk_cl_add_launch(d, file);
}

void nk_cl_plan_copy(NkClPlanner *p, int layer) { plan_unary(p, layer, "copy", true); }
void nk_cl_plan_cast(NkClPlanner *p, int layer) { plan_unary(p, layer, "cast", false); }
void nk_cl_plan_iota(NkClPlanner *p, int layer) { plan_unary(p, layer, "iota", false); }

static void define_integer_function(NkClDraft *d, int function) {
    nk_cl_define(d, "FUNCTION", "(%s)", nk_cl_integer_function(function));
    nk_cl_define_number(d, "SIGNED", nk_element(&d->call, 1) != NK_U64);
}

void nk_cl_plan_map(NkClPlanner *p, int layer) {
    NkClDraft *d = draft_elementwise(p, layer);
    const NkExpression expression = d->instruction->expression;
    const int last = d->instruction->operand_count - 1;
    d->variant.depth = expression.count;
    if (nk_is_real(nk_element(&d->call, last > 0))) {
        nk_cl_pass_output(d);
        nk_cl_add_launch(d, "map");
        return;
    }
    nk_cl_pass_rows(d, "out", 0, false), nk_cl_pass_rows(d, "first", 1, false);
    nk_cl_pass_rows(d, "second", (int)nk_min(2, last), false),
        nk_cl_pass_rows(d, "third", last, false);
    define_integer_function(d, expression.steps[expression.count - 1].function);
    nk_cl_add_launch(d, "map_integers");
}

void nk_cl_plan_gather(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft_rows(p, layer, NK_CL_BY_VECTORS);
    const NkReference *operands = d->instruction->operands;
    NkText indices = nk_text(p->context);
    bool same_index = true;
    nk_cl_pass_rows(d, "out", 0, true), nk_cl_pass_rows(d, "table", 1, true);
    for (int i = 2; i < d->instruction->operand_count; i++) {
        const NkScalarAxis axis = operands[1].axes[operands->rank + i - 2];
        const char *name = nk_format(p->context, "index%d", i),
                   *prefix = nk_cl_pass_rows(d, name, i, false);
        const char *size = nk_cl_scalar(d, axis.size);
        nk_print(&indices, " X(%s, %s, %s, %s)", name, prefix, size, nk_cl_scalar(d, axis.stride));
        same_index &= nk_cl_is(nk_cl_inner(d, i, 0).stride, 0);
    }
    nk_cl_define(d, "EACH_INDEX(X)", "%s", indices.data);
    nk_cl_define_number(d, "SAME_INDEX", same_index);
    nk_cl_pass_buffer(d, "fault", "int", (NkClArgument){p->plan.fault_base, NK_CL_FIXED, 0});
    nk_cl_pass_number(d, "number", (NkClArgument){NK_CL_NO_BUFFER, NK_CL_FIXED, layer + 1});
    p->plan.can_fault = true;
    nk_cl_add_launch(d, "gather");
}

/* The bits that reducing no integers gives. */
static uint64_t empty_reduction(int function, NkElement element) {
    const NkFormat format = nk_element_format(element);
    const uint64_t largest = UINT64_MAX >> ((64 - format.bits + format.is_signed) & 63);
    if (function == NK_FN_MIN) return largest;
    return function == NK_FN_MAX ? (format.is_signed ? ~largest : 0) : function == NK_FN_MUL;
}

static const char *plan_reduction(NkClDraft *d) {
    static const int functions[] = {
        [NK_REDUCE_SUM] = NK_FN_ADD,     [NK_REDUCE_MEAN] = NK_FN_ADD,
        [NK_REDUCE_MAX] = NK_FN_MAX,     [NK_REDUCE_MIN] = NK_FN_MIN,
        [NK_REDUCE_PRODUCT] = NK_FN_MUL, [NK_REDUCE_ARG_MAX] = NK_FN_MAX,
        [NK_REDUCE_ARG_MIN] = NK_FN_MIN};
    const NkLines *lines = &d->instruction->attributes.lines;
    const NkElement element = nk_element(&d->call, 1);
    nk_cl_define_number(d, "REDUCTION", lines->reduction),
        nk_cl_define_number(d, "LAST_INDEX", lines->last_index);
    if (nk_is_real(element)) {
        d->planner->steps[d->layer].needs_input = lines->reduction >= NK_REDUCE_ARG_MAX;
        return "reduce";
    }
    define_integer_function(d, functions[lines->reduction]);
    nk_cl_define(d, "NOTHING", "%lluul",
                 (unsigned long long)empty_reduction(functions[lines->reduction], element));
    return "reduce_integers";
}

void nk_cl_plan_lines(NkClPlanner *p, int layer) {
    const NkInstruction *instruction = p->executable->facts[layer].instruction;
    const NkLines *lines = &instruction->attributes.lines;
    const NkReference *in = &instruction->operands[1];
    const int along = lines->axes >> (in->rank - 1), reduced = in->rank - 2 + along;
    NkClDraft *d =
        nk_cl_draft(p, layer, nk_is_real(in->element) ? NK_CL_BY_LINES : NK_CL_BY_VECTORS);
    nk_cl_extend_by_output(d, NK_CL_ROWS, 0, reduced),
        nk_cl_extend_by_output(d, NK_CL_COLUMNS, reduced + 1, in->rank);
    d->variant.depth =
        nk_div_up(d->call.axes[1][reduced].size, along && nk_is_real(in->element) ? 4 : 1);
    nk_cl_pass_output(d), nk_cl_pass(d, "in", 1, false);
    nk_cl_define(d, "IN_LINE(row)", "%s", nk_cl_offset(d, in->axes, reduced, "row"));
    nk_cl_define_scalar(d, "IN_NEXT", in->axes[reduced].stride),
        nk_cl_define_number(d, "IN_STEP", 1);
    nk_cl_define_scalar(d, "LENGTH", in->axes[reduced].size),
        nk_cl_define_number(d, "ALONG", along);
    nk_cl_define_number(d, "STORES_EXPONENTIALS",
                        instruction->op == NK_OP_softmax && !lines->logarithm);
    if (instruction->op == NK_OP_normalize)
        nk_cl_define_number(d, "KEEP_MEAN", lines->keep_mean),
            nk_cl_define_float(d, "EPSILON", lines->epsilon);
    nk_cl_add_launch(d, instruction->op == NK_OP_reduce    ? plan_reduction(d)
                        : instruction->op == NK_OP_softmax ? "softmax"
                                                           : "normalize");
}

static void pass_planes(NkClDraft *d, const char *name, int operand) {
    const NkReference *reference = &d->instruction->operands[operand];
    const char *prefix = nk_cl_pass(d, name, operand, false);
    nk_cl_define(d, nk_format(d->context, "%s_PLANE(outer)", prefix), "%s",
                 nk_cl_offset(d, reference->axes, reference->rank - 2, "outer"));
    nk_cl_define_scalar(d, nk_format(d->context, "%s_NEXT", prefix),
                        nk_cl_inner(d, operand, 1).stride);
    nk_cl_define_scalar(d, nk_format(d->context, "%s_STEP", prefix),
                        nk_cl_inner(d, operand, 0).stride);
}

void nk_cl_plan_attention(NkClPlanner *p, int layer) {
    static const char *const names[] = {"out", "queries", "keys", "values", "mask"};
    NkClDraft *d = nk_cl_draft(p, layer, NK_CL_BY_QUERIES);
    const int rank = d->instruction->operands->rank;
    const bool has_mask = !nk_cl_is(nk_cl_inner(d, 4, 0).size, 0);
    nk_cl_extend_by_output(d, NK_CL_OUTER, 0, rank - 2),
        nk_cl_extend_by_output(d, NK_CL_COLUMNS, rank - 2, rank - 1);
    for (int i = 0; i < 4 + has_mask; i++) pass_planes(d, names[i], i);
    nk_cl_define_scalar(d, "DEPTH", nk_cl_inner(d, 2, 1).size),
        nk_cl_define_scalar(d, "WIDTH", nk_cl_inner(d, 0, 0).size);
    nk_cl_define_scalar(d, "LENGTH", nk_cl_inner(d, 2, 0).size),
        nk_cl_define_number(d, "HAS_MASK", has_mask);
    nk_cl_define_float(d, "SCALE", d->instruction->attributes.attention.scale);
    nk_cl_add_launch(d, "attention");
}
