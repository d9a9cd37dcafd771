/* From a model's bytes to a module. */
#include "api/source.h"
#include "import/onnx/onnx.h"
#include "import/tflite/tflite.h"
#include "lower/lower.h"
#include "quantize/network.h"
#include "vm/objects.h"

typedef struct Request {
    const char *path;
    NkBytes bytes;
    const nnkiln_options *options;
} Request;

void nk_take_goals(nnkiln_module *module, const nnkiln_options *options) {
    if (options->target) module->target = nk_format(&module->context, "%s", options->target);
    module->for_size = options->optimize_size, module->ports_in_arena = options->io_in_arena;
    module->for_accelerator = options->for_accelerator;
    module->ram_limit =
        options->ram_limit < (uint64_t)NK_MAX_BYTES ? (int64_t)options->ram_limit : NK_MAX_BYTES;
}

void nk_aim_graph(NkGraph *graph, const nnkiln_module *module) {
    graph->target = nk_module_target(graph->context, module, NULL, false);
    graph->ram_limit = module->ram_limit, graph->ports_in_arena = module->ports_in_arena;
}

static void load_module(nnkiln_module *module, NkBytes bytes, const nnkiln_options *options) {
    if (options->shape_count || options->dimension_count || options->pin_count ||
        options->state_count || options->output_count || options->precision)
        nk_fail(
            &module->context, NNKILN_BAD_OPTION,
            "shapes, dimensions, pins, states and a precision need the source model, not a module");
    if (options->signature)
        nk_fail(&module->context, NNKILN_BAD_OPTION, "only TFLite models have signatures");
    if (options->scheme_file || options->scheme_text)
        nk_fail(&module->context, NNKILN_BAD_OPTION,
                "a quantisation scheme needs the source model, not a module");
    module->program = nk_read_module(&module->context, bytes);
    if (options->io_in_arena && !module->program->ports_in_arena)
        nk_fail(&module->context, NNKILN_BAD_OPTION,
                "--io arena needs the source model, or a module that was compiled with it");
}

static _Noreturn void refuse(NkContext *context, NkBytes bytes) {
    static const char pointer[] = "version https://git-lfs";
    if (!bytes.size) nk_fail(context, NNKILN_BAD_MODEL, "the file is empty");
    if (bytes.size >= sizeof pointer && !memcmp(bytes.data, pointer, sizeof pointer - 1))
        nk_fail(context, NNKILN_BAD_MODEL,
                "this is a Git LFS pointer, not the model; run 'git lfs pull'");
    nk_fail(context, NNKILN_BAD_MODEL,
            "this is neither an ONNX model, a TFLite model nor a .nnk module");
}

void nk_import_source(NkInputs *inputs, NkSource source) {
    if (nk_is_tflite(source.bytes))
        nk_import_tflite(inputs, source.bytes, inputs->options->signature);
    else if (inputs->options->signature)
        nk_fail(inputs->graph->context, NNKILN_BAD_OPTION, "only TFLite models have signatures");
    else if (nk_is_onnx(source.bytes))
        nk_import_onnx(inputs, source.bytes, source.path);
    else
        refuse(inputs->graph->context, source.bytes);
}

/* NULL if the options give none. */
static const NkScheme *read_scheme(NkContext *context, const nnkiln_options *options) {
    const char *text = options->scheme_text, *model = context->file;
    if (!options->scheme_file && !text) return NULL;
    context->file = NULL;
    NkBytes json = options->scheme_file ? nk_map_file(context, options->scheme_file)
                                        : (NkBytes){(const uint8_t *)text, strlen(text)};
    context->file = options->scheme_file;
    NkScheme scheme = nk_read_scheme(context, json);
    context->file = model;
    return nk_duplicate(context, &scheme, sizeof scheme);
}

typedef struct Attempt {
    nnkiln_module *module;
    const Request *request;
    nnkiln_options options;
    const NkScheme *scheme;
    NkInputs inputs;
    bool shapes_fixed;
} Attempt;

static void attempt_compile(NkContext *context, void *data) {
    Attempt *a = data;
    NkText *notes = nk_duplicate(context, (NkText[]){nk_text(context)}, sizeof *notes);
    NkGraph *graph = nk_new_graph(context);
    nk_aim_graph(graph, a->module);
    nnkiln_options *importing = nk_duplicate(context, &a->options, sizeof a->options);
    if (a->scheme) importing->output_count = 0; // a scheme is for the whole model
    a->inputs =
        (NkInputs){graph, importing, .notes = notes, .shapes_are_complete = a->shapes_fixed};
    nk_import_source(&a->inputs, (NkSource){a->request->path, a->request->bytes});
    if (a->scheme) nk_apply_scheme(graph, a->scheme, &a->options, notes);
    nk_run_passes(graph, &a->options);
    a->module->program = nk_lower(graph), a->module->graph = graph, a->module->notes = notes->data;
}

static bool pin_example(NkContext *context, nnkiln_options *options, const char *name) {
    for (int i = 0; i < options->example_count; i++) {
        if (strcmp(options->examples[i].input, name) != 0) continue;
        nnkiln_pin_option *pins = NK_NEW(context, nnkiln_pin_option, options->pin_count + 1);
        for (int j = 0; j < options->pin_count; j++) pins[j] = options->pins[j];
        pins[options->pin_count++] = options->examples[i], options->pins = pins;
        return true;
    }
    return false;
}

static void fix_example_shapes(NkContext *context, nnkiln_options *options) {
    nnkiln_shape_option *shapes =
        NK_NEW(context, nnkiln_shape_option, options->shape_count + options->example_count);
    for (int i = 0; i < options->shape_count; i++) shapes[i] = options->shapes[i];
    for (int i = 0; i < options->example_count; i++) {
        nnkiln_shape_option *shape = &shapes[options->shape_count++];
        *shape = (nnkiln_shape_option){options->examples[i].input,
                                       .rank = options->examples[i].value.rank};
        memcpy(shape->shape, options->examples[i].value.shape, sizeof shape->shape);
    }
    options->shapes = shapes;
}

/* Does for the user what each refusal advises, --pin or --shape, for as long as the examples allow.
 */
static void compile_source(NkContext *context, Attempt *a) {
    nnkiln_error *error = NK_NEW(context, nnkiln_error, 1);
    nnkiln_status status;
    while ((status = nk_try(context, attempt_compile, a, error)) == NNKILN_UNSUPPORTED &&
           a->options.specialize) {
        const NkGraph *graph = a->inputs.graph;
        bool advises_shapes = strstr(error->message, " with --shape");
        bool wants_shapes = advises_shapes && !a->shapes_fixed;
        // With every shape fixed, a size can only have come from an input's values.
        const char *wanted =
            advises_shapes && a->shapes_fixed ? nk_likely_size_input(graph) : graph->wanted_input;
        context->file = a->request->path, context->where = NULL;
        if (!a->options.examples && (wanted || wants_shapes)) {
            NkProgram ports = {.inputs = a->inputs.declared_inputs,
                               .outputs = a->inputs.declared_outputs,
                               .has_user_state = a->options.state_count};
            a->module->program = nk_duplicate(context, &ports, sizeof ports),
            a->module->deferred = error->message;
            return;
        }
        if (wanted && pin_example(context, &a->options, wanted)) continue;
        if (!wants_shapes) break;
        fix_example_shapes(context, &a->options), a->shapes_fixed = true;
    }
    context->file = context->where = NULL;
    if (status) nk_fail(context, status, "%s", error->message);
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
    if (request->path) module->file = bytes;
    nk_take_goals(module, options);
    if (nk_is_module(bytes)) {
        load_module(module, bytes, options);
        return;
    }
    compile_source(context,
                   &(Attempt){module, &(Request){request->path, bytes, NULL}, .options = *options,
                              .scheme = read_scheme(context, options)});
    if (!nk_is_tflite(bytes)) module->metadata = nk_read_onnx_metadata(context, bytes);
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

nnkiln_metadata nnkiln_module_metadata(const nnkiln_module *module) {
    return module->metadata ? *module->metadata
                            : (nnkiln_metadata){"", "", "", "", "", .version = 0};
}

int nnkiln_needs_examples(const nnkiln_module *module) { return module->deferred != NULL; }
