"""Builds a facade class for each message type, from the type's descriptor.

A facade class, such as `tfmsg.NodeDef`, gives a generated protobuf message the C++ API.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, OneofDescriptor
from google.protobuf.message_factory import GetMessageClass

from tfmsg import schema
from tfmsg.messages._cell import Cell
from tfmsg.messages._container import container_accessors
from tfmsg.messages._enum_names import name_function, parse_function
from tfmsg.messages._field import Accessors, CallableInt, Field
from tfmsg.messages._handle import new_handle
from tfmsg.messages._map import Map, MapField
from tfmsg.messages._message import MessageLite
from tfmsg.messages._repeated import ListField, repeated_accessors
from tfmsg.messages._singular import message_accessors, oneof_accessors, scalar_accessors
from tfmsg.schema import (
    is_map,
    is_map_entry,
    is_repeated,
    local_name,
    real_oneofs,
    with_nested,
)

_MODULE = "tfmsg.messages"


def camel_case(name: str) -> str:
    """Return the name as C++ spells constants: with a capital after each underscore or digit."""
    return name.title().replace("_", "")


def oneof_cases(oneof: OneofDescriptor) -> dict[str, int]:
    """Return C++'s constants for a oneof, such as `kNoneValue` and `KIND_NOT_SET`, by name."""
    cases = {f"k{camel_case(field.name)}": field.number for field in oneof.fields}
    return cases | {f"{oneof.name.upper()}_NOT_SET": 0}


def build_classes(top_level: list[Descriptor], known: Iterable[Any] = ()) -> dict[str, Any]:
    """Return a facade class for each top-level message, by name, with its nested classes.

    `known` lists facade classes that were built earlier, which the new classes' fields may use.
    """
    messages = [m for m in with_nested(top_level) if not is_map_entry(m)]
    indices = {
        message: index
        for file in {message.file for message in messages}
        for index, message in enumerate(with_nested(file.message_types_by_name.values()))
    }
    # Make every class before adding any field, because message types refer to each other in cycles.
    classes = {message: _empty_class(message, indices[message]) for message in messages}
    usable = classes | {cls.GetDescriptor(): cls for cls in known}
    for message, cls in classes.items():
        if message.containing_type:
            setattr(classes[message.containing_type], message.name, cls)
        for nested_enum in message.enum_types:
            members = getattr(schema, nested_enum.name)
            _add_enum(cls, members)
            for function in name_function(members), parse_function(members):
                setattr(cls, function.__name__, staticmethod(function))
        for field in message.fields:
            _add_field(cls, field, usable)
        for oneof in real_oneofs(message):
            _add_oneof(cls, oneof)
    return {message.name: cls for message, cls in classes.items() if not message.containing_type}


def _empty_class(message: Descriptor, index_in_file: int) -> Any:
    """Return a new message class with the C++ API, and its default instance, but no accessors."""
    namespace = {
        "__slots__": (),
        "__module__": _MODULE,
        "__qualname__": local_name(message.full_name),
        "__doc__": f"The message {message.full_name}, with the C++ API.",
        "_generated": GetMessageClass(message),
        "_fields": {},
        "kIndexInFileMessages": CallableInt(index_in_file),
    }
    cls: Any = type(message.name, (MessageLite,), namespace)
    cls._default = new_handle(cls, Cell.root_of(cls._generated()), False)
    # All threads share the default instance, and protobuf is not thread-safe while it makes or
    # frees the Python object of a repeated field or a map. So make those objects now and keep them.
    empty = cls._default._target.message
    cls._default_containers = [getattr(empty, f.name) for f in message.fields if is_repeated(f)]
    return cls


def _add_field(cls: Any, descriptor: FieldDescriptor, classes: dict[Any, Any]) -> None:
    """Add one field's accessors and its `kXFieldNumber` constant to the message class `cls`."""
    name, label = descriptor.name, f"{cls.__qualname__}.{descriptor.name}"
    field: Field
    if descriptor.message_type and is_map(descriptor):
        keys, values = descriptor.message_type.fields
        field = MapField(name, label, values, classes.get(values.message_type))
        field.keys = Field(name, f"a key of {label}", keys)
        accessors = container_accessors(field, Map)
    elif is_repeated(descriptor):
        field = ListField(name, label, descriptor, classes.get(descriptor.message_type))
        accessors = repeated_accessors(field)
    else:
        field = Field(name, label, descriptor, classes.get(descriptor.message_type))
        accessors = message_accessors(field) if field.is_message else scalar_accessors(field)
    cls._fields[name] = field
    setattr(cls, f"k{camel_case(name)}FieldNumber", CallableInt(descriptor.number))
    _add_accessors(cls, name, accessors)


def _add_oneof(cls: Any, oneof: OneofDescriptor) -> None:
    """Add one oneof's accessors and its enum of cases to the message class `cls`."""
    name = f"{camel_case(oneof.name)}Case"
    qualname = f"{cls.__qualname__}.{name}"
    cases: Any = enum.IntEnum(name, oneof_cases(oneof), module=_MODULE, qualname=qualname)  # type: ignore[misc]
    _add_enum(cls, cases)
    by_member = {None: cases(0)} | {field.name: cases(field.number) for field in oneof.fields}
    _add_accessors(cls, oneof.name, oneof_accessors(oneof, by_member))


def _add_enum(cls: Any, members: type[enum.IntEnum]) -> None:
    """Nest an enum in a class, and make each member a constant of the class, as C++ does."""
    setattr(cls, members.__name__, members)
    for member in members:
        setattr(cls, member.name, member)


def _add_accessors(cls: Any, field_name: str, accessors: Accessors) -> None:
    """Add functions to a class as methods, with the field's name filled into their names."""
    for pattern, function in accessors.items():
        name = function.__name__ = pattern.format(field_name)
        function.__qualname__ = f"{cls.__qualname__}.{name}"
        setattr(cls, name, function)
