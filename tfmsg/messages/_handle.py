"""Handles: the objects that users hold, each a writable or a read-only pointer to a cell."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn, Self, TypeVar
from weakref import ref

from tfmsg.errors import ReadOnlyError
from tfmsg.messages._cell import FEW_CHILDREN, Cell, Key
from tfmsg.messages._pointer import Block, Cursor, Pointer, Unusable, set_slot
from tfmsg.schema import local_name, serving_messages, top_level_messages, with_nested

H = TypeVar("H", bound="Handle")

_CLOSED = Unusable("this message was closed")


class UnfinishedHandle(Pointer[Cell]):
    """A handle under construction: the same layout, but assignment is still allowed and fast."""

    __slots__ = ("_writable",)
    _writable: bool


class Handle(UnfinishedHandle):
    """A pointer to a message, which is either writable or a read-only view."""

    __slots__ = ()
    _generated: ClassVar[type[Any]]
    _default: ClassVar[Any]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        setters = [
            f"{verb}_{name}" for verb in ("mutable", "set") if hasattr(self, f"{verb}_{name}")
        ]
        advice = f"call {setters[0]}() instead" if setters else "it has no such field"
        raise ReadOnlyError(f"cannot assign to {type(self).__qualname__}.{name}: {advice}")

    def _edit(self) -> Cell:
        """Return the cell, if it may be written through this handle."""
        cell = self._target
        if not self._writable:
            raise read_only(cell)
        return require_alive(cell)

    def _alias(self, cursor: Cursor[Cell]) -> Self:
        alias = super()._alias(cursor)
        set_slot(alias, "_writable", self._writable)
        return alias

    def _owns(self) -> bool:
        cell = self._target
        return super()._owns() and self._writable and not (cell.parent or cell.home_arena())

    def _free(self, block: Block[Cell]) -> None:
        for cell in block.elements.values():
            cell.end(_CLOSED)

    def isNull(self) -> bool:
        """Return whether this pointer is null, or the life of its message has ended."""
        return super().isNull() or not self._target.is_alive()

    def setNull(self) -> None:
        if self is not self._default:  # The default instance is shared, and must stay usable.
            super().setNull()


def require_alive(cell: Cell) -> Cell:
    """Return the cell, or raise if its message was cleared, replaced or closed."""
    cell.message.DESCRIPTOR  # noqa: B018 - a stale or closed cell raises here, with its reason.
    return cell


def read_only(cell: Cell, field: str = "") -> ReadOnlyError:
    """Return the error for a write through a view of `cell`, or of its container `field`."""
    descriptor = cell.message.DESCRIPTOR
    keys = [
        *reversed([step.key for step in cell.ancestry() if step.parent]),
        *filter(None, [field]),
    ]
    root = cell.root()
    name = local_name(descriptor.full_name)
    if root.owner == "elsewhere":
        return ReadOnlyError(
            f"this {name} is a read-only part of a model, library or registry. Edit a copy, "
            f"{name}(view); in a model, reach it from model.message with mutable_x()"
        )
    if keys:
        steps = [f"{k}()" if isinstance(k, str) else f"{k[0]}()[{k[1]!r}]" for k in keys]
        path = ".".join(f"mutable_{step}" for step in steps)
        return ReadOnlyError(f"this is a read-only view; to write, reach it with {path}")
    # A default instance stands for every unset field of its type, so any of them may be meant.
    accessors = {
        f"mutable_{candidate.name}()"
        for message in with_nested([*top_level_messages(), *serving_messages()])
        for candidate in message.fields
        if candidate.message_type is descriptor and candidate.has_presence
    }
    return ReadOnlyError(
        f"this {name} is read-only, as the default instance of an unset field is. Write to a copy, "
        f"{name}(view), or to what its parent's mutable_x() returns"
        + (f": {', '.join(sorted(accessors))}" if accessors else "")
    )


def new_handle(cls: type[H], cell: Cell, writable: bool) -> H:
    """Return a new handle of class `cls` to a cell."""
    handle = UnfinishedHandle()
    handle._target = cell
    handle._writable = writable
    handle.__class__ = cls
    return handle  # type: ignore[return-value]


def child_handle(cls: type[H], parent: Cell, key: Key, message: Any, writable: bool) -> H:
    """Return a handle to `message`, the sub-message at `key`. There is only one writable."""
    children = parent.child_table()
    seen = children.get(key)
    cell = seen() if seen else None
    if cell is None:  # Cell.child() and new_handle(), unrolled: loops over nodes come through here.
        cell = Cell()
        cell.message, cell.parent, cell.key, cell.sweep_at = message, parent, key, FEW_CHILDREN
        cell.children = cell.handle = cell.cached_size = cell.owner = None
        reference = ref(cell)
        if key in children and children[key] is not seen:  # Another thread was first.
            return child_handle(cls, parent, key, message, writable)
        children[key] = reference
    elif writable and cell.handle:
        known: H | None = cell.handle()
        if known is not None and known._target is cell:  # It may have been closed.
            return known
    handle: Any = UnfinishedHandle()
    handle._target, handle._writable = cell, writable
    handle.__class__ = cls
    if writable:
        cell.handle = ref(handle)
    return handle  # type: ignore[no-any-return]
