"""One field of a tfmsg message class, and the checks on values that are written to it.

tfmsg checks values itself, because protobuf's C and pure-Python runtimes accept different values,
and do not name the field when they refuse one.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from tfmsg import schema
from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.messages._handle import unwrap
from tfmsg.wire import StringLike, pointer_as_bytes, pointer_as_text

_INTEGER_RANGES = {
    FieldDescriptor.CPPTYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_ENUM: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_INT64: range(-(2**63), 2**63),
    FieldDescriptor.CPPTYPE_UINT32: range(2**32),
    FieldDescriptor.CPPTYPE_UINT64: range(2**64),
}

MAPPINGS = (dict, Mapping)  # dict is first for speed: isinstance is slow for an abstract class.

# Accessor methods, keyed by a name pattern such as "set_{}", where {} is the field's name.
Accessors = dict[str, Callable[..., Any]]


class CallableInt(int):
    """A constant such as `kNameFieldNumber`. It can be called too, like JavaCPP's getter."""

    __slots__ = ()

    def __call__(self) -> int:
        return int(self)


class _Members(dict[int, int]):
    """An enum's members by number. A number from a newer schema stays a plain int."""

    def __missing__(self, number: int) -> int:
        return number


class Field:
    """A field of a tfmsg message class, which checks and converts the values written to it.

    `values` is the FieldDescriptor that gives the type of those values: the field's own, or for a
    map that of its entries' `value` field. `label` names the field in errors. If the values are
    messages, `cls` is their tfmsg class.
    """

    def __init__(self, name: str, label: str, values: FieldDescriptor, cls: Any = None) -> None:
        self.name = name
        self.label = label
        self.descriptor = values
        self.oneof = values.containing_oneof.name if values.containing_oneof else None
        self.cls: Any = cls
        self.is_message = cls is not None
        self.enum = getattr(schema, values.enum_type.name) if values.enum_type else None
        self.members = _Members({m.value: m for m in self.enum}) if self.enum else None
        # For speed, setters skip `check` for a value of exactly `plain_type`: protobuf either
        # stores such a value correctly or raises ValueError.
        self.plain_type, self.check = self._choose_check()

    def _choose_check(self) -> tuple[type | None, Callable[[Any], Any]]:
        """Return the Python type of this field's values, and the method that converts to it."""
        if self.is_message:
            return None, self._message
        if self.descriptor.type == FieldDescriptor.TYPE_BYTES:
            return bytes, self._bytes
        if self.enum:
            return self.enum, self._enum_number
        checks: dict[int, tuple[type, Callable[[Any], Any]]] = {
            FieldDescriptor.CPPTYPE_STRING: (str, self._string),
            FieldDescriptor.CPPTYPE_BOOL: (bool, self._bool),
            FieldDescriptor.CPPTYPE_FLOAT: (float, self._float),
            FieldDescriptor.CPPTYPE_DOUBLE: (float, self._float),
        }
        return checks.get(self.descriptor.cpp_type, (int, self._integer))

    def fill(self, message: Any, value: Any) -> None:
        """Set this field of a newly made `message` to a constructor's keyword argument."""
        if self.is_message:
            self.fill_message(getattr(message, self.name), value)
            return
        try:
            setattr(
                message, self.name, value if type(value) is self.plain_type else self.check(value)
            )
        except ValueError:
            # protobuf refused the value. `check` raises a clearer error, which names the field.
            self.check(value)
            raise

    def fill_message(self, out: Any, value: Any) -> None:
        """Replace the content of `out` by that of a message, or by a dict of fields."""
        if type(value) is self.cls or not isinstance(value, MAPPINGS):
            out.SetInParent()
            out.CopyFrom(unwrap(self.cls._generated, value, self.label))
        else:
            out.Clear()
            out.SetInParent()
            self.cls._fill(out, value)

    def read(self, stored: Any) -> Any:
        """Return a stored value as users see it: an enum's number becomes its member."""
        return stored if self.members is None else self.members[stored]

    def wrong_type(self, expected: str, value: object) -> WrongTypeError:
        return WrongTypeError(f"{self.label} takes {expected}, not {type(value).__name__}")

    def _message(self, value: Any) -> Any:
        """Return a copy of a message that is to be stored in this field.

        Without the copy, storing a message into one of its own ancestors would be unsafe.
        """
        message = self.cls._generated()
        self.fill_message(message, value)
        return message

    def _bytes(self, value: Any) -> bytes:
        if isinstance(value, str):
            return self._string(value).encode()
        data = pointer_as_bytes(value)
        if not isinstance(data, bytes | bytearray | memoryview):
            raise self.wrong_type("bytes or str", value)
        return bytes(data)

    def _string(self, value: Any) -> str:
        if type(value) is str and value.isascii():
            return value
        if not isinstance(value, StringLike):
            raise self.wrong_type("str", value)
        try:
            return (value.encode() if isinstance(value, str) else self._bytes(value)).decode()
        except UnicodeError as error:
            raise InvalidArgumentError(f"{self.label} takes only valid UTF-8: {error}") from None

    def _bool(self, value: Any) -> bool:
        is_numpy_bool = getattr(value, "dtype", None) == "bool" and value.shape == ()
        if not (is_numpy_bool or (isinstance(value, int) and value in (0, 1))):
            raise self.wrong_type("bool", value)
        return bool(value)

    def _float(self, value: Any) -> float:
        if isinstance(value, bool | str | bytes | complex) or getattr(value, "shape", ()) != ():
            raise self.wrong_type("float", value)
        try:
            return float(value)
        except (TypeError, ValueError):
            raise self.wrong_type("float", value) from None
        except OverflowError:
            raise InvalidArgumentError(f"{self.label}: the value is too large") from None

    def _integer(self, value: Any) -> int:
        if isinstance(value, bool):
            raise self.wrong_type("int", value)
        try:
            number = operator.index(value)
        except TypeError:
            raise self.wrong_type("int", value) from None
        allowed = _INTEGER_RANGES[self.descriptor.cpp_type]
        if number not in allowed:
            bounds = f"{allowed.start} to {allowed.stop - 1}"
            raise InvalidArgumentError(f"{self.label} takes {bounds}, not {brief(number)}")
        return number

    def _enum_number(self, value: Any) -> int:
        assert self.enum
        value = pointer_as_text(value)
        if isinstance(value, enum.Enum) and not isinstance(value, self.enum):
            raise self.wrong_type(self.enum.__name__, value)
        if not isinstance(value, str):
            return self._integer(value)
        if value not in self.enum.__members__:
            raise InvalidArgumentError(f"{self.label}: {self.enum.__name__} has no value {value!r}")
        return int(self.enum[value])
