/* The sizes, strides and offsets of the operands. Those of layers that have dynamic ones are copied
 * to the arena and patched there. The rest stay constants, and equal ones are shared. */
#include "backends/c/emit.h"

typedef struct Table {
    NkText text;
    int32_t count;
    NkTable known;
} Table;

typedef struct Printer {
    const NkEmitter *e;
    Table fixed, moving;
    int32_t *places;  /* in its table, by the place in the executable's geometry */
    ptrdiff_t *shift; /* what an offset gains, since plain constants move into the weights */
} Printer;

static void add_axes(Printer *p, bool moves, int32_t place, const NkAxis *axes, int count) {
    Table *table = moves ? &p->moving : &p->fixed;
    void **first = nk_entry(p->e->context, &table->known, axes, (size_t)count * sizeof *axes);
    if (*first && !moves) {
        for (int i = 0; i < count; i++) p->places[place + i] = ((int32_t *)*first)[i];
        return;
    }
    *first = &p->places[place];
    nk_print(&table->text, "\n   ");
    for (int i = 0; i < count; i++) {
        p->places[place + i] = table->count++;
        nk_print(&table->text, " {%td, %td},", axes[i].size, axes[i].stride);
    }
}

static void add_layer(Printer *p, int index) {
    const NkExecutable *x = p->e->executable;
    const NkLayer *layer = &x->layers[index];
    const bool moves = nk_geometry_moves(x, index);
    add_axes(p, moves, layer->scratch_place,
             &(NkAxis){0, (ptrdiff_t)nk_scratch_offset(x, index, x->typical_slots, p->e->threads)},
             1);
    for (int i = 0; i < layer->operand_count; i++) {
        const NkReference *reference = &x->facts[index].instruction->operands[i];
        const int32_t place = layer->operands[i].place, count = 1 + reference->rank;
        NkAxis axes[1 + NK_MAX_AXES];
        memcpy(axes, &x->geometry.items[place], (size_t)count * sizeof *axes);
        if (reference->space == NK_IN_CONSTANT)
            axes->stride += p->shift[place] = nk_max(x->constant_offsets[reference->index], 0);
        add_axes(p, moves, place, axes, count);
    }
}

static void print_patches(const Printer *p, NkText *text) {
    const NkExecutable *x = p->e->executable;
    nk_print(text, "static const NkAxis nk_moving_geometry[] = {%s};\n\n", p->moving.text.data);
    nk_print(text, "/* The numbers in that which are a slot plus a constant. */\n"
                   "static const struct {\n    int32_t place, is_stride, slot;\n    ptrdiff_t "
                   "plus;\n} nk_patches[] = {");
    for (int i = 0; i < x->patches.count; i++) {
        const NkPatch patch = x->patches.items[i];
        nk_print(text, "%s{%d, %d, %d, %td},", i % 6 ? " " : "\n    ", p->places[patch.place],
                 patch.is_stride, patch.slot, p->shift[patch.place]);
    }
    nk_print(text, "};\n\n");
}

const int32_t *nk_emit_geometry(const NkEmitter *e, NkText *text) {
    const NkExecutable *x = e->executable;
    Printer p = {e,
                 {.text = nk_text(e->context)},
                 {.text = nk_text(e->context)},
                 NK_NEW(e->context, int32_t, x->geometry.count),
                 NK_NEW(e->context, ptrdiff_t, x->geometry.count)};
    for (int i = 0; i < x->layer_count; i++) add_layer(&p, i);
    nk_print(
        text,
        "/* A line says where a scratch starts, or gives an operand's ring, offset and axes. */\n"
        "static const NkAxis nk_geometry[] = {%s};\n\n",
        p.fixed.count ? p.fixed.text.data : "{0, 0}");
    if (x->patches.count) print_patches(&p, text);
    return p.places;
}
