"""Cells, which track where each message is in its tree, and Arenas, which own whole trees.

A cell is one message's place in a tree: its generated message, its parent, and its key there.
Handles point at cells, so moving a message or ending its life reaches every handle at once.
Children hold their parents, and parents know their children only weakly: there are no cycles, and
a tree is freed with its last handle.

Reading a sub-message adds a cell, so threads that only read still change the tables of children.
A lock would slow every step into a sub-message. Instead, an entry is written or deleted right after
a check that it is still the one that was seen, with no call or allocation in between: CPython
switches threads only at calls and loops and, in 3.11, in the garbage collection that an allocation
may start.

protobuf's upb runtime frees a tree's memory only as a whole, so a sub-message that is removed or
overwritten stays allocated. Each root counts what was left behind in this way. When that outgrows
the tree, the tree moves to a fresh copy, and its cells follow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self, TypeAlias
from weakref import WeakSet, ref

from google.protobuf.message import EncodeError

from tfmsg.messages._pointer import Unusable
from tfmsg.wire import PURE_PYTHON_PROTOBUF, copy_of

# A Key locates a sub-message in its parent: a singular field's name, or a pair of a field's name
# and an index or a map key.
Key: TypeAlias = str | tuple[str, Any]

# Dead weak references are removed from `Cell.children` only when it has more entries than this.
FEW_CHILDREN = 64

# A message tree is not copied to free memory until its removed sub-messages add up to this many
# serialized bytes. In memory, they take several times as much.
_LEAST_TO_RECLAIM = 2**18
_EMPTY_MESSAGE_BYTES = 32

_STALE = Unusable(
    "this handle is stale: its field was cleared or replaced. Ask the parent for a new one"
)
_RESET = Unusable("this message's Arena was reset; copy what must outlive it beforehand")


def _find(message: Any, key: Key) -> Any:
    """Return the sub-message at `key`, or None. A missing map key is not inserted."""
    if isinstance(key, str):
        return getattr(message, key) if message.HasField(key) else None
    container, index = getattr(message, key[0]), key[1]
    present = index in container if isinstance(container, Mapping) else index < len(container)
    return container[index] if present else None


def _estimated_size(message: Any) -> int:
    """Estimate the memory that a message takes, from its serialized size."""
    try:
        return int(message.ByteSize()) + _EMPTY_MESSAGE_BYTES
    except (EncodeError, ValueError):  # The message is too large or too deep to serialize.
        return 2**31


class _Waste:
    """Counts the memory of removed sub-messages, which protobuf's C runtime (upb) does not free."""

    def __init__(self) -> None:
        self.size = 0
        self.allowed = _LEAST_TO_RECLAIM
        # True if a user got one of the tree's generated messages from `.proto`, and may still hold
        # it.
        self.is_lent = False


class Cell:
    """One message's place in a tree: its generated message, its parent and its key there."""

    # There is no __init__, for speed: each access to a sub-message creates a Cell, and calling
    # __init__ would make that access a fifth slower.
    __slots__ = (
        "__weakref__",
        "cached_size",
        "children",
        "handle",
        "key",
        "message",
        "owner",
        "parent",
        "sweep_at",
        "waste",
    )
    message: Any
    parent: Cell | None
    key: Key
    # Weak references to the cells of sub-messages. A field that is unset has no entry.
    children: dict[Key, ref[Cell]] | None
    # A weak reference to the writable message object that every mutable_x() call returns.
    handle: ref[Any] | None
    cached_size: int | None
    # Who owns this message and all its sub-messages: an Arena, an array of messages, or other code.
    # Only the cell of a top-level message has an owner.
    owner: Arena | Literal["array", "elsewhere"] | None
    # When `children` has more entries than this, its dead weak references are removed.
    sweep_at: int
    # Counts the unfreed memory of removed sub-messages. Only the top-level message's cell has it.
    waste: _Waste | None

    @classmethod
    def root_of(cls, message: Any) -> Cell:
        """Return a new Cell for a generated protobuf message that is not inside another message."""
        cell = cls()
        cell.message, cell.key, cell.sweep_at = message, "", FEW_CHILDREN
        cell.parent = cell.children = cell.handle = None
        cell.cached_size = cell.owner = cell.waste = None
        return cell

    def is_alive(self) -> bool:
        return not isinstance(self.message, Unusable)

    def ancestry(self) -> Iterator[Cell]:
        """Yield this message's Cell, then its parent message's, and so on up to the top level."""
        cell: Cell | None = self
        while cell is not None:
            yield cell
            cell = cell.parent

    def root(self) -> Cell:
        cell = self
        while cell.parent is not None:
            cell = cell.parent
        return cell

    def home_arena(self) -> Arena | None:
        """Return the Arena that owns this message or its top-level parent, or None."""
        root = self.root()
        return None if isinstance(root.owner, str) else root.owner

    def held(self, key: Key) -> Cell | None:
        """Return the Cell that tracks the sub-message at `key`, or None if none is in use."""
        reference = self.children.get(key) if self.children else None
        return reference() if reference else None

    def held_children(self) -> list[Cell]:
        """Return the Cells of the direct sub-messages to which a user still holds a reference."""
        # Copy the values first, because another thread that reads the message may add a child.
        references = list((self.children or {}).values())
        return [child for reference in references if (child := reference())]

    def subtree(self) -> Iterator[Cell]:
        """Yield this cell and its live descendants, parents first.

        A cell's children are read after it is yielded, so the caller may change them.
        """
        pending = [self]
        while pending:
            cell = pending.pop()
            yield cell
            pending += cell.held_children()

    def child(self, key: Key, message: Any) -> Cell:
        """Return the Cell that tracks `message`, the sub-message at `key`. Create it if needed."""
        child = self.held(key)
        if child is None:
            child = Cell.root_of(message)
            self.link(key, child)
        return child

    def child_table(self) -> dict[Key, ref[Cell]]:
        """Return the dict of weak references to child cells, for the caller to add an entry to.

        Dead references are removed whenever the dict has doubled in size. Otherwise a loop over a
        million nodes would leave a million of them. The dict is changed in place, because other
        threads that read the message may be adding to it.
        """
        if self.children is None:
            table: dict[Key, ref[Cell]] = {}
            if self.children is None:  # Another thread may have made the table meanwhile.
                self.children = table
        children = self.children
        if len(children) > self.sweep_at:
            for key, reference in children.copy().items():
                if reference() is None and key in children and children[key] is reference:
                    del children[key]
            self.sweep_at = 2 * len(children) + FEW_CHILDREN
        return children

    def link(self, key: Key, child: Cell) -> None:
        child.parent, child.key = self, key
        self.child_table()[key] = ref(child)

    def unlink(self) -> None:
        if self.parent and self.parent.children:
            self.parent.children.pop(self.key, None)
        self.parent = None

    def detach(self) -> None:
        """Make this cell a root, after the caller has taken its message out of the parent."""
        is_lent = self._tree_waste().is_lent
        self.unlink()
        self.waste = _Waste()
        self.waste.is_lent = is_lent
        # Pure-Python protobuf tells a parent of each write to its sub-message. Cut that link, or a
        # later write to this message would set a oneof in its former parent.
        if PURE_PYTHON_PROTOBUF:
            self.message._SetListener(None)

    def end(self, state: Unusable = _STALE) -> None:
        """Release this message and its sub-messages, so that using any of them raises an error."""
        self.unlink()
        for cell in list(self.subtree()):
            cell.message, cell.parent, cell.children, cell.waste = state, None, None, None

    def drop(self, key: Key) -> None:
        """Invalidate the handles to the sub-message at `key`, so that using one raises an error."""
        reference = self.children.pop(key, None) if self.children else None
        if reference and (child := reference()):
            child.end()

    def drop_all(self) -> None:
        """Invalidate the handles to all sub-messages, so that using one raises an error."""
        for child in self.held_children():
            child.end()
        self.children = None

    def move_elements(self, field: str, new_index: Callable[[Any], Any]) -> None:
        """Update the keys of child cells after an edit of the repeated or map field `field`.

        `new_index` maps an element's old index to its new one, or to None if it was removed.
        """
        moves = [
            (child, index)
            for child in self.held_children()
            if type(child.key) is tuple and child.key[0] == field
            if (index := new_index(child.key[1])) != child.key[1]
        ]
        children = self.child_table()
        for child, _ in moves:
            del children[child.key]
        for child, index in moves:
            if index is None:
                # Clear the parent first. Otherwise end() would remove the parent's entry for this
                # key, which may now belong to another element.
                child.parent = None
                child.end()
            else:
                child.key = field, index
                children[child.key] = ref(child)

    def rebind(self) -> None:
        """Point each descendant cell at the sub-message that is now stored under its key.

        A cell whose sub-message no longer exists is invalidated, so that its handles raise.
        """
        for cell in self.subtree():
            held = cell.held_children()
            cell.children = {child.key: ref(child) for child in held}
            for child in held:
                child.message = _find(cell.message, child.key)
                if child.message is None:
                    child.end()

    def overwrite(self, fresh: Any) -> None:
        """Replace this cell's content with the message `fresh`, which nobody else may hold.

        The caller must drop or rebind the child cells.
        """
        if self.parent is None:
            # Replace the object instead of copying into it: protobuf's C runtime (upb) frees memory
            # only when a whole top-level message is dropped.
            self.message, self.waste = fresh, None
        else:
            self.leave_behind([self.message, fresh])
            self.message.CopyFrom(fresh)

    def replace(self, fresh: Any) -> None:
        """Replace the content with the message `fresh`, and make handles to sub-messages stale."""
        self.drop_all()
        self.overwrite(fresh)
        self.reclaim(ends_loan=True)

    def _tree_waste(self) -> _Waste:
        root = self.root()
        if root.waste is None:
            root.waste = _Waste()
        return root.waste

    def lend(self) -> Any:
        """Return the generated protobuf message, for a user to hold.

        The tree is marked as lent. That stops `reclaim` from replacing it with a copy, which would
        disconnect the user's object.
        """
        self._tree_waste().is_lent = True
        return self.message

    def leave_behind(self, messages: Iterable[Any]) -> None:
        """Count the removed sub-messages `messages` as memory that protobuf has not freed yet.

        protobuf's C runtime (upb) frees them only with their top-level message. `reclaim` uses the
        count to decide when to copy that message.
        """
        if not PURE_PYTHON_PROTOBUF:
            self._tree_waste().size += sum(map(_estimated_size, messages))

    def reclaim(self, *, ends_loan: bool = False) -> None:
        """Free the memory of removed sub-messages, by replacing the whole tree with a copy.

        This happens only once that memory exceeds the size of the tree. Call this last in an edit,
        because it may replace every generated message of the tree. A tree that a user got through
        `MessageLite.proto` is copied only if `ends_loan`, which marks an edit that is documented to
        invalidate `proto`.
        """
        root = self.root()
        waste = root.waste
        if waste is None or waste.size <= waste.allowed or (waste.is_lent and not ends_loan):
            return
        size = _estimated_size(root.message)
        if waste.size <= size:
            # Raise the amount of unfreed memory at which to check again, because measuring the
            # top-level message's size takes as long as copying it.
            waste.allowed = 2 * size
            return
        root.overwrite(copy_of(root.message))
        root.rebind()


class Arena:
    """An owner of messages that frees them all at once, like C++'s `protobuf::Arena`.

    `T.New(arena)` makes a message on the arena. `Reset`, or leaving a `with` block, frees all the
    arena's messages, and using one afterwards raises an error.
    """

    def __init__(self) -> None:
        self._roots: WeakSet[Cell] = WeakSet()

    def _own(self, root: Cell) -> None:
        root.owner = self
        self._roots.add(root)

    def _disown(self, root: Cell) -> None:
        root.owner = None
        self._roots.discard(root)

    def Reset(self) -> None:
        """Free all messages on this arena, so that using one raises. The arena stays usable."""
        for root in list(self._roots):
            root.end(_RESET)
        self._roots.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.Reset()
