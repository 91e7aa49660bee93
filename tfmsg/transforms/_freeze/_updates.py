"""Replacing a write to a variable with pure ops that compute the new value from the old one."""

from __future__ import annotations

import re

from tfmsg.graph import Graph, Node, Value

_SCATTER = re.compile(r"Scatter(?P<nd>Nd)?(?P<how>Update|Add|Sub|Min|Max)")
_SLICE_MASKS = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"
_SAMPLES_PER_SKIP = 256  # A tf.random.Generator advances its counter this far per number drawn.


def updated_value(write: Node) -> Value | None:
    """Return a variable's value after a write, or None if no pure op can compute it.

    The write's first input must already be the variable's value, in place of its handle.
    """
    graph, (old, *operands) = write.graph, write.inputs
    kind = write.op.removeprefix("Resource").removesuffix("VariableOp")
    if kind == "Assign":
        return operands[0]
    if kind == "AssignAdd":
        return _add(graph, "AddV2", old, *operands)
    if kind == "AssignSub":
        return _add(graph, "Sub", old, *operands)
    if kind == "StridedSliceAssign":
        masks = {name: write.attrs[name] for name in _SLICE_MASKS}
        return graph.add("TensorStridedSliceUpdate", old, *operands, attrs=masks).outputs[0]
    if kind == "RngReadAndSkip":
        return _skipped(graph, old, delta=operands[1])
    if scatter := _SCATTER.fullmatch(kind):
        indices, updates = operands if scatter["nd"] else _as_rows(graph, old, *operands)
        return _add(graph, f"TensorScatter{scatter['how']}", old, indices, updates)
    return None


def _as_rows(graph: Graph, old: Value, indices: Value, updates: Value) -> tuple[Value, Value]:
    """Return the indices and updates of a Scatter op in the form that a ScatterNd op takes."""

    def gathered_shape(rows: Value) -> Value:
        return _add(graph, "Shape", _add(graph, "GatherV2", old, rows, 0))

    flat = _add(graph, "Reshape", indices, [-1])
    updates = _add(graph, "BroadcastTo", updates, gathered_shape(indices))
    column = _add(graph, "ExpandDims", flat, 1)
    return column, _add(graph, "Reshape", updates, gathered_shape(flat))


def _skipped(graph: Graph, state: Value, delta: Value) -> Value:
    """Return a Philox state after RngReadAndSkip has skipped `delta` numbers.

    The state is three int64s: the low and high halves of a 128-bit counter, and a key.
    """
    low, high, key = graph.add("Unpack", state, num=3).outputs
    count = graph.add("Cast", delta, DstT="int64")
    new_low = _add(graph, "AddV2", low, _add(graph, "Mul", count, _SAMPLES_PER_SKIP))
    # The counter is unsigned but stored as int64, so its low half carries into the high one when it
    # goes from negative to non-negative.
    was_negative, is_positive = _add(graph, "Less", low, 0), _add(graph, "GreaterEqual", new_low, 0)
    carry = graph.add("Cast", _add(graph, "LogicalAnd", was_negative, is_positive), DstT="int64")
    return _add(graph, "Pack", new_low, _add(graph, "AddV2", high, carry), key)


def _add(graph: Graph, op: str, *inputs: Value | Node | int | list[int]) -> Value:
    return graph.add(op, *inputs).outputs[0]
