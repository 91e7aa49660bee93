"""Spelling out the fused ops of TensorFlow.js and Grappler as plain, public ones."""

from __future__ import annotations

from tfmsg.errors import UnimplementedError
from tfmsg.graph import Graph, Node, Value, bodies_with, require_op
from tfmsg.ops import AttrLike, describe_node, free_name, to_node_name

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

    Raises:
        UnimplementedError: A node fuses an op that has no plain form here.
    """
    functions = graph.functions
    for body in bodies_with(graph, {*_MAIN_OPS, "Prelu"}):
        for node in body:
            if node.op in _MAIN_OPS and len(node.inputs) >= 2:
                body.replace(node, _expand(node))
            elif node.op == "Prelu" and len(node.inputs) == 2 and node.op not in functions:
                body.replace(node, _Steps(node).prelu(*node.inputs))


def _expand(node: Node) -> Node:
    steps, op = _Steps(node), _MAIN_OPS[node.op]
    attrs, (x, weights, *rest) = dict(node.attrs), node.inputs
    if attrs.get("filter_format", b"HWIO") != b"HWIO":
        raise UnimplementedError(
            f"{describe_node(node.name, node.op)} has its weights in a layout that {op} cannot "
            "read. Convert the model again without fusing"
        )
    shared = {attr.name for attr in require_op(node.graph, op).attr}.intersection(attrs)
    given = {name: attrs[name] for name in shared if attrs[name] not in (None, [])}
    result = steps.add(op, x, weights, **given)
    layout = "NCHW" if attrs.get("data_format", b"").startswith(b"NC") else "NHWC"
    for name in (each.decode(errors="replace") for each in attrs.get("fused_ops") or ()):
        count = _ARGUMENT_COUNTS.get(name, 0)
        args, rest, y = rest[:count], rest[count:], result.outputs[0]
        if name in _ACTIVATIONS:
            result = steps.add(name, y)
        elif name == "LeakyRelu":
            result = steps.add(name, y, alpha=attrs.get("leakyrelu_alpha", 0.2))
        elif name == "BiasAdd":
            result = steps.add(name, y, *args, data_format=layout)
        elif name == "Add":
            result = steps.add("AddV2", y, *args)
        elif name == "Prelu" and args:
            result = steps.prelu(y, *args)
        elif name == "FusedBatchNorm":
            epsilon = attrs.get("epsilon", 0.0001)
            result = steps.add(
                name, y, *args, epsilon=epsilon, data_format=layout, is_training=False
            )
        elif name not in ("NoOp", "Identity"):
            raise UnimplementedError(
                f"{describe_node(node.name, node.op)} fuses {name!r}, which cannot be spelled out. "
                "Convert the model again without fusing"
            )
    return result


class _Steps:
    """Adds the plain nodes for one fused node, in its scope."""

    def __init__(self, fused: Node) -> None:
        self._fused = fused

    def add(self, op: str, *inputs: Value | Node, **attrs: AttrLike) -> Node:
        fused, graph = self._fused, self._fused.graph
        name = free_name(to_node_name(f"{fused.name}/{op}"), graph, {})
        return graph.add(op, *inputs, name=name, attrs=attrs, control_inputs=fused.control_inputs)

    def prelu(self, x: Value, alpha: Value) -> Node:
        negative = self.add("Relu", self.add("Neg", x))
        return self.add("Sub", self.add("Relu", x), self.add("Mul", alpha, negative))
