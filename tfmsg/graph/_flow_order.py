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
    """Return the nodes in topological order, with each TensorFlow 1 loop treated as a unit.

    A loop's nodes come after all of its Enter nodes, and before any of its Exit nodes.
    """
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
    """Set `parallel_iterations` to 1 on every TensorFlow 1 loop around these nodes."""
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
    """Return a node that signals that `node` has run, or that its branch was not taken.

    A node in the loop and branches `waiter` can take the result as a control input. The result is
    None if `node` and `waiter` are on opposite sides of a Switch, and so never both run.
    """
    waiter_frames = {"", *(loop.frame for loop in waiter.loops)}
    waiter_branches = waiter.all_branches
    waiter_predicates = {branch.predicate for branch in waiter_branches}
    # Each pass adds nodes that carry the "finished" signal out of one more branch or loop,
    # innermost first, until a node in the scope `waiter` can depend on it.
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
    """Return the most deeply nested of these Switch branches, which are all in one loop.

    The branch of the loop's own condition counts as the outermost.
    """

    def depth(branch: Branch) -> tuple[bool, int, tuple[str, int]]:
        # A branch's nesting depth is the number of branches that its predicate is computed in.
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
    """Return a new Exit node that runs only after `node` has run in its TensorFlow 1 loop.

    The Exit belongs to a new dummy loop variable that has a control edge from `node`. `side` is the
    branch of the loop's condition (body or exit) that `node` is on, or None.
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

    # Choose which node of the dummy loop variable gets the control edge from `node`. It must run in
    # the same iterations as `node`: those of the body, the last, the first, or all.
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
    """Add a Const that runs only in the given TensorFlow 1 loop and branches."""
    _, waits = fit(graph, scope, [], [])
    return add_token(graph, waits)
