/* Emits the bytecode that evaluates dimensions, each at most once. */
#include "lower/lowering.h"

void nk_emit_scalar_op(NkLowering *l, NkOp op, int64_t immediate) {
    NK_PUSH(l->context, l->program->shape_code, (NkInstruction){.op = op, .immediate = immediate});
}

void nk_push_scalar(NkLowering *l, NkScalar scalar) {
    nk_emit_scalar_op(l, scalar.in_slot ? NK_OP_load : NK_OP_push, scalar.value);
}

NkScalar nk_store_scalar(NkLowering *l) {
    nk_emit_scalar_op(l, NK_OP_store, l->program->slot_count);
    return (NkScalar){l->program->slot_count++, true};
}

static NkScalar remember(NkLowering *l, const void *key, size_t size, NkScalar scalar) {
    void *copy = nk_duplicate(l->context, &scalar, sizeof scalar);
    *nk_entry(l->context, &l->slots, key, size) = copy;
    return scalar;
}

static NkScalar lower_atom(NkLowering *l, const NkAtom *atom) {
    static const NkOp ops[] = {
        [NK_ATOM_DIV] = NK_OP_div, [NK_ATOM_MIN] = NK_OP_min, [NK_ATOM_MAX] = NK_OP_max};
    const NkScalar *known = nk_find(&l->slots, &atom->id, sizeof atom->id);
    if (known) return *known;
    NkScalar left = nk_lower_dim(l, atom->left), right = nk_lower_dim(l, atom->right);
    nk_push_scalar(l, left);
    nk_push_scalar(l, right);
    nk_emit_scalar_op(l, ops[atom->kind], 0);
    return remember(l, &atom->id, sizeof atom->id, nk_store_scalar(l));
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
    const NkScalar *known = nk_find(&l->slots, &dim, sizeof dim);
    if (known) return *known;
    // Atoms go to their slots first, so that the stack stays shallow.
    for (const NkTerm *term = dim.sum->terms; term < dim.sum->terms + dim.sum->count; term++)
        for (int i = 0; i < NK_MAX_DEGREE && term->factors[i]; i++) lower_atom(l, term->factors[i]);
    for (int i = 0; i < dim.sum->count; i++) {
        push_term(l, &dim.sum->terms[i]);
        if (i) nk_emit_scalar_op(l, NK_OP_add, 0);
    }
    if (dim.constant) {
        nk_emit_scalar_op(l, NK_OP_push, dim.constant);
        nk_emit_scalar_op(l, NK_OP_add, 0);
    }
    return remember(l, &dim, sizeof dim, nk_store_scalar(l));
}

void nk_lower_symbols(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->symbols.count; i++) {
        const NkAtom *atom = g->symbols.items[i].sum->terms[0].factors[0];
        NkScalar slot = {l->program->slot_count++, true};
        NK_PUSH(l->context, l->program->symbols, (NkSymbol){atom->name, atom->range});
        remember(l, &atom->id, sizeof atom->id, slot);
        remember(l, &g->symbols.items[i], sizeof(NkDim), slot);
    }
    for (int i = 0; i < g->requirements.count; i++) {
        nk_push_scalar(l, nk_lower_dim(l, g->requirements.items[i].zero));
        NK_PUSH(l->context, l->program->shape_code,
                (NkInstruction){.op = NK_OP_check, .name = g->requirements.items[i].message});
    }
}
