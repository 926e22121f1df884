/* The Python module. It unpacks arguments, releases the interpreter's lock, and calls a path for each model.
 *
 * It trusts its caller, calls.py, and _native.pyi describes its functions. An empty array stands for one left out.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "float_mode.h"
#include "workspace.h"

/* The path of this name, if this processor can run it. */
static const struct path *path_named(const char *name) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (!strcmp(name, "avx512") && avx2 && __builtin_cpu_supports("avx512f"))
        return &avx512_path;
    if (!strcmp(name, "avx2") && avx2)
        return &avx2_path;
#endif
    return strcmp(name, "portable") ? NULL : &portable_path;
}

/* A converter for PyArg_ParseTuple. */
static int to_path(PyObject *name, void *path) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    const struct path *found = text ? path_named(text) : NULL;
    if (text && !found)
        PyErr_Format(PyExc_ValueError, "this processor cannot run the kernel's path %R", name);
    *(const struct path **)path = found;
    return found != NULL;
}

/* What the calling thread gets back when the kernel is done. */
struct caller {
    PyThreadState *thread;
    uint64_t float_mode;
};

static void leave_python(struct caller *caller) {
    caller->thread = PyEval_SaveThread();
    caller->float_mode = swap_float_mode(KERNEL_FLOAT_MODE);
}

static void return_to_python(struct caller *caller) {
    swap_float_mode(caller->float_mode);
    PyEval_RestoreThread(caller->thread);
}

/* Runs the handlers of any signals that have come. If one raises, as Ctrl-C's does, the exception stays set. */
static bool interrupted(void *caller) {
    return_to_python(caller);
    bool raised = PyErr_CheckSignals() < 0;
    leave_python(caller);
    return raised;
}

static bool open_for(struct caller *caller, struct workspace *space, const Py_buffer *widths, Py_ssize_t rows) {
    bool opened = open_workspace(space, widths->buf, (size_t)widths->len / sizeof(int64_t) - 1, (size_t)rows);
    space->interrupted = interrupted;
    space->caller = caller;
    if (!opened)
        PyErr_NoMemory();
    return opened;
}

/* Releases the buffers, which end with NULL, and gives the function's result. */
static PyObject *finished(Py_buffer **buffers) {
    for (; *buffers; buffers++)
        PyBuffer_Release(*buffers);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* One model's part of an array [models, ...], or NULL if the array was left out. */
static void *part(const Py_buffer *array, size_t model, size_t models) {
    return array->len ? (char *)array->buf + (size_t)array->len / models * model : NULL;
}

static PyObject *runs(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    return PyArg_ParseTuple(args, "s", &name) ? PyBool_FromLong(path_named(name) != NULL) : NULL;
}

static PyObject *train(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer widths, weights, first, second, trainable, numeric, hot, index, labels, targets, orders, rates;
    Py_ssize_t numeric_columns, hot_columns, batch_size, steps_taken;
    struct optimizer optimizer;
    int adam, decoupled, is_sparse = false;
    if (!PyArg_ParseTuple(args, "O&y*w*w*w*y*ppddy*ny*ny*y*y*y*ny*n|p", to_path, &path, &widths, &weights, &first,
                          &second, &trainable, &adam, &decoupled, &optimizer.momentum, &optimizer.weight_decay,
                          &numeric, &numeric_columns, &hot, &hot_columns, &index, &labels, &targets, &orders,
                          &batch_size, &rates, &steps_taken, &is_sparse))
        return NULL;
    optimizer.adam = adam;
    optimizer.decoupled = decoupled;
    optimizer.rate = 0;
    optimizer.step = steps_taken + 1;
    optimizer.weights = weights.buf;
    optimizer.first = first.buf;
    optimizer.second = second.buf;
    optimizer.trainable = part(&trainable, 0, 1);
    struct examples examples = {numeric.buf, (size_t)numeric_columns, hot.buf, (size_t)hot_columns};
    struct epochs epochs = {
        .index = index.buf,
        .labels = labels.buf,
        .targets = part(&targets, 0, 1),
        .orders = orders.buf,
        .rows = (size_t)index.len / sizeof(int64_t),
        .batch_size = (size_t)batch_size,
        .rates = rates.buf,
        .steps = (size_t)rates.len / sizeof(double),
    };
    struct caller caller;
    struct workspace space;
    float *gradient = new_floats((size_t)weights.len / sizeof(float));
    struct sparse sparse = {.examples = &examples};
    if (open_for(&caller, &space, &widths, batch_size) && gradient &&
        (!is_sparse || open_sparse(&sparse, &space, true))) {
        leave_python(&caller);
        path->train(&space, &examples, &epochs, optimizer, gradient, is_sparse ? &sparse : NULL);
        return_to_python(&caller);
    } else {
        PyErr_NoMemory();
    }
    free(gradient);
    free(sparse.weights);
    close_workspace(&space);
    return finished((Py_buffer *[]){&widths, &weights, &first, &second, &trainable, &numeric, &hot, &index, &labels,
                                    &targets, &orders, &rates, NULL});
}

static PyObject *read_values(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer widths, weights, x, counts, out;
    Py_ssize_t rows, depth;
    if (!PyArg_ParseTuple(args, "O&y*y*y*ny*nw*", to_path, &path, &widths, &weights, &x, &rows, &counts, &depth, &out))
        return NULL;
    size_t models = (size_t)counts.len / sizeof(int64_t);
    struct caller caller;
    struct workspace space;
    if (open_for(&caller, &space, &widths, rows)) {
        leave_python(&caller);
        for (size_t model = 0; model < models; model++) {
            struct batch batch = {.x = part(&x, model, models), .rows = (size_t)((int64_t *)counts.buf)[model]};
            path->read(&space, part(&weights, model, models), &batch, (size_t)depth, part(&out, model, models));
        }
        return_to_python(&caller);
    }
    close_workspace(&space);
    return finished((Py_buffer *[]){&widths, &weights, &x, &counts, &out, NULL});
}

static PyObject *read_sparse(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer widths, weights, numeric, hot, index, out;
    Py_ssize_t numeric_columns, hot_columns, depth;
    if (!PyArg_ParseTuple(args, "O&y*y*y*ny*ny*nw*", to_path, &path, &widths, &weights, &numeric, &numeric_columns,
                          &hot, &hot_columns, &index, &depth, &out))
        return NULL;
    struct examples examples = {numeric.buf, (size_t)numeric_columns, hot.buf, (size_t)hot_columns};
    struct sparse sparse = {.examples = &examples};
    size_t rows = (size_t)index.len / sizeof(int64_t);
    struct caller caller;
    struct workspace space;
    if (open_for(&caller, &space, &widths, CHUNK) && open_sparse(&sparse, &space, false)) {
        leave_python(&caller);
        path->read_sparse(&space, weights.buf, &sparse, index.buf, rows, (size_t)depth, out.buf);
        return_to_python(&caller);
    } else {
        PyErr_NoMemory();
    }
    free(sparse.weights);
    close_workspace(&space);
    return finished((Py_buffer *[]){&widths, &weights, &numeric, &hot, &index, &out, NULL});
}

static PyObject *differentiate(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer widths, weights, x, counts, labels, targets, deltas, gradients, losses;
    Py_ssize_t rows;
    int squared;
    if (!PyArg_ParseTuple(args, "O&y*y*y*ny*y*y*y*pw*w*", to_path, &path, &widths, &weights, &x, &rows, &counts,
                          &labels, &targets, &deltas, &squared, &gradients, &losses))
        return NULL;
    size_t models = (size_t)counts.len / sizeof(int64_t);
    struct caller caller;
    struct workspace space;
    if (open_for(&caller, &space, &widths, rows)) {
        leave_python(&caller);
        for (size_t model = 0; model < models; model++) {
            struct batch batch = {
                .x = part(&x, model, models),
                .rows = (size_t)((int64_t *)counts.buf)[model],
                .loss = deltas.len ? GIVEN_DELTAS : squared ? SQUARED_PER_ROW : MEAN_LOSS,
                .labels = part(&labels, model, models),
                .targets = part(&targets, model, models),
                .deltas = part(&deltas, model, models),
            };
            float *loss = part(&losses, model, models);
            if (batch.rows)
                *loss = path->differentiate(&space, part(&weights, model, models), &batch,
                                            part(&gradients, model, models));
        }
        return_to_python(&caller);
    }
    close_workspace(&space);
    return finished(
        (Py_buffer *[]){&widths, &weights, &x, &counts, &labels, &targets, &deltas, &gradients, &losses, NULL});
}

static PyObject *step(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer weights, first, second, trainable, gradients, active, rates, steps;
    struct optimizer optimizer;
    int adam, decoupled;
    if (!PyArg_ParseTuple(args, "O&w*w*w*y*ppddy*y*y*w*", to_path, &path, &weights, &first, &second, &trainable, &adam,
                          &decoupled, &optimizer.momentum, &optimizer.weight_decay, &gradients, &active, &rates,
                          &steps))
        return NULL;
    optimizer.adam = adam;
    optimizer.decoupled = decoupled;
    size_t models = (size_t)active.len;
    struct caller caller;
    leave_python(&caller);
    for (size_t model = 0; model < models; model++) {
        if (!((uint8_t *)active.buf)[model])
            continue;
        optimizer.rate = ((double *)rates.buf)[model];
        optimizer.step = ++((int64_t *)steps.buf)[model];
        optimizer.weights = part(&weights, model, models);
        optimizer.first = part(&first, model, models);
        optimizer.second = part(&second, model, models);
        optimizer.trainable = part(&trainable, model, models);
        path->step(&optimizer, part(&gradients, model, models), (size_t)weights.len / sizeof(float) / models);
    }
    return_to_python(&caller);
    return finished((Py_buffer *[]){&weights, &first, &second, &trainable, &gradients, &active, &rates, &steps, NULL});
}

static PyObject *softmax(PyObject *Py_UNUSED(module), PyObject *args) {
    const struct path *path;
    Py_buffer logits, probabilities, logarithms;
    Py_ssize_t models, classes, rows;
    if (!PyArg_ParseTuple(args, "O&y*nnnw*w*", to_path, &path, &logits, &models, &classes, &rows, &probabilities,
                          &logarithms))
        return NULL;
    struct caller caller;
    leave_python(&caller);
    for (size_t model = 0; model < (size_t)models; model++)
        path->softmax(part(&logits, model, (size_t)models), (size_t)classes, (size_t)rows,
                      part(&probabilities, model, (size_t)models), part(&logarithms, model, (size_t)models));
    return_to_python(&caller);
    return finished((Py_buffer *[]){&logits, &probabilities, &logarithms, NULL});
}

static PyMethodDef functions[] = {
    {"runs", runs, METH_VARARGS, NULL},
    {"train", train, METH_VARARGS, NULL},
    {"read", read_values, METH_VARARGS, NULL},
    {"read_sparse", read_sparse, METH_VARARGS, NULL},
    {"differentiate", differentiate, METH_VARARGS, NULL},
    {"step", step, METH_VARARGS, NULL},
    {"softmax", softmax, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
