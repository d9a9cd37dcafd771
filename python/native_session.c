/* The Session type: one model, and a pool of instances so that calls can overlap. */
#define NO_IMPORT_ARRAY
#include "native.h"

#include "api/engines.h"
#include "nnkiln/opencl.h"

/* What one call needs. The GIL guards the pool. */
typedef struct Worker {
    struct Worker *next;
    nnkiln_instance *instance;
    nnkiln_tensor tensors[]; /* the inputs, then the outputs */
} Worker;

typedef struct SessionObject {
    PyObject base;
    ModuleObject *module;
    nnkiln_model *model;
    PyObject *input_names;
    int threads, input_count, output_count;
    Worker *idle;
} SessionObject;

static Worker *take_worker(SessionObject *self) {
    Worker *worker = self->idle;
    nnkiln_error error;
    if (worker) return self->idle = worker->next, worker;
    worker = PyMem_Calloc(1, sizeof *worker + (size_t)(self->input_count + self->output_count) *
                                                  sizeof(nnkiln_tensor));
    if (!worker) return (Worker *)PyErr_NoMemory();
    if (!nnkiln_instance_create(self->model, self->threads, &worker->instance, &error))
        return worker;
    PyMem_Free(worker);
    return (Worker *)raise_error(&error);
}

static void return_worker(SessionObject *self, Worker *worker) {
    worker->next = self->idle, self->idle = worker;
}

static bool start(SessionObject *self, const NkEngineOptions *options) {
    const nnkiln_module *module = self->module->module;
    nnkiln_error error;
    self->input_count = nnkiln_input_count(module),
    self->output_count = nnkiln_output_count(module);
    if (!(self->input_names = PyTuple_New(self->input_count))) return false;
    for (int i = 0; i < self->input_count; i++)
        PyTuple_SET_ITEM(self->input_names, i, decode(nnkiln_input(module, i)->name));
    if (PyErr_Occurred()) return false;
    PyThreadState *state = PyEval_SaveThread();
    nnkiln_status status = nk_create_model(module, options, &self->model, &error);
    PyEval_RestoreThread(state);
    Worker *first = status ? (Worker *)raise_error(&error) : take_worker(self);
    if (first) return_worker(self, first);
    return first;
}

static PyObject *session_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *module;
    int engine;
    NkEngineOptions options;
    (void)keywords;
    if (!PyArg_ParseTuple(arguments, "O!izizdz", &module_type, &module, &engine,
                          &options.machine.target, &options.threads, &options.machine.cpu,
                          &options.machine.timeout, &options.device))
        return NULL;
    SessionObject *self = (SessionObject *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->module = (ModuleObject *)Py_NewRef(module), self->threads = options.threads;
    options.engine = (NkEngine)engine;
    if (!start(self, &options)) Py_CLEAR(self);
    return (PyObject *)self;
}

static void session_free(SessionObject *self) {
    while (self->idle) {
        Worker *worker = take_worker(self);
        nnkiln_instance_free(worker->instance);
        PyMem_Free(worker);
    }
    nnkiln_model_free(self->model);
    Py_XDECREF(self->input_names);
    Py_XDECREF(self->module);
    Py_TYPE(self)->tp_free(self);
}

/* As in ONNX Runtime, a list takes the input's type, and an array keeps its own. */
static PyObject *as_array(PyObject *value, nnkiln_element element) {
    if (PyArray_CheckExact(value) && PyArray_ISCARRAY_RO((PyArrayObject *)value))
        return Py_NewRef(value);
    PyArray_Descr *dtype = PyArray_Check(value) ? NULL : dtype_of(element);
    if (PyErr_Occurred()) return NULL;
    return PyArray_CheckFromAny(value, dtype, 0, 0, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED,
                                NULL);
}

static bool refuse_unknown_input(const SessionObject *self, PyObject *feed) {
    PyObject *name;
    for (Py_ssize_t position = 0; PyDict_Next(feed, &position, &name, NULL);)
        if (!PySequence_Contains(self->input_names, name))
            return PyErr_Format(error_type, "there is no input %R; the model has %R", name,
                                self->input_names);
    return false;
}

/* `arrays` keeps the inputs' memory alive. */
static bool collect_inputs(const SessionObject *self, PyObject *feed, PyObject *arrays,
                           nnkiln_tensor *inputs) {
    if (PyDict_GET_SIZE(feed) > self->input_count) return refuse_unknown_input(self, feed);
    for (int i = 0; i < self->input_count; i++) {
        PyObject *name = PyTuple_GET_ITEM(self->input_names, i),
                 *value = PyDict_GetItem(feed, name);
        if (!value) {
            refuse_unknown_input(self, feed);
            return PyErr_Occurred() ? false
                                    : (bool)PyErr_Format(error_type, "input %R is missing", name);
        }
        PyObject *array = as_array(value, nnkiln_input(self->module->module, i)->element);
        PyTuple_SET_ITEM(arrays, i, array);
        if (!array || !describe_array((PyArrayObject *)array, &inputs[i]))
            return blame_input(nnkiln_input(self->module->module, i)->name);
    }
    return true;
}

/* Makes the arrays of the outputs that are data-dependent, by copying, or of those that are not. */
static bool make_outputs(const SessionObject *self, PyObject *list, nnkiln_tensor *outputs,
                         bool data_dependent) {
    for (int i = 0; i < self->output_count; i++) {
        if (!nnkiln_output(self->module->module, i)->data_dependent == data_dependent) continue;
        npy_intp shape[NNKILN_MAX_RANK];
        for (int axis = 0; axis < outputs[i].rank; axis++)
            shape[axis] = (npy_intp)outputs[i].shape[axis];
        PyArray_Descr *dtype = dtype_of(outputs[i].element);
        PyArrayObject *array =
            dtype ? (PyArrayObject *)PyArray_Empty(outputs[i].rank, shape, dtype, 0) : NULL;
        if (!array) return false;
        PyList_SET_ITEM(list, i, (PyObject *)array);
        if (data_dependent && PyArray_SIZE(array))
            memcpy(PyArray_DATA(array), outputs[i].data, (size_t)PyArray_NBYTES(array));
        outputs[i].data = PyArray_DATA(array);
    }
    return true;
}

typedef nnkiln_status (*Run)(nnkiln_instance *, const nnkiln_tensor *, nnkiln_tensor *,
                             nnkiln_error *);

static bool run_into(const SessionObject *self, Run run, Worker *worker, PyObject *results) {
    nnkiln_tensor *inputs = worker->tensors, *outputs = inputs + self->input_count;
    nnkiln_error error;
    if (nnkiln_infer_shapes(worker->instance, inputs, outputs, &error)) return raise_error(&error);
    if (!make_outputs(self, results, outputs, false)) return false;
    PyThreadState *state = PyEval_SaveThread();
    nnkiln_status status = run(worker->instance, inputs, outputs, &error);
    PyEval_RestoreThread(state);
    return status ? (bool)raise_error(&error) : make_outputs(self, results, outputs, true);
}

static PyObject *call(SessionObject *self, Run run, PyObject *feed) {
    if (!PyDict_Check(feed))
        return PyErr_Format(error_type, "the inputs must be a dict from names to arrays");
    PyObject *arrays = PyTuple_New(self->input_count), *results = NULL;
    Worker *worker = arrays ? take_worker(self) : NULL;
    if (worker && collect_inputs(self, feed, arrays, worker->tensors))
        results = PyList_New(self->output_count);
    if (results && !run_into(self, run, worker, results)) Py_CLEAR(results);
    if (worker) return_worker(self, worker);
    Py_XDECREF(arrays);
    return results;
}

static PyObject *session_run(SessionObject *self, PyObject *feed) {
    return call(self, nnkiln_run, feed);
}
static PyObject *session_tune(SessionObject *self, PyObject *feed) {
    return call(self, nnkiln_opencl_tune, feed);
}

static PyObject *session_instruction_set(SessionObject *self, PyObject *unused) {
    return (void)unused, decode(nnkiln_model_instruction_set(self->model));
}

static PyObject *session_reset(SessionObject *self, PyObject *unused) {
    for (const Worker *worker = self->idle; worker; worker = worker->next)
        nnkiln_reset(worker->instance);
    return (void)unused, Py_NewRef(Py_None);
}

static PyObject *function_costs(const nnkiln_costs *costs) {
    PyObject *functions = PyDict_New();
    for (int i = 0; functions && i < costs->function_count; i++) {
        PyObject *count = PyLong_FromUnsignedLongLong(costs->functions[i].instructions);
        if (!count || PyDict_SetItemString(functions, costs->functions[i].name, count))
            Py_CLEAR(functions);
        Py_XDECREF(count);
    }
    return functions;
}

/* The first idle worker made the call that ended last. */
static PyObject *session_costs(SessionObject *self, PyObject *unused) {
    const nnkiln_costs *c = self->idle ? nnkiln_instance_costs(self->idle->instance) : NULL;
    if (!c) return (void)unused, PyErr_Format(error_type, "costs need a run under an emulator");
    return Py_BuildValue("ssnnnnnnnnnKN", c->cpu, c->emulator, c->flash_bytes, c->code_bytes,
                         c->weight_bytes, c->ram_bytes, c->arena_bytes, c->static_bytes,
                         c->stack_bytes, c->io_bytes, c->heap_bytes,
                         (unsigned long long)c->instructions, function_costs(c));
}

PyObject *cpu_target(PyObject *self, PyObject *arguments) {
    const char *cpu;
    (void)self;
    return PyArg_ParseTuple(arguments, "z", &cpu) ? Py_BuildValue("z", nnkiln_cpu_target(cpu))
                                                  : NULL;
}

PyObject *opencl_devices(PyObject *self, PyObject *unused) {
    enum { MOST_DEVICES = 64 };
    nnkiln_opencl_device *devices = PyMem_Calloc(MOST_DEVICES, sizeof *devices);
    nnkiln_error error;
    int count;
    (void)self, (void)unused;
    if (!devices) return PyErr_NoMemory();
    PyObject *list = nnkiln_opencl_devices(devices, MOST_DEVICES, &count, &error)
                         ? raise_error(&error)
                         : PyList_New(0);
    for (const nnkiln_opencl_device *d = devices; list && d < devices + Py_MIN(count, MOST_DEVICES);
         d++) {
        PyObject *item = Py_BuildValue(
            "NsNNNiKKN", decode(d->name), d->kind, decode(d->platform), decode(d->version),
            decode(d->driver), d->compute_units, (unsigned long long)d->memory_bytes,
            (unsigned long long)d->largest_buffer_bytes, PyBool_FromLong(d->is_default));
        if (!item || PyList_Append(list, item)) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    PyMem_Free(devices);
    return list;
}

static PyMethodDef session_methods[] = {
    {"reset", (PyCFunction)session_reset, METH_NOARGS, NULL},
    {"run", (PyCFunction)session_run, METH_O, NULL},
    {"tune", (PyCFunction)session_tune, METH_O, NULL},
    {"instruction_set", (PyCFunction)session_instruction_set, METH_NOARGS, NULL},
    {"costs", (PyCFunction)session_costs, METH_NOARGS, NULL},
    {0},
};

PyTypeObject session_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "nnkiln._native.Session",
    .tp_basicsize = sizeof(SessionObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = session_new,
    .tp_dealloc = (destructor)session_free,
    .tp_methods = session_methods,
};
