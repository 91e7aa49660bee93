"""A port of JavaCPP's Pointer class: arrays, a movable position and explicit freeing.

A pointer is a position in a `Block`, which is an array of elements. Several pointers, called
aliases, can share one Block. A subclass reaches the current element as `self._target`, so that all
aliases see the same state.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar, overload

from tfmsg import limits
from tfmsg._integers import checked_integer, checked_range
from tfmsg.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    WrongTypeError,
)

T = TypeVar("T")

# Message classes forbid assignment to attributes, so their own code sets slots with this.
set_slot = object.__setattr__

_MAKING_CURSOR = threading.RLock()


class Unusable:
    """Stands in for a closed or stale object and raises on any use, so accessors need no check."""

    __slots__ = ("_reason",)

    def __init__(self, reason: str) -> None:
        set_slot(self, "_reason", reason)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # Let debuggers and `copy` probe for special methods.
            raise AttributeError(name)
        raise FailedPreconditionError(self._reason)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FailedPreconditionError(self._reason)


class Block(Generic[T]):
    """An array that several Pointers can share. Each element is created on first access."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self.length = length
        self.references = 1
        self.elements: dict[int, T] = {}
        self._make = make

    def element(self, index: int) -> T:
        if index not in self.elements:
            # Use setdefault, so that if another thread has just made the element, it is kept.
            self.elements.setdefault(index, self._make(index))
        return self.elements[index]


class Cursor(Generic[T]):
    """The position, limit and capacity of one Pointer within its array, `block`.

    All three are counted in elements, from the index `start` of that array.
    """

    def __init__(
        self, block: Block[T], start: int, capacity: int, *, is_array: bool, owns: bool
    ) -> None:
        self.block = block
        self.start = start
        self.position = 0
        self.limit = self.capacity = capacity
        self.is_array = is_array
        self.owns = owns


class Pointer(Generic[T]):
    """The base of messages and of the other classes that mirror JavaCPP's.

    A subclass's constructor either sets `_target` or calls `_allocate`. It implements `put`, and
    `_free` if an element holds anything.
    """

    # `_place` holds the position and limit. For a pointer to a single object, it is created only
    # when a method such as `position` first needs it.
    __slots__ = ("__weakref__", "_place", "_target")
    _target: T
    _place: Cursor[T] | None

    _NULL: ClassVar[Any] = Unusable("this pointer is null: it was closed, deallocated or set null")

    def _allocate(self, length: int, make: Callable[[int], T]) -> None:
        """Make this pointer own a new array of `length` elements, each created by `make(index)`."""
        length = checked_range("array size", length, 0, limits.MAX_ARRAY_LENGTH)
        self._point(Cursor(Block(length, make), 0, length, is_array=True, owns=True))

    def _free(self, block: Block[T]) -> None:
        """Free the elements in `block`, so that using any other pointer to them raises too."""

    def _owns(self) -> bool:
        """Return whether this pointer owns its elements, so that closing it frees them."""
        return self._cursor().owns

    def _alias(self, cursor: Cursor[T]) -> Self:
        """Return a new pointer of this class, with the array and position that `cursor` holds."""
        alias = object.__new__(type(self))
        alias._point(cursor)
        return alias

    def _point(self, cursor: Cursor[T]) -> None:
        """Move this pointer to `cursor`, and update `_target` to the element there."""
        index = cursor.start + cursor.position
        set_slot(self, "_place", cursor)
        set_slot(self, "_target", cursor.block.element(index) if cursor.capacity else self._NULL)

    def _cursor(self) -> Cursor[T]:
        """Return the Cursor that holds this pointer's position and limit. Raise if it is closed."""
        if not hasattr(self, "_place"):
            self._make_cursor()
        if self._place is None or not self._place.block.references:
            raise FailedPreconditionError(f"this {type(self).__name__} was closed")
        return self._place

    def _make_cursor(self) -> None:
        # Lock, so that two threads that use this pointer at once do not each create a Block.
        with _MAKING_CURSOR:
            if not hasattr(self, "_place"):
                target = self._target
                self._point(Cursor(Block(1, lambda _: target), 0, 1, is_array=False, owns=True))

    @classmethod
    def cast(cls, pointer: Pointer[Any]) -> Self:
        """Return a pointer of this class to the elements of `pointer`, as JavaCPP's cast does.

        The new pointer has a position of its own, and closing it frees nothing.
        """
        if not isinstance(pointer, cls):
            raise WrongTypeError(f"cannot cast {type(pointer).__name__} to {cls.__name__}")
        return pointer.getPointer(0)

    def getPointer(self, offset: int = 0) -> Self:
        """Return a new pointer into the same array, `offset` elements from the current position.

        The new pointer owns nothing, and can reach the elements up to this pointer's limit.
        """
        old = self._cursor()
        index = checked_range("offset", offset, -old.position, old.limit - old.position - 1)
        shift = max(index, 0)
        start, capacity = old.start + shift, old.capacity - shift
        new = Cursor(old.block, start, capacity, is_array=old.is_array, owns=False)
        new.position, new.limit = old.position + index - shift, old.limit - shift
        return self._alias(new)

    @overload
    def position(self, /) -> int: ...
    @overload
    def position(self, position: int, /) -> Self: ...
    def position(self, position: int | None = None, /) -> int | Self:
        """Return the index that this pointer is at, or move to `position` and return self."""
        cursor = self._cursor()
        if position is None:
            return cursor.position
        cursor.position = checked_range("position", position, 0, cursor.limit - 1)
        self._point(cursor)
        return self

    @overload
    def limit(self, /) -> int: ...
    @overload
    def limit(self, limit: int, /) -> Self: ...
    def limit(self, limit: int | None = None, /) -> int | Self:
        """Return the first index that is out of reach, or set it to `limit` and return self."""
        cursor = self._cursor()
        if limit is None:
            return cursor.limit
        cursor.limit = checked_range("limit", limit, cursor.position, cursor.capacity)
        return self

    @overload
    def capacity(self, /) -> int: ...
    @overload
    def capacity(self, capacity: int, /) -> Self: ...
    def capacity(self, capacity: int | None = None, /) -> int | Self:
        """Return the number of elements, or set it and the limit to `capacity` and return self."""
        cursor = self._cursor()
        if capacity is None:
            return cursor.capacity
        most = cursor.block.length - cursor.start
        cursor.limit = cursor.capacity = checked_range(
            "capacity", capacity, cursor.position + 1, most
        )
        return self

    def put(self, other: Self, /) -> Self:
        """Copy the element that `other` is at over this one, as C++'s assignment does."""
        raise NotImplementedError

    def isNull(self) -> bool:
        """Return whether this pointer was closed or set null, or is an array of no elements."""
        if not hasattr(self, "_place"):
            return False
        return self._place is None or not (self._place.block.references and self._place.capacity)

    def setNull(self) -> None:
        """Make this pointer null, without freeing the elements that it pointed to."""
        set_slot(self, "_place", None)
        set_slot(self, "_target", self._NULL)

    def deallocate(self) -> None:
        """Free what this pointer owns, whatever the reference count, and become null."""
        if not self.isNull() and self._owns():
            block = self._cursor().block
            self._free(block)
            block.references = 0
            block.elements.clear()
        self.setNull()

    def referenceCount(self) -> int:
        """Return how many calls of `close` or `releaseReference` it takes to free the elements."""
        return 0 if self.isNull() else self._cursor().block.references

    def retainReference(self) -> Self:
        """Add one to the reference count, so that freeing the elements takes one more `close`."""
        self._cursor().block.references += 1
        return self

    def releaseReference(self) -> bool:
        """Drop one reference. Return whether it was the last, which makes this pointer null."""
        if self.referenceCount() > 1:
            self._cursor().block.references -= 1
            return False
        was_live = not self.isNull()
        self.deallocate()
        return was_live

    def close(self) -> None:
        """Drop one reference to the elements if this pointer owns them, or else just become null.

        Closing twice is harmless.
        """
        if not self.isNull() and self._owns():
            self.releaseReference()
        else:
            self.setNull()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __bool__(self) -> bool:
        return not self.isNull()

    def _is_array(self) -> bool:
        place = getattr(self, "_place", None)
        return bool(place and place.is_array)

    def __len__(self) -> int:
        cursor = self._cursor()
        if not cursor.is_array:
            name = type(self).__name__
            raise WrongTypeError(f"this {name} is not an array; {name}(n) makes one")
        return cursor.limit

    @overload
    def __getitem__(self, index: int) -> Self: ...
    @overload
    def __getitem__(self, index: slice) -> list[Self]: ...
    def __getitem__(self, index: int | slice) -> Self | list[Self]:
        """Return a pointer to the element at `index`, or a list of pointers for a slice.

        Indices count from the start of the array up to the limit, whatever the current position.
        """
        length = len(self)
        if isinstance(index, slice):
            return [self[i] for i in range(length)[index]]
        index = checked_range("index", index, -length, length - 1) % length
        cursor = self._cursor()
        return self._alias(
            Cursor(cursor.block, cursor.start + index, 1, is_array=False, owns=False)
        )

    def __setitem__(self, index: int, value: Self) -> None:
        element = self[checked_integer("index", index)]
        # Refuse to assign one element of this array to another. Indexing returns references, so
        # `a[0], a[1] = a[1], a[0]` would not swap but silently leave two copies of one element.
        place = getattr(value, "_place", None)
        if place and place.block is self._cursor().block and value._target is not element._target:
            raise InvalidArgumentError("to copy one element of an array over another, use put")
        element.put(value)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))
