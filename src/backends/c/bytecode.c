/* The shape code and the body, as C. */
#include "backends/accel/emit.h"

const char *nk_c_scalar(const NkEmitter *e, NkScalar scalar) {
    return nk_format(e->context, scalar.in_slot ? "slot[%lld]" : "%lld", (long long)scalar.value);
}

/* The stack holds the text of each value. */
typedef struct Translation {
    const NkEmitter *e;
    NkText *text;
    bool in_body;
    const char *stack[NK_STACK_DEPTH + 1];
    int depth;
} Translation;

static void translate_check(const Translation *t, const char *value, const char *message) {
    NkText literal = nk_text(t->e->context);
    nk_print_literal(&literal, message, strlen(message));
    if (t->in_body)
        nk_print(t->text, "    if (%s != 0) return state->failure = %s, NK_FAILED_CHECK;\n", value,
                 literal.data);
    else
        nk_print(t->text, "    valid &= %s == 0; /* \"%s\" */\n", value,
                 nk_c_comment(t->e->context, message));
}

static void translate(Translation *t, const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    const char *top = t->stack[t->depth];
    long long immediate = instruction->immediate;
    t->depth += info->pushes - info->pops;
    switch (instruction->op) {
    case NK_OP_push:
    case NK_OP_load:
        t->stack[t->depth] =
            nk_c_scalar(t->e, (NkScalar){immediate, instruction->op == NK_OP_load});
        break;
    case NK_OP_store: nk_print(t->text, "    slot[%lld] = %s;\n", immediate, top); break;
    case NK_OP_check: translate_check(t, top, instruction->name); break;
    case NK_OP_jump: nk_print(t->text, "    goto at%lld;\n", immediate); break;
    case NK_OP_jump_unless:
        nk_print(t->text, "    if (%s == 0) goto at%lld;\n", top, immediate);
        break;
    case NK_OP_reserve:
        nk_print(t->text,
                 "    if (!nk_reserve(state->allocator, &state->blocks[%lld], %s)) return "
                 "NK_NO_MEMORY;\n    bases[%lld] = state->blocks[%lld].data;\n",
                 immediate, top, nk_first_heap_base(t->e->program) + immediate, immediate);
        break;
    default:
        nk_print(t->text, "    stack[%d] = nk_size_%s(%s, %s);\n", t->depth, info->name,
                 t->stack[t->depth], top);
        t->stack[t->depth] = nk_format(t->e->context, "stack[%d]", t->depth);
    }
}

/* Returns how many it took: those that run back to back, with their geometry in the same table. */
static int print_layers(const NkEmitter *e, NkText *text, int first) {
    const NkExecutable *x = e->executable;
    const NkLayerFacts *facts = &x->facts[first];
    const bool moves = nk_geometry_moves(x, first);
    int end = first + 1;
    while (!e->tiler && end < facts->run_end && nk_geometry_moves(x, end) == moves) end++;
    if (facts->late && nk_length(facts->patches))
        nk_print(text, "    nk_patch(state, %td, %td);\n", facts->patches.begin,
                 facts->patches.end);
    if (x->patches.count)
        nk_print(text, "    frame.geometry = %s;\n", moves ? "state->geometry" : "nk_geometry");
    const char *call = e->opencl          ? "(NkOutcome)nk_cl_execute(&state->opencl->instance, "
                       : nk_runs_alone(e) ? "nk_execute_alone("
                                          : "nk_execute_layers(";
    if (!e->tiler || !facts->offloaded)
        nk_print(
            text,
            "    if ((outcome = %snk_layers, &(NkSpan){%d, %d}, &frame))) return (int)outcome;\n",
            call, first, end);
    if (e->tiler) nk_print_stage(e, text, first);
    return end - first;
}

void nk_emit_body(NkEmitter *e, NkText *text) {
    NkInstructions body = e->program->body;
    Translation t = {e, text, .in_body = true};
    bool *is_target = NK_NEW(e->context, bool, body.count + 1);
    for (int i = 0; i < body.count; i++)
        if (body.items[i].op == NK_OP_jump || body.items[i].op == NK_OP_jump_unless)
            is_target[body.items[i].immediate] = true;
    nk_print(text,
             "    NkOutcome outcome;\n    int64_t stack[%d];\n    (void)outcome, (void)stack, "
             "(void)frame;\n",
             NK_STACK_DEPTH + 1);
    for (int at = 0; at <= body.count; at++) {
        if (is_target[at]) nk_print(text, "at%d:;\n", at);
        if (at == body.count) break;
        if (!nk_is_layer(&body.items[at])) {
            translate(&t, &body.items[at]);
            continue;
        }
        at += print_layers(e, text, e->executable->layer_at[at]) - 1;
    }
}

static void print_evaluation(NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    Translation t = {e, text, .in_body = false};
    int64_t scratch = 0;
    for (int i = 0; i < e->executable->layer_count; i++)
        scratch =
            nk_size_max(scratch, nk_scratch_bytes(&e->executable->layers[i].plan, e->threads));
    nk_print(text,
             "\n/* Fills the slots from the symbols in the first ones. Returns the size of the "
             "arena, or 0. */\n"
             "static size_t nk_evaluate(int64_t *slot, bool checked) {\n    int64_t stack[%d];\n   "
             " bool valid = true;\n    (void)stack, (void)slot;\n",
             NK_STACK_DEPTH + 1);
    for (int i = 0; i < program->symbols.count; i++)
        nk_print(text, "    if (slot[%d] < %lld || slot[%d] > %lld) return 0;\n", i,
                 (long long)program->symbols.items[i].range.low, i,
                 (long long)program->symbols.items[i].range.high);
    for (int i = 0; i < program->shape_code.count; i++)
        translate(&t, &program->shape_code.items[i]);
    nk_print(text, "    if (checked && !valid) return 0;\n");
    int64_t rest = nk_header_bytes(e->executable) + scratch;
    if (nk_has_static_arena(e))
        nk_code(e, text, "    return @_ARENA_BYTES;\n}\n\n");
    else
        nk_print(text,
                 "    int64_t bytes = %s + %lld;\n    return bytes < nk_size_min(%lld, "
                 "PTRDIFF_MAX) ? (size_t)bytes : 0;\n}\n\n",
                 nk_c_scalar(e, program->tensor_bytes), (long long)rest, (long long)NK_MAX_BYTES);
}

static void print_binding(const NkEmitter *e, NkText *text) {
    const int patches = e->executable->patches.count;
    if (patches)
        nk_print(
            text,
            "static void nk_patch(NkState *state, int begin, int end) {\n    for (int i = begin; "
            "i < end; i++) {\n"
            "        NkAxis *axis = &state->geometry[nk_patches[i].place];\n"
            "        *(nk_patches[i].is_stride ? &axis->stride : &axis->size) = "
            "(ptrdiff_t)state->slots[nk_patches[i].slot] + nk_patches[i].plus;\n    }\n}\n\n");
    nk_print(text,
             "static bool nk_bind(NkState *state) {\n    size_t bytes = sizeof state->symbols - "
             "sizeof(int64_t);\n"
             "    if (state->bound && !memcmp(state->slots, state->symbols, bytes)) return true;\n "
             "   memcpy(state->slots, state->symbols, bytes);\n"
             "    state->bound = nk_evaluate(state->slots, true) != 0;\n");
    if (patches) nk_print(text, "    if (state->bound) nk_patch(state, 0, %d);\n", patches);
    nk_print(text, "    return state->bound;\n}\n\n");
}

/* Sizes are asked for with no state at hand, so it counts as full, and checks on it cannot apply.
 */
static void print_dims(const NkEmitter *e, NkText *text) {
    NkText lengths = nk_text(e->context);
    nk_code(e, text, "static void nk_take_dims(const $_dims *dims, int64_t *symbols) {\n");
    for (int i = 0; i < e->program->symbols.count; i++) {
        const NkSymbol *symbol = &e->program->symbols.items[i];
        if (symbol->is_state)
            nk_print(&lengths, "    slot[%d] = %lld;\n", i, (long long)symbol->range.high);
        else
            nk_print(text, "    symbols[%d] = dims->%s;\n", i, e->dimension_fields[i]);
    }
    nk_code(e, text,
            "}\n\nstatic size_t nk_measure(const $_dims *dims, int64_t *slot) {\n    "
            "nk_take_dims(dims, slot);\n%s    return nk_evaluate(slot, %s);\n}\n\n",
            lengths.data, lengths.length ? "false" : "true");
}

static void print_size_queries(const NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    nk_code(e, text,
            "size_t $_arena_bytes(const $_dims *dims) {\n    int64_t slot[%d];\n    return "
            "nk_measure(dims, slot);\n}\n\n"
            "int $_output_shape(const $_dims *dims, int output, int64_t *shape) {\n    int64_t "
            "slot[%d];\n    (void)shape;\n"
            "    if (!nk_measure(dims, slot)) return -1;\n    switch (output) {\n",
            program->slot_count, program->slot_count);
    for (int i = 0; i < program->outputs.count; i++) {
        const NkPort *port = &program->outputs.items[i];
        if (port->info.data_dependent) continue;
        nk_print(text, "    case %d:", i);
        for (int axis = 0; axis < port->info.rank; axis++)
            nk_print(text, " shape[%d] = %s;", axis, nk_c_scalar(e, port->sizes[axis]));
        nk_print(text, " return %d;\n", port->info.rank);
    }
    nk_code(e, text,
            "    default: return -1;\n    }\n}\n\nsize_t $_output_bytes(const $_dims *dims, int "
            "output) {\n    static const uint8_t element_bytes[] = {");
    for (int i = 0; i < program->outputs.count; i++)
        nk_print(text, "%d, ", nk_element_bytes(program->outputs.items[i].info.element));
    nk_code(e, text,
            "0};\n    int64_t shape[%d], count = 1;\n    int rank = $_output_shape(dims, output, "
            "shape);\n"
            "    for (int i = 0; i < rank; i++) count = nk_size_mul(count, shape[i]);\n"
            "    return rank < 0 ? 0 : (size_t)nk_size_mul(count, element_bytes[output]);\n}\n\n",
            NNKILN_MAX_RANK);
}

void nk_emit_scalar_code(NkEmitter *e, NkText *text) {
    print_evaluation(e, text);
    print_binding(e, text);
    if (!nk_takes_dims(e)) return;
    print_dims(e, text);
    print_size_queries(e, text);
}
