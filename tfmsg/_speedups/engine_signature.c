#include "engine_signature.h"

enum { OP_INPUT_ARG = BYTES(2), OP_OUTPUT_ARG = BYTES(3), OP_ATTR = BYTES(4) };
enum { ATTR_NAME = BYTES(1), ATTR_DEFAULT_VALUE = BYTES(3) };
enum {
    ARG_NAME = BYTES(1),
    ARG_TYPE = VARINT(3),
    ARG_TYPE_ATTR = BYTES(4),
    ARG_NUMBER_ATTR = BYTES(5),
    ARG_TYPE_LIST_ATTR = BYTES(6),
    ARG_IS_REF = VARINT(16),
};

static Arg read_arg(Span arg_def) {
    Arg arg = {.name = EMPTY};
    for (Field field; next_field(&arg_def, &field);) {
        switch (field.tag) {
        case ARG_NAME: arg.name = field.payload; break;
        case ARG_TYPE: arg.type = (int32_t)field.number; break;
        case ARG_TYPE_ATTR: arg.type_attr = field.payload; break;
        case ARG_NUMBER_ATTR: arg.number_attr = field.payload; break;
        case ARG_TYPE_LIST_ATTR: arg.type_list_attr = field.payload; break;
        case ARG_IS_REF: arg.is_ref = field.number != 0; break;
        }
    }
    return arg;
}

static Args read_args(Run *run, const Outline *op_def, uint32_t tag) {
    Stretch rest = STRETCH(*op_def, tag);
    Args args = {NEW(run, Arg, rest.count), 0};
    for (Field field; next_with_tag(&rest.span, tag, &field);)
        args.at[args.count++] = read_arg(field.payload);
    return args;
}

static void read_attr_defs(Run *run, Stretch rest, Signature *signature) {
    size_t count = rest.count, first = count;
    Attr *defaults = NEW(run, Attr, count);
    signature->required = NEW(run, Span, count);
    for (Field field; next_with_tag(&rest.span, OP_ATTR, &field);) {
        Span name = last_field(field.payload, ATTR_NAME).payload;
        if (count_fields(field.payload, ATTR_DEFAULT_VALUE)) {
            /* Filled from the back, so that of two defaults for one name the first stays. */
            Span value = merged(run, field.payload, ATTR_DEFAULT_VALUE);
            defaults[--first] = (Attr){name, read_value(run, value)};
            signature->default_bytes += name.size + value.size;
        } else {
            signature->required[signature->required_count++] = name;
        }
    }
    signature->defaults = settle(run, defaults + first, count - first);
}

Signature *read_signature(Run *run, Span op_def) {
    Outline outline;
    find_outline(op_def, &outline);
    Signature *signature = NEW(run, Signature, 1);
    *signature = (Signature){.inputs = read_args(run, &outline, OP_INPUT_ARG),
                             .outputs = read_args(run, &outline, OP_OUTPUT_ARG)};
    read_attr_defs(run, STRETCH(outline, OP_ATTR), signature);
    return signature;
}

void index_outputs(Run *run, Signature *signature) {
    signature->outputs_by_name = table_new(run, signature->outputs.count);
    for (size_t i = 0; i < signature->outputs.count; i++) {
        const Arg *output = &signature->outputs.at[i];
        const void **place = table_claim(run, &signature->outputs_by_name, output->name);
        if (*place && !signature->repeated_output) signature->repeated_output = output;
        *place = output;
    }
}

static const Value *needed(Run *run, const Arg *arg, Attrs attrs, Span name) {
    const Value *value = find_value(attrs, name);
    if (!value) fail(run, "untyped", "(s#s#)", TEXT(arg->name), TEXT(name));
    return value;
}

static uint32_t length_of(Run *run, const Arg *arg, Attrs attrs) {
    if (!arg->number_attr.size) return 1;
    const Value *value = needed(run, arg, attrs, arg->number_attr);
    long long length = (long long)member_or_zero(value, VALUE_I);
    if (length < 0 || length > run->longest_list)
        fail(run, "bad_length", "(s#L)", TEXT(arg->number_attr), length);
    return (uint32_t)length;
}

Types types_of(Run *run, const Arg *arg, Attrs attrs) {
    Types types = {.same = arg->type};
    if (arg->type_list_attr.size) {
        const Value *value = needed(run, arg, attrs, arg->type_list_attr);
        types.count = value->type_count;
        types.list = types.count ? value->types : NULL;
    } else {
        types.count = length_of(run, arg, attrs);
        if (!arg->type && arg->type_attr.size) {
            const Value *value = needed(run, arg, attrs, arg->type_attr);
            types.same = (int32_t)member_or_zero(value, VALUE_TYPE);
        }
    }
    spend(run, Py_MAX(types.count, 1), 0);
    return types;
}
