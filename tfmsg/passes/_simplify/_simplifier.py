"""`Simplifier`: the graph or function that a pass edits, with its inferred shapes and values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg.graph import Node, Replacement, Rewriter, Value, unchecked
from tfmsg.ops import ENTER_OPS
from tfmsg.passes._simplify._options import Names, Options

if TYPE_CHECKING:
    from tfmsg.passes._simplify._constants import Array, Constants
    from tfmsg.shapes import Inference


class Pins(NamedTuple):
    """The nodes of one graph or function that no pass may change, or assume the value of.

    Attributes:
        named: Something outside the body names these, and may feed them.
        overwritten: An in-place op may overwrite their outputs.
        marked: These have a custom gradient.
    """

    named: set[Node]
    overwritten: set[Node]
    marked: set[Node]

    @property
    def all(self) -> set[Node]:
        """The union of `named`, `overwritten` and `marked`."""
        return self.named | self.overwritten | self.marked


class Simplifier(Rewriter):
    """One graph or function that is being simplified, with its inferred shapes and values.

    What was inferred stays true, as no pass changes the value of a tensor that is in use. The
    exception is `fold_into_weights`, which therefore runs last before the next inference.

    Attributes:
        facts: What inference found before the first pass. Newer nodes have no facts.
        constants: Reads and writes the values of Const nodes.
        options: How to simplify.
        has_new_calls: A pass sets this if it made a call that could be inlined.
    """

    def __init__(
        self, facts: Inference, names: Names, pins: Pins, constants: Constants, options: Options
    ) -> None:
        graph = facts.graph
        super().__init__(
            graph,
            named=[graph[name] for name in names.fetched if name in graph],
            pinned=pins.all,
            feedable=pins.named,
            overwritten=pins.overwritten,
            exact=True,
        )
        self.facts, self.constants, self.options = facts, constants, options
        self.keeps_result_nodes = options.trainable
        self.has_new_calls = False

    def rewrite(
        self,
        rule: Callable[[Simplifier, Value], Replacement | None],
        ops: Container[str] | None = None,
    ) -> int:
        """Apply a rewrite rule to each node whose op is in `ops`, and count the replacements.

        The rule is called with this Simplifier and the node's first output.
        """
        return self.run_once([functools.partial(rule, self)], ops)

    @functools.cached_property
    def has_loops(self) -> bool:
        """Whether this graph or function has a TensorFlow 1 loop.

        If so, a new Const may need a control edge to place it inside the loop's frame.
        """
        return any(node.op in ENTER_OPS for node in self.graph)

    def array(self, value: Value) -> Array | None:
        """Return the value of a constant that cannot be fed."""
        return None if value.producer in self.pinned else self.constants.read(value.producer)

    def can_skip(self, node: Node) -> bool:
        """Return whether the node's consumers could read its first input directly.

        They must still wait for the same side effects and branch conditions.
        """
        if node in self.pinned or not node.inputs:
            return False
        guards = self.guards
        return guards.covers(guards.of(node.inputs[0]), guards.of(node))

    def add_constant(self, name: str, items: Any, dtype: Any, beside: Value) -> Value:
        """Add a constant that is in the same TensorFlow 1 loop as the value `beside`."""
        import numpy as np

        array = np.asarray(items, dtype)
        after = self.anchors([beside]) if self.has_loops else ()
        return unchecked.output(self.constants.add(self.graph, name, array, after))

    def values_for_rules(self, node: Node) -> Sequence[Value]:
        """Return the outputs of `node` that rewrite rules are called with: only the first.

        One call is enough, since each rule of `simplify` looks at the whole node.
        """
        return node.outputs[:1] or super().values_for_rules(node)

    def become(self, node: Node, new: Node) -> None:
        """Give `node` the op, attrs and inputs of `new`, and any value that `Constants` holds."""
        self.constants.hand_over(new, node)
        super().become(node, new)

    def discard(self, nodes: Collection[Node]) -> None:
        """Remove the nodes, and let new constants use the bytes that this frees in the file."""
        for node in nodes:
            self.constants.forget(node)
        super().discard(nodes)


def only_user(node: Node) -> Node | None:
    """Return the node's one user, or None if it has several edges or a control edge."""
    found = node.successors
    return found[0] if len(found) == 1 and not node.control_consumers else None
