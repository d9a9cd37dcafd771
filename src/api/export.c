/* What a module can be turned into: a .nnk file, C, or a listing. */
#include "backends/c/emit.h"
#include "graph/graph.h"
#include "vm/objects.h"

#include <stdlib.h>

typedef struct Request {
    const nnkiln_module *module;
    const char *path;
    const nnkiln_c_options *options;
    nnkiln_c_summary *summary;
    nnkiln_listing listing;
    char **text;
} Request;

static void save(NkContext *context, void *data) {
    const Request *request = data;
    NkOutput *output = nk_output_open(context, request->path);
    nk_write_module(context, nk_runnable_program(context, request->module), output);
    nk_output_publish(output);
}

nnkiln_status nnkiln_module_save(const nnkiln_module *module, const char *path,
                                 nnkiln_error *error) {
    return nk_try_once(save, &(Request){module, .path = path}, error);
}

static nnkiln_c_summary summarize(const NkEmitter *e) {
    const NkExecutable *x = e->executable;
    int64_t peak = 0;
    for (int i = 0; i < x->layer_count; i++)
        peak = nk_size_max(peak, x->facts[i].instruction->needed_bytes +
                                     nk_scratch_bytes(&x->layers[i].plan, e->threads));
    return (nnkiln_c_summary){(size_t)nk_whole_arena_bytes(e), (size_t)nk_weight_bytes(e),
                              (size_t)peak, x->layer_count};
}

static void emit(NkContext *context, void *data) {
    static const nnkiln_c_options defaults;
    const Request *request = data;
    const nnkiln_c_options *options = request->options ? request->options : &defaults;
    if (!*request->path) nk_fail(context, NNKILN_BAD_OPTION, "the output folder has no name");
    const NkTarget *target = nk_module_target(context, request->module, options->target, false);
    if (options->accelerator) nk_program_for_tiles(context, request->module);
    NkEmitter *e =
        nk_emit_sources(context, nk_program_for(context, request->module, target), target, options);
    const int64_t limit = request->module->ram_limit, ram = nk_ram_bytes(e->executable, e->threads);
    if (limit && (ram > limit || !nk_has_static_arena(e)))
        nk_fail(context, NNKILN_UNSUPPORTED,
                "this code needs %lld bytes of RAM, over the limit of %lld; a plan is made for one "
                "thread, from the source model",
                (long long)ram, (long long)limit);
    nk_write_sources(e, request->path);
    if (request->summary) *request->summary = summarize(e);
}

nnkiln_status nnkiln_emit_c(const nnkiln_module *module, const char *directory,
                            const nnkiln_c_options *options, nnkiln_c_summary *summary,
                            nnkiln_error *error) {
    return nk_try_once(emit, &(Request){module, directory, options, .summary = summary}, error);
}

static void list(NkContext *context, void *data) {
    const Request *request = data;
    NkText text = nk_text(context);
    if (request->listing == NNKILN_LIST_BYTECODE)
        nk_disassemble(&text, nk_runnable_program(context, request->module));
    else if (request->module->graph)
        nk_print_graph(&text, request->module->graph);
    else
        nk_fail(context, NNKILN_BAD_OPTION, "a module keeps no graph; give the source model");
    if (!(*request->text = strdup(text.data)))
        nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
}

nnkiln_status nnkiln_module_list(const nnkiln_module *module, nnkiln_listing listing, char **text,
                                 nnkiln_error *error) {
    return nk_try_once(list, &(Request){module, .listing = listing, .text = text}, error);
}
