#include "engine_check.h"

/* No field has the number 0, so that cell of a map entry's row holds its key's tag. */
enum { KEY_TAG_COLUMN = 0 };

/* Whatever the limit is set to, the engine's recursion must fit the C stack. */
enum { DEEPEST = 200 };

static inline bool is_ascii(Span text) {
    uint64_t seen = 0, word;
    if (text.size < 8) {
        for (size_t i = 0; i < text.size; i++) seen |= text.at[i];
    } else {
        memcpy(&seen, text.at + text.size - 8, 8);
        for (size_t i = 0; i + 8 < text.size; i += 8) {
            memcpy(&word, text.at + i, 8);
            seen |= word;
        }
    }
    return !(seen & 0x8080808080808080u);
}

/* The length of the UTF-8 character that `text` starts with, or 0 if there is none. */
static size_t character_size(Span text) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = text.at[0];
    if (lead < 0x80) return 1;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc0 || lead > 0xf7 || size > text.size) return 0;
    uint32_t code = lead & 0x7fu >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text.at[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text.at[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code < lowest[size] || code > 0x10ffff || is_surrogate ? 0 : size;
}

bool is_text(Span text) {
    for (size_t size; text.size; text = span_tail(text, size))
        if (!(size = character_size(text))) return false;
    return true;
}

static bool is_varints(Span packed) {
    for (uint64_t value; packed.size;)
        if (!read_varint(&packed, 10, &value)) return false;
    return true;
}

static inline bool is_sound_leaf(unsigned kind, Span payload) {
    switch (kind) {
    case KIND_TEXT: return is_ascii(payload) || is_text(payload);
    case KIND_VARINTS: return is_varints(payload);
    case KIND_FIXED32S: return payload.size % 4 == 0;
    case KIND_FIXED64S: return payload.size % 8 == 0;
    default: return true;
    }
}

static inline bool is_foreign_to_entry(const uint8_t *kinds, uint32_t tag) {
    uint32_t key_tag = kinds[KEY_TAG_COLUMN];
    return key_tag && tag != key_tag && tag != (kinds[2] == KIND_OPAQUE ? VARINT(2) : BYTES(2));
}

/* A message that is being checked: its row of the layout, and the fields still to come. */
typedef struct {
    const uint8_t *kinds;
    Span rest;
} Level;

/* Most messages are a few bytes long, so that a call for each would cost more than its check. */
bool is_sound(const Layout *layout, unsigned row, Span message, int nesting) {
    Level parents[DEEPEST], level = {layout->cells[row], message};
    for (int depth = 0, deepest = Py_MIN(nesting, DEEPEST);;) {
        while (!level.rest.size) {
            if (!depth) return true;
            level = parents[--depth];
        }
        Field field;
        if (!next_field(&level.rest, &field) || is_foreign_to_entry(level.kinds, field.tag))
            return false;
        if ((field.tag & 7) != WIRE_BYTES || field.tag >> 3 >= LAYOUT_SIDE) continue;
        unsigned kind = level.kinds[field.tag >> 3];
        if (kind < LAYOUT_SIDE) {
            if (depth >= deepest) return false;
            parents[depth++] = level;
            level = (Level){layout->cells[kind], field.payload};
        } else if (!is_sound_leaf(kind, field.payload)) {
            return false;
        }
    }
}
