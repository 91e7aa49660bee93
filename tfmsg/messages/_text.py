"""Generated messages to and from text format. `tfmsg.wire` does the reading and printing."""

from __future__ import annotations

import re
import sys
from typing import Any, NoReturn

from tfmsg import wire
from tfmsg._wording import a
from tfmsg.errors import DataLossError, DecodeError
from tfmsg.wire import BytesLike, M


def parse_text(cls: type[M], text: str | BytesLike) -> M:
    """Return the message that `text` spells, or raise a DecodeError with the line and column."""
    try:
        data = wire.text_to_wire(cls.DESCRIPTOR, text)  # type: ignore[arg-type]
    except DecodeError as error:
        raise DecodeError(f"not {a(cls.DESCRIPTOR.name)} in text format: {error}") from None
    return wire.parse(cls, data)


def format_text(message: Any) -> bytearray:
    """Return the message as ASCII text format, or raise if it has unknown fields."""

    def refuse(_fields: bytes, _depth: int) -> NoReturn:
        raise unknown_fields_error(message, "text format")

    data = wire.serialize(message, deterministic=True)
    return wire.wire_to_text(message.DESCRIPTOR, data, print_unknown=refuse)


def debug_string(message: Any, *, utf8: bool = False) -> str:
    """Return the message as text, at any depth of nesting and with unknown fields by number."""
    text = wire.wire_to_text(message.DESCRIPTOR, _sorted_bytes(message), utf8=utf8)
    # The text may hold invalid UTF-8, because upb does not validate every string in a map.
    return text.decode(errors="backslashreplace")


def short_debug_string(message: Any, most: int | None = None) -> str:
    """Return `debug_string` on one line, cut to `most` characters."""
    # Print only enough of the multi-line text to leave `most` characters once it is joined into one
    # line. The bound is quadratic because of indentation: each line adds at least two characters to
    # the result, and is indented at most two spaces more than the line before.
    enough = sys.maxsize if most is None else (most + 2) ** 2
    lines = wire.wire_to_text(message.DESCRIPTOR, _sorted_bytes(message), enough=enough)
    text = re.sub(r"\n *", " ", lines.decode()).removesuffix(" ")
    return text if most is None or len(text) <= most else text[:most] + "..."


def _sorted_bytes(message: Any) -> bytes:
    return wire.sort_maps(message.DESCRIPTOR, wire.serialize(message), nesting=sys.maxsize)


def unknown_fields_error(message: Any, form: str) -> DataLossError:
    """Return the error for a message whose unknown fields the format `form` would drop."""
    return DataLossError(
        f"this {message.DESCRIPTOR.name} has fields from a newer schema, which {form} cannot "
        "hold. Keep it binary, or call DiscardUnknownFields() first"
    )
