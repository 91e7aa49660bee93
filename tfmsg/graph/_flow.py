"""Keep edited nodes in their TensorFlow 1 loops and branches.

Such a graph has no nesting: its edges alone decide where a node runs. A node is in a loop if its
inputs come from that loop's Enter nodes, and all of them must. It is on a branch if an input comes
from one side of a Switch. The body of a loop is a branch too, of the loop's condition.

`Scopes` works out where each node runs. Every checked edit hands its new edges to `fit` or `bring`,
which add the Enter nodes and control edges that TensorFlow's own builder would have added.
`_flow_order` builds on this to make one node wait for another across loops and branches.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfmsg.errors import InvalidArgumentError
from tfmsg.graph import unchecked
from tfmsg.graph._order import upstream_among
from tfmsg.graph._references import string_attr
from tfmsg.ops import BACK_EDGE_OPS, ENTER_OPS, EXIT_OPS, FLOW_OPS, MERGE_OPS, SWITCH_OPS
from tfmsg.schema import DataType

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value

_FAMILIES = (ENTER_OPS, EXIT_OPS, BACK_EDGE_OPS, MERGE_OPS)
STRUCTURAL_OPS = SWITCH_OPS.union(*_FAMILIES)
"""The outputs of these ops are in another scope than their inputs."""


class Branch(NamedTuple):
    """One side of a TensorFlow 1 conditional: output `port` of the Switches on `predicate`."""

    predicate: Value
    port: int
    sides: int = 2

    @property
    def is_of_loop(self) -> bool:
        """Whether the predicate is a LoopCond, so the branch is a loop's body or its exit side."""
        return self.predicate._producer._op == "LoopCond"

    def sort_key(self) -> tuple[str, int]:
        """Order branches by name, so that the same edit always adds the same nodes."""
        return self.predicate.name, self.port


class FlowScope(NamedTuple):
    """Where a node runs: in which TensorFlow 1 loop, and on which branches within that loop.

    `outer` is the FlowScope around the loop. Outside all loops it is None, and `frame` is empty.
    `is_first_trip` is true for nodes between a loop variable's Enter and its Merge, which run only
    in the first iteration.
    """

    branches: frozenset[Branch] = frozenset()
    frame: str = ""
    parallel_iterations: int = 10
    outer: FlowScope | None = None
    is_first_trip: bool = False

    @property
    def loops(self) -> list[FlowScope]:
        """One FlowScope for each enclosing loop, outermost first. In a loop, the last is `self`."""
        found, scope = [], self
        while scope.outer is not None:
            found.append(scope)
            scope = scope.outer
        return found[::-1]

    @property
    def all_branches(self) -> frozenset[Branch]:
        """The Switch branches of this scope, together with those of all enclosing scopes."""
        return self.branches | self.outer.all_branches if self.outer else self.branches

    def without_branches(self) -> FlowScope:
        """Return a copy of this scope with the same loop frame, but outside any Switch branch."""
        return self._replace(branches=frozenset())

    def covers(self, other: FlowScope) -> bool:
        """Return whether this scope is in the same loop as `other`, and on all of its branches."""
        return self.frame == other.frame and self.branches >= other.branches


TOP = FlowScope()


class Scopes:
    """Tells in which TensorFlow 1 loop and branches (its FlowScope) each node of a graph runs.

    Each answer is computed on first use, and cached until an edit.

    Attributes:
        changed: The nodes whose edges, op or attrs have changed since the cache was updated.
        has_flow: Whether the graph has any TensorFlow 1 control flow.
        exits: The Exit nodes seen so far, by the name of their loop's frame.
    """

    def __init__(self, graph: Graph) -> None:
        self.changed: dict[Node, None] = {}
        self.has_flow = any(node._op in FLOW_OPS for node in graph._nodes)
        self.exits: dict[str, dict[Node, None]] = {}
        self._after: dict[Node, FlowScope] = {}

    def of(self, value: Value) -> FlowScope:
        """Return the loop and branches in which a node would run if `value` were its only input."""
        node = value._producer
        scope = self.after(node)
        if node._op in SWITCH_OPS and len(node._inputs) == 2 and value.port is not None:
            branch = Branch(_predicate(node), value.port, len(node.outputs))
            return scope._replace(branches=scope.branches | {branch})
        return scope

    def after(self, node: Node) -> FlowScope:
        """Return the loop and branches of a node whose only edge is a control edge from `node`."""
        # A node's scope is computed from its predecessors' scopes. An explicit stack is used, since
        # recursion would overflow on a deep graph.
        pending, started = [node], set()
        while node not in self._after:
            if (current := pending.pop()) in self._after:
                continue
            missing = [each for each in _forward_sources(current) if each not in self._after]
            if not missing:
                self._after[current] = self._work_out(current)
            elif current in started:
                self._after[current] = TOP  # A damaged file can have a cycle.
            else:
                started.add(current)
                pending += current, *missing
        return self._after[node]

    def before(self, node: Node) -> FlowScope:
        """Return the loop and branches that the node's inputs and control inputs put it in."""
        inputs = [value for value in node._inputs if value._producer._op not in BACK_EDGE_OPS]
        controls = [other for other in node._controls if other._op not in BACK_EDGE_OPS]
        if node._op not in MERGE_OPS or not inputs:
            return self.joined(inputs, controls)
        # A Merge runs if any one of its inputs does.
        shared = frozenset.intersection(*(self.of(value).branches for value in inputs))
        merged = self.joined(inputs, ())._replace(branches=shared, is_first_trip=False)
        return _join(merged, self.joined((), controls))

    def joined(self, inputs: Iterable[Value], controls: Iterable[Node]) -> FlowScope:
        """Return the loop and branches in which a node with these inputs and controls would run."""
        return functools.reduce(_join, [*map(self.of, inputs), *map(self.after, controls)], TOP)

    def catch_up(self) -> None:
        """Update the cache of each node's TensorFlow 1 loop and branches after edits.

        If an edited node is now in another loop or branch, its entry and those of all nodes
        downstream are dropped.
        """
        changed, self.changed = self.changed, {}
        for node in changed:
            self.has_flow = self.has_flow or node._op in FLOW_OPS
            if node not in self._after:
                continue
            if _may_be_predicate(node) or self._work_out(node) != self._after[node]:
                outdated = [node]
                for each in outdated:
                    if self._after.pop(each, None) is not None:
                        outdated += each.successors

    def _work_out(self, node: Node) -> FlowScope:
        """Compute the TensorFlow 1 loop and branches that a control edge from `node` leads into.

        The node's predecessors must be in the cache already. `after` caches the result.
        """
        scope = self.before(node)
        if node._op in ENTER_OPS:
            attrs = node._proto.attr
            parallel = attrs["parallel_iterations"].i if "parallel_iterations" in attrs else 10
            is_constant = "is_constant" in attrs and attrs["is_constant"].b
            frame = string_attr(attrs, "frame_name")
            return FlowScope(frozenset(), frame, parallel, scope, is_first_trip=not is_constant)
        if node._op in EXIT_OPS and scope.outer is not None:
            self.exits.setdefault(scope.frame, {})[node] = None
            return scope.outer
        if node._op in BACK_EDGE_OPS:
            return scope.without_branches()
        return scope


def scopes_of(graph: Graph) -> Scopes | None:
    """Return the graph's up-to-date record of the TensorFlow 1 loop and branches of each node.

    Return None if the graph has no TensorFlow 1 control flow.
    """
    if graph._scopes is None:
        graph._scopes = Scopes(graph)
    if graph._scopes.changed:
        graph._scopes.catch_up()
    return graph._scopes if graph._scopes.has_flow else None


def check_fit(
    scopes: Scopes, scope: FlowScope, inputs: Iterable[Value], controls: Iterable[Node] = ()
) -> None:
    """Raise unless a node in the loop and branches `scope` can have these inputs and controls."""
    frames = [loop.frame for loop in scope.loops]
    given = [(value._producer, scopes.of(value)) for value in inputs]
    given += [(node, scopes.after(node)) for node in controls]
    for node, own in given:
        if own.frame and own.frame not in frames:
            raise InvalidArgumentError(
                f"{node._name!r} is inside the loop {own.frame!r}, and cannot be used outside it. "
                "Use one of the loop's Exit nodes"
            )
        if own.frame != scope.frame:
            entered = frames[len(own.loops)]
            if upstream_among(node, list(scopes.exits.get(entered, ()))):
                raise InvalidArgumentError(
                    f"{node._name!r} follows from a result of the loop {entered!r}, and cannot be "
                    "used inside it"
                )
            continue
        if own.is_first_trip and not scope.is_first_trip:
            raise _first_trip_only(node)
        taken = {branch.predicate for branch in scope.branches - own.branches}
        for branch in own.branches - scope.branches:
            if branch.predicate in taken:
                raise InvalidArgumentError(
                    f"{node._name!r} is on another branch of {branch.predicate.name!r}, so it "
                    "never runs when it would be needed. Use a value from before the Switch"
                )


def check_can_meet(scopes: Scopes, inputs: Iterable[Value], controls: Iterable[Node]) -> None:
    """Raise if a node with these edges could never run, as when it needs both Switch outputs."""
    given = [(value._producer, scopes.of(value)) for value in inputs]
    given += [(node, scopes.after(node)) for node in controls]
    sides: dict[Value, tuple[int, Node]] = {}
    is_in_body = any(branch.is_of_loop for _, scope in given for branch in scope.branches)
    for node, scope in given:
        if scope.is_first_trip and is_in_body:
            raise _first_trip_only(node)
        for branch in sorted(scope.all_branches, key=Branch.sort_key):
            port, other = sides.setdefault(branch.predicate, (branch.port, node))
            if port != branch.port and other is not node:
                raise InvalidArgumentError(
                    f"{node._name!r} is on another branch of {branch.predicate.name!r} than "
                    f"{other._name!r}, so a node that needs both would never run. Use a value "
                    "from before the Switch, or join the two with a Merge"
                )


def _first_trip_only(node: Node) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{node._name!r} has a value only on the first trip of its loop. Use the value from "
        "before the Enter, which is then passed to every trip, or the one from the loop's Merge"
    )


def fit(
    graph: Graph, scope: FlowScope, inputs: Sequence[Value], controls: Sequence[Node]
) -> tuple[list[Value], list[Node]]:
    """Return the inputs and control inputs that put a node in a TensorFlow 1 loop and branch.

    Enter nodes and control edges from the branch's pivot are added as `scope` needs them.
    Call `check_fit` first.
    """
    if (scopes := scopes_of(graph)) is None:
        return list(inputs), list(controls)
    values = [_enter(scopes, value, scope) for value in inputs]
    waits = []
    for node in controls:
        if scopes.after(node).frame == scope.frame:
            waits.append(node)
        else:
            waits.append(_enter(scopes, add_token(graph, [node]), scope)._producer)
    # If the given edges do not put the node in the wanted loop and branches, add control edges from
    # nodes that run there.
    reached = scopes.joined(values, waits)
    missing = scope.branches - reached.branches
    waits += [_pivot(branch) for branch in sorted(missing, key=Branch.sort_key)]
    if reached.frame != scope.frame and not missing:
        waits.append(_enter(scopes, add_token(graph, []), scope)._producer)
    return values, waits


def fit_edges(
    node: Node, inputs: Sequence[Value], controls: Sequence[Node], *, keep_branches: bool = True
) -> tuple[list[Value], list[Node]]:
    """Return a node's new inputs and controls, adapted to its TensorFlow 1 loop and branch.

    Enter nodes and control edges are added as needed, and edges that cannot work raise. A node that
    nothing uses yet moves into the innermost loop of its new edges.
    """
    graph = node._graph
    if (scopes := scopes_of(graph)) is None:
        return list(inputs), list(controls)
    scope = scopes.before(node) if node in graph else TOP
    if not node.is_used:
        scope = _join(scope, scopes.joined(inputs, controls).without_branches())
    is_merge = node._op in MERGE_OPS
    if is_merge or not keep_branches:
        scope = scope.without_branches()
    # Only a Merge may read a loop variable's Enter, which has a value in the first iteration alone.
    if is_merge:
        scope = scope._replace(is_first_trip=True)
    check_fit(scopes, scope, inputs, controls)
    if not is_merge:
        check_can_meet(scopes, inputs, controls)
    elif node in graph:
        inputs = _fit_merge_inputs(node, inputs)
    return fit(graph, scope, inputs, controls)


def _fit_merge_inputs(merge: Node, inputs: Sequence[Value]) -> list[Value]:
    """Put each new input of a Merge on the branch of the input whose place it takes."""
    kept, given = set(merge._inputs), set(inputs)
    pairs = zip(inputs, merge._inputs, strict=False)
    replaced = {new: old for new, old in pairs if new not in kept and old not in given}
    for new, old in replaced.items():
        check_bring(new, old)
    return [bring(new, replaced[new]) if new in replaced else new for new in inputs]


def check_bring(new: Value, old: Value) -> None:
    """Raise unless `new` can be used in the loop and on the branches of `old`."""
    if scopes := scopes_of(new._producer._graph):
        check_fit(scopes, _scope_to_keep(scopes, old, new), [new])


def bring(new: Value, old: Value) -> Value:
    """Return `new` in a form that can replace `old` in its TensorFlow 1 loop and branches.

    Where needed, `new` is passed through Enter nodes, and through an Identity that runs only on the
    branches of `old`.
    """
    graph = new._producer._graph
    if (scopes := scopes_of(graph)) is None:
        return new
    (value,), waits = fit(graph, _scope_to_keep(scopes, old, new), [new], [])
    if not waits:
        return value
    op = "RefIdentity" if value.is_reference else "Identity"
    return graph.add(op, value, control_inputs=waits).outputs[0]


def place_replacement(old: Node, new: Node) -> Node:
    """Put `new` in the loop and branch of `old`, with the control inputs of `old`.

    Returns `new`. If `new` cannot move, for example because it already has users, an Identity,
    IdentityN or NoOp after it is placed there and returned instead.
    """
    graph = old._graph
    controls = [other for other in old._controls if other is not new]
    if (scopes := scopes_of(graph)) is None or not old._op:
        unchecked.add_control_inputs(new, controls)
        return new
    if _ends_loop(old) and new._op not in SWITCH_OPS:
        raise InvalidArgumentError(f"{old._name!r} ends a loop, so only a Switch can replace it")
    # When an Enter replaces an Enter, an Exit an Exit, and so on, compare the loops and branches of
    # the two nodes' inputs, and not of their outputs.
    is_same_kind = any({old._op, new._op} <= family for family in _FAMILIES)
    scope = scopes.before(old) if is_same_kind else scopes.after(old)
    reached = scopes.before(new) if is_same_kind else scopes.after(new)
    waited = scopes.joined((), controls)
    if reached.covers(scope) and (not controls or scopes.before(new).covers(waited)):
        unchecked.add_control_inputs(new, controls)
        return new
    can_move = is_same_kind or not any(new._op in family for family in _FAMILIES)
    if can_move and not new.is_used and new._op not in MERGE_OPS:
        check_fit(scopes, scope, new._inputs, [*new._controls, *controls])
    else:
        check_fit(scopes, scope, (), [new, *controls])
        new = _passing_on(new)
    unchecked.set_inputs(new, *fit(graph, scope, new._inputs, [*new._controls, *controls]))
    return new


def _ends_loop(node: Node) -> bool:
    """Return whether the node is a Switch between a loop's body and its Exit."""
    is_switch = node._op in SWITCH_OPS and len(node._inputs) == 2
    return is_switch and _predicate(node)._producer._op == "LoopCond"


def _scope_to_keep(scopes: Scopes, old: Value, new: Value) -> FlowScope:
    """Return the loop and branches that `new` must be in to replace `old`."""
    if old._producer._op in SWITCH_OPS and new._producer._op in SWITCH_OPS:
        # When a Switch replaces a Switch, the old one's own branch is not required: the new Switch
        # opens branches of its own.
        return scopes.after(old._producer)
    return scopes.of(old)


def _enter(scopes: Scopes, value: Value, scope: FlowScope) -> Value:
    """Pass a value through an Enter for each TensorFlow 1 loop of `scope` that it is outside."""
    for loop in scope.loops[len(scopes.of(value).loops) :]:
        node = value._producer._graph.add(
            "RefEnter" if value.is_reference else "Enter",
            value,
            frame_name=loop.frame,
            is_constant=True,
            parallel_iterations=loop.parallel_iterations,
        )
        value = node.outputs[0]
    return value


def _pivot(branch: Branch) -> Node:
    """Add and return a pivot: an Identity of a Switch output, which runs only on this branch.

    A control edge from the Switch itself would fire whichever branch is taken.
    """
    predicate, graph = branch.predicate, branch.predicate._producer._graph
    switches = [node for node in predicate.consumers if node._op in SWITCH_OPS]
    # For a loop, reuse one of its Switch nodes instead of adding one: compilers expect exactly one
    # Switch for each loop variable.
    if branch.is_of_loop and switches:
        switch = switches[0]
    elif predicate.dtype == DataType.DT_INT32:
        switch = graph.add("_SwitchN", predicate, predicate, num_outs=branch.sides)
    else:
        switch = graph.add("Switch", predicate, predicate)
    return graph.add("Identity", switch.outputs[branch.port])


def add_token(graph: Graph, controls: Sequence[Node]) -> Value:
    """Add a dummy Const with these control inputs, so that its consumers run after them too."""
    return graph.add("Const", value=True, control_inputs=controls).outputs[0]


def _passing_on(node: Node) -> Node:
    """Add a node that has the same outputs as this one, and runs after it."""
    graph, outputs = node._graph, node.outputs
    if not outputs:
        return graph.add("NoOp", control_inputs=[node])
    return graph.add("Identity", node) if len(outputs) == 1 else graph.add("IdentityN", outputs)


def _join(first: FlowScope, second: FlowScope) -> FlowScope:
    """Return the TensorFlow 1 loop and branches of a node with inputs from `first` and `second`.

    If the two are different loops, the node is in the inner one. Within one loop, it is on the
    branches of both.
    """
    if first is second or second is TOP:
        return first
    if first.frame != second.frame:
        return max(first, second, key=lambda scope: len(scope.loops))
    outer = first.outer and second.outer and _join(first.outer, second.outer)
    return first._replace(
        branches=first.branches | second.branches,
        outer=outer,
        is_first_trip=first.is_first_trip or second.is_first_trip,
    )


def _forward_sources(node: Node) -> list[Node]:
    """Return the nodes that this one needs, without the edges that close a loop."""
    return [other for other in node.predecessors if other._op not in BACK_EDGE_OPS]


def _predicate(switch: Node) -> Value:
    """Return a Switch's predicate, looking through the Identity that TensorFlow puts before it."""
    value = switch._inputs[1]
    node = value._producer
    return node._inputs[0] if node._op == "Identity" and node._inputs else value


def _may_be_predicate(node: Node) -> bool:
    """Return whether a change to the node can change which branches exist."""
    if node._op in SWITCH_OPS:
        return True
    return node._op == "Identity" and any(
        user._op in SWITCH_OPS and position == 1 for user, position in node._value(0)._uses
    )
