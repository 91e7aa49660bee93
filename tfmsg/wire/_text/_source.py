"""Decodes the input of the text and JSON parsers, and finds lines and columns in it."""

from tfmsg.errors import DecodeError, WrongTypeError
from tfmsg.wire._bytes import BytesLike, pointer_as_bytes
from tfmsg.wire._scan import byte_view


def decode_text(text: str | BytesLike) -> str:
    """Return the text as a str. Bytes are UTF-8, -16 or -32, with or without a byte order mark."""
    if isinstance(text, str):
        return text.removeprefix("\ufeff")
    view = _text_bytes(text)
    try:
        return str(view, _encoding(view))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        place = f"{line_and_column(before, len(before))} (byte {error.start})"
        raise DecodeError(f"the text is not {error.encoding} at {place}") from None


def encode_text(text: str | BytesLike) -> memoryview:
    """Return the text as UTF-8 without a byte order mark.

    UTF-8 is neither copied nor checked, because text format allows any bytes in its strings and
    comments.
    """
    if not isinstance(text, str):
        view = _text_bytes(text)
        if (encoding := _encoding(view)).startswith("utf-8"):
            return view[3:] if encoding == "utf-8-sig" else view
    return memoryview(decode_text(text).encode(errors="surrogatepass"))


def _text_bytes(text: BytesLike) -> memoryview:
    try:
        return byte_view(pointer_as_bytes(text))
    except WrongTypeError:
        raise WrongTypeError(f"expected text, not {type(text).__name__}") from None


def _encoding(view: memoryview) -> str:
    # Imported here to keep start-up fast, because every use of tfmsg's messages imports this
    # module.
    import json

    return json.detect_encoding(bytes(view[:4]))


def line_and_column(source: str | memoryview, offset: int) -> str:
    """Return words such as "line 3, column 5". Lines end with LF, CRLF or CR."""
    before = source[:offset]
    if not isinstance(before, str):
        before = str(before, "utf-8", "replace")
    line = 1 + before.count("\n") + before.count("\r") - before.count("\r\n")
    column = len(before) - max(before.rfind("\n"), before.rfind("\r"))
    return f"line {line}, column {column}"
