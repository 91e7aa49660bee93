"""From arrays to stored bytes. Importing this module imports NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tfmsg.checkpoint._index import Part, VariableInfo
from tfmsg.checkpoint._slices import whole_region
from tfmsg.checkpoint._stored import StoredVariable
from tfmsg.checkpoint._strings import write_strings
from tfmsg.checkpoint._values import Array
from tfmsg.errors import WrongTypeError
from tfmsg.files import checksum
from tfmsg.tensors import as_bytes, as_data_type, from_numpy, to_numpy


class InMemory(NamedTuple):
    """The storage of one variable that is in no file yet."""

    data: Array  # Of bytes. Unlike a memoryview, an array can be pickled.
    is_big_endian: bool = False

    def label(self, part: Part | None) -> str:
        return "memory"

    def check(self, part: Part) -> None:
        pass

    def view(self, part: Part) -> memoryview:
        return self.data.data[part.offset : part.offset + part.size].toreadonly()

    def release(self, part: Part) -> None:
        pass


def encode(name: str, value: Any, *, copy: bool = False) -> StoredVariable:
    """Return an array, or a Python value, as a checkpoint stores it.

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
    part = Part(0, 0, data.size, crc, whole_region(array.shape))
    info = VariableInfo(dtype, array.shape, data.size, (crc,))
    return StoredVariable(name, info, [part], InMemory(data))


def _as_array(value: Any) -> Array:
    """Return an array as it is. Python's numbers get TensorFlow's types, float32 and int32."""
    if not hasattr(value, "__array__") or isinstance(value, np.bytes_):
        return to_numpy(from_numpy(value))
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise WrongTypeError("a checkpoint cannot hold a mask; pass array.filled()")
    return np.asarray(value)
