"""The source of the message classes' stubs: each accessor, for editors and type checkers."""

from collections.abc import Iterator

from google.protobuf.descriptor import Descriptor, FieldDescriptor, OneofDescriptor

from tfmsg.messages._build import camel_case, oneof_cases
from tfmsg.schema import is_map, is_map_entry, is_repeated, local_name, real_oneofs, with_nested
from tools.pb_stubs import indented, scalar_type

# Typing's Any is renamed, because the schema has a message of that name.
_IMPORTS = """
import enum
from collections.abc import Iterable, Mapping
from typing import Any as _Any, ClassVar, Self, TypeAlias, overload

from google.protobuf.message import Message

from tfmsg import schema
from tfmsg.messages._field import CallableInt
from tfmsg.messages._map import Map
from tfmsg.messages._message import MessageLite
from tfmsg.messages._repeated import RepeatedField
from tfmsg.schema import pb
from tfmsg.wire import BytePointerBase, StringLike
"""


def _returned(field: FieldDescriptor) -> str:
    if field.message_type:
        return local_name(field.message_type.full_name)
    return f"schema.{field.enum_type.name}" if field.enum_type else scalar_type(field)


def _accepted(field: FieldDescriptor) -> str:
    if field.message_type:
        return f"{_returned(field)} | Message | Mapping[str, _Any]"
    if field.enum_type:
        return "int | str | BytePointerBase"
    return "StringLike" if scalar_type(field) in ("bytes", "str") else scalar_type(field)


def _keyword(field: FieldDescriptor) -> str:
    if field.message_type and is_map(field):
        key, value = field.message_type.fields
        return f"Mapping[{_returned(key)}, {_accepted(value)}]"
    return f"Iterable[{_accepted(field)}]" if is_repeated(field) else _accepted(field)


def _singular(field: FieldDescriptor) -> Iterator[str]:
    name, returned = field.name, _returned(field)
    yield f"def {name}(self) -> {returned}: ..."
    if field.has_presence:
        yield f"def has_{name}(self) -> bool: ..."
    if field.message_type:
        yield f"def mutable_{name}(self) -> {returned}: ..."
        prefixes, adopted = ["", "unsafe_arena_"], f"{returned} | Message"
    else:
        yield f"def set_{name}(self, value: {_accepted(field)}, /) -> None: ..."
        prefixes, adopted = [""] if returned in ("str", "bytes") else [], _accepted(field)
    for prefix in prefixes:
        yield f"def {prefix}release_{name}(self) -> {returned} | None: ..."
        yield f"def {prefix}set_allocated_{name}(self, value: {adopted} | None, /) -> None: ..."


def _repeated(field: FieldDescriptor) -> Iterator[str]:
    name, returned = field.name, _returned(field)
    for getter in [name, f"mutable_{name}"] if field.message_type else [name]:
        whole = f"def {getter}(self, index: None = None, /) -> RepeatedField[{returned}]: ..."
        yield from ("@overload", whole)
        yield from ("@overload", f"def {getter}(self, index: int, /) -> {returned}: ...")
    if field.message_type:
        yield f"def add_{name}(self) -> {returned}: ..."
    else:
        yield f"def mutable_{name}(self) -> RepeatedField[{returned}]: ..."
        yield f"def add_{name}(self, value: {_accepted(field)}, /) -> None: ..."
        yield f"def set_{name}(self, index: int, value: {_accepted(field)}, /) -> None: ..."


def _field(field: FieldDescriptor) -> Iterator[str]:
    yield f"k{camel_case(field.name)}FieldNumber: ClassVar[CallableInt]"
    if field.message_type and is_map(field):
        both = ", ".join(map(_returned, field.message_type.fields))
        yield f"def {field.name}(self) -> Map[{both}]: ..."
        yield f"def mutable_{field.name}(self) -> Map[{both}]: ..."
    else:
        yield from _repeated(field) if is_repeated(field) else _singular(field)
    if is_repeated(field):
        yield f"def {field.name}_size(self) -> int: ..."
    yield f"def clear_{field.name}(self) -> None: ..."


def _oneof(oneof: OneofDescriptor) -> Iterator[str]:
    name, cases = f"{camel_case(oneof.name)}Case", oneof_cases(oneof)
    yield f"class {name}(enum.IntEnum):"
    yield from (f"    {case} = {number}" for case, number in cases.items())
    yield from (f"{case}: ClassVar[{name}]" for case in cases)
    yield f"def {oneof.name}_case(self) -> {name}: ..."
    yield f"def clear_{oneof.name}(self) -> None: ..."


def _members(message: Descriptor) -> Iterator[str]:
    for nested in message.nested_types:
        if not is_map_entry(nested):
            yield from _class(nested)
    for enum in message.enum_types:
        yield f"{enum.name}: TypeAlias = schema.{enum.name}"
        yield from (f"{value.name}: ClassVar[schema.{enum.name}]" for value in enum.values)
        yield from ("@staticmethod", f"def {enum.name}_Name(value: int, /) -> str: ...")
        parse = f"def {enum.name}_Parse(name: StringLike, /) -> schema.{enum.name} | None: ..."
        yield from ("@staticmethod", parse)
    keywords = [f"{field.name}: {_keyword(field)} | None = None" for field in message.fields]
    parameters = ["self", "source: Self | Message | int | None = None", "/"]
    yield f"def __init__({', '.join(parameters + (keywords and ['*', *keywords]))}) -> None: ..."
    for field in message.fields:
        yield from _field(field)
    for oneof in real_oneofs(message):
        yield from _oneof(oneof)


def _class(message: Descriptor) -> Iterator[str]:
    yield f"class {message.name}(MessageLite[pb.{local_name(message.full_name)}]):"
    yield from indented(_members(message))


def module(messages: list[Descriptor]) -> Iterator[str]:
    """Yield the stub for some top-level messages. Others that they use come from `_classes`."""
    own = list(with_nested(messages))
    used = {field.message_type for message in own for field in message.fields}
    yield _IMPORTS
    for name in sorted(message.name for message in used if message and message not in own):
        yield f"from tfmsg.messages._classes import {name}"
    yield f"__all__ = {sorted(message.name for message in messages)}"
    for message in messages:
        yield from _class(message)
