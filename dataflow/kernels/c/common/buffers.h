/* Turns Python buffers into Images. Only binding files include this. */
#ifndef DATAFLOW_BUFFERS_H
#define DATAFLOW_BUFFERS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "image.h"

/* Views a (height, width, channels) array. After a success (0) the caller releases `view`. */
static inline int get_image(PyObject *array, int writable, Py_buffer *view, Image *image) {
    if (PyObject_GetBuffer(array, view, PyBUF_STRIDES | (writable ? PyBUF_WRITABLE : 0)) < 0)
        return -1;
    if (view->ndim != 3 || view->len == 0) {
        PyBuffer_Release(view);
        PyErr_SetString(PyExc_ValueError, "expected a non-empty (height, width, channels) array");
        return -1;
    }
    *image = (Image){view->buf,        view->shape[0],   view->shape[1],   view->shape[2],
                     view->strides[0], view->strides[1], view->strides[2], (int)view->itemsize};
    return 0;
}

#endif
