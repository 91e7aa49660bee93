"""Make sure that the side effects that edits add to a function run, and run in order.

TensorFlow runs a node only if a result or a control output needs it, and orders two nodes only if
an edge does. `tf.function` adds those edges when a trace ends. Here they are added when the graph
is written, so that until then a new node can be moved, ordered by hand or removed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Hashable, Iterable
from typing import TYPE_CHECKING

from tfmsg.graph import unchecked
from tfmsg.graph._calls import callees, callers, mark_stateful, passings_of
from tfmsg.graph._flow import STRUCTURAL_OPS
from tfmsg.graph._flow_order import finished, program_order, run_trips_in_turn, wait_for
from tfmsg.graph._references import string_attr
from tfmsg.ops import (
    ENTER_OPS,
    IDENTITY_OPS,
    LOOP_OPS,
    STATEFUL_FORMS,
    SWITCH_OPS,
    has_effect,
)
from tfmsg.schema import DataType

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value

_READ_ONLY_INPUTS = "_read_only_resource_inputs"


def note_state(node: Node) -> None:
    """Queue an edited stateful node to get control edges, and mark its function stateful.

    `connect_effects` adds the edges when the graph is written.
    """
    op, graph = node.op_def, node._graph
    runs_state = any(map(_is_stateful, _functions_run(node)))
    if runs_state and node._op in STATEFUL_FORMS:
        unchecked.set_op(node, STATEFUL_FORMS[node._op], keep=list(node._proto.attr))
    if runs_state or (op is not None and (op.is_stateful or has_effect(op))):
        # If a rewrite rule added the node, it may yet be discarded. So the function is not marked
        # stateful here: `Rewriter` does that once the node is sure to stay.
        if node not in (graph._added or ()):
            mark_stateful(graph)
        if graph._function is not None:
            graph._library._new_state[node] = None


def connect_effects(graph: Graph) -> None:
    """Add control edges so that edited stateful nodes, and the calls around them, run in order."""
    noted = graph._library._new_state
    nodes = {node: None for node in noted if node in node._graph}
    effects = _with_callers(node for node in nodes if _has_effect(node))
    nodes.update(effects)
    by_function: dict[Graph, list[Node]] = {}
    for node in nodes:
        node._proto.attr.pop(_READ_ONLY_INPUTS, None)
        if node._graph._function is not None:
            by_function.setdefault(node._graph, []).append(node)
    for function, own in by_function.items():
        own_effects = [node for node in own if node in effects]
        run_trips_in_turn(function, own_effects)
        _order_uses(function, nodes, effects)
        _run_always(function, own_effects)
    noted.clear()


def _functions_run(node: Node) -> list[Graph]:
    """Return the functions that the node runs directly."""
    return [body for passing in passings_of(node) for body in callees(node, passing.functions)]


def _is_stateful(function: Graph) -> bool:
    return function._function is not None and function._function.signature.is_stateful


def _has_effect(root: Node) -> bool:
    """Return whether the node may change something, itself or in a function at any depth."""
    pending, seen = [root], set()
    for node in pending:
        functions = _functions_run(node)
        if not functions and has_effect(node.op_def):
            return True
        for function in functions:
            if function not in seen:
                seen.add(function)
                pending += function._nodes
    return False


def _with_callers(effects: Iterable[Node]) -> dict[Node, None]:
    """Return the `effects` nodes, plus every call, If or While that runs them at any depth."""
    pending, seen = list(effects), set()
    for node in pending:
        if (function := node._graph) not in seen:
            seen.add(function)
            pending += [call for call in callers(function) if function in _functions_run(call)]
    return dict.fromkeys(pending)


@dataclasses.dataclass
class _ResourceUses:
    """The reads and writes of one resource so far, in program order.

    A "new" use is one that an edit added. The older uses are already ordered among themselves.
    """

    last_write: Node | None = None
    last_new_write: Node | None = None
    since_new_write: list[Node] = dataclasses.field(default_factory=list)
    new_reads: list[Node] = dataclasses.field(default_factory=list)

    def add(self, node: Node, *, is_new: bool, is_write: bool) -> list[Node]:
        """Record the next use, and return the earlier uses that it needs control edges from."""
        earlier = [self.last_new_write]
        if is_new and is_write:
            earlier += self.since_new_write
            self.last_new_write, self.since_new_write = node, []
        else:
            self.since_new_write.append(node)
        if is_write:
            earlier += self.new_reads
            self.last_write, self.new_reads = node, []
        elif is_new:
            earlier.append(self.last_write)
            self.new_reads.append(node)
        return [other for other in earlier if other is not None]


def _order_uses(function: Graph, new: Container[Node], effects: Container[Node]) -> None:
    """Add control edges that order each new node with the other uses of the same resources.

    The order is that of the function's nodes, in which a new node comes just before the first node
    that depends on it, or else at the end.
    """
    uses: dict[Hashable, _ResourceUses] = {}
    for node in program_order(function):
        if node._op in IDENTITY_OPS or node._op in STRUCTURAL_OPS:
            continue
        is_new = node in new
        is_write = node in effects if is_new else has_effect(node.op_def)
        handles = [value for value in node._inputs if value.dtype == DataType.DT_RESOURCE]
        resources = dict.fromkeys(map(_resource, handles))
        if is_write and not resources:
            # Side effects without a resource, such as Print and Assert, share the key None, so that
            # they stay in order among themselves.
            resources[None] = None
        for resource in resources:
            so_far = uses.setdefault(resource, _ResourceUses())
            for other in so_far.add(node, is_new=is_new, is_write=is_write):
                wait_for(node, other)


def _resource(handle: Value) -> Hashable:
    """Return a key for the resource behind a handle: its shared name, or the handle's origin."""
    while True:
        node, port = handle._producer, handle.port or 0
        if node._op in SWITCH_OPS or node._op in ENTER_OPS:
            port = 0
        elif node._op not in IDENTITY_OPS and node._op not in LOOP_OPS:
            return string_attr(node._proto.attr, "shared_name") or handle
        if port >= len(node._inputs):
            return handle
        handle = node._inputs[port]


def _run_always(function: Graph, effects: list[Node]) -> None:
    """Make these nodes control outputs of the function, and make its results depend on them.

    Control outputs alone are not enough: a session that inlines a call keeps only the nodes that
    the fetched results depend on.
    """
    done = [node for node in map(finished, effects) if node is not None]
    if not done:
        return
    unchecked.add_control_inputs(function._control_result, done)
    results = [result for result in function._results if _can_wait(result._inputs[0])]
    # Put the control edge on a computed result if there is one, and not on an argument that is
    # returned as it is: TensorFlow recognizes a While's loop invariant by the body returning its
    # argument unchanged.
    computed = [result for result in results if result._inputs[0]._producer in function]
    if not results:
        return
    gate = done[0] if len(done) == 1 else function.add("NoOp", control_inputs=done)
    for result in computed or results:
        value = result._inputs[0]
        last = value._producer
        if last._op != "Identity" or last.successors != [result]:
            last = function.add("Identity", value)
            unchecked.set_input(result, 0, last.outputs[0])
        unchecked.add_control_inputs(last, [gate])


def _can_wait(value: Value) -> bool:
    """Return whether a result can go through an Identity that carries a control edge."""
    kind = value._type
    return not kind.is_list and kind.dtype not in (None, DataType.DT_RESOURCE)
