"""Rules that spell out the ops which TensorFlow.js lacks, or computes otherwise than TensorFlow.

A rule takes a node and its inputs, and returns what replaces its outputs. It returns None if the
runtime gets the node right, or if nothing can be done; `_obstacles.py` then tells which. Each
rule's docstring gives the before and the after. The rules for layers are in `_lower_layers.py`.
"""

# The result of a function of `raw_ops` has no static type.
# mypy: warn-return-any=False

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfmsg import raw_ops as op
from tfmsg.graph import Node, Value
from tfmsg.schema import DataType
from tfmsg.transforms._tfjs._runtime import NARROW_FLOATS, NARROW_INTEGERS

Lowered: TypeAlias = Value | Sequence[Value] | None
_Rule = TypeVar("_Rule", bound=Callable[..., Lowered])

RULES: dict[str, Callable[..., Lowered]] = {}


def rule(*ops: str) -> Callable[[_Rule], _Rule]:
    """Declare the rule for some ops."""

    def declare(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return declare


def lower(value: Value) -> Lowered:
    """Rewrite the node that produces `value` with ops that TensorFlow.js computes correctly."""
    node = value.producer
    return RULES[node.op](node, *node.inputs)


def is_integer(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer


def cast(value: Value, dtype: DataType | None) -> Value:
    """Convert a value to a type, with no node if it has that type already."""
    return value if value.dtype == dtype else op.Cast(value, DstT=dtype)


def _widen(value: Value) -> Value:
    return cast(value, DataType.DT_INT32) if value.dtype in NARROW_INTEGERS else value


def size_of(value: Value, axis: int) -> Any:
    """Return the size of an axis: a number if it is known, and else an int32 Value."""
    dims = value.shape.dims
    return op.Shape(value)[axis] if dims is None or dims[axis] is None else dims[axis]


def reshape(value: Value, sizes: Sequence[Any]) -> Value:
    """Reshape to sizes that are numbers or Values."""
    is_known = all(isinstance(size, int) for size in sizes)
    return op.Reshape(value, np.array(sizes, np.int32) if is_known else op.Pack(list(sizes)))


def _unsqueeze(value: Value, count: int) -> Value:
    """Append axes of size 1."""
    new_axes = [None] * count
    return value[(..., *new_axes)] if count else value


# These rules write arithmetic ops with the ones that TensorFlow.js has.


@rule("PreventGradient", "GuaranteeConst", "DeepCopy", "Print", "XlaSharding")
def _identity(node: Node, x: Value, *_: Value) -> Lowered:
    """An op that passes its input on -> Identity."""
    return op.Identity(x)


@rule("Rint", "Inv", "BiasAddV1")
def _rename(node: Node, *inputs: Value) -> Lowered:
    """Rint, Inv, BiasAddV1 -> Round, Reciprocal, BiasAdd."""
    name = {"Rint": "Round", "Inv": "Reciprocal", "BiasAddV1": "BiasAdd"}[node.op]
    return node.graph.add(name, *inputs).outputs


@rule("Abs", "Square")
def _keep_integers_exact(node: Node, x: Value) -> Lowered:
    """Abs, Square of integers -> Maximum(x, -x), x * x. TensorFlow.js rounds both to float32."""
    if x.dtype not in (DataType.DT_INT32, DataType.DT_INT64):
        return None
    return op.Maximum(x, -x) if node.op == "Abs" else x * x


@rule("SquaredDifference")
def _squared_difference(node: Node, x: Value, y: Value) -> Lowered:
    """SquaredDifference of int32 -> Square(x - y).

    The TensorFlow.js kernel rounds large results.
    """
    return op.Square(x - y) if x.dtype == DataType.DT_INT32 else None


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(node: Node, logits: Value, labels: Value) -> Lowered:
    """Sparse cross entropy -> -LogSoftmax at each label, and the gradient, Softmax - OneHot."""
    classes = op.Range(0, op.Shape(logits)[1], 1)
    is_label = op.Equal(cast(labels, DataType.DT_INT32)[:, None], classes)
    loss = op.Sum(op.SelectV2(is_label, -op.LogSoftmax(logits), 0), 1)
    return [loss, op.Softmax(logits) - cast(is_label, logits.dtype)]


@rule("Softsign")
def _softsign(node: Node, x: Value) -> Lowered:
    """Softsign(x) -> x / (|x| + 1)."""
    return x / (abs(x) + 1)


@rule("Erfc")
def _erfc(node: Node, x: Value) -> Lowered:
    """Erfc(x) -> t * exp(polynomial(t) - x²), with t = 2 / (2 + |x|), and mirrored below zero.

    1 - Erf(x) would lose every digit of the tail.
    """
    # Erfc is approximated below by a polynomial, which is too inexact in 16-bit floats, so compute
    # it in float32.
    if x.dtype in NARROW_FLOATS:
        return cast(op.Erfc(cast(x, DataType.DT_FLOAT)), x.dtype)
    t = 2 / (abs(x) + 2)
    centered = t * 2 - 1
    highest, second, *others = _erfc_polynomial()
    total = centered * highest + second
    for coefficient in others:
        total = total * centered + coefficient
    tail = t * op.Exp(total - op.Square(x))
    return op.SelectV2(x < 0, 2 - tail, tail)


@functools.cache
def _erfc_polynomial() -> list[float]:
    """Return the coefficients of the polynomial that `_erfc` evaluates, highest power first.

    They are fitted for x from 0 to 11. Beyond that, Erfc(x) is 0 in float32.
    """
    t = np.linspace(2 / 13, 1, 200)
    targets = [math.log(math.erfc(x) * (2 + x) / 2) + x * x for x in 2 / t - 2]
    return [float(each) for each in np.polyfit(2 * t - 1, targets, 9)]


@rule("FloorDiv")
def _floor_divide(node: Node, x: Value, y: Value) -> Lowered:
    """FloorDiv of floats -> Floor(x / y). The TensorFlow.js kernel gives int32."""
    return None if is_integer(x) else op.Floor(x / y)


@rule("Div", "RealDiv", "TruncateDiv")
def _truncate_divide(node: Node, x: Value, y: Value) -> Lowered:
    """A division that rounds towards zero -> |x| // |y| with a sign. TensorFlow.js rounds down."""
    if is_integer(x):
        wide_x, wide_y = _widen(x), _widen(y)
        return cast(abs(wide_x) // abs(wide_y) * op.Sign(wide_x) * op.Sign(wide_y), x.dtype)
    return op.Floor(abs(x / y)) * op.Sign(x / y) if node.op == "TruncateDiv" else None


@rule("Mod", "TruncateMod")
def _truncate_mod(node: Node, x: Value, y: Value) -> Lowered:
    """Mod(x, y) -> |x| % |y| * Sign(x). The TensorFlow.js kernel takes the sign of y."""
    return abs(x) % abs(y) * op.Sign(x)


@rule("MulNoNan", "Xdivy", "Xlogy", "Xlog1py")
def _zero_if_zero(node: Node, x: Value, y: Value) -> Lowered:
    """MulNoNan, Xdivy, Xlogy, Xlog1py -> SelectV2(operand == 0, 0, the plain formula)."""
    if node.op == "MulNoNan":
        return op.SelectV2(op.Equal(y, 0), 0, x * y)
    if node.op == "Xdivy":
        return op.SelectV2(op.Equal(x, 0), 0, x / y)
    return op.SelectV2(op.Equal(x, 0), 0, x * (op.Log(y) if node.op == "Xlogy" else op.Log1p(y)))


@rule("ClipByValue")
def _clip(node: Node, x: Value, low: Value, high: Value) -> Lowered:
    """ClipByValue -> Minimum and Maximum. TensorFlow.js supports only scalar bounds."""
    return op.Maximum(op.Minimum(x, high), low)


@rule("Mean")
def _integer_mean(node: Node, x: Value, axes: Value) -> Lowered:
    """Mean of integers -> Sum / count. The TensorFlow.js kernel gives floats."""
    if not is_integer(x):
        return None
    total = op.Sum(_widen(x), axes, keep_dims=node.attrs["keep_dims"])
    count = op.Size(x) // op.Maximum(op.Size(total), 1)
    return cast(op.Div(total, cast(count, total.dtype)), x.dtype)


@rule("EuclideanNorm")
def _norm(node: Node, x: Value, axes: Value) -> Lowered:
    """EuclideanNorm(x) -> Sqrt(Sum(x²)). The TensorFlow.js kernel takes at most two axes."""
    if is_integer(x):
        return None
    return op.Sqrt(op.Sum(op.Square(x), axes, keep_dims=node.attrs["keep_dims"]))


@rule("L2Loss")
def _l2_loss(node: Node, x: Value) -> Lowered:
    """L2Loss(x) -> Sum(x²) / 2."""
    return op.Sum(op.Square(op.Reshape(x, [-1])), 0) / 2


@rule("Bucketize")
def _bucketize(node: Node, x: Value) -> Lowered:
    """Bucketize(x) -> the number of boundaries, minus the number that are greater than x."""
    boundaries = np.array(node.attrs["boundaries"], np.float32)
    above = cast(x, DataType.DT_FLOAT)[..., None] < boundaries
    return len(boundaries) - op.Sum(cast(above, DataType.DT_INT32), -1)


# These rules rewrite the ops that select, gather or reorder elements, for TensorFlow.js.


@rule("ShapeN")
def _shapes(node: Node, *inputs: Value) -> Lowered:
    """ShapeN -> a Shape for each input. The TensorFlow.js kernel gives floats."""
    return [op.Shape(x, out_type=node.attrs["out_type"]) for x in inputs]


@rule("Select")
def _select_rows(node: Node, condition: Value, x: Value, y: Value) -> Lowered:
    """Replace Select with SelectV2.

    In Select, a vector condition chooses whole rows, so append axes of size 1 to the condition to
    make SelectV2 broadcast it in that way.
    """
    rank = x.shape.rank if y.shape.rank is None else y.shape.rank
    if condition.shape.rank == 1 and rank is not None:
        condition = _unsqueeze(condition, rank - 1)
    elif condition.shape.rank in (1, None):
        ones = op.Fill((op.Rank(x) - op.Rank(condition))[None], 1)
        condition = op.Reshape(condition, op.ConcatV2([op.Shape(condition), ones], 0))
    return op.SelectV2(condition, x, y)


@rule("OneHot")
def _one_hot(node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Lowered:
    """OneHot -> SelectV2(indices == Range(depth), on, off). TensorFlow.js ignores the axis."""
    axis, rank = node.attrs["axis"], indices.shape.rank
    if axis != -1 and rank is None:
        return None
    positions = _unsqueeze(op.Range(0, depth, 1), 0 if axis == -1 else rank - axis)
    chosen = op.Equal(op.ExpandDims(cast(indices, DataType.DT_INT32), axis), positions)
    return op.SelectV2(chosen, on, off)


@rule("TopK")
def _top_k(node: Node, x: Value) -> Lowered:
    """TopK -> TopKV2."""
    return list(op.TopKV2(x, node.attrs["k"]))


@rule("GatherV2")
def _gather(node: Node, x: Value, indices: Value, axis: Value) -> Lowered:
    """GatherV2 of strings -> GatherNd. Negative batch_dims -> the same, counted from the front."""
    batch_dims, rank = node.attrs["batch_dims"], indices.shape.rank
    is_of_rows = batch_dims == 0 and axis.constant is not None and axis.constant == 0
    if x.dtype == DataType.DT_STRING and is_of_rows:
        return op.GatherNd(x, op.ExpandDims(indices, -1))
    if batch_dims >= 0 or rank is None:
        return None
    return op.GatherV2(x, indices, axis, batch_dims=batch_dims + rank)


@rule("StridedSlice")
def _strided_slice(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Lowered:
    """x[1, ::2] -> x[1, :][::2]. TensorFlow.js cannot both take steps and drop or add axes."""
    if not steps_and_changes_rank(node) or not begin.shape.is_fully_defined():
        return None
    attrs, count = node.attrs, size_of(begin, 0)
    dropped, added = attrs["shrink_axis_mask"], attrs["new_axis_mask"]
    ranges = (2**count - 1) & ~dropped
    reshaped = op.StridedSlice(
        *(x, begin, end, [1] * count),
        begin_mask=ranges,
        end_mask=ranges,
        ellipsis_mask=attrs["ellipsis_mask"],
        new_axis_mask=added,
        shrink_axis_mask=dropped,
    )
    kept = [index for index in range(count) if (ranges | added) >> index & 1]
    if not kept:
        return reshaped

    def of_kept(mask: int) -> int:
        return sum((mask >> old & 1) << new for new, old in enumerate(kept))

    return op.StridedSlice(
        reshaped,
        *(op.GatherV2(vector, kept, 0) for vector in (begin, end, strides)),
        begin_mask=of_kept(attrs["begin_mask"] | added),
        end_mask=of_kept(attrs["end_mask"] | added),
        ellipsis_mask=of_kept(attrs["ellipsis_mask"]),
    )


def steps_and_changes_rank(node: Node) -> bool:
    """Return whether a StridedSlice drops or adds an axis, and may have a stride other than 1."""
    source, attrs = node.inputs[3], node.attrs
    # Look through the Enter and Identity nodes that carry constant strides into a TensorFlow 1
    # loop.
    while source.producer.op in ("Enter", "Identity"):
        source = source.producer.inputs[0]
    strides = source.constant
    has_steps = strides is None or bool((strides != 1).any())
    return has_steps and bool(attrs["shrink_axis_mask"] or attrs["new_axis_mask"])


@rule("MatrixBandPart")
def _band(node: Node, x: Value, below: Value, above: Value) -> Lowered:
    """Replace MatrixBandPart with a SelectV2 on each element's distance from the diagonal.

    The TensorFlow.js op does not handle both of the bounds `num_lower` and `num_upper`.
    """
    rows, columns = (op.Range(0, op.Shape(x)[axis], 1) for axis in (-2, -1))
    distance = cast(columns - rows[:, None], below.dtype)
    inside = ((below < 0) | (-distance <= below)) & ((above < 0) | (distance <= above))
    return op.SelectV2(inside, x, op.ZerosLike(x))


@rule("MatrixDiagV3")
def _diagonal_matrix(node: Node, x: Value, offset: Value, *others: Value) -> Lowered:
    """A square matrix from its main diagonal -> SelectV2(row == column, x, filler)."""
    rows, columns, filler = others
    if any(each.constant is None for each in (offset, rows, columns)):
        return None
    if np.any(offset.constant != 0) or rows.constant != -1 or columns.constant != -1:
        return None
    positions = op.Range(0, op.Shape(x)[-1], 1)
    return op.SelectV2(op.Equal(positions[:, None], positions), x[..., None], filler)


@rule("MatrixDiagPartV3")
def _diagonal(node: Node, x: Value, offset: Value, filler: Value) -> Lowered:
    """The main diagonal of matrices -> GatherV2 from their flattened elements."""
    if offset.constant is None or np.any(offset.constant != 0):
        return None
    shape = op.Shape(x)
    flat = op.Reshape(x, op.ConcatV2([shape[:-2], shape[-2:-1] * shape[-1]], 0))
    return op.GatherV2(flat, op.Range(0, op.Minimum(shape[-2], shape[-1]), 1) * (shape[-1] + 1), -1)


@rule("InvertPermutation")
def _invert_permutation(node: Node, x: Value) -> Lowered:
    """InvertPermutation(x) -> the indices that sort x in ascending order, found with TopKV2."""
    return cast(op.TopKV2(-x, op.Size(x))[1], x.dtype)


@rule("DynamicStitch", "ParallelDynamicStitch")
def _stitch(node: Node, *inputs: Value) -> Lowered:
    """DynamicStitch with constant vectors of indices -> GatherV2 from the concatenated data."""
    count = node.attrs["N"]
    targets: list[int] = []
    for indices in inputs[:count]:
        if indices.constant is None or indices.constant.ndim != 1:
            return None
        targets += indices.constant.tolist()
    # Where an index is repeated, its last row wins.
    sources = {target: source for source, target in enumerate(targets)}
    if sorted(sources) != list(range(len(sources))):
        return None
    rows = op.ConcatV2(list(inputs[count:]), 0) if count > 1 else inputs[count]
    return op.GatherV2(rows, np.array([sources[each] for each in sorted(sources)], np.int32), 0)


@rule("TensorScatterAdd", "TensorScatterSub")
def _scatter_add(node: Node, x: Value, indices: Value, updates: Value) -> Lowered:
    """TensorScatterAdd(x, indices, updates) -> x + ScatterNd(indices, updates)."""
    change = op.ScatterNd(indices, updates, op.Shape(x, out_type=indices.dtype))
    return x + change if node.op == "TensorScatterAdd" else x - change


@rule("UnsortedSegmentSum")
def _segment_sum(node: Node, x: Value, ids: Value, count: Value) -> Lowered:
    """UnsortedSegmentSum -> ScatterNd, with a spare first row for the negative ids."""
    if ids.shape.rank is None:
        return None
    rows = op.Maximum(cast(ids, DataType.DT_INT32) + 1, 0)
    row_count = op.Reshape(cast(count, DataType.DT_INT32) + 1, [1])
    shape = op.ConcatV2([row_count, op.Shape(x)[ids.shape.rank :]], 0)
    return op.ScatterNd(rows[..., None], x, shape)[1:]


@rule("ReverseSequence")
def _reverse_sequence(node: Node, x: Value, lengths: Value) -> Lowered:
    """ReverseSequence -> GatherV2 of each sequence's steps, in their new order."""
    if (rank := x.shape.rank) is None:
        return None
    batch, time = node.attrs["batch_dim"] % rank, node.attrs["seq_dim"] % rank
    order = [batch, time, *(axis for axis in range(rank) if axis not in (batch, time))]
    steps, ends = op.Range(0, op.Shape(x)[time], 1), cast(lengths, DataType.DT_INT32)[:, None]
    sources = op.SelectV2(steps < ends, ends - 1 - steps, steps)
    gathered = op.GatherV2(op.Transpose(x, order), sources, 1, batch_dims=1)
    return op.Transpose(gathered, np.argsort(order))


@rule("Roll")
def _roll(node: Node, x: Value, shifts: Value, axes: Value) -> Lowered:
    """Roll -> a GatherV2 along each axis."""
    if axes.constant is None:
        return None
    amounts = op.Reshape(cast(shifts, DataType.DT_INT32), [-1])
    for position, axis in enumerate(axes.constant.ravel().tolist()):
        size = op.Shape(x)[axis]
        x = op.GatherV2(x, (op.Range(0, size, 1) - amounts[position]) % size, axis)
    return x


@rule("RFFT")
def _fit_signal(node: Node, x: Value, length: Value) -> Lowered:
    """RFFT(x, length) -> RFFT of x, cut or padded to that length.

    TensorFlow.js ignores `length`.
    """
    dims = x.shape.dims
    if not dims or length.constant is None or dims[-1] == (size := int(length.constant[0])):
        return None
    padded = op.Pad(x, [[0, 0]] * (len(dims) - 1) + [[0, size]])
    fitted = op.Slice(padded, [0] * len(dims), [-1] * (len(dims) - 1) + [size])
    return op.RFFT(fitted, length)
