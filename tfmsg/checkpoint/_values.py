"""From stored bytes to arrays. Importing this module imports NumPy."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from tfmsg.checkpoint._checksum import verify
from tfmsg.checkpoint._index import Part, VariableInfo
from tfmsg.checkpoint._slices import Region, dims_of
from tfmsg.checkpoint._strings import read_strings
from tfmsg.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tfmsg.schema import DataType

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def read_part(data: memoryview, part: Part, dtype: DataType, *, is_big_endian: bool) -> Array:
    """The part's elements, verified. Numbers are a view of `data` if their byte order allows."""
    dims = dims_of(part.region)
    if dtype.is_string:
        strings = read_strings(data, part, is_big_endian=is_big_endian)
        return _shaped(np.fromiter(strings, object, math.prod(dims)), dims)
    if not dtype.is_numpy_compatible:
        raise UnimplementedError(
            f"a {dtype.python_name} is an object of TensorFlow's runtime and has no array form"
        )
    verify(part.checksum, data)
    if dtype.size > 1 and is_big_endian == np.little_endian:
        data = np.frombuffer(data, f"u{dtype.real_dtype.size}").byteswap().data
    return _shaped(np.frombuffer(data, dtype.numpy_dtype), dims)


def assemble(info: VariableInfo, pieces: list[tuple[Region, Array]]) -> Array:
    """One array from slices that hold as many elements as it does."""
    count = math.prod(info.shape)
    whole = _shaped(np.empty(count, info.dtype.numpy_dtype), info.shape)
    filled = _shaped(np.zeros(count, bool), info.shape)
    for region, piece in pieces:
        whole[region] = piece
        filled[region] = True
    if not filled.all():
        raise DataLossError("its slices overlap, and leave a part of it without values")
    return whole


def _shaped(values: Array, dims: tuple[int, ...]) -> Array:
    try:
        return values.reshape(dims)
    except ValueError as error:
        raise ResourceExhaustedError(f"NumPy has no array of shape {dims}: {error}") from None
