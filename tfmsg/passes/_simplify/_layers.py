"""Letting a convolution or a MatMul do what the nodes around it do: pad, or flatten a batch.

SpaceToBatchND is not turned into dilations: OpenCV ignores those, and gives wrong numbers.
"""

from __future__ import annotations

from typing import Any

from tfmsg.graph import Node, string_attr, unchecked
from tfmsg.passes._simplify._sweep import Sweep, only_user
from tfmsg.schema import DataType

_CONVOLUTION_OPS = {"Conv2D", "DepthwiseConv2dNative"}
_FLOATS = DataType.DT_FLOAT, DataType.DT_DOUBLE, DataType.DT_HALF


def merge_into_layers(sweep: Sweep) -> None:
    """Merge each layer with the node before it, and the node after it that undoes that."""
    for node in sweep.nodes({"MatMul", *_CONVOLUTION_OPS}):
        inputs = node.inputs
        before = inputs[0].producer if len(inputs) == 2 else node
        if before is node or before in sweep.pinned or not before.inputs:
            continue
        if node.op == "MatMul" and before.op == "Reshape":
            _multiply_batch(sweep, node, before)
        elif node.op in _CONVOLUTION_OPS and before.op == "Pad" and _is_plain(sweep, node):
            _pad_within(sweep, node, before)


def _is_plain(sweep: Sweep, layer: Node) -> bool:
    attrs, window = layer.proto.attr, sweep.facts.fact(layer.inputs[1]).shape
    has_defaults = string_attr(attrs, "data_format") in ("", "NHWC")
    has_defaults &= set(_numbers(layer, "dilations")) <= {1}
    ranks = {len(window or ()), len(_numbers(layer, "strides"))}
    return has_defaults and string_attr(attrs, "padding") == "VALID" and ranks == {4}


def _numbers(layer: Node, name: str) -> list[int]:
    return list(layer.proto.attr[name].list.i) if name in layer.proto.attr else []


def _move_inputs(sweep: Sweep, layer: Node, last: Node) -> bool:
    """Give `last` the layer's weights and what came before the layer's input, if that is safe."""
    first, weights = layer.inputs
    inputs, guards = [first.producer.inputs[0], weights], sweep.guards
    if last in sweep.pinned or not guards.covers(guards.of(*inputs), guards.of(last)):
        return False
    released = last.predecessors
    unchecked.set_inputs(last, inputs)
    last.device = layer.device
    sweep.release(released)
    return True


def _pad_within(sweep: Sweep, layer: Node, pad: Node) -> None:
    """Turn a Pad into "SAME" padding, if it adds just those zeros."""
    facts, strides = sweep.facts, _numbers(layer, "strides")
    sizes, window = (facts.fact(v).shape or () for v in (pad.inputs[0], layer.inputs[1]))
    if len(sizes) == 4:
        rows, columns = (_same_padding(window[at - 1], strides[at], sizes[at]) for at in (1, 2))
        is_same = facts.fact(pad.inputs[-1]).items == (0, 0, *rows, *columns, 0, 0)
        if is_same and rows and columns and _move_inputs(sweep, layer, layer):
            layer.proto.attr["padding"].s = b"SAME"


def _same_padding(window: Any, stride: int, size: Any) -> tuple[int, ...]:
    """Return the zeros that "SAME" puts before and after an axis, or nothing if that is unknown."""
    if not isinstance(window, int) or stride < 1 or (stride > 1 and not isinstance(size, int)):
        return ()
    total = max(window - ((size - 1) % stride + 1 if stride > 1 else 1), 0)
    return total // 2, total - total // 2


def _multiply_batch(sweep: Sweep, product: Node, flatten: Node) -> None:
    """This is how tf_keras applies a Dense layer to more than two dimensions."""
    restore, attrs, dtype = only_user(product), product.attrs, unchecked.output(product).dtype
    is_plain = attrs["transpose_a"] is attrs["transpose_b"] is False
    if restore is None or restore.op != "Reshape" or not is_plain:
        return
    values = (
        flatten.inputs[0],
        product.inputs[1],
        unchecked.output(flatten),
        unchecked.output(restore),
    )
    before, matrix, rows, after = (sweep.facts.fact(value).shape or () for value in values)
    if dtype not in _FLOATS or len(before) < 3 or len(matrix) != 2 or rows[-1:] != before[-1:]:
        return
    if after == (*before[:-1], matrix[1]) and _move_inputs(sweep, product, restore):
        unchecked.set_op(restore, "BatchMatMulV2", T=dtype or 0)
