"""Rules for the ops that TensorFlow.js gets right for most inputs, but not for all.

Each rule keeps the op, and corrects its inputs or its result. Since the op remains, a rule would
match its own result, so `correct` applies it only once to each node.
"""

# The result of a function of `raw_ops` has no static type.
# mypy: warn-return-any=False

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tfmsg import raw_ops as op
from tfmsg.graph import Graph, Node, Value
from tfmsg.ops import ADD_OPS, SLICE_OPS
from tfmsg.schema import DataType
from tfmsg.transforms._tfjs._lower import cast, is_integer, size_of
from tfmsg.transforms._tfjs._obstacles import MOVING_OPS
from tfmsg.transforms._tfjs._runtime import NARROW_FLOATS, NARROW_INTEGERS, RUNTIME_TYPES

# The ops whose results may leave the range of an integer type.
_WRAPPING_OPS = ADD_OPS | {
    *("Abs", "AddN", "Cast", "Cumprod", "Cumsum", "Mul", "Neg", "Pow", "Prod", "Square"),
    *("SquaredDifference", "Sub", "Sum"),
}
# The ops whose 16-bit float results need no rounding: they only move, choose or negate elements.
_EXACT_OPS = (
    MOVING_OPS
    | SLICE_OPS
    | {
        *("Abs", "BroadcastTo", "Fill", "GatherNd", "GatherV2", "MaxPool", "Maximum", "Minimum"),
        *("Neg", "Pad", "PadV2", "Relu", "Relu6", "ReverseV2", "SelectV2", "Split", "SplitV"),
        *("TensorListGetItem", "TensorListStack", "Tile", "Transpose", "Unpack", "ZerosLike"),
    }
)
_SUPPRESSION_OPS = [f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)]
# JavaScript's numbers have 53 bits, so any int32 times this is still exact.
_LARGEST_EXACT_FACTOR = 2**22


def correct(graph: Graph) -> None:
    """Add ops around the nodes that TensorFlow.js gets wrong for some inputs, in functions too."""
    rules: list[tuple[Callable[[Value], Value | None], list[str]]] = [
        (_count_axes_from_front, ["Cumprod", "Cumsum", "Transpose"]),
        (_spell_out_first_size, ["SplitV"]),
        (_end_no_earlier_than_begin, ["StridedSlice"]),
        (_crop_unread_end, ["AvgPool3D", "Conv3D", "MaxPool3D"]),
        (_keep_boxes_at_threshold, _SUPPRESSION_OPS),
        (_reduce_no_elements, ["All", "Max", "Mean", "Min"]),
        (_broadcast_to_no_elements, ["BroadcastTo"]),
        (_keep_nan, ["Sign"]),
        (_raise_one_to_any_power, ["Pow"]),
        (_divide_by_infinity, ["FloorMod"]),
        (_multiply_exactly, ["Mul"]),
        (_wrap_around, sorted(_WRAPPING_OPS)),
    ]
    for rule, ops in rules:
        graph.rewrite(rule, op=ops, once=True, exact=True)
    if inexact := {node.op for body in graph.bodies() for node in body if _needs_rounding(node)}:
        graph.rewrite(_round_to_16_bits, op=inexact, once=True, exact=True)


# These rules change an op's inputs to a form that TensorFlow.js computes rightly.


def _count_axes_from_front(value: Value) -> Value | None:
    """Axes that may be negative -> axes % rank.

    TensorFlow.js takes no negative ones in these ops.
    """
    node = value.producer
    x, axes = node.inputs
    if axes.constant is not None and (axes.constant >= 0).all():
        return None
    if axes.constant is not None and x.shape.rank:
        node.inputs[1] = node.graph.constant(axes.constant % x.shape.rank, axes.dtype).outputs[0]
    else:
        node.inputs[1] = axes % cast(op.Rank(x), axes.dtype)
    return value


def _spell_out_first_size(value: Value) -> Value | None:
    """SplitV with -1 as its first size -> with the size that is left.

    TensorFlow.js miscounts it.
    """
    node = value.producer
    x, sizes, axis = node.inputs
    if sizes.constant is not None and sizes.constant[0] >= 0:
        return None
    length = op.GatherV2(op.Shape(x), op.Reshape(axis, []) % op.Rank(x), 0)
    rest = cast(length, sizes.dtype) - op.Sum(op.Maximum(sizes, 0), 0)
    node.inputs[1] = op.SelectV2(sizes < 0, rest, sizes)
    return value


def _end_no_earlier_than_begin(value: Value) -> Value | None:
    """x[begin:end] that may end before it begins -> x[begin:begin] if it does.

    TensorFlow gives an empty slice, whereas TensorFlow.js computes a negative size.
    """
    node = value.producer
    x, begin, end, strides = node.inputs
    axes = _axes_that_may_be_reversed(node)
    if not axes:
        return None
    positions = range(size_of(begin, 0))
    sizes = op.Pack([size_of(x, axes[each]) if each in axes else 0 for each in positions])
    begin, end = _clamp_to_int32(begin), _clamp_to_int32(end)
    first, last = (cast(bound, DataType.DT_INT32) for bound in (begin, end))
    first, last = (op.SelectV2(bound < 0, bound + sizes, bound) for bound in (first, last))
    is_reversed = (
        (last < first) & (_clamp_to_int32(strides) > 0) & [each in axes for each in positions]
    )
    node.inputs[2] = op.SelectV2(is_reversed, begin, end)
    return value


def _axes_that_may_be_reversed(node: Node) -> dict[int, int]:
    """Find the `begin:end` ranges of a StridedSlice in which `end` may come before `begin`.

    Map each one's position in the `begin` vector to the input axis that it slices.
    """
    x, begin, end, _ = node.inputs
    attrs, dims = node.attrs, x.shape.dims
    if not begin.shape.is_fully_defined():
        return {}
    indexes = [i for i in range(size_of(begin, 0)) if not attrs["new_axis_mask"] >> i & 1]
    ellipsis = attrs["ellipsis_mask"]
    not_two_sided = attrs["begin_mask"] | attrs["end_mask"] | attrs["shrink_axis_mask"] | ellipsis
    axes = {}
    for axis, index in enumerate(indexes):
        if not_two_sided >> index & 1:
            continue
        if 0 < ellipsis < 1 << index:  # After an ellipsis, axes are counted from the back.
            axis -= len(indexes)
        if begin.constant is not None and end.constant is not None:
            first, last = int(begin.constant[index]), int(end.constant[index])
            if dims and (size := dims[axis]) is not None:
                first, last, _ = slice(first, last).indices(size)
            if first == 0 or (first <= last and (first < 0) == (last < 0)):
                continue
        axes[index] = axis
    return axes


def _clamp_to_int32(bound: Value) -> Value:
    """Bring a slice's constant int64 bounds into int32's range, which no axis is longer than."""
    if bound.constant is None or bound.dtype != DataType.DT_INT64:
        return bound
    clamped = bound.constant.clip(-(2**31), 2**31 - 1)
    return bound.producer.graph.constant(clamped, bound.dtype).outputs[0]


def _crop_unread_end(value: Value) -> Value | None:
    """Crop the input of a 3-D convolution or pool whose "SAME" windows leave its end unread.

    That can happen if the stride exceeds the window. TensorFlow.js would then pad by a negative
    amount, which shifts every window. For strides far longer than the window, TensorFlow's Eigen
    kernels do so too. This rule follows TensorFlow's documented padding, as its oneDNN kernels do.
    """
    node = value.producer
    attrs, x = node.attrs, node.inputs[0]
    if attrs["padding"] != b"SAME" or attrs["data_format"] != b"NDHWC":
        return None
    for axis in range(1, 4):
        stride = attrs["strides"][axis]
        taps = size_of(node.inputs[1], axis - 1) if node.op == "Conv3D" else attrs["ksize"][axis]
        if stride > 1 and not (isinstance(taps, int) and taps >= stride):
            end = (size_of(x, axis) - 1) // stride * stride + taps
            x = x[(*[slice(None)] * axis, slice(end))]
    node.inputs[0] = x
    return value


def _keep_boxes_at_threshold(value: Value) -> Value:
    """Raise the IoU threshold of a NonMaxSuppression very slightly.

    TensorFlow keeps a box whose overlap equals the threshold, whereas TensorFlow.js suppresses it.
    """
    inputs = value.producer.inputs
    inputs[3] = op.Minimum(inputs[3] * (1 + 2**-23) + 1e-30, 1)
    return value


# These rules add ops that mend a result which TensorFlow.js computes differently.


def _reduce_no_elements(value: Value) -> Value | None:
    """Make All, Max, Min or Mean give TensorFlow's result when the input is empty.

    For example, a float Max(x) becomes SelectV2(Size(x) > 0, Max(x), -inf).
    """
    node = value.producer
    x, axes = node.inputs
    dims = x.shape.dims
    if dims is not None and axes.constant is not None:
        dims = tuple(dims[axis] for axis in axes.constant.flat)
    if dims is not None and all(dims):
        return None
    empty: float = {"All": True, "Max": -math.inf, "Min": math.inf, "Mean": math.nan}[node.op]
    if x.dtype is not None and is_integer(x):
        limits = np.iinfo(x.dtype.numpy_dtype if x.dtype in NARROW_INTEGERS else np.int32)
        empty = limits.min if node.op == "Max" else limits.max
    return op.SelectV2(op.Size(x) > 0, value, node.graph.constant(empty, x.dtype))


def _broadcast_to_no_elements(value: Value) -> Value | None:
    """BroadcastTo a shape that may hold a 0 -> the result, cut to that shape's number of elements.

    TensorFlow.js leaves an axis of size 1 as it is, where TensorFlow shrinks it to size 0.
    """
    if value.shape.dims is not None and all(value.shape.dims):
        return None
    shape = cast(value.producer.inputs[1], DataType.DT_INT32)
    elements = op.Slice(op.Reshape(value, [-1]), [0], op.Prod(shape, 0, keep_dims=True))
    return op.Reshape(elements, shape)


def _keep_nan(value: Value) -> Value | None:
    """Sign of floats -> SelectV2(IsNan(x), x, Sign(x)). TensorFlow.js gives 0 for NaN."""
    (x,) = value.producer.inputs
    return op.SelectV2(op.IsNan(x), x, value) if _may_be_nonfinite(x) else None


def _raise_one_to_any_power(value: Value) -> Value | None:
    """Pow(x, y) -> 1 for 1 ** NaN and ±1 ** ±infinity, for which JavaScript gives NaN."""
    x, y = value.producer.inputs
    if not _may_be_nonfinite(y):
        return None
    return op.SelectV2(op.Equal(x, 1) | (op.Equal(x, -1) & op.IsInf(y)), 1, value)


def _divide_by_infinity(value: Value) -> Value | None:
    """FloorMod(x, ±infinity) -> x, or the infinity if the signs differ. TensorFlow.js gives NaN."""
    x, y = value.producer.inputs
    if not _may_be_nonfinite(y):
        return None
    return op.SelectV2(op.IsInf(y) & op.IsFinite(x), op.SelectV2(x * y < 0, y, x), value)


def _may_be_nonfinite(value: Value) -> bool:
    """Return whether a value is a float that is not a constant of finite numbers."""
    if RUNTIME_TYPES.get(value.dtype) != "float32":
        return False
    return value.constant is None or not np.isfinite(value.constant.astype(float)).all()


def _multiply_exactly(value: Value) -> Value | None:
    """An int32 x * y -> x * low + x * high * 2**16, where low and high are the halves of y.

    TensorFlow.js rounds a product to 53 bits before it wraps around, which changes a hash.
    """
    x, y = value.producer.inputs
    if value.dtype != DataType.DT_INT32 or _is_small(x) or _is_small(y):
        return None
    # Split y into `high * 2**16` and a remainder. Adding 2**15 rounds to the nearest multiple, so
    # `high` is zero for a small negative y too.
    high = (y + 2**15) // 2**16
    return x * (y - high * 2**16) + x * high * 2**16


def _is_small(value: Value) -> bool:
    """Return whether an integer is a small constant, or comes from a tensor's shape."""
    while value.producer.op in ("GatherV2", "Prod", "StridedSlice", "Unpack"):
        value = value.producer.inputs[0]
    if value.producer.op in ("Shape", "Size"):
        return True
    array = value.constant
    return array is not None and bool((abs(array.astype(float)) <= _LARGEST_EXACT_FACTOR).all())


def _needs_rounding(node: Node) -> bool:
    """Return whether a node computes float16 or bfloat16 numbers that may not fit their type."""
    # RandomUniform is not rounded to 16 bits: a number just below 1 could round up to 1, outside
    # its range [0, 1).
    if node.op in _EXACT_OPS or node.op == "RandomUniform":
        return False
    return any(value.dtype in NARROW_FLOATS for value in node.used_outputs)


def _round_to_16_bits(value: Value) -> Value | None:
    """A float16 or bfloat16 result -> the nearest number of that type.

    TensorFlow.js computes all floats in float32.
    """
    if value.dtype not in NARROW_FLOATS:
        return None
    x = op.Cast(value, DstT="float32")
    size = abs(x)
    if value.dtype == DataType.DT_HALF:
        # In float16, numbers below 2**-14 are subnormal, so multiples of 2**-24, and numbers from
        # 65520 up round to infinity.
        subnormal = op.Round(x * 2.0**24) * 2.0**-24
        finite = op.SelectV2(size < 2.0**-14, subnormal, _drop_bits(x, 13))
        rounded = op.SelectV2(size < 65520, finite, x * math.inf)
    else:
        # Large numbers are scaled down first, since `_drop_bits` would overflow.
        finite = op.SelectV2(
            size < 2.0**64, _drop_bits(x, 16), _drop_bits(x * 2.0**-32, 16) * 2.0**32
        )
        rounded = op.SelectV2(op.IsInf(x), x, finite)
    return cast(rounded, value.dtype)


def _drop_bits(x: Value, count: int) -> Value:
    """Round away the last bits of a float32, with ties to even, by Veltkamp's splitting."""
    scaled = x * (2.0**count + 1)
    return scaled - (scaled - x)


def _wrap_around(value: Value) -> Value | None:
    """An int8 or int16 result -> (result - min) % 2**bits + min. TensorFlow.js has only int32."""
    if value.dtype is None or value.dtype not in NARROW_INTEGERS:
        return None
    limits = np.iinfo(value.dtype.numpy_dtype)
    wide = op.Cast(value, DstT="int32")
    return cast((wide - limits.min) % 2**limits.bits + limits.min, value.dtype)
