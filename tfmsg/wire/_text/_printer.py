"""Prints serialized messages as text format. `_speedups/text_print.c` does the same in C."""

import sys
from collections.abc import Callable, Hashable, Iterator

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg.errors import DecodeError
from tfmsg.wire import _table
from tfmsg.wire._scan import (
    DELIMITED,
    FIXED32,
    FIXED64,
    START_GROUP,
    VARINT,
    fields,
    number_in,
    read_varint,
)
from tfmsg.wire._table import Table, TableField, table_of
from tfmsg.wire._text._scalars import format_scalar
from tfmsg.wire._text._tokens import escape

_PIECE = 2**16  # A long string is escaped in pieces, to bound the memory that it takes.
# For speed, the text of small map entries is cached: graphs repeat a few attrs thousands of times.
_LARGEST_CACHED = 256
_MOST_CACHED = 4096


# C++ prints an unknown field's bytes as a message if they parse as one, down to this many levels.
_GUESSED_LEVELS = 10
_NUMBER_FORMATS = {VARINT: b"%d", FIXED32: b"0x%08x", FIXED64: b"0x%016x"}


def format_unknown(data: bytes, depth: int) -> bytes:
    """Return the lines for unknown fields that lie `depth` levels below the root."""
    return b"".join(_unknown_lines(data, b"  " * depth, _GUESSED_LEVELS))


def _unknown_lines(data: bytes, indent: bytes, guesses_left: int) -> Iterator[bytes]:
    """Yield unknown fields by number. As in C++, bytes that parse as a message print as one."""
    for number, wire_type, varint, start, end in fields(data):
        name, payload = indent + b"%d" % number, data[start:end]
        if wire_type in _NUMBER_FORMATS:
            value = number_in(data, wire_type, varint, start, end)
            yield b"%b: %b\n" % (name, _NUMBER_FORMATS[wire_type] % value)
        elif wire_type == DELIMITED and not (guesses_left > 0 and _is_message(payload)):
            yield b'%b: "%b"\n' % (name, escape(payload))
        else:
            # Unknown bytes are printed as a message, on a guess, down to `_GUESSED_LEVELS` levels.
            # A protobuf group is certainly a message, so it does not count toward that limit,
            # unless it lies inside bytes that were only guessed to be a message.
            is_certain = wire_type == START_GROUP and guesses_left == _GUESSED_LEVELS
            yield name + b" {\n"
            if is_certain or guesses_left > 0:
                left = guesses_left if is_certain else guesses_left - 1
                yield from _unknown_lines(payload, indent + b"  ", left)
            yield indent + b"}\n"


def _is_message(data: bytes) -> bool:
    try:
        return sum(1 for _ in fields(data)) > 0
    except DecodeError:
        return False


def wire_to_text(
    descriptor: Descriptor,
    data: bytes,
    *,
    print_unknown: Callable[[bytes, int], bytes] = format_unknown,
    utf8: bool = False,
    enough: int = sys.maxsize,
) -> bytearray:
    """Return the text that C++ prints for a message.

    Args:
        descriptor: The type of the message.
        data: The message, serialized deterministically.
        print_unknown: Takes a message's unknown fields and its depth, and returns their lines.
        utf8: Whether string fields keep their characters beyond ASCII, without escapes.
        enough: How many bytes of text are wanted. What comes after them may be missing or wrong.
    """
    table = table_of(descriptor)
    if _table.native:
        text: bytearray = _table.native.print(table.compiled, data, print_unknown, utf8, enough)
        return text
    printer = _Printer(data, print_unknown, utf8)
    # A stack stands in for recursion, because a message in memory can be of any depth.
    open_messages = [printer.print_fields(table, 0, len(data), 0)]
    while open_messages and len(printer.out) <= enough:
        try:
            if child := next(open_messages[-1]):
                open_messages.append(printer.print_fields(*child, len(open_messages)))
        except StopIteration:
            open_messages.pop()
    return printer.out


class _Printer:
    """Prints the serialized message `data` into `out`."""

    def __init__(
        self, data: bytes, print_unknown: Callable[[bytes, int], bytes], utf8: bool
    ) -> None:
        self.data, self.print_unknown, self.utf8 = data, print_unknown, utf8
        self.out = bytearray()
        # A cache of the printed text of small map entries.
        self.entries: dict[Hashable, bytearray] = {}

    def print_fields(
        self, table: Table, start: int, end: int, depth: int
    ) -> Iterator[tuple[Table, int, int] | None]:
        """Print the fields of one message.

        Yields each sub-message, which the caller must print before resuming. Yields None after
        other output, so that the caller can stop once it has enough text.
        """
        data, out, indent = self.data, self.out, b"  " * depth
        for number, wire_type, _, payload, stop in fields(data, start, end):
            field = table.find(number, wire_type)
            # Unknown fields are serialized last, so all the remaining fields are unknown too.
            if field is None:
                out += self.print_unknown(data[start:end], depth)
                return
            if field.kind == FieldDescriptor.CPPTYPE_MESSAGE:
                is_small_entry = field.is_map and stop - payload <= _LARGEST_CACHED
                key = (field, depth, data[payload:stop]) if is_small_entry else None
                if lines := self.entries.get(key):
                    out += lines
                else:
                    first = len(out)
                    out += b"%b%b {\n" % (indent, field.name)
                    yield field.table, payload, stop
                    out += indent + b"}\n"
                    if key and len(self.entries) < _MOST_CACHED:
                        self.entries[key] = out[first:]
            elif field.wire_type == DELIMITED:
                out += b'%b%b: "' % (indent, field.name)
                utf8 = self.utf8 and field.is_utf8
                for piece in range(payload, stop, _PIECE):
                    out += escape(data[piece : min(piece + _PIECE, stop)], utf8)
                    yield None
                out += b'"\n'
            else:
                for value in self._numbers(field, payload, stop):
                    out += b"%b%b: %b\n" % (indent, field.name, format_scalar(field, value))
                    yield None
            start = stop

    def _numbers(self, field: TableField, start: int, end: int) -> Iterator[int]:
        """Yield the one number in a field's payload, or all that are packed into it."""
        width = 4 if field.wire_type == FIXED32 else 8
        while start < end:
            if field.wire_type == VARINT:
                value, start = read_varint(self.data, start, end)
            else:
                value = int.from_bytes(self.data[start : start + width], "little")
                start += width
            yield value
