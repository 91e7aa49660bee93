"""Writes and validates "blocks": buffers that each hold a whole array of TF_TString.

A block has one struct of type OFFSET for each string, followed by the bytes of all the strings. It
contains no pointers, so it stays valid when it is copied or saved to a file.
"""

import numpy as np

from tfmsg import limits
from tfmsg.errors import DataLossError, ResourceExhaustedError
from tfmsg.tensors._tstring._layout import OFFSET, OFFSET_FIELDS, SIZE
from tfmsg.tensors._tstring._memory import byte_view

_ENTRY = np.dtype({"names": ["size", "offset", "count"], "formats": ["<u4"] * 3, "itemsize": SIZE})
_MAX_SIZE = 2**30 - 1
_MAX_OFFSET = 2**32 - 1


def write_block(strings: list[bytes]) -> bytes:
    """Return one buffer with an OFFSET TF_TString for each string, followed by their bytes."""
    count = len(strings)
    sizes = np.fromiter(map(len, strings), np.int64, count)
    offsets = np.arange(count, 0, -1) * SIZE + np.cumsum(sizes) - sizes
    if count and (sizes.max() > _MAX_SIZE or offsets.max() > _MAX_OFFSET):
        raise ResourceExhaustedError(
            "a block holds strings of under 1 GiB, and 4 GiB in all; split the array"
        )
    table = np.zeros(count, _ENTRY)
    table["size"], table["offset"], table["count"] = sizes << 2 | OFFSET, offsets, count
    return table.tobytes() + b"".join(strings)


def check_block(buffer: object, count: int | None) -> int:
    """Validate a buffer of OFFSET TF_TString structs and their bytes, and return their number.

    Each string's bytes must lie between the last struct and the end of the buffer.
    """
    # Copy the structs and release the view. A view that an exception's traceback kept alive would
    # stop the caller from closing a memory-mapped file.
    with byte_view(buffer) as view:
        length = len(view)
        if count is None:
            count = OFFSET_FIELDS.unpack_from(view)[2] if length >= SIZE else 0
            if length and not count:
                raise DataLossError("the block does not say how many strings it has; pass count=")
        if count * SIZE > length:
            raise DataLossError(f"a block of {length:,} bytes is too short for {count:,} strings")
        table = np.frombuffer(view[: count * SIZE].tobytes(), _ENTRY)
    sizes = table["size"].astype(np.int64) >> 2
    starts = np.arange(count) * SIZE + table["offset"]
    for problem, wrong in (
        ("is not of type OFFSET", table["size"] & 3 != OFFSET),
        ("starts inside the table", starts < count * SIZE),
        (f"ends past the block's {length:,} bytes", starts + sizes > length),
    ):
        if wrong.any():
            raise DataLossError(f"string {wrong.argmax()} of the block {problem}")
    if sizes.sum() > length + limits.MAX_TENSOR_FILL_BYTES:
        raise ResourceExhaustedError(
            f"the strings overlap, so that a block of {length:,} bytes holds {sizes.sum():,}; "
            "raise tfmsg.limits.MAX_TENSOR_FILL_BYTES to read it"
        )
    return count
