"""Expand the fused ops of TensorFlow.js and Grappler into plain, public ones."""

from __future__ import annotations

from tfmsg import raw_ops as op
from tfmsg.errors import UnimplementedError
from tfmsg.graph import Graph, Node, Value, require_op
from tfmsg.ops import describe_node

_MAIN_OPS = {
    "_FusedConv2D": "Conv2D",
    "_FusedConv3D": "Conv3D",
    "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
    "_FusedMatMul": "MatMul",
}
_ARGUMENT_COUNTS = {"BiasAdd": 1, "Add": 1, "Prelu": 1, "FusedBatchNorm": 4}
_ACTIVATIONS = {"Elu", "Relu", "Relu6", "Sigmoid", "Tanh"}


def expand_fused_ops(graph: Graph) -> None:
    """Replace each fused node, in functions too, by plain ones. The last of these takes its name.

    _FusedConv2D(x, w, b, fused_ops=[BiasAdd, Relu])  ->  Relu(BiasAdd(Conv2D(x, w), b))
    Prelu(x, alpha)                                   ->  Relu(x) - alpha * Relu(-x)

    Raises:
        UnimplementedError: A node fuses an op that has no plain form here.
    """
    graph.rewrite(_expand, op=[*_MAIN_OPS, "Prelu"], once=True, exact=True)


def _expand(value: Value) -> Value | None:
    """Return the value of a fused node or a Prelu, computed by plain ops."""
    node = value.producer
    if node.op == "Prelu":
        is_plain = len(node.inputs) == 2 and node.op not in node.graph.functions
        return _prelu(*node.inputs) if is_plain else None
    if len(node.inputs) < 2:
        return None
    main, attrs, (x, weights, *rest) = _MAIN_OPS[node.op], dict(node.attrs), node.inputs
    if attrs.get("filter_format", b"HWIO") != b"HWIO":
        raise UnimplementedError(
            f"{describe_node(node.name, node.op)} has its weights in a layout that {main} cannot "
            "read. Convert the model again without fusing"
        )
    shared = {attr.name for attr in require_op(node.graph, main).attr}.intersection(attrs)
    given = {name: attrs[name] for name in shared if attrs[name] not in (None, [])}
    y = node.graph.add(main, x, weights, attrs=given).outputs[0]
    for name in (each.decode(errors="replace") for each in attrs.get("fused_ops") or ()):
        count = _ARGUMENT_COUNTS.get(name, 0)
        y, rest = _add_step(node, name, y, rest[:count]), rest[count:]
    return y


def _add_step(fused: Node, name: str, y: Value, args: list[Value]) -> Value:
    """Apply to `y` one of the ops that a node has fused."""
    attrs = fused.attrs
    layout = "NCHW" if attrs.get("data_format", b"").startswith(b"NC") else "NHWC"
    if name in _ACTIVATIONS:
        y = getattr(op, name)(y)
    elif name == "LeakyRelu":
        y = op.LeakyRelu(y, alpha=attrs.get("leakyrelu_alpha", 0.2))
    elif name == "BiasAdd":
        y = op.BiasAdd(y, *args, data_format=layout)
    elif name == "Add":
        y = op.AddV2(y, *args)
    elif name == "Prelu" and args:
        y = _prelu(y, *args)
    elif name == "FusedBatchNorm":
        epsilon = attrs.get("epsilon", 0.0001)
        y = op.FusedBatchNorm(y, *args, epsilon=epsilon, data_format=layout, is_training=False)[0]
    elif name not in ("NoOp", "Identity"):
        raise UnimplementedError(
            f"{describe_node(fused.name, fused.op)} fuses {name!r}, which cannot be spelled out. "
            "Convert the model again without fusing"
        )
    return y


def _prelu(x: Value, alpha: Value) -> Value:
    result: Value = op.Relu(x) - alpha * op.Relu(-x)
    return result
