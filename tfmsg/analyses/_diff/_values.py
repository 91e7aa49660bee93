"""Numbers and the elements of tensors as canonical text."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from tfmsg.analyses._diff._entries import hash_text
from tfmsg.errors import UnimplementedError
from tfmsg.saved_model import quoted
from tfmsg.schema import DataType, pb
from tfmsg.tensors import TensorShape, as_data_type, read_shape

_MOST_ELEMENTS_SPELLED = 8
# For each dtype, the TensorProto field that holds its values and its `struct` format character.
_PLAIN = {
    DataType.DT_FLOAT: ("float_val", "f"),
    DataType.DT_INT32: ("int_val", "i"),
    DataType.DT_INT64: ("int64_val", "q"),
    DataType.DT_STRING: ("string_val", ""),
}
# A saver writes its shards to a folder with a random name.
_TEMPORARY_FOLDER = re.compile(rb"(?<=_temp)_[0-9a-f]{32}(?=/part\Z)")


def float32_text(value: float) -> str:
    """Return the fewest digits that give the same float32."""
    if math.isfinite(value) and abs(value) < 3e38:
        for digits in range(1, 10):
            short = float(f"{value:.{digits}g}")
            if abs(short) < 3.4e38 and struct.pack("f", short) == struct.pack("f", value):
                return repr(short)
    return repr(value)


def elements_text(tensor: pb.TensorProto) -> str:
    """Return a tensor's elements as text that is the same for every encoding of the tensor.

    Repeats of the last element are cut, as a TensorProto may do. Many elements become a hash.
    """
    dtype, shape = as_data_type(tensor.dtype).base_dtype, read_shape(tensor.tensor_shape)
    if not dtype.is_numpy_compatible:
        raise UnimplementedError("the tensor has no elements")
    values = _plain_values(tensor, dtype, shape) or _stored_values(tensor, dtype, shape)
    spell: Callable[[Any], str]
    if dtype.is_string:
        values = [_TEMPORARY_FOLDER.sub(b"", value) for value in values]
        spell = quoted
    else:
        spell = float32_text if dtype == DataType.DT_FLOAT else repr
    values = _without_repeats(values)
    if len(values) > _MOST_ELEMENTS_SPELLED:
        return hash_text(flat_bytes(values))
    texts = [*map(spell, values if isinstance(values, list) else values.tolist())]
    if len(texts) < (shape.num_elements() or 0):
        texts.append("...")
    return ", ".join(texts) or "nothing"


def _plain_values(tensor: pb.TensorProto, dtype: DataType, shape: TensorShape) -> list[Any]:
    """Read strings or a few numbers without NumPy, which is slow to import.

    Returns [] for any other tensor.
    """
    if dtype not in _PLAIN or shape.dims is None or len(shape) > _MOST_ELEMENTS_SPELLED:
        return []
    field, code = _PLAIN[dtype]
    count = shape.num_elements() or 0
    if code and count > _MOST_ELEMENTS_SPELLED:
        return []
    if not (content := tensor.tensor_content):
        listed = getattr(tensor, field)
        return listed[:] if len(listed) == count else []
    is_whole = code and len(content) == count * dtype.size
    return list(struct.unpack(f"<{count}{code}", content)) if is_whole else []


def _stored_values(tensor: pb.TensorProto, dtype: DataType, shape: TensorShape) -> Any:
    """Return the stored values as a flat array, without repeating the last to fill the shape."""
    from tfmsg.tensors import full_dims, read_tensor, read_values

    dims = full_dims(shape)
    values = read_values(tensor, dtype, dims)
    if len(values) or not math.prod(dims):
        return _with_one_nan(values)
    return read_tensor(pb.TensorProto(dtype=dtype), writable=False).reshape(1).view(values.dtype)


def _with_one_nan(values: Any) -> Any:
    """Make all NaNs equal, because protobuf's pure-Python runtime drops sign and payload."""
    if values.dtype.kind not in "fc":
        return values
    parts = values.view(values.real.dtype)
    if (is_nan := parts != parts).any():
        parts = parts.copy()
        parts[is_nan] = math.nan
    return parts.view(values.dtype)


def _without_repeats(values: Any) -> Any:
    """Cut the repeats of the last value from a list or an array. 0.0 differs from -0.0."""
    if isinstance(values, list):
        while len(values) > 1 and repr(values[-1]) == repr(values[-2]):
            values.pop()
        return values
    if len(values) < 2:
        return values
    bits = values.view("uint8").reshape(len(values), values.itemsize)
    differs = (bits != bits[-1]).any(axis=1)
    return values[: len(values) - differs[::-1].argmax() + 1 if differs.any() else 1]


def flat_bytes(values: Any) -> Any:
    """Return the bytes of an array or a list of strings, for hashing or comparing."""
    flat = values if isinstance(values, list) else values.ravel()
    if isinstance(flat, list) or flat.dtype == object:
        return b"".join(b"%d:%b" % (len(value), value) for value in flat)
    return flat.view("uint8")
