/* Loops over many strings. Their twins are in tfmsg/tensors: that of `encode` in _strings.py,
 * and the others in _tstring/_bulk.py. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if SIZEOF_VOID_P != 8 || !PY_LITTLE_ENDIAN
#error "This layout is that of 64-bit little-endian machines."
#endif

enum { SMALL, LARGE, OFFSET, VIEW, TYPE_MASK = 3, SMALL_CAPACITY = 22 };

typedef union {
    struct { uint8_t size; char str[SMALL_CAPACITY + 1]; } smll;
    struct { size_t size, cap; char *ptr; } large;
    struct { uint32_t size, offset, count; } offset;
} String;

/* The buffer that `pack` gave a string. Nothing else vouches for the string's own pointer. */
typedef struct { char *ptr; size_t size; } Buffer;

/* A block can lie at any address, so its structs are copied out rather than cast. */
static String
string_at(const Py_buffer *structs, Py_ssize_t index)
{
    String string;
    memcpy(&string, (const char *)structs->buf + (size_t)index * sizeof string, sizeof string);
    return string;
}

static Py_ssize_t
count_of(const Py_buffer *view, size_t item_size)
{
    return view->len / (Py_ssize_t)item_size;
}

/* Takes one string's bytes. Returns -1 with an exception, or else 0. */
typedef int (*Sink)(void *state, Py_ssize_t index, const char *data, size_t size);

static int
feed_bytes(PyObject *bytes, Py_ssize_t index, Sink sink, void *state)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) {
        return -1;
    }
    return sink(state, index, data, (size_t)size);
}

static int
feed_object(PyObject *item, Py_ssize_t index, PyObject *as_bytes, Sink sink, void *state)
{
    if (PyBytes_CheckExact(item)) {
        return feed_bytes(item, index, sink, state);
    }
    if (PyUnicode_CheckExact(item)) {
        Py_ssize_t size;
        const char *data = PyUnicode_AsUTF8AndSize(item, &size);
        if (data != NULL) {
            return sink(state, index, data, (size_t)size);
        }
        PyErr_Clear(); /* `as_bytes` words the error. */
    }
    Py_INCREF(item); /* The call could drop it from its container. */
    PyObject *bytes = PyObject_CallFunctionObjArgs(as_bytes, item, NULL);
    Py_DECREF(item);
    int status = bytes == NULL ? -1 : feed_bytes(bytes, index, sink, state);
    Py_XDECREF(bytes);
    return status;
}

/* Feed a list, or an array of objects. The array is read in place: making a list of it would
 * take longer than all the rest. */
static int
feed(PyObject *strings, PyObject *as_bytes, Sink sink, void *state)
{
    int status = 0;
    if (PyList_Check(strings)) {
        for (Py_ssize_t i = 0; status == 0 && i < PyList_Size(strings); i++) {
            status = feed_object(PyList_GetItem(strings, i), i, as_bytes, sink, state);
        }
        return status;
    }
    Py_buffer view;
    if (PyObject_GetBuffer(strings, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        return -1;
    }
    if (strcmp(view.format, "O") != 0) {
        PyErr_SetString(PyExc_TypeError, "expected a list or an array of objects");
        status = -1;
    }
    PyObject **items = view.buf;
    for (Py_ssize_t i = 0; status == 0 && i < count_of(&view, sizeof *items); i++) {
        /* NumPy reads a null element as None. */
        status = feed_object(items[i] ? items[i] : Py_None, i, as_bytes, sink, state);
    }
    PyBuffer_Release(&view);
    return status;
}

typedef struct { PyObject *bytes; char *data; size_t size, capacity; } Wire;

enum { STRING_VAL_TAG = 8 << 3 | 2, MAX_HEADER_SIZE = 11 };

static int
encode_one(void *state, Py_ssize_t Py_UNUSED(index), const char *data, size_t size)
{
    Wire *wire = state;
    if (wire->size + MAX_HEADER_SIZE + size > wire->capacity) {
        wire->capacity = 2 * wire->size + MAX_HEADER_SIZE + size;
        if (PyByteArray_Resize(wire->bytes, (Py_ssize_t)wire->capacity) < 0) {
            return -1;
        }
        wire->data = PyByteArray_AsString(wire->bytes);
    }
    unsigned char *at = (unsigned char *)wire->data + wire->size;
    size_t length = size;
    for (*at++ = STRING_VAL_TAG; length > 0x7F; length >>= 7) {
        *at++ = (unsigned char)(length | 0x80);
    }
    *at++ = (unsigned char)length;
    memcpy(at, data, size);
    wire->size = (size_t)((char *)at - wire->data) + size;
    return 0;
}

static PyObject *
encode(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *strings, *as_bytes;
    if (!PyArg_ParseTuple(args, "OO", &strings, &as_bytes)) {
        return NULL;
    }
    Wire wire = {.bytes = PyByteArray_FromStringAndSize("", 0)};
    if (wire.bytes == NULL || feed(strings, as_bytes, encode_one, &wire) < 0 ||
        PyByteArray_Resize(wire.bytes, (Py_ssize_t)wire.size) < 0) {
        Py_CLEAR(wire.bytes);
    }
    return wire.bytes;
}

typedef struct { Py_buffer structs, packed; bool any_large; } Packing;

static int
pack_one(void *state, Py_ssize_t index, const char *data, size_t size)
{
    Packing *packing = state;
    if (index >= count_of(&packing->structs, sizeof(String)) ||
        index >= count_of(&packing->packed, sizeof(Buffer))) {
        PyErr_Format(PyExc_ValueError, "no room for string %zd", index);
        return -1;
    }
    String *string = (String *)packing->structs.buf + index;
    if (size <= SMALL_CAPACITY) {
        string->smll.size = (uint8_t)(size << 2);
        memcpy(string->smll.str, data, size);
        return 0;
    }
    size_t cap = size | 15;
    char *ptr = malloc(cap + 1);
    if (ptr == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(ptr, data, size);
    ptr[size] = '\0';
    *string = (String){.large = {size << 2 | LARGE, cap, ptr}};
    ((Buffer *)packing->packed.buf)[index] = (Buffer){ptr, cap + 1};
    packing->any_large = true;
    return 0;
}

static PyObject *
pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *strings, *as_bytes;
    Packing packing = {.any_large = false};
    if (!PyArg_ParseTuple(args, "Ow*w*O", &strings, &packing.structs, &packing.packed, &as_bytes)) {
        return NULL;
    }
    int status = feed(strings, as_bytes, pack_one, &packing);
    PyBuffer_Release(&packing.structs);
    PyBuffer_Release(&packing.packed);
    return status < 0 ? NULL : PyBool_FromLong(packing.any_large);
}

static PyObject *
unpack_one(const Py_buffer *structs, const Py_buffer *packed, Py_ssize_t index, PyObject *read)
{
    String string = string_at(structs, index);
    int type = string.smll.size & TYPE_MASK;
    if (type == SMALL && string.smll.size >> 2 <= SMALL_CAPACITY) {
        return PyBytes_FromStringAndSize(string.smll.str, string.smll.size >> 2);
    }
    if (type == OFFSET) {
        Py_ssize_t start = index * (Py_ssize_t)sizeof string + string.offset.offset;
        Py_ssize_t size = string.offset.size >> 2;
        if (start + size <= structs->len) {
            return PyBytes_FromStringAndSize((const char *)structs->buf + start, size);
        }
    }
    if (type == LARGE && index < count_of(packed, sizeof(Buffer))) {
        Buffer buffer = ((const Buffer *)packed->buf)[index];
        size_t size = string.large.size >> 2;
        if (buffer.ptr != NULL && string.large.ptr == buffer.ptr && size <= string.large.cap &&
            string.large.cap < buffer.size) {
            return PyBytes_FromStringAndSize(buffer.ptr, (Py_ssize_t)size);
        }
    }
    return PyObject_CallFunction(read, "n", index);
}

static PyObject *
unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *read, *list;
    Py_buffer structs, packed;
    Py_ssize_t start, stop;
    if (!PyArg_ParseTuple(args, "y*y*nnO", &structs, &packed, &start, &stop, &read)) {
        return NULL;
    }
    if (start < 0 || stop < start || stop > count_of(&structs, sizeof(String))) {
        list = PyErr_Format(PyExc_ValueError, "no strings from %zd to %zd", start, stop);
    } else {
        list = PyList_New(stop - start);
    }
    for (Py_ssize_t i = start; list != NULL && i < stop; i++) {
        PyObject *item = unpack_one(&structs, &packed, i, read);
        if (item == NULL || PyList_SetItem(list, i - start, item) < 0) {
            Py_CLEAR(list);
        }
    }
    PyBuffer_Release(&structs);
    PyBuffer_Release(&packed);
    return list;
}

static PyObject *
release(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer structs, packed;
    if (!PyArg_ParseTuple(args, "y*y*", &structs, &packed)) {
        return NULL;
    }
    Py_ssize_t count =
        Py_MIN(count_of(&structs, sizeof(String)), count_of(&packed, sizeof(Buffer)));
    for (Py_ssize_t i = 0; i < count; i++) {
        char *ptr = ((const Buffer *)packed.buf)[i].ptr;
        String string = string_at(&structs, i);
        int type = string.smll.size & TYPE_MASK;
        if (ptr != NULL && (type == LARGE || type == VIEW) && string.large.ptr == ptr) {
            free(ptr);
        }
    }
    PyBuffer_Release(&structs);
    PyBuffer_Release(&packed);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"encode", encode, METH_VARARGS, NULL},
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {"release", release, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tfmsg._speedups.strings",
    .m_methods = methods,
};

PyMODINIT_FUNC
PyInit_strings(void)
{
    return PyModuleDef_Init(&module);
}
