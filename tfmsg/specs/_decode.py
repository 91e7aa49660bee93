"""Decodes a StructuredValue to Python values, such that encoding them gives the same message."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tfmsg import limits, messages
from tfmsg.errors import Error, ResourceExhaustedError
from tfmsg.messages import unwrap
from tfmsg.schema import DataType, pb
from tfmsg.specs import _built_in_specs  # noqa: F401  Defining those classes registers them.
from tfmsg.specs._encode import encode_bytes
from tfmsg.specs._type_spec import TypeSpec
from tfmsg.specs._values import (
    BoundedTensorSpec,
    OpaqueValue,
    StoredShape,
    TensorSpec,
    TensorValue,
    named_tuple,
    stored_dtype,
    tensor_value,
)
from tfmsg.tensors import read_shape

_SCALARS = frozenset(["string_value", "int64_value", "bool_value", "float64_value"])
# Decoded specs, shapes and other leaf values are cached if they serialize to at most this many
# bytes. That saves time, because models repeat a few specs very often.
_LARGEST_SHARED = 256


def decode_structure(message: messages.StructuredValue | Message) -> Any:
    """Return the Python value of a StructuredValue. Encoding that gives an equal message.

    Args:
        message: A StructuredValue, ours or TensorFlow's.

    Returns:
        Nested lists, tuples, namedtuples and dicts of plain values, specs and arrays. A part that
        no Python value could give back whole is an `OpaqueValue`.

    >>> from tfmsg.specs import encode_structure
    >>> decode_structure(encode_structure({"x": TensorSpec([None]), "k": (1, None)}))
    {'k': (1, None), 'x': TensorSpec([None], 'float32')}
    """
    return _decode(unwrap(pb.StructuredValue, message, "the structure"), limits.MAX_NESTING)


def _decode(message: Any, levels_left: int) -> Any:
    """Return the Python value of a generated StructuredValue that may nest `levels_left` deep."""
    if levels_left < 0:
        raise ResourceExhaustedError(f"the structure is over {limits.MAX_NESTING} messages deep")
    kind = message.WhichOneof("kind")
    # No Python value can hold unknown fields, so a message that has some stays encoded.
    if kind in _SCALARS and not UnknownFieldSet(message):
        return getattr(message, kind)
    if kind in _CONTAINERS and not UnknownFieldSet(message):
        content = getattr(message, kind)
        if not UnknownFieldSet(content):
            value = _CONTAINERS[kind](content, levels_left)
            if value is not NotImplemented:
                return value
    encoded = message.SerializePartialToString()
    if kind == "type_spec_value":
        spec = message.type_spec_value
        state = _decode(spec.type_state, levels_left - 2) if spec.HasField("type_state") else None
        return TypeSpec._restored(encoded, spec, state)
    if kind == "numpy_value":
        return _array(encoded)
    return _shared_leaf(encoded) if len(encoded) <= _LARGEST_SHARED else _leaf(encoded)


def _list(content: pb.ListValue, levels_left: int) -> list[Any]:
    # For speed, slice the repeated field: iterating over protobuf's container is slower.
    return [_decode(item, levels_left - 2) for item in content.values[:]]


def _dict(content: pb.DictValue, levels_left: int) -> dict[str, Any]:
    entries = content.fields
    return {key: _decode(entries[key], levels_left - 3) for key in sorted(entries)}


def _named_tuple(content: pb.NamedTupleValue, levels_left: int) -> Any:
    """Return a namedtuple, or NotImplemented if no namedtuple could encode to this message."""
    keys, values = [], []
    for pair in content.values[:]:
        if UnknownFieldSet(pair) or not pair.HasField("value"):
            return NotImplemented
        keys.append(pair.key)
        values.append(_decode(pair.value, levels_left - 3))
    try:
        return named_tuple(content.name, tuple(keys), tuple(values))
    except (SyntaxError, ValueError):
        # Python cannot make a namedtuple class with this name or these field names.
        return NotImplemented


_CONTAINERS: dict[str, Any] = {
    "none_value": lambda content, levels_left: None,
    "list_value": _list,
    "tuple_value": lambda content, levels_left: tuple(_list(content, levels_left)),
    "dict_value": _dict,
    "named_tuple_value": _named_tuple,
}


def _array(encoded: bytes) -> Any:
    """Decode a `numpy_value` to an array, or to a TensorValue if an array would not round-trip."""
    tensor = TensorValue._decoded(encoded)
    try:
        # Try an array only if the TensorProto has at least one byte per element. A shorter one
        # relies on TensorFlow repeating its last value to fill the shape. An array is encoded with
        # every element, so it would not encode back to the same bytes.
        if (tensor.shape.num_elements() or 0) <= len(encoded):
            array = tensor.numpy()
            if encode_bytes(array, "value") == encoded:
                return array
    except Error:
        pass
    return tensor


def _leaf(encoded: bytes) -> Any:
    """Decode a serialized tensor spec, shape, tensor or dtype. Anything else is an OpaqueValue."""
    message = pb.StructuredValue.FromString(encoded)
    kind = message.WhichOneof("kind")
    try:
        if kind == "tensor_spec_value":
            return TensorSpec._decoded(encoded, **_spec_attributes(message.tensor_spec_value))
        if kind == "bounded_tensor_spec_value":
            spec = message.bounded_tensor_spec_value
            bounds = tensor_value(spec.minimum), tensor_value(spec.maximum)
            return BoundedTensorSpec._decoded(encoded, _bounds=bounds, **_spec_attributes(spec))
        if kind == "tensor_shape_value":
            shape = read_shape(message.tensor_shape_value)
            return shape if encode_bytes(shape, "value") == encoded else StoredShape(shape, encoded)
    except Error:  # The shape is invalid: it has a dimension below -1.
        return OpaqueValue._decoded(encoded)
    if kind == "tensor_value":
        return TensorValue._decoded(encoded)
    dtype = stored_dtype(message.tensor_dtype_value)
    if (
        kind == "tensor_dtype_value"
        and isinstance(dtype, DataType)
        and not UnknownFieldSet(message)
    ):
        return dtype
    return OpaqueValue._decoded(encoded)


_shared_leaf = functools.lru_cache(maxsize=4096)(_leaf)


def _spec_attributes(spec: Any) -> dict[str, Any]:
    dtype = stored_dtype(spec.dtype)
    return {"shape": read_shape(spec.shape), "dtype": dtype, "name": spec.name or None}
