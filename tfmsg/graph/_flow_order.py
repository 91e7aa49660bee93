"""Order nodes that lie in different TensorFlow 1 loops and branches.

A plain control edge will not do there. One from a branch that is not taken keeps the waiting node
from running too, and one that crosses the border of a loop is invalid. So the news that a node has
finished is carried out as a value: through a Merge for each branch, and an Exit for each loop.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import unchecked
from tfmsg.graph._flow import TOP, Branch, FlowScope, Scopes, add_token, fit, scopes_of
from tfmsg.graph._order import sorted_by, sorted_nodes
from tfmsg.graph._references import string_attr
from tfmsg.ops import ENTER_OPS, EXIT_OPS

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def program_order(graph: Graph) -> list[Node]:
    """Return each node after its inputs, and each loop between all its Enter and Exit nodes."""
    if (scopes := scopes_of(graph)) is None:
        return sorted_nodes(graph)
    enters: dict[str, list[Node]] = {}
    members: dict[str, list[Node]] = {}
    for node in graph:
        for loop in scopes.after(node).loops:
            members.setdefault(loop.frame, []).append(node)
        if node._op in ENTER_OPS:
            enters.setdefault(scopes.after(node).frame, []).append(node)

    def sources_of(node: Node) -> list[Node]:
        frame, found = scopes.before(node).frame, node.predecessors
        if node._op in EXIT_OPS:
            return found + members.get(frame, [])
        if any(other._op in ENTER_OPS for other in found):
            return found + enters.get(frame, [])
        return found

    return sorted_by(list(graph), sources_of)


def run_trips_in_turn(graph: Graph, nodes: Iterable[Node]) -> None:
    """Make each loop around these nodes end one trip before it starts the next."""
    if (scopes := scopes_of(graph)) is None:
        return
    frames = {loop.frame for node in nodes for loop in scopes.after(node).loops}
    for node in graph:
        if node._op in ENTER_OPS and string_attr(node._proto.attr, "frame_name") in frames:
            node._proto.attr["parallel_iterations"].i = 1
            unchecked.note_change(node)


def wait_for(node: Node, other: Node) -> None:
    """Make a node wait for another, without moving it into the other's loop or branch."""
    graph = node._graph
    if (scopes := scopes_of(graph)) is None:
        unchecked.add_control_inputs(node, [other])
        return
    scope = scopes.before(node)
    if (done := finished(other, scope)) is not None:
        _, waits = fit(graph, scope, node._inputs, [done])
        unchecked.add_control_inputs(node, waits)


def finished(node: Node, waiter: FlowScope = TOP) -> Node | None:
    """Return a node in the scope `waiter` that runs once `node` has run or has been skipped.

    That is None if the two are on different sides of one branch, and so never both run.
    """
    waiter_frames = {"", *(loop.frame for loop in waiter.loops)}
    waiter_branches = waiter.all_branches
    waiter_predicates = {branch.predicate for branch in waiter_branches}
    # Each round leaves the innermost branch or loop that the waiter is not in.
    while scopes := scopes_of(node._graph):
        scope = scopes.after(node)
        branches = scope.branches - waiter_branches
        if any(branch.predicate in waiter_predicates for branch in branches):
            return None
        if scope.frame in waiter_frames and not branches:
            break
        innermost = _innermost(scopes, branches)
        if innermost and (scope.frame in waiter_frames or not innermost.is_of_loop):
            node = _after_branch(node, innermost, scope)
        else:
            node = _after_loop(scopes, node, innermost, scope)
    return node


def _innermost(scopes: Scopes, branches: Iterable[Branch]) -> Branch | None:
    """Return the most deeply nested of some branches in one loop. The loop's body ranks lowest."""

    def depth(branch: Branch) -> tuple[bool, int, tuple[str, int]]:
        # The more branches a predicate lies on itself, the more deeply its own are nested.
        return not branch.is_of_loop, len(scopes.of(branch.predicate).branches), branch.sort_key()

    return max(branches, key=depth, default=None)


def _after_branch(node: Node, branch: Branch, scope: FlowScope) -> Node:
    """Return a node that runs after `node` if the branch is taken, and also if it is not."""
    graph, rest = node._graph, scope.branches - {branch}
    tokens = [add_token(graph, [node])]
    for port in range(branch.sides):
        if port != branch.port:
            other_side = scope._replace(branches=rest | {branch._replace(port=port)})
            tokens.append(_token_in(graph, other_side))
    return graph.add("Identity", graph.add("Merge", tokens).outputs[0])


def _after_loop(scopes: Scopes, node: Node, side: Branch | None, scope: FlowScope) -> Node:
    """Give the loop one more variable, which waits for `node` on its way, and return its Exit.

    `side` is the side of the loop's condition that the node is on, if it is on either.
    """
    graph = node._graph
    condition = side.predicate if side else _condition_of(scopes, node, scope)
    start = graph.add(
        "Enter",
        _token_in(graph, scope.outer or TOP),
        frame_name=scope.frame,
        parallel_iterations=scope.parallel_iterations,
    )
    first = graph.add("Identity", start)
    merge = graph.add("Merge", [first, first])
    switch = graph.add("Switch", merge.outputs[0], condition)
    leaving, staying = (graph.add("Identity", output) for output in switch.outputs)
    unchecked.set_input(merge, 1, graph.add("NextIteration", staying).outputs[0])

    # The step that waits is the one that runs on the same trips as the node.
    if side is not None:
        step = staying if side.port == 1 else leaving
    else:
        step = first if scope.is_first_trip else switch
    unchecked.add_control_inputs(step, [node])
    return graph.add("Exit", leaving)


def _condition_of(scopes: Scopes, node: Node, scope: FlowScope) -> Value:
    """Return the output of the LoopCond of the loop that the node is in."""
    for other in node._graph:
        if other._op == "LoopCond" and scopes.after(other).frame == scope.frame:
            return other.outputs[0]
    raise InvalidArgumentError(
        f"{node._name!r} is in the loop {scope.frame!r}, which has no LoopCond, so nothing can "
        "wait for it. Add it outside the loop, or build the loop around a LoopCond"
    )


def _token_in(graph: Graph, scope: FlowScope) -> Value:
    """Add a constant that is computed exactly when the scope runs."""
    _, waits = fit(graph, scope, [], [])
    return add_token(graph, waits)
