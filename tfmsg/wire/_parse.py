"""Generated messages to and from bytes, with the same limits and errors on every runtime.

protobuf's own errors say neither why nor where bytes do not parse, so after a failure the bytes are
scanned again to find out.
"""

from typing import NamedTuple, TypeVar

from google.protobuf import message as protobuf
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.internal import api_implementation

from tfmsg import limits
from tfmsg._wording import a
from tfmsg.errors import DecodeError, ResourceExhaustedError
from tfmsg.schema import is_repeated
from tfmsg.wire._bytes import BytesLike
from tfmsg.wire._order import sort_maps
from tfmsg.wire._scan import (
    DELIMITED,
    FIXED_WIDTHS,
    START_GROUP,
    Buffer,
    CutShortError,
    byte_view,
    field_path,
    fields,
    read_varint,
    too_deep,
)
from tfmsg.wire._table import wire_type_of

M = TypeVar("M", bound=protobuf.Message)

PURE_PYTHON_PROTOBUF = api_implementation.Type() == "python"


class ParseFault(NamedTuple):
    """Why bytes do not parse. `is_truncation` is whether they merely end too soon."""

    cause: str
    is_truncation: bool = False


def try_parse(cls: type[M], data: BytesLike) -> M | None:
    """Return the parsed message, or None if `data` is invalid, without working out why."""
    view = data if type(data) is bytes else byte_view(data)
    if len(view) > limits.MAX_MESSAGE_BYTES:
        return None
    # The pure-Python parser is more lenient than C++, and recurses without a bound.
    if PURE_PYTHON_PROTOBUF and first_fault(cls.DESCRIPTOR, view):  # type: ignore[arg-type]
        return None
    message = cls()
    try:
        message.MergeFromString(view)  # type: ignore[arg-type]
    except protobuf.DecodeError:
        return None
    return message


def parse(cls: type[M], data: BytesLike) -> M:
    """Return the message, or raise a DecodeError with the cause and its offset."""
    message = try_parse(cls, data)
    if message is not None:
        return message
    raise DecodeError(f"not {a(cls.DESCRIPTOR.name)}: {diagnose(cls, data).cause}")


def diagnose(cls: type[M], data: BytesLike) -> ParseFault:
    """Return why `try_parse` refused the data."""
    view = byte_view(data)
    if len(view) > limits.MAX_MESSAGE_BYTES:
        return ParseFault(too_large(len(view)))
    found = first_fault(cls.DESCRIPTOR, view)  # type: ignore[arg-type]
    return found or ParseFault("protobuf rejects the encoding")


def serialize(message: protobuf.Message, deterministic: bool = False) -> bytes:
    """Return the message's bytes; if `deterministic`, exactly those that C++ writes."""
    try:
        data = message.SerializePartialToString()
    except (protobuf.EncodeError, RecursionError, ValueError) as error:
        name = message.DESCRIPTOR.name
        raise ResourceExhaustedError(
            f"cannot serialize this {name}: it is over 2 GiB or nests too deeply"
        ) from error
    if len(data) > limits.MAX_MESSAGE_BYTES:
        name = message.DESCRIPTOR.name
        raise ResourceExhaustedError(f"cannot serialize this {name}: {too_large(len(data))}")
    if not deterministic:
        return data
    return sort_maps(message.DESCRIPTOR, data, limits.MAX_NESTING)  # type: ignore[arg-type]


def copy_of(message: M) -> M:
    """Return a deep copy of a generated message."""
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def too_large(size: int) -> str:
    """Return the part of an error's message which says that `size` bytes are too many."""
    return f"{size:,} bytes is over the limit of {limits.MAX_MESSAGE_BYTES:,} (protobuf's is 2 GiB)"


def first_fault(descriptor: Descriptor, data: Buffer) -> ParseFault | None:
    """Return the first thing in `data` that C++ would reject, with its place, or None."""
    path: list[str] = []
    try:
        _check_message(descriptor, data, 0, len(data), path)
    except DecodeError as error:
        if path:
            return ParseFault(f"{error}, in {field_path(path)}")
        return ParseFault(str(error), isinstance(error, CutShortError))
    return None


def _check_message(
    descriptor: Descriptor | None, data: Buffer, start: int, end: int, path: list[str]
) -> None:
    """Raise a DecodeError for the first fault in a message, and leave its field path in `path`."""
    if len(path) > limits.MAX_NESTING:
        raise DecodeError(too_deep(start))
    for number, wire_type, _, payload, stop in fields(data, start, end):
        field = descriptor.fields_by_number.get(number) if descriptor else None
        path.append(field.name if field else str(number))
        if wire_type == START_GROUP:
            _check_message(None, data, payload, stop, path)
        elif field and wire_type == DELIMITED:
            _check_payload(field, data, payload, stop, path)
        path.pop()


def _check_payload(
    field: FieldDescriptor, data: Buffer, start: int, end: int, path: list[str]
) -> None:
    """Raise a DecodeError if a length-delimited field is no valid message, string or list."""
    if field.message_type:
        _check_message(field.message_type, data, start, end, path)
    elif field.type == FieldDescriptor.TYPE_STRING:
        try:
            str(data[start:end], "utf-8")
        except UnicodeDecodeError as error:
            raise DecodeError(f"a string is not UTF-8 at byte {start + error.start}") from None
    elif width := FIXED_WIDTHS.get(wire_type_of(field)):
        if is_repeated(field) and (end - start) % width:
            raise DecodeError(f"the packed values at byte {start} end in the middle of one")
    elif field.type != FieldDescriptor.TYPE_BYTES and is_repeated(field):
        while start < end:
            _, start = read_varint(data, start, end)
