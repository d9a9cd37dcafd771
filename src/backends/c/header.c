/* NAME.h, which is also the model's manual. */
#include "backends/accel/emit.h"
#include "backends/c/emit.h"
#include "backends/opencl/emit.h"

#include <ctype.h>

static const char *c_type(nnkiln_element element) {
#define NK_ROW(name, number, storage, text) [number] = #storage,
    static const char *const names[] = {NK_ELEMENTS(NK_ROW)};
#undef NK_ROW
    return names[element];
}

/* Keywords of C and C++, and lower-case macros of compilers and their standard headers. */
static bool is_reserved(NkContext *context, const char *word) {
    static const char words[] = " alignas alignof and and_eq asm assert auto bitand bitor bool "
                                "break case catch char class compl complex concept const"
                                " const_cast consteval constexpr constinit continue decltype "
                                "default delete do double dynamic_cast else enum errno explicit"
                                " export extern false float for friend goto i386 if imaginary "
                                "inline int linux long math_errhandling mutable namespace new"
                                " noexcept noreturn not not_eq nullptr operator or or_eq private "
                                "protected public register reinterpret_cast requires"
                                " restrict return short signed sizeof static static_assert "
                                "static_cast stderr stdin stdout struct switch template this"
                                " thread_local throw true try typedef typeid typename typeof union "
                                "unix unsigned using virtual void volatile while xor xor_eq ";
    size_t length = strlen(word);
    return strstr(words, nk_format(context, " %s ", word)) || !strncmp(word, "co_", 3) ||
           (length > 2 && !strcmp(word + length - 2, "_t"));
}

/* A dimension keeps its own name where that is safe. Longer names with capitals may be macros. */
static void name_dimensions(NkEmitter *e) {
    NkTable taken = {0};
    e->dimension_fields = NK_NEW(e->context, const char *, e->program->symbols.count);
    for (int i = 0; i < e->program->symbols.count; i++) {
        const char *name = nk_c_identifier(e->context, e->program->symbols.items[i].name);
        bool plain = islower((unsigned char)*name) ||
                     (isupper((unsigned char)*name) && !name[1] && *name != 'I');
        if (!plain || is_reserved(e->context, name)) name = nk_format(e->context, "dim_%s", name);
        while (nk_find(&taken, name, strlen(name))) name = nk_format(e->context, "%s_%d", name, i);
        *nk_entry(e->context, &taken, name, strlen(name)) = e;
        e->dimension_fields[i] = name;
    }
}

static void describe_labels(const NkEmitter *e, NkText *text, const nnkiln_port *port, int index) {
    if (port->role == NNKILN_ROLE_LIST)
        nk_print(text, "/* It is a sequence, stacked along the first axis. */\n");
    if (port->role == NNKILN_ROLE_NONE) nk_print(text, "/* It is an empty optional. */\n");
    if (!port->label_count) return;
    nk_code(e, text, "/* %s */\nextern const char *const $_output%d_labels[%d];\n",
            port->role == NNKILN_ROLE_LABELS ? "Each value is a position in this table."
                                             : "These name the positions of the last axis.",
            index, port->label_count);
}

/* In decimal, since C++ had no hexadecimal floats before 2017. */
static void describe_quantization(const NkEmitter *e, NkText *text, nnkiln_port_quantization q,
                                  const char *kind, int index) {
    if (q.scale == 0) return;
    nk_print(text, "/* Each integer stands for SCALE * (integer - ZERO_POINT). */\n");
    nk_code(e, text, "#define @_%s%d_SCALE %#.9gf\n", kind, index, q.scale);
    nk_code(e, text, "#define @_%s%d_ZERO_POINT (%d)\n", kind, index, (int)q.zero_point);
}

static void describe_ports(const NkEmitter *e, NkText *text, NkPorts ports, const char *kind) {
    for (int i = 0; i < ports.count; i++) {
        const nnkiln_port *port = &ports.items[i].info;
        NkText shape = nk_text(e->context);
        bool fixed = true;
        for (int axis = 0; axis < port->rank; axis++) {
            nk_print(&shape, "%s", axis ? ", " : "");
            if (port->shape[axis] < 0)
                nk_print(&shape, "%s", port->dimension_names[axis]), fixed = false;
            else
                nk_print(&shape, "%lld", (long long)port->shape[axis]);
        }
        nk_print(text, "/* \"%s\": %s [%s] */\n", nk_c_comment(e->context, port->name),
                 nnkiln_element_name(port->element), nk_c_comment(e->context, shape.data));
        describe_labels(e, text, port, i);
        describe_quantization(e, text, port->quantization, kind, i);
        if (fixed)
            nk_code(e, text, "#define @_%s%d_ELEMENTS %lld\n", kind, i,
                    (long long)(nk_port_bytes(&ports.items[i], NULL) /
                                nk_element_bytes(port->element)));
    }
}

void nk_print_signature(const NkEmitter *e, NkText *text, const char *function, const char *type) {
    const NkProgram *program = e->program;
    nk_code(e, text, "int $_%s(void *arena", function);
    if (nk_takes_dims(e)) nk_code(e, text, ", const $_dims *dims");
    for (int i = 0; i < program->inputs.count && !program->ports_in_arena; i++)
        nk_print(text, ", const %s *input%d",
                 type ? type : c_type(program->inputs.items[i].info.element), i);
    for (int i = 0; i < program->outputs.count && !program->ports_in_arena; i++)
        nk_print(text, ", %s *output%d",
                 program->outputs.items[i].info.data_dependent
                     ? nk_format(e->context, "%s_result", e->name)
                 : type ? type
                        : c_type(program->outputs.items[i].info.element),
                 i);
    nk_print(text, ")");
}

static void declare_dimensions(const NkEmitter *e, NkText *text) {
    nk_code(e, text, "typedef struct $_dims {\n");
    for (int i = 0; i < e->program->symbols.count; i++) {
        const NkSymbol *symbol = &e->program->symbols.items[i];
        if (symbol->is_state) continue;
        nk_print(text, "    int64_t %s; /* \"%s\", from %lld to %lld */\n", e->dimension_fields[i],
                 nk_c_comment(e->context, symbol->name), (long long)symbol->range.low,
                 (long long)symbol->range.high);
    }
    nk_code(e, text,
            "} $_dims;\n\n"
            "/* The arena that these sizes need, or 0 if the model cannot run with them. */\n"
            "size_t $_arena_bytes(const $_dims *dims);\n"
            "/* Stores an output's sizes, which are at most %d, and returns its rank; -1 on bad "
            "arguments,\n"
            " * or if only a run can tell. A state counts as full. */\n"
            "int $_output_shape(const $_dims *dims, int output, int64_t *shape);\n"
            "size_t $_output_bytes(const $_dims *dims, int output);\n\n",
            NNKILN_MAX_RANK);
}

static void declare_data_dependence(const NkEmitter *e, NkText *text) {
    bool any = false;
    for (int i = 0; i < e->program->outputs.count; i++)
        any |= e->program->outputs.items[i].info.data_dependent;
    if (any)
        nk_code(e, text,
                "/* An output whose shape depends on the data. The run fills this in, and the data "
                "lasts until\n * the next run. */\n"
                "typedef struct $_result {\n    const void *data;\n    int64_t shape[%d];\n} "
                "$_result;\n\n",
                NNKILN_MAX_RANK);
    if (e->program->heap_count)
        nk_code(e, text,
                "/* Some sizes have no bound, so after $_init the model needs a function like "
                "realloc, where\n"
                " * zero bytes frees. Setting another, or NULL, frees what the last one gave. */\n"
                "void $_set_allocator(void *arena, void *(*function)(void *context, void *memory, "
                "size_t bytes), void *context);\n\n");
}

static void declare_weights(const NkEmitter *e, NkText *text) {
    nk_code(
        e, text,
        "/* Read all of $.weights into memory aligned to @_ARENA_ALIGN, and pass it here after\n"
        " * $_init. Arenas may share it. Fails if the file belongs to other code. */\n"
        "#define @_WEIGHTS_BYTES %lld\n"
        "int $_set_weights(void *arena, const void *weights, size_t bytes);\n\n",
        (long long)nk_weight_bytes(e) + NK_WEIGHTS_HEADER);
}

static void declare_memory(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "\n/* All that changes lives in the arena, so each concurrent run needs one of its "
            "own. */\n#define @_ARENA_ALIGN %d\n",
            nk_alignment(e->executable->target));
    if (e->tiler)
        nk_declare_tiled_memory(e, text);
    else if (nk_has_static_arena(e))
        nk_code(e, text, "#define @_ARENA_BYTES %lld\n", (long long)nk_whole_arena_bytes(e));
    if (nk_is_micro(e) && nk_has_static_arena(e))
        nk_code(
            e, text,
            "/* The model has no statics. The stack is an allowance for an optimised build. */\n"
            "#define @_STACK_BYTES %lld\n#define @_RAM_BYTES (@_ARENA_BYTES + @_STACK_BYTES)\n",
            (long long)nk_stack_bytes(e->executable));
    if (e->program->ports_in_arena)
        nk_code(
            e, text,
            "\n/* Where each tensor lies in the arena, or NULL for a bad index. They share memory, "
            "so fill\n"
            " * every input before each run, and read the outputs before filling any again. */\n"
            "void *$_input(void *arena, int index);\nvoid *$_output(void *arena, int index);\n");
}

static void declare_threads(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "/* After $_init, lets runs use up to @_THREADS threads (set by --threads). `function` "
            "must\n"
            " * call task(data, i) once for each i below `count`, and return when all have "
            "finished. */\n"
            "#define @_THREADS %d\n"
            "typedef void (*$_parallel_for)(void *context, void (*task)(void *data, int index), "
            "void *data, int count);\n"
            "void $_set_parallel_for(void *arena, $_parallel_for function, void *context);\n\n",
            e->threads);
    if (e->threads > 1)
        nk_code(e, text,
                "/* A ready one, on POSIX threads, in the optional $_threads.c. Stop it before the "
                "pool or\n"
                " * the arena goes away. */\n"
                "typedef struct $_thread_pool {\n    unsigned char storage[%d];\n} $_thread_pool;\n"
                "void $_start_threads(void *arena, $_thread_pool *pool);\n"
                "void $_stop_threads(void *arena, $_thread_pool *pool);\n\n",
                256 * e->threads);
}

void nk_emit_header(NkEmitter *e) {
    NkText *text = nk_new_source(e, ".h");
    name_dimensions(e);
    nk_code(e, text,
            "#ifndef @_GENERATED_H\n#define @_GENERATED_H\n\n#include <stddef.h>\n#include "
            "<stdint.h>\n\n"
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
            "/* Tensors are dense and row-major, and must not overlap. */\n");
    describe_ports(e, text, e->program->inputs, "INPUT");
    describe_ports(e, text, e->program->outputs, "OUTPUT");
    declare_memory(e, text);
    nk_code(e, text,
            "\nenum { @_OK, @_BAD_SIZE, @_BAD_INDEX, @_FAILED_CHECK, @_NO_MEMORY, @_BAD_WEIGHTS");
    if (e->opencl) nk_code(e, text, ",\n       @_DEVICE_FAILED, @_BAD_ARGUMENT");
    nk_print(text, " };\n\n");
    if (nk_takes_dims(e)) declare_dimensions(e, text);
    nk_code(e, text,
            "/* Call this first. It chooses the instruction set, and resets. */\nvoid $_init(void "
            "*arena);\n"
            "/* Zeroes any state, empties its caches, and restarts any random numbers. */\nvoid "
            "$_reset(void *arena);\n\n");
    declare_data_dependence(e, text);
    if (e->weights == NNKILN_WEIGHTS_FILE) declare_weights(e, text);
    nk_code(e, text, "/* Returns @_OK, which is 0, or one of the other statuses. */\n");
    nk_print_signature(e, text, "run", NULL);
    nk_code(
        e, text,
        ";\n/* After @_FAILED_CHECK, which check it was%s. */\nconst char *$_failure(const void "
        "*arena);\n\n",
        e->opencl ? "; after a failure of OpenCL, its cause" : "");
    if (e->opencl) nk_cl_declare_calls(e, text);
    if (!nk_is_micro(e)) declare_threads(e, text);
    nk_print(text, "#ifdef __cplusplus\n}\n#endif\n#endif\n");
}
