/* The operands and the layers, as constants. */
#include "backends/c/emit.h"

static void print_operands(const NkEmitter *e, NkText *text, const int32_t *places) {
    nk_print(text, "static const NkOperand nk_operands[] = {\n");
    for (int i = 0; i < e->executable->layer_count; i++) {
        const NkLayer *layer = &e->executable->layers[i];
        for (const NkOperand *operand = layer->operands;
             operand < layer->operands + layer->operand_count; operand++)
            nk_print(text, "%s{%d, %d, %d, %d},", operand == layer->operands ? "    " : " ",
                     operand->base < nk_first_constant_base(e->program) ? operand->base
                                                                        : NK_BASE_WEIGHTS,
                     places[operand->place], operand->element, operand->rank);
        nk_print(text, "\n");
    }
    nk_print(text, "};\n\n");
}

void nk_print_attribute_fields(const NkEmitter *e, NkText *text, const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    for (const NkField *field = info->fields; field->name; field++) {
        if (nk_field_is_default(&instruction->attributes, field)) continue;
        nk_print(text, ",\n     .attributes.%s.%s = %s",
                 nk_works_on_levels(instruction->op) ? "bytes" : info->attribute_struct,
                 field->name, field->count > 1 ? "{" : "");
        for (int i = 0; i < field->count; i++) {
            const void *value = nk_field_at(&instruction->attributes, field, i);
            nk_print(text, "%s%s", i ? ", " : "",
                     field->is_float ? nk_c_float(e->context, *(const float *)value)
                                     : nk_format(e->context, "%d", *(const int32_t *)value));
        }
        if (field->count > 1) nk_print(text, "}");
    }
}

static void print_layer(const NkEmitter *e, NkText *text, int index, int first_operand,
                        const int32_t *places) {
    const NkLayer *layer = &e->executable->layers[index];
    const NkPlan *plan = &layer->plan;
    nk_print(text, "    /* \"%s\" */\n    {nk_operands + %d, %d, %d, %d, %td,\n",
             nk_c_comment(e->context, e->executable->facts[index].instruction->name), first_operand,
             layer->operand_count, layer->first_extra, places[layer->scratch_place],
             layer->packed_offset);
    nk_print(text,
             "     .plan = {NK_KERNEL_%s, {%d, %d}, %d, %d, %d, %d, %d, %d, %d, %d, %s, %s, %s, "
             "%td, %td, "
             "{%td, %td}, {%d, %d, "
             "%td, %td, %td}, {%d, %d, %d}}",
             nk_kernel_name(plan->kernel), plan->block[0], plan->block[1], plan->factor, plan->form,
             plan->prepacked, plan->weights, plan->biases, e->expression_ids[index], plan->residual,
             plan->slopes, nk_c_float(e->context, plan->low), nk_c_float(e->context, plan->high),
             nk_c_float(e->context, plan->cost), plan->shared_scratch, plan->worker_scratch,
             plan->rounded.size, plan->rounded.stride, plan->link.followers, plan->link.step,
             plan->link.ring, plan->link.ring_offset, plan->link.scratch, plan->pace.start,
             plan->pace.period, plan->pace.rows);
    nk_print_attribute_fields(e, text, e->executable->facts[index].instruction);
    nk_print(text, "},\n");
}

void nk_emit_tables(NkEmitter *e, NkText *text) {
    const int32_t *places = nk_emit_geometry(e, text);
    if (!e->executable->layer_count) {
        nk_print(text, "static const NkLayer *const nk_layers = NULL;\n\n");
        return;
    }
    print_operands(e, text, places);
    nk_print(text, "static const NkLayer nk_layers[] = {\n");
    for (int i = 0, operands = 0; i < e->executable->layer_count;
         operands += e->executable->layers[i++].operand_count)
        print_layer(e, text, i, operands, places);
    nk_print(text, "};\n\n");
}
