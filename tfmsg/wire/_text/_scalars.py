"""Numbers, bools and enums: from a word to the unsigned number on the wire, and back.

A word is read as C++ reads it. Python's protobuf takes a few more spellings, such as `1_000`,
`+3` and `0b11`, and so does this module.
"""

import math
import re
import struct

from google.protobuf.descriptor import FieldDescriptor as Kind

from tfmsg._wording import a
from tfmsg.wire._scan import UINT64_MASK
from tfmsg.wire._table import TableField

_FLOATS = {Kind.CPPTYPE_FLOAT: struct.Struct("<f"), Kind.CPPTYPE_DOUBLE: struct.Struct("<d")}
_BOOLS = {b"true": 1, b"True": 1, b"t": 1, b"false": 0, b"False": 0, b"f": 0}
_BOOL_NUMBER = re.compile(rb"(?:0[xX])?0*([01])")
_OCTAL = re.compile(rb"-?0\d")

_LARGEST_FLOAT32 = 3.4028234663852886e38
_HALFWAY_TO_INFINITY = 3.4028235677973366e38
_SMALLEST_NORMAL_FLOAT32 = 2.0**-126


def parse_scalar(field: TableField, word: bytes) -> int | None:
    """Parse a token such as `1.5` or `true` into the unsigned number that the wire format stores.

    Return None if the token is not a valid value for the field.
    """
    if word in field.enum_numbers:
        return field.enum_numbers[word] & UINT64_MASK
    if field.kind == Kind.CPPTYPE_BOOL:
        return int(match[1]) if (match := _BOOL_NUMBER.fullmatch(word)) else _BOOLS.get(word)
    try:
        return _parse_float(field, word) if field.kind in _FLOATS else _parse_integer(field, word)
    except ValueError:
        return None


def _parse_integer(field: TableField, word: bytes) -> int | None:
    value = int(word, 8 if _OCTAL.match(word) and b"_" not in word else 0)
    if value not in field.range:
        return None
    return (value << 1 ^ value >> 63 if field.is_zigzag else value) & UINT64_MASK


def _parse_float(field: TableField, word: bytes) -> int | None:
    if _OCTAL.match(word):
        return None
    digits = word.rstrip(b"fF")  # C++ allows a suffix, as in 1.5f.
    # The word is "inf", whose "f" was just stripped as if it were a suffix.
    if digits.lower().endswith(b"in"):
        digits = word[: len(digits) + 1]
    value = float(digits)
    if field.kind == Kind.CPPTYPE_FLOAT:
        value = clamp_to_float32(value)
    return int.from_bytes(_FLOATS[field.kind].pack(value), "little")


def clamp_to_float32(value: float) -> float:
    """Return a number beyond float32's range as C++ rounds it: to the largest, or to infinity."""
    if abs(value) > _HALFWAY_TO_INFINITY:
        return math.copysign(math.inf, value)
    return math.copysign(_LARGEST_FLOAT32, value) if abs(value) > _LARGEST_FLOAT32 else value


def describe_values(field: TableField) -> str:
    """Return words for the values that a field accepts, such as "true or false"."""
    if field.descriptor.enum_type:
        return a(field.descriptor.enum_type.name)
    if field.kind == Kind.CPPTYPE_BOOL:
        return "true or false"
    if field.kind in _FLOATS:
        return "a decimal number"
    return f"an integer from {field.range.start:,} to {field.range.stop - 1:,}"


def format_scalar(field: TableField, number: int) -> bytes:
    """Return the text that C++ prints for a scalar, given its unsigned wire-format number."""
    if field.kind == Kind.CPPTYPE_BOOL:
        return b"true" if number else b"false"
    if layout := _FLOATS.get(field.kind):
        (value,) = layout.unpack(number.to_bytes(layout.size, "little"))
        return _format_float(value) if field.kind == Kind.CPPTYPE_FLOAT else _format_double(value)
    integer = field.integer_from_wire(number)
    return field.enum_names.get(integer) or b"%d" % integer


def _format_float(value: float) -> bytes:
    """Format a float32 with 6 significant digits, or with 9 if 6 would not round-trip."""
    short, layout = b"%.6g" % value, _FLOATS[Kind.CPPTYPE_FLOAT]
    # C++ always prints a subnormal with 9 digits: parsing the 6-digit form back reports a range
    # error, which C++ treats as a failed round trip.
    is_subnormal = 0 < abs(value) < _SMALLEST_NORMAL_FLOAT32
    is_exact = layout.pack(float(short)) == layout.pack(value)
    return short if is_exact and not is_subnormal else b"%.9g" % value


def _format_double(value: float) -> bytes:
    """Format a double with 15 significant digits, or with 17 if 15 would not round-trip."""
    short = b"%.15g" % value
    return short if float(short) == value else b"%.17g" % value
