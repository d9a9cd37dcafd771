/* nnkiln._native.quantize, which reads its samples as the command does. */
#define NO_IMPORT_ARRAY
#include "native.h"

#include "cli/data.h"
#include "quantize/scheme.h"

typedef struct Job {
    ModelRequest model;
    const nnkiln_module *module;
    DataOptions data;
    nnkiln_quantize_options how;
    int shows_progress;
    const char *output;
    nnkiln_scheme *scheme;
    PyThreadState *thread;
    PyObject *notes;
} Job;

/* Lets Ctrl-C through, which leaves its exception set. */
static int on_progress(void *data, const char *stage, int64_t done, int64_t total) {
    Job *job = data;
    if (job->shows_progress) show_progress(NULL, stage, done, total);
    PyEval_RestoreThread(job->thread);
    int interrupted = PyErr_CheckSignals();
    job->thread = PyEval_SaveThread();
    return interrupted;
}

static void run(NkContext *context, void *data) {
    Job *job = data;
    const ModelRequest *model = &job->model;
    if (job->output) nk_check_scheme_path(context, job->output);
    NkText notes = nk_text(context);
    nnkiln_samples samples = open_dataset(context, job->module, &job->data, &notes);
    PyEval_RestoreThread(job->thread);
    job->notes = decode(notes.data);
    job->thread = PyEval_SaveThread();
    if (job->shows_progress) nk_defer(context, clear_progress, NULL);
    nk_check(context,
             model->is_path
                 ? nnkiln_quantize_file(model->source, &model->options, &samples, &job->how,
                                        &job->scheme, context->error)
                 : nnkiln_quantize_bytes(model->source, (size_t)model->size, &model->options,
                                         &samples, &job->how, &job->scheme, context->error));
    if (job->output)
        nk_check(context, nnkiln_scheme_save(job->scheme, job->output, context->error));
}

static PyObject *result_of(const Job *job) {
    const nnkiln_quantize_report *report = nnkiln_scheme_report(job->scheme);
    PyObject *layers = PyList_New(report->layer_count);
    for (int i = 0; layers && i < report->layer_count; i++) {
        const nnkiln_layer_error *layer = &report->layers[i];
        PyObject *item =
            Py_BuildValue("Nssdd", decode(layer->name), layer->kind,
                          nnkiln_element_name(layer->weights), layer->error, layer->share);
        PyList_SET_ITEM(layers, i, item);
        if (!item) Py_CLEAR(layers);
    }
    return Py_BuildValue("yON(dddd)", nnkiln_scheme_text(job->scheme), job->notes, layers,
                         report->error, report->agreement, report->accuracy,
                         report->float_accuracy);
}

static int read_channel_values(PyObject *tuple, void *place) {
    ChannelValues *list = place;
    if (!PyArg_ParseTuple(tuple, "|ddd", list->values, list->values + 1, list->values + 2))
        return 0;
    list->count = (int)PyTuple_GET_SIZE(tuple);
    return 1;
}

static int read_data_options(PyObject *tuple, void *place) {
    DataOptions *data = place;
    ImageOptions *image = &data->image;
    long long limit;
    int is_set, bgr, stretch;
    if (!PyArg_ParseTuple(tuple, "yO&LpO&O&O&pp", &data->path, read_optional_bytes, &data->labels,
                          &limit, &is_set, read_channel_values, &image->scale, read_channel_values,
                          &image->mean, read_channel_values, &image->std, &bgr, &stretch))
        return 0;
    data->limit = limit, data->is_set = is_set, image->bgr = bgr, image->stretch = stretch;
    return 1;
}

static int read_quantize_options(PyObject *tuple, void *place) {
    nnkiln_quantize_options *how = place;
    int weights, activations, ranges;
    if (!PyArg_ParseTuple(tuple, "iiiidppppddi", &weights, &activations, &how->block, &ranges,
                          &how->percentile, &how->no_equalization, &how->no_compensation,
                          &how->no_bias_correction, &how->no_float_layers, &how->agreement,
                          &how->accuracy, &how->threads))
        return 0;
    how->weights = (nnkiln_element)weights, how->activations = (nnkiln_element)activations;
    how->ranges = (nnkiln_ranges)ranges;
    return 1;
}

PyObject *quantize(PyObject *self, PyObject *arguments) {
    Job job = {0};
    ModuleObject *module;
    PyObject *request, *result = NULL;
    nnkiln_error error;
    (void)self;
    if (PyArg_ParseTuple(arguments, "O!O!O&O&O&p", &module_type, &module, &PyTuple_Type, &request,
                         read_data_options, &job.data, read_quantize_options, &job.how,
                         read_optional_bytes, &job.output, &job.shows_progress) &&
        read_model_request(request, &job.model)) {
        job.module = module->module, job.data.needs_labels = job.how.accuracy > 0;
        job.how.progress = on_progress, job.how.progress_context = &job;
        job.thread = PyEval_SaveThread();
        nnkiln_status status = nk_try_once(run, &job, &error);
        PyEval_RestoreThread(job.thread);
        if (!PyErr_Occurred()) result = status ? raise_error(&error) : result_of(&job);
    }
    free_model_request(&job.model);
    nnkiln_scheme_free(job.scheme);
    Py_XDECREF(job.notes);
    return result;
}
