"""TensorProto to NumPy and back. Importing this module imports NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfmsg import limits
from tfmsg.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tfmsg.messages import is_message, unwrap
from tfmsg.schema import DataType, pb
from tfmsg.tensors._coerce import Array, coerce
from tfmsg.tensors._encodings import read_values, write_numbers
from tfmsg.tensors._shape import ShapeLike, TensorShape, read_shape
from tfmsg.tensors._strings import write_strings
from tfmsg.tensors._types import DataTypeLike, as_data_type


def read_tensor(tensor: pb.TensorProto, *, writable: bool = True) -> Array:
    """Return the tensor's elements as an array. Unless `writable`, it may be a read-only view."""
    if not tensor.dtype:
        raise InvalidArgumentError("the tensor has no dtype")
    dtype = as_data_type(tensor.dtype).base_dtype
    if not dtype.is_numpy_compatible:
        raise UnimplementedError(
            f"a {dtype.python_name} tensor refers to objects of TensorFlow's runtime and has no "
            "array form; read its resource_handle_val or variant_val field instead"
        )
    dims = full_dims(read_shape(tensor.tensor_shape))
    count = math.prod(dims)
    values = read_values(tensor, dtype, dims)
    _check_count(len(values), dims)
    if count and not len(values):
        values = np.array([b""], object) if dtype.is_string else np.zeros(1, values.dtype)
    if len(values) < count and (writable or len(values) > 1):
        values = _padded(values, dims)
    elif writable and not values.flags.writeable:
        values = values.copy()
    values = values.view(dtype.numpy_dtype) if dtype.is_quantized else values
    try:
        array = values.reshape(dims) if len(values) == count else np.broadcast_to(values, dims)
    except ValueError as error:
        raise ResourceExhaustedError(f"NumPy has no array of shape {dims}: {error}") from None
    if not writable:
        array.flags.writeable = False
    return array


def write_tensor(
    value: object, out: pb.TensorProto, dtype: DataTypeLike | None = None, shape: ShapeLike = None
) -> None:
    """Fill the empty message `out`, choosing the encoding that `tf.make_tensor_proto` does."""
    wanted = None if dtype is None else as_data_type(dtype).base_dtype
    if is_message(pb.TensorProto, value):
        tensor = unwrap(pb.TensorProto, value)
        if wanted in (None, tensor.dtype) and shape is None:
            out.CopyFrom(tensor)
            return
        value = read_tensor(tensor, writable=False)
    values: Any
    if wanted in (None, DataType.DT_STRING) and _is_list_of_strings(value):
        # For speed, the strings stay in their list: making an array would take about 50% longer.
        values, found = value, DataType.DT_STRING
        dims: tuple[int, ...] = (len(values),)
    else:
        values, found = coerce(value, wanted)
        dims = values.shape
    count = math.prod(dims)
    if shape is not None:
        dims = full_dims(TensorShape(shape))
        _check_count(count, dims)
    if found.is_string:
        write_strings(values if isinstance(values, list) else values.ravel(), out)
    else:
        write_numbers(values, found, out, is_complete=count == math.prod(dims))
    out.dtype = found
    shape_out = out.tensor_shape
    shape_out.SetInParent()
    for size in dims:
        shape_out.dim.add(size=size)


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], bytes | str)


def full_dims(shape: TensorShape) -> tuple[int, ...]:
    """Return a shape's dimensions, or raise if any is unknown or no tensor can be so large."""
    dims: Any = shape.dims
    if dims is None or None in dims:
        raise InvalidArgumentError(f"a tensor needs a fully known shape, but has {shape}")
    # These are TensorFlow's limits. Checking the rank first keeps the product quick to compute.
    if len(dims) > 254 or math.prod(dims) >= 2**63:
        raise ResourceExhaustedError(
            f"a shape of rank {len(shape)} that starts {shape[:8]} is too large for any tensor"
        )
    return tuple(dims)


def _check_count(count: int, dims: tuple[int, ...]) -> None:
    if count > math.prod(dims):
        raise InvalidArgumentError(
            f"the tensor has {count} values, but its shape {dims} holds {math.prod(dims)}"
        )


def _padded(values: Array, dims: tuple[int, ...]) -> Array:
    """Return the values with the last one repeated until they fill the shape `dims`."""
    count = math.prod(dims)
    element_bytes = values.itemsize + (len(values[-1]) if values.dtype == object else 0)
    added = (count - len(values)) * element_bytes
    if added > limits.MAX_TENSOR_FILL_BYTES:
        view = "pass writable=False for a view, or " if len(values) == 1 else ""
        raise ResourceExhaustedError(
            f"repeating a value to fill the shape {dims} would take {added:,} bytes; "
            f"{view}raise tfmsg.limits.MAX_TENSOR_FILL_BYTES"
        )
    array = np.empty(count, values.dtype)
    array[: len(values)] = values
    array[len(values) :] = values[-1:]
    return array
