"""Converts Python values and arrays to arrays of one of TensorFlow's data types.

A float may be rounded to a narrower float. Every other conversion must keep the value.
For speed, `np.count_nonzero` replaces `any`, which takes several times as long on a small array.
"""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmsg import limits
from tfmsg._wording import brief
from tfmsg.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    UnimplementedError,
    WrongTypeError,
)
from tfmsg.schema import DataType
from tfmsg.tensors._shape import checked_length
from tfmsg.tensors._types import as_data_type, type_of_dtype
from tfmsg.wire import BytePointerBase, pointer_as_bytes

Array = NDArray[Any]

FEW = 32
"""Up to this many numbers, a Python list is quicker to work on than a NumPy array."""

_EXACT_IN_DOUBLE = 2**53
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_NUMBERS = (float, int, bool)
_SEQUENCES = (list, tuple, bytes, str)


def plain_dtype(dtype: DataType) -> np.dtype[Any]:
    """Return the NumPy dtype of a data type. For a quantized type, return its plain integer."""
    return dtype.numpy_dtype[0] if dtype.is_quantized else dtype.numpy_dtype


def coerce(value: object, dtype: DataType | None) -> tuple[Array, DataType]:
    """Convert a value to an array, and return the array and its data type.

    With `dtype` None, the type is inferred as TensorFlow does. The array's NumPy type is
    `plain_dtype`. The elements of a string array are checked later, when they are written.
    """
    if dtype is not None and not dtype.is_numpy_compatible:
        raise UnimplementedError(f"a tensor of type {dtype.name} cannot be made from values")
    if _is_array(value):
        array = np.asarray(value)
        if array.dtype == object and array.size and dtype and not dtype.is_string:
            _check_size(array.size, dtype)
            array = _from_python(array.tolist(), dtype)
    else:
        array = _from_python(value, dtype)
    # type_of_dtype is cached. as_data_type is called only to raise for an unsupported dtype.
    source = type_of_dtype(array.dtype) or as_data_type(array.dtype)
    dtype = dtype or source
    _check_size(array.size, dtype)
    if source.is_string != dtype.is_string:
        if array.size:
            raise WrongTypeError(f"cannot store {source.python_name} values as {dtype.python_name}")
        return np.empty(array.shape, plain_dtype(dtype)), dtype
    if source.is_string:
        return array.astype(object, copy=False), dtype
    if source.is_bool:  # Store true as 1: a uint8 mask that is viewed as bool may hold 255.
        array = np.asarray(array.view(np.uint8) != 0)
    if not array.dtype.isnative:
        array = array.byteswap().view(array.dtype.newbyteorder())
    if source.is_quantized:
        array = array.view(plain_dtype(source))
    return cast(array, dtype), dtype


def _with_bytes_for_pointers(value: Any, depth: int) -> Any:
    """Replace each BytePointer in nested lists by its bytes, or NumPy would read it as numbers."""
    if not depth or not _is_sequence(value):
        return pointer_as_bytes(value)
    # For speed, return a list of plain strings as it is, without a recursive call for each.
    if depth == 1 and set(map(type, value)) <= {bytes, str}:
        return value
    return [_with_bytes_for_pointers(item, depth - 1) for item in value]


def _check_size(count: int, dtype: DataType | None) -> None:
    if count * max(dtype.size if dtype else 0, 1) > limits.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(
            f"{count:,} values exceed the {limits.MAX_MESSAGE_BYTES:,} bytes that a message "
            "holds; split the array"
        )


def _is_array(value: Any) -> bool:
    """Return whether NumPy can read the value directly, as an array or a buffer."""
    if type(value) in _NUMBERS or isinstance(value, _SEQUENCES):  # The usual cases, for speed.
        return False
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return True
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def _is_sequence(value: object) -> bool:
    is_leaf = type(value) in _NUMBERS or isinstance(value, bytes | str)
    return not is_leaf and isinstance(value, Sequence)


def _first_leaf(value: Any, dtype: DataType | None) -> tuple[object, bool, int]:
    """Inspect the first scalar in nested lists.

    Returns that scalar, whether it is the only item of a tuple (the form of a quantized value), and
    the number of lists that enclose it.

    Raises for lists that are too large or too deep, before NumPy runs out of memory on them.
    """
    leaf = value
    in_record = False
    count = 1
    for depth in range(limits.MAX_NESTING):
        if not _is_sequence(leaf) or not leaf:
            _check_size(count, dtype)
            return leaf, in_record, depth
        count *= checked_length(leaf)
        in_record = isinstance(leaf, tuple) and len(leaf) == 1
        leaf = leaf[0]
    raise ResourceExhaustedError("the lists nest too deeply for a tensor; does one hold itself?")


def _usual_type(array: Array) -> DataType | None:
    """Return float32 or int32 if a small array of Python numbers surely fits it, or else None.

    This is a shortcut for speed: on a few values, the checks in `cast` take far longer.
    """
    values = array.ravel().tolist() if array.size <= FEW else None
    if values and array.dtype == _FLOAT64:
        fits = all(1e-37 < abs(value) < _EXACT_IN_DOUBLE or not value for value in values)
        return DataType.DT_FLOAT if fits else None
    if values and array.dtype == _INT64 and min(values) >= -(2**31) and max(values) < 2**31:
        return DataType.DT_INT32
    return None


def _from_python(value: Any, dtype: DataType | None) -> Array:
    """Return an array of a Python number or string, or of nested lists of them.

    Without a `dtype`, numbers get TensorFlow's default types. With one, the caller still casts.
    """
    leaf, in_record, depth = _first_leaf(value, dtype)
    # Strings go into an object array, because NumPy's own string types drop trailing NULs.
    is_text = isinstance(leaf, bytes | str | BytePointerBase) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSUT"
    )
    try:
        array = (
            np.array(_with_bytes_for_pointers(value, depth), object) if is_text else np.array(value)
        )
    except ValueError:
        raise InvalidArgumentError(
            f"the lists in {brief(value)} differ in length or depth; pad them to one shape"
        ) from None
    if is_text:
        return array
    if (usual := _usual_type(array)) and dtype in (None, usual):
        return array.astype(usual.numpy_dtype)
    # A quantized array's `tolist()` wraps each value in a 1-tuple, so drop that extra last axis.
    if in_record and dtype and dtype.is_quantized:
        array = array[..., 0]
    if array.dtype.kind in "OSU" or (
        array.dtype == np.float64 and np.count_nonzero(abs(array) >= _EXACT_IN_DOUBLE)
    ):
        array = _from_wide_numbers(np.array(value, object), dtype)
    return array if dtype else _narrowed(array)


def _from_wide_numbers(leaves: Array, dtype: DataType | None) -> Array:
    """Convert an object array of numbers to a 64-bit type, or raise if a value would change.

    This is for lists that NumPy finds no number type for, or in which it may round an integer.
    """
    for leaf in leaves.flat:
        if not isinstance(leaf, numbers.Real):
            raise WrongTypeError(
                f"a tensor holds only numbers or only strings, but found {brief(leaf)}"
            )
    integers = [int(leaf) for leaf in leaves.flat if isinstance(leaf, numbers.Integral)]
    if dtype is None:
        wide = "uint64" if len(integers) == leaves.size else "float64"
    elif dtype.is_integer:
        wide = "uint64" if dtype.is_unsigned else "int64"
    else:
        wide = "float64"
    # A float may be rounded to another float, but no other conversion may change a value.
    must_be_exact = integers if wide == "float64" else leaves.ravel().tolist()
    for leaf in must_be_exact:
        if not _fits(leaf, wide):
            raise _lossy(leaf, dtype.python_name if dtype else wide)
    try:
        return leaves.astype(wide)
    except OverflowError:  # For example, a Fraction that is too large for a float.
        raise _lossy(max(leaves.flat, key=abs), wide) from None


def _fits(number: Any, wide: str) -> bool:
    """Return whether the 64-bit NumPy type named `wide` holds the number exactly."""
    if wide == "float64":
        return bool(abs(number) <= sys.float_info.max and float(number) == number)
    lowest = 0 if wide == "uint64" else -(2**63)
    return bool(lowest <= number < lowest + 2**64 and int(number) == number)


def _narrowed(array: Array) -> Array:
    """Apply TensorFlow's defaults for Python numbers: float32, and int32 if all values fit."""
    if array.dtype == np.float64:
        return cast(array, DataType.DT_FLOAT)
    if array.dtype == np.int64:
        narrow = array.astype(np.int32)
        if not np.count_nonzero(narrow != array):
            return narrow
    return array


def cast(array: Array, dtype: DataType) -> Array:
    """Convert an array of plain numbers, or raise for the first value that would be lost."""
    target = plain_dtype(dtype)
    if array.dtype == target:
        return array
    source = _widened(array)
    with np.errstate(all="ignore"):
        result = (source if dtype.is_complex else source.real).astype(target)
        # A shortcut for speed: float to float32 is the usual case, and fails only by overflow.
        if (
            source.dtype.kind == "f"
            and target == np.float32
            and not np.count_nonzero(np.isinf(result))
        ):
            return result
        lost = _lost(source, _widened(result), dtype)
    if np.count_nonzero(lost):
        raise _lossy(source[lost][0].item(), dtype.python_name)
    return result


def _widened(array: Array) -> Array:
    """Convert an array of an ml_dtypes type to float32 or int8, which NumPy can cast freely."""
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if "float" in array.dtype.name else np.int8)


def _lost(source: Array, result: Array, dtype: DataType) -> Array:
    """Return a mask of the elements that the cast to `dtype` changed, other than by rounding."""
    if source.dtype.kind == "c":
        imaginary = _lost(source.imag, result.imag, dtype) if dtype.is_complex else source.imag != 0
        return np.asarray(imaginary | _lost(source.real, result.real, dtype))
    result = result.real
    if source.dtype.kind == result.dtype.kind == "f":
        lost = (np.isfinite(source) != np.isfinite(result)) | (np.isnan(source) != np.isnan(result))
        # This type has no infinity, so a value that overflows becomes 6, its largest number.
        if dtype is DataType.DT_FLOAT4_E2M1FN:
            lost |= abs(source) >= 7
        return np.asarray(lost)
    # Both tests are needed. `!=` may compare 64-bit integers as doubles, and casting back alone
    # would miss a value that wrapped around.
    return np.asarray((result != source) | (result.astype(source.dtype) != source))


def _lossy(value: object, name: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{name} cannot hold the value {brief(value)}; "
        "choose another dtype, or convert with `astype` to accept the loss"
    )
