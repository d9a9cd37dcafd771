/* Emits the bytecode that evaluates dimensions, each at most once. */
#include "lower/lowering.h"

void nk_emit_scalar_op(NkLowering *l, NkOp op, int64_t immediate) {
    NK_PUSH(l->context, *l->code, (NkInstruction){.op = op, .immediate = immediate});
}

void nk_push_scalar(NkLowering *l, NkScalar scalar) {
    nk_emit_scalar_op(l, scalar.in_slot ? NK_OP_load : NK_OP_push, scalar.value);
}

NkScalar nk_store_scalar(NkLowering *l) {
    nk_emit_scalar_op(l, NK_OP_store, l->program->slot_count);
    return (NkScalar){l->program->slot_count++, true};
}

static NkScalar remember(NkLowering *l, NkTable *table, const void *key, size_t size,
                         NkScalar scalar) {
    void *copy = nk_duplicate(l->context, &scalar, sizeof scalar);
    *nk_entry(l->context, table, key, size) = copy;
    return scalar;
}

/* What depends on data is worked out in the body, where it is needed. */
static NkInstructions *switch_code(NkLowering *l, bool late) {
    NkInstructions *before = l->code;
    l->code = late ? &l->program->body : &l->program->shape_code;
    return before;
}

static NkScalar lower_atom(NkLowering *l, const NkAtom *atom) {
    static const NkOp ops[] = {
        [NK_ATOM_DIV] = NK_OP_div, [NK_ATOM_MIN] = NK_OP_min, [NK_ATOM_MAX] = NK_OP_max};
    NkTable *table = atom->late && atom->kind != NK_ATOM_SYMBOL ? &l->late_slots : &l->slots;
    const NkScalar *known = nk_find(table, &atom->id, sizeof atom->id);
    if (known) return *known;
    if (atom->kind == NK_ATOM_SYMBOL)
        return remember(l, table, &atom->id, sizeof atom->id,
                        (NkScalar){l->program->slot_count++, true});
    NkScalar left = nk_lower_dim(l, atom->left), right = nk_lower_dim(l, atom->right);
    NkInstructions *code = switch_code(l, atom->late);
    nk_push_scalar(l, left);
    nk_push_scalar(l, right);
    nk_emit_scalar_op(l, ops[atom->kind], 0);
    NkScalar slot = nk_store_scalar(l);
    l->code = code;
    return remember(l, table, &atom->id, sizeof atom->id, slot);
}

NkScalar nk_symbol_slot(NkLowering *l, NkDim symbol) {
    return lower_atom(l, symbol.sum->terms[0].factors[0]);
}

static void push_term(NkLowering *l, const NkTerm *term) {
    for (int i = 0; i < NK_MAX_DEGREE && term->factors[i]; i++) {
        nk_push_scalar(l, lower_atom(l, term->factors[i]));
        if (i) nk_emit_scalar_op(l, NK_OP_mul, 0);
    }
    if (term->coefficient == 1) return;
    nk_emit_scalar_op(l, NK_OP_push, term->coefficient);
    nk_emit_scalar_op(l, NK_OP_mul, 0);
}

NkScalar nk_lower_dim(NkLowering *l, NkDim dim) {
    if (!dim.sum) return (NkScalar){dim.constant, false};
    const NkTerm *first = dim.sum->terms;
    if (!dim.constant && dim.sum->count == 1 && first->coefficient == 1 && !first->factors[1])
        return lower_atom(l, first->factors[0]);
    NkTable *table = dim.sum->late ? &l->late_slots : &l->slots;
    const NkScalar *known = nk_find(table, &dim, sizeof dim);
    if (known) return *known;
    // Atoms go to their slots first, so that the stack stays shallow.
    for (const NkTerm *term = dim.sum->terms; term < dim.sum->terms + dim.sum->count; term++)
        for (int i = 0; i < NK_MAX_DEGREE && term->factors[i]; i++) lower_atom(l, term->factors[i]);
    NkInstructions *code = switch_code(l, dim.sum->late);
    for (int i = 0; i < dim.sum->count; i++) {
        push_term(l, &dim.sum->terms[i]);
        if (i) nk_emit_scalar_op(l, NK_OP_add, 0);
    }
    if (dim.constant) {
        nk_emit_scalar_op(l, NK_OP_push, dim.constant);
        nk_emit_scalar_op(l, NK_OP_add, 0);
    }
    NkScalar slot = nk_store_scalar(l);
    l->code = code;
    return remember(l, table, &dim, sizeof dim, slot);
}

void nk_lower_symbols(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->symbols.count; i++) {
        const NkAtom *atom = g->symbols.items[i].sum->terms[0].factors[0];
        NK_PUSH(l->context, l->program->symbols, (NkSymbol){atom->name, .range = atom->range});
        lower_atom(l, atom);
    }
    for (int i = 0; i < g->requirements.count; i++) {
        nk_push_scalar(l, nk_lower_dim(l, g->requirements.items[i].zero));
        NK_PUSH(l->context, l->program->shape_code,
                (NkInstruction){.op = NK_OP_check, .name = g->requirements.items[i].message});
    }
}
