"""Handles: the message objects that users hold, each either writable or read-only.

A handle points to a `Cell`, which holds the generated protobuf message and its place in its parent.
`wrap`, `view` and `unwrap` convert between handles and generated messages. Importing this module
does not build the message classes, such as `NodeDef`.
"""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn, Self, TypeVar
from weakref import ref

from google.protobuf import message as protobuf

from tfmsg.errors import ReadOnlyError, WrongTypeError
from tfmsg.messages._cell import FEW_CHILDREN, Cell, Key
from tfmsg.messages._pointer import Block, Cursor, Pointer, Unusable, set_slot
from tfmsg.schema import local_name, serving_messages, top_level_messages, with_nested
from tfmsg.wire import M, parse, serialize

H = TypeVar("H", bound="Handle")

_CLOSED = Unusable("this message was closed")


class UnfinishedHandle(Pointer[Cell]):
    """A handle under construction, whose attributes can still be assigned.

    Handle forbids assignment. Filling in an object of this class and then changing its `__class__`
    is faster than calling `object.__setattr__` for each attribute.
    """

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
        """Return the message's Cell for writing, or raise if this handle is read-only."""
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
    """Return the error for a write to a read-only message, or to its repeated or map `field`."""
    descriptor = cell.message.DESCRIPTOR
    keys = [step.key for step in cell.ancestry() if step.parent]
    keys.reverse()
    if field:
        keys.append(field)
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
    # This may be the default instance, which every unset field of this type returns. The field that
    # the user read is unknown, so suggest the `mutable_x()` of each such field.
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
    """Return a new message object of class `cls` that refers to the message held in `cell`."""
    handle = UnfinishedHandle()
    handle._target = cell
    handle._writable = writable
    handle.__class__ = cls
    return handle  # type: ignore[return-value]


def child_handle(cls: type[H], parent: Cell, key: Key, message: Any, writable: bool) -> H:
    """Return a handle to `message`, which is the sub-message of `parent` at `key`.

    A sub-message has one writable handle at a time, so `mutable_x()` returns the same object each
    time.
    """
    children = parent.child_table()
    seen = children.get(key)
    cell = seen() if seen else None
    # Cell.child() and new_handle() are inlined for speed: this runs for every node in a loop.
    if cell is None:
        cell = Cell()
        cell.message, cell.parent, cell.key, cell.sweep_at = message, parent, key, FEW_CHILDREN
        cell.children = cell.handle = cell.cached_size = cell.owner = None
        reference = ref(cell)
        # If the entry for `key` changed since it was read, another thread has just added a Cell for
        # the same sub-message. Start again, so that both threads share that Cell.
        if key in children and children[key] is not seen:
            return child_handle(cls, parent, key, message, writable)
        children[key] = reference
    elif writable and cell.handle:
        known: H | None = cell.handle()
        # Reuse the message object that was returned last time, unless the user has closed it, in
        # which case it no longer refers to this sub-message.
        if known is not None and known._target is cell:
            return known
    handle: Any = UnfinishedHandle()
    handle._target, handle._writable = cell, writable
    handle.__class__ = cls
    if writable:
        cell.handle = ref(handle)
    return handle  # type: ignore[no-any-return]


def is_message(cls: type[protobuf.Message], value: object) -> bool:
    """Return whether `value` is a message of type `cls`, in tfmsg's class or a generated one."""
    if isinstance(value, Handle):
        return value._generated is cls
    name = cls.DESCRIPTOR.full_name
    return isinstance(value, protobuf.Message) and value.DESCRIPTOR.full_name == name


def unwrap(cls: type[M], value: object, what: str = "the message") -> M:
    """Return `value` as an instance of the generated protobuf class `cls`.

    It is copied only if its class comes from another descriptor pool, such as TensorFlow's.

    `what` names the value in the error that is raised if it has the wrong type.
    """
    if type(value) is cls:
        return value
    if not is_message(cls, value):
        expected = local_name(cls.DESCRIPTOR.full_name)
        raise WrongTypeError(f"{what} must be of type {expected}, not {type(value).__qualname__}")
    message = value
    if isinstance(value, Handle):
        cell = require_alive(value._target)
        # All threads share the default instance, so the caller gets a new empty message.
        message = cls() if cell is value._default._target else cell.message
    return message if isinstance(message, cls) else parse(cls, serialize(message))  # type: ignore[arg-type]


def wrap(cls: type[H], message: protobuf.Message) -> H:
    """Return a writable tfmsg message that takes over the generated `message`, without a copy."""
    return new_handle(cls, Cell.root_of(message), True)


def view(cls: type[H], message: protobuf.Message) -> H:
    """Return a read-only tfmsg message that shows the generated `message`, without a copy."""
    cell = Cell.root_of(message)
    cell.owner = "elsewhere"
    return new_handle(cls, cell, False)
