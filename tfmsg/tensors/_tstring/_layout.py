"""The layout of C's TF_TString union on 64-bit little-endian machines."""

import enum
import struct


class TF_TString_Type(enum.IntEnum):
    """Where a string keeps its bytes. A size field holds `size << 2 | type`."""

    TF_TSTR_SMALL = 0
    TF_TSTR_LARGE = 1
    TF_TSTR_OFFSET = 2
    TF_TSTR_VIEW = 3


SMALL, LARGE, OFFSET, VIEW = TF_TString_Type

SIZE = 24
SMALL_CAPACITY = 22
EMPTY = bytes(SIZE)

SMALL_FIELDS = struct.Struct("<B23s")  # The fields of a SMALL string: size, str.
WORD_FIELDS = struct.Struct("<QQQ")  # LARGE: size, cap, ptr. VIEW: size, ptr, owner_ref.
OFFSET_FIELDS = struct.Struct("<III")  # The fields of an OFFSET string: size, offset, count.


def rounded_capacity(size: int) -> int:
    """Return the capacity for `size`: a multiple of 16 bytes, less one for the final NUL."""
    return size | 15


def owned_pointer(string: memoryview) -> int:
    """Return the pointer that C frees with this string: its buffer, its `owner_ref`, or 0."""
    size, _, last = WORD_FIELDS.unpack(string)
    return int(last) if size & 3 in (LARGE, VIEW) else 0
