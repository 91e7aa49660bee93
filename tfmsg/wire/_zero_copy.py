"""C++'s zero-copy streams, which hand out their own buffers instead of filling the caller's."""

from __future__ import annotations

import abc
import contextlib
import warnings
from collections.abc import Iterator
from typing import BinaryIO, Self

from tfmsg._integers import checked_count
from tfmsg.errors import Error, FailedPreconditionError, UnavailableError, WrongTypeError
from tfmsg.wire._bytes import BytesLike, OutString, checked_out_string, replace_tail, string_size
from tfmsg.wire._scan import byte_view

_BLOCK_SIZE = 1 << 16
# A file is read at most this many bytes at a time, so that a corrupt length field cannot force a
# huge allocation.
_LARGEST_READ = 1 << 24


@contextlib.contextmanager
def stream_errors() -> Iterator[None]:
    """Convert the exceptions of files and bytearrays into tfmsg's errors."""
    try:
        yield
    except BufferError:
        raise FailedPreconditionError(
            "the bytearray cannot grow while a view or a stream reads it"
        ) from None
    except Error:
        # Let tfmsg's own errors through unchanged, though some are also TypeErrors or ValueErrors.
        raise
    except (UnicodeError, TypeError):
        raise WrongTypeError("the file is open as text; use mode 'rb' or 'wb'") from None
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot use the file: {error}") from error


def _file(file: BinaryIO, method: str) -> BinaryIO:
    if not hasattr(file, method):
        raise WrongTypeError(f"expected an open binary file, not {type(file).__name__}")
    return file


class ZeroCopyInputStream(abc.ABC):
    """A source of bytes. Subclass it to add one."""

    @abc.abstractmethod
    def Next(self) -> memoryview | None:
        """Return the next chunk, or None at the end."""

    @abc.abstractmethod
    def BackUp(self, count: int) -> None:
        """Give back the last `count` bytes of the chunk that `Next` last returned."""

    @abc.abstractmethod
    def ByteCount(self) -> int:
        """Return how many bytes have been read."""

    def _read(self, size: int) -> bytes | memoryview:
        """Return the next `size` bytes, or fewer at the end. A single chunk is not copied."""
        # A stream may reuse its buffer at the next call of `Next`, so each chunk is copied before
        # the next one is read.
        earlier = bytearray()
        for chunk in iter(LimitingInputStream(self, size).Next, None):
            if len(chunk) == size:
                return chunk
            earlier += chunk
        return memoryview(earlier)

    def Skip(self, count: int) -> bool:
        """Pass over `count` bytes. Return False if the stream ends first."""
        count = checked_count("count", count)
        while count > 0:
            chunk = self.Next()
            if chunk is None:
                return False
            count -= len(chunk)
        if count:
            self.BackUp(-count)
        return True


class ZeroCopyOutputStream(abc.ABC):
    """A destination for bytes. Subclass it to add one."""

    @abc.abstractmethod
    def Next(self) -> memoryview | None:
        """Return a buffer to fill, valid until the next call; or None if there is no more room."""

    @abc.abstractmethod
    def BackUp(self, count: int) -> None:
        """Give back the last `count` bytes of the buffer that `Next` last returned, unwritten."""

    @abc.abstractmethod
    def ByteCount(self) -> int:
        """Return how many bytes have been written."""

    def WriteRaw(self, data: BytesLike) -> bool:
        """Write all of `data`. Return False if there is no room."""
        rest = byte_view(data)
        while rest:
            room = self.Next()
            if room is None:
                return False
            size = min(len(room), len(rest))
            room[:size], rest = rest[:size], rest[size:]
            if size < len(room):
                self.BackUp(len(room) - size)
        return True


class _ArrayStream:
    """The base of both array streams: a position in a buffer, which moves a block at a time."""

    def __init__(self, buffer: memoryview, size: int | None, block_size: int) -> None:
        self._buffer = (
            buffer if size is None else buffer[: checked_count("size", size, len(buffer))]
        )
        self._block_size = block_size if block_size > 0 else len(buffer)
        self._offset = self._last_size = 0

    def Next(self) -> memoryview | None:
        """Return the next block of the buffer, or None at its end."""
        chunk = self._buffer[self._offset : self._offset + self._block_size]
        self._last_size = len(chunk)
        self._offset += self._last_size
        return chunk or None

    def BackUp(self, count: int) -> None:
        """Give back the last `count` bytes of the block that `Next` last returned."""
        self._offset -= checked_count("the count to back up", count, self._last_size)
        self._last_size -= count

    def ByteCount(self) -> int:
        """Return the position in the buffer."""
        return self._offset


class ArrayInputStream(_ArrayStream, ZeroCopyInputStream):
    """Reads a buffer without copying it.

    Args:
        data: The buffer.
        size: How many of its bytes to read; by default all.
        block_size: The most that `Next` returns at a time; by default all.
    """

    def __init__(self, data: BytesLike, size: int | None = None, block_size: int = -1) -> None:
        super().__init__(byte_view(data), size, block_size)

    def _read(self, size: int) -> memoryview:
        data = self._buffer[self._offset : self._offset + size]
        self._offset, self._last_size = self._offset + len(data), 0
        return data


class ArrayOutputStream(_ArrayStream, ZeroCopyOutputStream):
    """Fills a buffer of fixed size. A write that does not fit leaves it untouched.

    Args:
        data: The buffer, which must be writable.
        size: How many of its bytes to use; by default all.
        block_size: The most that `Next` returns at a time; by default all.
    """

    def __init__(self, data: BytesLike, size: int | None = None, block_size: int = -1) -> None:
        super().__init__(byte_view(data, writable=True), size, block_size)

    def WriteRaw(self, data: BytesLike) -> bool:
        return len(byte_view(data)) <= len(self._buffer) - self._offset and super().WriteRaw(data)


class StringOutputStream(ZeroCopyOutputStream):
    """Appends to `target`, which is a bytearray or a BytePointer."""

    def __init__(self, target: OutString) -> None:
        self._target = checked_out_string(target)
        self._view = memoryview(b"")

    def _release_view(self) -> None:
        # A bytearray cannot change size while a view of it is alive.
        self._view.release()
        self._view = memoryview(b"")

    def Next(self) -> memoryview:
        self.WriteRaw(bytes(_BLOCK_SIZE))
        self._view = byte_view(self._target)[-_BLOCK_SIZE:]
        return self._view

    def BackUp(self, count: int) -> None:
        checked_count("the count to back up", count, len(self._view))
        self._release_view()
        with stream_errors():
            replace_tail(self._target, self.ByteCount() - count, b"")

    def ByteCount(self) -> int:
        return string_size(self._target)

    def WriteRaw(self, data: BytesLike) -> bool:
        self._release_view()
        view = byte_view(data)
        with stream_errors():
            replace_tail(self._target, self.ByteCount(), view)
        return True


class FileInputStream(ZeroCopyInputStream):
    """Reads a binary file object, and leaves it open.

    Args:
        file: The file.
        block_size: How far `Next` reads ahead; by default 64 KiB.
    """

    def __init__(self, file: BinaryIO, block_size: int = -1) -> None:
        self._file = _file(file, "read")
        self._block_size = block_size if block_size > 0 else _BLOCK_SIZE
        self._block = ArrayInputStream(b"")
        self._before_block = 0

    def Next(self) -> memoryview | None:
        if (rest := self._block.Next()) is not None:
            return rest
        block = ArrayInputStream(self._fetch(self._block_size))
        self._before_block += self._block.ByteCount()
        self._block = block
        return self._block.Next()

    def _fetch(self, size: int) -> bytes:
        with stream_errors():
            return b"" + self._file.read(size)  # Raises TypeError for a text file.

    def _read(self, size: int) -> bytes:
        parts: list[bytes | memoryview] = [self._block._read(size)]
        size -= len(parts[0])
        while size and (data := self._fetch(min(size, _LARGEST_READ))):
            parts.append(data)
            size -= len(data)
            self._before_block += len(data)
        return b"".join(parts)

    def BackUp(self, count: int) -> None:
        self._block.BackUp(count)

    def ByteCount(self) -> int:
        return self._before_block + self._block.ByteCount()


class FileOutputStream(ZeroCopyOutputStream):
    """Writes to the binary file object `file`, and leaves it open.

    `WriteRaw` passes data to the file at once. Data put in a buffer from `Next` may not reach the
    file until `Flush` is called.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._pending = bytearray()
        self._file = _file(file, "write")
        self._pending_stream = StringOutputStream(self._pending)
        self._written = 0

    def Next(self) -> memoryview:
        self.WriteRaw(b"")
        return self._pending_stream.Next()

    def BackUp(self, count: int) -> None:
        self._pending_stream.BackUp(count)

    def ByteCount(self) -> int:
        return self._written + len(self._pending)

    def WriteRaw(self, data: BytesLike) -> bool:
        self._pending_stream.BackUp(0)
        pending = bytes(self._pending)
        self._pending.clear()
        for rest in memoryview(pending), byte_view(data):
            while rest:  # Loop, because an unbuffered file may write only a part of the data.
                with stream_errors():
                    taken = self._file.write(rest)
                if not taken:
                    raise FailedPreconditionError("the file takes no bytes; is it non-blocking?")
                self._written += taken
                rest = rest[taken:]
        return True

    def Flush(self) -> bool:
        """Write out the buffer from `Next`, flush the file, and return True."""
        self.WriteRaw(b"")
        with stream_errors():
            self._file.flush()
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.Flush()

    def __del__(self) -> None:
        # C++'s destructor also writes out what is left in the buffer from Next.
        if size := len(self._pending):
            try:
                self.WriteRaw(b"")
            except Error as error:
                lost = f"{size:,} bytes of a FileOutputStream were never flushed: {error}"
                warnings.warn(lost, RuntimeWarning, stacklevel=2)


class LimitingInputStream(ZeroCopyInputStream):
    """Reads at most `limit` bytes of the stream `source`, and leaves it just after them."""

    def __init__(self, source: ZeroCopyInputStream, limit: int) -> None:
        if not isinstance(source, ZeroCopyInputStream):
            raise WrongTypeError(f"expected a ZeroCopyInputStream, not {type(source).__name__}")
        self._source = source
        self._limit = checked_count("limit", limit)
        self._offset = 0

    def Next(self) -> memoryview | None:
        left = self._limit - self._offset
        chunk = self._source.Next() if left else None
        if chunk is None:
            return None
        if len(chunk) > left:
            self._source.BackUp(len(chunk) - left)
            chunk = chunk[:left]
        self._offset += len(chunk)
        return chunk

    def BackUp(self, count: int) -> None:
        self._source.BackUp(count)
        self._offset -= count

    def ByteCount(self) -> int:
        return self._offset
