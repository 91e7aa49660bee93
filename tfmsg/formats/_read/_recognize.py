"""Tell by its content what message a file holds, and in which format, and parse it."""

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
    message: Any  # A generated one.
    format: str  # "binary", "text", "json" or "tfjs".
    weights: Weights | None = None  # If the message is only an outline.
    signatures: pb.MetaGraphDef | None = None  # If the file keeps them apart from its message.
    notes: tuple[str, ...] = ()


def read_message(file: File, kind: Kind | None) -> Reading:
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
        is_empty = not as_text.message.ListFields()
        return (is_empty and _printable_binary(data, kind)) or as_text
    except (DecodeError, InvalidArgumentError, UnimplementedError) as error:
        raise type(error)(f"{file.label} is {foreign_format(data) or error}") from None


def _printable_binary(data: Content, kind: Kind | None) -> Reading | None:
    if kind is None or resemblance(kind.DESCRIPTOR, data) <= 0:
        return None
    message = try_parse(kind, data)
    return None if message is None else Reading(message, "binary")


def _read_text(file: File, kind: Kind | None) -> Reading:
    text = _unicode_or_refuse(wire.encode_text, file.data)
    if _JSON_START.match(text):
        return _read_json(file, kind)
    if kind is None:
        # Text format may hold any bytes, but only Unicode is taken for it without being asked.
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
    data, is_asked_for = file.data, kind is not None
    if kind is None:
        kind = _most_alike(data)
    elif resemblance(kind.DESCRIPTOR, data) < 0:
        # It may only be from a newer schema, so it is refused only if it is plainly another kind.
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
    scores = {kind: resemblance(kind.DESCRIPTOR, data) for kind in kinds}
    best = max(_ENOUGH_RESEMBLANCE, *scores.values())
    return [kind for kind, score in scores.items() if score == best]


def _most_alike(data: Content) -> Kind:
    # A small message fits many types, so only these are taken without being asked for.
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
    names = list(map(kind_name, kinds))
    return a(" or ".join(names if len(names) <= 4 else [*names[:3], "another"]))
