/* The steps of an instantiation, and the nodes at a function's two ends. */

#include "engine_function.h"

enum {
    FUNCTION_RET = BYTES(4),
    FUNCTION_ATTR = BYTES(5),
    FUNCTION_ARG_ATTR = BYTES(7),
    FUNCTION_RESOURCE_ID = BYTES(8),
};
enum { ARG_ATTRS_ATTR = BYTES(1), CALL_ATTR = BYTES(2) };
enum { DT_INT32 = 3, FIRST_REF_TYPE = 100 };

/* What the function says of one argument besides its type. */
typedef struct {
    Span attrs;
    bool has_resource_id;
    uint32_t resource_id;
} Extras;

static Extras *read_extras(Run *run, const Function *function) {
    size_t count = function->signature->inputs.count;
    Extras *extras = NEW(run, Extras, count);
    for (size_t i = 0; i < count; i++) extras[i] = (Extras){.attrs = EMPTY};
    Span rest = STRETCH(function->outline, FUNCTION_ARG_ATTR).span;
    for (Field entry; next_with_tag(&rest, FUNCTION_ARG_ATTR, &entry);) {
        uint32_t position = (uint32_t)last_field(entry.payload, VARINT(1)).number;
        if (position < count) extras[position].attrs = merged(run, entry.payload, ENTRY_VALUE);
    }
    rest = STRETCH(function->outline, FUNCTION_RESOURCE_ID).span;
    for (Field entry; next_with_tag(&rest, FUNCTION_RESOURCE_ID, &entry);) {
        uint32_t position = (uint32_t)last_field(entry.payload, VARINT(1)).number;
        if (position >= count) continue;
        extras[position].has_resource_id = true;
        extras[position].resource_id = (uint32_t)last_field(entry.payload, VARINT(2)).number;
    }
    return extras;
}

static Attrs argument_attrs(Run *run, Extras extras) {
    Attrs attrs = read_attrs(run, extras.attrs, ARG_ATTRS_ATTR);
    if (!extras.has_resource_id) return attrs;
    Attr *id = NEW(run, Attr, 1);
    *id = (Attr){LITERAL("_resource_arg_unique_id"), make_value(run, VALUE_I, extras.resource_id)};
    return overlay(run, (Attrs){id, 1}, attrs);
}

static Types boundary_types(Run *run, const Function *function, const Arg *arg) {
    Types types = types_of(run, arg, function->given);
    if (!types.count) fail(run, "empty_list", "()");
    return types;
}

/* Declares and writes the name of one of the nodes that an argument or an output becomes. */
static Span write_name(Run *run, Function *function, Span name, Types types, size_t index) {
    if (types.count > 1) {
        size_t start = run->out.size;
        write_raw(run, name);
        write_suffix(run, '_', index);
        name = take(run, start);
    }
    declare_node(run, &function->scope, name, NULL, (Attrs){0});
    write_string(run, NODE_NAME, name);
    return name;
}

/* Writes `T`, `index` and `others`, and notes the type in the list of those so far. */
static void write_boundary_attrs(Run *run, const Arg *arg, int32_t type, PyObject *so_far,
                                 Attrs others) {
    int32_t shown = arg->is_ref && type < FIRST_REF_TYPE ? type + FIRST_REF_TYPE : type;
    Attr own[] = {{LITERAL("T"), make_value(run, VALUE_TYPE, (uint64_t)(int64_t)shown)},
                  {LITERAL("index"), make_value(run, VALUE_I, (uint64_t)PyList_Size(so_far))}};
    write_attrs(run, NODE_ATTR, overlay(run, (Attrs){own, 2}, others));
    PyObject *number = PyLong_FromLong(type);
    int status = number ? PyList_Append(so_far, number) : -1;
    Py_XDECREF(number);
    check_status(run, status);
}

static bool is_on_device(const Function *function, int32_t type) {
    return function->ints_on_device && type == DT_INT32;
}

static PyObject *write_arguments(Run *run, Function *function) {
    PyObject *arg_types = hold(run, PyList_New(0));
    Extras *extras = read_extras(run, function);
    for (size_t position = 0; position < function->signature->inputs.count; position++) {
        const Arg *arg = &function->signature->inputs.at[position];
        enter(run, "argument", arg->name);
        Types types = boundary_types(run, function, arg);
        Attrs attrs = argument_attrs(run, extras[position]);
        spend(run, (uint64_t)types.count * attrs.count,
              (uint64_t)types.count * (arg->name.size + extras[position].attrs.size));
        Span *names = NEW(run, Span, types.count);
        Tensors *tensors = NEW(run, Tensors, 1);
        *tensors = (Tensors){.nodes = names, .types = types, .is_argument = true};
        declare_argument(run, &function->scope, arg->name, tensors);
        for (size_t i = 0; i < types.count; i++) {
            size_t start = open_field(run, GRAPH_NODE);
            bool on_device = is_on_device(function, type_at(types, i));
            names[i] = write_name(run, function, arg->name, types, i);
            write_field(run, NODE_OP, on_device ? LITERAL("_DeviceArg") : LITERAL("_Arg"));
            write_boundary_attrs(run, arg, type_at(types, i), arg_types, attrs);
            close_field(run, start);
        }
    }
    return arg_types;
}

static Table read_sources(Run *run, const Function *function) {
    Table sources = table_new(run, function->signature->outputs.count + 1);
    Span rest = STRETCH(function->outline, FUNCTION_RET).span;
    for (Field entry; next_with_tag(&rest, FUNCTION_RET, &entry);) {
        Span *source = NEW(run, Span, 1);
        *source = last_field(entry.payload, ENTRY_VALUE).payload;
        *table_claim(run, &sources, last_field(entry.payload, ENTRY_KEY).payload) = source;
    }
    return sources;
}

static Span return_name(Run *run, const Arg *arg) {
    size_t start = run->out.size;
    write_raw(run, arg->name);
    write_raw(run, LITERAL("_RetVal"));
    return take(run, start);
}

static PyObject *write_returns(Run *run, Function *function) {
    PyObject *ret_types = hold(run, PyList_New(0));
    Table sources = read_sources(run, function);
    for (size_t position = 0; position < function->signature->outputs.count; position++) {
        const Arg *arg = &function->signature->outputs.at[position];
        enter(run, "output", arg->name);
        const Span *source = table_find(&sources, arg->name);
        if (!source) fail(run, "unreturned", "()");
        Types types = boundary_types(run, function, arg);
        Tensors tensors = find_tensors(run, &function->scope, *source);
        if (tensors.types.count != types.count)
            fail(run, "miscounted", "(s#II)", TEXT(*source), tensors.types.count, types.count);
        check_types(run, *source, tensors, arg, types, 0);
        spend(run, 0, (uint64_t)types.count * arg->name.size);
        Span name = return_name(run, arg);
        for (size_t i = 0; i < types.count; i++) {
            size_t start = open_field(run, GRAPH_NODE);
            bool on_device = is_on_device(function, type_at(types, i));
            write_name(run, function, name, types, i);
            write_field(run, NODE_OP, on_device ? LITERAL("_DeviceRetval") : LITERAL("_Retval"));
            write_input(run, tensors, i);
            write_boundary_attrs(run, arg, type_at(types, i), ret_types, (Attrs){0});
            close_field(run, start);
        }
    }
    return ret_types;
}

static void read_call(Run *run, Function *function) {
    function->given = read_attrs(run, function->call, CALL_ATTR);
    for (size_t i = 0; i < function->signature->required_count; i++) {
        enter(run, "attr", function->signature->required[i]);
        if (!find_value(function->given, run->part_name)) fail(run, "missing", "()");
    }
    Span flag = LITERAL("experimental_ints_on_device");
    Attrs own = read_attrs(run, STRETCH(function->outline, FUNCTION_ATTR).span, FUNCTION_ATTR);
    function->ints_on_device = member_or_zero(find_value(own, flag), VALUE_B) ||
                               member_or_zero(find_value(function->given, flag), VALUE_B);
}

PyObject *instantiate_function(Run *run, Function *function) {
    room_for(run, function->bytes.size + function->bytes.size / 2);
    find_outline(function->bytes, &function->outline);
    Span signature = STRETCH(function->outline, FUNCTION_SIGNATURE).span;
    function->signature = read_signature(run, merged(run, signature, FUNCTION_SIGNATURE));
    read_call(run, function);
    size_t inputs = function->signature->inputs.count, outputs = function->signature->outputs.count;
    size_t nodes = STRETCH(function->outline, FUNCTION_NODE).count;
    function->scope.arguments = table_new(run, inputs);
    function->scope.nodes = table_new(run, inputs + nodes + outputs);
    PyObject *arg_types = write_arguments(run, function);
    write_body(run, function);
    PyObject *ret_types = write_returns(run, function);
    PyObject *graph = hold_bytes(run, (Span){run->out.at, run->out.size});
    return PyTuple_Pack(3, graph, arg_types, ret_types);
}
