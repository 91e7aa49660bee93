"""The result of shape inference for one graph, or for one call of a function."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import Graph, Node, Value
from tfmsg.ops import BRANCH_OPS, describe_node
from tfmsg.shapes._facts import Fact, Resource
from tfmsg.shapes._sizes import Dim, is_known, to_tensor_shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tfmsg.tensors import TensorShape

NOTHING = Fact(None)


class Contradiction(NamedTuple):
    """A node that cannot work with the shapes that it gets, and a sentence that says why."""

    node: Node
    reason: str

    def error(self) -> InvalidArgumentError:
        """Return an error that names the node, its function and the reason."""
        function = self.node.graph.name
        place = "" if function is None else f" in the function {function!r}"
        return InvalidArgumentError(
            f"{describe_node(self.node.name, self.node.op)}{place} {self.reason}"
        )


class Inference:
    """The inferred Facts of a graph, or of a function's body in one call.

    Attributes:
        graph: The graph or the body.
        facts: What is known of each tensor, with symbols for unknown sizes. See `fact`.
        calls: For each node that runs functions, the bodies that may run: one for a call, the
            branches that may be taken, or a loop's condition and body.
        trips: How often the body of a While node runs. For each node within TensorFlow 1 loops,
            how often that node runs. An unknown number is a Size.
        dead: The nodes on a branch of a Switch that is never taken, and the Switch's own output.
        failures: Why a node cannot take its inputs. Its outputs are then unknown.
        unimportable: The nodes that run, but that TensorFlow's importer refuses if it knows the
            same shapes.
        misrecorded: The nodes whose recorded shapes contradict the inferred ones, and how.
        without_rule: The nodes whose op has no rule, or whose function could not be followed.
        demands: What a node needs to be equal: two sizes, or a Fact of unknown rank and a shape.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.facts: dict[Value, Fact] = {}
        self.calls: dict[Node, list[Inference]] = {}
        self.trips: dict[Node, Dim] = {}
        self.dead: set[Node | Value] = set()
        self.failures: dict[Node, Contradiction] = {}
        self.unimportable: dict[Node, Contradiction] = {}
        self.misrecorded: dict[Node, str] = {}
        self.without_rule: dict[Node, None] = {}
        self.demands: list[tuple[Node, object, object]] = []

    def fact(self, value: Value) -> Fact:
        """Return what was inferred about a tensor, or an empty Fact if it was not visited."""
        return self.facts.get(value, NOTHING)

    def shape(self, value: Value) -> TensorShape:
        """Return a tensor's shape."""
        return to_tensor_shape(self.fact(value).shape)

    def array(self, value: Value) -> NDArray[Any] | None:
        """Return a small tensor's value, if all of it is known."""
        import numpy as np

        fact: Any = self.fact(value)
        # In a damaged graph, a tensor's sizes may not be integers, or may not match its number of
        # elements.
        if not is_known(fact.items) or any(type(size) is not int for size in fact.shape):
            return None
        array = np.array(fact.items, fact.dtype)
        return array.reshape(fact.shape) if array.size == math.prod(fact.shape) else None

    def resource(self, handle: Value) -> Node | None:
        """Return the node, such as a VarHandleOp, that made a resource handle, or None.

        For a handle that is passed into a function, that node is in the calling graph.
        """
        content = self.fact(handle).content
        return content.node if isinstance(content, Resource) else None

    def held_shape(self, handle: Value) -> TensorShape:
        """Return the shape of the variable that a handle refers to."""
        content = self.fact(handle).content
        if isinstance(content, Resource) and len(content.shapes) == 1:
            return to_tensor_shape(content.shapes[0])
        return to_tensor_shape(None)

    def branch(self, node: Node) -> int | None:
        """Return the branch that a node is sure to take, or None if its condition is unknown.

        For an If, 0 is `then` and 1 is `else`. For a Case it is the index of the branch, and for a
        Switch the output port.
        """
        inputs = node.inputs
        position = 0 if node.op in BRANCH_OPS else 1
        items = self.fact(inputs[position]).items if position < len(inputs) else None
        if items is None or len(items) != 1 or not is_known(items):
            return None
        # As in TensorFlow, a condition that is not a scalar is true whenever it is not empty.
        if node.op.endswith("If"):
            return int(not (items[0] or self.fact(inputs[0]).shape))
        if not node.op.endswith(("Case", "SwitchN")):
            return int(items[0])
        attrs = node.proto.attr
        count = len(attrs["branches"].list.func) if "branches" in attrs else len(node.outputs)
        return int(items[0]) if 0 <= items[0] < count else count - 1

    def walk(self) -> Iterator[Inference]:
        """Yield this inference, and those of all the calls that it leads to."""
        pending = [self]
        for each in pending:
            yield each
            pending += [body for bodies in each.calls.values() for body in bodies]

    def contradiction(self) -> Contradiction | None:
        """Return a node that cannot take its inputs, here or in a function that has to run."""
        return next(filter(None, map(self.contradiction_at, [*self.failures, *self.calls])), None)

    def contradiction_at(self, node: Node) -> Contradiction | None:
        """Return the reason why a node, or a function that it must call, cannot run. Else None."""
        if node in self.dead:
            return None
        if node in self.failures:
            return self.failures[node]
        found = [body.contradiction() for body in self.calls.get(node, ())]
        # A failure inside a function does not count if the node has another branch that works, or
        # is a loop that never runs.
        is_avoidable = None in found if node.op in BRANCH_OPS else self.trips.get(node) == 0
        return None if is_avoidable else next(filter(None, found), None)
