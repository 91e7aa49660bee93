#include "engine_write.h"

void grow_output(Run *run, size_t more) {
    more = Py_MAX(more, run->out.size) + 256;
    run->out.at = reallocate(run, run->out.at, run->out.size, more);
    run->out.capacity = run->out.size + more;
}

Span take(Run *run, size_t start) {
    size_t size = run->out.size - start;
    if (!size) return EMPTY;
    run->out.size = start;
    return (Span){memcpy(NEW(run, uint8_t, size), run->out.at + start, size), size};
}

Span joined(Run *run, Span message, uint32_t tag) {
    size_t start = run->out.size;
    for (Field field; next_with_tag(&message, tag, &field);) write_raw(run, field.payload);
    return take(run, start);
}

void write_suffix(Run *run, char separator, size_t index) {
    uint8_t text[24];
    size_t start = sizeof text;
    do {
        text[--start] = (uint8_t)('0' + index % 10);
    } while (index /= 10);
    text[--start] = (uint8_t)separator;
    write_raw(run, (Span){text + start, sizeof text - start});
}

void close_field(Run *run, size_t start) {
    size_t size = run->out.size - start, shift = varint_size(size) - 1;
    if (shift) {
        room_for(run, shift);
        memmove(run->out.at + start + shift, run->out.at + start, size);
        run->out.size += shift;
    }
    put_varint(run->out.at + start - 1, size);
}
