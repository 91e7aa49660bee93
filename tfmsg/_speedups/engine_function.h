/* Instantiation proper. functions/_engine/_twin.py is its twin, and the one to read first. */

#ifndef TFMSG_ENGINE_FUNCTION_H
#define TFMSG_ENGINE_FUNCTION_H

#include "engine_scope.h"

#define SIGNATURE_CAPSULE "tfmsg._speedups.engine.Signature"

enum { FUNCTION_SIGNATURE = BYTES(1), FUNCTION_NODE = BYTES(3) };
enum { GRAPH_NODE = BYTES(1) };

typedef struct {
    Span bytes;           /* A FunctionDef that `is_sound` accepted. */
    Span call;            /* A NameAttrList with the attrs of the call. */
    PyObject *signatures; /* Maps an op's name to its Signature's capsule, or to None. */

    Outline outline;
    const Signature *signature;
    Attrs given;
    bool ints_on_device;
    Scope scope;
} Function;

/* Writes the body's nodes to the output, as fields of a GraphDef. */
void write_body(Run *run, Function *function);

/* Gives the tuple (GraphDef bytes, argument types, return types). */
PyObject *instantiate_function(Run *run, Function *function);

#endif
