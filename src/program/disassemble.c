#include "program/program.h"

void nk_print_attributes(NkText *text, const NkField *fields, const NkAttributes *attributes) {
    for (const NkField *field = fields; field->name; field++) {
        if (nk_field_is_default(attributes, field)) continue;
        nk_print(text, " %s=", field->name);
        for (int i = 0; i < field->count; i++) {
            const void *value = nk_field_at(attributes, field, i);
            nk_print(text, "%s%.9g", i ? "," : "",
                     field->is_float ? *(const float *)value : (double)*(const int32_t *)value);
        }
    }
}

static void print_argument(NkText *text, NkExpression expression, int index) {
    NkStep step = expression.steps[index];
    if (step.function == NK_FN_CONSTANT)
        nk_print(text, "%g", step.value);
    else if (step.function <= NK_FN_SPLAT)
        nk_print(text, "@%d", step.arguments[0]);
    else
        nk_print(text, "t%d", index);
}

void nk_print_expression(NkText *text, NkExpression expression) {
    for (int i = 0; i < expression.count; i++) {
        const NkFunctionInfo *info = &nk_functions[expression.steps[i].function];
        if (!info->arity) continue;
        nk_print(text, i < expression.count - 1 ? " t%d=" : " ", i);
        nk_print(text, "%s(", info->name);
        for (int j = 0; j < info->arity; j++) {
            print_argument(text, expression, expression.steps[i].arguments[j]);
            nk_print(text, j < info->arity - 1 ? "," : ")");
        }
    }
}

static void print_scalar(NkText *text, const char *prefix, NkScalar scalar) {
    nk_print(text, "%s%s%lld", prefix, scalar.in_slot ? "$" : "", (long long)scalar.value);
}

static void print_operand(NkText *text, int position, const NkReference *operand) {
    static const char *const spaces[] = {"arena", "constant", "input", "output",
                                         "slots", "heap",     "ring"};
    nk_print(text, "        @%d %s %s", position, nk_element_name(operand->element),
             spaces[operand->space]);
    if (operand->space != NK_IN_ARENA && operand->space != NK_IN_SLOTS &&
        operand->space != NK_IN_RING)
        nk_print(text, "%d", operand->index);
    print_scalar(text, "+", operand->offset);
    for (int i = 0; i < operand->rank; i++)
        print_scalar(text, i ? "," : " [", operand->axes[i].size);
    for (int i = 0; i < operand->rank; i++)
        print_scalar(text, i ? "," : "] by [", operand->axes[i].stride);
    nk_print(text, "]");
    if (operand->ring) nk_print(text, " in a ring of %d", operand->ring);
    nk_print(text, "\n");
}

static void print_code(NkText *text, const char *title, NkInstructions code) {
    nk_print(text, "%s:\n", title);
    for (int i = 0; i < code.count; i++) {
        const NkInstruction *instruction = &code.items[i];
        const NkOpInfo *info = nk_op_info(instruction->op);
        nk_print(text, "%5d %s", i, info->name);
        if (nk_has_immediate(instruction->op))
            print_scalar(text, " ",
                         (NkScalar){instruction->immediate, instruction->op == NK_OP_load ||
                                                                instruction->op == NK_OP_store});
        if (instruction->chained) nk_print(text, " chained");
        if (instruction->period)
            nk_print(text, " streamed at %d+%dy", instruction->start, instruction->period);
        nk_print_attributes(text, info->fields, &instruction->attributes);
        nk_print_expression(text, instruction->expression);
        if (instruction->name)
            nk_print(text, "  ; %s", nk_printable(text->context, instruction->name));
        nk_print(text, "\n");
        for (int j = 0; j < instruction->operand_count; j++)
            print_operand(text, j, &instruction->operands[j]);
    }
}

void nk_disassemble(NkText *text, const NkProgram *program) {
    for (int i = 0; i < program->symbols.count; i++) {
        const NkSymbol *symbol = &program->symbols.items[i];
        nk_print(text, "symbol $%d = %s in %lld..%lld\n", i,
                 nk_printable(text->context, symbol->name), (long long)symbol->range.low,
                 (long long)symbol->range.high);
    }
    print_scalar(text, "tensor bytes: ", program->tensor_bytes);
    nk_print(text, "\n");
    if (program->shape_code.count) print_code(text, "shape code", program->shape_code);
    print_code(text, "body", program->body);
}
