"""The passes that tidy a whole graph or function: dead nodes, duplicates, control edges, names."""

from __future__ import annotations

import collections
import hashlib
import re
from collections.abc import Hashable

from tfmsg.graph import (
    OUTPUT_SHAPES,
    Graph,
    Guards,
    Node,
    callees,
    recorded_shape,
    reorder,
    shared_name,
    sorted_nodes,
    unchecked,
    upstream,
)
from tfmsg.ops import (
    ARG_OPS,
    COMMUTATIVE_OPS,
    INPUT_OPS,
    MERGE_OPS,
    OLD_CONTROL_FLOW_OPS,
    RETURN_OPS,
    SWITCH_OPS,
    attrs_with_defaults,
    is_node_name,
)
from tfmsg.passes._simplify._simplifier import Simplifier
from tfmsg.schema import DataType
from tfmsg.wire import serialize

_UNIQUE_OPS = INPUT_OPS | (OLD_CONTROL_FLOW_OPS - SWITCH_OPS)
_IGNORED_ATTRS = {OUTPUT_SHAPES, "_class"}
# To find equal constants cheaply, only this many leading elements are compared at first.
_SAMPLE = 16
# `_needed` combines the dependencies of at most this many control inputs of one node, since
# combining all of them would take quadratic time.
_MOST_COMBINED = 32
_LOWER = "_lower_using_switch_merge"
# Ops whose default attrs are written out: a SavedModel omits them, and OpenCV does not know them.
# Every TensorFlow release has these attrs, so writing them is safe.
_SPELLED_OUT = {"LeakyRelu", "Pack", "StridedSlice"}
_WRAPPER = re.compile(r"(?:^|(?<=/))(?:Func|(?:Stateful)?PartitionedCall(?:_\d+)?)/")


def remove_dead_nodes(body: Simplifier) -> None:
    """Remove the nodes that no output needs.

    A function keeps its side effects, since a call runs them all. A session runs only what is
    fetched, so the main graph does not.
    """
    graph = body.graph
    roots = _results(graph)
    for node in graph:
        if body.must_stay(node) or node.op in ARG_OPS or node.op in RETURN_OPS:
            roots.append(node)
    needed = upstream(roots)
    if graph.name is not None:
        needed |= upstream(node for node in graph if node not in needed and body.has_effect(node))
    if dead := [node for node in graph if node not in needed]:
        body.remove(*dead)


def has_stray_effects(body: Simplifier, function: Graph) -> bool:
    """Return whether the function has side effects that no result or control output waits for.

    Whether such ops run depends on how TensorFlow executes the function, so a pass must not change
    the way it is called.
    """
    needed = upstream(_results(function))
    return any(body.has_effect(node) for node in function if node not in needed)


def _results(graph: Graph) -> list[Node]:
    return [*(value.producer for value in graph.results), *graph.control_outputs]


def remove_idle_controls(body: Simplifier) -> None:
    """Drop control edges that order no side effect, or that other edges already imply."""
    graph = body.graph
    if not (graph.control_outputs or any(node.control_inputs for node in graph)):
        return
    guards, released = body.guards, []
    for node in body.nodes():
        if not (controls := list(node.control_inputs)):
            continue
        kept = _needed(guards, node, controls)
        if kept and node.op == "Const" and not body.has_loops and _users_wait(body, node):
            kept = []
        if len(kept) < len(controls):
            unchecked.set_inputs(node, node.inputs, kept)
            guards.update(node)
            released += controls
    if idle := {node for node in graph.control_outputs if not guards.of(node)}:
        released += idle
        graph.control_outputs = [node for node in graph.control_outputs if node not in idle]
    if released:
        body.changes += 1
        body.release(released)


def _needed(guards: Guards, node: Node, controls: list[Node]) -> list[Node]:
    """Return the control inputs that add a side effect or a branch condition to wait for.

    The others only repeat what the node already waits for through its other edges.
    """
    # A Merge runs as soon as one input is ready, so its data inputs make no control edge redundant.
    if node.op in MERGE_OPS:
        return [other for other in controls if guards.of(other)]
    kept, covered = [], guards.of(*node.inputs)
    # Visit the control inputs from last to first: a later one often depends on the earlier ones,
    # which makes their edges redundant.
    for other in reversed(controls):
        if not guards.covers(covered, own := guards.of(other)):
            kept.append(other)
            if len(kept) < _MOST_COMBINED:
                covered |= own
    return kept[::-1]


def _users_wait(body: Simplifier, constant: Node) -> bool:
    """Return whether every user of a Const already waits for the Const's control inputs."""
    if body.must_stay(constant) or constant.control_consumers:
        return False
    if constant in body.graph.control_outputs:
        return False
    guards, value = body.guards, unchecked.output(constant)
    for user in value.consumers:
        others = [each for each in user.inputs if each is not value]
        is_plain = user in body.graph and user.op not in MERGE_OPS
        if not (is_plain and guards.covers(guards.of(*others), guards.of(constant))):
            return False
    return True


def merge_duplicates(body: Simplifier) -> None:
    """Merge equal constants, and pure nodes with the same op, attrs and inputs."""
    constants: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in body.nodes({"Const"}):
        value = unchecked.output(node)
        constants[value.dtype, recorded_shape(value), _place(node)].append(node)
    for nodes in constants.values():
        # Compare a few elements first, to avoid hashing every weight.
        for alike in _by_value(body, nodes, whole=False):
            for first, *others in _by_value(body, alike, whole=True):
                for node in others:
                    body.merge(node, first)
    firsts: dict[Hashable, Node] = {}
    for node in body.nodes():
        if node in body.graph and node.inputs and _can_merge(body, node):
            first = firsts.setdefault(_key(node), node)
            if first is not node:
                body.merge(node, first)


def _by_value(body: Simplifier, nodes: list[Node], *, whole: bool) -> list[list[Node]]:
    """Group equal constants. Unless `whole`, only their first few elements are compared."""
    if len(nodes) < 2:
        return []
    groups = collections.defaultdict(list)
    for node in nodes:
        if (array := body.array(unchecked.output(node))) is None:
            continue
        # A Const can repeat one value over a huge shape, so cap what is expanded.
        part = array.flat[: None if whole and any(array.strides) else _SAMPLE]
        bits = tuple(part) if array.dtype == object else hashlib.sha256(part.tobytes()).digest()
        is_spelled_out = whole and array.size > _SAMPLE and any(array.strides)
        groups[bits, array.shape, is_spelled_out].append(node)
    return [group for group in groups.values() if len(group) > 1]


def _can_merge(body: Simplifier, node: Node) -> bool:
    """Return whether the node may be shared with an equal one."""
    if node.op in _UNIQUE_OPS or body.is_impure(node):
        return False
    # Tensor lists are not merged, since converters trace each list from the op that creates it.
    return all(value.dtype != DataType.DT_VARIANT for value in node.used_outputs)


def _place(node: Node) -> Hashable:
    """Return the device and the control inputs, on which equal nodes must also agree."""
    return node.device, frozenset(node.control_inputs)


def _key(node: Node) -> Hashable:
    """Return a key that is equal for nodes that compute the same."""
    op = node.op_def
    attrs = attrs_with_defaults(node.proto, op) if op else node.proto.attr
    names = sorted(set(attrs) - _IGNORED_ATTRS)
    values = tuple((name, serialize(attrs[name], deterministic=True)) for name in names)
    inputs = frozenset(node.inputs) if node.op in COMMUTATIVE_OPS else tuple(node.inputs)
    return node.op, inputs, values, _place(node)


def suit_converters(body: Simplifier) -> None:
    """Set the attrs that OpenCV and tf2onnx need.

    LeakyRelu, Pack or StridedSlice without an attr  ->  with the attr's default written out
    If or While with _lower_using_switch_merge=True  ->  False, or tf2onnx makes invalid ONNX
    """
    if body.options.trainable:
        return
    for node in body.graph:
        attrs = node.proto.attr
        if _LOWER in attrs:
            functions = callees(node, list(attrs))
            if not any(has_stray_effects(body, each) for each in functions):
                attrs[_LOWER].b = False
        if node.op in _SPELLED_OUT and (op := node.op_def):
            for attr in op.attr:
                if attr.name not in attrs and attr.HasField("default_value"):
                    attrs[attr.name].CopyFrom(attr.default_value)


def shorten_names(body: Simplifier) -> None:
    """Drop the scopes that inlining added, where the shorter name is free, and sort the nodes.

    StatefulPartitionedCall/model/dense/MatMul  ->  model/dense/MatMul

    Inputs, outputs and resources that are shared by their node's name keep their names.
    """
    graph = body.graph
    taken = {value.producer.name for value in graph.arguments}
    for node in body.nodes():
        name = _WRAPPER.sub("", node.name)
        if name in graph or name in taken or not is_node_name(name) or body.must_stay(node):
            continue
        if node.op not in INPUT_OPS and shared_name(node.proto) != node.name:
            unchecked.set_name(node, name)
    reorder(graph, sorted_nodes(graph))
