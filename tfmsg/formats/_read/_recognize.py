"""Detects which message a file holds and in which format, and parses the file."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tfmsg import messages, wire
from tfmsg._wording import a
from tfmsg.errors import DecodeError, InvalidArgumentError, UnimplementedError
from tfmsg.files import Content
from tfmsg.formats._read._files import File
from tfmsg.formats._read._foreign import foreign_format
from tfmsg.formats._read._kinds import ALL_KINDS, MODEL_KINDS, Kind, kind_name
from tfmsg.formats._read._outline import Weights, read_outline
from tfmsg.formats._read._resemblance import json_text, resemblance, resembles_text
from tfmsg.schema import pb
from tfmsg.wire import try_parse

T = TypeVar("T")

_ENOUGH_RESEMBLANCE = 2
_SMALL_FILE = 4096
_FIRST_JSON_FIELD = re.compile(r'\s*\{\s*"(\w+)"')
_JSON_START = re.compile(rb"(?:\s|(?:#|//)[^\r\n]*)*+\{")
_HOW_TO_SAY = "say which with kind= (--kind)"


class Reading(NamedTuple):
    """A parsed file: its message, its format, and what else was found while reading it."""

    message: Any  # An instance of a generated protobuf class.
    format: str  # "binary", "text", "json" or "tfjs".
    weights: Weights | None = None  # Set if the message's large tensors were left in the file.
    # Set for TensorFlow.js, which keeps signatures outside the graph.
    signatures: pb.MetaGraphDef | None = None
    notes: tuple[str, ...] = ()


def read_message(file: File, kind: Kind | None) -> Reading:
    """Parse a file as binary, text or JSON. If `kind` is None, detect the type of message."""
    data = file.data
    if not data and kind in (None, *MODEL_KINDS):
        raise DecodeError(f"{file.label} is empty (0 bytes)")
    try:
        if not resembles_text(data):
            return _read_binary(file, kind)
        # A short binary message can be all printable, and even read as one long comment.
        try:
            as_text = _read_text(file, kind)
        except DecodeError:
            if binary := _printable_binary(data, kind):
                return binary
            raise
        if not as_text.message.ListFields():
            return _printable_binary(data, kind) or as_text
        return as_text
    except (DecodeError, InvalidArgumentError, UnimplementedError) as error:
        raise type(error)(f"{file.label} is {foreign_format(data) or error}") from None


def _printable_binary(data: Content, kind: Kind | None) -> Reading | None:
    """Try to parse data that looks like text as a binary message of the requested kind."""
    if kind is None or resemblance(kind.DESCRIPTOR, data) <= 0:
        return None
    message = try_parse(kind, data)
    return None if message is None else Reading(message, "binary")


def _read_text(file: File, kind: Kind | None) -> Reading:
    text = _unicode_or_refuse(wire.encode_text, file.data)
    if _JSON_START.match(text):
        return _read_json(file, kind)
    if kind is None:
        # Text format may hold any bytes, but without `kind` only valid Unicode is accepted as text.
        _unicode_or_refuse(wire.decode_text, file.data)
        kind = _kind_with_field(wire.first_field_name(text), text, "text")
    return Reading(messages.parse_text(kind, text), "text")


def _unicode_or_refuse(convert: Callable[[Content], T], data: Content) -> T:
    try:
        return convert(data)
    except DecodeError as error:
        raise DecodeError(
            f"neither a TensorFlow message nor readable text: {error}. "
            f"If it is a message in text format, {_HOW_TO_SAY}"
        ) from None


def _read_json(file: File, kind: Kind | None) -> Reading:
    text = _unicode_or_refuse(json_text, file.data)
    if '"modelTopology"' in text and kind in (None, pb.GraphDef):
        from tfmsg.formats._read._tfjs import read_graph_model

        if web := read_graph_model(text, file.path):
            return Reading(web.graph, "tfjs", web.weights, web.signatures, tuple(web.notes))
    if kind is None:
        first = _FIRST_JSON_FIELD.match(text)
        kind = _kind_with_field(first[1] if first else "", text, "JSON")
    return Reading(messages.parse_json(kind, text), "json")


def _kind_with_field(name: str, text: str | memoryview, form: str) -> Kind:
    """Return the one message type that has a field `name`, preferring the types of models.

    If there is no such type or several, raise an error about `text`, whose format is `form`.
    """
    for group in MODEL_KINDS, ALL_KINDS:
        kinds = [
            kind
            for kind in group
            if any(name in (field.name, field.json_name) for field in kind.DESCRIPTOR.fields)
        ]
        if len(kinds) == 1:
            return kinds[0]
    if kinds:
        raise InvalidArgumentError(f"{form} that could be {_either(kinds)}: {_HOW_TO_SAY}")
    lines = (line.strip() for line in wire.decode_text(text).splitlines())
    first_line = next((line for line in lines if line and not line.startswith("#")), None)
    if first_line is None:
        raise DecodeError("empty but for white space or comments")
    raise DecodeError(f"{form}, but no TensorFlow message: it begins {first_line[:40]!r}")


def _read_binary(file: File, kind: Kind | None) -> Reading:
    data = file.data
    is_asked_for = kind is not None
    if kind is None:
        kind = _most_alike(data)
    elif resemblance(kind.DESCRIPTOR, data) < 0:
        # The data fits the requested message type poorly, but that may be due to a newer schema. So
        # refuse it only if it is clearly another type of message or file.
        others = _best(MODEL_KINDS, data)
        if others or foreign_format(data):
            raise DecodeError(f"not {a(kind_name(kind))}: it looks like {_either(others)}")
    if isinstance(data, mmap.mmap) and (outline := read_outline(kind, data, file.path)):
        return Reading(outline[0], "binary", outline[1])
    if (message := try_parse(kind, data)) is not None:
        return Reading(message, "binary")
    cause, is_truncation = wire.diagnose(kind, data)
    if is_asked_for and kind not in (others := _best(MODEL_KINDS, data)):
        advice = f"it looks like {_either(others)}" if others else cause
        raise DecodeError(f"not {a(kind_name(kind))}: {advice}; check kind= (--kind)")
    state = "truncated" if is_truncation else "damaged"
    raise DecodeError(f"a {state} {kind_name(kind)} ({cause}); copy or export it again")


def _best(kinds: list[Kind], data: Content) -> list[Kind]:
    """Return the message types that binary data fits best, or [] if it fits none well enough."""
    scores = {kind: resemblance(kind.DESCRIPTOR, data) for kind in kinds}
    best = max(_ENOUGH_RESEMBLANCE, *scores.values())
    return [kind for kind, score in scores.items() if score == best]


def _most_alike(data: Content) -> Kind:
    """Detect the message type of binary data. Raise if no type fits, or several fit equally."""
    # A small message fits many types, so only models and FunctionSpec are detected without `kind`.
    kinds = _best([*MODEL_KINDS, pb.FunctionSpec], data)
    is_small = len(data) < _SMALL_FILE
    others = _best(ALL_KINDS, data) if is_small or not kinds else kinds
    if len(kinds) == 1 and kinds[0] in others:
        return kinds[0]
    if others:
        raise InvalidArgumentError(f"a message that could be {_either(others)}: {_HOW_TO_SAY}")
    raise DecodeError(
        "not a SavedModel, MetaGraphDef, GraphDef or FunctionDefLibrary: "
        f"it is binary and begins {data[:8].hex(' ')}. If it is another message, {_HOW_TO_SAY}"
    )


def _either(kinds: list[Kind]) -> str:
    """Name the candidate kinds for an error message, as in "a GraphDef or NodeDef"."""
    names = list(map(kind_name, kinds))
    return a(" or ".join(names if len(names) <= 4 else [*names[:3], "another"]))
