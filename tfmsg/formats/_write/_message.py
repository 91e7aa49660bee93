"""One message as one file, in binary, text or JSON format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from tfmsg.errors import DataLossError, InvalidArgumentError
from tfmsg.files import PathLike, as_path, check_file_output, write_atomically
from tfmsg.formats._read._kinds import resolve_kind
from tfmsg.messages import Handle, format_json, format_text, is_message, unwrap
from tfmsg.saved_model import MetaGraph
from tfmsg.schema import POOL, pb
from tfmsg.wire import copy_of, serialize, try_parse

FORMATS = ("binary", "text", "json")

_SUFFIXES = {
    **dict.fromkeys([".pb", ".binpb", ".meta"], "binary"),
    **dict.fromkeys([".pbtxt", ".pbtext", ".txtpb", ".textproto", ".prototxt", ".txt"], "text"),
    ".json": "json",
}


def format_of(path: PathLike) -> str | None:
    """Return the format that a file's suffix stands for, or None for an unknown suffix."""
    return _SUFFIXES.get(as_path(path).suffix.lower())


def encode(message: Any, format: str) -> bytes:
    """Serialize a message in binary, text or JSON format. Equal messages give equal bytes."""
    if format not in FORMATS:
        raise InvalidArgumentError(f"format must be 'binary', 'text' or 'json', not {format!r}")
    if isinstance(message, Handle):
        message = unwrap(resolve_kind(type(message)), message)
    if format == "binary":
        return serialize(message, deterministic=True)
    try:
        if format == "text":
            return bytes(format_text(message))
        return f"{format_json(message, 2)}\n".encode()
    except DataLossError:
        raise DataLossError(
            f"this {message.DESCRIPTOR.name} has unknown fields, which {format} format would drop. "
            "Keep it binary, or give them up with `tfmsg convert --drop-unknown-fields` "
            "(drop_unknown_fields=True in Model.save)"
        ) from None


def lossy_payloads(message: Any) -> Iterator[tuple[Any, bytes]]:
    """Yield each Any whose unknown fields JSON would drop, with the bytes of its known fields."""
    for packed in _payloads(message):
        try:
            descriptor = POOL.FindMessageTypeByName(packed.TypeName())
        except KeyError:
            continue
        if (inner := try_parse(GetMessageClass(descriptor), packed.value)) is not None:
            # Use a copy: pure-Python protobuf's cached ByteSize survives DiscardUnknownFields.
            known = copy_of(inner)
            known.DiscardUnknownFields()
            if known.ByteSize() != inner.ByteSize():
                yield packed, serialize(known, deterministic=True)


def _payloads(message: Any) -> Iterator[Any]:
    """Yield the `Any` messages in a MetaGraphDef, or in every meta graph of a SavedModel."""
    if isinstance(message, pb.SavedModel):
        for graph in message.meta_graphs:
            yield from MetaGraph(graph).packed_messages()
    elif isinstance(message, pb.MetaGraphDef):
        yield from MetaGraph(message).packed_messages()


def save_message(
    message: Any, path: PathLike, *, format: str | None = None, force: bool = False
) -> None:
    """Write a message in `format`, or else as the file's suffix says, or else in binary."""
    is_saved_model = is_message(pb.SavedModel, message)
    check_file_output(path, force=force, is_saved_model=is_saved_model)
    data = encode(message, format or format_of(path) or "binary")
    write_atomically(path, [data], force=force, is_saved_model=is_saved_model)
