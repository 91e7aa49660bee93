"""C++'s deterministic order of map entries, which differs from upb's.

Sorting changes no length, so entries only change places within the serialized bytes.
`_speedups/text_sort.c` does the same in C.
"""

import functools

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg.errors import ResourceExhaustedError
from tfmsg.wire import _table
from tfmsg.wire._scan import DELIMITED, fields, number_in
from tfmsg.wire._table import Table, table_of

# For speed, map entries of up to this many bytes are cached: graphs repeat a few attrs very often.
_LARGEST_CACHED = 256

# A sub-message whose maps are still to be sorted: the Table of its type's fields, and its start and
# end offsets in the serialized bytes.
_Child = tuple[Table, int, int]


class _TooDeepError(Exception):
    """Messages nest too deeply. `args[0]` is the type name of the deepest message."""


def sort_maps(descriptor: Descriptor, data: bytes, nesting: int) -> bytes:
    """Return `data`, as a protobuf runtime serialized it, with every map sorted by key.

    Raises:
        ResourceExhaustedError: If messages nest more than `nesting` levels deep.
    """
    table = table_of(descriptor)
    result: bytes | None = None
    if _table.native:
        result = _table.native.sort_maps(table.compiled, data, nesting)
    # If messages nest too deeply, the C extension gives up, and the Python code below raises the
    # error.
    try:
        return _sorted(table, data, nesting) if result is None else result
    except _TooDeepError as deepest:
        raise ResourceExhaustedError(
            f"messages nest more than {nesting} levels deep, so no parser could read them back; "
            f"the deepest is a {deepest}"
        ) from None


def _sorted(table: Table, data: bytes, levels_left: int) -> bytes:
    """Return a message's bytes with every map sorted, working one level of nesting at a time."""
    buffer = bytearray(data)
    level = [(table, 0, len(buffer))]
    while level:
        if levels_left < 0:
            raise _TooDeepError(level[0][0].descriptor.name)
        levels_left -= 1
        level = [child for message in level for child in _sort_own(buffer, *message, levels_left)]
    return bytes(buffer)


def _sort_own(
    buffer: bytearray, table: Table, start: int, end: int, levels_left: int
) -> list[_Child]:
    """Sort one message's maps in place, and return its sub-messages that are still unsorted."""
    if not table.has_messages:
        return []
    children = []
    maps: dict[_table.TableField, list[tuple[int, int, int]]] = {}
    last_number = 0
    for number, wire_type, _, payload, stop in fields(buffer, start, end):
        # Stop at the first unknown field, and leave the rest unsorted: protobuf writes known fields
        # first, in the order of their numbers. A number that goes down also marks an unknown field,
        # since the upb runtime treats a map entry that has unknown fields as an unknown field
        # itself.
        field = table.find(number, wire_type)
        if field is None or number < last_number:
            break
        last_number = number
        if field.is_map:
            maps.setdefault(field, []).append((start, payload, stop))
        elif field.kind == FieldDescriptor.CPPTYPE_MESSAGE:
            children.append((field.table, payload, stop))
        start = stop
    for field, entries in maps.items():
        children += _sort_entries(buffer, field.table, entries, levels_left)
    return children


def _sort_entries(
    buffer: bytearray, table: Table, entries: list[tuple[int, int, int]], levels_left: int
) -> list[_Child]:
    """Sort the adjacent entries of one map in place. Each is (start, payload's start, end).

    Maps inside small entries are sorted here, through a cache. The large entries are returned for
    the caller to sort.
    """
    keyed = []
    for start, payload, stop in entries:
        if stop - payload <= _LARGEST_CACHED:
            entry = bytes(buffer[payload:stop])
            key, buffer[payload:stop] = _small_entry(table, entry, levels_left)
        else:
            key = _key(table, buffer, payload, stop)
        keyed.append((key, start, payload, stop))
    keyed.sort()
    first, last = entries[0][0], entries[-1][2]
    if len(entries) > 1:
        buffer[first:last] = b"".join([buffer[start:stop] for _, start, _, stop in keyed])
    large = []
    for _, start, payload, stop in keyed:
        if stop - payload > _LARGEST_CACHED:
            large.append((table, first + payload - start, first + stop - start))
        first += stop - start
    return large


@functools.lru_cache(maxsize=4096)
def _small_entry(table: Table, entry: bytes, levels_left: int) -> tuple[tuple[int, bytes], bytes]:
    """Return an entry's key, and its bytes with the maps inside it sorted."""
    return _key(table, entry, 0, len(entry)), _sorted(table, entry, levels_left)


def _key(table: Table, data: bytes | bytearray, start: int, end: int) -> tuple[int, bytes]:
    """Return a map entry's sort key: (number, b"") for an integer, or (0, bytes) for a string."""
    key = table.fields[0]
    # Every runtime writes the key first. If it is absent, it has its default value.
    first = next(fields(data, start, end), None)
    if first is None:
        return 0, b""
    number, wire_type, value, payload, stop = first
    if table.find(number, wire_type) is not key:
        return 0, b""
    if wire_type == DELIMITED:
        return 0, bytes(data[payload:stop])
    return key.integer_from_wire(number_in(data, wire_type, value, payload, stop)), b""
