/* Checks a whole message against its schema, so that the engine copies no damage. */

#ifndef TFMSG_ENGINE_CHECK_H
#define TFMSG_ENGINE_CHECK_H

#include "engine_wire.h"

/* A layout has a row for each message and a column for each field number. A cell holds the row of
 * the field's message, or one of the kinds below. functions/_engine/_layout.py makes it. */
enum { LAYOUT_SIDE = 32 };
enum { KIND_OPAQUE = LAYOUT_SIDE, KIND_TEXT, KIND_VARINTS, KIND_FIXED32S, KIND_FIXED64S };

typedef struct {
    uint8_t cells[LAYOUT_SIDE][LAYOUT_SIDE];
} Layout;

bool is_text(Span text);

/* Whether every protobuf runtime reads `message` alike. False if it is malformed or too deep, and
 * for the two oddities on which they differ: groups, and foreign fields within a map entry. */
bool is_sound(const Layout *layout, unsigned row, Span message, int nesting);

#endif
