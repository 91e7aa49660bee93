"""Encodes Python values as a StructuredValue.

For speed, the encoder joins wire bytes and parses them once at the end, and builds no message for
each part.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tfmsg import limits, messages
from tfmsg.errors import Error, InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.schema import DataType, is_map, is_repeated, pb
from tfmsg.specs._values import EncodedValue, StoredShape, if_imported
from tfmsg.tensors import TensorShape, from_numpy, write_shape
from tfmsg.wire import (
    DELIMITED,
    FIXED64,
    VARINT,
    BytePointerBase,
    delimited,
    encode_tag,
    encode_varint,
    pointer_as_text,
    serialize,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray


class TensorFlowValue(Protocol):
    """A `tf.TypeSpec`, `tf.TensorShape` or `tf.DType`."""

    def is_compatible_with(self, other: Any, /) -> bool: ...


Structure: TypeAlias = (
    "Sequence[Structure] | Mapping[str, Structure] | bool | int | float | str | BytePointerBase"
    " | TensorShape | EncodedValue | NDArray[Any] | TensorFlowValue | None"
)
"""Nested lists, tuples, namedtuples and dicts of plain values, specs and arrays."""


def _tag(field: str, wire_type: int = DELIMITED) -> bytes:
    return encode_tag(pb.StructuredValue.DESCRIPTOR.fields_by_name[field].number, wire_type)


_NONE = _tag("none_value") + b"\0"
_FLOAT = _tag("float64_value", FIXED64)
_INT = _tag("int64_value", VARINT)
_BOOL = _tag("bool_value", VARINT)
_DTYPE = _tag("tensor_dtype_value", VARINT)
_STRING = _tag("string_value")
_LIST = _tag("list_value")
_TUPLE = _tag("tuple_value")
_DICT = _tag("dict_value")
_NAMED_TUPLE = _tag("named_tuple_value")
# The wire tag of field number 1, which is ListValue.values, DictValue.fields, the key of a
# key-value pair, and NamedTupleValue.name.
_FIRST = encode_tag(1)
# The wire tag of field number 2, which is the value of a key-value pair, and
# NamedTupleValue.values.
_SECOND = encode_tag(2)

_CONTAINERS = (list, tuple, dict, Mapping)  # dict is listed for speed: Mapping is slow to check.
_EMPTY: dict[type, bytes] = {list: _LIST + b"\0", tuple: _TUPLE + b"\0", dict: _DICT + b"\0"}
_MOST_STEPS_SHOWN = 12


def encode_structure(value: Structure) -> messages.StructuredValue:
    """Return the StructuredValue that TensorFlow makes of a Python value.

    Args:
        value: Nested lists, tuples, namedtuples and dicts of plain values, specs and arrays.

    Raises:
        InvalidArgumentError: A part cannot be stored, such as bytes or a key that is not a string.
            The message gives its path.

    >>> encode_structure((1, None))
    StructuredValue(tuple_value { values { int64_value: 1 } values { none_value { } } })
    """
    return messages.StructuredValue.FromString(encode_bytes(value, "value"))


def encode_bytes(value: Any, name: str, level: int = 0) -> bytes:
    """Return a value as a serialized StructuredValue.

    `name` is what errors call the value, as in `name[0]`. `level` is the number of messages that
    will enclose the result, which counts toward the nesting limit.
    """
    encoder = _Encoder()
    try:
        return encoder.encode(value, level)
    except Error as error:
        steps = encoder.steps_out[::-1]
        if len(steps) > _MOST_STEPS_SHOWN:
            steps[_MOST_STEPS_SHOWN - 2 : -2] = ["..."]
        raise type(error)(f"cannot encode {name}{''.join(steps)}: {error}") from None


def is_named_tuple(value: object) -> bool:
    """Return whether the value is a namedtuple, of any origin."""
    fields = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    return isinstance(fields, (tuple, Sequence)) and set(map(type, fields)) <= {str}


def _text(tag: bytes, text: str) -> bytes:
    try:
        return delimited(tag, text.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{text!r} has a lone surrogate, so it is not UTF-8") from None


def _too_deep() -> Error:
    return ResourceExhaustedError(
        f"it lies more than {limits.MAX_NESTING} messages deep, so nothing could parse it back "
        "(a list or tuple takes two levels, a dict or namedtuple three)"
    )


def _nesting(message: Any) -> int:
    """Return how many levels of messages lie below this one."""
    depths = [0]
    for field, value in message.ListFields():
        if is_map(field):
            depths += [2 + _nesting(child) for child in value.values()]
        elif field.message_type:
            children = value if is_repeated(field) else [value]
            depths += [1 + _nesting(child) for child in children]
    return max(depths)


class _Encoder:
    """Serializes one structure, while it watches for cycles and for nesting that is too deep."""

    def __init__(self) -> None:
        # The path to the value that failed to encode, as steps such as "[0]", innermost first.
        self.steps_out: list[str] = []
        self._open: set[int] = set()  # The ids of the containers that are being encoded.

    def encode(self, value: Any, level: int) -> bytes:
        """Return a serialized StructuredValue that will lie `level` messages deep."""
        if encode_plain := _PLAIN.get(type(value)):
            encoded = encode_plain(value)
        elif isinstance(value, EncodedValue):
            encoded = value._encoded
        elif isinstance(value, _CONTAINERS):
            return self._container(value, level)
        else:
            encoded = _special(value)
        room = limits.MAX_NESTING - level
        # Check the nesting depth only for a long value: each level takes at least two bytes, so a
        # short value cannot exceed the `room` levels that are left.
        if len(encoded) > 2 * room and _nesting(pb.StructuredValue.FromString(encoded)) > room:
            raise _too_deep()
        return encoded

    def _container(self, value: Any, level: int) -> bytes:
        identity = id(value)
        if identity in self._open:
            raise InvalidArgumentError(f"the {type(value).__name__} contains itself (a cycle)")
        if level >= limits.MAX_NESTING:
            raise _too_deep()
        if type(value) in _EMPTY and not value:
            return _EMPTY[type(value)]
        self._open.add(identity)
        if isinstance(value, list):
            encoded = delimited(_LIST, self._items(value, level + 2))
        elif not isinstance(value, tuple):
            encoded = delimited(_DICT, self._pairs(_FIRST, value.items(), "[{!r}]", level + 3))
        elif type(value) is not tuple and is_named_tuple(value):
            name = _text(_FIRST, type(value).__name__)
            pairs = zip(value._fields, value, strict=False)  # type: ignore[attr-defined]
            encoded = delimited(_NAMED_TUPLE, name + self._pairs(_SECOND, pairs, ".{}", level + 3))
        else:
            encoded = delimited(_TUPLE, self._items(value, level + 2))
        self._open.remove(identity)
        return encoded

    def _items(self, items: Iterable[Any], level: int) -> bytes:
        parts: list[bytes] = []
        try:
            for item in items:
                parts.append(delimited(_FIRST, self.encode(item, level)))
        except Error:
            self.steps_out.append(f"[{len(parts)}]")
            raise
        return b"".join(parts)

    def _pairs(self, tag: bytes, pairs: Iterable[tuple[Any, Any]], step: str, level: int) -> bytes:
        """Serialize the key-value pairs of a dict or namedtuple, each as a field tagged `tag`.

        `step` is a format string that turns a key into a step of the path shown in errors.
        """
        parts = []
        for key, item in pairs:
            try:
                pair = _key(key) + delimited(_SECOND, self.encode(item, level))
                parts.append(delimited(tag, pair))
            except Error:
                self.steps_out.append(step.format(key))
                raise
        return b"".join(parts)


@functools.lru_cache(maxsize=1024)
def _key(key: object) -> bytes:
    """Return the serialized key of a pair. It is cached for speed, because keys repeat."""
    if not isinstance(key, str):
        raise WrongTypeError(f"a dict's keys must be str, not {type(key).__name__}")
    return _text(_FIRST, key)


def _string(value: str) -> bytes:
    return delimited(_STRING, value.encode()) if value.isascii() else _text(_STRING, value)


def _integer(value: int) -> bytes:
    if not -(2**63) <= value < 2**63:
        raise InvalidArgumentError(f"an integer of {value.bit_length()} bits does not fit in int64")
    # The field is a sint64, so it uses zigzag encoding.
    return _INT + encode_varint(value << 1 ^ value >> 63)


# The encoder for each plain Python type. A value of a subclass uses the first entry that it is an
# instance of, so bool and DataType must come before int.
_PLAIN: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda value: _NONE,
    str: _string,
    bool: lambda value: _BOOL + (b"\1" if value else b"\0"),
    DataType: lambda value: _DTYPE + encode_varint(value),
    int: _integer,
    float: lambda value: _FLOAT + struct.pack("<d", value),
    BytePointerBase: lambda value: _text(_STRING, pointer_as_text(value)),
}


def _special(value: Any) -> bytes:
    """Serialize a shape, an array, a TensorFlow object or a subclass of a plain type, or raise."""
    for cls, encode in _PLAIN.items():
        if isinstance(value, cls):
            return encode(value)
    numpy, tensorflow = if_imported("numpy"), if_imported("tensorflow")
    if isinstance(value, StoredShape):
        return value._encoded
    if isinstance(value, TensorShape):
        message = pb.StructuredValue()
        write_shape(value, message.tensor_shape_value)
        return serialize(message)
    if numpy and isinstance(value, numpy.ndarray):
        return serialize(pb.StructuredValue(numpy_value=from_numpy(value).proto))
    if tensorflow and isinstance(
        value, tensorflow.TypeSpec | tensorflow.TensorShape | tensorflow.DType | tensorflow.Tensor
    ):
        try:
            return serialize(tensorflow.__internal__.saved_model.encode_structure(value))
        except Exception as error:
            raise WrongTypeError(f"TensorFlow refuses it: {error}") from error
    advice = ""
    if isinstance(value, bytes):
        advice = "; decode it to str, or wrap it in a TensorValue"
    elif numpy and isinstance(value, numpy.generic):
        advice = "; pass value.item() or numpy.asarray(value)"
    name = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise WrongTypeError(f"a structure cannot hold a value of type {name}{advice}")
