"""Reading and writing the wire format without building messages."""

from collections.abc import Iterator
from mmap import mmap
from typing import TypeAlias

from tfmsg import limits
from tfmsg.errors import DecodeError, WrongTypeError
from tfmsg.wire._bytes import BytePointerBase, BytesLike

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap

VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)
MAX_VARINT_BYTES = 10
UINT64_MASK = 2**64 - 1

FIXED_WIDTHS = {FIXED32: 4, FIXED64: 8}

_ONE_BYTE = [bytes([size]) for size in range(0x80)]  # Short lengths, encoded ahead for speed.


class CutShortError(DecodeError):
    """The data ends in the middle of a field."""


def byte_view(data: BytesLike, *, writable: bool = False) -> memoryview:
    """Return a buffer or a BytePointer as flat bytes, copied only if it is strided."""
    try:
        view = data.asByteBuffer() if isinstance(data, BytePointerBase) else memoryview(data)
    except TypeError:
        raise WrongTypeError(f"expected a bytes-like object, not {type(data).__name__}") from None
    if writable and (view.readonly or not view.c_contiguous):
        raise WrongTypeError(f"cannot write into {type(data).__name__}; pass a bytearray")
    if not view.nbytes:
        return memoryview(bytearray())
    return view.cast("B") if view.c_contiguous else memoryview(view.tobytes())


def encode_varint(value: int) -> bytes:
    """Return `value` as a varint. A negative one takes ten bytes, as its two's complement."""
    value &= UINT64_MASK
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited(tag: bytes, payload: bytes) -> bytes:
    """Return a serialized length-delimited field: `tag`, the payload's length, and `payload`."""
    size = len(payload)
    return tag + (_ONE_BYTE[size] if size < 0x80 else encode_varint(size)) + payload


def encode_tag(number: int, wire_type: int = DELIMITED) -> bytes:
    """Return the bytes that begin a field."""
    return encode_varint(number << 3 | wire_type)


def read_varint(data: Buffer, start: int, end: int | None = None) -> tuple[int, int]:
    """Return the varint at `start`, and the offset after it."""
    end = len(data) if end is None else end
    value = 0
    for offset in range(start, min(end, start + MAX_VARINT_BYTES)):
        value |= (data[offset] & 0x7F) << 7 * (offset - start)
        if data[offset] < 0x80:
            return value & UINT64_MASK, offset + 1
    if end - start < MAX_VARINT_BYTES:
        raise CutShortError(f"the number at byte {start} is cut short")
    raise DecodeError(f"the number at byte {start} is longer than ten bytes")


def fields(
    data: Buffer, start: int = 0, end: int | None = None
) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield each field as (number, wire type, varint value or 0, payload start, payload end).

    A group's payload is its fields, without the end tag.
    """
    end = len(data) if end is None else end
    while start < end:
        number, wire_type, value, payload, stop = _read_field(data, start, end)
        if wire_type == END_GROUP:
            raise DecodeError(f"the tag at byte {start} ends a group that never began")
        start = stop
        if wire_type == START_GROUP:
            stop, start = _group_end(data, number, payload, end)
        yield number, wire_type, value, payload, stop


def _read_field(data: Buffer, start: int, end: int) -> tuple[int, int, int, int, int]:
    """Return the field at `start`, in the form that `fields` yields.

    For speed, a tag or a length of one byte is read here without a call of `read_varint`.
    """
    tag, payload = data[start], start + 1
    if tag > 0x7F:
        tag, payload = read_varint(data, start, end)
    number, wire_type = tag >> 3, tag & 7
    if not 0 < number < 2**29 or wire_type > FIXED32 or payload - start > 5:
        raise DecodeError(f"byte {start} does not begin a field (tag {tag:#x})")
    if wire_type == VARINT:
        value, stop = read_varint(data, payload, end)
        return number, wire_type, value, payload, stop
    if wire_type != DELIMITED:
        # The start and end tags of a protobuf group have no payload, so their size is 0.
        size = FIXED_WIDTHS.get(wire_type, 0)
    elif payload < end and data[payload] < 0x80:
        size, payload = data[payload], payload + 1
    else:
        size, payload = read_varint(data, payload, end)
    if size > end - payload:
        raise CutShortError(
            f"field {number} at byte {start} is cut short: "
            f"it needs {size} bytes and {end - payload} remain"
        )
    return number, wire_type, 0, payload, payload + size


def _group_end(data: Buffer, number: int, start: int, end: int) -> tuple[int, int]:
    """Return the offsets before and after the end tag of a group whose fields begin at `start`."""
    open_groups, offset = [number], start
    while offset < end:
        number, wire_type, _, _, stop = _read_field(data, offset, end)
        if wire_type == START_GROUP:
            open_groups.append(number)
            if len(open_groups) > limits.MAX_NESTING:
                raise DecodeError(too_deep(offset))
        elif wire_type == END_GROUP:
            if open_groups.pop() != number:
                raise DecodeError(f"the tag at byte {offset} ends the wrong group")
            if not open_groups:
                return offset, stop
        offset = stop
    raise CutShortError(f"the group at byte {start} is cut short")


def number_in(data: Buffer, wire_type: int, varint: int, start: int, end: int) -> int:
    """Return the value of a varint or fixed-width field that `fields` gave, as unsigned."""
    return varint if wire_type == VARINT else int.from_bytes(data[start:end], "little")


def field_path(names: list[str]) -> str:
    """Return nested fields' names as `a.b.c`, without the middle of a long path."""
    return ".".join(names if len(names) <= 8 else [*names[:4], "[...]", *names[-3:]])


def too_deep(offset: int) -> str:
    """Return the error message for messages that nest too deeply at `offset`."""
    return f"messages nest more than {limits.MAX_NESTING} levels deep at byte {offset}"
