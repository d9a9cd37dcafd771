/* The extension itself, and its Module type: compiling, saving and emitting. */
#include "native.h"

enum { ELEMENT_LIMIT = 32 };

PyObject *error_type;
static PyArray_Descr *dtypes[ELEMENT_LIMIT];

PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_error(const nnkiln_error *error) {
    PyObject *message = decode(error->message);
    if (message) PyErr_SetObject(error_type, message);
    Py_XDECREF(message);
    return NULL;
}

/* Types that NumPy lacks come from ml_dtypes, which registers them by name. */
PyArray_Descr *dtype_of(nnkiln_element element) {
    if (!dtypes[element]) {
        PyObject *extension =
            element >= NNKILN_BF16 ? PyImport_ImportModule("ml_dtypes") : Py_NewRef(Py_None);
        PyObject *name = extension ? PyUnicode_FromString(nnkiln_element_name(element)) : NULL;
        if (name) PyArray_DescrConverter(name, &dtypes[element]);
        Py_XDECREF(name);
        Py_XDECREF(extension);
    }
    Py_XINCREF(dtypes[element]);
    return dtypes[element];
}

static nnkiln_element element_of(PyArray_Descr *dtype) {
    for (int element = 0; element < ELEMENT_LIMIT; element++)
        if (dtypes[element] == dtype) return (nnkiln_element)element;
    PyObject *name = PyObject_GetAttrString((PyObject *)dtype, "name");
    int element = name ? ELEMENT_LIMIT - 1 : 0;
    while (element &&
           PyUnicode_CompareWithASCIIString(name, nnkiln_element_name((nnkiln_element)element)))
        element--;
    if (name && !element) PyErr_Format(error_type, "arrays of type %U are not supported", name);
    Py_XDECREF(name);
    return (nnkiln_element)element;
}

bool describe_array(PyArrayObject *array, nnkiln_tensor *tensor) {
    tensor->element = element_of(PyArray_DESCR(array)), tensor->rank = PyArray_NDIM(array),
    tensor->data = PyArray_DATA(array);
    if (tensor->rank > NNKILN_MAX_RANK)
        return PyErr_Format(error_type, "an array's rank may be at most %d", NNKILN_MAX_RANK);
    for (int i = 0; i < tensor->rank; i++) tensor->shape[i] = PyArray_DIM(array, i);
    return tensor->element != 0;
}

bool blame_input(const char *name) {
    if (PyErr_ExceptionMatches(PyExc_MemoryError) || !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyErr_Format(error_type, "input '%s': %S", name, value);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return false;
}

static bool read_shape(PyObject *item, void *place) {
    nnkiln_shape_option *option = place;
    PyObject *sizes;
    if (!PyArg_ParseTuple(item, "sO!", &option->input, &PyTuple_Type, &sizes)) return false;
    if (PyTuple_GET_SIZE(sizes) > NNKILN_MAX_RANK)
        return PyErr_Format(error_type, "a shape's rank may be at most %d", NNKILN_MAX_RANK);
    option->rank = (int)PyTuple_GET_SIZE(sizes);
    for (int i = 0; i < option->rank; i++)
        option->shape[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(sizes, i));
    return !PyErr_Occurred();
}

static bool read_dimension(PyObject *item, void *place) {
    nnkiln_dimension_option *option = place;
    long long low, high;
    if (!PyArg_ParseTuple(item, "sLL", &option->name, &low, &high)) return false;
    option->low = low, option->high = high;
    return true;
}

static bool read_state(PyObject *item, void *place) {
    nnkiln_state_option *option = place;
    return PyArg_ParseTuple(item, "ss", &option->output, &option->input);
}

static bool read_pin(PyObject *item, void *place) {
    nnkiln_pin_option *option = place;
    PyArrayObject *array;
    if (!PyArg_ParseTuple(item, "sO!", &option->input, &PyArray_Type, &array)) return false;
    if (!PyArray_ISCARRAY_RO(array))
        return PyErr_Format(error_type, "a pinned array must be contiguous");
    return describe_array(array, &option->value) || blame_input(option->input);
}

/* The items borrow from the tuple. Does nothing once an exception is set. */
static void *read_options(PyObject *tuple, size_t size, bool (*read)(PyObject *, void *),
                          int *count) {
    if (PyErr_Occurred()) return NULL;
    *count = (int)PyTuple_GET_SIZE(tuple);
    char *items = PyMem_Calloc((size_t)*count + 1, size);
    if (!items) PyErr_NoMemory();
    for (int i = 0;
         items && i < *count && read(PyTuple_GET_ITEM(tuple, i), items + (size_t)i * size);)
        i++;
    return items;
}

int read_optional_bytes(PyObject *object, void *place) {
    return object == Py_None || PyArg_Parse(object, "y", place);
}

bool read_model_request(PyObject *tuple, ModelRequest *request) {
    nnkiln_options *o = &request->options;
    PyObject *shapes, *dimensions, *pins, *states, *examples;
    int precision;
    Py_ssize_t ram_limit;
    if (!PyArg_ParseTuple(tuple, "y#pO!O!O!O!OppppiO&O&zznpppp", &request->source, &request->size,
                          &request->is_path, &PyTuple_Type, &shapes, &PyTuple_Type, &dimensions,
                          &PyTuple_Type, &pins, &PyTuple_Type, &states, &examples, &o->specialize,
                          &o->fix_batch, &o->unoptimized, &o->verify, &precision,
                          read_optional_bytes, &o->scheme_file, read_optional_bytes,
                          &o->scheme_text, &o->signature, &o->target, &ram_limit, &o->io_in_arena,
                          &o->optimize_size, &o->for_accelerator, &o->unfused))
        return false;
    o->precision = (nnkiln_precision)precision, o->ram_limit = (size_t)ram_limit;
    o->shapes = read_options(shapes, sizeof *o->shapes, read_shape, &o->shape_count);
    o->dimensions =
        read_options(dimensions, sizeof *o->dimensions, read_dimension, &o->dimension_count);
    o->pins = read_options(pins, sizeof *o->pins, read_pin, &o->pin_count);
    o->states = read_options(states, sizeof *o->states, read_state, &o->state_count);
    if (PyTuple_Check(examples))
        o->examples = read_options(examples, sizeof *o->examples, read_pin, &o->example_count);
    return !PyErr_Occurred();
}

void free_model_request(const ModelRequest *request) {
    const nnkiln_options *o = &request->options;
    const void *owned[] = {o->shapes, o->dimensions, o->pins, o->states, o->examples};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) PyMem_Free((void *)owned[i]);
}

static void compile_source(ModuleObject *self, const ModelRequest *r) {
    nnkiln_error error;
    PyThreadState *state = PyEval_SaveThread();
    nnkiln_status status =
        r->is_path
            ? nnkiln_compile_file(r->source, &r->options, &self->module, &error)
            : nnkiln_compile_bytes(r->source, (size_t)r->size, &r->options, &self->module, &error);
    PyEval_RestoreThread(state);
    if (status) raise_error(&error);
}

static PyObject *module_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    ModelRequest request = {0};
    (void)keywords;
    ModuleObject *self =
        read_model_request(arguments, &request) ? (ModuleObject *)type->tp_alloc(type, 0) : NULL;
    if (self) compile_source(self, &request);
    free_model_request(&request);
    if (self && !self->module) Py_CLEAR(self);
    return (PyObject *)self;
}

static void module_free(ModuleObject *self) {
    nnkiln_module_free(self->module);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *port_tuple(const nnkiln_port *port) {
    PyObject *shape = PyList_New(port->rank);
    for (int i = 0; shape && i < port->rank; i++) {
        PyObject *size = port->shape[i] < 0 ? decode(port->dimension_names[i])
                                            : PyLong_FromLongLong(port->shape[i]);
        PyList_SET_ITEM(shape, i, size);
        if (!size) Py_CLEAR(shape);
    }
    PyObject *labels = PyList_New(port->label_count);
    for (int i = 0; labels && i < port->label_count; i++)
        PyList_SET_ITEM(labels, i, decode(port->labels[i]));
    if (PyErr_Occurred()) Py_CLEAR(labels);
    return Py_BuildValue("NsNiNdi", decode(port->name), nnkiln_element_name(port->element), shape,
                         (int)port->role, labels, (double)port->quantization.scale,
                         (int)port->quantization.zero_point);
}

static PyObject *module_ports(ModuleObject *self, PyObject *wants_outputs) {
    bool outputs = PyObject_IsTrue(wants_outputs);
    int count = (outputs ? nnkiln_output_count : nnkiln_input_count)(self->module);
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *item = port_tuple((outputs ? nnkiln_output : nnkiln_input)(self->module, i));
        PyList_SET_ITEM(list, i, item);
        if (!item) Py_CLEAR(list);
    }
    return list;
}

static PyObject *module_notes(ModuleObject *self, PyObject *unused) {
    return (void)unused, decode(nnkiln_module_notes(self->module));
}

static PyObject *module_metadata(ModuleObject *self, PyObject *unused) {
    const nnkiln_metadata m = nnkiln_module_metadata(self->module);
    PyObject *pairs = ((void)unused, PyList_New(m.property_count));
    for (int i = 0; pairs && i < m.property_count; i++) {
        PyObject *pair =
            Py_BuildValue("NN", decode(m.properties[i].key), decode(m.properties[i].value));
        if (!pair || PyList_SetItem(pairs, i, pair)) Py_CLEAR(pairs);
    }
    return Py_BuildValue("(NNNNNL)N", decode(m.producer), decode(m.domain), decode(m.description),
                         decode(m.graph_name), decode(m.graph_description), (long long)m.version,
                         pairs);
}

static PyObject *module_needs_examples(ModuleObject *self, PyObject *unused) {
    return (void)unused, PyBool_FromLong(nnkiln_needs_examples(self->module));
}
static PyObject *module_is_stateful(ModuleObject *self, PyObject *unused) {
    return (void)unused, PyBool_FromLong(nnkiln_is_stateful(self->module));
}

static PyObject *module_save(ModuleObject *self, PyObject *arguments) {
    const char *path;
    nnkiln_error error;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    nnkiln_status status = nnkiln_module_save(self->module, path, &error);
    PyEval_RestoreThread(state);
    return status ? raise_error(&error) : Py_NewRef(Py_None);
}

static PyObject *module_emit_c(ModuleObject *self, PyObject *arguments) {
    const char *directory;
    int weights;
    nnkiln_c_options options = {0};
    AcceleratorRequest accelerator = {0};
    nnkiln_c_summary summary;
    nnkiln_error error;
    if (!PyArg_ParseTuple(arguments, "ysziizO&", &directory, &options.name, &options.target,
                          &options.threads, &weights, &options.section, read_accelerator,
                          &accelerator))
        return NULL;
    options.weights = (nnkiln_weights)weights;
    if (accelerator.options.changes) options.accelerator = &accelerator.options;
    PyThreadState *state = PyEval_SaveThread();
    nnkiln_status status = nnkiln_emit_c(self->module, directory, &options, &summary, &error);
    PyEval_RestoreThread(state);
    if (status) return raise_error(&error);
    return Py_BuildValue("innn", summary.layers, (Py_ssize_t)summary.weight_bytes,
                         (Py_ssize_t)summary.arena_bytes, (Py_ssize_t)summary.peak_live_bytes);
}

static PyObject *module_listing(ModuleObject *self, PyObject *wants_bytecode) {
    char *text;
    nnkiln_error error;
    if (nnkiln_module_list(self->module,
                           PyObject_IsTrue(wants_bytecode) ? NNKILN_LIST_BYTECODE
                                                           : NNKILN_LIST_GRAPH,
                           &text, &error))
        return raise_error(&error);
    PyObject *result = decode(text);
    free(text);
    return result;
}

static PyMethodDef module_methods[] = {
    {"ports", (PyCFunction)module_ports, METH_O, NULL},
    {"notes", (PyCFunction)module_notes, METH_NOARGS, NULL},
    {"metadata", (PyCFunction)module_metadata, METH_NOARGS, NULL},
    {"needs_examples", (PyCFunction)module_needs_examples, METH_NOARGS, NULL},
    {"is_stateful", (PyCFunction)module_is_stateful, METH_NOARGS, NULL},
    {"save", (PyCFunction)module_save, METH_VARARGS, NULL},
    {"emit_c", (PyCFunction)module_emit_c, METH_VARARGS, NULL},
    {"simulate", (PyCFunction)module_simulate, METH_VARARGS, NULL},
    {"listing", (PyCFunction)module_listing, METH_O, NULL},
    {0},
};

PyTypeObject module_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "nnkiln._native.Module",
    .tp_basicsize = sizeof(ModuleObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = module_new,
    .tp_dealloc = (destructor)module_free,
    .tp_methods = module_methods,
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {{"cpu_target", cpu_target, METH_VARARGS, NULL},
                                      {"opencl_devices", opencl_devices, METH_NOARGS, NULL},
                                      {"quantize", quantize, METH_VARARGS, NULL},
                                      {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nnkiln._native",
                                     .m_size = -1, .m_methods = functions};
    import_array();
    error_type = PyErr_NewExceptionWithDoc(
        "nnkiln.Error", "A model, an input or an option that nnkiln cannot use.", NULL, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module &&
        (PyModule_AddType(module, &module_type) || PyModule_AddType(module, &session_type) ||
         PyModule_AddObjectRef(module, "Error", error_type) ||
         PyModule_AddStringConstant(module, "VERSION", NNKILN_VERSION)))
        Py_CLEAR(module);
    return module;
}
