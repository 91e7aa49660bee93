"""Track the side effects and branch conditions that each node depends on.

This module calls them the node's "guards". A pass may move or drop an edge only if the node that
the edge leads to still depends on all of its guards afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from typing import TYPE_CHECKING

from tfmsg.graph._calls import callees, passings_of
from tfmsg.graph._order import sorted_nodes
from tfmsg.graph._value import Value
from tfmsg.ops import (
    BACK_EDGE_OPS,
    CHECK_OPS,
    ENTER_OPS,
    EXIT_OPS,
    HANDLE_OPS,
    IN_PLACE_OPS,
    MERGE_OPS,
    SWITCH_OPS,
    VIEW_OPS,
    has_effect,
)

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node

GuardSet = frozenset[Hashable]

_NONE: GuardSet = frozenset()
# Limits on the work of finding the side effects and branch conditions that a node depends on. When
# a limit is reached, the only cost is that an edge that could be removed is kept.
_MOST_GUARDS, _LONGEST_SEARCH = 32, 512


class NodeTest:
    """Applies a predicate to a node or, if the node runs functions, to their nodes at any depth."""

    def __init__(self, test: Callable[[Node], bool]) -> None:
        self._test = test
        self._functions: dict[Graph, bool] = {}

    def __call__(self, node: Node) -> bool:
        functions = _functions_run(node)
        return any(map(self._holds_in, functions)) if functions else self._test(node)

    def _holds_in(self, function: Graph) -> bool:
        """Return whether the predicate is true of any node in this function or in its callees."""
        if function not in self._functions:
            pending, seen = [function], {function}
            while pending and not self._functions.get(pending[-1]):
                runs = {node: _functions_run(node) for node in pending[-1]}
                if any(self._test(node) for node, inner in runs.items() if not inner):
                    break
                fresh = {each for inner in runs.values() for each in inner} - seen
                pending[-1:] = [each for each in fresh if self._functions.get(each) is not False]
                seen |= fresh
            self._functions[function] = bool(pending)
        return self._functions[function]


def changes_something(node: Node) -> bool:
    """Return whether running the node's op may have an effect."""
    return has_effect(node.op_def)


def must_run(node: Node) -> bool:
    """Return whether the op must run even if its outputs are unused: a side effect or a check."""
    return node.op in CHECK_OPS or changes_something(node)


def is_impure(node: Node) -> bool:
    """Return whether the node's op has state or is a runtime check, such as CheckNumerics.

    Skipping or reordering such a node can change what the graph does.
    """
    if (op := node.op_def) is None or node.op in CHECK_OPS:
        return True
    if op.is_stateful:
        return node.op not in HANDLE_OPS
    return any(_makes_reference(value.producer) for value in node.inputs)


def works_in_place(node: Node) -> bool:
    """Return whether the node's op overwrites its first input."""
    return node.op in IN_PLACE_OPS


def overwritten_nodes(graph: Graph) -> set[Node]:
    """Return the nodes whose output an in-place op may overwrite, and the nodes that do so.

    A function cannot tell what its callers do with its results, so those count as overwritten.
    """
    pending = list(filter(NodeTest(works_in_place), graph))
    pending += [value.producer for value in graph.results]
    found = set(pending)
    for node in pending:
        if not _may_share_memory(node):
            continue
        shared = node.inputs[:1] if works_in_place(node) else node.inputs
        makers = {value.producer for value in shared} - found
        found |= makers
        pending += makers
    return found


def readers_of_mutable_memory(graph: Graph, overwritten: Iterable[Node]) -> set[Node]:
    """Return the nodes whose result depends on whether they run before or after a write.

    These nodes read the output of an `overwritten` node, or a TensorFlow 1 variable's buffer. The
    variable's `read` Identity shares that buffer, so the nodes that use `read` count too.
    """
    ops = {node.op: node for node in graph}
    makers = {op for op, node in ops.items() if _makes_reference(node)}
    pending = [node for node in graph if node.op in makers] if makers else []
    pending += overwritten
    found: set[Node] = set()
    for node in pending:
        users = {user for value in node.used_outputs for user in value.consumers} - found
        found |= users
        pending += filter(_may_share_memory, users)
    return found


class Guards:
    """Finds for each node and value the nearest guards before it.

    A guard is a node with an effect, or a step of TensorFlow 1's control flow: a side of a Switch,
    or the way into or out of a loop. Nodes that are added later are looked at on first need.

    Args:
        graph: The graph, or a function's body.
        matters: Tells whether it matters if or when a node runs.
        feedable: The nodes that may be fed. What comes before one of them then does not run.
    """

    def __init__(
        self, graph: Graph, matters: Callable[[Node], bool], feedable: Container[Node] = ()
    ) -> None:
        self._matters, self._feedable = matters, feedable
        self._nearest: dict[Node, GuardSet] = {}
        self._before: dict[Hashable, GuardSet] = {}
        for node in sorted_nodes(graph):
            self.update(node)

    def of(self, *sources: Node | Value) -> GuardSet:
        """Return the nearest side effects and control-flow steps that these inputs depend on."""
        found = _NONE
        for source in sources:
            node = source.producer if isinstance(source, Value) else source
            own = self._nearest[node] if node in self._nearest else self.update(node)
            if node.op in SWITCH_OPS and isinstance(source, Value) and node.inputs:
                own |= {(node.inputs[-1], source.port)}
            if not found:
                found = own
            elif own is not found:
                found |= own
        return found

    def update(self, node: Node) -> GuardSet:
        """Recompute and return the nearest side effects and control-flow steps before a node.

        Call this when the node's edges change.
        """
        op, own = node.op, frozenset([node])
        if op == "_Arg":
            found = _NONE
        elif op in MERGE_OPS:
            found = self._merged(node) if not node.control_inputs else own
        elif op in ENTER_OPS or op in EXIT_OPS or op in BACK_EDGE_OPS:
            found = own
        else:
            found = self.of(*node.inputs, *node.control_inputs)
            if found and node in self._feedable:
                found = own
            elif len(found) > _MOST_GUARDS or self._matters(node):
                self._before[node], found = found, own
        self._nearest[node] = found
        return found

    def covers(self, given: GuardSet, needed: GuardSet) -> bool:
        """Return whether depending on `given` implies depending on everything in `needed`.

        Both are sets of side effects and branch conditions. Each member of `needed` must be in
        `given`, or run before one of its members.
        """
        missing, pending = set(needed - given), list(given)
        seen = set(given)
        for guard in pending:
            if not missing or len(seen) > _LONGEST_SEARCH:
                break
            fresh = self._before.get(guard, _NONE) - seen
            missing -= fresh
            seen |= fresh
            pending += fresh
        return not missing

    def _merged(self, node: Node) -> GuardSet:
        """Return the nearest side effects and branch conditions that a Merge depends on.

        If its two inputs differ only in the side of one Switch, the Merge runs either way, and
        depends on what both inputs depend on. For any other Merge, the set holds just the Merge
        itself.
        """
        inputs = node.inputs
        if len(inputs) == 2 and not any(v.producer.op in BACK_EDGE_OPS for v in inputs):
            first, second = self.of(inputs[0]), self.of(inputs[1])
            sides = [*(first - second), *(second - first)]
            is_pair = len(sides) == 2 and len(first) == len(second)
            if is_pair and len({s[0] if isinstance(s, tuple) else s for s in sides}) == 1:
                return first & second
        return frozenset([node])


def _functions_run(node: Node) -> Iterable[Graph]:
    """Return the library functions that the node calls directly, as a call, If or While does."""
    if not node._graph._library._functions:
        return ()
    if node._op not in node._graph._library._functions and node._layout.is_pure:
        return ()
    return [f for passing in passings_of(node) for f in callees(node, passing.functions)]


def _may_share_memory(node: Node) -> bool:
    """Return whether an output of the node may use the same buffer as one of its inputs."""
    return node.op in VIEW_OPS or bool(_functions_run(node))


def _makes_reference(node: Node) -> bool:
    """Return whether the node's op has a reference output, as a TensorFlow 1 variable does."""
    op = node.op_def
    return op is not None and any(arg.is_ref for arg in op.output_arg)
