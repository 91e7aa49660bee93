"""The members of Pointer that read and write raw memory. Each one checks its bounds."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar

from tfmsg import limits
from tfmsg._integers import checked_range
from tfmsg._wording import brief
from tfmsg.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    WrongTypeError,
)
from tfmsg.messages import Block, Cursor, Pointer
from tfmsg.tensors._tstring import _memory
from tfmsg.tensors._tstring._layout import SIZE
from tfmsg.tensors._tstring._memory import Memory
from tfmsg.tensors._tstring._storage import Storage
from tfmsg.wire import BytesLike

if TYPE_CHECKING:
    from numpy.typing import NDArray

MemoryLike: TypeAlias = "MemoryPointer | BytesLike | NDArray[Any]"
"""A pointer to C memory, or a contiguous Python buffer."""

D = TypeVar("D", bound=MemoryLike)


class Region(Block[None]):
    """The bytes that several pointers can share: those of `storage` from the offset `start` on."""

    def __init__(self, storage: Storage, start: int, length: int) -> None:
        super().__init__(length, lambda _: None)
        self.storage, self.start = storage, start

    def element(self, index: int) -> None:
        return None


class MemoryPointer(Pointer[None]):
    """A pointer to C memory. Its bytes run from the position to the limit.

    The static members take such pointers and Python buffers alike.
    """

    __slots__ = ()
    _SIZE: ClassVar[int] = SIZE
    _MEMBERS: ClassVar[Mapping[str, int]] = {}

    def __init__(self, size: int | None = None, /) -> None:
        """Allocate one zeroed element, or an array of `size`."""
        length = (
            1 if size is None else checked_range("array size", size, 0, limits.MAX_ARRAY_LENGTH)
        )
        region = Region(Storage(_memory.zeroed(length * self._SIZE)), 0, length)
        self._point(Cursor(region, 0, length, is_array=size is not None, owns=True))

    @classmethod
    def _over(cls, storage: Storage, start: int, length: int | None, *, owns: bool) -> Self:
        """Return a pointer to `length` elements that begin at the byte `start` of `storage`.

        If `length` is None, it points to a single element instead of an array.
        """
        count = 1 if length is None else length
        pointer = object.__new__(cls)
        region = Region(storage, start, count)
        pointer._point(Cursor(region, 0, count, is_array=length is not None, owns=owns))
        return pointer

    def _free(self, block: Any) -> None:
        block.storage.close()

    def _here(self) -> tuple[Storage, int]:
        """Return this pointer's Storage, and the byte offset of the current element in it."""
        cursor = self._cursor()
        region: Any = cursor.block
        return region.storage, region.start + (cursor.start + cursor.position) * self._SIZE

    def _element(self) -> tuple[Storage, int]:
        """Return the current element's storage and offset, or raise if there is no element."""
        if not self._span().size:
            raise OutOfRangeError(f"this {type(self).__name__} is at no element: it is empty")
        return self._here()

    def _span(self) -> Memory:
        """Return the memory from the position to the limit."""
        (storage, start), cursor = self._here(), self._cursor()
        return storage.memory.part(start, (cursor.limit - cursor.position) * self._SIZE)

    @classmethod
    def cast(cls, pointer: Pointer[Any]) -> Self:
        """Return the memory of `pointer` as elements of this class. The result owns nothing."""
        if not isinstance(pointer, MemoryPointer) or isinstance(pointer, cls):
            return super().cast(pointer)
        (storage, start), size = pointer._here(), pointer._span().size
        if start % cls._SIZE or size < cls._SIZE:
            raise InvalidArgumentError(
                f"cannot cast {size} bytes at offset {start} to {cls.__name__}, "
                f"which takes {cls._SIZE} at a multiple of {cls._SIZE}"
            )
        return cls._over(storage, start, size // cls._SIZE, owns=False)

    def isNull(self) -> bool:
        """Return whether this pointer is null, or its memory was freed."""
        return super().isNull() or self._here()[0].is_closed

    def address(self) -> int:
        """Return the address of the current element, or 0 once the pointer is closed."""
        try:
            return self._span().address
        except FailedPreconditionError:
            return 0

    def __eq__(self, other: object) -> bool:
        return (
            self.address() == other.address()
            if isinstance(other, MemoryPointer)
            else NotImplemented
        )

    def __hash__(self) -> int:
        return hash(self.address())

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle the bytes from the position on, into memory of their own."""
        return _restore, (type(self), self._span().view.tobytes(), self._cursor().is_array)

    @property
    def _as_parameter_(self) -> object:
        """The address, through which ctypes takes this pointer as an argument."""
        import ctypes

        return ctypes.c_void_p(self._span().address)

    @classmethod
    def sizeof(cls) -> int:
        """Return the size of one element in bytes."""
        return cls._SIZE

    @classmethod
    def offsetof(cls, member: str) -> int:
        """Return the distance in bytes from the start of the struct to its field `member`."""
        if not isinstance(member, str) or member not in cls._MEMBERS:
            known = ", ".join(cls._MEMBERS) or "none"
            raise NotFoundError(f"{cls.__name__} has no member {brief(member)}; it has {known}")
        return cls._MEMBERS[member]

    def asByteBuffer(self) -> memoryview:
        """Return the bytes from the position to the limit, without a copy. It keeps them alive."""
        return self._span().view

    asBuffer = asByteBuffer

    def put(self, other: Self, /) -> Self:
        """Copy the bytes of the element that `other` is at."""
        if not isinstance(other, type(self)):
            raise WrongTypeError(f"expected a {type(self).__name__}, not {type(other).__name__}")
        self.memcpy(self, other, self._SIZE)
        return self

    def fill(self, value: int) -> Self:
        """Set every byte from the position to the limit to `value`, and return self."""
        self.memset(self, value, self._span().size)
        return self

    def zero(self) -> Self:
        """Set every byte from the position to the limit to 0, and return self."""
        return self.fill(0)

    @staticmethod
    def getDirectBufferAddress(buffer: MemoryLike) -> int:
        """Return the address of the first byte of `buffer`."""
        return memory_of(buffer).address

    @staticmethod
    def memcpy(destination: D, source: MemoryLike, size: int) -> D:
        """Copy `size` bytes from `source` to `destination`, and return the latter.

        The two may overlap. A TF_TString that is copied whole shares its buffer with the copy.
        """
        data = first_bytes(source, size, "source").view
        first_bytes(destination, size, "destination")
        storage, start = place_of(destination)
        origin, origin_start = place_of(source)
        shift, misfit = divmod(start - origin_start, SIZE)
        # A TF_TString struct that is copied whole still points to its buffer, so the destination
        # must keep that buffer alive too.
        hold = {
            index + shift: memory
            for index, memory in origin.held_in(origin_start, size).items()
            if not misfit and origin_start <= index * SIZE <= origin_start + size - SIZE
        }
        storage.write(start, data, hold)
        return destination

    memmove = memcpy

    @staticmethod
    def memset(destination: D, value: int, size: int) -> D:
        """Set the first `size` bytes of `destination` to `value`, and return `destination`."""
        first_bytes(destination, size, "destination")
        storage, start = place_of(destination)
        storage.write(start, as_byte(value) * size)
        return destination

    @staticmethod
    def memcmp(first: MemoryLike, second: MemoryLike, size: int) -> int:
        """Compare `size` bytes: -1 if `first` sorts before `second`, 1 if after, and else 0."""
        a, b = (
            first_bytes(side, size, "compared memory").view.tobytes() for side in (first, second)
        )
        return (a > b) - (a < b)


def _restore(cls: type[MemoryPointer], data: bytes, is_array: bool) -> MemoryPointer:
    pointer = cls(len(data) // cls._SIZE if is_array else None)
    cls.memcpy(pointer, data, len(data))
    return pointer


def as_byte(value: Any) -> bytes:
    """Convert a signed or unsigned number, or bytes of length 1, to one byte."""
    if isinstance(value, bytes) and len(value) == 1:
        return value
    return bytes([checked_range("a byte", value, -128, 255) & 255])


def memory_of(value: object) -> Memory:
    """Return the memory of a pointer or a Python buffer."""
    return value._span() if isinstance(value, MemoryPointer) else _memory.of(value)


def place_of(value: object) -> tuple[Storage, int]:
    """Return the storage of a pointer or a Python buffer, and the offset of its first byte."""
    return value._here() if isinstance(value, MemoryPointer) else (Storage(_memory.of(value)), 0)


def first_bytes(value: object, size: int, role: str) -> Memory:
    """Return the first `size` bytes of a pointer or a buffer. `role` names it in an error."""
    memory = memory_of(value)
    if checked_range("size", size, 0, sys.maxsize) > memory.size:
        raise OutOfRangeError(f"the {role} has {memory.size:,} bytes, not {size:,}")
    return memory.part(0, size)
