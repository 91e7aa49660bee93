"""Where a TensorProto keeps its elements: in `tensor_content`, or in the list for their type."""

import math
from typing import Any

import numpy as np

from tfmsg.errors import DecodeError, InvalidArgumentError, NotFoundError
from tfmsg.schema import DataType, pb
from tfmsg.tensors._absent import marks_absence
from tfmsg.tensors._coerce import FEW, Array, plain_dtype
from tfmsg.wire import (
    DELIMITED,
    PURE_PYTHON_PROTOBUF,
    delimited,
    encode_tag,
    encode_varint,
    fields,
    read_varint,
)

_LISTS = {
    DataType.DT_FLOAT: "float_val",
    DataType.DT_DOUBLE: "double_val",
    DataType.DT_COMPLEX64: "scomplex_val",
    DataType.DT_COMPLEX128: "dcomplex_val",
    DataType.DT_HALF: "half_val",
    DataType.DT_BFLOAT16: "half_val",
    DataType.DT_INT64: "int64_val",
    DataType.DT_UINT32: "uint32_val",
    DataType.DT_UINT64: "uint64_val",
    DataType.DT_BOOL: "bool_val",
    DataType.DT_STRING: "string_val",
}
# These fields are read and written as raw bytes, because Python's floats would alter a NaN's bits.
_RAW_LISTS = {"float_val", "double_val", "scomplex_val", "dcomplex_val", "float8_val"}
_NARROW_RANGES = {
    DataType.DT_INT4: (-8, 7),
    DataType.DT_UINT4: (0, 15),
    DataType.DT_INT2: (-2, 1),
    DataType.DT_UINT2: (0, 3),
}
# TensorFlow reads these types from `tensor_content` too, but writes them to a list such as int_val.
_WRITTEN_AS_LIST = {
    DataType.DT_BOOL,
    DataType.DT_UINT16,
    DataType.DT_COMPLEX64,
    DataType.DT_COMPLEX128,
    *_NARROW_RANGES,
}
# `tf.make_ndarray` and `tf.make_tensor_proto` keep these types only in `tensor_content`.
_NO_LIST = {
    DataType.DT_FLOAT8_E4M3FNUZ,
    DataType.DT_FLOAT8_E4M3B11FNUZ,
    DataType.DT_FLOAT8_E5M2FNUZ,
}
_FIELD_NUMBERS = {field.name: field.number for field in pb.TensorProto.DESCRIPTOR.fields}
_TAGS = {name: encode_tag(number) for name, number in _FIELD_NUMBERS.items()}
# From this many bytes on, a TensorProto field is faster to serialize in a NumPy array than in
# `bytes`.
_LARGE = 2**16
# Bytes reserved before an array's data for a field's tag and length. 16 keeps the data aligned.
_HEADER_ROOM = 16


def _list_name(dtype: DataType) -> str:
    """Return the TensorProto field that lists values of this type, such as "float_val"."""
    return _LISTS.get(dtype) or ("float8_val" if dtype.is_floating else "int_val")


def read_values(tensor: pb.TensorProto, dtype: DataType, dims: tuple[int, ...]) -> Array:
    """Return the stored elements as a flat array, which may be shorter than the shape needs."""
    # Read the field only once, because protobuf copies the bytes on each read.
    content = tensor.tensor_content
    if marks_absence(content) and len(content) != math.prod(dims) * dtype.size:
        raise NotFoundError("this constant's weights are absent: the model came without its shards")
    if dtype.is_string:
        strings = _split_strings(content, math.prod(dims)) if content else tensor.string_val[:]
        return np.fromiter(strings, object, len(strings))
    if content:
        if len(content) != (needed := math.prod(dims) * dtype.size):
            raise InvalidArgumentError(
                f"tensor_content has {len(content):,} bytes, but a {dtype.python_name} tensor "
                f"of shape {dims} takes {needed:,}"
            )
        return np.frombuffer(content, plain_dtype(dtype))
    name = _list_name(dtype)
    if name in _RAW_LISTS:
        return _read_raw(tensor, name, dtype)
    return _read_integers(tensor, name, dtype)


def _read_raw(tensor: pb.TensorProto, name: str, dtype: DataType) -> Array:
    """Return the values of a floating-point list field, with every bit as it is on the wire."""
    # For speed, a short list is read as Python floats, unless it holds a NaN, whose bits could
    # change.
    if name in ("float_val", "double_val") and len(stored := getattr(tensor, name)) <= FEW:
        values = stored[:]
        if not any(map(math.isnan, values)):
            return np.array(values, dtype.numpy_dtype)
    data, wanted = tensor.SerializeToString(), (_FIELD_NUMBERS[name], DELIMITED)
    start, end = next((field[3:] for field in fields(data) if field[:2] == wanted), (0, 0))
    if (end - start) % dtype.size:
        raise InvalidArgumentError(f"{name} must hold pairs, but has an odd number of values")
    return np.frombuffer(data[start:end], plain_dtype(dtype))


def _read_integers(tensor: pb.TensorProto, name: str, dtype: DataType) -> Array:
    """Return the values of an integer or bool list field, or raise if one is out of range."""
    stored = getattr(tensor, name)
    if len(stored) <= FEW:
        stored = stored[:]  # NumPy reads a short Python list faster than protobuf's container.
    # The proto field's type is as wide as `dtype`, so no value can be out of range.
    if dtype.size >= 4 or dtype.is_bool:
        return np.array(stored, plain_dtype(dtype))
    values = np.array(stored, np.int32)
    target = np.dtype(np.uint16) if name == "half_val" else plain_dtype(dtype)
    low, high = _NARROW_RANGES.get(dtype) or (np.iinfo(target).min, np.iinfo(target).max)
    if len(outside := values[(values < low) | (values > high)]):
        raise InvalidArgumentError(
            f"{name} holds {outside[0]}, but for {dtype.python_name} its values run from "
            f"{low} to {high}"
        )
    return values.astype(target).view(plain_dtype(dtype))


def _split_strings(content: bytes, count: int) -> list[bytes]:
    """Return the strings in `tensor_content`, where C++ writes every length and then each one."""
    problem = InvalidArgumentError(
        f"the {len(content):,} bytes of tensor_content are not {count:,} strings with their lengths"
    )
    sizes, position = [], 0
    try:
        for _ in range(count):
            size, position = read_varint(content, position)
            sizes.append(size)
    except DecodeError:
        raise problem from None
    if position + sum(sizes) != len(content):
        raise problem
    strings = []
    for size in sizes:
        strings.append(content[position : position + size])
        position += size
    return strings


def write_numbers(array: Array, dtype: DataType, out: pb.TensorProto, *, is_complete: bool) -> None:
    """Store an array's elements in the TensorProto field that TensorFlow would choose.

    `is_complete` says that they fill the shape. If not, they must go in a list such as `float_val`,
    where the last value repeats.
    """
    name = _list_name(dtype)
    if is_complete and dtype not in _WRITTEN_AS_LIST and (array.size > 1 or dtype in _NO_LIST):
        _write_raw(array, "tensor_content", out)
    elif name in _RAW_LISTS or dtype.is_bool:
        _write_raw(array, name, out)
        if PURE_PYTHON_PROTOBUF and is_complete and _lost_a_nan(array, dtype, out):
            del getattr(out, name)[:]
            _write_raw(array, "tensor_content", out)
    else:
        integers = array.view(np.uint16) if name == "half_val" else array
        getattr(out, name).extend(integers.ravel().tolist())


def _lost_a_nan(array: Array, dtype: DataType, out: pb.TensorProto) -> bool:
    """Return whether a NaN lost its sign or payload, as in protobuf's pure-Python runtime."""
    if dtype.size == 1 or not np.isnan(array).any():
        return False
    return _read_raw(out, _list_name(dtype), dtype).tobytes() != array.tobytes()


def _write_raw(array: Array, name: str, out: pb.TensorProto) -> None:
    """Set the field `name` to the array's bytes, by parsing them as that field's wire form."""
    if not array.size:
        return
    if array.nbytes < _LARGE:
        out.MergeFromString(delimited(_TAGS[name], array.tobytes()))
        return
    # Build the serialized field in a NumPy array instead of `bytes`: NumPy allocates huge pages,
    # which are far quicker to fill.
    header = _TAGS[name] + encode_varint(array.nbytes)
    frame = np.empty(_HEADER_ROOM + array.nbytes, np.uint8)
    frame[_HEADER_ROOM:].view(array.dtype).reshape(array.shape)[...] = array
    wire: Any = frame.data[_HEADER_ROOM - len(header) :]
    wire[: len(header)] = header
    out.MergeFromString(wire)
