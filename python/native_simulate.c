/* Simulations, as the JSON that the command prints. */
#define NO_IMPORT_ARRAY
#include "native.h"

#include "cli/simulate.h"

int read_accelerator(PyObject *tuple, void *destination) {
    AcceleratorRequest *request = destination;
    nnkiln_accelerator_options *o = &request->options;
    PyObject *changes;
    int tiling;
    if (tuple == Py_None) return true;
    if (!PyArg_ParseTuple(tuple, "O&O&O!i", read_optional_bytes, &o->name, read_optional_bytes,
                          &o->text, &PyTuple_Type, &changes, &tiling))
        return false;
    if (PyTuple_GET_SIZE(changes) > MOST_CHANGES)
        return PyErr_Format(error_type, "there may be at most %d changes", MOST_CHANGES), false;
    o->tiling = (nnkiln_tiling)tiling, o->changes = request->changes;
    for (; o->change_count < PyTuple_GET_SIZE(changes); o->change_count++)
        if (!read_optional_bytes(PyTuple_GET_ITEM(changes, o->change_count),
                                 &request->changes[o->change_count]))
            return false;
    return true;
}

typedef struct Job {
    const nnkiln_module *module;
    AcceleratorRequest accelerator;
    const char *timeline;
    char *json;
} Job;

static void run_job(NkContext *context, void *data) {
    Job *job = data;
    const nnkiln_schedule *schedule =
        make_schedule(context, job->module, &job->accelerator.options, job->timeline);
    cJSON *report = new_report(context);
    add_simulation(context, report, nnkiln_schedule_simulation(schedule));
    if (!(job->json = cJSON_PrintUnformatted(report)))
        nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
}

PyObject *module_simulate(ModuleObject *self, PyObject *arguments) {
    Job job = {.module = self->module};
    nnkiln_error error;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_accelerator, &job.accelerator,
                          read_optional_bytes, &job.timeline))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    const nnkiln_status status = nk_try_once(run_job, &job, &error);
    PyEval_RestoreThread(state);
    if (status) return raise_error(&error);
    PyObject *json = PyBytes_FromString(job.json);
    return cJSON_free(job.json), json;
}
