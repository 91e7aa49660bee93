"""Removing the nodes that only pass a value on: Identity, and ops that do nothing here."""

from __future__ import annotations

from typing import Any

from tfmsg.graph import Node, Value, shared_name, unchecked
from tfmsg.ops import (
    ADD_OPS,
    ARG_OPS,
    COMMUTATIVE_OPS,
    GRADIENT_BARRIER_OPS,
    IDENTITY_OPS,
    INPUT_OPS,
    MERGE_OPS,
    PAD_OPS,
    SLICE_OPS,
    SWITCH_OPS,
)
from tfmsg.passes._simplify._sweep import Sweep

# These do nothing if their output has the shape of their first input.
_RESIZING_OPS = PAD_OPS | SLICE_OPS | {"BroadcastTo", "Tile"}
# The operand that changes nothing. A float plus zero is missing, since that turns -0 into 0.
_NEUTRAL = {"Div": 1, "LogicalAnd": 1, "LogicalOr": 0, "Mul": 1, "Pow": 1, "RealDiv": 1, "Sub": 0}
_LONGEST_OPERAND = 4096
_MOST_MOVED = 32  # Control edges. Handing ever more down a long chain would take quadratic time.


def remove_identities(sweep: Sweep) -> None:
    """Give the users of such nodes the nodes' inputs."""
    for node in sweep.nodes():
        value = _passed_on(sweep, node)
        # `variable + 0` is how TensorFlow 1 programs copy a variable.
        if (
            value is not None
            and not sweep.is_impure(node)
            and (dtype := unchecked.output(node).dtype)
        ):
            before = node.predecessors
            others = [each for each in node.inputs if each is not value]
            unchecked.set_inputs(node, [value], [*node.control_inputs, *sweep.anchors(others)])
            unchecked.make_identity(node, [dtype])
            sweep.release(before)
        if node.op in IDENTITY_OPS and node.inputs and not sweep.is_impure(node):
            (_hand_over_name if sweep.must_stay(node) else _bypass)(sweep, node)
        elif node.op == "NoOp" and not sweep.must_stay(node):
            _bypass_no_op(sweep, node)


def _passed_on(sweep: Sweep, node: Node) -> Value | None:
    """Return the input that the node's output equals, if its op does nothing here."""
    op, inputs, facts = node.op, node.inputs, sweep.facts
    if not inputs:
        return None
    if op in GRADIENT_BARRIER_OPS and not sweep.trainable:
        return inputs[0]
    if (op, len(inputs)) in {("AddN", 1), ("ConcatV2", 2)}:
        return inputs[0]
    if op == "Cast":
        return inputs[0] if inputs[0].dtype == unchecked.output(node).dtype else None
    if op == "Transpose":
        order = facts.fact(inputs[-1]).items
        return inputs[0] if order is not None and order == tuple(range(len(order))) else None
    shape = facts.fact(unchecked.output(node)).shape
    for value in _candidates(sweep, node):
        # Without a rank, only a scalar operand is sure to leave the shape as it is.
        is_scalar = all(facts.fact(other).shape == () for other in inputs if other is not value)
        if facts.fact(value).shape == shape and (shape is not None or is_scalar):
            return value
    return None


def _candidates(sweep: Sweep, node: Node) -> list[Value]:
    """Return the inputs that the output equals if it has their shape."""
    op, inputs = node.op, node.inputs
    if op in _RESIZING_OPS:
        is_forward = op != "StridedSlice" or _is_all(sweep, inputs[-1], 1)
        return [inputs[0]] if is_forward and sweep.facts.fact(inputs[0]).shape else []
    if op in ("Select", "SelectV2") and len(inputs) == 3:
        return [inputs[2 - taken] for taken in (0, 1) if _is_all(sweep, inputs[0], taken)]
    if len(inputs) != 2 or not (op in _NEUTRAL or op in ADD_OPS):
        return []
    pairs = [inputs, inputs[::-1]] if op in COMMUTATIVE_OPS or op in ADD_OPS else [inputs]
    found = [value for value, other in pairs if _is_all(sweep, other, _NEUTRAL.get(op, 0))]
    dtype = found[0].dtype if found else None
    if dtype is None or dtype.is_complex or (op not in _NEUTRAL and not dtype.is_integer):
        return []
    return found


def _is_all(sweep: Sweep, value: Value, number: int) -> bool:
    """Return whether the value is known, and has only this number: for zero, not -0."""
    import numpy as np

    array: Any = sweep.facts.array(value)
    if array is None and value.producer.op == "Const":
        count = sweep.facts.shape(value).num_elements()
        array = sweep.array(value) if count is not None and count <= _LONGEST_OPERAND else None
    if array is None or array.dtype.kind not in "biuf":
        return False
    return bool(array.size and (array == number).all() and not np.signbit(array).any())


def _bypass(sweep: Sweep, node: Node) -> None:
    inputs, controls = node.inputs, list(node.control_inputs)
    guards, has_changed = sweep.guards, False
    for value in node.used_outputs:
        if value.port is None or value.port >= len(inputs):
            continue
        source = inputs[value.port]
        waits = controls if len(inputs) == 1 else None
        if guards.covers(guards.of(source), guards.of(node)):
            waits = []
        if waits is None or len(waits) > (1 if len(value.uses) > 1 else _MOST_MOVED):
            continue
        for user, position in value.uses:
            if _can_take(sweep, user, source, waits):
                unchecked.set_input(user, position, source)
                unchecked.add_control_inputs(user, waits)
                has_changed = True
    is_pivot = any(value.producer.op in SWITCH_OPS for value in inputs)
    if node.control_consumers and not (is_pivot or node.used_outputs):
        _bypass_no_op(sweep, node)
    elif has_changed or not node.is_used:
        sweep.release([node])


def _can_take(sweep: Sweep, user: Node, source: Value, waits: list[Node]) -> bool:
    if user not in sweep.graph:  # A result. Loaders and converters want a node of its own for each.
        is_shared = source.producer.op in ARG_OPS or source in sweep.graph.results
        return not (waits or is_shared or sweep.trainable or source.producer.op == "Const")
    return not (waits and user.op in MERGE_OPS)  # A Merge would wait in all its branches.


def _bypass_no_op(sweep: Sweep, node: Node) -> None:
    """Let those who wait for the node wait for its sources, unless that takes more edges."""
    before = node.predecessors
    waiters = node.successors  # A control output has a waiter outside the body.
    if len(before) > _MOST_MOVED or len(before) * len(waiters) > len(before) + len(waiters):
        return
    if all(waiter in sweep.graph and waiter.op not in MERGE_OPS for waiter in waiters):
        unchecked.replace_control_uses(node, before)
        sweep.remove(node)


def _hand_over_name(sweep: Sweep, node: Node) -> None:
    """Let the node before an Identity that is an output be that output."""
    source = node.inputs[0]
    maker = source.producer
    if node.op != "Identity" or node.control_inputs or source.port != 0 or maker not in sweep.graph:
        return
    is_named = sweep.must_stay(maker) or maker.op in INPUT_OPS or shared_name(maker.proto)
    if is_named or maker.op in SWITCH_OPS or maker.op_def is None:
        return
    if maker.op == "SymbolicGradient":  # If that is fetched, TensorFlow loses a StopGradient.
        return
    unchecked.replace_all_uses_with(unchecked.output(node), source)
    unchecked.replace_control_uses(node, [maker])
    unchecked.hand_over_name(node, maker)
    sweep.has_changed = True
