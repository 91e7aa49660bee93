"""Splitting text format into words, punctuation and strings."""

import contextlib
import re

from tfmsg._wording import visible
from tfmsg.errors import DecodeError
from tfmsg.wire._scan import field_path
from tfmsg.wire._text._source import line_and_column

QUOTES = (b'"', b"'")

# White space and comments. The white space is Python's, which includes no-break spaces.
_GAP = (
    rb"(?:[ \t-\r\x1c-\x1f]++|#[^\n\r]*+|\xc2[\x85\xa0]|\xe1\x9a\x80"
    rb"|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80)*+"
)
_LEADING_GAP = re.compile(_GAP)
# Matches one token (a word, any other single byte, or nothing at the end of the text) and the white
# space and comments after it. Nothing is skipped after a quote, because a string's content starts
# there.
_TOKEN = re.compile(rb"""([\w.+-]++|.?)(?:(?<=["'])|%b)""" % _GAP, re.DOTALL)

# Matches a piece of a string literal: plain bytes, and the escapes that Python's codec decodes as
# C++ does. A piece's length is bounded, so that decoding a long string takes little extra memory.
_PIECE = (
    rb"(?:[^%b\\\n]{1,256}+"
    rb"""|\\(?:[0-3][0-7]{0,2}+|[abfnrtv\\'"]|x[0-9a-fA-F]{2})){1,4096}+"""
)
_PIECES = {quote: re.compile(_PIECE % quote) for quote in QUOTES}
_ESCAPE = re.compile(
    rb"\\(?:(?P<octal>[0-7]{1,3})"
    rb"|[xX](?P<hex>[0-9a-fA-F]{1,2})"
    rb"|(?:u|U0000)(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})"
    rb"|(?P<code>u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5})"
    rb"|N\{(?P<name>[\w -]{1,100})\}"
    rb"|(?P<other>[^xuU\n]))"
)
_LONGEST_SHOWN = 40

_NAMED_ESCAPES = dict(zip(b"\n\r\t\"'\\", "nrt\"'\\", strict=True))


def _printed(byte: int) -> str:
    """Return one byte as C++ prints it inside a string."""
    if byte in _NAMED_ESCAPES:
        return f"\\{_NAMED_ESCAPES[byte]}"
    return chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}"


_PRINTED_BYTES = [_printed(byte) for byte in range(256)]
_PRINTED_UTF8 = _PRINTED_BYTES[:0x80] + [chr(byte) for byte in range(0x80, 256)]


class Tokens:
    """A position in a text: `token` begins at `start`, and is empty at the end of the text."""

    def __init__(self, text: memoryview, offset: int = 0) -> None:
        self.text = text
        self.path: list[bytes] = []  # The names of the fields that are being read.
        self._seek(offset)

    def _seek(self, offset: int) -> None:
        self.token = b""
        self._next: int = _LEADING_GAP.match(self.text, offset).end()  # type: ignore[union-attr]
        self.take()

    def take(self) -> bytes:
        """Return the current token, and move to the next."""
        taken, self.start = self.token, self._next
        match = _TOKEN.match(self.text, self.start)
        assert match
        self.token, self._next = match[1], match.end()
        return taken

    def accept(self, token: bytes) -> bool:
        """Move past `token` if it comes next, and return whether it did."""
        if self.token != token:
            return False
        self.take()
        return True

    def take_strings(self, out: bytearray) -> None:
        """Append the value of one string, or of several adjacent ones, to `out`."""
        if self.token not in QUOTES:
            raise self.expected("a string in quotes")
        while (quote := self.token) in QUOTES:
            offset = self.start + 1
            while self.text[offset : offset + 1] != quote:
                if match := _PIECES[quote].match(self.text, offset):
                    out += match[0].decode("unicode_escape").encode("latin-1")
                elif match := _ESCAPE.match(self.text, offset):
                    out += _unescape(match)
                else:
                    raise self._broken_string(offset)
                offset = match.end()
            self._seek(offset + 1)

    def _broken_string(self, offset: int) -> DecodeError:
        sequence = bytes(self.text[offset : offset + 2])
        if sequence in (rb"\x", rb"\u", rb"\U"):
            problem = f"{sequence.decode()} lacks valid hexadecimal digits"
            return self.error(problem, offset, advice=r" Write \\ for a backslash.")
        return self.error("the string has no closing quote on its line")

    def expected(self, what: str, advice: str = "") -> DecodeError:
        """Return the error that says what should stand in place of the current token."""
        if self.token in QUOTES:
            found = "a string"
        elif self.token.isascii():
            found = shown(self.token) if self.token else "the end of the text"
        else:
            found = shown(self.text[self.start : self.start + 4].tobytes(), most=1)
        return self.error(f"expected {what}, not {found}", advice=advice)

    def error(self, problem: str, offset: int | None = None, advice: str = "") -> DecodeError:
        """Return an error with the line, column and field of `offset`, or of the current token."""
        place = line_and_column(self.text, self.start if offset is None else offset)
        field = f" (in {field_path([name.decode() for name in self.path])})" if self.path else ""
        message = f"{place}: {problem}{field}"
        return DecodeError(f"{message}.{advice}" if advice else message)


def shown(word: bytes, most: int = _LONGEST_SHOWN) -> str:
    """Return the start of a word from the text, in quotes, for an error's message."""
    text = word[: 4 * most].decode(errors="replace")
    ellipsis = "..." if 1 < most < len(text) else ""
    return f'"{visible(text[:most])}{ellipsis}"'


def escape(data: bytes, utf8: bool = False) -> bytes:
    """Return bytes as C++ prints them between quotes. With `utf8`, only ASCII is escaped."""
    printed = _PRINTED_UTF8 if utf8 else _PRINTED_BYTES
    return data.decode("latin-1").translate(printed).encode("latin-1")


def _unescape(match: re.Match[bytes]) -> bytes:
    """Return the bytes that a match of `_ESCAPE` stands for."""
    if match["octal"]:
        return bytes([int(match["octal"], 8) & 0xFF])
    if match["hex"]:
        return bytes([int(match["hex"], 16)])
    if match["high"]:
        return bytes.fromhex((match["high"] + match["low"]).decode()).decode("utf-16-be").encode()
    if match["code"]:
        code = int(match["code"][1:], 16)
        # Like C++, keep an escape whose code point is beyond Unicode as literal text.
        return chr(code).encode(errors="surrogatepass") if code <= 0x10FFFF else b"\\U%08x" % code
    # Of the remaining escapes, C++ accepts only \?. Python's protobuf also reads \N{name}, and
    # keeps an unknown escape as it is, so that "C:\data" parses.
    if match["name"]:
        with contextlib.suppress(UnicodeDecodeError):
            return match[0].decode("unicode_escape").encode()
    return b"?" if match["other"] == b"?" else match[0]
