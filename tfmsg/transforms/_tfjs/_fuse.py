"""Rules that join nodes into the fused ops of TensorFlow.js, each of which is one pass on a GPU.

Relu(x) + slope * Relu(-x)                ->  Prelu(x, -slope)
activation(product(x, weights) + bias)    ->  fused product(x, weights, bias)

A product is a MatMul, a Conv2D or a DepthwiseConv2dNative.
The activation or the bias may be missing.
"""

from __future__ import annotations

from tfmsg.graph import Graph, Value
from tfmsg.ops import ADD_OPS
from tfmsg.schema import DataType
from tfmsg.transforms._tfjs._lower_layers import WINDOW_ATTRS, attrs_of

_FUSED_OPS = {
    "Conv2D": "_FusedConv2D",
    "DepthwiseConv2dNative": "FusedDepthwiseConv2dNative",
    "MatMul": "_FusedMatMul",
}
_ACTIVATIONS = frozenset({"Elu", "LeakyRelu", "Relu", "Relu6", "Sigmoid"})
_BIAS_OPS = ADD_OPS | {"BiasAdd"}


def fuse(graph: Graph) -> None:
    """Merge nodes into the fused ops of TensorFlow.js, in a graph and its functions."""
    graph.rewrite(_prelu, op=ADD_OPS, exact=True)
    graph.rewrite(_with_activation, op=_ACTIVATIONS, exact=True)
    graph.rewrite(_with_bias, op=_BIAS_OPS, exact=True)


def _prelu(value: Value) -> Value | None:
    """Relu(x) + slope * Relu(-x) -> Prelu(x, -slope)."""
    match value:
        case Value(
            _,
            [
                Value("Relu", [x]),
                Value("Mul", [Value("Const") as slope, Value("Relu", [Value("Neg", [same])])]),
            ],
        ) if x is same and x.dtype == DataType.DT_FLOAT and slope.constant is not None:
            return value.producer.graph.add("Prelu", x, -slope.constant).outputs[0]
    return None


def _with_activation(value: Value) -> Value | None:
    """Fuse a MatMul or a convolution, its bias and the activation after them into one node."""
    activation, (x,) = value.producer, value.producer.inputs
    if len(x.uses) != 1:
        return None
    if (parts := _split_bias(x) or _with_zero_bias(x)) is None:
        return None
    product, bias = parts
    if activation.op != "LeakyRelu":
        return _fused(product, bias, [activation.op])
    # The fused depthwise convolution of TensorFlow.js does not read `leakyrelu_alpha`.
    if product.producer.op == "DepthwiseConv2dNative":
        return None
    return _fused(product, bias, [activation.op], leakyrelu_alpha=activation.attrs["alpha"])


def _with_bias(value: Value) -> Value | None:
    """Fuse a MatMul or a convolution and the addition of its bias into one node."""
    parts = _split_bias(value)
    return None if parts is None else _fused(*parts, [])


def _split_bias(value: Value) -> tuple[Value, Value] | None:
    """Return (y, bias) if `value` adds a bias to y, the output of a MatMul or a convolution."""
    node = value.producer
    if node.op == "BiasAdd" and _can_fuse(node.inputs[0]):
        return node.inputs[0], node.inputs[1]
    if node.op in ADD_OPS:
        for product, bias in node.inputs, node.inputs[::-1]:
            is_vector = _can_fuse(product) and bias.shape.rank == 1 and bias.shape[0] is not None
            if is_vector and product.shape.rank and product.shape[-1] == bias.shape[0]:
                return product, bias
    return None


def _with_zero_bias(product: Value) -> tuple[Value, Value] | None:
    """Pair the output of a MatMul or a convolution with a new bias of zeros, so it can be fused.

    Return None if the node cannot be fused, or if its number of channels is unknown.
    """
    if not _can_fuse(product) or not product.shape.rank or not (channels := product.shape[-1]):
        return None
    return product, product.producer.graph.constant([0.0] * channels).outputs[0]


def _can_fuse(product: Value) -> bool:
    is_float = product.dtype == DataType.DT_FLOAT
    return product.producer.op in _FUSED_OPS and is_float and len(product.uses) == 1


def _fused(product: Value, bias: Value, activations: list[str], **more: float) -> Value:
    node = product.producer
    attrs = attrs_of(node, *WINDOW_ATTRS, "transpose_a", "transpose_b") | more
    attrs |= {"fused_ops": ["BiasAdd", *activations], "num_args": 1}
    # _FusedConv2D has a second list of arguments, which stays empty.
    lists: list[list[Value]] = [[bias], []] if node.op == "Conv2D" else [[bias]]
    return node.graph.add(_FUSED_OPS[node.op], *node.inputs, *lists, attrs=attrs).outputs[0]
