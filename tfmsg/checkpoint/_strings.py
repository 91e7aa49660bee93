"""The strings of a variable, verified, without NumPy."""

import itertools
import math
import struct
from collections.abc import Iterator

from tfmsg.checkpoint._checksum import verify
from tfmsg.checkpoint._index import Part
from tfmsg.checkpoint._slices import dims_of
from tfmsg.errors import DataLossError
from tfmsg.wire._scan import read_varint


def read_strings(data: memoryview, part: Part, *, is_big_endian: bool) -> Iterator[bytes]:
    """The layout is a varint for each length, a checksum of the lengths, then the characters."""
    order = ">" if is_big_endian else "<"
    lengths, start = [], 0
    for _ in range(math.prod(dims_of(part.region))):
        length, start = read_varint(data, start)
        lengths.append(length)
    if start + 4 + sum(lengths) != len(data):
        raise DataLossError("the lengths of its strings do not add up to its size")
    # The checksums cover each length as a fixed-width number, not as it is stored.
    widths = "".join("I" if length < 2**32 else "Q" for length in lengths)
    fixed = struct.pack(order + widths, *lengths)
    verify(part.checksum, fixed, data[start:])
    verify(struct.unpack_from(order + "I", data, start)[0], fixed)
    ends = itertools.accumulate(lengths, initial=start + 4)
    return (bytes(data[a:b]) for a, b in itertools.pairwise(ends))
