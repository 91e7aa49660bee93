"""Follow values through Identity nodes and plain calls, without inlining anything.

A function can be called from several places, so a node inside one means nothing without the calls
that lead to it. A `CallFrame` stands for those calls, and a `NestedNode` or a `NestedValue` pairs
it with a node or a value. Branches and loops are not entered.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfmsg import limits
from tfmsg.errors import ResourceExhaustedError
from tfmsg.ops import CALL_OPS, IDENTITY_OPS, SWITCH_OPS

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def called_function(node: Node) -> Graph | None:
    """Return the function that a call node runs, or None for a branch, a loop or any other op."""
    attrs, library = node._proto.attr, node._graph._library
    name = attrs["f"].func.name if node._op in CALL_OPS and "f" in attrs else node._op
    return library[name] if name in library else None  # noqa: SIM401


class CallFrame:
    """A graph, or one call of a function within it.

    Attributes:
        body: The graph or the function.
        caller: The call, or None for the outermost graph.
        scope: What inlining would put before the names of its nodes.
    """

    def __init__(self, body: Graph, caller: NestedNode | None = None) -> None:
        self.body, self.caller = body, caller
        self.scope: str = "" if caller is None else f"{caller.name}/"
        self._callees: dict[Node, CallFrame | None] = {}
        self._passed: dict[Value, Value] = {}
        self._results: list[Value] = []
        if caller is not None:
            self._passed = dict(zip(body.arguments, caller.node._inputs, strict=False))
            self._results = list(body.results)

    @property
    def calls(self) -> list[Node]:
        """The calls that lead to this frame, the outermost first."""
        found, caller = [], self.caller
        while caller is not None:
            found.append(caller.node)
            caller = caller.frame.caller
        return found[::-1]

    def enter(self, node: Node) -> CallFrame | None:
        """Return the CallFrame of the function that a call node runs.

        Return None if the node is not a direct function call, or if the call is recursive.
        """
        if node not in self._callees:
            function = called_function(node)
            if function is None or any(call._graph is function for call in (*self.calls, node)):
                self._callees[node] = None
            else:
                self._callees[node] = CallFrame(function, NestedNode(self, node))
        return self._callees[node]

    def walk(self, nodes: Iterable[Node]) -> Iterator[NestedNode]:
        """Yield these nodes, and after each function call the nodes of the called function."""
        pending = [(self, iter(nodes))]
        inner_count = 0
        while pending:
            frame, rest = pending[-1]
            if (node := next(rest, None)) is None:
                pending.pop()
                continue
            yield NestedNode(frame, node)
            if callee := frame.enter(node):
                pending.append((callee, iter(callee.body)))
                inner_count += len(callee.body)
                if inner_count > limits.MAX_INLINED_NODES:
                    raise ResourceExhaustedError(
                        f"its calls run more than {limits.MAX_INLINED_NODES:,} nodes "
                        "(tfmsg.limits.MAX_INLINED_NODES)"
                    )


class NestedNode(NamedTuple):
    """A node together with the chain of function calls through which it is reached."""

    frame: CallFrame
    node: Node

    @property
    def name(self) -> str:
        """The name that the node would have if the calls that lead to it were inlined."""
        return self.frame.scope + self.node._name

    @property
    def op(self) -> str:
        return self.node._op

    @property
    def inputs(self) -> list[NestedValue]:
        return [NestedValue(self.frame, value) for value in self.node._inputs]


class NestedValue(NamedTuple):
    """A value together with the chain of function calls through which it is reached."""

    frame: CallFrame
    value: Value

    @property
    def producer(self) -> NestedNode:
        return NestedNode(self.frame, self.value._producer)

    def source(self, through: Container[str] = IDENTITY_OPS, *, enter: bool = True) -> NestedValue:
        """Follow the value back through Identity nodes and calls to where it is computed.

        Args:
            through: The ops to look through. An output of one is its input at the same position,
                and either output of a Switch is its first.
            enter: Whether to follow a call's result into its function. An argument is always
                followed out to the caller.
        """
        current, seen = self, set()
        while current not in seen:  # A damaged graph may have a cycle.
            seen.add(current)
            frame, value = current
            node, port = value._producer, value.port or 0
            position = 0 if node._op in SWITCH_OPS else port
            if node._op in through and position < len(node._inputs):
                current = NestedValue(frame, node._inputs[position])
            elif frame.caller and value in frame._passed:
                current = NestedValue(frame.caller.frame, frame._passed[value])
            elif enter and (callee := frame.enter(node)) and port < len(callee._results):
                current = NestedValue(callee, callee._results[port])
        return current


def source_of(value: Value, through: Container[str] = IDENTITY_OPS) -> Value:
    """Follow a value back through these ops, within its own graph or function."""
    return NestedValue(CallFrame(value._producer._graph), value).source(through, enter=False).value
