"""Numbers and the elements of tensors as canonical text."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

from tfmsg.errors import UnimplementedError
from tfmsg.models._diff._hashes import hash_text
from tfmsg.models._quoting import quoted
from tfmsg.schema import pb
from tfmsg.tensors import as_data_type
from tfmsg.tensors._shape import read_shape

_MOST_ELEMENTS_SPELLED = 8
# A saver writes its shards to a folder with a random name.
_TEMPORARY_FOLDER = re.compile(rb"(?<=_temp)_[0-9a-f]{32}(?=/part\Z)")


def float32_text(value: float) -> str:
    """The fewest digits that give the same float32."""
    if math.isfinite(value) and abs(value) < 3e38:
        for digits in range(1, 10):
            short = float(f"{value:.{digits}g}")
            if abs(short) < 3.4e38 and struct.pack("f", short) == struct.pack("f", value):
                return repr(short)
    return repr(value)


def elements_text(tensor: pb.TensorProto) -> str:
    """The same text for every encoding: a short list repeats its last value, so that is cut."""
    import numpy as np

    values = _stored_values(tensor)
    if values.dtype == object:
        values = np.array([_TEMPORARY_FOLDER.sub(b"", value) for value in values], object)
        bits = values[:, None]
    else:
        values = _with_one_nan(values)
        bits = values.view(np.uint8).reshape(len(values), values.itemsize)
    differs = (bits != bits[-1]).any(axis=1) if len(values) > 1 else np.zeros(0, bool)
    values = values[: len(differs) - differs[::-1].argmax() + 1 if differs.any() else 1]
    if len(values) > _MOST_ELEMENTS_SPELLED:
        return hash_text(flat_bytes(values))
    is_single = values.dtype == np.float32
    spell = quoted if values.dtype == object else float32_text if is_single else repr
    is_cut = len(values) < math.prod(dim.size for dim in tensor.tensor_shape.dim)
    return ", ".join([*map(spell, values.tolist()), *["..."] * is_cut]) or "nothing"


def _stored_values(tensor: pb.TensorProto) -> Any:
    """Flat, and without the repeats that a short list stands for, which can be billions."""
    from tfmsg.tensors._arrays import _full_dims, read_tensor
    from tfmsg.tensors._encodings import read_values

    dtype = as_data_type(tensor.dtype).base_dtype
    if not dtype.is_numpy_compatible:
        raise UnimplementedError("the tensor has no elements")
    dims = _full_dims(read_shape(tensor.tensor_shape))
    values = read_values(tensor, dtype, dims)
    if len(values) or not math.prod(dims):
        return values
    return read_tensor(pb.TensorProto(dtype=dtype), writable=False).reshape(1).view(values.dtype)


def _with_one_nan(values: Any) -> Any:
    """protobuf's pure-Python runtime keeps neither the sign nor the payload of a NaN."""
    if values.dtype.kind not in "fc":
        return values
    parts = values.view(values.real.dtype)
    if (is_nan := parts != parts).any():
        parts = parts.copy()
        parts[is_nan] = math.nan
    return parts.view(values.dtype)


def flat_bytes(array: Any) -> Any:
    """A buffer that tells arrays of one type and shape apart, be they of numbers or strings."""
    if array.dtype == object:
        return b"".join(b"%d:%b" % (len(value), value) for value in array.flat)
    return array.ravel().view("uint8")
