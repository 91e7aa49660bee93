"""Scores how much some bytes look like text, or like a message of a given type.

Parsing cannot tell: protobuf keeps what does not fit as unknown fields, so most files "parse" as
several types. This samples the first fields of each level instead, which works on a truncated
file too, and costs the same for any size.
"""

from __future__ import annotations

import itertools
import re

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg.errors import DecodeError
from tfmsg.files import Content
from tfmsg.formats._read._kinds import ALL_KINDS
from tfmsg.schema import is_repeated
from tfmsg.wire import DELIMITED, decode_text, fields, wire_type_of

# The scores that one sampled field adds: it matches the schema, is unexpected, or contradicts it.
_FITS = 1
_ODD = -2
_WRONG = -6

_MAX_FIELDS_PER_MESSAGE = 8
_MAX_FIELDS = 150
_MAX_DEPTH = 12
_PAST_ANY_END = 2**32

_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# UTF-16 or UTF-32: a byte order mark, four characters of ASCII with their zeros, or the start of a
# comment or an object, with which no binary message begins.
_WIDE_TEXT = re.compile(
    rb"\xff\xfe|\0{0,2}\xfe\xff|(\0{1,3}[\t-~]){4}|([\t-~]\0{1,3}){4}|(?=(?s:.)?\0)[\s\0]*[#/{]"
)
_JSON_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)


def resemblance(descriptor: Descriptor, data: Content) -> int:
    """Score how well binary data fits a message type. A score above 0 means a likely match."""
    scores: list[int] = []
    _sample(descriptor, data, 0, _PAST_ANY_END, _MAX_DEPTH, scores)
    return sum(scores)


def resembles_text(data: Content) -> bool:
    """Return whether the data begins as text in UTF-8, UTF-16 or UTF-32 does."""
    start = data[:4096]
    return bool(_WIDE_TEXT.match(start)) or not _CONTROL_CHARACTER.search(start)


def json_text(data: Content) -> str:
    """Return a JSON file's text with its comment lines left blank, so that a parser takes it."""
    # Convert line endings to LF first. The pattern ends a comment only at an LF, so in a file with
    # CR line endings one comment would swallow the rest of the text.
    return _JSON_COMMENT.sub("", decode_text(data).replace("\r\n", "\n").replace("\r", "\n"))


def could_begin_message(start: bytes) -> bool:
    """Return whether these bytes could be the start of a message in text, JSON or binary format."""
    if resembles_text(start):
        return any(mark in start for mark in b":{<")
    return any(resemblance(kind.DESCRIPTOR, start) > 0 for kind in ALL_KINDS)


def _sample(
    descriptor: Descriptor, data: Content, start: int, end: int, depth: int, scores: list[int]
) -> None:
    """Append to `scores` a score for each of a message's first fields, and for their subfields."""
    try:
        for number, wire_type, _, payload, stop in itertools.islice(
            fields(data, start, end), _MAX_FIELDS_PER_MESSAGE
        ):
            field = descriptor.fields_by_number.get(number)
            score = _score(field, wire_type, data[payload : min(stop, payload + 64)])
            scores.append(score)
            if field and field.message_type and score > 0 and depth and len(scores) < _MAX_FIELDS:
                _sample(field.message_type, data, payload, stop, depth - 1, scores)
    except IndexError:
        pass  # The file ends here.
    except DecodeError:
        scores.append(_WRONG)


def _score(field: FieldDescriptor | None, wire_type: int, payload: bytes) -> int:
    """Score one encoded field against the field that the schema declares for its number."""
    if field is None:
        return _ODD  # An unknown field may come from a newer schema.
    is_packed = wire_type == DELIMITED and is_repeated(field)
    if wire_type != wire_type_of(field) and not is_packed:
        return _WRONG
    is_binary_name = field.type == FieldDescriptor.TYPE_STRING and min(payload, default=32) < 32
    return _ODD if is_binary_name else _FITS
