"""Moving messages between parents: release, adopt and swap, by C++'s rules for arenas.

Each operation makes all its checks before it changes anything.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import ref

from tfmsg.errors import FailedPreconditionError, WrongTypeError
from tfmsg.messages._cell import Cell, Key
from tfmsg.messages._handle import H, Handle, unwrap, wrap
from tfmsg.wire import copy_of


def release(handle: H, remove: Callable[[], object], *, unsafe: bool) -> H:
    """Detach a sub-message from its parent and return it, as C++'s `release_x` does.

    `remove` takes it out of the parent's generated message. A message on an arena is returned as a
    heap copy, unless `unsafe`.
    """
    cell = handle._target
    parent, arena = cell.parent, cell.home_arena()
    assert parent is not None
    parent.leave_behind([cell.message])
    remove()
    cell.detach()
    parent.reclaim()
    if arena is None:
        return handle
    arena._own(cell)
    return handle if unsafe else wrap(type(handle), copy_of(cell.message))


def adopt(
    parent: Cell,
    cls: type[Handle],
    value: object,
    label: str,
    make_room: Callable[[], tuple[Key, Any]],
    *,
    unsafe: bool,
) -> None:
    """Make `value` a sub-message of `parent`, as C++'s `set_allocated_x` does.

    `make_room` adds an empty sub-message to the parent, and returns its key and its generated
    message. Handles to `value` follow it there. A value from another arena is copied, or refused if
    `unsafe`.
    """
    content = unwrap(cls._generated, value, label)
    # A generated protobuf message cannot be moved to a new parent, so it is copied.
    if not isinstance(value, Handle):
        content = copy_of(content)
        make_room()[1].CopyFrom(content)
        return
    cell = value._edit()
    arena = cell.home_arena()
    if arena is not None and arena is not parent.home_arena():
        if unsafe:
            raise FailedPreconditionError(f"{label}: the message is on another Arena")
        make_room()[1].CopyFrom(content)
        return
    _check_adoptable(parent, cell, label)
    key, room = make_room()
    room.CopyFrom(content)
    if arena is not None:
        arena._disown(cell)
    cell.message, cell.handle = room, ref(value)
    parent.link(key, cell)
    cell.rebind()
    # Count the newly attached sub-message in advance as memory that protobuf has not freed. If
    # another member of its oneof is set later, protobuf drops it without tfmsg noticing.
    parent.leave_behind([room])
    parent.reclaim(ends_loan=True)


def _check_adoptable(parent: Cell, cell: Cell, label: str) -> None:
    if cell in parent.ancestry():
        problem = "a message cannot be put inside itself"
    elif cell.parent is not None:
        problem = "the message already has a parent; release it there first, or pass a copy"
    elif cell.owner == "array":
        problem = "the message belongs to an array; pass a copy"
    else:
        return
    raise FailedPreconditionError(f"{label}: {problem}")


def exchange_contents(a: Cell, b: Cell) -> bool:
    """Swap the protobuf messages held by `a` and `b`, and return whether that took copying.

    The caller must then update the Cells that track their sub-messages.
    """
    if a.parent is None and b.parent is None:
        a.message, b.message = b.message, a.message
        a.waste, b.waste = b.waste, a.waste
        return False
    from_a, from_b = copy_of(a.message), copy_of(b.message)
    a.overwrite(from_b)
    b.overwrite(from_a)
    return True


def swap(left: Handle, right: Handle, *, unsafe: bool) -> None:
    """Exchange the contents of two messages. If `unsafe`, they must be on the same arena."""
    if not isinstance(right, Handle) or right._generated is not left._generated:
        names = (
            f"{type(left).__qualname__} with {type(right).__module__}.{type(right).__qualname__}"
        )
        raise WrongTypeError(f"cannot swap a {names}")
    a, b = left._edit(), right._edit()
    if a is b:
        return
    if a in b.ancestry() or b in a.ancestry():
        raise FailedPreconditionError("cannot swap a message with one inside it")
    if a.home_arena() is not b.home_arena():
        if unsafe:
            raise FailedPreconditionError("UnsafeArenaSwap needs one Arena; Swap works across two")
        # Invalidate the handles to sub-messages, which must not move from one arena to another.
        a.drop_all()
        b.drop_all()
    copied = exchange_contents(a, b)
    a.children, b.children = b.children, a.children
    for cell in a, b:
        for child in cell.held_children():
            child.parent = cell
        if copied:
            cell.rebind()
    a.reclaim(ends_loan=True)
    b.reclaim(ends_loan=True)
