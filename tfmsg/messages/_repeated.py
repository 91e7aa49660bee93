"""Repeated fields: C++'s RepeatedField and RepeatedPtrField, which are also Python sequences."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from tfmsg import limits
from tfmsg._integers import checked_count, checked_integer, checked_slice
from tfmsg._wording import brief
from tfmsg.errors import (
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    WrongTypeError,
)
from tfmsg.messages._cell import Key
from tfmsg.messages._container import Container, container_accessors
from tfmsg.messages._field import Accessors, Field
from tfmsg.messages._handle import Handle, child_handle
from tfmsg.messages._ownership import adopt, exchange_contents, release
from tfmsg.wire import BytePointerBase

T = TypeVar("T")

_NOTHING: Any = object()
_ELEMENT_BYTES = 8


class ListField(Field):
    """A repeated field. `check` converts one of its elements."""

    def require_list(self, values: Any) -> None:
        if type(values) is not list and (
            isinstance(values, str | bytes | BytePointerBase | Mapping)
            or not isinstance(values, Iterable)
        ):
            raise self.wrong_type("a list", values)

    def fill(self, message: Any, value: Any) -> None:
        self.require_list(value)
        stored = getattr(message, self.name)
        if stored:
            del stored[:]
        if self.is_message:
            for item in value:
                self.fill_message(stored.add(), item)
        else:
            stored.extend(list(map(self.check, value)))


class RepeatedField(Container, Sequence[T]):
    """A live repeated field: read-only from `x()`, writable from `mutable_x()`.

    As in C++, `Get` gives a read-only message and `Mutable` a writable one. Indexing and iterating
    give writable messages when the field is.
    """

    __slots__ = ()
    _field: ListField

    def _index(self, index: int, *, from_end: bool = False) -> int:
        """Return a valid index, or raise. If `from_end`, a negative one counts from the end."""
        index, size = checked_integer("an index", index), len(self)
        if not (-size if from_end else 0) <= index < size:
            raise OutOfRangeError(
                f"{self._field.label} has {size} elements and no index {brief(index)}"
            )
        return index % size

    def _indices(self, part: slice) -> range:
        return range(len(self))[checked_slice(part)]

    def _need_messages(self, method: str) -> None:
        """Raise unless this field is writable and holds messages, as `method` requires."""
        self._edit()
        if not self._field.is_message:
            raise WrongTypeError(f"{self._field.label} holds plain values, and has no {method}")

    def Get(self, index: int) -> T:
        """Return the element at `index`. A message is read-only."""
        return self._element(self._index(index), False)  # type: ignore[no-any-return]

    def at(self, index: int) -> T:
        """Return the element at `index`. A message is writable if this field is."""
        return self._element(self._index(index), self._writable)  # type: ignore[no-any-return]

    def Mutable(self, index: int) -> T:
        """Return the writable message at `index`."""
        self._need_messages("Mutable; use Set")
        return self._element(self._index(index), True)  # type: ignore[no-any-return]

    def Set(self, index: int, value: T) -> None:
        """Copy `value` over the element at `index`."""
        self._edit()
        self._overwrite(self._index(index), self._field.check(value))

    def Add(self, value: T = _NOTHING) -> T:
        """Append a copy of `value`, or a new empty message, and return the new element."""
        if value is _NOTHING:
            self._need_messages("Add without a value")
            self._edit().add()
        else:
            self.MergeFrom([value])
        return self._element(len(self) - 1, True)  # type: ignore[no-any-return]

    def _checked(self, values: Iterable[T]) -> list[Any]:
        self._field.require_list(values)
        return list(map(self._field.check, values))

    def _extend(self, checked: list[Any]) -> None:
        stored = self._edit()
        if self._field.is_message:
            for message in checked:
                stored.add().CopyFrom(message)
        else:
            stored.extend(checked)

    def MergeFrom(self, values: Iterable[T]) -> None:
        """Append copies of `values`: all of them, or none if one is wrong."""
        self._extend(self._checked(values))

    def CopyFrom(self, values: Iterable[T]) -> None:
        """Replace the elements with copies of `values`."""
        checked = self._checked(values)
        if self._edit():
            self.clear()
        self._extend(checked)

    def DeleteSubrange(self, start: int, count: int) -> None:
        """Remove `count` elements, from the index `start` on."""
        stored = self._edit()
        stop = checked_count("start", start) + checked_count("count", count)
        if stop > len(stored):
            label, size = self._field.label, len(stored)
            raise OutOfRangeError(
                f"{label} has {size} elements: cannot remove {count} from {start}"
            )
        self._leave_behind(stored[start:stop])
        del stored[start:stop]

        def new_index(index: int) -> int | None:
            if index < start:
                return index
            return None if index < stop else index - count

        self._cell.move_elements(self._field.name, new_index)
        self._cell.reclaim()

    def RemoveLast(self) -> None:
        """Remove the last element."""
        stored, last = self._edit(), self._index(-1, from_end=True)
        self._leave_behind([stored[last]])
        del stored[last]
        self._cell.drop((self._field.name, last))
        self._cell.reclaim()

    def Reserve(self, size: int) -> None:
        """Do nothing but check `size`: the protobuf runtime manages the memory."""
        checked_count("size", size)

    def Resize(self, size: int, value: T) -> None:
        """Keep the first `size` elements, or append copies of `value` until there are so many."""
        missing = checked_count("size", size) - len(self)
        if missing * _ELEMENT_BYTES > limits.MAX_TENSOR_FILL_BYTES:
            raise ResourceExhaustedError(
                f"filling {self._field.label} to {size:,} elements would pass "
                "limits.MAX_TENSOR_FILL_BYTES"
            )
        self.MergeFrom([value] * missing)
        self.Truncate(size)

    def Truncate(self, size: int) -> None:
        """Keep only the first `size` elements."""
        if checked_count("size", size) > len(self):
            raise OutOfRangeError(
                f"{self._field.label} has {len(self)} elements, fewer than {size}"
            )
        self.DeleteSubrange(size, len(self) - size)

    def SwapElements(self, first: int, second: int) -> None:
        """Exchange the elements at `first` and `second`.

        A message obtained earlier still refers to the same element, at its new index.
        """
        stored, i, j = self._edit(), self._index(first), self._index(second)
        if not self._field.is_message:
            stored[i], stored[j] = stored[j], stored[i]
        elif i != j:
            parent, name = self._cell, self._field.name
            a, b = parent.child((name, i), stored[i]), parent.child((name, j), stored[j])
            exchange_contents(a, b)
            for cell, index in (a, j), (b, i):
                cell.message = stored[index]
                parent.link((name, index), cell)
                cell.rebind()
            parent.reclaim(ends_loan=True)

    def _release_last(self, *, unsafe: bool) -> T:
        stored, last = self._edit(), self._index(-1, from_end=True)
        element = self._element(last, True)
        if self._field.is_message:
            return release(element, stored.pop, unsafe=unsafe)  # type: ignore[no-any-return]
        del stored[last]
        return element  # type: ignore[no-any-return]

    def _add_allocated(self, value: T, *, unsafe: bool) -> None:
        stored, field = self._edit(), self._field

        def make_room() -> tuple[Key, Any]:
            return (field.name, len(stored)), stored.add()

        if field.is_message:
            adopt(self._cell, field.cls, value, field.label, make_room, unsafe=unsafe)
        else:
            self.Add(value)

    def ReleaseLast(self) -> T:
        """Take out the last element and return it. A message on an arena is copied to the heap."""
        return self._release_last(unsafe=False)

    def UnsafeArenaReleaseLast(self) -> T:
        """Take out the last element and return it. A message stays on its arena."""
        return self._release_last(unsafe=True)

    def AddAllocated(self, value: T) -> None:
        """Append `value` itself, not a copy, and take ownership of it, as in C++."""
        self._add_allocated(value, unsafe=False)

    def UnsafeArenaAddAllocated(self, value: T) -> None:
        """Append `value` itself, and raise instead of copying if it is on another arena."""
        self._add_allocated(value, unsafe=True)

    def remove(self, value: T) -> None:
        """Remove the first element that equals `value`, or raise InvalidArgumentError."""
        self._edit()
        checked = self._field.check(value)
        wanted = checked if self._field.is_message else self._field.read(checked)
        index = next((i for i, element in enumerate(self) if element == wanted), None)
        if index is None:
            raise InvalidArgumentError(f"{self._field.label} has no element {brief(value)}")
        self.DeleteSubrange(index, 1)

    def _insert(self, start: int, checked: list[Any]) -> None:
        stored, count = self._edit(), len(checked)
        if not self._field.is_message:
            stored[start:start] = checked
            return
        for index, message in enumerate(checked, start):
            stored.insert(index, message)
        self._cell.move_elements(self._field.name, lambda i: i if i < start else i + count)

    def _assign_slice(self, indices: range, values: Iterable[T]) -> None:
        # `_checked` copies the values, so they may safely be elements of this same field.
        checked = self._checked(values)
        if indices.step == 1:
            self.DeleteSubrange(indices.start, len(indices))
            self._insert(indices.start, checked)
            return
        if len(checked) != len(indices):
            raise InvalidArgumentError(
                f"{self._field.label}: a slice with a step takes as many values as it has, "
                f"{len(indices)}, not {len(checked)}"
            )
        for index, value in zip(indices, checked, strict=True):
            self._cell.drop((self._field.name, index))
            self._overwrite(index, value)

    Clear = Container.clear
    append = Add
    extend = MergeFrom

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self._element(i, self._writable) for i in self._indices(index)]
        return self._element(self._index(index, from_end=True), self._writable)

    @overload
    def __setitem__(self, index: int, value: T) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Iterable[T]) -> None: ...
    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._edit()
        if isinstance(index, slice):
            self._assign_slice(self._indices(index), value)
            return
        index = self._index(index, from_end=True)
        # Refuse to assign one message of this field to another index. Indexing returns references,
        # so `r[0], r[1] = r[1], r[0]` would not swap but silently leave two copies of one message.
        if isinstance(value, Handle) and value._target.parent is self._cell:
            key = value._target.key
            if isinstance(key, tuple) and key[0] == self._field.name and key[1] != index:
                raise InvalidArgumentError(
                    f"{self._field.label}: to move an element use SwapElements, and to copy it Set"
                )
        self.Set(index, value)

    def __delitem__(self, index: int | slice) -> None:
        self._edit()
        if not isinstance(index, slice):
            self.DeleteSubrange(self._index(index, from_end=True), 1)
        elif (indices := self._indices(index)).step == 1:
            self.DeleteSubrange(indices.start, len(indices))
        else:
            for each in sorted(indices, reverse=True):
                self.DeleteSubrange(each, 1)

    def __iter__(self) -> Iterator[T]:
        if not self._field.is_message:
            yield from map(self._field.read, self._stored()[:])
            return
        cell, name, cls = self._cell, self._field.name, self._field.cls
        index = 0
        # Read the field again at each step, because the caller may edit it while iterating.
        while index < len(stored := getattr(cell.message, name)):
            yield child_handle(cls, cell, (name, index), stored[index], self._writable)
            index += 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RepeatedField | list | tuple):
            return NotImplemented
        return list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle as a plain list of copies."""
        return list, ([copy.copy(element) for element in self],)

    def __repr__(self) -> str:
        return repr(list(self))


def repeated_accessors(field: Field) -> Accessors:
    """Return the accessor methods of a repeated field.

    For speed, those that take an index, such as `x(i)`, do not create a RepeatedField object.
    """
    whole = container_accessors(field, RepeatedField)
    if field.is_message:
        return whole | _message_elements(field, whole)
    return whole | _value_elements(field, whole)


def _message_elements(field: Field, whole: Accessors) -> Accessors:
    """Return the accessors `x(i)`, `mutable_x(i)` and `add_x()` of a repeated message field.

    Called without an index, `x` and `mutable_x` return the entire field, through the accessors in
    `whole`.
    """
    name, cls, get_all, mutable_all = field.name, field.cls, whole["{}"], whole["mutable_{}"]

    def get(self: Handle, index: int | None = None, /) -> Any:
        stored = getattr(self._target.message, name)
        if type(index) is int and 0 <= index < len(stored):
            return child_handle(cls, self._target, (name, index), stored[index], False)
        return get_all(self) if index is None else get_all(self).Get(index)

    def mutable(self: Handle, index: int | None = None, /) -> Any:
        stored = getattr(self._edit().message, name)
        if type(index) is int and 0 <= index < len(stored):
            return child_handle(cls, self._target, (name, index), stored[index], True)
        return mutable_all(self) if index is None else mutable_all(self).Mutable(index)

    def add(self: Handle) -> Any:
        stored = getattr(self._edit().message, name)
        return child_handle(cls, self._target, (name, len(stored)), stored.add(), True)

    return {"{}": get, "mutable_{}": mutable, "add_{}": add}


def _value_elements(field: Field, whole: Accessors) -> Accessors:
    """Return `x(i)`, `add_x(v)` and `set_x(i, v)` for a field of numbers or strings."""
    name, get_all, mutable_all = field.name, whole["{}"], whole["mutable_{}"]

    def get(self: Handle, index: int | None = None, /) -> Any:
        stored = getattr(self._target.message, name)
        if type(index) is int and 0 <= index < len(stored):
            return field.read(stored[index])
        return get_all(self) if index is None else get_all(self).Get(index)

    def add(self: Handle, value: Any, /) -> None:
        getattr(self._edit().message, name).append(field.check(value))

    def set_value(self: Handle, index: int, value: Any, /) -> None:
        mutable_all(self).Set(index, value)

    return {"{}": get, "add_{}": add, "set_{}": set_value}
