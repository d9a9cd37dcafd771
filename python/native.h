/* nnkiln._native: the C half of the Python package. */
#ifndef NK_PYTHON_NATIVE_H
#define NK_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL nnkiln_numpy_api
#include <Python.h>
#include <numpy/arrayobject.h>

#include "nnkiln/accelerator.h"
#include "nnkiln/compiler.h"

#include <stdbool.h>

typedef struct ModuleObject {
    PyObject base;
    nnkiln_module *module;
} ModuleObject;

/* A model and how to open it. It borrows from the tuple that Source.request made. */
typedef struct ModelRequest {
    const char *source;
    Py_ssize_t size;
    int is_path;
    nnkiln_options options;
} ModelRequest;

/* The request starts as zeros, and must be freed even if reading it fails. */
bool read_model_request(PyObject *tuple, ModelRequest *request);
void free_model_request(const ModelRequest *request);
/* A converter for "O&": bytes or None, to a string or NULL. */
int read_optional_bytes(PyObject *object, void *place);
PyObject *quantize(PyObject *self, PyObject *arguments);

/* It borrows from the tuple that accelerator_request made. None leaves it as zeros. */
enum { MOST_CHANGES = 256 };
typedef struct AcceleratorRequest {
    nnkiln_accelerator_options options;
    const char *changes[MOST_CHANGES];
} AcceleratorRequest;
int read_accelerator(PyObject *tuple, void *destination);
PyObject *module_simulate(ModuleObject *self, PyObject *arguments);

PyObject *opencl_devices(PyObject *self, PyObject *unused);
PyObject *cpu_target(PyObject *self, PyObject *arguments);

extern PyTypeObject module_type, session_type;
extern PyObject *error_type;

/* Raises nnkiln.Error, and returns NULL. */
PyObject *raise_error(const nnkiln_error *error);
PyObject *decode(const char *text);
/* A new reference to NumPy's type for an element. */
PyArray_Descr *dtype_of(nnkiln_element element);
/* Describes a contiguous array. False, with an exception set, if nnkiln has no such tensor. */
bool describe_array(PyArrayObject *array, nnkiln_tensor *tensor);

/* Turns the pending exception into an nnkiln.Error that names the input, and returns false. */
bool blame_input(const char *name);

#endif
