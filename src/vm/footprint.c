/* The RAM that generated C needs beyond its tensors and scratch. */
#include "kernels/micro_shape.h"
#include "vm/executable.h"

/* Elsewhere RAM matters less than a call between layers that differ in this. */
bool nk_geometry_moves(const NkExecutable *e, int layer) {
    if (!e->target->core) return e->patches.count;
    int first = layer;
    while (nk_follows_in_chain(e, first)) first--;
    return e->facts[first + e->layers[first].plan.link.followers].patches.end >
           e->facts[first].patches.begin;
}

int64_t nk_header_bytes(const NkExecutable *e) {
    enum { WORD = 8 };
    const NkProgram *program = e->program;
    enum { OPENCL = 1088 }; // its handle, and the text of an error
    const int fixed =
        e->target->core ? (3 + e->target->for_accelerator) * WORD : 64 + e->target->opencl * OPENCL;
    if (!program->slot_count) return fixed;
    int64_t pairs = 2 + program->heap_count;
    for (int i = 0; i < e->layer_count; i++)
        if (nk_geometry_moves(e, i))
            pairs += (i + 1 < e->layer_count ? e->layers[i + 1].scratch_place : e->geometry.count) -
                     e->layers[i].scratch_place;
    return fixed +
           nk_round_up((ptrdiff_t)(program->slot_count + program->symbols.count + 2 * pairs) * WORD,
                       nk_alignment(e->target));
}

/* The depth of a call to each kernel, the most seen on any core with GCC and Clang, and a margin.
 */
static int64_t kernel_stack(const NkPlan *plan) {
    if (plan->link.followers && !plan->pace.period) return 12 << 10;
    switch (plan->kernel) {
    case NK_KERNEL_byte_conv:
    case NK_KERNEL_byte_depthwise: return 12 << 10;
    case NK_KERNEL_micro_copy:
    case NK_KERNEL_byte_softmax: return 544;
    case NK_KERNEL_micro_conv:
        return plan->form & NK_MICRO_DIRECT &&
                       !(plan->form & (NK_MICRO_FINISHES | NK_MICRO_AS_FLOAT))
                   ? 544
                   : 1024;
    default: return nk_is_micro_kernel(plan->kernel) ? 1024 : 8 << 10;
    }
}

int64_t nk_stack_bytes(const NkExecutable *e) {
    const NkProgram *program = e->program;
    int64_t deepest = 0;
    if (!e->target->core) return 0;
    for (int i = 0; i < e->layer_count; i++)
        deepest = nk_size_max(deepest, kernel_stack(&e->layers[i].plan));
    return deepest + 8 * ((int64_t)program->inputs.count + program->outputs.count) +
           (program->slot_count ? 256 : 0);
}

int64_t nk_ram_bytes(const NkExecutable *e, int threads) {
    return nk_header_bytes(e) + nk_arena_bytes(e, e->typical_slots, threads) + nk_stack_bytes(e);
}
