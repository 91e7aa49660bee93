"""Encodes arrays as the bytes that a checkpoint stores. Importing this module imports NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tfmsg.checkpoint._bytes import write_strings
from tfmsg.checkpoint._decode import Array
from tfmsg.checkpoint._index import StoredSlice, VariableInfo
from tfmsg.checkpoint._slices import whole_region
from tfmsg.checkpoint._stored import StoredVariable
from tfmsg.errors import WrongTypeError
from tfmsg.files import checksum
from tfmsg.tensors import as_bytes, as_data_type, from_numpy, to_numpy


class InMemory(NamedTuple):
    """The SliceStorage of a variable that has not been written to a file."""

    data: Array  # The stored bytes, as uint8. Unlike a memoryview, an array can be pickled.
    is_big_endian: bool = False

    def label(self, part: StoredSlice | None) -> str:
        return "memory"

    def check(self, part: StoredSlice) -> None:
        pass

    def view(self, part: StoredSlice) -> memoryview:
        return self.data.data[part.offset : part.offset + part.size].toreadonly()

    def release(self, part: StoredSlice) -> None:
        pass


def encode(name: str, value: Any, *, copy: bool = False) -> StoredVariable:
    """Encode an array, or a Python value, as the bytes that a checkpoint stores.

    Unless `copy` is true, the result may share the array's memory.
    """
    array = _as_array(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    dtype = as_data_type(array.dtype)
    if dtype.is_string:
        stored, crc = write_strings([as_bytes(each) for each in array.ravel().tolist()])
        data = np.frombuffer(stored, np.uint8)
    else:
        if dtype.is_bool:  # Any byte but 0 is true for NumPy, and TensorFlow expects 1.
            array = np.asarray(array.view(np.uint8) != 0)
        if not np.little_endian:
            array = array.byteswap()
        data = (array.flatten() if copy else array.ravel()).view(np.uint8)
        crc = checksum(data.data)
    part = StoredSlice(0, 0, data.size, crc, whole_region(array.shape))
    info = VariableInfo(dtype, array.shape, data.size, (crc,))
    return StoredVariable(name, info, [part], InMemory(data))


def _as_array(value: Any) -> Array:
    """Convert a value to an array. Python's numbers become float32 and int32, as in TensorFlow."""
    if not hasattr(value, "__array__") or isinstance(value, np.bytes_):
        return to_numpy(from_numpy(value))
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise WrongTypeError("a checkpoint cannot hold a mask; pass array.filled()")
    return np.asarray(value)
