"""Check Python values for each kind of attr, and infer the kind where none is declared."""

import numbers
import struct
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

from tfmsg import limits
from tfmsg._read_only import ReadOnlyDict
from tfmsg._wording import brief
from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError, WrongTypeError
from tfmsg.messages import is_message
from tfmsg.ops._names import Bytes, as_text
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorShape, as_data_type, listed
from tfmsg.wire import BytePointerBase, pointer_as_bytes


class FunctionRef(NamedTuple):
    """The value of a `func` attr.

    Attributes:
        name: The function's name.
        attrs: The attrs to instantiate it with, as Python values.
    """

    name: str
    # The default is read-only, because every instance shares it.
    attrs: Mapping[str, Any] = ReadOnlyDict()


class AttrPlaceholder(NamedTuple):
    """In a function's body, an attr that takes its value from an attr of the function.

    Attributes:
        name: The name of the function's attr.
    """

    name: str


def attrs_of(function: FunctionRef) -> Mapping[str, Any]:
    """Return the function's attrs, after checking that they do not nest too deeply to parse."""
    level = [function]
    # Divide by 3, because each function nested in an attr takes three nested messages: an
    # AttrValue, a NameAttrList and a map entry.
    for _ in range(limits.MAX_NESTING // 3):
        for ref in level:
            if not isinstance(ref.attrs, Mapping):
                raise mismatch("a dict of the function's attrs", ref.attrs)
        values = [value for ref in level for value in ref.attrs.values()]
        values += [each for value in values if isinstance(value, list | tuple) for each in value]
        level = list({id(v): v for v in values if isinstance(v, FunctionRef)}.values())
        if not level:
            return function.attrs
    raise ResourceExhaustedError(f"the attrs of function {brief(function.name)} nest too deeply")


def elements(value: Any, declared_type: str) -> Iterable[object]:
    """Return the elements of a value given for a list attr, or raise if it is no ordered list."""
    if not isinstance(value, str | Bytes | Mapping | Set | FunctionRef):
        try:
            return listed(value)
        except TypeError:
            pass
    raise mismatch(f"a list for the type {declared_type}", value)


def mismatch(expected: str, value: object) -> WrongTypeError:
    return WrongTypeError(f"expected {expected}, got {type(value).__name__} {brief(value)}")


def _string(value: object) -> bytes:
    if isinstance(value, Bytes):
        return bytes(pointer_as_bytes(value))
    if isinstance(value, str):
        return as_text("a string", value).encode()
    raise mismatch("a str or bytes", value)


def _int(value: object) -> int:
    if not isinstance(value, int | numbers.Integral) or isinstance(value, bool | DataType):
        raise mismatch("an int", value)
    if not -(2**63) <= int(value) < 2**63:
        raise InvalidArgumentError("an int attr must fit in 64 bits")
    return int(value)


def _float(value: object) -> float:
    if not isinstance(value, float | numbers.Real) or isinstance(value, bool | DataType):
        raise mismatch("a float", value)
    try:
        # Packing raises if the number overflows float32, where protobuf would store infinity.
        struct.pack("<f", float(value))
    except OverflowError:
        raise InvalidArgumentError("the number is too large for a float attr's 32 bits") from None
    return float(value)


def _bool(value: object) -> bool:
    if not _is_bool(value):
        raise mismatch("a bool", value)
    return bool(value)


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool) or (_inherits(value, "generic") and value.dtype.kind == "b")


def _inherits(value: object, *names: str) -> bool:
    """Do isinstance() by class name, so that NumPy and TensorFlow need not be imported."""
    return any(cls.__name__ in names for cls in type(value).__mro__)


SCALARS: dict[str, Callable[[Any], object]] = {
    "string": _string,
    "int": _int,
    "float": _float,
    "bool": _bool,
    "type": as_data_type,
}
"""For each kind that is not a message, the function that checks a value and converts it."""

_PLAIN_KINDS: dict[type, str] = {
    DataType: "type",
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    bytes: "string",
    bytearray: "string",
    BytePointerBase: "string",
    TensorShape: "shape",
    FunctionRef: "func",
}
_MESSAGE_KINDS = {
    pb.TensorShapeProto: "shape",
    pb.TensorProto: "tensor",
    pb.NameAttrList: "func",
    pb.FunctionDef: "func",
}


def kind_of(value: object) -> str:
    """Infer the kind of attr, such as "int" or "shape", from a Python value's type."""
    for cls, kind in _PLAIN_KINDS.items():
        if isinstance(value, cls):
            return kind
    if _is_bool(value):
        return "bool"
    if isinstance(value, numbers.Real):
        return "int" if isinstance(value, numbers.Integral) else "float"
    if isinstance(value, type) or _inherits(value, "dtype", "DType"):
        return "type"
    if _inherits(value, "TensorShape"):
        return "shape"
    if hasattr(value, "__array__"):
        return "tensor"
    for message, kind in _MESSAGE_KINDS.items():
        if is_message(message, value):
            return kind
    raise mismatch("a string, number, bool, dtype, shape, array or FunctionRef", value)


def common_kind(values: Iterable[object]) -> str:
    """Infer the kind of a list attr from its elements. Ints among floats count as floats."""
    if any(type(value) in (list, tuple) for value in values):
        raise WrongTypeError("a nested list needs a type: to_attr_value(value, 'list(shape)')")
    kinds = set(map(kind_of, values))
    if kinds == {"int", "float"}:
        return "float"
    if len(kinds) > 1:
        raise WrongTypeError(f"a list attr holds one kind of value, not {sorted(kinds)}")
    return kinds.pop() if kinds else "int"
