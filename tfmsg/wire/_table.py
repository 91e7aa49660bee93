"""Tables of each message type's fields, for the text reader, the text printer and the map sorter.

A table is made from a descriptor when a message of that type is first met. The C extension works
from a compiled copy of the same table.
"""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg import _speedups
from tfmsg.schema import is_map, is_repeated
from tfmsg.wire._scan import DELIMITED, FIXED32, FIXED64, VARINT, encode_tag

native = _speedups.load("text")

_WIRE_TYPES = {
    FieldDescriptor.TYPE_MESSAGE: DELIMITED,
    FieldDescriptor.TYPE_STRING: DELIMITED,
    FieldDescriptor.TYPE_BYTES: DELIMITED,
    FieldDescriptor.TYPE_FLOAT: FIXED32,
    FieldDescriptor.TYPE_FIXED32: FIXED32,
    FieldDescriptor.TYPE_SFIXED32: FIXED32,
    FieldDescriptor.TYPE_DOUBLE: FIXED64,
    FieldDescriptor.TYPE_FIXED64: FIXED64,
    FieldDescriptor.TYPE_SFIXED64: FIXED64,
}

_INTEGER_RANGES = {
    FieldDescriptor.CPPTYPE_BOOL: range(2),
    FieldDescriptor.CPPTYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_ENUM: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_INT64: range(-(2**63), 2**63),
    FieldDescriptor.CPPTYPE_UINT32: range(2**32),
    FieldDescriptor.CPPTYPE_UINT64: range(2**64),
}


def wire_type_of(field: FieldDescriptor) -> int:
    """Return the wire type of one value of the field."""
    return _WIRE_TYPES.get(field.type, VARINT)


class TableField:
    """One field of a message. `_speedups/text_table.c` reads these attributes by name."""

    def __init__(self, field: FieldDescriptor) -> None:
        self.descriptor = field
        self.name = field.name.encode()
        self.number = field.number
        self.kind = field.cpp_type
        self.wire_type = wire_type_of(field)
        self.tag = encode_tag(field.number, self.wire_type)
        self.is_repeated = is_repeated(field)
        self.is_map = is_map(field)
        self.is_utf8 = field.type == field.TYPE_STRING
        self.range = _INTEGER_RANGES.get(self.kind, range(0))
        self.is_zigzag = field.type in (field.TYPE_SINT32, field.TYPE_SINT64)
        # Whether a default value (zero or "") is serialized. In a singular field without presence,
        # it means the same as no value and is left out.
        self.keeps_default = self.is_repeated or field.has_presence

        # The text parser tracks the fields that it has seen in a bit mask, where `bit` marks this
        # field. `excludes` has the bits that make this field an error: its own if it is singular,
        # and those of its oneof.
        self.bit = 0 if self.is_repeated else 1 << field.index
        members = field.containing_oneof.fields if field.containing_oneof else ()
        self.excludes = self.bit | sum(1 << member.index for member in members)

        values = field.enum_type.values if field.enum_type else ()
        self.enum_numbers = {value.name.encode(): value.number for value in values}
        self.enum_names = {number: name for name, number in reversed(self.enum_numbers.items())}

    def integer_from_wire(self, number: int) -> int:
        """Return the integer that an unsigned number on the wire stands for."""
        if self.is_zigzag:
            number = number >> 1 ^ -(number & 1)
        lowest = self.range.start
        return (number - lowest) % (self.range.stop - lowest) + lowest

    @functools.cached_property
    def table(self) -> Table:
        """The Table that lists the fields of this field's message type."""
        return table_of(self.descriptor.message_type)


class Table:
    """The fields of one type of message."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.fields = tuple(map(TableField, descriptor.fields))
        self.has_messages = any(field.message_type for field in descriptor.fields)
        self.by_name = {field.name: field for field in self.fields}
        self._by_number = {field.number: field for field in self.fields}

    def find(self, number: int, wire_type: int) -> TableField | None:
        """Return the field with this number, or None if there is none or the wire type is wrong."""
        field = self._by_number.get(number)
        if field is None or wire_type == field.wire_type:
            return field
        # A repeated field may also arrive packed, as one length-delimited value.
        return field if field.is_repeated and wire_type == DELIMITED else None

    @functools.cached_property
    def reserved_names(self) -> frozenset[bytes]:
        """The names of deleted fields, which old text may still hold."""
        return frozenset(name.encode() for name in _declaration(self.descriptor).reserved_name)

    @functools.cached_property
    def compiled(self) -> object:
        """This table in the form that the C extension reads."""
        assert native
        return native.compile_table(self)


table_of = functools.cache(Table)


def _declaration(descriptor: Descriptor) -> Any:
    """Return a message type's DescriptorProto, because a Descriptor lacks the reserved names."""
    if descriptor.containing_type:
        siblings = _declaration(descriptor.containing_type).nested_type
    else:
        file = descriptor_pb2.FileDescriptorProto.FromString(descriptor.file.serialized_pb)
        siblings = file.message_type
    return next(message for message in siblings if message.name == descriptor.name)
