/* The module: what Python calls. engine.pyi describes each function. */

#include "engine_check.h"
#include "engine_function.h"

enum { LIBRARY_FUNCTION = BYTES(1), OP_NAME = BYTES(1) };
enum { FUNCTION_ROW = 0 };

/* The converter for an "O&". It takes `bytes` or a view of them, which no hook can change. */
static int as_span(PyObject *object, void *span) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0) return 0;
    *(Span *)span = (Span){view.buf, (size_t)view.len};
    bool is_readonly = view.readonly;
    PyBuffer_Release(&view);
    if (!is_readonly) PyErr_SetString(PyExc_TypeError, "the engine reads only immutable bytes");
    return is_readonly;
}

static Span held_span(Run *run, PyObject *object) {
    Span span = EMPTY;
    check_status(run, as_span(hold(run, Py_NewRef(object)), &span) ? 0 : -1);
    return span;
}

static PyObject *run_once(Run *run, PyObject *(*job)(Run *, void *), void *argument) {
    PyObject *result = run_guarded(run, job, argument);
    run_release(run);
    return result;
}

/* Takes a function's signature. False if the function's fields are not whole. */
static bool find_signature(Run *run, Span function, Span *signature) {
    Outline outline;
    if (!find_outline(function, &outline)) return false;
    *signature = merged(run, STRETCH(outline, FUNCTION_SIGNATURE).span, FUNCTION_SIGNATURE);
    return true;
}

static PyObject *index_job(Run *run, void *data) {
    PyObject *functions = hold(run, PyDict_New()), *view = hold(run, PyMemoryView_FromObject(data));
    Span library = held_span(run, data), rest = library;
    for (Field field; next_field(&rest, &field);) {
        if (field.tag != LIBRARY_FUNCTION) {
            write_raw(run, field.whole);
            continue;
        }
        Span signature;
        Outline op;
        if (!find_signature(run, field.payload, &signature) || !find_outline(signature, &op))
            Py_RETURN_NONE;
        Span name = string_in(&op, OP_NAME);
        if (!is_text(name)) Py_RETURN_NONE;
        PyObject *key = hold(run, PyUnicode_FromStringAndSize(TEXT(name)));
        Py_ssize_t start = field.payload.at - library.at, end = rest.at - library.at;
        PyObject *function = hold(run, PySequence_GetSlice(view, start, end));
        check_status(run, PyDict_SetItem(functions, key, function));
    }
    if (rest.size) Py_RETURN_NONE;
    return PyTuple_Pack(2, functions, hold_bytes(run, take(run, 0)));
}

static PyObject *index_library(PyObject *Py_UNUSED(module), PyObject *data) {
    return run_once(&(Run){0}, index_job, data);
}

static PyObject *signature_job(Run *run, void *data) {
    Span signature;
    if (!find_signature(run, held_span(run, data), &signature)) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize(TEXT(signature));
}

static PyObject *signature_bytes(PyObject *Py_UNUSED(module), PyObject *data) {
    return run_once(&(Run){0}, signature_job, data);
}

static void release_signature(PyObject *capsule) {
    Run *run = PyCapsule_GetContext(capsule);
    run_release(run);
    PyMem_Free(run);
}

static PyObject *compile_job(Run *run, void *data) {
    Signature *signature = read_signature(run, held_span(run, data));
    index_outputs(run, signature);
    return PyCapsule_New(signature, SIGNATURE_CAPSULE, release_signature);
}

/* The capsule keeps the whole run, because the signature lives in its arena. */
static PyObject *compile_signature(PyObject *Py_UNUSED(module), PyObject *data) {
    Run *run = PyMem_Calloc(1, sizeof(Run));
    if (!run) return PyErr_NoMemory();
    PyObject *capsule = run_guarded(run, compile_job, data);
    if (capsule) {
        PyCapsule_SetContext(capsule, run);
    } else {
        run_release(run);
        PyMem_Free(run);
    }
    return capsule;
}

static PyObject *instantiate_job(Run *run, void *function) {
    return instantiate_function(run, function);
}

static PyObject *instantiate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Run run = {.part = "function", .part_name = EMPTY};
    Function function = {0};
    Span layout;
    int nesting;
    if (!PyArg_ParseTuple(arguments, "O&O&OO&OiLLL", as_span, &function.bytes, as_span,
                          &function.call, &function.signatures, as_span, &layout, &run.fault_class,
                          &nesting, &run.longest_list, &run.items_left, &run.bytes_left))
        return NULL;
    if (layout.size != sizeof(Layout)) return PyErr_Format(PyExc_ValueError, "not a layout");
    /* Whatever the limits are set to, counts must fit 32 bits. */
    run.longest_list = Py_MIN(run.longest_list, INT32_MAX);
    run.items_left = Py_MIN(run.items_left, INT32_MAX);
    if (!is_sound((const Layout *)layout.at, FUNCTION_ROW, function.bytes, nesting))
        Py_RETURN_NONE;
    return run_once(&run, instantiate_job, &function);
}

static PyMethodDef methods[] = {
    {"index_library", index_library, METH_O, NULL},
    {"signature_bytes", signature_bytes, METH_O, NULL},
    {"compile_signature", compile_signature, METH_O, NULL},
    {"instantiate", instantiate, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tfmsg._speedups.engine",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit_engine(void) { return PyModuleDef_Init(&definition); }
