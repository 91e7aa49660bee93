"""MessageLite's methods that parse and serialize. A failed parse leaves the message unchanged.

No message in the schema has a required field, so a method such as `ParsePartialFromString` is the
same as the one without "Partial".
"""

from __future__ import annotations

from typing import Any, BinaryIO, Self, TypeVar, overload

from tfmsg import limits
from tfmsg._integers import checked_count
from tfmsg.errors import InvalidArgumentError, OutOfRangeError, WrongTypeError
from tfmsg.messages._handle import Handle, require_alive, wrap
from tfmsg.wire import (
    Buffer,
    BytePointerBase,
    BytesLike,
    CodedInputStream,
    CodedOutputStream,
    FileInputStream,
    FileOutputStream,
    OutString,
    Sink,
    Source,
    byte_view,
    checked_out_string,
    encode_varint,
    input_stream,
    output_stream,
    parse,
    pointer_after,
    replace_tail,
    serialize,
    stream_errors,
    try_parse,
)

B = TypeVar("B", bound=BytePointerBase)


def _require(value: object, cls: type) -> None:
    if not isinstance(value, cls):
        raise WrongTypeError(f"expected a {cls.__name__}, not {type(value).__name__}")


def _prefix(data: BytesLike, size: int | None, *, writable: bool = False) -> memoryview:
    view = byte_view(data, writable=writable)
    return view if size is None else view[: checked_count("size", size, len(view))]


class SerializationMethods(Handle):
    """The methods of MessageLite that parse and serialize."""

    __slots__ = ()

    # Flags for ParseFrom. Bit 0 clears the message first; the other bits have no effect in tfmsg.
    kMerge, kParse, kMergePartial, kParsePartial = 0, 1, 2, 3
    kMergeWithAliasing, kParseWithAliasing = 4, 5
    kMergePartialWithAliasing, kParsePartialWithAliasing = 6, 7

    @classmethod
    def FromString(cls, data: BytesLike) -> Self:
        """Parse `data` into a new message, or raise a DecodeError with the byte offset."""
        return wrap(cls, parse(cls._generated, data))

    def ParseFromString(self, data: BytesLike) -> bool:
        """Replace the content by parsing `data`. If that fails, change nothing and return False."""
        cell = self._edit()
        fresh = try_parse(self._generated, data)
        if fresh is not None:
            cell.replace(fresh)
        return fresh is not None

    def MergeFromString(self, data: BytesLike) -> bool:
        """Parse `data` and merge it in. If that fails, change nothing and return False."""
        cell = self._edit()
        if try_parse(self._generated, data) is None:
            return False
        # The bytes were already parsed once, to validate them. Parse them again instead of merging
        # that result: an explicit zero in the bytes must overwrite the field, and MergeFrom would
        # skip it.
        cell.message.MergeFromString(byte_view(data))
        cell.rebind()
        return True

    def ParseFrom(
        self, flags: int, source: Source | CodedInputStream, size: int | None = None
    ) -> bool:
        """Parse or merge, as `flags` says, all of `source` or exactly `size` bytes of it."""
        self._edit()
        if flags not in range(8):
            raise InvalidArgumentError(
                f"flags must be kParse, kMerge or one like them, not {flags}"
            )
        data: bytes | memoryview | None
        if isinstance(source, CodedInputStream):
            data = source._take_message() if size is None else source.ReadRaw(size)
        else:
            most = limits.MAX_MESSAGE_BYTES + 1
            wanted = most if size is None else min(checked_count("size", size), most)
            data = input_stream(source)._read(wanted)
        if data is None or size not in (None, len(data)):
            return False
        return self.ParseFromString(data) if flags & self.kParse else self.MergeFromString(data)

    def ParseFromArray(self, data: BytesLike, size: int | None = None) -> bool:
        """Parse the first `size` bytes of `data`, or all of them, and return whether it worked."""
        return self.ParseFromString(_prefix(data, size))

    def ParseFromCodedStream(self, stream: CodedInputStream) -> bool:
        """Parse `stream` up to its limit or its end, and return whether it worked."""
        return self.ParseFrom(self.kParse, stream)

    def MergeFromCodedStream(self, stream: CodedInputStream) -> bool:
        """Merge in `stream` up to its limit or its end, and return whether it worked."""
        return self.ParseFrom(self.kMerge, stream)

    def ParseFromZeroCopyStream(self, stream: Source) -> bool:
        """Parse the rest of `stream`, or of a binary file, and return whether it worked."""
        return self.ParseFrom(self.kParse, stream)

    def ParseFromIstream(self, file: BinaryIO) -> bool:
        """Parse the rest of a binary `file`, and return whether it worked."""
        return self.ParseFrom(self.kParse, FileInputStream(file))

    def ParseFromBoundedZeroCopyStream(self, stream: Source, size: int) -> bool:
        """Parse exactly `size` bytes of `stream`, and return whether it worked."""
        return self.ParseFrom(self.kParse, stream, size)

    def MergeFromBoundedZeroCopyStream(self, stream: Source, size: int) -> bool:
        """Merge in exactly `size` bytes of `stream`, and return whether it worked."""
        return self.ParseFrom(self.kMerge, stream, size)

    def ParseDelimitedFromCodedStream(self, stream: CodedInputStream) -> bool:
        """Read a length from `stream`, parse that many bytes, and return whether it worked.

        To tell the end of the data from damage, ask `stream.ExpectAtEnd()` first.
        """
        self._edit()
        _require(stream, CodedInputStream)
        size = stream.ReadVarintSizeAsInt()
        return size is not None and self.ParseFrom(self.kParse, stream, size)

    def SerializeAsString(self, *, deterministic: bool = False) -> bytes:
        """Return the bytes. If `deterministic`, maps are in the order that C++ writes them."""
        cell = self._target
        data = serialize(cell.message, deterministic)
        if cell.children:
            for descendant in cell.subtree():
                descendant.cached_size = None
        cell.cached_size = len(data)
        return data

    @overload
    def SerializeToString(self, *, deterministic: bool = False) -> bytes: ...
    @overload
    def SerializeToString(self, out: OutString, *, deterministic: bool = False) -> bool: ...
    def SerializeToString(
        self, out: OutString | None = None, *, deterministic: bool = False
    ) -> bytes | bool:
        """Return the bytes, as in Python, or write them to `out` and return True, as in C++.

        Args:
            out: A bytearray or a BytePointer, whose content is replaced.
            deterministic: Whether to write maps in the order that C++ does.
        """
        data = self.SerializeAsString(deterministic=deterministic)
        if out is None:
            return data
        with stream_errors():
            replace_tail(checked_out_string(out), 0, data)
        return True

    def AppendToString(self, out: OutString, *, deterministic: bool = False) -> bool:
        """Append the bytes to `out`, with maps sorted if `deterministic`, and return True."""
        return self.SerializeToZeroCopyStream(out, deterministic=deterministic)

    def SerializeToArray(
        self, out: BytesLike, size: int | None = None, *, deterministic: bool = False
    ) -> bool:
        """Write the bytes to the start of a buffer.

        Args:
            out: A writable buffer or a BytePointer.
            size: How many of its bytes may be written. By default, all.
            deterministic: Whether to write maps in the order that C++ does.

        Returns:
            False, with `out` untouched, if it is too small.
        """
        room = _prefix(out, size, writable=True)
        data = self.SerializeAsString(deterministic=deterministic)
        if len(data) > len(room):
            return False
        room[: len(data)] = data
        return True

    def SerializeToZeroCopyStream(self, stream: Sink, *, deterministic: bool = False) -> bool:
        """Write to `stream`, with maps sorted if `deterministic`. Return whether it worked."""
        return output_stream(stream).WriteRaw(self.SerializeAsString(deterministic=deterministic))

    def SerializeToOstream(self, file: BinaryIO, *, deterministic: bool = False) -> bool:
        """Write to a binary `file`, with maps sorted if `deterministic`. Return True."""
        return self.SerializeToZeroCopyStream(FileOutputStream(file), deterministic=deterministic)

    def _write_coded(self, stream: CodedOutputStream, *, delimited: bool) -> bool:
        _require(stream, CodedOutputStream)
        data = self.SerializeAsString(deterministic=stream.IsSerializationDeterministic())
        stream.WriteRaw(encode_varint(len(data)) + data if delimited else data)
        return not stream.HadError()

    def SerializeToCodedStream(self, stream: CodedOutputStream) -> bool:
        """Write the bytes to `stream`, and return whether it worked."""
        return self._write_coded(stream, delimited=False)

    def SerializeDelimitedToCodedStream(self, stream: CodedOutputStream) -> bool:
        """Write the length and then the bytes to `stream`, so that more messages can follow."""
        return self._write_coded(stream, delimited=True)

    def ByteSizeLong(self) -> int:
        """Return the number of bytes that the serialized message takes."""
        return len(self.SerializeAsString())

    def GetCachedSize(self) -> int:
        """Return the size when this message or its parent was last measured or written, or 0."""
        cell = require_alive(self._target)
        if cell.cached_size is None and any(outer.cached_size for outer in cell.ancestry()):
            return self.ByteSizeLong()
        return cell.cached_size or 0

    def SerializeWithCachedSizes(self, stream: CodedOutputStream) -> None:
        """Write the present content to `stream`, even if the cached size is out of date."""
        self.SerializeToCodedStream(stream)

    @overload
    def SerializeWithCachedSizesToArray(self, target: B) -> B: ...
    @overload
    def SerializeWithCachedSizesToArray(self, target: Buffer) -> memoryview: ...
    def SerializeWithCachedSizesToArray(self, target: BytesLike) -> Any:
        """Write the bytes to the start of `target`, and return the part of it that follows them."""
        room, data = byte_view(target, writable=True), self.SerializeAsString()
        if len(data) > len(room):
            raise OutOfRangeError(
                f"the message takes {len(data)} bytes, and the buffer has {len(room)}"
            )
        room[: len(data)] = data
        if isinstance(target, BytePointerBase):
            return pointer_after(target, len(data))
        return room[len(data) :]

    ByteSize = ByteSizeLong
    InternalSerializeWithCachedSizesToArray = SerializeWithCachedSizesToArray
    AppendPartialToString = AppendToString
    MergePartialFromBoundedZeroCopyStream = MergeFromBoundedZeroCopyStream
    MergePartialFromCodedStream = MergeFromCodedStream
    MergePartialFromString = MergeFromString
    ParsePartialFromArray = ParseFromArray
    ParsePartialFromBoundedZeroCopyStream = ParseFromBoundedZeroCopyStream
    ParsePartialFromCodedStream = ParseFromCodedStream
    ParsePartialFromIstream = ParseFromIstream
    ParsePartialFromString = ParseFromString
    ParsePartialFromZeroCopyStream = ParseFromZeroCopyStream
    SerializePartialAsString = SerializeAsString
    SerializePartialToArray = SerializeToArray
    SerializePartialToCodedStream = SerializeToCodedStream
    SerializePartialToOstream = SerializeToOstream
    SerializePartialToString = SerializeToString
    SerializePartialToZeroCopyStream = SerializeToZeroCopyStream
