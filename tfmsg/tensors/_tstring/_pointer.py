"""BytePointer, and the static members of Pointer that allocate or return one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Self, overload

from tfmsg._integers import checked_range, checked_slice
from tfmsg.errors import (
    InvalidArgumentError,
    OutOfRangeError,
)
from tfmsg.messages import Cursor
from tfmsg.tensors._strings import as_bytes
from tfmsg.tensors._tstring import _memory
from tfmsg.tensors._tstring._memory_pointer import (
    MemoryLike,
    MemoryPointer,
    Region,
    as_byte,
    first_bytes,
    memory_of,
    place_of,
)
from tfmsg.tensors._tstring._storage import Storage
from tfmsg.wire import BytePointerBase, BytesLike, StringLike, pointer_as_text


class RawPointer(MemoryPointer):
    """A pointer to C memory, with C's allocator as static members."""

    __slots__ = ()

    @staticmethod
    def malloc(size: int) -> BytePointer:
        """Allocate `size` bytes, which are freed by `free` or when nothing refers to them."""
        memory = _memory.malloc(checked_range("size", size, 0, sys.maxsize))
        return BytePointer._over(Storage(memory), 0, memory.size, owns=True)

    @staticmethod
    def calloc(count: int, size: int) -> BytePointer:
        """Allocate `count` elements of `size` bytes each, all zero."""
        total = checked_range("count", count, 0, sys.maxsize) * checked_range(
            "size", size, 0, sys.maxsize
        )
        return RawPointer.malloc(total).zero()

    @staticmethod
    def realloc(pointer: RawPointer | None, size: int) -> BytePointer:
        """Move the bytes of `pointer` to a new allocation of `size`. `pointer` becomes null."""
        new = RawPointer.malloc(size)
        if pointer is not None:
            RawPointer.memcpy(new, pointer, min(size, memory_of(pointer).size))
            RawPointer.free(pointer)
        return new

    @staticmethod
    def free(pointer: RawPointer | None) -> None:
        """Free the memory that `pointer` owns. Freeing None, or freeing twice, does nothing."""
        if pointer is None:
            return
        if not (isinstance(pointer, RawPointer) and (pointer.isNull() or pointer._owns())):
            raise InvalidArgumentError("only the pointer that owns memory can free it")
        pointer.deallocate()

    @staticmethod
    def memchr(pointer: MemoryLike, value: int, size: int) -> BytePointer | None:
        """Return a pointer to the first `value` in the `size` bytes at `pointer`, or None."""
        index = first_bytes(pointer, size, "searched memory").view.tobytes().find(as_byte(value))
        storage, start = place_of(pointer)
        return (
            BytePointer._over(storage, start + index, size - index, owns=False)
            if index >= 0
            else None
        )


class BytePointer(RawPointer, BytePointerBase):
    """A pointer to bytes, as in JavaCPP. tfmsg accepts one wherever it takes bytes or a string.

    It indexes like a `bytearray`, and `bytes(pointer)` copies the bytes.
    """

    __slots__ = ()
    _SIZE = 1

    def __init__(self, source: int | StringLike | None = None, /) -> None:
        """Allocate a copy of `source`, which is bytes or text, or that many zeros if a number."""
        if isinstance(source, StringLike):
            data = as_bytes(source)
            super().__init__(len(data))
            self[:] = data
        else:
            super().__init__(source)

    @overload
    def get(self, index: int = 0, /) -> int: ...
    @overload
    def get(self, out: BytesLike, offset: int = 0, length: int | None = None, /) -> Self: ...
    def get(
        self, source: int | BytesLike = 0, offset: int = 0, length: int | None = None, /
    ) -> int | Self:
        """Return one byte, as `get()` or `get(i)`, or copy bytes to a buffer and return self.

        Args:
            source: The byte's distance from the position, or the buffer to fill.
            offset: Where in the buffer to start writing.
            length: How many bytes to copy. By default, enough to fill the rest of the buffer.
        """
        view = self.asByteBuffer()
        if not isinstance(source, BytesLike):
            return view[checked_range("index", source, 0, len(view) - 1)]
        out = _part(source, offset, length)
        self.memcpy(out, self, len(out))
        return self

    @overload
    def put(self, other: int | Self, /) -> Self: ...
    @overload
    def put(self, index: int, value: int, /) -> Self: ...
    @overload
    def put(self, data: BytesLike, offset: int = 0, length: int | None = None, /) -> Self: ...
    def put(
        self, other: int | BytesLike, value: int | None = None, length: int | None = None, /
    ) -> Self:
        """Write bytes at the position, which does not move, and return self.

        The forms are `put(byte)`, `put(index, byte)` and `put(data, offset, length)`. As for any
        pointer, `put(pointer)` alone copies one element, which here is one byte.

        Args:
            other: The byte, the index or the data.
            value: The byte that goes with an index, or the offset in the data.
            length: How many bytes of the data to copy. By default, all from the offset on.
        """
        if isinstance(other, BytePointer) and value is None:
            return super().put(other)  # type: ignore[arg-type]
        if isinstance(other, BytesLike):
            data = _part(other, value or 0, length)
            self.memcpy(self, data, len(data))
        else:
            index, byte = (0, other) if value is None else (other, value)
            index = checked_range("index", index, 0, self._span().size - 1)
            self[self.position() + index] = byte
        return self

    def getStringBytes(self) -> bytes:
        """Return a copy of the bytes from the position to the limit."""
        return self.asByteBuffer()[: self._string_size()].tobytes()

    def getString(self) -> str:
        """Return the bytes from the position to the limit, decoded as UTF-8."""
        return pointer_as_text(self)

    def putString(self, text: StringLike, /) -> Self:
        """Write `text` at the position, set the limit to its end, and return self."""
        data, cursor = as_bytes(text), self._cursor()
        if cursor.is_array and len(data) > (room := cursor.capacity - cursor.position):
            raise OutOfRangeError(f"the string takes {len(data):,} bytes, and {room:,} are left")
        self._replace_tail(0, memoryview(data))
        return self

    def _string_size(self) -> int:
        view = self.asByteBuffer()
        # `BytePointer()` points to a single NUL byte, which counts as the empty C string.
        return 0 if not self._cursor().is_array and not any(view) else len(view)

    def _replace_tail(self, start: int, data: memoryview) -> None:
        self._here()[0].check_writable()
        cursor = self._cursor()
        end = cursor.position + start + len(data)
        if end > cursor.capacity:
            self._reallocate(end)
        (storage, here), cursor = self._here(), self._cursor()
        storage.write(here + start, data)
        # Add a final NUL only in memory that this pointer owns. In shared memory, the next byte may
        # be someone else's data.
        if end < cursor.capacity and cursor.owns:
            storage.write(here + start + len(data), b"\0")
        cursor.limit, cursor.is_array = end, True

    def _reallocate(self, size: int) -> None:
        """Move this pointer to new memory with room for `size` bytes and a NUL.

        Other pointers to the old memory still point there.
        """
        old = self._cursor()
        if not old.owns:
            raise OutOfRangeError(
                f"this BytePointer has room for {old.capacity:,} bytes, not {size:,}, and cannot "
                "grow because it does not own its memory"
            )
        # Double the capacity, so that many appends take linear time in total.
        capacity = max(size + 1, 2 * old.capacity)
        storage = Storage(_memory.zeroed(capacity))
        storage.write(0, self._whole().asByteBuffer())
        new = Cursor(Region(storage, 0, capacity), 0, capacity, is_array=True, owns=True)
        new.position, new.block.references = old.position, old.block.references
        self._point(new)

    def _after(self, size: int) -> Self:
        storage, start = self._here()
        return self._over(storage, start + size, self._span().size - size, owns=False)

    def __bytes__(self) -> bytes:
        return self._span().view.tobytes()

    def _whole(self) -> Self:
        """Return a pointer to index 0 of this pointer's bytes, whatever its current position."""
        (storage, start), cursor = self._here(), self._cursor()
        return self._over(storage, start - cursor.position, cursor.limit, owns=False)

    def __getitem__(self, index: int | slice) -> Any:
        view = self._whole().asByteBuffer()
        if isinstance(index, slice):
            return view[checked_slice(index)].tobytes()
        return view[checked_range("index", index, -len(view), len(view) - 1)]

    def __setitem__(self, index: int | slice, value: Any) -> None:
        whole, length = self._whole(), self.limit()
        if isinstance(index, slice):
            indices, data = range(length)[checked_slice(index)], memory_of(value).view
        else:
            first = checked_range("index", index, -length, length - 1) % length
            indices, data = range(first, first + 1), memoryview(as_byte(value))
        if indices.step != 1 or len(indices) != len(data):
            raise OutOfRangeError(f"cannot put {len(data)} bytes in the place of {indices}")
        storage, start = whole._here()
        storage.write(start + indices.start, data)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._whole().asByteBuffer())

    def __repr__(self) -> str:
        return f"<BytePointer at {self.address():#x}>"


def _part(buffer: BytesLike, offset: int, length: int | None) -> memoryview:
    """Return `length` bytes of a buffer from `offset` on, or else all the rest."""
    view = memory_of(buffer).view
    rest = view[checked_range("offset", offset, 0, len(view)) :]
    return rest if length is None else rest[: checked_range("length", length, 0, len(rest))]
