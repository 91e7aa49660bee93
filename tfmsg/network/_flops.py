"""How many floating-point operations one run of a node takes.

A multiply-add is two. Where TensorFlow's profiler has a figure for an op, this gives the same.
Any other function of one element, such as Tanh, counts as one. Moving data counts as none.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from tfmsg.graph import Node, output_dtypes, unchecked
from tfmsg.ops import (
    ARG_OPS,
    ASSIGN_OPS,
    BATCH_NORM_OPS,
    BINARY_MATH_OPS,
    GRADIENT_BARRIER_OPS,
    HANDLE_OPS,
    IDENTITY_OPS,
    INPUT_OPS,
    JOINING_OPS,
    LOOKUP_OPS,
    OLD_CONTROL_FLOW_OPS,
    PAD_OPS,
    RESHAPE_OPS,
    SHAPE_OPS,
    SLICE_OPS,
    SPLIT_OPS,
    UNARY_MATH_OPS,
    VARIABLE_READ_OPS,
    is_custom_op,
)
from tfmsg.schema import DataType, pb
from tfmsg.shapes import Inference


class Uncountable(Exception):
    """Raised when a node's FLOPs cannot be counted. Its message gives the reason."""


UNKNOWN_SHAPE = "a size is unknown"
UNKNOWN_OP = "there is no formula for the op"


class CountedNode:
    """A node, and the sizes of its tensors. Asking for an unknown size raises Uncountable."""

    def __init__(self, node: Node, sizes: Inference) -> None:
        self.node, self._sizes = node, sizes

    def shape(self, index: int) -> tuple[int, ...]:
        """Return the shape of an input."""
        return self._known(self._sizes.fact(self.node.inputs[index]).shape)

    def size(self, index: int = 0) -> int:
        """Return how many elements an input has."""
        return math.prod(self.shape(index))

    @property
    def result(self) -> int:
        """How many elements the first output has."""
        return math.prod(self._known(self._sizes.fact(unchecked.output(self.node)).shape))

    def lengths(self, index: int) -> tuple[int, ...]:
        """Return the values of an input that is a vector of sizes, such as a shape."""
        return self._known(self._sizes.fact(self.node.inputs[index]).items)

    def attr(self, name: str) -> Any:
        return self.node.proto.attr.get(name) or pb.AttrValue()

    @staticmethod
    def _known(shape: Any) -> tuple[int, ...]:
        if shape is None or not all(isinstance(size, int) for size in shape):
            raise Uncountable(UNKNOWN_SHAPE)
        return tuple(shape)


def _einsum(n: CountedNode) -> int:
    """Count a multiply-add for each output element and each combination of the summed labels."""
    given, _, result = n.attr("equation").s.decode().replace("...", ".").partition("->")
    if "," not in given:
        return n.size() - n.result if set(given) - set(result) else 0
    summed: dict[str, int] = {}
    for index, labels in enumerate(given.split(",")):
        before, _, after = labels.partition(".")
        shape = n.shape(index)
        pairs = [*zip(before, shape, strict=False), *zip(after[::-1], shape[::-1], strict=False)]
        summed |= {label: size for label, size in pairs if label not in result}
    return 2 * n.result * math.prod(summed.values())


def _mat_mul(n: CountedNode) -> int:
    is_flipped = n.attr("transpose_b").b or n.attr("adj_y").b
    return 2 * n.result * n.shape(1)[-1 if is_flipped else -2]


def _fourier(n: CountedNode) -> int:
    """Return the customary 5 n log2(n) for each transform of n points, or half of it if real."""
    op = n.node.op
    axes = int(op[-2]) if op.endswith("D") else 1
    is_real = "RFFT" in op
    length = n.lengths(1) if is_real else n.shape(0)[-axes:]
    points = max(math.prod(length), 1)
    transforms = math.prod(n.shape(0)[:-axes])
    return round(transforms * (2.5 if is_real else 5) * points * math.log2(points))


def _block_lstm(n: CountedNode) -> int:
    matrix = n.shape(3 if n.node.op == "LSTMBlockCell" else 4)
    # For each output element: a multiply-add per weight row for each of the four LSTM gates, and 13
    # operations for the biases and the cell's update.
    return n.result * (8 * matrix[0] + 13)


_PRODUCTS: dict[str, Callable[[CountedNode], int]] = {
    "Conv Conv2D Conv3D _FusedConv2D _FusedConv3D QuantizedConv2D": lambda n: (
        2 * n.result * math.prod(n.shape(1)[:-1])
    ),
    "DepthwiseConv2dNative FusedDepthwiseConv2dNative _FusedDepthwiseConv2dNative": lambda n: (
        2 * n.result * math.prod(n.shape(1)[:2])
    ),
    "Conv2DBackpropInput Conv3DBackpropInputV2": lambda n: (
        2 * n.size(2) * math.prod(n.shape(1)[:-1])
    ),
    "MatMul _FusedMatMul SparseMatMul QuantizedMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3": (
        _mat_mul
    ),
    "SparseTensorDenseMatMul": lambda n: (
        2 * n.size(1) * n.shape(3)[0 if n.attr("adjoint_b").b else 1]
    ),
    "Einsum XlaEinsum": _einsum,
    "BlockLSTM BlockLSTMV2 LSTMBlockCell": _block_lstm,
    "GRUBlockCell": lambda n: n.result * (6 * n.shape(2)[0] + 11),
    "CudnnRNN CudnnRNNV2 CudnnRNNV3": lambda n: 2 * math.prod(n.shape(0)[:2]) * n.size(3),
}


_OTHERS: dict[str, Callable[[CountedNode], int]] = {
    # One operation for each element, unless a later entry names the op.
    " ".join(UNARY_MATH_OPS | BINARY_MATH_OPS): lambda n: n.result,
    "BiasAdd BiasAddV1 Cumprod Cumsum": lambda n: n.result,
    "ClipByValue Dequantize Prelu QuantizeV2 Rsqrt SquaredDifference": lambda n: 2 * n.result,
    "ComplexAbs": lambda n: 4 * n.result,
    "LogSoftmax Softmax": lambda n: 5 * n.result,
    "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits": lambda n: 7 * n.size(),
    """FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
    QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4""": lambda n: (
        5 * n.result
    ),
    "AddN": lambda n: n.result * (len(n.node.inputs) - 1),
    "ArgMax ArgMin Max Min Prod Sum": lambda n: max(n.size() - n.result, 0),
    "Mean": lambda n: n.size(),
    "L2Loss": lambda n: 3 * n.size() - 1,
    "SegmentMax SegmentMean SegmentSum UnsortedSegmentMax UnsortedSegmentSum": lambda n: n.size(),
    "SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum": lambda n: (
        n.size(1) * math.prod(n.shape(0)[1:])
    ),
    "AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp": lambda n: n.size(1),
    "AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax": lambda n: (
        n.result * math.prod(n.attr("ksize").list.i)
    ),
    "MaxPoolV2": lambda n: n.result * math.prod(n.lengths(1)),
    # Batch norm takes 2 operations per element to scale and offset. In training mode it takes 4
    # more, to compute the mean and the variance.
    " ".join(BATCH_NORM_OPS): lambda n: n.result * (6 if n.node.attrs.get("is_training") else 2),
    "BatchNormWithGlobalNormalization": lambda n: 2 * n.result,
    "LRN": lambda n: n.result * (2 * n.node.attrs["depth_radius"] + 6),
    # Each output element takes three linear interpolations of three operations each.
    "CropAndResize ResizeBilinear": lambda n: 9 * n.result,
    "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D": _fourier,
}

_FORMULAS = {op: formula for ops, formula in (_PRODUCTS | _OTHERS).items() for op in ops.split()}
PRODUCT_OPS = frozenset(" ".join(_PRODUCTS).split())
"""The matrix products and convolutions, which are most of a network's work."""

_OTHER_FREE_OPS = """
    Assert AsString BatchToSpace BatchToSpaceND Bitcast BroadcastTo Cast CheckNumerics Complex Conj
    DeepCopy DepthToSpace Diag DiagPart DynamicPartition DynamicStitch Empty EnsureShape
    ExtractImagePatches Fill GatherNd GuaranteeConst Imag NoOp OneHot OnesLike Print Range Real
    ResizeNearestNeighbor Reverse ReverseSequence ReverseV2 Roll ScatterNd Select SelectV2 Snapshot
    SpaceToBatch SpaceToBatchND SpaceToDepth SparseConcat SparseFillEmptyRows SparseReorder
    SparseSlice SparseToDense StringToNumber TensorScatterUpdate TensorStridedSliceUpdate Tile
    Transpose Where XlaSharding ZerosLike"""
_FREE_OPS = {
    *(ARG_OPS | HANDLE_OPS | IDENTITY_OPS | INPUT_OPS | OLD_CONTROL_FLOW_OPS | SHAPE_OPS),
    *(ASSIGN_OPS | VARIABLE_READ_OPS | GRADIENT_BARRIER_OPS),
    *(JOINING_OPS | LOOKUP_OPS | PAD_OPS | RESHAPE_OPS | SLICE_OPS | SPLIT_OPS),
    *_OTHER_FREE_OPS.split(),
}
_FREE_FAMILIES = re.compile(
    r"(Empty)?TensorList|TensorArray|Stack|Optional|LookupTable|Parse|Ragged(Gather|Tensor)"
    r"|Matrix(BandPart|Diag|SetDiag)|(Stateless)?(Random|TruncatedNormal)"
)
_MAY_HIDE_WORK = re.compile(r"Xla|PyFunc|Call|Quantized|TRTEngine")


def is_free(op: str) -> bool:
    """Return whether the op costs no FLOPs, because it only creates, moves or selects elements."""
    return op in _FREE_OPS or bool(_FREE_FAMILIES.match(op))


def count_flops(node: Node, sizes: Inference) -> int:
    """Return the operations of one run of a node, without those of the functions that it runs.

    Raises:
        Uncountable: A size that matters is unknown, or the op has no formula.
    """
    if is_free(node.op) or node in sizes.calls:
        return 0
    if node.op not in PRODUCT_OPS and _has_no_floats(node):
        return 0
    if node.op not in _FORMULAS:
        raise Uncountable(UNKNOWN_OP)
    n = CountedNode(node, sizes)
    try:
        flops = _FORMULAS[node.op](n)
    except (LookupError, ValueError):  # The node lacks inputs, or its attrs make no sense.
        raise Uncountable(UNKNOWN_SHAPE) from None
    fused = n.attr("fused_ops").list.s
    return flops + (n.result * len(fused) if fused else 0)


def _has_no_floats(node: Node) -> bool:
    """Return whether a built-in op works on integers, strings or truth values alone."""
    op, registry = node.op_def, node.graph.ops
    is_custom = registry is not None and is_custom_op(registry, node.op)
    if op is None or is_custom or _MAY_HIDE_WORK.search(node.op):
        return False
    if any("func" in attr.type for attr in op.attr) and "Dataset" not in node.op:
        return False
    results = (dtype for _, dtype in output_dtypes(node))
    dtypes = itertools.chain(results, (value.dtype for value in node.inputs))
    return not any(d and (DataType(d).is_floating or DataType(d).is_complex) for d in dtypes)
