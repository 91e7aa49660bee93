"""Where each message that Python holds lives.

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
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from weakref import ref

from google.protobuf.message import EncodeError

from tfmsg.messages._pointer import Unusable
from tfmsg.wire import PURE_PYTHON_PROTOBUF, copy_of

if TYPE_CHECKING:
    from tfmsg.messages._arena import Arena

# A singular field's name, or the name with an index or a map key.
Key: TypeAlias = str | tuple[str, Any]

FEW_CHILDREN = 64

_LEAST_TO_RECLAIM = 2**18  # Serialized bytes. In memory, they take several times as much.
_EMPTY_MESSAGE_BYTES = 32

_STALE = Unusable(
    "this handle is stale: its field was cleared or replaced. Ask the parent for a new one"
)


def _find(message: Any, key: Key) -> Any:
    """Return the sub-message at `key`, or None. Never inserts."""
    if isinstance(key, str):
        return getattr(message, key) if message.HasField(key) else None
    container, index = getattr(message, key[0]), key[1]
    present = index in container if isinstance(container, Mapping) else index < len(container)
    return container[index] if present else None


def _weight(message: Any) -> int:
    """Return a measure of the memory that a message takes."""
    try:
        return int(message.ByteSize()) + _EMPTY_MESSAGE_BYTES
    except (EncodeError, ValueError):  # It is too large or too deep to serialize.
        return 2**31


class _Waste:
    """What a tree has left behind since its memory was new."""

    def __init__(self) -> None:
        self.size = 0
        self.allowed = _LEAST_TO_RECLAIM
        self.is_lent = False  # Whether a user may hold generated messages of the tree.


class Cell:
    # No __init__: each access to a sub-message makes a cell, and the call would slow it by a fifth.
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
    children: dict[Key, ref[Cell]] | None  # A key is here only while its field is set.
    handle: ref[Any] | None  # What mutable_x() returns while someone holds it.
    cached_size: int | None
    owner: Arena | Literal["array", "elsewhere"] | None  # Only a root has one.
    sweep_at: int
    waste: _Waste | None  # Set only on a root.

    @classmethod
    def root_of(cls, message: Any) -> Cell:
        cell = cls()
        cell.message, cell.key, cell.sweep_at = message, "", FEW_CHILDREN
        cell.parent = cell.children = cell.handle = cell.cached_size = cell.owner = cell.waste = (
            None
        )
        return cell

    def is_alive(self) -> bool:
        return not isinstance(self.message, Unusable)

    def ancestry(self) -> Iterator[Cell]:
        """Yield this cell, its parent, and so on up to the root."""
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
        root = self.root()
        return None if isinstance(root.owner, str) else root.owner

    def held(self, key: Key) -> Cell | None:
        reference = self.children.get(key) if self.children else None
        return reference() if reference else None

    def held_children(self) -> list[Cell]:
        references = list((self.children or {}).values())  # Another reading thread may add one.
        return [child for reference in references if (child := reference())]

    def subtree(self) -> Iterator[Cell]:
        """Yield the held cells from here down, each before its children are looked for."""
        pending = [self]
        while pending:
            cell = pending.pop()
            yield cell
            pending += cell.held_children()

    def child(self, key: Key, message: Any) -> Cell:
        """Return the cell of `message`, which is the sub-message at `key`."""
        child = self.held(key)
        if child is None:
            child = Cell.root_of(message)
            self.link(key, child)
        return child

    def child_table(self) -> dict[Key, ref[Cell]]:
        """Return the table of children, to add one. Now and then this removes dead entries.

        Otherwise a loop over a million nodes would leave as many. The table is changed in place,
        because other threads that only read may be adding to it.
        """
        if self.children is None:
            table: dict[Key, ref[Cell]] = {}
            if self.children is None:  # Another thread may have been first.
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
        """Become a root. The caller has taken the generated message out of its field."""
        is_lent = self._tree_waste().is_lent
        self.unlink()
        self.waste = _Waste()
        self.waste.is_lent = is_lent
        if PURE_PYTHON_PROTOBUF:  # Or a later write would set the old parent's oneof again.
            self.message._SetListener(None)

    def end(self, state: Unusable = _STALE) -> None:
        """Make every handle from here down raise, and let go of the content."""
        self.unlink()
        for cell in list(self.subtree()):
            cell.message, cell.parent, cell.children, cell.waste = state, None, None, None

    def drop(self, key: Key) -> None:
        reference = self.children.pop(key, None) if self.children else None
        if reference and (child := reference()):
            child.end()

    def drop_all(self) -> None:
        for child in self.held_children():
            child.end()
        self.children = None

    def move_elements(self, field: str, new_index: Callable[[Any], Any]) -> None:
        """Follow an edit of a container. Elements whose new index is None are dropped."""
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
                child.parent = None  # Its key may be another's by now.
                child.end()
            else:
                child.key = field, index
                children[child.key] = ref(child)

    def rebind(self) -> None:
        """Find each descendant's content again by its key; drop those that have none."""
        for cell in self.subtree():
            held = cell.held_children()
            cell.children = {child.key: ref(child) for child in held}
            for child in held:
                child.message = _find(cell.message, child.key)
                if child.message is None:
                    child.end()

    def overwrite(self, fresh: Any) -> None:
        """Take the content of `fresh`, which nobody else holds. Children are the caller's job."""
        if self.parent is None:
            self.message, self.waste = fresh, None  # Only a whole new message frees upb's memory.
        else:
            self.leave_behind([self.message, fresh])
            self.message.CopyFrom(fresh)

    def replace(self, fresh: Any) -> None:
        self.drop_all()
        self.overwrite(fresh)
        self.reclaim(ends_loan=True)

    def _tree_waste(self) -> _Waste:
        root = self.root()
        if root.waste is None:
            root.waste = _Waste()
        return root.waste

    def lend(self) -> Any:
        """Return the generated message to a user. The tree stays put until that loan ends."""
        self._tree_waste().is_lent = True
        return self.message

    def leave_behind(self, messages: Iterable[Any]) -> None:
        """Count sub-messages whose memory the tree will keep, though it no longer needs it."""
        if not PURE_PYTHON_PROTOBUF:
            self._tree_waste().size += sum(map(_weight, messages))

    def reclaim(self, *, ends_loan: bool = False) -> None:
        """Move the tree to fresh memory, if it has left behind more than its own size.

        Call this last in an edit: every generated message of the tree may be another afterwards.
        `ends_loan` says that the edit is one after which `MessageLite.proto` must be read again.
        """
        root = self.root()
        waste = root.waste
        if waste is None or waste.size <= waste.allowed or (waste.is_lent and not ends_loan):
            return
        size = _weight(root.message)
        if waste.size <= size:
            waste.allowed = 2 * size  # Measuring takes as long as copying, so do it seldom.
            return
        root.overwrite(copy_of(root.message))
        root.rebind()
