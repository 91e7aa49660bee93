"""Generated messages to and from text format, and what that shares with JSON."""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import text_format

from tfmsg import limits
from tfmsg._wording import a
from tfmsg.errors import (
    DataLossError,
    DecodeError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.messages import _printer
from tfmsg.schema._pool import POOL
from tfmsg.wire._parse import M, serialize, try_parse

_LONGEST_CAUSE = 300


def decode_text(text: str | bytes) -> str:
    """Bytes are UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    import json  # Not at the top: every use of the facade imports this module.

    if isinstance(text, str):
        return text.removeprefix("\ufeff")
    if not isinstance(text, bytes | bytearray):
        raise WrongTypeError(f"expected text, not {type(text).__name__}")
    try:
        return text.decode(json.detect_encoding(text))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        place = f"{line_and_column(before, len(before))} (byte {error.start})"
        raise DecodeError(f"the text is not {error.encoding} at {place}") from None


def line_and_column(source: str, offset: int) -> str:
    line, column = source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


def parse_text(cls: type[M], text: str | bytes) -> M:
    source = decode_text(text).replace("\r\n", "\n").replace("\r", "\n")  # Comments end at these.
    try:
        return within_limits(text_format.Parse(source, cls(), descriptor_pool=POOL))
    except text_format.ParseError as error:
        line, column = error.GetLine(), error.GetColumn()
        place = f"line {line}, column {column}: " if line else ""
        raise not_a(cls, "text format", place + _cause(error, source)) from None
    except (RecursionError, ValueError) as error:
        raise not_a(cls, "text format", describe_failure(error)) from None


def _cause(error: Any, source: str) -> str:
    """The parser's reason, without the place and the copy of the line that it puts first."""
    cause = str(error).removeprefix(f"{error.GetLine()}:{error.GetColumn()} : ")
    line = source.split("\n")[error.GetLine() - 1] if error.GetLine() else ""
    return cause.removeprefix(f"'{line}': ")


def within_limits(message: M) -> M:
    if try_parse(type(message), serialize(message)) is None:
        raise RecursionError
    return message


def describe_failure(error: Exception) -> str:
    if isinstance(error, RecursionError) or "too deep" in str(error):
        return _too_deep()
    cause = str(error).partition("\n")[0].rstrip(".").replace("Failed to load JSON: ", "")
    return re.sub(r"Failed to parse (\w+) field: ", r"\1: ", cause)


def _too_deep() -> str:
    return f"messages nest more than {limits.MAX_NESTING} levels deep"


def not_a(cls: type[M], form: str, cause: str) -> DecodeError:
    cause = cause if len(cause) <= _LONGEST_CAUSE else cause[:_LONGEST_CAUSE] + "..."
    return DecodeError(f"not {a(cls.DESCRIPTOR.name)} in {form}: {cause}")


def check_writable(message: Any, form: str) -> None:
    size = len(data := serialize(message))
    known = try_parse(type(message), data)
    if known is None:
        raise ResourceExhaustedError(f"cannot write {form}: {_too_deep()}")
    known.DiscardUnknownFields()
    if known.ByteSize() != size:
        raise would_drop(message, form)


def would_drop(message: Any, form: str) -> DataLossError:
    return DataLossError(
        f"this {message.DESCRIPTOR.name} has fields from a newer schema, which {form} cannot "
        "hold. Keep it binary, or call DiscardUnknownFields() first"
    )


def format_text(message: Any) -> str:
    check_writable(message, "text format")
    return _printer.multi_line(message)
