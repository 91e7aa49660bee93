"""C++'s deterministic order of map entries, which upb's differs from.

Sorting changes no length, so the entries are permuted inside the serialized bytes.
"""

import functools

from google.protobuf.descriptor import Descriptor

from tfmsg import limits
from tfmsg.errors import ResourceExhaustedError
from tfmsg.schema._pool import is_map
from tfmsg.wire._scan import DELIMITED, FIXED64, VARINT, fields

Key = bytes | int

_LARGEST_SHARED = 256  # Bytes. Graphs repeat a few small attrs thousands of times.


def sort_maps(descriptor: Descriptor, data: bytes) -> bytes:
    """`data` with every map sorted by key. Refuses nesting that could not be parsed back."""
    buffer = bytearray(data)
    _sort(descriptor, buffer, 0, len(buffer), limits.MAX_NESTING)
    return bytes(buffer)


@functools.cache
def _message_fields(descriptor: Descriptor) -> dict[int, tuple[Descriptor, bool]]:
    return {f.number: (f.message_type, is_map(f)) for f in descriptor.fields if f.message_type}


def _sort(descriptor: Descriptor, data: bytearray, start: int, end: int, levels_left: int) -> None:
    if levels_left < 0:
        raise ResourceExhaustedError(
            f"messages nest more than {limits.MAX_NESTING} levels deep, so no parser could read "
            f"them back; the deepest is a {descriptor.name}"
        )
    message_fields = _message_fields(descriptor)
    if not message_fields:
        return
    maps: dict[int, list[tuple[Key, int, int]]] = {}
    for number, wire_type, _, payload, stop in fields(data, start, end):
        if wire_type == DELIMITED and number in message_fields:
            child, is_entry = message_fields[number]
            if not is_entry:
                _sort(child, data, payload, stop, levels_left - 1)
            else:
                key = _sort_entry(child, data, payload, stop, levels_left - 1)
                entries = maps.setdefault(number, [])
                # upb moves an entry with unknown fields to the end, apart from the others.
                if not entries or entries[-1][2] == start:
                    entries.append((key, start, stop))
        start = stop
    for entries in maps.values():
        if len(entries) > 1:
            ordered = [data[first:last] for _, first, last in sorted(entries)]
            data[entries[0][1] : entries[-1][2]] = b"".join(ordered)


def _sort_entry(
    descriptor: Descriptor, data: bytearray, start: int, end: int, levels_left: int
) -> Key:
    """Sort the maps inside one entry, and return its key."""
    if end - start <= _LARGEST_SHARED:
        key, data[start:end] = _shared_entry(descriptor, bytes(data[start:end]), levels_left)
        return key
    _sort(descriptor, data, start, end, levels_left)
    return _key(data, start, end)


@functools.lru_cache(maxsize=4096)
def _shared_entry(descriptor: Descriptor, entry: bytes, levels_left: int) -> tuple[Key, bytes]:
    """An entry's key, and its bytes with the maps inside it sorted."""
    buffer = bytearray(entry)
    _sort(descriptor, buffer, 0, len(buffer), levels_left)
    return _key(buffer, 0, len(buffer)), bytes(buffer)


def _key(data: bytearray, start: int, end: int) -> Key:
    """Every runtime writes the key first. The schema has only string and unsigned keys."""
    _, wire_type, value, payload, stop = next(fields(data, start, end))
    if wire_type == FIXED64:
        return int.from_bytes(data[payload:stop], "little")
    return value if wire_type == VARINT else bytes(data[payload:stop])
