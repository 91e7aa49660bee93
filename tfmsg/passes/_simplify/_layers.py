"""Merge the nodes around a layer into it, and rewrite layers that converters cannot read.

SpaceToBatchND is not turned into dilations: OpenCV ignores those, and gives wrong numbers.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from tfmsg import raw_ops as op
from tfmsg.graph import Node, Replacement, Value, string_attr, unchecked
from tfmsg.ops import RESHAPE_OPS
from tfmsg.passes._simplify._simplifier import Simplifier, only_user
from tfmsg.schema import DataType

_INT32 = DataType.DT_INT32
_FLOATS = DataType.DT_FLOAT, DataType.DT_DOUBLE, DataType.DT_HALF
_NARROW_FLOATS = DataType.DT_HALF, DataType.DT_BFLOAT16
_LARGEST_SIZE = 2**31 - 1
_LONGEST_SIDE = 2**14  # Resizing finds source pixels with floats, which is exact up to this size.


def merge_reshapes(body: Simplifier) -> None:
    """Merge each chain of reshapes, and each chain of transposes, into one node.

    Reshape(Squeeze(x), shape)               ->  Reshape(x, shape)
    Reshape(x, shape), if that is known      ->  Reshape(x, a constant), or x
    Transpose(Transpose(x, p), q)            ->  Transpose(x, p[q])
    """
    body.rewrite(_merge_reshapes, RESHAPE_OPS)
    body.rewrite(_merge_transposes, {"Transpose"})


def _merge_reshapes(body: Simplifier, value: Value) -> Replacement | None:
    node, dtype = value.producer, value.dtype
    if not (node.inputs and dtype):
        return None
    first, *rest = node.inputs
    inner = first.producer
    is_run = inner.op in RESHAPE_OPS and body.can_skip(inner)
    origin = inner.inputs[0] if is_run else first
    shape = body.facts.fact(value).shape
    if shape is not None and shape == body.facts.fact(origin).shape:
        return origin
    sizes = _as_argument(shape)
    if node.op == "Reshape" and rest and (sizes is None or rest[0].op == "Const"):
        return _with_inputs(node, origin, *rest) if is_run else None
    if sizes is not None and (node.op == "Reshape" or (is_run and only_user(inner))):
        inputs = [origin, body.add_constant(f"{node.name}/shape", sizes, "int32", origin)]
        return unchecked.add_variant(node, "Reshape", inputs, T=dtype, Tshape=_INT32)
    return None


def _merge_transposes(body: Simplifier, value: Value) -> Node | None:
    match value:
        case Value("Transpose", [Value("Transpose", [x, p]) as inner, q]) if value.dtype:
            first, second = body.facts.fact(p).items, body.facts.fact(q).items
            if first is None or second is None or not body.can_skip(inner.producer):
                return None
            if len(first) == len(second) and set(first) == set(second) == set(range(len(first))):
                node, axes = value.producer, [first[axis] for axis in second]
                inputs = [x, body.add_constant(f"{node.name}/perm", axes, "int32", x)]
                return unchecked.add_variant(node, "Transpose", inputs, keep=["T"], Tperm=_INT32)
    return None


def _with_inputs(node: Node, *inputs: Value) -> Node:
    """Add a copy of the node that takes these inputs."""
    return unchecked.add_variant(node, node.op, inputs, keep=list(node.proto.attr))


def _as_argument(shape: tuple[Any, ...] | None) -> list[int] | None:
    """Return the `shape` input for a Reshape to this shape, with -1 for one unknown size."""
    if shape is None:
        return None
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    is_ambiguous = sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes)
    return None if is_ambiguous or max(sizes, default=0) > _LARGEST_SIZE else sizes


def merge_into_layers(body: Simplifier) -> None:
    """Let a convolution or a MatMul do what the nodes around it do.

    Conv2D(Pad(x), w, padding="VALID")      ->  Conv2D(x, w, padding="SAME")
    Reshape(MatMul(Reshape(x), w))          ->  BatchMatMulV2(x, w)
    """
    body.rewrite(_pad_within, {"Conv2D", "DepthwiseConv2dNative"})
    body.rewrite(_multiply_batch, {"Reshape"})


def _pad_within(body: Simplifier, value: Value) -> Node | None:
    """Merge a Pad into the convolution after it, if it adds exactly what "SAME" padding would."""
    layer, facts = value.producer, body.facts
    match value:
        case Value(_, [Value("Pad", [x, paddings]) as padded, weights]) if _is_plain(body, layer):
            sizes, window = facts.fact(x).shape or (), facts.fact(weights).shape or ()
        case _:
            return None
    if len(sizes) != 4 or padded.producer in body.pinned:
        return None
    strides = _numbers(layer, "strides")
    rows, columns = (_same_padding(window[at - 1], strides[at], sizes[at]) for at in (1, 2))
    is_same = rows and columns and facts.fact(paddings).items == (0, 0, *rows, *columns, 0, 0)
    if not (is_same and _waits_for_no_more(body, layer, x, weights)):
        return None
    merged = _with_inputs(layer, x, weights)
    merged.proto.attr["padding"].s = b"SAME"
    return merged


def _is_plain(body: Simplifier, layer: Node) -> bool:
    """Return whether a 2D convolution is NHWC, with "VALID" padding and no dilation."""
    attrs, window = layer.proto.attr, body.facts.fact(layer.inputs[1]).shape
    has_defaults = string_attr(attrs, "data_format") in ("", "NHWC")
    has_defaults &= set(_numbers(layer, "dilations")) <= {1}
    ranks = {len(window or ()), len(_numbers(layer, "strides"))}
    return has_defaults and string_attr(attrs, "padding") == "VALID" and ranks == {4}


def _numbers(layer: Node, name: str) -> list[int]:
    """Return a list attr of integers, or an empty list if the node lacks it."""
    return list(layer.proto.attr[name].list.i) if name in layer.proto.attr else []


def _same_padding(window: Any, stride: int, size: Any) -> tuple[int, ...]:
    """Return the zeros that "SAME" puts before and after an axis, or nothing if that is unknown."""
    if not isinstance(window, int) or stride < 1 or (stride > 1 and not isinstance(size, int)):
        return ()
    total = max(window - ((size - 1) % stride + 1 if stride > 1 else 1), 0)
    return total // 2, total - total // 2


def _waits_for_no_more(body: Simplifier, node: Node, *inputs: Value) -> bool:
    """Return whether `inputs` wait for every side effect and branch condition that `node` does."""
    return body.guards.covers(body.guards.of(*inputs), body.guards.of(node))


def _multiply_batch(body: Simplifier, value: Value) -> Value | None:
    """Turn tf_keras' Reshape, MatMul and Reshape for a Dense layer into one BatchMatMulV2."""
    match value:
        case Value(_, [Value("MatMul", [Value("Reshape", [x, _]) as flat, weights]) as product, _]):
            layer = product.producer
        case _:
            return None
    is_plain = layer.attrs["transpose_a"] is layer.attrs["transpose_b"] is False
    is_pinned = layer in body.pinned or flat.producer in body.pinned
    if is_pinned or not (is_plain and only_user(layer)) or product.dtype not in _FLOATS:
        return None
    before, matrix, rows, after = (
        body.facts.fact(each).shape or () for each in (x, weights, flat, value)
    )
    if len(before) < 3 or len(matrix) != 2 or rows[-1:] != before[-1:]:
        return None
    if after != (*before[:-1], matrix[1]):
        return None
    if not _waits_for_no_more(body, value.producer, x, weights):
        return None
    batched: Value = op.BatchMatMulV2(x, weights)
    batched.producer.device = layer.device
    return batched


def rewrite_keras_layers(body: Simplifier) -> None:
    """Rewrite two layers that Keras spells in ways that OpenCV or tf2onnx cannot read.

    x / 2 * Erfc(-x / √2)                       ->  x / 2 * (Erf(x / √2) + 1)
    A Tile of the rows, then of the columns     ->  ResizeNearestNeighbor(x, size)
    """
    if not body.options.trainable:
        body.rewrite(_use_erf, {"Erfc"})
        body.rewrite(_use_resize, {"Reshape"})


def _use_erf(body: Simplifier, erfc: Value) -> Value | None:
    """Replace the `Erfc(-z)` in a GELU by `Erf(z) + 1`, as older TensorFlow computed it.

    That sum rounds tiny results to zero, which is harmless in an activation but not in a
    probability whose logarithm is taken. So an Erfc is replaced only inside a whole GELU.
    """
    node, dtype = erfc.producer, erfc.dtype
    if not node.inputs or dtype is None:
        return None
    scaled = node.inputs[0]
    negated = _multiplied_by(body, scaled, math.sqrt(0.5))
    if negated is None or negated.op != "Neg" or not body.can_skip(negated.producer):
        return None
    x = negated.inputs[0]
    if not (_sole_user(body, scaled.producer) and _ends_gelu(body, node, x)):
        return None
    argument = op.Mul(*(x if factor is negated else factor for factor in scaled.inputs))
    add_one = functools.partial(body.add_constant, f"{node.name}/one", 1, beside=argument)
    if dtype not in _NARROW_FLOATS:
        result: Value = op.Erf(argument) + add_one(dtype.numpy_dtype)
    else:  # In 16 bits, `Erf(z) + 1` would lose most of its digits for a negative z.
        erf = op.Erf(op.Cast(argument, DstT=DataType.DT_FLOAT))
        result = op.Cast(erf + add_one("float32"), DstT=dtype)
    return result


def _ends_gelu(body: Simplifier, erfc: Node, x: Value) -> bool:
    """Return whether the node's result is only multiplied by `x` and by a half, in any order."""
    product = _sole_user(body, erfc)
    if product is None or product.op != "Mul":
        return False
    if any(_multiplied_by(body, factor, 0.5) is x for factor in product.inputs):
        return True
    last = _sole_user(body, product)
    if last is None or last.op != "Mul":
        return False
    if x in product.inputs:
        return _multiplied_by(body, unchecked.output(last), 0.5) is unchecked.output(product)
    halved = _multiplied_by(body, unchecked.output(product), 0.5)
    return x in last.inputs and halved is unchecked.output(erfc)


def _sole_user(body: Simplifier, node: Node) -> Node | None:
    """Return the node's only consumer, or None if it has several or the node must be kept."""
    return None if body.must_stay(node) else only_user(node)


def _multiplied_by(body: Simplifier, product: Value, number: float) -> Value | None:
    """Return x if `product` is `x * number`, allowing for 16-bit rounding of the number."""
    node, factors = product.producer, product.producer.inputs
    if node.op != "Mul" or len(factors) != 2 or node in body.pinned:
        return None
    for value, other in factors, factors[::-1]:
        found = _float_constant(body, other)
        if found is not None and abs(found - number) < 1e-4:
            return value
    return None


def _float_constant(body: Simplifier, value: Value) -> float | None:
    """Return the one number in a Const, even behind the Cast that mixed precision adds."""
    node = value.producer
    is_cast = node.op == "Cast" and node not in body.pinned and node.inputs
    origin = node.inputs[0] if is_cast else value
    if not all(each.dtype and each.dtype.is_floating for each in (origin, value)):
        return None
    array = body.array(origin)
    return float(array.flat[0]) if array is not None and array.size == 1 else None


def _use_resize(body: Simplifier, value: Value) -> Value | None:
    """Turn the repeating of an image's rows and then its columns into ResizeNearestNeighbor."""
    steps = [value]
    for ops in {"Reshape"}, {"Tile"}, RESHAPE_OPS, {"Tile"}, RESHAPE_OPS:
        if steps[-1].op not in ops or not steps[-1].inputs:
            return None
        steps.append(steps[-1].inputs[0])
    can_skip = all(body.can_skip(step.producer) for step in steps[1:-1])
    if value.dtype != DataType.DT_FLOAT or not can_skip:
        return None
    # Only the sizes after the batch axis are compared below. A Reshape keeps the number of
    # elements, so the batch sizes match if the other sizes do.
    shapes: list[Any] = [body.facts.fact(value).shape or () for value in reversed(steps)]
    sizes = [shape[1:] for shape in shapes]
    if [*map(len, shapes)] != [4, 5, 5, 5, 5, 4]:
        return None
    if not all(isinstance(size, int) and 0 < size <= _LONGEST_SIDE for size in sum(sizes, ())):
        return None
    (h, w, c), p, q = sizes[0], sizes[2][1], sizes[4][2]
    rows, columns = [(h, 1, w, c), (h, p, w, c)], [(h * p, w, 1, c), (h * p, w, q, c)]
    keeps_batch = shapes[1][0] == shapes[2][0] and shapes[3][0] == shapes[4][0]
    if not keeps_batch or sizes[1:] != [*rows, *columns, (h * p, w * q, c)]:
        return None
    size = body.add_constant(f"{value.producer.name}/size", [h * p, w * q], "int32", steps[-1])
    resized: Value = op.ResizeNearestNeighbor(steps[-1], size, half_pixel_centers=True)
    return resized
