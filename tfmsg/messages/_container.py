"""The base class and the accessors that repeated fields and maps have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tfmsg.messages._cell import Cell
from tfmsg.messages._field import Accessors, Field
from tfmsg.messages._handle import Handle, child_handle, read_only, require_alive


class Container:
    """The base class of repeated fields and maps: a live view of a message's field, not a copy."""

    __slots__ = ("_cell", "_field", "_writable")

    def __init__(self, cell: Cell, field: Field, writable: bool) -> None:
        self._cell = cell
        self._field = field
        self._writable = writable

    def _stored(self) -> Any:
        """Return protobuf's own container for this field."""
        return getattr(self._cell.message, self._field.name)

    def _edit(self) -> Any:
        """Return protobuf's own container for writing, or raise if this is a read-only view."""
        if not self._writable:
            raise read_only(self._cell, self._field.name)
        return self._stored()

    def _element(self, index: Any, writable: bool) -> Any:
        """Return the element at an index or key: a handle for a message, or else the value."""
        field, stored = self._field, self._stored()[index]
        if field.is_message:
            return child_handle(field.cls, self._cell, (field.name, index), stored, writable)
        return field.read(stored)

    def _overwrite(self, index: Any, checked: Any) -> None:
        """Assign to an element. As in C++, handles to a message element see the new content."""
        stored = self._edit()
        if not self._field.is_message:
            stored[index] = checked
            return
        self._leave_behind([stored[index]])
        stored[index].CopyFrom(checked)
        if held := self._cell.held((self._field.name, index)):
            held.drop_all()
        self._cell.reclaim(ends_loan=True)

    def _leave_behind(self, elements: Iterable[Any]) -> None:
        """Record the size of elements about to be removed, which protobuf will not free at once."""
        if self._field.is_message:
            self._cell.leave_behind(elements)

    def __len__(self) -> int:
        return len(self._stored())

    def size(self) -> int:
        """Return the number of elements."""
        return len(self)

    def empty(self) -> bool:
        """Return whether there are no elements."""
        return not len(self)

    def clear(self) -> None:
        """Remove all elements. Using a message obtained earlier from this field then raises."""
        stored = self._edit()
        self._leave_behind(stored.values() if isinstance(stored, Mapping) else stored)
        self._cell.message.ClearField(self._field.name)
        self._cell.move_elements(self._field.name, lambda _: None)
        self._cell.reclaim()


def container_accessors(field: Field, cls: type[Container]) -> Accessors:
    """Return the methods `x`, `mutable_x`, `x_size` and `clear_x` of a repeated or map field x."""
    name = field.name

    def get(self: Handle) -> Container:
        return cls(require_alive(self._target), field, False)

    def mutable(self: Handle) -> Container:
        return cls(self._edit(), field, True)

    def size(self: Handle) -> int:
        return len(getattr(self._target.message, name))

    def clear(self: Handle) -> None:
        mutable(self).clear()

    return {"{}": get, "mutable_{}": mutable, "{}_size": size, "clear_{}": clear}
