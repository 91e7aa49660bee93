"""Decodes a checkpoint's stored bytes into arrays. Importing this module imports NumPy."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from tfmsg.checkpoint._bytes import read_strings, verify
from tfmsg.checkpoint._index import StoredSlice
from tfmsg.checkpoint._slices import Region, dims_of, overlap
from tfmsg.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tfmsg.schema import DataType

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def read_part(
    data: memoryview, part: StoredSlice, dtype: DataType, *, is_big_endian: bool
) -> Array:
    """Verify one stored slice, and return it as an array.

    A numeric array is a view of `data`, unless its bytes have to be swapped.
    """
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


def assemble(dtype: DataType, wanted: Region, pieces: list[tuple[Region, Array]]) -> Array:
    """Return the region `wanted` of a variable, copied together from the slices in `pieces`.

    The caller has checked that the slices hold enough elements. If a gap remains, they overlap.
    """
    if len(pieces) == 1:
        region, piece = pieces[0]
        return piece if region == wanted else piece[overlap(region, wanted)]
    dims = dims_of(wanted)
    whole = _shaped(np.empty(math.prod(dims), dtype.numpy_dtype), dims)
    filled = _shaped(np.zeros(math.prod(dims), bool), dims)
    for region, piece in pieces:
        whole[overlap(wanted, region)] = piece[overlap(region, wanted)]
        filled[overlap(wanted, region)] = True
    if not filled.all():
        raise DataLossError("its slices overlap, and leave a part of it without values")
    return whole


def _shaped(values: Array, dims: tuple[int, ...]) -> Array:
    try:
        return values.reshape(dims)
    except ValueError as error:
        raise ResourceExhaustedError(f"NumPy has no array of shape {dims}: {error}") from None
