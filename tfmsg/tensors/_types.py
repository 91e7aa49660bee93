"""Converts names, numbers, and Python, NumPy and TensorFlow types to a DataType."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

from tfmsg._wording import brief, suggestion
from tfmsg.errors import InvalidArgumentError, WrongTypeError
from tfmsg.schema import REF_OFFSET, DataType
from tfmsg.wire import BytePointerBase, pointer_as_text

if TYPE_CHECKING:
    import numpy as np


class TensorFlowDType(Protocol):
    """A `tf.DType`."""

    @property
    def as_datatype_enum(self) -> int: ...


DataTypeLike: TypeAlias = (
    "SupportsIndex | str | BytePointerBase | type | np.dtype[Any] | TensorFlowDType"
)
"""A DataType, or anything else that `as_data_type` takes."""

_PYTHON_TYPES = {
    bool: DataType.DT_BOOL,
    int: DataType.DT_INT64,
    float: DataType.DT_FLOAT,
    complex: DataType.DT_COMPLEX128,
    bytes: DataType.DT_STRING,
    str: DataType.DT_STRING,
    object: DataType.DT_STRING,
}
_CTYPES_NUMBERS = frozenset("?bBhHiIlLqQfdg")


@functools.cache
def types_by_name() -> dict[str, DataType]:
    """Return every data type under each of its names: "float32", "float" and "DT_FLOAT"."""
    return {name: t for t in DataType for name in (t.python_name, t.cpp_name, t.name)}


def type_of_class(value: Any) -> DataType | None:
    """Return the data type for a Python, NumPy or ctypes class or a NumPy dtype, or None."""
    if isinstance(value, type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    import numpy as np

    if isinstance(value, type):
        # Accept only known scalar classes: NumPy would read any other class as `object`, and C's
        # `char` as a string.
        is_scalar = value in np.sctypeDict.values()
        if not is_scalar and getattr(value, "_type_", None) not in _CTYPES_NUMBERS:
            return None
        value = np.dtype(value)
    return type_of_dtype(value) if isinstance(value, np.dtype) else None


@functools.lru_cache(maxsize=256)  # Cached, because NumPy is slow to compute a dtype's name.
def type_of_dtype(value: Any) -> DataType | None:
    """Return the data type for a NumPy dtype, or None if TensorFlow has none."""
    if value.kind in "OSUT":
        return DataType.DT_STRING
    found = types_by_name().get(value.names[0] if value.names else value.name)
    if found and found.is_numpy_compatible and not found.is_ref:
        return found if not value.names or value.newbyteorder("=") == found.numpy_dtype else None
    return None


def as_data_type(value: DataTypeLike) -> DataType:
    """Return the DataType that a value stands for.

    Args:
        value: A DataType, its number, any of its names ("float32", "float", "DT_FLOAT"), a Python,
            NumPy or ctypes type, or a `tf.DType`.

    Raises:
        InvalidArgumentError: TensorFlow has no such type.

    >>> as_data_type("float32"), as_data_type(9)
    (<DataType.DT_FLOAT: 1>, <DataType.DT_INT64: 9>)
    """
    if isinstance(value, DataType):
        return value
    value = pointer_as_text(value)
    if isinstance(value, str):
        if value not in (names := types_by_name()):
            raise InvalidArgumentError(f"{value!r} is not a data type.{suggestion(value, names)}")
        return names[value]
    number: Any = getattr(value, "as_datatype_enum", value)
    if hasattr(type(number), "__index__") and not isinstance(number, bool):
        try:
            return DataType(operator.index(number))
        except (TypeError, ValueError):
            raise InvalidArgumentError(
                f"{brief(number)} is not the number of a data type"
            ) from None
    found = type_of_class(value)
    if found is None:
        raise WrongTypeError(
            f"TensorFlow has no data type for {brief(value)}; use one such as DT_FLOAT or 'int32'"
        )
    return found


def DataTypeString(dtype: DataTypeLike) -> str:
    """Return the name that C++ gives a data type in its messages and in op definitions.

    Args:
        dtype: A data type. As in C++, it may be a number that names none.

    >>> DataTypeString(DataType.DT_FLOAT_REF), DataTypeString(77)
    ('float_ref', 'unknown dtype enum (77)')
    """
    if not isinstance(dtype, int) or dtype in DataType.__members__.values():
        return as_data_type(dtype).cpp_name
    if dtype > REF_OFFSET:
        return f"unknown dtype enum ({dtype - REF_OFFSET})_ref"
    return f"unknown dtype enum ({dtype})"
