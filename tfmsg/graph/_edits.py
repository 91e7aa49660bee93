"""The checked edits behind Graph, Node and Value.

Each one checks types, cycles and TensorFlow 1 frames before it changes anything, so a refused edit
leaves the graph as it was. `unchecked` has the bare steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg._wording import count, listing
from tfmsg.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    WrongTypeError,
)
from tfmsg.graph import _flow, unchecked
from tfmsg.graph._calls import note_call
from tfmsg.graph._colocation import COLOCATION
from tfmsg.graph._effects import note_state
from tfmsg.graph._infer import implied_attrs
from tfmsg.graph._op_change import carried_attrs
from tfmsg.graph._order import refuse_cycle, upstream_among
from tfmsg.graph._recorded import (
    forget_contents,
    forget_inputs,
    forget_shapes,
    forget_unproved_arguments,
    forget_values,
    hand_over_shapes,
    same_shape,
)
from tfmsg.graph._types import check_input, check_uses
from tfmsg.ops import (
    IDENTITY_OPS,
    MERGE_OPS,
    NODE_NAME_RULE,
    SAME_SHAPE_OPS,
    SWITCH_OPS,
    describe_node,
    is_arg_name,
    is_node_name,
    port_count,
)
from tfmsg.schema import DataType, pb

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value


def check_name(graph: Graph, name: str, *, is_arg: bool = False) -> None:
    """Raise unless a new node, or a function's new argument, can have this name."""
    if is_arg and not is_arg_name(name):
        raise InvalidArgumentError(f"an arg's name must be like 'x_1', unlike {name!r}")
    if not is_node_name(name):
        raise InvalidArgumentError(f"{name!r} must match the rule for names: {NODE_NAME_RULE}")
    # A node without an op is a stand-in for a node that the file names as an input but does not
    # define. A stand-in's name counts as taken only while some node still has it as an input.
    if (other := graph._named.get(name)) and (other._op or other in graph or other.successors):
        raise AlreadyExistsError(f"cannot use {name!r}: another node or an input has that name")


def rename(node: Node, name: str) -> None:
    """Rename a node, or a function's argument."""
    graph = node._graph
    is_arg = node in graph._arguments
    if not is_arg:
        graph._own_node(node)
    if name != node._name:
        check_name(graph, name, is_arg=is_arg)
        unchecked.set_name(node, name)


def set_input(node: Node, index: int, value: Value) -> None:
    """Set input `index` of the node to `value`. The node may stand for a function's result."""
    if node not in node._graph._results and node not in node._graph._held_results:
        node._graph._own_node(node)
    check_input(node, index, value)
    refuse_cycle(value._producer, [node])
    if node in node._graph and not node.is_used and _flow.scopes_of(node._graph):
        set_inputs(node, [*node._inputs[:index], value, *node._inputs[index + 1 :]])
        return
    _flow.check_bring(value, node._inputs[index])
    _move_uses(node._inputs[index], value, [(node, index)])


def set_inputs(node: Node, given: Iterable[Value | Node]) -> None:
    """Give a node these inputs, and the attrs that they imply."""
    graph = node._graph
    graph._own_node(node)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise WrongTypeError(f"expected a list of values, not {type(given).__name__}")
    inputs = [graph._own_value(value) for value in given]
    for source in {value._producer for value in inputs}.difference(node.predecessors):
        refuse_cycle(source, [node])
    attrs = {}
    if op := node.op_def:
        attrs = implied_attrs(node, op, inputs, node._proto.attr)
    elif len(inputs) == len(node._inputs):
        for index, value in enumerate(inputs):
            check_input(node, index, value)
    fitted, controls = _flow.fit_edges(node, inputs, list(node._controls))

    _set_attrs(node, attrs)
    has_new_handle = any(map(_is_handle, set(inputs).difference(node._inputs)))
    kept = list(map(same_shape, node._inputs, inputs))
    if len(inputs) != len(node._inputs) or not all(kept):
        forget_inputs([(node, index) for index, is_kept in enumerate(kept) if not is_kept])
        forget_shapes([node])
    forget_contents((node, index) for index in range(len(inputs)))
    unchecked.set_inputs(node, fitted, controls)
    note_call(node)
    if has_new_handle:
        note_state(node)


def set_op(node: Node, name: str) -> None:
    """Give a node another op, which takes the same inputs."""
    graph = node._graph
    graph._own_node(node)
    op = graph._library._require(name)
    attrs = implied_attrs(node, op, node._inputs, carried_attrs(node, op))
    outputs, is_other = node.outputs, node._op != name

    if is_other and {node._op, name} <= SAME_SHAPE_OPS:
        forget_values(outputs)
    elif is_other:
        forget_shapes([node])
    ports = {position if v.port is None else v.port: v for position, v in enumerate(outputs)}
    _set_attrs(node, attrs)
    unchecked.set_op(node, name, keep=attrs)
    size = port_count(node._output_args() or []) or 0
    unchecked.renumber(node, {port: value for port, value in ports.items() if port < size})
    note_call(node)
    if is_other:
        note_state(node)
        forget_unproved_arguments(node)


def set_controls(node: Node, controls: Iterable[Node]) -> None:
    """Give a node these control inputs."""
    graph = node._graph
    graph._own_node(node)
    controls = graph._own_sources(controls)
    for other in controls:
        if other not in node._controls:
            refuse_cycle(other, [node])
    unchecked.set_inputs(node, *_flow.fit_edges(node, node._inputs, controls, keep_branches=False))


def replace_uses(old: Value, new: Value) -> None:
    """Make the users of `old` use `new`, except those that `new` is computed from."""
    old._producer._graph._own_value(old)
    before = upstream_among(new._producer, old.consumers)
    uses = [use for use in old._uses if use[0] not in before]
    check_uses(old, new, uses)
    if uses:
        _flow.check_bring(new, old)
        _move_uses(old, new, uses)


def replace(old: Node, new: Node) -> None:
    """Give `new` the name, the uses and the control edges of `old`, and remove `old`."""
    if upstream_among(new, [old, *old.successors]):
        raise InvalidArgumentError(
            f"{new._name!r} cannot replace {old._name!r}, because it depends on it. To insert a "
            "node after another, call replace_all_uses_with() on the output"
        )
    for other in old._controls:
        if other is not new:
            refuse_cycle(other, [new])
    outputs = new.outputs
    pairs = _paired(old, outputs, f"{new._name!r} has {count(len(outputs), 'output')}")
    if old._op:  # A stand-in for a missing node has no op, and is in no loop or branch to preserve.
        for value, successor in pairs:
            _flow.check_bring(successor, value)

    if (placed := _flow.place_replacement(old, new)) is not new:
        passed_on = dict(zip(outputs, placed.outputs, strict=True))
        new, pairs = placed, [(value, passed_on[successor]) for value, successor in pairs]
    hand_over_shapes(old, new)
    for value, successor in pairs:
        _move_uses(value, successor, list(value._uses), keep_scope=bool(old._op))
    unchecked.replace_control_uses(old, [new])
    _hand_over_placement(old, new)
    unchecked.hand_over_name(old, new)
    if new._is_new:
        new._position = old._position


def bypass(node: Node) -> None:
    """Remove a node, and connect its users to its inputs."""
    graph, place = node._graph, describe_node(node._name, node._op)
    passed = node._inputs if node._op in IDENTITY_OPS else node._inputs[:1]
    pairs = _paired(node, passed, f"{place} has no input to pass on in its place")
    users = [user for value, _ in pairs for user in value.consumers]
    if node._waiters and any(value._producer._op in SWITCH_OPS for value in node._inputs):
        raise FailedPreconditionError(
            f"{place} tells the nodes that wait for it which branch of a Switch was taken, and a "
            "control edge from the Switch could not"
        )
    if node._controls and any(user._op in MERGE_OPS for user in users):
        raise FailedPreconditionError(
            f"{place} has control inputs for one branch of a Merge, which would hold for all"
        )

    # Bypassing a Switch or an Enter is meant to take its users out of the branch or the loop.
    keep_scope = node._op not in _flow.STRUCTURAL_OPS
    for value, other in pairs:
        _move_uses(value, other, list(value._uses), keep_scope=keep_scope)
    for user in users:
        unchecked.add_control_inputs(user, node._controls)
    unchecked.replace_control_uses(node, node.predecessors)
    unchecked.remove(graph, [node])


def remove(graph: Graph, nodes: Sequence[Node]) -> None:
    """Remove nodes that nothing else uses."""
    leaving = dict.fromkeys(nodes)
    for node in leaving:
        refuse_if_used(node, leaving)
    unchecked.remove(graph, leaving)


def refuse_if_used(node: Node, leaving: Iterable[Node] = ()) -> None:
    """Raise if the node has a user that is not among the nodes that are `leaving` with it."""
    if users := [user for user in node.successors if user not in leaving]:
        names = [_describe_user(user) for user in users]
        raise FailedPreconditionError(
            f"cannot remove {node._name!r}: it is used by {listing([*dict.fromkeys(names)], 3)}. "
            "Replace it, bypass it, or remove its users too"
        )


def _describe_user(node: Node) -> str:
    """Describe a node for an error message, or the result or graph output that it represents."""
    if node is node._graph._control_result:
        return "the function's control outputs"
    if node in node._graph._held_results:
        return f"the output {node._name!r}"
    return repr(node._name) if node in node._graph else f"the result {node._name!r}"


def _paired(node: Node, others: Sequence[Value], too_few: str) -> list[tuple[Value, Value]]:
    """Pair each used output of the node with the value at its port in `others`, and check types.

    `too_few` ends the error message that is raised if `others` has no value for a used output.
    """
    pairs = []
    for position, value in enumerate(dict.fromkeys([*node.outputs, *node._values.values()])):
        if value._uses:
            port = position if value.port is None else value.port
            if port >= len(others):
                raise InvalidArgumentError(f"{value.name!r} is in use, and {too_few}")
            check_uses(value, others[port], list(value._uses))
            pairs.append((value, others[port]))
    return pairs


def _move_uses(
    old: Value, new: Value, uses: Sequence[tuple[Node, int]], *, keep_scope: bool = True
) -> None:
    """Switch these uses from `old` to `new`, and update recorded shapes, frames and effects."""
    if old._producer._has_shapes and not same_shape(old, new):
        forget_inputs(uses)
    elif old is not new:
        forget_contents(uses)
    if keep_scope:
        new = _flow.bring(new, old)
    is_other_handle = new is not old and _is_handle(new)
    for node, index in uses:
        unchecked.set_input(node, index, new)
        if is_other_handle and node in node._graph:
            note_state(node)


def _is_handle(value: Value) -> bool:
    return value.dtype == DataType.DT_RESOURCE


def _set_attrs(node: Node, attrs: Mapping[str, pb.AttrValue]) -> None:
    stored = node._proto.attr
    for name, attr in attrs.items():
        if stored.get(name) is not attr:
            stored[name].CopyFrom(attr)


def _hand_over_placement(old: Node, new: Node) -> None:
    """Copy the device and the colocation of `old` to `new`, where `new` has none."""
    ours, theirs = new._proto, old._proto
    if theirs.device and not ours.device:
        ours.device = theirs.device
    if COLOCATION in theirs.attr and COLOCATION not in ours.attr:
        ours.attr[COLOCATION].CopyFrom(theirs.attr[COLOCATION])
        new._graph._colocation.add(new)
