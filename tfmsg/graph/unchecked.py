"""Fast edits of a Graph for passes, named like the public ones but without their checks.

Each keeps the uses in step, and notes which nodes need their inputs written again. None looks at
types or recorded shapes, so the caller must know that the change is sound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tfmsg.graph._colocation import COLOCATION, move_colocation

if TYPE_CHECKING:
    from tfmsg.graph._graph import Graph
    from tfmsg.graph._node import Node
    from tfmsg.graph._value import Value
    from tfmsg.schema import pb


def output(node: Node, port: int | str = 0) -> Value:
    """Return an output of the node, without asking its op whether there is one.

    In a function, the name of an output arg gives its whole list, which only a result can take.
    """
    return node._value(port)


def same_output(node: Node, value: Value) -> Value:
    """Return the output of `node` at the same port as `value`, as when `node` is a copy."""
    return node._value(value._key)


def known_outputs(node: Node) -> list[Value]:
    """Return the node's outputs that exist as Values already, without looking up its op."""
    return list(node._values.values())


def add(
    graph: Graph,
    proto: pb.NodeDef,
    inputs: Iterable[Value] = (),
    controls: Iterable[Node] = (),
    name: str | None = None,
) -> Node:
    """Add a copy of a NodeDef, named `name` or as in the NodeDef. A taken name gets a number."""
    node = graph._attach_copy(proto, name)
    set_inputs(node, inputs, controls)
    return node


def set_inputs(node: Node, inputs: Iterable[Value], controls: Iterable[Node] | None = None) -> None:
    """Give the node these inputs and, unless that is None, these control inputs."""
    inputs = list(inputs)
    for index, value in enumerate(node._inputs):
        del value._uses[node, index]
    node._inputs = inputs
    for index, value in enumerate(inputs):
        _note_use(value, node, index)
    if controls is not None:
        controls = list(controls)
        for other in node._controls:
            del other._waiters[node]
        node._controls = {}
        add_control_inputs(node, controls)
    node._graph._rewired[node] = None
    note_change(node)


def set_input(node: Node, index: int, value: Value) -> None:
    """Give the node another value for one input."""
    del node._inputs[index]._uses[node, index]
    node._inputs[index] = value
    if index < len(spelled := node._proto.input):
        # Clear the old input string, so that its explicit ":0" is not carried over to the new
        # input.
        spelled[index] = ""
    _note_use(value, node, index)


def add_control_inputs(node: Node, controls: Iterable[Node]) -> None:
    """Add `controls` to the node's control inputs."""
    for other in controls:
        node._controls[other] = other._waiters[node] = None
        _note_edge(other, node)


def replace_all_uses_with(old: Value, new: Value) -> None:
    """Make every use of `old` a use of `new`."""
    for node, index in list(old._uses):
        set_input(node, index, new)


def replace_control_uses(old: Node, new: Sequence[Node]) -> None:
    """Replace each control edge from `old` by control edges from the nodes in `new`."""
    for node in list(old._waiters):
        del node._controls[old], old._waiters[node]
        node._graph._rewired[node] = None
        note_change(node)
        add_control_inputs(node, [other for other in new if other is not node])


def set_name(node: Node, name: str) -> None:
    """Give the node a name that is free."""
    graph, old = node._graph, node._name
    graph._colocation.rename(old, name)
    del graph._named[old]
    node._name = node._proto.name = name
    graph._named[name] = node
    graph._rewired.update(dict.fromkeys(node.successors))


def set_colocation(node: Node, new_name: Callable[[str], str | None]) -> None:
    """Rename the nodes that this one is placed with, and forget those whose new name is None."""
    move_colocation(node._proto, new_name)
    node._graph._colocation.add(node)


def hand_over_name(old: Node, new: Node) -> None:
    """Remove `old`, and give `new` its name, and its place in the colocation of other nodes."""
    old._graph._colocation.rename(old._name, new._name)
    remove(old._graph, [old])
    set_name(new, old._name)


def renumber(node: Node, outputs: Mapping[int, Value]) -> None:
    """Renumber the node's outputs: `outputs` maps each new port to an existing output Value.

    An output that is not in `outputs` must have no uses.
    """
    node._values = {**outputs}  # type: ignore[dict-item]
    for port, value in outputs.items():
        value._key = port
    note_change(node)
    node._graph._rewired.update(dict.fromkeys(node.successors))


def set_op(node: Node, op: str, keep: Iterable[str] = (), **types: int) -> None:
    """Turn the node into another op with these type attrs, and the same ports.

    Of its attrs, those in `keep` stay, and those whose names begin with "_".
    """
    proto = node._proto
    node._op = proto.op = op
    proto.ClearField("experimental_type")
    for name in set(proto.attr).difference(keep):
        if not name.startswith("_"):
            del proto.attr[name]
    for name, dtype in types.items():
        proto.attr[name].type = dtype
    node._graph._library._note_calls(node)
    note_change(node)
    # In a function, inputs read `node:output_arg:0`, so a new op changes its users' inputs.
    if node._graph._function is not None:
        node._graph._rewired.update(dict.fromkeys(node.successors))


def add_variant(
    node: Node, op: str, inputs: Iterable[Value], keep: Iterable[str] = (), **types: int
) -> Node:
    """Add a copy of the node with another op and these inputs. For its attrs, see `set_op`."""
    variant = add(node._graph, node._proto, inputs)
    variant._proto.attr.pop("_output_shapes", None)
    set_op(variant, op, keep, **types)
    return variant


def swap_definitions(first: Node, second: Node) -> None:
    """Exchange the ops, attrs and devices of two nodes. Each keeps its name and its edges."""
    first._proto, second._proto = second._proto, first._proto
    graph = first._graph
    for node in first, second:
        node._proto.name, node._op = node._name, node._proto.op
        graph._colocation.add(node)
        graph._library._note_calls(node)
        graph._rewired[node] = None
        note_change(node)
        # In a function, inputs read `node:output_arg:0`, so a new op changes its users' inputs.
        if graph._function is not None:
            graph._rewired.update(dict.fromkeys(node.successors))


def make_identity(node: Node, types: Sequence[int]) -> None:
    """Turn the node into an Identity or IdentityN of these dtypes, or a NoOp if there are none."""
    attrs = node._proto.attr
    for name in set(attrs) - {COLOCATION, "_output_shapes"}:
        del attrs[name]
    if len(types) > 1:
        set_op(node, "IdentityN")
        attrs["T"].list.type.extend(types)
    elif types:
        set_op(node, "Identity", T=types[0])
    else:
        set_op(node, "NoOp")


def remove(graph: Graph, nodes: Iterable[Node]) -> None:
    """Remove nodes that no remaining node uses, and forget any colocation with them."""
    for node in nodes:
        set_inputs(node, (), ())
        del graph._named[node._name], graph._rewired[node]
        graph._nodes.pop(node, None)
        graph._colocation.rename(node._name, None)
        graph._is_reordered = True


def note_change(node: Node) -> None:
    """Invalidate the cached shapes and TensorFlow 1 loop and branch data of an edited node."""
    if (scopes := node._graph._scopes) is not None:
        scopes.changed[node] = None
    if (changed := node._graph._library._changed) is not None:
        changed[node] = None


def take_changes(graph: Graph) -> list[Node] | None:
    """Return the nodes, of any body, that have changed since the last call.

    None means that any node may have changed: this is the first call, or the library has changed.
    """
    changed, graph._library._changed = graph._library._changed, {}
    return None if changed is None else list(changed)


def _note_use(value: Value, node: Node, index: int) -> None:
    """Record a new use of a value, and that the user's recorded shapes now depend on it."""
    value._uses[node, index] = None
    _note_edge(value._producer, node)
    if node._has_shapes and not value._producer._has_shapes:
        value._producer._remember_shapes()
    if node._decides_shapes and not value._producer._decides_shapes:
        value._producer._remember_values()


def _note_edge(source: Node, target: Node) -> None:
    """Record a new edge, and update the topological ranks (`_level`) that cycle checks use.

    If the ranks cannot be updated cheaply, they are marked as stale.
    """
    graph = target._graph
    graph._rewired[target] = None
    note_change(target)
    if source._level >= target._level:
        # Raising the rank of a node that has no successors cannot break the topological order.
        if not target.is_used:
            target._level = source._level + 1
        elif source._level > target._level:
            graph._has_levels = False
