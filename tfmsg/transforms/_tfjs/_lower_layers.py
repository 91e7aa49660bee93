"""Rules that spell out convolutions, pools, resizes, normalizations and matrix products.

`_lower.py` says how a rule is written, and has the rules for all other ops.
"""

# The result of a function of `raw_ops` has no static type.
# mypy: warn-return-any=False

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfmsg import raw_ops as op
from tfmsg.graph import Node, Value
from tfmsg.ops import BATCH_NORM_OPS
from tfmsg.schema import DataType
from tfmsg.transforms._tfjs._lower import Lowered, cast, is_integer, reshape, rule, size_of

_Dims = tuple[int | None, ...] | None

WINDOW_ATTRS = "strides", "dilations", "padding", "explicit_paddings", "data_format"


def attrs_of(node: Node, *names: str) -> dict[str, Any]:
    """Return the attrs of these names that the node's op has."""
    attrs = node.attrs
    return {name: attrs[name] for name in names if name in attrs}


def _is_channels_first(node: Node) -> bool:
    return bool(node.attrs.get("data_format", b"").startswith(b"NC"))


# These rules rewrite convolutions, pools and image resizes for TensorFlow.js.


@rule("Conv2D", "DepthwiseConv2dNative")
def _convolution(node: Node, x: Value, kernel: Value) -> Lowered:
    """A convolution in groups -> one convolution for each group.

    With both strides and dilations -> with a kernel that has zeros between its taps.
    """
    attrs = attrs_of(node, *WINDOW_ATTRS)
    if _is_channels_first(node) or not kernel.shape.is_fully_defined():
        return None
    if max(attrs["strides"]) > 1 and max(attrs["dilations"]) > 1:
        kernel = _dilate(kernel, attrs.pop("dilations"))
        return node.graph.add(node.op, x, kernel, **attrs).outputs
    if (groups := group_count(node)) == 1:
        return None
    pairs = zip(op.Split(3, x, groups), op.Split(3, kernel, groups), strict=True)
    return op.ConcatV2([op.Conv2D(part, weights, **attrs) for part, weights in pairs], 3)


def group_count(node: Node) -> int:
    """Return into how many groups a convolution is known to split its channels."""
    if node.op not in ("Conv2D", "Conv3D"):
        return 1
    image, kernel = (value.shape.dims for value in node.inputs)
    return image[-1] // kernel[-2] if image and kernel and image[-1] and kernel[-2] else 1


@rule("Conv2DBackpropInput")
def _transposed_convolution(node: Node, shape: Value, kernel: Value, x: Value) -> Lowered:
    """Conv2DBackpropInput with dilations -> with a kernel that has zeros between its taps.

    A shape of only height and width -> a shape of all four axes.
    """
    attrs = attrs_of(node, *WINDOW_ATTRS)
    if shape.shape.dims == (2,) and not _is_channels_first(node):
        whole = op.ConcatV2([op.Shape(x)[:1], shape, op.Shape(kernel)[2:3]], 0)
        return op.Conv2DBackpropInput(whole, kernel, x, **attrs)
    dilations = attrs.pop("dilations")
    if _is_channels_first(node) or max(dilations) == 1 or not kernel.shape.is_fully_defined():
        return None
    return op.Conv2DBackpropInput(shape, _dilate(kernel, dilations), x, **attrs)


@rule("Conv3DBackpropInputV2")
def _transposed_volume(node: Node, shape: Value, kernel: Value, x: Value) -> Lowered:
    """Conv3DBackpropInputV2 -> Conv3D with the flipped kernel, of x spread out with zeros."""
    attrs = node.attrs
    if _is_channels_first(node) or max(attrs["dilations"]) > 1:
        return None
    shape, sizes = cast(shape, DataType.DT_INT32), [size_of(x, axis) for axis in range(5)]
    *window, depth, channels = (size_of(kernel, axis) for axis in range(5))
    paddings: list[Any] = [[0, 0]] * 5
    for axis, taps in enumerate(window, 1):
        stride = attrs["strides"][axis]
        overhang = op.Maximum((sizes[axis] - 1) * stride + taps - shape[axis], 0)
        cut = overhang // 2 if attrs["padding"] == b"SAME" else overhang * 0
        paddings[axis] = op.Pack([taps - 1 - cut, taps - 1])
        gaps = [[0, stride - 1 if each == axis + 1 else 0] for each in range(6)]
        sizes[axis] *= stride
        x = reshape(op.Pad(op.ExpandDims(x, axis + 1), gaps), sizes)
    flipped = op.Transpose(op.ReverseV2(reshape(kernel, [-1, depth, channels]), [0]), [0, 2, 1])
    weights = reshape(flipped, [*window, channels, depth])
    result = op.Conv3D(op.Pad(x, op.Pack(paddings)), weights, strides=[1] * 5, padding="VALID")
    return op.Slice(result, [0] * 5, shape)


def _dilate(kernel: Value, dilations: list[int]) -> Value:
    """Return the kernel with zeros between its taps, which needs no dilations."""
    height, width, *channels = (size_of(kernel, axis) for axis in range(4))
    down, across = dilations[1:3]
    taps = op.Reshape(kernel, [height, 1, width, 1, -1])
    spread = op.Pad(taps, [[0, 0], [0, down - 1], [0, 0], [0, across - 1], [0, 0]])
    whole = op.Reshape(spread, [height * down, width * across, *channels])
    return whole[: (height - 1) * down + 1, : (width - 1) * across + 1]


@rule("MaxPool")
def _padded_pool(node: Node, x: Value) -> Lowered:
    """MaxPool with explicit padding -> PadV2 with the lowest number, and a MaxPool without."""
    if node.attrs["padding"] != b"EXPLICIT" or is_integer(x):
        return None
    paddings = np.reshape(node.attrs["explicit_paddings"], (4, 2))
    padded = op.PadV2(x, paddings, float(np.finfo(np.float32).min))
    attrs = attrs_of(node, "ksize", "strides", "data_format")
    return op.MaxPool(padded, padding="VALID", **attrs)


@rule("MaxPoolV2")
def _pool_with_inputs(node: Node, x: Value, window: Value, strides: Value) -> Lowered:
    """MaxPoolV2 with a constant window -> MaxPool."""
    if window.constant is None or strides.constant is None:
        return None
    attrs = attrs_of(node, "padding", "data_format")
    return op.MaxPool(x, ksize=window.constant.tolist(), strides=strides.constant.tolist(), **attrs)


@rule("ResizeNearestNeighbor")
def _resize_nearest(node: Node, x: Value, size: Value) -> Lowered:
    """ResizeNearestNeighbor -> a GatherV2 of the rows, and one of the columns.

    TensorFlow finds a pixel's source in float32 and TensorFlow.js in float64, so they pick
    different pixels near a border between two. Enlarging by a power of two is exact in both, and
    stays.
    """
    aligns, is_centered = node.attrs["align_corners"], node.attrs["half_pixel_centers"]
    if not aligns and size.constant is not None and x.shape.dims is not None:
        pairs = zip(x.shape.dims[1:3], size.constant.tolist(), strict=True)
        if all(old and new % old == 0 and (new // old).bit_count() == 1 for old, new in pairs):
            return None
    old_sizes = op.Shape(x)
    for axis in 1, 2:
        old, new = (cast(each, DataType.DT_FLOAT) for each in (old_sizes[axis], size[axis - 1]))
        positions = cast(op.Range(0, size[axis - 1], 1), DataType.DT_FLOAT)
        if is_centered:
            positions += 0.5
        if aligns:
            sources = positions * ((old - 1) / op.Maximum(new - 1, 1)) + 0.5
        else:
            sources = positions * (old / new)
        x = op.GatherV2(x, cast(op.Minimum(op.Floor(sources), old - 1), DataType.DT_INT32), axis)
    return x


@rule("SpaceToDepth")
def _space_to_depth(node: Node, x: Value) -> Lowered:
    """SpaceToDepth -> Reshape, Transpose, Reshape."""
    if _is_channels_first(node):
        return None
    block = node.attrs["block_size"]
    batch, height, width, depth = (size_of(x, axis) for axis in range(4))
    rows, columns = height // block, width // block
    blocks = reshape(x, [batch * rows, block, columns, block * depth])
    return reshape(op.Transpose(blocks, [0, 2, 1, 3]), [batch, rows, columns, block**2 * depth])


# These rules rewrite bias and normalization ops for TensorFlow.js.


@rule("BiasAdd")
def _bias_of_first_axis(node: Node, x: Value, bias: Value) -> Lowered:
    """BiasAdd in NCHW -> AddV2 of the bias, shaped for the second axis."""
    if not _is_channels_first(node):
        return None
    return x + op.Reshape(bias, op.ConcatV2([[-1], op.Fill((op.Rank(x) - 2)[None], 1)], 0))


@rule(*BATCH_NORM_OPS)
def _batch_norm(node: Node, x: Value, *parameters: Value) -> Lowered:
    """FusedBatchNorm in training or NCHW -> (x - mean) / deviation * scale + offset.

    Keras also builds layer normalization from this op in training mode.
    """
    is_training, layout = node.attrs["is_training"], node.attrs["data_format"].decode()
    uses_statistics = any(value.port for value in node.used_outputs)
    if uses_statistics or (layout == "NHWC" and not is_training):
        return None
    shape = [-1 if letter == "C" else 1 for letter in layout]
    scale, offset, mean, variance = (op.Reshape(each, shape) for each in parameters)
    wide = cast(x, scale.dtype)
    if is_training:
        axes = [axis for axis, letter in enumerate(layout) if letter != "C"]
        mean = op.Mean(wide, axes, keep_dims=True)
        variance = op.Mean(op.SquaredDifference(wide, mean), axes, keep_dims=True)
    factor = op.Rsqrt(variance + node.attrs["epsilon"]) * scale
    return cast((wide - mean) * factor + offset, x.dtype)


@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(node: Node, x: Value, *bounds: Value) -> Lowered:
    """FakeQuant -> clip x, and round it to a grid that holds zero. TensorFlow.js skips the op."""
    if not bounds:
        bounds = tuple(node.graph.constant(node.attrs[name]).outputs[0] for name in ("min", "max"))
    low, high = bounds
    steps = 2 ** node.attrs["num_bits"] - 1 - int(node.attrs["narrow_range"])
    step = (high - low) / steps
    below_zero = op.Floor(op.ClipByValue(op.DivNoNan(-low, step), 0, steps) + 0.5)
    start = -below_zero * step
    clipped = op.ClipByValue(x, start, (steps - below_zero) * step)
    return op.Floor(op.DivNoNan(clipped - start, step) + 0.5) * step + start


# These rules rewrite matrix products for TensorFlow.js.


@rule("BatchMatMulV2", "BatchMatMulV3")
def _batch_product(node: Node, x: Value, y: Value) -> Lowered:
    """Broadcast the batch dimensions of a batched MatMul's operands explicitly, with BroadcastTo.

    TensorFlow.js broadcasts by repeating the operand with fewer matrices. That is right for batch
    shapes such as [3] and [2, 3], but not for [2, 1] and [2, 3].
    """
    attrs, dtype = attrs_of(node, "adj_x", "adj_y"), node.outputs[0].dtype
    if node.op == "BatchMatMulV3":
        return op.BatchMatMulV2(cast(x, dtype), cast(y, dtype), **attrs)
    if _only_repeats(x.shape.dims, y.shape.dims):
        return None
    batch = op.BroadcastArgs(op.Shape(x)[:-2], op.Shape(y)[:-2])
    x, y = (op.BroadcastTo(each, op.ConcatV2([batch, op.Shape(each)[-2:]], 0)) for each in (x, y))
    return op.BatchMatMul(x, y, **attrs)


def _only_repeats(x: _Dims, y: _Dims) -> bool:
    """Return whether broadcasting two BatchMatMul operands surely just repeats one as a whole.

    That holds if one is a single matrix, or if its batch shape is a suffix of the other's.
    """
    if any(dims is not None and set(dims[:-2]) <= {1} for dims in (x, y)):
        return True
    if x is None or y is None:
        return False
    short, long = sorted([x[:-2], y[:-2]], key=len)
    # With equal ranks, the first batch axis needs no check: its two sizes are equal or one is 1,
    # and repeating the operand is right in both cases.
    if len(short) == len(long):
        short, long = short[1:], long[1:]
    return None not in short and short == long[len(long) - len(short) :]


@rule("Einsum")
def _einsum(node: Node, *operands: Value) -> Lowered:
    """Einsum -> Sum, Transpose, Reshape and a matrix product.

    The TensorFlow.js kernel has no ellipsis, reads capital labels as lowercase, and builds the
    whole outer product in memory.
    """
    if (labels := _einsum_labels(node.attrs["equation"].decode(), operands)) is None:
        return None
    *terms, result = labels
    if len(operands) == 1:
        return _arrange(operands[0], terms[0], result)
    (x, y), (left, right) = operands, terms
    batch = [label for label in result if label in left and label in right]
    rows = [label for label in result if label not in right]
    columns = [label for label in result if label not in left]
    inner = [label for label in left if label in right and label not in result]

    def matrices(value: Value, term: str, first: list[str], second: list[str]) -> Value:
        groups = [*([label] for label in batch), first, second]
        sizes = [_product(size_of(value, term.index(each)) for each in group) for group in groups]
        return reshape(_arrange(value, term, [*batch, *first, *second]), sizes)

    a, b = matrices(x, left, rows, inner), matrices(y, right, inner, columns)
    product = op.BatchMatMulV2(a, b) if batch else op.MatMul(a, b)
    sizes = [size_of(product, axis) for axis in range(len(batch))]
    sizes += [size_of(x, left.index(label)) for label in rows]
    sizes += [size_of(y, right.index(label)) for label in columns]
    return _arrange(reshape(product, sizes), "".join([*batch, *rows, *columns]), result)


def _einsum_labels(equation: str, operands: tuple[Value, ...]) -> list[str] | None:
    """Return the axis labels of an Einsum's operands and result, with "..." spelled as letters.

    Return None if a term repeats a label, as in "ii->i", or if "..." has an unknown rank.
    """
    inputs, _, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms, most = [], 0
    for term, operand in zip(inputs.split(","), operands, strict=True):
        if "..." in term:
            if operand.shape.rank is None:
                return None
            count = operand.shape.rank - len(term.replace("...", ""))
            most = max(most, count)
            term = term.replace("...", spare[:count][::-1])
        terms.append(term)
    terms.append(result.replace("...", spare[:most][::-1]))
    return terms if all(len(set(term)) == len(term) for term in terms) else None


def _arrange(value: Value, term: str, wanted: Iterable[str]) -> Value:
    """Sum over the axes that are not wanted, and put the others in the wanted order."""
    order = list(wanted)
    if summed := [axis for axis, label in enumerate(term) if label not in order]:
        value = op.Sum(value, summed)
    kept = [label for label in term if label in order]
    return value if kept == order else op.Transpose(value, [kept.index(label) for label in order])


def _product(sizes: Iterable[Any]) -> Any:
    return functools.reduce(operator.mul, sizes, 1)
