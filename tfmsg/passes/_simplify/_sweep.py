"""One visit of the passes to one body: what they know, what must stay, and the steps they share."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfmsg.graph import (
    Guards,
    Node,
    NodeTest,
    Value,
    changes_something,
    is_impure,
    readers_of_mutable_memory,
    sorted_nodes,
    unchecked,
)
from tfmsg.ops import INPUT_OPS, SWITCH_OPS
from tfmsg.passes._simplify._options import Names
from tfmsg.schema import pb

if TYPE_CHECKING:
    from tfmsg.passes._simplify._constants import Array, Constants
    from tfmsg.shapes import Inference


class Pins(NamedTuple):
    """The nodes of one body that no pass may change or look through.

    Attributes:
        named: Something outside the body names these, and may feed them.
        overwritten: An in-place op may overwrite their outputs.
        marked: Custom gradients hang on these.
    """

    named: set[Node]
    overwritten: set[Node]
    marked: set[Node]

    @property
    def all(self) -> set[Node]:
        """The nodes of all three kinds."""
        return self.named | self.overwritten | self.marked


class Sweep:
    """What a pass is given. A pass keeps every value that is still used, so `facts` stay true.

    Attributes:
        graph: The body.
        facts: What inference found before the first pass. Newer nodes have no facts.
        pinned: The nodes that no pass may change or look through.
        has_effect: Tells whether running a node may change something.
        has_changed: A pass sets this if it did anything.
        has_new_calls: A pass sets this if it made a call that could be inlined.
    """

    def __init__(
        self,
        facts: Inference,
        names: Names,
        pins: Pins,
        constants: Constants,
        *,
        strip_asserts: bool,
        trainable: bool,
    ) -> None:
        self.graph, self.facts, self.constants = facts.graph, facts, constants
        self.strip_asserts, self.trainable = strip_asserts, trainable
        self.pinned, self._feedable = pins.all, pins.named
        self._fetched = frozenset(names.fetched)
        self._readers = readers_of_mutable_memory(self.graph, pins.overwritten)
        self._is_impure, self.has_effect = NodeTest(is_impure), NodeTest(changes_something)
        self.has_changed = self.has_new_calls = False

    def nodes(self, ops: Collection[str] | None = None) -> Iterator[Node]:
        """Yield the nodes that a pass may change, each after its inputs, unless it is gone."""
        graph = self.graph
        if ops is None or any(node.op in ops for node in graph):
            for node in sorted_nodes(graph):
                if (ops is None or node.op in ops) and node in graph and node not in self.pinned:
                    yield node

    def is_impure(self, node: Node) -> bool:
        """Return whether it matters if or when the node runs."""
        return node in self._readers or self._is_impure(node)

    def must_stay(self, node: Node) -> bool:
        """Return whether the node's name is needed outside the body."""
        return node.name in self._fetched or node in self.pinned

    def array(self, value: Value) -> Array | None:
        """Return the value of a constant that cannot be fed."""
        return None if value.producer in self.pinned else self.constants.read(value.producer)

    @functools.cached_property
    def guards(self) -> Guards:
        """The effects and conditions before each node. See also `forget_guards`."""
        return Guards(self.graph, self.is_impure, self._feedable)

    def forget_guards(self) -> None:
        """Take note that effects or branches are gone. Finding guards anew visits every node."""
        vars(self).pop("guards", None)
        self.has_changed = True

    def anchors(self, values: Iterable[Value]) -> list[Node]:
        """Return what a node must wait for in place of taking these values."""
        found: list[Node] = []
        for value in values:
            node = value.producer
            if not self.guards.of(value):
                continue
            if node.op == "Const":
                found += node.control_inputs
            elif node.op in SWITCH_OPS:  # A control edge from it would not tell which side ran.
                found.append(
                    unchecked.add(self.graph, pb.NodeDef(name=f"{node.name}/pivot"), [value])
                )
                unchecked.make_identity(found[-1], [value.dtype or 0])
            else:
                found.append(node)
        return found

    def remove(self, *nodes: Node) -> None:
        """Remove nodes that nothing else uses, and then all that only they used."""
        before = [source for node in nodes for source in node.predecessors]
        self._discard(nodes)
        self.release(before)

    def release(self, nodes: Iterable[Node]) -> None:
        """Remove those of the nodes that nothing needs any more, and so on upstream."""
        self.has_changed = True
        pending = list(nodes)
        for node in pending:
            if node in self.graph and not node.is_used and self._is_spare(node):
                pending += node.predecessors
                self._discard([node])

    def _is_spare(self, node: Node) -> bool:
        return not (self.must_stay(node) or node.op in INPUT_OPS or self.has_effect(node))

    def _discard(self, nodes: Collection[Node]) -> None:
        for node in nodes:
            self.constants.forget(node)
        unchecked.remove(self.graph, nodes)


def only_user(node: Node) -> Node | None:
    """Return the node that takes this one's output, if that is its one edge."""
    found = node.successors
    return found[0] if len(found) == 1 and not node.control_consumers else None
