"""Merging equal constants, and pure nodes that compute the same."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Hashable

from tfmsg.graph import OUTPUT_SHAPES, Node, recorded_shape, unchecked
from tfmsg.ops import (
    COMMUTATIVE_OPS,
    INPUT_OPS,
    OLD_CONTROL_FLOW_OPS,
    SWITCH_OPS,
    attrs_with_defaults,
)
from tfmsg.passes._simplify._sweep import Sweep
from tfmsg.schema import DataType
from tfmsg.wire import serialize

_UNIQUE_OPS = INPUT_OPS | (OLD_CONTROL_FLOW_OPS - SWITCH_OPS)
_IGNORED_ATTRS = {OUTPUT_SHAPES, "_class"}
_SAMPLE = 16


def merge_duplicates(sweep: Sweep) -> None:
    """Give the users of each later duplicate the first one."""
    constants: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in sweep.nodes({"Const"}):
        constants[
            unchecked.output(node).dtype, recorded_shape(unchecked.output(node)), _place(node)
        ].append(node)
    for nodes in constants.values():
        for alike in _by_value(sweep, nodes, whole=False):  # This spares hashing all weights.
            for first, *others in _by_value(sweep, alike, whole=True):
                for node in others:
                    _merge(sweep, node, first)
    firsts: dict[Hashable, Node] = {}
    for node in sweep.nodes():
        if node.inputs and _can_merge(sweep, node):
            _merge(sweep, node, firsts.setdefault(_key(node), node))


def _by_value(sweep: Sweep, nodes: list[Node], *, whole: bool) -> list[list[Node]]:
    """Return the groups of two or more constants with the same bits, or the same first few."""
    if len(nodes) < 2:
        return []
    groups = collections.defaultdict(list)
    for node in nodes:
        if (array := sweep.array(unchecked.output(node))) is None:
            continue
        # A Const can repeat one value over a huge shape, so cap what is expanded.
        part = array.flat[: None if whole and any(array.strides) else _SAMPLE]
        bits = tuple(part) if array.dtype == object else hashlib.sha256(part.tobytes()).digest()
        is_spelled_out = whole and array.size > _SAMPLE and any(array.strides)
        groups[bits, array.shape, is_spelled_out].append(node)
    return [group for group in groups.values() if len(group) > 1]


def _can_merge(sweep: Sweep, node: Node) -> bool:
    if node.op in _UNIQUE_OPS or sweep.is_impure(node):
        return False
    # Converters follow each tensor list from where it is made.
    return all(value.dtype != DataType.DT_VARIANT for value in node.used_outputs)


def _place(node: Node) -> Hashable:
    return node.device, frozenset(node.control_inputs)


def _key(node: Node) -> Hashable:
    op = node.op_def
    attrs = attrs_with_defaults(node.proto, op) if op else node.proto.attr
    names = sorted(set(attrs) - _IGNORED_ATTRS)
    values = tuple((name, serialize(attrs[name], deterministic=True)) for name in names)
    inputs = (frozenset if node.op in COMMUTATIVE_OPS else tuple)(node.inputs)
    return node.op, inputs, values, _place(node)


def _merge(sweep: Sweep, node: Node, first: Node) -> None:
    is_result = any(user not in sweep.graph for v in node.used_outputs for user, _ in v.uses)
    if node is first or sweep.must_stay(node) or is_result:
        return
    record = first.proto.attr.get(OUTPUT_SHAPES)
    if first.op != "Const" and record != node.proto.attr.get(OUTPUT_SHAPES):
        first.proto.attr.pop(OUTPUT_SHAPES, None)  # It may be false, and TensorFlow would trust it.
    for value in node.used_outputs:
        unchecked.replace_all_uses_with(value, unchecked.same_output(first, value))
    unchecked.replace_control_uses(node, [first])
    sweep.remove(node)
