#include "engine_attrs.h"

static inline int compare(Span a, Span b) {
    for (size_t i = 0; i < a.size && i < b.size; i++)
        if (a.at[i] != b.at[i]) return a.at[i] - b.at[i];
    return (a.size > b.size) - (a.size < b.size);
}

static Attrs merge(Attr *into, Attrs upper, Attrs lower) {
    size_t count = 0, u = 0, l = 0;
    while (u < upper.count && l < lower.count) {
        int order = compare(upper.at[u].name, lower.at[l].name);
        into[count++] = order <= 0 ? upper.at[u++] : lower.at[l];
        l += order >= 0;
    }
    while (u < upper.count) into[count++] = upper.at[u++];
    while (l < lower.count) into[count++] = lower.at[l++];
    return (Attrs){into, count};
}

Attrs overlay(Run *run, Attrs upper, Attrs lower) {
    if (!upper.count || !lower.count) return upper.count ? upper : lower;
    return merge(NEW(run, Attr, upper.count + lower.count), upper, lower);
}

static Attrs merge_sort(Attr *attrs, size_t count, Attr *scratch) {
    if (count < 2) return (Attrs){attrs, count};
    Attrs earlier = merge_sort(attrs, count / 2, scratch);
    Attrs later = merge_sort(attrs + count / 2, count - count / 2, scratch);
    count = merge(scratch, later, earlier).count;
    return (Attrs){memcpy(attrs, scratch, count * sizeof(Attr)), count};
}

Attrs settle(Run *run, Attr *attrs, size_t count) {
    Attr scratch[16];
    for (size_t i = 1; i < count; i++)
        if (compare(attrs[i - 1].name, attrs[i].name) >= 0)
            return merge_sort(attrs, count, count <= 16 ? scratch : NEW(run, Attr, count));
    return (Attrs){attrs, count};
}

static Attr read_entry(Run *run, Span entry) {
    /* Every writer puts one key and then one value, which needs no search. */
    Span rest = entry;
    Field key, value;
    if (next_field(&rest, &key) && next_field(&rest, &value) && !rest.size &&
        key.tag == ENTRY_KEY && value.tag == ENTRY_VALUE)
        return (Attr){key.payload, read_value(run, value.payload)};
    Span name = last_field(entry, ENTRY_KEY).payload;
    return (Attr){name, read_value(run, merged(run, entry, ENTRY_VALUE))};
}

Attrs read_attrs(Run *run, Span message, uint32_t tag) {
    Attr *attrs = NEW(run, Attr, count_fields(message, tag));
    size_t count = 0;
    for (Field entry; next_with_tag(&message, tag, &entry);)
        attrs[count++] = read_entry(run, entry.payload);
    return settle(run, attrs, count);
}

void write_attrs(Run *run, uint8_t tag, Attrs attrs) {
    for (size_t i = 0; i < attrs.count; i++) {
        Span name = attrs.at[i].name, value = attrs.at[i].value.bytes;
        size_t size = field_size(name) + field_size(value);
        uint8_t *at = put_number(room_for(run, LONGEST_NUMBER + size), tag, size);
        at = put_field(at, ENTRY_KEY, name);
        end_at(run, put_field(at, ENTRY_VALUE, value));
    }
}

const Value *find_value(Attrs attrs, Span name) {
    for (size_t low = 0, high = attrs.count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare(name, attrs.at[middle].name);
        if (order == 0) return &attrs.at[middle].value;
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return NULL;
}
