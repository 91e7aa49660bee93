"""Convert between Python values and AttrValue messages.

An attr's declared type, such as `shape` or `list(int)`, decides how a Python value is read. Where
none is declared, the value's Python type decides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from tfmsg import limits, messages
from tfmsg._wording import brief, within
from tfmsg.errors import Error, InvalidArgumentError, ResourceExhaustedError
from tfmsg.messages import is_message, unwrap, wrap
from tfmsg.ops._attr_types import FIELDS, check_attr_type, filled_fields, split_type
from tfmsg.ops._attr_values import (
    SCALARS,
    AttrPlaceholder,
    FunctionRef,
    attrs_of,
    common_kind,
    elements,
    kind_of,
    mismatch,
)
from tfmsg.ops._dtypes import known_type
from tfmsg.ops._names import as_text
from tfmsg.schema import DataType, pb
from tfmsg.tensors import DataTypeVector, TensorShape, checked_length, read_shape, write_shape
from tfmsg.wire import StringLike

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from tfmsg.messages import FunctionDef, NameAttrList
    from tfmsg.tensors import DataTypeLike, ShapeLike, TensorLike

AttrLike: TypeAlias = (
    "TensorLike | DataTypeLike | ShapeLike | messages.AttrValue | messages.AttrValue.ListValue"
    " | NameAttrList | FunctionDef | FunctionRef | AttrPlaceholder | Iterable[AttrLike]"
)
"""The value of an attr, as `to_attr_value` takes it."""

_PLAIN_TYPES = frozenset([bool, int, float, str, bytes, DataType])
_LISTS = (list, tuple, range, DataTypeVector)
# The fields whose protobuf values need no conversion.
_PLAIN_FIELDS = frozenset(["s", "i", "f", "b"])


def to_attr_value(value: AttrLike, declared_type: str | None = None) -> messages.AttrValue:
    """Return an AttrValue that holds a Python value.

    Args:
        value: A string, number, bool, dtype, shape, array, FunctionRef or AttrPlaceholder, a list
            of one of those kinds, or an AttrValue to copy.
        declared_type: The type that an op declares, such as "shape" or "list(int)". By default the
            value's Python type decides.

    Raises:
        InvalidArgumentError: The value is not of that type.

    >>> to_attr_value([None, 3], "shape").shape().dim(0).size()
    -1
    >>> to_attr_value(2, "float").f()
    2.0
    """
    attr = pb.AttrValue()
    write_attr(value, attr, declared_type)
    is_copied = is_message(pb.AttrValue, value) or is_message(pb.AttrValue.ListValue, value)
    if declared_type is not None and is_copied and not attr.placeholder:
        split_type(declared_type)
        check_attr_type(attr, declared_type)
    return wrap(messages.AttrValue, attr)


def from_attr_value(attr: messages.AttrValue | Message, declared_type: str | None = None) -> Any:
    """Return the Python value of an AttrValue.

    Args:
        attr: An AttrValue, ours or TensorFlow's.
        declared_type: A type that the value must have, such as "list(int)".

    Returns:
        Strings as bytes, tensors as NumPy arrays, and None for an attr with nothing set.

    >>> from_attr_value(to_attr_value(["int32", float], "list(type)")) == [3, 1]
    True
    """
    message = unwrap(pb.AttrValue, attr)
    if declared_type is not None and not message.placeholder:
        split_type(declared_type)
        check_attr_type(message, declared_type)
        if message.WhichOneof("value") is None:
            return []  # The oldest GraphDefs write an empty list as an AttrValue with no field set.
    return read_attr(message)


def read_attr(attr: pb.AttrValue) -> Any:
    """Return the Python value of a generated AttrValue."""
    field = attr.WhichOneof("value")
    if field in _PLAIN_FIELDS:
        return getattr(attr, field)
    return known_type(attr.type) if field == "type" else AttrReader().read(attr)


class AttrReader:
    """Converts attrs to Python values.

    All the tensors that it reads share one limit on repeated values, so that many tiny messages
    cannot fill memory.
    """

    def __init__(self) -> None:
        self._filled = 0

    def read(self, attr: pb.AttrValue) -> Any:
        field = attr.WhichOneof("value")
        if field is None:
            return None
        if field != "list":
            return self._value(field, getattr(attr, field))
        filled = filled_fields(attr.list)
        if len(filled) > 1:
            raise InvalidArgumentError(f"a list attr holds one kind of value, not {filled}")
        if not filled:
            return []
        values = getattr(attr.list, filled[0])[:]
        return values if filled[0] in _PLAIN_FIELDS else [self._value(filled[0], v) for v in values]

    def _value(self, field: str, value: Any) -> object:
        if field == "tensor":
            return self._tensor(value)
        if field == "func":
            attrs = {name: self.read(value.attr[name]) for name in sorted(value.attr)}
            return FunctionRef(value.name, attrs)
        return _READERS[field](value) if field in _READERS else value

    def _tensor(self, tensor: pb.TensorProto) -> object:
        from tfmsg.tensors import read_tensor

        array = read_tensor(tensor)
        # Count only the bytes that come from repeating a TensorProto's last value to fill its
        # shape. Without any repeats, decoded varints can take eight times the message's size.
        self._filled += max(0, array.nbytes - 8 * tensor.ByteSize())
        if self._filled > limits.MAX_TENSOR_FILL_BYTES:
            raise ResourceExhaustedError(
                f"repeating values to fill the tensors' shapes would take over {self._filled:,} "
                "bytes; raise tfmsg.limits.MAX_TENSOR_FILL_BYTES"
            )
        return array


_READERS: dict[str, Callable[[Any], object]] = {
    "type": known_type,
    "shape": read_shape,
    "placeholder": AttrPlaceholder,
}


def write_attr(value: object, out: pb.AttrValue, declared_type: str | None = None) -> None:
    """Write a Python value into the empty `out`. An AttrValue is copied without a type check."""
    if type(value) in _PLAIN_TYPES and isinstance(declared_type, str) and declared_type in SCALARS:
        _write_single(declared_type, value, out)
    elif isinstance(value, AttrPlaceholder):
        out.placeholder = as_text("a placeholder's name", value.name)
    elif is_message(pb.AttrValue, value):
        out.CopyFrom(unwrap(pb.AttrValue, value))
    elif is_message(pb.AttrValue.ListValue, value):
        out.list.SetInParent()
        out.list.CopyFrom(unwrap(pb.AttrValue.ListValue, value))
    elif declared_type is not None:
        kind, is_list = split_type(declared_type)
        if is_list:
            _write_list(kind, elements(value, declared_type), out.list)
        else:
            _write_single(kind, value, out)
    elif isinstance(value, _LISTS) and not isinstance(value, FunctionRef):
        checked_length(value)
        _write_list(common_kind(value), value, out.list)
    elif value is not None:
        _write_single(kind_of(value), value, out)


def _write_single(kind: str, value: object, out: pb.AttrValue) -> None:
    if kind in SCALARS:
        setattr(out, FIELDS[kind], SCALARS[kind](value))
    else:
        message = getattr(out, kind)
        message.SetInParent()
        _MESSAGES[kind](value, message)


def _write_list(kind: str, values: Iterable[object], out: pb.AttrValue.ListValue) -> None:
    out.SetInParent()
    field = getattr(out, FIELDS[kind])
    for position, value in enumerate(values):
        try:
            if kind in SCALARS:
                field.append(SCALARS[kind](value))
            else:
                _MESSAGES[kind](value, field.add())
        except Error as error:
            raise within(f"element {position}", error) from None


def _shape(value: Any, out: pb.TensorShapeProto) -> None:
    if is_message(pb.TensorShapeProto, value):
        out.CopyFrom(unwrap(pb.TensorShapeProto, value))
    else:
        write_shape(TensorShape(value), out)


def _tensor(value: Any, out: pb.TensorProto) -> None:
    if is_message(pb.TensorProto, value):
        out.CopyFrom(unwrap(pb.TensorProto, value))
    else:
        from tfmsg.tensors import write_tensor

        write_tensor(value, out)


def _func(value: object, out: pb.NameAttrList) -> None:
    if isinstance(value, StringLike):
        out.name = as_text("a function's name", value)
    elif isinstance(value, FunctionRef):
        out.name = as_text("a function's name", value.name)
        for name, attr in attrs_of(value).items():
            try:
                write_attr(attr, out.attr[as_text("an attr's name", name)])
            except Error as error:
                raise within(f"attr {brief(name)} of function {out.name!r}", error) from None
    elif is_message(pb.FunctionDef, value):
        out.name = unwrap(pb.FunctionDef, value).signature.name
    elif is_message(pb.NameAttrList, value):
        out.CopyFrom(unwrap(pb.NameAttrList, value))
    else:
        raise mismatch("a function's name, a FunctionRef or a FunctionDef", value)


_MESSAGES: dict[str, Callable[[Any, Any], None]] = {
    "shape": _shape,
    "tensor": _tensor,
    "func": _func,
}
