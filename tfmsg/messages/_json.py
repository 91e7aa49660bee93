"""Generated messages to and from JSON, through protobuf's library.

Python's protobuf reads two kinds of value differently from C++, so they are checked here first. It
refuses the largest float32 as either library prints it, because that number is rounded up. And it
decodes any string as base64, by skipping the characters that do not belong there.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
from typing import Any

from google.protobuf import json_format, message as protobuf
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tfmsg import limits
from tfmsg._wording import a, brief
from tfmsg.errors import DecodeError, ResourceExhaustedError, UnimplementedError
from tfmsg.messages._json_place import place_of_fault
from tfmsg.messages._text import unknown_fields_error
from tfmsg.schema import POOL, is_map
from tfmsg.wire import BytesLike, M, clamp_to_float32, decode_text, serialize, try_parse

_LONGEST_CAUSE = 300

# Standard or URL-safe base64, with or without padding. Encoders for mail add line breaks.
_BASE64 = re.compile(r"[A-Za-z0-9+/_\-\r\n]*+={0,2}[\r\n]*")

# The exceptions that mean bad JSON input. They include Python's builtin ones, which protobuf's
# parser lets through when a value has an unexpected type.
_REFUSALS = (
    json_format.ParseError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def parse_json(cls: type[M], text: str | BytesLike) -> M:
    """Return the message that `text` spells, or raise a DecodeError with the line and column."""
    source = decode_text(text)
    if not source.lstrip().startswith("{"):
        raise _not_a(cls, "expected an object")
    try:
        return _parse(cls, json.loads(source, object_pairs_hook=_without_repeated_keys))
    except _REFUSALS as error:
        raise _not_a(cls, _with_place(_cause(error), cls, source)) from None


def parse_json_value(cls: type[M], value: object) -> M:
    """Return the message for a value from `json.loads`. Errors have no line numbers."""
    try:
        return _parse(cls, value)
    except _REFUSALS as error:
        raise _not_a(cls, _cause(error)) from None


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"duplicate key {key}")
        members[key] = value
    return members


def _parse(cls: type[M], value: object) -> M:
    members = _checked_message(cls.DESCRIPTOR, value)  # type: ignore[arg-type]
    depth = limits.MAX_NESTING + 1
    message = json_format.ParseDict(members, cls(), descriptor_pool=POOL, max_recursion_depth=depth)
    # Check the nesting depth by parsing the binary form, because the binary parser counts map
    # entries as levels, and the JSON parser's max_recursion_depth does not.
    if try_parse(cls, serialize(message)) is None:
        raise ValueError(_too_deep())
    return message


def _cause(error: Exception) -> str:
    """Return a short reason for an error that protobuf's JSON parser raised."""
    if isinstance(error, RecursionError) or "too deep" in str(error):
        return _too_deep()
    cause = str(error).partition("\n")[0].rstrip(".")
    return re.sub(r"Failed to parse (\w+) field: ", r"\1: ", cause)


def _with_place(cause: str, cls: type[M], source: str) -> str:
    """Return `cause` preceded by the line and column of the fault, if they can be found."""
    try:
        json.loads(source)
        return place_of_fault(source, lambda value: parse_json_value(cls, value)) + cause
    except json.JSONDecodeError as error:
        return f"line {error.lineno}, column {error.colno}: {error.msg}"
    except (RecursionError, ValueError):  # Too deep, or a number too long, for json.loads.
        return cause


def _too_deep() -> str:
    return f"messages nest more than {limits.MAX_NESTING} levels deep"


def _not_a(cls: type[M], cause: str) -> DecodeError:
    cause = cause if len(cause) <= _LONGEST_CAUSE else cause[:_LONGEST_CAUSE] + "..."
    return DecodeError(f"not {a(cls.DESCRIPTOR.name)} in JSON: {cause}")


def format_json(message: Any, indent: int | None) -> str:
    """Return the message as JSON, or raise if `parse_json` could not read all of it back."""
    _check_writable(message)
    try:
        text = json_format.MessageToJson(
            message, indent=indent, sort_keys=True, descriptor_pool=POOL
        )
    except (json_format.Error, protobuf.DecodeError, TypeError) as error:
        raise UnimplementedError(
            f"JSON must spell out what an Any holds, and cannot here: {error}. Use text format"
        ) from None
    # JSON writes the message inside an Any field by field, and drops its unknown fields. Detect
    # that loss by parsing the JSON back and comparing sizes.
    if '"@type"' in text and parse_json(type(message), text).ByteSize() < message.ByteSize():
        raise unknown_fields_error(message, "JSON")
    return text


def _check_writable(message: Any) -> None:
    """Raise if the message has unknown fields or nests too deeply for JSON."""
    data = serialize(message)
    known = try_parse(type(message), data)
    if known is None:
        raise ResourceExhaustedError(f"cannot write JSON: {_too_deep()}")
    known.DiscardUnknownFields()
    if known.ByteSize() != len(data):
        raise unknown_fields_error(message, "JSON")


def _checked_message(descriptor: Descriptor, value: Any) -> Any:
    """Return a copy of a message's JSON value, with floats just beyond float32's range clamped.

    Raises:
        ValueError: If a bytes field is not base64.
    """
    if not isinstance(value, dict):
        return value
    if descriptor.full_name == "google.protobuf.Any":
        try:
            descriptor = POOL.FindMessageTypeByName(str(value["@type"]).rpartition("/")[2])
        except KeyError:
            return value
    fields = _fields_by_key(descriptor)
    return {
        key: _checked_field(fields[key], member) if key in fields else member
        for key, member in value.items()
    }


@functools.cache
def _fields_by_key(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    """Return the message, bytes and float fields, keyed by both proto name and JSON name."""
    return {
        key: field
        for field in descriptor.fields
        if field.type in (field.TYPE_MESSAGE, field.TYPE_BYTES, field.TYPE_FLOAT)
        for key in (field.name, field.json_name)
    }


def _checked_field(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, list):
        return [_checked_value(field, element) for element in value]
    if isinstance(value, dict) and field.message_type and is_map(field):
        value_field = field.message_type.fields_by_name["value"]
        return {key: _checked_value(value_field, member) for key, member in value.items()}
    return _checked_value(field, value)


def _checked_value(field: FieldDescriptor, value: Any) -> Any:
    if field.message_type:
        return _checked_message(field.message_type, value)
    if field.type == field.TYPE_BYTES and isinstance(value, str) and not _BASE64.fullmatch(value):
        raise ValueError(f"{field.name}: bytes are written in base64, and {brief(value)} is not")
    if field.type == field.TYPE_FLOAT and isinstance(value, float | str):
        with contextlib.suppress(ValueError):
            clamped = clamp_to_float32(float(value))
            if math.isfinite(clamped) and clamped != float(value):
                return clamped
    return value
