"""C++'s coded streams. Where C++ fills an out parameter, the value is returned, or None."""

from __future__ import annotations

from typing import BinaryIO, TypeAlias

from tfmsg import limits
from tfmsg._integers import checked_count, checked_range
from tfmsg.errors import DecodeError, OutOfRangeError
from tfmsg.wire._bytes import BytesLike, OutString
from tfmsg.wire._scan import MAX_VARINT_BYTES, byte_view, encode_varint, read_varint
from tfmsg.wire._zero_copy import (
    ArrayInputStream,
    FileInputStream,
    FileOutputStream,
    StringOutputStream,
    ZeroCopyInputStream,
    ZeroCopyOutputStream,
)

Source: TypeAlias = ZeroCopyInputStream | BinaryIO | BytesLike
Sink: TypeAlias = ZeroCopyOutputStream | BinaryIO | OutString

_UINT32_MASK = 2**32 - 1


def input_stream(source: Source) -> ZeroCopyInputStream:
    """Return `source` as a zero-copy stream."""
    if isinstance(source, ZeroCopyInputStream):
        return source
    if isinstance(source, BytesLike) or not hasattr(source, "read"):
        return ArrayInputStream(source)  # type: ignore[arg-type]
    # A block size of 1 prevents reading ahead, because the caller may go on reading the file
    # itself.
    return FileInputStream(source, block_size=1)


def output_stream(sink: Sink) -> ZeroCopyOutputStream:
    """Return `sink` as a zero-copy stream."""
    if isinstance(sink, ZeroCopyOutputStream):
        return sink
    if isinstance(sink, OutString) or not hasattr(sink, "write"):
        return StringOutputStream(sink)  # type: ignore[arg-type]
    return FileOutputStream(sink)


class CodedInputStream:
    """Reads varints, tags and raw bytes.

    It never reads ahead, so a zero-copy stream or a file is always just past what was read.

    Args:
        source: A buffer, a binary file or a zero-copy stream.
        size: How many bytes of a buffer to use; by default all.
    """

    def __init__(self, source: Source, size: int | None = None) -> None:
        self._stream = input_stream(source) if size is None else ArrayInputStream(source, size)  # type: ignore[arg-type]
        self._position = 0
        self._limit: int | None = None
        self._total_limit: int | None = None
        self._last_tag = 0
        self._ended_cleanly = False

    def _take(self, size: int) -> bytes | memoryview:
        """Read `size` bytes, or fewer if a limit or the end comes first."""
        ends = [end - self._position for end in (self._limit, self._total_limit) if end is not None]
        data = self._stream._read(min([size, *ends]))
        self._position += len(data)
        return data

    def _take_message(self) -> bytes | memoryview | None:
        """Read the bytes up to the current limit, or to the end of the input if there is none.

        Return None if the input ends before the limit, or is too long for a message.
        """
        data = self._take(limits.MAX_MESSAGE_BYTES + 1)
        self._last_tag = 0
        self._ended_cleanly = self.ExpectAtEnd()
        return data if self._ended_cleanly else None

    def ReadRaw(self, size: int) -> bytes | None:
        """Return the next `size` bytes, or None if there are fewer."""
        data = self._take(checked_count("size", size))
        return bytes(data) if len(data) == size else None

    ReadString = ReadRaw

    def Skip(self, count: int) -> bool:
        """Pass over `count` bytes. Return False if there are fewer."""
        return len(self._take(checked_count("count", count))) == count

    def ReadVarint64(self) -> int | None:
        """Return the next varint, or None if it is cut short or too long."""
        encoded = bytearray()
        while len(encoded) < MAX_VARINT_BYTES and (byte := self._take(1)):
            encoded += byte
            if byte[0] < 0x80:
                break
        try:
            return read_varint(encoded, 0)[0]
        except DecodeError:
            return None

    def ReadVarint32(self) -> int | None:
        """Return the low 32 bits of the next varint, or None if there is none."""
        value = self.ReadVarint64()
        return None if value is None else value & _UINT32_MASK

    def ReadVarintSizeAsInt(self) -> int | None:
        """Return the next varint, or None if there is none or it does not fit an int32."""
        value = self.ReadVarint64()
        return None if value is None or value >= 2**31 else value

    def _read_fixed(self, size: int) -> int | None:
        data = self.ReadRaw(size)
        return None if data is None else int.from_bytes(data, "little")

    def ReadLittleEndian32(self) -> int | None:
        """Return the next four bytes as an unsigned number, or None if there are fewer."""
        return self._read_fixed(4)

    def ReadLittleEndian64(self) -> int | None:
        """Return the next eight bytes as an unsigned number, or None if there are fewer."""
        return self._read_fixed(8)

    def ReadTag(self) -> int:
        """Return the next tag, or 0 at the end or on bad input. See `ConsumedEntireMessage`."""
        self._ended_cleanly = self.ExpectAtEnd()
        self._last_tag = self.ReadVarint32() or 0
        return self._last_tag

    def LastTagWas(self, tag: int) -> bool:
        """Return whether `ReadTag` last returned `tag`."""
        return self._last_tag == tag

    def ConsumedEntireMessage(self) -> bool:
        """Return whether reading stopped at the limit or the end, and not at bad input."""
        return self._ended_cleanly

    def ExpectAtEnd(self) -> bool:
        """Return whether the limit is reached or, without one, the input is used up."""
        if self._limit is not None:
            return self._position == self._limit
        while (chunk := self._stream.Next()) is not None:
            if chunk:
                self._stream.BackUp(len(chunk))
                return False
        return True

    def PushLimit(self, size: int) -> int | None:
        """Allow at most `size` more bytes to be read. Return the argument for `PopLimit`."""
        previous, end = self._limit, self._position + checked_count("limit", size)
        self._limit = end if previous is None else min(end, previous)
        return previous

    def PopLimit(self, previous: int | None) -> None:
        """Go back to the limit `previous`, which `PushLimit` returned."""
        if previous is not None and previous < self._position:
            raise OutOfRangeError("limits must be popped in the reverse order of pushing")
        self._limit = previous
        self._ended_cleanly = False

    def BytesUntilLimit(self) -> int:
        """Return how many bytes the limit still allows, or -1 if there is no limit."""
        return -1 if self._limit is None else self._limit - self._position

    def SetTotalBytesLimit(self, size: int) -> None:
        """Allow at most `size` bytes to be read in all, counted from the start."""
        self._total_limit = max(checked_count("limit", size), self._position)

    def CurrentPosition(self) -> int:
        """Return how many bytes have been read."""
        return self._position


def _in_range(value: int, lowest: int, bits: int) -> int:
    return checked_range("the value", value, lowest, lowest + 2**bits - 1)


class CodedOutputStream:
    """Writes varints, tags and raw bytes.

    It has no buffer, so nothing needs flushing. After a write that does not fit, `HadError` is
    true and no more is written.

    Args:
        sink: A bytearray, a BytePointer, a binary file or a zero-copy stream.
    """

    def __init__(self, sink: Sink) -> None:
        self._stream = output_stream(sink)
        self._count = 0
        self._failed = False
        self._deterministic = False

    def WriteRaw(self, data: BytesLike) -> None:
        """Write `data` as it is."""
        view = byte_view(data)
        self._failed = self._failed or not self._stream.WriteRaw(view)
        self._count += 0 if self._failed else len(view)

    def WriteString(self, text: str | BytesLike) -> None:
        """Write `text` without a length. A str is written as UTF-8."""
        self.WriteRaw(text.encode() if isinstance(text, str) else text)

    def WriteVarint32(self, value: int) -> None:
        """Write the unsigned 32-bit `value` as a varint."""
        self.WriteRaw(encode_varint(_in_range(value, 0, 32)))

    WriteTag = WriteVarint32

    def WriteVarint32SignExtended(self, value: int) -> None:
        """Write the signed 32-bit `value` as a varint. A negative one takes ten bytes."""
        self.WriteRaw(encode_varint(_in_range(value, -(2**31), 32)))

    def WriteVarint64(self, value: int) -> None:
        """Write the unsigned 64-bit `value` as a varint."""
        self.WriteRaw(encode_varint(_in_range(value, 0, 64)))

    def WriteLittleEndian32(self, value: int) -> None:
        """Write the unsigned `value` in four bytes."""
        self.WriteRaw(_in_range(value, 0, 32).to_bytes(4, "little"))

    def WriteLittleEndian64(self, value: int) -> None:
        """Write the unsigned `value` in eight bytes."""
        self.WriteRaw(_in_range(value, 0, 64).to_bytes(8, "little"))

    @staticmethod
    def VarintSize32(value: int) -> int:
        """Return how many bytes `WriteVarint32` takes for `value`."""
        return len(encode_varint(_in_range(value, 0, 32)))

    @staticmethod
    def VarintSize64(value: int) -> int:
        """Return how many bytes `WriteVarint64` takes for `value`."""
        return len(encode_varint(_in_range(value, 0, 64)))

    def SetSerializationDeterministic(self, deterministic: bool) -> None:
        """Have messages written with their maps sorted by key, if `deterministic`."""
        self._deterministic = deterministic

    def IsSerializationDeterministic(self) -> bool:
        """Return whether messages are written with their maps sorted by key."""
        return self._deterministic

    def ByteCount(self) -> int:
        """Return how many bytes have been written."""
        return self._count

    def HadError(self) -> bool:
        """Return whether a write did not fit."""
        return self._failed
