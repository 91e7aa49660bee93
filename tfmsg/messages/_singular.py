"""The accessors of scalar, string and message fields, and of oneofs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any
from weakref import ref

from google.protobuf.descriptor import FieldDescriptor, OneofDescriptor

from tfmsg.messages._cell import FEW_CHILDREN, Cell, Key
from tfmsg.messages._field import Accessors, Field
from tfmsg.messages._handle import Handle, UnfinishedHandle, child_handle, read_only
from tfmsg.messages._ownership import adopt, release


def _clear(cell: Cell, name: str) -> None:
    """Clear a singular field, and invalidate any handles to the sub-message that it held."""
    message = cell.message
    if message.DESCRIPTOR.fields_by_name[name].message_type and message.HasField(name):
        cell.leave_behind([getattr(message, name)])
    message.ClearField(name)
    cell.drop(name)
    cell.reclaim()


def _clear_oneof(cell: Cell, oneof: str) -> None:
    if member := cell.message.WhichOneof(oneof):
        _clear(cell, member)


def _vacate(field: Field) -> Callable[[Cell], None]:
    """Return a function that clears the field or, if it is in a oneof, the whole oneof."""
    if oneof := field.descriptor.containing_oneof:
        return lambda cell: _clear_oneof(cell, oneof.name)
    return lambda cell: _clear(cell, field.name)


def _presence_accessors(field: Field) -> Accessors:
    """Return the accessor `clear_x`, and also `has_x` if the field tracks presence."""
    name = field.name

    def has(self: Handle) -> Any:
        return self._target.message.HasField(name)

    def clear(self: Handle) -> None:
        _clear(self._edit(), name)

    if field.descriptor.has_presence:
        return {"clear_{}": clear, "has_{}": has}
    return {"clear_{}": clear}


def scalar_accessors(field: Field) -> Accessors:
    """Return the accessors of a singular number, bool, enum, string or bytes field."""
    # The accessors read these as closure variables, which is faster than reading attributes.
    name, members, oneof = field.name, field.members, field.oneof
    plain_type, check = field.plain_type, field.check

    def get(self: Handle) -> Any:
        return getattr(self._target.message, name)

    def get_enum(self: Handle) -> Any:
        return members[getattr(self._target.message, name)]  # type: ignore[index]

    def set_value(self: Handle, value: Any, /) -> None:
        cell = self._target
        if not self._writable:
            raise read_only(cell)
        # Setting a member of a oneof clears the previous member. Note which one that is, so that
        # references to its sub-message can be invalidated.
        displaced = oneof and cell.children and cell.message.WhichOneof(oneof)
        try:
            setattr(cell.message, name, value if type(value) is plain_type else check(value))
        except ValueError:
            # protobuf refused the value. `check` raises a clearer error, which names the field.
            check(value)
            raise
        if displaced:
            cell.drop(displaced)

    accessors: Accessors = {"{}": get_enum if members else get, "set_{}": set_value}
    if field.descriptor.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        accessors |= _string_ownership(field, set_value)
    return _presence_accessors(field) | accessors


def _string_ownership(field: Field, set_value: Callable[[Handle, Any], None]) -> Accessors:
    """Return the accessors `release_x` and `set_allocated_x` of a string field.

    C++ transfers ownership of the string. Python's strings are immutable, so these accessors just
    return or set the value.
    """
    name, vacate = field.name, _vacate(field)

    def release_value(self: Handle) -> Any:
        message = self._edit().message
        value = getattr(message, name)
        is_set = message.HasField(name) if field.descriptor.has_presence else bool(value)
        message.ClearField(name)
        return value if is_set else None

    def set_allocated(self: Handle, value: Any, /) -> None:
        if value is None:
            vacate(self._edit())
        else:
            set_value(self, value)

    return {"release_{}": release_value, "set_allocated_{}": set_allocated}


def _sub_message_accessor(
    field: Field, set_field: Callable[[Cell], object] | None
) -> Callable[[Handle], Any]:
    """Return a message field's `x()`, or its `mutable_x()` if `set_field` is given.

    `set_field` creates the sub-message when the field is unset. The usual case of `child_handle` is
    inlined for speed: calling it would make each access a fifth slower.
    """
    name, cls, default, writable = field.name, field.cls, field.cls._default, bool(set_field)

    def step(self: Handle) -> Any:
        parent = self._target
        if writable and not self._writable:
            raise read_only(parent)
        children = parent.children
        seen: ref[Cell] | None
        # An entry in `children` proves that the field is set, so HasField is not needed.
        if children is not None and name in children:
            seen = children[name]
            cell = seen()
        else:
            if not parent.message.HasField(name):
                if set_field is None:
                    return default
                set_field(parent)
            seen = cell = None
            children = parent.child_table()
        if cell is None:
            cell = Cell()
            cell.message, cell.parent, cell.key = getattr(parent.message, name), parent, name
            cell.children = cell.handle = cell.cached_size = cell.owner = None
            cell.sweep_at = FEW_CHILDREN
            reference = ref(cell)
            # If the entry for this field changed since it was read, another thread has just added a
            # Cell for the same sub-message.
            if name in children and children[name] is not seen:
                return step(self)
            children[name] = reference
        elif writable:
            return child_handle(cls, parent, name, cell.message, True)
        handle = UnfinishedHandle()
        handle._target, handle._writable = cell, writable
        handle.__class__ = cls
        if writable:
            cell.handle = ref(handle)
        return handle

    return step


def message_accessors(field: Field) -> Accessors:
    """Return the accessors of a singular message field."""
    name, cls, vacate = field.name, field.cls, _vacate(field)

    def make_room(cell: Cell) -> tuple[Key, Any]:
        vacate(cell)
        message = getattr(cell.message, name)
        message.SetInParent()
        return name, message

    mutable = _sub_message_accessor(field, make_room)

    def ownership(prefix: str, unsafe: bool) -> Accessors:
        def release_child(self: Handle) -> Handle | None:
            message = self._edit().message
            if not message.HasField(name):
                return None
            child: Handle = mutable(self)
            return release(child, lambda: message.ClearField(name), unsafe=unsafe)

        def set_allocated(self: Handle, value: Any, /) -> None:
            cell = self._edit()
            if value is None:
                vacate(cell)
            else:
                adopt(cell, cls, value, field.label, lambda: make_room(cell), unsafe=unsafe)

        return {prefix + "release_{}": release_child, prefix + "set_allocated_{}": set_allocated}

    return {
        "{}": _sub_message_accessor(field, None),
        "mutable_{}": mutable,
        **_presence_accessors(field),
        **ownership("", unsafe=False),
        **ownership("unsafe_arena_", unsafe=True),
    }


def oneof_accessors(oneof: OneofDescriptor, cases: Mapping[str | None, int]) -> Accessors:
    """Return the methods `x_case` and `clear_x` of a oneof named x.

    `cases` maps each member's name, and None for "not set", to the value that `x_case` returns.
    """
    name = oneof.name

    def case(self: Handle) -> int:
        return cases[self._target.message.WhichOneof(name)]

    def clear(self: Handle) -> None:
        _clear_oneof(self._edit(), name)

    return {"{}_case": case, "clear_{}": clear}
