"""Generated messages to and from protobuf's JSON."""

from __future__ import annotations

import json
import re
from typing import Any

from google.protobuf import json_format, message as protobuf

from tfmsg import limits
from tfmsg.errors import UnimplementedError
from tfmsg.messages._json_place import place_of_fault
from tfmsg.messages._text import (
    check_writable,
    decode_text,
    describe_failure,
    not_a,
    within_limits,
    would_drop,
)
from tfmsg.schema._pool import POOL
from tfmsg.wire._parse import M

_FLOAT32_MAX = 3.4028234663852886e38
_DOUBLE_FIELD = re.compile("double|dcomplex|float64")
_REFUSALS = (json_format.ParseError, RecursionError, TypeError, ValueError)


def parse_json(cls: type[M], text: str | bytes) -> M:
    source = decode_text(text)
    if not source.lstrip().startswith("{"):
        raise not_a(cls, "JSON", "expected an object")
    try:
        return _parse(cls, source)
    except _REFUSALS as error:
        raise not_a(cls, "JSON", _with_place(describe_failure(error), cls, source)) from None


def _parse(cls: type[M], source: str) -> M:
    source, depth = _with_largest_floats_exact(source), limits.MAX_NESTING + 1
    message = json_format.Parse(source, cls(), descriptor_pool=POOL, max_recursion_depth=depth)
    return within_limits(message)


def parse_json_value(cls: type[M], value: object) -> M:
    """From what `json.loads` gave. An error has no line, for there is no text."""
    try:
        return _parse(cls, json.dumps(value))
    except _REFUSALS as error:
        raise not_a(cls, "JSON", describe_failure(error)) from None


def _with_place(cause: str, cls: type[M], source: str) -> str:
    try:
        json.loads(source)
        return place_of_fault(source, lambda value: parse_json_value(cls, value)) + cause
    except json.JSONDecodeError as error:
        return f"line {error.lineno}, column {error.colno}: {error.msg}"
    except (RecursionError, ValueError):  # Nesting or a number that Python itself cannot take.
        return cause


def _with_largest_floats_exact(source: str) -> str:
    """protobuf prints the largest float32 rounded up, and then refuses that as too large."""

    def exact(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(exact, value))
        return (
            {3.4028235e38: _FLOAT32_MAX, -3.4028235e38: -_FLOAT32_MAX}.get(value, value)
            if isinstance(value, float)
            else value
        )

    def mend(members: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value if _DOUBLE_FIELD.match(key) else exact(value)
            for key, value in members.items()
        }

    return json.dumps(json.loads(source, object_hook=mend)) if "3.4028235" in source else source


def format_json(message: Any, indent: int | None) -> str:
    check_writable(message, "JSON")
    try:
        text = json_format.MessageToJson(
            message, indent=indent, sort_keys=True, descriptor_pool=POOL
        )
    except (json_format.Error, protobuf.DecodeError, TypeError) as error:
        raise UnimplementedError(
            f"JSON must spell out what an Any holds, and cannot here: {error}. Use text format"
        ) from None
    # JSON spells out what an Any holds, so unknown fields in there would go too.
    if '"@type"' in text and parse_json(type(message), text).ByteSize() < message.ByteSize():
        raise would_drop(message, "JSON")
    return text
