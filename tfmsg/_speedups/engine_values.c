/* What is inside an AttrValue: the member that is set, lists of types, and placeholders. */

#include "engine_attrs.h"

enum { LIST_TYPE = VARINT(6), LIST_PACKED_TYPES = BYTES(6), LIST_FUNC = BYTES(9) };
enum { FUNC_ATTR = BYTES(2) };

static bool is_member(uint32_t tag) {
    switch (tag) {
    case VALUE_LIST: case VALUE_S: case VALUE_I: case VALUE_F: case VALUE_B: case VALUE_TYPE:
    case VALUE_SHAPE: case VALUE_TENSOR: case VALUE_PLACEHOLDER: case VALUE_FUNC: return true;
    default: return false;
    }
}

/* The last member of a oneof wins, and erases what came before. Gives the bytes that count. */
static inline Span find_member(Span bytes, Field *member) {
    Span live = bytes;
    *member = (Field){.tag = VALUE_UNSET};
    for (Field field; next_field(&bytes, &field);) {
        if (!is_member(field.tag)) continue;
        if (field.tag != member->tag) live = (Span){field.whole.at, field.whole.size + bytes.size};
        *member = field;
    }
    return live;
}

static void read_list(Run *run, Span list, Value *value) {
    size_t most_types = 0;
    Field field;
    for (Span rest = list; next_field(&rest, &field);) {
        if (field.tag == LIST_TYPE) most_types++;
        if (field.tag == LIST_PACKED_TYPES) most_types += field.payload.size;
        if (field.tag == LIST_FUNC && count_fields(field.payload, FUNC_ATTR))
            value->holds_attrs = true;
    }
    if (!most_types) return;
    int32_t *types = NEW(run, int32_t, most_types);
    for (Span rest = list; next_field(&rest, &field);) {
        if (field.tag == LIST_TYPE) types[value->type_count++] = (int32_t)field.number;
        while (field.tag == LIST_PACKED_TYPES && read_varint(&field.payload, 10, &field.number))
            types[value->type_count++] = (int32_t)field.number;
    }
    value->types = types;
}

Value read_value(Run *run, Span bytes) {
    Field member;
    Span live = find_member(bytes, &member);
    Value value = {.bytes = bytes, .member = (uint16_t)member.tag, .number = member.number};
    if (member.tag == VALUE_LIST) read_list(run, merged(run, live, VALUE_LIST), &value);
    if (member.tag == VALUE_FUNC)
        value.holds_attrs = count_fields(merged(run, live, VALUE_FUNC), FUNC_ATTR) > 0;
    return value;
}

Value make_value(Run *run, uint8_t member, uint64_t number) {
    uint8_t *at = NEW(run, uint8_t, 1 + varint_size(number));
    Span bytes = {at, (size_t)(put_number(at, member, number) - at)};
    return (Value){.bytes = bytes, .member = member, .number = number};
}

static void write_bound_func(Run *run, uint8_t tag, Span func, Attrs bindings) {
    Attrs attrs = read_attrs(run, func, FUNC_ATTR);
    bind_attrs(run, attrs, bindings);
    size_t start = open_field(run, tag);
    for (Field field; next_field(&func, &field);)
        if (field.tag != FUNC_ATTR) write_raw(run, field.whole);
    write_attrs(run, FUNC_ATTR, attrs);
    close_field(run, start);
}

static void write_bound_list(Run *run, Span list, Attrs bindings) {
    size_t start = open_field(run, VALUE_LIST);
    for (Field field; next_field(&list, &field);) {
        if (field.tag == LIST_FUNC) write_bound_func(run, LIST_FUNC, field.payload, bindings);
        else write_raw(run, field.whole);
    }
    close_field(run, start);
}

/* The recursion is no deeper than the function's own nesting, which `is_sound` has bounded. */
static Span bound_within(Run *run, Span bytes, Attrs bindings) {
    Field field;
    Span live = find_member(bytes, &field);
    Span member = merged(run, live, field.tag);
    size_t start = run->out.size;
    if (field.tag == VALUE_LIST) write_bound_list(run, member, bindings);
    else write_bound_func(run, VALUE_FUNC, member, bindings);
    while (next_field(&bytes, &field))
        if (!is_member(field.tag)) write_raw(run, field.whole);
    return take(run, start);
}

void bind_attrs(Run *run, Attrs attrs, Attrs bindings) {
    for (size_t i = 0; i < attrs.count; i++) {
        Attr *attr = &attrs.at[i];
        if (attr->value.member == VALUE_UNSET) fail(run, "unset", "(s#)", TEXT(attr->name));
        if (attr->value.holds_attrs) {
            attr->value.bytes = bound_within(run, attr->value.bytes, bindings);
        } else if (attr->value.member == VALUE_PLACEHOLDER) {
            Span name = last_field(attr->value.bytes, VALUE_PLACEHOLDER).payload;
            const Value *bound = find_value(bindings, name);
            if (!bound) fail(run, "unbound", "(s#s#)", TEXT(attr->name), TEXT(name));
            spend(run, 0, bound->bytes.size);
            attr->value = *bound;
        }
    }
}
