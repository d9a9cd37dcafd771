#include "backends/opencl/draft.h"

#include "backends/c/emit.h"
#include "kernels/byte_shape.h"

#include <ctype.h>

NkClDraft *nk_cl_draft(NkClPlanner *p, int layer, NkClShape shape) {
    const NkExecutable *x = p->executable;
    NkClDraft *d = NK_NEW(p->context, NkClDraft, 1);
    *d = (NkClDraft){p,
                     p->context,
                     layer,
                     x->facts[layer].instruction,
                     .variant = {shape, .extents = {1, 1, 1}, .depth = 1},
                     .launch = {0, p->arguments.count, 0, {p->factors.count, 0}}};
    NkText *texts[] = {&d->macros, &d->functions, &d->parameters, &d->opened,    &d->operands,
                       &d->names,  d->extents,    d->extents + 1, d->extents + 2};
    for (int i = 0; i < NK_COUNT(texts); i++) *texts[i] = nk_text(p->context);
    nk_resolve(&d->call, &x->layers[layer], x->bases, x->geometry.items);
    nk_cl_define_number(d, "BY_VECTORS", shape <= NK_CL_BY_LINES);
    return d;
}

void nk_cl_define(NkClDraft *d, const char *name, const char *format, ...) {
    const size_t length = strcspn(name, "(");
    void **known = nk_entry(d->context, &d->planner->known_macros, name, length);
    if (!*known) nk_print(&d->planner->undefines, "#undef %.*s\n", (int)length, name);
    *known = d;
    va_list arguments;
    va_start(arguments, format);
    nk_print(&d->macros, "#define %s ", name);
    nk_print_arguments(&d->macros, format, arguments);
    nk_print(&d->macros, "\n");
    va_end(arguments);
}

void nk_cl_define_number(NkClDraft *d, const char *name, int64_t value) {
    // The least int is no literal.
    nk_cl_define(d, name, value < 0 ? "(%lld - 1)" : "%lld", (long long)value + (value < 0));
}

void nk_cl_define_float(NkClDraft *d, const char *name, float value) {
    nk_cl_define(d, name, "(%s)", nk_c_float(d->context, value));
}

void nk_cl_define_scalar(NkClDraft *d, const char *name, NkScalar scalar) {
    nk_cl_define(d, name, "%s", nk_cl_scalar(d, scalar));
}

const char *nk_cl_scalar(NkClDraft *d, NkScalar scalar) {
    if (!scalar.in_slot)
        return nk_format(d->context, scalar.value < 0 ? "(%lld)" : "%lld", (long long)scalar.value);
    int at = 0;
    while (at < d->slots.count && d->slots.items[at] != scalar.value) at++;
    const char *name = nk_format(d->context, "size%d", at);
    if (at < d->slots.count) return name;
    NK_PUSH(d->context, d->slots, (int32_t)scalar.value);
    nk_cl_pass_number(d, name, nk_cl_argument(NK_CL_NO_BUFFER, scalar));
    return name;
}

/* Whether `outer` runs on from `inner`, as far as fixed numbers can show. */
static bool continues(NkScalarAxis outer, NkScalarAxis inner) {
    if (outer.size.in_slot || inner.size.in_slot || outer.stride.in_slot || inner.stride.in_slot)
        return false;
    return outer.stride.value == inner.size.value * inner.stride.value &&
           nk_size_mul(outer.size.value, inner.size.value) <= INT32_MAX;
}

const char *nk_cl_offset(NkClDraft *d, const NkScalarAxis *axes, int count, const char *index) {
    NkScalarAxis merged[NK_MAX_AXES];
    NkText text = nk_text(d->context);
    int used = 0;
    for (int i = count - 1; i >= 0; i--) {
        if (!axes[i].size.in_slot && axes[i].size.value <= 1) continue;
        if (used && continues(axes[i], merged[used - 1]))
            merged[used - 1].size.value *= axes[i].size.value;
        else
            merged[used++] = axes[i];
    }
    const char *rest = nk_format(d->context, used > 1 ? "(uint)(%s)" : "(%s)", index);
    for (int i = 0; i < used; i++) {
        const char *size = i + 1 < used ? nk_cl_scalar(d, merged[i].size) : NULL;
        if (!nk_cl_is(merged[i].stride, 0))
            nk_print(&text, "%s(int)(%s%s%s) * %s", text.length ? " + " : "", rest,
                     size ? " % " : "", size ? size : "", nk_cl_scalar(d, merged[i].stride));
        if (size) rest = nk_format(d->context, "%s / %s", rest, size);
    }
    return nk_format(d->context, "(%s)", text.length ? text.data : "0");
}

void nk_cl_multiply_extent(NkClDraft *d, int extent, NkScalar size, int64_t unit) {
    const NkClArgument where = nk_cl_argument(0, size);
    const int64_t typical = nk_size_min(
        nk_size_max(nk_scalar_value(size, d->planner->executable->typical_slots), 1), INT32_MAX);
    if (nk_cl_is(size, 1)) return;
    NK_PUSH(d->context, d->planner->factors, (NkClFactor){extent, where.slot, where.value, unit});
    d->variant.extents[extent] =
        nk_size_min(d->variant.extents[extent] * ((typical + unit - 1) / unit), INT32_MAX);
    if (unit == 1)
        nk_print(&d->extents[extent], " * %s", nk_cl_scalar(d, size));
    else
        nk_print(&d->extents[extent], " * DIV_UP(%s, %lld)", nk_cl_scalar(d, size),
                 (long long)unit);
}

void nk_cl_extend_by_output(NkClDraft *d, int extent, int first, int end) {
    for (int i = first; i < end; i++)
        nk_cl_multiply_extent(d, extent, d->instruction->operands->axes[i].size, 1);
}

const char *nk_cl_type(NkElement element, bool as_bits) {
    static const char *const types[] = {[1] = "uchar", [2] = "ushort", [4] = "uint", [8] = "ulong"};
    if (element == NK_F32 && !as_bits) return "float";
    return types[nk_element_bytes(element)] +
           (!as_bits && !nk_is_real(element) && nk_element_format(element).is_signed);
}

static const char *comma(const NkText *text) { return text->length ? ", " : ""; }

void nk_cl_pass_buffer(NkClDraft *d, const char *name, const char *type, NkClArgument place) {
    nk_print(&d->parameters, "%sglobal char *%s_base, ulong %s_offset", comma(&d->parameters), name,
             name);
    nk_print(&d->opened, "%s(global %s *)(%s_base + %s_offset)", comma(&d->opened), type, name,
             name);
    nk_print(&d->operands, "%sglobal %s *%s", comma(&d->operands), type, name);
    nk_print(&d->names, "%s%s", comma(&d->names), name);
    NK_PUSH(d->context, d->planner->arguments, place);
}

void nk_cl_pass_number(NkClDraft *d, const char *name, NkClArgument number) {
    nk_print(&d->parameters, "%sint %s", comma(&d->parameters), name);
    nk_print(&d->opened, "%s%s", comma(&d->opened), name);
    nk_print(&d->operands, "%sint %s", comma(&d->operands), name);
    nk_print(&d->names, "%s%s", comma(&d->names), name);
    NK_PUSH(d->context, d->planner->arguments, number);
}

NkClArgument nk_cl_add_piece(NkClPlanner *p, NkClPiece piece, const void *key, size_t key_bytes) {
    NkText whole = nk_text(p->context);
    nk_append(&whole, (int[]){(int)piece.packing, piece.groups, piece.unit}, 3 * sizeof(int));
    nk_append(&whole, key, key_bytes);
    void **known = nk_entry(p->context, &p->known_pieces, whole.data, whole.length);
    if (!*known) {
        piece.offset = (p->plan.weight_bytes + 63) / 64 * 64,
        piece.bytes = nk_cl_piece_bytes(p, piece);
        if (piece.bytes > INT32_MAX)
            nk_fail(p->context, NNKILN_UNSUPPORTED,
                    "for OpenCL, each tensor of weights must take less than 2 GiB");
        p->plan.weight_bytes = piece.offset + piece.bytes;
        NK_PUSH(p->context, p->pieces, piece);
        *known = nk_duplicate(p->context, &piece.offset, sizeof piece.offset);
    }
    return (NkClArgument){NK_BASE_WEIGHTS, NK_CL_FIXED, *(const int64_t *)*known};
}

NkClArgument nk_cl_place_of(NkClDraft *d, int operand) {
    const NkReference *reference = &d->instruction->operands[operand];
    if (reference->space == NK_IN_SLOTS)
        d->planner->plan.slot_count = d->planner->executable->program->slot_count;
    if (reference->space != NK_IN_CONSTANT)
        return nk_cl_argument(d->call.layer->operands[operand].base, reference->offset);
    NkClArgument place =
        nk_cl_add_piece(d->planner, (NkClPiece){NK_CL_AS_IT_IS, .source = reference->index},
                        &reference->index, sizeof(int));
    if (reference->offset.in_slot)
        place.slot = (int32_t)reference->offset.value;
    else
        place.value += reference->offset.value;
    return place;
}

static char *capitals(NkContext *context, const char *name) {
    char *copy = nk_format(context, "%s", name);
    for (char *c = copy; *c; c++) *c = (char)toupper((unsigned char)*c);
    return copy;
}

const char *nk_cl_pass(NkClDraft *d, const char *name, int operand, bool as_bits) {
    NkContext *c = d->context;
    const NkElement element = d->instruction->operands[operand].element;
    const char *prefix = capitals(c, name), *type = nk_cl_type(element, as_bits),
               *kind = nk_element_name(element);
    nk_cl_pass_buffer(d, name, type, nk_cl_place_of(d, operand));
    nk_cl_define(d, nk_format(c, "%s_TYPE", prefix), "%s", type);
    if (as_bits && nk_is_byte(element))
        nk_cl_define_number(d, nk_format(c, "%s_FLIP", prefix), nk_sign_flip(&d->call, operand));
    if (as_bits) return prefix;
    nk_cl_define(d, nk_format(c, "%s_%s", prefix, operand ? "READ" : "WRITE"), "%s_%s",
                 operand ? "read" : "write", kind);
    if (operand > 1) return prefix;
    const NkElement tested[] = {NK_BOOL, NK_F16, NK_BF16, NK_I32, NK_U64};
    nk_cl_define_number(d, nk_format(c, "%s_REAL", prefix), nk_is_real(element));
    for (int i = 0; i < NK_COUNT(tested) && !operand; i++)
        nk_cl_define_number(d, nk_format(c, "OUT_%s", capitals(c, nk_element_name(tested[i]))),
                            element == tested[i]);
    return prefix;
}

const char *nk_cl_pass_rows(NkClDraft *d, const char *name, int operand, bool as_bits) {
    const NkReference *reference = &d->instruction->operands[operand];
    const int last = (int)nk_min(reference->rank, d->instruction->operands->rank) - 1;
    const NkScalarAxis inner = reference->axes[last];
    const char *prefix = nk_cl_pass(d, name, operand, as_bits);
    nk_cl_define(d, nk_format(d->context, "%s_ROW(row)", prefix), "%s",
                 nk_cl_offset(d, reference->axes, last, "row"));
    nk_cl_define_scalar(d, nk_format(d->context, "%s_STEP", prefix),
                        nk_cl_is(inner.size, 1) ? nk_cl_fixed(1) : inner.stride);
    return prefix;
}

static void print_load(NkText *text, NkStep step) {
    if (step.arguments[0])
        nk_print(text, "READ(extra%d, EXTRA%d, row, column, n)", step.arguments[0],
                 step.arguments[0]);
    else
        nk_print(text, "result");
}

void nk_cl_print_evaluate(NkClDraft *d, NkExpression expression) {
    nk_print(&d->functions,
             "NK_INLINE vf NAME(evaluate)(OPERANDS, vf result, int row, int column, int n) {\n");
    for (int i = 0; i < expression.count; i++)
        d->planner->functions[expression.steps[i].function] = true;
    if (expression.count)
        nk_print_steps(&d->functions, expression, print_load);
    else
        nk_print(&d->functions, "    return result;\n");
    nk_print(&d->functions, "}\n");
}

void nk_cl_pass_output(NkClDraft *d) {
    const bool has_levels =
        nk_works_on_levels(d->instruction->op) && nk_is_byte(nk_element(&d->call, 0));
    nk_cl_pass_rows(d, "out", 0, has_levels);
    if (has_levels) return;
    for (int i = nk_first_extra(d->instruction); i < d->instruction->operand_count; i++)
        nk_cl_pass_rows(d, nk_format(d->context, "extra%d", i), i, false);
    nk_cl_print_evaluate(d, d->instruction->expression);
}

static int add_variant(NkClDraft *d, const char *file) {
    NkClPlanner *p = d->planner;
    const char *key = nk_format(d->context, "%s\n%s", file, d->macros.data);
    void **known = nk_entry(d->context, &p->known_variants, key, strlen(key));
    if (*known) return *(const int *)*known;
    *known = nk_duplicate(d->context, &p->variants.count, sizeof(int));
    d->variant.first_part = p->parts.count, d->variant.depth = nk_size_max(d->variant.depth, 1);
    nk_cl_add_text(p, d->macros.data);
    nk_cl_add_file(p, nk_format(d->context, "backends/opencl/kernels/%s.cl", file));
    nk_cl_add_file(p, "backends/opencl/kernels/entry.cl");
    NK_PUSH(d->context, p->parts, NK_CL_UNDEFINES);
    d->variant.part_count = p->parts.count - d->variant.first_part;
    NK_PUSH(d->context, p->variants, d->variant);
    return p->variants.count - 1;
}

void nk_cl_add_launch(NkClDraft *d, const char *file) {
    static const char *const extents[] = {"OUTER", "ROWS", "COLUMNS"};
    NkClPlanner *p = d->planner;
    for (int i = 0; i < NK_CL_EXTENTS; i++)
        nk_cl_define(d, extents[i], "(1%s)", d->extents[i].data);
    nk_cl_define(d, "PARAMETERS", "%s", d->parameters.data),
        nk_cl_define(d, "OPENED", "%s", d->opened.data);
    nk_cl_define(d, "OPERANDS", "%s", d->operands.data),
        nk_cl_define(d, "ARGUMENTS", "%s", d->names.data);
    nk_append(&d->macros, d->functions.data, d->functions.length);
    d->launch.variant = add_variant(d, file);
    d->launch.argument_count = p->arguments.count - d->launch.first_argument;
    d->launch.factors.count = p->factors.count - d->launch.factors.first;
    NK_PUSH(d->context, p->launches, d->launch);
    p->kernel_names[d->layer] = file;
}
