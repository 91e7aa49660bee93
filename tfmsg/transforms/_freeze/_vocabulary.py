"""Reading a vocabulary file into keys and values, as InitializeTableFromTextFile does.

A file that TensorFlow refuses is refused here too. The model that names it cannot be loaded, so
there is no right content for its frozen table.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from tfmsg._wording import brief, count
from tfmsg.errors import DataLossError, InvalidArgumentError
from tfmsg.schema import DataType

_WHOLE_LINE, _LINE_NUMBER = -2, -1
_ALL_LINES = -1

# TensorFlow's spellings of numbers. Python's differ: it reads `1_000`, but not `0x1p3` or `nan(1)`.
_INTEGER = re.compile(rb"[+-]?\d+")
_DECIMAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)(p[+-]?\d+)?", re.IGNORECASE)
_NAN = re.compile(rb"[+-]?nan(\(\w*\))?", re.IGNORECASE)


def read_vocabulary(
    data: bytes, attrs: Mapping[str, Any], key_type: DataType, value_type: DataType
) -> tuple[list[Any], list[Any]]:
    """Return the keys and the values that a node with these attrs takes from a file's bytes."""
    if len(attrs["delimiter"]) != 1:
        raise InvalidArgumentError(f"the delimiter must be one byte, not {attrs['delimiter']!r}")
    lines = _lines(data, attrs["vocab_size"])
    keys = _column(lines, attrs["key_index"], key_type, attrs)
    values = _column(lines, attrs["value_index"], value_type, attrs)
    _check_repeated_keys(keys, values)
    return keys, values


def _lines(data: bytes, vocab_size: int) -> list[bytes]:
    """Return the lines that the table takes. A byte order mark stays part of the first line."""
    lines = [line.removesuffix(b"\r") for line in data.split(b"\n")]
    if not lines[-1]:
        lines.pop()
    if vocab_size > len(lines):
        raise DataLossError(
            f"it has {count(len(lines), 'line')}, and the table wants {vocab_size:,}"
        )
    if vocab_size != _ALL_LINES:
        lines = lines[:vocab_size]
    if not lines:
        raise DataLossError("the table gets no line from it, which TensorFlow refuses")
    if b"" in lines:
        raise DataLossError(f"line {lines.index(b'') + 1} is empty, which TensorFlow refuses")
    return lines


def _column(lines: list[bytes], index: int, dtype: DataType, attrs: Mapping[str, Any]) -> list[Any]:
    """Return each line's number, the whole line, or its field at `index`, as `dtype`."""
    offset = attrs["offset"]
    if index == _LINE_NUMBER:
        if dtype != DataType.DT_INT64:
            raise InvalidArgumentError(f"line numbers are int64, not {dtype.python_name}")
        return list(range(offset, offset + len(lines)))
    if index == _WHOLE_LINE and not (dtype.is_string or dtype.is_integer):
        raise InvalidArgumentError(f"whole lines are strings or integers, not {dtype.python_name}")
    parse, delimiter = _parser(dtype, offset), attrs["delimiter"]
    column = []
    for number, line in enumerate(lines, 1):
        try:
            column.append(parse(line if index == _WHOLE_LINE else line.split(delimiter)[index]))
        except (IndexError, ValueError):
            raise DataLossError(
                f"line {number}, {brief(line)}, lacks the {dtype.python_name} for the table"
            ) from None
    return column


def _check_repeated_keys(keys: list[Any], values: list[Any]) -> None:
    """Raise if a key comes twice with different values."""
    first_rows: dict[Any, int] = {}
    for row, key in enumerate(keys):
        first = first_rows.setdefault(key, row)
        if first != row and values[first] != values[row]:
            raise DataLossError(
                f"lines {first + 1} and {row + 1} give the key {brief(key)} different values, "
                "which TensorFlow refuses; change one of them"
            )


def _parser(dtype: DataType, offset: int) -> Callable[[bytes], Any]:
    """Return the function that reads one field, or raises ValueError if it is no `dtype`."""
    match dtype:
        case DataType.DT_STRING:
            return bytes
        case DataType.DT_INT32:  # TensorFlow adds the offset to parsed fields only for int32.
            return functools.partial(_parse_int32, offset=offset)
        case DataType.DT_INT64:
            return functools.partial(_parse_integer, bits=64)
        case DataType.DT_FLOAT:
            return _parse_float32
        case DataType.DT_DOUBLE:
            return _parse_float64
    raise InvalidArgumentError(f"TensorFlow reads no {dtype.python_name} from a text file")


def _number_text(field: bytes) -> bytes:
    """Return a field without white space around it. TensorFlow reads a number as a C string."""
    return field.partition(b"\0")[0].strip()


def _parse_integer(field: bytes, bits: int) -> int:
    text, limit = _number_text(field), 1 << (bits - 1)
    if not _INTEGER.fullmatch(text) or not -limit <= int(text) < limit:
        raise ValueError(text)
    return int(text)


def _parse_int32(field: bytes, offset: int) -> int:
    """Return the field plus the offset, wrapped to 32 bits."""
    return (_parse_integer(field, 32) + offset + 2**31) % 2**32 - 2**31


def _parse_float64(field: bytes) -> float:
    field = _number_text(field)
    if _DECIMAL.fullmatch(field):
        return float(field)
    sign = -1 if field.startswith(b"-") else 1
    if _NAN.fullmatch(field):
        return math.copysign(math.nan, sign)
    if not _HEXADECIMAL.fullmatch(field):
        raise ValueError(field)
    try:
        return float.fromhex(field.decode())
    except OverflowError:
        return sign * math.inf


def _parse_float32(field: bytes) -> float:
    """Return the float32 that is nearest to the text, or an infinity if it is too large."""
    import numpy as np

    field = _number_text(field)
    value = _parse_float64(field)
    if value and math.isfinite(value) and _DECIMAL.fullmatch(field):
        # Avoid double rounding (text to float64 to float32): the float64 may lie exactly between
        # two float32s although the text does not. Such a float64 has an even significand, so move
        # an even one a single step towards the text's exact value.
        exact, rounded = Decimal(field.decode()), Decimal.from_float(value)
        if exact != rounded and value / math.ulp(value) % 2 == 0:
            value = math.nextafter(value, math.inf if exact > rounded else -math.inf)
    with np.errstate(over="ignore", under="ignore"):
        return float(np.float32(value))
