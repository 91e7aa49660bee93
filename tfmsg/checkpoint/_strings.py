"""How a variable of strings is stored. NumPy is not imported.

The layout is a varint for each length, a checksum of the lengths, and then the characters.
"""

import itertools
import math
import struct
from collections.abc import Iterator

from tfmsg.checkpoint._checksum import verify
from tfmsg.checkpoint._index import Part
from tfmsg.checkpoint._slices import dims_of
from tfmsg.errors import DataLossError
from tfmsg.files import checksum
from tfmsg.wire import encode_varint, read_varint


def read_strings(data: memoryview, part: Part, *, is_big_endian: bool) -> Iterator[bytes]:
    """Verify a part, and return its strings."""
    order = ">" if is_big_endian else "<"
    lengths, start = [], 0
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
    fixed, varints = _fixed_width(lengths, "<"), b"".join(map(encode_varint, lengths))
    data = b"".join([varints, struct.pack("<I", checksum(fixed)), *strings])
    return data, checksum(fixed, memoryview(data)[len(varints) :])


def _fixed_width(lengths: list[int], order: str) -> bytes:
    """Return the lengths as the checksums cover them, which is not as they are stored."""
    widths = "".join("I" if length < 2**32 else "Q" for length in lengths)
    return struct.pack(order + widths, *lengths)
