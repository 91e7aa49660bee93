"""Read and update colocation: the `_class` attr, whose `loc:@name` entries name other nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.graph._node import Node

COLOCATION = "_class"
_LOCATION = b"loc:@"


def colocated_with(node: pb.NodeDef) -> list[str]:
    """Return the names of the nodes that this one asks to be placed with."""
    if COLOCATION not in node.attr:
        return []
    groups = node.attr[COLOCATION].list.s
    return [_name_in(group) for group in groups if group.startswith(_LOCATION)]


def move_colocation(node: pb.NodeDef, new_name: Callable[[str], str | None]) -> None:
    """Rename the nodes that this one is placed with, and forget those whose new name is None."""
    if COLOCATION not in node.attr:
        return
    groups: dict[bytes, None] = {}
    for group in node.attr[COLOCATION].list.s:
        if not group.startswith(_LOCATION):
            groups[group] = None
        elif name := new_name(_name_in(group)):
            groups[_LOCATION + name.encode()] = None
    if groups:
        node.attr[COLOCATION].list.s[:] = list(groups)
    else:
        del node.attr[COLOCATION]


def _name_in(group: bytes) -> str:
    return group.removeprefix(_LOCATION).decode(errors="replace")


class Colocation:
    """An index from a node's name to the nodes that are colocated with it, built on first use."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = nodes
        self._followers: dict[str, list[Node]] | None = None

    def add(self, node: Node) -> None:
        """Index a new node, or a node whose `_class` attr has changed."""
        if self._followers is not None:
            for name in colocated_with(node._proto):
                self._followers.setdefault(name, []).append(node)

    def rename(self, old: str, new: str | None) -> None:
        """Replace a name in every `_class` attr. With None, remove it, as TensorFlow requires."""
        if self._followers is None:
            self._followers = {}
            for node in self._nodes:
                self.add(node)
        for node in self._followers.pop(old, ()):
            move_colocation(node._proto, lambda name: new if name == old else name)
            if new is not None:
                self._followers.setdefault(new, []).append(node)
