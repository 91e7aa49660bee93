"""Validate the shapes and tensors that are stored in attrs, specs and other records."""

from __future__ import annotations

import math

from tfmsg._wording import count
from tfmsg.errors import Error
from tfmsg.ops import is_value_type, type_name
from tfmsg.schema import DataType, pb

_MOST_DIMENSIONS = 254


def shape_fault(shape: pb.TensorShapeProto) -> str | None:
    """Return what is wrong with a shape, in which sizes may be unknown, or None."""
    sizes = [dim.size for dim in shape.dim[:]]
    if sizes and shape.unknown_rank:
        return "a shape of unknown rank has dimensions"
    if min(sizes, default=0) < -1:
        return f"a shape has a dimension of {min(sizes)}"
    return f"a shape has {len(sizes):,} dimensions" if len(sizes) > _MOST_DIMENSIONS else None


def tensor_fault(tensor: pb.TensorProto) -> str | None:
    """Return why the C++ runtime cannot read a tensor, or None."""
    if not tensor.dtype:
        return "a tensor has no type"
    if fault := shape_fault(tensor.tensor_shape):
        return fault
    sizes = [dim.size for dim in tensor.tensor_shape.dim[:]]
    if tensor.tensor_shape.unknown_rank or -1 in sizes:
        return "a tensor's shape is not fully known"
    held = len(tensor.tensor_content)
    if held and tensor.dtype == DataType.DT_STRING:
        return _packed_strings_fault(tensor, tuple(sizes))
    item_size = DataType(tensor.dtype).size if is_value_type(tensor.dtype) else 0
    if held and item_size and held != (needed := math.prod(sizes) * item_size):
        return f"a tensor of shape {sizes} holds {count(held, 'byte')}, and needs {needed:,}"
    return None


def _packed_strings_fault(tensor: pb.TensorProto, dims: tuple[int, ...]) -> str | None:
    from tfmsg.tensors import read_values  # It imports NumPy, and few files pack their strings.

    try:
        read_values(tensor, DataType.DT_STRING, dims)
    except Error as error:
        return str(error)
    return None


def array_fault(tensor: pb.TensorProto) -> str | None:
    """Return why Python cannot make an array of a tensor, or None. It is stricter than C++."""
    if fault := tensor_fault(tensor):
        return fault
    if not (is_value_type(tensor.dtype) and DataType(tensor.dtype).is_numpy_compatible):
        return f"an array cannot be of type {type_name(tensor.dtype)}"
    size = math.prod(dim.size for dim in tensor.tensor_shape.dim)
    for field, values in tensor.ListFields():
        numbers_each = 2 if "complex" in field.name else 1
        if field.name.endswith("_val") and len(values) > size * numbers_each:
            return f"a tensor lists more values than the {size:,} that its shape holds"
    return None
