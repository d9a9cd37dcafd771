/* The public calls of the quantiser. */
#include "api/source.h"
#include "lower/lower.h"
#include "quantize/calibration.h"
#include "vm/objects.h"

struct nnkiln_scheme {
    NkContext context;
    const char *text;
    nnkiln_quantize_report report;
};

typedef struct Request {
    NkSource source;
    const nnkiln_options *options;
    const nnkiln_samples *samples;
    const nnkiln_quantize_options *how;
} Request;

static void quantize(NkContext *context, void *data) {
    Request *request = data;
    nnkiln_scheme *scheme = (nnkiln_scheme *)context;
    nnkiln_options options = request->options ? *request->options : (nnkiln_options){0};
    if (options.state_count || options.output_count || options.scheme_file || options.scheme_text)
        nk_fail(context, NNKILN_BAD_OPTION,
                "states, outputs and schemes are for compiling, not for quantising");
    NkContext *scratch = nk_subcontext(context);
    NkSource source = request->source;
    if (source.path) source.bytes = nk_map_file(scratch, source.path);
    scratch->file = source.path;
    if (nk_is_module(source.bytes))
        nk_fail(scratch, NNKILN_BAD_OPTION, "quantize needs the source model, not a module");
    NkText notes = nk_text(scratch);
    NkInputs inputs = {nk_new_graph(scratch), &options, .notes = &notes};
    nk_import_source(&inputs, source);
    scheme->text = nk_quantize_graph(inputs.graph, &options, request->samples, request->how,
                                     context, &scheme->report);
    nk_empty(scratch);
}

static nnkiln_status create(Request request, nnkiln_scheme **scheme, nnkiln_error *error) {
    nnkiln_status status;
    *scheme = nk_create(sizeof **scheme, quantize, &request, &status, error);
    return status;
}

nnkiln_status nnkiln_quantize_file(const char *path, const nnkiln_options *options,
                                   const nnkiln_samples *samples,
                                   const nnkiln_quantize_options *how, nnkiln_scheme **scheme,
                                   nnkiln_error *error) {
    return create((Request){{.path = path}, options, samples, how}, scheme, error);
}

nnkiln_status nnkiln_quantize_bytes(const void *bytes, size_t size, const nnkiln_options *options,
                                    const nnkiln_samples *samples,
                                    const nnkiln_quantize_options *how, nnkiln_scheme **scheme,
                                    nnkiln_error *error) {
    return create((Request){{NULL, {bytes, size}}, options, samples, how}, scheme, error);
}

void nnkiln_scheme_free(nnkiln_scheme *scheme) { nk_destroy(scheme); }
const char *nnkiln_scheme_text(const nnkiln_scheme *scheme) { return scheme->text; }
const nnkiln_quantize_report *nnkiln_scheme_report(const nnkiln_scheme *scheme) {
    return &scheme->report;
}

typedef struct Saving {
    const char *text, *path;
} Saving;

static void save(NkContext *context, void *data) {
    const Saving *saving = data;
    nk_check_scheme_path(context, saving->path);
    NkOutput *output = nk_output_open(context, saving->path);
    nk_output_write(output, saving->text, strlen(saving->text));
    nk_output_publish(output);
}

nnkiln_status nnkiln_scheme_save(const nnkiln_scheme *scheme, const char *path,
                                 nnkiln_error *error) {
    return nk_try_once(save, &(Saving){scheme->text, path}, error);
}
