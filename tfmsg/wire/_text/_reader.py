"""Parses text format into serialized messages. `_speedups/text_read.c` does the same in C."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from tfmsg import limits
from tfmsg._wording import suggestion
from tfmsg.errors import DecodeError
from tfmsg.wire import _table
from tfmsg.wire._bytes import BytesLike
from tfmsg.wire._parse import parse, serialize
from tfmsg.wire._scan import DELIMITED, FIXED32, VARINT, delimited, encode_varint
from tfmsg.wire._table import Table, TableField, table_of
from tfmsg.wire._text._scalars import describe_values, parse_scalar
from tfmsg.wire._text._source import encode_text
from tfmsg.wire._text._tokens import QUOTES, Tokens, shown

_CLOSERS = {b"{": b"}", b"<": b">"}
_NAME = re.compile(rb"[A-Za-z_]\w*")
_URL_PART = re.compile(rb"[\w.+\-/~!$&()*,;=%]+")
_SKIPPED_WORD = re.compile(rb"[-+]?(?:\.?\d.*|(?i:inf|infinity|nan))|[A-Za-z_]\w*")

# A cap on nesting that holds even if `limits.MAX_NESTING` is raised, so that the reader's recursion
# fits Python's stack.
_DEEPEST = 100


def text_to_wire(descriptor: Descriptor, text: str | BytesLike) -> bytearray:
    """Return the serialized message that `text` spells, with its fields in the text's order.

    Raises:
        DecodeError: With the line, the column and the field of the first mistake.
    """
    table, source = table_of(descriptor), encode_text(text)
    if _table.native:
        read_one = functools.partial(_read_one_field, source)
        wire = _table.native.read(table.compiled, source, limits.MAX_NESTING, read_one)
        if isinstance(wire, bytearray):
            return wire
    reader = _TextReader(source)
    reader.read_fields(table, closer=b"")
    return reader.out


def first_field_name(text: memoryview) -> str:
    """Return the name of the field that a text begins with; "" if it begins with no field."""
    tokens = Tokens(text)
    name = tokens.take()
    return name.decode() if _NAME.fullmatch(name) and tokens.token in (b":", *_CLOSERS) else ""


def _read_one_field(
    text: memoryview, table: Table, offset: int, seen: int, path: list[bytes]
) -> tuple[bytearray, int, int]:
    """Parse one field in Python, when the C extension cannot.

    Returns the field's serialized bytes, the offset in the text after the field, and the updated
    bit mask of the fields that have been seen.
    """
    reader = _TextReader(text, offset)
    reader.path = path
    seen = reader.read_field(table, seen)
    return reader.out, reader.start, seen


class _TextReader(Tokens):
    """Parses text format, and writes each field's wire bytes to `out` as soon as it is read."""

    def __init__(self, text: memoryview, offset: int = 0) -> None:
        super().__init__(text, offset)
        self.out = bytearray()

    def read_fields(self, table: Table, closer: bytes) -> None:
        seen = 0
        while not self.accept(closer):
            seen = self.read_field(table, seen)

    def read_field(self, table: Table, seen: int) -> int:
        """Parse one field of a message whose fields `table` lists, and return `seen` updated.

        `seen` is a bit mask of the singular fields that the text has set so far.
        """
        if field := table.by_name.get(self.token):
            if seen & field.excludes:
                raise self._conflict(table, field, seen)
            self.path.append(self.take())
            if not self.accept(b":") and field.kind != FieldDescriptor.CPPTYPE_MESSAGE:
                raise self.expected('":"')
            if field.is_repeated and self.token == b"[":
                for _ in self._list_items():
                    self._read_value(field)
            elif self._read_value(field):
                seen |= field.bit
            self.path.pop()
        elif self.token == b"[" and table.descriptor.full_name == "google.protobuf.Any":
            seen |= self._read_expanded_any(table)
        elif self.token in table.reserved_names:
            self._skip_field()
        else:
            raise self._unknown_field(table)
        self._skip_separator()
        return seen

    def _list_items(self) -> Iterator[None]:
        """Read the punctuation of `[a, b]`, and yield wherever the caller is to read an item."""
        self.take()
        if self.accept(b"]"):
            return
        yield
        while not self.accept(b"]"):
            if not self.accept(b","):
                raise self.expected('"," or "]"')
            yield

    def _skip_separator(self) -> None:
        if self.token in (b",", b";"):
            self.take()

    def _read_value(self, field: TableField) -> bool:
        """Parse one value of `field` from the text, and append its wire bytes to `out`.

        Return False if it is a default value, such as 0, which the wire format leaves out.
        """
        if field.wire_type != DELIMITED:
            return self._read_scalar(field)
        start, first_token = len(self.out), self.start
        if field.kind == FieldDescriptor.CPPTYPE_MESSAGE:
            self.read_fields(field.table, self._open_message())
        else:
            self.take_strings(self.out)
            if field.is_utf8 and not _is_utf8(self.out, start):
                raise self.error("the string is not UTF-8", first_token)
        size = len(self.out) - start
        if size or field.keeps_default:
            self.out[start:start] = field.tag + encode_varint(size)
        return len(self.out) > start

    def _read_scalar(self, field: TableField) -> bool:
        sign = self.take() if self.token == b"-" else b""
        number = parse_scalar(field, sign + self.token)
        if number is None:
            raise self.expected(describe_values(field), _similar(self.token, field.enum_numbers))
        self.take()
        if not (number or field.keeps_default):
            return False
        self.out += field.tag
        if field.wire_type == VARINT:
            self.out += encode_varint(number)
        else:
            self.out += number.to_bytes(8, "little")[: 4 if field.wire_type == FIXED32 else 8]
        return True

    def _open_message(self) -> bytes:
        """Read the bracket that opens a message, and return the one that will close it."""
        if self.token not in _CLOSERS:
            raise self.expected('"{"')
        self._check_nesting()
        return _CLOSERS[self.take()]

    def _check_nesting(self) -> None:
        if len(self.path) > min(limits.MAX_NESTING, _DEEPEST):
            raise self.error(f"messages nest more than {len(self.path) - 1} levels deep")

    def _read_expanded_any(self, table: Table) -> int:
        """Parse the content of an Any, written as `[type.googleapis.com/tensorflow.X] { ... }`.

        Return the bit mask of the Any's fields that this sets.
        """
        start, url = self.start, self._read_bracketed_name()
        prefix, _, name = url.rpartition(b"/")
        if not prefix or prefix.startswith(b"/"):
            raise self.error(f"{shown(url)} is no type URL", start)
        try:
            descriptor = table.descriptor.file.pool.FindMessageTypeByName(name.decode())
        except KeyError:
            raise self.error(f"the Any holds an unknown type, {shown(name, 100)}", start) from None
        self.accept(b":")
        self.path.append(b"[%b]" % name)
        outer, self.out = self.out, bytearray()
        self.read_fields(table_of(descriptor), self._open_message())
        self.path.pop()
        # An Any stores its content as bytes, so give them the canonical order that C++ writes.
        content = serialize(parse(GetMessageClass(descriptor), self.out), deterministic=True)
        type_url, value = table.fields
        outer += delimited(type_url.tag, url) + delimited(value.tag, content)
        self.out = outer
        return type_url.bit | (value.bit if content else 0)

    def _read_bracketed_name(self) -> bytes:
        self.take()
        name = bytearray()
        while _URL_PART.fullmatch(self.token):
            name += self.take()
        if not self.accept(b"]"):
            raise self.expected('"]"')
        return bytes(name)

    def _skip_field(self) -> None:
        """Skip a field whose name is `reserved` in the schema, or a field nested inside one."""
        if self.token != b"[" and not _NAME.fullmatch(self.token):
            raise self.expected("the name of a field")
        self.path.append(self._read_bracketed_name() if self.token == b"[" else self.take())
        if not self.accept(b":") and self.token not in (b"[", *_CLOSERS):
            raise self.expected('":"')
        self._skip_value()
        self.path.pop()

    def _skip_value(self) -> None:
        if self.token in _CLOSERS:
            closer = self._open_message()
            while not self.accept(closer):
                self._skip_field()
                self._skip_separator()
        elif self.token == b"[":
            self._check_nesting()
            # C++ allows lists inside lists in a skipped field, so each list counts toward the
            # nesting limit.
            self.path.append(b"[]")
            for _ in self._list_items():
                self._skip_value()
            self.path.pop()
        elif self.token in QUOTES:
            self.take_strings(bytearray())
        else:
            sign = self.take() if self.token == b"-" else b""
            if not _SKIPPED_WORD.fullmatch(sign + self.token):
                raise self.expected("a value")
            self.take()

    def _conflict(self, table: Table, field: TableField, seen: int) -> DecodeError:
        """Return the error for a field that is given twice, or after another of its oneof."""
        earlier = next(other for other in table.fields if other.bit & seen & field.excludes)
        if earlier is field:
            return self.error(f"{shown(field.name)} is given twice, and is not a repeated field")
        names = f"{shown(earlier.name)} and {shown(field.name)}"
        return self.error(f"{names} are both given, and belong to one oneof")

    def _unknown_field(self, table: Table) -> DecodeError:
        name = table.descriptor.name
        if not self.token:
            return self.error(f"the text ends before this {name} is closed")
        if not self.token.isdigit() and not _NAME.fullmatch(self.token):
            return self.expected(f"a field of {name}")
        advice = _similar(self.token, table.by_name)
        return self.error(f"{name} has no field named {shown(self.token)}", advice=advice)


def _is_utf8(data: bytearray, start: int) -> bool:
    try:
        str(memoryview(data)[start:], "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def _similar(word: bytes, names: Iterable[bytes]) -> str:
    return suggestion(word[:100].decode("latin-1"), (name.decode() for name in names))
