/* The functions that NAME.h declares. */
#include "backends/accel/emit.h"
#include "backends/c/emit.h"
#include "backends/opencl/emit.h"

static void print_state(NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    nk_print(text, "/* The start of the arena. */\ntypedef struct {\n    const NkCode *code;\n    "
                   "const char *weights;\n    const char *failure;\n");
    if (!nk_is_micro(e)) nk_print(text, "    NkThreads threads;\n");
    if (e->tiler) nk_print(text, "    const void *hooks;\n");
    if (e->opencl) nk_print(text, "    NkClSession *opencl;\n    NkClError error;\n");
    if (nk_has_slots(e))
        nk_print(text,
                 "    bool bound;\n    int64_t symbols[%d]; /* for the next run */\n    int64_t "
                 "slots[%d];\n",
                 program->symbols.count + 1, program->slot_count);
    if (e->executable->patches.count)
        nk_print(text, "    NkAxis geometry[sizeof nk_moving_geometry / sizeof(NkAxis)];\n");
    if (program->heap_count)
        nk_print(text, "    NkAllocator allocator;\n    NkHeapBlock blocks[%d];\n",
                 program->heap_count);
    nk_print(
        text,
        "} NkState;\n_Static_assert(sizeof(NkState) <= %lld, \"the header does not fit\");\n\n",
        (long long)nk_header_bytes(e->executable));
}

static void print_labels(const NkEmitter *e, NkText *text) {
    for (int i = 0; i < e->program->outputs.count; i++) {
        const nnkiln_port *port = &e->program->outputs.items[i].info;
        if (port->label_count) nk_code(e, text, "const char *const $_output%d_labels[] = {", i);
        for (int j = 0; j < port->label_count; j++) {
            NkText literal = nk_text(e->context);
            nk_print_literal(&literal, port->labels[j], strlen(port->labels[j]));
            nk_print(text, "\n    %s%s", literal.data, j + 1 < port->label_count ? "," : "};\n\n");
        }
    }
}

static void print_reset(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "const char *$_failure(const void *arena) { return ((const NkState *)arena)->failure; "
            "}\n\n");
    nk_code(e, text, "void $_reset(void *arena) {\n    (void)arena;\n");
    if (e->opencl)
        nk_print(text, "    if (((NkState *)arena)->opencl) ((NkState "
                       "*)arena)->opencl->instance.has_state = false;\n");
    else if (e->program->state_bytes)
        nk_print(text, "    memset((char *)arena + %lld, 0, %lld);\n",
                 (long long)nk_header_bytes(e->executable), (long long)e->program->state_bytes);
    for (int i = 0; i < e->program->symbols.count; i++)
        if (e->program->symbols.items[i].is_state)
            nk_print(text, "    ((NkState *)arena)->symbols[%d] = %lld;\n", i,
                     (long long)e->program->symbols.items[i].range.low);
    nk_print(text, "}\n\n");
    if (e->program->heap_count)
        nk_code(e, text,
                "void $_set_allocator(void *arena, void *(*function)(void *, void *, size_t), void "
                "*context) {\n    NkState *state = arena;\n"
                "    nk_release_blocks(state->allocator, state->blocks, %d);\n    state->allocator "
                "= (NkAllocator){function, context};\n}\n\n",
                e->program->heap_count);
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
    if (e->executable->patches.count)
        nk_print(text,
                 "    memcpy(state->geometry, nk_moving_geometry, sizeof nk_moving_geometry);\n");
    nk_code(e, text, "    $_reset(arena);\n");
    for (int isa = NK_ISA_COUNT - 1; isa >= 0; isa--) {
        const char *name = nk_isa_name((NkIsa)isa);
        if (!(sets >> isa & 1)) continue;
        if (sets == 1u << isa)
            nk_code(e, text, "    state->code = &$_code_%s;\n", name);
        else
            nk_code(e, text,
                    "#if NK_BUILDS_%s\n    if (!state->code || nk_cpu_has_%s()) state->code = "
                    "&$_code_%s;\n#endif\n",
                    name, name, name);
    }
    nk_print(text, "}\n\n");
    if (!nk_is_micro(e))
        nk_code(
            e, text,
            "void $_set_parallel_for(void *arena, $_parallel_for function, void *context) {\n"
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

static void print_places(const NkEmitter *e, NkText *text, const char *kind, NkPorts ports) {
    nk_code(e, text,
            "void *$_%s(void *arena, int index) {\n    (void)arena;\n    switch (index) {\n", kind);
    for (int i = 0; i < ports.count; i++)
        nk_print(text, "    case %d: return (char *)arena + %lld;\n", i,
                 (long long)nk_header_bytes(e->executable) + ports.items[i].location.offset.value);
    nk_print(text, "    default: return NULL;\n    }\n}\n\n");
}

static void print_bases(const NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    nk_print(text, "    char *bases[] = {(char *)arena + %lld, (char *)state->weights, %s",
             (long long)nk_header_bytes(e->executable), nk_has_slots(e) ? "(char *)slot" : "NULL");
    for (int i = 0; i < program->inputs.count; i++)
        nk_print(text, program->ports_in_arena ? ", NULL" : ", (char *)input%d", i);
    for (int i = 0; i < program->outputs.count; i++)
        nk_print(text, program->ports_in_arena ? ", NULL" : ", (char *)output%d", i);
    for (int i = 0; i < program->heap_count; i++) nk_print(text, ", state->blocks[%d].data", i);
    nk_print(text, "};\n");
}

static void print_body(NkEmitter *e, NkText *text) {
    nk_print(text, "    NkFrame frame = {state->code, bases, nk_geometry, %s, %s};\n",
             nk_is_micro(e) ? "{NULL, NULL, 1}" : "state->threads",
             nk_packs_while_running(e) ? "nk_pack" : "NULL");
    if (e->tiler) nk_print_stage(e, text, -1);
    nk_emit_body(e, text);
}

static void print_results(const NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    for (int i = 0; i < program->outputs.count; i++) {
        const NkPort *port = &program->outputs.items[i];
        if (!port->info.data_dependent) continue;
        if (port->location.space == NK_IN_HEAP)
            nk_print(text, "    output%d->data = state->blocks[%d].data;\n", i,
                     port->location.index);
        else
            nk_print(text, "    output%d->data = bases[NK_BASE_ARENA] + %s;\n", i,
                     nk_c_scalar(e, port->location.offset));
        for (int axis = 0; axis < port->info.rank; axis++)
            nk_print(text, "    output%d->shape[%d] = %s;\n", i, axis,
                     nk_c_scalar(e, port->sizes[axis]));
    }
    for (int i = 0; i < program->symbols.count; i++)
        if (program->symbols.items[i].is_state)
            nk_print(text, "    state->symbols[%d] = %s;\n", i,
                     nk_c_scalar(e, program->symbols.items[i].next));
}

/* From the arena, the dimensions and the ports to the bases. */
static void print_start(const NkEmitter *e, NkText *text) {
    nk_print(text, "    NkState *state = arena;\n");
    if (e->opencl) nk_print(text, "    if (!state->opencl) return nk_not_open(state);\n");
    if (e->weights == NNKILN_WEIGHTS_FILE)
        nk_code(e, text, "    if (!state->weights) return @_BAD_WEIGHTS;\n");
    if (nk_takes_dims(e)) nk_print(text, "    nk_take_dims(dims, state->symbols);\n");
    if (nk_has_slots(e))
        nk_code(e, text,
                "    if (!nk_bind(state)) return @_BAD_SIZE;\n    int64_t *slot = state->slots;\n");
    print_bases(e, text);
}

static void print_run(NkEmitter *e, NkText *text) {
    nk_print_signature(e, text, "run", NULL);
    nk_print(text, " {\n");
    print_start(e, text), print_body(e, text), print_results(e, text);
    nk_code(e, text, "    return @_OK;\n}\n");
}

/* The body is a function of its own, so that the device is waited for however it returns. */
static void print_opencl_run(NkEmitter *e, NkText *text) {
    const NkProgram *program = e->program;
    nk_cl_print_helpers(text);
    nk_print(text, "static int nk_body(NkState *state, char **bases) {\n");
    if (nk_has_slots(e)) nk_print(text, "    int64_t *slot = state->slots;\n    (void)slot;\n");
    print_body(e, text);
    nk_code(e, text,
            "    return @_OK;\n}\n\nstatic int nk_run(const NkRun *run) {\n    void *arena = "
            "run->arena;\n");
    if (nk_takes_dims(e)) nk_code(e, text, "    const $_dims *dims = run->dims;\n");
    for (int i = 0; i < program->inputs.count; i++)
        nk_print(text, "    void *input%d = run->ports[%d];\n", i, i);
    for (int i = 0; i < program->outputs.count; i++)
        nk_code(e, text,
                program->outputs.items[i].info.data_dependent
                    ? "    $_result *output%d = run->ports[%d];\n"
                    : "    void *output%d = run->ports[%d];\n",
                i, program->inputs.count + i);
    print_start(e, text);
    nk_print(text, "    NkClInstance *device = &state->opencl->instance;\n"
                   "    const int outcome = nk_cl_end(device, bases, nk_cl_begin(device, bases, "
                   "run->on_device) ? nk_body(state, bases) : 0);\n"
                   "    if (outcome) return nk_explain(state, outcome);\n");
    print_results(e, text);
    nk_code(e, text, "    return @_OK;\n}\n");
    nk_cl_print_calls(e, text);
}

void nk_emit_entry_points(NkEmitter *e, NkText *text) {
    print_state(e, text);
    if (e->tiler) nk_print_tile_functions(e, text);
    print_labels(e, text);
    if (nk_has_slots(e)) nk_emit_scalar_code(e, text);
    print_reset(e, text);
    print_init(e, text);
    if (e->weights == NNKILN_WEIGHTS_FILE) print_set_weights(e, text);
    if (e->program->ports_in_arena) {
        print_places(e, text, "input", e->program->inputs);
        print_places(e, text, "output", e->program->outputs);
    }
    (e->opencl ? print_opencl_run : print_run)(e, text);
}
