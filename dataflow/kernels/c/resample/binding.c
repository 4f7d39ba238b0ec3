/* The module dataflow.kernels._resample. Its callers in dataflow/kernels check the dtypes. */
#include "call.h"
#include "copy.h"
#include "job.h"
#include "pyramid.h"
#include "random_window.h"
#include "soften.h"
#include "warp.h"

static PyObject *use_vectors(PyObject *Py_UNUSED(module), PyObject *allowed) {
    int wanted = PyObject_IsTrue(allowed);
    if (wanted < 0) return NULL;
    vectors_on = wanted && cpu_has_vectors();
    return PyBool_FromLong(vectors_on);
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *table;
    Call call = {0};
    if (!PyArg_ParseTuple(args, "OOO", &src, &out, &table) || !hold_images(&call, src, out, table))
        return finish(&call, NULL);
    if (call.src.height != call.out.height || call.src.width != call.out.width)
        return finish(&call, "the source and the output differ in shape");
    WITHOUT_GIL(copy_image(&call.src, &call.out, call.table));
    return finish(&call, NULL);
}

/* Copies between the buffers of each pair in a list, with the GIL released once for all. */
static PyObject *stream(PyObject *Py_UNUSED(module), PyObject *pairs) {
    Py_ssize_t count = PyList_Size(pairs), held = 0;
    if (count < 0) return NULL;
    Py_buffer(*views)[2] = PyMem_Calloc((size_t)count, sizeof *views);
    if (!views) return PyErr_NoMemory();
    int fit = 1;
    for (; fit && held < count; held++) {
        PyObject *pair = PyList_GetItem(pairs, held);
        if (!pair || !PyArg_ParseTuple(pair, "y*w*", &views[held][0], &views[held][1])) break;
        fit = views[held][0].len == views[held][1].len || refuse("two arrays differ in size");
    }
    if (fit && held == count)
        WITHOUT_GIL(for (Py_ssize_t i = 0; i < count; i++)
                        stream_bytes(views[i][0].buf, views[i][1].buf, views[i][0].len));
    while (held--) PyBuffer_Release(&views[held][0]), PyBuffer_Release(&views[held][1]);
    PyMem_Free(views);
    return finish(&(Call){0}, NULL);
}

/* Holds the next array of a list, which must have the channels and dtype of `like`. */
static int hold_like(PyObject *list, Py_ssize_t i, int writable, const Image *like, Py_buffer *view,
                     Image *image) {
    PyObject *array = PySequence_GetItem(list, i);
    int held = array && get_image(array, writable, view, image) == 0;
    Py_XDECREF(array);
    if (!held || (image->channels == like->channels && image->item_size == like->item_size))
        return held;
    PyBuffer_Release(view);
    return refuse("the images differ in channels or dtype");
}

/* Taking the GIL back costs more than a small image does, so images go in groups. */
enum { GROUP = 32 };

static Status copy_group(const Call *call, PyObject *sources, PyObject *outs, Py_ssize_t start,
                         int count, const Window *windows, const uint8_t *fill) {
    Py_buffer views[2 * GROUP];
    Image images[2 * GROUP];
    Status status = NULL;
    int held = 0;
    while (held < 2 * count &&
           hold_like(held % 2 ? outs : sources, start + held / 2, held % 2,
                     held % 2 ? &call->out : &call->src, &views[held], &images[held]))
        held++;
    if (held == 2 * count)
        WITHOUT_GIL(for (int i = 0; i < count && !status; i++) status = copy_window(
                        &images[2 * i], &images[2 * i + 1], windows[start + i], fill, call->table));
    while (held) PyBuffer_Release(&views[--held]);
    return status;
}

static PyObject *copy_windows(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *sources, *outs, *places, *color, *table;
    if (!PyArg_ParseTuple(args, "OOOOO", &sources, &outs, &places, &color, &table)) return NULL;
    Call call = {0};
    Status status = NULL;
    const uint8_t *fill;
    const Window *windows;
    Py_ssize_t count = PySequence_Length(sources);
    PyObject *src = count < 0 ? NULL : PySequence_GetItem(sources, 0);
    PyObject *out = src ? PySequence_GetItem(outs, 0) : NULL;
    if (out && hold_images(&call, src, out, table) && hold_fill(&call, color, &fill) &&
        (fill || refuse("windows need a fill")) &&
        (windows = hold_bytes(&call, places, count * (ptrdiff_t)sizeof *windows, 8)))
        for (Py_ssize_t i = 0; i < count && !status && !PyErr_Occurred(); i += GROUP)
            status =
                copy_group(&call, sources, outs, i, (int)smaller(count - i, GROUP), windows, fill);
    Py_XDECREF(src);
    Py_XDECREF(out);
    return finish(&call, status);
}

static PyObject *take(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *ys, *xs, *table;
    Call call = {0};
    Status status = NULL;
    const int64_t *rows, *columns;
    if (PyArg_ParseTuple(args, "OOOOO", &src, &out, &ys, &xs, &table) &&
        hold_images(&call, src, out, table) &&
        (rows = hold_bytes(&call, ys, 8 * call.out.height, 8)) &&
        (columns = hold_bytes(&call, xs, 8 * call.out.width, 8)))
        WITHOUT_GIL(status = take_pixels(&call.src, &call.out, rows, columns, call.table));
    return finish(&call, status);
}

#define AXIS_FIELDS(a) &(a).length, &(a).scale, &(a).offset, &(a).widen, &(a).start, &(a).count

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *table;
    Call call = {0};
    Status status = NULL;
    Resize job;
    int filter;
    if (PyArg_ParseTuple(args, "OO(ndddnn)(ndddnn)ip(nn)O", &src, &out, AXIS_FIELDS(job.rows),
                         AXIS_FIELDS(job.columns), &filter, &job.antialias, &job.top, &job.left,
                         &table) &&
        hold_images(&call, src, out, table) && interpolable(&call)) {
        job.filter = (Filter)filter;
        WITHOUT_GIL(status = resize_image(&call.src, &call.out, &job, call.table));
    }
    return finish(&call, status);
}

/* The arrays of one job, and how it ended. */
typedef struct {
    Py_buffer source, output;
    Image src, out;
    Status status;
} Held;

/* A source is uint8 pixels, or a file's bytes, which leave `src` empty. */
static int hold_job(PyObject *source, PyObject *out, const Image *like, Held *held) {
    int is_file = PyBytes_Check(source);
    if ((is_file ? PyObject_GetBuffer(source, &held->source, PyBUF_SIMPLE)
                 : get_image(source, 0, &held->source, &held->src)) < 0 ||
        get_image(out, 1, &held->output, &held->out) < 0)
        return 0;
    return (held->out.channels == like->channels && held->out.item_size == like->item_size &&
            (is_file || (held->src.channels == like->channels && held->src.item_size == 1))) ||
           refuse("the images differ in channels or dtype");
}

static void run_held(Held *held, const Job *jobs, Py_ssize_t count, const JobOptions *options) {
    for (Py_ssize_t i = 0; i < count; i++, held++)
        held->status = held->src.data ? run_on_array(&jobs[i], &held->src, &held->out, options)
                                      : run_on_file(&jobs[i], held->source.buf,
                                                    (size_t)held->source.len, &held->out, options);
}

/* Holds what the jobs share. `decoder` and `index` may be None. */
static int hold_options(Call *call, PyObject *table, PyObject *decoder, PyObject *index,
                        JobOptions *options) {
    if (!hold_table(call, table, 1)) return 0;
    options->table = call->table;
    if (decoder != Py_None && !(options->decoder = PyCapsule_GetPointer(decoder, DECODER_CAPSULE)))
        return 0;
    if (index == Py_None) return 1;
    Py_buffer *view = &call->views[call->held];
    if (PyObject_GetBuffer(index, view, PyBUF_WRITABLE) < 0) return 0;
    call->held++;
    options->index = view->buf, options->index_size = (size_t)view->len;
    return 1;
}

/* Gives a byte for each job: 1 if it is done, and 0 if its file was refused. */
static PyObject *run_jobs(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *sources, *outs, *numbers, *table, *decoder, *index, *done = NULL;
    JobOptions options = {0};
    int filter;
    if (!PyArg_ParseTuple(args, "O!O!OipOOO", &PyTuple_Type, &sources, &PyTuple_Type, &outs,
                          &numbers, &filter, &options.antialias, &table, &decoder, &index))
        return NULL;
    options.filter = (Filter)filter;
    Py_ssize_t count = PyTuple_Size(outs), ready = 0;
    Call call = {0};
    if (!count || PyTuple_Size(sources) != count) return finish(&call, "expected pairs of images");
    Held *held = PyMem_Calloc((size_t)count, sizeof *held);
    if (!held) return PyErr_NoMemory();
    const Job *jobs = NULL;
    if (hold_image(&call, PyTuple_GetItem(outs, 0), 1, &call.out) &&
        hold_options(&call, table, decoder, index, &options) &&
        (jobs = hold_bytes(&call, numbers, count * (ptrdiff_t)sizeof *jobs, 8)))
        while (ready < count && hold_job(PyTuple_GetItem(sources, ready),
                                         PyTuple_GetItem(outs, ready), &call.out, &held[ready]))
            ready++;
    if (ready == count && (done = PyBytes_FromStringAndSize(NULL, count)))
        WITHOUT_GIL(run_held(held, jobs, count, &options));
    Status status = NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (done) PyBytes_AsString(done)[i] = !held[i].status;
        if (held[i].status && held[i].status != NOT_DECODED) status = held[i].status;
        PyBuffer_Release(&held[i].source);
        PyBuffer_Release(&held[i].output);
    }
    PyMem_Free(held);
    PyObject *none = finish(&call, status);
    if (!none) Py_CLEAR(done);
    Py_XDECREF(none);
    return done;
}

/* Gives the numbers of the windows that it has not drawn. */
static PyObject *draw_windows(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given_keys, *given_sizes, *left = NULL;
    WindowRanges ranges;
    unsigned long long draw_id;
    Call call = {0};
    if (!PyArg_ParseTuple(args, "OOw*K(dd)(dd)i", &given_keys, &given_sizes, call.views, &draw_id,
                          ranges.scale, ranges.scale + 1, ranges.log_ratio, ranges.log_ratio + 1,
                          &ranges.attempts))
        return NULL;
    call.held = 1, ranges.draw_id = draw_id;
    ptrdiff_t count = call.views[0].len / 32;
    const uint64_t *keys = hold_bytes(&call, given_keys, 8 * count, 8);
    const int64_t *sizes = keys ? hold_bytes(&call, given_sizes, 16 * count, 8) : NULL;
    if (sizes) left = PyList_New(0);
    for (ptrdiff_t i = 0; left && i < count; i++) {
        int64_t window[4];
        if (draw_window(&ranges, keys[i], sizes + 2 * i, window)) {
            memcpy((char *)call.views[0].buf + 32 * i, window, sizeof window);
            continue;
        }
        PyObject *number = PyLong_FromSsize_t(i);
        if (!number || PyList_Append(left, number) < 0) Py_CLEAR(left);
        Py_XDECREF(number);
    }
    Py_XDECREF(finish(&call, NULL));
    return left;
}

static int parse_canvas(PyObject *pair, Canvas *canvas) {
    double *m = canvas->matrix;
    if (!PyTuple_Check(pair)) return refuse("expected a tuple of a matrix and a size");
    return PyArg_ParseTuple(pair, "(ddddddddd)(nn)", m, m + 1, m + 2, m + 3, m + 4, m + 5, m + 6,
                            m + 7, m + 8, &canvas->height, &canvas->width);
}

static int can_sample(const Call *call, int interpolation) {
    if ((unsigned)interpolation > SAMPLE_BICUBIC) return refuse("unknown interpolation");
    return interpolation == SAMPLE_NEAREST || interpolable(call);
}

static PyObject *warp(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *pairs, *fill, *table;
    Warp job;
    int interpolation;
    if (!PyArg_ParseTuple(args, "OOO!iO(nn)(nn)O", &src, &out, &PyTuple_Type, &pairs,
                          &interpolation, &fill, &job.top, &job.left, &job.start_y, &job.start_x,
                          &table))
        return NULL;
    Call call = {0};
    Status status = NULL;
    Py_ssize_t count = PyTuple_Size(pairs), parsed = 0;
    Canvas *canvases = PyMem_New(Canvas, count);
    if (!canvases) return PyErr_NoMemory();
    while (parsed < count && parse_canvas(PyTuple_GetItem(pairs, parsed), &canvases[parsed]))
        parsed++;
    if (parsed == count && hold_images(&call, src, out, table) &&
        hold_fill(&call, fill, &job.fill) && can_sample(&call, interpolation)) {
        job.canvases = canvases;
        job.canvas_count = count;
        job.interpolation = (Interpolation)interpolation;
        WITHOUT_GIL(status = warp_image(&call.src, &call.out, &job, call.table));
    }
    PyMem_Free(canvases);
    return finish(&call, status);
}

static PyObject *remap(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *rows, *columns;
    Call call = {0};
    Status status = NULL;
    const float *ys, *xs;
    int how;
    if (PyArg_ParseTuple(args, "OOOOi", &src, &out, &rows, &columns, &how) &&
        hold_images(&call, src, out, Py_None) && can_sample(&call, how) &&
        (ys = hold_bytes(&call, rows, 4 * call.out.height * call.out.width, 4)) &&
        (xs = hold_bytes(&call, columns, 4 * call.out.height * call.out.width, 4)))
        WITHOUT_GIL(status = remap_image(&call.src, &call.out, ys, xs, (Interpolation)how));
    return finish(&call, status);
}

static PyObject *pyramid_down(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out, *color;
    Call call = {0};
    Status status = NULL;
    const uint8_t *fill;
    if (PyArg_ParseTuple(args, "OOO", &src, &out, &color) &&
        hold_images(&call, src, out, Py_None) && interpolable(&call) &&
        hold_fill(&call, color, &fill))
        WITHOUT_GIL(status = halve_image(&call.src, &call.out, fill));
    return finish(&call, status);
}

static PyObject *soften(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *src, *out;
    Call call = {0};
    Status status = NULL;
    int down, across;
    if (PyArg_ParseTuple(args, "OOii", &src, &out, &down, &across) &&
        hold_images(&call, src, out, Py_None) && interpolable(&call))
        WITHOUT_GIL(status = soften_image(&call.src, &call.out, down, across));
    return finish(&call, status);
}

static PyMethodDef methods[] = {
    {"use_vectors", use_vectors, METH_O, "Allow or forbid vector code; say whether it is in use."},
    {"copy", copy, METH_VARARGS, NULL},
    {"stream", stream, METH_O, NULL},
    {"copy_windows", copy_windows, METH_VARARGS, NULL},
    {"take", take, METH_VARARGS, NULL},
    {"resize", resize, METH_VARARGS, NULL},
    {"run_jobs", run_jobs, METH_VARARGS, NULL},
    {"draw_windows", draw_windows, METH_VARARGS, NULL},
    {"warp", warp, METH_VARARGS, NULL},
    {"remap", remap, METH_VARARGS, NULL},
    {"pyramid_down", pyramid_down, METH_VARARGS, NULL},
    {"soften", soften, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_resample", .m_size = -1,
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit__resample(void) {
    vectors_on = cpu_has_vectors();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "VECTORS", HAVE_NEON ? "neon" : "avx2") < 0)
        Py_CLEAR(module);
    return module;
}
