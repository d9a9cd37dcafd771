/* Lets a caller that knows no model in particular run a generated one. */
#include "api/workshop.h"

/* NULL if the model takes none. */
static const char *dims_argument(const NkEmitter *e) {
    NkText dims = nk_text(e->context);
    for (int i = 0; i < e->program->symbols.count; i++)
        if (!e->program->symbols.items[i].is_state) nk_print(&dims, "slot[%d], ", i);
    return nk_takes_dims(e) ? nk_format(e->context, "&(model_dims){%s}", dims.data) : NULL;
}

/* Between the caller's tensors and the arena, if the ports live there. */
static void print_copies(const NkEmitter *e, NkText *text, bool outputs) {
    const NkPorts ports = outputs ? e->program->outputs : e->program->inputs;
    for (int i = 0; e->program->ports_in_arena && i < ports.count; i++) {
        const NkPort *port = &ports.items[i];
        nk_print(text, "    for (size_t i = 0; i < (size_t)%d",
                 nk_element_bytes(port->info.element));
        for (int axis = 0; axis < port->info.rank; axis++)
            nk_print(text, " * (size_t)%s", nk_c_scalar(e, port->sizes[axis]));
        if (outputs)
            nk_print(text, "; i++) ports[%d][i] = ((char *)model_output(arena, %d))[i];\n",
                     e->program->inputs.count + i, i);
        else
            nk_print(text, "; i++) ((char *)model_input(arena, %d))[i] = ports[%d][i];\n", i, i);
    }
}

static void print_run(const NkEmitter *e, NkText *text, const char *dims) {
    const NkProgram *program = e->program;
    nk_print(text, "int native_run(void *arena, const int64_t *slot, char *const *ports) {\n"
                   "    int status;\n    (void)slot, (void)ports;\n");
    print_copies(e, text, false);
    nk_print(text, "    NK_CALL(status = model_run(arena");
    if (dims) nk_print(text, ", %s", dims);
    for (int i = 0; i < program->inputs.count + program->outputs.count && !program->ports_in_arena;
         i++)
        nk_print(text, ", (void *)ports[%d]", i);
    nk_print(text, "));\n");
    print_copies(e, text, true);
    nk_print(text, "    return status;\n}\n");
}

static void print_forward(NkText *text, const char *signature, const char *call, bool exists) {
    nk_print(text, "%s { %s; }\n", signature, exists ? call : "");
}

void nk_print_adapter(const NkEmitter *e, NkText *text) {
    const char *dims = dims_argument(e);
    nk_print(text, "size_t native_arena_bytes(const int64_t *slot) { return (void)slot, %s; }\n",
             dims ? nk_format(e->context, "model_arena_bytes(%s)", dims) : "MODEL_ARENA_BYTES");
    nk_print(text, "void native_init(void *arena, const char *weights) { model_init(arena); %s}\n",
             e->weights == NNKILN_WEIGHTS_FILE
                 ? "model_set_weights(arena, weights, MODEL_WEIGHTS_BYTES); "
                 : "");
    nk_print(text,
             "void native_reset(void *arena) { model_reset(arena); }\n"
             "const char *native_failure(const void *arena) { return model_failure(arena); }\n");
    print_forward(text,
                  "void native_set_allocator(void *arena, void *(*f)(void *, void *, size_t), "
                  "void *c)",
                  "model_set_allocator(arena, f, c)", e->program->heap_count);
    print_forward(text,
                  "void native_set_parallel_for(void *arena, void (*f)(void *, void (*)(void *, "
                  "int), void *, int), void *c)",
                  "model_set_parallel_for(arena, f, c)",
                  e->threads > 1 && !e->executable->target->core);
    print_run(e, text, dims);
}
