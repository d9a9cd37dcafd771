/* The functions that NAME.h declares, and the shape code as C. */
#include "backends/c/emit.h"

static const char *scalar_text(const NkEmitter *e, NkScalar scalar) {
    return nk_format(e->context, scalar.in_slot ? "slot[%lld]" : "%lld", (long long)scalar.value);
}

/* The stack holds the text of each value. */
static void translate_shape_code(const NkEmitter *e, NkText *text) {
    const char *stack[NK_STACK_DEPTH + 1] = {0}, **top = stack;
    for (int i = 0; i < e->program->shape_code.count; i++) {
        const NkInstruction *instruction = &e->program->shape_code.items[i];
        switch (instruction->op) {
        case NK_OP_push:
        case NK_OP_load:
            *++top =
                scalar_text(e, (NkScalar){instruction->immediate, instruction->op == NK_OP_load});
            break;
        case NK_OP_store:
            nk_print(text, "    slot[%lld] = %s;\n", (long long)instruction->immediate, *top--);
            break;
        case NK_OP_check:
            nk_print(text, "    if (%s) return 0; /* \"%s\" */\n", *top--,
                     nk_c_comment(e->context, instruction->name));
            break;
        default:
            top--;
            nk_print(text, "    stack[%d] = nk_size_%s(%s, %s);\n", (int)(top - stack),
                     nk_op_info(instruction->op)->name, top[0], top[1]);
            *top = nk_format(e->context, "stack[%d]", (int)(top - stack));
        }
    }
}

static void print_evaluation(NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    int64_t scratch = 0;
    for (int i = 0; i < program->body.count; i++)
        scratch =
            nk_size_max(scratch, nk_scratch_bytes(&e->executable->layers[i].plan, e->threads));
    nk_include_source(e, "base/arithmetic.h");
    nk_code(e, text,
            "\n/* Fills the slots. Returns the size of the arena, or 0. */\n"
            "static size_t nk_evaluate(const $_dims *dims, int64_t *slot) {\n    int64_t "
            "stack[%d];\n    (void)stack;\n",
            NK_STACK_DEPTH + 1);
    for (int i = 0; i < program->symbols.count; i++)
        nk_print(
            text,
            "    slot[%d] = dims->%s;\n    if (slot[%d] < %lld || slot[%d] > %lld) return 0;\n", i,
            e->dimension_fields[i], i, (long long)program->symbols.items[i].range.low, i,
            (long long)program->symbols.items[i].range.high);
    translate_shape_code(e, text);
    if (nk_has_static_arena(e))
        nk_code(e, text, "    return @_ARENA_BYTES;\n}\n\n");
    else
        nk_print(text,
                 "    int64_t bytes = %s + %lld;\n    return bytes < nk_size_min(%lld, "
                 "PTRDIFF_MAX) ? (size_t)bytes : 0;\n}\n\n",
                 scalar_text(e, program->tensor_bytes), (long long)(nk_state_bytes(e) + scratch),
                 (long long)NK_MAX_BYTES);
}

static void print_size_queries(const NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    nk_code(e, text,
            "size_t $_arena_bytes(const $_dims *dims) {\n    int64_t slot[%d];\n    return "
            "nk_evaluate(dims, slot);\n}\n\n"
            "int $_output_shape(const $_dims *dims, int output, int64_t *shape) {\n    int64_t "
            "slot[%d];\n    (void)shape;\n"
            "    if (!nk_evaluate(dims, slot)) return -1;\n    switch (output) {\n",
            program->slot_count, program->slot_count);
    for (int i = 0; i < program->outputs.count; i++) {
        const NkPort *port = &program->outputs.items[i];
        nk_print(text, "    case %d:", i);
        for (int axis = 0; axis < port->info.rank; axis++)
            nk_print(text, " shape[%d] = %s;", axis, scalar_text(e, port->sizes[axis]));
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

static void print_binding(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "static bool nk_bind(NkState *state, const $_dims *dims) {\n    if (state->bound");
    for (int i = 0; i < e->program->symbols.count; i++)
        nk_print(text, " && state->slots[%d] == dims->%s", i, e->dimension_fields[i]);
    nk_print(text, ") return true;\n    state->bound = nk_evaluate(dims, state->slots) != 0;\n"
                   "    for (int i = 0; state->bound && nk_patches[i].place >= 0; i++) {\n"
                   "        NkAxis *axis = &state->geometry[nk_patches[i].place];\n"
                   "        *(nk_patches[i].is_stride ? &axis->stride : &axis->size) = "
                   "(ptrdiff_t)state->slots[nk_patches[i].slot] + nk_patches[i].plus;\n"
                   "    }\n    return state->bound;\n}\n\n");
}

static void print_state(const NkEmitter *e, NkText *text) {
    nk_print(text, "/* The start of the arena. */\ntypedef struct {\n    const NkCode *code;\n    "
                   "const char *weights;\n    NkThreads threads;\n");
    if (nk_is_dynamic(e))
        nk_print(text,
                 "    bool bound;\n    int64_t slots[%d];\n    NkAxis geometry[sizeof nk_geometry "
                 "/ sizeof(NkAxis)];\n",
                 e->program->slot_count);
    nk_print(text,
             "} NkState;\n_Static_assert(sizeof(NkState) <= %lld, \"the state does not fit\");\n\n",
             (long long)nk_state_bytes(e));
}

static void print_init(const NkEmitter *e, NkText *text) {
    unsigned sets = e->executable->target->instruction_sets;
    for (NkIsa isa = 0; isa < NK_ISA_COUNT; isa++)
        if (sets >> isa & 1) nk_code(e, text, "extern const NkCode $_code_%s;\n", nk_isa_name(isa));
    if (e->weights != NNKILN_WEIGHTS_FILE) nk_code(e, text, "extern const char $_weights[];\n");
    nk_code(e, text,
            "\nvoid $_init(void *arena) {\n    NkState *state = arena;\n    memset(state, 0, "
            "sizeof *state);\n");
    if (e->weights != NNKILN_WEIGHTS_FILE) nk_code(e, text, "    state->weights = $_weights;\n");
    if (nk_is_dynamic(e))
        nk_print(text, "    memcpy(state->geometry, nk_geometry, sizeof nk_geometry);\n");
    for (int isa = NK_ISA_COUNT - 1, first = 1; isa >= 0; isa--) {
        const char *name = nk_isa_name((NkIsa)isa);
        if (!(sets >> isa & 1)) continue;
        if (first)
            nk_code(e, text, "    state->code = &$_code_%s;\n", name);
        else
            nk_code(
                e, text,
                "#if NK_BUILDS_%s\n    if (nk_cpu_has_%s()) state->code = &$_code_%s;\n#endif\n",
                name, name, name);
        first = 0;
    }
    nk_code(e, text,
            "}\n\nvoid $_set_parallel_for(void *arena, $_parallel_for function, void *context) {\n"
            "    ((NkState *)arena)->threads = (NkThreads){function, context, @_THREADS};\n}\n\n");
}

static void print_set_weights(const NkEmitter *e, NkText *text) {
    const char *header = nk_weights_header(e);
    nk_code(
        e, text,
        "int $_set_weights(void *arena, const void *weights, size_t bytes) {\n"
        "    if (bytes != @_WEIGHTS_BYTES || (uintptr_t)weights %% @_ARENA_ALIGN || "
        "memcmp(weights, \"%s\", %zu)) return @_BAD_WEIGHTS;\n"
        "    ((NkState *)arena)->weights = (const char *)weights + %d;\n    return @_OK;\n}\n\n",
        header, strlen(header), NK_WEIGHTS_HEADER);
}

static void print_run(NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    bool packs = false, dynamic = nk_is_dynamic(e);
    for (int i = 0; i < program->body.count; i++)
        packs |= e->executable->layers[i].plan.shared_scratch > 0;
    if (packs) nk_include_source(e, "kernels/pack.h");
    nk_print_run_signature(e, text);
    nk_print(text, " {\n    NkState *state = arena;\n");
    if (e->weights == NNKILN_WEIGHTS_FILE)
        nk_code(e, text, "    if (!state->weights) return @_BAD_WEIGHTS;\n");
    if (dynamic) nk_code(e, text, "    if (!nk_bind(state, dims)) return @_BAD_SIZE;\n");
    nk_print(text, "    char *const bases[] = {(char *)arena + %lld, (char *)state->weights, %s",
             (long long)nk_state_bytes(e), dynamic ? "(char *)state->slots" : "NULL");
    for (int i = 0; i < program->inputs.count; i++) nk_print(text, ", (char *)input%d", i);
    for (int i = 0; i < program->outputs.count; i++) nk_print(text, ", (char *)output%d", i);
    nk_print(text,
             "};\n    const NkFrame frame = {state->code, bases, %s, state->threads, %s};\n"
             "    return (int)nk_execute_layers(nk_layers, &(NkSpan){0, %d}, &frame);\n}\n",
             dynamic ? "state->geometry" : "nk_geometry", packs ? "nk_pack" : "NULL",
             program->body.count);
}

void nk_emit_entry_points(NkEmitter *e, NkText *text) {
    print_state(e, text);
    if (nk_is_dynamic(e)) {
        print_evaluation(e, text);
        print_size_queries(e, text);
        print_binding(e, text);
    }
    print_init(e, text);
    if (e->weights == NNKILN_WEIGHTS_FILE) print_set_weights(e, text);
    print_run(e, text);
}
