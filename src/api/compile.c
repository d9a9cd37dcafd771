/* From a model's bytes to a module. */
#include "import/onnx/onnx.h"
#include "lower/lower.h"
#include "passes/passes.h"
#include "vm/objects.h"

typedef struct Request {
    const char *path;
    NkBytes bytes;
    const nnkiln_options *options;
} Request;

static void load_module(nnkiln_module *module, NkBytes bytes, const nnkiln_options *options) {
    if (options->shape_count || options->dimension_count || options->pin_count)
        nk_fail(&module->context, NNKILN_BAD_OPTION,
                "shapes, dimensions and pins need the source model, not a module");
    module->program = nk_read_module(&module->context, bytes);
}

static _Noreturn void refuse(NkContext *context, NkBytes bytes) {
    static const char pointer[] = "version https://git-lfs";
    if (!bytes.size) nk_fail(context, NNKILN_BAD_MODEL, "the file is empty");
    if (bytes.size >= 8 && !memcmp(bytes.data + 4, "TFL3", 4))
        nk_fail(context, NNKILN_UNSUPPORTED, "TFLite models are not supported; convert it to ONNX");
    if (bytes.size >= sizeof pointer && !memcmp(bytes.data, pointer, sizeof pointer - 1))
        nk_fail(context, NNKILN_BAD_MODEL,
                "this is a Git LFS pointer, not the model; run 'git lfs pull'");
    nk_fail(context, NNKILN_BAD_MODEL, "this is neither an ONNX model nor a .nnk module");
}

static void compile(NkContext *context, void *data) {
    static const nnkiln_options defaults;
    const Request *request = data;
    const nnkiln_options *options = request->options ? request->options : &defaults;
    nnkiln_module *module = (nnkiln_module *)context;
    NkBytes bytes = request->path
                        ? nk_map_file(context, request->path)
                        : (NkBytes){nk_duplicate(context, request->bytes.data, request->bytes.size),
                                    request->bytes.size};
    context->file = request->path;
    if (nk_is_module(bytes)) {
        load_module(module, bytes, options);
        return;
    }
    if (!nk_is_onnx(bytes)) refuse(context, bytes);
    NkText notes = nk_text(context);
    NkGraph *graph = nk_new_graph(context);
    nk_import_onnx(&(NkInputs){graph, options, .notes = &notes}, bytes, request->path);
    nk_run_passes(graph, options);
    module->program = nk_lower(graph), module->graph = graph, module->notes = notes.data;
}

nnkiln_status nnkiln_compile_file(const char *path, const nnkiln_options *options,
                                  nnkiln_module **module, nnkiln_error *error) {
    nnkiln_status status;
    *module =
        nk_create(sizeof **module, compile, &(Request){path, .options = options}, &status, error);
    return status;
}

nnkiln_status nnkiln_compile_bytes(const void *bytes, size_t size, const nnkiln_options *options,
                                   nnkiln_module **module, nnkiln_error *error) {
    nnkiln_status status;
    *module = nk_create(sizeof **module, compile, &(Request){NULL, {bytes, size}, options}, &status,
                        error);
    return status;
}

const char *nnkiln_module_notes(const nnkiln_module *module) {
    return module->notes ? module->notes : "";
}
