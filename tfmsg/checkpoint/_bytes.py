"""Checksums of stored tensors, and the byte layout of string tensors. NumPy is not imported.

A string tensor is stored as a varint for each length, a checksum of the lengths, and then the
characters.
"""

import itertools
import math
import struct
from collections.abc import Iterator

from tfmsg.checkpoint._index import StoredSlice
from tfmsg.checkpoint._slices import dims_of
from tfmsg.errors import DataLossError
from tfmsg.files import checksum
from tfmsg.wire import encode_varint, read_varint


def verify(stored: int, *parts: bytes | memoryview) -> None:
    """Raise DataLossError unless the CRC-32C of the concatenated `parts` equals `stored`."""
    if (found := checksum(*parts)) != stored:
        raise DataLossError(f"its checksum is {found:08x}, but should be {stored:08x}")


def read_strings(data: memoryview, part: StoredSlice, *, is_big_endian: bool) -> Iterator[bytes]:
    """Verify the checksums of a stored string tensor, and return an iterator over its elements."""
    order = ">" if is_big_endian else "<"
    lengths = []
    start = 0
    for _ in range(math.prod(dims_of(part.region))):
        length, start = read_varint(data, start)
        lengths.append(length)
    if start + 4 + sum(lengths) != len(data):
        raise DataLossError("the lengths of its strings do not add up to its size")
    fixed = _fixed_width(lengths, order)
    verify(part.checksum, fixed, data[start:])
    verify(struct.unpack_from(order + "I", data, start)[0], fixed)
    ends = itertools.accumulate(lengths, initial=start + 4)
    return (bytes(data[a:b]) for a, b in itertools.pairwise(ends))


def write_strings(strings: list[bytes]) -> tuple[bytes, int]:
    """Return the bytes to store for these strings, and the checksum for the index."""
    lengths = list(map(len, strings))
    fixed = _fixed_width(lengths, "<")
    varints = b"".join(map(encode_varint, lengths))
    data = b"".join([varints, struct.pack("<I", checksum(fixed)), *strings])
    return data, checksum(fixed, memoryview(data)[len(varints) :])


def _fixed_width(lengths: list[int], order: str) -> bytes:
    """Pack string lengths as fixed-width integers, the form over which checksums are computed."""
    widths = "".join("I" if length < 2**32 else "Q" for length in lengths)
    return struct.pack(order + widths, *lengths)
