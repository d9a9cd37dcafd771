/* nnkiln._native: the C half of the Python package. */
#ifndef NK_PYTHON_NATIVE_H
#define NK_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL nnkiln_numpy_api
#include <Python.h>
#include <numpy/arrayobject.h>

#include "nnkiln/compiler.h"

#include <stdbool.h>

typedef struct ModuleObject {
    PyObject base;
    nnkiln_module *module;
} ModuleObject;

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
